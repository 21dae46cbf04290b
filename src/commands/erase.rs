//! `brackish erase`

use std::io::{Read, Write, stdout};
use std::path::{Path, PathBuf};

use brackish_error::{Code, Context, OrCode, Result, bail, ensure};
use brackish_operations::erase::{dry_run, erase, request};
use brackish_operations::jobs::Kind;
use serde_json::json;

use super::apply::author;
use super::maintain::as_job;
use super::showing;
use crate::client::Target;

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The subjects' values. With none, an erasure that was interrupted is finished
    values: Vec<String>,
    /// Also erase the values in this file, one on each line; - reads standard input
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Only count what would go
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(target: &Target, Arguments { mut values, from, dry_run: is_dry_run }: Arguments) -> Result<()> {
    if let Some(path) = &from {
        values.extend(read(path).with_context(|| path.display().to_string()).or_code(Code::Invalid)?);
    }
    let text = match target {
        Target::Server(client) => {
            let outcome =
                as_job(client, &json!({"kind": Kind::Erase, "subjects": values, "dry_run": is_dry_run})).await?;
            outcome.failure.map_or(Ok(outcome.text), |failure| bail!(Failed, "{failure}"))?
        }
        Target::Local(project) if is_dry_run => {
            let node = &project.node;
            let count = async {
                let draft = node.stores.catalog.erasures.draft(&request(node, &values, author()).await?).await?;
                dry_run(node, &draft).await
            };
            showing(&node.meter, count).await?
        }
        Target::Local(project) => {
            let erasing = erase(&project.node, project.settings.schedule().grace, &values, author());
            let receipts = showing(&project.node.meter, erasing).await?;
            ensure!(
                !receipts.is_empty(),
                Invalid,
                "no erasure is waiting to be finished; give the values to erase, or --from"
            );
            receipts.join("\n\n")
        }
    };
    Ok(writeln!(stdout(), "{text}")?)
}

/// The file is a CSV of one column, so a value with a comma is in double quotes. No message repeats a value.
fn read(path: &Path) -> Result<Vec<String>> {
    let file: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, DataLimit, "it is larger than the limit of {MAX_FILE_BYTES} bytes");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let is_odd = |character: char| character.is_control() && !character.is_whitespace();
    ensure!(!is_malformed && !text.contains(is_odd), Invalid, "it is not text in UTF-8; save it as that");

    let mut rows =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).trim(csv::Trim::All).from_reader(text.as_bytes());
    let mut values = Vec::new();
    for (number, row) in (1..).zip(rows.records()) {
        let row = row?;
        let cells: Vec<&str> = row.iter().map(str::trim).filter(|cell| !cell.is_empty()).collect();
        ensure!(
            cells.len() <= 1 && !cells.iter().any(|cell| cell.contains([';', '\t', '\n', '\r'])),
            Invalid,
            "row {number} seems to have several values, or an open quote. Put one on each line, and any that has a comma in double quotes"
        );
        values.extend(cells.into_iter().map(str::to_owned));
    }
    ensure!(!values.is_empty(), Invalid, "it has no value");
    Ok(values)
}

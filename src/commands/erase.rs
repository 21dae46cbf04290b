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
    /// The subjects' values. With none, an erasure that was interrupted is finished, as a server does by itself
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
    let finishes = matches!(target, Target::Local(_)) && !is_dry_run;
    ensure!(
        finishes || !values.is_empty(),
        Invalid,
        "give the values to erase, or --from FILE, or --from - for standard input"
    );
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

/// The file is a CSV of one column. A value in double quotes is taken as it is, and any other is trimmed, which a CSV
/// reader cannot tell apart. No message repeats a value.
fn read(path: &Path) -> Result<Vec<String>> {
    let file: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, DataLimit, "it is larger than the limit of {MAX_FILE_BYTES} bytes");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let is_odd = |character: char| character.is_control() && !character.is_whitespace();
    ensure!(!is_malformed && !text.contains(is_odd), Invalid, "it is not text in UTF-8; save it as that");

    let mut values = Vec::new();
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        // A spreadsheet ends each line with a comma for every empty column.
        let cell = line.trim().trim_end_matches(',').trim_end();
        let value = match cell.strip_prefix('"') {
            Some(rest) => rest
                .strip_suffix('"')
                .filter(|inner| !inner.replace("\"\"", "").contains('"'))
                .map(|inner| inner.replace("\"\"", "\"")),
            None => (!cell.contains([',', ';', '\t'])).then(|| cell.to_owned()),
        };
        let Some(value) = value else {
            bail!(
                Invalid,
                "row {number} seems to have several values, or an open quote. Put one on each line, and any that has a \
                 comma or a semicolon in double quotes"
            )
        };
        values.extend(Some(value).filter(|value| !value.trim().is_empty()));
    }
    ensure!(!values.is_empty(), Invalid, "it has no value");
    Ok(values)
}

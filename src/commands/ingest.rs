//! `brackish ingest`

use std::io::{Read, Write, stdin, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brackish_batch::recompute::{Mode, recompute};
use brackish_compute::StreamPlan;
use brackish_error::{Code, Context, Error, Result, err};
use brackish_ingest::input::{self, Format, Input, Layout, Location};
use brackish_ingest::{Backfill, Receipt, Spool};
use brackish_node::Node;
use brackish_runtime::blocking;
use brackish_schemas::Position;
use brackish_stores::Stores;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::upload::upload;
use super::{counted, warn};
use crate::client::{Client, Target};

#[derive(clap::Args)]
pub struct Arguments {
    stream: String,
    /// CSV, TSV, JSON, JSON Lines, Parquet or Avro, as it is or as .gz or .zst; a folder, or s3://bucket/prefix; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Set bad rows aside, instead of refusing the input
    #[arg(long)]
    keep_bad: bool,
    /// Load straight into the archive, one file at a time. Run it again to resume
    #[arg(long)]
    backfill: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args, Clone)]
pub struct Reading {
    /// csv, tsv, json, jsonl, parquet or avro [default: by the file's name or first bytes]
    #[arg(long)]
    format: Option<Format>,
    /// The text's encoding, such as windows-1252 [default: UTF-8, or what a byte order mark says]
    #[arg(long, value_parser = input::encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,
    /// The CSV has no header, and its cells are in the declared order
    #[arg(long)]
    no_header: bool,
    /// The CSV's first row is its header, even if it looks like data
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// Where the records are in a JSON document, such as data.items
    #[arg(long, value_name = "PATH")]
    records: Option<String>,
}

impl Reading {
    pub fn with_layout(self, Layout { header, records }: Layout) -> Self {
        Self { no_header: header == Some(false), header: header == Some(true), records, ..self }
    }

    /// The arguments that make `ingest` read in the same way.
    pub fn arguments(&self) -> Vec<&str> {
        let options = [
            ("--format", self.format.map(Format::name)),
            ("--encoding", self.encoding.map(encoding_rs::Encoding::name)),
            ("--records", self.records.as_deref()),
        ];
        let options = options.into_iter().filter_map(|(name, value)| Some([name, value?])).flatten();
        options.chain(self.no_header.then_some("--no-header")).collect()
    }

    /// With no location, standard input.
    pub fn open(&self, location: Option<&Location>, scratch: &Path, progress: &ProgressBar) -> Result<Input> {
        let (name, bytes): (_, Box<dyn Read + Send>) = match location {
            Some(location) => (location.name.as_str(), location.open()?),
            None => ("standard input", Box::new(stdin())),
        };
        Ok(Input {
            format: self.format,
            encoding: self.encoding,
            layout: Layout {
                header: (self.header || self.no_header).then_some(self.header),
                records: self.records.clone(),
            },
            ..Input::new(name, progress.wrap_read(bytes), scratch)
        })
    }
}

pub async fn run(target: &Target, arguments: Arguments) -> Result<()> {
    let options = match target {
        Target::Local(project) => project.settings.storage.options.clone(),
        Target::Server(_) => Default::default(),
    };
    let mut locations = Vec::new();
    for path in &arguments.files {
        if path == Path::new("-") {
            locations.push(None);
        } else {
            locations.extend(Location::find(path, &options).await?.into_iter().map(Some));
        }
    }
    let (progress, layout) = match locations.iter().map(|location| location.as_ref()?.size).sum() {
        Some(total) => (ProgressBar::new(total), "{msg} [{wide_bar}] {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {msg} {bytes}, {bytes_per_sec}"),
    };
    let progress = progress.with_style(ProgressStyle::with_template(layout)?.progress_chars("=> "));
    let progress = progress.with_message("Reading").with_finish(ProgressFinish::AndClear);
    let written = match target {
        Target::Server(client) if !arguments.backfill => send(client, &arguments, &locations, &progress).await,
        _ => {
            let node = &target.project("--backfill")?.node;
            let program = node.programs.current().await?;
            match (program.stream(&arguments.stream)?, arguments.backfill) {
                (stream, true) => backfill(node, stream, &arguments, &locations, &progress).await,
                (stream, false) => append(&node.stores, stream, &arguments, &locations, &progress).await,
            }
        }
    };
    progress.finish_and_clear();
    let Receipt { accepted, bad, position, warnings, .. } = written?;

    warn(&warnings);
    if bad > 0 {
        eprintln!("warning: set aside {}; see SELECT * FROM system.set_aside", counted(bad, "bad record"));
    }
    let verb = if arguments.backfill { "Backfilled" } else { "Appended" };
    let name = &arguments.stream;
    Ok(writeln!(stdout(), "{verb} {} to {name}, up to position {position}", counted(accepted, "record"))?)
}

fn refusal(error: &Error, outcome: &str) -> Error {
    let advice = if error.is(Code::BadRows) { " With --keep-bad, bad rows are set aside instead." } else { "" };
    Error::new(error.code(), format!("{error:#}\n{outcome}{advice}"))
}

/// Each file is a request of its own.
async fn send(
    client: &Client,
    arguments: &Arguments,
    locations: &[Option<Location>],
    progress: &ProgressBar,
) -> Result<Receipt> {
    let mut total = Receipt::default();
    for (number, location) in locations.iter().enumerate() {
        let input = arguments.reading.open(location.as_ref(), &std::env::temp_dir(), progress)?;
        let written = upload(client, &arguments.stream, input, arguments.keep_bad).await.map_err(|error| {
            let before = if number > 0 { "\nThe files before this one are written." } else { "" };
            err!(Invalid, "{}{before}", format!("{error:#}").replace("?keep_bad=true", "--keep-bad"))
        })?;
        total.accepted += written.accepted;
        total.bad += written.set_aside;
        let stream = arguments.stream.to_ascii_lowercase();
        let reached = written.position.parse::<Position>().map_err(Error::invalid)?;
        total.position.advance(&stream, reached.of(&stream));
        total.warnings.extend(written.warnings);
    }
    Ok(total)
}

async fn append(
    stores: &Stores,
    stream: &Arc<StreamPlan>,
    arguments: &Arguments,
    locations: &[Option<Location>],
    progress: &ProgressBar,
) -> Result<Receipt> {
    let mut spool = Spool::new(stream, stores.feed(&stream.definition)?, &stores.scratch, arguments.keep_bad).await?;
    for location in locations {
        let input = arguments.reading.open(location.as_ref(), &stores.scratch, progress)?;
        spool = blocking(move || spool.read(input)).await.map_err(|error| refusal(&error, "Nothing was written."))?;
    }
    progress.set_message("Writing");
    spool.commit().await
}

async fn backfill(
    node: &Arc<Node>,
    stream: &Arc<StreamPlan>,
    arguments: &Arguments,
    locations: &[Option<Location>],
    progress: &ProgressBar,
) -> Result<Receipt> {
    let backfill = Backfill {
        feed: node.stores.feed(&stream.definition)?,
        stream: Arc::clone(stream),
        scratch: node.stores.scratch.clone(),
        keep_bad: arguments.keep_bad,
    };
    let files =
        locations.iter().map(|location| location.as_ref().and_then(|file| Some((file, file.identity.as_ref()?))));
    let files: Vec<_> =
        files.collect::<Option<_>>().context("a backfill needs files, since a pipe cannot be resumed")?;

    let mut total = Receipt::default();
    let mut skipped = 0;
    for (file, identity) in files {
        let loaded =
            backfill.load(identity, || arguments.reading.open(Some(file), &node.stores.scratch, progress)).await;
        match loaded.map_err(|error| {
            refusal(&error, "The files before this one are loaded; run the same command again to resume.")
        })? {
            Some(Receipt { accepted, bad, warnings, .. }) => {
                total.accepted += accepted;
                total.bad += bad;
                total.warnings.extend(warnings);
            }
            None => {
                skipped += 1;
                progress.inc(file.size.unwrap_or(0));
            }
        }
    }
    total.warnings.extend(
        (skipped > 0).then(|| format!("passed over {} that a backfill has loaded before", counted(skipped, "file"))),
    );
    // Backfilled records are in no log, so a generation is how they reach the running servers.
    progress.set_message("Recomputing");
    total.position.advance(&arguments.stream, recompute(node, Mode::Incremental).await?.cut(&arguments.stream)?);
    Ok(total)
}

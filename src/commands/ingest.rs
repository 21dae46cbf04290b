//! `brackish ingest`

use std::fs::File;
use std::io::{Read, Write, stdin, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use brackish_infra::input::{self, BadInput, Format, Input};
use brackish_infra::{Spool, blocking};
use indicatif::{ProgressBar, ProgressStyle};

use super::counted;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    stream: String,
    /// CSV, TSV, JSON, JSON Lines, Parquet or Avro, as it is or as .gz or .zst; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Set bad rows aside, instead of refusing the input
    #[arg(long)]
    keep_bad: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args, Clone, Copy)]
pub struct Reading {
    /// csv, tsv, json, jsonl, parquet or avro [default: by the file's name or first bytes]
    #[arg(long)]
    format: Option<Format>,
    /// The text's encoding, such as windows-1252 [default: UTF-8, or what a byte order mark says]
    #[arg(long, value_parser = input::encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,
}

impl Reading {
    pub fn open(self, path: &Path, scratch: &Path, progress: &ProgressBar) -> Result<Input> {
        let (name, bytes): (_, Box<dyn Read + Send>) = if path == Path::new("-") {
            ("standard input".to_owned(), Box::new(stdin()))
        } else {
            (
                path.display().to_string(),
                Box::new(File::open(path).with_context(|| format!("cannot open {}", path.display()))?),
            )
        };
        Ok(Input {
            format: self.format,
            encoding: self.encoding,
            ..Input::new(name, progress.wrap_read(bytes), scratch)
        })
    }
}

pub async fn run(project: &Project, Arguments { stream: name, files, keep_bad, reading }: Arguments) -> Result<()> {
    let stores = &project.stores;
    let program = stores.current_program().await?;
    let stream = program.stream(&name)?;
    let mut spool = Spool::new(stream, stores.feed(&stream.definition)?, &stores.scratch, keep_bad).await?;

    let size = |path: &PathBuf| path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    let (progress, layout) = match files.iter().map(size).sum() {
        Some(total) => (ProgressBar::new(total), "{msg} [{wide_bar}] {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {msg} {bytes}, {bytes_per_sec}"),
    };
    let progress =
        progress.with_style(ProgressStyle::with_template(layout)?.progress_chars("=> ")).with_message("Reading");
    for path in &files {
        let input = reading.open(path, &stores.scratch, &progress)?;
        let added = blocking(move || spool.read(input)).await;
        spool = added.inspect_err(|_| progress.finish_and_clear()).map_err(|error| match error.downcast_ref() {
            Some(BadInput { is_row: true, .. }) => {
                anyhow!("{error}\nNothing was written. With --keep-bad, bad rows are set aside instead.")
            }
            _ => anyhow!("{error:#}\nNothing was written."),
        })?;
    }
    progress.set_message("Writing");
    let receipt = spool.commit().await;
    progress.finish_and_clear();
    let receipt = receipt?;

    receipt.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    if receipt.bad > 0 {
        eprintln!("warning: set aside {}; see SELECT * FROM system.set_aside", counted(receipt.bad, "bad record"));
    }
    Ok(writeln!(
        stdout(),
        "Appended {} to {name}, up to position {}",
        counted(receipt.accepted, "record"),
        receipt.position
    )?)
}

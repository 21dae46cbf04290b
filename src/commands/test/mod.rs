//! `brackish test`

mod expected;
mod sandbox;

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use brackish_error::{Context, Result, ensure};
use brackish_schemas::{Mistakes, SourceFile, did_you_mean};
use brackish_serving::Level;

use super::{counted, warn};
use crate::definitions::sql_files;
use crate::project::shown;
use sandbox::Sandbox;

pub const TESTS_FOLDER: &str = "tests";
pub const EXPECTED_FOLDER: &str = "expected";

#[derive(clap::Args)]
pub struct Arguments {
    /// Folders under tests/ [default: all]
    #[arg(value_name = "TEST")]
    names: Vec<String>,
}

/// A file or a folder, by its name up to the first point, in lower case.
pub struct Entry {
    name: String,
    path: PathBuf,
}

fn last_part(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// By name, and without hidden files and notes.
fn entries(folder: &Path) -> Result<Vec<Entry>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).with_context(|| format!("cannot open the folder {}", folder.display()))? {
        let path = entry?.path();
        let whole = last_part(&path).to_lowercase();
        let name = whole.split('.').next().unwrap_or_default().to_owned();
        found.extend((!name.is_empty() && !whole.ends_with(".md")).then_some(Entry { name, path }));
    }
    found.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(found)
}

pub async fn run(folder: &Path, Arguments { names }: Arguments) -> Result<()> {
    let files = sql_files(folder)?;
    let all = folder.strip_prefix(".").unwrap_or(folder).join(TESTS_FOLDER);
    let tests = if all.is_dir() { entries(&all)? } else { Vec::new() };
    let tests = tests.into_iter().map(|test| test.path).filter(|path| path.is_dir());
    let mut tests: Vec<_> = tests.map(|path| (last_part(&path), path)).collect();
    ensure!(
        !tests.is_empty(),
        NotFound,
        "{} has no tests; each is a folder such as {TESTS_FOLDER}/NAME, with STREAM.csv and {EXPECTED_FOLDER}/VIEW.csv",
        shown(folder)
    );
    // As the shell completes them.
    let names: Vec<String> = names.iter().map(|name| last_part(Path::new(name))).collect();
    for name in &names {
        let known = || tests.iter().map(|(name, _)| name.as_str());
        ensure!(
            known().any(|known| known == name),
            NotFound,
            "there is no test `{name}`{}",
            did_you_mean(name, known())
        );
    }
    tests.retain(|(name, _)| names.is_empty() || names.contains(name));

    let mut failed = 0;
    for (name, test) in &tests {
        let problems = match run_one(folder, &files, test).await {
            // They are every test's.
            Err(error) if error.details::<Mistakes>().is_some() => return Err(error),
            outcome => outcome.unwrap_or_else(|error| vec![format!("{error:#}")]),
        };
        writeln!(stdout(), "{name}: {}", if problems.is_empty() { "ok" } else { "FAILED" })?;
        problems.iter().flat_map(|problem| problem.lines()).try_for_each(|line| writeln!(stdout(), "  {line}"))?;
        failed += u64::from(!problems.is_empty());
    }
    let total = counted(tests.len() as u64, "test");
    ensure!(failed == 0, Failed, "{failed} of {total} failed");
    Ok(writeln!(stdout(), "{total} passed.")?)
}

/// The views are compared twice: with half of each input past the cut, and with all of it before.
async fn run_one(folder: &Path, files: &[SourceFile], test: &Path) -> Result<Vec<String>> {
    let (expected, inputs): (Vec<_>, Vec<_>) =
        entries(test)?.into_iter().partition(|entry| entry.name == EXPECTED_FOLDER && entry.path.is_dir());
    let expected = expected.first().map(|folder| entries(&folder.path)).transpose()?.unwrap_or_default();
    ensure!(!expected.is_empty(), Invalid, "it has no file {EXPECTED_FOLDER}/VIEW.csv, so it checks nothing");
    let sandbox = Sandbox::new(folder, files, &inputs).await?;
    warn(&sandbox.load_across_a_cut(&inputs).await?);
    let differences = async |level: Level| {
        let mut found = Vec::new();
        for view in &expected {
            found.extend(expected::differences(&sandbox.node, view, &level).await?);
        }
        Result::<_>::Ok(found)
    };
    let live = differences(Level::Strong).await?;
    if !live.is_empty() {
        return Ok(live);
    }
    sandbox.recompute().await?;
    Ok(differences(Level::Batch)
        .await?
        .into_iter()
        .map(|difference| format!("after a recompute, {difference}"))
        .collect())
}

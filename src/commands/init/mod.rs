//! `brackish init`

mod database;

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use brackish_error::{Context, Result, ensure};
use brackish_ingest::input::Location;
use brackish_operations::infer::{self, Inferred, Mislaid, Project};
use brackish_runtime::blocking;
use indicatif::ProgressBar;

use super::ingest::Reading;
use super::test::{EXPECTED_FOLDER, TESTS_FOLDER};
use super::{counted, warn};
use crate::definitions::sql_paths;
use crate::project::DATA_FOLDER;

const STARTER: &str = "\
-- A stream gives types to a log of JSON or CSV records.
CREATE STREAM events (
  at      TIMESTAMP NOT NULL,
  user_id TEXT,
  action  TEXT,
  amount  DECIMAL(12,2)
) WITH (event_time = 'at');

-- A materialized view stays fresh, and exact however late its events come.
CREATE MATERIALIZED VIEW events_by_day AS
SELECT date_trunc('day', at) AS day, action, count(*) AS events, count(DISTINCT user_id) AS users, sum(amount) AS amount
FROM events
GROUP BY day, action;
";

const SAMPLE: &str = "\
at,user_id,action,amount
2025-03-01T09:00:00Z,u1,view,
2025-03-01T09:02:00Z,u1,buy,19.90
2025-03-01T17:30:00Z,u2,view,
2025-03-02T08:15:00Z,u2,buy,5.00
";

const EXPECTED: &str = "\
day,action,events,users,amount
2025-03-01,view,2,2,
2025-03-01,buy,1,1,19.90
2025-03-02,buy,1,1,5.00
";

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to write to [default: the project's folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Infer a stream from this file, or from all in this folder. With postgres://… or mysql://…, follow its tables
    #[arg(long, value_name = "FILE|URL")]
    from: Option<PathBuf>,
    /// The database's tables to follow [default: all that have a primary key]
    #[arg(long = "table", alias = "tables", value_name = "NAMES", value_delimiter = ',', requires = "from")]
    tables: Vec<String>,
    #[command(flatten)]
    reading: Reading,
}

pub async fn run(project: &Path, Arguments { folder, from, tables, mut reading }: Arguments) -> Result<()> {
    let folder = folder.map_or_else(|| project.to_owned(), |folder| project.join(folder));
    let folder = folder.strip_prefix(".").ok().filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(&folder);
    ensure!(
        !folder.exists() || sql_paths(folder)?.is_empty(),
        Conflict,
        "{} already has *.sql files, so nothing was written",
        folder.display()
    );
    if let Some(url) = from.as_deref().and_then(Path::to_str).filter(|text| database::is_url(text)) {
        return database::run(folder, url, &tables).await;
    }
    ensure!(tables.is_empty(), Invalid, "--table goes with --from postgres://… or mysql://…");
    let mut warnings = Vec::new();
    let mut keeps_bad = false;
    let (Project { stream, view, sql }, sample) = match &from {
        None => {
            let starter = Project { stream: "events".into(), view: "events_by_day".into(), sql: STARTER.into() };
            (starter, folder.join("sample.csv"))
        }
        Some(sample) => {
            let inferred = infer_and_correct(sample, &mut reading).await?;
            warnings.extend(inferred.warnings.iter().cloned().chain(inferred.doubts()));
            keeps_bad = inferred.bad_rows > 0;
            let bad = counted(inferred.bad_rows as u64, "row");
            warnings.extend(keeps_bad.then(|| format!("{bad} cannot be read at all, so `ingest` needs --keep-bad")));
            (infer::project(sample, &inferred), sample.clone())
        }
    };
    let definitions = folder.join(format!("{stream}.sql"));
    write_project(folder, &definitions, &sql)?;
    if from.is_none() {
        write_new(&sample, SAMPLE)?;
        let test = folder.join(TESTS_FOLDER).join("by_day");
        fs::create_dir_all(test.join(EXPECTED_FOLDER))?;
        write_new(&test.join("events.csv"), SAMPLE)?;
        write_new(&test.join(EXPECTED_FOLDER).join("events_by_day.csv"), EXPECTED)?;
    }

    let command = command_in(folder);
    let options = reading.arguments().into_iter().chain(keeps_bad.then_some("--keep-bad"));
    let options: String = options.map(|option| format!(" {}", for_shell(Path::new(option)))).collect();
    warn(&warnings);
    writeln!(stdout(), "Wrote {}. Look it over, then:", definitions.display())?;
    writeln!(stdout(), "  {command} apply\n  {command} ingest {stream} {}{options}", for_shell(&sample))?;
    Ok(writeln!(stdout(), "  {command} sql 'SELECT * FROM {view}'")?)
}

fn write_project(folder: &Path, definitions: &Path, sql: &str) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    write_new(definitions, sql)?;
    write_new(&folder.join(".gitignore"), &format!("/{DATA_FOLDER}/\n"))
}

/// Leaves a file that is there as it is.
fn write_new(path: &Path, text: &str) -> Result<()> {
    if path.exists() {
        Ok(())
    } else {
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn command_in(folder: &Path) -> String {
    if folder == Path::new(".") { "brackish".to_owned() } else { format!("brackish -C {}", for_shell(folder)) }
}

/// Reads the files again, and changes `reading`, if they turn out to lack a header or to wrap their records.
async fn infer_and_correct(sample: &Path, reading: &mut Reading) -> Result<Inferred> {
    match infer_from(sample, reading.clone()).await {
        // A pipe cannot be read twice.
        Err(error)
            if let Some(Mislaid { finding, layout, .. }) = error.details().cloned()
                && (sample.is_file() || sample.is_dir()) =>
        {
            let otherwise = if layout.records.is_some() { "--records '$'" } else { "--header" };
            *reading = reading.clone().with_layout(layout);
            let mut inferred = infer_from(sample, reading.clone()).await?;
            inferred.warnings.insert(0, format!("{finding}. If not, run `init` with {otherwise}"));
            Ok(inferred)
        }
        inferred => inferred,
    }
}

async fn infer_from(sample: &Path, reading: Reading) -> Result<Inferred> {
    let locations = match sample == Path::new("-") {
        true => vec![None],
        false => Location::find(sample, &Default::default()).await?.into_iter().map(Some).collect(),
    };
    let open = move |location: Option<Location>| {
        reading.open(location.as_ref(), &std::env::temp_dir(), &ProgressBar::hidden())
    };
    blocking(move || infer::columns(locations.into_iter().map(open))).await
}

fn for_shell(path: &Path) -> String {
    let text = path.display().to_string();
    let is_plain = text.chars().all(|ch| ch.is_alphanumeric() || "/._-".contains(ch));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

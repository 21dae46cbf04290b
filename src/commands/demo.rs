//! `brackish demo`: an example project in a temporary folder, with events that its own SQL generates.
//!
//! An example's `demo/STREAM.sql` is a query whose rows are the stream's events from `$1` until `$2`, in Unix
//! milliseconds.

use std::fs;
use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::json::writer::LineDelimited;
use brackish_batch::recompute::{Mode, recompute};
use brackish_error::{Context, Error, Result};
use brackish_gateway::access::Caller;
use brackish_gateway::saved::{SavedQueries, Saving};
use brackish_ingest::Spool;
use brackish_ingest::input::Input;
use brackish_node::Node;
use brackish_operations::pause;
use brackish_runtime::{blocking, now};
use brackish_serving::output::{in_utc, json_writer};
use brackish_serving::{Ask, Level, Serving};
use clap::ValueEnum;
use futures::TryStreamExt;
use serde::Deserialize;
use tokio::task::JoinSet;

use super::ports::Addresses;
use super::up::{self, Role};
use super::{apply, showing};
use crate::embedded;
use crate::project::{DATA_FOLDER, Project};

#[derive(Clone, Copy, Default, ValueEnum)]
enum Name {
    /// Views and unique visitors by URL and day, and a funnel
    #[default]
    Pageviews,
    /// Short posts in several languages, filtered to a destination
    Posts,
    /// Road disruptions from Transport for London's live API, on a map
    LondonTraffic,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_enum, default_value_t)]
    name: Name,
    /// Generate the events of an example that would poll a live API
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    addresses: Addresses,
}

/// `demo/demo.toml`
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Script {
    about: String,
    /// It has real sources, and generates events only when it is offline.
    #[serde(default)]
    live: bool,
    /// How much of the past is generated at the start, and how much of it at a time.
    #[serde(with = "humantime_serde")]
    history: Duration,
    #[serde(with = "humantime_serde")]
    slice: Duration,
    #[serde(with = "humantime_serde")]
    every: Duration,
    streams: Vec<String>,
    /// Each has a `name`, and what the API takes for a saved query.
    #[serde(default)]
    queries: Vec<toml::Table>,
}

pub async fn run(Arguments { name, offline, addresses }: Arguments) -> Result<()> {
    let temporary = tempfile::Builder::new().prefix("brackish-demo-").tempdir()?;
    let folder = temporary.path();
    unpack(name.to_possible_value().context("the demo has no name")?.get_name(), folder)?;
    let script: Script = toml::from_str(&fs::read_to_string(folder.join("demo/demo.toml"))?)?;
    let mut project = Project::open_or_start(folder).await?;
    let ports = addresses.bind(&project).await?;
    let node = Arc::clone(&project.node);
    let mut tasks = JoinSet::new();
    eprintln!("{}", script.about);
    apply::start(&project).await?;
    for mut query in script.queries.clone() {
        let name = query.remove("name").context("a query has no name")?.try_into::<String>()?;
        let saving: Saving = query.try_into()?;
        SavedQueries::new(&node.stores.storage).put(&Caller::local(), &name, saving, &Default::default()).await?;
    }
    if offline || !script.live {
        project.settings.pages.settings.insert("generated".into(), true.into());
        let sources = node.programs.current().await?.definitions.sources.clone();
        let generator = Generator::new(&node, folder, &script)?;
        let pausing =
            futures::future::try_join_all(sources.keys().map(|source| pause::set_paused(&node, source, true)));
        let (_, until) = tokio::try_join!(pausing, showing(&node.meter, generator.history(&script)))?;
        tasks.spawn(generator.go_on(until, script.every));
    }

    let page = if folder.join("public").is_dir() { "/app/" } else { "" };
    eprintln!(
        "It runs in a temporary project. Open http://{}{page}, or query it from another terminal:",
        ports.http.local_addr()?
    );
    eprintln!("  brackish -C {} sql", folder.display());
    up::serve(&project, Role::value_variants(), Some(ports), tasks).await
}

/// `BRACKISH_EXAMPLES` names a folder to read instead of the embedded copy, for whoever works on an example.
fn unpack(name: &str, folder: &Path) -> Result<()> {
    let write = |path: &Path, content: &[u8]| {
        fs::create_dir_all(folder.join(path).with_file_name(""))?;
        Ok::<_, Error>(fs::write(folder.join(path), content)?)
    };
    let Some(source) = std::env::var_os("BRACKISH_EXAMPLES").map(|examples| Path::new(&examples).join(name)) else {
        return embedded::under(&format!("examples/{name}"))
            .iter()
            .try_for_each(|(path, content)| write(path.as_ref(), content));
    };
    let is_wanted = |entry: &walkdir::DirEntry| entry.file_name() != "node_modules" && entry.file_name() != DATA_FOLDER;
    for entry in walkdir::WalkDir::new(&source).into_iter().filter_entry(is_wanted) {
        let path = entry?.into_path();
        if path.is_file() {
            write(path.strip_prefix(&source)?, &fs::read(&path)?)?;
        }
    }
    Ok(())
}

struct Generator {
    node: Arc<Node>,
    serving: Arc<Serving>,
    /// Each stream's query, in the order in which they are written.
    queries: Vec<(String, String)>,
}

impl Generator {
    fn new(node: &Arc<Node>, folder: &Path, script: &Script) -> Result<Self> {
        let query =
            |stream: &String| Ok((stream.clone(), fs::read_to_string(folder.join(format!("demo/{stream}.sql")))?));
        let queries = script.streams.iter().map(query).collect::<Result<_>>()?;
        Ok(Self { node: Arc::clone(node), serving: Serving::new(node), queries })
    }

    /// Returns where it ends.
    async fn history(&self, script: &Script) -> Result<i64> {
        let until = now().0 / 1_000;
        let [history, slice] = [script.history, script.slice].map(|length| length.as_millis() as i64);
        self.node.meter.begin("Generating the history".into(), history as u64);
        for from in (until - history..until).step_by(slice.max(1) as usize) {
            self.write(from, until.min(from + slice)).await?;
            self.node.meter.advance(slice as u64);
        }
        recompute(&self.node, Mode::Incremental).await.map(|_| until)
    }

    async fn go_on(self, mut from: i64, every: Duration) {
        let mut task = self.node.supervisor.task("generating events");
        loop {
            tokio::time::sleep(every).await;
            let until = from.max(now().0 / 1_000);
            task.record(self.write(from, until).await).await;
            from = until;
        }
    }

    async fn write(&self, from: i64, until: i64) -> Result<()> {
        let node = &self.node;
        let program = self.node.programs.current().await?;
        for (name, text) in &self.queries {
            let ask = Ask::Sql { text: text.clone(), parameters: vec![from.into(), until.into()] };
            let mut rows =
                self.serving.answer(ask, &Level::Batch).await.with_context(|| format!("demo/{name}.sql"))?.rows;
            let mut lines = json_writer::<_, LineDelimited>(Vec::new());
            while let Some(batch) = rows.try_next().await? {
                lines.write(&in_utc(&batch)?)?;
            }
            if !lines.get_ref().is_empty() {
                let stream = program.stream(name)?;
                let spool =
                    Spool::new(stream, node.stores.feed(&stream.definition)?, &node.stores.scratch, true).await?;
                let input = Input::new("generated.jsonl", Cursor::new(lines.into_inner()), &node.stores.scratch);
                blocking(move || spool.read(input)).await?.commit().await?;
            }
        }
        Ok(())
    }
}

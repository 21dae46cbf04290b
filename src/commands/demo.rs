//! `brackish demo`: the page-views example, in a temporary folder, on generated traffic.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use brackish_batch::recompute::{Mode, recompute};
use brackish_infra::input::Input;
use brackish_infra::{Backoff, Spool, Stores, blocking, now};
use brackish_schemas::Time;
use rand::RngExt;
use rand::seq::IndexedRandom;
use tokio::task::JoinSet;

use super::apply;
use super::up::{self, Role};
use crate::project::{Project, SETTINGS_FILE};

const DEFINITIONS: &str = include_str!("../../examples/pageviews/pageviews.sql");
const SETTINGS: &str = include_str!("../../examples/pageviews/brackish.toml");
const PAGE: &str = include_str!("../../examples/pageviews/index.html");

const SECOND: i64 = 1_000_000;
const HISTORY: i64 = 6 * 86_400 * SECOND;
const HISTORY_VISITS: usize = 8_000;
/// The visitors who keep coming back, and make three visits in ten.
const REGULARS: u32 = 150;
const TICK: Duration = Duration::from_millis(200);
const VISITS_EACH_TICK: usize = 6;

/// The steps of the funnel, each with the share of visitors that go on to it.
const FUNNEL: [(&str, f64); 3] = [("/pricing", 0.45), ("/signup", 0.4), ("/welcome", 0.55)];
const OTHER_PAGES: [&str; 6] = ["/docs", "/docs", "/docs/sql", "/blog", "/blog/late-events", "/about"];

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Name {
    /// Views and unique visitors by URL and day, and a funnel
    #[default]
    Pageviews,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_enum, default_value_t)]
    name: Name,
    #[command(flatten)]
    address: up::Address,
}

pub async fn run(Arguments { name: Name::Pageviews, address }: Arguments) -> Result<()> {
    let listener = address.bind().await?;
    let folder = tempfile::Builder::new().prefix("brackish-demo-").tempdir()?;
    std::fs::write(folder.path().join("pageviews.sql"), DEFINITIONS)?;
    std::fs::write(folder.path().join(SETTINGS_FILE), SETTINGS)?;
    let project = Project::open_or_start(folder.path()).await?;
    apply::start(&project).await?;
    write(&project.stores, visits(HISTORY_VISITS, 1.0)).await?;
    recompute(&project.stores, Mode::Incremental).await?;

    let (stores, mut traffic) = (Arc::clone(&project.stores), JoinSet::new());
    traffic.spawn(async move {
        let mut backoff = Backoff::new("generating page views");
        loop {
            tokio::time::sleep(TICK).await;
            backoff.settle(write(&stores, visits(VISITS_EACH_TICK, 0.1)).await).await;
        }
    });
    eprintln!("Generated page views are flowing into a temporary project. Query it from another terminal:");
    eprintln!("  brackish -C {} sql 'SELECT * FROM funnel'", folder.path().display());
    eprintln!("or open its page:");
    up::serve(&project, &[Role::Speed, Role::Batch, Role::Serving], Some(listener), Some(PAGE), traffic).await
}

/// JSON Lines for some visits, of which the share `late` happened up to six days ago. A few views are sent twice.
fn visits(count: usize, late: f64) -> String {
    let (mut random, mut lines) = (rand::rng(), String::new());
    for _ in 0..count {
        let visitor = format!(
            "v{}",
            if random.random_bool(0.3) { random.random_range(0..REGULARS) } else { random.random::<u32>() }
        );
        let mut time =
            now().0 - 5 * SECOND - if random.random_bool(late) { random.random_range(0..HISTORY) } else { 0 };
        let browsing = random.random_range(0..3);
        let mut urls = vec!["/"];
        urls.extend(OTHER_PAGES.sample(&mut random, browsing));
        urls.extend(FUNNEL.iter().take_while(|(_, share)| random.random_bool(*share)).map(|(url, _)| *url));
        for url in urls {
            time += random.random_range(1..SECOND / 2);
            let view = serde_json::json!({"id": random.random::<u32>(), "at": Time(time).to_string(), "visitor": visitor, "url": url});
            lines += &format!("{view}\n").repeat(if random.random_bool(0.01) { 2 } else { 1 });
        }
    }
    lines
}

async fn write(stores: &Stores, lines: String) -> Result<()> {
    let program = stores.current_program().await?;
    let stream = program.stream("pageviews")?;
    let spool = Spool::new(stream, stores.feed(&stream.definition)?, &stores.scratch, false).await?;
    let input = Input::new("generated.jsonl", Cursor::new(lines), &stores.scratch);
    blocking(move || spool.read(input)).await?.commit().await.map(drop)
}

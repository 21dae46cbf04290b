//! The loops of `up` run by themselves, on a clock that jumps, while their process crashes and meets store errors. One of
//! the streams is broken throughout. No answer may be wrong, the others must advance, and nothing may pile up.
//!
//! A seed fixes the steps and the faults. The loops are real, so how they interleave differs from run to run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use brackish_batch::Schedule;
use brackish_batch::vacuum::Grace;
use brackish_connectors::Connections;
use brackish_error::{Context, Result, ensure};
use brackish_node::Node;
use brackish_operations::apply::Proposal;
use brackish_runtime::now;
use brackish_schemas::{Encoding, Offset, Partition, SourceFile};
use brackish_serving::{Ask, Level, Serving};
use brackish_stores::generations::Generation;
use brackish_stores::log::{Batch, Batches, batch};
use brackish_stores::parquet_file;
use futures::TryStreamExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinSet;

use super::faults::{Fault, Faults};
use super::process::Site;
use crate::world::cells;

const STEPS: usize = 8;
const HEALTHY: [&str; 2] = ["east", "west"];
/// It sorts first, so it is the first that each loop meets.
const BROKEN: &str = "broken";
/// Its second day's events are refused after the first day's were written, or its archive takes nothing.
const BREAKAGES: [&str; 2] = ["events/broken/_day=2025-01-02", "archive/broken/hour="];
const YEAR: i64 = 365 * 86_400_000_000;
const SHIFTS: [i64; 5] = [YEAR, -YEAR, YEAR / 8_760, 0, 0];
/// It only ends a run that is stuck.
const PATIENCE: Duration = Duration::from_secs(120);
const KEPT_GENERATIONS: usize = 3;

fn definitions() -> String {
    let stream = |name| {
        format!(
            "CREATE STREAM {name} (at DATE, n INT) WITH (event_time = 'at', partition_by = 'day', partitions = 1);
             CREATE MATERIALIZED VIEW {name}_total AS SELECT count(*) AS events, sum(n) AS n FROM {name};"
        )
    };
    let streams: String = HEALTHY.into_iter().chain([BROKEN]).map(stream).collect();
    streams
        + "CREATE STREAM fed (n INT) WITH (partitions = 1);
           CREATE SOURCE ticker INTO fed WITH (connection = 'ticker', every = '300ms');
           CREATE SINK lake WITH (connection = 'lake', every = '100ms') AS SELECT n FROM east;
           CREATE ALERT seen WITH (every = '100ms') AS SELECT DISTINCT n FROM west;
           CREATE MODEL even WITH (label = 'is_even', event_time = 'at', label_wait = '100ms') AS
           SELECT at, n % 2 = 0 AS is_even, n FROM east;"
}

/// What `up` starts. Dropping it is a crash.
struct Up {
    faults: Arc<Faults>,
    node: Arc<Node>,
    serving: Arc<Serving>,
    loops: JoinSet<()>,
}

impl Up {
    fn start(site: &Site, breakage: &'static str) -> Result<Self> {
        let faults = Arc::new(Faults { refused_paths: Some(breakage), ..Faults::default() });
        let node = site.node(&faults);
        let settings = serde_json::json!({"ticker": {"command": ["echo", "{}"]}, "lake": {"url": "file:lake"}});
        let connections = Connections::new(&serde_json::from_value(settings)?, site.folder.path())?;
        let schedule = Schedule {
            archive_every: Duration::from_millis(200),
            recompute_every: Duration::from_millis(100),
            full_recompute_every: Duration::from_secs(2),
            vacuum_every: Duration::from_millis(300),
            links_budget: 1 << 20,
            grace: Grace {
                generations: KEPT_GENERATIONS,
                for_queries: Duration::ZERO,
                for_tables: Duration::ZERO,
                stray_age: Duration::ZERO,
            },
        };
        let serving = Serving::new(&node);
        let mut loops = JoinSet::new();
        loops.spawn(brackish_speed::run(Arc::clone(&node)));
        loops.spawn(brackish_serving::learning::run(Arc::clone(&node)));
        loops.spawn(brackish_batch::run(Arc::clone(&node), schedule));
        loops.spawn(brackish_connectors::run(
            Arc::clone(&node),
            tokio::sync::watch::channel(connections).1,
            Default::default(),
        ));
        loops.spawn(Arc::clone(&serving).follow());
        Ok(Self { faults, node, serving, loops })
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        self.faults.is_dead.store(true, Ordering::SeqCst);
    }
}

struct Run {
    site: Site,
    /// A process that meets no faults.
    observer: Arc<Node>,
    up: Up,
    /// Each stream's `n`, by offset.
    written: BTreeMap<&'static str, Vec<i64>>,
    /// Each generation that the running process has loaded.
    loaded: Vec<Weak<Generation>>,
}

impl Run {
    async fn write(&mut self, stream: &'static str, random: &mut StdRng) -> Result<()> {
        let numbers: Vec<i64> = (0..2).map(|_| random.random_range(1..1_000)).collect();
        let records: Vec<_> =
            (1..).zip(&numbers).map(|(day, n)| format!(r#"{{"at":"2025-01-0{day}","n":{n}}}"#)).collect();
        let values = batch::encode(records.iter().map(|record| (Encoding::Json, record.as_bytes())));
        let batch = Batch { count: records.len(), values, ..Batch::default() };
        let topic = self.observer.stores.log.describe(stream).await?.context("no topic")?;
        self.observer
            .stores
            .log
            .append(&topic, Batches { bytes: 0, batches: Box::new([Ok(batch)].into_iter()) })
            .await?;
        self.written.entry(stream).or_default().extend(numbers);
        Ok(())
    }

    /// Panics if the answer is wrong. Returns whether it has every record.
    async fn is_whole(&self, stream: &str, level: Level) -> Result<bool> {
        let ask = Ask::Lookup { view: format!("{stream}_total"), keys: Vec::new() };
        let answer = self.up.serving.answer(ask, &level).await?;
        let rows = cells(&answer.rows.try_collect::<Vec<_>>().await?);
        let Offset(position) = answer.position.of(stream).get(Partition { epoch: 1, index: 0 });
        let written = &self.written[stream];
        let count = position as usize;
        let sum = if count == 0 { "NULL".into() } else { written[..count].iter().sum::<i64>().to_string() };
        assert_eq!(rows, [[count.to_string(), sum]], "`{stream}` at {level:?}");
        assert!(level != Level::Strong || count == written.len(), "a strong answer of `{stream}` is stale");
        assert!(answer.as_of <= now(), "an answer of `{stream}` at {level:?} vouches for the future");
        Ok(count == written.len())
    }

    async fn column(&self, sql: &str) -> Result<Vec<String>> {
        let answer =
            self.up.serving.answer(Ask::Sql { text: sql.into(), parameters: Vec::new() }, &Level::Strong).await?;
        Ok(cells(&answer.rows.try_collect::<Vec<_>>().await?).concat())
    }

    /// Panics if a row was learned twice. Returns whether each has been.
    async fn has_learned_all(&self) -> Result<bool> {
        let counts = self.column("SELECT examples FROM system.model_weights WHERE feature = '(intercept)'").await?;
        let examples: usize = counts.concat().parse()?;
        let written = self.written.get(HEALTHY[0]).map_or(0, Vec::len);
        assert!(examples <= written, "the model has {examples} examples of {written} rows");
        Ok(examples == written)
    }

    /// Panics if a row has fired twice, or resolved. Returns whether each has fired.
    async fn has_fired_all(&self) -> Result<bool> {
        let told = self.column("SELECT status || ' ' || (row ->> 'n') FROM system.alerts WHERE error IS NULL").await?;
        let mut due: BTreeSet<_> =
            self.written.get(HEALTHY[1]).into_iter().flatten().map(|n| format!("firing {n}")).collect();
        assert!(told.iter().all(|notice| due.remove(notice)), "the alert has told {told:?}");
        Ok(due.is_empty())
    }

    async fn look(&mut self) -> Result<()> {
        ensure!(self.up.loops.try_join_next().is_none(), "a loop has ended");
        // A fault may refuse an answer, but never change it.
        for stream in self.written.keys() {
            for level in [Level::Batch, Level::Live, Level::Strong] {
                self.is_whole(stream, level).await.ok();
            }
        }
        self.has_learned_all().await.ok();
        self.has_fired_all().await.ok();
        if let Ok(Some(generation)) = self.up.node.latest_generation().await
            && self.loaded.last().is_none_or(|last| last.as_ptr() != Arc::as_ptr(&generation))
        {
            self.loaded.push(Arc::downgrade(&generation));
        }
        Ok(())
    }

    fn delivered(&self) -> Result<Vec<String>> {
        let mut numbers = Vec::new();
        for file in walkdir::WalkDir::new(self.site.folder.path().join("lake")).into_iter().flatten() {
            let name = file.file_name().to_string_lossy();
            if name.ends_with(".parquet") && !name.starts_with('.') {
                numbers.extend(cells(&[parquet_file::decode(std::fs::read(file.path())?.into(), None)?]).concat());
            }
        }
        numbers.sort();
        Ok(numbers)
    }

    /// Fails with the first thing that has not come to rest. `fed` is how far the source had come.
    async fn check_rest(&self, fed: u64) -> Result<()> {
        let node = &self.observer;
        let storage = &self.observer.stores.storage;
        for stream in HEALTHY {
            ensure!(self.is_whole(stream, Level::Batch).await?, "no generation has all of `{stream}`");
        }
        ensure!(self.is_whole(BROKEN, Level::Live).await?, "the broken stream's live answer is stale");
        let latest = node.stores.generations.latest().await?.context("no generation")?;
        ensure!(latest.streams[BROKEN].stall.is_some(), "the broken stream is not shown as failing");
        ensure!(latest.streams["fed"].counts.records() > fed, "the source has stopped");
        let mut expected: Vec<_> = self.written[HEALTHY[0]].iter().map(i64::to_string).collect();
        expected.sort();
        ensure!(self.delivered()? == expected, "the sink has {:?} for {expected:?}", self.delivered()?);

        ensure!(self.has_learned_all().await?, "the model lacks some rows");
        ensure!(self.has_fired_all().await?, "the alert has missed some rows");

        // Each bound leaves room for the recomputes that come between two clean-ups.
        let generations = node.stores.generations.numbers().await?.len();
        ensure!(generations <= KEPT_GENERATIONS + 2, "{generations} generations are stored");
        let chains: BTreeSet<_> =
            node.stores.links.store.chains().await?.into_iter().map(|key| key.generation.0).collect();
        ensure!(chains.len() <= KEPT_GENERATIONS + 2, "the links of {} generations are stored", chains.len());
        let mut strays = storage.list("events/broken").await?;
        strays.retain(|file| !file.path.contains("_delta_log"));
        ensure!(strays.len() <= 1, "failed tries have left {} files", strays.len());
        let held = self.loaded.iter().filter(|generation| generation.strong_count() > 0).count();
        ensure!(held <= 3, "{held} generations are held in memory");
        Ok(())
    }
}

/// `shift` is how far the clock of this runtime's threads is ahead.
pub async fn simulate(seed: u64, shift: Arc<AtomicI64>, tell: impl Fn(String)) -> Result<()> {
    let random = &mut StdRng::seed_from_u64(seed);
    let site = Site::new(Arc::default());
    let observer = site.node(&Arc::default());
    let files = vec![SourceFile { path: "project.sql".into(), text: definitions() }];
    Proposal::new(&observer, files, site.folder.path()).await?.apply(&observer, "simulation".into(), false).await?;
    let breakage = *BREAKAGES.choose(random).unwrap();
    tell(format!("{breakage} is refused"));
    let up = Up::start(&site, breakage)?;
    let mut run = Run { site, observer, up, written: BTreeMap::new(), loaded: Vec::new() };
    run.write(BROKEN, random).await?;

    for _ in 0..STEPS {
        use Fault::{CrashAfter, CrashBefore, FailedRead, LostAnswer, Refusal};
        let stream = *[HEALTHY[0], HEALTHY[1], BROKEN].choose(random).unwrap();
        let fault = *[CrashBefore, CrashAfter, Refusal, LostAnswer, FailedRead].choose(random).unwrap();
        let fault = random.random_bool(0.5).then_some((fault, random.random_range(0..12)));
        let ahead = *SHIFTS.choose(random).unwrap();
        let pause = Duration::from_millis(random.random_range(0..250));
        tell(format!("write to {stream}, with {fault:?} and the clock {ahead} µs ahead, for {pause:?}"));
        shift.store(ahead, Ordering::SeqCst);
        *run.up.faults.waiting.lock().unwrap() = fault;
        run.write(stream, random).await?;
        tokio::time::sleep(pause).await;
        run.look().await?;
        if run.up.faults.is_dead.load(Ordering::SeqCst) {
            run.up = Up::start(&run.site, breakage)?;
        }
    }

    tell("the clock is right, and the faults are over".into());
    shift.store(0, Ordering::SeqCst);
    *run.up.faults.waiting.lock().unwrap() = None;
    let fed = run.observer.stores.log.describe("fed").await?.context("no topic")?.ends[0].0 as u64;
    for stream in HEALTHY {
        run.write(stream, random).await?;
    }
    let started = Instant::now();
    loop {
        if run.up.faults.is_dead.load(Ordering::SeqCst) {
            run.up = Up::start(&run.site, breakage)?;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        run.look().await?;
        match run.check_rest(fed).await {
            Err(_) if started.elapsed() < PATIENCE => {}
            outcome => return outcome,
        }
    }
}

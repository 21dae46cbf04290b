//! The first promise: whatever the view, and however events are partitioned, linked and cut, the merged answer equals the plain query.

use std::collections::{HashMap, HashSet};

use brackish_batch::archiver;
use brackish_batch::recompute::Mode;
use brackish_schemas::Offset;
use brackish_serving::{Follower, Level};
use brackish_speed::Worker;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::plans::{Plan, plan};
use crate::world::{Rows, World, cells, query, run};

const VIEWS: [&str; 7] = [
    "SELECT k, date_trunc('hour', at) AS h, count(*) AS c, count(n) AS cn, sum(n) AS s, avg(n) AS a, min(n) AS lo, max(x) AS hi,
            sum(d) AS sd, avg(d) AS ad, stddev(x) AS sx, var(n) AS vn, bool_and(n > 0) AS every, bool_or(n > 0) AS some
     FROM s GROUP BY k, h",
    "SELECT count(*) AS c, count(DISTINCT n) AS dn, approx_distinct(k) AS dk, approx_percentile_cont(n, 0.25) AS p,
            sum(n) FILTER (WHERE k = 'a') AS sa, min(k) AS lo, min(x) FILTER (WHERE n > 99) AS never FROM s",
    "SELECT k, first_value(n ORDER BY at, id, n) AS f, last_value(x ORDER BY at, id, x) FILTER (WHERE n > 0) AS l,
            count(DISTINCT at) FILTER (WHERE x > 0) AS times FROM s GROUP BY k HAVING count(*) > 1",
    "SELECT r.name, sum(s.n * r.weight) AS total FROM s LEFT JOIN r ON s.k = r.k GROUP BY r.name",
    "SELECT tag, count(*) AS c, max(n) AS hi FROM (SELECT unnest(tags) AS tag, n FROM s) GROUP BY tag",
    "SELECT c, count(*) AS ids FROM (SELECT id, count(*) AS c FROM s GROUP BY id) GROUP BY c",
    "SELECT id, at, n FROM s WHERE n > 10",
];
/// Its ties fall to the place, which only Brackish's own plain query knows.
const TIES: &str =
    "SELECT k, first_value(id) AS f, last_value(n ORDER BY date_trunc('day', at)) AS l FROM s GROUP BY k";
const COLUMNS: &str = "id INT, at TIMESTAMP, k TEXT, n INT, x DOUBLE, d DECIMAL(6,2), tags INT[]";
const REFERENCE: &str =
    "CREATE VIEW r AS SELECT * FROM (VALUES ('a', 'one', 2), ('a', 'two', 3), ('b', 'one', 5)) AS v (k, name, weight)";

#[derive(Clone, Debug)]
struct Event {
    id: u8,
    /// In steps of 25 minutes, so that events share times and hours.
    step: u8,
    k: Option<&'static str>,
    n: Option<i8>,
    x: Option<i8>,
    tags: Vec<u8>,
    is_bad: bool,
}

impl Event {
    fn seconds(&self) -> i64 {
        1_700_000_000 + i64::from(self.step) * 1_500
    }

    fn json(&self) -> String {
        let x = self.x.map(|x| f64::from(x) / 4.0);
        let at = if self.is_bad { "never".into() } else { serde_json::json!(self.seconds()) };
        serde_json::json!({"id": self.id, "at": at, "k": self.k, "n": self.n, "x": x, "d": x, "tags": self.tags})
            .to_string()
    }

    fn sql(&self) -> String {
        let or_null = |value: Option<String>| value.unwrap_or("NULL".into());
        let k = or_null(self.k.map(|k| format!("'{k}'")));
        let n = or_null(self.n.map(|n| n.to_string()));
        let x = or_null(self.x.map(|x| format!("{:?}", f64::from(x) / 4.0)));
        format!("({}, to_timestamp_seconds({}), {k}, {n}, {x}, {x}, {:?})", self.id, self.seconds(), self.tags)
    }
}

#[derive(Clone, Debug)]
enum Step {
    Write(Vec<Event>),
    /// One of two workers, which do not know of each other, links a partition to some percentage of its end.
    Link {
        worker: bool,
        partition: usize,
        percent: i64,
    },
    Archive,
    Recompute(Mode),
    Vacuum,
    Restart,
    Check,
}

fn step() -> impl Strategy<Value = Step> {
    let k = weighted(0.8, prop::sample::select(vec!["a", "b", "c"]));
    let number = || weighted(0.8, -20_i8..20);
    let event = (0_u8..8, 0_u8..8, k, number(), number(), vec(0_u8..3, 0..3), prop::bool::weighted(0.05));
    let event = event.prop_map(|(id, step, k, n, x, tags, is_bad)| Event { id, step, k, n, x, tags, is_bad });
    prop_oneof![
        6 => vec(event, 1..15).prop_map(Step::Write),
        8 => (any::<bool>(), 0_usize..4, 30_i64..130).prop_map(|(worker, partition, percent)| Step::Link { worker, partition, percent }),
        1 => Just(Step::Archive),
        2 => prop::sample::select(vec![Mode::Incremental, Mode::Incremental, Mode::Full, Mode::Replay]).prop_map(Step::Recompute),
        1 => Just(Step::Vacuum),
        1 => Just(Step::Restart),
        1 => Just(Step::Check),
    ]
}

/// Stock DataFusion over the events that a naive reading of the rules accepts.
async fn oracle(written: &[Event], dedup: bool) -> SessionContext {
    let mut seen = HashSet::new();
    let kept = written
        .iter()
        .filter(|event| !event.is_bad && event.n != Some(13) && (!dedup || seen.insert((event.id, event.step))));
    let rows: Vec<String> = kept.map(Event::sql).collect();
    let mut newest: HashMap<u8, &Event> = HashMap::new();
    for event in written.iter().filter(|event| !event.is_bad) {
        if newest.get(&event.id).is_none_or(|known| known.step <= event.step) {
            newest.insert(event.id, event);
        }
    }
    let current = newest.into_values().filter(|event| event.n.is_none_or(|n| n >= -10));
    let current: Vec<String> = current.map(Event::sql).collect();
    let oracle = SessionContext::new();
    let mut statements = vec![REFERENCE.to_owned()];
    for (name, rows) in [("s", rows), ("c", current)] {
        statements.push(format!("CREATE TABLE {name} ({COLUMNS})"));
        statements.extend((!rows.is_empty()).then(|| format!("INSERT INTO {name} VALUES {}", rows.join(", "))));
    }
    for statement in statements {
        oracle.sql(&statement).await.unwrap().collect().await.unwrap();
    }
    oracle
}

fn assert_same(mut actual: Rows, mut expected: Rows, what: &str) {
    // Every view starts with its keys, so rounding in later columns does not change the order.
    actual.sort();
    expected.sort();
    let is_close = |(a, b): (&String, &String)| {
        a == b
            || a.parse::<f64>().is_ok_and(|a| b.parse::<f64>().is_ok_and(|b| (a - b).abs() <= 1e-9 * (1.0 + b.abs())))
    };
    let flat = actual.concat();
    let flat_expected = expected.concat();
    let same = flat.len() == flat_expected.len() && flat.iter().zip(&flat_expected).all(is_close);
    assert!(same, "{what}\n  merged: {actual:?}\n   plain: {expected:?}");
}

async fn check(world: &World, written: &[Event], dedup: bool, drawn: &Plan) {
    // Wherever the links happen to end, the answer is the plain query at the position that it reports.
    let both = "SELECT (SELECT c FROM v1), (SELECT count(*) FROM s)";
    let live = world.rows(both, Level::Live).await.concat();
    assert_eq!(live[0], live[1]);

    let oracle = oracle(written, dedup).await;
    for (number, view) in VIEWS.iter().enumerate() {
        // The sketches are exact on so few and such small values. DataFusion cuts a mean of decimals short.
        let exact = view
            .replace("avg(d)", "avg(d::DOUBLE)")
            .replace("approx_distinct(", "count(DISTINCT ")
            .replace("approx_percentile_cont(n", "percentile_cont(n::DOUBLE");
        let expected = cells(&oracle.sql(&exact).await.unwrap().collect().await.unwrap());
        assert_same(world.rows(&format!("SELECT * FROM v{number}"), Level::Strong).await, expected, view);
    }
    assert_same(world.rows("SELECT * FROM ties", Level::Strong).await, world.rows(TIES, Level::Strong).await, TIES);
    for (name, query) in drawn.operators("drawn") {
        oracle.sql(&format!("CREATE TABLE {name} AS {query}")).await.unwrap().collect().await.unwrap();
    }
    for sql in ["SELECT * FROM c", "SELECT * FROM drawn"] {
        let expected = cells(&oracle.sql(sql).await.unwrap().collect().await.unwrap());
        assert_same(world.rows(sql, Level::Strong).await, expected, sql);
    }
    world.assert_no_stage_is_given_up().await;
    let ledger = "SELECT (SELECT count(*) FROM s) + (SELECT count(*) FROM system.set_aside WHERE stream = 's')";
    assert_eq!(world.value(ledger, Level::Strong).await, written.len().to_string());
}

/// Adds up a query's changes. That also makes the stages take many small steps.
struct Subscriber {
    sql: &'static str,
    follower: Follower,
    rows: Rows,
}

impl Subscriber {
    fn new(sql: &'static str) -> Self {
        Self { sql, follower: Follower::default(), rows: Rows::new() }
    }

    async fn check(&mut self, world: &World) {
        let changes = match world.serving.changes(query(self.sql), &Level::Live, &mut self.follower).await {
            // Its top operators run in each query.
            Err(error) if self.sql.ends_with("drawn") && error.to_string().contains("are not kept") => return,
            changes => changes.unwrap(),
        };
        if let Some((answer, is_whole)) = changes {
            self.rows.retain(|_| !is_whole);
            for mut row in cells(&answer.rows.try_collect::<Vec<_>>().await.unwrap()) {
                if row.pop().unwrap() == "true" {
                    let known = self.rows.iter().position(|known| *known == row);
                    self.rows.swap_remove(known.unwrap_or_else(|| panic!("{} never had {row:?}", self.sql)));
                } else {
                    self.rows.push(row);
                }
            }
        }
        assert_same(self.rows.clone(), world.rows(self.sql, Level::Live).await, self.sql);
    }
}

async fn play(mut world: World, partitions: usize, dedup: bool, drawn: Plan, steps: Vec<Step>) {
    let views: String = VIEWS
        .iter()
        .enumerate()
        .map(|(number, view)| format!("CREATE MATERIALIZED VIEW v{number} AS {view};"))
        .collect();
    let key = if dedup { ", dedup_key = 'id'" } else { "" };
    let definitions = format!(
        "CREATE STREAM s ({COLUMNS}) WITH (event_time = 'at', exclude = 'n = 13', partitions = {partitions}{key});
         CREATE STREAM c ({COLUMNS}, PRIMARY KEY (id)) WITH (version = 'at', deleted = 'n < -10', partitions = {partitions});
         {REFERENCE}; {views} CREATE MATERIALIZED VIEW ties AS {TIES}; {}",
        drawn.definitions("drawn")
    );
    world.apply(&definitions).await.unwrap();

    let mut written = Vec::new();
    let mut workers = HashMap::new();
    let mut subscribers = [
        "SELECT * FROM drawn",
        "SELECT k, h, vn, sx FROM v0 WHERE c > 1",
        "SELECT n FROM v6 UNION ALL SELECT n FROM c",
    ]
    .map(Subscriber::new);
    let mut served = brackish_schemas::Position::default();
    for step in steps.into_iter().chain([Step::Check]) {
        match step {
            Step::Write(events) => {
                for stream in ["s", "c"] {
                    world.write(stream, &events.iter().map(Event::json).collect::<Vec<_>>().join("\n")).await;
                }
                written.extend(events);
            }
            Step::Link { worker, partition, percent } => {
                let generation = world.generation().await;
                for stream in ["s", "c"] {
                    let ends = world.feed(stream).await.ends().await.unwrap();
                    let partition = ends.partitions[partition % partitions];
                    let end = ends.offsets.get(partition).0;
                    let new = || Worker::new(&world.node.stores, &generation, stream, partition);
                    let key = (worker, stream, partition, generation.manifest.number.0);
                    workers.entry(key).or_insert_with(new).advance(Offset(end.min(end * percent / 100))).await.unwrap();
                }
            }
            Step::Archive => drop(archiver::archive(&world.feed("s").await).await.unwrap()),
            Step::Recompute(mode) => drop(world.recompute(mode).await),
            Step::Vacuum => _ = world.vacuum().await,
            Step::Restart => (world, workers, served) = (world.other_process(), HashMap::new(), Default::default()),
            Step::Check => check(&world, &written, dedup, &drawn).await,
        }
        let (_, position) = world.answer(query("SELECT c FROM v1"), &Level::Live).await.unwrap();
        assert!(position.of("s").covers(served.of("s")), "an answer went back from {served:?} to {position:?}");
        served = position;
        for subscriber in &mut subscribers {
            subscriber.check(&world).await;
        }
    }
}

proptest! {
    // PROPTEST_CASES and PROPTEST_RNG_SEED draw more, or others.
    #![proptest_config({
        let asked = Config::default();
        let is_set = |name| std::env::var_os(name).is_some();
        Config {
            cases: if is_set("PROPTEST_CASES") { asked.cases } else { 32 },
            rng_seed: if is_set("PROPTEST_RNG_SEED") { asked.rng_seed } else { RngSeed::Fixed(1) },
            max_shrink_iters: 100,
            failure_persistence: None,
            ..asked
        }
    })]

    #[test]
    fn the_merged_answer_equals_the_plain_query(partitions in 1_usize..=4, dedup: bool, drawn in plan(), steps in vec(step(), 0..30)) {
        run(play(World::new(), partitions, dedup, drawn, steps));
    }

    #[test]
    fn it_does_so_with_states_in_runs(partitions in 1_usize..=4, dedup: bool, drawn in plan(), steps in vec(step(), 0..15)) {
        run(play(World::cramped(), partitions, dedup, drawn, steps));
    }
}

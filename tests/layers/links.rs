//! Chains that are long, forked or large, and duplicates that links cannot see.

use brackish_batch::recompute::Mode;
use brackish_compute::Chain;
use brackish_schemas::{Offset, Partition, Stream};
use brackish_serving::{Ask, Level};
use brackish_speed::Worker;
use brackish_stores::links::ChainKey;

use crate::world::{World, run};

const FIRST: Partition = Partition { epoch: 1, index: 0 };

async fn project(numbers: std::ops::Range<i32>) -> World {
    let world = World::new();
    let sql = "CREATE STREAM s (n INT) WITH (partitions = 1); CREATE MATERIALIZED VIEW each AS SELECT n, count(*) AS c FROM s GROUP BY n";
    world.apply(sql).await.unwrap();
    write(&world, numbers).await;
    world
}

async fn write(world: &World, numbers: std::ops::Range<i32>) {
    world.write("s", &numbers.fold("n".to_owned(), |text, n| format!("{text}\n{n}"))).await;
}

#[test]
fn a_cumulative_link_lets_a_new_reader_pass_a_hole() {
    run(async {
        let world = project(0..70).await;
        let mut worker = Worker::new(&world.node.stores, &world.generation().await, "s", FIRST);
        for end in 1..=70 {
            worker.advance(Offset(end)).await.unwrap();
        }
        let links = rusqlite::Connection::open(world.folder.path().join("data/links.sqlite")).unwrap();
        assert_eq!(links.execute("DELETE FROM links WHERE first = 10", []), Ok(1));
        assert_eq!(links.execute("UPDATE links SET content = x'00' WHERE first = 68", []), Ok(1));

        assert_eq!(world.value("SELECT sum(c) FROM each", Level::Live).await, "68");
        assert_eq!(world.value("SELECT sum(c) FROM each", Level::Strong).await, "70");
    });
}

#[test]
fn large_links_of_rows_stay_apart_and_a_stage_takes_each_row_once() {
    run(async {
        let world = World::new();
        let sql = "CREATE STREAM s (n INT) WITH (partitions = 1); CREATE MATERIALIZED VIEW pairs AS
            SELECT count(*) AS c, sum(length(a.wide || b.n)) AS total
            FROM (SELECT DISTINCT n FROM s) b JOIN (SELECT n, repeat('x', 999999) AS wide FROM s) a USING (n)";
        world.apply(sql).await.unwrap();
        let generation = world.generation().await;
        for round in 1..=3 {
            write(&world, 1..10).await;
            world.link().await;
            let expected = format!("{} {}", 9 * round, 9_000_000 * round);
            assert_eq!(world.value("SELECT * FROM pairs", Level::Live).await, expected);
        }
        write(&world, 1..10).await;
        world.link().await;
        let key = ChainKey::new(&generation, "s", FIRST);
        let chain = world.node.stores.links.follow(&generation, &key, Chain::new(Offset(0)), Offset(36)).await.unwrap();
        assert_eq!(chain.links().iter().map(|link| link.end.0).collect::<Vec<_>>(), [18, 36]);
    });
}

#[test]
fn a_reader_on_a_dead_fork_switches_to_the_longer_one() {
    run(async {
        let world = project(0..9).await;
        let generation = world.generation().await;
        let [mut dead, mut alive] = [(); 2].map(|()| Worker::new(&world.node.stores, &generation, "s", FIRST));
        alive.advance(Offset(0)).await.unwrap();
        dead.advance(Offset(5)).await.unwrap();
        assert_eq!(world.value("SELECT sum(c) FROM each", Level::Live).await, "5");

        alive.advance(Offset(3)).await.unwrap();
        assert_eq!(world.value("SELECT sum(c) FROM each", Level::Live).await, "5");
        alive.advance(Offset(9)).await.unwrap();
        assert_eq!(world.value("SELECT sum(c), max(c) FROM each", Level::Live).await, "9 1");
    });
}

#[test]
fn links_that_touch_few_groups_of_a_large_view_are_merged_with_those_alone() {
    run(async {
        let world = project(0..2_000).await;
        world.recompute(Mode::Incremental).await;
        write(&world, 1_990..2_010).await;
        world.link().await;

        let summary = "SELECT c, count(*), min(n), max(n) FROM each WHERE n >= 100 AND n <> 1995 GROUP BY c ORDER BY c";
        assert_eq!(world.value(summary, Level::Live).await, "1 1900 100 2009 2 9 1990 1999");
        let lookup = Ask::Lookup { view: "each".into(), keys: vec![("n".into(), "1999".into())] };
        assert_eq!(world.answer(lookup, &Level::Live).await.unwrap().0, [["1999", "2"]]);
    });
}

#[test]
fn a_group_is_found_by_a_key_of_several_columns_with_or_without_nulls_around_it() {
    run(async {
        let world = World::new();
        let sql = "CREATE STREAM s (name TEXT, n INT);
                   CREATE MATERIALIZED VIEW v AS SELECT name, n, count(*) AS c FROM s GROUP BY name, n";
        world.apply(sql).await.unwrap();
        let named = |n: i32| format!(r#"{{"name": "{}", "n": {n}}}"#, "x".repeat(n as usize % 20));
        let with_nulls = (0..3_000).map(named).chain([r#"{"n": 7}"#.into(), r#"{"name": "x"}"#.into()]);
        world.write("s", &with_nulls.collect::<Vec<_>>().join("\n")).await;
        world.recompute(Mode::Incremental).await;
        for late in [named(19), r#"{"n": 7}"#.into(), named(3_001), named(19)] {
            world.write("s", &late).await;
            world.link().await;
        }

        assert_eq!(world.value("SELECT count(*), sum(c) FROM v", Level::Live).await, "3003 3006");
        for (name, n, count) in [(19, 19, "3"), (7, 7, "1"), (1, 3_001, "1"), (2, 19, "")] {
            let sql = format!("SELECT c FROM v WHERE name = '{}' AND n = {n}", "x".repeat(name));
            assert_eq!(world.value(&sql, Level::Live).await, count, "{sql}");
        }
        assert_eq!(world.value("SELECT c FROM v WHERE name IS NULL AND n = 7", Level::Live).await, "2");
    });
}

/// DataFusion's hash skips nulls, so the first two groups share one.
#[test]
fn groups_with_one_hash_do_not_shift_the_others() {
    run(async {
        let world = World::new();
        let sql = "CREATE STREAM s (n INT, a INT, b INT) WITH (partitions = 1);
                   CREATE MATERIALIZED VIEW v AS SELECT n, a, b, count(*) AS c FROM s GROUP BY n, a, b";
        world.apply(sql).await.unwrap();
        world.write("s", "n,a,b\n0,1,\n0,,1").await;
        world.recompute(Mode::Incremental).await;
        world.write("s", &(1..1_000).fold("n,a,b".to_owned(), |text, n| format!("{text}\n{n},1,1"))).await;
        world.recompute(Mode::Incremental).await;
        world.write("s", "n,a,b\n500,1,1").await;
        world.link().await;

        let summary = "SELECT count(*), count(DISTINCT n), sum(c), sum(n) FROM v WHERE n > 0";
        assert_eq!(world.value(summary, Level::Live).await, "999 999 1000 499500");
    });
}

#[test]
fn scans_stay_exact_while_links_are_merged_into_the_view_and_replaced() {
    run(async {
        let world = project(0..10_000).await;
        world.recompute(Mode::Incremental).await;
        let mut events = 10_000;
        let mut end = 10_000;
        for size in [6_000, 2_000, 3, 700, 5_000, 1] {
            write(&world, end - size / 2..end - size / 2 + size).await;
            world.link().await;
            events += size;
            end = end - size / 2 + size;
            for _ in 0..12 {
                let live = world.value("SELECT count(*), sum(c) FROM each", Level::Live).await;
                assert_eq!(live, format!("{end} {events}"));
            }
            assert_eq!(world.value("SELECT count(*), sum(c) FROM each", Level::Batch).await, "10000 10000");
        }
    });
}

#[test]
fn a_duplicate_in_another_partition_counts_until_the_next_recompute_and_the_first_copy_wins() {
    run(async {
        let world = World::new();
        let sql = |partitions| {
            format!(
                "CREATE STREAM s (id INT, at TIMESTAMP, copy INT) WITH (event_time = 'at', dedup_key = 'id', partitions = {partitions});
                 CREATE MATERIALIZED VIEW total AS SELECT count(*), max(copy) FROM s"
            )
        };
        let copies = |copy| (0..20).fold("id,at,copy".to_owned(), |text, id| format!("{text}\n{id},2025-01-01,{copy}"));
        world.apply(&sql(3)).await.unwrap();
        world.write("s", &copies(1)).await;
        // With more partitions, a key moves.
        let wider = Stream { partitions: 4, ..world.generation().await.program.definitions.streams["s"].clone() };
        world.feed("s").await.prepare(&wider).await.unwrap();
        world.write("s", &copies(2)).await;
        assert!(world.value("SELECT * FROM total", Level::Strong).await.ends_with(" 2"));

        for mode in [Mode::Incremental, Mode::Full, Mode::Replay] {
            world.recompute(mode).await;
            assert_eq!(world.value("SELECT * FROM total", Level::Strong).await, "20 1");
        }
    });
}

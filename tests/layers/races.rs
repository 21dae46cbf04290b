//! Writers that die, or wake up late, between their files and their commit.

use brackish_batch::archiver::{self, Flush};
use brackish_batch::recompute::{Draft, Mode, WhichRevision};
use brackish_serving::Level;
use brackish_stores::Commit;

use crate::world::{World, run};

const TOTAL: &str = "SELECT * FROM total";

async fn project() -> World {
    let world = World::new();
    let sql = "CREATE STREAM s (n INT) WITH (partitions = 1); CREATE MATERIALIZED VIEW total AS SELECT count(*), sum(n) FROM s";
    world.apply(sql).await.unwrap();
    world.write("s", "n\n1\n2").await;
    world
}

/// The files in a folder, without Delta's log.
async fn data_files(world: &World, folder: &str) -> usize {
    world
        .node
        .stores
        .storage
        .list(folder)
        .await
        .unwrap()
        .iter()
        .filter(|file| !file.path.contains("_delta_log"))
        .count()
}

async fn staged_elsewhere(world: &World) -> Flush {
    let feed = world.other_process().feed("s").await;
    Flush::stage(&feed, &feed.ends().await.unwrap().offsets).await.unwrap()
}

async fn replayed_total(world: &World) -> String {
    world.recompute(Mode::Replay).await;
    world.value(TOTAL, Level::Batch).await
}

#[test]
fn a_file_that_was_never_committed_is_ignored_and_then_removed() {
    run(async {
        let world = project().await;
        let killed = staged_elsewhere(&world).await;
        assert_eq!(killed.files.len(), 1);
        drop(killed);

        assert_eq!(replayed_total(&world).await, "2 3");
        assert_eq!(data_files(&world, "archive").await, 2);
        world.vacuum().await;
        assert_eq!(data_files(&world, "archive").await, 1);
        assert_eq!(replayed_total(&world).await, "2 3");
    });
}

#[test]
fn a_suspended_archiver_is_refused_after_another_took_over() {
    run(async {
        let world = project().await;
        let suspended = staged_elsewhere(&world).await;
        world.write("s", "n\n4").await;
        archiver::archive(&world.feed("s").await).await.unwrap();

        assert_eq!(suspended.commit().await.unwrap(), Commit::Lost);
        assert_eq!(replayed_total(&world).await, "3 7");
    });
}

#[test]
fn archivers_of_different_partitions_both_commit() {
    run(async {
        let world = World::new();
        world
            .apply("CREATE STREAM s (n INT, at DATE) WITH (event_time = 'at', dedup_key = 'n', partitions = 2)")
            .await
            .unwrap();
        world.write("s", &(0..20).fold("n,at".to_owned(), |text, n| format!("{text}\n{n},2025-01-01"))).await;
        let ends = world.feed("s").await.ends().await.unwrap().offsets;
        let mut flushes = Vec::new();
        for end in ends.iter() {
            flushes.push(
                Flush::stage(&world.other_process().feed("s").await, &[end].into_iter().collect()).await.unwrap(),
            );
        }
        assert_eq!(flushes.len(), 2);
        for flush in flushes {
            assert_eq!(flush.commit().await.unwrap(), Commit::Done);
        }
        assert_eq!(world.feed("s").await.archive.contents().await.unwrap().position, ends);
    });
}

#[test]
fn clean_up_fences_the_archiver_whose_file_it_removes() {
    run(async {
        let world = project().await;
        let in_flight = staged_elsewhere(&world).await;
        assert_eq!(world.vacuum().await.files, 1);

        assert_eq!(in_flight.commit().await.unwrap(), Commit::Lost);
        assert_eq!(replayed_total(&world).await, "2 3");
    });
}

#[test]
fn a_slow_recompute_does_not_move_the_cut_back() {
    // With three newer ones, clean-up has freed the number that the slow one wants.
    for newer in [1, 3] {
        run(async move {
            let world = project().await;
            let slow =
                Draft::build(&world.other_process().node, Mode::Incremental, WhichRevision::Applied).await.unwrap();
            world.write("s", "n\n4").await;
            for _ in 0..newer {
                world.recompute(Mode::Incremental).await;
            }
            if newer > 1 {
                world
                    .node
                    .stores
                    .storage
                    .delete(&[world.node.stores.generations.path(brackish_stores::generations::GenerationNumber(2))])
                    .await
                    .unwrap();
            }

            let before = data_files(&world, "events").await;
            assert!(slow.publish().await.unwrap().is_none());
            assert_eq!(world.value(TOTAL, Level::Batch).await, "3 7");
            world.vacuum().await;
            assert_eq!(data_files(&world, "events").await, before - 1);
            assert_eq!(world.value("SELECT count(*), sum(n) FROM s", Level::Batch).await, "3 7");
        });
    }
}

#[test]
fn clean_up_spares_a_recompute_that_can_still_win() {
    run(async {
        let world = project().await;
        let in_flight =
            Draft::build(&world.other_process().node, Mode::Incremental, WhichRevision::Applied).await.unwrap();
        world.vacuum().await;

        assert!(in_flight.publish().await.unwrap().is_some());
        assert_eq!(world.value("SELECT * FROM total, (SELECT max(n) FROM s)", Level::Batch).await, "2 3 2");
    });
}

#[test]
fn a_reader_goes_on_when_its_files_are_compacted_away() {
    run(async {
        let world = project().await;
        let feed = world.feed("s").await;
        for _ in 0..10 {
            archiver::archive(&feed).await.unwrap();
            world.write("s", "n\n1").await;
        }
        let (partition, end) = archiver::archive(&feed).await.unwrap().0.position.iter().next().unwrap();
        let mut reader = world.other_process().feed("s").await.reader(partition, Default::default());
        let mut offsets = reader.next(end).await.unwrap().unwrap().offsets.values().to_vec();
        archiver::compact(&feed, &Default::default()).await.unwrap();
        world.vacuum().await;
        assert_eq!(data_files(&world, "archive").await, 1);

        while let Some(records) = reader.next(end).await.unwrap() {
            offsets.extend(records.offsets.values());
        }
        assert_eq!(offsets, (0..12).collect::<Vec<_>>());
    });
}

#[test]
fn records_of_many_hours_in_one_range_come_back_in_order() {
    run(async {
        let world = project().await;
        world.write("s", "n\n3\n4\n5\n6").await;
        let feed = world.feed("s").await;
        let (partition, end) = feed.ends().await.unwrap().offsets.iter().next().unwrap();
        let mut records = feed.reader(partition, Default::default()).next(end).await.unwrap().unwrap();
        records.timestamps = [5, 1, 5, 3, 1, 5].map(|hour| hour * 3_600_000_000_i64).to_vec().into();

        let base = feed.archive.contents().await.unwrap();
        let files = feed.archive.stage(vec![records.clone()]).await.unwrap();
        assert_eq!((files.len(), feed.archive.commit(&base, &files, &[]).await.unwrap()), (3, Commit::Done));
        archiver::compact(&feed, &Default::default()).await.unwrap();
        let read = feed.archive_reader(partition, Default::default()).next(end).await.unwrap().unwrap();
        assert_eq!((read.offsets, read.timestamps, read.values), (records.offsets, records.timestamps, records.values));
    });
}

//! A partition's weights depend on its events alone, and not on who learned them or where the links end.

use brackish_batch::recompute::Mode;
use brackish_schemas::{Offset, Partition};
use brackish_serving::Level;
use brackish_speed::Worker;

use crate::world::{World, run};

const WEIGHTS: &str = "SELECT * FROM system.model_weights ORDER BY feature";

fn events(numbers: std::ops::Range<u32>) -> String {
    numbers.fold("y,k,x".to_owned(), |text, n| format!("{text}\n{},k{},{}", n * n % 7 < 2, n % 5 + n / 50, n * 37 % 11))
}

#[test]
fn links_of_any_length_give_the_same_weights() {
    run(async {
        // The join and the union each put rows out of their events' order.
        let sql = "CREATE STREAM s (y BOOLEAN, k TEXT, x DOUBLE) WITH (partitions = 1);
                   CREATE MODEL m WITH (label = 'y') AS
                   SELECT y, name, x FROM s LEFT JOIN (VALUES ('k1', 'one'), ('k5', 'five')) AS r (k, name) USING (k)
                   UNION ALL SELECT NOT y, k, x FROM s WHERE x > 8";
        let world = World::new();
        world.apply(sql).await.unwrap();
        world.write("s", &events(0..40)).await;
        let generation = world.recompute(Mode::Incremental).await;
        world.write("s", &events(40..140)).await;
        let in_one_link = world.other_process().rows(WEIGHTS, Level::Strong).await;
        assert_ne!(in_one_link, world.rows(WEIGHTS, Level::Live).await);

        let start = || Worker::new(&world.node.stores, &generation, "s", Partition { epoch: 1, index: 0 });
        let mut worker = start();
        // There are enough of them for a cumulative link.
        for end in (41..=120).chain([127, 140]) {
            if [45, 118, 127].contains(&end) {
                worker = start();
            }
            worker.advance(Offset(end)).await.unwrap();
        }
        assert_eq!(world.other_process().rows(WEIGHTS, Level::Live).await, in_one_link);
    });
}

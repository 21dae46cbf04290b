//! Every record that the log has taken, and what a naive reading of the rules makes of them.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Mutex;

use brackish_compute::Counts;
use brackish_schemas::{Offset, Offsets, Partition, Place, Time};
use brackish_stores::log::{Batch, batch};
use serde_json::Value;

pub const PARTITIONS: i32 = 2;

/// Each of its bits changes one thing in the definitions.
#[derive(Clone, Copy, Debug)]
pub struct Variant(pub u8);

impl Variant {
    /// A third of them have a primary key.
    pub const ALL: Range<u8> = 0..24;

    /// The stream has a subject and a retention.
    pub const FORGETS: u8 = 32;
    /// The view and the stream are written another way, and count the same.
    pub const REWORDED: u8 = 64;

    fn features(self) -> [bool; 5] {
        let [dedups, excludes, takes_halves, filters, is_keyed] = [1, 2, 4, 8, 16].map(|bit| self.0 & bit != 0);
        [dedups && !is_keyed, excludes, takes_halves, filters, is_keyed]
    }

    pub fn sql(self) -> String {
        let [dedups, excludes, takes_halves, filters, is_keyed] = self.features();
        let [forgets, is_reworded] = [Self::FORGETS, Self::REWORDED].map(|bit| self.0 & bit != 0);
        let dedup_key = if forgets { ", dedup_key = 'id, k'" } else { ", dedup_key = 'id'" };
        format!(
            "CREATE STREAM s ({}, at DATE, k TEXT, n {}{})
             WITH (event_time = 'at', partition_by = 'day', partitions = {PARTITIONS}{}{}{}{});
             CREATE MATERIALIZED VIEW totals AS SELECT k, count(*) AS events, sum(n) AS total FROM s {} GROUP BY k {}",
            if is_reworded { "unused TEXT, id INT" } else { "id INT" },
            if takes_halves { "DOUBLE" } else { "INT" },
            if is_keyed { ", seq INT, PRIMARY KEY (id, k)" } else { "" },
            if is_keyed { ", version = 'seq', deleted = 'n = 8'" } else { "" },
            if dedups { dedup_key } else { "" },
            if excludes { ", exclude = 'n = 3'" } else { "" },
            if forgets { ", subject = 'k', retention = '1h'" } else { "" },
            if filters { "WHERE n > 0" } else { "" },
            if is_reworded { "HAVING count(*) > 0" } else { "" },
        )
    }
}

#[derive(Clone)]
pub struct Record {
    pub place: Place,
    pub bytes: Vec<u8>,
    /// It was in the log by then.
    pub taken: Time,
}

/// For each `k`, the count and the sum.
pub type Totals = BTreeMap<String, (f64, f64)>;

/// In the order in which the log took them.
#[derive(Default)]
pub struct Truth(Mutex<Vec<Record>>, pub Mutex<Vec<Forgotten>>);

/// An erasure that is finished.
#[derive(Clone)]
pub struct Forgotten {
    pub subject: String,
    pub ends: Offsets,
    /// What lay before it had expired already, and left the sealed history instead.
    pub floor: Offsets,
}

impl Truth {
    pub fn appended(&self, batches: &[Batch]) {
        let mut records = self.0.lock().unwrap();
        for Batch { partition, count, values, .. } in batches {
            let partition = Partition { epoch: 1, index: *partition };
            for bytes in batch::decode(*count, values, &[], None).unwrap().values.iter().flatten() {
                let offset = Offset(records.iter().filter(|record| record.place.partition == partition).count() as i64);
                records.push(Record {
                    place: Place { partition, offset, item: 0 },
                    bytes: bytes.into(),
                    taken: brackish_runtime::now(),
                });
            }
        }
    }

    pub fn records(&self) -> Vec<Record> {
        self.0.lock().unwrap().clone()
    }

    pub fn end(&self) -> Offsets {
        self.records().iter().map(|record| (record.place.partition, Offset(record.place.offset.0 + 1))).collect()
    }

    /// Past the cut, a copy in another partition still counts.
    pub fn expected(&self, variant: Variant, floor: &Offsets, cut: &Offsets, position: &Offsets) -> (Totals, Counts) {
        let [dedups, excludes, takes_halves, filters, is_keyed] = variant.features();
        let is_before = |offsets: &Offsets, record: &Record| record.place.offset < offsets.get(record.place.partition);
        let mut records = self.records();
        records.retain(|record| is_before(position, record));
        records.sort_by_key(|record| !is_before(cut, record));
        let mut rows: Vec<Value> = Vec::new();
        let mut counts = Counts::default();
        let mut seen = HashSet::new();
        let lines =
            records.iter().flat_map(|record| record.bytes.split(|byte| *byte == b'\n').map(move |line| (record, line)));
        for (record, line) in lines {
            let event: Value = serde_json::from_slice(line).unwrap_or_default();
            let subject = if variant.0 & Variant::FORGETS != 0 { event["k"].to_string() } else { String::new() };
            let identity =
                |scope: Option<Partition>| (scope, event["id"].to_string(), event["at"].to_string(), subject.clone());
            let covers = |by: &&Forgotten| {
                event["k"] == by.subject && (is_before(&by.ends, record) || is_before(&by.floor, record))
            };
            let forgotten = self.1.lock().unwrap().iter().find(covers).cloned();
            if forgotten.as_ref().is_some_and(|by| !is_before(&by.floor, record)) {
                counts.erased += 1;
                continue;
            }
            let retained = counts;
            let scope = (!is_before(cut, record)).then_some(record.place.partition);
            match event["n"].as_f64().filter(|n| takes_halves || n.fract() == 0.0) {
                None => counts.bad += 1,
                Some(3.0) if excludes => counts.excluded += 1,
                Some(_) if dedups && (seen.contains(&identity(None)) || !seen.insert(identity(scope))) => {
                    counts.duplicate += 1;
                }
                Some(_) => {
                    counts.events += 1;
                    rows.extend(forgotten.is_none().then_some(event));
                }
            }
            if is_before(floor, record) {
                counts = Counts { expired: retained.expired + 1, ..retained };
            }
        }
        if is_keyed {
            rows.sort_by_key(|row| row["seq"].as_i64());
            let newest: BTreeMap<_, _> =
                rows.drain(..).map(|row| (format!("{} {}", row["id"], row["k"]), row)).collect();
            rows.extend(newest.into_values().filter(|row| row["n"] != 8));
        }
        let mut totals = Totals::new();
        for row in rows {
            let n = row["n"].as_f64().unwrap();
            if !filters || n > 0.0 {
                let total = totals.entry(row["k"].as_str().unwrap().into()).or_default();
                *total = (total.0 + 1.0, total.1 + n);
            }
        }
        (totals, counts)
    }
}

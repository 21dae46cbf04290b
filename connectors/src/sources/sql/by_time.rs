//! Following a timestamp, and within one an incrementing column if there is one.
//!
//! Each poll reads again from a floor that trails the newest rows, and knows by their hashes those that it has taken. So a
//! row that commits late, or shares its timestamp with rows of an earlier poll, is taken once.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Result, ensure};
use brackish_schemas::Time;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Follow, POLL_ROWS, Row, number, pack};

/// The floor trails by no more rows than this, apart from those that share its key.
const MAX_TRAILING: usize = 5_000;
const MAX_REMEMBERED: usize = 100_000;

type Key = (String, Option<String>);
type Hash = [u8; 8];

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    floor: Option<Key>,
    /// The rows from the floor on, by the time at which they were taken.
    taken: BTreeMap<Time, Vec<Hash>>,
}

struct Read {
    key: Key,
    hash: Hash,
    taken: Time,
    is_future: bool,
}

pub struct ByTime {
    floor: Option<Key>,
    /// Equal rows may be there several times.
    unmatched: HashMap<Hash, Vec<Time>>,
    limit: usize,
    read: Vec<Read>,
    columns: (String, Option<String>),
    started: Time,
    wait: Duration,
}

impl ByTime {
    pub fn new(
        State { floor, taken }: State,
        time: String,
        number: Option<String>,
        started: Time,
        wait: Duration,
    ) -> Self {
        let (mut unmatched, mut limit) = (HashMap::<_, Vec<_>>::new(), POLL_ROWS);
        for (time, hashes) in taken {
            limit += hashes.len();
            hashes.into_iter().for_each(|hash| unmatched.entry(hash).or_default().push(time));
        }
        Self { floor, unmatched, limit, read: Vec::new(), columns: (time, number), started, wait }
    }
}

impl Follow for ByTime {
    fn condition(&self) -> Result<String> {
        let Some((time, id)) = &self.floor else { return Ok(format!("{} IS NOT NULL", self.columns.0)) };
        let is_time = time.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" .:+-".contains(&byte));
        ensure!(is_time, "the `timestamp` column has {time:?}, which is not a time");
        let column = &self.columns.0;
        Ok(match self.columns.1.as_ref().zip(id.as_deref().map(number).transpose()?) {
            Some((ids, id)) => format!("{column} >= '{time}' AND ({column} > '{time}' OR {ids} >= {id})"),
            None => format!("{column} >= '{time}'"),
        })
    }

    fn limit(&self) -> usize {
        self.limit
    }

    fn take(&mut self, row: &Row) -> Result<bool> {
        ensure!(self.columns.1.is_none() || row.number.is_some(), "the `incrementing` column has a null");
        let hash = xxh3_64(&row.json).to_le_bytes();
        let earlier = self.unmatched.get_mut(&hash).and_then(Vec::pop);
        let key = (row.time.clone().unwrap_or_default(), row.number.clone());
        self.read.push(Read { key, hash, taken: earlier.unwrap_or(self.started), is_future: row.is_future });
        Ok(earlier.is_none())
    }

    fn finish(self: Box<Self>, is_whole: bool) -> Result<Option<Vec<u8>>> {
        // One row dated years ahead must not lift the floor over all that are to come.
        let is_settled = |row: &Read| !row.is_future && self.started.since(row.taken) >= self.wait;
        let by_age = self.read.iter().rposition(is_settled);
        let floor = by_age.max(self.read.len().checked_sub(MAX_TRAILING)).map(|index| &self.read[index].key);
        let first = floor.and_then(|floor| self.read.iter().position(|row| row.key == *floor)).unwrap_or(0);
        // After a whole poll, a row that did not come again has been changed or deleted.
        let beyond = self.unmatched.iter().filter(|_| !is_whole);
        let beyond = beyond.flat_map(|(hash, times)| times.iter().map(|time| (*time, *hash)));
        let remembered: Vec<_> = self.read[first..].iter().map(|row| (row.taken, row.hash)).chain(beyond).collect();
        ensure!(
            remembered.len() <= MAX_REMEMBERED,
            "more than the limit of {MAX_REMEMBERED} rows share one timestamp; give the source an `incrementing` column too"
        );
        let mut state = State { floor: floor.or(self.floor.as_ref()).cloned(), ..State::default() };
        remembered.into_iter().for_each(|(time, hash)| state.taken.entry(time).or_default().push(hash));
        pack(&state)
    }
}

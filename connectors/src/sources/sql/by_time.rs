//! Following a timestamp, and within one an incrementing column if there is one.
//!
//! Each poll reads again from a floor that trails the newest rows, and knows by their hashes those that it has taken. So a
//! row that commits late, or shares its timestamp with rows of an earlier poll, is taken once. The floor never rises for
//! lack of room: newer rows wait in the database instead.

use std::collections::{BTreeMap, HashMap};

use brackish_error::{Result, ensure};
use brackish_schemas::{Time, Tz};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::horizon::Horizon;
use super::local_time::Repeats;
use super::{Follow, HeldBack, POLL_ROWS, PollOutcome, Row, number, pack};

/// How many rows the floor trails by while a backlog of old rows is read.
const BACKLOG_TRAILING: usize = 5_000;
const MAX_REMEMBERED: usize = 100_000;
/// Rows from the future are taken only into this part of the room, so that those of the present always have some.
const MAX_WITH_FUTURE: usize = MAX_REMEMBERED / 2;
/// A row from the future counts as taken by the first poll that finds it in the past.
const NOT_YET: Time = Time(i64::MAX);

type Key = (String, Option<String>);
type Hash = [u8; 8];

#[derive(Default, Serialize, Deserialize)]
pub struct TimeCursor {
    floor: Option<Key>,
    /// The rows from the floor on, by the time at which they were taken.
    taken: BTreeMap<Time, Vec<Hash>>,
}

/// The followed columns, as SQL.
pub struct Columns {
    pub time: String,
    pub number: Option<String>,
    /// The stream's, unless `time` holds instants.
    pub zone: Option<Tz>,
}

struct Read {
    key: Key,
    hash: Hash,
    taken: Time,
    is_old: bool,
}

pub struct ByTime {
    floor: Option<Key>,
    columns: Columns,
    horizon: Horizon,
    limit: usize,
    /// Remembered rows that this poll has not come to. Equal rows may be there several times.
    unmatched: HashMap<Hash, Vec<Time>>,
    /// The rows that have been taken, by this poll or an earlier one.
    read: Vec<Read>,
    /// How many rows of those two the floor may have to stay behind.
    occupied: usize,
    /// How many of `read` came before the first row that there was no room for, and why there was none.
    refused: Option<(usize, HeldBack)>,
}

impl ByTime {
    pub fn new(TimeCursor { floor, taken }: TimeCursor, columns: Columns, horizon: Horizon) -> Self {
        let mut unmatched = HashMap::<_, Vec<_>>::new();
        let mut occupied = 0;
        for (time, hashes) in taken {
            occupied += hashes.len();
            hashes.into_iter().for_each(|hash| unmatched.entry(hash).or_default().push(time));
        }
        let limit = occupied + POLL_ROWS;
        Self { floor, columns, horizon, limit, unmatched, read: Vec::new(), occupied, refused: None }
    }

    /// The last row behind which no other can still commit. Up to `room` rows may stay above it.
    fn last_final(&self, room: usize, is_whole: bool) -> Option<usize> {
        let unbroken = &self.read[..self.refused.as_ref().map_or(self.read.len(), |(index, _)| *index)];
        let mut repeats = Repeats::new(self.columns.zone);
        let by_wait =
            unbroken.iter().rposition(|row| self.horizon.has_passed(row.taken) && !repeats.include(&row.key.0));
        // This trusts the rows' own dates, so it is used only to make room, or to get through a backlog.
        let by_date = unbroken.iter().enumerate().rposition(|(index, row)| {
            let is_backlog = !is_whole && !self.horizon.holds(row.taken);
            let trailing = if is_backlog { room.min(BACKLOG_TRAILING) } else { room };
            row.is_old && self.read.len() - index >= trailing
        });
        by_wait.max(by_date)
    }
}

impl Follow for ByTime {
    fn conditions(&self) -> Result<Vec<String>> {
        let column = &self.columns.time;
        let Some((time, id)) = &self.floor else { return Ok(vec![format!("{column} IS NOT NULL")]) };
        let is_time = time.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" .:+-".contains(&byte));
        ensure!(is_time, Failed, "the `timestamp` column has {time:?}, which is not a time");
        Ok(vec![match self.columns.number.as_ref().zip(id.as_deref().map(number).transpose()?) {
            Some((ids, id)) => format!("{column} >= '{time}' AND ({column} > '{time}' OR {ids} >= {id})"),
            None => format!("{column} >= '{time}'"),
        }])
    }

    fn limit(&self) -> usize {
        self.limit
    }

    fn take(&mut self, row: &Row) -> Result<bool> {
        ensure!(self.columns.number.is_none() || row.number.is_some(), Failed, "the `incrementing` column has a null");
        let hash = xxh3_64(&row.json).to_le_bytes();
        let earlier = self.unmatched.get_mut(&hash).and_then(Vec::pop);
        let room = if row.is_future { MAX_WITH_FUTURE } else { MAX_REMEMBERED };
        match earlier {
            Some(_) if row.is_old => self.occupied -= 1,
            None if !row.is_old && self.occupied < room => self.occupied += 1,
            None if !row.is_old => {
                let why = if row.is_future { HeldBack::Future } else { HeldBack::Window(format!("{room} rows")) };
                self.refused.get_or_insert((self.read.len(), why));
                return Ok(false);
            }
            _ => {}
        }
        let started = self.horizon.started;
        let taken = if row.is_future { NOT_YET } else { earlier.unwrap_or(started).min(started) };
        let key = (row.time.clone().unwrap_or_default(), row.number.clone());
        self.read.push(Read { key, hash, taken, is_old: row.is_old });
        Ok(earlier.is_none())
    }

    fn finish(self: Box<Self>, is_whole: bool) -> Result<PollOutcome> {
        // A row that did not come again, although the poll read past its place, has been changed or deleted.
        let has_read_the_past = matches!(self.refused, Some((_, HeldBack::Future)));
        let unmatched = self.unmatched.iter().flat_map(|(hash, times)| times.iter().map(|time| (*time, *hash)));
        let may_be_beyond = |time: Time| !is_whole && (time == NOT_YET || !has_read_the_past);
        let beyond: Vec<_> = unmatched.filter(|(time, _)| may_be_beyond(*time)).collect();

        let last_final = self.last_final(MAX_REMEMBERED.saturating_sub(beyond.len()), is_whole);
        let floor = last_final.map(|index| &self.read[index].key);
        let first = floor.and_then(|floor| self.read.iter().position(|row| row.key == *floor)).unwrap_or(0);
        let trailing = &self.read[first..];
        ensure!(
            trailing.iter().take_while(|row| Some(&row.key) == floor).count() <= MAX_REMEMBERED,
            DataLimit,
            "more than the limit of {MAX_REMEMBERED} rows share one timestamp; give the source an `incrementing` column too"
        );
        let mut state = TimeCursor { floor: floor.or(self.floor.as_ref()).cloned(), ..TimeCursor::default() };
        for (time, hash) in trailing.iter().map(|row| (row.taken, row.hash)).chain(beyond) {
            state.taken.entry(time).or_default().push(hash);
        }
        Ok(PollOutcome {
            state: pack(&state)?,
            held_back: self.refused.map(|(_, why)| why),
            given_up: state.floor.map(|(time, _)| format!("rows dated before {time}")),
            needs_peak: false,
        })
    }
}

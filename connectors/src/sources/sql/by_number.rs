//! Following an incrementing column. Numbers that were passed over are asked for again until their time is up.

use std::time::Duration;

use anyhow::{Result, ensure};
use brackish_schemas::Time;
use serde::{Deserialize, Serialize};

use super::{Follow, POLL_ROWS, Row, number, pack};

/// Past this many, the lowest are given up early.
const MAX_GAPS: usize = 1_000;
const LOWEST: i128 = i128::MIN;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Gap {
    first: i128,
    last: i128,
    /// By then every transaction that might fill it had begun.
    noticed: Time,
}

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    highest: Option<i128>,
    /// In rising order.
    gaps: Vec<Gap>,
}

pub struct ByNumber {
    state: State,
    column: String,
    started: Time,
    wait: Duration,
    previous: Option<i128>,
}

impl ByNumber {
    pub fn new(state: State, column: String, started: Time, wait: Duration) -> Self {
        Self { state, column, started, wait, previous: None }
    }
}

impl Follow for ByNumber {
    fn condition(&self) -> Result<String> {
        let column = &self.column;
        let Some(highest) = self.state.highest else { return Ok(format!("{column} IS NOT NULL")) };
        let gaps = self.state.gaps.iter().map(|Gap { first, last, .. }| match *first {
            LOWEST => format!(" OR {column} <= {last}"),
            first => format!(" OR {column} BETWEEN {first} AND {last}"),
        });
        Ok(format!("{column} > {highest}{}", gaps.collect::<String>()))
    }

    fn limit(&self) -> usize {
        POLL_ROWS
    }

    fn take(&mut self, row: &Row) -> Result<bool> {
        let (number, State { highest, gaps }) = (number(row.number.as_deref().unwrap_or_default())?, &mut self.state);
        ensure!(self.previous.replace(number) != Some(number), "the `incrementing` column has {number} twice");
        let around = |gap: Gap| {
            [Gap { last: number - 1, ..gap }, Gap { first: number + 1, ..gap }]
                .into_iter()
                .filter(|gap| gap.first <= gap.last)
        };
        if highest.is_none_or(|highest| number > highest) {
            let first = highest.replace(number).map_or(LOWEST, |highest| highest + 1);
            if first < number {
                gaps.push(Gap { first, last: number - 1, noticed: brackish_infra::now() });
            }
        } else {
            let index = gaps.partition_point(|gap| gap.last < number);
            let Some(gap) = gaps.get(index).copied().filter(|gap| gap.first <= number) else { return Ok(false) };
            gaps.splice(index..=index, around(gap));
        }
        Ok(true)
    }

    fn finish(mut self: Box<Self>, is_whole: bool) -> Result<Option<Vec<u8>>> {
        // Only a poll that began after the deadline, and read past the gap, shows that it stayed empty.
        let was_read = |gap: &Gap| is_whole || self.previous.is_some_and(|previous| gap.last < previous);
        let mut gaps = std::mem::take(&mut self.state.gaps);
        gaps.retain(|gap| !was_read(gap) || self.started.since(gap.noticed) < self.wait);
        let mut excess = gaps.len().saturating_sub(MAX_GAPS);
        gaps.retain(|gap| {
            let is_dropped = excess > 0 && was_read(gap);
            excess -= usize::from(is_dropped);
            !is_dropped
        });
        pack(&State { gaps, ..self.state })
    }
}

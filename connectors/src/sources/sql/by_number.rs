//! Following an incrementing column. Numbers that were passed over are asked for again until none can come.

use brackish_error::{Result, ensure};
use brackish_schemas::Time;
use serde::{Deserialize, Serialize};

use super::horizon::Horizon;
use super::{Follow, HeldBack, POLL_ROWS, PollOutcome, Row, number, pack};

/// Past this many, a gap is kept only while a transaction that might fill it is open, if the database can say.
const USUAL_GAPS: usize = 1_000;
/// Rows that would make more wait in the database.
const MAX_GAPS: usize = 10_000;
/// The gaps are asked for in this many statements, each within one range of the index.
const GAP_STATEMENTS: usize = 8;
const LOWEST: i128 = i128::MIN;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Gap {
    first: i128,
    last: i128,
    /// Every transaction that might fill it was open during the poll that began then.
    noticed: Time,
}

#[derive(Default, Serialize, Deserialize)]
pub struct NumberCursor {
    highest: Option<i128>,
    /// In rising order.
    gaps: Vec<Gap>,
}

/// The table's highest number at some poll. It dates all gaps below it at once, so a backlog may have any number of them.
#[derive(Clone, Copy)]
pub struct Peak {
    pub number: i128,
    pub noticed: Time,
}

pub struct ByNumber {
    state: NumberCursor,
    column: String,
    horizon: Horizon,
    peak: Option<Peak>,
    previous: Option<i128>,
    /// The first row that there was no room for. None after it is taken.
    refused: Option<i128>,
    given_up: Option<Gap>,
}

impl ByNumber {
    pub fn new(mut state: NumberCursor, column: String, horizon: Horizon, peak: Option<Peak>) -> Self {
        // Our clock may have gone back.
        state.gaps.iter_mut().for_each(|gap| gap.noticed = gap.noticed.min(horizon.started));
        Self { state, column, horizon, peak, previous: None, refused: None, given_up: None }
    }

    /// Whether a gap that this poll finds empty may go, when there are more than usual.
    fn can_spare(&self, noticed: Time) -> bool {
        let horizon = &self.horizon;
        horizon.has_passed(noticed) || (horizon.blind.is_none() && noticed < horizon.started && !horizon.holds(noticed))
    }

    /// Notes the numbers that a row has passed over. Returns false if there is no room for them.
    fn pass_over(&mut self, index: usize, gap: Gap, known_since: Time) -> bool {
        let count = self.state.gaps.len();
        if gap.first > gap.last {
            return true;
        } else if count >= USUAL_GAPS && self.can_spare(known_since) {
            self.given_up = Some(gap);
        } else if count < MAX_GAPS {
            self.state.gaps.insert(index, gap);
        } else {
            return false;
        }
        true
    }

    fn take_highest(&mut self, number: i128) -> bool {
        let first = self.state.highest.map_or(LOWEST, |highest| highest + 1);
        let gap = Gap { first, last: number - 1, noticed: self.horizon.started };
        let known_since = self.peak.filter(|peak| number <= peak.number).map_or(gap.noticed, |peak| peak.noticed);
        let has_room = self.pass_over(self.state.gaps.len(), gap, known_since);
        if has_room {
            self.state.highest = Some(number);
        }
        has_room
    }

    fn take_within(&mut self, index: usize, number: i128) -> bool {
        let gap = self.state.gaps[index];
        if number == gap.last && number == gap.first {
            self.state.gaps.remove(index);
        } else if number == gap.last {
            self.state.gaps[index].last = number - 1;
        } else {
            let count = self.state.gaps.len();
            if !self.pass_over(index, Gap { last: number - 1, ..gap }, gap.noticed) {
                return false;
            }
            let moved_by = self.state.gaps.len() - count;
            self.state.gaps[index + moved_by].first = number + 1;
        }
        true
    }

    /// The outer bounds keep a planner that walks the index in order from walking all of it.
    fn within(&self, gaps: &[Gap]) -> String {
        let column = &self.column;
        let between = |first, last| match first {
            LOWEST => format!("{column} <= {last}"),
            first => format!("{column} BETWEEN {first} AND {last}"),
        };
        let bounds = between(gaps[0].first, gaps[gaps.len() - 1].last);
        if gaps.len() == 1 {
            return bounds;
        }
        let (single, wide): (Vec<&Gap>, Vec<&Gap>) = gaps.iter().partition(|gap| gap.first == gap.last);
        let mut choices: Vec<String> = wide.iter().map(|gap| between(gap.first, gap.last)).collect();
        if !single.is_empty() {
            let numbers: Vec<String> = single.iter().map(|gap| gap.first.to_string()).collect();
            choices.push(format!("{column} IN ({})", numbers.join(", ")));
        }
        format!("{bounds} AND ({})", choices.join(" OR "))
    }
}

impl Follow for ByNumber {
    fn conditions(&self) -> Result<Vec<String>> {
        let column = &self.column;
        let Some(highest) = self.state.highest else { return Ok(vec![format!("{column} IS NOT NULL")]) };
        let (endless, bounded) = self.state.gaps.split_at(self.state.gaps.partition_point(|gap| gap.first == LOWEST));
        let groups = endless.chunks(1).chain(bounded.chunks(bounded.len().div_ceil(GAP_STATEMENTS).max(1)));
        Ok(groups.map(|gaps| self.within(gaps)).chain([format!("{column} > {highest}")]).collect())
    }

    fn limit(&self) -> usize {
        POLL_ROWS
    }

    fn take(&mut self, row: &Row) -> Result<bool> {
        if self.refused.is_some() {
            return Ok(false);
        }
        let number = number(row.number.as_deref().unwrap_or_default())?;
        ensure!(self.previous.replace(number) != Some(number), Failed, "the `incrementing` column has {number} twice");
        let is_taken = if self.state.highest.is_none_or(|highest| number > highest) {
            self.take_highest(number)
        } else {
            let index = self.state.gaps.partition_point(|gap| gap.last < number);
            if self.state.gaps.get(index).is_none_or(|gap| gap.first > number) {
                return Ok(false);
            }
            self.take_within(index, number)
        };
        self.refused = (!is_taken).then_some(number);
        Ok(is_taken)
    }

    fn finish(mut self: Box<Self>, is_whole: bool) -> Result<PollOutcome> {
        let is_whole = is_whole && self.refused.is_none();
        let gaps = std::mem::take(&mut self.state.gaps);
        let excess = gaps.len().saturating_sub(USUAL_GAPS);
        for (index, gap) in gaps.into_iter().enumerate() {
            // Only a poll that read past the gap shows that it stayed empty.
            let was_read = is_whole || self.previous.is_some_and(|previous| gap.last < previous);
            let is_over = self.horizon.has_passed(gap.noticed) || (index < excess && self.can_spare(gap.noticed));
            if !(was_read && is_over) {
                self.state.gaps.push(gap);
            } else if gap.first != LOWEST {
                self.given_up = Some(gap);
            }
        }
        Ok(PollOutcome {
            state: pack(&self.state)?,
            held_back: self.refused.map(|_| HeldBack::Window(format!("{MAX_GAPS} gaps"))),
            given_up: self.given_up.map(|gap| format!("skipped numbers up to {}", gap.last)),
            needs_peak: self.refused.is_some_and(|number| self.peak.is_none_or(|peak| peak.number < number)),
        })
    }
}

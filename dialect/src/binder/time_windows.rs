//! Tumbling, hopping and cumulating windows, and sessions: each row gains the start and the end of its windows.
//!
//! Windows count from the start of 1970, as in Flink and RisingWave. A row with no time is in none.

use brackish_error::err;
use datafusion::common::{JoinType, Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, when};
use datafusion::sql::sqlparser::ast::{TableAlias, TableFactor};

use super::scope::{Column, Relation, Scope, Visibility};
use super::time_syntax::{Shape, TimeWindow};
use super::{Binder, all};
use crate::functions::sweeps::Sweep;
use crate::functions::time::{A_MONDAY, even_bins, shifted};
use crate::lengths::{constant, elapsed, micros};
use crate::typed::{Typed, column_named};
use crate::types::{Beside, Type};
use crate::values::Value;
use crate::values::calendar::DAY;
use crate::values::interval::Interval;
use crate::values::zone::Zone;
use crate::{carry, functions, hops, plans};

/// How many hopping windows one moment may be in. A day by the second is within it.
const MAX_OVERLAP: i64 = 100_000;
/// Flink's `window_time` is this long before the window's end.
const LAST_MOMENT_MICROS: i64 = 1_000;
const COLUMNS: [&str; 3] = ["window_start", "window_end", "window_time"];

/// The line on which windows are laid out: in a zone, the local clock for whole days and months, and else elapsed time.
struct Axis {
    time: Typed,
    /// Where one window starts.
    origin: i64,
    /// On the local clock, the time as an instant in its zone.
    instant: Option<Typed>,
}

impl Axis {
    fn new(time: &Typed, lengths: &[Interval], offset: i64) -> Result<Self> {
        Ok(match &time.kind {
            Type::Zoned(..) if lengths.iter().all(|length| length.micros == 0) => Self {
                time: time.clone().cast(&Type::Timestamp)?,
                origin: offset,
                instant: Some(time.clone().relabelled(time.kind.shown())),
            },
            Type::Zoned(zone, _) => Self {
                time: time.clone().relabelled(Type::Zoned(zone.clone(), Beside::Instant)).cast(&Type::Instant)?,
                // So that hours begin on the local hour, where that is not UTC's.
                origin: offset - Zone::of_type(zone)?.offset(A_MONDAY),
                instant: None,
            },
            _ => Self { time: time.clone(), origin: offset, instant: None },
        })
    }

    fn bin(&self, time: Typed, width: Interval) -> Result<Typed> {
        let origin = Typed::literal(Value::Instant(self.origin), Type::Instant)?;
        let arguments = vec![Typed::literal(width, Type::Interval)?, time, origin];
        even_bins(&arguments).map_or_else(|| functions::call("date_bin", arguments), Ok)
    }

    /// A reading that the clock skips or repeats stands for the later instant, so the bin of a time's reading may not
    /// have begun by that time.
    fn bin_of_time(&self, width: Interval) -> Result<Typed> {
        let start = self.bin(self.time.clone(), width)?;
        let Some(instant) = &self.instant else { return Ok(start) };
        let is_ahead = start.clone().cast(&instant.kind)?.expr.gt(instant.expr.clone());
        let before = self.bin(shifted(start.clone(), Typed::integer(-1)), width)?;
        Ok(Typed::new(when(is_ahead, before.expr).otherwise(start.expr)?, start.kind))
    }
}

struct Repeated {
    rows: LogicalPlan,
    /// The start of the row's pane. All the moments of one are in the same windows.
    pane: Typed,
    /// Zero or some slides below, in microseconds.
    back: Typed,
    axis: Axis,
    slide: i64,
    size: i64,
}

impl Repeated {
    fn hopping(self) -> Result<(LogicalPlan, [Typed; 2])> {
        let start = shifted(self.axis.bin(self.pane.clone(), Interval::of_micros(self.slide))?, self.back);
        let end = shifted(start.clone(), Typed::integer(self.size));
        let reaches_pane = (self.size % self.slide != 0).then(|| end.expr.clone().gt(self.pane.expr));
        Ok((plans::filter(self.rows, reaches_pane)?, [start, end]))
    }

    /// The windows share their start, and grow by a step at a time.
    fn cumulating(self) -> Result<(LogicalPlan, [Typed; 2])> {
        if self.size % self.slide != 0 {
            return plan_err!("the size of CUMULATE must be a multiple of its step, which comes first");
        }
        let start = self.axis.bin(self.pane.clone(), Interval::of_micros(self.size))?;
        let end = shifted(shifted(start.clone(), self.back), Typed::integer(self.size));
        Ok((plans::filter(self.rows, [end.expr.clone().gt(self.pane.expr)])?, [start, end]))
    }
}

/// Steps of elapsed time do not add up to a local day when the clocks change.
fn check_local_days(time: &Typed, [step, size]: [&Typed; 2]) -> Result<()> {
    let (step, size) = (constant(step.clone(), "a window's step")?, constant(size.clone(), "a window's size")?);
    if matches!(time.kind, Type::Zoned(..)) && step.micros != 0 && size.micros == 0 {
        return plan_err!(
            "in a time zone, CUMULATE cannot divide days into steps of less than a day; give it the local clock, as \
             in to_local_time(at AT TIME ZONE 'Europe/Oslo')"
        );
    }
    Ok(())
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

impl Binder<'_> {
    pub fn time_window(
        &mut self,
        window: &TimeWindow,
        rows: &TableFactor,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let rows = self.factor(rows, &[])?;
        let (Relation { plan, mut columns, .. }, bounds) = self.windowed(rows, window)?;
        let table = columns.first().and_then(|column| column.table.clone());
        // Those of a window below it.
        columns.retain(|column| !COLUMNS.contains(&column.name.as_str()));
        let visibilities = [Visibility::Everywhere, Visibility::Everywhere, Visibility::Unlisted];
        for ((name, value), visibility) in COLUMNS.into_iter().zip(bounds).zip(visibilities) {
            columns.push(Column { table: table.clone(), visibility, ..Column::new(name, value) });
        }
        self.aliased(Relation::new(plan, columns), alias)
    }

    /// The rows, whose plan now has the [`COLUMNS`], and the values of those.
    pub fn windowed(&mut self, rows: Relation, window: &TimeWindow) -> Result<(Relation, [Typed; 3])> {
        let scope = Scope { plain_clause: Some("a window's arguments"), ..Scope::new(rows.columns.clone()) };
        let (plan, [start, end]) = self.within(scope, |binder| binder.bounds(rows.plan, window))?;
        let last = shifted(end.clone(), Typed::integer(-LAST_MOMENT_MICROS));
        let mut bounds = [start, end, last];
        let mut computed = Vec::new();
        for (name, bound) in COLUMNS.into_iter().zip(&mut bounds) {
            let name = self.names.fresh(name);
            computed.push(std::mem::replace(&mut bound.expr, column_named(&name)).alias(name));
        }
        Ok((Relation::new(plans::extend(plan, computed)?, rows.columns), bounds))
    }

    fn bounds(&mut self, rows: LogicalPlan, window: &TimeWindow) -> Result<(LogicalPlan, [Typed; 2])> {
        let time = match self.expression(window.time)? {
            date if date.kind == Type::Date => date.cast(&Type::Timestamp)?,
            time if time.kind.is_moment() => time,
            other => {
                return plan_err!("a window goes by a TIMESTAMP or a DATE, and `{}` is {}", window.time, other.kind);
            }
        };
        let time = self.as_column(time);
        let keys = all(window.keys.iter().map(|key| self.expression(key)))?;
        let keys = keys.into_iter().filter(|key| !key.is_constant()).map(|key| self.as_column(key.equality_key()).expr);
        let keys: Vec<Expr> = keys.collect();
        let lengths = all(window.lengths.iter().map(|length| self.expression(length)))?;
        let rows = self.provide(rows, &[&keys[..], std::slice::from_ref(&time.expr)].concat())?;
        let rows = plans::filter(rows, [time.expr.clone().is_not_null()])?;

        let offset = |at: usize| match lengths.get(at) {
            Some(given) => micros(constant(given.clone(), "a window's offset")?, "a window's offset"),
            None => Ok(0),
        };
        let (plan, [start, end]) = match window.shape {
            Shape::Tumble => (rows, tumbling(&time, lengths[0].clone(), offset(1)?)?),
            Shape::Hop => self.repeated(rows, &time, [&lengths[0], &lengths[1]], offset(2)?)?.hopping()?,
            Shape::Cumulate => {
                check_local_days(&time, [&lengths[0], &lengths[1]])?;
                self.repeated(rows, &time, [&lengths[0], &lengths[1]], offset(2)?)?.cumulating()?
            }
            Shape::Session => self.sessions(rows, &time, elapsed(lengths[0].clone(), "a session's gap")?, &keys)?,
        };
        // In a zone they are instants, as a view's columns are, so that they compare with the rows' own times.
        let kind = time.kind.shown();
        Ok((plan, [start.cast(&kind)?, end.cast(&kind)?]))
    }

    /// Repeats each row for every window that it can be in. `lengths` are a slide or a step, and then a size.
    fn repeated(&self, rows: LogicalPlan, time: &Typed, lengths: [&Typed; 2], offset: i64) -> Result<Repeated> {
        let names = ["a window's slide", "a window's size"];
        let [slide, size] = [0, 1].map(|at| constant(lengths[at].clone(), names[at]));
        let axis = Axis::new(time, &[slide?, size?], offset)?;
        let slide = elapsed(lengths[0].clone(), names[0])?;
        let size = elapsed(lengths[1].clone(), names[1])?;
        let overlap = (size + slide - 1) / slide;
        if overlap > MAX_OVERLAP {
            return Err(carry(err!(
                StatementLimit,
                "each row would be in {overlap} windows, past the limit of {MAX_OVERLAP}; the slide comes before the size"
            )));
        }
        let [pane, back] = ["pane", "back"].map(|hint| self.names.fresh(hint));
        let of_time = axis.bin_of_time(Interval::of_micros(greatest_common_divisor(size, slide)))?;
        let rows = plans::extend(rows, vec![of_time.expr.alias(&pane)])?;
        Ok(Repeated {
            rows: plans::join(hops::table(slide, overlap, &back)?, rows, JoinType::Inner, Vec::new())?,
            pane: Typed::new(column_named(&pane), of_time.kind),
            back: Typed::new(column_named(&back), Type::BigInt),
            axis,
            slide,
            size,
        })
    }

    fn sessions(&self, rows: LogicalPlan, time: &Typed, gap: i64, keys: &[Expr]) -> Result<(LogicalPlan, [Typed; 2])> {
        let names = ["session_start", "session_end"].map(|hint| self.names.fresh(hint));
        let calls = [Sweep::SessionStart(gap), Sweep::SessionEnd(gap)].into_iter().zip(&names).map(|(sweep, name)| {
            sweep.over(vec![time.expr.clone()], keys.to_vec(), vec![time.expr.clone().sort(true, false)]).alias(name)
        });
        Ok((
            plans::window(rows, calls.collect())?,
            names.map(|name| Typed::new(column_named(&name), time.kind.clone())),
        ))
    }
}

fn tumbling(time: &Typed, size: Typed, offset: i64) -> Result<[Typed; 2]> {
    let what = "a window's size";
    let length = constant(size.clone(), what)?;
    let axis = Axis::new(time, &[length], offset)?;
    let start = axis.bin_of_time(length)?;
    let end = match length {
        // Not every month has the days after that.
        Interval { months: 1.., .. } if !(0..28 * DAY).contains(&offset) => {
            return plan_err!("the offset of a window of months must be from 0 to 27 days");
        }
        Interval { months: 1.., days: 0, micros: 0 } => {
            functions::call("+", vec![start.clone(), Typed::literal(length, Type::Interval)?])?
        }
        _ if length.months != 0 => {
            return plan_err!("{what} must be longer than zero, and either in months or in days and time");
        }
        _ => shifted(start.clone(), Typed::integer(elapsed(size, what)?)),
    };
    Ok([start, end])
}

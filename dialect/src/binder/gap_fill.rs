//! Gap filling, as in TimescaleDB: `time_bucket_gapfill` is a key of `GROUP BY` that gives a row for each bucket of a range.
//!
//! Each group is repeated for the empty buckets that follow it in its series, with nulls for its aggregates. `locf` and
//! `interpolate` are window functions over that series.

use brackish_error::err;
use datafusion::common::{Column, NullHandling, Result, plan_datafusion_err, plan_err};
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr};

use super::deferred::Work;
use super::subqueries::parts_of_and;
use super::{Binder, name_of};
use crate::functions::conditional::cases;
use crate::functions::sweeps::Sweep;
use crate::functions::{self, Body, no_match, time};
use crate::typed::{Typed, column_named};
use crate::types::Type;
use crate::values::convert::convert;
use crate::values::{Value, calendar};
use crate::{carry, plans};

const BUCKET: &str = "time_bucket_gapfill";
const MAX_GAP: usize = 1_000_000;
pub const FUNCTIONS: [&str; 3] = [BUCKET, "locf", "interpolate"];
const USAGE: &str = "write it as in time_bucket_gapfill(INTERVAL '1 hour', at), with a zone, or a start and a finish, or all three after that";

#[derive(Clone, PartialEq)]
pub struct GapFill {
    bucket: Typed,
    width: Typed,
    /// Without its zone. `WHERE` may bound it.
    time: Typed,
    start: Option<Typed>,
    finish: Option<Typed>,
}

impl Binder<'_> {
    pub fn gap_fill_call(&mut self, name: &str, written: &[FunctionArg]) -> Result<Typed> {
        if let Some(clause) = self.scope().plain_clause {
            return plan_err!("`{name}` cannot stand in {clause}");
        } else if name == BUCKET {
            return self.filled_bucket(written);
        }
        let (sweep, value) = match &self.arguments(name, written)?[..] {
            [value] if name == "locf" => (Sweep::Carried, value.clone().beside(&Type::Text)?),
            [value] if value.kind.is_number() => (Sweep::Interpolated, value.clone().cast(&Type::Double)?),
            given => return Err(no_match(name, given)),
        };
        // It gets its series once the rows are grouped.
        let Typed { expr, kind } = self.as_column(value);
        Ok(self.defer(name, Work::Fill(sweep, expr), kind))
    }

    fn filled_bucket(&mut self, written: &[FunctionArg]) -> Result<Typed> {
        let by_position = written.iter().filter(|argument| matches!(argument, FunctionArg::Unnamed(_))).count();
        let all = ["bucket_width", "ts", "timezone", "start", "finish"];
        let mut positions = all.into_iter().filter(|name| *name != "timezone" || by_position % 2 == 1);
        let mut given = [None; 5];
        for argument in written {
            let (name, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (positions.next().map(str::to_owned), value),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (Some(name_of(name)), value),
                _ => return plan_err!("{USAGE}"),
            };
            let index = all.iter().position(|known| Some(*known) == name.as_deref());
            given[index.ok_or_else(|| plan_datafusion_err!("{USAGE}"))?] = Some(value);
        }
        let [Some(width), Some(written_time), zone, start, finish] = given else { return plan_err!("{USAGE}") };
        let width = self.expression(width)?.beside(&Type::Interval)?;
        let mut moment = self.expression(written_time)?;
        if let Some(zone) = zone {
            moment = time::at_time_zone(moment, self.expression(zone)?)?;
        }
        let [start, finish] = [start, finish].map(|bound| bound.map(|bound| self.expression(bound)).transpose());
        let bound = |given: Option<Typed>| given.map(|given| given.cast(&moment.kind)).transpose();
        let (start, finish) = (bound(start?)?, bound(finish?)?);
        if !moment.kind.is_moment() || start.iter().chain(&finish).chain([&width]).any(|one| one.expr.any_column_refs())
        {
            return plan_err!("`{BUCKET}` goes by a TIMESTAMP or a DATE, and its other arguments read no column");
        }
        let bucket = functions::call("time_bucket", vec![width.clone(), moment])?;
        // With a zone of its own it is an instant, as `time_bucket` is.
        let bucket = if zone.is_some() { bucket.clone().relabelled(bucket.kind.shown()) } else { bucket };
        let fill = GapFill {
            bucket: bucket.clone(),
            width,
            time: self.expression(without_zone(written_time))?,
            start,
            finish,
        };
        match self.scope().gap_fill.replace(fill.clone()) {
            Some(earlier) if earlier != fill => plan_err!("a query has only one `{BUCKET}`"),
            _ => Ok(bucket),
        }
    }

    /// The start and the finish that `WHERE` gives the time. The finish is the first moment after the range.
    fn bounds_in(&mut self, condition: &ast::Expr, fill: &GapFill) -> Result<[Option<Typed>; 2]> {
        use BinaryOperator::{Gt, GtEq, Lt, LtEq};
        // Each may compare the time, on its left, with a limit.
        let mut comparisons = Vec::new();
        for part in parts_of_and(condition) {
            match part {
                ast::Expr::Between { expr, negated: false, low, high } => {
                    comparisons.extend([(expr, GtEq, low), (expr, LtEq, high)]);
                }
                ast::Expr::BinaryOp { left, op, right } => {
                    let turned =
                        [(Gt, Lt), (GtEq, LtEq), (Lt, Gt), (LtEq, GtEq)].into_iter().find(|pair| pair.0 == *op);
                    comparisons
                        .extend(turned.into_iter().flat_map(|(op, turned)| [(left, op, right), (right, turned, left)]));
                }
                _ => {}
            }
        }
        let mut found = [Vec::new(), Vec::new()];
        for (compared, operator, limit) in comparisons {
            if self.expression(without_zone(compared))? != fill.time {
                continue;
            }
            let limit = self.expression(limit)?.cast(&self.expression(compared)?.kind)?;
            // Beside a clock's reading it is one too, and the bucket's zone may be another.
            let limit = limit.clone().relabelled(limit.kind.shown()).cast(&fill.bucket.kind)?;
            let limit = match (&operator, &limit.kind) {
                _ if limit.expr.any_column_refs() => continue,
                (LtEq, Type::Date) => functions::call("+", vec![limit, Typed::integer(1)])?,
                (LtEq, _) => time::shifted(limit, Typed::integer(1)),
                _ => limit,
            };
            found[usize::from(matches!(operator, Lt | LtEq))].push(limit);
        }
        let [starts, finishes] = found;
        let tightest = |name, all: Vec<Typed>| (!all.is_empty()).then(|| functions::conditional::extreme(name, all));
        Ok([tightest("greatest", starts).transpose()?, tightest("least", finishes).transpose()?])
    }

    /// Adds the rows of the empty buckets, if the query asks for them. `groups` has the keys and the aggregates.
    pub fn fill_gaps(&mut self, groups: LogicalPlan, selection: Option<&ast::Expr>) -> Result<LogicalPlan> {
        let Some(fill) = self.scope().gap_fill.clone() else { return Ok(groups) };
        let keys = self.scope().keys.clone().unwrap_or_default();
        let (bucket, series): (Vec<_>, Vec<_>) = keys.into_iter().partition(|(key, _)| *key == fill.bucket.expr);
        let [(_, bucket)] = &bucket[..] else { return plan_err!("`{BUCKET}` must itself be a key of GROUP BY") };
        let series: Vec<Expr> = series.into_iter().map(|(_, column)| column).collect();
        let [start, finish] = selection.map_or(Ok([None, None]), |condition| self.bounds_in(condition, &fill))?;
        let kind = &fill.bucket.kind;
        let or_null = |bound: Option<Typed>| bound.map_or_else(|| Typed::null(kind.clone()), Ok);

        let mut rows = plans::filter(groups, [bucket.clone().is_not_null()])?;
        if series.is_empty() {
            // The only series is there even if it has no group. This row stands before its first bucket.
            let null = |column: Expr| Ok(plans::null_like(&column, &rows)?.alias(plans::name_of(&column)));
            let nulls = plans::columns_of(&rows).map(null).collect::<Result<Vec<_>>>()?;
            rows = plans::union(vec![rows, plans::project(plans::one_row(), nulls)?])?;
        }
        let order = vec![bucket.clone().sort(true, true)];
        let [next, has_earlier, filled] = ["next", "has_earlier", "bucket"].map(|hint| self.names.fresh(hint));
        let neighbour = |function: &str, value: Expr, name: &str| {
            let mut call = WindowFunction::new(self.session.udwf(function)?, vec![value]);
            call.params.partition_by = series.clone();
            call.params.order_by = order.clone();
            Ok::<_, datafusion::error::DataFusionError>(Expr::from(call).alias(name))
        };
        let rows = plans::window(
            rows,
            vec![neighbour("lead", bucket.clone(), &next)?, neighbour("lag", lit(true), &has_earlier)?],
        )?;
        let arguments = vec![
            fill.width.clone(),
            or_null(fill.start.clone().or(start))?,
            or_null(fill.finish.clone().or(finish))?,
            Typed::new(bucket.clone(), kind.clone()),
            Typed::new(column_named(&next), kind.clone()),
            Typed::boolean(column_named(&has_earlier)),
        ];
        let buckets = Typed::apply(BUCKET, arguments, kind.clone().list(), Body::Typed(own_and_empty_buckets));
        let rows = plans::extend(rows, vec![buckets.expr.alias(&filled)])?;
        let rows = plans::unnest(rows, vec![Column::new_unqualified(&filled)], NullHandling::Drop)?;

        let mut columns = series.clone();
        columns.push(column_named(&filled).alias(plans::name_of(bucket)));
        let is_own = column_named(&filled).eq(bucket.clone());
        for deferred in &mut self.scope().deferred {
            let name = &deferred.names[0];
            match deferred.work.clone() {
                Work::Aggregate(_) | Work::Grouping(_) => {
                    columns.push(cases([(is_own.clone(), column_named(name))], None).alias(name));
                }
                Work::Fill(sweep, value) => {
                    deferred.work =
                        Work::Window(sweep.over(vec![value, bucket.clone()], series.clone(), order.clone()));
                }
                _ => {}
            }
        }
        plans::project(rows, columns)
    }
}

fn without_zone(time: &ast::Expr) -> &ast::Expr {
    match time {
        ast::Expr::AtTimeZone { timestamp: inner, .. } | ast::Expr::Nested(inner) => without_zone(inner),
        _ => time,
    }
}

/// A group's bucket, with the empty ones of the range that come before the next group, and after any earlier one.
fn own_and_empty_buckets<'a>(arguments: &[Value<'a>], list: &Type) -> Result<Value<'a>> {
    let ([width, start, finish, own, next, has_earlier], Some(kind)) = (arguments, list.item()) else {
        return Ok(Value::Null);
    };
    let is_first = has_earlier.is_null();
    let mut buckets = Vec::from_iter(own.known().cloned());
    let from = start.known().filter(|start| is_first || own.int() < start.int()).or(own.known());
    let until = next.known().into_iter().chain(finish.known()).min_by_key(|until| until.int());
    if let (Some(from), Some(until), false) = (from, until, width.is_null()) {
        let mut local = time::bucket(&[width.clone(), from.clone()])?;
        while local <= until.local() {
            if buckets.len() > MAX_GAP {
                let advice = "widen the buckets, or narrow the range";
                return Err(carry(err!(DataLimit, "a gap is past the limit of {MAX_GAP} buckets; {advice}")));
            }
            let bucket = convert(Value::Timestamp(local), kind)?;
            buckets.extend((bucket.int() < until.int() && (is_first || bucket.int() > own.int())).then_some(bucket));
            local = calendar::add(local, width.interval())?;
        }
    }
    // The buckets of an hour that the clock skips are those of the next one.
    buckets.sort_by_key(Value::int);
    buckets.dedup_by_key(|bucket| bucket.int());
    Ok(Value::List(buckets))
}

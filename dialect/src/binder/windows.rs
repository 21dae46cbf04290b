//! Window functions, and aggregates over a window.

use std::sync::Arc;

use brackish_schemas::sql::SESSION_WITH_GAP;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::execution::FunctionRegistry;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, lit};
use datafusion::sql::sqlparser::ast::{self, NamedWindowExpr, WindowSpec, WindowType};

use super::deferred::Work;
use super::query::constant_integer;
use super::{Binder, name_of};
use crate::aggregates::{self, Algorithm, Call, OrderKey, Written};
use crate::casts::unify;
use crate::functions::conditional::{case, cases, guarded};
use crate::functions::no_match;
use crate::functions::sweeps::Sweep;
use crate::lengths::elapsed;
use crate::typed::Typed;
use crate::types::Type;
use crate::values::Value;

impl Binder<'_> {
    pub fn window_call(&mut self, name: &str, written: Written, over: &WindowType) -> Result<Typed> {
        let counts_peers = ["rank", "dense_rank", "percent_rank", "cume_dist"].contains(&name);
        let window = self.window(over, if counts_peers { &[] } else { &written.input_order })?;
        if self.session.window_functions().contains_key(name) {
            if written.is_distinct || written.filter.is_some() || !written.order.is_empty() {
                return plan_err!(
                    "`{name}` takes no DISTINCT, FILTER or ORDER BY of its own; put the order in OVER (…)"
                );
            }
            let nulls = written.ignores_nulls.then_some(NullTreatment::IgnoreNulls);
            return self.positional(name, written.arguments, WindowFunctionParams { null_treatment: nulls, ..window });
        } else if !aggregates::is_aggregate(name, self.session) {
            return plan_err!("`{name}` is not an aggregate or a window function, so it takes no OVER");
        }
        let (call, finish) = aggregates::plan(name, Written { input_order: Vec::new(), ..written }, self.session)?;
        let Call { function, arguments, is_distinct, filter, returns } = call;
        let foreign = |other| Algorithm::Foreign(other).named(function.name(), &returns);
        let function = match Algorithm::of(&function) {
            // A frame's list is asked for at each row, and DataFusion's is not decoded each time.
            Some(Algorithm::Collect { .. }) => foreign(array_agg_udaf()),
            Some(_) => function,
            // These take a row back exactly.
            None if ["count", "min", "max"].contains(&function.name()) && !is_distinct => function,
            None => foreign(Arc::clone(&function)),
        };
        let filter = filter.map(|filter| self.as_column(Typed::boolean(guarded(filter))).expr);
        let mut argument = |expr: Expr| match (&expr, &filter) {
            (Expr::Literal(..) | Expr::Column(_), _) => expr,
            (_, None) => self.as_column(Typed::boolean(expr)).expr,
            (_, Some(filter)) => self.as_column(Typed::boolean(cases([(filter.clone(), expr)], None))).expr,
        };
        let args = arguments.into_iter().map(&mut argument).collect();
        let params = WindowFunctionParams { args, distinct: is_distinct, filter: filter.map(Box::new), ..window };
        finish(self.deferred_window(function.into(), params, returns))
    }

    fn deferred_window(&mut self, fun: WindowFunctionDefinition, params: WindowFunctionParams, kind: Type) -> Typed {
        let hint = fun.name().to_owned();
        self.defer(&hint, Work::Window(WindowFunction { fun, params }.into()), kind)
    }

    /// The functions that go by a row's position.
    fn positional(&mut self, name: &str, arguments: Vec<Typed>, window: WindowFunctionParams) -> Result<Typed> {
        let function = self.session.udwf(name)?;
        let call = |binder: &mut Self, arguments: Vec<Typed>, kind: Type| {
            let args = arguments.into_iter().map(|argument| binder.as_column(argument).expr).collect();
            binder.deferred_window(Arc::clone(&function).into(), WindowFunctionParams { args, ..window.clone() }, kind)
        };
        let count = |given: &Typed| constant_integer(given.clone(), &format!("the number in `{name}`"));
        let unsigned = |value: Typed, to: Type| Typed::new(datafusion::logical_expr::cast(value.expr, to.arrow()), to);
        Ok(match (name, &arguments[..]) {
            ("row_number" | "rank" | "dense_rank", []) => unsigned(call(self, arguments, Type::BigInt), Type::BigInt),
            ("percent_rank" | "cume_dist", []) => call(self, arguments, Type::Double),
            ("ntile", [buckets]) => match count(buckets)? {
                Some(buckets @ 1..) => unsigned(call(self, vec![Typed::integer(buckets)], Type::BigInt), Type::BigInt)
                    .relabelled(Type::WideInt),
                Some(_) => return plan_err!("the number in `ntile` must be above zero"),
                None => Typed::null(Type::WideInt)?,
            },
            ("first_value" | "last_value", [value]) => call(self, arguments.clone(), value.kind.or_text()),
            ("nth_value", [value, nth]) => match count(nth)? {
                Some(nth @ 1..) => call(self, vec![value.clone(), Typed::integer(nth)], value.kind.or_text()),
                Some(_) => return plan_err!("the number in `nth_value` must be above zero"),
                None => Typed::null(value.kind.or_text())?,
            },
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let (mut values, kind) = unify([value].into_iter().chain(rest.get(1)).cloned().collect(), name)?;
                let Some(offset) = rest.first().map_or(Ok(Some(1)), count)? else { return Typed::null(kind) };
                let offset = Typed::integer(offset.clamp(-i64::from(i32::MAX), i32::MAX.into()));
                let found = call(self, vec![values.remove(0), offset.clone()], kind.clone());
                let Some(default) = values.pop() else { return Ok(found) };
                // DataFusion takes only a constant for the default, so a second call says whether there is such a row.
                let is_there = match window.null_treatment {
                    None => call(self, vec![Typed::boolean(lit(true)), offset], Type::Boolean),
                    Some(_) => found.clone(),
                };
                Typed::new(case(is_there.expr.is_not_null(), found.expr, default.expr), kind)
            }
            _ => return Err(no_match(name, &arguments)),
        })
    }

    /// With all that it takes over from the windows that it names.
    fn specification(&mut self, over: &WindowType, among: usize) -> Result<WindowSpec> {
        let own = match over {
            WindowType::WindowSpec(own) => own.clone(),
            WindowType::NamedWindow(name) => WindowSpec {
                window_name: Some(name.clone()),
                partition_by: Vec::new(),
                order_by: Vec::new(),
                window_frame: None,
            },
        };
        let Some(name) = own.window_name.as_ref().map(name_of) else { return Ok(own) };
        let windows = &self.scope().windows;
        let index = windows.iter().take(among).position(|window| name_of(&window.0) == name);
        let index = index
            .ok_or_else(|| plan_datafusion_err!("there is no window `{name}`; define it with WINDOW {name} AS (…)"))?;
        let named = match windows[index].1.clone() {
            NamedWindowExpr::NamedWindow(name) => WindowType::NamedWindow(name),
            NamedWindowExpr::WindowSpec(named) => WindowType::WindowSpec(named),
        };
        let base = self.specification(&named, index)?;
        let adds_order = !own.order_by.is_empty();
        if !own.partition_by.is_empty()
            || adds_order && !base.order_by.is_empty()
            || base.window_frame.is_some() && (adds_order || own.window_frame.is_some())
        {
            return plan_err!("a window can only add to `{name}`, and cannot change what that says");
        }
        Ok(WindowSpec {
            order_by: [base.order_by, own.order_by].concat(),
            window_frame: own.window_frame.or(base.window_frame),
            ..base
        })
    }

    fn window(&mut self, over: &WindowType, input_order: &[OrderKey]) -> Result<WindowFunctionParams> {
        let WindowSpec { partition_by, order_by, window_frame, window_name: _ } =
            self.specification(over, usize::MAX)?;
        let mut partitions = Vec::new();
        for key in &partition_by {
            let key = self.expression(key)?.equality_key();
            partitions.extend((!key.is_constant()).then(|| self.as_column(key).expr));
        }
        let mut order = self.order_keys(&order_by, Self::expression)?;
        let frame = match &window_frame {
            Some(frame) if let Some(gap) = session_gap(frame) => {
                let start = self.session_start(gap, &order, &partitions)?;
                partitions.push(start);
                WindowFrame::new(None)
            }
            Some(frame) => self.frame(frame, &mut order)?,
            None => WindowFrame::new((!order.is_empty()).then_some(false)),
        };
        // Where the window has no order, PostgreSQL takes the rows as they come from a subquery that has one.
        if order.is_empty() && partitions.is_empty() && frame.units == WindowFrameUnits::Rows {
            order = input_order.to_vec();
        }
        let mut sorts = Vec::new();
        for OrderKey { value, options } in order {
            // A constant orders nothing, and still makes all rows peers, so it must be a column.
            let key = value.sort_key();
            let key = if key.is_constant() {
                self.defer("value", Work::Value(key.expr), key.kind)
            } else {
                self.as_column(key)
            };
            if sorts.iter().all(|sort: &datafusion::logical_expr::SortExpr| sort.expr != key.expr) {
                sorts.push(key.expr.sort(!options.descending, options.nulls_first));
            }
        }
        Ok(WindowFunctionParams {
            args: Vec::new(),
            partition_by: partitions,
            order_by: sorts,
            window_frame: frame,
            filter: None,
            null_treatment: None,
            distinct: false,
        })
    }

    /// What tells a row's session from the others of its partition.
    fn session_start(&mut self, gap: &ast::Expr, order: &[OrderKey], partitions: &[Expr]) -> Result<Expr> {
        let time = match order {
            [key] if key.value.kind == Type::Date => key.value.clone().cast(&Type::Timestamp)?,
            [key] if key.value.kind.is_moment() => key.value.clone(),
            _ => return plan_err!("SESSION WITH GAP needs an ORDER BY of one TIMESTAMP"),
        };
        let sweep = Sweep::SessionStart(elapsed(self.expression(gap)?, "a session's gap")?);
        let Typed { expr, kind } = self.as_column(time);
        let call = sweep.over(vec![expr.clone()], partitions.to_vec(), vec![expr.sort(true, false)]);
        Ok(self.defer("session", Work::Window(call), kind).expr)
    }

    /// A `RANGE` with a distance brings the order's key to a type that the distance can be added to.
    fn frame(&mut self, frame: &ast::WindowFrame, order: &mut [OrderKey]) -> Result<WindowFrame> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let written = [&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow)];
        if matches!(
            written,
            [Following(None), _]
                | [_, Preceding(None)]
                | [CurrentRow | Following(_), Preceding(_)]
                | [Following(_), CurrentRow]
        ) {
            return plan_err!("a frame cannot start after it ends");
        }
        let mut distances = Vec::new();
        for bound in written {
            if let Preceding(Some(distance)) | Following(Some(distance)) = bound {
                distances.push(self.expression(distance)?.folded());
            }
        }
        let units = match (frame.units, &mut *order) {
            (ast::WindowFrameUnits::Rows, _) => WindowFrameUnits::Rows,
            (ast::WindowFrameUnits::Groups, []) => return plan_err!("a frame of GROUPS needs an ORDER BY"),
            (ast::WindowFrameUnits::Groups, _) => WindowFrameUnits::Groups,
            (_, []) if distances.is_empty() => return Ok(WindowFrame::new(None)),
            (_, _) if distances.is_empty() => WindowFrameUnits::Range,
            (_, [key]) => {
                distances = range_distances(key, distances)?;
                WindowFrameUnits::Range
            }
            _ => return plan_err!("a RANGE with a distance needs an ORDER BY of one value"),
        };
        let mut distances = distances.into_iter().map(|distance| {
            let is_negative = distance.with_value(|value| {
                Some(if let Value::Interval(length) = value { length.span() < 0 } else { value.double() < 0.0 })
            });
            match (units, distance.expr.as_literal()) {
                (_, Some(value)) if is_negative == Some(true) || value.is_null() => {
                    plan_err!("a frame's distance cannot be negative or null")
                }
                (WindowFrameUnits::Range, Some(value)) => Ok(value.clone()),
                (WindowFrameUnits::Range, None) => plan_err!("a frame's distance must be a constant"),
                _ => Ok(ScalarValue::UInt64(Some(
                    constant_integer(distance, "a frame's distance")?.unwrap_or(0).unsigned_abs(),
                ))),
            }
        });
        let mut bound = |written: &ast::WindowFrameBound| {
            let mut distance = |given: &Option<_>| {
                given.as_ref().and_then(|_| distances.next()).unwrap_or(Ok(ScalarValue::UInt64(None)))
            };
            Ok::<_, datafusion::error::DataFusionError>(match written {
                CurrentRow => WindowFrameBound::CurrentRow,
                Preceding(given) => WindowFrameBound::Preceding(distance(given)?),
                Following(given) => WindowFrameBound::Following(distance(given)?),
            })
        };
        Ok(WindowFrame::new_bounds(units, bound(written[0])?, bound(written[1])?))
    }
}

/// The gap of RisingWave's frame `SESSION WITH GAP`.
fn session_gap(frame: &ast::WindowFrame) -> Option<&ast::Expr> {
    match (&frame.start_bound, &frame.end_bound) {
        (ast::WindowFrameBound::Preceding(Some(mark)), Some(ast::WindowFrameBound::Following(Some(gap)))) => {
            matches!(&**mark, ast::Expr::Identifier(name) if name.value == SESSION_WITH_GAP).then_some(gap)
        }
        _ => None,
    }
}

fn range_distances(key: &mut OrderKey, distances: Vec<Typed>) -> Result<Vec<Typed>> {
    if key.value.kind.is_moment() {
        key.value = key.value.clone().cast(&Type::Timestamp)?;
        return distances.into_iter().map(|distance| distance.cast(&Type::Interval)).collect();
    } else if !key.value.kind.is_number() {
        return plan_err!(
            "a RANGE with a distance needs an ORDER BY of a number, a date or a timestamp; use ROWS or GROUPS"
        );
    }
    // Wide enough that adding the distance to any key cannot overflow.
    let kind = match unify([key.value.clone()].into_iter().chain(distances.clone()).collect(), "RANGE")?.1 {
        Type::SmallInt | Type::Int | Type::WideInt => Type::BigInt,
        Type::Real => Type::Double,
        kind => kind.digits().map_or(kind.clone(), |(before, after)| Type::decimal(before + 1, after)),
    };
    key.value = key.value.clone().cast(&kind)?;
    distances.into_iter().map(|distance| distance.cast(&kind)).collect()
}

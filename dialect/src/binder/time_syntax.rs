//! The ways to write `TUMBLE`, `HOP`, `CUMULATE` and `SESSION`: in `FROM`, as RisingWave and Flink do, and in `GROUP BY`, as older
//! Flink does.

use brackish_schemas::sql::PARTITION_BY;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, ObjectName, TableAlias, TableFactor,
};
use itertools::Itertools;

use super::scope::{Column, Relation, Visibility};
use super::select::Clauses;
use super::{Binder, name_of, parts_of};
use crate::typed::Typed;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Tumble,
    Hop,
    Cumulate,
    Session,
}

impl Shape {
    fn named(name: &str) -> Option<Self> {
        [Self::Tumble, Self::Hop, Self::Cumulate, Self::Session].into_iter().find(|shape| shape.name() == name)
    }

    fn of(name: &ObjectName) -> Option<Self> {
        Self::named(&parts_of(name).join("."))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tumble => "tumble",
            Self::Hop => "hop",
            Self::Cumulate => "cumulate",
            Self::Session => "session",
        }
    }

    /// Flink's names. The offset may be left out.
    fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::Tumble => &["data", "timecol", "size", "offset"],
            Self::Hop => &["data", "timecol", "slide", "size", "offset"],
            Self::Cumulate => &["data", "timecol", "step", "size", "offset"],
            Self::Session => &["data", "timecol", "gap"],
        }
    }

    fn misused(self) -> datafusion::error::DataFusionError {
        let usage = match self {
            Self::Tumble => "TUMBLE(bids, at, INTERVAL '10 seconds'), with the size",
            Self::Hop => "HOP(bids, at, INTERVAL '2 seconds', INTERVAL '10 seconds'), with the slide and then the size",
            Self::Cumulate => {
                "CUMULATE(bids, at, INTERVAL '1 hour', INTERVAL '1 day'), with the step and then the size"
            }
            Self::Session => "SESSION(bids, at, INTERVAL '30 minutes', bidder), with the gap and then any keys",
        };
        plan_datafusion_err!("write it as in FROM {usage}")
    }
}

/// A window of time, as it was written.
pub struct TimeWindow<'a> {
    pub shape: Shape,
    pub time: &'a ast::Expr,
    /// In the order of [`Shape::parameters`].
    pub lengths: Vec<&'a ast::Expr>,
    /// Of a session.
    pub keys: Vec<&'a ast::Expr>,
}

impl<'a> TimeWindow<'a> {
    /// `skipped` parameters are not written. Also returns the rows that it reads, unless those are among them.
    fn read(shape: Shape, arguments: &'a [FunctionArg], skipped: usize) -> Result<(Option<&'a ast::Expr>, Self)> {
        let parameters = shape.parameters();
        let mut slots = vec![None; parameters.len()];
        let mut keys = Vec::new();
        let mut positions = skipped..;
        for argument in arguments {
            let (position, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (positions.next(), value),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } if name.value == PARTITION_BY => {
                    (Some(parameters.len()), value)
                }
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                    (parameters.iter().position(|known| known.eq_ignore_ascii_case(&name_of(name))), value)
                }
                _ => return Err(shape.misused()),
            };
            match (position.map(|position| slots.get_mut(position)), value) {
                (Some(Some(slot @ None)), _) => *slot = Some(value),
                (Some(None), ast::Expr::Tuple(several)) if shape == Shape::Session => keys.extend(several),
                (Some(None), _) if shape == Shape::Session => keys.push(value),
                _ => return Err(shape.misused()),
            }
        }
        slots.pop_if(|offset| offset.is_none() && shape != Shape::Session);
        let given = slots[1..].iter().copied().collect::<Option<Vec<_>>>().ok_or_else(|| shape.misused())?;
        Ok((slots[0], Self { shape, time: without_descriptor(given[0]), lengths: given[1..].to_vec(), keys }))
    }

    /// The window that an item of `FROM` calls, if it calls one, with the rows that it reads and its alias.
    pub fn in_from(factor: &'a TableFactor) -> Result<Option<(Self, TableFactor, Option<&'a TableAlias>)>> {
        let (name, arguments, alias) = match factor {
            TableFactor::Table { name, args: Some(args), alias, with_ordinality: false, sample: None, .. } => {
                (name, &args.args[..], alias)
            }
            TableFactor::TableFunction { expr, alias } if let Some((name, arguments)) = plain_call(expr) => {
                (name, arguments, alias)
            }
            _ => return Ok(None),
        };
        let Some(shape) = Shape::of(name) else { return Ok(None) };
        let (rows, window) = Self::read(shape, arguments, 0)?;
        Ok(Some((window, rows.and_then(as_factor).ok_or_else(|| shape.misused())?, alias.as_ref())))
    }
}

/// One with nothing but its arguments.
fn plain_call(expr: &ast::Expr) -> Option<(&ObjectName, &[FunctionArg])> {
    match expr {
        ast::Expr::Function(ast::Function {
            name,
            args: FunctionArguments::List(list),
            filter: None,
            over: None,
            ..
        }) if list.clauses.is_empty() && list.duplicate_treatment.is_none() => Some((name, &list.args)),
        _ => None,
    }
}

fn without_descriptor(time: &ast::Expr) -> &ast::Expr {
    match plain_call(time) {
        Some((name, [FunctionArg::Unnamed(FunctionArgExpr::Expr(column))])) if parts_of(name) == ["descriptor"] => {
            column
        }
        _ => time,
    }
}

pub fn table_named(name: ObjectName, arguments: Option<&[FunctionArg]>) -> TableFactor {
    TableFactor::Table {
        name,
        alias: None,
        args: arguments.map(|arguments| ast::TableFunctionArgs { args: arguments.to_vec(), settings: None }),
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

/// A name, a subquery or a call such as `changes('orders')`, as an item of `FROM`.
fn as_factor(rows: &ast::Expr) -> Option<TableFactor> {
    Some(match rows {
        ast::Expr::Identifier(name) => table_named(vec![name.clone()].into(), None),
        ast::Expr::CompoundIdentifier(parts) => table_named(parts.clone().into(), None),
        ast::Expr::Subquery(subquery) => {
            TableFactor::Derived { lateral: false, subquery: subquery.clone(), alias: None, sample: None }
        }
        call => plain_call(call).map(|(name, arguments)| table_named(name.clone(), Some(arguments)))?,
    })
}

/// The name of the hidden column that a call such as `TUMBLE_START(at, …)` reads.
fn hidden_name(function: &str, arguments: &[FunctionArg]) -> String {
    let spell = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(name))) => name_of(name),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::CompoundIdentifier(parts))) => {
            parts.last().map(name_of).unwrap_or_default()
        }
        other => other.to_string().to_lowercase(),
    };
    format!("{function}({})", arguments.iter().map(spell).join(", "))
}

impl Binder<'_> {
    /// As [`Self::over`], where `GROUP BY` may have a window. That is made after `WHERE`, and the other keys are a session's.
    pub fn over_group_window(&mut self, input: Relation, clauses: Clauses) -> Result<Relation> {
        let Some(GroupByExpr::Expressions(keys, modifiers)) = clauses.group_by else {
            return self.over(input, &clauses);
        };
        let call = |key| plain_call(key).and_then(|(name, arguments)| Some((Shape::of(name)?, arguments)));
        let is_model = |shape: Shape| self.session.scalar_functions().contains_key(shape.name());
        let Some((shape, arguments)) = keys.iter().find_map(call).filter(|(shape, _)| !is_model(*shape)) else {
            return self.over(input, &clauses);
        };
        let others: Vec<&ast::Expr> = keys.iter().filter(|key| call(key) != Some((shape, arguments))).collect();
        let (_, mut window) = TimeWindow::read(shape, arguments, 1)?;
        if shape == Shape::Session {
            if others.iter().any(|key| matches!(key, ast::Expr::Value(_))) {
                return plan_err!("beside SESSION, GROUP BY takes columns and not their numbers");
            }
            window.keys.extend(&others);
        }
        let filtered = self.over(input, &Clauses { selection: clauses.selection, ..Clauses::default() })?;
        let (mut windowed, bounds) = self.windowed(filtered, &window)?;
        let mut keys: Vec<ast::Expr> = others.into_iter().cloned().collect();
        for (bound, value) in ["start", "end", "rowtime"].into_iter().zip(bounds) {
            let name = hidden_name(&format!("{}_{bound}", shape.name()), arguments);
            keys.push(ast::Expr::Identifier(ast::Ident::with_quote('"', &name)));
            windowed.columns.push(Column { visibility: Visibility::Unlisted, ..Column::new(&name, value) });
        }
        let group_by = GroupByExpr::Expressions(keys, modifiers.clone());
        self.over(windowed, &Clauses { selection: None, group_by: Some(&group_by), ..clauses })
    }

    /// The value of `TUMBLE_START`, `HOP_END` or the like. `None` for any other function.
    pub fn of_group_window(&mut self, function: &str, arguments: &[FunctionArg]) -> Result<Option<Typed>> {
        let (shape, bound) = function.split_once('_').unwrap_or((function, ""));
        let Some(shape) = Shape::named(shape).filter(|_| !self.session.scalar_functions().contains_key(function))
        else {
            return Ok(None);
        };
        let name = hidden_name(function, arguments);
        match (bound, self.scope().columns.iter().find(|column| column.name == name)) {
            (_, Some(column)) => Ok(Some(column.value.clone())),
            ("", _) => Err(shape.misused()),
            ("start" | "end" | "rowtime", _) => {
                plan_err!("`{function}` needs GROUP BY {}(…) with the same arguments", shape.name().to_uppercase())
            }
            _ => Ok(None),
        }
    }
}

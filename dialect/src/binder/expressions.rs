//! Expressions: which part of the binder each kind goes to, and the kinds that need no file of their own.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Subscript,
};

use super::column_names::trim_function;
use super::operators::negated_if;
use super::scope::member;
use super::{Binder, all, literals, name_of, parts_of, refuse, unsupported};
use crate::casts::unify;
use crate::functions::comparison::compare;
use crate::functions::conditional::{cases, guarded};
use crate::functions::{self, arrays, patterns, time};
use crate::typed::Typed;
use crate::types::Type;

impl Binder<'_> {
    #[recursive::recursive]
    pub fn expression(&mut self, written: &ast::Expr) -> Result<Typed> {
        use ast::Expr::*;
        brackish_budget::check();
        match written {
            Identifier(name) => self.named(std::slice::from_ref(name)),
            CompoundIdentifier(names) => self.named(names),
            Value(value) => self.literal(&value.value),
            Nested(inner) => self.expression(inner),
            BinaryOp { left, op, right } => self.binary(left, op, right),
            UnaryOp { op, expr } => self.unary(*op, expr),
            Function(call) => self.call(call),
            Cast { kind, expr, data_type, array, format } => {
                refuse([(*array || format.is_some(), "FORMAT or ARRAY in a cast", "use to_char or to_timestamp")])?;
                literals::cast(
                    self.expression(expr)?,
                    data_type,
                    matches!(kind, CastKind::TryCast | CastKind::SafeCast),
                )
            }
            Subquery(subquery) => self.once(written, |binder| binder.scalar_subquery(subquery, false)),
            Exists { subquery, negated } => {
                self.once(written, |binder| Ok(negated_if(*negated, binder.exists(subquery)?)))
            }
            InSubquery { expr, subquery, negated } => {
                self.once(written, |binder| Ok(negated_if(*negated, binder.any_row(expr, Operator::Eq, subquery)?)))
            }
            AnyOp { left, compare_op, right, is_some: _ } => {
                self.once(written, |binder| binder.quantified(left, compare_op, right, false))
            }
            AllOp { left, compare_op, right } => {
                self.once(written, |binder| binder.quantified(left, compare_op, right, true))
            }
            other => self.predicate(other),
        }
    }

    /// An expression that must be true, false or null. `place` is where it stands, for a message.
    pub fn condition(&mut self, written: &ast::Expr, place: &str) -> Result<Expr> {
        match self.expression(written)?.beside(&Type::Boolean)? {
            Typed { expr, kind: Type::Boolean } => Ok(expr),
            other => plan_err!("{place} is given {}, and must be given true or false", other.kind),
        }
    }

    fn predicate(&mut self, written: &ast::Expr) -> Result<Typed> {
        use ast::Expr::*;
        Ok(Typed::boolean(match written {
            IsNull(value) => self.each_member(value, Expr::is_null)?,
            IsNotNull(value) => self.each_member(value, Expr::is_not_null)?,
            IsTrue(value) => self.condition(value, "IS TRUE")?.is_true(),
            IsNotTrue(value) => self.condition(value, "IS NOT TRUE")?.is_not_true(),
            IsFalse(value) => self.condition(value, "IS FALSE")?.is_false(),
            IsNotFalse(value) => self.condition(value, "IS NOT FALSE")?.is_not_false(),
            IsUnknown(value) => self.condition(value, "IS UNKNOWN")?.is_null(),
            IsNotUnknown(value) => self.condition(value, "IS NOT UNKNOWN")?.is_not_null(),
            IsDistinctFrom(left, right) => self.compared(Operator::IsDistinctFrom, left, right)?,
            IsNotDistinctFrom(left, right) => self.compared(Operator::IsNotDistinctFrom, left, right)?,
            InList { expr, list, negated } => negated_if(*negated, self.in_list(expr, list)?).expr,
            Between { expr, negated, low, high } => negated_if(*negated, self.between(expr, low, high)?).expr,
            Like { negated, any, expr, pattern, escape_char } | ILike { negated, any, expr, pattern, escape_char } => {
                let ignores_case = matches!(written, ILike { .. });
                if let Some((list, is_all)) = quantified_patterns(pattern, *any) {
                    refuse([(escape_char.is_some(), "ESCAPE with ANY or ALL", "escape with a backslash")])?;
                    let operator = match (ignores_case, negated) {
                        (false, false) => BinaryOperator::PGLikeMatch,
                        (false, true) => BinaryOperator::PGNotLikeMatch,
                        (true, false) => BinaryOperator::PGILikeMatch,
                        (true, true) => BinaryOperator::PGNotILikeMatch,
                    };
                    return self.quantified(expr, &operator, list, is_all);
                }
                let escape = escape_char.as_ref().map(|escape| self.literal(&escape.value)).transpose()?;
                negated_if(
                    *negated,
                    patterns::like(self.expression(expr)?, self.expression(pattern)?, escape, ignores_case)?,
                )
                .expr
            }
            SimilarTo { negated, expr, pattern, escape_char } => {
                let escape = escape_char.as_ref().map(|escape| self.literal(&escape.value)).transpose()?;
                let regex = functions::call(
                    "similar_to_escape",
                    [self.expression(pattern)?].into_iter().chain(escape).collect(),
                )?;
                negated_if(*negated, functions::call("~", vec![self.expression(expr)?, regex])?.expr).expr
            }
            other => return self.special_form(other),
        }))
    }

    /// A row is null if all its values are, and is not null if none is.
    fn each_member(&mut self, written: &ast::Expr, test: fn(Expr) -> Expr) -> Result<Expr> {
        let values = match &self.row(written)?[..] {
            [record] if matches!(record.kind, Type::Record(_)) => {
                arrays::members(record).into_iter().map(|(_, value)| value).collect()
            }
            values => values.to_vec(),
        };
        Ok(values
            .into_iter()
            .map(|value| test(value.expr))
            .reduce(Expr::and)
            .unwrap_or(datafusion::logical_expr::lit(true)))
    }

    /// Calls a function on the parts of a special form that are present.
    fn spelled(&mut self, function: &str, parts: &[Option<&ast::Expr>]) -> Result<Typed> {
        let arguments = all(parts.iter().flatten().map(|part| self.expression(part)))?;
        self.scalar(function, arguments)
    }

    fn special_form(&mut self, written: &ast::Expr) -> Result<Typed> {
        use ast::Expr::*;
        match written {
            Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            TypedString(typed) => literals::cast(self.literal(&typed.value.value)?, &typed.data_type, false),
            Interval(interval) => self.interval(interval),
            AtTimeZone { timestamp, time_zone } => {
                time::at_time_zone(self.expression(timestamp)?, self.expression(time_zone)?)
            }
            Extract { field, expr, syntax: _ } => {
                time::extract(field.to_string().to_ascii_lowercase().trim_matches(['\'', '"']), self.expression(expr)?)
            }
            Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.spelled("ceil", &[Some(expr)])
            }
            Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.spelled("floor", &[Some(expr)])
            }
            Ceil { .. } | Floor { .. } => {
                Err(unsupported("ceil or floor with a unit or places", "use date_trunc, trunc or round"))
            }
            Position { expr, r#in } => self.spelled("strpos", &[Some(r#in), Some(expr)]),
            Substring { expr, substring_from, substring_for, shorthand, special: _ } => {
                let one = ast::Expr::value(ast::Value::Number("1".into(), false));
                let start = substring_from.as_deref().or(substring_for.as_ref().map(|_| &one));
                self.spelled(
                    if *shorthand { "substr" } else { "substring" },
                    &[Some(expr), start, substring_for.as_deref()],
                )
            }
            Trim { trim_where, trim_what, expr, trim_characters } => {
                let listed = trim_characters.iter().flatten().map(Some);
                self.spelled(
                    trim_function(*trim_where),
                    &[Some(expr.as_ref()), trim_what.as_deref()].into_iter().chain(listed).collect::<Vec<_>>(),
                )
            }
            Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                self.spelled("overlay", &[Some(expr), Some(overlay_what), Some(overlay_from), overlay_for.as_deref()])
            }
            Collate { expr, collation } => match parts_of(collation).pop().as_deref() {
                Some("C" | "POSIX" | "default" | "ucs_basic") => self.expression(expr),
                _ => Err(unsupported(
                    &format!("COLLATE {collation}"),
                    "text sorts by its characters' codes, so order by lower(text) or the like",
                )),
            },
            Array(array) => arrays::list(all(array.elem.iter().map(|item| self.expression(item)))?),
            Tuple(values) => self.spelled("row", &values.iter().map(Some).collect::<Vec<_>>()),
            Struct { values, fields } if fields.is_empty() => {
                let member = |(index, value): (usize, &ast::Expr)| match value {
                    Named { expr, name } => Ok((name_of(name), self.expression(expr)?)),
                    _ => Ok((format!("c{index}"), self.expression(value)?)),
                };
                arrays::record(all(values.iter().enumerate().map(member))?)
            }
            Dictionary(fields) => arrays::record(all(fields
                .iter()
                .map(|field| Ok((field.key.value.clone(), self.expression(&field.value)?))))?),
            Map(map) => {
                let keys = arrays::list(all(map.entries.iter().map(|entry| self.expression(&entry.key)))?)?;
                let values = arrays::list(all(map.entries.iter().map(|entry| self.expression(&entry.value)))?)?;
                self.scalar("map", vec![keys, values])
            }
            CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            RLike { .. } => Err(unsupported("RLIKE or REGEXP", "write ~")),
            Convert { .. } => Err(unsupported("CONVERT", "write CAST(value AS type)")),
            JsonAccess { .. } => Err(unsupported("a colon after a value", "for JSON write -> or ->>")),
            InUnnest { .. } => Err(unsupported("IN UNNEST", "write = ANY (list)")),
            GroupingSets(_) | Cube(_) | Rollup(_) => plan_err!("ROLLUP, CUBE and GROUPING SETS stand only in GROUP BY"),
            other => Err(unsupported(
                &format!("`{}`", other.to_string().chars().take(60).collect::<String>()),
                "the manual lists the expressions that are",
            )),
        }
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Typed> {
        let operand =
            operand.map(|operand| self.expression(operand).and_then(|operand| self.repeatable(operand))).transpose()?;
        let mut conditions = Vec::new();
        for branch in branches {
            conditions.push(match &operand {
                Some(operand) => compare(Operator::Eq, operand.clone(), self.expression(&branch.condition)?)?,
                None => guarded(
                    datafusion::logical_expr::utils::conjunction(self.conjuncts(&branch.condition, "WHEN")?)
                        .unwrap_or_default(),
                ),
            });
        }
        let results =
            all(branches.iter().map(|branch| &branch.result).chain(otherwise).map(|result| self.expression(result)))?;
        let (results, kind) = unify(results, "CASE")?;
        let mut results = results.into_iter().map(|result| result.expr);
        let branches: Vec<_> = conditions.into_iter().zip(results.by_ref()).collect();
        Ok(Typed::new(cases(branches, results.next()), kind))
    }

    /// `t.list[1]`, `list[2:3]`, `(record).member` and `document['key']`.
    fn access(&mut self, root: &ast::Expr, steps: &[AccessExpr]) -> Result<Typed> {
        let dotted = steps.iter().map_while(|step| {
            if let AccessExpr::Dot(ast::Expr::Identifier(name)) = step { Some(name.clone()) } else { None }
        });
        let (mut value, steps) = match root {
            ast::Expr::Identifier(first) => {
                let names: Vec<_> = [first.clone()].into_iter().chain(dotted).collect();
                (self.named(&names)?, &steps[names.len() - 1..])
            }
            _ => (self.expression(root)?, steps),
        };
        let is_slice = |step: &AccessExpr| matches!(step, AccessExpr::Subscript(Subscript::Slice { .. }));
        if steps.len() > 1
            && steps.iter().any(is_slice)
            && steps.iter().all(|step| matches!(step, AccessExpr::Subscript(_)))
        {
            return Err(unsupported("a slice of several dimensions", "take one level at a time, in brackets"));
        }
        for step in steps {
            value = match step {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => member(&value, &name_of(name))?,
                AccessExpr::Dot(other) => return Err(unsupported(&format!(".{other}"), "name one member")),
                AccessExpr::Subscript(Subscript::Index { index }) => match (self.expression(index)?, &value.kind) {
                    (key, Type::Record(_)) => member(&value, key.as_text().unwrap_or_default())?,
                    (key, Type::Other(_)) => self.scalar("get_field", vec![value, key])?,
                    (key, Type::Json | Type::Jsonb) => {
                        functions::call("#>", vec![value, arrays::list(vec![key.cast(&Type::Text)?])?])?
                    }
                    (key, _) => functions::call("[]", vec![value, key.cast(&Type::BigInt)?])?,
                },
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    refuse([(stride.is_some(), "a step in a slice", "use array_slice")])?;
                    let mut bound = |written: &Option<ast::Expr>, default| {
                        written
                            .as_ref()
                            .map_or(Ok(Typed::integer(default)), |bound| self.expression(bound)?.cast(&Type::BigInt))
                    };
                    functions::call("[:]", vec![value, bound(lower_bound, 1)?, bound(upper_bound, i64::MAX)?])?
                }
            };
        }
        Ok(value)
    }
}

/// The list of `LIKE ANY (list)` or `LIKE ALL (list)`, and whether it is the second. The parser takes `ALL` for a
/// function.
fn quantified_patterns(pattern: &ast::Expr, is_any: bool) -> Option<(&ast::Expr, bool)> {
    match pattern {
        _ if is_any => Some((pattern, false)),
        ast::Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. })
            if let [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(only))] = &list.args[..] =>
        {
            ["some", "all"].iter().position(|word| parts_of(name) == [*word]).map(|index| (only, index == 1))
        }
        _ => None,
    }
}

//! Operators.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, UnaryOperator};

use super::{Binder, parts_of, unsupported};
use crate::functions::arithmetic::{arithmetic, bitwise, inverted, negated};
use crate::functions::comparison::{any_item, compare, compare_rows, in_list};
use crate::functions::conditional::{any_of, connected};
use crate::functions::text::concatenated;
use crate::functions::{self, arrays, patterns};
use crate::typed::Typed;
use crate::types::Type;

fn comparison(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::Spaceship => Operator::IsNotDistinctFrom,
        _ => return None,
    })
}

pub fn negated_if(is_negated: bool, condition: Expr) -> Typed {
    Typed::boolean(if is_negated { Expr::Not(Box::new(condition)) } else { condition })
}

/// An operator on two values.
fn binary(operator: &BinaryOperator, left: Typed, right: Typed) -> Result<Typed> {
    use BinaryOperator::*;
    match operator {
        _ if let Some(comparison) = comparison(operator) => compare(comparison, left, right).map(Typed::boolean),
        Plus if let ([date, time], Type::Date, Type::Time) | ([time, date], Type::Time, Type::Date) =
            ([&left, &right], &left.kind, &right.kind) =>
        {
            arithmetic("+", date.clone(), time.clone().cast(&Type::Interval)?)
        }
        Plus => arithmetic("+", left, right),
        Minus => arithmetic("-", left, right),
        Multiply => arithmetic("*", left, right),
        Divide => arithmetic("/", left, right),
        Modulo => arithmetic("%", left, right),
        StringConcat => concatenated(left, right),
        BitwiseAnd => bitwise("&", left, right),
        BitwiseOr => bitwise("|", left, right),
        PGBitwiseXor => bitwise("#", left, right),
        PGBitwiseShiftLeft => bitwise("<<", left, right),
        PGBitwiseShiftRight => bitwise(">>", left, right),
        PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch => {
            let matches = patterns::like(left, right, None, matches!(operator, PGILikeMatch | PGNotILikeMatch))?;
            Ok(negated_if(matches!(operator, PGNotLikeMatch | PGNotILikeMatch), matches))
        }
        PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch => {
            let symbol = operator.to_string();
            let operands = vec![left, right];
            patterns::check_pattern("~", &operands)?;
            Ok(negated_if(symbol.starts_with('!'), functions::call(symbol.trim_start_matches('!'), operands)?.expr))
        }
        AtAt | AtQuestion => Err(unsupported(
            &format!("the operator {operator}"),
            "for JSON use ->, #> and json_array_elements, and for text ILIKE or ~",
        )),
        Xor => Err(unsupported("XOR", "write <> for conditions, and # for bits")),
        DuckIntegerDivide | MyIntegerDivide => {
            Err(unsupported(&format!("the operator {operator}"), "/ divides integers, and div(a, b) other numbers"))
        }
        _ if functions::exists(&operator.to_string()) => functions::call(&operator.to_string(), vec![left, right]),
        _ => Err(unsupported(&format!("the operator {operator}"), "the manual lists those that are")),
    }
}

impl Binder<'_> {
    pub fn binary(&mut self, left: &ast::Expr, operator: &BinaryOperator, right: &ast::Expr) -> Result<Typed> {
        match operator {
            BinaryOperator::And | BinaryOperator::Or => {
                let connective = if *operator == BinaryOperator::And { Operator::And } else { Operator::Or };
                let name = operator.to_string();
                Ok(Typed::boolean(connected(connective, self.condition(left, &name)?, self.condition(right, &name)?)))
            }
            BinaryOperator::Overlaps => self.overlaps(left, right),
            _ if let Some(comparison) = comparison(operator) => {
                self.compared(comparison, left, right).map(Typed::boolean)
            }
            _ => {
                let first = self.expression(left)?;
                let is_step = matches!(
                    right,
                    ast::Expr::BinaryOp {
                        op: BinaryOperator::Arrow
                            | BinaryOperator::LongArrow
                            | BinaryOperator::HashArrow
                            | BinaryOperator::HashLongArrow,
                        ..
                    }
                );
                if is_step
                    && first.kind.is_json()
                    && matches!(operator, BinaryOperator::StringConcat | BinaryOperator::Minus)
                {
                    return plan_err!("add brackets to say whether {operator} or the arrow after it comes first");
                }
                binary(operator, first, self.expression(right)?)
            }
        }
    }

    pub fn unary(&mut self, operator: UnaryOperator, operand: &ast::Expr) -> Result<Typed> {
        match (operator, operand) {
            (UnaryOperator::Not, _) => Ok(negated_if(true, self.condition(operand, "NOT")?)),
            // The sign is a part of the literal, or the least BIGINT would be none.
            (UnaryOperator::Minus, ast::Expr::Value(value)) if let ast::Value::Number(digits, false) = &value.value => {
                Typed::number(&format!("-{digits}"))
            }
            (UnaryOperator::Minus, _) => negated(self.expression(operand)?.beside(&Type::Double)?),
            (UnaryOperator::Plus, _) => match self.expression(operand)?.beside(&Type::Double)? {
                number if number.kind.is_number() || number.kind == Type::Interval => Ok(number),
                other => Err(functions::no_match("+", &[other])),
            },
            (UnaryOperator::BitwiseNot, _) => inverted(self.expression(operand)?),
            (UnaryOperator::PGAbs, _) => functions::call("abs", vec![self.expression(operand)?]),
            (UnaryOperator::PGSquareRoot, _) => functions::call("|/", vec![self.expression(operand)?]),
            (UnaryOperator::PGCubeRoot, _) => functions::call("cbrt", vec![self.expression(operand)?]),
            _ => Err(unsupported(&format!("the operator {operator}"), "the manual lists those that are")),
        }
    }

    /// The values of `(a, b)` or `ROW(a, b)`, if it is written as one of those.
    pub fn written_row(&mut self, written: &ast::Expr) -> Result<Option<Vec<Typed>>> {
        match written {
            ast::Expr::Nested(inner) => self.written_row(inner),
            ast::Expr::Tuple(values) => {
                values.iter().map(|value| self.expression(value)).collect::<Result<_>>().map(Some)
            }
            ast::Expr::Function(call)
                if let (["row"], ast::FunctionArguments::List(list)) =
                    (&parts_of(&call.name).iter().map(String::as_str).collect::<Vec<_>>()[..], &call.args) =>
            {
                self.arguments("row", &list.args).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// A row's values, or else the one value.
    pub fn row(&mut self, written: &ast::Expr) -> Result<Vec<Typed>> {
        let values =
            self.written_row(written)?.map_or_else(|| self.expression(written).map(|value| vec![value]), Ok)?;
        let is_repeated = values.len() > 1;
        values.into_iter().map(|value| if is_repeated { self.repeatable(value) } else { Ok(value) }).collect()
    }

    pub fn compared(&mut self, operator: Operator, left: &ast::Expr, right: &ast::Expr) -> Result<Expr> {
        let left = self.row(left)?;
        let right = match right {
            ast::Expr::Subquery(subquery) if left.len() > 1 => vec![self.scalar_subquery(subquery, true)?],
            _ => self.row(right)?,
        };
        let spread = |side: Vec<Typed>, width: usize| match &side[..] {
            [record] if width > 1 => arrays::members(record).into_iter().map(|(_, value)| value).collect(),
            _ => side,
        };
        let width = left.len().max(right.len());
        compare_rows(operator, spread(left, width), spread(right, width))
    }

    pub fn between(&mut self, value: &ast::Expr, low: &ast::Expr, high: &ast::Expr) -> Result<Expr> {
        let value = self.row(value)?.into_iter().map(|value| self.repeatable(value)).collect::<Result<Vec<_>>>()?;
        Ok(compare_rows(Operator::GtEq, value.clone(), self.row(low)?)?.and(compare_rows(
            Operator::LtEq,
            value,
            self.row(high)?,
        )?))
    }

    pub fn in_list(&mut self, value: &ast::Expr, list: &[ast::Expr]) -> Result<Expr> {
        let mut values = self.row(value)?;
        if values.len() > 1 {
            return list
                .iter()
                .map(|row| compare_rows(Operator::Eq, values.clone(), self.row(row)?))
                .collect::<Result<_>>()
                .map(any_of);
        }
        for item in list {
            values.push(self.expression(item)?);
        }
        if values.len() > 2 && !values[1..].iter().all(Typed::is_constant) {
            values[0] = self.repeatable(values[0].clone())?;
        }
        in_list(values)
    }

    /// `left operator ANY (right)`. With `is_all` it is `ALL`, which holds unless the opposite holds for any.
    pub fn quantified(
        &mut self,
        left: &ast::Expr,
        operator: &BinaryOperator,
        right: &ast::Expr,
        is_all: bool,
    ) -> Result<Typed> {
        let tested =
            comparison(operator).and_then(|comparison| if is_all { comparison.negate() } else { Some(comparison) });
        if let (ast::Expr::Subquery(subquery), Some(tested)) = (right, tested) {
            return Ok(negated_if(is_all, self.any_row(left, tested, subquery)?));
        }
        let value = self.expression(left)?;
        let list = match (self.expression(right)?, &value.kind) {
            (list, kind) if list.kind == Type::Unknown || list.kind == Type::Unknown.list() => {
                list.cast(&if kind.is_numeric() { Type::Numeric } else { kind.or_text() }.list())?
            }
            (list, _) => list,
        };
        let any = match (constant_items(&list), tested) {
            (Some(items), Some(Operator::Eq)) if !items.is_empty() => {
                in_list([value].into_iter().chain(items).collect())?
            }
            (Some(items), _) => {
                let value = self.repeatable(value)?;
                let holds = |item| Ok(negated_if(is_all, binary(operator, value.clone(), item)?.expr).expr);
                any_of(items.into_iter().map(holds).collect::<Result<_>>()?)
            }
            (None, Some(tested)) => any_item(tested, value, list)?.expr,
            (None, None) => {
                return Err(unsupported(
                    "a pattern with ANY or ALL of a list that is not constant",
                    "write EXISTS with unnest",
                ));
            }
        };
        Ok(negated_if(is_all, any))
    }

    /// Two periods, each as its ends or as a start and a length. One includes its start and not its end.
    fn overlaps(&mut self, left: &ast::Expr, right: &ast::Expr) -> Result<Typed> {
        let mut period = |written: &ast::Expr| match <[Typed; 2]>::try_from(self.row(written)?) {
            Ok([start, length]) if length.kind == Type::Interval => {
                Ok([start.clone(), arithmetic("+", start, length)?])
            }
            Ok(ends) => Ok(ends),
            Err(_) => plan_err!("write it as in (start, end) OVERLAPS (start, end)"),
        };
        let ends = functions::comparison::comparable([period(left)?, period(right)?].concat())?;
        let body = functions::Body::Lenient(|a| {
            let period = |ends: &[crate::values::Value]| match (
                ends[0].known().map(|end| end.int()),
                ends[1].known().map(|end| end.int()),
            ) {
                (Some(first), Some(second)) => Some((first.min(second), Some(first.max(second)))),
                (first, second) => Some((first.or(second)?, None)),
            };
            let outcome = period(&a[..2]).zip(period(&a[2..])).and_then(|(first, second)| {
                let (earlier, later) = if first.0 <= second.0 { (first, second) } else { (second, first) };
                let end = earlier.1?;
                if earlier.0 != later.0 && later.0 < end { Some(true) } else { later.1.map(|_| earlier.0 == later.0) }
            });
            Ok(outcome.into())
        });
        match ends[0].kind.is_moment() || ends[0].kind == Type::Time {
            true => Ok(Typed::apply("overlaps", ends, Type::Boolean, body)),
            false => Err(functions::no_match("overlaps", &ends)),
        }
    }
}

/// The items of a constant list, each as a constant.
fn constant_items(list: &Typed) -> Option<Vec<Typed>> {
    let item = list.kind.item()?;
    list.with_value(|list| {
        list.known()?.items().iter().map(|value| Typed::literal(value.clone(), item.clone()).ok()).collect()
    })
}

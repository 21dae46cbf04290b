//! Literals, parameters and the names of types.

use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, DataType};

use super::{Binder, Parameters, unsupported};
use crate::functions::arithmetic::arithmetic;
use crate::functions::{self, Body};
use crate::typed::Typed;
use crate::types::{MAX_DIGITS, Type};
use crate::values::Value;
use crate::values::calendar::{DAY, MINUTE};
use crate::values::interval::Interval;
use crate::values::text::parse_hex;
use crate::values::time_text::Unit;

/// The bits of a `REAL`'s fraction, which is how `FLOAT(n)` counts.
const REAL_BITS: i64 = 24;

/// A type's words in lower case, and the numbers in its brackets.
pub fn type_words(written: &DataType) -> (String, Vec<i64>) {
    let text = written.to_string().to_ascii_lowercase().replace("pg_catalog.", "");
    let (before, rest) = text.split_once('(').unwrap_or((&text, ""));
    let (numbers, after) = rest.split_once(')').unwrap_or(("", ""));
    let words = format!("{before} {after}").split_whitespace().collect::<Vec<_>>().join(" ");
    (words, numbers.split(',').filter_map(|number| number.trim().parse().ok()).collect())
}

/// The type that `value` is cast to.
fn named_type(written: &DataType, value: &Typed) -> Result<Type> {
    if let DataType::Array(ArrayElemTypeDef::SquareBracket(item, _) | ArrayElemTypeDef::AngleBracket(item)) = written {
        let stand_in = Typed::unknown(None).relabelled(value.kind.item().cloned().unwrap_or(Type::Unknown));
        let item = named_type(item, &stand_in)?;
        // PostgreSQL's `int[]` is also a list of lists.
        let is_deeper = item.item().is_none()
            && (stand_in.kind.item().is_some() || value.as_text().is_some_and(|text| text.starts_with("{{")));
        return Ok(if is_deeper { item.list().list() } else { item.list() });
    }
    let (words, numbers) = type_words(written);
    Ok(match (words.as_str(), &numbers[..]) {
        ("bool" | "boolean", _) => Type::Boolean,
        ("smallint" | "int2" | "tinyint" | "tinyint unsigned", _) => Type::SmallInt,
        ("int" | "integer" | "int4" | "smallint unsigned", _) => Type::Int,
        ("bigint" | "int8" | "int unsigned" | "integer unsigned" | "bigint unsigned", _) => Type::BigInt,
        ("real" | "float4", _) | ("float", [..=REAL_BITS]) => Type::Real,
        ("float" | "float8" | "double" | "double precision", _) => Type::Double,
        ("numeric" | "decimal" | "dec", []) => value.numeric_type(),
        ("numeric" | "decimal" | "dec", [precision, scale @ ..]) => {
            match (u8::try_from(*precision), scale.first().copied().unwrap_or(0)) {
                (Ok(digits @ 1..=MAX_DIGITS), scale) if (0..=*precision).contains(&scale) => {
                    Type::Decimal(digits, scale as i8)
                }
                _ => {
                    return plan_err!(
                        "a DECIMAL has 1 to {MAX_DIGITS} digits, with 0 to all after the point; or write NUMERIC"
                    );
                }
            }
        }
        ("text" | "string" | "varchar" | "character varying" | "char varying" | "name", _) => Type::Text,
        ("char" | "character" | "bpchar", _) => {
            return Err(unsupported("CHAR, which pads and cuts its text,", "write TEXT or VARCHAR(n)"));
        }
        ("json", _) => Type::Json,
        ("jsonb", _) => Type::Jsonb,
        ("bytea", _) => Type::Bytes,
        ("date", _) => Type::Date,
        ("time" | "time without time zone", _) => Type::Time,
        ("timestamp" | "timestamp without time zone" | "datetime", _) => Type::Timestamp,
        ("timestamptz" | "timestamp with time zone", _) => Type::Instant,
        ("interval", _) => Type::Interval,
        ("timetz" | "time with time zone", _) => {
            return Err(unsupported("TIME WITH TIME ZONE", "use TIME, or TIMESTAMPTZ with a date"));
        }
        ("uuid", _) => return Err(unsupported("the type UUID", "keep it as TEXT, in lower case")),
        _ => {
            return Err(unsupported(
                &format!("the type {written}"),
                "use TEXT, BOOLEAN, INT, BIGINT, DOUBLE, DECIMAL, DATE, TIME, TIMESTAMP, INTERVAL or JSON",
            ));
        }
    })
}

/// `CAST(value AS written)`, with any length or precision that the type names.
pub fn cast(value: Typed, written: &DataType, is_lenient: bool) -> Result<Typed> {
    let kind = named_type(written, &value)?;
    let value = if is_lenient { value.try_cast(&kind)? } else { value.cast(&kind)? };
    match (&kind, &type_words(written).1[..]) {
        (Type::Text, [length]) => functions::call("left", vec![value, Typed::integer(*length)]),
        (Type::Time | Type::Timestamp | Type::Instant | Type::Interval, [places]) => Ok(with_places(value, *places)),
        (Type::List(item), [_, ..]) if !item.is_number() => {
            Err(unsupported("a length or a precision in the type of a list", "leave it out"))
        }
        _ => Ok(value),
    }
}

/// Rounds the seconds. A half goes away from the year 2000, from which PostgreSQL counts.
pub fn with_places(value: Typed, places: i64) -> Typed {
    let body = Body::Strict(|a| {
        let round = |micros: i64| (micros.abs() + a[1].int() / 2) / a[1].int() * a[1].int() * micros.signum();
        Ok(match &a[0] {
            Value::Interval(interval) => Interval { micros: round(interval.micros), ..*interval }.into(),
            Value::Time(micros) => Value::Time(round(*micros)),
            moment => Value::Timestamp(round(moment.int() - 10_957 * DAY) + 10_957 * DAY),
        })
    });
    let kind = value.kind.clone();
    Typed::apply("with_places", vec![value, Typed::integer(10_i64.pow(6 - places.clamp(0, 6) as u32))], kind, body)
}

impl Binder<'_> {
    pub fn literal(&self, value: &ast::Value) -> Result<Typed> {
        match value {
            ast::Value::Number(digits, false) => Typed::number(digits),
            ast::Value::Boolean(value) => Ok(Typed::boolean(lit(*value))),
            ast::Value::Null => Ok(Typed::unknown(None)),
            ast::Value::Placeholder(name) => self.parameter(name),
            ast::Value::HexStringLiteral(digits) => Typed::literal(
                parse_hex(digits).ok_or_else(|| plan_datafusion_err!("X'{digits}' is not a run of bytes"))?,
                Type::Bytes,
            ),
            ast::Value::SingleQuotedString(text)
            | ast::Value::EscapedStringLiteral(text)
            | ast::Value::UnicodeStringLiteral(text)
            | ast::Value::NationalStringLiteral(text)
            | ast::Value::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
                Ok(Typed::unknown(Some(text)))
            }
            other => Err(unsupported(&format!("the literal {other}"), "write a number, or a text in single quotes")),
        }
    }

    fn parameter(&self, name: &str) -> Result<Typed> {
        let number =
            name.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()).filter(|number| *number > 0);
        let value = match (self.parameters, number) {
            (Parameters::Forbidden, _) => return plan_err!("a definition cannot have the parameter {name}"),
            (_, None) => return plan_err!("{name} is no parameter; they are written $1, $2 and so on"),
            (Parameters::Open, _) => {
                return Ok(Typed::new(
                    Expr::Placeholder(Placeholder::new_with_field(name.into(), None)),
                    Type::Unknown,
                ));
            }
            (Parameters::Given(values), Some(number)) => {
                values.get(number - 1).ok_or_else(|| plan_datafusion_err!("{name} has no value"))?
            }
        };
        Ok(match value {
            ScalarValue::Null => Typed::unknown(None),
            ScalarValue::Utf8(text) => Typed::unknown(text.as_deref()),
            ScalarValue::Int64(Some(number)) => Typed::integer(*number),
            other => {
                let adopted = Typed::adopted(lit(other.clone()), &other.data_type()).folded().canonical();
                // A driver that cannot tell a list's type sends texts.
                if adopted.kind == Type::Text.list() { adopted.relabelled(Type::Unknown.list()) } else { adopted }
            }
        })
    }

    /// `INTERVAL '1 day'`, `INTERVAL '1' DAY`, and beyond PostgreSQL `INTERVAL n DAY`.
    pub fn interval(&mut self, interval: &ast::Interval) -> Result<Typed> {
        let ast::Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision } =
            interval;
        let value = self.expression(value)?;
        let unit = |field: &Option<ast::DateTimeField>| {
            field.as_ref().map(|field| Unit::named(&field.to_string())).transpose()
        };
        let first = unit(leading_field)?;
        let last = unit(last_field)?;
        let Some(smallest) = last.or(first) else {
            return if value.kind.is_number() {
                Err(unsupported("INTERVAL with a bare number", "write INTERVAL '5 minutes'"))
            } else {
                value.cast(&Type::Interval)
            };
        };
        let parsed = |text: &str| {
            Interval::parse(text, smallest).ok_or_else(|| {
                plan_datafusion_err!("'{text}' is not a value of type INTERVAL, such as '1 day 2 hours'")
            })
        };
        let Some(text) = value.as_text() else {
            return arithmetic("*", value.beside(&Type::Double)?, Typed::literal(parsed("1")?, Type::Interval)?);
        };
        let mut whole = parsed(text)?;
        if (first, last) == (Some(Unit::Minute), Some(Unit::Second))
            && text.matches(':').count() == 1
            && !text.contains('.')
        {
            whole.micros /= MINUTE / crate::values::calendar::SECOND;
        }
        let value = Typed::literal(whole, Type::Interval)?;
        match (smallest, fractional_seconds_precision.or(*leading_precision)) {
            (Unit::Second, Some(places)) => Ok(with_places(value, places as i64)),
            (Unit::Minute | Unit::Hour | Unit::Day | Unit::Month | Unit::Year, _) => {
                functions::call("date_trunc", vec![Typed::text(smallest.name()), value])
            }
            _ => Ok(value),
        }
    }
}

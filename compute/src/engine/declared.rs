//! What those of DataFusion's functions cost whose result is sized by a count or a product, and not by their arguments'
//! bytes. Each makes it in one allocation, which no budget can refuse once it is asked for.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, IntervalMonthDayNanoType, TimeUnit};
use brackish_dialect::carry;
use brackish_error::err;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};

use super::weight::column_bytes;

/// For a batch of rows. It takes some seconds, in which the query cannot be stopped.
const MAX_COMPARISONS: f64 = 4e9;

/// The bytes that a call adds, as far as its arguments' own do not tell.
pub fn growth(function: &str, call: &ScalarFunctionArgs) -> Result<usize> {
    let of_row: fn(&[Measure]) -> f64 = match (function, call.args.len()) {
        ("repeat", 2) => |a| a[0].bytes * (a[1].number - 1.0),
        ("lpad" | "rpad", 2..) => |a| a[1].number,
        ("replace", 3) => |a| a[0].bytes / a[1].bytes.max(1.0) * (a[2].bytes - a[1].bytes),
        // The pattern may match at every character, and each part of the replacement may stand for the match.
        ("regexp_replace", 3..) => |a| (a[0].bytes + 1.0) * a[2].bytes,
        ("array_repeat", 2) => |a| (a[0].bytes + 8.0) * a[1].number,
        ("array_resize", 2..) => |a| (a.get(2).map_or(8.0, |item| item.bytes) + 8.0) * a[1].number,
        ("array_replace_all" | "array_replace_n", 3..) => |a| a[0].number * (a[2].bytes - a[1].bytes),
        ("array_to_string", 2..) => |a| a[0].number * a[1..].iter().map(|text| text.bytes).sum::<f64>(),
        ("range" | "generate_series", 1) => |a| 8.0 * a[0].number,
        ("range" | "generate_series", 2) => |a| 8.0 * (a[1].number - a[0].number),
        ("range" | "generate_series", 3) => {
            |a| if a[2].number == 0.0 { 0.0 } else { 8.0 * (a[1].number - a[0].number) / a[2].number }
        }
        ("levenshtein", 2) if total(call, |a| a[0].bytes * a[1].bytes)? > MAX_COMPARISONS => {
            return Err(carry(err!(
                DataLimit,
                "`levenshtein` is past the limit of {MAX_COMPARISONS} comparisons for a batch of rows"
            )));
        }
        _ => return Ok(0),
    };
    Ok(total(call, of_row)? as usize)
}

fn total(call: &ScalarFunctionArgs, of_row: fn(&[Measure]) -> f64) -> Result<f64> {
    let measures = call.args.iter().map(measure).collect::<Result<Vec<_>>>()?;
    let mut arguments = Vec::new();
    let costs = (0..call.number_rows).map(|row| {
        arguments.clear();
        arguments.extend(measures.iter().map(|values| values[row.min(values.len() - 1)]));
        of_row(&arguments).max(0.0)
    });
    Ok(costs.sum())
}

#[derive(Clone, Copy)]
struct Measure {
    bytes: f64,
    /// Times and intervals are in microseconds, and a list has its length.
    number: f64,
}

/// One for each row, or one alone for a constant.
fn measure(argument: &ColumnarValue) -> Result<Vec<Measure>> {
    const DAY: f64 = 86_400e6;
    let values = argument.to_array(match argument {
        ColumnarValue::Array(values) => values.len(),
        ColumnarValue::Scalar(_) => 1,
    })?;
    let number = |number: Option<f64>| Measure { bytes: 8.0, number: number.unwrap_or_default() };
    let sized = |bytes: usize| Measure { bytes: bytes as f64, number: 0.0 };
    Ok(match values.data_type() {
        kind if kind.is_numeric() => {
            cast(&values, &DataType::Float64)?.as_primitive::<Float64Type>().iter().map(number).collect()
        }
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => {
            let micros = cast(&cast(&values, &DataType::Timestamp(TimeUnit::Microsecond, None))?, &DataType::Int64)?;
            micros.as_primitive::<Int64Type>().iter().map(|micros| number(micros.map(|at| at as f64))).collect()
        }
        _ if let Some(intervals) = values.as_primitive_opt::<IntervalMonthDayNanoType>() => {
            let micros = intervals.iter().map(|step| {
                step.map(|step| (step.months as f64 * 30.0 + step.days as f64) * DAY + step.nanoseconds as f64 / 1e3)
            });
            micros.map(number).collect()
        }
        _ if let Some(texts) = values.as_string_opt::<i32>() => {
            texts.iter().map(|text| sized(text.map_or(0, str::len))).collect()
        }
        _ if let Some(texts) = values.as_string_view_opt() => {
            texts.iter().map(|text| sized(text.map_or(0, str::len))).collect()
        }
        _ => {
            let lists = values.as_list_opt::<i32>();
            let one = |row: usize| Measure {
                bytes: column_bytes(&values.slice(row, 1)) as f64,
                number: lists.map_or(0, |lists| lists.value_length(row)).into(),
            };
            (0..values.len()).map(one).collect()
        }
    })
}

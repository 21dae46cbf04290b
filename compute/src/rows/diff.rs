//! How two results of a view differ. Columns are matched by name, and floats that differ by rounding are equal.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, concat_batches, is_not_null, take};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use brackish_error::Result;
use serde::{Deserialize, Serialize};

/// Relative, and absolute below 1.
const TOLERANCE: f64 = 1e-9;

#[derive(Serialize, Deserialize)]
pub struct Diff {
    pub added: u64,
    pub removed: u64,
    pub changed: u64,
    pub unchanged: u64,
    /// One for each difference: `change`, the key's columns, and then `old_x` and `new_x` for each other column. With no
    /// key a row can only be added or removed, and has each column once.
    #[serde(with = "crate::ipc")]
    pub rows: RecordBatch,
}

/// A column that both results have, in one type.
struct Shared {
    name: String,
    sides: [ArrayRef; 2],
    is_key: bool,
}

impl Diff {
    /// `key` names the columns that tell a row from the others.
    pub fn new(old: &RecordBatch, new: &RecordBatch, key: Option<&[String]>) -> Result<Self> {
        let results = [old, new];
        let is_shared = |name: &String| results.iter().all(|rows| rows.column_by_name(name).is_some());
        let is_single = results.iter().all(|rows| rows.num_rows() == 1);
        let key = key.filter(|key| key.iter().all(is_shared)).or(is_single.then_some(&[]));
        let mut shared = Vec::new();
        for (field, column) in new.schema().fields().iter().zip(new.columns()) {
            if let Some(before) = old.column_by_name(field.name()) {
                let name = field.name().clone();
                let sides = align(before, column)?;
                shared.push(Shared { is_key: key.is_some_and(|key| key.contains(&name)), name, sides });
            }
        }
        let (pairs, unchanged) = pair(&shared, results.map(RecordBatch::num_rows), key.is_some())?;

        let verb = |pair: &[Option<u32>; 2]| match pair {
            [None, _] => "added",
            [_, None] => "removed",
            _ => "changed",
        };
        let verbs: ArrayRef = Arc::new(StringArray::from_iter_values(pairs.iter().map(verb)));
        let picks = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).collect::<UInt32Array>());
        let mut columns = vec![("change".to_owned(), verbs)];
        let (once, twice): (Vec<_>, Vec<_>) = shared.iter().partition(|column| column.is_key || key.is_none());
        for Shared { name, sides: [before, after], .. } in once {
            let either = zip(&is_not_null(&picks[1])?, &take(after, &picks[1], None)?, &take(before, &picks[0], None)?);
            columns.push((name.clone(), either?));
        }
        let old_schema = old.schema();
        let new_schema = new.schema();
        let alone = old_schema.fields().iter().chain(new_schema.fields()).map(|field| field.name());
        for name in twice.iter().map(|column| &column.name).chain(alone.filter(|name| !is_shared(name))) {
            for (side, prefix) in ["old", "new"].into_iter().enumerate() {
                if let Some(column) = results[side].column_by_name(name) {
                    columns.push((format!("{prefix}_{name}"), take(column, &picks[side], None)?));
                }
            }
        }
        let count = |wanted| pairs.iter().filter(|pair| verb(pair) == wanted).count() as u64;
        // The schema must not depend on which rows have nulls, for `and`.
        let rows =
            RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true)))?;
        Ok(Self { added: count("added"), removed: count("removed"), changed: count("changed"), unchanged, rows })
    }

    /// Together with that of other rows of the same results.
    pub fn and(self, other: Self) -> Result<Self> {
        // Results of one row each are shown in another shape.
        let rows = match self.rows.schema() == other.rows.schema() {
            true => concat_batches(self.rows.schema_ref(), [&self.rows, &other.rows])?,
            false => std::cmp::max_by_key(self.rows, other.rows, RecordBatch::num_rows),
        };
        Ok(Self {
            added: self.added + other.added,
            removed: self.removed + other.removed,
            changed: self.changed + other.changed,
            unchanged: self.unchanged + other.unchanged,
            rows,
        })
    }
}

fn align(old: &ArrayRef, new: &ArrayRef) -> Result<[ArrayRef; 2]> {
    let scale = |kind: &DataType| if let DataType::Decimal128(_, scale) = kind { *scale } else { 0 };
    // A `NUMERIC` may come from a mean that was held as a float.
    let is_rounded = |kind: &DataType| kind.is_floating() || matches!(kind, DataType::Decimal256(..));
    let common = match (old.data_type(), new.data_type()) {
        (a, b) if a.is_numeric() && b.is_numeric() && (is_rounded(a) || is_rounded(b)) => DataType::Float64,
        (a, b) if a == b && !a.is_nested() => a.clone(),
        (a, b) if a.is_signed_integer() && b.is_signed_integer() => DataType::Int64,
        (a, b) if a.is_numeric() && b.is_numeric() => DataType::Decimal256(76, scale(a).max(scale(b))),
        (DataType::Timestamp(..), time @ DataType::Timestamp(..)) => time.clone(),
        _ => return Ok([text(old)?, text(new)?]),
    };
    Ok([cast(old, &common)?, cast(new, &common)?])
}

fn text(column: &ArrayRef) -> Result<ArrayRef> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
    let nulls = column.logical_nulls();
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    let texts = (0..column.len()).map(|row| is_valid(row).then(|| formatter.value(row).to_string()));
    Ok(Arc::new(texts.collect::<StringArray>()))
}

/// Some columns of both sides, as bytes that sort.
fn encode<'a>(columns: impl Iterator<Item = &'a Shared> + Clone, lengths: [usize; 2]) -> Result<[Rows; 2]> {
    // A constant comes first, so that no columns at all make equal rows.
    let kinds =
        [DataType::Boolean].into_iter().chain(columns.clone().map(|column| column.sides[0].data_type().clone()));
    let converter = RowConverter::new(kinds.map(SortField::new).collect())?;
    let rows = |side: usize| {
        let constant: ArrayRef = Arc::new(BooleanArray::new_null(lengths[side]));
        let columns = [constant].into_iter().chain(columns.clone().map(|column| Arc::clone(&column.sides[side])));
        converter.convert_columns(&columns.collect::<Vec<_>>())
    };
    Ok([rows(0)?, rows(1)?])
}

fn compare_floats(a: Option<f64>, b: Option<f64>) -> Ordering {
    match a.zip(b) {
        Some((a, b)) if (a - b).abs() < TOLERANCE * a.abs().max(b.abs()).max(1.0) => Ordering::Equal,
        Some((a, b)) if a.is_nan() || b.is_nan() => a.is_nan().cmp(&b.is_nan()),
        Some((a, b)) => a.total_cmp(&b),
        None => a.is_some().cmp(&b.is_some()),
    }
}

/// The old and the new row of each difference, and how many rows are the same.
fn pair(shared: &[Shared], lengths: [usize; 2], has_key: bool) -> Result<(Vec<[Option<u32>; 2]>, u64)> {
    let (floats, exact): (Vec<_>, Vec<_>) =
        shared.iter().filter(|column| !column.is_key).partition(|column| column.sides[0].data_type().is_floating());
    let keys = encode(shared.iter().filter(|column| column.is_key), lengths)?;
    let exact = encode(exact.iter().copied(), lengths)?;
    let in_order = encode(floats.iter().copied(), lengths)?;
    let [olds, news] = [0, 1].map(|side| {
        let mut order: Vec<usize> = (0..lengths[side]).collect();
        order.sort_unstable_by_key(|row| [&keys, &exact, &in_order].map(|rows| rows[side].row(*row)));
        order
    });
    let float = |column: &ArrayRef, row: usize| {
        let column: &Float64Array = column.as_primitive();
        column.is_valid(row).then(|| column.value(row))
    };
    let compare_rest = |old: usize, new: usize| {
        let floats =
            floats.iter().map(|Shared { sides, .. }| compare_floats(float(&sides[0], old), float(&sides[1], new)));
        floats.fold(exact[0].row(old).cmp(&exact[1].row(new)), Ordering::then)
    };

    let mut olds = olds.into_iter().peekable();
    let mut news = news.into_iter().peekable();
    let mut pairs = Vec::new();
    let mut unchanged = 0;
    loop {
        let (order, rest) = match (olds.peek(), news.peek()) {
            (None, None) => return Ok((pairs, unchanged)),
            (Some(old), Some(new)) => {
                let rest = compare_rest(*old, *new);
                (if has_key { keys[0].row(*old).cmp(&keys[1].row(*new)) } else { rest }, rest)
            }
            (old, _) => (if old.is_some() { Ordering::Less } else { Ordering::Greater }, Ordering::Equal),
        };
        let pair = [olds.next_if(|_| order.is_le()), news.next_if(|_| order.is_ge())];
        if order.is_eq() && rest.is_eq() {
            unchanged += 1;
        } else {
            pairs.push(pair.map(|row| row.map(|row| row as u32)));
        }
    }
}

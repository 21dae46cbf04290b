//! Results as `DataRow` messages, in the text and binary formats.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use brackish_dialect::Type as SqlType;
use brackish_error::{Code, Result, ensure};
use brackish_serving::output::as_json;
use bytes::{Buf, BufMut, Bytes};
use datafusion::execution::SendableRecordBatchStream;

use super::types::{Base, EPOCH_DAYS, EPOCH_MICROS, Type};
use super::wire::{begin_length, end_length, put_text};
use crate::Problem;
use crate::queries::drain;
use crate::results::{Buffer, Unread};

/// As in PostgreSQL.
const MAX_COLUMNS: usize = 1_664;

/// Which values are binary: none, all or each as it says.
#[derive(Clone, Default)]
pub struct Formats(pub Vec<bool>);

impl Formats {
    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(if self.0.len() == 1 { 0 } else { index }).is_some_and(|is_binary| *is_binary)
    }
}

pub struct Columns(Vec<(String, Type)>);

impl Columns {
    pub fn of(schema: &Schema) -> Result<Self, Problem> {
        if schema.fields().len() > MAX_COLUMNS {
            return Err(Problem::new(
                Code::StatementLimit,
                format!("the result has more than the limit of {MAX_COLUMNS} columns"),
            ));
        }
        Ok(Self(schema.fields().iter().map(|field| (field.name().clone(), Type::of(field.data_type()))).collect()))
    }

    pub fn oids(&self) -> Vec<u32> {
        self.0.iter().map(|(_, kind)| kind.oid()).collect()
    }

    /// The body of a `RowDescription`.
    pub fn describe(&self, formats: &Formats, out: &mut Vec<u8>) {
        out.put_u16(self.0.len() as u16);
        for (index, (name, kind)) in self.0.iter().enumerate() {
            put_text(out, name);
            // Of no table.
            out.put_bytes(0, 6);
            out.put_u32(kind.oid());
            out.put_i16(kind.length());
            out.put_i32(kind.modifier);
            out.put_u16(formats.is_binary(index).into());
        }
    }
}

pub struct EncodedRows {
    pub columns: Columns,
    messages: Unread,
    sent: usize,
    /// Where the last message that was begun ends.
    begun: usize,
}

impl EncodedRows {
    pub async fn of(rows: SendableRecordBatchStream, formats: &Formats, mut buffer: Buffer) -> Result<Self, Problem> {
        let columns = Columns::of(&rows.schema())?;
        drain(rows, |batch| add(batch, &columns, formats, &mut buffer)).await?;
        Ok(Self { columns, messages: buffer.finish().await?, sent: 0, begun: 0 })
    }

    /// The next bytes, and how many messages begin in them, up to `most`. `None` once those that were begun are whole.
    pub async fn take(&mut self, most: usize) -> std::io::Result<Option<(Bytes, usize)>> {
        const HEAD_BYTES: usize = 5;
        if self.is_done() || most == 0 && self.sent == self.begun {
            return Ok(None);
        }
        let start = self.sent;
        let chunk = self.messages.chunk(start).await?;
        let mut count = 0;
        while count < most && self.begun + HEAD_BYTES <= start + chunk.len() {
            self.begun += 1 + (&chunk[self.begun - start + 1..]).get_u32() as usize;
            count += 1;
        }
        self.sent = self.begun.min(start + chunk.len());
        Ok(Some((chunk.slice(..self.sent - start), count)))
    }

    pub fn is_done(&self) -> bool {
        self.sent == self.messages.size()
    }
}

fn add(batch: &RecordBatch, columns: &Columns, formats: &Formats, buffer: &mut Buffer) -> Result<()> {
    let columns = batch.columns().iter().zip(&columns.0).enumerate();
    let columns = columns.map(|(index, (values, (_, kind)))| plain(values, *kind, formats.is_binary(index)));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    for row in 0..batch.num_rows() {
        let out = &mut buffer.bytes;
        out.push(b'D');
        let start = begin_length(out);
        out.put_u16(columns.len() as u16);
        for (index, (values, kind)) in columns.iter().enumerate() {
            field(out, values, row, *kind, formats.is_binary(index))?;
        }
        end_length(out, start, 0);
        buffer.count()?;
    }
    Ok(())
}

/// The values in the form in which they are written, and the type to write them as.
fn plain(values: &ArrayRef, kind: Type, is_binary: bool) -> Result<(ArrayRef, Type)> {
    let shaped = |item: SqlType| if kind.is_array { item.list() } else { item };
    let values = match kind.base {
        _ if values.data_type().is_nested() && !kind.is_array => as_json(values)?,
        Base::Numeric => brackish_dialect::cast(values, &shaped(SqlType::Text))?,
        base => {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(values, &shaped(SqlType::of(&base.arrow())).arrow(), &strict)?
        }
    };
    Ok(match values.data_type() {
        DataType::Boolean | DataType::Int64 | DataType::Utf8 => (values, kind),
        _ if is_binary => (values, kind),
        _ => (brackish_dialect::cast(&values, &SqlType::Text)?, Type::TEXT),
    })
}

fn field(out: &mut Vec<u8>, values: &ArrayRef, row: usize, kind: Type, is_binary: bool) -> Result<()> {
    if values.is_null(row) {
        out.put_i32(-1);
        return Ok(());
    }
    let start = begin_length(out);
    match (values.as_list_opt::<i32>(), is_binary) {
        (Some(lists), true) => binary_array(out, &lists.value(row), Type { is_array: false, ..kind })?,
        (None, true) => binary(out, values, row, kind.base)?,
        (_, false) => text(out, values, row, kind.base)?,
    }
    end_length(out, start, 4);
    Ok(())
}

fn binary_array(out: &mut Vec<u8>, items: &ArrayRef, item: Type) -> Result<()> {
    let header = [(!items.is_empty()).into(), (items.null_count() > 0).into(), item.oid(), items.len() as u32, 1];
    header.iter().take(if items.is_empty() { 3 } else { 5 }).for_each(|number| out.put_u32(*number));
    (0..items.len()).try_for_each(|index| field(out, items, index, item, true))
}

fn value<T: ArrowPrimitiveType>(values: &ArrayRef, row: usize) -> T::Native {
    values.as_primitive::<T>().value(row)
}

fn binary(out: &mut Vec<u8>, values: &ArrayRef, row: usize, base: Base) -> Result<()> {
    match base {
        Base::Bool => out.push(values.as_boolean().value(row).into()),
        Base::Bytea => out.extend(values.as_binary::<i32>().value(row)),
        Base::Text => out.extend(values.as_string::<i32>().value(row).as_bytes()),
        Base::Int2 => out.put_int(value::<Int64Type>(values, row), 2),
        Base::Int4 => out.put_int(value::<Int64Type>(values, row), 4),
        Base::Int8 => out.put_i64(value::<Int64Type>(values, row)),
        Base::Float4 => out.put_f32(value::<Float32Type>(values, row)),
        Base::Float8 => out.put_f64(value::<Float64Type>(values, row)),
        Base::Date => out.put_i32(value::<Date32Type>(values, row).saturating_sub(EPOCH_DAYS)),
        Base::Time => out.put_i64(value::<Time64MicrosecondType>(values, row)),
        Base::Timestamp | Base::Timestamptz => {
            out.put_i64(value::<TimestampMicrosecondType>(values, row).saturating_sub(EPOCH_MICROS));
        }
        Base::Interval => {
            let interval = value::<IntervalMonthDayNanoType>(values, row);
            out.put_i64(interval.nanoseconds / 1_000);
            out.put_i32(interval.days);
            out.put_i32(interval.months);
        }
        Base::Numeric => numeric(out, values.as_string::<i32>().value(row))?,
    }
    Ok(())
}

/// Groups of four digits, counted from the decimal point.
fn numeric(out: &mut Vec<u8>, number: &str) -> Result<()> {
    let unsigned = number.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    ensure!(whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()), "{number} is no plain number");
    let [before, after] = [whole, fraction].map(|part| part.len().next_multiple_of(4));
    let digits = format!("{whole:0>before$}{fraction:0<after$}");
    let group = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + i16::from(digit - b'0'));
    let groups: Vec<i16> = digits.as_bytes().chunks(4).map(group).collect();
    let end = groups.iter().rposition(|group| *group != 0).map_or(0, |last| last + 1);
    let start = groups.iter().position(|group| *group != 0).unwrap_or(0);
    let weight = if end == 0 { 0 } else { (before / 4) as i16 - 1 - start as i16 };
    let header = [(end - start) as i16, weight, if unsigned == number { 0 } else { 0x4000 }, fraction.len() as i16];
    header.iter().chain(&groups[start..end]).for_each(|number| out.put_i16(*number));
    Ok(())
}

/// The other types have been cast to text.
fn text(out: &mut Vec<u8>, values: &ArrayRef, row: usize, base: Base) -> Result<()> {
    match base {
        Base::Bool => out.push(if values.as_boolean().value(row) { b't' } else { b'f' }),
        Base::Int2 | Base::Int4 | Base::Int8 => write!(out, "{}", value::<Int64Type>(values, row))?,
        _ => out.extend(values.as_string::<i32>().value(row).as_bytes()),
    }
    Ok(())
}

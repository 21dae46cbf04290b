//! Filling one Arrow column from its values' JSON text.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, ListArray, PrimitiveArray, PrimitiveBuilder, StringBuilder,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Field, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use chrono_tz::Tz;
use jiter::Jiter;

use super::fields::NOT_PLAIN;
use super::{nested, number, quote, time, words};
use crate::{Column, ColumnType};

/// One value as it stands in its record; empty if the record lacks it.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub json: &'a str,
    /// It is a CSV cell, whose quotes say nothing about its type.
    pub cell: bool,
}

/// A value that is not null, trimmed and without its quotes.
#[derive(Clone, Copy)]
pub struct Scalar<'a> {
    pub text: &'a str,
    /// A person or a spreadsheet may have spelled it, which a bare JSON number rules out.
    pub quoted: bool,
}

impl<'a> Raw<'a> {
    /// A string's content, or any other value's JSON text.
    #[inline(always)]
    fn text(self) -> Result<Option<Cow<'a, str>>, String> {
        match self.json.as_bytes() {
            [] | b"null" => Ok(None),
            json @ [b'"', ..] if words::string_end(json, 0) == Some(json.len()) => {
                Ok(Some(self.json[1..json.len() - 1].into()))
            }
            [b'"', ..] => self.unescaped().map(|text| Some(text.into())),
            _ => Ok(Some(self.json.into())),
        }
    }

    fn unescaped(self) -> Result<String, String> {
        let text = Jiter::new(self.json.as_bytes()).next_str().map(str::to_owned);
        text.map_err(|error| format!("{} is not valid text: {}", quote(self.json), error.error_type))
    }

    /// A short run of digits, in quotes or not, as nearly every integer is.
    #[inline(always)]
    fn small_integer(self) -> Option<i32> {
        let ([b'"', text @ .., b'"'] | text) = self.json.as_bytes();
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let add = |sum: i32, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + i32::from(digit - b'0'));
        let magnitude = (1..=9).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))??;
        Some(if digits.len() < text.len() { -magnitude } else { magnitude })
    }

    /// Parses a value for a column that is not text.
    #[inline]
    fn parse<T>(self, parse: impl FnOnce(Scalar) -> Result<T, String>) -> Result<Option<T>, String> {
        let Some(content) = self.text()? else { return Ok(None) };
        let text = content.trim();
        if is_null(text) {
            return Ok(None);
        }
        let scalar = Scalar { text, quoted: self.json.starts_with('"') };
        parse(scalar).map(Some).map_err(|cause| format!("{} {cause}", quote(text)))
    }
}

/// Whether a trimmed value stands for null in a column that is not text.
#[inline]
pub fn is_null(text: &str) -> bool {
    match text.as_bytes() {
        [] | b"\\N" => true,
        [b'N' | b'n', ..] => ["NA", "N/A", "NULL"].iter().any(|null| text.eq_ignore_ascii_case(null)),
        _ => false,
    }
}

pub type Refuse<'a> = dyn FnMut(usize, String) + 'a;

fn or_refuse<T>(row: usize, parsed: Result<Option<T>, String>, refuse: &mut Refuse) -> Option<T> {
    parsed.unwrap_or_else(|cause| {
        refuse(row, cause);
        None
    })
}

pub struct Reading<'a> {
    pub column: &'a Column,
    pub time_zone: Tz,
}

impl Reading<'_> {
    /// A value that cannot be read becomes null and is passed to `refuse`.
    pub fn build<'a>(&self, kind: &ColumnType, raws: impl Iterator<Item = Raw<'a>>, refuse: &mut Refuse) -> ArrayRef {
        let format = self.column.format.as_deref();
        let notation = &self.column.notation;
        match *kind {
            ColumnType::Text => strings(raws, refuse, Raw::text),
            ColumnType::Json => strings(raws, refuse, json),
            ColumnType::Boolean => {
                let values = raws.enumerate().map(|(row, raw)| or_refuse(row, raw.parse(boolean), refuse));
                Arc::new(BooleanArray::from(values.collect::<Vec<_>>()))
            }
            ColumnType::Int => primitives::<Int32Type>(kind, raws, refuse, Raw::small_integer, |value| {
                i32::try_from(number::integer(value, notation)?)
                    .map_err(|_| "is too large for INT; declare BIGINT".into())
            }),
            ColumnType::BigInt => primitives::<Int64Type>(
                kind,
                raws,
                refuse,
                |raw| raw.small_integer().map(i64::from),
                |value| number::integer(value, notation),
            ),
            ColumnType::Double => {
                primitives::<Float64Type>(kind, raws, refuse, |_| None, |value| number::double(value, notation))
            }
            ColumnType::Decimal { precision, scale } => primitives::<Decimal128Type>(
                kind,
                raws,
                refuse,
                |_| None,
                |value| number::decimal(value, notation, precision, scale),
            ),
            ColumnType::Timestamp => primitives::<TimestampMicrosecondType>(
                kind,
                raws,
                refuse,
                |raw| if format.is_none() { time::plain_utc(raw.json.as_bytes()) } else { None },
                |value| time::timestamp(value, format, self.time_zone),
            ),
            ColumnType::Date => {
                primitives::<Date32Type>(kind, raws, refuse, |_| None, |value| time::date(value, format))
            }
            ColumnType::List(ref item) => self.lists(item, &raws.collect::<Vec<_>>(), refuse),
        }
    }

    /// An integer column from its `plain` values, and the texts of the rows that have another.
    pub fn integers(&self, plain: &[i64], others: &[(usize, &str)], refuse: &mut Refuse) -> ArrayRef {
        let kind = &self.column.kind;
        let raws = others.iter().map(|(_, json)| Raw { json, cell: false });
        let read = self.build(kind, raws, &mut |index, cause| refuse(others[index].0, cause));
        let rows = others.iter().map(|(row, _)| *row);
        match kind {
            _ if others.len() == plain.len() => read,
            ColumnType::Int => patched::<Int32Type>(plain, |integer| integer as i32, rows, &read),
            _ => patched::<Int64Type>(plain, |integer| integer, rows, &read),
        }
    }

    fn lists(&self, item: &ColumnType, raws: &[Raw], refuse: &mut Refuse) -> ArrayRef {
        let own = |value: Scalar| Ok(value.text.to_owned());
        let texts: Vec<_> = raws.iter().enumerate().map(|(row, raw)| or_refuse(row, raw.parse(own), refuse)).collect();
        let mut items = Vec::new();
        let mut owners = Vec::new();
        let mut lengths = Vec::new();
        let mut valid = Vec::new();
        for (row, text) in texts.iter().enumerate() {
            let split = |text| nested::items(text).map_err(|_| format!("{} is not a list such as [1, 2]", quote(text)));
            let list = or_refuse(row, text.as_deref().map(split).transpose(), refuse);
            valid.push(list.is_some());
            let list = list.unwrap_or_default();
            lengths.push(list.len());
            owners.extend(std::iter::repeat_n(row, list.len()));
            items.extend(list.into_iter().map(|json| Raw { json, cell: false }));
        }
        let values = self.build(item, items.into_iter(), &mut |index, cause| refuse(owners[index], cause));
        let field = Arc::new(Field::new_list_field(item.arrow(), true));
        Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(lengths), values, Some(valid.into())))
    }
}

/// The `plain` values, with `others` in their `rows`.
fn patched<T: ArrowPrimitiveType>(
    plain: &[i64],
    narrow: impl Fn(i64) -> T::Native,
    rows: impl Iterator<Item = usize>,
    others: &ArrayRef,
) -> ArrayRef {
    let mut values: Vec<T::Native> =
        plain.iter().map(|integer| narrow(if *integer == NOT_PLAIN { 0 } else { *integer })).collect();
    if plain.iter().fold(true, |all, integer| all & (*integer != NOT_PLAIN)) {
        return Arc::new(PrimitiveArray::<T>::new(values.into(), None));
    }
    let mut valid = BooleanBufferBuilder::new(plain.len());
    valid.append_buffer(&BooleanBuffer::collect_bool(plain.len(), |row| plain[row] != NOT_PLAIN));
    for (row, other) in rows.zip(others.as_primitive::<T>()) {
        values[row] = other.unwrap_or_default();
        valid.set_bit(row, other.is_some());
    }
    let nulls = Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls))
}

/// `quick` reads the common spellings, and leaves the others to `parse`.
fn primitives<'a, T: ArrowPrimitiveType>(
    kind: &ColumnType,
    raws: impl Iterator<Item = Raw<'a>>,
    refuse: &mut Refuse,
    quick: impl Fn(Raw<'a>) -> Option<T::Native>,
    parse: impl Fn(Scalar) -> Result<T::Native, String>,
) -> ArrayRef {
    let mut builder = PrimitiveBuilder::<T>::with_capacity(raws.size_hint().0);
    for (row, raw) in raws.enumerate() {
        builder.append_option(quick(raw).or_else(|| or_refuse(row, raw.parse(&parse), refuse)));
    }
    let array: PrimitiveArray<T> = builder.finish();
    Arc::new(array.with_data_type(kind.arrow()))
}

fn strings<'a>(
    raws: impl Iterator<Item = Raw<'a>>,
    refuse: &mut Refuse,
    read: impl Fn(Raw<'a>) -> Result<Option<Cow<'a, str>>, String>,
) -> ArrayRef {
    let rows = raws.size_hint().0;
    let mut builder = StringBuilder::with_capacity(rows, rows * 4);
    for (row, raw) in raws.enumerate() {
        builder.append_option(or_refuse(row, read(raw), refuse));
    }
    Arc::new(builder.finish())
}

fn json(raw: Raw<'_>) -> Result<Option<Cow<'_, str>>, String> {
    if !raw.cell {
        // Writers that have no type for JSON put a document in a string.
        if raw.json.starts_with('"')
            && let Some(text) = raw.text()?.filter(|text| text.trim_start().starts_with(['{', '[']))
            && check_json(&text).is_ok()
        {
            return Ok(Some(text));
        }
        return Ok((!matches!(raw.json, "" | "null")).then_some(raw.json.into()));
    }
    raw.parse(|cell| check_json(cell.text).map(|()| cell.text.to_owned().into()))
}

pub fn check_json(text: &str) -> Result<(), String> {
    let mut jiter = Jiter::new(text.as_bytes());
    jiter.next_skip().and_then(|()| jiter.finish()).map_err(|error| format!("is not JSON: {}", error.error_type))
}

fn boolean(value: Scalar) -> Result<bool, String> {
    let is_among = |spellings: [&str; 5]| spellings.iter().any(|spelling| value.text.eq_ignore_ascii_case(spelling));
    if is_among(["true", "t", "yes", "y", "1"]) {
        Ok(true)
    } else if is_among(["false", "f", "no", "n", "0"]) {
        Ok(false)
    } else {
        Err("is not true or false".into())
    }
}

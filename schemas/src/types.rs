//! Declared columns and their types.

use std::fmt;

use arrow::datatypes::{DataType, Decimal256Type, DecimalType, Field, TimeUnit, i256};
use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

pub const UTC: &str = "UTC";

/// The Arrow type of `TIMESTAMP`.
pub fn timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
}

/// Microseconds since the Unix epoch. Displays as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.0).unwrap_or_default()
    }

    /// The time from `earlier` to `self`, or zero if the clock went back.
    pub fn since(self, earlier: Self) -> std::time::Duration {
        std::time::Duration::from_micros(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

impl std::ops::Sub<std::time::Duration> for Time {
    type Output = Self;

    fn sub(self, length: std::time::Duration) -> Self {
        Self(self.0.saturating_sub(length.as_micros().try_into().unwrap_or(i64::MAX)))
    }
}

impl std::str::FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        crate::decode::time(text).ok_or_else(|| "expected a time such as 2025-03-14T09:00:00Z".into())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Text,
    Boolean,
    Int,
    BigInt,
    Double,
    Decimal { precision: u8, scale: i8 },
    Timestamp,
    Date,
    Json,
    List(Box<ColumnType>),
}

impl ColumnType {
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Text | Self::Json => DataType::Utf8,
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Self::Timestamp => timestamp_type(),
            Self::Date => DataType::Date32,
            Self::List(item) => DataType::new_list(item.arrow(), true),
        }
    }

    /// The type inside any lists.
    pub fn leaf(&self) -> &Self {
        match self {
            Self::List(item) => item.leaf(),
            other => other,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "TEXT",
            Self::Boolean => "BOOLEAN",
            Self::Int => "INT",
            Self::BigInt => "BIGINT",
            Self::Double => "DOUBLE",
            Self::Timestamp => "TIMESTAMP",
            Self::Date => "DATE",
            Self::Json => "JSON",
            Self::Decimal { precision, scale } => return write!(f, "DECIMAL({precision},{scale})"),
            Self::List(item) => return write!(f, "{item}[]"),
        })
    }
}

/// The SQL name of a result column's type.
pub fn type_name(kind: &DataType) -> String {
    match kind {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Null => "TEXT".into(),
        DataType::Boolean => "BOOLEAN".into(),
        DataType::Int64 | DataType::UInt64 | DataType::UInt32 => "BIGINT".into(),
        DataType::Decimal128(precision, scale) => format!("DECIMAL({precision},{scale})"),
        DataType::Decimal256(..) => "NUMERIC".into(),
        DataType::Binary => "BYTEA".into(),
        DataType::Struct(_) => "RECORD".into(),
        DataType::Map(..) => "MAP".into(),
        DataType::Timestamp(..) => "TIMESTAMP".into(),
        DataType::Date32 | DataType::Date64 => "DATE".into(),
        DataType::Time32(_) | DataType::Time64(_) => "TIME".into(),
        DataType::Interval(_) | DataType::Duration(_) => "INTERVAL".into(),
        DataType::List(item) | DataType::LargeList(item) => format!("{}[]", type_name(item.data_type())),
        other if other.is_integer() => "INT".into(),
        other if other.is_floating() => "DOUBLE".into(),
        other => other.to_string(),
    }
}

/// A decimal from its digits as one number in two's complement, highest byte first. `None` if it is too wide or too fine.
pub(crate) fn decimal_text(unscaled: &[u8], scale: i64) -> Option<String> {
    let mut wide = [if unscaled.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 }; 32];
    wide[32_usize.checked_sub(unscaled.len())?..].copy_from_slice(unscaled);
    let units = i256::from_be_bytes(wide);
    let scale = i8::try_from(scale).ok().filter(|scale| *scale > i8::MIN)?;
    Some(Decimal256Type::format_decimal(units, u8::MAX, if units == i256::ZERO { scale.max(0) } else { scale }))
}

/// The part of a record that a column comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Part {
    #[default]
    Value,
    /// A field of the key, or all of a key that has no fields.
    Key,
    WholeKey,
    Header,
    Timestamp,
    Partition,
    Offset,
}

/// One step of a column's `path` below its top-level field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// How a column's numbers are written when they are in quotes or in a CSV cell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notation {
    pub decimal_comma: bool,
    pub thousands: Option<char>,
    pub currency: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
    pub required: bool,
    pub part: Part,
    /// The top-level field, or the header, that holds the value.
    pub field: String,
    pub steps: Vec<Step>,
    /// A `strftime` pattern for times and dates, [`Column::BIG_ENDIAN`] for an integer, or [`Column::BASE64`].
    pub format: Option<String>,
    pub notation: Notation,
    /// Its `OPTIONS` list, as written.
    pub options: Vec<(String, String)>,
}

impl Column {
    pub const BIG_ENDIAN: &str = "big-endian";
    /// For Debezium's decimals where no schema gives their scale.
    pub const BASE64: &str = "base64";

    /// Where in a record its value is, whatever the column is called. Sealed history stores this.
    pub fn source(&self) -> String {
        let part = match self.part {
            Part::Value => "value",
            Part::Key => "key",
            Part::Header => "header",
            Part::WholeKey => return "whole key".into(),
            Part::Timestamp => return "timestamp".into(),
            Part::Partition => return "partition".into(),
            Part::Offset => return "offset".into(),
        };
        let step = |step: &Step| match step {
            Step::Key(name) => format!(".{name}"),
            Step::Index(index) => format!("[{index}]"),
        };
        format!("{part}.{}{}", self.field, self.steps.iter().map(step).collect::<String>())
    }

    /// The last name in its path.
    pub(crate) fn last_field(&self) -> &str {
        let mut names = self.steps.iter().filter_map(|step| if let Step::Key(name) = step { Some(name) } else { None });
        names.next_back().unwrap_or(&self.field)
    }

    pub fn is_big_endian(&self) -> bool {
        self.format.as_deref() == Some(Self::BIG_ENDIAN)
    }

    /// An optional column that reads the field of the same name.
    pub fn new(name: &str, kind: ColumnType) -> Self {
        let field = name.to_owned();
        let name = name.to_owned();
        Self {
            name,
            kind,
            required: false,
            part: Default::default(),
            field,
            steps: Default::default(),
            format: None,
            notation: Default::default(),
            options: Default::default(),
        }
    }

    pub fn arrow(&self) -> Field {
        Field::new(&self.name, self.kind.arrow(), !self.required)
    }
}

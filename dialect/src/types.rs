//! SQL types. PostgreSQL's type of a value decides what an operation means, and Arrow's says only how it is held.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use brackish_schemas::{ColumnType, UTC, timestamp_type};

pub const MAX_DIGITS: u8 = 38;
/// The places of a [`Type::Numeric`], which has [`MAX_DIGITS`] before the point too.
pub const NUMERIC_PLACES: i8 = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A quoted literal, `NULL` or a parameter, which takes its type from where it stands.
    Unknown,
    Boolean,
    SmallInt,
    Int,
    /// An `integer` that is held in 64 bits, as literals are, so that `seconds * 1000000` does not overflow.
    WideInt,
    BigInt,
    /// A `numeric` that is a whole number of 64 bits, such as a sum of `BIGINT`s or a part of a date.
    Whole,
    /// A `numeric` with its precision and scale.
    Decimal(u8, i8),
    /// A `numeric` whose places differ from value to value, such as a quotient.
    Numeric,
    /// A `numeric` that is held as a float, such as a mean of integers or a square root.
    Approximate,
    Real,
    Double,
    Text,
    Json,
    /// JSON text in `jsonb`'s normal form.
    Jsonb,
    Bytes,
    Date,
    Time,
    /// A clock's reading: `timestamp without time zone`.
    Timestamp,
    /// `timestamp with time zone`, which is what a stream's `TIMESTAMP` is.
    Instant,
    /// An instant `AT TIME ZONE`. It is held as the instant, which a result shows, and acts as the local clock's reading.
    Zoned(Arc<str>, Beside),
    Interval,
    List(Box<Type>),
    Record(Vec<(String, Type)>),
    /// One that only DataFusion's functions know, such as a map.
    Other(DataType),
}

/// What a [`Type::Zoned`] is beside an instant, and for its `epoch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Beside {
    /// As in PostgreSQL.
    Clock,
    /// As a view's column, which must equal what a query of the view has shown.
    Instant,
}

impl Type {
    /// As a column of a result.
    pub fn shown(&self) -> Self {
        match self {
            Self::Zoned(zone, _) => Self::Zoned(Arc::clone(zone), Beside::Instant),
            other => other.or_text(),
        }
    }

    pub fn list(self) -> Self {
        Self::List(Box::new(self))
    }

    pub fn item(&self) -> Option<&Self> {
        if let Self::List(item) = self { Some(item) } else { None }
    }

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Unknown | Self::Text | Self::Json | Self::Jsonb => DataType::Utf8,
            Self::Boolean => DataType::Boolean,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::WideInt | Self::BigInt | Self::Whole => DataType::Int64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale),
            Self::Numeric => DataType::Decimal256(MAX_DIGITS + NUMERIC_PLACES as u8, NUMERIC_PLACES),
            Self::Real => DataType::Float32,
            Self::Approximate | Self::Double => DataType::Float64,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Instant => timestamp_type(),
            Self::Zoned(zone, _) => DataType::Timestamp(TimeUnit::Microsecond, Some(Arc::clone(zone))),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::List(item) => DataType::new_list(item.arrow(), true),
            Self::Record(fields) => {
                DataType::Struct(fields.iter().map(|(name, kind)| Field::new(name, kind.arrow(), true)).collect())
            }
            Self::Other(kind) => kind.clone(),
        }
    }

    /// The nearest type to one of Arrow's. Its [`Self::arrow`] may differ, and then the values need a cast.
    pub fn of(kind: &DataType) -> Self {
        use DataType::*;
        match kind {
            Null => Self::Unknown,
            Boolean => Self::Boolean,
            Int8 | UInt8 | Int16 => Self::SmallInt,
            UInt16 | Int32 => Self::Int,
            UInt32 | Int64 | UInt64 => Self::BigInt,
            Float16 | Float32 => Self::Real,
            Float64 => Self::Double,
            Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal128(precision, scale) if *scale >= 0 => {
                Self::Decimal(*precision, *scale)
            }
            Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Self::Numeric,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytes,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(_, None) => Self::Timestamp,
            Timestamp(_, Some(zone)) if [UTC, "+00:00"].contains(&zone.as_ref()) => Self::Instant,
            Timestamp(_, Some(zone)) => Self::Zoned(Arc::clone(zone), Beside::Instant),
            Interval(_) | Duration(_) => Self::Interval,
            List(item) | LargeList(item) | FixedSizeList(item, _) => Self::of(item.data_type()).list(),
            Struct(fields) => {
                Self::Record(fields.iter().map(|field| (field.name().clone(), Self::of(field.data_type()))).collect())
            }
            Dictionary(_, values) => Self::of(values),
            other => Self::Other(other.clone()),
        }
    }

    pub fn declared(kind: &ColumnType) -> Self {
        match kind {
            ColumnType::Json => Self::Json,
            ColumnType::List(item) => Self::declared(item).list(),
            other => Self::of(&other.arrow()),
        }
    }

    /// What it is where nothing gives it another type.
    pub fn or_text(&self) -> Self {
        match self {
            Self::Unknown => Self::Text,
            Self::List(item) => item.or_text().list(),
            other => other.clone(),
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::SmallInt | Self::Int | Self::WideInt | Self::BigInt)
    }

    /// Whether PostgreSQL calls it `numeric`.
    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Whole | Self::Decimal(..) | Self::Numeric | Self::Approximate)
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub fn is_number(&self) -> bool {
        self.is_integer() || self.is_numeric() || self.is_float()
    }

    pub fn is_json(&self) -> bool {
        matches!(self, Self::Json | Self::Jsonb)
    }

    /// Whether it is a point on the calendar.
    pub fn is_moment(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::Instant | Self::Zoned(..))
    }

    /// Whether equal values can differ in their bytes, as `1 day` and `24 hours` do.
    pub fn needs_equality_key(&self) -> bool {
        match self {
            Self::List(item) => item.needs_equality_key(),
            Self::Record(fields) => fields.iter().any(|(_, kind)| kind.needs_equality_key()),
            other => matches!(other, Self::Interval | Self::Json | Self::Jsonb),
        }
    }

    /// Whether Arrow orders it differently. In a list, for one, Arrow has nulls first.
    pub fn needs_sort_key(&self) -> bool {
        self.needs_equality_key() || matches!(self, Self::List(_) | Self::Record(_))
    }

    /// How many digits it has before the point and after it, if it is an exact number of a fixed scale.
    pub fn digits(&self) -> Option<(u8, u8)> {
        match self {
            Self::SmallInt => Some((5, 0)),
            Self::Int => Some((10, 0)),
            Self::WideInt | Self::BigInt | Self::Whole => Some((19, 0)),
            Self::Decimal(precision, scale) => Some((precision.saturating_sub(*scale as u8), *scale as u8)),
            _ => None,
        }
    }

    /// A decimal with that many digits before and after the point, or as many as are likely to be needed.
    pub fn decimal(before: u8, after: u8) -> Self {
        /// With more places, a `DECIMAL` has too few digits left for a `BIGINT`.
        const MAX_CROWDED_PLACES: u8 = 18;
        match (before + after).max(1) {
            digits if digits <= MAX_DIGITS => Self::Decimal(digits, after as i8),
            _ if after <= MAX_CROWDED_PLACES => Self::Decimal(MAX_DIGITS, after as i8),
            _ => Self::Numeric,
        }
    }

    /// The type that holds the values of both, as for `CASE` and `UNION`.
    pub fn common(&self, other: &Self) -> Option<Self> {
        let either = |kind: Self| (*self == kind || *other == kind).then_some(kind);
        match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => Some(known.clone()),
            _ if self == other => Some(self.clone()),
            _ if self.is_number() && other.is_number() => Some(self.common_number(other)),
            _ if self.is_moment() && other.is_moment() => either(Self::Instant).or(Some(Self::Timestamp)),
            _ if self.is_json() && other.is_json() => Some(Self::Jsonb),
            (Self::Text, json) | (json, Self::Text) if json.is_json() => Some(Self::Text),
            (Self::List(left), Self::List(right)) => left.common(right).map(Self::list),
            (Self::Record(left), Self::Record(right)) if left.len() == right.len() => {
                let fields = left.iter().zip(right).map(|((name, a), (_, b))| Some((name.clone(), a.common(b)?)));
                fields.collect::<Option<_>>().map(Self::Record)
            }
            _ => None,
        }
    }

    fn common_number(&self, other: &Self) -> Self {
        let first_of = |kinds: &[Self]| kinds.iter().find(|kind| self == *kind || other == *kind).cloned();
        let is_whole = |kind: &Self| kind.is_integer() || *kind == Self::Whole;
        match (self.digits(), other.digits()) {
            _ if is_whole(self) && is_whole(other) => {
                first_of(&[Self::Whole, Self::BigInt, Self::WideInt]).unwrap_or(Self::Int)
            }
            (Some(left), Some(right)) => match (left.0.max(right.0), left.1.max(right.1)) {
                (before, after) if before + after <= MAX_DIGITS => Self::decimal(before, after),
                _ => Self::Numeric,
            },
            _ => first_of(&[Self::Double, Self::Real, Self::Numeric]).unwrap_or(
                match is_whole(self) || is_whole(other) {
                    true => Self::Approximate,
                    false => Self::Numeric,
                },
            ),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown | Self::Text => "TEXT",
            Self::Boolean => "BOOLEAN",
            Self::SmallInt => "SMALLINT",
            Self::Int | Self::WideInt => "INT",
            Self::BigInt => "BIGINT",
            Self::Decimal(precision, scale) => return write!(f, "DECIMAL({precision},{scale})"),
            Self::Whole | Self::Numeric | Self::Approximate => "NUMERIC",
            Self::Real => "REAL",
            Self::Double => "DOUBLE",
            Self::Json => "JSON",
            Self::Jsonb => "JSONB",
            Self::Bytes => "BYTEA",
            Self::Date => "DATE",
            Self::Time => "TIME",
            Self::Timestamp | Self::Instant | Self::Zoned(..) => "TIMESTAMP",
            Self::Interval => "INTERVAL",
            Self::List(item) => return write!(f, "{item}[]"),
            Self::Record(_) => "RECORD",
            Self::Other(DataType::Map(..)) => "MAP",
            Self::Other(_) => "a type that SQL has no name for",
        })
    }
}

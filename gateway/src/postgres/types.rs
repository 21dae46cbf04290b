//! PostgreSQL's types, and which of them stands for each of Arrow's.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use brackish_schemas::timestamp_type;

/// PostgreSQL counts from the year 2000.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Bool,
    Bytea,
    Int2,
    Int4,
    Int8,
    Text,
    Float4,
    Float8,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Numeric,
}

/// A row of `pg_type`.
pub struct Known {
    pub base: Base,
    pub oid: u32,
    pub array_oid: u32,
    pub name: &'static str,
    pub sql: &'static str,
    pub length: i16,
}

impl Known {
    pub fn named(name: &str) -> Option<&'static Self> {
        KNOWN.iter().find(|known| [known.name, known.sql].iter().any(|own| own.eq_ignore_ascii_case(name)))
    }
}

const fn known(base: Base, [oid, array_oid]: [u32; 2], name: &'static str, sql: &'static str, length: i16) -> Known {
    Known { base, oid, array_oid, name, sql, length }
}

/// In the order of [`Base`]. Those after it are only taken as parameters.
pub const KNOWN: [Known; 19] = [
    known(Base::Bool, [16, 1000], "bool", "boolean", 1),
    known(Base::Bytea, [17, 1001], "bytea", "bytea", -1),
    known(Base::Int2, [21, 1005], "int2", "smallint", 2),
    known(Base::Int4, [23, 1007], "int4", "integer", 4),
    known(Base::Int8, [20, 1016], "int8", "bigint", 8),
    known(Base::Text, [25, 1009], "text", "text", -1),
    known(Base::Float4, [700, 1021], "float4", "real", 4),
    known(Base::Float8, [701, 1022], "float8", "double precision", 8),
    known(Base::Date, [1082, 1182], "date", "date", 4),
    known(Base::Time, [1083, 1183], "time", "time without time zone", 8),
    known(Base::Timestamp, [1114, 1115], "timestamp", "timestamp without time zone", 8),
    known(Base::Timestamptz, [1184, 1185], "timestamptz", "timestamp with time zone", 8),
    known(Base::Interval, [1186, 1187], "interval", "interval", 16),
    known(Base::Numeric, [1700, 1231], "numeric", "numeric", -1),
    known(Base::Text, [1043, 1015], "varchar", "character varying", -1),
    known(Base::Text, [1042, 1014], "bpchar", "character", -1),
    known(Base::Text, [19, 1003], "name", "name", 64),
    known(Base::Text, [114, 199], "json", "json", -1),
    known(Base::Int8, [26, 1028], "oid", "oid", 4),
];

#[derive(Clone, Copy)]
pub struct Type {
    pub base: Base,
    pub is_array: bool,
    /// A numeric's precision and scale, or -1.
    pub modifier: i32,
}

impl Type {
    pub const TEXT: Self = Self::plain(Base::Text);

    pub const fn plain(base: Base) -> Self {
        Self { base, is_array: false, modifier: -1 }
    }

    /// What PostgreSQL has no type for is text, and JSON if it is nested.
    pub fn of(kind: &DataType) -> Self {
        use DataType::*;
        Self::plain(match kind {
            Boolean => Base::Bool,
            Int8 | UInt8 | Int16 => Base::Int2,
            UInt16 | Int32 => Base::Int4,
            UInt32 | Int64 | UInt64 => Base::Int8,
            Float16 | Float32 => Base::Float4,
            Float64 => Base::Float8,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Base::Bytea,
            Date32 | Date64 => Base::Date,
            Time32(_) | Time64(_) => Base::Time,
            Timestamp(..) => Base::Timestamptz,
            Interval(_) | Duration(_) => Base::Interval,
            Decimal256(..) => Base::Numeric,
            Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) => {
                let modifier = (i32::from(*digits) << 16 | i32::from(*scale).max(0)) + 4;
                return Self { modifier, ..Self::plain(Base::Numeric) };
            }
            Dictionary(_, values) => return Self::of(values),
            List(item) | LargeList(item) | FixedSizeList(item, _) if !item.data_type().is_nested() => {
                return Self { is_array: true, ..Self::of(item.data_type()) };
            }
            _ => Base::Text,
        })
    }

    pub fn numbered(oid: u32) -> Option<Self> {
        let known = KNOWN.iter().find(|known| [known.oid, known.array_oid].contains(&oid))?;
        Some(Self { is_array: oid == known.array_oid, ..Self::plain(known.base) })
    }

    pub fn known(self) -> &'static Known {
        &KNOWN[self.base as usize]
    }

    pub fn oid(self) -> u32 {
        if self.is_array { self.known().array_oid } else { self.known().oid }
    }

    pub fn length(self) -> i16 {
        if self.is_array { -1 } else { self.known().length }
    }

    pub fn digits(self) -> Option<(i32, i32)> {
        (self.base == Base::Numeric && self.modifier >= 4)
            .then(|| ((self.modifier - 4) >> 16, (self.modifier - 4) & 0xffff))
    }

    pub fn sql(self) -> String {
        let digits = self.digits().map(|(digits, scale)| format!("({digits},{scale})")).unwrap_or_default();
        format!("{}{digits}{}", self.known().sql, if self.is_array { "[]" } else { "" })
    }
}

impl Base {
    /// The form in which its values are read and written. A numeric is its digits.
    pub fn arrow(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Bytea => DataType::Binary,
            Self::Int2 | Self::Int4 | Self::Int8 => DataType::Int64,
            Self::Text | Self::Numeric => DataType::Utf8,
            Self::Float4 => DataType::Float32,
            Self::Float8 => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamptz => timestamp_type(),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }
}

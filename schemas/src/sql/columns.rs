//! The column lists of streams and tables.

use chrono::format::StrftimeItems;
use sqlparser::ast::{ArrayElemTypeDef, DataType, ExactNumberInfo};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Span;

use super::cursor::Cursor;
use super::options::Options;
use crate::{Column, ColumnType, Mistake, Mistakes, Notation, Origin, Part, PrimaryKey, Step, did_you_mean};

pub const MAX_COLUMNS: usize = 2_000;
const MAX_LIST_DEPTH: usize = 8;
/// The columns that Brackish adds to `events`.
const RESERVED: [&str; 7] = ["_epoch", "_partition", "_offset", "_offset_item", "_timestamp", "_hour", "_day"];
const OPTIONS: [&str; 6] = ["from", "path", "format", "decimal_separator", "thousands_separator", "currency"];
const TYPES: [&str; 9] = ["TEXT", "BOOLEAN", "INT", "BIGINT", "DOUBLE", "DECIMAL", "TIMESTAMP", "DATE", "JSON"];

/// What stands between the brackets.
pub struct Declared {
    pub columns: Vec<Column>,
    /// The names in each `PRIMARY KEY`, and where that stands.
    pub primary_keys: Vec<(Vec<String>, Span)>,
}

pub fn parse(cursor: &mut Cursor, mistakes: &mut Mistakes) -> Result<Declared, Mistake> {
    let mut declared = Declared { columns: Vec::new(), primary_keys: Vec::new() };
    let mut names: Vec<String> = Vec::new();
    cursor.list(|cursor| {
        if let Some(span) = primary_key(cursor) {
            let names = cursor.list(|cursor| Ok(cursor.name("a column's name")?.0))?;
            declared.primary_keys.push((names, span));
            return Ok(());
        }
        let (name, span) = cursor.name("a column's name")?;
        // Delta Lake, which stores the events, compares column names whatever their case.
        let folded = name.to_lowercase();
        if names.len() == MAX_COLUMNS {
            return Err(cursor.origin.mistake(span, format!("more than the limit of {MAX_COLUMNS} columns")));
        } else if names.contains(&folded) {
            mistakes.0.push(cursor.origin.mistake(span, format!("the column `{name}` is declared twice")));
        } else if name.is_empty() || RESERVED.contains(&folded.as_str()) {
            mistakes.0.push(cursor.origin.mistake(span, reserved(&name)));
        }
        names.push(folded);
        let (column, key) = column(cursor, &name, mistakes)?;
        declared.columns.push(column);
        declared.primary_keys.extend(key.map(|span| (vec![name], span)));
        Ok(())
    })?;
    Ok(declared)
}

/// Whether a keyed stream has a column of its own by that name.
pub fn is_reserved(name: &str) -> bool {
    RESERVED.iter().chain(&PrimaryKey::ADDED_COLUMNS).any(|reserved| reserved.eq_ignore_ascii_case(name))
}

pub fn reserved(name: &str) -> String {
    format!("the name `{name}` is reserved; choose another and add OPTIONS (path = '…')")
}

/// The index of the column that an option names.
pub fn find(columns: &[Column], name: &str) -> Result<usize, String> {
    let name = name.trim().trim_matches('"');
    let found = columns.iter().position(|column| column.name.to_lowercase() == name.to_lowercase());
    found.ok_or_else(|| format!("no column `{name}`{}", did_you_mean(name, columns.iter().map(|c| c.name.as_str()))))
}

/// Takes the two words if they are next, with any `CONSTRAINT name` before them, and says where they were.
fn primary_key(cursor: &mut Cursor) -> Option<Span> {
    let span = cursor.here();
    let named = cursor.parser.maybe_parse(|parser| {
        if parser.parse_keyword(Keyword::CONSTRAINT) {
            parser.advance_token();
        }
        parser.expect_keywords(&[Keyword::PRIMARY, Keyword::KEY])
    });
    named.ok().flatten().map(|()| span)
}

/// Takes `NOT NULL` and `PRIMARY KEY`, in either order. Returns where the second was.
fn constraints(cursor: &mut Cursor, column: &mut Column) -> Result<Option<Span>, Mistake> {
    let key = primary_key(cursor);
    column.required |= not_null(cursor)?;
    Ok(key.or_else(|| primary_key(cursor)))
}

/// With the place of its own `PRIMARY KEY`.
fn column(cursor: &mut Cursor, name: &str, mistakes: &mut Mistakes) -> Result<(Column, Option<Span>), Mistake> {
    let span = cursor.here();
    let written = cursor.parser.parse_data_type().map_err(|error| cursor.explain(error))?;
    let kind = mistakes.note(column_type(&written, 0).map_err(|cause| cursor.origin.mistake(span, cause)));
    let mut column = Column::new(name, kind.unwrap_or(ColumnType::Text));
    let key = constraints(cursor, &mut column)?;
    let options = Options::parse(cursor, "OPTIONS", &OPTIONS, mistakes)?;
    let key = constraints(cursor, &mut column)?.or(key);

    let origin = &cursor.origin;
    column.part = options.read("from", origin, mistakes, |name| part(name, &column.kind)).unwrap_or_default();
    options.read("path", origin, mistakes, |text| {
        match column.part {
            Part::Key if text == "$" => column.part = Part::WholeKey,
            Part::Value | Part::Key | Part::Header => (column.field, column.steps) = path(text)?,
            _ => return Err("only a value, a key and a header have one".into()),
        }
        Ok(())
    });
    let leaf = column.kind.leaf().clone();
    column.format = options.read("format", origin, mistakes, |format| {
        if format == Column::BIG_ENDIAN {
            let is_integer = matches!(column.kind, ColumnType::Int | ColumnType::BigInt);
            let is_binary = is_integer && matches!(column.part, Part::Key | Part::WholeKey | Part::Header);
            return is_binary.then(|| format.to_owned()).ok_or("it is for an INT or BIGINT from a key or a header".into());
        } else if format == Column::BASE64 {
            return matches!(leaf, ColumnType::Decimal { .. }).then(|| format.to_owned()).ok_or("it is for a DECIMAL".into());
        } else if column.part == Part::Timestamp {
            return Err("a record's own timestamp has none".into());
        } else if !matches!(leaf, ColumnType::Timestamp | ColumnType::Date) {
            return Err("only TIMESTAMP and DATE columns have a format".into());
        }
        StrftimeItems::new(format).parse().map_err(|_| "this is not a strftime pattern, such as '%d/%m/%Y %H:%M'")?;
        if format.replace("%%", "").contains("%Z") {
            return Err("%Z would skip a zone's name, which can mean several zones; write the name itself, as in '%H:%M EST', and give the stream a `time_zone`".into());
        }
        Ok(format.to_owned())
    });
    column.notation = notation(&options, &leaf, origin, mistakes);
    column.options = options.pairs().collect();
    Ok((column, key))
}

fn part(name: &str, kind: &ColumnType) -> Result<Part, String> {
    match (name, kind) {
        ("value", _) => Ok(Part::Value),
        ("key", _) => Ok(Part::Key),
        ("header", _) => Ok(Part::Header),
        ("timestamp", ColumnType::Timestamp | ColumnType::BigInt) => Ok(Part::Timestamp),
        ("partition", ColumnType::Int | ColumnType::BigInt) => Ok(Part::Partition),
        ("offset", ColumnType::Int | ColumnType::BigInt) => Ok(Part::Offset),
        ("timestamp", _) => Err("declare the column as TIMESTAMP, or as BIGINT for milliseconds".into()),
        ("partition" | "offset", _) => Err("declare the column as BIGINT or INT".into()),
        _ => Err("the choices are 'value', 'key', 'header', 'timestamp', 'partition' and 'offset'".into()),
    }
}

fn notation(options: &Options, kind: &ColumnType, origin: &Origin, mistakes: &mut Mistakes) -> Notation {
    let has_decimals = matches!(kind, ColumnType::Double | ColumnType::Decimal { .. });
    let is_number = has_decimals || matches!(kind, ColumnType::Int | ColumnType::BigInt);
    let decimal = options.read("decimal_separator", origin, mistakes, |separator| match separator.parse() {
        Ok(mark @ (',' | '.')) if has_decimals => Ok(mark),
        Ok(',' | '.') => Err("only DOUBLE and DECIMAL columns have a decimal separator".into()),
        _ => Err("the choices are '.' and ','".into()),
    });
    let thousands = options.read("thousands_separator", origin, mistakes, |separator| match separator.parse() {
        _ if !is_number => Err("only numbers have a thousands separator".into()),
        Ok(mark) if decimal == Some(mark) => Err("it is the decimal separator too".into()),
        Ok(mark @ (',' | '.' | ' ' | '\'')) => Ok(mark),
        _ => Err("the choices are a comma, a point, a space and an apostrophe".into()),
    });
    let currency = options.read("currency", origin, mistakes, |symbol| {
        if !is_number {
            return Err("only numbers have a currency".into());
        } else if symbol.trim().is_empty() || symbol.contains(|ch: char| ch.is_ascii_digit() || ch == '-') {
            return Err("must be a sign or a code, such as '$' or 'EUR'".into());
        }
        Ok(symbol.trim().to_owned())
    });
    Notation { decimal_comma: decimal == Some(',') || thousands == Some('.'), thousands, currency }
}

fn not_null(cursor: &mut Cursor) -> Result<bool, Mistake> {
    match (cursor.take("NOT"), cursor.take("NULL")) {
        (true, false) => Err(cursor.expected("NULL")),
        (not, _) => Ok(not),
    }
}

fn column_type(written: &DataType, depth: usize) -> Result<ColumnType, String> {
    use DataType as Sql;
    Ok(match written {
        Sql::Text | Sql::String(None) | Sql::Varchar(_) | Sql::CharacterVarying(_) => ColumnType::Text,
        Sql::Boolean | Sql::Bool => ColumnType::Boolean,
        Sql::Int(_) | Sql::Integer(_) | Sql::Int4(_) | Sql::SmallInt(_) => ColumnType::Int,
        Sql::BigInt(_) | Sql::Int8(_) => ColumnType::BigInt,
        Sql::Double(_) | Sql::DoublePrecision | Sql::Float8 | Sql::Float(_) | Sql::Real => ColumnType::Double,
        Sql::Decimal(size) | Sql::Numeric(size) => {
            let (precision, scale) = match *size {
                ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
                ExactNumberInfo::Precision(precision) => (precision, 0),
                ExactNumberInfo::None => (0, 0),
            };
            if !(1..=38).contains(&precision) || !(0..=precision as i64).contains(&scale) {
                return Err("write DECIMAL(p,s) with p digits in all, from 1 to 38, of which s follow the point".into());
            }
            ColumnType::Decimal { precision: precision as u8, scale: scale as i8 }
        }
        Sql::Timestamp(..) => ColumnType::Timestamp,
        Sql::Date => ColumnType::Date,
        Sql::JSON | Sql::JSONB => ColumnType::Json,
        Sql::Array(_) if depth == MAX_LIST_DEPTH => {
            return Err(format!("lists are nested deeper than the limit of {MAX_LIST_DEPTH}"));
        }
        Sql::Array(ArrayElemTypeDef::SquareBracket(item, None) | ArrayElemTypeDef::AngleBracket(item)) => {
            ColumnType::List(Box::new(column_type(item, depth + 1)?))
        }
        other => return Err(format!("unknown type `{other}`{}", did_you_mean(&other.to_string(), TYPES))),
    })
}

/// Reads `a.b[0]`. A key that has a dot or a bracket in it is written `["a.b"]`.
pub fn path(text: &str) -> Result<(String, Vec<Step>), String> {
    let refusal = || format!("`{text}` is not a path such as 'a.b[0]' or '[\"key.with.dots\"]'");
    let mut rest = text.strip_prefix("$.").unwrap_or(text);
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = if let Some(quoted) = rest.strip_prefix("[\"") {
            quoted.split_once("\"]").map(|(key, after)| (Step::Key(key.to_owned()), after))
        } else if let Some(index) = rest.strip_prefix('[') {
            index.split_once(']').and_then(|(index, after)| Some((Step::Index(index.parse().ok()?), after)))
        } else {
            let key = if steps.is_empty() { rest } else { rest.strip_prefix('.').ok_or_else(refusal)? };
            let (key, after) = key.split_at(key.find(['.', '[']).unwrap_or(key.len()));
            (!key.is_empty()).then(|| (Step::Key(key.to_owned()), after))
        }
        .ok_or_else(refusal)?;
        steps.push(step);
        rest = after;
    }
    match steps.split_first() {
        Some((Step::Key(field), below)) => Ok((field.clone(), below.to_vec())),
        _ => Err(refusal()),
    }
}

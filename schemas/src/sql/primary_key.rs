//! A stream's `PRIMARY KEY`, with its options `version` and `deleted`.

use super::columns::{self, Declared};
use super::options::Options;
use crate::{Column, ColumnType, Mistakes, Origin, PrimaryKey};

/// Also makes its columns and its version required.
pub fn read(
    declared: &mut Declared,
    options: &Options,
    origin: &Origin,
    mistakes: &mut Mistakes,
) -> Option<PrimaryKey> {
    let Declared { columns, primary_keys } = declared;
    let mut refuse = |option: &str, cause: &str| options.read(option, origin, mistakes, |_| Err::<(), _>(cause.into()));
    let Some(((names, span), further)) = primary_keys.split_first() else {
        for option in ["version", "deleted"] {
            refuse(option, "needs a PRIMARY KEY among the columns, which says what row an event changes");
        }
        return None;
    };
    refuse("dedup_key", "a stream with a PRIMARY KEY has one row for each key already, so leave it out");
    for (_, span) in further {
        mistakes.0.push(origin.mistake(*span, "a stream has one key; for several columns write PRIMARY KEY (a, b)"));
    }
    for Column { name, .. } in columns.iter() {
        if PrimaryKey::ADDED_COLUMNS.contains(&name.to_lowercase().as_str()) {
            mistakes.0.push(origin.mistake(origin.find(name).unwrap_or(*span), columns::reserved(name)));
        }
    }
    let key = mistakes.note(key_columns(columns, names).map_err(|cause| origin.mistake(*span, cause)))?;
    let version = options.read("version", origin, mistakes, |name| version_column(columns, &key, name));
    key.iter().chain(&version).for_each(|column| columns[*column].required = true);
    Some(PrimaryKey { columns: key, version, deleted: options.condition("deleted", origin, mistakes) })
}

fn key_columns(columns: &[Column], names: &[String]) -> Result<Vec<usize>, String> {
    let mut key = Vec::new();
    for name in names {
        let index = columns::find(columns, name)?;
        let kind = &columns[index].kind;
        if matches!(kind, ColumnType::Double | ColumnType::Json | ColumnType::List(_)) {
            return Err(format!("`{name}` is {kind}, which cannot be in a key; declare it as TEXT, BIGINT or DECIMAL"));
        } else if key.contains(&index) {
            return Err(format!("`{name}` is in the key twice"));
        }
        key.push(index);
    }
    Ok(key)
}

fn version_column(columns: &[Column], key: &[usize], name: &str) -> Result<usize, String> {
    use ColumnType::{BigInt, Date, Decimal, Int, Timestamp};
    let index = columns::find(columns, name)?;
    match &columns[index].kind {
        _ if key.contains(&index) => Err(format!("`{name}` is in the PRIMARY KEY, so it is the same in all versions")),
        Int | BigInt | Decimal { .. } | Timestamp | Date => Ok(index),
        other => Err(format!("`{name}` is {other}, and must be INT, BIGINT, DECIMAL, TIMESTAMP or DATE")),
    }
}

//! A table as its database describes it, and the changes of its rows.

use std::collections::BTreeSet;

use brackish_error::{Result, ensure};
use brackish_schemas::decode::fold_name;
use brackish_schemas::{ColumnType, Stream};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub struct Table {
    pub schema: String,
    pub name: String,
    /// As the database's SQL names it.
    pub quoted: String,
    /// PostgreSQL's number for it.
    pub oid: u32,
    pub is_partitioned: bool,
    /// Whether the log has its changes.
    pub is_published: bool,
    pub columns: Vec<Column>,
    /// The names of the primary key's columns, in its order.
    pub key: Vec<String>,
    pub shape: Shape,
}

pub struct Column {
    pub name: String,
    /// What the database's log or catalog calls its type.
    pub native_type: String,
    /// The type for a stream to declare.
    pub kind: ColumnType,
    /// Why that type may not hold every value.
    pub doubt: Option<&'static str>,
}

impl Column {
    /// The kind and the doubt for a decimal of the database's, which may have more digits than ours.
    pub fn decimal(precision: i64, scale: i64) -> (ColumnType, Option<&'static str>) {
        if (1..=38).contains(&precision) && (0..=precision).contains(&scale) {
            return (ColumnType::Decimal { precision: precision as u8, scale: scale as i8 }, None);
        }
        let doubt = "the table allows more digits than DECIMAL has, and a row that uses them is set aside";
        (
            ColumnType::Decimal { precision: 38, scale: if (0..=20).contains(&scale) { scale as i8 } else { 20 } },
            Some(doubt),
        )
    }
}

impl Table {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn field(&self, name: &str) -> Field {
        let label = format!("{}:", serde_json::Value::from(name)).into_bytes();
        Field { label, is_key: self.key.iter().any(|key| key == name) }
    }

    /// A delete names only the table's key, so the stream must have the same one.
    pub fn check_key(&self, stream: &Stream) -> Result<()> {
        let theirs: BTreeSet<String> = self.key.iter().map(|name| fold_name(name)).collect();
        let ours = stream.routing_key().iter().map(|column| fold_name(&stream.columns[*column].field));
        ensure!(
            theirs == ours.collect(),
            Invalid,
            "the stream `{}` needs PRIMARY KEY ({}), as the table {} has",
            stream.name,
            self.key.join(", "),
            self.quoted
        );
        Ok(())
    }
}

/// What must stay as it is for the log to tell of every change to the rows. No log says that a new column's default
/// is now in each row, or that a partition has left with its rows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// The hash of each fact, such as a column's name and type.
    facts: BTreeSet<u64>,
    /// Those facts that change no row by appearing, such as an empty partition.
    #[serde(skip)]
    harmless: BTreeSet<u64>,
    /// `ALTER COLUMN … TYPE … USING` may change the values and keep the type. It shows in that both of these change,
    /// while `VACUUM FULL` changes only the first, and `SET DEFAULT` only the second.
    pub file: u32,
    pub column_versions: u64,
}

impl Shape {
    pub fn add(&mut self, fact: &str, is_harmless: bool) {
        let hash = xxh3_64(fact.as_bytes());
        self.facts.insert(hash);
        self.harmless.extend(is_harmless.then_some(hash));
    }

    /// The fact that the table has this partition.
    pub fn partition(oid: u32) -> String {
        format!("partition {oid}")
    }

    pub fn has(&self, fact: &str) -> bool {
        self.facts.contains(&xxh3_64(fact.as_bytes()))
    }

    /// In all that is stored of them.
    pub fn is_same(&self, other: &Self) -> bool {
        self.facts == other.facts && self.file == other.file && self.column_versions == other.column_versions
    }

    /// Whether the rows that were copied under `earlier` are still right, once the log's changes are applied.
    pub fn continues(&self, earlier: &Self) -> bool {
        let is_rewritten = self.file != earlier.file && self.column_versions != earlier.column_versions;
        !is_rewritten
            && earlier.facts.is_subset(&self.facts)
            && self.facts.difference(&earlier.facts).all(|fact| self.harmless.contains(fact))
    }
}

#[derive(Clone)]
pub enum Change {
    Upsert(Row),
    /// With the key, as a JSON object.
    Delete(Vec<u8>),
    /// An upsert for which some values must be read from the table.
    Partial(Box<Partial>),
    Truncate,
    /// Rows may have changed in a way that the log does not spell out.
    Unlogged,
}

#[derive(Clone)]
pub struct Partial {
    pub row: Row,
    pub lacking: Vec<String>,
    /// The key's values, as the database spells them.
    pub key: Vec<String>,
    pub transaction: u32,
}

impl Change {
    /// Its size in memory, near enough.
    pub fn bytes(&self) -> usize {
        128 + match self {
            Self::Upsert(row) => row.bytes(),
            Self::Partial(partial) => 2 * partial.row.bytes(),
            Self::Delete(key) => key.len(),
            Self::Truncate | Self::Unlogged => 0,
        }
    }
}

/// A column's place in a [`Row`].
pub struct Field {
    /// Its name in JSON, and the colon.
    label: Vec<u8>,
    pub is_key: bool,
}

/// A row and its key, each as a JSON object.
#[derive(Clone)]
pub struct Row {
    pub json: Vec<u8>,
    pub key: Vec<u8>,
}

impl Row {
    pub fn with_capacity(bytes: usize) -> Self {
        let empty = |bytes| {
            let mut object = Vec::with_capacity(bytes);
            object.extend(b"{}");
            object
        };
        Self { json: empty(bytes), key: empty(32) }
    }

    pub fn add(&mut self, field: &Field, write_value: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        reopen(&mut self.json);
        let start = self.json.len();
        self.json.extend(&field.label);
        write_value(&mut self.json)?;
        self.json.push(b'}');
        if field.is_key {
            reopen(&mut self.key);
            self.key.extend(&self.json[start..]);
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.json.len() + self.key.len()
    }
}

/// Readies an object for one more member.
fn reopen(object: &mut Vec<u8>) {
    object.pop();
    object.extend((object.len() > 1).then_some(b','));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(facts: &[(&str, bool)], file: u32, column_versions: u64) -> Shape {
        let mut shape = Shape { file, column_versions, ..Shape::default() };
        facts.iter().for_each(|(fact, is_harmless)| shape.add(fact, *is_harmless));
        shape
    }

    #[test]
    fn a_harmless_fact_may_come_and_no_fact_may_go() {
        let before = shape(&[("id", false), ("march", true)], 1, 1);
        assert!(shape(&[("id", false), ("march", false), ("april", true)], 1, 1).continues(&before));
        assert!(!shape(&[("id", false), ("march", true), ("april", false)], 1, 1).continues(&before));
        assert!(!shape(&[("id", false)], 1, 1).continues(&before));
    }

    #[test]
    fn only_a_new_file_together_with_changed_columns_is_a_rewrite() {
        let before = shape(&[], 1, 1);
        assert!(shape(&[], 2, 1).continues(&before) && shape(&[], 1, 2).continues(&before));
        assert!(!shape(&[], 2, 2).continues(&before));
    }
}

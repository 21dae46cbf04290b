//! Finding a table's header and separator, guided by the declared columns.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use brackish_schemas::decode::{FieldNames, NAME_THE_ENCODING};

use super::csv::Rows;

const SEPARATORS: [u8; 4] = *b",\t;|";
/// The header is looked for in this many rows.
const SAMPLE_ROWS: usize = 100;

pub struct Header {
    pub separator: u8,
    pub line: u64,
    pub raw: Vec<u8>,
    /// What goes before each cell in a record, such as `,"name":`.
    pub keys: Vec<Vec<u8>>,
    /// How many cells a row needs. Unnamed ones at the end may be left out.
    pub named: usize,
    /// Each separator is followed by a space, which is then no part of the cell.
    pub is_padded: bool,
}

struct Candidate {
    separator: u8,
    line: u64,
    raw: Vec<u8>,
    cells: Vec<String>,
}

pub fn not_utf8() -> String {
    format!("the text is not UTF-8; {NAME_THE_ENCODING}")
}

/// After a space, the parser does not take a quote for one.
pub fn unquoted(cell: &[u8]) -> &[u8] {
    cell.strip_prefix(b"\"").and_then(|cell| cell.strip_suffix(b"\"")).unwrap_or(cell)
}

fn name(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
}

/// The row that names the most declared columns, so that a title which happens to name one is not taken for the
/// header. With nothing declared, it is the first row of the commonest width. `None` if the text is blank.
pub fn find(sample: &[u8], preferred: u8, declared: &FieldNames) -> Result<Option<Header>> {
    let mut candidates = Vec::new();
    for separator in [preferred].into_iter().chain(SEPARATORS.into_iter().filter(|other| *other != preferred)) {
        let (mut rows, before) = (Rows::new(sample, separator), candidates.len());
        while candidates.len() - before < SAMPLE_ROWS && rows.next_leniently()? {
            if !rows.is_blank() {
                let cells = rows.cells().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect();
                candidates.push(Candidate { separator, line: rows.line, raw: rows.raw.clone(), cells });
            }
        }
    }
    let Some(first) = candidates.first() else { return Ok(None) };
    let score = |row: &Candidate| {
        if declared.all().is_empty() {
            let alike = candidates
                .iter()
                .filter(|other| other.separator == row.separator && other.cells.len() == row.cells.len());
            let is_filled = 2 * row.cells.iter().filter(|cell| !name(cell).is_empty()).count() > row.cells.len();
            let alike = alike.count();
            return if row.cells.len() > 1 && is_filled && alike > 1 { 1 + alike * row.cells.len() } else { 1 };
        }
        row.cells.iter().filter_map(|cell| Some(declared.find(name(cell))?.0)).collect::<HashSet<_>>().len()
    };
    // Among equals, a title has fewer cells than the header, and a row of data comes after it.
    let width = |row: &Candidate| if declared.all().is_empty() { 0 } else { row.cells.len() };
    let best = candidates.iter().min_by_key(|row| Reverse((score(row), width(row)))).unwrap_or(first);
    if score(best) == 0 {
        ensure!(!sample.contains(&0), not_utf8());
        let shown: String = String::from_utf8_lossy(&first.raw).chars().take(120).collect();
        bail!(
            "no header: none of the first rows names a declared column ({}). Line {} is {shown:?}",
            declared.all().join(", "),
            first.line
        );
    }
    ensure!(std::str::from_utf8(&best.raw).is_ok(), "line {}: {}", best.line, not_utf8());
    header(best, declared).map(Some)
}

fn header(row: &Candidate, declared: &FieldNames) -> Result<Header> {
    let (mut taken, mut keys) = (HashSet::new(), Vec::new());
    for (number, cell) in (1..).zip(&row.cells) {
        let mut key = name(cell).to_owned();
        if key.is_empty() || taken.contains(&key) {
            ensure!(
                declared.find(&key).is_none(),
                "line {}: the header has `{key}` twice, so which is meant is unclear",
                row.line
            );
            key = format!("{}_{number}", if key.is_empty() { "column" } else { &key });
        }
        keys.push(format!("{}{}:", if number == 1 { '{' } else { ',' }, serde_json::to_string(&key)?).into_bytes());
        taken.insert(key);
    }
    let named = row.cells.iter().rposition(|cell| !name(cell).is_empty()).map_or(0, |last| last + 1);
    // A header that is padded on both sides is only that, and says nothing about the rows.
    let is_padded =
        named > 1 && !row.cells[0].starts_with(' ') && row.cells[1..named].iter().all(|cell| cell.starts_with(' '));
    Ok(Header { separator: row.separator, line: row.line, raw: row.raw.clone(), keys, named, is_padded })
}

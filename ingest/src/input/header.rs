//! Finding a table's header and separator, guided by the declared columns.

use std::cmp::Reverse;
use std::collections::HashSet;

use brackish_error::{Result, bail, ensure};
use brackish_schemas::decode::{FieldNames, NAME_THE_ENCODING};

use super::csv::CsvRows;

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

/// The first rows, as each separator divides them.
fn candidates(sample: &[u8], preferred: u8) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for separator in [preferred].into_iter().chain(SEPARATORS.into_iter().filter(|other| *other != preferred)) {
        let mut rows = CsvRows::new(sample, separator);
        let before = candidates.len();
        while candidates.len() - before < SAMPLE_ROWS && rows.next_leniently()? {
            if !rows.is_blank() {
                let cells = rows.cells().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect();
                candidates.push(Candidate { separator, line: rows.line, raw: rows.raw.clone(), cells });
            }
        }
    }
    Ok(candidates)
}

/// How many cells of the sample lie under this row. Some banks end each row of data with a separator, and not the header.
fn regularity(row: &Candidate, candidates: &[Candidate]) -> usize {
    let width = row.cells.len();
    let unpadded = |row: &Candidate| row.cells.len() - usize::from(row.cells.ends_with(&[String::new()]));
    let is_alike = |other: &&Candidate| other.cells.len() == width || unpadded(other) == width;
    candidates.iter().filter(|other| other.separator == row.separator).filter(is_alike).count() * unpadded(row)
}

/// For a table that has no header: the declared fields in their order, or else `column_1` and so on.
pub fn make_up(sample: &[u8], preferred: u8, declared: &FieldNames) -> Result<Option<Header>> {
    let candidates = candidates(sample, preferred)?;
    let width = declared.all().len();
    let score =
        |row: &&Candidate| Reverse((row.cells.len() == width, row.cells.len() > 1, regularity(row, &candidates)));
    let Some(typical) = candidates.iter().min_by_key(score) else { return Ok(None) };
    let cells = if width == 0 { vec![String::new(); typical.cells.len()] } else { declared.all().to_vec() };
    let raw = cells.join(&char::from(typical.separator).to_string()).into_bytes();
    let made = header(&Candidate { separator: typical.separator, line: 0, raw, cells }, declared)?;
    Ok(Some(Header { named: made.keys.len(), ..made }))
}

/// The row that names the most declared columns, so that a title which happens to name one is not taken for the
/// header. With nothing declared, it is the first row of the commonest width. `None` if the text is blank.
pub fn find(sample: &[u8], preferred: u8, declared: &FieldNames) -> Result<Option<Header>> {
    let candidates = candidates(sample, preferred)?;
    let Some(first) = candidates.first() else { return Ok(None) };
    let score = |row: &Candidate| {
        if declared.all().is_empty() {
            let is_filled = 2 * row.cells.iter().filter(|cell| !name(cell).is_empty()).count() > row.cells.len();
            let width = row.cells.len();
            let regularity = regularity(row, &candidates);
            return if width > 1 && is_filled && regularity > width { 1 + regularity } else { 1 };
        }
        row.cells.iter().filter_map(|cell| Some(declared.find(name(cell))?.0)).collect::<HashSet<_>>().len()
    };
    // Among equals, a title has fewer cells than the header, and a row of data comes after it.
    let width = |row: &Candidate| if declared.all().is_empty() { 0 } else { row.cells.len() };
    let best = candidates.iter().min_by_key(|row| Reverse((score(row), width(row)))).unwrap_or(first);
    if score(best) == 0 {
        ensure!(!sample.contains(&0), Invalid, "{}", not_utf8());
        let shown: String = String::from_utf8_lossy(&first.raw).chars().take(120).collect();
        bail!(
            Invalid,
            "no header: none of the first rows names a declared column ({}). Line {} is {shown:?}. If the cells \
             are in the declared order, use --no-header or ?header=false",
            declared.all().join(", "),
            first.line
        );
    }
    ensure!(std::str::from_utf8(&best.raw).is_ok(), Invalid, "line {}: {}", best.line, not_utf8());
    header(best, declared).map(Some)
}

fn header(row: &Candidate, declared: &FieldNames) -> Result<Header> {
    let mut taken = HashSet::new();
    let mut keys = Vec::new();
    for (number, cell) in (1..).zip(&row.cells) {
        let mut key = name(cell).to_owned();
        if key.is_empty() || taken.contains(&key) {
            let numbered = format!("{}_{number}", if key.is_empty() { "column" } else { &key });
            ensure!(
                declared.find(&key).is_none() || declared.find(&numbered).is_some(),
                Invalid,
                "line {}: the header has `{key}` twice, so which is meant is unclear. To read both, also declare `{numbered}`",
                row.line
            );
            key = numbered;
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

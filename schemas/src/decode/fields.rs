//! Finding declared fields in a JSON object.

use jiter::{Jiter, JiterError, JiterErrorType};

use super::{quote, words};

/// A name as it is compared: `Dep Delay`, ` dep-delay ` and `DEP_DELAY` are all `dep_delay`.
pub fn fold_name(name: &str) -> String {
    name.trim().to_lowercase().replace(|ch: char| ch == '-' || ch.is_whitespace(), "_")
}

/// The top-level fields that some columns read.
#[derive(Default)]
pub struct FieldNames {
    written: Vec<String>,
    folded: Vec<String>,
}

impl FieldNames {
    pub(super) fn add(&mut self, name: &str) -> usize {
        self.written.iter().position(|known| known == name).unwrap_or_else(|| {
            self.written.push(name.to_owned());
            self.folded.push(fold_name(name));
            self.written.len() - 1
        })
    }

    /// The index of the field that `name` stands for, and whether it is spelled exactly so.
    pub fn find(&self, name: &str) -> Option<(usize, bool)> {
        if let Some(slot) = self.written.iter().position(|known| known == name) {
            return Some((slot, true));
        }
        let folded = fold_name(name);
        self.folded.iter().position(|known| *known == folded).map(|slot| (slot, false))
    }

    pub fn all(&self) -> &[String] {
        &self.written
    }
}

/// Where a field's values are collected.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Texts(usize),
    /// For a field that is read by one integer column, which holds magnitudes up to `largest`.
    Integers {
        index: usize,
        largest: u64,
    },
}

/// A field's values over a batch.
pub(super) enum Found<'a> {
    /// Each row's JSON text, which is empty if the record lacks the field.
    Texts(&'a [&'a str]),
    /// The integers that were spelled plainly, and [`NOT_PLAIN`] in the other rows. Then the texts of those rows.
    Integers(&'a [i64], &'a [(usize, &'a str)]),
}

pub(super) const NOT_PLAIN: i64 = i64::MIN;

/// Collects each field's values over a batch of records.
pub(super) struct Finder<'a> {
    names: &'a FieldNames,
    /// One for each name.
    lanes: &'a [Lane],
    table: Table<'a>,
    /// The previous record's keys in order. Neighbours nearly always share them, which saves the look-up.
    shape: Vec<(String, Option<(usize, bool)>)>,
    /// The last record that was parsed in full, as the text before each value and the lane that took the value, and
    /// then the text after them all. A record with the same text around its values needs only those checked.
    template: Vec<(&'a [u8], Option<Lane>)>,
    ending: Option<&'a [u8]>,
    /// For each name, what that record gave it.
    given: Vec<Option<Given<'a>>>,
    has_any: bool,
}

#[derive(Clone, Copy)]
struct Given<'a> {
    text: &'a str,
    ordinal: usize,
    is_exact: bool,
}

/// Lane by lane, then row by row.
struct Table<'a> {
    rows: usize,
    /// An odd number of cache lines, or one row's cells would all compete for one set of the processor's cache.
    stride: usize,
    texts: Vec<&'a str>,
    integers: Vec<i64>,
    not_plain: Vec<Vec<(usize, &'a str)>>,
}

impl<'a> Table<'a> {
    #[inline]
    fn set_text(&mut self, lane: Lane, row: usize, text: &'a str) {
        match lane {
            Lane::Texts(index) => self.texts[index * self.stride + row] = text,
            Lane::Integers { index, .. } => self.not_plain[index].push((row, text)),
        }
    }

    fn clear(&mut self, row: usize) {
        self.texts.iter_mut().skip(row).step_by(self.stride).for_each(|text| *text = "");
        self.integers.iter_mut().skip(row).step_by(self.stride).for_each(|integer| *integer = NOT_PLAIN);
        self.not_plain.iter_mut().for_each(|texts| _ = texts.pop_if(|(last, _)| *last == row));
    }
}

enum Refusal {
    Json(JiterError),
    Twice(usize),
}

impl From<JiterError> for Refusal {
    fn from(error: JiterError) -> Self {
        Self::Json(error)
    }
}

impl<'a> Finder<'a> {
    pub fn new(names: &'a FieldNames, lanes: &'a [Lane], rows: usize) -> Self {
        let texts = lanes.iter().filter(|lane| matches!(lane, Lane::Texts(_))).count();
        let integers = lanes.len() - texts;
        let stride = rows.next_multiple_of(16) + 8;
        let table = Table {
            rows,
            stride,
            texts: vec![""; texts * stride],
            integers: vec![NOT_PLAIN; integers * stride],
            not_plain: vec![Vec::new(); integers],
        };
        let given = vec![None; lanes.len()];
        Self { names, lanes, table, shape: Vec::new(), template: Vec::new(), ending: None, given, has_any: false }
    }

    pub fn found(&self, slot: usize) -> Found<'_> {
        let Table { rows, stride, texts, integers, not_plain } = &self.table;
        match self.lanes[slot] {
            Lane::Texts(index) => Found::Texts(&texts[index * stride..][..*rows]),
            Lane::Integers { index, .. } => Found::Integers(&integers[index * stride..][..*rows], &not_plain[index]),
        }
    }

    /// Returns whether the record has any of the fields.
    pub fn scan(&mut self, row: usize, bytes: &'a [u8]) -> Result<bool, String> {
        let text = std::str::from_utf8(bytes).map_err(|error| {
            let byte = bytes[error.valid_up_to()];
            format!("the text is not UTF-8 (it has the byte 0x{byte:02X}); {}", super::NAME_THE_ENCODING)
        })?;
        if self.scan_by_template(row, text).is_some() {
            return Ok(self.has_any);
        }
        self.table.clear(row);
        self.scan_object(row, text).map(|()| self.has_any).map_err(|refusal| match refusal {
            Refusal::Twice(slot) => format!("two fields could be `{}`", self.names.written[slot]),
            Refusal::Json(JiterError { error_type: JiterErrorType::WrongType { .. }, .. }) => {
                format!("{} is not a JSON object", quote(text))
            }
            Refusal::Json(error) => format!("not valid JSON: {} at byte {}", error.error_type, error.index),
        })
    }

    fn scan_by_template(&mut self, row: usize, text: &'a str) -> Option<()> {
        let bytes = text.as_bytes();
        let ending = self.ending?;
        let table = &mut self.table;
        let mut at = 0;
        for (before, lane) in &self.template {
            at = words::after(bytes, at, before)?;
            if let Some(Lane::Integers { index, largest }) = lane
                && let Some((integer, end)) = words::integer(bytes, at)
                && integer.unsigned_abs() <= *largest
            {
                table.integers[index * table.stride + row] = integer;
                at = end;
                continue;
            }
            let end = value_end(bytes, at)?;
            if let Some(lane) = lane {
                table.set_text(*lane, row, text.get(at..end)?);
            }
            at = end;
        }
        (words::after(bytes, at, ending)? == bytes.len()).then_some(())
    }

    #[inline(never)]
    fn scan_object(&mut self, row: usize, text: &'a str) -> Result<(), Refusal> {
        self.template.clear();
        self.given.fill(None);
        self.ending = None;
        let bytes = text.as_bytes();
        let mut jiter = Jiter::new(bytes).with_allow_inf_nan();
        let mut next = jiter.next_object()?;
        let mut ordinal = 0;
        let mut end = 0;
        while let Some(key) = next {
            if self.shape.get(ordinal).is_none_or(|(expected, _)| expected != key) {
                self.learn(ordinal, key);
            }
            let peek = jiter.peek()?;
            let start = jiter.current_index();
            jiter.known_skip(peek)?;
            self.template.push((&bytes[end..start], None));
            end = jiter.current_index();
            if let Some((slot, is_exact)) = self.shape[ordinal].1 {
                match &mut self.given[slot] {
                    Some(earlier) if !is_exact && earlier.is_exact => {}
                    Some(_) if !is_exact => return Err(Refusal::Twice(slot)),
                    given => *given = Some(Given { text: &text[start..end], ordinal, is_exact }),
                }
            }
            ordinal += 1;
            next = jiter.next_key()?;
        }
        jiter.finish()?;
        for (given, lane) in self.given.iter().zip(self.lanes) {
            if let Some(Given { text, ordinal, .. }) = given {
                self.table.set_text(*lane, row, text);
                self.template[*ordinal].1 = Some(*lane);
            }
        }
        self.ending = Some(&bytes[end..]);
        self.has_any = self.given.iter().any(Option::is_some);
        Ok(())
    }

    #[cold]
    fn learn(&mut self, ordinal: usize, key: &str) {
        let entry = (key.to_owned(), self.names.find(key));
        match self.shape.get_mut(ordinal) {
            Some(old) => *old = entry,
            None => self.shape.push(entry),
        }
    }
}

/// The end of the valid JSON value that starts at `at`. The commonest kinds are measured without a parser.
#[inline]
fn value_end(bytes: &[u8], at: usize) -> Option<usize> {
    let plain = match bytes.get(at)? {
        b'"' => words::string_end(bytes, at),
        b'n' => words::after(bytes, at, b"null"),
        byte if byte.is_ascii_whitespace() => return None,
        _ => words::integer(bytes, at).map(|(_, end)| end),
    };
    plain.or_else(|| parsed_length(&bytes[at..]).map(|length| at + length))
}

#[inline(never)]
fn parsed_length(bytes: &[u8]) -> Option<usize> {
    let mut jiter = Jiter::new(bytes).with_allow_inf_nan();
    jiter.next_skip().ok().map(|()| jiter.current_index())
}

//! Finding declared fields in a JSON object.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, Peek};

use super::quote;
use crate::Step;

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

/// Collects each field's JSON text over a batch of records. A field that a record lacks is the empty text.
pub(super) struct Finder<'a> {
    names: &'a FieldNames,
    rows: usize,
    /// Field by field, then row by row.
    texts: Vec<&'a str>,
    /// The previous record's keys in order. Neighbours nearly always share them, which saves the look-up.
    shape: Vec<(String, Option<(usize, bool)>)>,
    /// Whether the text that the current record has given each field came from an exact name.
    exact: Vec<bool>,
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
    pub fn new(names: &'a FieldNames, rows: usize) -> Self {
        let count = names.written.len();
        Self { names, rows, texts: vec![""; count * rows], shape: Vec::new(), exact: vec![false; count] }
    }

    pub fn found(&self, slot: usize) -> &[&'a str] {
        &self.texts[slot * self.rows..(slot + 1) * self.rows]
    }

    pub fn scan(&mut self, row: usize, bytes: &'a [u8]) -> Result<(), String> {
        let text = std::str::from_utf8(bytes).map_err(|error| {
            let byte = bytes[error.valid_up_to()];
            format!(
                "the text is not UTF-8 (it has the byte 0x{byte:02X}); name its encoding, as in --encoding windows-1252"
            )
        })?;
        self.scan_object(row, text).map_err(|refusal| match refusal {
            Refusal::Twice(slot) => format!("two fields could be `{}`", self.names.written[slot]),
            Refusal::Json(JiterError { error_type: JiterErrorType::WrongType { .. }, .. }) => {
                format!("{} is not a JSON object", quote(text))
            }
            Refusal::Json(error) => format!("not valid JSON: {} at byte {}", error.error_type, error.index),
        })
    }

    fn scan_object(&mut self, row: usize, text: &'a str) -> Result<(), Refusal> {
        let mut jiter = Jiter::new(text.as_bytes()).with_allow_inf_nan();
        let mut next = jiter.next_object()?;
        let mut ordinal = 0;
        while let Some(key) = next {
            if self.shape.get(ordinal).is_none_or(|(expected, _)| expected != key) {
                self.learn(ordinal, key);
            }
            let peek = jiter.peek()?;
            let start = jiter.current_index();
            jiter.known_skip(peek)?;
            if let Some((slot, exact)) = self.shape[ordinal].1 {
                let found = &mut self.texts[slot * self.rows + row];
                if found.is_empty() || exact {
                    *found = &text[start..jiter.current_index()];
                    self.exact[slot] = exact;
                } else if !self.exact[slot] {
                    return Err(Refusal::Twice(slot));
                }
            }
            ordinal += 1;
            next = jiter.next_key()?;
        }
        Ok(jiter.finish()?)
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

/// The JSON text at `steps` below `json`, or the empty text. A string that holds JSON is entered too.
pub(super) fn descend<'a>(json: &'a str, steps: &[Step]) -> Cow<'a, str> {
    let Some((step, rest)) = steps.split_first() else { return json.into() };
    if json.starts_with('"') {
        let inner = Jiter::new(json.as_bytes()).next_str().map(|inner| descend(inner.trim(), steps).into_owned());
        return inner.unwrap_or_default().into();
    }
    let child = match step {
        Step::Index(index) => items(json).ok().and_then(|items| items.get(*index).copied()),
        Step::Key(key) => member(json, key).ok().flatten(),
    };
    child.map_or("".into(), |child| descend(child, rest))
}

fn member<'a>(json: &'a str, wanted: &str) -> Result<Option<&'a str>, JiterError> {
    let mut jiter = Jiter::new(json.as_bytes()).with_allow_inf_nan();
    let mut other_case = None;
    let mut next = jiter.next_object()?;
    while let Some(key) = next {
        let (exact, similar) = (key == wanted, key.eq_ignore_ascii_case(wanted));
        let peek = jiter.peek()?;
        let value = skip(&mut jiter, peek, json)?;
        if exact {
            return Ok(Some(value));
        } else if similar {
            other_case = Some(value);
        }
        next = jiter.next_key()?;
    }
    Ok(other_case)
}

/// The JSON text of each item of an array.
pub(super) fn items(json: &str) -> Result<Vec<&str>, JiterError> {
    let mut jiter = Jiter::new(json.as_bytes()).with_allow_inf_nan();
    let mut items = Vec::new();
    let mut next = jiter.next_array()?;
    while let Some(peek) = next {
        items.push(skip(&mut jiter, peek, json)?);
        next = jiter.array_step()?;
    }
    jiter.finish()?;
    Ok(items)
}

fn skip<'a>(jiter: &mut Jiter, peek: Peek, json: &'a str) -> Result<&'a str, JiterError> {
    let start = jiter.current_index();
    jiter.known_skip(peek)?;
    Ok(&json[start..jiter.current_index()])
}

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
    /// The last record that was parsed in full, as the text before each value and the field that took the value, and
    /// then the text after them all. A record with the same text around its values needs only those checked.
    template: Vec<(&'a str, Option<usize>)>,
    ending: Option<&'a str>,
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
        let (texts, exact) = (vec![""; count * rows], vec![false; count]);
        Self { names, rows, texts, shape: Vec::new(), template: Vec::new(), ending: None, exact }
    }

    pub fn found(&self, slot: usize) -> &[&'a str] {
        &self.texts[slot * self.rows..(slot + 1) * self.rows]
    }

    pub fn scan(&mut self, row: usize, bytes: &'a [u8]) -> Result<(), String> {
        let text = std::str::from_utf8(bytes).map_err(|error| {
            let byte = bytes[error.valid_up_to()];
            format!("the text is not UTF-8 (it has the byte 0x{byte:02X}); {}", super::NAME_THE_ENCODING)
        })?;
        if self.scan_by_template(row, text).is_some() {
            return Ok(());
        }
        self.texts.iter_mut().skip(row).step_by(self.rows).for_each(|text| *text = "");
        self.scan_object(row, text).map_err(|refusal| match refusal {
            Refusal::Twice(slot) => format!("two fields could be `{}`", self.names.written[slot]),
            Refusal::Json(JiterError { error_type: JiterErrorType::WrongType { .. }, .. }) => {
                format!("{} is not a JSON object", quote(text))
            }
            Refusal::Json(error) => format!("not valid JSON: {} at byte {}", error.error_type, error.index),
        })
    }

    fn scan_by_template(&mut self, row: usize, mut rest: &'a str) -> Option<()> {
        let ending = self.ending?;
        for (before, slot) in &self.template {
            rest = rest.strip_prefix(before)?;
            let value;
            (value, rest) = rest.split_at_checked(value_length(rest.as_bytes())?)?;
            if let Some(slot) = slot {
                self.texts[slot * self.rows + row] = value;
            }
        }
        (rest == ending).then_some(())
    }

    fn scan_object(&mut self, row: usize, text: &'a str) -> Result<(), Refusal> {
        self.template.clear();
        self.ending = None;
        let mut jiter = Jiter::new(text.as_bytes()).with_allow_inf_nan();
        let mut next = jiter.next_object()?;
        let (mut ordinal, mut end) = (0, 0);
        while let Some(key) = next {
            if self.shape.get(ordinal).is_none_or(|(expected, _)| expected != key) {
                self.learn(ordinal, key);
            }
            let peek = jiter.peek()?;
            let start = jiter.current_index();
            jiter.known_skip(peek)?;
            let (before, mut taker) = (&text[end..start], None);
            end = jiter.current_index();
            if let Some((slot, exact)) = self.shape[ordinal].1 {
                let found = &mut self.texts[slot * self.rows + row];
                if found.is_empty() || exact {
                    (*found, self.exact[slot], taker) = (&text[start..end], exact, Some(slot));
                } else if !self.exact[slot] {
                    return Err(Refusal::Twice(slot));
                }
            }
            self.template.push((before, taker));
            ordinal += 1;
            next = jiter.next_key()?;
        }
        jiter.finish()?;
        self.ending = Some(&text[end..]);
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

/// The length of the valid JSON value that `bytes` starts with. The commonest two kinds are measured without a parser.
#[inline]
fn value_length(bytes: &[u8]) -> Option<usize> {
    let plain = match bytes.first()? {
        b'"' => {
            let stop = 1 + bytes[1..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
            (bytes[stop] == b'"').then_some(stop + 1)
        }
        b'1'..=b'9' => {
            bytes.iter().position(|byte| !byte.is_ascii_digit()).filter(|end| matches!(bytes[*end], b',' | b'}'))
        }
        byte if byte.is_ascii_whitespace() => return None,
        _ => None,
    };
    plain.or_else(|| {
        let mut jiter = Jiter::new(bytes).with_allow_inf_nan();
        jiter.next_skip().ok().map(|()| jiter.current_index())
    })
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

//! The subjects of one erasure, as keyed hashes.
//!
//! A fingerprint is 24 bits of a quick hash, which spares nearly all other values the slow one, and 104 bits of
//! HMAC-SHA-256. Neither can be turned back into a value. Whoever has the key can still test a guess.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use arrow::array::{Array, AsArray, make_array};
use arrow::datatypes::DataType;
use aws_lc_rs::hmac;
use brackish_error::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::words::{unescaped, words};

/// In one erasure.
pub const MAX_SUBJECTS: usize = 100_000;
const MAX_SUBJECT_BYTES: usize = 1_024;
const HMAC_BITS: u32 = 104;

/// What a fingerprint was taken of. The numbers are stored.
#[derive(Clone, Copy)]
enum Form {
    Text = 1,
    /// The digits of a whole number, with no leading zero.
    Number = 2,
    /// From its first word to its last, with ASCII in lower case.
    Words = 3,
    /// What a sketch of distinct values holds of it.
    SketchHash = 4,
    /// A stream's name, and the identity of a primary key whose current row is a subject's.
    RowKey = 5,
}

/// Whether a text has a subject's value among its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Found {
    Nothing,
    /// One so short, such as `42`, that it may mean anything.
    Short,
    /// One of at least 7 bytes, or of 4 with a letter.
    Distinctive,
}

#[derive(Serialize, Deserialize)]
pub struct Subjects {
    key: [u8; 32],
    pub count: u64,
    /// Those of the values in the form `Words`, in bytes, and the most words that any has.
    lengths: BTreeSet<usize>,
    most_words: usize,
    /// Sorted.
    #[serde(with = "packed")]
    fingerprints: Vec<u128>,
    #[serde(skip)]
    sieve: OnceLock<Sieve>,
}

/// Rules out nearly every word at a glance, since a search looks at each word of an archive.
struct Sieve {
    /// By length in bytes.
    lengths: Vec<bool>,
    /// A bit for each value of a fingerprint's first bits, of which there are enough to leave most unset.
    starts: Vec<u64>,
    bits: u32,
}

impl Sieve {
    fn new(Subjects { lengths, fingerprints, .. }: &Subjects) -> Self {
        let bits = (64 * fingerprints.len().max(1)).ilog2().min(u128::BITS - HMAC_BITS);
        let mut starts = vec![0; (1 << bits) / 64];
        for start in fingerprints.iter().map(|fingerprint| (fingerprint >> (u128::BITS - bits)) as usize) {
            starts[start / 64] |= 1 << (start % 64);
        }
        let longest = lengths.last().copied().unwrap_or(0);
        Self { lengths: (0..=longest).map(|length| lengths.contains(&length)).collect(), starts, bits }
    }

    fn passes_length(&self, length: usize) -> bool {
        self.lengths.get(length) == Some(&true)
    }

    fn passes(&self, hint: u128) -> bool {
        let start = (hint >> (u128::BITS - self.bits)) as usize;
        self.starts[start / 64] & (1 << (start % 64)) != 0
    }
}

impl Subjects {
    /// An error names a value by its number only.
    pub fn new(values: &[String]) -> Result<Self> {
        ensure!(!values.is_empty(), Invalid, "there is no subject to erase");
        ensure!(
            values.len() <= MAX_SUBJECTS,
            DataLimit,
            "one erasure takes up to the limit of {MAX_SUBJECTS} subjects"
        );
        let mut key = [0; 32];
        aws_lc_rs::rand::fill(&mut key).ok().context("there are no random numbers")?;
        let count = values.iter().collect::<BTreeSet<_>>().len() as u64;
        let mut subjects = Self {
            key,
            count,
            lengths: BTreeSet::new(),
            most_words: 0,
            fingerprints: Vec::new(),
            sieve: OnceLock::new(),
        };
        for (number, value) in (1..).zip(values) {
            ensure!(
                value.len() <= MAX_SUBJECT_BYTES,
                DataLimit,
                "subject {number} is longer than the limit of {MAX_SUBJECT_BYTES} bytes"
            );
            ensure!(words(value.as_bytes()).next().is_some(), Invalid, "subject {number} has no letter and no digit");
            subjects.add_spelling(value);
            subjects.add(Form::Text, value.as_bytes());
            if let Ok(whole) = value.parse::<i128>() {
                subjects.add_spelling(&whole.to_string());
                subjects.add(Form::Number, whole.to_string().as_bytes());
                subjects.add(Form::SketchHash, &xxh3_64(&(whole as i64).to_le_bytes()).to_le_bytes());
            }
        }
        subjects.sort();
        Ok(subjects)
    }

    fn add_spelling(&mut self, value: &str) {
        let lower = value.to_ascii_lowercase();
        let all: Vec<_> = words(lower.as_bytes()).collect();
        let span = all[0].start..all[all.len() - 1].end;
        self.most_words = self.most_words.max(all.len());
        self.lengths.insert(span.len());
        self.add(Form::Words, &lower.as_bytes()[span]);
        for spelling in [value, &lower] {
            self.add(Form::SketchHash, &xxh3_64(spelling.as_bytes()).to_le_bytes());
        }
    }

    /// Every version of these rows of a keyed stream then counts as a subject's.
    pub fn add_row_keys(&mut self, stream: &str, identities: &[u128]) {
        identities.iter().for_each(|identity| self.add(Form::RowKey, &row_key(stream, *identity)));
        self.sort();
    }

    fn add(&mut self, form: Form, bytes: &[u8]) {
        self.fingerprints.push(self.fingerprint(form, bytes));
    }

    fn sort(&mut self) {
        self.fingerprints.sort_unstable();
        self.fingerprints.dedup();
        self.sieve.take();
    }

    fn sieve(&self) -> &Sieve {
        self.sieve.get_or_init(|| Sieve::new(self))
    }

    fn hint(&self, form: Form, bytes: &[u8]) -> u128 {
        let seed = u64::from_le_bytes(self.key.as_chunks().0[0]) ^ form as u64;
        u128::from(xxh3_64_with_seed(bytes, seed) >> 40) << HMAC_BITS
    }

    fn fingerprint(&self, form: Form, bytes: &[u8]) -> u128 {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.key), &[&[form as u8], bytes].concat());
        self.hint(form, bytes) | u128::from_le_bytes(tag.as_ref().as_chunks().0[0]) >> (u128::BITS - HMAC_BITS)
    }

    fn position(&self, form: Form, bytes: &[u8]) -> Option<usize> {
        let hint = Some(self.hint(form, bytes)).filter(|hint| self.sieve().passes(*hint))?;
        let next = self.fingerprints.get(self.fingerprints.partition_point(|known| *known < hint))?;
        (next >> HMAC_BITS == hint >> HMAC_BITS)
            .then(|| self.fingerprints.binary_search(&self.fingerprint(form, bytes)).ok())?
    }

    fn has(&self, form: Form, bytes: &[u8]) -> bool {
        self.position(form, bytes).is_some()
    }

    /// For each value of a column of texts or of whole numbers, whether it is exactly a subject's.
    pub fn among(&self, values: &dyn Array) -> Result<Vec<bool>> {
        Ok(self.identify(values)?.iter().map(Option::is_some).collect())
    }

    /// The same, with a number that tells the subjects apart.
    pub(super) fn identify(&self, values: &dyn Array) -> Result<Vec<Option<usize>>> {
        let form = if values.data_type().is_numeric() { Form::Number } else { Form::Text };
        let texts = arrow::compute::cast(values, &DataType::Utf8)?;
        let texts = texts.as_string::<i32>().iter();
        Ok(texts.map(|text| self.position(form, text?.as_bytes())).collect())
    }

    /// Whether a text is exactly a subject's value, and a distinctive one.
    pub fn is_distinctive_value(&self, text: &str) -> bool {
        self.has(Form::Text, text.as_bytes()) && self.found_in(text.as_bytes()) == Found::Distinctive
    }

    pub fn has_sketch_hash(&self, hash: u64) -> bool {
        self.has(Form::SketchHash, &hash.to_le_bytes())
    }

    pub fn has_row_key(&self, stream: &str, identity: u128) -> bool {
        self.has(Form::RowKey, &row_key(stream, identity))
    }

    /// It looks at the text as it is and without its escapes, in any case of ASCII.
    pub fn found_in(&self, text: &[u8]) -> Found {
        let plain = unescaped(text);
        let found = self.among_words(text);
        if plain.len() == text.len() { found } else { found.max(self.among_words(&plain)) }
    }

    fn among_words(&self, text: &[u8]) -> Found {
        let sieve = self.sieve();
        let mut found = Found::Nothing;
        let mut rest = words(text);
        while let Some(first) = rest.next() {
            if sieve.passes_length(first.len()) {
                found = found.max(self.spelled_by(&text[first.clone()]));
            }
            if self.most_words > 1 {
                for last in
                    rest.clone().take(self.most_words - 1).filter(|last| sieve.passes_length(last.end - first.start))
                {
                    found = found.max(self.spelled_by(&text[first.start..last.end]));
                }
            }
        }
        found
    }

    fn spelled_by(&self, text: &[u8]) -> Found {
        // With no early exit, the compiler looks at many bytes at once.
        let has = || match text.iter().fold(false, |any, byte| any | byte.is_ascii_uppercase()) {
            true => self.has(Form::Words, &text.to_ascii_lowercase()),
            false => self.has(Form::Words, text),
        };
        match text.len() {
            _ if !has() => Found::Nothing,
            7.. => Found::Distinctive,
            4.. if text.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii()) => Found::Distinctive,
            _ => Found::Short,
        }
    }

    /// The same for bytes that need not be text. In those, any byte may stand next to a value, so this is slow.
    pub fn found_in_bytes(&self, bytes: &[u8]) -> Found {
        let is_binary = bytes.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
        let mut windows = self.lengths.iter().flat_map(|length| bytes.windows(*length));
        if is_binary && windows.any(|window| self.spelled_by(window) == Found::Distinctive) {
            return Found::Distinctive;
        }
        self.found_in(bytes)
    }

    /// Whether any text in a column, at any depth, has a distinctive value.
    pub fn are_mentioned_in(&self, column: &dyn Array) -> bool {
        match column.as_string_opt::<i32>() {
            Some(texts) => texts.iter().flatten().any(|text| self.found_in(text.as_bytes()) == Found::Distinctive),
            None => column.to_data().child_data().iter().any(|inner| self.are_mentioned_in(&make_array(inner.clone()))),
        }
    }
}

fn row_key(stream: &str, identity: u128) -> Vec<u8> {
    [stream.as_bytes(), &identity.to_le_bytes()].concat()
}

/// Fingerprints as one text in Base64, each little-endian.
mod packed {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(fingerprints: &[u128], serializer: S) -> Result<S::Ok, S::Error> {
        let bytes: Vec<u8> = fingerprints.iter().flat_map(|fingerprint| fingerprint.to_le_bytes()).collect();
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u128>, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(bytes.as_chunks().0.iter().map(|fingerprint| u128::from_le_bytes(*fingerprint)).collect())
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int64Array, StringArray};

    use super::*;

    fn subjects() -> Subjects {
        let made = Subjects::new(&["ann@x.org", "042", "+47 555 01"].map(String::from)).unwrap();
        serde_json::from_str(&serde_json::to_string(&made).unwrap()).unwrap()
    }

    #[test]
    fn a_column_must_have_the_very_value() {
        let texts = StringArray::from(vec![Some("ann@x.org"), Some("Ann@x.org"), Some("42"), Some("042"), None]);
        assert_eq!(subjects().among(&texts).unwrap(), [true, false, false, true, false]);
        assert_eq!(subjects().among(&Int64Array::from(vec![42, 420])).unwrap(), [true, false]);
    }

    #[test]
    fn a_text_may_have_it_among_its_words() {
        for (text, found) in [
            (&b"write to ANN@x.org."[..], Found::Distinctive),
            (br"ann\u0040x.org", Found::Distinctive),
            (b"call +47 555 01!", Found::Distinctive),
            (b"\x00\x30ann@x.orgA", Found::Distinctive),
            (b"n: 42,", Found::Short),
            (b"joann@x.org ann@x.org.uk 42.5 47 555 012", Found::Nothing),
        ] {
            assert_eq!(subjects().found_in_bytes(text), found, "{}", String::from_utf8_lossy(text));
        }
    }
}

//! Splitting JSON into records: an array of objects, objects one after another, or JSON Lines.
//!
//! Only the boundaries are found here. Whether a record is valid is for the decoder to say.

use std::io::{BufRead, Read};

use brackish_error::{Context, Error, Result, bail, ensure};
use brackish_schemas::{Encoding, MAX_RECORD_BYTES, Step, sql};

use super::chunk::Chunker;
use super::source::Text;

/// Of a path to the records.
const MAX_STEPS: usize = 32;

pub fn read(text: Text, is_lines: bool, records: Option<&str>, chunker: &mut Chunker) -> Result<()> {
    let mut json = Json { text, line: 1 };
    if let Some(path) = records.filter(|path| *path != "$") {
        return json.documents(path, chunker);
    }
    match json.skip_space()? {
        None => return Ok(()),
        Some(b'[') => return json.arrays(chunker),
        Some(_) if is_lines => return json.lines(chunker),
        Some(_) => {}
    }
    // An object that spans lines leaves its first one open at a point where a person or a printer would break it. A
    // line that is open anywhere else is a broken line of JSON Lines.
    let mut first = Vec::new();
    json.text.by_ref().take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut first)?;
    let end = Scanner::default().scan(&first);
    let spans_lines = end.is_none() && matches!(first.trim_ascii_end().last(), Some(b'{' | b'[' | b',' | b':'));
    json.text = Box::new(std::io::Cursor::new(first).chain(json.text));
    if !spans_lines {
        return json.lines(chunker);
    }
    while json.skip_space()?.is_some() {
        json.value(chunker)?;
    }
    Ok(())
}

struct Json {
    text: Text,
    line: u64,
}

impl Json {
    /// Returns the next byte that is not white space, without taking it.
    fn skip_space(&mut self) -> Result<Option<u8>> {
        let mut after_return = false;
        loop {
            let next = self.text.fill_buf()?.first().copied();
            if !next.is_some_and(|byte| byte.is_ascii_whitespace()) {
                return Ok(next);
            }
            self.line += u64::from(next == Some(b'\r') || (next == Some(b'\n') && !after_return));
            after_return = next == Some(b'\r');
            self.text.consume(1);
        }
    }

    fn lines(&mut self, chunker: &mut Chunker) -> Result<()> {
        while self.skip_space()?.is_some() {
            loop {
                let buffer = self.text.fill_buf()?;
                let end = memchr::memchr2(b'\n', b'\r', buffer);
                let taken = end.unwrap_or(buffer.len());
                chunker.bytes.extend_from_slice(&buffer[..taken]);
                self.text.consume(taken);
                chunker.check_size(chunker.pending().len(), self.line)?;
                if end.is_some() || taken == 0 {
                    break;
                }
            }
            chunker.end_record(Encoding::Json, self.line)?;
        }
        Ok(())
    }

    /// One array, or several in a row, as pages of an API are often saved.
    fn arrays(&mut self, chunker: &mut Chunker) -> Result<()> {
        while let Some(next) = self.skip_space()? {
            if next != b'[' {
                bail!(Invalid, "line {}: there is more after the end of the JSON array", self.line);
            }
            self.each_part(b']', |json| json.value(chunker))?;
        }
        Ok(())
    }

    /// Reads the array or the object that opens here, and that `close` ends.
    fn each_part(&mut self, close: u8, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let kind = if close == b']' { "array" } else { "object" };
        let bracket = char::from(close);
        self.text.consume(1);
        while self.skip_space()? != Some(close) {
            read(self)?;
            match self.skip_space()? {
                Some(b',') => self.text.consume(1),
                Some(next) if next == close => {}
                Some(_) => {
                    bail!(Invalid, "line {}: expected `,` or `{bracket}` after an item of the JSON {kind}", self.line)
                }
                None => bail!(Invalid, "line {}: the JSON {kind} never ends; the input may be cut short", self.line),
            }
        }
        self.text.consume(1);
        Ok(())
    }

    /// Documents that each hold records at `path`. None is held whole, so they may be larger than a record.
    fn documents(&mut self, path: &str, chunker: &mut Chunker) -> Result<()> {
        let (field, below) = sql::path(path).map_err(Error::invalid)?;
        let steps = [vec![Step::Key(field)], below].concat();
        ensure!(
            steps.len() <= MAX_STEPS,
            Invalid,
            "the path to the records has more than the limit of {MAX_STEPS} steps"
        );
        let mut document = |json: &mut Self| {
            let line = json.line;
            ensure!(json.records_at(&steps, chunker)?, Invalid, "line {line}: the document has nothing at `{path}`");
            Ok(())
        };
        while let Some(next) = self.skip_space()? {
            if next == b'[' { self.each_part(b']', &mut document)? } else { document(self)? }
        }
        Ok(())
    }

    /// Reads the next value, and returns whether it has anything at `steps`.
    fn records_at(&mut self, steps: &[Step], chunker: &mut Chunker) -> Result<bool> {
        let mut is_found = steps.is_empty();
        let mut index = 0;
        let mut part = |json: &mut Self, step: Step| {
            match steps.split_first() {
                Some((wanted, rest)) if *wanted == step => is_found |= json.records_at(rest, chunker)?,
                _ => json.scan_value(Scanner::default(), |_| Ok(()))?,
            }
            Ok(())
        };
        match (steps.first(), self.skip_space()?) {
            (None, Some(b'[')) => self.each_part(b']', |json| json.value(chunker))?,
            (None, Some(b'{')) => self.value(chunker)?,
            (None, Some(next)) if next != b'n' => bail!(Invalid, "line {}: expected a list of records", self.line),
            (_, Some(b'{')) => self.each_part(b'}', |json| json.key().and_then(|key| part(json, Step::Key(key))))?,
            (_, Some(b'[')) => self.each_part(b']', |json| {
                index += 1;
                part(json, Step::Index(index - 1))
            })?,
            _ => self.scan_value(Scanner::default(), |_| Ok(()))?,
        }
        Ok(is_found)
    }

    /// Reads a member's key, and the colon after it.
    fn key(&mut self) -> Result<String> {
        let mut key = Vec::new();
        let line = self.line;
        self.scan_value(Scanner { is_key: true, ..Scanner::default() }, |bytes| {
            key.extend_from_slice(bytes);
            ensure!(
                key.len() <= MAX_RECORD_BYTES,
                Invalid,
                "line {line}: a key is longer than the limit of {MAX_RECORD_BYTES} bytes"
            );
            Ok(())
        })?;
        let key = serde_json::from_slice(&key).ok().filter(|_| self.skip_space().is_ok_and(|next| next == Some(b':')));
        let key = key.with_context(|| format!("line {line}: expected a key in quotes, and a colon"))?;
        self.text.consume(1);
        Ok(key)
    }

    fn value(&mut self, chunker: &mut Chunker) -> Result<()> {
        let line = self.line;
        self.scan_value(Scanner::default(), |bytes| {
            chunker.bytes.extend_from_slice(bytes);
            chunker.check_size(chunker.pending().len(), line)
        })?;
        ensure!(!chunker.pending().is_empty(), Invalid, "line {line}: expected a JSON object");
        chunker.end_record(Encoding::Json, line)
    }

    /// Hands the next value to `take`, piece by piece.
    fn scan_value(&mut self, mut scanner: Scanner, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let line = self.line;
        loop {
            let buffer = self.text.fill_buf()?;
            if buffer.is_empty() {
                bail!(Invalid, "line {line}: the JSON value that starts here never ends; the input may be cut short");
            }
            let end = scanner.scan(buffer);
            let taken = &buffer[..end.unwrap_or(buffer.len())];
            self.line += memchr::memchr_iter(b'\n', taken).count() as u64;
            take(taken)?;
            let taken = taken.len();
            self.text.consume(taken);
            if end.is_some() {
                return Ok(());
            }
        }
    }
}

#[derive(Default)]
struct Scanner {
    /// A colon ends it.
    is_key: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Scanner {
    /// How many of these bytes complete the value, or `None` if it goes on past them.
    fn scan(&mut self, bytes: &[u8]) -> Option<usize> {
        for (index, byte) in bytes.iter().enumerate() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b':' if self.is_key => return Some(index),
                b'{' | b'[' => self.depth += 1,
                b',' | b'}' | b']' if self.depth == 0 => return Some(index),
                b'}' | b']' if self.depth == 1 => return Some(index + 1),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}

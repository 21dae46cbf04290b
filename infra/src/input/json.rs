//! Splitting JSON into records: an array of objects, objects one after another, or JSON Lines.
//!
//! Only the boundaries are found here. Whether a record is valid is for the decoder to say.

use std::io::{BufRead, Read};

use anyhow::{Result, bail};
use brackish_schemas::{Encoding, MAX_RECORD_BYTES};

use super::chunk::Chunker;
use super::source::Text;

pub fn read(text: Text, is_lines: bool, chunker: &mut Chunker) -> Result<()> {
    let mut json = Json { text, line: 1 };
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
                bail!("line {}: there is more after the end of the JSON array", self.line);
            }
            self.text.consume(1);
            while self.skip_space()? != Some(b']') {
                self.value(chunker)?;
                match self.skip_space()? {
                    Some(b',') => self.text.consume(1),
                    Some(b']') => {}
                    Some(_) => bail!("line {}: expected `,` or `]` after an item of the JSON array", self.line),
                    None => bail!("line {}: the JSON array never ends; the input may be cut short", self.line),
                }
            }
            self.text.consume(1);
        }
        Ok(())
    }

    fn value(&mut self, chunker: &mut Chunker) -> Result<()> {
        let (mut scanner, line) = (Scanner::default(), self.line);
        loop {
            let buffer = self.text.fill_buf()?;
            if buffer.is_empty() {
                bail!("line {line}: the JSON value that starts here never ends; the input may be cut short");
            }
            let end = scanner.scan(buffer);
            let taken = &buffer[..end.unwrap_or(buffer.len())];
            self.line += memchr::memchr_iter(b'\n', taken).count() as u64;
            chunker.bytes.extend_from_slice(taken);
            let taken = taken.len();
            self.text.consume(taken);
            chunker.check_size(chunker.pending().len(), line)?;
            match end {
                Some(_) if chunker.pending().is_empty() => bail!("line {line}: expected a JSON object"),
                Some(_) => return chunker.end_record(Encoding::Json, line),
                None => {}
            }
        }
    }
}

#[derive(Default)]
struct Scanner {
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

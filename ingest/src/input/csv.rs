//! CSV and its kin, as records of untouched cells. An empty cell is null, unless it is in quotes.

use std::io::{BufRead, BufReader};

use brackish_error::{Result, bail, ensure};
use brackish_schemas::decode::Decoder;
use brackish_schemas::{Encoding, MAX_RECORD_BYTES};
use csv_core::ReadRecordResult;

use super::chunk::Chunker;
use super::header::{self, Header};
use super::source::{Text, peek};

/// The header is looked for in this much of the text.
const SAMPLE_BYTES: usize = 256 << 10;

const STRAY_QUOTE: &str = "a quote opens a cell and is not closed at its end; a quote inside a cell is written twice";

pub fn read(text: Text, preferred: u8, has_header: bool, declared: &Decoder, chunker: &mut Chunker) -> Result<()> {
    let (sample, text) = peek(text, SAMPLE_BYTES)?;
    let find = if has_header { header::find } else { header::make_up };
    let Some(header) = find(&sample, preferred, declared.names())? else {
        ensure!(
            sample.len() < SAMPLE_BYTES,
            Invalid,
            "there is no header in the first {SAMPLE_BYTES} bytes, which are blank"
        );
        return Ok(());
    };
    // That is how PostgreSQL, DuckDB and Polars write a null in a table of one column.
    let empty_is_null = header.keys.len() == 1 && !declared.columns().iter().any(|column| column.required);
    let mut rows = CsvRows::new(BufReader::with_capacity(SAMPLE_BYTES, text), header.separator);
    let mut above = 0;
    let mut repeats = 0;
    let mut nulls = 0;
    let mut empty = 0;
    while rows.next()? {
        if empty_is_null && rows.line > header.line {
            for line in rows.line - rows.empty_lines..rows.line {
                chunker.bytes.extend([&header.keys[0][..], b"null}"].concat());
                chunker.end_record(Encoding::Cells, line)?;
                nulls += 1;
            }
        }
        if rows.is_blank() || rows.line == header.line {
            empty += u64::from(rows.line > header.line && rows.count > 1);
        } else if rows.line < header.line {
            above += 1;
        } else if header.keys.len() > 1
            && rows.raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&rows.raw) == header.raw
        {
            repeats += 1;
        } else if let Err(cause) = write_object(&rows, &header, &mut chunker.bytes) {
            chunker.broken_row(&rows.raw, rows.line, cause)?;
        } else {
            chunker.end_record(Encoding::Cells, rows.line)?;
        }
    }
    if above > 0 {
        chunker.note(format!("passed over {above} row(s) above the header, which is on line {}", header.line));
    }
    if nulls > 0 {
        chunker.note(format!("read {nulls} empty line(s) as nulls, since the table has one column"));
    }
    empty += if empty_is_null { rows.empty_lines } else { 0 };
    if empty > 0 {
        chunker.note(format!("passed over {empty} row(s) with no value in any cell"));
    }
    if repeats > 0 {
        chunker.note(format!("passed over {repeats} row(s) that repeat the header"));
    }
    Ok(())
}

fn write_object<R>(row: &CsvRows<R>, header: &Header, out: &mut Vec<u8>) -> Result<(), String> {
    let count = row.count;
    let width = header.keys.len();
    if row.raw.contains(&b'"') && row.has_stray_quote() {
        return Err(STRAY_QUOTE.into());
    } else if count < header.named || row.cells().skip(width).any(|cell| !cell.trim_ascii().is_empty()) {
        let hint = if count > width { "; a cell that has the separator in it needs quotes" } else { "" };
        return Err(format!("the row has {count} cell(s) and the header has {width}{hint}"));
    }
    let is_plain =
        !row.text().iter().fold(false, |special, byte| special | (*byte < b' ') | (*byte == b'"') | (*byte == b'\\'));
    // Where the next cell starts in the row as it stood.
    let mut start = 0;
    for (key, mut cell) in header.keys.iter().zip(row.cells()) {
        let mut is_quoted = row.raw.get(start) == Some(&b'"');
        start += cell.len() + 1 + if is_quoted { 2 + memchr::memchr_iter(b'"', cell).count() } else { 0 };
        if let Some(padded) = cell.strip_prefix(b" ").filter(|_| header.is_padded) {
            cell = header::unquoted(padded);
            is_quoted = is_quoted || padded.starts_with(b"\"");
        }
        out.extend_from_slice(key);
        if cell.is_empty() && !is_quoted {
            out.extend_from_slice(b"null");
        } else if is_plain {
            out.push(b'"');
            out.extend_from_slice(cell);
            out.push(b'"');
        } else {
            let text = std::str::from_utf8(cell).map_err(|_| header::not_utf8())?;
            serde_json::to_writer(&mut *out, text).map_err(|error| error.to_string())?;
        }
    }
    out.push(b'}');
    Ok(())
}

/// The rows of a text, each with its first line and its bytes as they stood.
pub struct CsvRows<R> {
    text: R,
    parser: csv_core::Reader,
    separator: u8,
    cells: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
    pub raw: Vec<u8>,
    pub line: u64,
    /// Between the last row and this one, or the end.
    empty_lines: u64,
    next_line: u64,
    after_return: bool,
}

impl<R> CsvRows<R> {
    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        self.ends[..self.count].iter().scan(0, |start, end| Some(&self.cells[std::mem::replace(start, *end)..*end]))
    }

    fn text(&self) -> &[u8] {
        &self.cells[..self.ends[..self.count].last().copied().unwrap_or(0)]
    }

    /// One empty cell in quotes is a value of a table with one column.
    pub fn is_blank(&self) -> bool {
        self.text().trim_ascii().is_empty() && self.raw != b"\"\""
    }

    /// Whether a quote opens a cell and is not closed at its end. The parser then goes on to the next quote, whatever
    /// rows lie in between.
    fn has_stray_quote(&self) -> bool {
        let mut rest = self.raw.as_slice();
        loop {
            if rest.first() == Some(&b'"') {
                while rest.first() == Some(&b'"') {
                    let Some(close) = memchr::memchr(b'"', &rest[1..]) else { return true };
                    rest = &rest[close + 2..];
                }
                if rest.iter().find(|byte| **byte != b' ').is_some_and(|next| *next != self.separator) {
                    return true;
                }
            }
            let Some(next) = memchr::memchr(self.separator, rest) else { return false };
            rest = &rest[next + 1..];
        }
    }
}

impl<R: BufRead> CsvRows<R> {
    pub fn new(text: R, separator: u8) -> Self {
        let parser = csv_core::ReaderBuilder::new().delimiter(separator).build();
        let cells = vec![0; 1_024];
        let ends = vec![0; 64];
        Self {
            text,
            parser,
            separator,
            cells,
            ends,
            count: 0,
            raw: Vec::new(),
            line: 0,
            empty_lines: 0,
            next_line: 1,
            after_return: false,
        }
    }

    /// Reads the next row. Returns false at the end.
    pub fn next(&mut self) -> Result<bool> {
        let more = self.next_leniently()?;
        let inner_lines = memchr::memchr2_iter(b'\n', b'\r', &self.raw).next().is_some();
        if more && inner_lines && self.has_stray_quote() {
            bail!(Invalid, "line {}: {STRAY_QUOTE}", self.line);
        }
        Ok(more)
    }

    pub fn next_leniently(&mut self) -> Result<bool> {
        let expected = self.next_line + u64::from(self.line > 0);
        // The parser would skip line ends too, but not count them.
        while let Some(byte @ (b'\n' | b'\r')) = self.text.fill_buf()?.first().copied() {
            self.next_line += u64::from(byte == b'\r' || !self.after_return);
            self.after_return = byte == b'\r';
            self.text.consume(1);
        }
        self.raw.clear();
        self.empty_lines = self.next_line.saturating_sub(expected);
        self.line = self.next_line;
        self.count = 0;
        self.after_return = false;
        let mut filled = 0;
        loop {
            let input = self.text.fill_buf()?;
            let (result, taken, written, ended) =
                self.parser.read_record(input, &mut self.cells[filled..], &mut self.ends[self.count..]);
            // The line's end is left for the next call to count.
            let taken = if result == ReadRecordResult::Record { taken.saturating_sub(1) } else { taken };
            self.raw.extend_from_slice(&input[..taken]);
            self.text.consume(taken);
            filled += written;
            self.count += ended;
            if self.raw.len() > MAX_RECORD_BYTES {
                bail!(
                    Invalid,
                    "the row at line {} is longer than the limit of {MAX_RECORD_BYTES} bytes; is a quote left open?",
                    self.line
                );
            }
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.cells.resize(2 * self.cells.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::Record => break,
                ReadRecordResult::End => return Ok(false),
            }
        }
        self.next_line += memchr::memchr_iter(b'\n', &self.raw).count() as u64;
        Ok(true)
    }
}

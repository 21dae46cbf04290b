//! Opening an input: its compression, its format and its text encoding.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::PathBuf;
use std::str::FromStr;

use brackish_error::{Context, Result, bail};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

const BUFFER_BYTES: usize = 256 << 10;
const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    Tsv,
    Json,
    JsonLines,
    Parquet,
    Avro,
}

impl Format {
    /// By a file's first five bytes.
    pub fn of_binary(head: &[u8]) -> Option<Self> {
        match head {
            [b'P', b'A', b'R', b'1', ..=0x1f] => Some(Self::Parquet),
            [b'O', b'b', b'j', 1, ..] => Some(Self::Avro),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Json => "json",
            Self::JsonLines => "jsonl",
            Self::Parquet => "parquet",
            Self::Avro => "avro",
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "parquet" => Self::Parquet,
            "avro" => Self::Avro,
            _ => return Err("the choices are csv, tsv, json, jsonl, parquet and avro".into()),
        })
    }
}

/// The text encoding with this WHATWG label.
pub fn encoding(label: &str) -> Result<&'static Encoding, String> {
    let label = if label.eq_ignore_ascii_case("latin-1") { "latin1" } else { label };
    let found = Encoding::for_label_no_replacement(label.as_bytes());
    found.ok_or_else(|| format!("`{label}` is not an encoding such as windows-1252, utf-16le or shift_jis"))
}

type Bytes = Box<dyn Read + Send>;
pub(super) type Text = Box<dyn BufRead + Send>;

/// What only the user can know about where the records are.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Whether a table has a header. Without one, its cells are in the declared order.
    pub header: Option<bool>,
    /// The path of the records in a JSON document. `$` is the document itself.
    pub records: Option<String>,
}

pub struct Input {
    /// What messages call it. Its extension gives the format, if nothing else does.
    pub name: String,
    pub bytes: Bytes,
    pub format: Option<Format>,
    pub encoding: Option<&'static Encoding>,
    pub layout: Layout,
    /// Where Parquet is put while it is read, since that starts at its end.
    pub scratch: PathBuf,
    /// For input from the network: it must be text, of at most this many bytes once it is decompressed.
    pub text_limit: Option<u64>,
    /// It is in memory, and too short to be worth a thread that reads ahead.
    pub is_short: bool,
}

pub(super) enum Opened {
    /// With the separator to prefer.
    Table(Text, u8),
    /// With whether it is known to be JSON Lines.
    Json(Text, bool),
    Parquet(File),
    Avro(Bytes),
}

pub fn is_compressed(bytes: &[u8]) -> bool {
    bytes.starts_with(GZIP) || bytes.starts_with(ZSTD)
}

/// Reads the first bytes without using them up.
pub fn peek(mut bytes: impl Read + Send + 'static, count: usize) -> io::Result<(Vec<u8>, Bytes)> {
    let mut head = Vec::new();
    bytes.by_ref().take(count as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
}

struct Limited {
    bytes: Bytes,
    left: u64,
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        let too_much = || io::Error::other("decompressed, it is larger than the limit `body_size`");
        self.left = self.left.checked_sub(count as u64).ok_or_else(too_much)?;
        Ok(count)
    }
}

impl Input {
    pub fn new(name: impl Into<String>, bytes: impl Read + Send + 'static, scratch: impl Into<PathBuf>) -> Self {
        Self {
            name: name.into(),
            bytes: Box::new(bytes),
            format: None,
            encoding: None,
            layout: Layout::default(),
            scratch: scratch.into(),
            text_limit: None,
            is_short: false,
        }
    }

    pub(super) fn open(self) -> Result<Opened> {
        let (head, bytes) = peek(self.bytes, 4)?;
        let bytes: Bytes = if head.starts_with(GZIP) {
            Box::new(flate2::read::MultiGzDecoder::new(bytes))
        } else if head.starts_with(ZSTD) {
            Box::new(zstd::Decoder::new(bytes)?)
        } else {
            bytes
        };
        let (head, mut bytes) = peek(Limited { bytes, left: self.text_limit.unwrap_or(u64::MAX) }, 5)?;
        let by_content = match head[..] {
            [b'P', b'K', 3, 4, ..] => {
                bail!(Invalid, "this is a ZIP archive or a spreadsheet; unpack it, or save it as CSV")
            }
            [b'B', b'Z', b'h', b'1'..=b'9', b'1'] | [0xfd, b'7', b'z', b'X', b'Z'] => {
                bail!(
                    Invalid,
                    "this is compressed with bzip2 or xz; unpack it first, or pipe it in, as only gzip and zstd are read"
                )
            }
            _ => Format::of_binary(&head),
        };
        let name = self.name.to_ascii_lowercase();
        let by_name = name
            .trim_end_matches(".gz")
            .trim_end_matches(".zst")
            .rsplit_once('.')
            .and_then(|(_, end)| end.parse().ok());
        let format = by_content.or(self.format).or(by_name);
        if self.text_limit.is_some() && matches!(format, Some(Format::Avro | Format::Parquet)) {
            bail!(Invalid, "Parquet and Avro files go in through `brackish ingest`, which can also take --url");
        } else if format == Some(Format::Avro) {
            return Ok(Opened::Avro(bytes));
        } else if format == Some(Format::Parquet) {
            let mut file = tempfile::tempfile_in(&self.scratch).context("cannot spool the input")?;
            io::copy(&mut bytes, &mut file)?;
            file.rewind()?;
            return Ok(Opened::Parquet(file));
        }

        // Bytes that are not UTF-8 pass, so that the row that has them can be named.
        let encoding = self.encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .strip_bom(true)
            .utf8_passthru(true)
            .build(bytes);
        let (head, text) = peek(text, 256)?;
        let text = Box::new(BufReader::with_capacity(if self.is_short { 4 << 10 } else { BUFFER_BYTES }, text));
        Ok(match (format, head.trim_ascii_start().first()) {
            (Some(Format::JsonLines), _) => Opened::Json(text, true),
            (Some(Format::Json), _) | (None, Some(b'{' | b'[')) => Opened::Json(text, false),
            (Some(Format::Tsv), _) => Opened::Table(text, b'\t'),
            _ => Opened::Table(text, b','),
        })
    }
}

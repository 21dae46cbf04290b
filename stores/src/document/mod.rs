//! How a JSON document is stored: its format, then a checksum of all that follows, then its own fields.

pub(crate) mod numbered;
pub(crate) mod register;
pub(crate) mod witness;

use brackish_error::{Code, Context, OrCode, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::storage::{Damaged, Storage, nonce};

const FORMAT: u64 = 2;
/// How a document of format 1 begins. It has no checksum.
const UNCHECKED: &[u8] = b"{\n  \"format\": 1";

#[derive(Serialize)]
struct Written<'a, T> {
    /// Random, so that a writer can tell its own document from an equal one of another's.
    write: String,
    #[serde(flatten)]
    document: &'a T,
}

#[derive(Deserialize)]
struct Head {
    format: u64,
    checksum: Option<String>,
}

/// `rest` is all that follows the checksum's closing quote.
fn checksum(format: u64, rest: &[u8]) -> String {
    format!("{:016x}", xxh3_64_with_seed(rest, format))
}

fn with_head(rest: &[u8]) -> Vec<u8> {
    let head = format!("{{\n  \"format\": {FORMAT},\n  \"checksum\": \"{}\"", checksum(FORMAT, rest));
    [head.as_bytes(), rest].concat()
}

pub fn encode<T: Serialize>(document: &T) -> Result<Vec<u8>> {
    let mut fields = serde_json::to_vec_pretty(&Written { write: nonce(), document })?;
    // The head has the opening brace.
    fields[0] = b',';
    Ok(with_head(&fields))
}

/// `None` unless the bytes are as they were written.
fn format_of(bytes: &[u8]) -> Option<u64> {
    let Head { format, checksum: stated } = serde_json::from_slice(bytes).ok()?;
    let Some(stated) = stated else { return (format == 1).then_some(format) };
    let end = memchr::memmem::find(bytes, stated.as_bytes())? + stated.len();
    (checksum(format, bytes.get(end + 1..)?) == stated).then_some(format)
}

/// Fails with [`Damaged`] unless the bytes are as they were written.
pub fn decode<T: DeserializeOwned>(path: &str, bytes: &[u8]) -> Result<T> {
    let format = format_of(bytes).ok_or_else(|| Damaged::changed(path))?;
    ensure!(
        format <= FORMAT,
        NewerFormat,
        "{path} has format {format} and this Brackish knows format {FORMAT}; upgrade Brackish"
    );
    serde_json::from_slice(bytes).with_context(|| format!("cannot read {path}")).or_code(Code::Damaged)
}

/// A document of format 1 in the present format. `None` for any other file.
pub fn upgraded(bytes: &[u8]) -> Option<Vec<u8>> {
    bytes.strip_prefix(UNCHECKED).filter(|_| format_of(bytes) == Some(1)).map(with_head)
}

/// Gives a checksum to each document that an earlier release kept without one.
pub async fn upgrade_all(storage: &Storage) -> Result<()> {
    let mut files = storage.list("catalog").await?;
    for stream in storage.names("archive").await?.iter().filter(|name| !name.starts_with('.')) {
        files.extend(storage.list(&format!("archive/{stream}/_schemas")).await?);
    }
    for file in files.iter().filter(|file| file.path.ends_with(".json")) {
        if let Some(content) = storage.get(&file.path).await?.and_then(|bytes| upgraded(&bytes)) {
            storage.overwrite(&file.path, content).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Cut {
        offset: u64,
    }

    const CUT: Cut = Cut { offset: 300 };

    #[test]
    fn no_changed_byte_and_no_cut_gives_another_document() {
        let intact = encode(&CUT).unwrap();
        assert_eq!(decode::<Cut>("a", &intact).unwrap(), CUT);
        for index in 0..intact.len() {
            assert!(decode::<Cut>("a", &intact[..index]).unwrap_err().is(Code::Damaged));
            for byte in 0..=u8::MAX {
                let mut changed = intact.clone();
                changed[index] = byte;
                match decode::<Cut>("a", &changed) {
                    Ok(read) => assert_eq!(read, CUT),
                    Err(error) => assert!(error.is(Code::Damaged), "{error}"),
                }
            }
        }
    }

    #[test]
    fn a_document_of_the_first_format_is_read_and_upgraded_once() {
        let old = b"{\n  \"format\": 1,\n  \"offset\": 300\n}";
        let new = upgraded(old).unwrap();
        assert_eq!([decode::<Cut>("a", old).unwrap(), decode("a", &new).unwrap()], [CUT, CUT]);
        assert_eq!((format_of(&new), upgraded(&new)), (Some(FORMAT), None));
    }

    #[test]
    fn a_later_format_is_refused_and_not_called_damaged() {
        let later = format!(r#"{{"format": 3, "checksum": "{}"}}"#, checksum(3, b"}"));
        assert!(decode::<Cut>("a", later.as_bytes()).unwrap_err().to_string().contains("upgrade Brackish"));
    }
}

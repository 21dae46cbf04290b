//! Half of a surrogate pair in a JSON string, which JavaScript and Java write when they cut a text inside an emoji.

const ESCAPE_BYTES: usize = 6;

fn code_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix(b"\\u")?;
    u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
}

/// The text with U+FFFD for each such half. `None` if it has none.
pub fn replace_lone(json: &[u8]) -> Option<Vec<u8>> {
    let mut mended = None;
    let mut at = 0;
    while at < json.len() {
        at += match code_unit(json, at) {
            Some(0xD800..0xDC00) if matches!(code_unit(json, at + ESCAPE_BYTES), Some(0xDC00..0xE000)) => {
                2 * ESCAPE_BYTES
            }
            Some(0xD800..0xE000) => {
                mended.get_or_insert_with(|| json.to_vec())[at..at + ESCAPE_BYTES].copy_from_slice(b"\\ufffd");
                ESCAPE_BYTES
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}

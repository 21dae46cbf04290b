//! Where in a text a subject may begin and end, so that `ann@x.org` is not found in `joann@x.org`, nor `42` in `42.5`.

use std::borrow::Cow;
use std::ops::Range;

/// Every byte of a letter outside ASCII counts.
const IS_LETTER: [bool; 256] = {
    let mut table = [true; 256];
    let mut byte = 0;
    while byte < 128 {
        table[byte] = (byte as u8).is_ascii_alphanumeric();
        byte += 1;
    }
    table
};

/// The runs of letters and digits. One of `._-+@` between two of those does not end a word.
pub fn words(text: &[u8]) -> impl Iterator<Item = Range<usize>> + Clone {
    let mut at = 0;
    std::iter::from_fn(move || {
        at += text[at..].iter().position(|byte| IS_LETTER[usize::from(*byte)])?;
        let start = at;
        loop {
            at += text[at..].iter().take_while(|byte| IS_LETTER[usize::from(**byte)]).count();
            match text[at..] {
                [b'.' | b'_' | b'-' | b'+' | b'@', next, ..] if IS_LETTER[usize::from(next)] => at += 2,
                _ => return Some(start..at),
            }
        }
    })
}

/// The text without the escapes of JSON and of URLs. It need not be valid as either.
pub fn unescaped(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(b'\\', b'%', text).is_none() {
        return Cow::Borrowed(text);
    }
    let hex = |digits: &[u8]| u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok();
    let mut plain = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some((byte, after)) = rest.split_first() {
        let mut units = Vec::new();
        while let [b'\\', b'u', a, b, c, d, after @ ..] = rest
            && let Some(unit) = hex(&[*a, *b, *c, *d])
        {
            units.push(unit);
            rest = after;
        }
        if !units.is_empty() {
            plain.extend(String::from_utf16_lossy(&units).bytes());
            continue;
        }
        let (byte, after) = match rest {
            [b'%', a, b, after @ ..] if let Some(byte) = hex(&[*a, *b]) => (byte as u8, after),
            [b'\\', b'n' | b'r' | b't' | b'b' | b'f', after @ ..] => (b' ', after),
            [b'\\', byte, after @ ..] => (*byte, after),
            _ => (*byte, after),
        };
        plain.push(byte);
        rest = after;
    }
    Cow::Owned(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_or_a_number_is_one_word() {
        let text = "to jo.ann@x.org, 42.5 -7. Zoë-";
        let found: Vec<_> = words(text.as_bytes()).map(|word| &text[word]).collect();
        assert_eq!(found, ["to", "jo.ann@x.org", "42.5", "7", "Zoë"]);
    }

    #[test]
    fn escapes_are_undone_and_broken_ones_stay() {
        let plain = unescaped(br"a\nzo\u00eb%40x\/y \ud83d\ude00 100% \u12");
        assert_eq!(String::from_utf8_lossy(&plain), "a zoë@x/y 😀 100% u12");
    }
}

//! Reading the plainest JSON eight bytes at a time.
//!
//! A loop over bytes ends at a different count for each value, and the processor's wrong guesses at that count were
//! most of decoding's time. Whatever these functions do not recognise, valid or not, is left to the parser.

const fn each(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// The eight bytes from `at`, lowest first, with zeros past the end.
#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u64 {
    match (bytes.get(at..).and_then(<[u8]>::first_chunk), bytes.last_chunk()) {
        (Some(eight), _) => u64::from_le_bytes(*eight),
        (None, Some(last)) => u64::from_le_bytes(*last).unbounded_shr(8 * (at + 8 - bytes.len()) as u32),
        (None, None) => bytes.iter().skip(at).rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

/// The end of `wanted`, if it stands at `at`.
#[inline(always)]
pub fn after(bytes: &[u8], at: usize, wanted: &[u8]) -> Option<usize> {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    let found = bytes.get(at..at + wanted.len())?;
    let is_same = match wanted.len() {
        8..=16 => same_ends::<8>(found, wanted),
        17..=32 => same_ends::<16>(found, wanted),
        4..8 => same_ends::<4>(found, wanted),
        1 => same_ends::<1>(found, wanted),
        _ => found == wanted,
    };
    is_same.then_some(at + wanted.len())
}

/// The end of the string that opens at `at`, if it has no escape.
#[inline(always)]
pub fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    // The lowest byte that is marked is below the bound. Higher ones may be marked by its borrow.
    let below = |word: u64, bound: u8| word.wrapping_sub(each(bound)) & !word & each(0x80);
    at += 1;
    loop {
        let word = word(bytes, at);
        let stops = below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1) | below(word, b' ');
        if stops != 0 {
            let stop = at + stops.trailing_zeros() as usize / 8;
            return (*bytes.get(stop)? == b'"').then_some(stop + 1);
        }
        at += 8;
    }
}

/// The value and the count of the digits that a word starts with.
#[inline(always)]
fn digits(word: u64) -> (u64, usize) {
    let values = word ^ each(b'0');
    let count = ((values | values.wrapping_add(each(6))) & each(0xF0)).trailing_zeros() / 8;
    // Neighbours are joined three times over, into numbers of two, four and eight digits.
    let ones = values.unbounded_shl(64 - 8 * count);
    let twos = (ones * 10 + (ones >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_FFFF_0000_FFFF;
    ((fours & 0xFFFF_FFFF) * 10_000 + (fours >> 32), count as usize)
}

/// The value and the end of an object's member that is an integer of up to 18 digits, in quotes or not.
#[inline(always)]
pub fn integer(bytes: &[u8], at: usize) -> Option<(i64, usize)> {
    match bytes.get(at)? {
        b'"' => signed(bytes, at + 1).filter(|(_, end)| bytes.get(*end) == Some(&b'"')).map(|(n, end)| (n, end + 1)),
        _ => signed(bytes, at).filter(|(_, end)| matches!(bytes.get(*end), Some(b',' | b'}'))),
    }
}

#[inline(always)]
fn signed(bytes: &[u8], at: usize) -> Option<(i64, usize)> {
    let negative = i64::from(*bytes.get(at)? == b'-');
    let first = at + negative as usize;
    let leading = word(bytes, first);
    let (mut magnitude, mut count) = digits(leading);
    while count > 0 && count.is_multiple_of(8) && bytes.get(first + count).is_some_and(u8::is_ascii_digit) {
        let (more, added) = digits(word(bytes, first + count));
        count = Some(count + added).filter(|count| *count <= 18)?;
        magnitude = magnitude * 10_u64.pow(added as u32) + more;
    }
    // JSON allows no leading zero.
    let is_valid = (count > 0) & ((count == 1) | (leading as u8 != b'0'));
    is_valid.then_some(((magnitude as i64 ^ -negative) + negative, first + count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_of_every_length_are_read_wherever_they_stand() {
        for length in 1..=20 {
            for number in ["98765432109876543210", "-1000000000000000009", "10000000000000000000"].map(|n| &n[..length])
            {
                let expected = number.parse::<i64>().ok().filter(|_| number.trim_start_matches('-').len() <= 18);
                for (before, after) in [("", "}"), ("{\"some name\":", ",\"next\":9}")] {
                    for value in [number.to_owned(), format!("\"{number}\"")] {
                        let read = integer(format!("{before}{value}{after}").as_bytes(), before.len());
                        assert_eq!(read, expected.map(|number| (number, before.len() + value.len())), "{value}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_string_ends_at_its_quote_and_any_escape_is_left_to_the_parser() {
        for length in 0..20 {
            for byte in 0..=u8::MAX {
                let text = [&b"\""[..], &vec![b'#'; length], &[byte], b"\""].concat();
                let expected = match byte {
                    b'"' => Some(length + 2),
                    b'\\' | ..b' ' => None,
                    _ => Some(length + 3),
                };
                assert_eq!(string_end(&text, 0), expected, "{text:?}");
            }
        }
    }
}

//! The wire format: tags, and the values that follow them.

use prost::encoding::{DecodeContext, WireType, encoded_len_varint, skip_field};

type Outcome<T> = Result<T, &'static str>;

const MAX_VARINT_BYTES: usize = 10;
const CUT_SHORT: &str = "it is cut short";

/// A value before its field's type is applied.
#[derive(Clone, Copy)]
pub enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Wire<'a> {
    #[inline]
    pub fn number(self) -> u64 {
        if let Self::Number(number) = self { number } else { 0 }
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }
}

#[inline(always)]
fn varint(rest: &mut &[u8]) -> Outcome<u64> {
    if let [only @ ..0x80, ref after @ ..] = **rest {
        *rest = after;
        return Ok(only.into());
    }
    let mut number = 0;
    for (index, byte) in rest.iter().take(MAX_VARINT_BYTES).enumerate() {
        number |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            *rest = &rest[index + 1..];
            return Ok(number);
        }
    }
    Err("a number is cut short or too long")
}

#[inline]
fn fixed<const N: usize>(rest: &mut &[u8]) -> Outcome<[u8; N]> {
    let (bytes, after) = rest.split_first_chunk().ok_or(CUT_SHORT)?;
    *rest = after;
    Ok(*bytes)
}

/// A field's number, and how its value is written.
#[inline(always)]
pub fn tag(rest: &mut &[u8]) -> Outcome<(u32, WireType)> {
    let tag = u32::try_from(varint(rest)?).ok().filter(|tag| *tag >= 8).ok_or("a field has no valid number")?;
    let wire_type = match tag & 7 {
        0 => WireType::Varint,
        1 => WireType::SixtyFourBit,
        2 => WireType::LengthDelimited,
        3 => WireType::StartGroup,
        5 => WireType::ThirtyTwoBit,
        _ => return Err("a field has no valid wire type"),
    };
    Ok((tag >> 3, wire_type))
}

#[inline(always)]
pub fn value<'a>(number: u32, wire_type: WireType, rest: &mut &'a [u8]) -> Outcome<Wire<'a>> {
    Ok(match wire_type {
        WireType::Varint => Wire::Number(varint(rest)?),
        WireType::SixtyFourBit => Wire::Number(u64::from_le_bytes(fixed(rest)?)),
        WireType::ThirtyTwoBit => Wire::Number(u32::from_le_bytes(fixed(rest)?).into()),
        WireType::LengthDelimited => {
            let length = varint(rest)? as usize;
            Wire::Bytes(rest.split_off(..length).ok_or(CUT_SHORT)?)
        }
        WireType::StartGroup | WireType::EndGroup => {
            let content;
            (content, *rest) = group(number, rest)?;
            Wire::Bytes(content)
        }
    })
}

/// What lies before and after the tag that ends a group, which is proto2's older way to nest a message.
#[cold]
fn group(number: u32, start: &[u8]) -> Outcome<(&[u8], &[u8])> {
    let mut rest = start;
    skip_field(WireType::StartGroup, number, &mut rest, DecodeContext::default()).map_err(|_| "a group has no end")?;
    Ok((&start[..start.len() - rest.len() - encoded_len_varint(u64::from(number) << 3)], rest))
}

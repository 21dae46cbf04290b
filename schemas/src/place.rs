//! Where records are, and how far a reader has come.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

/// A record's number in its partition. Offsets rise, and may have gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Offset(pub i64);

/// One partition of one incarnation of a stream's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Partition {
    pub epoch: i32,
    pub index: i32,
}

/// Where one event is. The order of places breaks every tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub partition: Partition,
    pub offset: Offset,
    /// How many events of its record come before it. Most records have one.
    #[serde(default)]
    pub item: i32,
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "epoch {}, partition {}", self.epoch, self.index)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, offset {}", self.partition, self.offset)?;
        if self.item > 0 { write!(f, ", item {}", self.item) } else { Ok(()) }
    }
}

/// The next offset in each partition of one stream. A partition that is not listed is at zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<End>", into = "Vec<End>")]
pub struct Offsets(BTreeMap<Partition, Offset>);

impl Offsets {
    pub fn get(&self, partition: Partition) -> Offset {
        self.0.get(&partition).copied().unwrap_or_default()
    }

    /// Moves a partition forward, never back.
    pub fn advance(&mut self, partition: Partition, offset: Offset) {
        if offset > self.get(partition) {
            self.0.insert(partition, offset);
        }
    }

    pub fn advance_all(&mut self, other: &Self) {
        other.iter().for_each(|(partition, offset)| self.advance(partition, offset));
    }

    pub fn iter(&self) -> impl Iterator<Item = (Partition, Offset)> + '_ {
        self.0.iter().map(|(partition, offset)| (*partition, *offset))
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(partition, offset)| self.get(partition) >= offset)
    }

    /// How many offsets `self` is ahead of `other`, over all partitions.
    pub fn ahead_of(&self, other: &Self) -> u64 {
        self.iter().map(|(partition, offset)| (offset.0 - other.get(partition).0).max(0) as u64).sum()
    }
}

impl FromIterator<(Partition, Offset)> for Offsets {
    fn from_iter<I: IntoIterator<Item = (Partition, Offset)>>(items: I) -> Self {
        let mut offsets = Self::default();
        items.into_iter().for_each(|(partition, offset)| offsets.advance(partition, offset));
        offsets
    }
}

/// How [`Offsets`] are stored.
#[derive(Serialize, Deserialize)]
struct End {
    partition: Partition,
    offset: Offset,
}

impl From<Vec<End>> for Offsets {
    fn from(ends: Vec<End>) -> Self {
        ends.into_iter().map(|end| (end.partition, end.offset)).collect()
    }
}

impl From<Offsets> for Vec<End> {
    fn from(offsets: Offsets) -> Self {
        offsets.iter().map(|(partition, offset)| End { partition, offset }).collect()
    }
}

/// The next place in each partition of some streams. Users see it as an opaque token.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(BTreeMap<String, Offsets>);

const TOKEN_PREFIX: &str = "p1-";

impl Position {
    pub fn of(&self, stream: &str) -> &Offsets {
        static START: Offsets = Offsets(BTreeMap::new());
        self.0.get(stream).unwrap_or(&START)
    }

    pub fn advance(&mut self, stream: &str, offsets: &Offsets) {
        self.0.entry(stream.to_owned()).or_default().advance_all(offsets);
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = postcard::to_stdvec(self).map_err(|_| fmt::Error)?;
        write!(f, "{TOKEN_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for Position {
    type Err = String;

    fn from_str(token: &str) -> Result<Self, String> {
        let bytes = token.strip_prefix(TOKEN_PREFIX).and_then(|body| BASE64_URL_SAFE_NO_PAD.decode(body).ok());
        let position = bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        position.ok_or_else(|| "this is not a position: pass one exactly as a write or an answer returned it".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_round_trips_and_a_cut_one_is_refused() {
        let mut position = Position::default();
        position.advance("s", &[(Partition { epoch: 1, index: 3 }, Offset(1 << 40))].into_iter().collect());
        let token = position.to_string();
        assert_eq!(token.parse(), Ok(position));
        assert!(token[..token.len() - 2].parse::<Position>().is_err());
    }
}

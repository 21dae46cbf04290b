//! Recognising the subjects of an erasure, and taking their records' content away.
//!
//! An erased record keeps its place, its timestamp and any cursor of a source, so every offset still means what it did.
//!
//! | Part | Job |
//! | --- | --- |
//! | `subjects` | The subjects as keyed hashes, which is all that is ever stored of them |
//! | `words` | Where in a text a subject may stand |
//! | `eraser` | Which records are theirs, and what is left of those |

mod eraser;
mod subjects;
mod words;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub use eraser::{Eraser, Findings, mentions};
pub use subjects::{Found, MAX_SUBJECTS, Subjects};

use crate::{Encoding, Records};

/// One event of a record with the encoding [`Encoding::Items`].
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Item<'a> {
    Kept(Cow<'a, str>),
    /// By the erasure with this number.
    Erased(u64),
}

impl<'a> Item<'a> {
    /// `None` for a record of another encoding.
    pub fn list_of(records: &Records, row: usize) -> Option<Vec<Self>> {
        serde_json::from_slice(records.value(row).filter(|_| records.encodings[row] == Encoding::Items)?).ok()
    }

    /// As a record of its own.
    pub fn into_record(self) -> (Encoding, Cow<'a, str>) {
        match self {
            Self::Kept(text) => (Encoding::Declared, text),
            Self::Erased(number) => (Encoding::Erased, number.to_string().into()),
        }
    }
}

impl Records {
    /// For each record that is erased, and each erased event of a message, the number of its erasure.
    pub fn erasures(&self) -> Vec<u64> {
        let mut numbers = Vec::new();
        for (row, encoding) in self.encodings.iter().enumerate() {
            if *encoding == Encoding::Erased {
                numbers.push(serde_json::from_slice(self.values.value(row)).unwrap_or_default());
            }
            for item in Item::list_of(self, row).into_iter().flatten() {
                if let Item::Erased(number) = item {
                    numbers.push(number);
                }
            }
        }
        numbers
    }
}

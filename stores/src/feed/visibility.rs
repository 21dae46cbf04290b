//! The time that a reading of the log's ends vouches for.

use brackish_schemas::{Offsets, Time};

/// An open transaction hides the records behind it, so the time that a reading vouches for may be an earlier one's.
/// Each of these is how far the log had been written at some time.
#[derive(Default)]
pub struct Visibility {
    readable: (Offsets, Time),
    hidden: Option<(Offsets, Time)>,
}

impl Visibility {
    /// Takes a reading, and returns the latest time at which all records were before `ends`.
    pub fn observe(&mut self, ends: &Offsets, written: Offsets, asked: Time) -> Time {
        if let Some(earlier) = self.hidden.take_if(|(earlier, _)| ends.covers(earlier)) {
            self.readable = earlier;
        }
        if ends.covers(&written) {
            *self = Self { readable: (written, asked), hidden: None };
        } else {
            self.hidden.get_or_insert((written, asked));
        }
        // Of two readings at once, the one that ends later may have seen less.
        if ends.covers(&self.readable.0) { self.readable.1 } else { Time::default() }
    }
}

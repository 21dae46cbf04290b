//! How recent some events are.

use brackish_schemas::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Newest {
    /// The highest event time.
    pub event: Option<Time>,
    /// The highest timestamp in the log.
    pub write: Option<Time>,
}

impl Newest {
    pub fn and(self, other: Self) -> Self {
        Self { event: self.event.max(other.event), write: self.write.max(other.write) }
    }
}

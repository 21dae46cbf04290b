//! Read levels: what an answer must cover.

use std::str::FromStr;
use std::time::Duration;

use brackish_error::{Result, err};
use brackish_schemas::Position;
use brackish_stores::generations::GenerationNumber;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Level {
    /// The events before the latest generation's cut.
    Batch,
    Generation(GenerationNumber),
    /// The latest generation, and all links written so far.
    Live,
    /// Every record that was in the log when the query arrived.
    Strong,
    AtLeast(Position),
    /// Every record that was in the log this long ago.
    Within(Duration),
}

impl Level {
    /// Parses the value of `read`, which an error names.
    pub fn named(text: &str) -> Result<Self> {
        text.parse().map_err(|cause| err!(Invalid, "read: {cause}"))
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':').unwrap_or((text, "")) {
            ("batch", "") => Ok(Self::Batch),
            ("live", "") => Ok(Self::Live),
            ("strong", "") => Ok(Self::Strong),
            ("at_least", position) => position.parse().map(Self::AtLeast),
            ("generation", number) => {
                let number = number.parse().map_err(|_| "expected a generation's number, as in generation:3")?;
                Ok(Self::Generation(GenerationNumber(number)))
            }
            ("within", age) => humantime::parse_duration(age)
                .map(Self::Within)
                .map_err(|error| format!("{error}; write it as in within:2s")),
            _ => {
                Err("the read levels are batch, generation:N, live, strong, at_least:POSITION and within:DURATION"
                    .into())
            }
        }
    }
}

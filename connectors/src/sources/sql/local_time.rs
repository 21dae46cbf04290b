//! Comparing a column that has no zone with the present. When the clocks go back, one hour's readings come twice.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use brackish_schemas::{Time, Tz};
use chrono::{LocalResult, NaiveDateTime, TimeDelta, TimeZone};
use serde_json::value::RawValue;

/// Clocks change on a quarter of an hour.
const QUARTER_SECONDS: i64 = 15 * 60;

fn is_twice(local: NaiveDateTime, zone: Tz) -> bool {
    matches!(zone.from_local_datetime(&local), LocalResult::Ambiguous(..))
}

fn parse(text: &str) -> Option<NaiveDateTime> {
    ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"]
        .into_iter()
        .find_map(|format| NaiveDateTime::parse_from_str(text, format).ok())
}

/// Tells whether a row with some timestamp may be followed by one with an earlier timestamp.
pub struct Repeats {
    zones: Vec<Tz>,
    /// By the quarter of an hour.
    known: HashMap<i64, bool>,
}

impl Repeats {
    /// `zone` is the stream's, or `None` if the column holds instants.
    pub fn new(zone: Option<Tz>) -> Self {
        let zones = match zone {
            // That is the default, so the column may well be in a zone that nobody has named.
            Some(Tz::UTC) => chrono_tz::TZ_VARIANTS.to_vec(),
            zone => zone.into_iter().collect(),
        };
        Self { zones, known: HashMap::new() }
    }

    pub fn include(&mut self, text: &str) -> bool {
        let Some(local) = parse(text) else { return false };
        let quarter = local.and_utc().timestamp().div_euclid(QUARTER_SECONDS);
        *self.known.entry(quarter).or_insert_with(|| self.zones.iter().any(|zone| is_twice(local, *zone)))
    }
}

/// A stream sets aside a time that its zone showed twice. If only one of the two instants of the row's `stamp` is
/// `possible`, this adds its offset to those of the `fields` that have that same time.
pub fn add_offset(json: &mut Vec<u8>, stamp: &str, fields: &[&str], zone: Tz, possible: &RangeInclusive<Time>) {
    let Some(local) = parse(stamp) else { return };
    let LocalResult::Ambiguous(first, second) = zone.from_local_datetime(&local) else { return };
    let instant = match [first, second].map(|instant| possible.contains(&Time(instant.timestamp_micros()))) {
        [true, false] => first,
        [false, true] => second,
        _ => return,
    };
    let members: HashMap<String, &RawValue> = serde_json::from_slice(json).unwrap_or_default();
    let mut closing_quotes = Vec::new();
    for (name, value) in members {
        let text = value.get();
        if fields.iter().any(|field| field.eq_ignore_ascii_case(&name)) && parse(text.trim_matches('"')) == Some(local)
        {
            closing_quotes.push(text.as_ptr().addr() - json.as_ptr().addr() + text.len() - 1);
        }
    }
    closing_quotes.sort_unstable();
    let offset = instant.format("%:z").to_string();
    for at in closing_quotes.into_iter().rev() {
        json.splice(at..at, offset.bytes());
    }
}

/// The reading at `time`, as SQL. Within a repeated hour it is the nearest reading outside, in the direction of `step`.
fn outside_repeats(time: Time, zone: Tz, step: TimeDelta) -> String {
    let mut local = time.utc().with_timezone(&zone).naive_local();
    while is_twice(local, zone) {
        local += step;
    }
    format!("TIMESTAMP '{}'", local.format("%Y-%m-%d %H:%M:%S%.6f"))
}

/// No clock in `zone` had shown more than this by `time`.
pub fn highest_until(time: Time, zone: Tz) -> String {
    outside_repeats(time, zone, TimeDelta::seconds(1))
}

/// No clock in `zone` shows less than this from `time` on.
pub fn lowest_from(time: Time, zone: Tz) -> String {
    outside_repeats(time, zone, TimeDelta::seconds(-1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_passes_of_the_repeated_hour_are_bounded_by_its_ends() {
        for instant in ["2025-11-02T05:30:00Z", "2025-11-02T06:30:00Z"] {
            let time = instant.parse().unwrap();
            assert_eq!(lowest_from(time, Tz::America__New_York), "TIMESTAMP '2025-11-02 00:59:59.000000'");
            assert!(highest_until(time, Tz::America__New_York).starts_with("TIMESTAMP '2025-11-02 02:00:0"));
        }
    }

    #[test]
    fn an_unnamed_zone_may_be_any() {
        let include = |zone, text| Repeats::new(zone).include(text);
        assert!(include(Some(Tz::UTC), "2025-11-02 01:30:00.5"));
        assert!(!include(Some(Tz::UTC), "2025-11-03 01:30:00"));
        assert!(!include(Some(Tz::Europe__London), "2025-11-02 01:30:00"));
        assert!(!include(None, "2025-11-02 01:30:00"));
    }

    #[test]
    fn an_offset_is_added_only_if_it_is_certain() {
        let row = r#"{"at":"2025-11-02T01:30:00","note":"2025-11-02T01:30:00"}"#;
        let between = |from: &str, to: &str| {
            let [from, to] = [from, to].map(|time| format!("2025-11-02T{time}:00Z").parse::<Time>().unwrap());
            let mut json = row.as_bytes().to_vec();
            add_offset(&mut json, "2025-11-02 01:30:00", &["at"], Tz::America__New_York, &(from..=to));
            String::from_utf8(json).unwrap()
        };
        assert_eq!(between("00:00", "06:00"), row.replacen(":30:00", ":30:00-04:00", 1));
        assert_eq!(between("06:00", "09:00"), row.replacen(":30:00", ":30:00-05:00", 1));
        assert_eq!(between("00:00", "09:00"), row);
    }
}

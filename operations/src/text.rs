//! Counts and tables, for people.

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::util::display::FormatOptions;
use brackish_error::Result;
use brackish_serving::output::{in_utc, readable};
use indicatif::HumanCount;

const EXAMPLES_OF_EACH: usize = 3;

/// As in "1 record" and "2,048 records".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn draw(batches: &[RecordBatch]) -> Result<String> {
    let options = FormatOptions::default().with_null("NULL");
    let batches = batches.iter().map(readable).collect::<Result<Vec<_>>>()?;
    let drawn = arrow::util::pretty::pretty_format_batches_with_options(&batches, &options)?.to_string();
    // Events' text must not be able to steer the terminal.
    Ok(drawn.replace(|ch: char| ch.is_control() && ch != '\n' && ch != '\t', "\u{fffd}"))
}

/// The first few differences of each kind, as a table.
pub fn examples(differences: &RecordBatch) -> Result<String> {
    let kinds = differences.column(0).as_string::<i32>();
    let first_of = |kind| (0..).zip(kinds).filter(move |(_, found)| *found == Some(kind)).take(EXAMPLES_OF_EACH);
    let rows: UInt32Array =
        ["changed", "added", "removed"].into_iter().flat_map(first_of).map(|(row, _)| row).collect::<Vec<u32>>().into();
    draw(&[in_utc(&take_record_batch(differences, &rows)?)?])
}

pub mod apply;
pub mod demo;
mod infer;
pub mod ingest;
pub mod init;
pub mod maintain;
pub mod pause;
mod print;
pub mod sql;
pub mod status;
pub mod up;

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar};

/// Shown on a terminal until it is dropped.
fn spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// As in "1 record" and "2,048 records".
fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

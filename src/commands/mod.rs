pub mod apply;
pub mod demo;
mod infer;
pub mod ingest;
pub mod init;
pub mod maintain;
pub mod pause;
mod print;
mod progress;
pub mod replay;
pub mod sql;
pub mod status;
pub mod up;
pub mod verify;

use indicatif::HumanCount;

use progress::showing;

/// As in "1 record" and "2,048 records".
fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

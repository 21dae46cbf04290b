pub mod accounts;
pub mod apply;
pub mod demo;
pub mod ingest;
pub mod init;
pub mod maintain;
pub mod pause;
mod ports;
mod print;
mod progress;
pub mod replay;
pub mod sql;
pub mod status;
pub mod up;
mod upload;

use brackish_operations::text::counted;

use progress::showing;

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
}

pub mod accounts;
pub mod apply;
pub mod cluster;
pub mod demo;
pub mod erase;
pub mod explain;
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
pub mod test;
pub mod up;
mod upload;

use brackish_operations::text::counted;
use tokio::signal::unix::{SignalKind, signal};

use progress::showing;

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
}

/// Ends at the first Ctrl-C or `SIGTERM` after this call.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

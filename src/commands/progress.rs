//! Showing how far long work has come: a bar on a terminal, and otherwise a line now and then.

use std::time::{Duration, Instant};

use brackish_node::Meter;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(100);
const LINE_EVERY: Duration = Duration::from_secs(5);

pub async fn showing<T>(meter: &Meter, work: impl Future<Output = T>) -> T {
    let style = ProgressStyle::with_template("{spinner} {msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    let mut work = std::pin::pin!(work);
    let mut last_line = Instant::now();
    loop {
        if let Ok(done) = tokio::time::timeout(TICK, &mut work).await {
            return done;
        }
        let line = meter.phase().to_string();
        if !bar.is_hidden() {
            bar.set_message(line);
            bar.tick();
        } else if last_line.elapsed() >= LINE_EVERY && !line.is_empty() {
            eprintln!("{line}");
            last_line = Instant::now();
        }
    }
}

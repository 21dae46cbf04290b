//! Waiting between the tries of work that a role must keep doing.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(2);

pub struct Backoff {
    work: String,
    delay: Duration,
    last_cause: Option<String>,
}

impl Backoff {
    pub fn new(work: impl Into<String>) -> Self {
        Self { work: work.into(), delay: SHORTEST, last_cause: None }
    }

    /// After a failure, logs its cause if that is news, and waits a little longer each time.
    pub async fn settle<T>(&mut self, outcome: anyhow::Result<T>) -> Option<T> {
        match outcome {
            Ok(value) => {
                if self.last_cause.take().is_some() {
                    tracing::info!("{} works again", self.work);
                }
                self.delay = SHORTEST;
                Some(value)
            }
            Err(error) => {
                let cause = format!("{error:#}");
                if self.last_cause.as_ref() != Some(&cause) {
                    tracing::error!("{} failed, and will be tried again: {cause}", self.work);
                }
                self.last_cause = Some(cause);
                tokio::time::sleep(self.delay).await;
                self.delay = LONGEST.min(self.delay * 2);
                None
            }
        }
    }
}

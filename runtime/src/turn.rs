//! Turns at work that takes much memory, shared by all streams.

use std::time::Duration;

use brackish_error::Result;
use tokio::sync::{Semaphore, SemaphorePermit};

/// A server that takes longer than this may be stuck.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct Turn<'a> {
    turns: &'a Semaphore,
    permit: Option<SemaphorePermit<'a>>,
}

impl<'a> Turn<'a> {
    pub async fn take(turns: &'a Semaphore) -> Result<Self> {
        Ok(Self { turns, permit: Some(turns.acquire().await?) })
    }

    /// Lets others have the turn if a server keeps this one waiting, so that a stream which is stuck holds up no other.
    /// The caller bounds how many of one stream can wait like this.
    pub async fn wait_for<T>(&mut self, answer: impl Future<Output = Result<T>>) -> Result<T> {
        let mut answer = std::pin::pin!(answer);
        if let Ok(answer) = tokio::time::timeout(PATIENCE, &mut answer).await {
            return answer;
        }
        self.permit = None;
        let answer = answer.await;
        self.permit = Some(self.turns.acquire().await?);
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_who_waits_for_another_to_have_a_turn_gets_its_own_back() {
        let turns = Semaphore::new(1);
        let mut turn = Turn::take(&turns).await.unwrap();
        turn.wait_for(async { Turn::take(&turns).await.map(drop) }).await.unwrap();
        assert_eq!(turns.available_permits(), 0);
    }
}

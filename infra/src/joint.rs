//! One question to a store on behalf of all who are waiting to ask it.

use std::time::Instant;

use anyhow::{Result, anyhow};
use tokio::sync::Mutex;

/// An answer is shared only with those who came before it was asked for, so it is as fresh as their own would be.
pub struct Joint<T>(Mutex<Option<(Instant, Result<T, String>)>>);

impl<T> Default for Joint<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Joint<T> {
    pub async fn ask(&self, question: impl Future<Output = Result<T>>) -> Result<T> {
        let came = Instant::now();
        let mut last = self.0.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(asked, _)| *asked > came) {
            return answer.clone().map_err(|cause| anyhow!(cause));
        }
        let (asked, answer) = (Instant::now(), question.await);
        *last = Some((asked, answer.as_ref().cloned().map_err(|error| format!("{error:#}"))));
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn those_who_come_during_a_question_share_the_next_one() {
        let (joint, questions) = (Joint::default(), Cell::new(0));
        let ask = || {
            joint.ask(async {
                questions.set(questions.get() + 1);
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                Ok(questions.get())
            })
        };
        assert_eq!(tokio::try_join!(ask(), ask(), ask()).unwrap(), (1, 2, 2));
        assert_eq!(ask().await.unwrap(), 3);
    }
}

//! One question to a store on behalf of all who are waiting to ask it.

use std::time::Instant;

use brackish_error::Result;
use tokio::sync::Mutex;

/// An answer is shared only with those who came before it was asked for, so it is as fresh as their own would be.
pub struct SingleFlight<T>(Mutex<Option<(Instant, Result<T>)>>);

impl<T> Default for SingleFlight<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> SingleFlight<T> {
    pub async fn ask(&self, question: impl Future<Output = Result<T>>) -> Result<T> {
        let came = Instant::now();
        let mut last = self.0.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(asked, _)| *asked > came) {
            return answer.clone();
        }
        let asked = Instant::now();
        let answer = question.await;
        *last = Some((asked, answer.clone()));
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn those_who_come_during_a_question_share_the_next_one() {
        let flight = SingleFlight::default();
        let questions = Cell::new(0);
        let ask = || {
            flight.ask(async {
                questions.set(questions.get() + 1);
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                Ok(questions.get())
            })
        };
        assert_eq!(tokio::try_join!(ask(), ask(), ask()).unwrap(), (1, 2, 2));
        assert_eq!(ask().await.unwrap(), 3);
    }
}

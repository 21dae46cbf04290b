//! Handing one table's changes from the reader of the log to the table's source.

use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::table::{Change, Table};
use super::upstream::{Mark, Position};

/// The reader waits while a mailbox has this much. A transaction with more is handed over in parts.
const FULL_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Parcel {
    /// Each with the position after it.
    pub changes: Vec<(Change, Position)>,
    bytes: usize,
    /// Those that the log has named as having changes.
    pub partitions: Vec<u32>,
    /// After all of them, and perhaps after other tables' changes too.
    pub position: Position,
}

#[derive(Default)]
struct Mailbox {
    parcel: Mutex<Parcel>,
    /// Set once no more will come. With no error, the source was too slow, and may subscribe again.
    end: Mutex<Option<Option<Error>>>,
    filled: Notify,
    emptied: Notify,
}

/// The source's end.
pub struct Subscription(Arc<Mailbox>);

/// The reader's end.
pub struct Subscriber {
    pub table: Arc<Table>,
    mailbox: Arc<Mailbox>,
    /// Of what is in the mailbox or has been.
    handed: Position,
    /// Of the log as it is being read, which may have started earlier for another table's sake.
    read: Position,
    /// The changes of a transaction that has not ended.
    open: Parcel,
}

pub fn mailbox(table: Arc<Table>, from: Position) -> (Subscriber, Subscription) {
    let mailbox = Arc::new(Mailbox::default());
    mailbox.parcel.lock().position = from;
    let subscription = Subscription(Arc::clone(&mailbox));
    (Subscriber { table, mailbox, handed: from, read: Position::default(), open: Parcel::default() }, subscription)
}

impl Subscription {
    /// Waits up to `patience` for changes. `None` if the reader has gone on without this subscription.
    pub async fn take(&self, patience: Duration) -> Result<Option<Parcel>> {
        let Self(mailbox) = self;
        let is_idle = mailbox.parcel.lock().changes.is_empty() && mailbox.end.lock().is_none();
        if is_idle {
            tokio::time::timeout(patience, mailbox.filled.notified()).await.ok();
        }
        let end = mailbox.end.lock().clone();
        let mut held = mailbox.parcel.lock();
        let empty = Parcel { position: held.position, ..Parcel::default() };
        let parcel = std::mem::replace(&mut *held, empty);
        mailbox.emptied.notify_one();
        match end {
            Some(end) if parcel.changes.is_empty() => end.map_or(Ok(None), Err),
            _ => Ok(Some(parcel)),
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        *self.0.end.lock() = Some(None);
        *self.0.parcel.lock() = Parcel::default();
        self.0.emptied.notify_one();
    }
}

impl Subscriber {
    pub fn needs_from(&self) -> Mark {
        self.handed.mark
    }

    pub fn has_ended(&self) -> bool {
        self.mailbox.end.lock().is_some()
    }

    /// The log is read again from this mark.
    pub fn rewind(&mut self, mark: Mark) {
        self.read = Position { mark, taken: 0 };
        self.open = Parcel::default();
    }

    pub fn reach(&mut self, mark: Mark) {
        if mark > self.read.mark {
            self.read = Position { mark, taken: 0 };
        }
        self.hand_over();
    }

    pub fn push(&mut self, change: Change) {
        self.read.taken += 1;
        if self.read > self.handed {
            self.open.bytes += change.bytes();
            self.open.changes.push((change, self.read));
            if self.open.bytes >= FULL_BYTES {
                self.hand_over();
            }
        }
    }

    pub fn note_partition(&mut self, oid: u32) {
        if self.read.mark >= self.handed.mark {
            self.mailbox.parcel.lock().partitions.push(oid);
        }
    }

    fn hand_over(&mut self) {
        if self.read <= self.handed || self.has_ended() {
            return;
        }
        self.handed = self.read;
        let has_changes = !self.open.changes.is_empty();
        let mut parcel = self.mailbox.parcel.lock();
        parcel.changes.append(&mut self.open.changes);
        parcel.bytes += std::mem::take(&mut self.open.bytes);
        parcel.position = self.read;
        if has_changes {
            self.mailbox.filled.notify_one();
        }
    }

    /// Ends the subscription if its mailbox is still full at the deadline.
    pub async fn wait_for_room(&self, deadline: Instant) {
        while self.mailbox.parcel.lock().bytes >= FULL_BYTES && !self.has_ended() {
            if tokio::time::timeout_at(deadline, self.mailbox.emptied.notified()).await.is_err() {
                self.end(None);
            }
        }
    }

    pub fn end(&self, error: Option<Error>) {
        self.mailbox.end.lock().get_or_insert(error);
        self.mailbox.filled.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three transactions, after the marks 10, 20 and 30, of two deletes each.
    fn replay(subscriber: &mut Subscriber, changes: usize) {
        subscriber.rewind(Mark(10));
        for number in 0..changes as u8 {
            subscriber.push(Change::Delete(vec![number]));
            if number % 2 == 1 {
                subscriber.reach(Mark(10 * u64::from(number / 2 + 2)));
            }
        }
    }

    async fn taken(subscription: &Subscription) -> Vec<u8> {
        let parcel = subscription.take(Duration::ZERO).await.unwrap().unwrap();
        let number = |(change, _): (Change, _)| if let Change::Delete(key) = change { key[0] } else { u8::MAX };
        parcel.changes.into_iter().map(number).collect()
    }

    #[tokio::test]
    async fn each_change_comes_once_and_with_its_transaction_however_often_the_log_is_read() {
        let table = Table {
            schema: String::new(),
            name: String::new(),
            quoted: String::new(),
            oid: 0,
            is_partitioned: false,
            is_published: true,
            columns: Vec::new(),
            key: Vec::new(),
            shape: Default::default(),
        };
        let (mut subscriber, subscription) = mailbox(Arc::new(table), Position { mark: Mark(20), taken: 1 });
        replay(&mut subscriber, 5);
        assert_eq!(taken(&subscription).await, [3]);
        replay(&mut subscriber, 6);
        assert_eq!(taken(&subscription).await, [4, 5]);
        replay(&mut subscriber, 6);
        assert!(taken(&subscription).await.is_empty());
    }
}

//! An append that counts once however often it is tried.
//!
//! Its key names a transactional id, so a try ends any earlier one, and the group under which the
//! transaction leaves a note of the append.

use std::sync::Arc;

use brackish_error::{Code, Kind, Result, ensure};
use brackish_runtime::blocking;
use brackish_schemas::{Offset, Partition};
use tokio::sync::Semaphore;

use super::KafkaLog;
use super::confirm::confirm;
use super::notes::Notes;
use super::writer::{append, send, time_for, transactional};
use crate::log::idempotency::Note;
use crate::log::{Appended, Batches, Log, Once, Topic, WriteKey};

/// Each takes a producer and a consumer of its own.
static AT_ONCE: Semaphore = Semaphore::const_new(16);

impl KafkaLog {
    pub(super) async fn append_keyed(&self, topic: &Topic, batches: Batches, key: &WriteKey) -> Result<Once> {
        let outcome = self.try_keyed(topic, batches, key).await;
        outcome.map_err(|error| match error.kind() {
            Kind::Invalid | Kind::Limit => error,
            _ => error
                .or_code(Code::Transient)
                .context("send it again with the same key, once no other request with that key is under way"),
        })
    }

    async fn try_keyed(&self, topic: &Topic, batches: Batches, key: &WriteKey) -> Result<Once> {
        let turn = AT_ONCE.acquire().await?;
        let id = format!("{}-write-{}", self.clients.settings.group_id_prefix, key.within(topic));
        let clients = Arc::clone(&self.clients);
        let name = topic.name.clone();
        let bytes = batches.bytes;
        let start = move || {
            // Read once the earlier try is fenced, or that could still go in after the note was found missing.
            let producer = transactional(&clients, &id, time_for(bytes))?;
            let notes = Notes::of_group(&clients, &id)?;
            let earlier = notes.last(&name).map_err(|error| clients.explain(error))?;
            Ok((producer, notes, earlier))
        };
        let (producer, notes, earlier) = blocking(start).await?;
        if let Some(earlier) = earlier.as_deref().map(Note::decode).transpose()?
            && self.is_present(topic, &earlier.ends).await?
        {
            tokio::task::spawn_blocking(move || drop((producer, notes, turn)));
            return earlier.repeated_by(key);
        }
        let offsets = Arc::clone(&self.offsets);
        let name = topic.name.clone();
        let digest = key.digest;
        blocking(move || {
            let written = append(&offsets, &producer, &[&name], || {
                let tally = send(&producer, &name, batches.batches)?;
                notes.add(&producer, &name, Note { digest, ends: tally.wait()? }.encode()?)?;
                Ok(vec![tally])
            });
            // Closing the clients takes longer than the write.
            tokio::task::spawn_blocking(move || drop((producer, notes, turn)));
            Ok(Once::Written(written.map_err(|failure| failure.explain(&offsets.clients))?.remove(0)))
        })
        .await
    }

    /// A transaction that hung, and was aborted by an operator, may have left its note without its records.
    async fn is_present(&self, topic: &Topic, ends: &Appended) -> Result<bool> {
        let offsets = Arc::clone(&self.offsets);
        let name = topic.name.clone();
        let wanted = ends.clone();
        blocking(move || confirm(&offsets, &[(&name, &wanted)], None)).await?;
        let mut aborted = 0;
        for (index, end) in ends.iter().copied() {
            let last = self.cursor(topic, Partition { epoch: 0, index }).read(Offset(end.0 - 1)..end).await?;
            aborted += usize::from(last.is_some_and(|last| last.is_empty()));
        }
        ensure!(
            aborted == 0 || aborted == ends.len(),
            Damaged,
            "an earlier try of this write was aborted in {aborted} of its {} partitions, so only a part of it is there",
            ends.len()
        );
        Ok(aborted == 0)
    }
}

//! Taking the subjects out of a stream's sealed history.

use std::collections::BTreeSet;
use std::sync::Arc;

use brackish_batch::MAX_TRIES;
use brackish_error::{Result, bail};
use brackish_runtime::blocking;
use brackish_stores::seals::Seal;
use brackish_stores::{Commit, Feed, parquet_file};

use super::Work;

#[derive(Default)]
pub(super) struct Removed {
    /// How many groups, rows and values went.
    pub count: u64,
    /// Whether there is any history, in whose totals the subjects may have a part.
    pub has_history: bool,
    /// The views whose history may hide a subject in something computed from it, and those whose history still has a value.
    pub opaque: BTreeSet<String>,
    pub mentioning: BTreeSet<String>,
}

pub(super) async fn scrub(work: &Work<'_>, feed: &Feed) -> Result<Removed> {
    let is_covered = work.erasure.scopes.contains_key(&feed.stream);
    let definition = feed.definition_for(&work.erasure).await?.filter(|_| is_covered);
    let number = work.entry.number;
    for _ in 0..MAX_TRIES {
        let (base, mut seal) = feed.seals.latest().await?;
        // Once it has been through, whatever is sealed later is new data.
        let is_due = work.is_dry_run() || seal.last_erasure < number;
        let mut removed = Removed { has_history: !seal.folds.is_empty(), ..Removed::default() };
        for fold in &mut seal.folds {
            removed
                .opaque
                .extend(definition.iter().filter(|stream| fold.signature.may_hide(stream)).map(|_| fold.owner.clone()));
            for file in &mut fold.files {
                let content = work.node.stores.storage.read(file).await?;
                let signature = fold.signature.clone();
                let subjects = Arc::clone(&work.erasure.subjects);
                let stream = definition.clone().filter(|_| is_due);
                let erase = move || {
                    let history = parquet_file::decode(content, None)?;
                    let (left, count) = match stream {
                        Some(stream) => signature.erase(&history, &stream, &subjects)?,
                        None => (history, 0),
                    };
                    let has_value = left.columns().iter().any(|column| subjects.are_mentioned_in(column));
                    Ok((count, has_value, (count > 0).then(|| parquet_file::encode_for_table(&left)).transpose()?))
                };
                let (count, has_value, content) = blocking(erase).await?;
                removed.count += count;
                removed.mentioning.extend(has_value.then(|| fold.owner.clone()));
                if let Some(content) = content.filter(|_| !work.is_dry_run()) {
                    *file = feed.seals.stage(base, content).await?;
                }
            }
        }
        // It is written even with no change, so that an expiry which has read the subjects' events loses.
        let may_expire = base > 0 || definition.as_ref().is_some_and(|stream| stream.retention.is_some());
        let edition = if removed.count > 0 { number } else { seal.edition };
        if work.is_dry_run()
            || !(is_covered && is_due && may_expire)
            || feed.seals.commit(base, &Seal { last_erasure: number, edition, ..seal }).await? == Commit::Done
        {
            return Ok(removed);
        }
    }
    bail!(Transient, "other processes kept changing the sealed history of `{}`", feed.stream)
}

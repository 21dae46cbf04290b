//! Expiring the records that are past their stream's `retention`.
//!
//! It takes three durable steps, and whoever comes next goes on from any of them:
//!
//! 1. A new [seal](brackish_stores::seals) has a higher floor, and each aggregate's state for all before it.
//! 2. A recompute makes a generation whose events begin at that floor.
//! 3. The archive, and a topic of our own, drop the records before it.

mod survey;

use std::collections::BTreeSet;
use std::sync::Arc;

use brackish_compute::{Counts, Program};
use brackish_error::{Code, Context, Error, Result, bail, ensure};
use brackish_node::Node;
use brackish_runtime::now;
use brackish_schemas::{Offsets, Stream, Time};
use brackish_stores::archive::Contents;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::generations::{Generation, GenerationNumber};
use brackish_stores::seals::{Seal, Seals};
use brackish_stores::{Commit, Feed, Stores};
use futures::FutureExt;

pub use survey::{Survey, slack};

use crate::archiver;
use crate::recompute::{Mode, history, recompute};
use crate::tasks::Runner;

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Now,
    /// Only in a stream whose oldest record is past its retention by more than the [`slack`].
    WhenDue,
    DryRun,
}

/// What has become of one stream's old records.
pub struct Expired {
    pub stream: String,
    pub records: u64,
    /// What keeps more from going.
    pub hindrance: Option<String>,
}

/// A stream that fails holds up no other.
pub async fn expire(node: &Arc<Node>, pace: Pace, time: Time) -> Result<Vec<Expired>> {
    let (revision, program) = node.programs.applied().await?;
    let mut failure = None::<Error>;
    let mut expired = Vec::new();
    for stream in program.streams.values().map(|plan| &plan.definition) {
        let feed = node.stores.feed(stream)?;
        let expiry = Expiry { node, program: &program, revision, stream, feed: &feed };
        let outcome = async {
            expired.extend(expiry.seal(pace, time).boxed().await?);
            if pace == Pace::DryRun { Ok(()) } else { expiry.drop_sealed().boxed().await }
        };
        let outcome = outcome.await.with_context(|| format!("the old records of `{}` cannot expire", stream.name));
        failure = failure.or(outcome.err());
    }
    failure.map_or(Ok(expired), Err)
}

struct Expiry<'a> {
    node: &'a Arc<Node>,
    program: &'a Program,
    revision: RevisionNumber,
    stream: &'a Stream,
    feed: &'a Arc<Feed>,
}

impl Expiry<'_> {
    async fn seal(&self, pace: Pace, time: Time) -> Result<Option<Expired>> {
        let Self { node, feed, stream, .. } = *self;
        let Some(retention) = stream.retention else { return Ok(None) };
        let outcome = |records, hindrance| Ok(Some(Expired { stream: stream.name.clone(), records, hindrance }));
        // An `apply` and an erasure each write a seal before they count on it. So one that begins after these checks makes
        // the commit below lose, as long as the seal is read first.
        let (base, old) = feed.seals.latest().await?;
        if node.stores.catalog.applied().await? != self.revision || old.awaits_revision(self.revision) {
            return outcome(0, Some("other definitions are being applied".into()));
        } else if !node.stores.catalog.erasures.listing.get().await?.pending().is_empty() {
            return outcome(0, Some("an erasure is not finished".into()));
        }
        let end = match pace {
            Pace::DryRun => feed.reach().await?,
            _ => match archiver::archive(feed).await {
                Err(error) if error.is(Code::Stopped) => feed.archive.contents().await?.position.clone(),
                archived => archived?.0.position.clone(),
            },
        };
        let (limit, slowest) = delivered(&node.stores, self.program, &stream.name, &end).await?;
        if pace == Pace::WhenDue && !has_older(feed, &old.floor, &limit, time - retention - slack(retention)).await? {
            return Ok(None);
        }
        node.meter.begin(format!("Finding the old records of `{}`", stream.name), 0);
        let survey = Survey::new(feed, &old, time - retention, &limit).await?;
        let is_held = slowest.is_some() && has_older(feed, &survey.seal.floor, &end, time - retention).await?;
        let hindrance = slowest.filter(|_| is_held).map(|sink| format!("the sink `{sink}` has yet to deliver them"));
        let records = survey.records;
        if pace == Pace::DryRun || records == 0 {
            return outcome(records, hindrance);
        }
        match self.commit((base, &old), survey).await? {
            Commit::Done => {
                tracing::info!("{records} records of `{}` have expired", stream.name);
                outcome(records, hindrance)
            }
            Commit::Lost => outcome(0, Some("another process changed its seal or its definition meanwhile".into())),
        }
    }

    async fn commit(&self, (base, old): (u64, &Seal), survey: Survey) -> Result<Commit> {
        let Self { node, feed, .. } = *self;
        let name = &self.stream.name;
        let Survey { seal, records, erased, .. } = survey;
        let fits = |generation: &Generation| {
            let entry = generation.stream(name).ok().filter(|_| generation.manifest.revision == self.revision);
            entry
                .is_some_and(|entry| entry.floor == old.floor && entry.cut.covers(&seal.floor) && entry.stall.is_none())
        };
        let Some(generation) = self.generation_that(fits).await? else { return Ok(Commit::Lost) };
        if let Some(unkept) = old.unkept(&generation.program, name).find(|sealed| !sealed.is_released) {
            bail!(
                Failed,
                "`{}` has sealed history that this would drop. Correct it, then run `brackish apply`",
                unkept.owner
            );
        }
        node.meter.begin(format!("Sealing the history of `{name}`"), 0);
        let mut runner = Runner::new(node, &generation.program, self.revision, GenerationNumber(0))?;
        runner.terms.unspread = generation.program.views.keys().cloned().collect();
        let sealed = history::seal(&runner, name, (base, old), &*generation.files(name).await?, &seal.floor).await;
        runner.clear().await;
        if sealed.is_err() && feed.seals.latest().await?.0 != base {
            return Ok(Commit::Lost);
        }
        let history::Sealed { folds, identities, newest_event, items } = sealed?;
        let further_items = (items + erased).checked_sub(records);
        let further_items = further_items.context("its generation lacks some of them; run `brackish replay`")?;
        let counts = old.counts + Counts { erased, expired: items, further_items, ..Counts::default() };
        let decoding = generation.stream(name)?.decoding.clone();
        feed.seals.commit(base, &Seal { folds, identities, newest_event, counts, decoding, ..seal }).await
    }

    /// The latest generation if it fits, or else a new one if that does.
    async fn generation_that(&self, fits: impl Fn(&Generation) -> bool) -> Result<Option<Arc<Generation>>> {
        if let Some(latest) = self.node.latest_generation().await?.filter(|latest| fits(latest)) {
            return Ok(Some(latest));
        }
        let generation = recompute(self.node, Mode::Incremental).await?;
        if let Some((_, stall)) = generation.manifest.stalls().find(|(name, _)| **name == self.stream.name) {
            bail!(Failed, "{stall}");
        }
        Ok(fits(&generation).then_some(generation))
    }

    async fn drop_sealed(&self) -> Result<()> {
        let feed = self.feed;
        let floor = feed.seals.latest().await?.1.floor;
        if floor == Offsets::default() {
            return Ok(());
        }
        let has_floor =
            |generation: &Generation| generation.stream(&feed.stream).is_ok_and(|entry| entry.floor.covers(&floor));
        if self.generation_that(has_floor).await?.is_none() {
            return Ok(());
        }
        // The embedded stores have dropped these records long ago, and may still have their bytes.
        if !feed.archive.contents().await?.floor.covers(&floor) {
            self.node.stores.links.store.purge().await?;
            if feed.is_embedded() {
                match feed.purge_log(&floor).await {
                    Err(error) if error.is(Code::Stopped) => {}
                    purged => purged?,
                }
            }
        }
        for _ in 0..crate::MAX_TRIES {
            if feed.archive.expire(&floor, self.stream.retention).await? == Commit::Done {
                return if feed.is_embedded() { Ok(()) } else { feed.purge_log(&floor).await };
            }
        }
        bail!(Transient, "other processes kept changing its archive; try again")
    }
}

/// How far every sink of a stream's events has come towards `end`, and a sink that is short of that.
pub async fn delivered(
    stores: &Stores,
    program: &Program,
    stream: &str,
    end: &Offsets,
) -> Result<(Offsets, Option<String>)> {
    let mut limit = end.clone();
    let mut slowest = None;
    for (name, sink) in &program.sinks {
        if sink.select().is_none_or(|select| select.fold.stream != stream) {
            continue;
        }
        let reached = stores.catalog.sink_offsets(name, stream).await?.unwrap_or_default();
        if !reached.covers(&limit) {
            limit = limit.iter().map(|(partition, end)| (partition, end.min(reached.get(partition)))).collect();
            slowest = Some(name.clone());
        }
    }
    Ok((limit, slowest))
}

/// Whether the first record of any partition between two positions is older than a time.
pub async fn has_older(feed: &Arc<Feed>, from: &Offsets, until: &Offsets, time: Time) -> Result<bool> {
    for (partition, end) in until.iter() {
        let mut reader = feed.reader(partition, from.get(partition));
        while let Some(records) = reader.next(end).await? {
            match records.timestamps.values().first() {
                // One from the future is judged by when it was archived.
                Some(first) if Time(*first) < time || Time(*first) > now() => return Ok(true),
                Some(_) => break,
                None => {}
            }
        }
    }
    Ok(false)
}

/// Fails unless a seal stands for all the records before the archive's floor.
pub fn check_history(stream: &str, seal: &Seal, floor: &Offsets) -> Result<()> {
    ensure!(
        seal.floor.covers(floor),
        Damaged,
        "records of `{stream}` have expired, and archive/{stream}.sealed lacks their history; restore it from a backup"
    );
    Ok(())
}

/// No total may shrink unasked: a generation must find all of a stream's history, and have a use for it.
pub(crate) fn check_seal(program: &Program, stream: &str, seal: &Seal, archived: &Contents) -> Result<()> {
    check_history(stream, seal, &archived.floor)?;
    ensure!(
        archived.position.covers(&seal.floor),
        Transient,
        "the archive of `{stream}` ends before its sealed history"
    );
    let mut lost = seal.unkept(program, stream).filter(|sealed| !sealed.is_released);
    match lost.find(|sealed| !program.refused.contains_key(&sealed.owner)) {
        Some(sealed) => bail!(
            Failed,
            "no definition fits the sealed history of `{}`. To go on without it, run `brackish apply --accept-loss`",
            sealed.owner
        ),
        None => Ok(()),
    }
}

/// The views that have sealed history, or will have.
pub(crate) async fn views_with_history(node: &Node, program: &Program) -> Result<BTreeSet<String>> {
    let mut views = BTreeSet::new();
    for (name, plan) in &program.streams {
        // Spreading changes only the folds that have sets.
        let with_sets = program.folds(name).iter().any(|fold| fold.has_sets());
        let has_seal =
            async || Ok::<_, Error>(!Seals::new(&node.stores.storage, name).latest().await?.1.folds.is_empty());
        if plan.definition.retention.is_some() || (with_sets && has_seal().await?) {
            views.extend(
                program.folds(name).iter().filter(|fold| fold.signature().is_some()).map(|fold| fold.view.clone()),
            );
        }
    }
    Ok(views)
}

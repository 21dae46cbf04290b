//! Erasing subjects from every store.
//!
//! Once an erasure is recorded, each of these steps can be repeated, so whoever finds it pending finishes it:
//!
//! | Part | Step |
//! | --- | --- |
//! | `request` | The subjects become keyed hashes, with the ends of the logs |
//! | `archive` | The files that have their records are written again without them |
//! | `history` | They leave the keys and the sets of sealed history |
//! | here | A recompute rebuilds each stream that has changed |
//! | `copies` | All that was derived before is deleted, and the logs drop the records |
//! | `texts` | They leave alerts, jobs, reports and old revisions |
//! | `search`, `receipt` | The stores are searched, and the user is told what went and what is out of reach |

mod archive;
mod copies;
mod history;
mod receipt;
mod request;
mod search;
mod texts;

use std::collections::BTreeMap;
use std::sync::Arc;

use brackish_batch::archiver;
use brackish_batch::recompute::{Mode, claim, recompute};
use brackish_batch::tasks::Runner;
use brackish_batch::vacuum::Grace;
use brackish_error::{Code, Result, bail};
use brackish_node::Node;
use brackish_schemas::Stream;
use brackish_stores::catalog::erasures::{Entry, Erasure};
use brackish_stores::generations::{Generation, GenerationNumber};
use futures::FutureExt;
use futures::future::OptionFuture;

pub(crate) use archive::Scrub;
pub use request::request;

use archive::Tally;
use request::all_streams;

/// A writer that was under way may have put a subject back, which the search finds and the next pass mends.
const MAX_PASSES: usize = 3;

/// What one erasure has found, by stream.
#[derive(Default)]
struct Report {
    tallies: BTreeMap<String, Tally>,
    sealed: BTreeMap<String, history::Removed>,
    /// What has been taken out of texts, and the places that still have a value.
    redacted: Vec<String>,
    remaining: Vec<String>,
}

/// One erasure under way.
struct Work<'a> {
    node: &'a Arc<Node>,
    entry: &'a Entry,
    erasure: Arc<Erasure>,
    /// Every stream that has an archive, as it was last defined.
    streams: Vec<Stream>,
}

/// What `brackish erase` does with some values, or with none: it finishes whatever is pending. Returns the receipts.
pub async fn erase(node: &Arc<Node>, grace: Grace, values: &[String], author: String) -> Result<Vec<String>> {
    // A running `up` leaves it to this process.
    let _claim = claim::take(&node.stores.scratch);
    let erasures = &node.stores.catalog.erasures;
    let mut entries = erasures.listing.get().await?.pending().to_vec();
    if !values.is_empty() {
        entries.push(erasures.record(&request(node, values, author).await?).await?);
    }
    finish(node, grace).await?;
    let mut receipts = Vec::new();
    for entry in entries {
        receipts.push(erasures.receipt(entry.number).await?);
    }
    Ok(receipts)
}

/// Carries out the erasures that are pending.
pub async fn finish(node: &Arc<Node>, grace: Grace) -> Result<()> {
    let erasures = &node.stores.catalog.erasures;
    let _turn = erasures.finishing.lock().await;
    let _claim = claim::take(&node.stores.scratch);
    while let Some(entry) = erasures.listing.get().await?.pending().first() {
        let context = format!("erasure {} is recorded, and not finished", entry.number);
        let carried_out = async { Work::new(node, entry).await?.carry_out(grace).boxed().await };
        erasures.finish(entry, carried_out.await.map_err(|error| error.context(context))?).await?;
        tracing::info!("erasure {} is finished", entry.number);
    }
    Ok(())
}

/// Counts what a [draft](brackish_stores::catalog::erasures::Erasures::draft) would erase, and deletes the draft.
pub async fn dry_run(node: &Arc<Node>, draft: &Entry) -> Result<String> {
    let count = async {
        let work = Work::new(node, draft).await?;
        Ok(receipt::of_dry_run(&work, &work.scrub().boxed().await?))
    };
    let text = count.await;
    node.stores.storage.delete(std::slice::from_ref(&draft.path)).await.and(text)
}

impl<'a> Work<'a> {
    async fn new(node: &'a Arc<Node>, entry: &'a Entry) -> Result<Self> {
        let erasure = node.stores.catalog.erasures.load(entry).await?;
        let streams = all_streams(&node.stores).await?.into_iter().map(|(_, stream)| stream).collect();
        Ok(Self { node, entry, erasure, streams })
    }

    fn is_dry_run(&self) -> bool {
        self.entry.number == 0
    }

    /// The streams that named a subject when it was asked for.
    fn covered(&self) -> impl Iterator<Item = &Stream> {
        self.streams.iter().filter(|stream| self.erasure.scopes.contains_key(&stream.name))
    }

    async fn carry_out(&self, grace: Grace) -> Result<String> {
        let mut found = Vec::<String>::new();
        for _ in 0..MAX_PASSES {
            let mut report = self.scrub().await?;
            let generation = self.rebuild(if found.is_empty() { Mode::Incremental } else { Mode::Replay }).await?;
            // Running processes must have left the older generations before those go, and the search has the time.
            let stores = &self.node.stores;
            let notice = OptionFuture::from(stores.may_have_server().then(|| stores.let_others_notice()));
            let (in_events, _) = tokio::join!(search::events(self, &generation), notice);
            copies::delete(self, grace, &generation).await?;
            texts::redact(self, &mut report).await?;
            found = [in_events?, search::stores(self, &generation).await?].concat();
            if found.is_empty() {
                return receipt::of_erasure(self, &generation, &report).await;
            }
        }
        bail!(Transient, "a subject is still in {}", found.join(", and in "))
    }

    /// Takes the subjects out of the archives and the sealed history, or in a dry run counts them.
    async fn scrub(&self) -> Result<Report> {
        let node = self.node;
        let (revision, program) = node.programs.applied().await?;
        let runner = Runner::new(node, &program, revision, GenerationNumber(0))?;
        let mut report = Report::default();
        for stream in &self.streams {
            let feed = node.stores.feed(stream)?;
            let scope = self.erasure.scopes.get(&stream.name);
            let is_archived = async || {
                let position = &feed.archive.contents().await?.position;
                Result::<_>::Ok(scope.is_none_or(|scope| position.covers(&scope.ends)))
            };
            node.meter.begin(format!("Archiving `{}`", stream.name), 0);
            // A dropped stream's log gets no more records.
            if program.streams.contains_key(&stream.name) || !is_archived().await? {
                match archiver::archive(&feed).await {
                    Err(error) if error.is(Code::Stopped) && is_archived().await? => {}
                    archived => drop(archived?),
                }
            }
            let tally = archive::scrub(self, &runner, stream).await;
            runner.clear().await;
            report.tallies.insert(stream.name.clone(), tally?);
            report.sealed.insert(stream.name.clone(), history::scrub(self, &feed).await?);
        }
        Ok(report)
    }

    /// A recompute decodes from nothing each stream whose archive or seal an erasure has changed.
    async fn rebuild(&self, mode: Mode) -> Result<Arc<Generation>> {
        let generation = recompute(self.node, mode).await?;
        if let Some((_, stall)) = generation.manifest.stalls().find(|(name, _)| self.erasure.scopes.contains_key(*name))
        {
            bail!(Failed, "{stall}");
        }
        Ok(generation)
    }
}

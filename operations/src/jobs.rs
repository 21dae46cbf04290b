//! Upkeep that one process asks for and another, with the batch role, carries out. One job runs at a time.

use std::sync::Arc;
use std::time::Duration;

use brackish_batch::recompute::claim::is_claimed;
use brackish_batch::vacuum::Grace;
use brackish_error::{Context, Error, Result, RetryAfter, ensure, err};
use brackish_node::{Meter, Node};
use brackish_runtime::now;
use brackish_schemas::Time;
use brackish_stores::Register;
use brackish_stores::catalog::erasures::Entry;
use brackish_stores::storage::Storage;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use utoipa::ToSchema;

use crate::erase;
use crate::upkeep::{Outcome, Upkeep};

const KEPT_JOBS: usize = 50;
const MAX_WAITING: usize = 10;
const MAX_OUTPUT_CHARS: usize = 64 << 10;
/// How often a running job shows its progress, and learns that it is cancelled.
const BEAT: Duration = Duration::from_secs(1);
/// A job with no beat for this long has lost its process.
const SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Recompute,
    Verify,
    Replay,
    Repair,
    Vacuum,
    Erase,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: u64,
    pub kind: Kind,
    pub full: bool,
    pub state: State,
    pub user: String,
    pub created: String,
    pub started: Option<String>,
    pub ended: Option<String>,
    pub progress: Option<String>,
    /// What the command of the same name prints.
    pub output: Option<String>,
    pub error: Option<String>,
}

impl Job {
    fn end(&mut self, state: State) {
        self.state = state;
        self.ended = Some(now().to_string());
        self.progress = None;
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Queue {
    /// Newest first.
    jobs: Vec<Job>,
    beat: Time,
    /// What each job that erases, and has not ended, is to work on, by the job's id.
    #[serde(default)]
    erasures: Vec<(u64, Entry)>,
}

impl Queue {
    fn erasure_of(&self, job: u64) -> Option<&Entry> {
        self.erasures.iter().find(|(id, _)| *id == job).map(|(_, entry)| entry)
    }

    fn running(&mut self) -> Option<&mut Job> {
        self.jobs.iter_mut().find(|job| job.state == State::Running)
    }
}

pub struct Jobs(Register<Queue>);

impl Jobs {
    pub fn new(storage: &Storage) -> Self {
        Self(Register::new(storage, "jobs"))
    }

    pub async fn all(&self) -> Result<Vec<Job>> {
        Ok(self.0.get().await?.jobs.clone())
    }

    /// One that erases comes with its recorded erasure, or with the draft for a dry run.
    pub async fn add(&self, kind: Kind, full: bool, erasure: Option<Entry>, user: &str) -> Result<Job> {
        let add = |queue: &mut Queue| {
            // A recorded erasure will be carried out, so its job is not refused.
            let is_recorded = erasure.as_ref().is_some_and(|entry| entry.number > 0);
            if !is_recorded && queue.jobs.iter().filter(|job| job.state == State::Queued).count() >= MAX_WAITING {
                let error = err!(
                    Backlog,
                    "the limit of {MAX_WAITING} jobs are waiting; a process with the batch role runs them"
                );
                return Err(error.with_details(RetryAfter(Duration::from_secs(10))));
            }
            let id = queue.jobs.first().map_or(1, |job| job.id + 1);
            let state = State::Queued;
            let user = user.to_owned();
            let created = now().to_string();
            let job = Job {
                id,
                kind,
                full,
                state,
                user,
                created,
                started: Default::default(),
                ended: Default::default(),
                progress: Default::default(),
                output: Default::default(),
                error: Default::default(),
            };
            queue.jobs.insert(0, job.clone());
            queue.erasures.retain(|(id, _)| queue.jobs.iter().any(|job| job.id == *id && job.ended.is_none()));
            queue.erasures.extend(erasure.clone().map(|entry| (id, entry)));
            if let Some(oldest) = queue.jobs.iter().rposition(|job| job.ended.is_some())
                && queue.jobs.len() > KEPT_JOBS
            {
                queue.jobs.remove(oldest);
            }
            Ok(job)
        };
        self.0.change(add).await
    }

    /// `None` if it has ended. Whatever it had not published stays unpublished, as after a crash.
    pub async fn cancel(&self, id: u64) -> Result<Option<Job>> {
        let cancel = |queue: &mut Queue| {
            let is_recorded = queue.erasure_of(id).is_some_and(|entry| entry.number > 0);
            ensure!(!is_recorded, Conflict, "job {id} is an erasure, which cannot be taken back");
            Ok(queue.jobs.iter_mut().find(|job| job.id == id && job.ended.is_none()).map(|job| {
                job.end(State::Cancelled);
                job.clone()
            }))
        };
        self.0.change(cancel).await
    }

    /// Replaces each output and error that `is_secret`, in the earlier versions of the list too.
    pub(crate) async fn redact(&self, is_secret: impl Fn(&str) -> bool, replacement: &str) -> Result<()> {
        let redact = |queue: &mut Queue| {
            let texts = queue.jobs.iter_mut().flat_map(|job| [&mut job.output, &mut job.error]).flatten();
            texts.filter(|text| is_secret(text)).for_each(|text| *text = replacement.to_owned());
            Result::<_>::Ok(())
        };
        self.0.change(redact).await?;
        self.0.forget_earlier().await
    }

    /// Runs until it is dropped. The work goes to `threads`, so that it cannot delay the beat.
    pub async fn run(self, node: Arc<Node>, grace: Grace, threads: Handle) {
        tokio::join!(self.keep_running(&node, grace, &threads), keep_finishing_erasures(&node, grace, &threads));
    }

    async fn keep_running(&self, node: &Arc<Node>, grace: Grace, threads: &Handle) {
        let mut task = node.supervisor.task("running jobs");
        loop {
            if let Some(Some((job, erasure))) = task.record(self.0.change(take_next).await).await {
                let id = job.id;
                let work = AbortOnDropHandle::new(threads.spawn(perform(Arc::clone(node), grace, job, erasure)));
                if let Some(outcome) = self.watch(&node.meter, id, work).await {
                    let finish = |queue: &mut Queue| finish(queue, id, &outcome);
                    while task.record(self.0.change(finish).await).await.is_none() {}
                }
            }
            tokio::time::sleep(2 * node.stores.generation_poll()).await;
        }
    }

    /// `None` if the job was cancelled.
    async fn watch(&self, meter: &Meter, id: u64, mut work: AbortOnDropHandle<Result<Outcome>>) -> Option<Outcome> {
        loop {
            if let Ok(done) = tokio::time::timeout(BEAT, &mut work).await {
                let failed = |error: Error| Outcome { failure: Some(format!("{error:#}")), ..Outcome::default() };
                return Some(done.map_err(Error::from).flatten().unwrap_or_else(failed));
            }
            let beat = |queue: &mut Queue| {
                let Some(job) = queue.running().filter(|job| job.id == id) else { return Ok::<_, Error>(false) };
                job.progress = Some(meter.phase().to_string()).filter(|line| !line.is_empty());
                queue.beat = now();
                Ok(true)
            };
            if let Ok(false) = self.0.change(beat).await {
                return None;
            }
        }
    }
}

async fn perform(node: Arc<Node>, grace: Grace, job: Job, erasure: Option<Entry>) -> Result<Outcome> {
    let upkeep = match job.kind {
        Kind::Recompute => Upkeep::Recompute { full: job.full },
        Kind::Verify => Upkeep::Verify,
        Kind::Replay => Upkeep::Replay,
        Kind::Repair => Upkeep::Repair,
        Kind::Vacuum => Upkeep::Vacuum { dry_run: false },
        Kind::Erase => {
            let text = match erasure.context("the job has no erasure")? {
                draft if draft.number == 0 => erase::dry_run(&node, &draft).await?,
                entry => {
                    erase::finish(&node, grace).await?;
                    node.stores.catalog.erasures.receipt(entry.number).await?
                }
            };
            return Ok(Outcome { text, ..Outcome::default() });
        }
    };
    upkeep.run(&node, grace).await
}

/// Takes on the erasures whose command or job was interrupted.
async fn keep_finishing_erasures(node: &Arc<Node>, grace: Grace, threads: &Handle) {
    let mut task = node.supervisor.task("finishing an erasure").resting_up_to(Duration::from_mins(10));
    loop {
        let finish = async {
            let is_pending = !node.stores.catalog.erasures.listing.recent().await?.pending().is_empty();
            if !is_pending || is_claimed(&node.stores.scratch) {
                return Ok(());
            }
            let own = Arc::clone(node);
            AbortOnDropHandle::new(threads.spawn(async move { erase::finish(&own, grace).await })).await?
        };
        task.record(finish.await).await;
        tokio::time::sleep(20 * node.stores.generation_poll()).await;
    }
}

fn take_next(queue: &mut Queue) -> Result<Option<(Job, Option<Entry>)>> {
    let is_silent = brackish_runtime::clock::age(queue.beat) > SILENCE;
    if let Some(job) = queue.running() {
        if !is_silent {
            return Ok(None);
        }
        job.end(State::Failed);
        job.error = Some("the process that ran it stopped; ask for it again".into());
    }
    let Some(job) = queue.jobs.iter_mut().rfind(|job| job.state == State::Queued) else { return Ok(None) };
    job.state = State::Running;
    job.started = Some(now().to_string());
    let job = job.clone();
    queue.beat = now();
    let erasure = queue.erasure_of(job.id).cloned();
    Ok(Some((job, erasure)))
}

fn finish(queue: &mut Queue, id: u64, Outcome { text, warnings, failure }: &Outcome) -> Result<()> {
    if let Some(job) = queue.running().filter(|job| job.id == id) {
        job.end(if failure.is_some() { State::Failed } else { State::Done });
        let warnings: String = warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
        let output: String = warnings.chars().chain(text.chars()).take(MAX_OUTPUT_CHARS).collect();
        job.output = Some(output).filter(|output| !output.is_empty());
        job.error = failure.clone();
    }
    Ok(())
}

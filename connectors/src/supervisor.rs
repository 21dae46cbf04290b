//! The connectors role: one task for each source and sink that is defined and not paused, in one process at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use brackish_compute::Program;
use brackish_infra::catalog::RevisionNumber;
use brackish_infra::clock::age;
use brackish_infra::connectors::{Control, HEARTBEAT, Health, Report};
use brackish_infra::{Stores, now};
use brackish_schemas::Mistakes;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::http::Refused;
use crate::rights::Vetting;
use crate::{Connections, sinks, sources};

const REPORT_EVERY: Duration = Duration::from_secs(1);
const FIRST_DELAY: Duration = Duration::from_millis(250);
/// A source that is polled once a day should not lose a day to one failure.
const LONGEST_FIRST_DELAY: Duration = Duration::from_mins(1);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

/// What one connector works with.
#[derive(Clone)]
pub struct Task {
    pub name: String,
    pub stores: Arc<Stores>,
    pub connections: Connections,
    pub revision: RevisionNumber,
    pub program: Arc<Program>,
    pub control: Control,
    /// A sink finishes the delivery that is under way, so that stopping it repeats nothing.
    pub stop: CancellationToken,
    health: Arc<Mutex<Health>>,
    delay: Arc<Mutex<Duration>>,
}

impl Task {
    pub fn new(stores: &Arc<Stores>, connections: &Connections, program: &Arc<Program>, name: &str) -> Self {
        let (name, stores, program) = (name.to_owned(), Arc::clone(stores), Arc::clone(program));
        let (revision, control, stop, health, delay) = Default::default();
        Self { name, stores, connections: connections.clone(), revision, program, control, stop, health, delay }
    }

    /// Notes that the connector works, apart from a `lasting` failure that trying again cannot mend.
    pub fn report(&self, lasting: Option<String>, update: impl FnOnce(&mut Health)) {
        let mut health = self.health.lock();
        match &lasting {
            _ if health.failure == lasting => {}
            Some(cause) => tracing::error!("{cause}"),
            None => tracing::info!("`{}` works again", self.name),
        }
        (health.failure, *self.delay.lock()) = (lasting, Duration::ZERO);
        update(&mut health);
    }

    /// Shows a failure, and then waits: twice as long as the last time, and at least `usual` or what a server asked for.
    pub async fn back_off(&self, error: anyhow::Error, usual: Duration) {
        // `apply` has checked the definition, against the settings as they were then.
        let advice = if error.is::<Mistakes>() { "\nIf brackish.toml has changed, restart `brackish up`." } else { "" };
        let cause = format!("{error:#}{advice}");
        if self.health.lock().failure.replace(cause.clone()).as_ref() != Some(&cause) {
            tracing::error!("`{}` failed, and will be tried again: {cause}", self.name);
        }
        let asked = error.downcast_ref::<Refused>().and_then(|refused| refused.retry_after).unwrap_or_default();
        let usual = usual.min(LONGEST_FIRST_DELAY);
        let delay = (*self.delay.lock() * 2).clamp(usual.max(FIRST_DELAY), LONGEST_DELAY.max(4 * usual));
        *self.delay.lock() = delay;
        self.sleep(delay.max(asked.min(LONGEST_RETRY_AFTER))).await;
    }

    pub async fn sleep(&self, length: Duration) {
        tokio::time::timeout(length, self.stop.cancelled()).await.ok();
    }
}

struct Running {
    /// Everything that it must be started again for.
    identity: (String, Control),
    stop: CancellationToken,
    handle: AbortOnDropHandle<()>,
}

struct Supervisor {
    stores: Arc<Stores>,
    connections: Connections,
    vetting: Vetting,
    running: BTreeMap<String, Running>,
    health: BTreeMap<String, Arc<Mutex<Health>>>,
    lock: Option<File>,
    /// While this process leads: the last report, and when it was written.
    reported: Option<(Report, Instant)>,
}

/// Runs until `stop`, and then lets the sinks finish what they are delivering.
pub async fn run(stores: Arc<Stores>, connections: Connections, stop: CancellationToken) {
    let (running, health, lock, reported) = Default::default();
    let vetting = Vetting::new(&stores);
    let mut supervisor = Supervisor { stores, connections, vetting, running, health, lock, reported };
    let mut tending = supervisor.stores.supervisor.task("starting the sources and sinks");
    while !stop.is_cancelled() {
        tending.record(supervisor.tend().await).await;
        tokio::time::timeout(supervisor.stores.generation_poll(), stop.cancelled()).await.ok();
    }
    supervisor.running.values().for_each(|running| running.stop.cancel());
    futures::future::join_all(std::mem::take(&mut supervisor.running).into_values().map(|task| task.handle)).await;
    supervisor.report(true).await.ok();
}

impl Supervisor {
    /// This only saves work. Two processes that both take themselves for the leader fence each other.
    async fn leads(&mut self, program: &Program) -> Result<bool> {
        if !self.stores.log.is_embedded() {
            return self.stores.leads("connectors", program).await;
        } else if self.lock.is_none() {
            let file = File::options().append(true).create(true).open(self.stores.scratch.join("connectors.lock"))?;
            self.lock = file.try_lock().is_ok().then_some(file);
        }
        Ok(self.lock.is_some())
    }

    async fn tend(&mut self) -> Result<()> {
        let (revision, program) = self.stores.current().await?;
        let sources = program.definitions.sources.iter().map(|(name, source)| (name, source.origin.canonical()));
        let defined: BTreeMap<_, _> =
            sources.chain(program.sinks.iter().map(|(name, sink)| (name, sink.fingerprint.clone()))).collect();
        let leads = !defined.is_empty() && self.leads(&program).await?;
        let mut wanted = BTreeMap::new();
        if leads {
            let controls = self.stores.catalog.controls().await?;
            let control = |name: &String| controls.get(name).copied().unwrap_or_default();
            wanted.extend(defined.iter().map(|(name, text)| (*name, (text.clone(), control(name)))));
            wanted.retain(|_, (_, control)| !control.is_paused);
            let is_wanted = |name: &String| wanted.contains_key(name);
            let barred = self.vetting.barred(&self.stores, &self.connections, revision, &program, is_wanted).await?;
            wanted.retain(|name, _| !barred.contains(*name));
        }
        for (_, running) in self.running.iter().filter(|(name, task)| wanted.get(name) != Some(&task.identity)) {
            running.stop.cancel();
        }
        self.running.retain(|_, running| !running.handle.is_finished());
        if !leads {
            self.reported = None;
            return Ok(());
        } else if self.reported.is_none() {
            let report = self.stores.catalog.report().await?;
            self.health =
                report.connectors.iter().map(|(name, was)| (name.clone(), Arc::new(was.clone().into()))).collect();
            self.reported = Some((Report::default(), Instant::now()));
        }
        self.health.retain(|name, _| defined.contains_key(name));

        wanted.retain(|name, _| !self.running.contains_key(*name));
        for (name, identity) in wanted {
            let health = Arc::clone(self.health.entry(name.clone()).or_default());
            let task = Task::new(&self.stores, &self.connections, &program, name);
            let task = Task { revision, control: identity.1, health, ..task };
            task.health.lock().failure = None;
            let (stop, handle) = (task.stop.clone(), AbortOnDropHandle::new(start(task)));
            self.running.insert(name.clone(), Running { identity, stop, handle });
        }
        self.report(false).await
    }

    async fn report(&mut self, is_last: bool) -> Result<()> {
        let Some((last, written)) = &mut self.reported else { return Ok(()) };
        let describe = |(name, health): (&String, &Arc<Mutex<Health>>)| {
            (name.clone(), Health { is_running: self.running.contains_key(name), ..health.lock().clone() })
        };
        let report = Report { at: now(), connectors: self.health.iter().map(describe).collect() };
        let is_news = report.connectors != last.connectors && written.elapsed() >= REPORT_EVERY;
        if is_last || is_news || age(last.at) >= HEARTBEAT {
            self.stores.catalog.set_report(&report).await?;
            (*last, *written) = (report, Instant::now());
        }
        Ok(())
    }
}

fn start(task: Task) -> JoinHandle<()> {
    tokio::spawn(async move {
        if task.program.sinks.contains_key(&task.name) {
            while !task.stop.is_cancelled()
                && let Err(error) = sinks::run(&task).await
            {
                task.back_off(error, Duration::ZERO).await;
            }
        } else {
            sources::run(&task).await;
        }
    })
}

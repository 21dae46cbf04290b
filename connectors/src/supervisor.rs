//! The connectors role: one task for each source and sink that is defined and not paused, in one process at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_compute::Program;
use brackish_error::Result;
use brackish_node::Node;
use brackish_runtime::clock::age;
use brackish_runtime::now;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::connections::Connections;
use crate::connector::Connector;
use crate::rights::Vetting;
use crate::state::{self, Control, HEARTBEAT, Health, HealthReport};
use crate::{sinks, sources};

const REPORT_EVERY: Duration = Duration::from_secs(1);
struct Running {
    /// Everything that it must be started again for.
    identity: (String, Control),
    stop: CancellationToken,
    handle: AbortOnDropHandle<()>,
}

struct Supervisor {
    node: Arc<Node>,
    connections: Connections,
    vetting: Vetting,
    running: BTreeMap<String, Running>,
    health: BTreeMap<String, Arc<Mutex<Health>>>,
    lock: Option<File>,
    /// While this process leads: the last report, and when it was written.
    reported: Option<(HealthReport, Instant)>,
}

/// Runs until `stop`, and then lets the sinks finish what they are delivering.
pub async fn run(node: Arc<Node>, connections: Connections, stop: CancellationToken) {
    let vetting = Vetting::new(&node.stores.storage);
    let mut supervisor = Supervisor {
        node,
        connections,
        vetting,
        running: Default::default(),
        health: Default::default(),
        lock: Default::default(),
        reported: Default::default(),
    };
    let mut tending = supervisor.node.supervisor.task("starting the sources and sinks");
    while !stop.is_cancelled() {
        tending.record(supervisor.tend().await).await;
        tokio::time::timeout(supervisor.node.stores.generation_poll(), stop.cancelled()).await.ok();
    }
    supervisor.running.values().for_each(|running| running.stop.cancel());
    futures::future::join_all(std::mem::take(&mut supervisor.running).into_values().map(|running| running.handle))
        .await;
    supervisor.report(true).await.ok();
}

impl Supervisor {
    /// This only saves work. Two processes that both take themselves for the leader fence each other.
    async fn leads(&mut self, program: &Program) -> Result<bool> {
        if !self.node.stores.log.is_embedded() {
            return self.node.leads("connectors", program).await;
        } else if self.lock.is_none() {
            let file =
                File::options().append(true).create(true).open(self.node.stores.scratch.join("connectors.lock"))?;
            self.lock = file.try_lock().is_ok().then_some(file);
        }
        Ok(self.lock.is_some())
    }

    async fn tend(&mut self) -> Result<()> {
        let (revision, program) = self.node.programs.applied().await?;
        let sources = program.definitions.sources.iter().map(|(name, source)| (name, source.origin.canonical()));
        let defined: BTreeMap<_, _> =
            sources.chain(program.sinks.iter().map(|(name, sink)| (name, sink.fingerprint.clone()))).collect();
        let leads = !defined.is_empty() && self.leads(&program).await?;
        let mut wanted = BTreeMap::new();
        if leads {
            let controls = state::controls(&self.node.stores.storage).await?;
            let control = |name: &String| controls.get(name).copied().unwrap_or_default();
            wanted.extend(defined.iter().map(|(name, text)| (*name, (text.clone(), control(name)))));
            wanted.retain(|_, (_, control)| !control.is_paused);
            let is_wanted = |name: &String| wanted.contains_key(name);
            let barred = self.vetting.barred(&self.node, &self.connections, revision, &program, is_wanted).await?;
            wanted.retain(|name, _| !barred.contains(*name));
        }
        for (_, running) in self.running.iter().filter(|(name, running)| wanted.get(name) != Some(&running.identity)) {
            running.stop.cancel();
        }
        self.running.retain(|_, running| !running.handle.is_finished());
        if !leads {
            self.reported = None;
            return Ok(());
        } else if self.reported.is_none() {
            let report = state::report(&self.node.stores.storage).await;
            self.health =
                report.connectors.iter().map(|(name, was)| (name.clone(), Arc::new(was.clone().into()))).collect();
            self.reported = Some((HealthReport::default(), Instant::now()));
        }
        self.health.retain(|name, _| defined.contains_key(name));

        wanted.retain(|name, _| !self.running.contains_key(*name));
        for (name, identity) in wanted {
            let health = Arc::clone(self.health.entry(name.clone()).or_default());
            let connector = Connector::new(&self.node, &self.connections, &program, name);
            let connector = Connector { revision, control: identity.1, health, ..connector };
            connector.health.lock().failure = None;
            let stop = connector.stop.clone();
            let handle = AbortOnDropHandle::new(start(connector));
            self.running.insert(name.clone(), Running { identity, stop, handle });
        }
        self.report(false).await
    }

    async fn report(&mut self, is_last: bool) -> Result<()> {
        let Some((last, written)) = &mut self.reported else { return Ok(()) };
        let describe = |(name, health): (&String, &Arc<Mutex<Health>>)| {
            (name.clone(), Health { is_running: self.running.contains_key(name), ..health.lock().clone() })
        };
        let report = HealthReport { at: now(), connectors: self.health.iter().map(describe).collect() };
        let is_news = report.connectors != last.connectors && written.elapsed() >= REPORT_EVERY;
        if is_last || is_news || age(last.at) >= HEARTBEAT {
            state::set_report(&self.node.stores.storage, &report).await?;
            *last = report;
            *written = Instant::now();
        }
        Ok(())
    }
}

fn start(connector: Connector) -> JoinHandle<()> {
    tokio::spawn(async move {
        if connector.program.sinks.contains_key(&connector.name) {
            while !connector.stop.is_cancelled()
                && let Err(error) = sinks::run(&connector).await
            {
                connector.back_off(error, Duration::ZERO).await;
            }
        } else {
            sources::run(&connector).await;
        }
    })
}

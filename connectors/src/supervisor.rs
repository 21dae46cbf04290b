//! The connectors role: one task for each source, sink and alert that is defined and not paused, in one of the processes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use brackish_compute::Program;
use brackish_error::Result;
use brackish_node::{Node, WorkShare};
use brackish_schemas::Origin;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_64;

use crate::connections::Connections;
use crate::connections::settings::ConnectionSettings;
use crate::connector::Connector;
use crate::reporting::Reporter;
use crate::rights::Vetting;
use crate::sources::log::{self, Hubs, Keeper};
use crate::state::{self, Control};
use crate::{alerts, sinks, sources};

const KEEP_EVERY: Duration = Duration::from_secs(5);

/// Everything that a source or sink must be started again for.
#[derive(PartialEq)]
struct Identity {
    definition: String,
    connection: Option<ConnectionSettings>,
    control: Control,
}

struct Running {
    identity: Identity,
    stop: CancellationToken,
    handle: AbortOnDropHandle<()>,
}

struct Supervisor {
    node: Arc<Node>,
    connections: watch::Receiver<Connections>,
    hubs: Arc<Hubs>,
    /// By connection.
    kept_log_bytes: watch::Receiver<BTreeMap<String, u64>>,
    vetting: Vetting,
    running: BTreeMap<String, Running>,
    reporter: Reporter,
    lock: Option<File>,
}

/// Runs until `stop`, and then lets the sinks finish what they are delivering.
pub async fn run(node: Arc<Node>, connections: watch::Receiver<Connections>, stop: CancellationToken) {
    let (measured, kept_log_bytes) = watch::channel(BTreeMap::new());
    let _keeper = AbortOnDropHandle::new(tokio::spawn(keep_logs(Arc::clone(&node), connections.clone(), measured)));
    let mut supervisor = Supervisor {
        vetting: Vetting::new(&node.stores.storage),
        reporter: Reporter::new(&node.stores.storage),
        node,
        connections,
        hubs: Arc::default(),
        kept_log_bytes,
        running: BTreeMap::new(),
        lock: None,
    };
    let mut tending = supervisor.node.supervisor.task("starting the sources and sinks");
    while !stop.is_cancelled() {
        tending.record(supervisor.tend().await).await;
        tokio::time::timeout(supervisor.node.stores.generation_poll(), stop.cancelled()).await.ok();
    }
    supervisor.running.values().for_each(|running| running.stop.cancel());
    futures::future::join_all(supervisor.running.into_values().map(|running| running.handle)).await;
    supervisor.reporter.withdraw().await.ok();
}

async fn keep_logs(
    node: Arc<Node>,
    connections: watch::Receiver<Connections>,
    measured: watch::Sender<BTreeMap<String, u64>>,
) {
    let mut keeper = Keeper::new(&node);
    let mut task = node.supervisor.task("freeing the databases' logs");
    loop {
        let connections = connections.borrow().clone();
        let released = keeper.release(&connections).await;
        let kept = keeper.measure().await.map(|kept| measured.send_replace(kept));
        task.record(released.and(kept)).await;
        tokio::time::sleep(KEEP_EVERY).await;
    }
}

/// The sources that follow one database's log go to one process, since they share a reader.
fn task_number(program: &Program, name: &str) -> u64 {
    xxh3_64(program.definitions.sources.get(name).and_then(log::connection_of).unwrap_or(name).as_bytes())
}

impl Supervisor {
    /// This only saves work. Two processes that both take a source or sink for theirs fence each other.
    async fn share(&mut self, program: &Program) -> Result<Option<WorkShare>> {
        if !self.node.stores.log.is_embedded() {
            return self.node.share("connectors", program).await.map(Some);
        } else if self.lock.is_none() {
            let file =
                File::options().append(true).create(true).open(self.node.stores.scratch.join("connectors.lock"))?;
            self.lock = file.try_lock().is_ok().then_some(file);
        }
        Ok(self.lock.is_some().then_some(WorkShare::ALL))
    }

    /// The sources and sinks of this process, the paused ones too.
    async fn own(&mut self, program: &Program, connections: &Connections) -> Result<BTreeMap<String, Identity>> {
        let definitions = &program.definitions;
        let sources = definitions.sources.iter().map(|(name, source)| {
            // One that follows a log checks the stream's key against the table's.
            let stream = definitions.streams.get(&source.stream).filter(|_| log::connection_of(source).is_some());
            let stream = stream.map(|stream| stream.origin.canonical()).unwrap_or_default();
            (name, source.origin.canonical() + &stream, &source.origin)
        });
        let sinks =
            program.sinks.iter().map(|(name, sink)| (name, sink.fingerprint.clone(), &definitions.sinks[name].origin));
        let alerts = program
            .alerts
            .iter()
            .map(|(name, alert)| (name, alert.fingerprint.clone(), &definitions.alerts[name].origin));
        let mut defined: Vec<(&String, String, &Origin)> = sources.chain(sinks).chain(alerts).collect();
        let share = if defined.is_empty() { None } else { self.share(program).await? };
        let Some(share) = share else { return Ok(BTreeMap::new()) };
        defined.retain(|(name, ..)| share.has(task_number(program, name)));
        let controls = state::controls(&self.node.stores.storage).await?;
        let identify = |(name, definition, origin): (&String, String, &Origin)| {
            let connection = origin.options.get("connection").and_then(|(name, _)| connections.settings().get(name));
            let control = controls.get(name).copied().unwrap_or_default();
            (name.clone(), Identity { definition, connection: connection.cloned(), control })
        };
        Ok(defined.into_iter().map(identify).collect())
    }

    async fn tend(&mut self) -> Result<()> {
        let (revision, program) = self.node.programs.applied().await?;
        let connections = self.connections.borrow().clone();
        let mut wanted = self.own(&program, &connections).await?;
        let own: Vec<String> = wanted.keys().cloned().collect();
        wanted.retain(|_, identity| !identity.control.is_paused);
        let is_wanted = |name: &String| wanted.contains_key(name);
        let barred = self.vetting.barred(&self.node, &connections, revision, &program, is_wanted).await?;
        wanted.retain(|name, _| !barred.contains(name));
        for (_, running) in self.running.iter().filter(|(name, running)| wanted.get(*name) != Some(&running.identity)) {
            running.stop.cancel();
        }
        self.running.retain(|_, running| !running.handle.is_finished());
        self.reporter.adopt(&own.iter().collect::<BTreeSet<_>>()).await;

        wanted.retain(|name, _| !self.running.contains_key(name));
        for (name, identity) in wanted {
            let health = self.reporter.health(&name);
            health.lock().failure = None;
            let connector = Connector::new(&self.node, &connections, &program, &name);
            let connector =
                Connector { revision, control: identity.control, health, hubs: Arc::clone(&self.hubs), ..connector };
            let stop = connector.stop.clone();
            let handle = AbortOnDropHandle::new(start(connector));
            self.running.insert(name, Running { identity, stop, handle });
        }
        let definitions = &program.definitions;
        for name in &own {
            let connection = definitions.sources.get(name).and_then(log::connection_of);
            let health = self.reporter.health(name);
            let mut health = health.lock();
            health.is_running = self.running.contains_key(name);
            health.kept_log_bytes = connection.and_then(|name| self.kept_log_bytes.borrow().get(name).copied());
        }
        self.reporter.report(|name| definitions.is_connector(name)).await
    }
}

fn start(connector: Connector) -> JoinHandle<()> {
    tokio::spawn(async move {
        if connector.program.definitions.sources.contains_key(&connector.name) {
            return sources::run(&connector).await;
        }
        let is_alert = connector.program.alerts.contains_key(&connector.name);
        while !connector.stop.is_cancelled()
            && let Err(error) = if is_alert { alerts::run(&connector).await } else { sinks::run(&connector).await }
        {
            connector.back_off(error, Duration::ZERO).await;
        }
    })
}

//! `brackish up`

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brackish_batch::recompute::any_generation;
use brackish_connectors::Connections;
use brackish_error::{Result, bail};
use brackish_gateway::{Pages, Ports, Setup, Site};
use brackish_node::Node;
use brackish_operations::apply::Proposal;
use brackish_operations::jobs::Jobs;
use brackish_runtime::cores;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::ports::Addresses;
use super::{apply, stop_signal};
use crate::definitions::sql_files;
use crate::project::{Project, SETTINGS_FILE, read_settings};
use crate::{embedded, threads};

/// How long the requests and deliveries that are under way get to finish after a signal.
const DRAIN_TIME: Duration = Duration::from_secs(10);
/// And how long the storage gets to take back the report of failing tasks.
const FAREWELL: Duration = Duration::from_secs(1);
const RELOAD_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Role {
    /// Folds the log into links
    Speed,
    /// Archives the log, recomputes, cleans up and runs jobs
    Batch,
    /// Takes events and answers queries, over HTTP and the Postgres protocol
    Serving,
    /// Runs the sources, the sinks and the alerts
    Connectors,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The roles to run
    #[arg(
        long = "role",
        value_name = "ROLES",
        value_delimiter = ',',
        default_value = "speed,batch,serving,connectors"
    )]
    pub roles: Vec<Role>,
    #[command(flatten)]
    pub addresses: Addresses,
}

pub async fn run(project: &Project, Arguments { roles, addresses }: Arguments) -> Result<()> {
    let ports = if roles.contains(&Role::Serving) { Some(addresses.bind(project).await?) } else { None };
    if project.node.stores.catalog.current().await?.is_none() {
        apply::start(project).await?.report.lines().for_each(|line| tracing::info!("{line}"));
    } else {
        let proposal = async { Proposal::new(&project.node, sql_files(&project.folder)?, &project.folder).await };
        if !proposal.await.is_ok_and(|proposal| proposal.changes.is_empty()) {
            tracing::warn!(
                "the *.sql files differ from the applied definitions, which stay in use; see `brackish apply --dry-run`"
            );
        }
        any_generation(&project.node).await?;
    }
    serve(project, &roles, ports, JoinSet::new()).await
}

/// Runs the roles, beside any `tasks` that are already running, until a signal comes.
pub async fn serve(project: &Project, roles: &[Role], ports: Option<Ports>, mut tasks: JoinSet<()>) -> Result<()> {
    let signalled = stop_signal()?;
    let node = &project.node;
    let _mark = node.stores.mark_server().await;
    let stop = CancellationToken::new();
    let schedule = project.settings.schedule();
    let batch_threads = threads::start("batch", cores())?;
    // These finish what they have under way when they are told to stop.
    let mut draining = JoinSet::new();
    let (reloaded, connections) = watch::channel(project.connections.clone());
    tasks.spawn(reload_connections(Arc::clone(node), project.folder.clone(), reloaded));
    if let Some(ports) = ports {
        let setup = setup(project, connections.clone(), &batch_threads, &stop)?;
        let mut lines =
            format!("{}://{}\n", if setup.tls.is_some() { "https" } else { "http" }, ports.http.local_addr()?);
        if let Some(postgres) = &ports.postgres {
            lines += &format!("postgres://{}/brackish\n", postgres.local_addr()?);
        }
        stdout().write_all(lines.as_bytes())?;
        draining.spawn(brackish_gateway::serve(setup, ports));
    }
    let reporter = Arc::clone(node);
    tasks.spawn(async move { reporter.supervisor.keep_reporting().await });
    if roles.contains(&Role::Speed) {
        tasks.spawn(brackish_speed::run(Arc::clone(node)));
        tasks.spawn(brackish_serving::learning::run(Arc::clone(node)));
    }
    if roles.contains(&Role::Batch) {
        tasks.spawn(Jobs::new(&node.stores.storage).run(Arc::clone(node), schedule.grace, batch_threads.clone()));
        tasks.spawn_on(brackish_batch::run(Arc::clone(node), schedule), &batch_threads);
    }
    if roles.contains(&Role::Connectors) {
        draining.spawn(brackish_connectors::run(Arc::clone(node), connections, stop.clone()));
    }
    tracing::info!("running; Ctrl-C stops it");

    tokio::select! {
        () = signalled => {}
        // Roles retry whatever fails, so one ends only by a bug. Going on without it would hide that.
        Some(ended) = tasks.join_next() => bail!("a role stopped: {ended:?}"),
        Some(ended) = draining.join_next() => bail!("a role stopped: {ended:?}"),
    }
    tracing::info!("stopping");
    stop.cancel();
    tokio::time::timeout(DRAIN_TIME, draining.join_all()).await.ok();
    tasks.shutdown().await;
    tokio::time::timeout(FAREWELL, node.supervisor.withdraw()).await.ok();
    Ok(())
}

/// Settings that cannot be read leave the connections as they were, and show in `status`.
async fn reload_connections(node: Arc<Node>, folder: PathBuf, connections: watch::Sender<Connections>) {
    let mut task = node.supervisor.task("reading the connections in brackish.toml");
    let mut last_read = None;
    loop {
        tokio::time::sleep(RELOAD_EVERY).await;
        let reloaded = read_settings(&folder).and_then(|settings| {
            // A file that is being saved is empty for a moment, so only what is read twice counts.
            let is_settled = last_read.replace(settings.connections.clone()).as_ref() == Some(&settings.connections);
            if is_settled && settings.connections != *connections.borrow().settings() {
                connections.send_replace(Connections::new(&settings.connections, &folder)?);
                tracing::info!("the connections in {SETTINGS_FILE} have changed");
            }
            Ok(())
        });
        task.record(reloaded).await;
    }
}

fn setup(
    project: &Project,
    connections: watch::Receiver<Connections>,
    batch_threads: &Handle,
    stop: &CancellationToken,
) -> Result<Setup> {
    let settings = &project.settings;
    let folder = &project.folder;
    let console = std::env::var_os("BRACKISH_CONSOLE").map(|folder| Site::Folder(folder.into()));
    let pages = Pages {
        console: console.unwrap_or_else(|| Site::Embedded(embedded::under("console/dist"))),
        app: Site::Folder(folder.join("public")),
        settings: serde_json::to_value(&settings.pages.settings)?,
    };
    Ok(Setup {
        node: Arc::clone(&project.node),
        connections,
        limits: settings.limits.clone(),
        tls: settings.tls.as_ref().map(|identity| identity.server(folder)).transpose()?,
        pages,
        query_threads: threads::start("query", cores())?,
        batch_threads: batch_threads.clone(),
        stop: stop.clone(),
    })
}

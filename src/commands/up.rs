//! `brackish up`

use std::io::{Write, stdout};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use brackish_batch::apply::Proposal;
use brackish_batch::recompute::any_generation;
use brackish_serving::{Serving, http};
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::apply;
use crate::project::Project;

/// How long the requests and deliveries that are under way get to finish after a signal.
const DRAIN_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Role {
    /// Folds the log into links
    Speed,
    /// Archives the log, recomputes and cleans up
    Batch,
    /// Takes events and answers queries over HTTP
    Serving,
    /// Runs the sources and sinks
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
    pub address: Address,
}

#[derive(clap::Args)]
pub struct Address {
    /// The loopback address for HTTP. Port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070")]
    listen: String,
}

impl Address {
    pub async fn bind(&self) -> Result<TcpListener> {
        let cannot = || format!("cannot listen on {}; choose another address with --listen", self.listen);
        let addresses: Vec<_> = tokio::net::lookup_host(&self.listen).await.with_context(cannot)?.collect();
        let is_loopback = addresses.iter().all(|address| address.ip().is_loopback());
        ensure!(
            is_loopback,
            "{} is not a loopback address, and the server has no accounts to guard any other",
            self.listen
        );
        TcpListener::bind(&addresses[..]).await.with_context(cannot)
    }
}

pub async fn run(project: &Project, Arguments { roles, address }: Arguments) -> Result<()> {
    let listener = if roles.contains(&Role::Serving) { Some(address.bind().await?) } else { None };
    if project.stores.catalog.current().await?.is_none() {
        eprintln!("{}", apply::start(project).await?);
    } else {
        let proposal = async { Proposal::new(&project.stores, project.sql_files()?, &project.folder).await };
        if !proposal.await.is_ok_and(|proposal| proposal.changes.is_empty()) {
            eprintln!(
                "warning: the *.sql files differ from the applied definitions, which stay in use; see `brackish apply --dry-run`"
            );
        }
        any_generation(&project.stores).await?;
    }
    serve(project, &roles, listener, None, JoinSet::new()).await
}

/// Runs the roles, beside any `tasks` that are already running, until a signal comes.
pub async fn serve(
    project: &Project,
    roles: &[Role],
    listener: Option<TcpListener>,
    page: Option<&'static str>,
    mut tasks: JoinSet<()>,
) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (stores, stop) = (&project.stores, CancellationToken::new());
    if roles.contains(&Role::Speed) {
        tasks.spawn(brackish_speed::run(Arc::clone(stores)));
    }
    if roles.contains(&Role::Batch) {
        tasks.spawn(brackish_batch::run(Arc::clone(stores), project.settings.schedule()));
    }
    // These finish what they have under way when they are told to stop.
    let mut server = JoinSet::new();
    if roles.contains(&Role::Connectors) {
        server.spawn(brackish_connectors::run(Arc::clone(stores), project.connections.clone(), stop.clone()).map(Ok));
    }
    if let Some(listener) = listener {
        let serving = Serving::new(stores);
        tasks.spawn(Arc::clone(&serving).follow());
        writeln!(stdout(), "http://{}", listener.local_addr()?)?;
        server.spawn(http::serve(listener, serving, project.settings.http(), page, stop.clone()));
    }
    tracing::info!("running; Ctrl-C stops it");

    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        // Roles retry whatever fails, so one ends only by a bug. Going on without it would hide that.
        Some(ended) = tasks.join_next() => bail!("a role stopped: {ended:?}"),
        Some(ended) = server.join_next() => return ended?,
    }
    stop.cancel();
    tokio::time::timeout(DRAIN_TIME, server.join_all()).await.ok();
    tasks.shutdown().await;
    Ok(())
}

//! `brackish scheduler` and `brackish executor`

use std::io::{Write, stdout};
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use brackish_batch::cluster::{self, Address, Credentials};
use brackish_error::{Context, Result, bail, ensure};
use brackish_runtime::cores;
use brackish_runtime::tls::MutualTls;
use tokio::net::TcpListener;

use super::stop_signal;
use crate::project::Project;

/// How long an executor that is told to stop has to tell the scheduler, which then runs its tasks elsewhere at once.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Scheduler {
    /// Where it listens. Any address but loopback needs --tls-ca. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7071")]
    listen: SocketAddr,
    /// The authority, in PEM, whose certificates alone are let in
    #[arg(long, value_name = "FILE", requires_all = ["tls_certificate", "tls_key"])]
    tls_ca: Option<PathBuf>,
    /// Its own certificate from that authority, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_ca")]
    tls_certificate: Option<PathBuf>,
    /// That certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_ca")]
    tls_key: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Executor {
    /// Where it listens for the scheduler. Any address but loopback needs batch.cluster_tls. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// The host by which the scheduler reaches it [default: that of --listen]
    #[arg(long, value_name = "HOST", value_parser = url::Host::parse)]
    advertise: Option<url::Host>,
    /// How many tasks it runs at once [default: one for each core]
    #[arg(long, value_name = "N")]
    slots: Option<NonZeroU16>,
}

/// `remedy` says how to give it credentials.
async fn bind(address: SocketAddr, credentials: Option<&Credentials>, remedy: &str) -> Result<TcpListener> {
    ensure!(
        credentials.is_some() || address.ip().is_loopback(),
        Invalid,
        "{address} is not a loopback address, so it needs mutual TLS to keep others out; {remedy}"
    );
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

pub async fn scheduler(Scheduler { listen, tls_ca, tls_certificate, tls_key }: Scheduler) -> Result<()> {
    let credentials = match (tls_ca, tls_certificate, tls_key) {
        (Some(ca_file), Some(certificate_file), Some(key_file)) => {
            Some(Credentials::read(&MutualTls { ca_file, certificate_file, key_file })?)
        }
        _ => None,
    };
    let stop = stop_signal()?;
    let listener = bind(listen, credentials.as_ref(), "give --tls-ca, --tls-certificate and --tls-key").await?;
    writeln!(stdout(), "{}", listener.local_addr()?)?;
    tracing::info!("running; Ctrl-C stops it");
    tokio::select! {
        () = stop => Ok(()),
        outcome = cluster::schedule(listener, credentials) => outcome,
    }
}

pub async fn executor(project: &Project, Executor { listen, advertise, slots }: Executor) -> Result<()> {
    let settings = project.node.capacity.cluster.as_ref();
    let scheduler = Address::of(settings.context("an executor needs batch.cluster in brackish.toml")?)?;
    let advertise = match advertise {
        Some(host) => host.to_string(),
        None if listen.ip().is_unspecified() => {
            bail!(Invalid, "--listen {listen} needs --advertise, to say which host this is")
        }
        None if listen.is_ipv6() => format!("[{}]", listen.ip()),
        None => listen.ip().to_string(),
    };
    // Ballista binds the port itself, and must know its number first.
    let listen = bind(listen, scheduler.credentials(), "set batch.cluster_tls in brackish.toml").await?.local_addr()?;
    if let Some(credentials) = scheduler.credentials() {
        credentials.check_serves(&advertise).await.context("batch.cluster_tls")?;
    }
    let slots = slots.map_or(cores(), |slots| slots.get().into());
    let perform = brackish_operations::task_kinds().performer(&project.node);
    let executor = cluster::Executor { scheduler: scheduler.clone(), listen, advertise, slots, perform };
    let mut stop = Box::pin(stop_signal()?);
    let mut task = project.node.supervisor.task("working for the scheduler");
    writeln!(stdout(), "{listen}")?;
    tracing::info!("running {slots} at a time for the scheduler at {scheduler}; Ctrl-C stops it");
    loop {
        let mut work = Box::pin(async {
            let outcome = cluster::execute(&project.node.stores, &executor).await;
            task.record(outcome.with_context(|| format!("the scheduler at {scheduler}"))).await;
        });
        tokio::select! {
            biased;
            () = &mut stop => {
                tokio::time::timeout(FAREWELL, work).await.ok();
                return Ok(());
            }
            () = &mut work => {}
        }
    }
}

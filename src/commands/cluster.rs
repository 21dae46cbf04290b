//! `brackish scheduler` and `brackish executor`

use std::io::{Write, stdout};
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use brackish_batch::cluster::{self, Address};
use brackish_infra::cores;
use tokio::net::TcpListener;

use super::stop_signal;
use crate::project::Project;

/// How long an executor that is told to stop has to tell the scheduler, which then runs its tasks elsewhere at once.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Scheduler {
    /// Where it listens. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7071")]
    listen: SocketAddr,
}

#[derive(clap::Args)]
pub struct Executor {
    /// Where it listens for the scheduler. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// The host by which the scheduler reaches it [default: that of --listen]
    #[arg(long, value_name = "HOST", value_parser = url::Host::parse)]
    advertise: Option<url::Host>,
    /// How many tasks it runs at once [default: one for each core]
    #[arg(long, value_name = "N")]
    slots: Option<NonZeroU16>,
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    if !address.ip().is_loopback() {
        tracing::warn!("{address} has no authentication, so keep it on a private network");
    }
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

pub async fn scheduler(Scheduler { listen }: Scheduler) -> Result<()> {
    let (stop, listener) = (stop_signal()?, bind(listen).await?);
    writeln!(stdout(), "{}", listener.local_addr()?)?;
    tracing::info!("running; Ctrl-C stops it");
    tokio::select! {
        () = stop => Ok(()),
        outcome = cluster::schedule(listener) => outcome,
    }
}

pub async fn executor(project: &Project, Executor { listen, advertise, slots }: Executor) -> Result<()> {
    let scheduler = project.settings.scheduler().context("an executor needs batch.cluster in brackish.toml")?;
    let advertise = match advertise {
        Some(host) => host.to_string(),
        None if listen.ip().is_unspecified() => bail!("--listen {listen} needs --advertise, to say which host this is"),
        None if listen.is_ipv6() => format!("[{}]", listen.ip()),
        None => listen.ip().to_string(),
    };
    // Ballista binds the port itself, and must know its number first.
    let listen = bind(listen).await?.local_addr()?;
    let slots = slots.map_or(cores(), |slots| slots.get().into());
    let executor = cluster::Executor { scheduler: Address::parse(scheduler)?, listen, advertise, slots };
    let (mut stop, mut task) = (Box::pin(stop_signal()?), project.stores.supervisor.task("working for the scheduler"));
    writeln!(stdout(), "{listen}")?;
    tracing::info!("running {slots} at a time for the scheduler at {scheduler}; Ctrl-C stops it");
    loop {
        let mut work = Box::pin(async {
            let outcome = cluster::execute(&project.stores, &executor).await;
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

//! Running tasks on Apache DataFusion Ballista.
//!
//! A round of tasks is one Ballista job with a partition for each, so Ballista places them, notices a lost executor and
//! runs its tasks again. A partition holds only the path of an **order**, a file in the shared storage that says what
//! to do, and the executor answers with a file beside it. So the cluster's ports carry only paths and failures'
//! messages, and only someone who can write to the storage can give an executor a task. Off loopback, the ports are
//! those of `tunnel`, which adds mutual TLS.

mod client;
mod executor;
mod health;
mod scheduler;
mod tunnel;

use std::fmt;
use std::time::Duration;

use brackish_error::{Code, Context, OrCode, Result};
use brackish_node::Cluster;
use brackish_stores::storage::Damaged;
use serde::{Deserialize, Serialize};

pub(crate) use client::Round;
pub use executor::{Executor, Performer, execute};
pub use scheduler::schedule;
pub use tunnel::Credentials;

use tunnel::Route;

const HEARTBEAT: Duration = Duration::from_secs(2);
/// An executor that has been silent for this long is taken to be dead.
const SILENCE: Duration = Duration::from_secs(15);

/// Where and how a scheduler is reached.
#[derive(Clone)]
pub struct Address {
    host: String,
    port: u16,
    credentials: Option<Credentials>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let parse = |(host, port): (&str, &str)| {
            Some(Self { host: url::Host::parse(host).ok()?.to_string(), port: port.parse().ok()?, credentials: None })
        };
        text.rsplit_once(':')
            .and_then(parse)
            .context("expected the scheduler's HOST:PORT, such as 127.0.0.1:7071")
            .or_code(Code::Invalid)
    }

    /// Reads the certificates.
    pub fn of(cluster: &Cluster) -> Result<Self> {
        let credentials = cluster
            .tls
            .as_ref()
            .map(Credentials::read)
            .transpose()
            .context("batch.cluster_tls")
            .or_code(Code::Invalid)?;
        Ok(Self { credentials, ..Self::parse(&cluster.scheduler)? })
    }

    pub fn credentials(&self) -> Option<&Credentials> {
        self.credentials.as_ref()
    }

    fn route(&self) -> Result<Route> {
        match &self.credentials {
            Some(credentials) => Route::tunnel(credentials, &self.host, self.port),
            None => Ok(Route::direct(format!("http://{self}"))),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Why a task has no output.
#[derive(Serialize, Deserialize)]
enum Fault {
    /// A recompute may mend this by a replay.
    Damaged(Damaged),
    Other(Code, String),
}

const ORDER: &str = ".order";

fn output_of(order: &str) -> String {
    format!("{order}.output")
}

fn fault_of(order: &str) -> String {
    format!("{order}.fault")
}

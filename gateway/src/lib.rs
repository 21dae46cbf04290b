//! The two ports, HTTP and Postgres, and what guards them.
//!
//! Every request and every statement is checked against the accounts as they are then. Everything that a client can
//! make the process hold or do is counted against one of the [`Limits`], and refused past it, at once or after a
//! short wait.
//!
//! | Part | Job |
//! | --- | --- |
//! | [`http`] | The HTTP port. `http/routes.rs` lists its routes. |
//! | `postgres` | The Postgres port, with a `pg_catalog` for tools |
//! | `listener`, `limits` | Taking connections, and `[limits]` in the settings |
//! | [`access`] | Accounts, sessions and tokens |
//! | `queries`, `results` | Running a query within the limits, and holding its result until it is read |
//! | `editing`, [`saved`] | Definitions that are made through the API, and saved queries |
//! | `problem` | An error as HTTP sends it |
//! | `metrics` | `/metrics` |

pub mod access;
mod editing;
pub mod http;
mod limits;
mod listener;
mod metrics;
mod postgres;
mod problem;
mod queries;
mod results;
pub mod saved;

use std::sync::Arc;

use brackish_connectors::Connections;
use brackish_node::Node;
use brackish_operations::jobs::Jobs;
use brackish_operations::status::Reporter;
use brackish_serving::Serving;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;

pub use http::pages::{Pages, Site};
pub use limits::Limits;
pub use problem::Problem;

use access::Access;
use metrics::Metrics;
use results::Results;
use saved::SavedQueries;

pub struct Setup {
    pub node: Arc<Node>,
    pub connections: watch::Receiver<Connections>,
    pub limits: Limits,
    pub tls: Option<ServerConfig>,
    pub pages: Pages,
    /// SQL runs here, so that it cannot hold up the threads that take writes and answer lookups.
    pub query_threads: Handle,
    /// The same for changes to the definitions.
    pub batch_threads: Handle,
    pub stop: CancellationToken,
}

pub struct Ports {
    pub http: TcpListener,
    pub postgres: Option<TcpListener>,
}

impl Ports {
    pub fn is_loopback(&self) -> bool {
        let mut listeners = [&self.http].into_iter().chain(&self.postgres);
        listeners.all(|listener| listener.local_addr().is_ok_and(|address| address.ip().is_loopback()))
    }
}

struct Gateway {
    node: Arc<Node>,
    serving: Arc<Serving>,
    reporter: Reporter,
    connections: watch::Receiver<Connections>,
    limits: Limits,
    tls: Option<TlsAcceptor>,
    pages: Pages,
    access: Access,
    jobs: Jobs,
    saved: SavedQueries,
    metrics: Metrics,
    query_threads: Handle,
    batch_threads: Handle,
    stop: CancellationToken,
    queries: Arc<Semaphore>,
    lookups: Arc<Semaphore>,
    subscribers: Arc<Semaphore>,
    /// For the bodies of writes, and apart from them for those of other requests.
    writes: Semaphore,
    bodies: Semaphore,
    /// A small body may unpack to a large one, so only some compressed ones are decoded at once.
    unpacking: Arc<Semaphore>,
    results: Arc<Results>,
    /// One change to the definitions at a time.
    changing: Arc<Semaphore>,
    backlogs: http::Backlogs,
}

impl Gateway {
    /// As the settings have them now.
    fn connections(&self) -> Connections {
        self.connections.borrow().clone()
    }
}

/// Serves until it is told to stop, and then finishes what is under way.
pub async fn serve(setup: Setup, ports: Ports) {
    let Setup { node, connections, limits, tls, pages, query_threads, batch_threads, stop } = setup;
    let allow = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
    let serving = Serving::new(&node);
    let gateway = Arc::new(Gateway {
        reporter: Reporter::new(&node, &serving),
        serving,
        access: Access::new(&node, ports.is_loopback(), limits.login_failures),
        jobs: Jobs::new(&node.stores.storage),
        saved: SavedQueries::new(&node.stores.storage),
        metrics: Metrics::default(),
        tls: tls.map(|config| Arc::new(config).into()),
        queries: allow(limits.queries),
        lookups: allow(limits.queries),
        subscribers: allow(limits.subscribers),
        writes: Semaphore::new(http::SHARES),
        bodies: Semaphore::new(http::SHARES),
        unpacking: allow(2 * brackish_runtime::cores()),
        results: Results::new(limits.result_size.0, node.stores.scratch.clone()),
        changing: allow(1),
        backlogs: Default::default(),
        node,
        connections,
        limits,
        pages,
        query_threads,
        batch_threads,
        stop,
    });
    let postgres = futures::future::OptionFuture::from(ports.postgres.map(|port| postgres::serve(&gateway, port)));
    let background = async {
        tokio::join!(Arc::clone(&gateway.serving).follow(), gateway.access.follow(), http::watch_backlogs(&gateway))
    };
    tokio::select! {
        _ = futures::future::join(http::serve(&gateway, ports.http), postgres) => {}
        _ = background => {}
    }
}

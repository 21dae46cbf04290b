//! Accepting connections, for both ports.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use brackish_error::{Code, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use crate::{Gateway, Problem};

/// For a TLS handshake, a Postgres login, or telling a client that there is no room.
pub const GREETING_TIME: Duration = Duration::from_secs(10);
/// A socket that is closed with input unread is reset, and a client that is still sending then loses the refusal.
pub const LINGER: Duration = Duration::from_secs(2);
/// A client that has gone, or reads nothing, must not hold its result in memory for ever.
const STALL_TIME: Duration = Duration::from_secs(60);
/// How many connections past the limit are told so at once. Any more are only closed.
const REFUSALS: usize = 64;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub struct Arrival {
    pub socket: TcpStream,
    pub peer: IpAddr,
    /// What it must be told instead of being served.
    pub refusal: Option<Problem>,
}

/// Returns once the gateway has stopped and every connection has ended.
pub async fn accept<F>(gateway: &Gateway, listener: TcpListener, port: &'static str, serve: impl Fn(Arrival) -> F)
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let limit = gateway.limits.connections.min(Semaphore::MAX_PERMITS);
    let tasks = TaskTracker::new();
    let [places, refusals] = [limit, REFUSALS].map(|count| Arc::new(Semaphore::new(count)));
    while let Some(accepted) = gateway.stop.run_until_cancelled(listener.accept()).await {
        let Ok((socket, peer)) = accepted.inspect_err(|error| tracing::warn!(port, "cannot accept: {error}")) else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (permit, refusal) = match Arc::clone(&places).try_acquire_owned() {
            Ok(permit) => (permit, None),
            Err(_) if let Ok(permit) = Arc::clone(&refusals).try_acquire_owned() => (
                permit,
                Some(Problem::new(Code::TooManyConnections, format!("the limit `connections` of {limit} is reached"))),
            ),
            Err(_) => continue,
        };
        tune(&socket).ok();
        let patience = if refusal.is_some() { GREETING_TIME } else { Duration::MAX };
        let open = gateway.metrics.open(port);
        let served = tokio::time::timeout(patience, serve(Arrival { socket, peer: peer.ip(), refusal }));
        tasks.spawn(async move {
            if let Ok(Err(error)) = served.await {
                tracing::debug!(port, %peer, "a connection failed: {error:#}");
            }
            drop((permit, open));
        });
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

fn tune(socket: &TcpStream) -> std::io::Result<()> {
    let options = socket2::SockRef::from(socket);
    options.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(STALL_TIME))?;
    #[cfg(target_os = "linux")]
    options.set_tcp_user_timeout(Some(STALL_TIME))?;
    socket.set_nodelay(true)
}

/// Tells this process's requests apart in the log.
pub(crate) fn next_request_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

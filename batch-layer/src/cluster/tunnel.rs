//! Mutual TLS around Ballista, whose servers take neither TLS nor a check of the caller.
//!
//! Ballista's server listens on loopback, behind a gate that has the public port. Its client connects to a Unix socket
//! that only this user can open, and a tunnel carries the bytes from there to the other side's gate.

use std::fs::Permissions;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Context, Error, Result};
use brackish_runtime::tls::MutualTls;
use tempfile::TempDir;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// Of one gate or tunnel. Any more are closed.
const MAX_CONNECTIONS: usize = 4_096;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// After a failure to accept, as when no file can be opened.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// More than the messages of a handshake, so that neither side of one in memory waits for room.
const HANDSHAKE_BYTES: usize = 128 << 10;

/// What a member of the cluster shows, and whom it trusts.
#[derive(Clone)]
pub struct Credentials {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
}

fn server_name(host: &str) -> Result<ServerName<'static>> {
    let bare = host.trim_matches(['[', ']']).to_owned();
    ServerName::try_from(bare).with_context(|| format!("no certificate can name the host {host}"))
}

impl Credentials {
    pub fn read(files: &MutualTls) -> Result<Self> {
        Ok(Self { client: Arc::new(files.client()?), server: Arc::new(files.server()?) })
    }

    pub(super) fn client(&self) -> ClientConfig {
        ClientConfig::clone(&self.client)
    }

    /// Shakes hands with itself. An executor with the wrong certificate would otherwise join, and fail every task.
    pub async fn check_serves(&self, host: &str) -> Result<()> {
        let (near, far) = tokio::io::duplex(HANDSHAKE_BYTES);
        let connecting = TlsConnector::from(Arc::clone(&self.client)).connect(server_name(host)?, near);
        let accepting = TlsAcceptor::from(Arc::clone(&self.server)).accept(far);
        let outcome = tokio::try_join!(connecting, accepting).map(drop);
        outcome.with_context(|| {
            format!("the certificate must name {host}, be from the authority, and be for both servers and clients")
        })
    }

    async fn connect(&self, name: ServerName<'static>, port: u16) -> Result<TlsStream<TcpStream>> {
        let socket = TcpStream::connect((&*name.to_str(), port)).await?;
        socket.set_nodelay(true)?;
        Ok(TlsConnector::from(Arc::clone(&self.client)).connect(name, socket).await?)
    }
}

/// For Ballista's server, behind a gate.
pub async fn bind_inner() -> Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")
}

/// Passes those who show a certificate from the authority on to `inner`, until it is dropped.
pub async fn gate(public: &TcpListener, credentials: &Credentials, inner: SocketAddr) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((socket, peer)) = public.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() < MAX_CONNECTIONS {
            let acceptor = TlsAcceptor::from(Arc::clone(&credentials.server));
            connections.spawn(async move {
                if let Err(error) = admit(socket, acceptor, inner).await {
                    tracing::debug!(%peer, "a connection failed: {error:#}");
                }
            });
        }
    }
}

async fn admit(socket: TcpStream, acceptor: TlsAcceptor, inner: SocketAddr) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut outside = timeout(HANDSHAKE_TIME, acceptor.accept(socket)).await??;
    let mut inside = TcpStream::connect(inner).await?;
    inside.set_nodelay(true)?;
    copy_bidirectional(&mut outside, &mut inside).await?;
    Ok(())
}

/// An address for Ballista's client, which is good until this is dropped.
pub struct Route {
    url: String,
    tunnel: Option<Tunnel>,
}

struct Tunnel {
    slots: Arc<Semaphore>,
    /// Dropping it ends the task that accepts, and with that all the connections.
    _task: JoinSet<()>,
    _folder: TempDir,
}

impl Route {
    pub fn direct(url: String) -> Self {
        Self { url, tunnel: None }
    }

    pub fn tunnel(credentials: &Credentials, host: &str, port: u16) -> Result<Self> {
        // A socket's path has about 100 bytes at most, which one in the project's folder could pass.
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("brackish-").permissions(private).tempdir()?;
        let path = folder.path().join("tunnel");
        let entrance = UnixListener::bind(&path).with_context(|| format!("cannot listen on {}", path.display()))?;
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let mut task = JoinSet::new();
        task.spawn(carry(entrance, Arc::clone(&slots), credentials.clone(), server_name(host)?, port));
        let tunnel = Tunnel { slots, _task: task, _folder: folder };
        Ok(Self { url: format!("unix://{}", path.display()), tunnel: Some(tunnel) })
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    pub fn has_connections(&self) -> bool {
        self.tunnel.as_ref().is_some_and(|tunnel| tunnel.slots.available_permits() < MAX_CONNECTIONS)
    }
}

async fn carry(
    entrance: UnixListener,
    slots: Arc<Semaphore>,
    credentials: Credentials,
    name: ServerName<'static>,
    port: u16,
) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((mut inside, _)) = entrance.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let Ok(slot) = Arc::clone(&slots).try_acquire_owned() else { continue };
        let credentials = credentials.clone();
        let name = name.clone();
        connections.spawn(async move {
            let connected = timeout(HANDSHAKE_TIME, credentials.connect(name.clone(), port)).await;
            match connected.map_err(Error::from).flatten() {
                // Ballista sees for itself that a connection has ended.
                Ok(mut outside) => drop(copy_bidirectional(&mut inside, &mut outside).await),
                Err(error) => tracing::warn!("cannot reach {} on port {port}: {error:#}", name.to_str()),
            }
            drop(slot);
        });
    }
}

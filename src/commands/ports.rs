//! The addresses that `up` and `demo` listen on.

use std::net::SocketAddr;

use brackish_error::{Context, Result, ensure};
use brackish_gateway::Ports;
use brackish_gateway::access::Access;
use tokio::net::{TcpListener, TcpSocket, lookup_host};

use crate::project::Project;

const POSTGRES: &str = "127.0.0.1:7432";
const BACKLOG: u32 = 1_024;

#[derive(clap::Args)]
pub struct Addresses {
    /// The address for HTTP. Any but loopback needs accounts and [tls]. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070")]
    listen: String,
    /// The address for the Postgres protocol, or `off` [default: 127.0.0.1:7432, or a free port if --listen takes one]
    #[arg(long, value_name = "ADDR")]
    pg_listen: Option<String>,
    #[arg(from_global)]
    plain_text: bool,
}

impl Addresses {
    pub async fn bind(&self, project: &Project) -> Result<Ports> {
        let http = self.bind_one(project, &self.listen, "--listen").await?;
        let postgres = match self.pg_listen.as_deref() {
            Some("off") => None,
            Some(address) => Some(self.bind_one(project, address, "--pg-listen").await?),
            None => {
                let address = if self.listen.ends_with(":0") { "127.0.0.1:0" } else { POSTGRES };
                let bound = self.bind_one(project, address, "--pg-listen").await;
                bound.inspect_err(|error| tracing::warn!("going on without the Postgres port: {error:#}")).ok()
            }
        };
        Ok(Ports { http, postgres })
    }

    async fn bind_one(&self, project: &Project, address: &str, flag: &str) -> Result<TcpListener> {
        let cannot = || format!("cannot listen on {address}; choose another address with {flag}");
        let found: Vec<_> = lookup_host(address).await.with_context(cannot)?.collect();
        if !found.iter().all(|address| address.ip().is_loopback()) {
            ensure!(
                Access::local(&project.node).has_accounts().await?,
                Invalid,
                "{address} is not a loopback address, and there are no accounts to guard any other; add one with \
             `brackish user add NAME --role admin`"
            );
            ensure!(
                project.settings.tls.is_some() || self.plain_text,
                Invalid,
                "{address} is not a loopback address, so passwords, tokens and data would cross the network \
                 unencrypted; set [tls] in brackish.toml, or give --plain-text"
            );
        }
        let listen = |address: &SocketAddr| {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(*address)?;
            socket.listen(BACKLOG)
        };
        let first = found.iter().min_by_key(|address| address.is_ipv6()).with_context(cannot)?;
        listen(first).with_context(cannot)
    }
}

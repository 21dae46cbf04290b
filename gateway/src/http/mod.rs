//! The HTTP port. [`routes`] lists what it offers, and to whom.

mod accounts;
pub mod conditions;
mod control;
mod definitions;
mod described;
mod events;
mod guard;
mod library;
mod openapi;
pub(crate) mod pages;
mod queries;
mod render;
mod request;
mod routes;
mod subscribe;
mod watching;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use brackish_error::Result;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

pub use events::{IDEMPOTENCY_KEY, Written};
pub use render::{ARROW, EXACT};

pub(crate) use events::{Backlogs, watch_backlogs};
pub(crate) use request::SHARES;

use crate::Gateway;
use crate::listener::{Arrival, GREETING_TIME, Io, LINGER, accept};

/// For a request's headers, from the end of the last answer.
const HEADER_TIME: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 128 << 10;

type Shared = axum::extract::State<Arc<Gateway>>;

pub(crate) async fn serve(gateway: &Arc<Gateway>, listener: TcpListener) {
    let router = routes::router(gateway);
    accept(gateway, listener, "http", |arrival| converse(Arc::clone(gateway), router.clone(), arrival)).await;
}

async fn converse(gateway: Arc<Gateway>, router: Router, Arrival { socket, peer, refusal }: Arrival) -> Result<()> {
    let mut io: Box<dyn Io> = match &gateway.tls {
        Some(tls) => Box::new(tokio::time::timeout(GREETING_TIME, tls.accept(socket)).await??),
        None => Box::new(socket),
    };
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        let answer = refusal.clone().map_or_else(|| Ok(router.call(request)), Err);
        async {
            match answer {
                Ok(answer) => answer.await,
                Err(refusal) => Ok::<_, Infallible>(refusal.into_response()),
            }
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(MAX_HEADER_BYTES);
    let mut connection = builder.serve_connection(TokioIo::new(&mut io), service);
    let Some(ended) = gateway.stop.run_until_cancelled(&mut connection).await else {
        std::pin::Pin::new(&mut connection).graceful_shutdown();
        return Ok(connection.await?);
    };
    drop(connection);
    tokio::time::timeout(LINGER, tokio::io::copy(&mut io, &mut tokio::io::sink())).await.ok();
    Ok(ended?)
}

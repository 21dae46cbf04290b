//! PostgreSQL's protocol, version 3.0, read-only.
//!
//! The framing is our own so that a message is refused by its length, before it is read, and so that a login is
//! checked against a stored verifier. As over HTTP, a result is made whole before any of it is sent.

mod backend;
mod catalog;
mod connection;
mod decode;
mod encode;
mod fault;
mod prepared;
mod settings;
mod startup;
mod statement;
mod types;
mod wire;

use std::sync::Arc;

use brackish_error::Result;
use tokio::net::TcpListener;

use crate::Gateway;
use crate::listener::{Arrival, GREETING_TIME, accept};
use connection::Connection;
use startup::Cancels;

pub(crate) async fn serve(gateway: &Arc<Gateway>, listener: TcpListener) {
    let cancels = Cancels::default();
    accept(gateway, listener, "postgres", |arrival| converse(Arc::clone(gateway), cancels.clone(), arrival)).await;
}

async fn converse(gateway: Arc<Gateway>, cancels: Cancels, arrival: Arrival) -> Result<()> {
    let greeting = tokio::time::timeout(GREETING_TIME, startup::greet(&gateway, &cancels, arrival));
    if let Some((wire, backend, key)) = gateway.stop.run_until_cancelled(greeting).await.unwrap_or(Ok(Ok(None)))?? {
        Connection::new(wire, backend, key).serve().await;
    }
    Ok(())
}

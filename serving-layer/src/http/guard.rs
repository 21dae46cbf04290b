//! The server has no accounts and listens on loopback, but a web page in the user's browser can reach loopback too.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Problem;

/// Refuses a request that another site's page sent, whether directly or through a name that it pointed at loopback.
pub async fn same_machine(request: Request, next: Next) -> Response {
    let [host, origin] =
        [HOST, ORIGIN].map(|name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default()));
    if !host.is_none_or(is_loopback) {
        Problem::new(StatusCode::FORBIDDEN, "the Host header must be localhost or a loopback address").into_response()
    } else if origin.is_some_and(|origin| origin.strip_prefix("http://").is_none_or(|origin| Some(origin) != host)) {
        Problem::new(StatusCode::FORBIDDEN, "pages of another origin may not call this server").into_response()
    } else {
        next.run(request).await
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

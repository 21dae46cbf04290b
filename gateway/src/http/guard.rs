//! What every request passes before its route.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, COOKIE, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use cookie::Cookie;

use super::Shared;
use crate::access::{Caller, Credential, Role};
use crate::listener::next_request_id;
use crate::{Gateway, Problem};

pub const SESSION_COOKIE: &str = "brackish_session";

/// Who may call a route.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    /// Any credentials, even a token for streams. The route decides the rest.
    Credentials,
    Role(Role),
}

/// Refuses a request that another site's page sent, whether directly or through a name that it pointed at loopback.
pub async fn same_site(State(gateway): Shared, request: Request, next: Next) -> Result<Response, Problem> {
    let [host, origin] =
        [HOST, ORIGIN].map(|name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default()));
    // The scheme is not compared, since a proxy may have taken TLS off.
    if origin.is_some_and(|origin| origin.split_once("://").is_none_or(|(_, origin)| Some(origin) != host)) {
        return Err(Problem::forbidden("pages of another origin may not call this server"));
    } else if !host.is_none_or(is_loopback) && gateway.access.is_open().await? {
        return Err(Problem::forbidden("with no accounts, the Host header must be localhost or a loopback address"));
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("private, no-cache"));
    Ok(response)
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

pub fn credential(headers: &HeaderMap) -> Credential {
    if let Some(given) = headers.get(AUTHORIZATION) {
        let bearer =
            given.to_str().unwrap_or_default().split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer"));
        return bearer.map_or(Credential::None, |(_, token)| Credential::token(token.trim()));
    }
    let lists = headers.get_all(COOKIE).iter().map(|list| String::from_utf8_lossy(list.as_bytes()));
    let session = lists.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == SESSION_COOKIE);
    session.map_or(Credential::None, |cookie| Credential::session(cookie.value()))
}

async fn admit(gateway: &Gateway, needs: Needs, credential: Credential) -> Result<Option<Caller>, Problem> {
    if needs == Needs::Nothing {
        return Ok(None);
    }
    let caller = gateway.access.check(&credential).await?;
    if let Needs::Role(role) = needs {
        caller.check_role(role)?;
    }
    Ok(Some(caller))
}

/// Checks the caller, and then counts and logs the answer.
#[tracing::instrument(name = "request", level = "debug", skip_all, fields(id = next_request_id(), route = route))]
pub async fn route(
    gateway: Arc<Gateway>,
    route: &'static str,
    needs: Needs,
    mut request: Request,
    next: Next,
) -> Response {
    let started = Instant::now();
    let method = request.method().clone();
    let mut account = None;
    let response = match admit(&gateway, needs, credential(request.headers())).await {
        Ok(caller) => {
            account = caller.as_ref().map(|caller| caller.name.clone());
            caller.map(|caller| request.extensions_mut().insert(caller));
            next.run(request).await
        }
        Err(problem) => problem.into_response(),
    };
    let status = response.status().as_u16();
    let took = started.elapsed();
    gateway.metrics.answered(method.as_str(), route, status, took);
    tracing::debug!(%method, route, status, account, ms = took.as_secs_f64() * 1e3, "answered");
    response
}

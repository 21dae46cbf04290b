//! `/v1/session`, `/v1/users` and `/v1/tokens`

use std::net::IpAddr;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use cookie::{Cookie, SameSite};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Shared;
use super::guard::{SESSION_COOKIE, credential};
use super::request::{Named, SMALL};
use crate::access::{Caller, Credential, SESSION_TIME, TokenInfo, UserInfo};
use crate::{Gateway, Problem};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    name: String,
    password: String,
}

#[derive(Serialize, ToSchema)]
pub struct Users {
    users: Vec<UserInfo>,
}

#[derive(Serialize, ToSchema)]
pub struct Tokens {
    tokens: Vec<TokenInfo>,
}

fn set_cookie(gateway: &Gateway, secret: String, seconds: u64) -> [(HeaderName, String); 1] {
    let cookie =
        Cookie::build((SESSION_COOKIE, secret)).path("/").max_age(cookie::time::Duration::seconds(seconds as i64));
    [(SET_COOKIE, cookie.http_only(true).same_site(SameSite::Strict).secure(gateway.tls.is_some()).to_string())]
}

pub async fn log_in(
    State(gateway): Shared,
    Extension(peer): Extension<IpAddr>,
    body: Body,
) -> Result<impl IntoResponse, Problem> {
    let Login { name, password } = gateway.json(body, SMALL, r#"{"name": "ada", "password": "…"}"#).await?;
    let secret = gateway.access.log_in(&name, password, peer).await?;
    let caller = gateway.access.check(&Credential::session(&secret)).await?;
    Ok((set_cookie(&gateway, secret, SESSION_TIME.as_secs()), Json(caller)))
}

pub async fn me(caller: Caller) -> Json<Caller> {
    Json(caller)
}

pub async fn log_out(State(gateway): Shared, headers: HeaderMap) -> Result<impl IntoResponse, Problem> {
    gateway.access.log_out(&credential(&headers)).await?;
    Ok((StatusCode::NO_CONTENT, set_cookie(&gateway, String::new(), 0)))
}

pub async fn users(State(gateway): Shared) -> Result<Json<Users>, Problem> {
    Ok(Json(Users { users: gateway.access.users().await? }))
}

pub async fn add_user(State(gateway): Shared, caller: Caller, body: Body) -> Result<impl IntoResponse, Problem> {
    let new = gateway.json(body, SMALL, r#"{"name": "ada", "password": "…", "role": "viewer"}"#).await?;
    Ok((StatusCode::CREATED, Json(gateway.access.add_user(&caller, new).await?)))
}

pub async fn change_user(
    State(gateway): Shared,
    caller: Caller,
    Extension(peer): Extension<IpAddr>,
    Named(name): Named,
    body: Body,
) -> Result<Json<UserInfo>, Problem> {
    let change = gateway.json(body, SMALL, r#"{"role": "editor"}"#).await?;
    gateway.access.change_user(&caller, &name, change, peer).await.map(Json)
}

pub async fn remove_user(State(gateway): Shared, caller: Caller, Named(name): Named) -> Result<StatusCode, Problem> {
    gateway.access.remove_user(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)
}

pub async fn tokens(State(gateway): Shared, caller: Caller) -> Result<Json<Tokens>, Problem> {
    Ok(Json(Tokens { tokens: gateway.access.tokens(&caller).await? }))
}

pub async fn add_token(State(gateway): Shared, caller: Caller, body: Body) -> Result<impl IntoResponse, Problem> {
    let new = gateway.json(body, SMALL, r#"{"name": "dashboards"}"#).await?;
    Ok((StatusCode::CREATED, Json(gateway.access.add_token(&caller, new).await?)))
}

pub async fn revoke_token(State(gateway): Shared, caller: Caller, Named(id): Named) -> Result<StatusCode, Problem> {
    gateway.access.revoke_token(&caller, &id).await.map(|()| StatusCode::NO_CONTENT)
}

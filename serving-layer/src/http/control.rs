//! `POST /v1/streams/NAME/pause` and `resume`, and the same for sources and sinks.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use brackish_infra::Stopped;
use serde::Serialize;

use super::{Problem, Server};

#[derive(Serialize)]
struct Controlled {
    name: String,
    paused: bool,
    /// False if it was so already.
    changed: bool,
}

pub(super) fn route(kind: &'static str, paused: bool) -> MethodRouter<Arc<Server>> {
    post(async move |State(server): State<Arc<Server>>, name: Result<Path<String>, PathRejection>| {
        let (Path(name), stores) = (name?, &server.serving.stores);
        match stores.pausable(&name).await? {
            Ok(found) if found == kind => {}
            Ok(found) => {
                return Err(Problem::new(StatusCode::NOT_FOUND, format!("`{name}` is a {found}, and not a {kind}")));
            }
            Err(message) => return Err(Problem::new(StatusCode::NOT_FOUND, message)),
        }
        match stores.set_paused(&name, paused).await {
            Err(error) if error.is::<Stopped>() => Err(Problem::new(StatusCode::CONFLICT, error.to_string())),
            changed => Ok(Json(Controlled { name, paused, changed: changed? })),
        }
    })
}

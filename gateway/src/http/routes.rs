//! Every route, with who may call it. The router and the OpenAPI description are both made from this list.

use std::sync::Arc;

use axum::http::Method;
use axum::routing::get;
use axum::{Json, Router, middleware};
use brackish_error::Code;
use brackish_operations::jobs::Job;
use brackish_operations::status::Status;

use super::guard::{self, Needs};
use super::openapi::{Route, describe};
use super::{accounts, control, definitions, described, events, library, pages, queries, render, subscribe, watching};
use crate::access::{Caller, NewToken, NewUser, Role, TokenInfo, UserChange, UserInfo};
use crate::saved::{Saved, Saving};
use crate::{Gateway, Problem};

const ANYONE: Needs = Needs::Nothing;
const VIEWER: Needs = Needs::Role(Role::Viewer);
const EDITOR: Needs = Needs::Role(Role::Editor);
const ADMIN: Needs = Needs::Role(Role::Admin);

const GET: Method = Method::GET;
const POST: Method = Method::POST;
const PUT: Method = Method::PUT;
const DELETE: Method = Method::DELETE;

#[rustfmt::skip]
fn data() -> Vec<Route> {
    vec![
        Route::new(POST, "/v1/streams/{name}/events", Needs::Credentials, events::write)
            .about("Append events, and answer once they are durable. Needs an editor, or a token for the stream")
            .params::<events::Options>().header(events::IDEMPOTENCY_KEY).takes_records().gives::<events::Written>(200),
        Route::new(GET, "/v1/streams/{name}/events", VIEWER, queries::latest).about("A stream's latest events")
            .params::<queries::Looking>().gives_rows(),
        Route::new(POST, "/v1/sql", VIEWER, queries::post).about("Answer a query")
            .takes::<queries::Question>().gives_rows(),
        Route::new(GET, "/v1/sql", VIEWER, queries::get).about("Answer a query")
            .params::<queries::InAddress>().gives_rows(),
        Route::new(GET, "/v1/views/{name}", VIEWER, queries::lookup)
            .about("The rows of a view in which each column that the query string names has that value")
            .params::<queries::Reading>().gives_rows(),
        Route::new(GET, "/v1/subscribe", VIEWER, subscribe::subscribe).about("A query's answer whenever it changes")
            .params::<subscribe::Subscription>().gives_text("text/event-stream"),
        Route::new(POST, "/v1/models/{name}/predict", VIEWER, queries::predict).about("A model's probabilities")
            .takes::<queries::Examples>().gives::<render::Predictions>(200),
        Route::new(GET, "/v1/queries", VIEWER, library::list).about("The saved queries").gives::<library::Queries>(200),
        Route::new(GET, "/v1/queries/{name}", VIEWER, library::get).about("A saved query").tagged().gives::<Saved>(200),
        Route::new(PUT, "/v1/queries/{name}", EDITOR, library::put).about("Save a query")
            .tagged().takes::<Saving>().gives::<Saved>(200).gives::<Saved>(201),
        Route::new(DELETE, "/v1/queries/{name}", EDITOR, library::delete).about("Remove a saved query")
            .tagged().gives_nothing(204),
    ]
}

#[rustfmt::skip]
fn changes() -> Vec<Route> {
    let mut routes = vec![
        Route::new(GET, "/v1/definitions", VIEWER, described::list).about("All definitions")
            .gives::<described::Definitions>(200),
        Route::new(GET, "/v1/definitions/{name}", VIEWER, described::get).about("One definition")
            .tagged().gives::<described::Definition>(200),
        Route::new(PUT, "/v1/definitions/{name}", EDITOR, definitions::put)
            .about("Make or change a definition, and answer once it is live").tagged().params::<definitions::Options>()
            .takes::<definitions::Statement>().gives::<definitions::Changed>(200).gives::<definitions::Changed>(201),
        Route::new(DELETE, "/v1/definitions/{name}", EDITOR, definitions::delete).about("Remove a definition")
            .tagged().params::<definitions::Options>().gives::<definitions::Changed>(200),
        Route::new(POST, "/v1/definitions/{name}/test", EDITOR, definitions::test)
            .about("Try the connection of a source or sink").takes::<definitions::Statement>()
            .gives::<definitions::Tested>(200),
        Route::new(POST, "/v1/apply", ADMIN, definitions::apply).about("Make these files the project's definitions")
            .takes::<definitions::Files>().gives::<definitions::Changed>(200),
        Route::new(POST, "/v1/rollback", ADMIN, definitions::rollback).about("Return to an earlier revision")
            .takes::<definitions::Rollback>().gives::<definitions::Changed>(200),
        Route::new(GET, "/v1/connections", VIEWER, described::connections).about("What sources and sinks can reach")
            .gives::<described::Connections>(200),
        Route::new(POST, "/v1/infer", EDITOR, described::infer).about("Infer a stream's columns from a sample")
            .params::<events::Reading>().takes_records().gives::<described::Inferred>(200),
        Route::new(GET, "/v1/jobs", VIEWER, control::jobs).about("The latest jobs").gives::<control::Jobs>(200),
        Route::new(POST, "/v1/jobs", EDITOR, control::add_job)
            .about("Ask the batch role for upkeep. A replay, a repair or a vacuum needs an admin")
            .takes::<control::NewJob>().gives::<Job>(202),
        Route::new(GET, "/v1/jobs/{id}", VIEWER, control::job).about("One job").gives::<Job>(200),
        Route::new(DELETE, "/v1/jobs/{id}", EDITOR, control::cancel_job).about("Cancel a job").gives::<Job>(200),
    ];
    for (kind, pause, resume) in [
        ("stream", "/v1/streams/{name}/pause", "/v1/streams/{name}/resume"),
        ("source", "/v1/sources/{name}/pause", "/v1/sources/{name}/resume"),
        ("sink", "/v1/sinks/{name}/pause", "/v1/sinks/{name}/resume"),
        ("alert", "/v1/alerts/{name}/pause", "/v1/alerts/{name}/resume"),
    ] {
        for (path, paused, about) in [(pause, true, "Stop it"), (resume, false, "Start it again")] {
            let handler = move |gateway, caller, name| control::set_paused(gateway, caller, name, kind, paused);
            routes.push(Route::new(POST, path, EDITOR, handler).about(about).gives::<control::Controlled>(200));
        }
    }
    routes
}

#[rustfmt::skip]
fn server() -> Vec<Route> {
    vec![
        Route::new(POST, "/v1/session", ANYONE, accounts::log_in).about("Log in, for a cookie")
            .takes::<accounts::Login>().gives::<Caller>(200),
        Route::new(GET, "/v1/session", Needs::Credentials, accounts::me).about("Who is calling").gives::<Caller>(200),
        Route::new(DELETE, "/v1/session", ANYONE, accounts::log_out).about("Log out").gives_nothing(204),
        Route::new(GET, "/v1/users", ADMIN, accounts::users).about("The accounts").gives::<accounts::Users>(200),
        Route::new(POST, "/v1/users", ADMIN, accounts::add_user).about("Add an account")
            .takes::<NewUser>().gives::<UserInfo>(201),
        Route::new(Method::PATCH, "/v1/users/{name}", VIEWER, accounts::change_user)
            .about("Change an account. Another's, or a role, needs an admin").takes::<UserChange>().gives::<UserInfo>(200),
        Route::new(DELETE, "/v1/users/{name}", ADMIN, accounts::remove_user).about("Remove an account and its tokens")
            .gives_nothing(204),
        Route::new(GET, "/v1/tokens", VIEWER, accounts::tokens).about("Your tokens, or for an admin all")
            .gives::<accounts::Tokens>(200),
        Route::new(POST, "/v1/tokens", VIEWER, accounts::add_token).about("Make a token")
            .takes::<NewToken>().gives::<TokenInfo>(201),
        Route::new(DELETE, "/v1/tokens/{id}", VIEWER, accounts::revoke_token).about("Revoke a token").gives_nothing(204),
        Route::new(GET, "/v1/status", VIEWER, watching::status).about("Positions, lag, counts and failures")
            .gives::<Status>(200),
        Route::new(GET, "/v1/generations", VIEWER, watching::generations).about("The latest recomputes")
            .gives::<watching::Generations>(200),
        Route::new(GET, "/metrics", VIEWER, watching::metrics).about("Metrics for Prometheus")
            .gives_text(watching::OPEN_METRICS),
        Route::new(GET, "/healthz", ANYONE, async || "ok\n").about("Whether it runs").gives_text("text/plain"),
        Route::new(GET, "/readyz", ANYONE, watching::ready).about("Whether it can answer").gives_text("text/plain"),
    ]
}

pub fn router(gateway: &Arc<Gateway>) -> Router {
    let routes: Vec<_> = [data(), changes(), server()].into_iter().flatten().collect();
    let description = describe(&routes);
    let mut router = Router::new().route("/openapi.json", get(async move || Json(description)));
    for Route { path, needs, handler, .. } in routes {
        let gateway = Arc::clone(gateway);
        let guard = move |request, next| guard::route(Arc::clone(&gateway), path, needs, request, next);
        router = router.route(path, handler.route_layer(middleware::from_fn(guard)));
    }
    let other_method = async || Problem::new(Code::WrongMethod, "this route takes another method");
    router
        .fallback(pages::page)
        .method_not_allowed_fallback(other_method)
        .layer(middleware::from_fn_with_state(Arc::clone(gateway), guard::same_site))
        .with_state(Arc::clone(gateway))
}

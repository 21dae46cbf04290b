//! Pausing and resuming, and jobs.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use brackish_connectors::objection_to_running;
use brackish_error::Code;
use brackish_operations::apply::Base;
use brackish_operations::jobs::{Job, Kind};
use brackish_operations::{erase, pause};
use brackish_stores::catalog::erasures::Entry;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Shared;
use super::definitions::take_over;
use super::request::{BodyLimit, Named, SMALL};
use crate::access::{Caller, Role};
use crate::editing::Stated;
use crate::{Gateway, Problem};

#[derive(Serialize, ToSchema)]
pub struct Controlled {
    name: String,
    paused: bool,
    /// False if it was so already.
    changed: bool,
}

pub async fn set_paused(
    State(gateway): Shared,
    caller: Caller,
    Named(name): Named,
    kind: &str,
    paused: bool,
) -> Result<Json<Controlled>, Problem> {
    let node = &gateway.node;
    let found = pause::kind_of(&node.programs, &name).await?;
    if found != kind {
        return Err(Problem::missing(format!("`{name}` is a {found}, and not a {kind}")));
    }
    let base = Base::load(node).await?;
    let stated = Stated::find(&base, &name)?;
    caller.check_owns(&name, stated.owner)?;
    if !paused && let Some(objection) = objection_to_running(node, &gateway.connections(), &name).await? {
        if caller.role != Role::Admin {
            return Err(Problem::forbidden(objection));
        }
        take_over(&gateway, caller, &stated).await?;
    }
    match pause::set_paused(node, &name, paused).await {
        Err(error) if error.is(Code::Stopped) => Err(error.with_code(Code::Conflict).into()),
        changed => Ok(Json(Controlled { name, paused, changed: changed? })),
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJob {
    kind: Kind,
    /// For a recompute: fold all events from nothing.
    #[serde(default)]
    full: bool,
    /// For an erasure: the values, as texts or whole numbers.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    subjects: Vec<Value>,
    /// For an erasure: only count what would go.
    #[serde(default)]
    dry_run: bool,
}

/// For the most subjects that one erasure takes, at over 150 bytes each.
const JOB_LIMIT: BodyLimit = BodyLimit(16 << 20, "this route's limit");

#[derive(Serialize, ToSchema)]
pub struct Jobs {
    /// Newest first.
    jobs: Vec<Job>,
}

fn shown(job: Job, caller: &Caller) -> Job {
    Job { user: caller.show(&job.user), ..job }
}

async fn find_job(gateway: &Gateway, id: &str) -> Result<Job, Problem> {
    let found = gateway.jobs.all().await?.into_iter().find(|job| job.id.to_string() == id);
    found.ok_or_else(|| Problem::missing(format!("there is no job {id}, or it is no longer kept")))
}

pub async fn jobs(State(gateway): Shared, caller: Caller) -> Result<Json<Jobs>, Problem> {
    Ok(Json(Jobs { jobs: gateway.jobs.all().await?.into_iter().map(|job| shown(job, &caller)).collect() }))
}

pub async fn add_job(State(gateway): Shared, caller: Caller, body: Body) -> Result<impl IntoResponse, Problem> {
    let limit = if caller.role == Role::Admin { JOB_LIMIT } else { SMALL };
    let NewJob { kind, full, subjects, dry_run } = gateway.json(body, limit, r#"{"kind": "recompute"}"#).await?;
    if !matches!(kind, Kind::Recompute | Kind::Verify) {
        caller.check_role(Role::Admin)?;
    }
    let erasure = match kind {
        Kind::Erase => Some(store_erasure(&gateway, &caller, subjects, dry_run).await?),
        _ if dry_run || !subjects.is_empty() => {
            return Err(Problem::new(Code::Invalid, "only an erasure takes `subjects` and `dry_run`"));
        }
        _ => None,
    };
    let job = shown(gateway.jobs.add(kind, full, erasure, &caller.owner).await?, &caller);
    Ok((StatusCode::ACCEPTED, [(LOCATION, format!("/v1/jobs/{}", job.id))], Json(job)))
}

/// The values go no further than this process.
async fn store_erasure(
    gateway: &Gateway,
    caller: &Caller,
    subjects: Vec<Value>,
    dry_run: bool,
) -> Result<Entry, Problem> {
    let text = |value| match value {
        Value::String(text) => Ok(text),
        Value::Number(number) if number.is_i64() || number.is_u64() => Ok(number.to_string()),
        _ => Err(Problem::new(Code::Invalid, "each subject must be a text or a whole number")),
    };
    let values = subjects.into_iter().map(text).collect::<Result<Vec<_>, _>>()?;
    let erasure = Box::pin(erase::request(&gateway.node, &values, caller.name.clone())).await?;
    let erasures = &gateway.node.stores.catalog.erasures;
    Ok(if dry_run { erasures.draft(&erasure).await? } else { erasures.record(&erasure).await? })
}

pub async fn job(State(gateway): Shared, caller: Caller, Named(id): Named) -> Result<Json<Job>, Problem> {
    Ok(Json(shown(find_job(&gateway, &id).await?, &caller)))
}

pub async fn cancel_job(State(gateway): Shared, caller: Caller, Named(id): Named) -> Result<Json<Job>, Problem> {
    let Job { id, user, .. } = find_job(&gateway, &id).await?;
    caller.check_owns(&format!("job {id}"), Some(&user))?;
    let cancelled = gateway.jobs.cancel(id).await?;
    Ok(Json(shown(cancelled.ok_or_else(|| Problem::conflict(format!("job {id} has ended already")))?, &caller)))
}

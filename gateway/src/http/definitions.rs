//! Changing the definitions: one of them, all the project's files, or back to an earlier revision.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{ETAG, IF_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use brackish_connectors::Trial;
use brackish_error::{Code, Context, Result};
use brackish_operations::apply::{Applied, ApplyOptions, Base, Proposal, carry_out};
use brackish_operations::pause;
use brackish_schemas::SourceFile;
use brackish_stores::catalog::RevisionNumber;
use futures::TryFutureExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use super::conditions::Conditions;
use super::described::Definition;
use super::request::{Named, Params, SMALL};
use crate::access::{Caller, Role};
use crate::editing::{Edit, Stated};
use crate::{Gateway, Problem};

/// How often a change is worked out again because another process changed something else.
const MAX_TRIES: usize = 20;
/// Turns only save work. A change that takes longer lets the next one in, which may be the one that takes it back.
const TURN_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Only say what would change.
    #[serde(default)]
    dry_run: bool,
    /// Go on although a stream is dropped, or events would be set aside as bad.
    #[serde(default)]
    accept_loss: bool,
    /// A new source or sink starts paused.
    #[serde(default)]
    paused: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    /// One `CREATE` statement, of the name in the address.
    sql: String,
}

#[derive(Serialize, ToSchema)]
pub struct Changed {
    #[serde(flatten)]
    applied: Applied,
    definition: Option<Definition>,
}

impl Gateway {
    async fn statement(&self, body: Body) -> Result<String, Problem> {
        let Statement { sql } = self.json(body, self.sql_limit(), r#"{"sql": "CREATE VIEW v AS SELECT …"}"#).await?;
        self.limits.check_sql(&sql).map(|()| sql)
    }

    /// Once it has begun, it goes on even if the client leaves. A dry run is a query like any other.
    async fn change<T: Send + 'static>(
        &self,
        dry_run: bool,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T, Problem> {
        let work = work.map_err(Problem);
        if dry_run {
            return self.spawn_query(work).await;
        }
        let turn = tokio::time::timeout(self.limits.query_time, Arc::clone(&self.changing).acquire_owned()).await;
        let turn = turn.map_err(|_| Problem::busy("other changes to the definitions are still being built"))?;
        let done = self.batch_threads.spawn(async move {
            let mut work = std::pin::pin!(work);
            let early = tokio::time::timeout(TURN_TIME, &mut work).await;
            drop(turn);
            if let Ok(done) = early { done } else { work.await }
        });
        done.await.map_err(|error| Problem::new(Code::Internal, format!("the change failed: {error}")))?
    }

    async fn carry_out(&self, proposal: Proposal, options: ApplyOptions, caller: &Caller) -> Result<Applied> {
        let applied = carry_out(&self.node, &self.connections(), proposal, options, caller.name.clone()).await?;
        if !options.dry_run && !applied.changes.is_empty() {
            tracing::info!(by = caller.name, revision = applied.revision, "{}", applied.changes.join(", "));
        }
        Ok(applied)
    }

    /// Also says whether the definition is new.
    async fn edit(&self, edit: &Edit, Options { dry_run, accept_loss, paused }: Options) -> Result<(Changed, bool)> {
        let node = &self.node;
        let name = &edit.name;
        let base = Base::load(node).await?;
        let revision = edit.revise(&base, &self.connections())?;
        let is_new = Stated::find(&base, name).is_err();
        let proposal = Proposal::edited(node, base, revision).await?;
        let all = &proposal.program.definitions;
        // A stream's topic is named after it, so its name alone could reach someone else's.
        if edit.caller.role != Role::Admin
            && all.streams.contains_key(name)
            && node.stores.catalog.stream_state(name).await?.is_none()
            && node.stores.log.describe(name).await?.is_some()
        {
            Err(Problem::forbidden(format!("a topic `{name}` exists, and only an admin may make a stream of it")))?;
        }
        if is_new && !dry_run && all.is_connector(name) {
            brackish_connectors::check(&proposal.program, &self.connections())?;
            pause::set_paused(node, name, paused).await?;
        }
        // The answer shows this change, even if another has come since.
        let own = RevisionNumber(proposal.base.0 + u64::from(!dry_run && !proposal.changes.is_empty()));
        let applied = self.carry_out(proposal, ApplyOptions { dry_run, accept_loss }, &edit.caller).await?;
        let after = Base::at(node, own).await?;
        let definition = Stated::find(&after, name).ok().map(|stated| Definition::of(&after, &stated, &edit.caller));
        Ok((Changed { applied, definition }, is_new && !dry_run))
    }
}

async fn edit(gateway: &Arc<Gateway>, edit: Edit, options: Options) -> Result<Response, Problem> {
    let own = Arc::clone(gateway);
    let work = async move {
        for _ in 1..MAX_TRIES {
            match own.edit(&edit, options).await {
                Err(error) if error.is(Code::Raced) => {}
                outcome => return outcome,
            }
        }
        own.edit(&edit, options).await
    };
    let (changed, is_new) = gateway.change(options.dry_run, work).await?;
    let etag = AppendHeaders(changed.definition.as_ref().map(|definition| (ETAG, definition.etag.clone())));
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, etag, Json(changed)).into_response())
}

/// Saves a source or sink as it is, which makes it the caller's if its owner may not run it.
pub async fn take_over(gateway: &Arc<Gateway>, caller: Caller, stated: &Stated<'_>) -> Result<(), Problem> {
    let unchanged = stated.etag().parse().context("a tag is no header")?;
    let conditions = Conditions::of(&HeaderMap::from_iter([(IF_MATCH, unchanged)]));
    let saving = Edit { caller, name: stated.name.to_owned(), sql: Some(stated.sql().to_owned()), conditions };
    edit(gateway, saving, Options::default()).await.map(drop)
}

pub async fn put(
    State(gateway): Shared,
    caller: Caller,
    Named(name): Named,
    Params(options): Params<Options>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let sql = Some(gateway.statement(body).await?);
    let conditions = Conditions::of(&headers);
    edit(&gateway, Edit { caller, name: name.to_ascii_lowercase(), sql, conditions }, options).await
}

pub async fn delete(
    State(gateway): Shared,
    caller: Caller,
    Named(name): Named,
    Params(options): Params<Options>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let conditions = Conditions::of(&headers);
    edit(&gateway, Edit { caller, name: name.to_ascii_lowercase(), sql: None, conditions }, options).await
}

#[derive(Serialize, ToSchema)]
pub struct Tested {
    ok: bool,
    message: String,
    /// The start of a source's first records.
    sample: Vec<String>,
}

pub async fn test(
    State(gateway): Shared,
    caller: Caller,
    Named(name): Named,
    body: Body,
) -> Result<Json<Tested>, Problem> {
    let sql = Some(gateway.statement(body).await?);
    let own = Arc::clone(&gateway);
    let edit = Edit { caller, name: name.to_ascii_lowercase(), sql, conditions: Conditions::default() };
    let work = async move {
        let node = &own.node;
        let name = &edit.name;
        let base = Base::load(&own.node).await?;
        let revision = edit.revised(&base, Stated::find(&base, name).ok(), &own.connections())?;
        let program = Proposal::edited(node, base, revision).await?.program;
        if !program.definitions.is_connector(name) {
            return Err(Problem::invalid(
                "only a source, a sink or an alert has a connection to test; try ?dry_run=true",
            ));
        }
        brackish_connectors::check(&program, &own.connections())?;
        Ok(match brackish_connectors::try_out(node, &own.connections(), program, name).await {
            Ok(Trial { message, sample }) => Tested { ok: true, message, sample },
            Err(error) => Tested { ok: false, message: format!("{error:#}"), sample: Vec::new() },
        })
    };
    gateway.spawn_query(work).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Files {
    files: Vec<File>,
    /// The content of each file that a table or a stream names, and of each that a `.proto` file imports, in Base64.
    #[serde(default)]
    tables: BTreeMap<String, String>,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    accept_loss: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct File {
    /// Within the project, as in `a.sql` or `views/a.sql`. The folder `api` is for what the API defines.
    path: String,
    text: String,
}

pub async fn apply(State(gateway): Shared, caller: Caller, body: Body) -> Result<Json<Changed>, Problem> {
    let example = r#"{"files": [{"path": "a.sql", "text": "CREATE …"}]}"#;
    let (Files { files, tables, dry_run, accept_loss }, _held) =
        gateway.json_held(body, gateway.data_limit(), example).await?;
    if files.is_empty() || files.iter().any(|file| file.path.split('/').any(|part| ["", ".", ".."].contains(&part))) {
        return Err(Problem::invalid("`files` needs at least one file, and a `path` is one within the project"));
    }
    let files = files.into_iter().map(|File { path, text }| SourceFile { path, text }).collect();
    let own = Arc::clone(&gateway);
    let work = async move {
        let open = |name: &str| -> Result<Box<dyn std::io::Read + Send>> {
            Ok(Box::new(Cursor::new(BASE64_STANDARD.decode(tables.get(name).context("`tables` does not have it")?)?)))
        };
        own.carry_out(
            Proposal::of_files(&own.node, files, &open).await?,
            ApplyOptions { dry_run, accept_loss },
            &caller,
        )
        .await
    };
    Ok(Json(Changed { applied: gateway.change(dry_run, work).await?, definition: None }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// By default, the one before the current one.
    revision: Option<u64>,
    #[serde(default)]
    dry_run: bool,
    /// Go on although a view would lose its history of expired records.
    #[serde(default)]
    accept_loss: bool,
}

pub async fn rollback(State(gateway): Shared, caller: Caller, body: Body) -> Result<Json<Changed>, Problem> {
    let Rollback { revision, dry_run, accept_loss } = gateway.json(body, SMALL, r#"{"revision": 1}"#).await?;
    let own = Arc::clone(&gateway);
    let work = async move {
        let proposal = Proposal::restoring(&own.node, revision.map(RevisionNumber)).await?;
        own.carry_out(proposal, ApplyOptions { dry_run, accept_loss }, &caller).await
    };
    Ok(Json(Changed { applied: gateway.change(dry_run, work).await?, definition: None }))
}

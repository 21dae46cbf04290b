//! What an editor of definitions needs to know: those that there are, the connections, and a sample's columns.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use brackish_compute::{Program, ViewPlan};
use brackish_dialect::tables_named;
use brackish_operations::apply::Base;
use brackish_operations::infer;
use brackish_schemas::type_name;
use serde::Serialize;
use utoipa::ToSchema;

use super::Shared;
use super::conditions::Conditions;
use super::events::Reading;
use super::request::{BodyLimit, Named, Params, read};
use crate::Problem;
use crate::access::{Caller, Role};
use crate::editing::Stated;

const MOST_SAMPLE: BodyLimit = BodyLimit(8 << 20, "a sample's limit");

#[derive(Serialize, ToSchema)]
pub struct Definition {
    name: String,
    kind: &'static str,
    sql: String,
    /// The account that made it through the API, followed by ` (removed)` once it is.
    owner: Option<String>,
    /// Or else the project's file that has it.
    file: Option<String>,
    pub(super) etag: String,
    /// By the caller.
    editable: bool,
    /// The definitions that its query names.
    reads: BTreeSet<String>,
    /// The one that a source feeds, or whose events a sink delivers.
    stream: Option<String>,
    options: BTreeMap<String, String>,
    /// Those that it declares or its query has, or a model's features.
    columns: Vec<Column>,
    /// Of a stream that has one.
    primary_key: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Column {
    name: String,
    r#type: String,
    required: bool,
    options: BTreeMap<String, String>,
}

fn columns(declared: &[brackish_schemas::Column]) -> Vec<Column> {
    let column = |column: &brackish_schemas::Column| Column {
        name: column.name.clone(),
        r#type: column.kind.to_string(),
        required: column.required,
        options: column.options.iter().cloned().collect(),
    };
    declared.iter().map(column).collect()
}

fn columns_of(program: &Program, name: &str) -> Vec<Column> {
    let of_view =
        program.views.get(name).filter(|_| program.definitions.views.contains_key(name)).map(ViewPlan::schema);
    if let Some(schema) = of_view.or(program.alerts.get(name).map(|alert| alert.schema.clone())) {
        let column = |field: &arrow::datatypes::FieldRef| Column {
            name: field.name().clone(),
            r#type: type_name(field.data_type()),
            required: false,
            options: BTreeMap::new(),
        };
        return schema.fields().iter().map(column).collect();
    }
    let declared = (program.definitions.streams.get(name).map(|stream| &stream.columns))
        .or(program.definitions.tables.get(name).map(|table| &table.columns))
        .or(program.sinks.get(name).map(|sink| &sink.columns))
        .or(program.models().find(|model| model.name == name).map(|model| &model.features));
    declared.map_or_else(Vec::new, |declared| columns(declared))
}

fn reads(program: &Program, stated: &Stated) -> BTreeSet<String> {
    let all = &program.definitions;
    let name = stated.name;
    let Some((_, query)) = all.query(name) else { return BTreeSet::new() };
    let mut named: BTreeSet<_> = stated.origin.calls().filter(|called| all.models.contains_key(called)).collect();
    named.extend(tables_named(query).iter().map(|table| table.table().to_ascii_lowercase()));
    named.retain(|named| named != name && all.origins().any(|(other, ..)| other == named));
    named
}

impl Definition {
    pub(super) fn of(Base { program, .. }: &Base, stated: &Stated, caller: &Caller) -> Self {
        let Stated { name, kind, origin, owner } = *stated;
        let delivered = program.sinks.get(name).and_then(|sink| sink.select()).map(|select| &select.fold.stream);
        Self {
            name: name.to_owned(),
            kind,
            sql: stated.sql().to_owned(),
            owner: owner.map(|owner| caller.show(owner)),
            file: owner.is_none().then(|| origin.file.path.clone()),
            etag: stated.etag(),
            editable: kind != "table" && caller.role >= Role::Editor && caller.check_owns(name, owner).is_ok(),
            reads: reads(program, stated),
            stream: program.definitions.sources.get(name).map(|source| &source.stream).or(delivered).cloned(),
            options: origin.options.pairs().collect(),
            columns: columns_of(program, name),
            primary_key: program.keyed.get(name).and_then(|rows| rows.key.clone()).unwrap_or_default(),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Definitions {
    revision: u64,
    definitions: Vec<Definition>,
}

pub async fn list(State(gateway): Shared, caller: Caller) -> Result<Json<Definitions>, Problem> {
    let base = Base::load(&gateway.node).await?;
    let definitions = Stated::all(&base).map(|stated| Definition::of(&base, &stated, &caller)).collect();
    Ok(Json(Definitions { revision: base.number.0, definitions }))
}

pub async fn get(
    State(gateway): Shared,
    caller: Caller,
    Named(name): Named,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let base = Base::load(&gateway.node).await?;
    let definition = Definition::of(&base, &Stated::find(&base, &name.to_ascii_lowercase())?, &caller);
    Ok(Conditions::of(&headers).answer(definition.etag.clone(), Json(definition)))
}

#[derive(Serialize, ToSchema)]
pub struct Connections {
    /// For an editor, only those that they may use.
    connections: Vec<Connection>,
}

#[derive(Serialize, ToSchema)]
struct Connection {
    name: String,
    kind: &'static str,
    /// Null if no source of the caller's can use it.
    source_options: Option<Vec<&'static str>>,
    sink_options: Option<Vec<&'static str>>,
}

pub async fn connections(State(gateway): Shared, caller: Caller) -> Json<Connections> {
    let is_admin = caller.role == Role::Admin;
    let connections = gateway.connections();
    let offers = connections.offers().iter();
    let offers = offers.filter(|offer| is_admin || offer.editors_read || offer.editors_write);
    let connections = offers.map(|offer| Connection {
        name: offer.name.clone(),
        kind: offer.kind,
        source_options: offer.source_options.filter(|_| is_admin || offer.editors_read).map(<[_]>::to_vec),
        sink_options: offer.sink_options.filter(|_| is_admin || offer.editors_write).map(<[_]>::to_vec),
    });
    Json(Connections { connections: connections.collect() })
}

#[derive(Serialize, ToSchema)]
pub struct Inferred {
    columns: Vec<Column>,
    event_time: Option<String>,
    /// What the sample leaves in doubt, and what was passed over.
    warnings: Vec<String>,
}

pub async fn infer(
    State(gateway): Shared,
    Params(reading): Params<Reading>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Inferred>, Problem> {
    let (sample, _held) = read(&gateway.bodies, body, MOST_SAMPLE).await?;
    let input = reading.input(&gateway, &headers, sample)?;
    let infer = async { infer::columns([Ok(input)]).map_err(|error| Problem::invalid(format!("{error:#}"))) };
    let found = gateway.spawn_query(infer).await?;
    let event_time = found.event_time().map(|column| column.name.clone());
    let envelope = found.has_envelope.then(|| "the stream needs `envelope = 'connect'`".to_owned());
    let warnings = found.warnings.iter().cloned().chain(envelope).chain(found.doubts()).collect();
    let guessed: Vec<_> = found.columns.into_iter().map(|guess| guess.column).collect();
    // That a sample has no gap in a column is no reason to refuse a later record that has.
    let columns = columns(&guessed).into_iter().map(|column| Column { required: false, ..column }).collect();
    Ok(Json(Inferred { columns, event_time, warnings }))
}

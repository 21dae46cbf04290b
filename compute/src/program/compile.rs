//! From parsed definitions to a [`Program`], with every mistake listed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brackish_dialect::{CHANGES, Type, is_function, name_inputs};
use brackish_error::Error;
use brackish_schemas::{Column, Condition, Definitions, Mistake, Mistakes, Origin, Stream, did_you_mean};
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider};
use datafusion::common::{Result, TableReference, internal_datafusion_err};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, SubqueryAlias, TableType};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use futures::FutureExt;
use xxhash_rust::xxh3::xxh3_128;

use super::binding::event_condition;
use super::errors::locate;
use super::keyed::Keyed;
use super::{Program, ReferenceTable, Spread, ViewPlan, stamp};
use crate::engine::{self, CATALOG, SCHEMA, SYSTEM_TABLES};
use crate::pipeline::Expression;
use crate::reading::{Leaf, Pinned, Source};
use crate::{Signature, StreamPlan, explain};

/// How many views may stand on top of each other.
const MAX_VIEW_DEPTH: usize = 32;

/// How materialized views and the rows of keyed streams are computed.
pub(super) enum Way {
    Folded(Spread),
    /// By ordinary queries, but for the aggregates that have sealed history, which only a fold can take in.
    Plain(Sealed),
}

/// The signatures of the folds that have sealed history, each with the name of its view or keyed stream.
pub type Sealed = Vec<(String, Signature)>;

impl Program {
    /// Plans new definitions. Fails with [`Mistakes`], which include those that were found while parsing. A definition
    /// that is refused in `self` may stay as it is, so that it blocks no other change.
    pub async fn successor(
        &self,
        definitions: Definitions,
        mistakes: Mistakes,
        tables: &BTreeMap<String, ReferenceTable>,
    ) -> Result<Self, Error> {
        let way = Way::Folded(Spread::new());
        let compiled = brackish_budget::metered(Self::compile(definitions, mistakes, tables, self.runtime(), way));
        let (program, mut mistakes) = compiled.await??;
        let was_refused = |name: &str, origin: &Origin| {
            let is_same = |(other, _, old): (&str, _, &Origin)| other == name && old.canonical() == origin.canonical();
            self.refused.contains_key(name) && self.definitions.origins().any(is_same)
        };
        let refused = program.definitions.origins().filter(|(name, ..)| program.refused.contains_key(*name));
        let (old, new): (Vec<_>, Vec<_>) = refused.partition(|(name, _, origin)| was_refused(name, origin));
        mistakes.0.retain(|mistake| !old.iter().any(|(.., origin)| origin.has(mistake)));
        // Those that only read a refused one have no mistake of their own.
        if mistakes.0.is_empty() {
            mistakes.0.extend(new.iter().map(|(name, _, origin)| origin.mistake(origin.name, &program.refused[*name])));
        }
        mistakes.into_result()?;
        Ok(program)
    }

    /// Plans definitions that were applied, perhaps by an earlier release. Those with mistakes are [`Self::refused`].
    pub async fn stored(
        (definitions, mistakes): (Definitions, Mistakes),
        tables: &BTreeMap<String, ReferenceTable>,
        runtime: Arc<RuntimeEnv>,
        spread: Spread,
    ) -> Result<Self, Error> {
        // All queries share the program, so the one that happens to need it first must not cut it short.
        Ok(brackish_budget::unmetered(Self::compile(definitions, mistakes, tables, runtime, Way::Folded(spread)))
            .await?
            .0)
    }

    async fn compile(
        definitions: Definitions,
        mistakes: Mistakes,
        tables: &BTreeMap<String, ReferenceTable>,
        runtime: Arc<RuntimeEnv>,
        way: Way,
    ) -> Result<(Self, Mistakes), Error> {
        let session = engine::session(runtime)?.into();
        let tables = tables.clone();
        let program = Self {
            definitions,
            spread: if let Way::Folded(spread) = &way { spread.clone() } else { Spread::new() },
            streams: Default::default(),
            views: Default::default(),
            keyed: Default::default(),
            sinks: Default::default(),
            alerts: Default::default(),
            view_models: Default::default(),
            refused: Default::default(),
            folds: Default::default(),
            models: Default::default(),
            stages: Default::default(),
            passing: Default::default(),
            tables,
            session,
        };
        let mut compiler = Compiler { way, broken: BTreeSet::new(), program, mistakes, known: BTreeMap::new() };
        for name in compiler.program.definitions.broken.clone() {
            compiler.refuse(&name, 0, None);
        }
        let definitions = compiler.program.definitions.clone();
        for stream in definitions.streams.values() {
            // One with a mistake is still planned, for the mistakes of its views, unless that is what is wrong with it.
            compiler
                .stream(stream)
                .await
                .or_else(|error| if definitions.broken.contains(&stream.name) { Ok(()) } else { Err(error) })?;
        }
        for (name, table) in &definitions.tables {
            let Some(data) = compiler.program.tables.get(name).cloned() else {
                compiler.broken.insert(name.clone());
                continue;
            };
            let rows = Arc::new(MemTable::try_new(data.rows.schema(), vec![vec![data.rows.clone()]])?);
            let rows = LogicalPlanBuilder::scan(TableReference::bare(name.as_str()), provider_as_source(rows), None)?;
            let rows = declared(rows.build()?, &table.columns);
            compiler.register(name, rows, fingerprint(&table.origin, [data.id.as_str()]), 0)?;
        }
        for name in definitions.views.keys().chain(definitions.models.keys()) {
            compiler.query(&definitions, name, &mut Vec::new()).await;
        }

        // Added after the views and models, which cannot read these.
        let program = &compiler.program;
        let system = MemorySchemaProvider::new();
        let weights = Source::ModelWeights(program.models().cloned().collect());
        for (name, source) in
            SYSTEM_TABLES.into_iter().zip([Source::SetAside, Source::Revisions, weights, Source::Alerts])
        {
            system.register_table(name.into(), Leaf::new(source))?;
        }
        let catalog = program.session.catalog_list().catalog(CATALOG);
        catalog.ok_or_else(|| internal_datafusion_err!("no catalog"))?.register_schema("system", Arc::new(system))?;
        for name in definitions.sinks.keys().chain(definitions.alerts.keys()) {
            compiler.query(&definitions, name, &mut Vec::new()).await;
        }
        let Compiler { mut program, mistakes, .. } = compiler;
        program.session.config_mut().options_mut().catalog.information_schema = true;
        Ok((program, mistakes))
    }

    /// The same definitions with no folds, so that each view and each keyed stream is an ordinary query over events.
    /// Only the folds that are `sealed` stay.
    pub async fn plain(&self, sealed: Sealed) -> Result<Self, Error> {
        let mut definitions = self.definitions.clone();
        definitions.sinks.clear();
        definitions.alerts.clear();
        let compiled =
            Self::compile(definitions, Mistakes::default(), &self.tables, self.runtime(), Way::Plain(sealed));
        Ok(brackish_budget::unmetered(compiled).await?.0)
    }

    /// Finds the mistakes that show only when a plan is made ready to run. Worth its time once, at `apply`.
    pub async fn check(&self) -> Result<(), Mistakes> {
        let mut session = self.session.clone();
        session.config_mut().set_extension(Arc::new(Pinned(None)));
        let mut mistakes = Mistakes::default();
        let views = self.views.iter().map(|(name, view)| (name, &view.plan));
        for (name, plan) in views.chain(self.alerts.iter().map(|(name, alert)| (name, &alert.plan))).collect::<Vec<_>>()
        {
            if let Err(error) = engine::metered(session.create_physical_plan(plan).boxed()).await {
                mistakes.0.extend(self.definitions.query(name).iter().flat_map(|(origin, _)| locate(&error, origin)));
            }
        }
        mistakes.into_result()
    }
}

fn fingerprint<'a>(origin: &Origin, inputs: impl IntoIterator<Item = &'a str>) -> String {
    let inputs: Vec<&str> = inputs.into_iter().collect();
    digest(&format!("{}\n{}\n{inputs:?}", stamp(), origin.canonical()))
}

pub(crate) fn digest(text: &str) -> String {
    format!("{:032x}", xxh3_128(text.as_bytes()))
}

fn declared(plan: LogicalPlan, columns: &[Column]) -> brackish_dialect::View {
    let types = columns.iter().map(|column| Type::declared(&column.kind)).collect();
    brackish_dialect::View { plan, types, table_type: TableType::Base, changes: None }
}

/// Marks rows that others read from a store. They have no place there, so they must have none in the plain query.
pub(super) fn stored(plan: &LogicalPlan, name: &str) -> Result<LogicalPlan> {
    SubqueryAlias::try_new(Arc::new(plan.clone()), TableReference::bare(name)).map(LogicalPlan::SubqueryAlias)
}

pub(super) struct Compiler {
    pub way: Way,
    pub program: Program,
    mistakes: Mistakes,
    broken: BTreeSet<String>,
    /// The fingerprint of each registered name, and how many views stand below it.
    pub known: BTreeMap<String, (String, usize)>,
}

impl Compiler {
    pub fn register(
        &mut self,
        name: &str,
        table: brackish_dialect::View,
        fingerprint: String,
        depth: usize,
    ) -> Result<()> {
        self.program
            .session
            .schema_for_ref(TableReference::bare(name))?
            .register_table(name.to_owned(), Arc::new(table))?;
        self.known.insert(name.to_owned(), (fingerprint, depth));
        Ok(())
    }

    /// `first` is the index of its first mistake, and `input` what it reads that is refused.
    fn refuse(&mut self, name: &str, first: usize, input: Option<&str>) {
        let own = self.mistakes.0[first..].iter().map(|mistake: &Mistake| mistake.message.as_str());
        let cause = match input {
            Some(input) => format!("it reads `{input}`, which is refused"),
            None => own.collect::<Vec<_>>().join("; "),
        };
        self.broken.insert(name.to_owned());
        let why = format!("this release refuses `{name}`: {cause}. Correct it, then run `brackish apply`");
        self.program.refused.insert(name.to_owned(), why);
    }

    async fn stream(&mut self, stream: &Stream) -> Result<()> {
        let mut plan = StreamPlan::new(stream, fingerprint(&stream.origin, stream.schema_digest()));
        plan.exclude = stream.exclude.as_ref().map(|given| self.condition(&plan, "exclude", given));
        let deleted = stream.primary_key.as_ref().and_then(|key| key.deleted.as_ref());
        plan.deleted = deleted.map(|given| self.condition(&plan, "deleted", given));
        let plan = Arc::new(plan);
        self.program.streams.insert(stream.name.clone(), Arc::clone(&plan));
        if self.broken.contains(&stream.name) && !self.program.definitions.broken.contains(&stream.name) {
            return Ok(());
        }
        let rows = match &stream.primary_key {
            Some(key) => self.keyed(Keyed { stream: &plan, key }).await?,
            None => {
                let events = Leaf::plan(&stream.name, Source::Events(Arc::clone(&plan)))?;
                declared(LogicalPlanBuilder::from(events).select(0..stream.columns.len())?.build()?, &stream.columns)
            }
        };
        self.register(&stream.name, rows, plan.fingerprint.clone(), 0)
    }

    /// One with a mistake is always met. The stream then still takes records, and shows none that it was meant to hide.
    fn condition(&mut self, plan: &StreamPlan, option: &str, (condition, span): &Condition) -> Expression {
        let Stream { name, origin, .. } = &plan.definition;
        event_condition(condition, plan, &self.program.session).unwrap_or_else(|error| {
            self.mistakes.0.push(origin.mistake(*span, format!("{option}: {}", explain(&error))));
            self.refuse(name, self.mistakes.0.len() - 1, None);
            datafusion::physical_expr::expressions::lit(true)
        })
    }

    async fn keyed(&mut self, keyed: Keyed<'_>) -> Result<brackish_dialect::View> {
        let Stream { name, columns, .. } = &keyed.stream.definition;
        let fingerprint = keyed.stream.fingerprint.clone();
        let session = &self.program.session;
        let rows = match &self.way {
            Way::Plain(sealed) if sealed.iter().any(|(owner, _)| owner == name) => {
                let (finish, fold) = keyed.folded(session)?;
                self.program.folds.entry(name.clone()).or_default().push(fold);
                ViewPlan::of_query(finish, fingerprint)?
            }
            Way::Plain(_) => ViewPlan::of_query(keyed.plain(session).await?, fingerprint)?,
            Way::Folded(_) => {
                let (finish, fold) = keyed.folded(session)?;
                self.program.folds.entry(name.clone()).or_default().push(fold);
                ViewPlan::of_finish(name, &keyed.stream.fingerprint, finish, fingerprint, session).await?
            }
        };
        let changes = Some(Arc::new(declared(keyed.changes()?, columns)));
        let table = brackish_dialect::View { changes, ..declared(stored(&rows.plan, name)?, columns) };
        let key = Some(keyed.key.columns.iter().map(|column| columns[*column].name.clone()).collect());
        self.program.keyed.insert(name.clone(), ViewPlan { key, ..rows });
        Ok(table)
    }

    /// Compiles a view, a model, a sink or an alert after those that it reads. `above` are the ones that are waiting for it.
    async fn query(&mut self, definitions: &Definitions, name: &str, above: &mut Vec<String>) {
        if self.known.contains_key(name) || self.broken.contains(name) {
            return;
        }
        let Some((origin, query)) = definitions.query(name) else { return };
        let mut named = ast::Query::clone(query);
        name_inputs(&mut named);
        let statement = Statement::Statement(Box::new(ast::Statement::Query(Box::new(named))));
        let references = self.program.session.resolve_table_references(&statement).unwrap_or_default();
        let is_ours = |table: &&TableReference| table.schema().is_none_or(|schema| schema == SCHEMA);
        let is_model = |called: &String| called != name && definitions.models.contains_key(called);
        let called: Vec<String> = origin.calls().filter(is_model).collect();
        let tables = references.iter().filter(is_ours).map(TableReference::table);
        let inputs: Vec<&str> = tables.chain(called.iter().map(String::as_str)).collect();
        let mistake = |word: &str, message: String| origin.mistake(origin.find(word).unwrap_or(origin.name), message);
        let too_deep = format!("views stand on each other deeper than the limit of {MAX_VIEW_DEPTH}");

        let before = self.mistakes.0.len();
        above.push(name.to_owned());
        for input in &inputs {
            let is_called = |name: &str| {
                (name == CHANGES || is_function(name, &self.program.session)) && origin.calls().any(|call| call == name)
            };
            let is_query = definitions.views.contains_key(*input) || called.iter().any(|model| model == input);
            if above.iter().any(|waiting| waiting == input) {
                self.mistakes.0.push(mistake(
                    input,
                    format!("a view cannot read itself: {} reads {input}", above.join(" reads ")),
                ));
            } else if is_query && above.len() > MAX_VIEW_DEPTH {
                self.mistakes.0.push(mistake(input, too_deep.clone()));
            } else if is_query {
                Box::pin(self.query(definitions, input, above)).await;
            } else if definitions.models.contains_key(*input) {
                self.mistakes.0.push(mistake(input, format!("`{input}` is a model, so a definition calls it and does not read it; for its rows, put its SELECT in a view")));
            } else if !self.known.contains_key(*input) && !self.broken.contains(*input) && !is_called(input) {
                let hint = did_you_mean(input, definitions.readable().filter(|name| name != input));
                self.mistakes.0.push(mistake(input, format!("there is no stream, table or view `{input}`{hint}")));
            }
        }
        above.pop();

        let below = || inputs.iter().filter_map(|input| self.known.get(*input));
        let depth = 1 + below().map(|(_, depth)| *depth).max().unwrap_or(0);
        let fingerprint = fingerprint(origin, below().map(|(fingerprint, _)| fingerprint.as_str()));
        if depth > MAX_VIEW_DEPTH {
            self.mistakes.0.push(origin.mistake(origin.name, too_deep));
        }
        let refused = inputs.iter().copied().find(|input| self.broken.contains(*input));
        if self.mistakes.0.len() == before && refused.is_none() {
            let planned = match definitions.views.get(name) {
                Some(view) => self.plan_view(view, fingerprint, depth).await,
                None if definitions.sinks.contains_key(name) => self.plan_sink(name, query, fingerprint).await,
                None if definitions.alerts.contains_key(name) => self.plan_alert(name, query, fingerprint).await,
                None => self.plan_model(&definitions.models[name], fingerprint, depth).await,
            };
            self.mistakes.0.extend(planned.err().iter().flat_map(|error| locate(error, origin)));
        }
        let Program { sinks, alerts, .. } = &self.program;
        if !self.known.contains_key(name) && !sinks.contains_key(name) && !alerts.contains_key(name) {
            self.refuse(name, before, refused);
        }
    }
}

//! From parsed definitions to a [`Program`], with every mistake listed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use brackish_schemas::{Definitions, Mistakes, Origin, Stream, View, did_you_mean};
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, TableReference, internal_datafusion_err, plan_err};
use datafusion::datasource::MemTable;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, TableType, Volatility};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use xxhash_rust::xxh3::xxh3_128;

use super::errors::locate;

use super::sink::reads_events;
use super::split::{Split, split};
use super::{BatchOnly, Program, ReferenceTable, SinkPlan, ViewPlan, stamp};
use crate::engine::{self, CATALOG, SCHEMA, SYSTEM_TABLES, read_only};
use crate::model::{Model, Predict, called_models};
use crate::pipeline::Pipeline;
use crate::reading::{Inline, Leaf, Pinned, Source};
use crate::{Needs, Select, StreamPlan, explain};

/// How many views may stand on top of each other.
const MAX_VIEW_DEPTH: usize = 32;
/// How many operators a view may have with all that it builds on put in place.
const MAX_PLAN_NODES: usize = 5_000;

impl Program {
    /// Plans the definitions. Fails with [`Mistakes`], which include those that were found while parsing.
    pub async fn compile(
        definitions: Definitions,
        mistakes: Mistakes,
        tables: &BTreeMap<String, ReferenceTable>,
        runtime: Arc<RuntimeEnv>,
    ) -> anyhow::Result<Self> {
        let session = engine::session(runtime)?;
        let (streams, views, sinks, folds, models) = Default::default();
        let program = Self { definitions, streams, views, sinks, folds, models, tables: tables.clone(), session };
        let mut compiler =
            Compiler { broken: program.definitions.broken.clone(), program, mistakes, known: BTreeMap::new() };
        let definitions = compiler.program.definitions.clone();
        for stream in definitions.streams.values() {
            // One with a mistake is still planned, for the mistakes of its views, unless that is what is wrong with it.
            compiler
                .stream(stream)
                .or_else(|error| if definitions.broken.contains(&stream.name) { Ok(()) } else { Err(error) })?;
        }
        for (name, table) in &definitions.tables {
            let Some(data) = tables.get(name) else {
                compiler.broken.insert(name.clone());
                continue;
            };
            let rows = MemTable::try_new(data.rows.schema(), vec![vec![data.rows.clone()]])?;
            compiler.register(name, Arc::new(rows), fingerprint(&table.origin, [data.id.as_str()]), 0)?;
        }
        for name in definitions.views.keys().chain(definitions.models.keys()) {
            compiler.query(&definitions, name, &mut Vec::new()).await;
        }

        // Added after the views and models, which cannot read these.
        let program = &compiler.program;
        let system = MemorySchemaProvider::new();
        let weights = Source::ModelWeights(program.models().cloned().collect());
        for (name, source) in SYSTEM_TABLES.into_iter().zip([Source::SetAside, Source::Revisions, weights]) {
            system.register_table(name.into(), Leaf::new(source))?;
        }
        let catalog = program.session.catalog_list().catalog(CATALOG);
        catalog.ok_or_else(|| internal_datafusion_err!("no catalog"))?.register_schema("system", Arc::new(system))?;
        for name in definitions.sinks.keys() {
            compiler.query(&definitions, name, &mut Vec::new()).await;
        }
        let Compiler { mut program, mistakes, .. } = compiler;
        mistakes.into_result()?;
        program.session.config_mut().options_mut().catalog.information_schema = true;
        Ok(program)
    }

    /// The same definitions with no view materialized, so that each is an ordinary query over events.
    pub async fn plain(&self) -> anyhow::Result<Self> {
        let mut definitions = self.definitions.clone();
        definitions.sinks.clear();
        definitions.views.values_mut().for_each(|view| view.materialized = false);
        Self::compile(definitions, Mistakes::default(), &self.tables, Arc::clone(self.session.runtime_env())).await
    }

    /// Finds the mistakes that show only when a plan is made ready to run. Worth its time once, at `apply`.
    pub async fn check(&self) -> Result<(), Mistakes> {
        let mut session = self.session.clone();
        session.config_mut().set_extension(Arc::new(Pinned(None)));
        let mut mistakes = Mistakes::default();
        for (name, view) in &self.views {
            let plan = view.batch_only.as_ref().map_or(&view.plan, |view| &view.plan);
            if let Err(error) = session.create_physical_plan(plan).await {
                mistakes.0.extend(locate(&error, &self.definitions.views[name].origin));
            }
        }
        mistakes.into_result()
    }
}

fn fingerprint<'a>(origin: &Origin, inputs: impl IntoIterator<Item = &'a str>) -> String {
    let inputs: Vec<&str> = inputs.into_iter().collect();
    format!("{:032x}", xxh3_128(format!("{}\n{}\n{inputs:?}", stamp(), origin.canonical()).as_bytes()))
}

struct Compiler {
    program: Program,
    mistakes: Mistakes,
    broken: BTreeSet<String>,
    /// The fingerprint of each registered name, and how many views stand below it.
    known: BTreeMap<String, (String, usize)>,
}

impl Compiler {
    fn register(&mut self, name: &str, table: Arc<dyn TableProvider>, fingerprint: String, depth: usize) -> Result<()> {
        self.program.session.schema_for_ref(TableReference::bare(name))?.register_table(name.to_owned(), table)?;
        self.known.insert(name.to_owned(), (fingerprint, depth));
        Ok(())
    }

    fn stream(&mut self, stream: &Stream) -> Result<()> {
        let mut plan = StreamPlan::new(stream, fingerprint(&stream.origin, []));
        if let Some((condition, span)) = &stream.exclude {
            let declared = plan.schema.project(&(0..stream.columns.len()).collect::<Vec<_>>())?;
            match exclusion(condition, &DFSchema::try_from(declared)?, &self.program.session) {
                Ok(condition) => plan.exclude = Some(condition),
                Err(error) => {
                    self.mistakes.0.push(stream.origin.mistake(*span, format!("exclude: {}", explain(&error))))
                }
            }
        }
        let plan = Arc::new(plan);
        let events = Leaf::plan(&stream.name, Source::Events(Arc::clone(&plan)))?;
        let declared = LogicalPlanBuilder::from(events).select(0..stream.columns.len())?.build()?;
        self.register(&stream.name, Arc::new(Inline(declared, TableType::Base)), plan.fingerprint.clone(), 0)?;
        self.program.streams.insert(stream.name.clone(), plan);
        Ok(())
    }

    /// Compiles a view, a model or a sink after those that it reads. `above` are the ones that are waiting for it.
    async fn query(&mut self, definitions: &Definitions, name: &str, above: &mut Vec<String>) {
        if self.known.contains_key(name) || self.broken.contains(name) {
            return;
        }
        let (origin, query) = match (definitions.views.get(name), definitions.sinks.get(name)) {
            (Some(view), _) => (&view.origin, &view.query),
            (_, Some(sink)) => (&sink.origin, &sink.query),
            _ => (&definitions.models[name].origin, &definitions.models[name].query),
        };
        let statement = Statement::Statement(Box::new(ast::Statement::Query(query.clone())));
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
                self.mistakes.0.push(mistake(input, format!("`{input}` is a model, so it is called and not read")));
            } else if !self.known.contains_key(*input)
                && !self.broken.contains(*input)
                && !self.program.session.table_functions().contains_key(*input)
            {
                let hint =
                    did_you_mean(input, definitions.origins().map(|(name, ..)| name).filter(|name| name != input));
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
        if self.mistakes.0.len() == before && !inputs.iter().any(|input| self.broken.contains(*input)) {
            let planned = match definitions.views.get(name) {
                Some(view) => self.plan_view(view, statement, fingerprint, depth).await,
                None if definitions.sinks.contains_key(name) => self.plan_sink(name, statement, fingerprint).await,
                None => self.plan_model(&definitions.models[name], statement, fingerprint, depth).await,
            };
            self.mistakes.0.extend(planned.err().iter().flat_map(|error| locate(error, origin)));
        }
        if !self.known.contains_key(name) && !definitions.sinks.contains_key(name) {
            self.broken.insert(name.to_owned());
        }
    }

    /// The plan as it was written, and with its types settled. One whose rows are `kept` cannot call a model.
    async fn analyse(&self, statement: Statement, kept: bool) -> Result<(LogicalPlan, LogicalPlan)> {
        let session = &self.program.session;
        let written = engine::settle_limits(session.statement_to_plan(statement).await?)?;
        read_only().verify_plan(&written)?;
        check_repeatable(&written)?;
        if kept && let Some(model) = called_models(&written)?.first() {
            return plan_err!(
                "the weights of `{}` change with every event, so only a query or a plain view can call it",
                model.name
            );
        }
        let analysed = session.analyzer().execute_and_check(written.clone(), session.config_options(), |_, _| {})?;
        Ok((written, analysed))
    }

    async fn plan_sink(&mut self, name: &str, statement: Statement, fingerprint: String) -> Result<()> {
        // An event must give the same rows whenever it is delivered.
        let kept = reads_events(&self.analyse(statement.clone(), false).await?.0)?;
        let analysed = self.analyse(statement, kept).await?.1;
        let sink = SinkPlan::compile(name, fingerprint, analysed, &self.program.session).await?;
        self.program.sinks.insert(name.to_owned(), Arc::new(sink));
        Ok(())
    }

    async fn plan_model(
        &mut self,
        definition: &brackish_schemas::Model,
        statement: Statement,
        fingerprint: String,
        depth: usize,
    ) -> Result<()> {
        let (name, (_, analysed)) = (&definition.name, self.analyse(statement, true).await?);
        let session = &mut self.program.session;
        if session.udf(name).is_ok() || session.udaf(name).is_ok() || session.udwf(name).is_ok() {
            return plan_err!("a model is also a function, and there is one called {name} already");
        }
        analysed.schema().as_ref().clone().strip_qualifiers().check_names()?;
        let select = Select::compile(("model", name), &fingerprint, &analysed, session).await?;
        let model = Arc::new(Model::new(definition, fingerprint.clone(), select)?);
        session.register_udf(Predict::function(&model, None))?;
        self.known.insert(name.clone(), (fingerprint, depth));
        self.program.streams[model.stream()].has_models.store(true, Ordering::Relaxed);
        self.program.models.entry(model.stream().to_owned()).or_default().push(model);
        Ok(())
    }

    async fn plan_view(&mut self, view: &View, statement: Statement, fingerprint: String, depth: usize) -> Result<()> {
        let ((written, analysed), session) = (self.analyse(statement, view.materialized).await?, &self.program.session);
        let (mut batch_only, mut direct) = (None, None);
        let plan = match view.materialized.then(|| split(&view.name, &fingerprint, &analysed, session)).transpose()? {
            None => written,
            Some(Split::BatchOnly(reason)) => {
                let whole = Arc::new(BatchOnly { name: view.name.clone(), reason, plan: analysed });
                batch_only = Some(Arc::clone(&whole));
                Leaf::plan(&view.name, Source::BatchOnly(whole))?
            }
            Some(Split::Live(finish, folds)) => {
                for fold in folds {
                    fold.pipeline.load(session).await?;
                    self.program.folds.entry(fold.stream.clone()).or_default().push(fold);
                }
                if let Ok((pipeline, Source::Groups(fold))) = Pipeline::compile(&session.optimize(&finish)?, session) {
                    pipeline.load(session).await?;
                    direct = Some((Arc::new(pipeline), fold));
                }
                finish
            }
        };
        // Two columns may differ only in their table, which the view's name replaces.
        plan.schema().as_ref().clone().strip_qualifiers().check_names()?;
        self.register(&view.name, Arc::new(Inline(plan.clone(), TableType::View)), fingerprint.clone(), depth)?;
        let needs = Needs::of(&plan)?;
        let planned = ViewPlan { materialized: view.materialized, fingerprint, batch_only, needs, plan, direct };
        self.program.views.insert(view.name.clone(), planned);
        Ok(())
    }
}

fn exclusion(condition: &ast::Expr, schema: &DFSchema, session: &SessionState) -> Result<crate::pipeline::Expression> {
    let written = ast::ExprWithAlias { expr: condition.clone(), alias: None };
    let condition = session.create_logical_expr_from_sql_expr(written, schema)?;
    check_expression(&condition)?;
    match condition.get_type(schema)? {
        arrow::datatypes::DataType::Boolean => session.create_physical_expr(condition, schema),
        other => plan_err!("the condition gives {other}, and must give true or false"),
    }
}

/// A definition must give the same rows whenever it is computed, in a bounded time.
fn check_repeatable(plan: &LogicalPlan) -> Result<()> {
    let mut nodes = 0;
    let check = |plan: &LogicalPlan| {
        nodes += 1;
        if nodes > MAX_PLAN_NODES {
            return plan_err!("with the views that it reads, this has more than the limit of {MAX_PLAN_NODES} steps");
        }
        plan.apply_expressions(check_expression)
    };
    plan.apply_with_subqueries(check).map(drop)
}

fn check_expression(expr: &Expr) -> Result<TreeNodeRecursion> {
    expr.apply(|expr| match expr {
        Expr::ScalarFunction(call) if Predict::model_of(call).is_some() => Ok(TreeNodeRecursion::Continue),
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => plan_err!(
            "`{}` gives another value each time, so the layers could not agree; use it in the query instead",
            call.name()
        ),
        Expr::Placeholder(parameter) => plan_err!("a definition cannot have the parameter {}", parameter.id),
        _ => Ok(TreeNodeRecursion::Continue),
    })
}

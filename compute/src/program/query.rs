//! Planning and running read-only queries and keyed lookups.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use brackish_dialect::{Bound, Parameters, Type, carry, nullable};
use brackish_error::{Error, err};
use brackish_schemas::decode::{self, Decoder};
use brackish_schemas::sql::{Dialect, parser, tokenize};
use brackish_schemas::{ColumnType, Encoding, Offsets, Opaque, Tz, bytes_in_memory, did_you_mean, type_name};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::physical_expr::expressions::{self, Column};
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::tokenizer::Token;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::binding::check_repeatable;
use super::keyed::Keyed;
use super::sink::Rows;
use super::{AlertPlan, Program, SinkPlan};
use crate::engine::{self, read_only};
use crate::model::{Model, bind, called_models};
use crate::pipeline::{Expression, Pipeline, batch, keep};
use crate::reading::Pinned;
use crate::{Fold, Following, Found, KeyFilter, Needs, Reading, explain, split_own_failure};

/// How many groups go through a lookup's finish at once.
const LOOKUP_BATCH: usize = 8_192;

/// The largest result that is held whole.
pub const MAX_WHOLE_BYTES: usize = 1 << 30;

pub struct Query {
    pub needs: Needs,
    work: Work,
    /// Its columns, if two of them have one name. A plan's cannot.
    renamed: Option<SchemaRef>,
}

enum Work {
    Plan(Opaque<LogicalPlan>),
    Lookup { fold: Arc<Fold>, keys: KeyFilter, finish: Arc<Pipeline>, conditions: Vec<Expression>, schema: SchemaRef },
    Predict(Arc<Model>, Vec<ArrayRef>),
}

impl Query {
    fn of(plan: LogicalPlan) -> Result<Self> {
        Ok(Self { needs: Needs::of(&plan)?, work: Work::Plan(plan.into()), renamed: None })
    }

    /// Whether the order of its rows means anything.
    pub fn is_ordered(&self) -> bool {
        match &self.work {
            Work::Plan(plan) => plan.exists(|plan| Ok(matches!(plan, LogicalPlan::Sort(_)))).unwrap_or(true),
            Work::Lookup { .. } => false,
            Work::Predict(..) => true,
        }
    }

    /// Predicts JSON objects that have the model's features as fields.
    pub fn predict(model: &Arc<Model>, rows: &BinaryArray) -> Result<Self> {
        let decoded = Decoder::new(&model.features, Tz::UTC).decode(rows, &vec![Encoding::Json; rows.len()]);
        if let Some((row, cause)) = decoded.bad.first_key_value() {
            return plan_err!("row {}: {cause}", row + 1);
        }
        let streams = model.streams.clone();
        let models = vec![Arc::clone(model)];
        let needs = Needs { streams, models, ..Needs::default() };
        Ok(Self { needs, work: Work::Predict(Arc::clone(model), decoded.columns), renamed: None })
    }

    /// At most `limit` of an alert's rows.
    pub fn of_alert(alert: &AlertPlan, limit: usize) -> Result<Self> {
        Self::of(LogicalPlanBuilder::from(LogicalPlan::clone(&alert.plan)).limit(0, Some(limit))?.build()?)
    }

    /// The rows that a sink which follows views should hold.
    pub fn of_sink(sink: &SinkPlan) -> Result<Self> {
        match &sink.rows {
            Rows::OfViews(plan) => Self::of(LogicalPlan::clone(plan)),
            Rows::OfEvents(_) => plan_err!("`{}` delivers events", sink.name),
        }
    }
}

impl Program {
    pub async fn query(&self, sql: &str, parameters: Vec<ScalarValue>) -> Result<Query> {
        let bound = self.plan(sql, Parameters::Given(parameters)).await?;
        let renamed = Some(columns_of(&bound)).filter(|columns| *columns != nullable(bound.plan.schema()));
        Ok(Query { renamed, ..Query::of(bound.plan)? })
    }

    /// The columns that a query would have. Its parameters are as for [`Self::query`], and may be typed nulls.
    pub async fn columns(&self, sql: &str, parameters: Vec<ScalarValue>) -> Result<SchemaRef> {
        Ok(columns_of(&self.plan(sql, Parameters::Given(parameters)).await?))
    }

    /// The types that the places of a query's parameters suggest, by names such as `$1`.
    pub async fn parameter_types(&self, sql: &str) -> Result<HashMap<String, DataType>> {
        let mut types = HashMap::new();
        let mut note = |expr: &Expr| {
            if let Expr::Placeholder(Placeholder { id, field: Some(field) }) = expr {
                types.entry(id.clone()).or_insert_with(|| field.data_type().clone());
            }
            Ok(TreeNodeRecursion::Continue)
        };
        self.plan(sql, Parameters::Open)
            .await?
            .plan
            .apply(|node| node.apply_expressions(|expr| expr.apply(&mut note)))?;
        Ok(types)
    }

    async fn plan(&self, sql: &str, parameters: Parameters) -> Result<Bound> {
        engine::metered(self.parse_and_bind(sql, parameters).boxed()).await
    }

    async fn parse_and_bind(&self, sql: &str, parameters: Parameters) -> Result<Bound> {
        let (statement, wanted) = statement(sql)?;
        if let Parameters::Given(values) = &parameters
            && values.len() != wanted
        {
            return plan_err!("the query has {wanted} parameters, and {} values were given", values.len());
        }
        let bound = brackish_dialect::bind(&self.session, statement, &parameters).await;
        let bound = bound.map_err(|error| self.with_hint(error))?;
        read_only().verify_plan(&bound.plan).map_err(|_| not_a_query()).map(|()| bound)
    }

    /// Says more about a name that was not found.
    fn with_hint(&self, error: DataFusionError) -> DataFusionError {
        let message = explain(&error);
        let table = message.strip_prefix("table '").and_then(|rest| rest.strip_suffix("' not found"));
        let function = message.strip_prefix("Invalid function `").and_then(|rest| rest.split('`').next());
        match table {
            _ if let Some(why) = table.or(function).and_then(|name| self.refused.get(name)) => {
                plan_datafusion_err!("{why}")
            }
            Some(name) if let Some(model) = self.models().find(|model| model.name == name) => {
                plan_datafusion_err!("`{name}` is a model: call {}, or read system.model_weights", model.signature())
            }
            Some(name) if self.alerts.contains_key(name) => {
                carry(err!(UnknownTable, "`{name}` is an alert; its notices are in system.alerts"))
            }
            Some(name) => carry(err!(UnknownTable, "{message}{}", did_you_mean(name, self.definitions.readable()))),
            None => error,
        }
    }

    /// The rows of a view in which each named column equals the value, given as text.
    pub fn lookup(&self, view: &str, keys: &[(String, String)]) -> Result<Query> {
        let planned = self.rows_of(view).ok_or_else(|| plan_datafusion_err!("there is no view `{view}`"))?;
        let schema = planned.plan.schema();
        let mut equalities = Vec::new();
        for (name, text) in keys {
            let names = || schema.fields().iter().map(|field| field.name().as_str());
            let column = names()
                .position(|known| known == name)
                .or_else(|| names().position(|known| known.eq_ignore_ascii_case(name)));
            let column = column.ok_or_else(|| {
                plan_datafusion_err!("`{view}` has no column `{name}`{}", did_you_mean(name, names()))
            })?;
            let kind = schema.field(column).data_type();
            let value = parse(text, kind)
                .ok_or_else(|| plan_datafusion_err!("`{name}`: {text:?} is not a value of type {}", type_name(kind)))?;
            equalities.push((column, value));
        }

        let Some((finish, fold)) = &planned.direct else {
            let equals =
                |(column, value): (usize, ScalarValue)| Expr::from(schema.qualified_field(column)).eq(lit(value));
            let mut filters = equalities.into_iter().map(equals);
            return Query::of(
                filters
                    .try_fold(LogicalPlanBuilder::from(LogicalPlan::clone(&planned.plan)), |plan, filter| {
                        plan.filter(filter)
                    })?
                    .build()?,
            );
        };
        let equals = |column: usize, value: &ScalarValue| -> Expression {
            let column = Arc::new(Column::new("", column));
            let value = expressions::lit(value.clone());
            Arc::new(expressions::BinaryExpr::new(column, datafusion::logical_expr::Operator::Eq, value))
        };
        let on_key = |(column, value): &(usize, ScalarValue)| {
            finish.origin(*column).filter(|key| *key < fold.keys()).map(|key| equals(key, value))
        };
        let work = Work::Lookup {
            fold: Arc::clone(fold),
            keys: KeyFilter::new(fold, equalities.iter().filter_map(on_key).collect()),
            finish: Arc::clone(finish),
            conditions: equalities.iter().map(|(column, value)| equals(*column, value)).collect(),
            schema: nullable(schema),
        };
        Ok(Query { needs: planned.needs.clone(), work, renamed: None })
    }

    /// The rows of a model over a view, in a form whose changes can be followed.
    pub fn rows_of_model(&self, model: &Model) -> Result<Query> {
        let view = self.views.get(&model.name).ok_or_else(|| plan_datafusion_err!("`{}` reads events", model.name))?;
        Query::of(LogicalPlan::clone(&view.plan))
    }

    /// The keys of a keyed stream's rows, without those that have an event from the offsets `unwritten_since` on.
    pub fn keys(&self, name: &str, unwritten_since: Option<&Offsets>) -> Result<Query> {
        let stream = self.stream(name).map_err(carry)?;
        let Some((key, rows)) = stream.definition.primary_key.as_ref().zip(self.keyed.get(name)) else {
            return plan_err!("`{name}` has no PRIMARY KEY");
        };
        Query::of(Keyed { stream, key }.keys(LogicalPlan::clone(&rows.plan), unwritten_since)?)
    }

    /// `None` if the query must run whole to learn its changes.
    pub async fn following(&self, query: &Query) -> Result<Option<Following>> {
        let Work::Plan(plan) = &query.work else { return Ok(None) };
        if !query.needs.models.is_empty() || check_repeatable(plan).is_err() {
            return Ok(None);
        }
        let schema = query.renamed.clone().unwrap_or_else(|| nullable(plan.schema()));
        let compile = async { Following::compile(&self.session.optimize(plan)?, schema, &self.session).await };
        match engine::metered(compile.boxed()).await {
            Err(error) if matches!(error.find_root(), DataFusionError::NotImplemented(_)) => Ok(None),
            compiled => compiled.map(Some),
        }
    }

    /// All the rows of a query. The inner error is the query's own, and the outer one may pass.
    pub async fn whole(&self, query: Query, reading: Arc<dyn Reading>) -> Result<Result<RecordBatch, String>, Error> {
        let collect = async {
            let mut results = self.run(query, reading).await?;
            let schema = results.schema();
            let mut batches = Vec::new();
            let mut bytes = 0;
            while let Some(batch) = results.try_next().await? {
                let added = bytes_in_memory(&batch);
                brackish_budget::exempt(added);
                bytes += added;
                if bytes > MAX_WHOLE_BYTES {
                    return Err(carry(err!(
                        DataLimit,
                        "its rows are larger than the limit of {MAX_WHOLE_BYTES} bytes"
                    )));
                }
                batches.push(batch);
            }
            Ok((schema, batches))
        };
        let collected = engine::metered(collect.boxed()).await;
        split_own_failure(collected.and_then(|(schema, batches)| Ok(concat_batches(&schema, &batches)?)))
    }

    /// Runs a view to its end, for the error that it has on this data.
    pub async fn failure_of(&self, view: &str, reading: Arc<dyn Reading>) -> Result<Option<String>, Error> {
        let drain = async { self.run(self.lookup(view, &[])?, reading).await?.try_for_each(async |_| Ok(())).await };
        Ok(split_own_failure(drain.await)?.err())
    }

    pub async fn run(&self, query: Query, reading: Arc<dyn Reading>) -> Result<SendableRecordBatchStream> {
        match query.work {
            Work::Predict(model, features) => {
                let predicted = reading.model(&model).await.and_then(|weights| weights.predict(&features));
                let predicted = predicted.map_err(carry)?;
                Ok(Box::pin(MemoryStream::try_new(vec![predicted.clone()], predicted.schema(), None)?))
            }
            Work::Plan(plan) => {
                let mut plan = plan.into_inner();
                for model in called_models(&plan)? {
                    plan = bind(plan, &reading.model(&model).await.map_err(carry)?)?;
                }
                let mut session = self.session.clone().into_inner();
                session.mark_start_execution();
                session.config_mut().set_extension(Arc::new(Pinned(Some(reading))));
                let results = engine::run(&session, &plan).boxed().await?;
                let Some(schema) = query.renamed else { return Ok(results) };
                let named = Arc::clone(&schema);
                let rename = move |rows: RecordBatch| ready(batch(&named, rows.columns().to_vec(), rows.num_rows()));
                Ok(Box::pin(RecordBatchStreamAdapter::new(schema, results.and_then(rename))))
            }
            Work::Lookup { fold, keys, finish, conditions, schema } => {
                let groups = match reading.groups(&fold, keys).await.map_err(carry)? {
                    Found::Held(groups) => stream::iter(groups).map(Ok).boxed(),
                    Found::Streamed(parts) => stream::select_all(parts.iter().map(|part| part())).boxed(),
                };
                let slices = groups.map_err(carry).map_ok(|groups| {
                    let count = groups.num_rows();
                    let starts = (0..groups.num_rows()).step_by(LOOKUP_BATCH);
                    stream::iter(starts.map(move |first| Ok(groups.slice(first, LOOKUP_BATCH.min(count - first)))))
                });
                let result = Arc::clone(&schema);
                let rows = slices.try_flatten().map(move |groups: Result<RecordBatch>| {
                    let rows = finish.run(&groups?)?;
                    keep(batch(&result, rows.columns().to_vec(), rows.num_rows())?, &conditions)
                });
                Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows)))
            }
        }
    }
}

fn columns_of(bound: &Bound) -> SchemaRef {
    let fields = bound.names.iter().zip(bound.plan.schema().fields());
    Arc::new(Schema::new(
        fields.map(|(name, field)| Field::new(name, field.data_type().clone(), true)).collect::<Vec<_>>(),
    ))
}

fn not_a_query() -> DataFusionError {
    carry(err!(
        NotAQuery,
        "only queries run here: definitions go in the project's *.sql files, and events through ingest"
    ))
}

/// With the number of its parameters.
pub(super) fn statement(sql: &str) -> Result<(Statement, usize)> {
    let statements =
        tokenize(sql).map_err(|(span, error)| carry(Error::new(error.code(), format!("{error}{}", span.start))))?;
    let count = statements.len();
    let [tokens] =
        <[_; 1]>::try_from(statements).map_err(|_| plan_datafusion_err!("expected one query, found {count}"))?;
    let numbers = tokens.iter().filter_map(|token| match &token.token {
        Token::Placeholder(name) => name.strip_prefix('$')?.parse().ok(),
        _ => None,
    });
    let parameters = numbers.max().unwrap_or(0);
    let mut parser = parser(&Dialect, tokens);
    // Told by the first word too, so that a statement that DataFusion cannot even plan gets the same answer.
    let first = parser.peek_token().to_string().to_ascii_uppercase();
    if ["CREATE", "DROP", "ALTER", "INSERT", "UPDATE", "DELETE", "COPY", "SET", "TRUNCATE"].contains(&first.as_str()) {
        return Err(not_a_query());
    }
    let statement = parser.parse_statement()?;
    parser.expect_token(&Token::EOF)?;
    Ok((statement, parameters))
}

fn parse(text: &str, kind: &DataType) -> Option<ScalarValue> {
    let value: ArrayRef = match *kind {
        DataType::Utf8 => return Some(text.into()),
        // A cast would round `1.504` to a key of two places, and drop a date's time.
        DataType::Decimal128(precision, scale) => decode::value(text, ColumnType::Decimal { precision, scale })?,
        DataType::Date32 => decode::value(text, ColumnType::Date)?,
        _ => return brackish_dialect::parse(text, &Type::of(kind)).ok(),
    };
    ScalarValue::try_from_array(&value, 0).ok()
}

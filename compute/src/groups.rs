//! A hash aggregation that takes in both rows and saved states, built from DataFusion's key tables and accumulators.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{EmitTo, Expr, ExprSchemable, GroupsAccumulator, cast, when};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use crate::aggregates::{CountDistinct, CountIntegers, Kind, Pick, States, is_ours};
use crate::pipeline::{Expression, batch};

/// The functions whose states merge in any order and do not grow with every event.
const MERGEABLE: [&str; 18] = [
    "approx_distinct",
    "approx_median",
    "approx_percentile_cont",
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
    "corr",
    "count",
    "max",
    "min",
    "stddev",
    "stddev_pop",
    "sum",
    "var",
    "var_pop",
];

type Factory = Box<dyn Fn() -> Result<Box<dyn GroupsAccumulator>> + Send + Sync>;

/// One aggregate call, and where its columns are.
struct Call {
    factory: Factory,
    arguments: Range<usize>,
    filter: Option<usize>,
    state: Range<usize>,
}

/// How one `GROUP BY` is computed. Its input, its state and its result all start with the key columns.
pub struct Grouping {
    pub keys: usize,
    calls: Vec<Call>,
    input: Vec<DataType>,
    pub state: SchemaRef,
    pub result: SchemaRef,
}

impl Grouping {
    /// Also returns the expressions that make the input's columns from rows of `schema`.
    pub fn compile(
        keys: &[Expr],
        aggregates: &[Expr],
        schema: &DFSchema,
        result: SchemaRef,
        session: &SessionState,
    ) -> Result<(Self, Vec<Expr>)> {
        if keys.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
            return not_impl_err!("it has grouping sets");
        }
        let mut inputs: Vec<Expr> = keys.iter().map(|key| key.clone().unalias()).collect();
        let mut state: Vec<DataType> =
            result.fields()[..keys.len()].iter().map(|key| key.data_type().clone()).collect();
        let mut calls = Vec::new();
        for aggregate in aggregates {
            let Expr::AggregateFunction(call) = aggregate.clone().unalias_nested().data else {
                return not_impl_err!("`{aggregate}` cannot be merged from parts");
            };
            let (factory, arguments) = accumulator(&call, schema, session)?;
            let (first, first_state) = (inputs.len(), state.len());
            let filter = call.params.filter.map(|filter| cast(*filter, DataType::Boolean));
            for argument in &arguments {
                // `sum(a / b) FILTER (WHERE b <> 0)` must not divide in the rows that it leaves out.
                inputs.push(match (&filter, argument) {
                    (None, _) | (_, Expr::Column(_) | Expr::Literal(..)) => argument.clone(),
                    (Some(filter), _) => when(filter.clone(), argument.clone()).end()?,
                });
            }
            let types = arguments.iter().map(|argument| argument.get_type(schema)).collect::<Result<Vec<_>>>()?;
            state.extend(seeded(&factory, &types)?.state(EmitTo::All)?.iter().map(|column| column.data_type().clone()));
            let arguments = first..inputs.len();
            inputs.extend(filter.clone());
            calls.push(Call {
                factory,
                filter: filter.map(|_| arguments.end),
                arguments,
                state: first_state..state.len(),
            });
        }
        let input = inputs.iter().map(|input| input.get_type(schema)).collect::<Result<_>>()?;
        Ok((Self { keys: keys.len(), calls, input, state: numbered(state), result }, inputs))
    }

    pub fn input(&self) -> SchemaRef {
        numbered(self.input.iter().cloned())
    }

    /// The result of one state that has groups, row for row. A key table would move a group whose hash another has.
    pub fn finish(&self, state: &RecordBatch) -> Result<RecordBatch> {
        let (groups, mut columns) = (Vec::from_iter(0..state.num_rows()), state.columns()[..self.keys].to_vec());
        for call in &self.calls {
            let mut accumulator = (call.factory)()?;
            accumulator.merge_batch(&state.columns()[call.state.clone()], &groups, groups.len())?;
            columns.push(accumulator.evaluate(EmitTo::All)?);
        }
        batch(&self.result, columns, groups.len())
    }
}

/// A schema whose columns are `c0`, `c1` and so on.
pub fn numbered(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let fields = types.into_iter().enumerate().map(|(index, kind)| Field::new(format!("c{index}"), kind, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn ours(kind: impl Kind) -> Factory {
    Box::new(move || Ok(Box::new(States::new(kind.clone()))))
}

/// The accumulator of a call, and the arguments that it takes.
fn accumulator(call: &AggregateFunction, schema: &DFSchema, session: &SessionState) -> Result<(Factory, Vec<Expr>)> {
    let (name, params) = (call.func.name(), &call.params);
    let types = params.args.iter().map(|argument| argument.get_type(schema)).collect::<Result<Vec<_>>>()?;
    let options = |sort: &datafusion::logical_expr::SortExpr| SortOptions::new(!sort.asc, sort.nulls_first);
    if matches!(name, "first_value" | "last_value") {
        let turn = |options: SortOptions| if name == "last_value" { !options } else { options };
        let keys = params.order_by.iter().map(|sort| Ok((sort.expr.get_type(schema)?, turn(options(sort)))));
        let ignore_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let pick = Pick::new(&types[0], &keys.collect::<Result<Vec<_>>>()?, ignore_nulls)?;
        let arguments = params.args.iter().chain(params.order_by.iter().map(|sort| &sort.expr));
        return Ok((ours(pick), arguments.cloned().collect()));
    } else if name == "count" && params.distinct {
        let factory =
            if CountIntegers::takes(&types) { ours(CountIntegers) } else { ours(CountDistinct::new(&types)?) };
        return Ok((factory, params.args.clone()));
    } else if params.distinct && !is_ours(&call.func) && !matches!(name, "min" | "max" | "bool_and" | "bool_or") {
        return not_impl_err!("`{name}(DISTINCT …)` cannot be merged from parts");
    } else if !MERGEABLE.contains(&name) {
        return not_impl_err!("`{name}` cannot be merged from parts");
    }

    // A constant stays one, since a percentile's accumulator reads it when it is made.
    let argument = |(index, expr): (usize, &Expr)| -> Result<Expression> {
        let folded =
            session.create_physical_expr(expr.clone(), schema).ok().filter(|_| index > 0 && !expr.any_column_refs());
        let empty = RecordBatch::new_empty(Arc::new(Schema::empty()));
        Ok(match folded.map(|constant| constant.evaluate(&empty)).transpose()? {
            Some(datafusion::logical_expr::ColumnarValue::Scalar(value)) => Arc::new(Literal::new(value)),
            _ => Arc::new(Column::new(&format!("c{index}"), index)),
        })
    };
    let arguments = params.args.iter().enumerate().map(argument).collect::<Result<Vec<_>>>()?;
    let order = params.order_by.first().map(|sort| PhysicalSortExpr::new(Arc::clone(&arguments[0]), options(sort)));
    let builder = AggregateExprBuilder::new(Arc::clone(&call.func), arguments).order_by(order.into_iter().collect());
    let function = builder
        .schema(numbered(types.clone()))
        .alias(name)
        .with_distinct(params.distinct && is_ours(&call.func))
        .build()?;
    if function.groups_accumulator_supported() {
        Ok((Box::new(move || function.create_groups_accumulator()), params.args.clone()))
    } else if matches!(name, "min" | "max") {
        let pick = Pick::new(&types[0], &[(types[0].clone(), SortOptions::new(name == "max", true))], true)?;
        Ok((ours(pick), vec![params.args[0].clone(); 2]))
    } else {
        not_impl_err!("`{name}` of {} cannot be merged from parts", types[0])
    }
}

/// An accumulator with one group that has seen no row.
fn seeded(factory: &Factory, arguments: &[DataType]) -> Result<Box<dyn GroupsAccumulator>> {
    let mut accumulator = factory()?;
    let nulls: Vec<ArrayRef> = arguments.iter().map(|kind| new_null_array(kind, 1)).collect();
    accumulator.update_batch(&nulls, &[0], Some(&BooleanArray::from(vec![false])), 1)?;
    Ok(accumulator)
}

/// The groups of one [`Grouping`], while they are being computed. Without keys there is always exactly one.
pub struct Groups {
    grouping: Arc<Grouping>,
    keys: Option<Box<dyn GroupValues>>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// The group of each row of the latest batch.
    row_groups: Vec<usize>,
}

impl Groups {
    pub fn new(grouping: &Arc<Grouping>) -> Result<Self> {
        let key_schema = || numbered(grouping.input[..grouping.keys].iter().cloned());
        let keys = (grouping.keys > 0).then(|| new_group_values(key_schema(), &GroupOrdering::None)).transpose()?;
        let accumulators = grouping.calls.iter().map(|call| match keys {
            Some(_) => (call.factory)(),
            None => seeded(&call.factory, &grouping.input[call.arguments.clone()]),
        });
        let accumulators = accumulators.collect::<Result<_>>()?;
        Ok(Self { grouping: Arc::clone(grouping), keys, accumulators, row_groups: Vec::new() })
    }

    fn len(&self) -> usize {
        self.keys.as_ref().map_or(1, |keys| keys.len())
    }

    pub fn bytes(&self) -> usize {
        self.keys.iter().map(|keys| keys.size()).chain(self.accumulators.iter().map(|states| states.size())).sum()
    }

    fn assign(&mut self, rows: &RecordBatch) -> Result<usize> {
        self.row_groups.clear();
        match &mut self.keys {
            Some(keys) => keys.intern(&rows.columns()[..self.grouping.keys], &mut self.row_groups)?,
            None => self.row_groups.resize(rows.num_rows(), 0),
        }
        Ok(self.len())
    }

    pub fn update(&mut self, input: &RecordBatch) -> Result<()> {
        let total = self.assign(input)?;
        for (call, accumulator) in self.grouping.calls.iter().zip(&mut self.accumulators) {
            let filter = call.filter.map(|column| input.column(column).as_boolean());
            let filter = filter.map(|filter| match arrow::array::Array::null_count(filter) {
                0 => filter.clone(),
                _ => arrow::compute::prep_null_mask_filter(filter),
            });
            accumulator.update_batch(
                &input.columns()[call.arguments.clone()],
                &self.row_groups,
                filter.as_ref(),
                total,
            )?;
        }
        Ok(())
    }

    pub fn merge(&mut self, state: &RecordBatch) -> Result<()> {
        let total = self.assign(state)?;
        for (call, accumulator) in self.grouping.calls.iter().zip(&mut self.accumulators) {
            accumulator.merge_batch(&state.columns()[call.state.clone()], &self.row_groups, total)?;
        }
        Ok(())
    }

    pub fn into_state(self) -> Result<RecordBatch> {
        let schema = Arc::clone(&self.grouping.state);
        self.emit(&schema, |accumulator| accumulator.state(EmitTo::All))
    }

    pub fn finish(self) -> Result<RecordBatch> {
        let schema = Arc::clone(&self.grouping.result);
        self.emit(&schema, |accumulator| Ok(vec![accumulator.evaluate(EmitTo::All)?]))
    }

    fn emit(
        mut self,
        schema: &SchemaRef,
        read: impl Fn(&mut dyn GroupsAccumulator) -> Result<Vec<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let rows = self.len();
        if rows == 0 {
            return Ok(RecordBatch::new_empty(Arc::clone(schema)));
        }
        let mut columns = self.keys.map(|mut keys| keys.emit(EmitTo::All)).transpose()?.unwrap_or_default();
        for accumulator in &mut self.accumulators {
            columns.extend(read(accumulator.as_mut())?);
        }
        batch(schema, columns, rows)
    }
}

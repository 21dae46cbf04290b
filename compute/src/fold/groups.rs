//! A hash aggregation that takes in both rows and saved states, built from DataFusion's key tables and accumulators.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use brackish_dialect::aggregates::{Algorithm, CountDistinct, CountIntegers, Kind, States};
use brackish_schemas::type_name;
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{EmitTo, Expr, ExprSchemable, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::newest::{Newest, ORDER_COLUMNS};
use crate::pipeline::{Expression, batch};

/// Those of DataFusion's functions whose states merge in any order.
const MERGEABLE: [&str; 15] = [
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
    "count",
    "max",
    "median",
    "min",
    "stddev",
    "stddev_pop",
    "sum",
    "var",
    "var_pop",
];
/// A value's further copies change nothing for these.
const IDEMPOTENT: [&str; 6] = ["bit_and", "bit_or", "bool_and", "bool_or", "max", "min"];

type Factory = Box<dyn Fn() -> Result<Box<dyn GroupsAccumulator>> + Send + Sync>;

/// One aggregate call, and where its columns are.
struct Call {
    factory: Factory,
    arguments: Range<usize>,
    filter: Option<usize>,
    state: Range<usize>,
    /// Its value is a struct, whose members are the result's columns.
    is_spread: bool,
}

impl Call {
    fn results(&self, accumulator: &mut dyn GroupsAccumulator) -> Result<Vec<ArrayRef>> {
        let values = accumulator.evaluate(EmitTo::All)?;
        Ok(if self.is_spread { values.as_struct().columns().to_vec() } else { vec![values] })
    }
}

/// How one `GROUP BY` is computed. Its input, its state and its result all start with the key columns.
pub struct Grouping {
    pub keys: usize,
    calls: Vec<Call>,
    input: Vec<DataType>,
    pub state: SchemaRef,
    pub result: SchemaRef,
    /// As by an overflow.
    pub can_fail: bool,
}

impl Grouping {
    /// Also returns the expressions that make the input's columns from rows of `schema`.
    pub fn compile(
        keys: &[Expr],
        aggregates: &[Expr],
        schema: &DFSchema,
        result: SchemaRef,
    ) -> Result<(Self, Vec<Expr>)> {
        let mut inputs: Vec<Expr> = keys.iter().map(|key| key.clone().unalias()).collect();
        let mut state: Vec<DataType> =
            result.fields()[..keys.len()].iter().map(|key| key.data_type().clone()).collect();
        let mut calls = Vec::new();
        for aggregate in aggregates {
            let Expr::AggregateFunction(call) = aggregate.clone().unalias_nested().data else {
                return not_impl_err!("`{aggregate}` cannot be merged from parts");
            };
            let first = inputs.len();
            let first_state = state.len();
            let types =
                call.params.args.iter().map(|argument| argument.get_type(schema)).collect::<Result<Vec<_>>>()?;
            let factory = accumulator(&call, &types)?;
            let filter = call.params.filter.map(|filter| *filter);
            inputs.extend(call.params.args);
            state.extend(seeded(&factory, &types)?.state(EmitTo::All)?.iter().map(|column| column.data_type().clone()));
            let arguments = first..inputs.len();
            inputs.extend(filter.clone());
            calls.push(Call {
                factory,
                filter: filter.map(|_| arguments.end),
                arguments,
                state: first_state..state.len(),
                is_spread: false,
            });
        }
        let input = inputs.iter().map(|input| input.get_type(schema)).collect::<Result<_>>()?;
        let can_fail = !aggregates.iter().all(brackish_dialect::is_total);
        Ok((Self { keys: keys.len(), calls, input, state: numbered(state), result, can_fail }, inputs))
    }

    /// Of each key, the newest row. The input has the key, the [`ORDER_COLUMNS`], and then the row.
    pub fn newest(keys: usize, input: Vec<DataType>) -> Result<Self> {
        let key = || input[..keys].iter().cloned();
        let row = &input[keys + ORDER_COLUMNS.len()..];
        let factory = ours(Newest::new(row)?);
        let call = Call { factory, arguments: keys..input.len(), filter: None, state: keys..keys + 1, is_spread: true };
        let state = numbered(key().chain([DataType::LargeBinary]));
        let result = numbered(key().chain(row.iter().cloned()));
        Ok(Self { keys, calls: vec![call], input, state, result, can_fail: false })
    }

    pub fn input(&self) -> SchemaRef {
        numbered(self.input.iter().cloned())
    }

    /// The result of one state that has groups, row for row. A key table would move a group whose hash another has.
    pub fn finish(&self, state: &RecordBatch) -> Result<RecordBatch> {
        let groups = Vec::from_iter(0..state.num_rows());
        let mut columns = state.columns()[..self.keys].to_vec();
        for call in &self.calls {
            let mut accumulator = (call.factory)()?;
            accumulator.merge_batch(&state.columns()[call.state.clone()], &groups, groups.len())?;
            columns.extend(call.results(accumulator.as_mut())?);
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

/// The accumulator of a call whose arguments have these types.
fn accumulator(call: &AggregateFunction, types: &[DataType]) -> Result<Factory> {
    let name = call.func.name();
    let is_distinct = call.params.distinct;
    match Algorithm::of(&call.func) {
        None if name == "count" && is_distinct => {
            return Ok(if CountIntegers::takes(types) {
                ours(CountIntegers)
            } else {
                ours(CountDistinct::new(types)?)
            });
        }
        None if is_distinct && !IDEMPOTENT.contains(&name) => {
            return not_impl_err!("`{name}(DISTINCT …)` cannot be merged from parts");
        }
        None if MERGEABLE.contains(&name) => {}
        None | Some(Algorithm::Foreign(_)) => return not_impl_err!("`{name}` cannot be merged from parts"),
        Some(_) => {}
    }
    let arguments = (0..types.len()).map(|index| Arc::new(Column::new(&format!("c{index}"), index)) as Expression);
    let function = AggregateExprBuilder::new(Arc::clone(&call.func), arguments.collect())
        .schema(numbered(types.iter().cloned()))
        .alias(name)
        .with_distinct(is_distinct && !IDEMPOTENT.contains(&name))
        .build()?;
    if !function.groups_accumulator_supported() {
        return not_impl_err!("`{name}` of {} cannot be merged from parts", type_name(&types[0]));
    }
    Ok(Box::new(move || function.create_groups_accumulator()))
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
        self.emit(&schema, |_, accumulator| accumulator.state(EmitTo::All))
    }

    pub fn finish(self) -> Result<RecordBatch> {
        let schema = Arc::clone(&self.grouping.result);
        self.emit(&schema, Call::results)
    }

    fn emit(
        mut self,
        schema: &SchemaRef,
        read: impl Fn(&Call, &mut dyn GroupsAccumulator) -> Result<Vec<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let rows = self.len();
        if rows == 0 {
            return Ok(RecordBatch::new_empty(Arc::clone(schema)));
        }
        let mut columns = self.keys.map(|mut keys| keys.emit(EmitTo::All)).transpose()?.unwrap_or_default();
        for (call, accumulator) in self.grouping.calls.iter().zip(&mut self.accumulators) {
            columns.extend(read(call, accumulator.as_mut())?);
        }
        batch(schema, columns, rows)
    }
}

//! A hash aggregation that takes in both rows and saved states, built from DataFusion's key tables and accumulators.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::and;
use arrow::datatypes::{DataType, SchemaRef};
use brackish_dialect::aggregates::kept::{Form, Inputs, form_of};
use brackish_dialect::aggregates::{
    Algorithm, CountDistinct, CountIntegers, Kind, SignedCount, SignedFloatSum, States,
};
use brackish_schemas::type_name;
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, EmitTo, Expr, ExprSchemable, GroupsAccumulator, lit};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::newest::{NEWEST, Newest, ORDER_COLUMNS};
use crate::pipeline::{Expression, batch, filtered};
use crate::rows::changes::signs;
use crate::rows::numbered;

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
pub(super) struct Call {
    pub factory: Factory,
    pub arguments: Range<usize>,
    pub filter: Option<usize>,
    pub state: Range<usize>,
    /// What its state is called in sealed history, and its form there.
    pub kept: Option<(String, Form)>,
    /// Its value is a struct, whose members are the result's columns.
    is_struct: bool,
    /// Its state is a set of distinct values.
    has_set: bool,
    removal: Removal,
}

/// What a call does when one of its rows is removed.
#[derive(Clone, Copy, PartialEq)]
enum Removal {
    /// It takes the row back.
    Signed,
    /// Nothing, which is right unless the row's value is its result: `min` and `max`.
    Extreme,
    /// Its group must be computed again.
    Unknown,
}

impl Call {
    fn results(&self, accumulator: &mut dyn GroupsAccumulator) -> Result<Vec<ArrayRef>> {
        let values = accumulator.evaluate(EmitTo::All)?;
        Ok(if self.is_struct { values.as_struct().columns().to_vec() } else { vec![values] })
    }
}

/// How one `GROUP BY` is computed. Its input, its state and its result all start with the key columns.
pub struct Grouping {
    pub keys: usize,
    pub(super) calls: Vec<Call>,
    pub(super) input: Vec<DataType>,
    pub state: SchemaRef,
    pub result: SchemaRef,
    /// As by an overflow.
    pub can_fail: bool,
    /// Its input is changes, and its last call counts each group's rows.
    is_signed: bool,
}

impl Grouping {
    /// Also returns the expressions that make the input's columns from rows of `schema`.
    pub fn compile(
        keys: &[Expr],
        aggregates: &[Expr],
        schema: &DFSchema,
        result: SchemaRef,
    ) -> Result<(Self, Vec<Expr>)> {
        Self::of_calls(keys, aggregates, schema, result, false)
    }

    /// The same for an input of changes. Their sign comes after those columns.
    pub fn signed(
        keys: &[Expr],
        aggregates: &[Expr],
        schema: &DFSchema,
        result: SchemaRef,
    ) -> Result<(Self, Vec<Expr>)> {
        Self::of_calls(keys, &[aggregates, &[count(lit(true))]].concat(), schema, result, true)
    }

    fn of_calls(
        keys: &[Expr],
        aggregates: &[Expr],
        schema: &DFSchema,
        result: SchemaRef,
        is_signed: bool,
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
            let (factory, removal) = match is_signed {
                true => signed_accumulator(&call, &types)?,
                false => (accumulator(&call, &types)?, Removal::Unknown),
            };
            let kept = form_of(&call, &types)?;
            let filter = call.params.filter.map(|filter| *filter);
            inputs.extend(call.params.args);
            state.extend(
                seeded(&factory, &types, removal)?.state(EmitTo::All)?.iter().map(|column| column.data_type().clone()),
            );
            let arguments = first..inputs.len();
            inputs.extend(filter.clone());
            calls.push(Call {
                factory,
                filter: filter.map(|_| arguments.end),
                arguments,
                state: first_state..state.len(),
                kept,
                is_struct: false,
                has_set: call_with_set(aggregate).is_some(),
                removal,
            });
        }
        let input = inputs.iter().map(|input| input.get_type(schema)).collect::<Result<_>>()?;
        let can_fail = !aggregates.iter().all(brackish_dialect::is_total);
        Ok((Self { keys: keys.len(), calls, input, state: numbered(state), result, can_fail, is_signed }, inputs))
    }

    /// Of each key, the newest row. The input has the key, the [`ORDER_COLUMNS`], and then the row.
    pub fn newest(keys: usize, input: Vec<DataType>) -> Result<Self> {
        let key = || input[..keys].iter().cloned();
        let row = &input[keys + ORDER_COLUMNS.len()..];
        let newest = Newest::new(row)?;
        let kept = Some((NEWEST.to_owned(), Form::Inputs(Arc::new(newest.clone()))));
        let factory = ours(newest);
        let arguments = keys..input.len();
        let removal = Removal::Unknown;
        let call = Call {
            factory,
            arguments,
            filter: None,
            state: keys..keys + 1,
            kept,
            is_struct: true,
            has_set: false,
            removal,
        };
        let state = numbered(key().chain([DataType::LargeBinary]));
        let result = numbered(key().chain(row.iter().cloned()));
        Ok(Self { keys, calls: vec![call], input, state, result, can_fail: false, is_signed: false })
    }

    pub fn is_newest(&self) -> bool {
        self.calls.iter().any(|call| call.is_struct)
    }

    pub fn input(&self) -> SchemaRef {
        numbered(self.input.iter().cloned())
    }

    pub fn has_sets(&self) -> bool {
        self.calls.iter().any(|call| call.has_set)
    }

    /// The most bytes that one group of a state has of distinct values.
    pub fn largest_sets(&self, state: &RecordBatch) -> u64 {
        let sets = self.calls.iter().filter(|call| call.has_set);
        let sets: Vec<_> = sets.map(|call| state.column(call.state.start).as_binary::<i64>()).collect();
        let of_group = |row| sets.iter().map(|set| set.value_length(row) as u64).sum();
        (0..state.num_rows()).map(of_group).max().unwrap_or(0)
    }

    /// Whether a state stays right whatever changes it is given.
    pub fn takes_all_changes(&self) -> bool {
        !self.is_signed || self.calls.iter().all(|call| call.removal == Removal::Signed)
    }

    /// The column of each `min` and `max` in the input and in the result. `None` if another call cannot take a row back.
    pub fn extremes(&self) -> Option<Vec<(usize, usize)>> {
        let unsigned = (self.keys..).zip(&self.calls).filter(|(_, call)| call.removal != Removal::Signed);
        unsigned
            .map(|(result, call)| (call.removal == Removal::Extreme).then_some((call.arguments.start, result)))
            .collect()
    }

    /// Leaves out the groups whose rows have all been removed. The one group of an aggregate with no keys stays.
    pub fn with_rows(&self, state: RecordBatch) -> Result<RecordBatch> {
        let Some(counts) = state.columns().last().filter(|_| self.is_signed && self.keys > 0) else { return Ok(state) };
        let has_rows = BooleanArray::from_unary(counts.as_binary::<i64>(), |count| count != 0_i64.to_le_bytes());
        filtered(state, &has_rows)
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

/// The call, if its state would be a set of distinct values, of which its result is only a total.
pub fn call_with_set(aggregate: &Expr) -> Option<AggregateFunction> {
    let Expr::AggregateFunction(call) = aggregate.clone().unalias_nested().data else { return None };
    let is_total = match Algorithm::of(&call.func) {
        Some(algorithm) => matches!(algorithm, Algorithm::Sum | Algorithm::Mean),
        None => call.func.name() == "count",
    };
    (call.params.distinct && is_total).then_some(call)
}

pub fn has_sets(aggregate: &Aggregate) -> bool {
    aggregate.aggr_expr.iter().any(|call| call_with_set(call).is_some())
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
                ours(CountIntegers::default())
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

/// The same, but one that takes rows back where there is such.
fn signed_accumulator(call: &AggregateFunction, types: &[DataType]) -> Result<(Factory, Removal)> {
    let name = call.func.name();
    let removal = match (name, Algorithm::of(&call.func), types) {
        ("min" | "max", ..) => Removal::Extreme,
        _ if call.params.distinct => Removal::Unknown,
        ("count", None, _) => return Ok((ours(SignedCount), Removal::Signed)),
        ("sum" | "avg", None, [DataType::Float64]) => {
            return Ok((ours(SignedFloatSum { is_mean: name == "avg" }), Removal::Signed));
        }
        (_, Some(Algorithm::Sum | Algorithm::Mean), [kind]) if kind.is_numeric() => Removal::Signed,
        _ => Removal::Unknown,
    };
    Ok((accumulator(call, types)?, removal))
}

/// An accumulator with one group that has seen no row.
fn seeded(factory: &Factory, arguments: &[DataType], removal: Removal) -> Result<Box<dyn GroupsAccumulator>> {
    let mut accumulator = factory()?;
    let arguments = arguments.iter().chain((removal == Removal::Signed).then_some(&DataType::Boolean));
    let nulls: Vec<ArrayRef> = arguments.map(|kind| new_null_array(kind, 1)).collect();
    accumulator.update_batch(&nulls, &[0], Some(&BooleanArray::from(vec![false])), 1)?;
    Ok(accumulator)
}

pub(super) enum Restored {
    State(Vec<ArrayRef>),
    Inputs(Inputs),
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
            None => seeded(&call.factory, &grouping.input[call.arguments.clone()], call.removal),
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
            let mut filter = filter.map(|filter| match arrow::array::Array::null_count(filter) {
                0 => filter.clone(),
                _ => arrow::compute::prep_null_mask_filter(filter),
            });
            let mut arguments = input.columns()[call.arguments.clone()].to_vec();
            if call.removal == Removal::Signed {
                arguments.push(Arc::new(signs(input).clone()));
            } else if self.grouping.is_signed {
                filter = Some(and(filter.as_ref().unwrap_or(signs(input)), signs(input))?);
            }
            accumulator.update_batch(&arguments, &self.row_groups, filter.as_ref(), total)?;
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

    /// Takes the keys of some groups, and for each call what sealed history has of those.
    pub(super) fn restore(&mut self, keys: &RecordBatch, calls: Vec<Restored>) -> Result<()> {
        let total = self.assign(keys)?;
        for (restored, accumulator) in calls.into_iter().zip(&mut self.accumulators) {
            match restored {
                Restored::State(columns) => accumulator.merge_batch(&columns, &self.row_groups, total)?,
                Restored::Inputs(Inputs { lengths, arguments }) => {
                    let groups = self.row_groups.iter().zip(lengths);
                    let groups: Vec<_> = groups.flat_map(|(group, rows)| std::iter::repeat_n(*group, rows)).collect();
                    accumulator.update_batch(&arguments, &groups, None, total)?;
                }
            }
        }
        Ok(())
    }

    /// For each row of the latest batch, its group's row in the state.
    pub fn latest_groups(&self) -> &[usize] {
        &self.row_groups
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

//! A fold's state as the plain columns of sealed history, and back. [`Form`] says what each call's column is.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, Int64Array, IntervalMonthDayNanoArray, ListArray, RecordBatch, StructArray,
    new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Int32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType};
use brackish_dialect::aggregates::kept::{Form, Inputs, totals_as_columns, totals_of_columns};
use brackish_error::{Context, Result};
use datafusion::logical_expr::EmitTo;

use super::groups::{Call, Grouping, Groups, Restored};
use super::newest::{KEPT_VERSION, NEWEST, ORDER_COLUMNS};
use super::signature::{CallSignature, Signature};
use crate::Fold;
use crate::rows::of_columns;

const CANNOT: &str = "this fold's state cannot be sealed";

fn record<'a>(names: impl IntoIterator<Item = &'a str>, members: Vec<ArrayRef>) -> Result<StructArray> {
    let fields =
        names.into_iter().zip(&members).map(|(name, member)| Field::new(name, member.data_type().clone(), true));
    Ok(StructArray::try_new(fields.collect(), members, None)?)
}

fn with_items(lists: &ListArray, items: ArrayRef) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(field, lists.offsets().clone(), items, lists.nulls().cloned())?))
}

/// A list of records for each group.
pub(super) fn as_lists(Inputs { lengths, arguments }: Inputs) -> Result<ArrayRef> {
    let names: Vec<String> = (0..arguments.len()).map(|index| format!("argument_{index}")).collect();
    let rows = record(names.iter().map(String::as_str), arguments)?;
    let field = Arc::new(Field::new_list_field(rows.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), Arc::new(rows), None)?))
}

/// The lists are as a file gave them, so together they have all their items.
pub(super) fn as_inputs(lists: &ListArray) -> Inputs {
    Inputs { lengths: lists.offsets().lengths().collect(), arguments: lists.values().as_struct().columns().to_vec() }
}

/// Parquet has no type for an interval, so that becomes a record.
fn plain(column: &ArrayRef) -> Result<ArrayRef> {
    let members = match column.data_type() {
        DataType::Interval(_) => {
            let all = column.as_primitive::<IntervalMonthDayNanoType>().values();
            let months = Arc::new(Int32Array::from_iter_values(all.iter().map(|one| one.months)));
            let days = Arc::new(Int32Array::from_iter_values(all.iter().map(|one| one.days)));
            let nanoseconds = Arc::new(Int64Array::from_iter_values(all.iter().map(|one| one.nanoseconds)));
            record(["months", "days", "nanoseconds"], vec![months, days, nanoseconds])?
        }
        DataType::Struct(fields) => {
            let members = column.as_struct().columns().iter().map(plain).collect::<Result<_>>()?;
            record(fields.iter().map(|field| field.name().as_str()), members)?
        }
        DataType::List(_) => return with_items(column.as_list(), plain(column.as_list::<i32>().values())?),
        _ => return Ok(Arc::clone(column)),
    };
    let (fields, members, _) = members.into_parts();
    Ok(Arc::new(StructArray::try_new(fields, members, column.nulls().cloned())?))
}

/// A column as a file gave it, in the type that the fold has for it now.
fn typed(column: &ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    let nulls = column.nulls().cloned();
    let column: ArrayRef = match (kind, column.as_struct_opt().map(StructArray::columns)) {
        (DataType::Interval(_), Some([months, days, nanoseconds])) => {
            let [months, days] = [months, days].map(|part| part.as_primitive::<Int32Type>().values());
            let nanoseconds = nanoseconds.as_primitive::<Int64Type>().values();
            let all = (0..column.len()).map(|row| IntervalMonthDayNano::new(months[row], days[row], nanoseconds[row]));
            Arc::new(IntervalMonthDayNanoArray::new(all.collect(), nulls))
        }
        (DataType::Struct(fields), Some(members)) => {
            let members = members.iter().zip(fields).map(|(member, field)| typed(member, field.data_type()));
            Arc::new(StructArray::try_new(fields.clone(), members.collect::<Result<_>>()?, nulls)?)
        }
        (DataType::List(item), _) => {
            with_items(column.as_list(), typed(column.as_list::<i32>().values(), item.data_type())?)?
        }
        _ => Arc::clone(column),
    };
    Ok(cast_with_options(&column, kind, &CastOptions { safe: false, ..CastOptions::default() })?)
}

impl Call {
    fn seal(&self, state: &RecordBatch) -> Result<ArrayRef> {
        let columns = &state.columns()[self.state.clone()];
        Ok(match &self.kept.as_ref().context(CANNOT)?.1 {
            Form::Result => {
                let mut accumulator = (self.factory)()?;
                accumulator.merge_batch(columns, &Vec::from_iter(0..state.num_rows()), state.num_rows())?;
                accumulator.evaluate(EmitTo::All)?
            }
            Form::Columns(names) => Arc::new(record(names.iter().copied(), columns.to_vec())?),
            Form::Total => Arc::new(record(["count", "sum"], totals_as_columns(columns[0].as_binary())?)?),
            Form::Inputs(holder) => as_lists(holder.inputs(columns[0].as_binary())?)?,
            Form::Bytes => Arc::clone(&columns[0]),
        })
    }

    /// `signatures` are those of the sealed column and of this call.
    fn restore(&self, grouping: &Grouping, column: &ArrayRef, signatures: [&CallSignature; 2]) -> Result<Restored> {
        let all_typed = |columns: &[ArrayRef]| {
            let fields = &grouping.state.fields()[self.state.clone()];
            columns.iter().zip(fields).map(|(column, field)| typed(column, field.data_type())).collect::<Result<_>>()
        };
        let mut types = grouping.input[self.arguments.clone()].to_vec();
        let Inputs { lengths, arguments } = match &self.kept.as_ref().context(CANNOT)?.1 {
            Form::Columns(_) => return all_typed(column.as_struct().columns()).map(Restored::State),
            Form::Bytes => return all_typed(std::slice::from_ref(column)).map(Restored::State),
            Form::Total => return Ok(Restored::State(vec![totals_of_columns(column.as_struct().columns())])),
            Form::Result => Inputs { lengths: vec![1; column.len()], arguments: vec![Arc::clone(column)] },
            Form::Inputs(_) => as_inputs(column.as_list()),
        };
        let [sealed, own] = signatures;
        let first_of_row = if own.state == NEWEST { ORDER_COLUMNS.len() } else { types.len() };
        if own.state == NEWEST {
            types[first_of_row - 1] = KEPT_VERSION;
        }
        let argument = |(index, kind): (usize, &DataType)| {
            let is_same = |other: &usize| sealed.arguments[*other].id == own.arguments[index].id;
            let found = if index < first_of_row { Some(index) } else { (first_of_row..arguments.len()).find(is_same) };
            found.map_or_else(|| Ok(new_null_array(kind, arguments[0].len())), |found| typed(&arguments[found], kind))
        };
        let arguments = types.iter().enumerate().map(argument).collect::<Result<_>>()?;
        Ok(Restored::Inputs(Inputs { lengths, arguments }))
    }
}

impl Fold {
    /// A state that has groups, under the fold's [signature](Self::signature). `None` if there is no column to keep.
    pub fn seal(&self, state: &RecordBatch) -> Result<Option<RecordBatch>> {
        let (grouping, signature) = self.grouping.as_ref().zip(self.signature()).context(CANNOT)?;
        let mut columns = Vec::new();
        for (index, key) in state.columns()[..grouping.keys].iter().enumerate() {
            columns.push((format!("key_{index}"), plain(key)?, true));
        }
        for (index, (call, signature)) in grouping.calls.iter().zip(&signature.calls).enumerate() {
            columns.push((format!("{}_{index}", signature.state), plain(&call.seal(state)?)?, true));
        }
        Ok((!columns.is_empty()).then(|| RecordBatch::try_from_iter_with_nullable(columns)).transpose()?)
    }

    /// The state that some history stands for, which was sealed under a signature that [serves](Signature::serves) the fold's.
    pub fn unseal(&self, sealed: &Signature, history: &RecordBatch) -> Result<RecordBatch> {
        const LACKING: &str = "sealed history lacks a column";
        let (grouping, own) = self.grouping.as_ref().zip(self.signature()).context(CANNOT)?;
        let mut keys = Vec::new();
        for (key, kind) in own.keys.iter().zip(&grouping.input) {
            let column = sealed.keys.iter().position(|other| other.id == key.id).context(LACKING)?;
            keys.push(typed(history.column(column), kind)?);
        }
        let mut calls = Vec::new();
        for (call, signature) in grouping.calls.iter().zip(&own.calls) {
            let index = sealed.calls.iter().position(|other| other.serves(signature)).context(LACKING)?;
            calls.push(call.restore(
                grouping,
                history.column(sealed.keys.len() + index),
                [&sealed.calls[index], signature],
            )?);
        }
        let mut groups = Groups::new(grouping)?;
        groups.restore(&of_columns(keys, history.num_rows())?, calls)?;
        Ok(groups.into_state()?)
    }
}

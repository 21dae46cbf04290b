//! A query that treats each event on its own, and whose rows keep the order of their events.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Int64Type, SchemaRef};
use brackish_dialect::nullable;
use brackish_error::{Context, Result};
use datafusion::common::not_impl_err;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::engine::with_offset;
use crate::events::{PLACE_COLUMNS, places};
use crate::pipeline::batch;
use crate::{Failure, Fold, Folding, Needs, explain};

pub struct Select {
    pub schema: SchemaRef,
    /// Its rows have one more column: their event's offset.
    pub fold: Arc<Fold>,
}

pub struct Selected {
    pub rows: RecordBatch,
    /// For each row, the index of its event. They never fall.
    pub events: Vec<usize>,
}

impl Select {
    /// The inner error says why its rows do not each come from one event of one stream.
    pub(crate) async fn compile(
        (noun, name): (&'static str, &str),
        id: &str,
        analysed: &LogicalPlan,
        session: &SessionState,
    ) -> datafusion::common::Result<Result<Self, String>> {
        let compile = || {
            let Some((plan, offset)) = with_offset(analysed)? else {
                if let Some(stream) = Needs::of(analysed)?.folds.iter().find(|fold| fold.is_keyed_stream()) {
                    return not_impl_err!("the rows of `{0}` change; its events are changes('{0}')", stream.view);
                }
                return not_impl_err!("it groups, sorts or combines events, or reads a materialized view or no stream");
            };
            let columns = plan.schema().iter().take(analysed.schema().fields().len()).map(Expr::from).chain([offset]);
            Fold::compile((noun, name), id.to_owned(), &Arc::new(plan.clone()), columns.collect(), None, session)
        };
        let fold = match compile() {
            Err(error) if matches!(error.find_root(), DataFusionError::NotImplemented(_)) => {
                return Ok(Err(explain(&error)));
            }
            compiled => Arc::new(compiled?),
        };
        fold.pipeline.load(session).await?;
        Ok(Ok(Self { schema: nullable(analysed.schema()), fold }))
    }

    /// The failure is that of the first event, in the order given, on which an expression fails.
    pub fn run(&self, events: &RecordBatch) -> Result<Result<Selected, Failure>> {
        // With its index for a place, each event can be found again from its rows.
        let count = events.num_rows();
        let mut columns = events.columns().to_vec();
        columns.truncate(columns.len() - PLACE_COLUMNS.len());
        let zeros: ArrayRef = Arc::new(Int32Array::from_value(0, count));
        let indices = Arc::new(Int64Array::from_iter_values(0..count as i64));
        columns.extend([Arc::clone(&zeros), Arc::clone(&zeros), indices, zeros]);
        let mut folding = Folding::new(&self.fold)?;
        folding.add_events(&RecordBatch::try_new(events.schema(), columns)?)?;
        let mut rows = match folding.into_partial()? {
            Ok(rows) => rows,
            Err(Failure { place, cause }) => {
                let place = places(events).nth(place.offset.0 as usize).context("an event has no place")?;
                return Ok(Err(Failure { place, cause }));
            }
        };
        let width = self.schema.fields().len();
        let indices = rows.column(width).as_primitive::<Int64Type>().values();
        let mut events: Vec<usize> = indices.iter().map(|index| *index as usize).collect();
        if !events.is_sorted() {
            let mut order: Vec<u32> = (0..events.len() as u32).collect();
            order.sort_by_key(|row| events[*row as usize]);
            rows = take_record_batch(&rows, &UInt32Array::from(order))?;
            events.sort_unstable();
        }
        Ok(Ok(Selected { rows: batch(&self.schema, rows.columns()[..width].to_vec(), events.len())?, events }))
    }
}

//! Training a model over a view. The view's rows come in no order, so they are read twice: for their times, and then for
//! the examples.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, filter_record_batch, take_record_batch};
use brackish_error::Result;
use brackish_schemas::Time;

use super::{Examples, Model, Trained, Training, micros};

pub struct ViewTraining {
    model: Arc<Model>,
    as_of: Time,
    training: Training,
    /// A row that is dated in the future does not count.
    youngest: Option<i64>,
    has_waiting_rows: bool,
    /// The rows to warm up on, oldest first.
    latest: Option<RecordBatch>,
}

impl ViewTraining {
    /// The view has every event up to `as_of`.
    pub fn new(model: &Arc<Model>, as_of: Time) -> Self {
        let training = Training::new(model);
        Self { model: Arc::clone(model), as_of, training, youngest: None, has_waiting_rows: false, latest: None }
    }

    /// Whether all the rows must go through [`Self::survey`] first.
    pub fn needs_survey(&self) -> bool {
        self.model.event_time.is_some()
    }

    pub fn survey(&mut self, rows: &RecordBatch) -> Result<()> {
        let (_, times) = self.model.dated(rows)?;
        self.youngest = times.into_iter().filter(|time| *time <= self.as_of.0).max().max(self.youngest);
        Ok(())
    }

    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let model = &self.model;
        let (rows, times) = model.dated(rows)?;
        let horizon = model.horizon(self.as_of);
        let oldest =
            self.youngest.zip(model.window).map_or(i64::MIN, |(time, window)| time.saturating_sub(micros(window)));
        let until = |last: i64| {
            let is_wanted: BooleanArray = times.iter().map(|time| oldest < *time && *time <= last).collect();
            filter_record_batch(&rows, &is_wanted)
        };
        self.has_waiting_rows |= times.iter().any(|time| *time > horizon);
        self.training.add(&Examples::labelled(model, &until(horizon)?)?)?;

        // If the rows are arriving late, the youngest still lack their labels, and a warm-up would believe them.
        let Some(youngest) = self.youngest else { return Ok(()) };
        let settled = until(model.horizon(Time(youngest)))?;
        let (rows, times) = model.dated(&concat_batches(rows.schema_ref(), self.latest.iter().chain([&settled]))?)?;
        let mut order: Vec<u32> = (0..times.len() as u32).collect();
        order.sort_by_key(|row| times[*row as usize]);
        let last = UInt32Array::from(order.split_off(order.len().saturating_sub(Training::WARM_UP)));
        self.latest = Some(take_record_batch(&rows, &last)?);
        Ok(())
    }

    pub fn finish(self) -> Result<Trained> {
        let latest =
            self.latest.iter().map(|rows| Examples::labelled(&self.model, rows)).collect::<Result<Vec<_>>>()?;
        let mut trained = self.training.finish(&latest, 1)?;
        trained.horizon = self.model.horizon(self.as_of);
        trained.youngest = self.youngest;
        trained.has_waiting_rows = self.has_waiting_rows;
        Ok(trained)
    }
}

//! Online learning for a model over a view: each row once, when it is `label_wait` old.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, interleave_record_batch};
use brackish_error::{Result, err};
use brackish_schemas::Time;
use hashbrown::HashMap;

use super::backlog::{Backlog, ExampleId};
use super::{Examples, Learned, Learner, Model, Trained};

/// How many examples are gathered at once.
const BATCH: usize = 8_192;

type Row = (Arc<RecordBatch>, usize);

pub struct ViewLearner {
    model: Arc<Model>,
    trained: Arc<Trained>,
    learner: Learner,
    backlog: Backlog<Row>,
    /// Since the cut, in their order.
    taken: Vec<ExampleId>,
    youngest: Option<i64>,
    /// No earlier than that row was written. `None` if it is from before the cut.
    written: Option<Time>,
}

/// The time by which rows age. It is the present, unless they are arriving late, as when a backlog is being read: their
/// labels are then as late. So it is the youngest row's time, and what has passed since that row was written.
fn clock(youngest: Option<i64>, written: Option<Time>, as_of: Time) -> Time {
    match youngest.zip(written) {
        Some((youngest, write)) => as_of.min(Time(youngest + (as_of.0 - write.0).max(0))),
        None => as_of,
    }
}

impl ViewLearner {
    /// It has learned nothing, and knows of no row.
    pub fn new(model: &Arc<Model>, trained: &Arc<Trained>) -> Self {
        Self {
            model: Arc::clone(model),
            trained: Arc::clone(trained),
            learner: Learner::new(model, trained, []),
            backlog: Backlog::new(model.event_time.is_some()),
            taken: Vec::new(),
            youngest: trained.youngest,
            written: None,
        }
    }

    /// Goes on from `links`, which lead on from the cut. False if they do not begin with what it has learned itself.
    pub fn resume(&mut self, links: &[Arc<Learned>]) -> bool {
        let all = || links.iter().flat_map(|link| &link.taken);
        let known = self.taken.len();
        if !all().take(known).eq(&self.taken) {
            return false;
        }
        for id in all().skip(known) {
            self.backlog.remove(*id);
            self.taken.push(*id);
        }
        self.learner = Learner::new(&self.model, &self.trained, links.iter().map(Arc::as_ref));
        true
    }

    fn identified(&self, rows: &RecordBatch) -> Result<(RecordBatch, Vec<ExampleId>)> {
        let (rows, times) = self.model.dated(rows)?;
        let examples = Examples::labelled(&self.model, &rows)?;
        let id = |(row, time)| ExampleId { time, features: examples.hash_of(row), label: examples.labels[row] };
        Ok((rows, times.into_iter().enumerate().map(id).collect()))
    }

    /// Takes rows that the view has at the cut, of which it keeps those that were too young to be trained on.
    pub fn add_at_cut(&mut self, rows: &RecordBatch) -> Result<()> {
        let (rows, times) = self.model.dated(rows)?;
        let is_waiting: BooleanArray = times.iter().map(|time| *time > self.trained.horizon).collect();
        self.add(&filter_record_batch(&rows, &is_waiting)?, None, Time(i64::MIN))
    }

    /// They came with writes up to `last_write`. A row that is dated after `as_of` does not count as the youngest.
    pub fn add(&mut self, rows: &RecordBatch, last_write: Option<Time>, as_of: Time) -> Result<()> {
        let (rows, ids) = self.identified(rows)?;
        let youngest = ids.iter().map(|id| id.time).filter(|time| *time <= as_of.0).max();
        if youngest > self.youngest {
            self.youngest = youngest;
            self.written = last_write;
        }
        let rows = Arc::new(rows);
        ids.into_iter().enumerate().for_each(|(row, id)| self.backlog.add(id, (Arc::clone(&rows), row)));
        Ok(())
    }

    pub fn remove(&mut self, rows: &RecordBatch) -> Result<()> {
        self.identified(rows)?.1.into_iter().for_each(|id| self.backlog.remove(id));
        Ok(())
    }

    /// Learns the rows that are old enough, if there are any. It has been given every change up to `as_of`.
    pub fn learn(&mut self, as_of: Time) -> Result<Option<Learned>> {
        let due = self.backlog.take(self.model.horizon(clock(self.youngest, self.written, as_of)));
        for some in due.chunks(BATCH) {
            let mut batches = Vec::new();
            let mut numbers = HashMap::new();
            let mut places = Vec::new();
            for (_, (rows, row)) in some {
                let number = numbers.entry(Arc::as_ptr(rows)).or_insert_with(|| {
                    batches.push(rows.as_ref());
                    batches.len() - 1
                });
                places.push((*number, *row));
            }
            self.learner.learn(&Examples::labelled(&self.model, &interleave_record_batch(&batches, &places)?)?, 0);
        }
        let taken: Vec<ExampleId> = due.into_iter().map(|(id, _)| id).collect();
        self.taken.extend(&taken);
        let learned = self.learner.take().map_err(|failure| err!("{}", failure.cause))?;
        Ok((!taken.is_empty()).then_some(Learned { taken, ..learned }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_follows_late_rows_while_they_come_and_never_passes_the_present() {
        assert_eq!(clock(Some(100), Some(Time(1_000)), Time(1_000)), Time(100));
        assert_eq!(clock(Some(100), Some(Time(1_000)), Time(1_050)), Time(150));
        assert_eq!(clock(Some(999), Some(Time(10)), Time(1_000)), Time(1_000));
        assert_eq!(clock(Some(100), Some(Time(2_000)), Time(1_000)), Time(100));
        assert_eq!(clock(Some(100), None, Time(1_000)), Time(1_000));
    }
}

//! Which hours or days of a stream a query's filters can match.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, TimestampMicrosecondArray};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, SchemaRef};
use brackish_schemas::{Time, UTC};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use crate::StreamPlan;
use crate::pipeline::Expression;

pub struct Periods {
    predicates: Vec<PruningPredicate>,
    time: FieldRef,
    length: i64,
}

impl Periods {
    pub fn all(stream: &StreamPlan) -> Self {
        Self::new(stream, Vec::new(), &stream.schema)
    }

    pub(crate) fn new(stream: &StreamPlan, filters: Vec<Expression>, schema: &SchemaRef) -> Self {
        // A filter that cannot be turned into bounds only costs time: it is applied to the rows again.
        let predicates = filters.into_iter().filter_map(|filter| {
            PruningPredicateBuilder::new().with_file_schema(Arc::clone(schema)).try_build(filter).ok()
        });
        Self {
            predicates: predicates.collect(),
            time: Arc::clone(&stream.schema.fields()[stream.time_column()]),
            length: stream.definition.partition_by.micros(),
        }
    }

    /// For each period, given by its start, whether it may hold a wanted event.
    pub fn wanted(&self, starts: &[Time]) -> Vec<bool> {
        let mut wanted = vec![true; starts.len()];
        for may_match in self.predicates.iter().filter_map(|predicate| predicate.prune(&Bounds(self, starts)).ok()) {
            wanted.iter_mut().zip(may_match).for_each(|(wanted, may_match)| *wanted &= may_match);
        }
        wanted
    }
}

struct Bounds<'a>(&'a Periods, &'a [Time]);

impl Bounds<'_> {
    fn at(&self, column: &Column, distance: i64) -> Option<ArrayRef> {
        let Self(periods, starts) = self;
        let times = || TimestampMicrosecondArray::from_iter_values(starts.iter().map(|start| start.0 + distance));
        (column.name == *periods.time.name())
            .then(|| cast(&times().with_timezone(UTC), periods.time.data_type()).ok())?
    }
}

impl PruningStatistics for Bounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.at(column, 0)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.at(column, self.0.length - 1)
    }

    fn num_containers(&self) -> usize {
        self.1.len()
    }

    fn null_counts(&self, _: &Column) -> Option<ArrayRef> {
        None
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

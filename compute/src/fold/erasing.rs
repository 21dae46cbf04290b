//! Taking subjects out of sealed history. Their events are gone, so only what still names them can go: a group whose key
//! does, a member of a set or a list, and a least or greatest value. Counts and sums keep their part.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, RecordBatch};
use arrow::compute::{filter, filter_record_batch, nullif};
use arrow::datatypes::DataType;
use brackish_dialect::aggregates::kept::{DISTINCT_SKETCH, Inputs, without_hashes};
use brackish_error::Result;
use brackish_schemas::erasure::{Found, Subjects};
use brackish_schemas::{Stream, stable_identities};

use super::sealing::{as_inputs, as_lists};
use super::signature::{CallSignature, Signature};
use super::terms::Term;

struct Search<'a> {
    subjects: &'a Subjects,
    /// The source of the subject's column.
    source: String,
}

fn either(mut marks: Vec<bool>, others: Vec<bool>) -> Vec<bool> {
    marks.iter_mut().zip(others).for_each(|(mark, other)| *mark |= other);
    marks
}

impl Search<'_> {
    /// Which values name a subject. One that is computed from the subject's column does if it has the value among its words.
    fn marks(&self, column: &ArrayRef, term: &Term) -> Result<Vec<bool>> {
        let has =
            |bytes: Option<&[u8]>| bytes.is_some_and(|bytes| self.subjects.found_in_bytes(bytes) > Found::Nothing);
        Ok(match column.data_type() {
            _ if !term.reads.contains(&self.source) => vec![false; column.len()],
            _ if term.is_bare => self.subjects.among(column)?,
            DataType::Utf8 => column.as_string::<i32>().iter().map(|text| has(text.map(str::as_bytes))).collect(),
            DataType::Binary => column.as_binary::<i32>().iter().map(has).collect(),
            DataType::Struct(_) => self.rows(
                column.as_struct().columns(),
                term.members.iter().chain(std::iter::repeat(term)),
                column.len(),
            )?,
            DataType::List(_) => {
                let lists = column.as_list::<i32>();
                let items = self.marks(lists.values(), term)?;
                lists
                    .offsets()
                    .windows(2)
                    .map(|ends| items[ends[0] as usize..ends[1] as usize].contains(&true))
                    .collect()
            }
            _ => vec![false; column.len()],
        })
    }

    fn rows<'a>(&self, columns: &[ArrayRef], terms: impl Iterator<Item = &'a Term>, count: usize) -> Result<Vec<bool>> {
        let mut marks = columns.iter().zip(terms).map(|(column, term)| self.marks(column, term));
        marks.try_fold(vec![false; count], |all, own| Ok(either(all, own?)))
    }

    /// One call's column without the subjects, and how many values that took.
    fn of_call(&self, column: &ArrayRef, call: &CallSignature) -> Result<(ArrayRef, usize)> {
        if call.state == DISTINCT_SKETCH && call.arguments[0].reads.contains(&self.source) {
            let sketches = column.as_binary::<i32>();
            let is_theirs = |hash| self.subjects.has_sketch_hash(hash);
            let left: BinaryArray = sketches.iter().map(|sketch| Some(without_hashes(sketch?, is_theirs))).collect();
            let removed = (sketches.value_data().len() - left.value_data().len()) / size_of::<u64>();
            return Ok((Arc::new(left), removed));
        } else if ["min", "max"].contains(&call.state.as_str()) {
            let marks = BooleanArray::from(self.marks(column, &call.arguments[0])?);
            return Ok((nullif(column, &marks)?, marks.true_count()));
        }
        let Some(lists) = column.as_list_opt::<i32>() else { return Ok((Arc::clone(column), 0)) };
        let Inputs { lengths, arguments } = as_inputs(lists);
        let marks = self.rows(&arguments, call.arguments.iter(), lists.values().len())?;
        let kept: BooleanArray = marks.iter().map(|is_theirs| !is_theirs).collect();
        let mut rest = marks.iter();
        let lengths =
            lengths.into_iter().map(|length| rest.by_ref().take(length).filter(|mark| !**mark).count()).collect();
        let arguments = arguments.iter().map(|argument| filter(argument, &kept)).collect::<Result<_, _>>()?;
        Ok((as_lists(Inputs { lengths, arguments })?, kept.false_count()))
    }
}

impl Signature {
    /// One file of history without the subjects, and how many groups and values went.
    pub fn erase(&self, history: &RecordBatch, stream: &Stream, subjects: &Subjects) -> Result<(RecordBatch, u64)> {
        let Some(subject) = stream.subject else { return Ok((history.clone(), 0)) };
        let search = Search { subjects, source: stream.columns[subject].source() };
        let (keys, calls) = history.columns().split_at(self.keys.len());
        let mut is_dropped = search.rows(keys, self.keys.iter(), history.num_rows())?;
        let mut columns = keys.to_vec();
        let mut removed = 0;
        for (column, call) in calls.iter().zip(&self.calls) {
            let (left, count) = search.of_call(column, call)?;
            columns.push(left);
            removed += count;
        }
        if self.is_of_rows() {
            let writes = columns[keys.len()].as_list::<i32>().offsets().lengths();
            let rows = stable_identities(keys)?.into_iter().zip(writes);
            let is_gone = rows.map(|(key, writes)| writes == 0 || subjects.has_row_key(&stream.name, key));
            is_dropped = either(is_dropped, is_gone.collect());
        }
        let kept: BooleanArray = is_dropped.into_iter().map(|is_dropped| !is_dropped).collect();
        let names = history.schema_ref().fields().iter().map(|field| field.name());
        let left =
            RecordBatch::try_from_iter_with_nullable(names.zip(columns).map(|(name, column)| (name, column, true)))?;
        let removed = if self.is_of_rows() { removed.max(kept.false_count()) } else { removed + kept.false_count() };
        Ok((filter_record_batch(&left, &kept)?, removed as u64))
    }

    /// Whether a key or a set is computed from the subject's column, in a way that may hide the value, as a hash does.
    pub fn may_hide(&self, stream: &Stream) -> bool {
        fn hides(term: &Term, source: &String) -> bool {
            match &term.members[..] {
                [] => !term.is_bare && term.reads.contains(source),
                members => members.iter().any(|member| hides(member, source)),
            }
        }
        let sets = self.calls.iter().filter(|call| ["distinct", "list"].contains(&call.state.as_str()));
        let mut terms = self.keys.iter().chain(sets.flat_map(|call| &call.arguments));
        stream.subject.is_some_and(|subject| terms.any(|term| hides(term, &stream.columns[subject].source())))
    }
}

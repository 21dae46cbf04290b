//! What is kept of an alert: the rows that it is watching, and its notices.
//!
//! One document has both, so a row is marked as firing in the same write that makes its notice.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray, TimestampMicrosecondArray};
use brackish_error::Result;
use brackish_schemas::erasure::{Found, Subjects};
use brackish_schemas::{Stream, Time, UTC};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Register;
use crate::storage::Storage;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AlertState {
    /// Random, so that its notices' ids are not those of another project.
    pub id: String,
    /// By the row's key, as a JSON object.
    pub rows: BTreeMap<String, Watched>,
    /// Why the query could not be judged the last time. Its `row` is the cause.
    pub trouble: Option<Watched>,
    /// Oldest first. The delivered ones come before the others.
    pub notices: VecDeque<AlertNotice>,
    /// How many notices there have been, and how many of those are delivered.
    pub made: u64,
    pub delivered: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub since: Time,
    pub is_firing: bool,
    /// A JSON object, as it was when it appeared or, after that, when it fired.
    pub row: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertNotice {
    /// From 1.
    pub number: u64,
    pub is_firing: bool,
    pub since: Time,
    pub at: Time,
    /// JSON objects. They are empty in a notice with an `error`.
    pub key: String,
    pub row: String,
    pub error: Option<String>,
}

impl AlertNotice {
    pub fn status(&self) -> &'static str {
        if self.is_firing { "firing" } else { "resolved" }
    }
}

impl AlertState {
    pub fn register(storage: &Storage, name: &str) -> Register<Self> {
        Register::witnessed(storage, &format!("catalog/alerts/{name}"), crate::Notice::LostAll)
    }

    pub fn id_of(&self, notice: &AlertNotice) -> String {
        format!("{}-{}", self.id, notice.number)
    }

    /// Drops the rows and the notices that quote a subject. A short value counts only in a column that is called as the
    /// subject of one of `streams` is. A row that is firing goes with no notice that it has resolved, which would quote it.
    pub fn forget<'a>(&mut self, subjects: &Subjects, streams: impl Iterator<Item = &'a Stream>) {
        let columns: Vec<&String> = streams.filter_map(|stream| Some(&stream.columns[stream.subject?].name)).collect();
        let is_theirs = |json: &str| {
            let row: Map<String, Value> = serde_json::from_str(json).unwrap_or_default();
            let mut named = columns.iter().filter_map(|column| row.get(*column));
            subjects.found_in(json.as_bytes()) == Found::Distinctive
                || named.any(|value| subjects.found_in(value.to_string().as_bytes()) > Found::Nothing)
        };
        self.rows.retain(|key, watched| !is_theirs(key) && !is_theirs(&watched.row));
        self.trouble.take_if(|trouble| is_theirs(&trouble.row));
        self.notices
            .retain(|notice| ![&notice.key, &notice.row].into_iter().chain(&notice.error).any(|text| is_theirs(text)));
    }

    pub fn undelivered(&self) -> impl Iterator<Item = &AlertNotice> {
        self.notices.iter().filter(|notice| notice.number > self.delivered)
    }
}

/// The rows of `system.alerts`.
pub async fn history(storage: &Storage, names: Vec<&String>) -> Result<RecordBatch> {
    let mut states = Vec::new();
    for name in names {
        states.push((name, AlertState::register(storage, name).get().await?));
    }
    let rows =
        || states.iter().flat_map(|(name, state)| state.notices.iter().map(move |notice| (*name, state, notice)));
    let times = |time: fn(&AlertNotice) -> Time| -> ArrayRef {
        Arc::new(
            TimestampMicrosecondArray::from_iter_values(rows().map(|row| time(row.2).0).collect::<Vec<_>>())
                .with_timezone(UTC),
        )
    };
    let texts = |values: Vec<Option<String>>| -> ArrayRef { Arc::new(StringArray::from(values)) };
    let columns = vec![
        texts(rows().map(|(name, ..)| Some(name.clone())).collect()),
        texts(rows().map(|(_, state, notice)| Some(state.id_of(notice))).collect()),
        texts(rows().map(|(.., notice)| Some(notice.status().to_owned())).collect()),
        times(|notice| notice.since),
        times(|notice| notice.at),
        texts(rows().map(|(.., notice)| Some(notice.row.clone())).collect()),
        texts(rows().map(|(.., notice)| notice.error.clone()).collect()),
        Arc::new(BooleanArray::from(
            rows().map(|(_, state, notice)| notice.number <= state.delivered).collect::<Vec<_>>(),
        )),
    ];
    Ok(RecordBatch::try_new(brackish_compute::alerts_schema(), columns)?)
}

//! What a change of definitions would do to the events and to the views.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use brackish_compute::{Counts, Diff, Program, StreamPlan, split_own_failure};
use brackish_error::Result;
use brackish_node::Node;
use brackish_runtime::blocking;
use brackish_schemas::Position;
use brackish_schemas::sql::identifier;

use crate::plain::{self, Decoded, Plain, latest_seals, reach};

pub struct Preview {
    /// Each changed stream's counts, before and after.
    pub streams: Vec<(String, Counts, Counts)>,
    pub views: Vec<ViewChange>,
}

pub struct ViewChange {
    pub name: String,
    /// It has a primary key before the change or after it.
    pub is_stream: bool,
    /// Why it has no rows now. It is then compared as if it were empty.
    pub old_failure: Option<String>,
    pub added_columns: Vec<String>,
    pub removed_columns: Vec<String>,
    /// Or why it would have no rows.
    pub diff: Result<Diff, String>,
}

/// The streams that both programs have, and that differ.
fn changed_streams<'a>(old: &'a Program, new: &'a Program) -> Vec<[&'a Arc<StreamPlan>; 2]> {
    let pairs = new.streams.iter().filter_map(|(name, new)| Some([old.streams.get(name)?, new]));
    pairs.filter(|[old, new]| old.fingerprint != new.fingerprint).collect()
}

/// Computes each view and keyed stream that the change reaches, or `only` one, both ways at one position.
pub async fn preview(node: &Arc<Node>, old: &Program, new: &Program, only: Option<&str>) -> Result<Preview> {
    let mut seals = latest_seals(&node.stores, old).await?;
    seals.extend(latest_seals(&node.stores, new).await?);
    let runners = [plain::runner(node, old, &seals).await?, plain::runner(node, new, &seals).await?];
    let programs = runners.each_ref().map(|runner| Arc::clone(&runner.program));
    let fingerprints = |name: &String| programs.each_ref().map(|side| Some(&side.rows_of(name)?.fingerprint));
    let is_wanted = |name: &&String| only.map_or(fingerprints(name)[0] != fingerprints(name)[1], |only| only == *name);
    let names = programs.iter().flat_map(|side| side.views.keys().chain(side.keyed.keys()));
    let names: BTreeSet<&String> = names.filter(is_wanted).collect();

    let mut ends = Position::default();
    for (name, plan) in programs.iter().flat_map(|side| &side.streams) {
        ends.advance(name, &reach(&node.stores, &plan.definition).await?);
    }
    let mut changed = changed_streams(old, new);
    changed.retain(|[stream, _]| only.is_none_or(|only| only == stream.definition.name));
    let mut decoded = HashMap::new();
    for runner in &runners {
        let needs = names.iter().filter_map(|name| runner.program.rows_of(name)).flat_map(|view| &view.needs.streams);
        for name in needs.chain(changed.iter().map(|[old, _]| &old.definition.name)).collect::<BTreeSet<_>>() {
            if let Entry::Vacant(missing) = decoded.entry(runner.program.stream(name)?.fingerprint.clone()) {
                missing.insert(Decoded::new(runner, name, &seals[name], ends.of(name), ends.of(name)).await?);
            }
        }
    }
    let counts = |plan: &StreamPlan| decoded[&plan.fingerprint].counts;
    let streams = changed.iter().map(|[old, new]| (old.definition.name.clone(), counts(old), counts(new))).collect();

    let plain = runners.map(|runner| Arc::new(Plain { runner, streams: decoded.clone() }));
    let mut views = Vec::new();
    for name in names {
        node.meter.begin(format!("Comparing `{name}`"), 0);
        let [before, after] = &programs;
        let is_stream = programs.iter().any(|side| side.keyed.contains_key(name));
        let key = |side: &Program| side.rows_of(name).and_then(|rows| rows.key.clone());
        let key = match is_stream {
            // Under another key, or none, the rows on that side may repeat it.
            true => key(after).filter(|own| key(before).as_ref() == Some(own)),
            false => key(if after.views.contains_key(name) { after } else { before }),
        };
        let before = rows(before, name, &plain[0]).await?;
        let after = rows(after, name, &plain[1]).await?;
        let (old_failure, before) = before.map_or_else(|cause| (Some(cause), None), |rows| (None, rows));
        let mut change = ViewChange {
            name: name.clone(),
            is_stream,
            old_failure,
            added_columns: Vec::new(),
            removed_columns: Vec::new(),
            diff: Err("it has no rows either way".into()),
        };
        match after {
            Err(cause) => change.diff = Err(cause),
            Ok(after) => {
                let empty = after.iter().chain(&before).map(|rows| RecordBatch::new_empty(rows.schema())).next();
                if let Some((before, after)) = before.or(empty.clone()).zip(after.or(empty)) {
                    change.added_columns = lacking(&after, &before);
                    change.removed_columns = lacking(&before, &after);
                    change.diff = Ok(blocking(move || Diff::new(&before, &after, key.as_deref())).await?);
                }
            }
        }
        views.push(change);
    }
    Ok(Preview { streams, views })
}

/// `None` if the program has no such view or stream.
async fn rows(program: &Program, name: &str, plain: &Arc<Plain>) -> Result<Result<Option<RecordBatch>, String>> {
    let query = if program.rows_of(name).is_some() {
        program.lookup(name, &[])
    } else if program.streams.get(name).is_some_and(|stream| plain.streams.contains_key(&stream.fingerprint)) {
        program.query(&format!("SELECT * FROM {}", identifier(name)), Vec::new()).await
    } else {
        return Ok(Ok(None));
    };
    match split_own_failure(query)? {
        Ok(query) => Ok(program.whole(query, Arc::clone(plain) as _).await?.map(Some)),
        Err(cause) => Ok(Err(cause)),
    }
}

/// The columns of `rows` that `other` does not have.
fn lacking(rows: &RecordBatch, other: &RecordBatch) -> Vec<String> {
    let names = rows.schema_ref().fields().iter().map(|field| field.name().clone());
    names.filter(|name| other.column_by_name(name).is_none()).collect()
}

/// A sentence for each stream whose new definition cannot read records that the old one can.
pub async fn rejections(node: &Node, old: &Program, new: &Program) -> Result<Vec<String>> {
    let mut sentences = Vec::new();
    for [old, new] in changed_streams(old, new) {
        let name = &new.definition.name;
        let feed = node.stores.feed(&new.definition)?;
        let floor = feed.seals.latest().await?.1.floor;
        let end = reach(&node.stores, &new.definition).await?;
        node.meter.begin(format!("Checking the records of `{name}`"), end.ahead_of(&floor));
        let mut count = 0;
        let mut first = None;
        for (partition, end) in end.iter() {
            let mut reader = feed
                .reader(partition, floor.get(partition))
                .for_decoding(&old.definition)
                .for_decoding(&new.definition);
            while let Some(records) = reader.next(end).await? {
                node.meter.advance((records.end.0 - records.start.0) as u64);
                let before = feed.with_schemas(old, records.clone()).await?;
                let after = feed.with_schemas(new, records).await?;
                let old = Arc::clone(old);
                let rejected = blocking(move || {
                    let mut bad = after.sift()?.bad();
                    if !bad.is_empty() {
                        let events: BTreeSet<_> = old.places(before.sift()?.events()).collect();
                        bad.retain(|(place, _)| events.contains(place));
                    }
                    Ok(bad)
                });
                let rejected = rejected.await?;
                count += rejected.len();
                first = first.or(rejected.into_iter().next());
            }
        }
        sentences.extend(first.map(|(place, cause)| {
            format!("{count} of the records of `{name}` that can be read now would be set aside as bad, such as the one at {place}: {cause}")
        }));
    }
    Ok(sentences)
}

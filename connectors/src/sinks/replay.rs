//! Delivering archived events again, under the sink's present query. The sink's own position does not move.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use brackish_error::{Code, Context, OrCode, Result, bail, ensure, err};
use brackish_node::Node;
use brackish_schemas::{Offsets, Time, bytes_in_memory, did_you_mean};
use brackish_stores::generations::{Generation, scan};
use brackish_stores::storage::nonce;
use futures::TryStreamExt;

use super::progress::SinkPosition;
use super::{Delivery, Sink, configure};
use crate::connections::Connections;

const MAX_DELIVERY_BYTES: usize = 64 << 20;

pub struct Replay {
    sink: Sink,
    /// Where the sink itself was. A generation that is made afterwards covers that.
    own: SinkPosition,
}

impl Replay {
    pub async fn prepare(node: &Node, connections: &Connections, name: &str) -> Result<Self> {
        let (revision, program) = node.programs.applied().await?;
        let hint = did_you_mean(name, program.sinks.keys().map(String::as_str));
        let plan = program
            .sinks
            .get(name)
            .with_context(|| format!("there is no sink `{name}`{hint}"))
            .or_code(Code::NotFound)?;
        ensure!(
            plan.select().is_some(),
            Invalid,
            "`{name}` follows a view, and sets its destination right each time that it is resumed"
        );
        let sink = configure(&program, name, connections)?;
        Ok(Self { own: SinkPosition::load(node, &sink, revision).await?.1, sink })
    }

    /// Delivers the generation's events whose time is in `range`. Returns how many rows that made.
    pub async fn run(self, node: &Arc<Node>, generation: &Generation, range: Range<Time>) -> Result<u64> {
        let Self { mut sink, mut own } = self;
        let program = &generation.program;
        let plan = Arc::clone(&sink.plan);
        let is_current = program.sinks.get(&plan.name).is_some_and(|now| now.fingerprint == plan.fingerprint);
        let name = &plan.name;
        let select = plan.select().filter(|_| is_current).context("the sink has changed meanwhile")?;
        let stream = program.stream(&select.fold.stream)?;
        let mut end = generation.cut(&select.fold.stream)?.clone();
        sink.destination.open(&node.stores, &format!("replay-{name}-{}", nonce())).await?;
        let seal = &generation.files(&select.fold.stream).await?.seal;
        let mut replaced = Vec::new();
        if let Some(files) = sink.destination.as_files() {
            // What the sink has not reached is its own to write.
            ensure!(
                own.stream.as_ref() == Some(&stream.definition.name),
                Conflict,
                "`{name}` has not started on this stream yet"
            );
            ensure!(
                end.covers(&own.offsets),
                Damaged,
                "the archive lacks records that `{name}` has delivered, and replacing its files would lose them; to write the \
                 archive again, define a sink with another name and path"
            );
            if let Some(expired) = seal.newest_event.filter(|newest| range.start <= *newest) {
                bail!(
                    Conflict,
                    "events of `{}` up to {expired} have expired, and replacing the files of `{name}` would lose them; \
                     replay from a later time",
                    stream.definition.name
                );
            }
            replaced = files.start_replacing(&own, &range).await?;
            end = Offsets::clone(&own.offsets);
        }

        let mut files = generation.files(&stream.definition.name).await?.events.clone();
        let length = stream.definition.partition_by.micros();
        files.retain(|file| file.period < range.end && file.period.0 + length > range.start.0);
        node.meter.begin(format!("Delivering to `{name}`"), files.iter().map(|file| file.rows).sum());
        let columns: Vec<usize> = (0..stream.schema.fields().len()).collect();
        let mut batches = scan::in_order(&node.stores.storage, &files, &columns);
        let at_once = sink.destination.batch_policy().records as usize;
        let mut rows = 0;
        let mut gathered = Vec::<RecordBatch>::new();
        let mut has_more = true;
        while has_more {
            match batches.try_next().await? {
                Some(events) => {
                    node.meter.advance(events.num_rows() as u64);
                    let wanted = stream.times(&events)?.into_iter().zip(stream.places(&events));
                    let wanted =
                        wanted.map(|(time, at)| Some(range.contains(&Time(time)) && at.offset < end.get(at.partition)));
                    gathered.push(filter_record_batch(&events, &wanted.collect::<BooleanArray>())?);
                }
                None => has_more = false,
            }
            let is_full = gathered.iter().map(RecordBatch::num_rows).sum::<usize>() >= at_once
                || gathered.iter().map(bytes_in_memory).sum::<usize>() >= MAX_DELIVERY_BYTES;
            if has_more && !is_full {
                continue;
            }
            let events = concat_batches(&stream.schema, &std::mem::take(&mut gathered))?;
            for first in (0..events.num_rows()).step_by(at_once) {
                let events = events.slice(first, at_once.min(events.num_rows() - first));
                let selected =
                    select.run(&events)?.map_err(|failure| err!(Failed, "{}", failure.message(&select.fold)))?;
                if !selected.events.is_empty() {
                    rows += selected.events.len() as u64;
                    sink.destination.deliver(Delivery::new(stream, &events, selected)?, &mut own).await?;
                }
            }
        }
        if let Some(files) = sink.destination.as_files() {
            files.delete(&replaced).await?;
        }
        sink.destination.end_replay().await;
        Ok(rows)
    }
}

//! Appending whole or not at all, which for more than one record takes a transaction.
//!
//! A transaction costs tens of milliseconds, so the small appends that are waiting share one. An open one holds up every
//! reader of its partitions, so its time-out is as short as its size allows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::{Code, Error, Result};
use brackish_runtime::blocking;
use brackish_schemas::{Encoding, Offset};
use parking_lot::{Condvar, Mutex};
use rdkafka::ClientContext;
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, Message, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::types::RDKafkaErrorCode;
use tokio::sync::{OnceCell, oneshot};

use super::client::{Clients, Context, TIMEOUT};
use super::confirm::confirm;
use super::offsets::OffsetClient;
use super::{ENCODING_HEADER, MAX_MESSAGE_BYTES};
use crate::log::{Appended, Batch, Batches, batch};

/// An append of up to this many bytes, compressed, shares a transaction, with others up to the same size in all.
const SHARED_BYTES: u64 = 1 << 20;
/// A larger one gets a second more for each this many bytes, up to the brokers' usual limit.
const BYTES_EACH_SECOND: u64 = 256 << 10;
const LONGEST: Duration = Duration::from_secs(15 * 60);

pub(super) type Kafka = Arc<ThreadedProducer<Deliveries>>;

/// The fate of one append's records.
#[derive(Default)]
pub(super) struct Tally {
    reports: Mutex<Reports>,
    all_reported: Condvar,
}

#[derive(Default)]
struct Reports {
    /// How many records have not been reported yet.
    pending: usize,
    ends: BTreeMap<i32, Offset>,
    failure: Option<KafkaError>,
}

impl Tally {
    /// Every record is reported within `message.timeout.ms`.
    pub fn wait(&self) -> Result<Appended, KafkaError> {
        let mut reports = self.reports.lock();
        self.all_reported.wait_while(&mut reports, |reports| reports.pending > 0);
        reports.failure.clone().map_or_else(|| Ok(reports.ends.clone().into_iter().collect()), Err)
    }
}

pub(super) struct Deliveries(Context);

impl ClientContext for Deliveries {
    fn error(&self, error: KafkaError, reason: &str) {
        self.0.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = Arc<Tally>;

    fn delivery(&self, result: &DeliveryResult<'_>, tally: Arc<Tally>) {
        let Reports { pending, ends, failure } = &mut *tally.reports.lock();
        match result {
            Ok(message) => {
                let end = Offset(message.offset() + 1);
                ends.entry(message.partition()).and_modify(|known| *known = end.max(*known)).or_insert(end);
            }
            // The records that are purged because of this one may be reported before it.
            Err((error, _)) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::MessageSizeTooLarge) => {
                *failure = Some(error.clone());
            }
            Err((error, _)) => {
                failure.get_or_insert_with(|| error.clone());
            }
        }
        *pending -= 1;
        if *pending == 0 {
            tally.all_reported.notify_all();
        }
    }
}

struct Waiting {
    topic: String,
    batches: Vec<Batch>,
    bytes: u64,
    reply: oneshot::Sender<Result<Appended>>,
}

pub struct Writer {
    offsets: Arc<OffsetClient>,
    single: OnceCell<Kafka>,
    /// Bounded by the callers, each of which waits for its own append.
    waiting: Arc<Mutex<Vec<Waiting>>>,
    shared: Arc<tokio::sync::Mutex<Option<Kafka>>>,
}

impl Writer {
    pub fn new(offsets: &Arc<OffsetClient>) -> Self {
        Self { offsets: Arc::clone(offsets), single: OnceCell::new(), waiting: Arc::default(), shared: Arc::default() }
    }

    pub async fn append(&self, topic: &str, batches: Batches) -> Result<Appended> {
        let offsets = Arc::clone(&self.offsets);
        let topic = topic.to_owned();
        let clients = Arc::clone(&offsets.clients);
        if batches.bytes > SHARED_BYTES {
            return blocking(move || {
                let producer = transactional(&clients, &unique_id(&clients), time_for(batches.bytes))?;
                append_one(&offsets, &producer, &topic, batches)
            })
            .await;
        }

        let Batches { bytes, batches } = batches;
        let batches = batches.collect::<Result<Vec<_>>>()?;
        if let [Batch { count: 1, .. }] = batches[..] {
            let own = [("enable.idempotence", "true"), ("message.timeout.ms", "10000"), ("linger.ms", "1")];
            let producer = self.single.get_or_try_init(async || producer(&clients, &own)).await?.clone();
            return blocking(move || {
                let tally = send(&producer, &topic, batches.into_iter().map(Ok))
                    .map_err(|error| Failure::Aborted(error).explain(&clients))?;
                tally.wait().map_err(|error| Failure::Unsure(error.into()).explain(&clients))
            })
            .await;
        }

        let (reply, outcome) = oneshot::channel();
        self.waiting.lock().push(Waiting { topic, batches, bytes, reply });
        let waiting = Arc::clone(&self.waiting);
        let shared = Arc::clone(&self.shared);
        // Whoever gets the producer writes for the others too. This goes on if the caller gives up.
        tokio::spawn(async move {
            let mut producer = shared.lock_owned().await;
            let mut waiting = waiting.lock();
            let mut total = 0;
            let fitting = waiting.iter().take_while(|append| {
                total += append.bytes;
                total <= SHARED_BYTES
            });
            let count = fitting.count();
            let appends: Vec<Waiting> = waiting.drain(..count).collect();
            tokio::task::spawn_blocking(move || write_together(&offsets, &mut producer, appends));
        });
        outcome.await?
    }
}

fn write_together(offsets: &OffsetClient, slot: &mut Option<Kafka>, appends: Vec<Waiting>) {
    let clients = &*offsets.clients;
    if appends.is_empty() {
        return;
    }
    let written =
        slot.take().map_or_else(|| transactional(clients, &unique_id(clients), TIMEOUT), Ok).map(|producer| {
            let send_each = || {
                appends
                    .iter()
                    .map(|append| send(&producer, &append.topic, append.batches.iter().cloned().map(Ok)))
                    .collect()
            };
            let topics: Vec<&str> = appends.iter().map(|append| append.topic.as_str()).collect();
            let written = append(offsets, &producer, &topics, send_each);
            *slot = written.is_ok().then_some(producer);
            written
        });
    let outcomes: Vec<Result<Appended>> = match written {
        Ok(Ok(ends)) => ends.into_iter().map(Ok).collect(),
        // One request's oversized record must not fail the others.
        Ok(Err(failure)) if failure.is_too_large() && appends.len() > 1 => {
            return appends.into_iter().for_each(|append| write_together(offsets, slot, vec![append]));
        }
        Ok(Err(failure)) => vec![Err(failure.explain(clients)); appends.len()],
        Err(error) => vec![Err(error); appends.len()],
    };
    for (append, outcome) in appends.into_iter().zip(outcomes) {
        // Its caller may have given up.
        append.reply.send(outcome).ok();
    }
}

fn unique_id(clients: &Clients) -> String {
    format!("{}-{}", clients.settings.group_id_prefix, crate::storage::nonce())
}

fn producer(clients: &Clients, own: &[(&str, &str)]) -> Result<Kafka> {
    let mut own = own.to_vec();
    if !clients.settings.properties.contains_key("message.max.bytes") {
        own.push(("message.max.bytes", MAX_MESSAGE_BYTES));
    }
    clients.create_with(&own, Deliveries(clients.context.clone()))
}

/// How long a transaction of its own may take for an append of this size.
pub(super) fn time_for(bytes: u64) -> Duration {
    LONGEST.min(2 * TIMEOUT + Duration::from_secs(bytes / BYTES_EACH_SECOND))
}

pub(super) fn transactional(clients: &Clients, id: &str, time: Duration) -> Result<Kafka> {
    let millis = time.as_millis().to_string();
    let own =
        [("transactional.id", id), ("transaction.timeout.ms", &millis), ("linger.ms", "2"), ("retry.backoff.ms", "10")];
    let producer = producer(clients, &own)?;
    producer.init_transactions(3 * TIMEOUT).map_err(|error| clients.explain(error))?;
    Ok(producer)
}

pub(super) enum Failure {
    Aborted(Error),
    /// The records may be in the log.
    Unsure(Error),
}

impl Failure {
    fn is_too_large(&self) -> bool {
        let (Self::Aborted(error) | Self::Unsure(error)) = self;
        error.details().and_then(KafkaError::rdkafka_error_code) == Some(RDKafkaErrorCode::MessageSizeTooLarge)
    }

    pub fn explain(&self, clients: &Clients) -> Error {
        match self {
            _ if self.is_too_large() => {
                let message = "a record is larger than Kafka takes; raise the topic's `max.message.bytes`, and any `message.max.bytes` in log.kafka.properties";
                Error::new(Code::RecordLimit, message)
            }
            Self::Aborted(error) => clients.explain(format!("nothing was written: {error}")),
            Self::Unsure(error) => {
                clients.explain(format!("the write was not confirmed, and is either whole or absent: {error}"))
            }
        }
    }
}

/// A transaction whose records are safe once it returns. `send` gives a tally for each of `topics`. It is confirmed
/// before the producer is used again, since the end of that producer's next transaction would also end one that hangs.
pub(super) fn append(
    offsets: &OffsetClient,
    producer: &Kafka,
    topics: &[&str],
    send: impl FnOnce() -> Result<Vec<Arc<Tally>>>,
) -> Result<Vec<Appended>, Failure> {
    let started = Instant::now();
    let ends = transact(producer, send)?;
    let written: Vec<_> = topics.iter().copied().zip(&ends).collect();
    confirm(offsets, &written, Some(started)).map_err(Failure::Unsure)?;
    Ok(ends)
}

pub(super) fn append_one(offsets: &OffsetClient, producer: &Kafka, topic: &str, batches: Batches) -> Result<Appended> {
    let written = append(offsets, producer, &[topic], || Ok(vec![send(producer, topic, batches.batches)?]));
    Ok(written.map_err(|failure| failure.explain(&offsets.clients))?.remove(0))
}

pub(super) fn transact(
    producer: &Kafka,
    send: impl FnOnce() -> Result<Vec<Arc<Tally>>>,
) -> Result<Vec<Appended>, Failure> {
    producer.begin_transaction().map_err(|error| Failure::Aborted(error.into()))?;
    match send().and_then(|tallies| tallies.iter().map(|tally| Ok(tally.wait()?)).collect()) {
        Ok(ends) => {
            producer.commit_transaction(2 * TIMEOUT).map(|()| ends).map_err(|error| Failure::Unsure(error.into()))
        }
        Err(error) => {
            // If this fails too, the brokers abort it when its time is up.
            producer.abort_transaction(TIMEOUT).ok();
            Err(Failure::Aborted(error))
        }
    }
}

pub(super) fn send(producer: &Kafka, topic: &str, batches: impl Iterator<Item = Result<Batch>>) -> Result<Arc<Tally>> {
    let tally = Arc::new(Tally::default());
    for batch in batches {
        let batch = batch?;
        let keys = (!batch.keys.is_empty()).then(|| batch::decode(batch.count, &batch.keys, &[], None)).transpose()?;
        let records = batch::decode(batch.count, &batch.values, &batch.metadata, batch.cursor.as_deref())?;
        for (row, encoding) in records.encodings.iter().copied().enumerate() {
            let mut record = BaseRecord::with_opaque_to(topic, Arc::clone(&tally));
            record.payload = records.value(row);
            match &keys {
                Some(keys) => record.key = keys.value(row),
                None => (record.key, record.partition) = (records.key(row), Some(batch.partition)),
            }
            let own = (encoding != Encoding::Declared).then_some((ENCODING_HEADER, Some(encoding.name().as_bytes())));
            for (key, value) in own.into_iter().chain(records.headers_of(row)) {
                let headers = record.headers.unwrap_or_else(|| OwnedHeaders::new_with_capacity(1));
                record.headers = Some(headers.insert(Header { key, value }));
            }
            enqueue(producer, record)?;
        }
    }
    Ok(tally)
}

pub(super) fn enqueue(producer: &Kafka, mut record: BaseRecord<'_, [u8], [u8], Arc<Tally>>) -> Result<()> {
    record.delivery_opaque.reports.lock().pending += 1;
    while let Err((error, refused)) = producer.send(record) {
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::State) {
            // An earlier record has failed the transaction, and its report has the cause.
            refused.delivery_opaque.reports.lock().pending -= 1;
            return Err(refused.delivery_opaque.wait().err().unwrap_or(error).into());
        } else if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(5));
        record = refused;
    }
    Ok(())
}

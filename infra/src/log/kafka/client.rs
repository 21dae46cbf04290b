//! Making librdkafka's clients, and explaining their failures.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext};

use super::KafkaSettings;

/// How long one request may take.
pub const TIMEOUT: Duration = Duration::from_secs(5);
/// How long a connection's failure is taken to explain a request's.
const RELEVANT_FOR: Duration = Duration::from_secs(30);

/// The promises rest on these.
const FIXED: [&str; 13] = [
    "acks",
    "request.required.acks",
    "auto.offset.reset",
    "bootstrap.servers",
    "check.crcs",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "isolation.level",
    "message.timeout.ms",
    "transactional.id",
    "transaction.timeout.ms",
];
const DEFAULTS: [(&str, &str); 9] = [
    ("client.id", "brackish"),
    ("allow.auto.create.topics", "false"),
    ("reconnect.backoff.max.ms", "1000"),
    ("topic.metadata.refresh.interval.ms", "5000"),
    ("fetch.queue.backoff.ms", "10"),
    // For each partition that is read. The library counts only the values, and its own records of them take more.
    ("queued.max.messages.kbytes", "2048"),
    ("partitioner", "murmur2_random"),
    ("compression.type", "lz4"),
    ("session.timeout.ms", "6000"),
];

/// A request only times out. Why, as with a wrong password or certificate, is told apart from it, here.
#[derive(Clone, Default)]
pub struct Context(Arc<Mutex<Option<(Instant, String)>>>);

impl Context {
    /// Whether a connection has.
    pub fn has_failed_since(&self, time: Instant) -> bool {
        self.0.lock().as_ref().is_some_and(|(when, _)| *when >= time)
    }
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if !matches!(
            error.rdkafka_error_code(),
            Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF)
        ) {
            *self.0.lock() = Some((Instant::now(), reason.to_owned()));
        }
    }
}

impl ConsumerContext for Context {}

pub struct Clients {
    pub settings: KafkaSettings,
    pub context: Context,
}

impl Clients {
    pub fn new(settings: &KafkaSettings) -> Result<Arc<Self>> {
        for key in settings.properties.keys() {
            ensure!(!FIXED.contains(&key.as_str()), "log.kafka.properties: `{key}` is Brackish's to set");
        }
        Ok(Arc::new(Self { settings: settings.clone(), context: Context::default() }))
    }

    pub fn create<T: FromClientConfigAndContext<Context>>(&self, own: &[(&str, &str)]) -> Result<T> {
        self.create_with(own, self.context.clone())
    }

    pub fn create_with<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        own: &[(&str, &str)],
        context: C,
    ) -> Result<T> {
        let mut config = ClientConfig::new();
        let users = self.settings.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let servers = ("bootstrap.servers", self.settings.bootstrap_servers.as_str());
        for (key, value) in DEFAULTS.into_iter().chain(users).chain([servers]).chain(own.iter().copied()) {
            config.set(key, value);
        }
        config.create_with_context(context).map_err(|error| match error {
            // The library's own text has the value, which may be a secret.
            KafkaError::ClientConfig(_, cause, key, value) => {
                anyhow!("log.kafka.properties: `{key}`: {}", cause.replace(&format!("\"{value}\""), "given"))
            }
            other => anyhow!("log.kafka: {other}"),
        })
    }

    pub fn explain(&self, error: impl Display) -> anyhow::Error {
        let heard = self.context.0.lock().clone().filter(|(when, _)| when.elapsed() < RELEVANT_FOR);
        // The rest differs from one try to the next.
        let heard = heard.map(|(_, reason)| format!(" ({})", reason.split(" (after ").next().unwrap_or_default()));
        anyhow!("Kafka at {}: {error}{}", self.settings.bootstrap_servers, heard.unwrap_or_default())
    }
}

//! Making librdkafka's clients, and explaining their failures.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::{Code, Context as _, Error, OrCode, Result, ensure, err};
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext};

use super::KafkaSettings;
use super::native::Authenticated;
use super::oauth::Tokens;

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
pub struct Context {
    connection: Arc<Mutex<Option<(Instant, String)>>>,
    /// Why the last try to get a token failed, if it did.
    login: Arc<Mutex<Option<String>>>,
}

impl Context {
    /// Whether a connection has.
    pub fn has_failed_since(&self, time: Instant) -> bool {
        self.connection.lock().as_ref().is_some_and(|(when, _)| *when >= time)
    }

    pub fn note_login(&self, failure: Option<String>) {
        let mut last = self.login.lock();
        failure.iter().filter(|_| failure != *last).for_each(|failure| tracing::warn!("{failure}"));
        *last = failure;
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
            *self.connection.lock() = Some((Instant::now(), reason.to_owned()));
        }
    }
}

impl ConsumerContext for Context {}

pub struct Clients {
    pub settings: KafkaSettings,
    pub context: Context,
    tokens: Option<Arc<Tokens>>,
}

impl Clients {
    pub fn new(settings: &KafkaSettings) -> Result<Arc<Self>> {
        for key in settings.properties.keys() {
            ensure!(!FIXED.contains(&key.as_str()), Invalid, "log.kafka.properties: `{key}` is Brackish's to set");
        }
        let mut settings = settings.clone();
        let context = Context::default();
        let tokens = Tokens::start(&mut settings, &context).context("log.kafka.properties").or_code(Code::Invalid)?;
        Ok(Arc::new(Self { settings, context, tokens }))
    }

    pub fn create<T: FromClientConfigAndContext<Context> + Authenticated>(
        &self,
        own: &[(&str, &str)],
    ) -> Result<Arc<T>> {
        self.create_with(own, self.context.clone())
    }

    pub fn create_with<C: ClientContext, T: FromClientConfigAndContext<C> + Authenticated>(
        &self,
        own: &[(&str, &str)],
        context: C,
    ) -> Result<Arc<T>> {
        let mut config = ClientConfig::new();
        let users = self.settings.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let servers = ("bootstrap.servers", self.settings.bootstrap_servers.as_str());
        for (key, value) in DEFAULTS.into_iter().chain(users).chain([servers]).chain(own.iter().copied()) {
            config.set(key, value);
        }
        let client = config.create_with_context(context).map(Arc::<T>::new).map_err(|error| match error {
            // The library's own text has the value, which may be a secret.
            KafkaError::ClientConfig(_, cause, key, value) => {
                err!(Invalid, "log.kafka.properties: `{key}`: {}", cause.replace(&format!("\"{value}\""), "given"))
            }
            other => err!(Invalid, "log.kafka: {other}"),
        })?;
        self.tokens.iter().try_for_each(|tokens| tokens.supply(Arc::downgrade(&client) as _))?;
        Ok(client)
    }

    pub fn explain(&self, error: impl Display) -> Error {
        let heard = self.context.connection.lock().clone().filter(|(when, _)| when.elapsed() < RELEVANT_FOR);
        // The rest differs from one try to the next.
        let heard = heard.map(|(_, reason)| reason.split(" (after ").next().unwrap_or_default().to_owned());
        let heard = self.context.login.lock().clone().or(heard).map(|reason| format!(" ({reason})"));
        err!(Transient, "Kafka at {}: {error}{}", self.settings.bootstrap_servers, heard.unwrap_or_default())
    }
}

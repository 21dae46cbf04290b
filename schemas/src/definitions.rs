//! A project's definitions, parsed but not yet planned.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use chrono_tz::Tz;
use sqlparser::ast::{Expr, Query};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use crate::protobuf::ProtoFile;
use crate::sql::Options;
use crate::{Column, Mistake, Opaque, Part, SourceFile};

/// The statement that a definition came from.
#[derive(Clone, Debug)]
pub struct Origin {
    pub file: Arc<SourceFile>,
    /// Without white space and comments.
    pub tokens: Vec<TokenWithSpan>,
    pub name: Span,
    /// Its `WITH` list, as written.
    pub options: Options,
}

impl Origin {
    /// Whether the mistake is in this statement.
    pub fn has(&self, mistake: &Mistake) -> bool {
        let span = Span::union_iter(self.tokens.iter().map(|token| token.span));
        mistake.file.path == self.file.path && (span.start..=span.end).contains(&mistake.span.start)
    }

    pub fn mistake(&self, span: Span, message: impl Into<String>) -> Mistake {
        let span = if span.start.line == 0 { self.name } else { span };
        Mistake { file: Arc::clone(&self.file), span, message: message.into() }
    }

    /// Where `word` first stands after the definition's name.
    pub fn find(&self, word: &str) -> Option<Span> {
        let is_word = |token: &Token| match token {
            Token::Word(found) => found.value.eq_ignore_ascii_case(word),
            Token::SingleQuotedString(found) => found == word,
            _ => false,
        };
        self.tokens.iter().find(|token| token.span.start > self.name.start && is_word(&token.token)).map(|t| t.span)
    }

    /// Where the statement is in its file, without the semicolon.
    pub fn range(&self) -> std::ops::Range<usize> {
        crate::sql::range(&self.file.text, &self.tokens)
    }

    /// What follows a view's `AS`, as it was written.
    pub fn query_text(&self) -> &str {
        let is_as = |token: &TokenWithSpan| {
            token.span.start > self.name.start && token.token.to_string().eq_ignore_ascii_case("as")
        };
        let first = self.tokens.iter().position(is_as).map_or(0, |position| position + 1);
        &self.file.text[crate::sql::range(&self.file.text, &self.tokens[first..])]
    }

    /// The names that the statement calls as functions.
    pub fn calls(&self) -> impl Iterator<Item = String> {
        self.tokens.windows(2).filter_map(|pair| match (&pair[0].token, &pair[1].token) {
            (Token::Word(word), Token::LParen) => Some(word.value.to_ascii_lowercase()),
            _ => None,
        })
    }

    /// The statement, such that layout, comments and the case of unquoted words make no difference.
    pub fn canonical(&self) -> String {
        let spell = |token: &TokenWithSpan| match &token.token {
            Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_lowercase(),
            other => format!("{:?}", other.to_string()),
        };
        self.tokens.iter().map(spell).collect::<Vec<_>>().join(" ")
    }
}

/// The span of time that one folder of `events` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Granularity {
    Hour,
    Day,
}

impl Granularity {
    pub fn micros(self) -> i64 {
        match self {
            Self::Hour => 3_600_000_000,
            Self::Day => 86_400_000_000,
        }
    }

    /// The start of the hour or day that holds `micros`.
    pub fn floor(self, micros: i64) -> crate::Time {
        crate::Time(micros - micros.rem_euclid(self.micros()))
    }

    /// The column that `events` is partitioned by.
    pub fn column(self) -> &'static str {
        if self == Self::Hour { "_hour" } else { "_day" }
    }

    /// How a folder spells the hour or day.
    pub fn label(self, time: crate::Time) -> String {
        time.utc().format(if self == Self::Hour { "%Y-%m-%d-%H" } else { "%Y-%m-%d" }).to_string()
    }
}

/// How the records of other producers are encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Json,
    AvroConfluent,
    Protobuf,
    ProtobufConfluent,
}

impl Format {
    /// Whether each record names its schema by an id.
    pub fn has_registry(self) -> bool {
        matches!(self, Self::AvroConfluent | Self::ProtobufConfluent)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(format: &str) -> Result<Self, String> {
        match format {
            "json" => Ok(Self::Json),
            "avro-confluent" => Ok(Self::AvroConfluent),
            "protobuf" => Ok(Self::Protobuf),
            "protobuf-confluent" => Ok(Self::ProtobufConfluent),
            _ => Err("the choices are 'json', which also takes CSV and other files, 'avro-confluent', 'protobuf' and \
                      'protobuf-confluent'"
                .into()),
        }
    }
}

/// What other producers wrap each event in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Envelope {
    Connect,
    /// A change event, with or without Kafka Connect's envelope around it.
    Debezium,
}

/// Where a stream begins in a topic that was there before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StartFrom {
    #[default]
    Earliest,
    Latest,
    Time(crate::Time),
}

impl FromStr for StartFrom {
    type Err = String;

    fn from_str(start: &str) -> Result<Self, String> {
        let choices = "the choices are 'earliest', 'latest' and a time such as '2025-03-14T00:00:00Z'";
        match start {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            time => time.parse().map(Self::Time).map_err(|_| choices.into()),
        }
    }
}

/// The text of an option that is a condition on one event, parsed, and where it stands.
pub type Condition = (Opaque<Expr>, Span);

/// What makes a stream read as its current rows.
#[derive(Clone, Debug)]
pub struct PrimaryKey {
    /// Indices into the stream's columns, as `version` is.
    pub columns: Vec<usize>,
    /// Without one, the latest write wins.
    pub version: Option<usize>,
    pub deleted: Option<Condition>,
}

impl PrimaryKey {
    /// The columns that such a stream adds to `events`: whether an event deletes its row, whether it does so as a
    /// tombstone, and where and when it was first written.
    pub const ADDED_COLUMNS: [&str; 4] = ["_deleted", "_tombstone", "_origin_partition", "_origin_timestamp"];
}

/// Which records' keys are read as text, or under their schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeysRead {
    None,
    OfTombstones,
    All,
}

#[derive(Clone, Debug)]
pub struct Stream {
    pub name: String,
    pub origin: Origin,
    pub columns: Vec<Column>,
    /// An index into `columns`. Without one, the log's timestamp dates an event.
    pub event_time: Option<usize>,
    /// Indices into `columns`; empty when duplicates are kept.
    pub dedup_key: Vec<usize>,
    pub primary_key: Option<PrimaryKey>,
    pub exclude: Option<Condition>,
    pub time_zone: Tz,
    pub format: Format,
    pub proto: Option<ProtoFile>,
    pub envelope: Option<Envelope>,
    pub topic: String,
    pub start_from: Option<StartFrom>,
    /// Without it, Brackish writes only to a topic that it created.
    pub writable: Option<bool>,
    /// The user accepts that a compacted topic may drop a record before it is read.
    pub allow_compacted: bool,
    pub partitions: u32,
    pub partition_by: Granularity,
    /// The column that says whom a record is about, as an index into `columns`.
    pub subject: Option<usize>,
    /// How long a record is kept after its log timestamp.
    pub retention: Option<Duration>,
}

impl Stream {
    pub fn keys_read(&self) -> KeysRead {
        let reads_key = |column: &Column| matches!(column.part, Part::Key | Part::WholeKey) && !column.is_big_endian();
        let is_from_value = |column: &usize| self.columns[*column].part == Part::Value;
        match &self.primary_key {
            _ if self.columns.iter().any(reads_key) => KeysRead::All,
            Some(key) if key.columns.iter().any(is_from_value) => KeysRead::OfTombstones,
            _ => KeysRead::None,
        }
    }

    /// The columns whose values choose a record's partition.
    pub fn routing_key(&self) -> &[usize] {
        self.primary_key.as_ref().map_or(&self.dedup_key, |key| &key.columns)
    }

    /// The name that a column of the primary key has in a record's key: the last in its path. If that would not tell
    /// the key's columns apart, all go by their own names.
    pub fn key_field(&self, column: usize) -> &str {
        let fields = self.routing_key().iter().map(|key| self.columns[*key].last_field().to_lowercase());
        let are_distinct = fields.collect::<BTreeSet<_>>().len() == self.routing_key().len();
        if are_distinct { self.columns[column].last_field() } else { &self.columns[column].name }
    }

    /// Changes with the `.proto` files that it reads.
    pub fn schema_digest(&self) -> Option<&str> {
        Some(&self.proto.as_ref()?.declared.as_ref()?.digest)
    }
}

/// Reference data, copied from a file at `apply`.
#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub origin: Origin,
    pub columns: Vec<Column>,
    pub file: String,
    pub encoding: Option<String>,
    pub time_zone: Tz,
}

#[derive(Clone, Debug)]
pub struct View {
    pub name: String,
    pub origin: Origin,
    pub materialized: bool,
    /// False with `history = 'retained'`: it then forgets an event once that expires.
    pub keeps_history: bool,
    pub query: Opaque<Query>,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub name: String,
    pub origin: Origin,
    pub query: Opaque<Query>,
    pub label: String,
    pub l2: f64,
    pub learning_rate: f64,
    /// How far back from the latest event the training goes.
    pub window: Option<Duration>,
    /// The column that dates an example. It is no feature.
    pub event_time: Option<String>,
    /// How old an example must be before its label counts.
    pub label_wait: Option<Duration>,
}

/// What its options mean depends on its connection, which only the settings know.
#[derive(Clone, Debug)]
pub struct Source {
    pub origin: Origin,
    pub stream: String,
    pub options: Options,
}

#[derive(Clone, Debug)]
pub struct Sink {
    pub origin: Origin,
    pub query: Opaque<Query>,
    pub options: Options,
}

#[derive(Clone, Debug)]
pub struct Alert {
    pub origin: Origin,
    pub query: Opaque<Query>,
}

#[derive(Clone, Debug, Default)]
pub struct Definitions {
    pub streams: BTreeMap<String, Stream>,
    pub tables: BTreeMap<String, Table>,
    pub views: BTreeMap<String, View>,
    pub models: BTreeMap<String, Model>,
    pub sources: BTreeMap<String, Source>,
    pub sinks: BTreeMap<String, Sink>,
    pub alerts: BTreeMap<String, Alert>,
    /// Names whose statements have mistakes. What builds on them is not reported again.
    pub broken: BTreeSet<String>,
}

impl Definitions {
    /// The kinds that the connectors role runs.
    pub const CONNECTORS: [&str; 3] = ["source", "sink", "alert"];

    /// Each definition's name, what it is, and its statement.
    pub fn origins(&self) -> impl Iterator<Item = (&str, &'static str, &Origin)> {
        let kind = |view: &View| if view.materialized { "materialized view" } else { "view" };
        let streams = self.streams.values().map(|stream| (stream.name.as_str(), "stream", &stream.origin));
        let tables = self.tables.values().map(|table| (table.name.as_str(), "table", &table.origin));
        let views = self.views.values().map(move |view| (view.name.as_str(), kind(view), &view.origin));
        let models = self.models.values().map(|model| (model.name.as_str(), "model", &model.origin));
        let sources = self.sources.iter().map(|(name, source)| (name.as_str(), "source", &source.origin));
        let sinks = self.sinks.iter().map(|(name, sink)| (name.as_str(), "sink", &sink.origin));
        let alerts = self.alerts.iter().map(|(name, alert)| (name.as_str(), "alert", &alert.origin));
        streams.chain(tables).chain(views).chain(models).chain(sources).chain(sinks).chain(alerts)
    }

    /// The statement and the query of a view, a model, a sink or an alert.
    pub fn query(&self, name: &str) -> Option<(&Origin, &Query)> {
        (self.views.get(name).map(|view| (&view.origin, &*view.query)))
            .or(self.models.get(name).map(|model| (&model.origin, &*model.query)))
            .or(self.sinks.get(name).map(|sink| (&sink.origin, &*sink.query)))
            .or(self.alerts.get(name).map(|alert| (&alert.origin, &*alert.query)))
    }

    /// The names that a query may have meant.
    pub fn readable(&self) -> impl Iterator<Item = &str> {
        self.origins().map(|(name, ..)| name).filter(|name| !self.is_connector(name))
    }

    /// Whether it is one that the connectors role runs.
    pub fn is_connector(&self, name: &str) -> bool {
        self.sources.contains_key(name) || self.sinks.contains_key(name) || self.alerts.contains_key(name)
    }
}

//! The `CREATE` statements.

use std::sync::Arc;

use chrono_tz::Tz;
use sqlparser::ast::Query;
use sqlparser::tokenizer::TokenWithSpan;

use super::columns::{self, Declared};
use super::cursor::Cursor;
use super::options::{Options, check_topic, duration, flag, partitions};
use super::primary_key;
use crate::protobuf::ProtoFile;
use crate::{
    Alert, Column, ColumnType, Definitions, Envelope, Format, Granularity, Mistake, Mistakes, Model, Opaque, Origin,
    Part, Sink, Source, SourceFile, Stream, Table, View,
};

const DEFAULT_PARTITIONS: u32 = 4;
const DEFAULT_L2: f64 = 1.0;
const DEFAULT_LEARNING_RATE: f64 = 0.03;
const MAX_NAME_BYTES: usize = 128;

#[derive(Clone, Copy)]
enum Kind {
    Stream,
    Table,
    View { materialized: bool },
    Model,
    Source,
    Sink,
    Alert,
}

/// Adds one statement to `definitions`, or its mistakes to `mistakes`.
pub fn parse(
    file: Arc<SourceFile>,
    tokens: Vec<TokenWithSpan>,
    definitions: &mut Definitions,
    mistakes: &mut Mistakes,
) {
    let mut cursor = Cursor::new(Origin { file, name: tokens[0].span, tokens, options: Options::default() });
    let Some((kind, name)) = mistakes.note(head(&mut cursor, definitions)) else { return };
    let before = mistakes.0.len();
    let parsed = match kind {
        Kind::Stream => stream(&mut cursor, &name, definitions, mistakes)
            .map(|stream| drop(definitions.streams.insert(name.clone(), stream))),
        Kind::Table => {
            table(&mut cursor, &name, mistakes).map(|table| drop(definitions.tables.insert(name.clone(), table)))
        }
        Kind::View { materialized } => view(&mut cursor, &name, materialized, mistakes)
            .map(|view| drop(definitions.views.insert(name.clone(), view))),
        Kind::Source => {
            source(&mut cursor, mistakes).map(|source| drop(definitions.sources.insert(name.clone(), source)))
        }
        Kind::Sink => sink(&mut cursor, mistakes).map(|sink| drop(definitions.sinks.insert(name.clone(), sink))),
        Kind::Alert => alert(&mut cursor, mistakes).map(|alert| drop(definitions.alerts.insert(name.clone(), alert))),
        Kind::Model => {
            model(&mut cursor, &name, mistakes).map(|model| drop(definitions.models.insert(name.clone(), model)))
        }
    };
    mistakes.note(parsed);
    if mistakes.0.len() > before {
        definitions.broken.insert(name);
    }
}

fn head(cursor: &mut Cursor, definitions: &Definitions) -> Result<(Kind, String), Mistake> {
    if !cursor.take("CREATE") {
        return Err(cursor.expected("CREATE (a project's files hold definitions only)"));
    }
    if cursor.take("OR") && !cursor.take("REPLACE") {
        return Err(cursor.expected("REPLACE"));
    }
    let materialized = cursor.take("MATERIALIZED");
    let kind = if cursor.take("VIEW") {
        Kind::View { materialized }
    } else if materialized {
        return Err(cursor.expected("VIEW"));
    } else if cursor.take("STREAM") {
        Kind::Stream
    } else if cursor.take("TABLE") {
        Kind::Table
    } else if cursor.take("MODEL") {
        Kind::Model
    } else if cursor.take("SOURCE") {
        Kind::Source
    } else if cursor.take("SINK") {
        Kind::Sink
    } else if cursor.take("ALERT") {
        Kind::Alert
    } else {
        return Err(cursor.expected("STREAM, VIEW, MATERIALIZED VIEW, TABLE, MODEL, SOURCE, SINK or ALERT"));
    };
    let (name, span) = cursor.name("a name")?;
    cursor.origin.name = span;
    if let Some((_, kind, earlier)) = definitions.origins().find(|(other, ..)| *other == name) {
        let path = &earlier.file.path;
        let line = earlier.name.start.line;
        return Err(cursor.origin.mistake(span, format!("`{name}` is already a {kind}, defined at {path}:{line}")));
    }
    // A name becomes a folder and a part of URLs, on file systems that may ignore case.
    let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
    if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.bytes().all(is_plain) {
        let message = format!("a name has 1 to {MAX_NAME_BYTES} of these characters: a-z, 0-9, `_` and `-`");
        return Err(cursor.origin.mistake(span, message));
    }
    Ok((kind, name))
}

fn query(cursor: &mut Cursor) -> Result<Opaque<Query>, Mistake> {
    if !cursor.take("AS") {
        return Err(cursor.expected("AS"));
    }
    let query = cursor.parser.parse_query().map_err(|error| cursor.explain(error))?;
    cursor.end().map(|()| Opaque::from(*query))
}

fn view(cursor: &mut Cursor, name: &str, materialized: bool, mistakes: &mut Mistakes) -> Result<View, Mistake> {
    let options = Options::parse(cursor, "WITH", &["history"], mistakes)?;
    let origin = cursor.origin.clone();
    let keeps_history = options.read("history", &origin, mistakes, |history| match history {
        "all" if !materialized => Err("only a materialized view can keep what has expired".into()),
        "all" | "retained" => Ok(history == "all"),
        _ => Err("the choices are 'all' and 'retained'".into()),
    });
    Ok(View {
        name: name.to_owned(),
        origin,
        materialized,
        keeps_history: keeps_history.unwrap_or(true),
        query: query(cursor)?,
    })
}

fn model(cursor: &mut Cursor, name: &str, mistakes: &mut Mistakes) -> Result<Model, Mistake> {
    const OPTIONS: [&str; 6] = ["label", "l2", "learning_rate", "window", "event_time", "label_wait"];
    let options = Options::parse(cursor, "WITH", &OPTIONS, mistakes)?;
    let query = query(cursor)?;
    let origin = cursor.origin.clone();
    let mut number = |option, most: f64| {
        options.read(option, &origin, mistakes, |text| {
            let number = text.parse().ok().filter(|number| (0.0..=most).contains(number));
            number.ok_or(format!("must be a number from 0 to {most}"))
        })
    };
    let missing = || origin.mistake(origin.name, "a model needs WITH (label = '…'), the column that it predicts");
    Ok(Model {
        name: name.to_owned(),
        query,
        l2: number("l2", 1e9).unwrap_or(DEFAULT_L2),
        learning_rate: number("learning_rate", 10.0).unwrap_or(DEFAULT_LEARNING_RATE),
        window: options.read("window", &origin, mistakes, duration),
        event_time: options.get("event_time").map(|(column, _)| column.to_owned()),
        label_wait: options.read("label_wait", &origin, mistakes, |text| match options.get("event_time") {
            Some(_) => duration(text),
            None => Err("needs the option event_time, the column that says how old a row is".into()),
        }),
        label: options.get("label").ok_or_else(missing)?.0.to_owned(),
        origin,
    })
}

fn source(cursor: &mut Cursor, mistakes: &mut Mistakes) -> Result<Source, Mistake> {
    const OPTIONS: &str = "connection every path records stamp polls_into polls_keep timeout table query incrementing timestamp wait topic start_from allow_compacted next_page page_parameter pages on_change follow";
    if !cursor.take("INTO") {
        return Err(cursor.expected("INTO and a stream"));
    }
    let (stream, _) = cursor.name("a stream")?;
    let options = Options::parse(cursor, "WITH", &OPTIONS.split(' ').collect::<Vec<_>>(), mistakes)?;
    cursor.end().map(|()| Source { origin: cursor.origin.clone(), stream, options })
}

fn sink(cursor: &mut Cursor, mistakes: &mut Mistakes) -> Result<Sink, Mistake> {
    const OPTIONS: &str = "connection start_from every topic partitions key format table primary_key path timeout";
    let options = Options::parse(cursor, "WITH", &OPTIONS.split(' ').collect::<Vec<_>>(), mistakes)?;
    Ok(Sink { query: query(cursor)?, origin: cursor.origin.clone(), options })
}

fn alert(cursor: &mut Cursor, mistakes: &mut Mistakes) -> Result<Alert, Mistake> {
    const OPTIONS: [&str; 8] = ["connection", "path", "every", "for", "key", "format", "timeout", "stale_after"];
    Options::parse(cursor, "WITH", &OPTIONS, mistakes)?;
    Ok(Alert { query: query(cursor)?, origin: cursor.origin.clone() })
}

fn table(cursor: &mut Cursor, name: &str, mistakes: &mut Mistakes) -> Result<Table, Mistake> {
    let Declared { columns, primary_keys } = columns::parse(cursor, mistakes)?;
    let options = Options::parse(cursor, "WITH", &["file", "encoding", "time_zone"], mistakes)?;
    cursor.end()?;
    let origin = cursor.origin.clone();
    if let Some((_, span)) = primary_keys.first() {
        return Err(origin.mistake(*span, "a table's rows are its file's; for rows that change, write CREATE STREAM"));
    }
    if let Some(column) = columns.iter().find(|column| column.part != Part::Value) {
        let span = origin.find(&column.name).unwrap_or(origin.name);
        return Err(origin.mistake(span, "a table's rows have no key, headers or place, so only a stream has `from`"));
    }
    let missing = || origin.mistake(origin.name, "a table needs WITH (file = '…'), the file that holds its rows");
    Ok(Table {
        name: name.to_owned(),
        columns,
        file: options.get("file").ok_or_else(missing)?.0.to_owned(),
        encoding: options.get("encoding").map(|(label, _)| label.to_owned()),
        time_zone: options.read("time_zone", &origin, mistakes, time_zone).unwrap_or(Tz::UTC),
        origin,
    })
}

fn stream(cursor: &mut Cursor, name: &str, others: &Definitions, mistakes: &mut Mistakes) -> Result<Stream, Mistake> {
    const OPTIONS: [&str; 18] = [
        "event_time",
        "dedup_key",
        "version",
        "deleted",
        "exclude",
        "time_zone",
        "format",
        "schema",
        "message",
        "envelope",
        "topic",
        "partitions",
        "partition_by",
        "start_from",
        "writable",
        "allow_compacted",
        "subject",
        "retention",
    ];
    let mut declared = columns::parse(cursor, mistakes)?;
    let options = Options::parse(cursor, "WITH", &OPTIONS, mistakes)?;
    cursor.end()?;
    let origin = cursor.origin.clone();

    let primary_key = primary_key::read(&mut declared, &options, &origin, mistakes);
    let mut columns = declared.columns;
    let event_time = options.read("event_time", &origin, mistakes, |name| {
        let index = columns::find(&columns, name)?;
        match &columns[index].kind {
            ColumnType::Timestamp | ColumnType::Date => Ok(index),
            other => Err(format!("`{name}` is {other}, and must be TIMESTAMP or DATE")),
        }
    });
    if let Some(index) = event_time {
        columns[index].required = true;
    }
    let dedup_key = options.read("dedup_key", &origin, mistakes, |names| {
        if options.get("event_time").is_none() && primary_key.is_none() {
            return Err("needs the option event_time, since the two together identify an event".into());
        }
        names.split(',').map(|name| columns::find(&columns, name)).collect()
    });
    let subject = options.read("subject", &origin, mistakes, |name| {
        let index = columns::find(&columns, name)?;
        match &columns[index].kind {
            ColumnType::Text | ColumnType::Int | ColumnType::BigInt | ColumnType::Decimal { scale: 0, .. } => Ok(index),
            other => Err(format!("`{name}` is {other}, and must be TEXT or a whole number")),
        }
    });
    let format = options.read("format", &origin, mistakes, str::parse);
    let envelope = options.read("envelope", &origin, mistakes, |name| match (name, format) {
        ("connect", None | Some(Format::Json)) => Ok(Envelope::Connect),
        ("connect", _) => Err("only JSON has this envelope; Kafka Connect's other formats need none".into()),
        ("debezium", _) if primary_key.is_none() => Err("give the stream the table's PRIMARY KEY".into()),
        ("debezium", None | Some(Format::Json | Format::AvroConfluent)) => Ok(Envelope::Debezium),
        ("debezium", _) => Err("Debezium's events are read in JSON and in Avro".into()),
        _ => Err("the choices are 'connect' and 'debezium'".into()),
    });
    let is_encoded = |column: &&Column| column.format.as_deref() == Some(Column::BASE64);
    if let Some(column) = columns.iter().find(is_encoded).filter(|_| envelope != Some(Envelope::Debezium)) {
        let span = origin.find(&column.name).unwrap_or(origin.name);
        mistakes.0.push(origin.mistake(span, "format = 'base64' goes with envelope = 'debezium'"));
    }
    let proto = proto_file(format, &options, &origin, mistakes);
    let start_from = options.read("start_from", &origin, mistakes, str::parse);
    let writable = options.read("writable", &origin, mistakes, flag);
    let allow_compacted = options.read("allow_compacted", &origin, mistakes, flag).unwrap_or(false);
    let partitions = options.read("partitions", &origin, mistakes, partitions);
    let partition_by = options.read("partition_by", &origin, mistakes, |unit| match unit {
        "hour" => Ok(Granularity::Hour),
        "day" => Ok(Granularity::Day),
        _ => Err("the choices are 'hour' and 'day'".into()),
    });
    let (topic, topic_span) = options.get("topic").unwrap_or((name, origin.name));
    mistakes.note(check_topic(topic).map_err(|message| origin.mistake(topic_span, message)));
    if let Some(other) = others.streams.values().find(|other| other.topic == topic) {
        let message = format!("the stream `{}` already reads the topic `{topic}`; use a view instead", other.name);
        mistakes.0.push(origin.mistake(topic_span, message));
    }
    Ok(Stream {
        name: name.to_owned(),
        event_time,
        dedup_key: dedup_key.unwrap_or_default(),
        primary_key,
        exclude: options.condition("exclude", &origin, mistakes),
        time_zone: options.read("time_zone", &origin, mistakes, time_zone).unwrap_or(Tz::UTC),
        format: format.unwrap_or_default(),
        proto,
        envelope,
        topic: topic.to_owned(),
        start_from,
        writable,
        allow_compacted,
        partitions: partitions.unwrap_or(DEFAULT_PARTITIONS),
        partition_by: partition_by.unwrap_or(Granularity::Hour),
        subject,
        retention: options.read("retention", &origin, mistakes, duration),
        columns,
        origin,
    })
}

fn proto_file(
    format: Option<Format>,
    options: &Options,
    origin: &Origin,
    mistakes: &mut Mistakes,
) -> Option<ProtoFile> {
    let [path, message] = ["schema", "message"].map(|option| {
        options.read(option, origin, mistakes, |text| match format {
            Some(Format::Protobuf) => Ok(text.to_owned()),
            Some(Format::ProtobufConfluent) => Err("the registry has the schema of each record".into()),
            _ => Err("it goes with format = 'protobuf'".into()),
        })
    });
    if path.is_none() && format == Some(Format::Protobuf) {
        let message = "Protobuf needs schema = 'NAME.proto', or else format = 'protobuf-confluent' and a registry";
        mistakes.0.push(origin.mistake(options.get("format")?.1, message));
    }
    Some(ProtoFile { path: path?, message, declared: None })
}

fn time_zone(name: &str) -> Result<Tz, String> {
    name.parse().map_err(|_| format!("`{name}` is not a time zone such as 'Europe/London'"))
}

//! `[connections.NAME]`. They have secrets, so nothing here is `Debug`, and no message repeats an address.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use brackish_infra::links::cassandra::{CassandraSettings, Level, Replication};
use brackish_infra::log::kafka::KafkaSettings;
use brackish_infra::plain_text;
use brackish_infra::registry::RegistrySettings;
use brackish_infra::tls::Tls;
use serde::Deserialize;

use crate::http::Site;
use crate::rights::{Direction, Editors};
use crate::sources::sql::Server;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConnectionSettings {
    url: Option<String>,
    command: Option<Vec<String>>,
    #[serde(default)]
    editors: Editors,
    /// Accepts a host other than loopback without TLS.
    #[serde(default)]
    pub(crate) plain_text: bool,
    pub(crate) username: Option<String>,
    pub(crate) password: Option<String>,
    pub(crate) tls: Option<Tls>,
    pub(crate) headers: Option<BTreeMap<String, String>>,
    pub(crate) query: Option<BTreeMap<String, String>>,
    properties: Option<BTreeMap<String, String>>,
    replication_factor: Option<u16>,
    schema_registry: Option<RegistrySettings>,
    local_datacenter: Option<String>,
    replication: Option<Replication>,
    consistency: Option<Level>,
    options: Option<BTreeMap<String, String>>,
}

pub(crate) enum Connection {
    Http(Box<Site>),
    Sql(Server),
    Kafka(KafkaSettings, Option<RegistrySettings>),
    Cassandra(CassandraSettings),
    Files(Folder),
    /// It runs in the project's folder.
    Command(Vec<String>, PathBuf),
}

#[derive(Clone)]
pub(crate) enum Folder {
    Local(PathBuf),
    S3(String, BTreeMap<String, String>),
}

/// What anyone with an account may know of a connection.
pub struct Offer {
    pub name: String,
    pub kind: &'static str,
    /// `None` if no source can use it.
    pub source_options: Option<&'static [&'static str]>,
    pub sink_options: Option<&'static [&'static str]>,
    pub editors_read: bool,
    pub editors_write: bool,
}

#[derive(Clone, Default)]
pub struct Connections(pub(crate) Arc<BTreeMap<String, Connection>>, Arc<Vec<Offer>>);

impl Connections {
    /// Files that they name are found from the project's `folder`.
    pub fn new(settings: &BTreeMap<String, ConnectionSettings>, folder: &Path) -> Result<Self> {
        let (mut connections, mut offers) = (BTreeMap::new(), Vec::new());
        for (name, settings) in settings {
            let connection = settings.clone().read(folder).with_context(|| format!("connections.{name}"))?;
            offers.push(connection.offer(name, settings));
            connections.insert(name.clone(), connection);
        }
        Ok(Self(Arc::new(connections), Arc::new(offers)))
    }

    pub fn offers(&self) -> &[Offer] {
        &self.1
    }
}

impl Connection {
    fn offer(&self, name: &str, settings: &ConnectionSettings) -> Offer {
        let is_postgres = settings.url.as_ref().is_some_and(|url| url.starts_with("postgres"));
        let (kind, source, sink): (_, &[&str], &[&str]) = match self {
            Self::Http(_) => (
                "http",
                &[
                    "path",
                    "every",
                    "timeout",
                    "records",
                    "next_page",
                    "page_parameter",
                    "pages",
                    "stamp",
                    "polls_into",
                    "polls_keep",
                ],
                &["path", "timeout", "start_from"],
            ),
            Self::Sql(_) => (
                if is_postgres { "postgres" } else { "mysql" },
                &["table", "query", "incrementing", "timestamp", "every", "wait", "timeout", "on_change"],
                &[],
            ),
            Self::Kafka(..) => (
                "kafka",
                &["topic", "start_from", "allow_compacted"],
                &["topic", "key", "format", "partitions", "start_from", "every"],
            ),
            Self::Cassandra(_) => ("cassandra", &[], &["table", "primary_key", "start_from", "every"]),
            Self::Files(_) => ("files", &[], &["path", "every", "start_from"]),
            Self::Command(..) => ("command", &["every"], &[]),
        };
        let [source_options, sink_options] = [source, sink].map(|options| (!options.is_empty()).then_some(options));
        let editors_read = settings.editors.may(Direction::Read);
        let editors_write = settings.editors.may(Direction::Write);
        Offer { name: name.to_owned(), kind, source_options, sink_options, editors_read, editors_write }
    }
}

impl ConnectionSettings {
    /// A key that this kind ignores would look as if it had been heeded.
    fn takes(&self, keys: &[&str]) -> Result<()> {
        let given = [
            ("username", self.username.is_some()),
            ("password", self.password.is_some()),
            ("tls", self.tls.is_some()),
            ("plain_text", self.plain_text),
            ("headers", self.headers.is_some()),
            ("query", self.query.is_some()),
            ("properties", self.properties.is_some()),
            ("replication_factor", self.replication_factor.is_some()),
            ("schema_registry", self.schema_registry.is_some()),
            ("local_datacenter", self.local_datacenter.is_some()),
            ("replication", self.replication.is_some()),
            ("consistency", self.consistency.is_some()),
            ("options", self.options.is_some()),
        ];
        let other = given.into_iter().find(|(key, is_given)| *is_given && !keys.contains(key));
        other.map_or(Ok(()), |(key, _)| bail!("this kind of connection has no `{key}`"))
    }

    fn read(mut self, folder: &Path) -> Result<Connection> {
        self.tls = self.tls.map(|tls| tls.within(folder));
        let url = match (self.url.clone(), self.command.clone()) {
            (Some(url), None) => url,
            (None, Some(command)) if !command.is_empty() => {
                return self.takes(&[]).map(|()| Connection::Command(command, folder.to_owned()));
            }
            _ => bail!("it needs either a `url`, or a `command` such as [\"python3\", \"feed.py\"]"),
        };
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        Ok(match scheme {
            "http" | "https" => {
                self.takes(&["username", "password", "tls", "plain_text", "headers", "query"])?;
                plain_text::check_url(&url, self.plain_text)?;
                Connection::Http(Box::new(Site::new(&url, &self)?))
            }
            "mysql" | "mariadb" | "postgres" | "postgresql" => {
                self.takes(&["username", "password", "tls", "plain_text"])?;
                Connection::Sql(Server::new(scheme, rest, &self)?)
            }
            "kafka" => {
                self.takes(&["properties", "replication_factor", "schema_registry"])?;
                let brokers = rest.trim_end_matches('/');
                ensure!(!brokers.contains(['@', '/']), "expected kafka://host:port; credentials go in `properties`");
                let settings = KafkaSettings {
                    bootstrap_servers: brokers.to_owned(),
                    group_id_prefix: "brackish".into(),
                    replication_factor: self.replication_factor,
                    properties: self.properties.unwrap_or_default(),
                };
                plain_text::check_kafka(&settings)?;
                self.schema_registry.iter().try_for_each(plain_text::check_registry)?;
                Connection::Kafka(settings, self.schema_registry)
            }
            "cassandra" => {
                self.takes(&[
                    "username",
                    "password",
                    "tls",
                    "plain_text",
                    "local_datacenter",
                    "replication",
                    "consistency",
                ])?;
                let parts = rest.split_once('/').filter(|_| !rest.contains('@'));
                let (nodes, keyspace) = parts.context("expected cassandra://host:port/keyspace")?;
                let settings = CassandraSettings {
                    contact_points: nodes.split(',').map(str::to_owned).collect(),
                    local_datacenter: self.local_datacenter,
                    keyspace: keyspace.to_owned(),
                    replication: self.replication,
                    write_consistency: self.consistency.unwrap_or_default(),
                    read_consistency: self.consistency.unwrap_or_default(),
                    username: self.username,
                    password: self.password,
                    tls: self.tls,
                    plain_text: self.plain_text,
                };
                plain_text::check_cassandra(&settings)?;
                settings.check().map(|()| Connection::Cassandra(settings))?
            }
            "file" => self.takes(&[]).map(|()| Connection::Files(Folder::Local(folder.join(rest))))?,
            "s3" => {
                self.takes(&["options"])?;
                Connection::Files(Folder::S3(url.trim_end_matches('/').to_owned(), self.options.unwrap_or_default()))
            }
            _ => bail!("a `url` starts with http, https, mysql, mariadb, postgres, kafka, cassandra, file or s3"),
        })
    }
}

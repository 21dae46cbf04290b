//! `[connections.NAME]`. They have secrets, so nothing here is `Debug`, and no message repeats an address.

pub mod database;
pub mod http;
pub mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brackish_error::{Code, Context, OrCode, Result, bail, ensure};
use brackish_runtime::plain_text;
use brackish_stores::links::cassandra::CassandraSettings;
use brackish_stores::log::kafka::KafkaSettings;
use brackish_stores::registry::RegistrySettings;
use brackish_stores::storage::Storage;

use database::Server;
use http::HttpServer;
use settings::{ConnectionSettings, Direction};

pub(crate) enum Connection {
    Http(Box<HttpServer>),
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

impl Folder {
    pub fn open(&self) -> Result<Storage> {
        match self {
            Self::S3(url, options) => Storage::bucket(url, options),
            Self::Local(folder) => {
                std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
                Storage::local(folder)
            }
        }
    }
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
pub struct Connections {
    by_name: Arc<BTreeMap<String, Connection>>,
    settings: Arc<BTreeMap<String, ConnectionSettings>>,
    offers: Arc<Vec<Offer>>,
}

impl Connections {
    /// Files that they name are found from the project's `folder`.
    pub fn new(settings: &BTreeMap<String, ConnectionSettings>, folder: &Path) -> Result<Self> {
        let mut connections = BTreeMap::new();
        let mut offers = Vec::new();
        let all = Arc::new(settings.clone());
        for (name, settings) in settings {
            let connection =
                settings.clone().read(folder).with_context(|| format!("connections.{name}")).or_code(Code::Invalid)?;
            offers.push(connection.offer(name, settings));
            connections.insert(name.clone(), connection);
        }
        Ok(Self { by_name: Arc::new(connections), settings: all, offers: Arc::new(offers) })
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Connection> {
        self.by_name.get(name)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, &Connection)> {
        self.by_name.iter().map(|(name, connection)| (name.as_str(), connection))
    }

    /// What they were made from.
    pub fn settings(&self) -> &BTreeMap<String, ConnectionSettings> {
        &self.settings
    }

    pub fn offers(&self) -> &[Offer] {
        &self.offers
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
                &["path", "timeout", "start_from", "every"],
            ),
            Self::Sql(_) => (
                if is_postgres { "postgres" } else { "mysql" },
                &["table", "follow", "query", "incrementing", "timestamp", "every", "wait", "timeout", "on_change"],
                &["table", "primary_key", "start_from", "every"],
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
    fn read(mut self, folder: &Path) -> Result<Connection> {
        self.tls = self.tls.map(|tls| tls.within(folder));
        let url = match (self.url.clone(), self.command.clone()) {
            (Some(url), None) => url,
            (None, Some(command)) if !command.is_empty() => {
                return self.takes(&[]).map(|()| Connection::Command(command, folder.to_owned()));
            }
            _ => bail!(Invalid, "it needs either a `url`, or a `command` such as [\"python3\", \"feed.py\"]"),
        };
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        Ok(match scheme {
            "http" | "https" => {
                self.takes(&["username", "password", "tls", "plain_text", "headers", "query"])?;
                plain_text::check_url(&url, self.plain_text)?;
                Connection::Http(Box::new(HttpServer::new(&url, &self)?))
            }
            "mysql" | "mariadb" | "postgres" | "postgresql" => {
                self.takes(&["username", "password", "tls", "plain_text"])?;
                Connection::Sql(Server::new(scheme, rest, &self)?)
            }
            "kafka" => {
                self.takes(&["properties", "replication_factor", "schema_registry"])?;
                let brokers = rest.trim_end_matches('/');
                ensure!(
                    !brokers.contains(['@', '/']),
                    Invalid,
                    "expected kafka://host:port; credentials go in `properties`"
                );
                let settings = KafkaSettings {
                    bootstrap_servers: brokers.to_owned(),
                    group_id_prefix: "brackish".into(),
                    replication_factor: self.replication_factor,
                    properties: self.properties.unwrap_or_default(),
                };
                settings.check_encrypted()?;
                self.schema_registry.iter().try_for_each(RegistrySettings::check_encrypted)?;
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
                settings.check_encrypted()?;
                settings.check().map(|()| Connection::Cassandra(settings))?
            }
            "file" => self.takes(&[]).map(|()| Connection::Files(Folder::Local(folder.join(rest))))?,
            "s3" => {
                self.takes(&["options"])?;
                Connection::Files(Folder::S3(url.trim_end_matches('/').to_owned(), self.options.unwrap_or_default()))
            }
            _ => bail!(
                Invalid,
                "a `url` starts with http, https, mysql, mariadb, postgres, kafka, cassandra, file or s3"
            ),
        })
    }
}

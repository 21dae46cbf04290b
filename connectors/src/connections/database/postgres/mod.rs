//! PostgreSQL, which writes each row as JSON itself.
//!
//! A pooler such as PgBouncer lends the server's session to others between transactions. So no setting outlasts a
//! transaction, and no statement has a name.

mod replication;

use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Context, Error, Result, bail, ensure, err};
use brackish_runtime::plain_text::is_loopback;
use brackish_runtime::tls::Tls;
use brackish_schemas::Time;
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

pub use replication::Replication;

use super::{ALIAS, Database, Listing, Marks, Row, Transaction};
use crate::connections::settings::ConnectionSettings;

/// Every transaction locks its own virtual id from its start, when its `now()` is fixed, and any account can see that.
/// Only some accounts see `xact_start`. Vacuum has no user, and the two named programs only read.
const OPEN_TRANSACTIONS: &str = "
    SELECT held.virtualxid, activity.backend_xid::text, 'process ' || activity.pid,
        extract(epoch FROM clock_timestamp() - coalesce(activity.xact_start, pg_postmaster_start_time()))::float8
    FROM pg_locks held JOIN pg_stat_activity activity ON activity.pid = held.pid
    WHERE held.locktype = 'virtualxid' AND held.mode = 'ExclusiveLock' AND activity.datname = current_database()
        AND activity.usesysid IS NOT NULL AND activity.pid <> pg_backend_pid()
        AND (activity.application_name NOT IN ('brackish', 'pg_dump') OR activity.backend_xid IS NOT NULL)
    UNION ALL
    SELECT NULL, transaction::text, 'prepared, ' || transaction::text,
        extract(epoch FROM clock_timestamp() - least(prepared, pg_postmaster_start_time()))::float8
    FROM pg_prepared_xacts WHERE database = current_database()";

#[derive(Clone, PartialEq)]
pub struct Server {
    config: Config,
    tls: Option<Tls>,
}

pub struct Session {
    pub client: Client,
    _connection: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

/// The address without its `sslmode`, of whose values the library knows only some, and that value.
fn split_ssl_mode(address: &str) -> Result<(String, Option<&str>)> {
    // A password may have a question mark.
    let host = address.find('@').unwrap_or(0);
    let Some(mark) = address[host..].find('?').map(|mark| host + mark) else { return Ok((address.to_owned(), None)) };
    let mut mode = None;
    let mut kept = Vec::new();
    for pair in address[mark + 1..].split('&') {
        match pair.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some((key @ ("sslrootcert" | "sslcert" | "sslkey"), _)) => {
                bail!(
                    Invalid,
                    "in place of `{key}`, give it `tls` with a `ca_file`, or a `certificate_file` and a `key_file`"
                )
            }
            _ => kept.push(pair),
        }
    }
    Ok((format!("{}?{}", &address[..mark], kept.join("&")), mode))
}

/// Whoever is on the network could answer that the server has no TLS, so `prefer` falls back only where `allows_plain`.
fn ssl_mode(named: Option<&str>, has_tls: bool, allows_plain: bool) -> Result<SslMode> {
    let may_be_plain = allows_plain && !has_tls;
    Ok(match named {
        Some("disable") => {
            ensure!(!has_tls, Invalid, "it has both `tls` and `sslmode=disable`; remove one");
            SslMode::Disable
        }
        None if may_be_plain => SslMode::Disable,
        Some("allow" | "prefer") if may_be_plain => SslMode::Prefer,
        None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => bail!(Invalid, "`sslmode` is disable, allow, prefer, require, verify-ca or verify-full"),
    })
}

fn is_local(config: &Config) -> bool {
    match config.get_hostaddrs() {
        [] => config.get_hosts().iter().all(|host| !matches!(host, Host::Tcp(name) if !is_loopback(name))),
        addresses => addresses.iter().all(|address| address.is_loopback()),
    }
}

fn explain(error: tokio_postgres::Error) -> Error {
    // The library does not tell its errors' kinds in any other way.
    if !error.to_string().contains("TLS") {
        return error.into();
    }
    Error::from(error).context(
        "TLS failed; name the server's authority in `tls = { ca_file = \"…\" }`, or ask for plain text with \
         `plain_text = true`",
    )
}

impl Server {
    pub fn new(address: &str, settings: &ConnectionSettings) -> Result<Self> {
        let (address, named_mode) = split_ssl_mode(address)?;
        let config = format!("postgres://{address}").parse::<Config>();
        let mut config =
            config.map_err(|_| err!(Invalid, "expected a url such as postgres://user:password@host:5432/database"))?;
        if let Some(username) = &settings.username {
            config.user(username);
        }
        if let Some(password) = &settings.password {
            config.password(password);
        }
        let mode = ssl_mode(named_mode, settings.tls.is_some(), settings.plain_text || is_local(&config))?;
        config.ssl_mode(mode);
        let tls = (mode != SslMode::Disable).then(|| settings.tls.clone().unwrap_or_default());
        Ok(Self { config, tls })
    }

    pub async fn connect(&self) -> Result<Session> {
        let (client, connection) = match &self.tls {
            Some(tls) => {
                let connecting = self.config.connect(MakeRustlsConnect::new(tls.client()?));
                let (client, connection) = connecting.await.map_err(explain)?;
                (client, tokio::spawn(connection))
            }
            None => self.config.connect(NoTls).await.map(|(client, connection)| (client, tokio::spawn(connection)))?,
        };
        Ok(Session { client, _connection: AbortOnDropHandle::new(connection) })
    }
}

impl Session {
    async fn list(&self) -> Result<Listing, tokio_postgres::Error> {
        if self.client.query_typed_one("SELECT pg_is_in_recovery()", &[]).await?.try_get::<_, bool>(0)? {
            return Ok(Listing::Unavailable("it is a standby".into()));
        }
        let mut open = Vec::new();
        for row in self.client.query_typed(OPEN_TRANSACTIONS, &[]).await? {
            let ids: [Option<String>; 2] = [row.try_get(0)?, row.try_get(1)?];
            let age = Duration::try_from_secs_f64(row.try_get(3)?).unwrap_or_default();
            open.push(Transaction { ids: ids.into_iter().flatten().collect(), label: row.try_get(2)?, age });
        }
        Ok(Listing::Open(open))
    }
}

#[async_trait]
impl Database for Session {
    async fn clock(&mut self) -> Result<Time> {
        let row = self.client.query_typed_one("SELECT (extract(epoch FROM now()) * 1000000)::int8", &[]).await?;
        Ok(Time(row.try_get(0)?))
    }

    async fn open_transactions(&mut self) -> Result<Listing> {
        self.list().await.or_else(|error| match error.as_db_error() {
            // Codes of these classes say that the account may not see the list, or that there is none.
            Some(refusal) if ["42", "0A"].iter().any(|class| refusal.code().code().starts_with(class)) => {
                Ok(Listing::Unavailable(format!("it answers {:?}", refusal.message())))
            }
            _ => Err(error.into()),
        })
    }

    async fn begin(&mut self, timeout: Duration) -> Result<()> {
        let millis = timeout.as_millis().min(i32::MAX as u128);
        // Compiling a condition with many gaps would take longer than running it.
        let statements = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL statement_timeout = {millis}; \
             SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL application_name = 'brackish'; \
             SELECT set_config(name, 'off', true) FROM (VALUES ('jit')) AS setting (name) \
             WHERE current_setting(name, true) IS NOT NULL"
        );
        Ok(self.client.batch_execute(&statements).await?)
    }

    async fn has_zone(&mut self, column: &str, from: &str) -> Result<bool> {
        let row = self.client.query_typed_one(&format!("SELECT (SELECT {column} {from} LIMIT 0)"), &[]).await?;
        Ok(*row.columns().first().context("the server sent no column")?.type_() == Type::TIMESTAMPTZ)
    }

    async fn rows(&mut self, marks: &Marks, rest: &str) -> Result<BoxStream<'_, Result<Row>>> {
        let Marks { number, time, is_future, is_old } = marks;
        let query =
            format!("SELECT row_to_json({ALIAS}.*)::text, {number}::text, {time}::text, {is_future}, {is_old} {rest}");
        let rows = self.client.query_typed_raw(&query, Vec::<(i32, Type)>::new()).await?.map(|row| {
            let row = row?;
            Ok(Row {
                json: row.try_get::<_, &str>(0)?.into(),
                number: row.try_get(1)?,
                time: row.try_get(2)?,
                is_future: row.try_get(3)?,
                is_old: row.try_get(4)?,
            })
        });
        Ok(rows.boxed())
    }

    /// A rollback also undoes any setting that the user's query made.
    async fn end(&mut self) -> Result<()> {
        Ok(self.client.batch_execute("ROLLBACK").await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_disable_gives_plain_text_off_loopback() {
        for named in [None, Some("allow"), Some("prefer"), Some("require"), Some("verify-ca"), Some("verify-full")] {
            assert_eq!(ssl_mode(named, false, false).unwrap(), SslMode::Require);
        }
        assert_eq!(ssl_mode(Some("disable"), false, false).unwrap(), SslMode::Disable);
        assert_eq!(ssl_mode(Some("prefer"), false, true).unwrap(), SslMode::Prefer);
        assert!(ssl_mode(Some("disable"), true, true).is_err());
    }

    #[test]
    fn a_connection_is_local_only_if_every_address_is() {
        let local = |address: &str| is_local(&format!("postgres://{address}").parse().unwrap());
        assert!(local("localhost,[::1]:5433/shop") && local("%2Frun%2Fpostgresql/shop"));
        assert!(!local("localhost,db/shop") && !local("localhost/shop?hostaddr=192.0.2.1"));
    }

    #[test]
    fn the_mode_is_not_taken_from_a_password() {
        let (address, mode) = split_ssl_mode("ada:?sslmode=disable&@db/shop?sslmode=verify-full&port=1").unwrap();
        assert_eq!((address.as_str(), mode), ("ada:?sslmode=disable&@db/shop?port=1", Some("verify-full")));
    }
}

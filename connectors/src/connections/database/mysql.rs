//! MySQL and MariaDB. Rows come in the binary protocol, which keeps zero dates and takes one statement only.

use std::io::Write;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use brackish_error::{Code, Context, Error, Result, ensure, err};
use brackish_runtime::plain_text::is_loopback;
use brackish_schemas::{Time, bytes_as_text};
use brackish_stores::storage::nonce;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mysql_async::consts::ColumnType;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, Opts, OptsBuilder, SslOpts, Value};

use super::{ALIAS, Database, Listing, Marks, Row, Transaction};
use crate::connections::settings::ConnectionSettings;

/// The protocol's limit. A row that is too large for the log must still be read, to be set aside.
const MAX_PACKET_BYTES: usize = 1 << 30;
/// InnoDB renews its list of transactions only once nobody has read it for 100 ms.
const LIST_EVERY: Duration = Duration::from_millis(250);

pub struct Session {
    pub connection: Conn,
    timeout: Duration,
    listed: Option<Instant>,
    /// Why the last list was refused.
    refusal: Option<String>,
}

pub fn options(address: &str, settings: &ConnectionSettings) -> Result<Opts> {
    let parse = |address: &str| {
        let url = Opts::from_url(&format!("mysql://{address}"));
        url.map_err(|_| err!(Invalid, "expected a url such as mysql://user:password@host:3306/database"))
    };
    let mut url = parse(address)?;
    let query = address.split_once('?').map(|(_, query)| query);
    let asks_for_plain_text = query.is_some_and(|query| query.split('&').any(|pair| pair == "require_ssl=false"));
    ensure!(
        !asks_for_plain_text || settings.tls.is_none(),
        Invalid,
        "it has both `tls` and `require_ssl=false`; remove one"
    );
    let is_local = url.socket().is_some() || is_loopback(url.ip_or_hostname());
    if !is_local && !asks_for_plain_text && !settings.plain_text {
        url = parse(&format!("{address}{}require_ssl=true", if query.is_some() { '&' } else { '?' }))?;
    }
    let tls = settings.tls.clone().map(|tls| {
        let identity =
            tls.certificate_file.zip(tls.key_file).map(|(chain, key)| ClientIdentity::new(chain.into(), key.into()));
        let options =
            SslOpts::default().with_disable_built_in_roots(tls.ca_file.is_some()).with_client_identity(identity);
        options.with_root_certs(tls.ca_file.into_iter().map(Into::into).collect())
    });
    let options = OptsBuilder::from_opts(url.clone())
        .user(settings.username.as_deref().or(url.user()))
        .pass(settings.password.as_deref().or(url.pass()))
        .ssl_opts(tls.or(url.ssl_opts().cloned()))
        // It would otherwise leave the address for a socket that the server names.
        .prefer_socket(false)
        .stmt_cache_size(2)
        .max_allowed_packet(Some(MAX_PACKET_BYTES))
        // MySQL has no settings that end with a transaction. Its proxies keep these for each client.
        .init(vec!["SET NAMES utf8mb4", "SET time_zone = '+00:00', autocommit = 1"]);
    Ok(options.into())
}

pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The library's errors repeat their cause at each level.
pub fn plain(error: mysql_async::Error) -> Error {
    Error::new(Code::Transient, Error::from(error).root_cause())
}

pub async fn connect(options: &Opts) -> Result<Session> {
    let connection = Conn::new(options.clone()).await.map_err(|error| {
        let is_about_tls = match &error {
            mysql_async::Error::Driver(error) => matches!(error, DriverError::NoClientSslFlagFromServer),
            mysql_async::Error::Io(error) => options.ssl_opts().is_some() && error.to_string().contains("certificate"),
            _ => false,
        };
        let advice = "TLS failed; name the server's authority in `tls = { ca_file = \"…\" }`, or ask for plain text \
                      with `plain_text = true`";
        if is_about_tls { plain(error).context(advice) } else { plain(error) }
    })?;
    Ok(Session { connection, timeout: Duration::ZERO, listed: None, refusal: None })
}

impl Session {
    /// Each kind of server takes the other's way of limiting a statement for a comment.
    fn select(&self, rest: &str) -> String {
        let seconds = self.timeout.as_secs_f64();
        let millis = self.timeout.as_millis();
        format!(
            "/*M! SET STATEMENT max_statement_time = {seconds} FOR */ SELECT /*+ MAX_EXECUTION_TIME({millis}) */ {rest}"
        )
    }

    /// A statement fixes its own `NOW()` and takes a lock as it starts, so a transaction with no lock hides no row.
    async fn list(&mut self) -> mysql_async::Result<Listing> {
        let is_read_only: Option<String> = self.connection.query_first("SELECT @@read_only").await?;
        if !matches!(is_read_only.as_deref(), Some("0" | "OFF")) {
            return Ok(Listing::Unavailable("it is a read-only replica".into()));
        }
        // A list that has this very statement is of this moment. The day covers any zone that `trx_started` is in.
        let query = format!(
            "SELECT trx_query LIKE '%{}%' IS TRUE, trx_lock_structs + trx_rows_modified > 0, trx_mysql_thread_id, \
             CONCAT(trx_mysql_thread_id, ' ', trx_started), IF(trx_rows_modified > 0, CONCAT(trx_id), NULL), \
             GREATEST(0, TIMESTAMPDIFF(SECOND, trx_started, NOW()) + 86400) FROM information_schema.INNODB_TRX",
            nonce()
        );
        self.connection.query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await?;
        let rows =
            self.connection.query::<(bool, bool, u64, Option<String>, Option<String>, Option<u64>), _>(query).await;
        self.connection.query_drop("ROLLBACK").await?;
        let mut is_fresh = false;
        let mut open = Vec::new();
        for (is_this, has_locks, thread, start, id, age) in rows? {
            is_fresh |= is_this;
            if has_locks {
                let ids = start.into_iter().chain(id).collect();
                let age = Duration::from_secs(age.unwrap_or_default());
                open.push(Transaction { ids, label: format!("connection {thread}"), age });
            }
        }
        Ok(if is_fresh { Listing::Open(open) } else { Listing::Stale })
    }
}

#[async_trait]
impl Database for Session {
    async fn clock(&mut self) -> Result<Time> {
        let query = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))";
        let micros: Option<i64> = self.connection.query_first(query).await.map_err(plain)?;
        micros.map(Time).context("the server did not tell the time")
    }

    async fn open_transactions(&mut self) -> Result<Listing> {
        if self.listed.is_some_and(|listed| listed.elapsed() < LIST_EVERY) {
            return Ok(self.refusal.clone().map_or(Listing::Stale, Listing::Unavailable));
        }
        let listing = match self.list().await {
            Ok(listing) => listing,
            // Codes of this class say that the account may not see the list, or that there is none.
            Err(mysql_async::Error::Server(error)) if error.state.starts_with("42") => {
                Listing::Unavailable(format!("it answers {:?}", error.message))
            }
            Err(error) => return Err(plain(error)),
        };
        self.listed = Some(Instant::now());
        self.refusal = if let Listing::Unavailable(reason) = &listing { Some(reason.clone()) } else { None };
        Ok(listing)
    }

    async fn begin(&mut self, timeout: Duration) -> Result<()> {
        self.timeout = timeout;
        self.connection.query_drop("START TRANSACTION READ ONLY").await.map_err(plain)
    }

    async fn has_zone(&mut self, column: &str, from: &str) -> Result<bool> {
        let query = self.select(&format!("{column} {from} LIMIT 0"));
        let result = self.connection.exec_iter(query, ()).await.map_err(plain)?;
        let kind = result.columns_ref().first().map(|column| column.column_type());
        result.drop_result().await.map_err(plain)?;
        Ok(kind == Some(ColumnType::MYSQL_TYPE_TIMESTAMP))
    }

    async fn rows(&mut self, marks: &Marks, rest: &str) -> Result<BoxStream<'_, Result<Row>>> {
        let Marks { number, time, is_future, is_old } = marks;
        let query = self
            .select(&format!("{ALIAS}.*, CAST({number} AS CHAR), CAST({time} AS CHAR), {is_future}, {is_old} {rest}"));
        let rows = self.connection.exec_stream::<mysql_async::Row, _, _>(query, ()).await.map_err(plain)?;
        Ok(rows.map_err(plain).map(|row| convert(row?)).boxed())
    }

    async fn end(&mut self) -> Result<()> {
        self.connection.query_drop("ROLLBACK").await.map_err(plain)
    }
}

fn convert(row: mysql_async::Row) -> Result<Row> {
    let columns = row.columns();
    let mut values = row.unwrap_raw();
    let [is_old, is_future] = [(); 2].map(|()| values.pop().flatten() == Some(Value::Int(1)));
    let [time, number] = [(); 2].map(|()| match values.pop().flatten() {
        Some(Value::Bytes(text)) => String::from_utf8(text).ok(),
        _ => None,
    });
    let mut json = vec![b'{'];
    for (column, value) in columns.iter().zip(values) {
        json.extend((json.len() > 1).then_some(b','));
        serde_json::to_writer(&mut json, &column.name_str())?;
        json.push(b':');
        write_value(&mut json, value.unwrap_or(Value::NULL), column.column_type())?;
    }
    json.push(b'}');
    Ok(Row { json, number, time, is_future, is_old })
}

pub fn write_value(json: &mut Vec<u8>, value: Value, kind: ColumnType) -> Result<()> {
    match value {
        Value::NULL => json.extend(b"null"),
        Value::Int(number) => serde_json::to_writer(json, &number)?,
        Value::UInt(number) => serde_json::to_writer(json, &number)?,
        Value::Float(number) => serde_json::to_writer(json, &number)?,
        Value::Double(number) => serde_json::to_writer(json, &number)?,
        Value::Bytes(bits) if kind == ColumnType::MYSQL_TYPE_BIT => {
            serde_json::to_writer(json, &bits.iter().fold(0_u64, |number, byte| number << 8 | u64::from(*byte)))?;
        }
        // Decimals too, which keep every digit as text.
        Value::Bytes(bytes) => serde_json::to_writer(json, &bytes_as_text(&bytes))?,
        Value::Date(year, month, day, ..) if kind == ColumnType::MYSQL_TYPE_DATE => {
            write!(json, "\"{year:04}-{month:02}-{day:02}\"")?;
        }
        Value::Date(year, month, day, hour, minute, second, micros) => {
            // A TIMESTAMP is an instant. A DATETIME has no zone, and is read in the stream's.
            let zone = if kind == ColumnType::MYSQL_TYPE_TIMESTAMP { "Z" } else { "" };
            write!(
                json,
                "\"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{}{zone}\"",
                fraction(micros)
            )?;
        }
        Value::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let sign = if is_negative { "-" } else { "" };
            let hours = 24 * days + u32::from(hours);
            write!(json, "\"{sign}{hours:02}:{minutes:02}:{seconds:02}{}\"", fraction(micros))?;
        }
    }
    Ok(())
}

fn fraction(micros: u32) -> String {
    if micros == 0 { String::new() } else { format!(".{micros:06}") }
}

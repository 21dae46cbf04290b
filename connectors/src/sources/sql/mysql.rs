//! MySQL and MariaDB. Rows come in the binary protocol, which keeps zero dates and takes one statement only.

use std::io::Write;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use brackish_schemas::bytes_as_text;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mysql_async::consts::ColumnType;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, Opts, OptsBuilder, SslOpts, Value};

use super::{ALIAS, Database, Row};
use crate::connection::ConnectionSettings;

pub fn options(address: &str, settings: &ConnectionSettings) -> Result<Opts> {
    let url = Opts::from_url(&format!("mysql://{address}"));
    let url = url.map_err(|_| anyhow!("expected a url such as mysql://user:password@host:3306/database"))?;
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
        .init(vec![
            "SET NAMES utf8mb4",
            "SET time_zone = '+00:00', autocommit = 1",
            "SET SESSION TRANSACTION READ ONLY",
        ]);
    Ok(options.into())
}

/// The library's errors repeat their cause at each level.
fn plain(error: mysql_async::Error) -> anyhow::Error {
    anyhow!("{}", anyhow::Error::from(error).root_cause())
}

pub async fn connect(options: &Opts) -> Result<Conn> {
    Conn::new(options.clone()).await.map_err(plain)
}

#[async_trait]
impl Database for Conn {
    async fn rows(&mut self, [number, time, is_future]: [String; 3], rest: &str) -> Result<BoxStream<'_, Result<Row>>> {
        let query = format!("SELECT {ALIAS}.*, CAST({number} AS CHAR), CAST({time} AS CHAR), {is_future} {rest}");
        let rows = self.exec_stream::<mysql_async::Row, _, _>(query, ()).await.map_err(plain)?;
        Ok(rows.map_err(plain).map(|row| convert(row?)).boxed())
    }
}

fn convert(row: mysql_async::Row) -> Result<Row> {
    let (columns, mut values) = (row.columns(), row.unwrap_raw());
    let is_future = values.pop().flatten() == Some(Value::Int(1));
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
    Ok(Row { json, number, time, is_future })
}

fn write_value(json: &mut Vec<u8>, value: Value, kind: ColumnType) -> Result<()> {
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
            let (sign, hours) = (if is_negative { "-" } else { "" }, 24 * days + u32::from(hours));
            write!(json, "\"{sign}{hours:02}:{minutes:02}:{seconds:02}{}\"", fraction(micros))?;
        }
    }
    Ok(())
}

fn fraction(micros: u32) -> String {
    if micros == 0 { String::new() } else { format!(".{micros:06}") }
}

//! PostgreSQL, which writes each row as JSON itself.

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use brackish_infra::tls::Tls;
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::{ALIAS, Database, Row};
use crate::connection::ConnectionSettings;

#[derive(Clone)]
pub struct Server {
    config: Config,
    tls: Option<Tls>,
}

pub struct Session {
    client: Client,
    _connection: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

impl Server {
    pub fn new(address: &str, settings: &ConnectionSettings) -> Result<Self> {
        let config = format!("postgres://{address}").parse::<Config>();
        let mut config =
            config.map_err(|_| anyhow!("expected a url such as postgres://user:password@host:5432/database"))?;
        if let Some(username) = &settings.username {
            config.user(username);
        }
        if let Some(password) = &settings.password {
            config.password(password);
        }
        let tls = settings.tls.clone().or((config.get_ssl_mode() == SslMode::Require).then(Tls::default));
        config.application_name("brackish").ssl_mode(if tls.is_some() { SslMode::Require } else { SslMode::Disable });
        Ok(Self { config, tls })
    }

    pub async fn connect(&self) -> Result<Session> {
        let (client, connection) = match &self.tls {
            Some(tls) => {
                let (client, connection) = self.config.connect(MakeRustlsConnect::new(tls.client()?)).await?;
                (client, tokio::spawn(connection))
            }
            None => self.config.connect(NoTls).await.map(|(client, connection)| (client, tokio::spawn(connection)))?,
        };
        let settings = "SET default_transaction_read_only = on; SET TimeZone = 'UTC'; SET DateStyle = 'ISO'";
        let session = Session { client, _connection: AbortOnDropHandle::new(connection) };
        session.client.batch_execute(settings).await?;
        Ok(session)
    }
}

#[async_trait]
impl Database for Session {
    async fn rows(&mut self, [number, time, is_future]: [String; 3], rest: &str) -> Result<BoxStream<'_, Result<Row>>> {
        let query = format!("SELECT row_to_json({ALIAS}.*)::text, {number}::text, {time}::text, {is_future} {rest}");
        let rows = self.client.query_raw(&query, [0_i32; 0]).await?.map(|row| {
            let row = row?;
            let json = row.try_get::<_, &str>(0)?.into();
            Ok(Row { json, number: row.try_get(1)?, time: row.try_get(2)?, is_future: row.try_get(3)? })
        });
        Ok(rows.boxed())
    }
}

//! A connection in PostgreSQL's replication mode, which `tokio-postgres` lacks. The crates that have it bring a TLS
//! set-up of their own, and so would not heed the connection's `tls`.

use std::time::Duration;

use brackish_error::{Code, Context, Error, Result, bail, ensure, err};
use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::config::{self, Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_rustls::TlsConnector;

use super::Server;

const DEFAULT_PORT: u16 = 5432;
/// Making a slot may take any time, so only the system can tell that the server has gone meanwhile.
const QUIET_TIME: Duration = Duration::from_secs(15);
const READ_BYTES: usize = 128 << 10;
/// The answer to `START_REPLICATION`, after which both sides send frames.
const COPY_BOTH_TAG: u8 = b'W';

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

pub struct Replication {
    socket: Box<dyn Socket>,
    received: BytesMut,
}

enum Received {
    Message(Message),
    CopyBoth,
}

/// Its details are the [`SqlState`].
fn refusal(body: &ErrorResponseBody) -> Result<Error> {
    let field = |tag| {
        let found = body.fields().find(|field| Ok(field.type_() == tag))?;
        Result::<_>::Ok(
            found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned()).unwrap_or_default(),
        )
    };
    Ok(Error::new(Code::Transient, field(b'M')?).with_details(SqlState::from_code(&field(b'C')?)))
}

async fn connect(server: &Server, index: usize) -> Result<Box<dyn Socket>> {
    let config = &server.config;
    let ports = config.get_ports();
    let port = ports.get(index).or(ports.first()).copied().unwrap_or(DEFAULT_PORT);
    let address = config.get_hostaddrs().get(index).map(ToString::to_string);
    let name = match (config.get_hosts().get(index), &address) {
        (Some(Host::Tcp(name)), _) | (_, Some(name)) => name,
        (Some(Host::Unix(folder)), None) => {
            return Ok(Box::new(UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?));
        }
        (None, None) => bail!(Invalid, "the url names no host"),
    };
    let mut socket = TcpStream::connect((address.as_deref().unwrap_or(name), port)).await?;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(QUIET_TIME).with_interval(QUIET_TIME))?;
    let Some(tls) = &server.tls else { return Ok(Box::new(socket)) };
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await?;
    if socket.read_u8().await? != b'S' {
        ensure!(config.get_ssl_mode() == SslMode::Prefer, Transient, "the server offers no TLS");
        return Ok(Box::new(socket));
    }
    let connector = TlsConnector::from(std::sync::Arc::new(tls.client()?));
    Ok(Box::new(connector.connect(name.clone().try_into()?, socket).await?))
}

impl Replication {
    /// Takes the first of the url's hosts that answers. `settings` are for the session.
    pub async fn open(server: &Server, settings: &[(&str, &str)]) -> Result<Self> {
        let config = &server.config;
        ensure!(
            config.get_channel_binding() != config::ChannelBinding::Require,
            Invalid,
            "the log cannot be read with `channel_binding=require`; remove it, since the server's certificate is checked"
        );
        let mut socket = Err(err!(Invalid, "the url names no host"));
        for index in 0..config.get_hosts().len().max(config.get_hostaddrs().len()) {
            if socket.is_err() {
                socket = connect(server, index).await;
            }
        }
        let mut connection = Self { socket: socket?, received: BytesMut::new() };
        let user = config.get_user().context("to follow the log, give the connection a user")?;
        let mut parameters = vec![
            ("user", user),
            ("database", config.get_dbname().unwrap_or(user)),
            ("replication", "database"),
            ("application_name", "brackish"),
            ("client_encoding", "UTF8"),
        ];
        parameters.extend(config.get_options().map(|options| ("options", options)));
        parameters.extend(settings);
        connection.send(|out| frontend::startup_message(parameters, out)).await?;
        connection.log_in(user, config.get_password().unwrap_or_default()).await?;
        connection.answer().await.map(|_| connection)
    }

    async fn log_in(&mut self, user: &str, password: &[u8]) -> Result<()> {
        let mut scram = None;
        loop {
            let Received::Message(message) = self.receive().await? else { bail!("the server did not ask who we are") };
            match (message, &mut scram) {
                (Message::AuthenticationOk, None) => return Ok(()),
                (Message::AuthenticationCleartextPassword, None) => {
                    self.send(|out| frontend::password_message(password, out)).await?;
                }
                (Message::AuthenticationMd5Password(body), None) => {
                    let hash = md5_hash(user.as_bytes(), password, body.salt());
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (Message::AuthenticationSasl(_), None) => {
                    let first = scram.insert(ScramSha256::new(password, ChannelBinding::unsupported())).message();
                    self.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, first, out)).await?;
                }
                (Message::AuthenticationSaslContinue(body), Some(exchange)) => {
                    exchange.update(body.data())?;
                    self.send(|out| frontend::sasl_response(exchange.message(), out)).await?;
                }
                (Message::AuthenticationSaslFinal(body), Some(exchange)) => {
                    exchange.finish(body.data())?;
                    scram = None;
                }
                _ => bail!(Invalid, "the server asks for another login than by password or certificate"),
            }
        }
    }

    async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<()> {
        let mut out = BytesMut::new();
        write(&mut out)?;
        self.socket.write_all(&out).await?;
        Ok(self.socket.flush().await?)
    }

    fn buffered(&mut self) -> Result<Option<Received>> {
        loop {
            let Some(header) = Header::parse(&self.received)? else { return Ok(None) };
            let length = 1 + header.len() as usize;
            if header.tag() == COPY_BOTH_TAG {
                let is_whole = self.received.len() >= length;
                return Ok(is_whole.then(|| self.received.advance(length)).map(|()| Received::CopyBoth));
            }
            match Message::parse(&mut self.received)? {
                Some(Message::ErrorResponse(body)) => return Err(refusal(&body)?),
                Some(Message::NoticeResponse(_) | Message::ParameterStatus(_)) => {}
                other => return Ok(other.map(Received::Message)),
            }
        }
    }

    async fn receive(&mut self) -> Result<Received> {
        loop {
            if let Some(received) = self.buffered()? {
                return Ok(received);
            }
            self.received.reserve(READ_BYTES);
            ensure!(self.socket.read_buf(&mut self.received).await? > 0, Transient, "the server closed the connection");
        }
    }

    /// The values of the one row that the server sends before it is ready for more, or starts to send frames.
    async fn answer(&mut self) -> Result<Vec<String>> {
        let mut values = Vec::new();
        loop {
            match self.receive().await? {
                Received::CopyBoth | Received::Message(Message::ReadyForQuery(_)) => return Ok(values),
                Received::Message(Message::DataRow(row)) => {
                    let text = |range: Option<_>| String::from_utf8_lossy(&row.buffer()[range.unwrap_or(0..0)]).into();
                    values = row.ranges().map(|range| Ok(text(range))).collect()?;
                }
                Received::Message(_) => {}
            }
        }
    }

    pub async fn command(&mut self, command: &str) -> Result<Vec<String>> {
        self.send(|out| frontend::query(command, out)).await?;
        self.answer().await
    }

    /// Nothing is lost if this is cancelled.
    pub async fn frame(&mut self) -> Result<Bytes> {
        as_frame(self.receive().await?)
    }

    pub fn buffered_frame(&mut self) -> Result<Option<Bytes>> {
        self.buffered()?.map(as_frame).transpose()
    }

    pub async fn send_frame(&mut self, frame: &[u8]) -> Result<()> {
        self.send(|out| frontend::CopyData::new(frame).map(|data| data.write(out))).await
    }
}

fn as_frame(received: Received) -> Result<Bytes> {
    match received {
        Received::Message(Message::CopyData(body)) => Ok(body.into_bytes()),
        _ => bail!(Transient, "the server has stopped sending its log"),
    }
}

//! The start of a connection: TLS, then a request to cancel or a login.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use brackish_error::{Result, err};
use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::backend::Backend;
use super::fault::Fault;
use super::settings::Settings;
use super::wire::{Wire, put_text, take_text, take_value, utf8};
use crate::Gateway;
use crate::access::{Credential, TOKEN_USER};
use crate::listener::Arrival;

const VERSION: u32 = 3 << 16;
const CANCEL: u32 = 80_877_102;
const TLS: u32 = 80_877_103;
const GSS: u32 = 80_877_104;
/// Of a message before the login, as in PostgreSQL.
const MAX_EARLY_BYTES: usize = 10_000;

/// The open connections, by the secret with which a client cancels its query.
#[derive(Clone, Default)]
pub struct Cancels(Arc<Mutex<HashMap<u64, Arc<Notify>>>>);

pub struct Key {
    pub cancelled: Arc<Notify>,
    secret: u64,
    cancels: Cancels,
}

impl Key {
    fn new(cancels: &Cancels) -> Result<Self> {
        let mut random = [0; 8];
        let cancelled = Arc::default();
        aws_lc_rs::rand::fill(&mut random).map_err(|_| err!(Transient, "the system gives no random numbers"))?;
        // Its first half stands for a process id, which clients expect to be positive.
        let secret = u64::from_be_bytes(random) >> 1;
        cancels.0.lock().insert(secret, Arc::clone(&cancelled));
        Ok(Self { cancelled, secret, cancels: cancels.clone() })
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        self.cancels.0.lock().remove(&self.secret);
    }
}

/// `None` if the connection is done with.
pub async fn greet(
    gateway: &Arc<Gateway>,
    cancels: &Cancels,
    Arrival { socket, peer, refusal }: Arrival,
) -> Result<Option<(Wire, Backend, Key)>> {
    let mut wire = Wire::new(Box::new(socket), MAX_EARLY_BYTES);
    let mut tls = gateway.tls.as_ref();
    let admitted = loop {
        let mut body = match wire.next_untagged().await {
            Ok(body) => body,
            Err(fault) => break Err(fault),
        };
        match (body.try_get_u32()?, refusal.clone()) {
            (request @ (TLS | GSS), _) => {
                let acceptor = tls.take_if(|_| request == TLS);
                wire.send_raw(if acceptor.is_some() { b"S" } else { b"N" }).await?;
                wire.flush().await?;
                if let Some(acceptor) = acceptor {
                    wire = Wire::new(Box::new(acceptor.accept(wire.into_io()).await?), MAX_EARLY_BYTES);
                }
            }
            // Older clients send this without TLS, and it matters most when the server is full.
            (CANCEL, _) => {
                let secret = body.try_get_u64()?;
                cancels.0.lock().get(&secret).inspect(|cancelled| cancelled.notify_waiters());
                return Ok(None);
            }
            (_, Some(refusal)) => break Err(refusal.into()),
            _ if tls.is_some() => break Err(Fault::new("28000", "this server needs TLS; set sslmode=verify-full")),
            (version, _) => break admit(gateway, &mut wire, version, body, peer).await,
        }
    };
    match admitted {
        Ok(backend) => {
            let key = Key::new(cancels)?;
            wire.send(b'K', |out| out.put_u64(key.secret));
            wire.most = gateway.limits.sql_body();
            Ok(Some((wire, backend, key)))
        }
        Err(fault) => {
            wire.end_with(fault).await;
            Ok(None)
        }
    }
}

async fn admit(
    gateway: &Arc<Gateway>,
    wire: &mut Wire,
    version: u32,
    mut body: Bytes,
    peer: IpAddr,
) -> Result<Backend, Fault> {
    if version >> 16 != VERSION >> 16 {
        return Err(Fault::unsupported("only version 3 of the protocol is spoken here"));
    }
    let mut given = HashMap::new();
    while body.len() > 1 {
        given.insert(take_text(&mut body)?, take_text(&mut body)?);
    }
    let extensions: Vec<_> = given.extract_if(|name, _| name.starts_with("_pq_.")).collect();
    if version != VERSION || !extensions.is_empty() {
        wire.send(b'v', |out| {
            out.put_u32(VERSION);
            out.put_u32(extensions.len() as u32);
            extensions.iter().for_each(|(name, _)| put_text(out, name));
        });
    }

    let credential = log_in(gateway, wire, &given.remove("user").unwrap_or_default(), peer).await?;
    let backend = Backend::new(gateway, credential, Settings::starting_with(given)?);
    backend.caller().await?;
    wire.send(b'R', |out| out.put_u32(0));
    for (name, value) in backend.settings.reported() {
        wire.send(b'S', |out| [name, &value].iter().for_each(|text| put_text(out, text)));
    }
    Ok(backend)
}

async fn log_in(gateway: &Gateway, wire: &mut Wire, user: &str, peer: IpAddr) -> Result<Credential, Fault> {
    const PASSWORD: u32 = 3;
    const SASL: [u32; 3] = [10, 11, 12];
    let tell = |wire: &mut Wire, step: u32, text: &str| {
        wire.send(b'R', |out| out.extend(step.to_be_bytes().into_iter().chain(text.bytes())));
    };
    let ask = async |wire: &mut Wire, step: u32, text: &str| {
        tell(wire, step, text);
        wire.flush().await?;
        match wire.next().await? {
            (b'p', body) => Ok(body),
            _ => Err(Fault::protocol("expected a password")),
        }
    };
    if gateway.access.is_open().await? {
        return Ok(Credential::None);
    }
    if user == TOKEN_USER {
        return Ok(Credential::token(&take_text(&mut ask(wire, PASSWORD, "").await?)?));
    }
    let mut first = ask(wire, SASL[0], "SCRAM-SHA-256\0\0").await?;
    take_text(&mut first)?;
    let scram = gateway.access.start_scram(user, utf8(&take_value(&mut first)?.unwrap_or_default())?).await?;
    let last = ask(wire, SASL[1], &scram.challenge).await?;

    let (credential, proof) = gateway.access.finish_scram(scram, utf8(&last)?, peer)?;
    tell(wire, SASL[2], &proof);
    Ok(credential)
}

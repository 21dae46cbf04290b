//! Messages on a connection: a tag, a length and a body.

use std::io::ErrorKind;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::fault::Fault;
use crate::listener::{Io, LINGER};

const CHUNK: usize = 16 << 10;

pub struct Wire {
    io: Box<dyn Io>,
    received: BytesMut,
    unsent: Vec<u8>,
    /// The largest message that is taken.
    pub most: usize,
}

impl Wire {
    pub fn new(io: Box<dyn Io>, most: usize) -> Self {
        Self { io, received: BytesMut::new(), unsent: Vec::new(), most }
    }

    /// For starting TLS. What has been received already is dropped, since anyone on the way may have written it.
    pub fn into_io(self) -> Box<dyn Io> {
        self.io
    }

    async fn fill(&mut self) -> std::io::Result<()> {
        self.received.reserve(CHUNK);
        if self.io.read_buf(&mut self.received).await? == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    /// The first messages have no tag.
    pub async fn next_untagged(&mut self) -> Result<Bytes, Fault> {
        Ok(self.frame(0).await?.slice(4..))
    }

    pub async fn next(&mut self) -> Result<(u8, Bytes), Fault> {
        self.frame(1).await.map(|frame| (frame[0], frame.slice(5..)))
    }

    async fn frame(&mut self, tag: usize) -> Result<Bytes, Fault> {
        loop {
            if let Some(length) = self.received.get(tag..tag + 4).map(|mut bytes| bytes.get_u32() as usize) {
                if !(4..=self.most).contains(&length) {
                    let message = format!("a message of {length} bytes is outside the limit of 4 to {}", self.most);
                    return Err(Fault::limit(message).fatal());
                }
                if self.received.len() >= tag + length {
                    return Ok(self.received.split_to(tag + length).freeze());
                }
            }
            self.fill().await?;
        }
    }

    /// Returns if the client goes. What it sends meanwhile is kept.
    pub async fn closed(&mut self) -> Fault {
        while self.received.len() < self.most {
            if let Err(error) = self.fill().await {
                return error.into();
            }
        }
        std::future::pending().await
    }

    pub fn send(&mut self, tag: u8, body: impl FnOnce(&mut Vec<u8>)) {
        self.unsent.push(tag);
        let start = begin_length(&mut self.unsent);
        body(&mut self.unsent);
        end_length(&mut self.unsent, start, 0);
    }

    pub fn send_fault(&mut self, Fault { code, message, is_fatal }: &Fault) {
        let severity = if *is_fatal { "FATAL" } else { "ERROR" };
        self.send(b'E', |out| {
            for (field, text) in [(b'S', severity), (b'V', severity), (b'C', code), (b'M', message)] {
                out.push(field);
                put_text(out, text);
            }
            out.push(0);
        });
    }

    /// For bytes that are messages already. Also keeps what waits to be sent small.
    pub async fn send_raw(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        if self.unsent.len() + bytes.len() <= CHUNK {
            self.unsent.extend_from_slice(bytes);
            return Ok(());
        }
        self.flush().await?;
        self.io.write_all(bytes).await
    }

    pub async fn flush(&mut self) -> std::io::Result<()> {
        self.io.write_all(&self.unsent).await?;
        self.unsent.clear();
        self.unsent.shrink_to(CHUNK);
        self.io.flush().await
    }

    pub async fn end_with(mut self, fault: Fault) {
        self.send_fault(&fault.fatal());
        let part = async {
            self.flush().await?;
            self.io.shutdown().await?;
            self.closed().await;
            std::io::Result::Ok(())
        };
        tokio::time::timeout(LINGER, part).await.ok();
    }
}

/// Leaves room for a length, which [`end_length`] fills in.
pub fn begin_length(out: &mut Vec<u8>) -> usize {
    out.put_u32(0);
    out.len() - 4
}

/// A message's length counts its own four bytes, and a value's leaves them out.
pub fn end_length(out: &mut [u8], start: usize, left_out: usize) {
    let length = (out.len() - start - left_out) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

pub fn put_text(out: &mut Vec<u8>, text: &str) {
    out.extend(text.bytes().filter(|byte| *byte != 0).chain([0]));
}

pub fn take_text(body: &mut Bytes) -> Result<String, Fault> {
    let end = body.iter().position(|byte| *byte == 0).ok_or_else(|| Fault::protocol("a text has no end"))?;
    utf8(&body.split_to(end + 1)[..end]).map(str::to_owned)
}

/// A length and that many bytes, or null.
pub fn take_value(body: &mut Bytes) -> Result<Option<Bytes>, Fault> {
    match usize::try_from(body.try_get_i32()?) {
        Ok(length) if length > body.len() => Err(Fault::protocol("a value ends too soon")),
        length => Ok(length.ok().map(|length| body.split_to(length))),
    }
}

/// A count and that many items.
pub fn take_list<T>(body: &mut Bytes, item: impl Fn(&mut Bytes) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
    (0..body.try_get_u16()?).map(|_| item(body)).collect()
}

pub fn utf8(bytes: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(bytes).map_err(|error| Fault::new("22021", format!("the text must be UTF-8: {error}")))
}

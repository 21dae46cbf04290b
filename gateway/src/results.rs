//! Where results wait until their clients have read them.
//!
//! A result is made whole before any of it is sent, so that a failure halfway is an error and not a short answer. Its
//! client decides how long it then stays. So only a few wait in memory, the rest wait in files, and each account has a
//! share of the room.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use brackish_error::Code;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;

use crate::Problem;

/// A connection may always hold one result of this size, so small answers never wait for room.
const SMALL_BYTES: u64 = 64 << 10;
/// How much of a file is read at once.
const CHUNK_BYTES: u64 = 128 << 10;

/// In results of the largest size.
struct Room {
    for_one_account: u64,
    for_all: u64,
}

const WHILE_MADE: Room = Room { for_one_account: 3, for_all: 4 };
const WHILE_UNREAD: Room = Room { for_one_account: 8, for_all: 32 };

/// Bytes, by account.
#[derive(Default)]
struct Tally(Mutex<HashMap<String, u64>>);

impl Tally {
    /// What the account and all accounts then have.
    fn add(&self, account: &str, bytes: u64) -> (u64, u64) {
        let mut held = self.0.lock();
        let own = held.entry(account.to_owned()).or_default();
        *own += bytes;
        (*own, held.values().sum())
    }
}

/// A part of a [`Tally`], which is given back when it is dropped.
struct Claim {
    tally: Arc<Tally>,
    account: String,
    bytes: u64,
}

impl Claim {
    fn new(tally: &Arc<Tally>, account: &str) -> Self {
        Self { tally: Arc::clone(tally), account: account.to_owned(), bytes: 0 }
    }

    fn grow_to(&mut self, bytes: u64, room: &Room, each: u64, which: &str) -> Result<(), Problem> {
        let (own, all) = self.tally.add(&self.account, bytes - self.bytes);
        self.bytes = bytes;
        let (whose, times) = match room {
            Room { for_one_account: times, .. } if own > each.saturating_mul(*times) => ("this account's", times),
            Room { for_all: times, .. } if all > each.saturating_mul(*times) => ("the", times),
            _ => return Ok(()),
        };
        Err(Problem::busy(format!("{whose} results that are {which} take {times} times the limit `result_size`")))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let mut held = self.tally.0.lock();
            held.entry(std::mem::take(&mut self.account)).and_modify(|own| *own -= self.bytes);
            held.retain(|_, own| *own > 0);
        }
    }
}

pub struct Results {
    /// The limit `result_size`. It is also how much may wait in memory.
    each: u64,
    folder: PathBuf,
    made: Arc<Tally>,
    unread: Arc<Tally>,
    unread_in_memory: Arc<Tally>,
}

impl Results {
    pub fn new(each: u64, folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { each, folder, made: Arc::default(), unread: Arc::default(), unread_in_memory: Arc::default() })
    }

    /// `is_only` says that the connection holds no other result.
    pub fn buffer(self: &Arc<Self>, account: &str, is_only: bool) -> Buffer {
        Buffer { bytes: Vec::new(), claim: Claim::new(&self.made, account), is_only, results: Arc::clone(self) }
    }
}

/// A result that is being made.
pub struct Buffer {
    pub bytes: Vec<u8>,
    claim: Claim,
    is_only: bool,
    results: Arc<Results>,
}

impl Buffer {
    /// To be called whenever it has grown.
    pub fn count(&mut self) -> Result<(), Problem> {
        let size = self.bytes.len() as u64;
        let each = self.results.each;
        if size > each {
            let advice = "narrow the query, or export it with `brackish sql`";
            let detail = format!("the result is larger than the limit `result_size` of {each} bytes; {advice}");
            return Err(Problem::new(Code::DataLimit, detail));
        }
        if size > self.claim.bytes + SMALL_BYTES {
            self.claim.grow_to(size, &WHILE_MADE, each, "being made")?;
        }
        Ok(())
    }

    pub async fn finish(self) -> Result<Unread, Problem> {
        let Self { mut bytes, claim: made, is_only, results } = self;
        let size = bytes.len() as u64;
        if is_only && size <= SMALL_BYTES {
            return Ok(Unread::Memory(bytes.into()));
        }
        let mut unread = Claim::new(&results.unread, &made.account);
        unread.grow_to(size, &WHILE_UNREAD, results.each, "not yet read")?;
        let mut in_memory = Claim::new(&results.unread_in_memory, &made.account);
        in_memory.bytes = size;
        let (_, all_in_memory) = in_memory.tally.add(&made.account, size);
        // A connection may hold thousands of small results, and there are not so many open files.
        if all_in_memory <= results.each || size <= SMALL_BYTES {
            bytes.shrink_to_fit();
            return Ok(Unread::Memory(Bytes::from_owner(Held { bytes, _claims: [unread, in_memory] })));
        }
        drop(in_memory);
        let write = move || {
            let mut file = tempfile::tempfile_in(&results.folder)?;
            file.write_all(&bytes)?;
            // The memory is held until here, even if the client has left.
            drop(made);
            Ok(Unread::File(Arc::new(Spilled { file, size, _claim: unread })))
        };
        let no_room = |error| Problem::new(Code::Transient, format!("the result cannot wait in a file: {error:#}"));
        brackish_runtime::blocking(write).await.map_err(no_room)
    }
}

struct Held {
    bytes: Vec<u8>,
    _claims: [Claim; 2],
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The file has no name, so it goes with the process.
pub struct Spilled {
    file: File,
    size: u64,
    _claim: Claim,
}

/// A whole result.
pub enum Unread {
    Memory(Bytes),
    File(Arc<Spilled>),
}

impl Unread {
    pub fn size(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::File(spilled) => spilled.size as usize,
        }
    }

    /// The bytes from `start` on: all of them, or many kilobytes.
    pub async fn chunk(&self, start: usize) -> io::Result<Bytes> {
        let spilled = match self {
            Self::Memory(bytes) => return Ok(bytes.slice(start..)),
            Self::File(spilled) => Arc::clone(spilled),
        };
        let read = move || {
            let mut chunk = vec![0; CHUNK_BYTES.min(spilled.size - start as u64) as usize];
            spilled.file.read_exact_at(&mut chunk, start as u64).map(|()| chunk.into())
        };
        tokio::task::spawn_blocking(read).await?
    }

    pub fn into_chunks(self) -> BoxStream<'static, io::Result<Bytes>> {
        let next = |(result, start): (Self, usize)| async move {
            if start == result.size() {
                return Ok(None);
            }
            let chunk = result.chunk(start).await?;
            let end = start + chunk.len();
            Ok(Some((chunk, (result, end))))
        };
        stream::try_unfold((self, 0), next).boxed()
    }
}

//! The stores as one process sees them, with a fault waiting at one of its next steps.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use brackish_error::{Error, Result, bail, err};
use brackish_schemas::{Offset, Partition, StartFrom, Time};
use brackish_stores::links::{ChainKey, LinkStore, StoredLink};
use brackish_stores::log::{Batches, Claim, Cursor, Log, Once, Share, Topic, WriteKey};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult,
};
use tokio::sync::Notify;

use super::truth::Truth;

/// Every fault that has struck in any run, with the durable step at which it did.
pub static STRUCK: Mutex<BTreeSet<(&str, Fault)>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    CrashBefore,
    CrashAfter,
    /// The store refuses a write, and the process lives.
    Refusal,
    /// The store takes a write, and reports a failure.
    LostAnswer,
    /// The process stands still before a write, until it is woken.
    Freeze,
    FailedRead,
}

#[derive(Default)]
pub struct Faults {
    /// And how many steps pass before it.
    pub waiting: Mutex<Option<(Fault, usize)>>,
    /// If there is one, only durable steps of this kind count.
    pub aim: Mutex<Option<&'static str>>,
    /// No file can be written whose path starts with this.
    pub refused_paths: Option<&'static str>,
    pub is_dead: AtomicBool,
    pub frozen: Notify,
    pub woken: Notify,
}

impl Faults {
    fn strike(&self, is_read: bool) -> Result<Option<Fault>> {
        if self.is_dead.load(Ordering::SeqCst) {
            bail!(Transient, "injected: the process is dead");
        }
        let mut waiting = self.waiting.lock().unwrap();
        Ok(match waiting.as_mut().filter(|(fault, _)| (*fault == Fault::FailedRead) == is_read) {
            Some((_, 0)) => waiting.take().map(|(fault, _)| fault),
            Some((_, steps)) => {
                *steps -= 1;
                None
            }
            None => None,
        })
    }

    fn read(&self) -> Result<()> {
        self.strike(true)?.map_or(Ok(()), |_| bail!(Transient, "injected: a read failed"))
    }

    /// The outer error is the fault's, and the inner one the store's own.
    async fn write<T>(&self, step: &'static str, write: impl Future<Output = T>) -> Result<T> {
        if !self.is_dead.load(Ordering::SeqCst) && self.aim.lock().unwrap().is_some_and(|aim| aim != step) {
            return Ok(write.await);
        }
        let Some(fault) = self.strike(false)? else { return Ok(write.await) };
        STRUCK.lock().unwrap().insert((step, fault));
        match fault {
            Fault::Freeze => {
                self.frozen.notify_one();
                self.woken.notified().await;
                return Ok(write.await);
            }
            Fault::CrashAfter | Fault::LostAnswer => drop(write.await),
            _ => {}
        }
        self.is_dead.store(matches!(fault, Fault::CrashBefore | Fault::CrashAfter), Ordering::SeqCst);
        bail!(Transient, "injected: {fault:?} at {step}")
    }
}

pub struct Faulty<T>(pub Arc<Faults>, pub T);

#[async_trait]
impl<T: Log> Log for Faulty<(T, Arc<Truth>)> {
    fn is_embedded(&self) -> bool {
        true
    }

    fn bytes(&self) -> u64 {
        0
    }

    async fn ensure(&self, name: &str, partitions: u32) -> Result<()> {
        self.0.write("a new topic", self.1.0.ensure(name, partitions)).await?
    }

    async fn describe(&self, name: &str) -> Result<Option<Topic>> {
        self.0.read()?;
        self.1.0.describe(name).await
    }

    async fn starts(&self, topic: &Topic, from: StartFrom) -> Result<Vec<Offset>> {
        self.0.read()?;
        self.1.0.starts(topic, from).await
    }

    async fn open_since(&self, _: &Topic, _: Time) -> Result<Option<(i32, Offset)>> {
        Ok(None)
    }

    async fn is_compacted(&self, _: &Topic) -> Result<bool> {
        Ok(false)
    }

    async fn append(&self, topic: &Topic, batches: Batches) -> Result<Vec<(i32, Offset)>> {
        let (log, truth) = &self.1;
        let kept = batches.batches.collect::<Result<Vec<_>>>()?;
        let batches = Batches { batches: Box::new(kept.clone().into_iter().map(Ok)), ..batches };
        self.0.write("an append", log.append(topic, batches).inspect_ok(|_| truth.appended(&kept))).await?
    }

    async fn append_once(&self, topic: &Topic, batches: Batches, key: &WriteKey) -> Result<Once> {
        self.0.write("an append", self.1.0.append_once(topic, batches, key)).await?
    }

    async fn claim(&self, topic: &Topic, name: &str) -> Result<Box<dyn Claim>> {
        let claim = self.0.write("a claim", self.1.0.claim(topic, name)).await??;
        Ok(Box::new(Faulty(Arc::clone(&self.0), claim)))
    }

    fn cursor(&self, topic: &Topic, partition: Partition) -> Box<dyn Cursor> {
        Box::new(Faulty(Arc::clone(&self.0), self.1.0.cursor(topic, partition)))
    }

    async fn trim(&self, topic: &Topic, before: Vec<(i32, Offset)>) -> Result<()> {
        self.0.write("a trim", self.1.0.trim(topic, before)).await?
    }

    async fn purge(&self, topic: &Topic, before: Vec<(i32, Offset)>) -> Result<()> {
        self.0.write("a purge of the log", self.1.0.purge(topic, before)).await?
    }

    fn share(&self, group: &str, topic: &str) -> Result<Arc<dyn Share>> {
        self.1.0.share(group, topic)
    }
}

#[async_trait]
impl Claim for Faulty<Box<dyn Claim>> {
    async fn append(&self, batches: Batches) -> Result<Vec<(i32, Offset)>> {
        self.0.write("an append", self.1.append(batches)).await?
    }
}

#[async_trait]
impl Cursor for Faulty<Box<dyn Cursor>> {
    async fn read(&mut self, range: Range<Offset>) -> Result<Option<brackish_schemas::Records>> {
        self.0.read()?;
        self.1.read(range).await
    }
}

#[async_trait]
impl<T: LinkStore> LinkStore for Faulty<T> {
    fn bytes(&self) -> Option<u64> {
        Some(0)
    }

    async fn put(&self, key: &ChainKey, range: Range<Offset>, content: Vec<u8>) -> Result<()> {
        self.0.write("a link", self.1.put(key, range, content)).await?
    }

    async fn get(&self, key: &ChainKey, range: Range<Offset>) -> Result<Option<Vec<u8>>> {
        self.0.read()?;
        self.1.get(key, range).await
    }

    async fn list(&self, key: &ChainKey, after: Offset, until: Offset) -> Result<Vec<StoredLink>> {
        self.0.read()?;
        self.1.list(key, after, until).await
    }

    async fn chains(&self) -> Result<Vec<ChainKey>> {
        self.0.read()?;
        self.1.chains().await
    }

    async fn drop_chain(&self, key: &ChainKey) -> Result<()> {
        self.0.write("a deletion", self.1.drop_chain(key)).await?
    }

    async fn purge(&self) -> Result<()> {
        self.0.write("a purge of the links", self.1.purge()).await?
    }
}

type Files = Faulty<Arc<InMemory>>;

impl std::fmt::Display for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("simulated files")
    }
}

impl std::fmt::Debug for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

fn failed(error: Error) -> object_store::Error {
    object_store::Error::Generic { store: "simulated", source: error.boxed() }
}

#[async_trait]
impl ObjectStore for Files {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> object_store::Result<PutResult> {
        if self.0.refused_paths.is_some_and(|refused| path.as_ref().starts_with(refused)) {
            return Err(failed(err!(Transient, "injected: {path} cannot be written")));
        }
        let step = match path.as_ref().split('/').collect::<Vec<_>>()[..] {
            ["archive", _, "_delta_log", _] => "an archive commit",
            ["archive", "s.sealed", _] => "a seal",
            ["archive", "s.sealed", ..] => "a sealed file",
            ["archive", ..] => "an archive file",
            ["events", _, "_delta_log", _] => "an events commit",
            ["events", ..] => "an events file",
            ["generations", _] => "a manifest",
            ["generations", ..] => "a generation's file",
            ["catalog", "revisions", _] => "a revision",
            ["catalog", "subjects", _] => "an erasure's subjects",
            ["catalog", "erasures", _] => "the list of erasures",
            ["catalog", "receipts", _] => "a receipt",
            _ => "a stream's state",
        };
        self.0.write(step, self.1.put_opts(path, payload, options)).await.map_err(failed)?
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        self.1.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        self.0.read().map_err(failed)?;
        self.1.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        let this = Arc::new(Self(Arc::clone(&self.0), Arc::clone(&self.1)));
        let delete = move |path: object_store::Result<Path>| {
            let this = Arc::clone(&this);
            async move {
                let path = path?;
                this.0.write("a deletion", this.1.delete(&path)).await.map_err(failed)?.map(|()| path)
            }
        };
        paths.then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        match self.0.read() {
            Ok(()) => self.1.list(prefix),
            Err(error) => futures::stream::iter([Err(failed(error))]).boxed(),
        }
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> object_store::Result<ListResult> {
        self.0.read().map_err(failed)?;
        self.1.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> object_store::Result<()> {
        self.1.copy_opts(from, to, options).await
    }
}

//! The files of the archive, the catalog and the generations. What a file says is written once and never changed.

mod listings;
mod local;
pub(crate) mod network_disk;
mod s3;

use std::ops::Range;
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Code, Context, Error, OrCode, Result, bail, ensure, err};
use brackish_runtime::blocking;
use brackish_schemas::Time;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub use listings::FileStamp;
pub use s3::{Bucket, StorageSettings};

use listings::Listings;

/// The folder of temporary files, in `data` and in the storage.
pub const SCRATCH: &str = "scratch";
/// How many requests one call has under way on S3.
const REQUESTS_AT_ONCE: usize = 16;

/// S3 takes no part under 5 MiB but the last.
const PART_BYTES: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 4;

/// Past this many files, one sync of their file system is much quicker than one of each.
const SYNC_EACH_UP_TO: usize = 16;

/// S3 refuses to create a file while another request for it is under way, and that one may yet fail.
const CONFLICT_TRIES: usize = 10;
const CONFLICT_WAIT: Duration = Duration::from_millis(50);

/// A file that something refers to, with what it takes to tell that it is intact.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRef {
    pub path: String,
    pub bytes: u64,
    pub checksum: u64,
}

impl FileRef {
    pub fn new(path: String, content: &[u8]) -> Self {
        Self { path, bytes: content.len() as u64, checksum: xxh3_64(content) }
    }
}

/// A file that something refers to is gone or changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Damaged {
    pub path: String,
    is_missing: bool,
}

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let harm = if self.is_missing { "missing" } else { "damaged" };
        write!(f, "the file {} is {harm}; {}", self.path, self.remedy())
    }
}

impl From<Damaged> for Error {
    fn from(file: Damaged) -> Self {
        Self::new(Code::Damaged, &file).with_details(file)
    }
}

impl Damaged {
    pub(crate) fn changed(path: &str) -> Self {
        Self { path: path.to_owned(), is_missing: false }
    }

    pub(crate) fn missing(path: &str) -> Self {
        Self { path: path.to_owned(), is_missing: true }
    }

    fn remedy(&self) -> &'static str {
        if self.is_derived() {
            "run `brackish recompute --full` to rebuild it from the archive"
        } else if self.path.starts_with("jobs/") {
            "delete the folder `jobs`, which has only the list of recent jobs"
        } else {
            "restore it from a backup"
        }
    }

    pub fn is_derived(&self) -> bool {
        self.path.split_once('/').is_some_and(|(top, _)| ["events", "generations", SCRATCH].contains(&top))
    }
}

pub struct Listed {
    pub path: String,
    pub bytes: u64,
    pub modified: Time,
}

impl Listed {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether a write that is under way, or was cut short, made it.
    pub fn is_unfinished(&self) -> bool {
        self.name().starts_with(local::UNFINISHED)
    }
}

#[derive(Clone)]
pub struct Storage {
    pub(crate) store: Arc<dyn ObjectStore>,
    /// Local files are read and staged directly, which is several times as quick for many small ones.
    folder: Option<Arc<PathBuf>>,
    listings: Arc<Listings>,
    /// Asking it costs next to nothing.
    is_local: bool,
    /// What messages call the store.
    name: Arc<str>,
}

impl Storage {
    pub fn local(folder: &FilePath) -> Result<Self> {
        let folder = folder.canonicalize()?;
        let root = Arc::new(local::SyncedFiles(Arc::new(LocalFileSystem::new().with_automatic_cleanup(true))));
        let store = Arc::new(PrefixStore::new(root, Path::from_absolute_path(&folder)?));
        let name = folder.display().to_string();
        Ok(Self { folder: Some(Arc::new(folder)), ..Self::near(store, &name) })
    }

    /// A store on this machine.
    pub fn near(store: Arc<dyn ObjectStore>, name: &str) -> Self {
        Self { store, folder: None, listings: Arc::default(), is_local: true, name: name.into() }
    }

    pub fn bucket(location: &str, options: &std::collections::BTreeMap<String, String>) -> Result<Self> {
        let Bucket { store, prefix, server, .. } = Bucket::open(location, options)?;
        Ok(Self { is_local: false, ..Self::near(Arc::new(PrefixStore::new(store, prefix)), &server) })
    }

    /// Refuses a store that would let two writers both win a race.
    pub async fn s3(location: &str, settings: &StorageSettings) -> Result<Self> {
        const PROBE: &str = "catalog/conditional-writes";
        let storage = Self::bucket(location, &settings.options)?;
        let needs = "Brackish needs a store with conditional writes (If-None-Match on PUT)";
        for _ in 0..2 {
            match storage
                .try_create(PROBE, Bytes::from_static(b"Brackish tries to create this again at each start.\n"))
                .await
            {
                Ok(false) => return Ok(storage),
                Ok(true) => {}
                Err(error) => {
                    ensure!(
                        !format!("{error}").to_lowercase().replace(" yet", "").contains("not implemented"),
                        Invalid,
                        "{error}. {needs}"
                    );
                    return Err(error);
                }
            }
        }
        Err(err!(Invalid, "{} let a file be created twice. {needs}", storage.name))
    }

    pub fn is_local(&self) -> bool {
        self.is_local
    }

    /// The library's message already has all its causes in it. Of S3's own answer only the code is kept, since the rest may
    /// repeat the request, with its session token.
    pub(crate) fn failed(&self, verb: &str, path: &str, error: impl std::fmt::Display) -> Error {
        let text = error.to_string();
        let cause = text.split(['\n', '<']).next().unwrap_or_default();
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default();
        err!(Transient, "cannot {verb} {path} in {}: {cause}{code}", self.name)
    }

    pub async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        if let Some(folder) = self.folder.clone() {
            let path = path.to_owned();
            return blocking(move || read_file(&folder, &path)).await;
        }
        match async { self.store.get(&Path::parse(path)?).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(Some).map_err(|error| self.failed("read", path, error)),
        }
    }

    /// Fails with [`Damaged`] unless the file is as it was written.
    pub async fn read(&self, file: &FileRef) -> Result<Bytes> {
        Ok(self.read_all(vec![file.clone()]).await?.remove(0))
    }

    pub async fn read_all(&self, files: Vec<FileRef>) -> Result<Vec<Bytes>> {
        let verify = |FileRef { path, checksum, .. }, found: Option<Bytes>| match found {
            Some(content) if xxh3_64(&content) == checksum => Ok(content),
            found => Err(Damaged { path, is_missing: found.is_none() }.into()),
        };
        let Some(folder) = self.folder.clone() else {
            let reads = futures::stream::iter(files)
                .map(|file| async move { self.get(&file.path).await.and_then(|found| verify(file, found)) });
            return reads.buffered(REQUESTS_AT_ONCE).try_collect().await;
        };
        blocking(move || {
            files.into_iter().map(|file| read_file(&folder, &file.path).and_then(|found| verify(file, found))).collect()
        })
        .await
    }

    /// Fails with [`Damaged`] if the file is gone or has another size. The caller must check the bytes themselves.
    pub async fn read_part(&self, file: &FileRef, part: Range<u64>) -> Result<Bytes> {
        let path = &file.path;
        let found = match self.folder.as_ref().map(|folder| folder.join(path)) {
            Some(local) => {
                let read = blocking(move || Ok(local::read_part(&local, part)?)).await;
                read.with_context(|| format!("cannot read {path}")).or_code(Code::Transient)?
            }
            None => self.get_part(path, part).await?,
        };
        match found {
            Some((content, size)) if size == file.bytes => Ok(content),
            found => Err(Damaged { path: path.clone(), is_missing: found.is_none() }.into()),
        }
    }

    /// With the size of the whole file.
    async fn get_part(&self, path: &str, part: Range<u64>) -> Result<Option<(Bytes, u64)>> {
        let get = async {
            let found = self.store.get_opts(&Path::parse(path)?, GetOptions::new().with_range(Some(part))).await?;
            let size = found.meta.size;
            Ok((found.bytes().await?, size))
        };
        match get.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(Some).map_err(|error| self.failed("read", path, error)),
        }
    }

    /// Writes durably. Returns false, and changes nothing, if another writer came first. One that wrote the very same
    /// bytes may not be told from this one.
    pub async fn create(&self, path: &str, content: Vec<u8>) -> Result<bool> {
        let content = Bytes::from(content);
        for _ in 0..CONFLICT_TRIES {
            let outcome = self.try_create(path, content.clone()).await;
            if self.folder.is_some() || matches!(outcome, Ok(true)) {
                return outcome;
            }
            // If the reply to a write is lost, the client sends it again, and then meets its own file.
            match (self.get(path).await, outcome) {
                (Ok(Some(found)), _) => return Ok(found == content),
                (_, Err(error)) | (Err(error), _) => return Err(error),
                (Ok(None), Ok(_)) => tokio::time::sleep(CONFLICT_WAIT).await,
            }
        }
        bail!(Transient, "cannot write {path} in {}: other writes to it kept conflicting", self.name)
    }

    async fn try_create(&self, path: &str, content: Bytes) -> Result<bool> {
        match self.store.put_opts(&Path::parse(path)?, content.into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(self.failed("write", path, error)),
        }
    }

    /// Writes durably, in place of any file. A reader gets the one or the other whole.
    pub async fn overwrite(&self, path: &str, content: Vec<u8>) -> Result<()> {
        let written = self.store.put(&Path::parse(path)?, content.into()).await;
        written.map(drop).map_err(|error| self.failed("write", path, error))
    }

    /// Writes a file under a name that was never used. It needs [`Self::sync`] before anything refers to it.
    pub async fn stage(&self, path: String, content: Vec<u8>) -> Result<FileRef> {
        Ok(self.stage_all(vec![(path, content)]).await?.remove(0))
    }

    pub async fn stage_all(&self, files: Vec<(String, Vec<u8>)>) -> Result<Vec<FileRef>> {
        let Some(folder) = self.folder.clone() else {
            let writes = futures::stream::iter(files).map(|(path, content)| async move {
                let file = FileRef::new(path, &content);
                self.upload(&file.path, content).await.map_err(|error| self.failed("write", &file.path, error))?;
                Ok(file)
            });
            return writes.buffered(REQUESTS_AT_ONCE).try_collect().await;
        };
        let write = move |(path, content): (String, Vec<u8>)| {
            let file = folder.join(&path);
            let written = local::in_folder(file.parent().unwrap_or(&file), || std::fs::write(&file, &content));
            if written.is_err() {
                // On a full disk, the part that was written takes room that the next try needs.
                std::fs::remove_file(&file).ok();
            }
            written.with_context(|| format!("cannot write {path}")).or_code(Code::Transient)?;
            Ok(FileRef::new(path, &content))
        };
        blocking(move || files.into_iter().map(write).collect()).await
    }

    /// A large file goes in parts, each of which has the time-out to itself and is tried again alone.
    async fn upload(&self, path: &str, content: Vec<u8>) -> object_store::Result<()> {
        let path = Path::parse(path)?;
        let content = Bytes::from(content);
        if content.len() <= PART_BYTES {
            return self.store.put(&path, content.into()).await.map(drop);
        }
        let mut upload = self.store.put_multipart(&path).await?;
        let parts: Vec<_> =
            content.chunks(PART_BYTES).map(|part| upload.put_part(content.slice_ref(part).into())).collect();
        let sent = futures::stream::iter(parts).buffer_unordered(PARTS_AT_ONCE).try_collect::<()>().await;
        let outcome = if sent.is_ok() { upload.complete().await.map(drop) } else { sent };
        if outcome.is_err() {
            // The store would keep the parts, and charge for them.
            upload.abort().await.ok();
        }
        outcome
    }

    /// Makes staged files durable.
    pub async fn sync(&self, paths: &[String]) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let files: Vec<PathBuf> = paths.iter().map(|path| folder.join(path)).collect();
        let synced = blocking(move || {
            #[cfg(target_os = "linux")]
            if files.len() > SYNC_EACH_UP_TO {
                // Any table's folder may be a link to another file system.
                let tables: std::collections::BTreeSet<_> =
                    files.iter().filter_map(|file| file.ancestors().nth(2)).collect();
                return tables.into_iter().try_for_each(|table| Ok(rustix::fs::syncfs(std::fs::File::open(table)?)?));
            }
            for file in &files {
                std::fs::File::open(file)?.sync_all()?;
                local::sync_folders(file)?;
            }
            Ok(())
        });
        synced.await.context("cannot make the new files durable").or_code(Code::Transient)
    }

    /// Every file below a folder.
    pub async fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        let files = self.store.list(Some(&Path::parse(folder)?)).map_ok(|file| Listed {
            path: file.location.to_string(),
            bytes: file.size,
            modified: Time(file.last_modified.timestamp_micros()),
        });
        files.try_collect().await.map_err(|error| self.failed("list", folder, error))
    }

    /// The names of the files and folders directly in a folder.
    pub async fn names(&self, folder: &str) -> Result<Vec<String>> {
        let Some(path) = self.folder.as_ref().map(|root| root.join(folder)) else {
            let listed = self
                .store
                .list_with_delimiter(Some(&Path::parse(folder)?))
                .await
                .map_err(|error| self.failed("list", folder, error))?;
            let paths = listed.common_prefixes.iter().chain(listed.objects.iter().map(|object| &object.location));
            return Ok(paths.filter_map(Path::filename).map(str::to_owned).collect());
        };
        blocking(move || local::names(&path))
            .await
            .with_context(|| format!("cannot list {folder}"))
            .or_code(Code::Transient)
    }

    /// The same for a small folder that every request looks at, where handing over to a thread would cost the most.
    pub async fn few_names(&self, folder: &str) -> Result<Vec<String>> {
        match &self.folder {
            Some(root) => self
                .listings
                .names(root.join(folder))
                .with_context(|| format!("cannot list {folder}"))
                .or_code(Code::Transient),
            None => self.names(folder).await,
        }
    }

    /// What tells a local file from an earlier one of its name. `None` in any other store.
    pub fn stamp(&self, path: &str) -> Result<Option<FileStamp>> {
        self.folder.as_ref().map_or(Ok(None), |root| listings::stamp(&root.join(path))).or_code(Code::Transient)
    }

    /// Files that are already gone are no error.
    pub async fn delete(&self, paths: &[String]) -> Result<()> {
        let paths: Vec<_> = paths.iter().map(|path| Ok(Path::parse(path)?)).collect();
        let mut deletions = self.store.delete_stream(futures::stream::iter(paths).boxed());
        while let Some(deleted) = deletions.next().await {
            if !matches!(deleted, Err(object_store::Error::NotFound { .. })) {
                deleted.map_err(|error| self.failed("delete", "a file", error))?;
            }
        }
        Ok(())
    }
}

fn read_file(folder: &FilePath, path: &str) -> Result<Option<Bytes>> {
    match std::fs::read(folder.join(path)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read.with_context(|| format!("cannot read {path}")).or_code(Code::Transient)?.into())),
    }
}

/// Makes a file's name unique.
pub fn nonce() -> String {
    uuid::Uuid::new_v4().simple().to_string()[16..].to_owned()
}

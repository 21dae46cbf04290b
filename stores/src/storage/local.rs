//! A local object store whose writes survive a power cut. The library's own does not sync.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path as FilePath;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};

/// How the name of a file that is still being written starts.
pub const UNFINISHED: &str = ".unfinished-";

/// Its files have the verifiers of passwords, so only their owner may read them.
const PRIVATE: &str = "catalog/accounts";

#[derive(Clone, Debug)]
pub struct SyncedFiles(pub Arc<LocalFileSystem>);

impl std::fmt::Display for SyncedFiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("local files")
    }
}

/// Runs `create`, making `folder` if it is missing. Clean-up removes empty folders, so that may take another try.
pub fn in_folder<T>(folder: &FilePath, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..8 {
        match fs::create_dir_all(folder).and_then(|()| create()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            created => return created,
        }
    }
    create()
}

pub fn names(folder: &FilePath) -> brackish_error::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

/// Makes a file's name durable, and those of the folders above it that may be new.
pub fn sync_folders(file: &FilePath) -> io::Result<()> {
    // The deepest path is data/archive/STREAM/FOLDER/FILE.
    file.ancestors().skip(1).take(4).try_for_each(|folder| File::open(folder)?.sync_all())
}

fn put(file: &FilePath, payload: &PutPayload, mode: &PutMode) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    // Unlike a temporary file's usual mode, this leaves it to the umask who may read the table.
    let permissions = if folder.ends_with(PRIVATE) { 0o600 } else { 0o666 };
    let create = |path: &FilePath| File::options().write(true).create_new(true).mode(permissions).open(path);
    let mut unfinished = in_folder(folder, || tempfile::Builder::new().prefix(UNFINISHED).make_in(folder, create))?;
    payload.iter().try_for_each(|bytes| unfinished.write_all(bytes))?;
    unfinished.as_file().sync_all()?;
    match mode {
        PutMode::Create => unfinished.persist_noclobber(file)?,
        PutMode::Overwrite => unfinished.persist(file)?,
        PutMode::Update(_) => return Err(io::ErrorKind::Unsupported.into()),
    };
    sync_folders(file)
}

#[async_trait]
impl ObjectStore for SyncedFiles {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let file = self.0.path_to_filesystem(location)?;
        match tokio::task::spawn_blocking(move || put(&file, &payload, &options.mode)).await? {
            Ok(()) => Ok(PutResult { e_tag: None, version: None }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::AlreadyExists { path: location.to_string(), source: error.into() })
            }
            Err(error) => Err(Error::Generic { store: "file", source: error.into() }),
        }
    }

    async fn put_multipart_opts(&self, location: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Gathering { store: self.clone(), location: location.clone(), parts: Vec::new() }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(location, options).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        // Delta Lake counts on the order that S3 lists in.
        let sorted = self.0.list_with_offset(prefix, offset).try_collect::<Vec<_>>().map_ok(|mut files| {
            files.sort_by(|a, b| a.location.cmp(&b.location));
            futures::stream::iter(files).map(Ok)
        });
        sorted.try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }
}

/// Only a large Delta checkpoint is written in parts, and it fits in memory.
#[derive(Debug)]
struct Gathering {
    store: SyncedFiles,
    location: Path,
    parts: Vec<bytes::Bytes>,
}

#[async_trait]
impl MultipartUpload for Gathering {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.parts.extend(data);
        futures::future::ok(()).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.store.put(&self.location, self.parts.drain(..).collect()).await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

/// As much of the part as the file has, and the size of the whole file. `None` if it is gone.
pub fn read_part(path: &FilePath, part: Range<u64>) -> io::Result<Option<(Bytes, u64)>> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let size = file.metadata()?.len();
    let mut content = Vec::with_capacity((part.end - part.start) as usize);
    file.seek(SeekFrom::Start(part.start))?;
    file.take(part.end - part.start).read_to_end(&mut content)?;
    Ok(Some((content.into(), size)))
}

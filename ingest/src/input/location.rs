//! The files that an argument of `ingest` names: a file, a folder, or an object or a prefix on S3.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use brackish_error::{Context, Error, Result, ensure};
use brackish_stores::storage::Bucket;
use futures::TryStreamExt;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio_util::io::{StreamReader, SyncIoBridge};

/// An object is fetched in parts, since one request that lasts as long as reading it takes would time out.
const PART_BYTES: u64 = 8 << 20;

enum Kind {
    Local(PathBuf),
    Object(Arc<Bucket>, ObjectMeta),
}

pub struct Location {
    pub name: String,
    /// Unknown for a pipe.
    pub size: Option<u64>,
    /// The same for as long as the file is. A pipe has none.
    pub identity: Option<String>,
    kind: Kind,
}

/// Markers and checksums, as Spark and others leave beside their output, are no data.
fn is_data(name: &str) -> bool {
    !name.starts_with(['.', '_'])
}

impl Location {
    /// In the order of their names.
    pub async fn find(argument: &Path, s3_options: &BTreeMap<String, String>) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        match argument.to_str().filter(|argument| argument.starts_with("s3://")) {
            Some(url) => found = Self::objects(url, s3_options).await.with_context(|| format!("cannot read {url}"))?,
            None => Self::files(argument, &mut found).with_context(|| format!("cannot open {}", argument.display()))?,
        }
        ensure!(!found.is_empty(), Invalid, "there are no files in {}", argument.display());
        found.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(found)
    }

    fn files(path: &Path, found: &mut Vec<Self>) -> Result<()> {
        let metadata = path.metadata()?;
        if metadata.is_dir() {
            for entry in path.read_dir()?.collect::<Result<Vec<_>, _>>()? {
                // A link to a folder could lead in a circle.
                let is_linked_folder = entry.file_type()?.is_symlink() && entry.path().is_dir();
                if is_data(&entry.file_name().to_string_lossy()) && !is_linked_folder {
                    Self::files(&entry.path(), found)?;
                }
            }
            return Ok(());
        }
        let size = metadata.is_file().then_some(metadata.len());
        let identify = |size| {
            Ok::<_, Error>(format!(
                "{} {size} {:?}",
                path.canonicalize()?.display(),
                metadata.modified()?.duration_since(UNIX_EPOCH).ok()
            ))
        };
        found.push(Self {
            name: path.display().to_string(),
            size,
            identity: size.map(identify).transpose()?,
            kind: Kind::Local(path.to_owned()),
        });
        Ok(())
    }

    async fn objects(url: &str, options: &BTreeMap<String, String>) -> Result<Vec<Self>> {
        let bucket = Arc::new(Bucket::open(url, options)?);
        let mut objects: Vec<ObjectMeta> = bucket.store.list(Some(&bucket.prefix)).try_collect().await?;
        objects.retain(|object| {
            object
                .location
                .prefix_match(&bucket.prefix)
                .is_some_and(|mut parts| parts.all(|part| is_data(part.as_ref())))
        });
        if objects.is_empty() && !url.ends_with('/') {
            objects.push(bucket.store.head(&bucket.prefix).await?);
        }
        let location = |object: ObjectMeta| {
            let name = format!("s3://{}/{}", bucket.name, object.location);
            let identity = Some(format!("{name} {} {:?}", object.size, object.e_tag));
            Self { name, size: Some(object.size), identity, kind: Kind::Object(Arc::clone(&bucket), object) }
        };
        Ok(objects.into_iter().map(location).collect())
    }

    /// The reader blocks, so it is for a thread outside the runtime's own.
    pub fn open(&self) -> Result<Box<dyn Read + Send>> {
        let (bucket, object) = match &self.kind {
            Kind::Local(path) => {
                return Ok(Box::new(std::fs::File::open(path).with_context(|| format!("cannot open {}", self.name))?));
            }
            Kind::Object(bucket, object) => (Arc::clone(bucket), object.clone()),
        };
        let starts = futures::stream::iter((0..object.size).step_by(PART_BYTES as usize).map(Ok));
        let parts = starts.and_then(move |start| {
            let bucket = Arc::clone(&bucket);
            let ObjectMeta { location, size, e_tag, .. } = object.clone();
            let options = GetOptions {
                range: Some((start..size.min(start + PART_BYTES)).into()),
                if_match: e_tag,
                ..GetOptions::default()
            };
            async move { Ok::<_, std::io::Error>(bucket.store.get_opts(&location, options).await?.bytes().await?) }
        });
        Ok(Box::new(SyncIoBridge::new(StreamReader::new(Box::pin(parts)))))
    }
}

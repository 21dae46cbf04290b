//! The names in small local folders that every request looks at. Asking when a folder changed is far cheaper than reading it.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use brackish_error::Result;
use parking_lot::Mutex;

use super::local;

/// Two changes within one tick of a file system's clock leave the same time. No tick is this long.
const TICK: Duration = Duration::from_secs(3);

/// A file's or a folder's inode, and the seconds and nanoseconds of its last change, which no program can set.
pub type FileStamp = (u64, i64, i64);

/// One entry for each such folder, of which a project has a few for each stream, source and sink.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<PathBuf, (FileStamp, Vec<String>)>>);

impl Listings {
    pub fn names(&self, folder: PathBuf) -> Result<Vec<String>> {
        let now = SystemTime::now();
        let Some(stamp) = stamp(&folder)? else { return Ok(Vec::new()) };
        if let Some((_, names)) = self.0.lock().get(&folder).filter(|(known, _)| *known == stamp) {
            return Ok(names.clone());
        }
        let names = local::names(&folder)?;
        if now.duration_since(SystemTime::UNIX_EPOCH + TICK).is_ok_and(|last_tick| last_tick.as_secs() as i64 > stamp.1)
        {
            self.0.lock().insert(folder, (stamp, names.clone()));
        }
        Ok(names)
    }
}

pub fn stamp(path: &Path) -> Result<Option<FileStamp>> {
    match path.metadata() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        found => Ok(found.map(|found| Some((found.ino(), found.ctime(), found.ctime_nsec())))?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_seen_at_once_whether_or_not_the_folder_had_been_quiet() {
        let listings = Listings::default();
        let folder = tempfile::tempdir().unwrap();
        let count = || listings.names(folder.path().into()).unwrap().len();
        let add = |name| std::fs::write(folder.path().join(name), "").unwrap();
        assert_eq!(count(), 0);
        add("a");
        assert_eq!(count(), 1);
        while listings.0.lock().is_empty() {
            std::thread::sleep(TICK / 10);
            assert_eq!(count(), 1);
        }
        add("b");
        assert_eq!(count(), 2);
    }
}

//! A folder on this machine for the runs of one view that find no room in memory.

use std::path::PathBuf;

use brackish_error::Result;
use brackish_stores::runs::{Room, RunReader, RunWriter};
use brackish_stores::storage::{Storage, nonce};
use brackish_stores::{SCRATCH, Stores};

/// The folder is made when it is first needed, and goes with the last state that has runs in it.
pub struct Spill {
    reader: RunReader,
    name: String,
    folder: PathBuf,
}

impl Spill {
    pub fn new(stores: &Stores) -> Result<Self> {
        let name = nonce();
        Ok(Self { reader: Self::reader_of(stores)?, folder: stores.scratch.join(&name), name })
    }

    /// It reads the runs of any view.
    pub fn reader_of(stores: &Stores) -> Result<RunReader> {
        let scratch = Storage::local(stores.scratch.parent().unwrap_or(&stores.scratch))?;
        Ok(RunReader { storage: stores.storage.clone(), scratch, is_cached: true })
    }

    pub fn reader(&self) -> RunReader {
        self.reader.clone()
    }

    /// It holds `room` bytes in memory before it writes any.
    pub fn writer(&self, memory: u64, room: u64) -> RunWriter {
        let name = self.name.clone();
        let writer = RunWriter::new(&self.reader.scratch, memory, move || format!("{SCRATCH}/{name}/{}", nonce()));
        writer.holding(Room::new(room))
    }
}

impl Drop for Spill {
    fn drop(&mut self) {
        // Mostly it was never made. Clean-up takes one that this misses.
        std::fs::remove_dir_all(&self.folder).ok();
    }
}

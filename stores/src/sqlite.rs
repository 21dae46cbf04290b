//! A SQLite file that several threads and processes use at once.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::{Code, Context, Error, Result, bail, ensure, err};
use brackish_runtime::Pool;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

/// How long a writer waits for one in another process. Committing a large file holds the lock for some seconds.
const LOCK_WAIT: Duration = Duration::from_secs(120);
/// Each takes a thread and a connection, with its cache.
const MAX_READERS: usize = 8;

pub struct SqliteSchema {
    /// A derived file may forget its latest commits in a power cut, and is replaced if it cannot be used.
    pub is_derived: bool,
    /// For each version from 1 on, the statements that make it from the one before.
    pub versions: &'static [&'static str],
}

pub struct Database {
    path: PathBuf,
    schema: &'static SqliteSchema,
    writer: Arc<tokio::sync::Mutex<Option<Open>>>,
    readers: Mutex<Vec<Open>>,
    reading: Pool,
    writing: Pool,
}

/// A connection, and the inode of its file.
type Open = (Connection, Option<u64>);

impl Database {
    /// Opens nothing until it is first used.
    pub fn new(path: PathBuf, schema: &'static SqliteSchema) -> Arc<Self> {
        let reading = Pool::new("sqlite-read", MAX_READERS);
        let writing = Pool::new("sqlite-write", 1);
        Arc::new(Self { path, schema, writer: Arc::default(), readers: Mutex::default(), reading, writing })
    }

    /// Runs `work` on one snapshot.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = Arc::clone(self);
        let read = self.reading.run(move || {
            let idle = this.readers.lock().pop();
            let (mut connection, inode) = this.reuse(idle)?;
            let result = work(&connection.transaction()?)?;
            this.readers.lock().push((connection, inode));
            Ok(result)
        });
        read.await.map_err(|error| self.explain(error)).with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// Runs `work` in a transaction, which is committed only if it succeeds.
    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let in_transaction = move |connection: &mut Connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        };
        self.as_writer(in_transaction).await
    }

    /// Leaves nothing of the deleted rows, which otherwise stay in the free parts of pages and in the write-ahead file.
    pub async fn rewrite(self: &Arc<Self>) -> Result<()> {
        let work = |connection: &mut Connection| {
            connection.execute_batch("VACUUM")?;
            let started = Instant::now();
            // A checkpoint does not wait for that of another process.
            while connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0))? {
                ensure!(started.elapsed() < LOCK_WAIT, Transient, "another process has been reading it for too long");
                std::thread::sleep(Duration::from_millis(10));
            }
            Ok(())
        };
        self.as_writer(work).await
    }

    async fn as_writer<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = Arc::clone(self);
        let mut writer = Arc::clone(&self.writer).lock_owned().await;
        let written = self.writing.run(move || {
            let (mut connection, inode) = this.reuse(writer.take())?;
            let result = work(&mut connection)?;
            *writer = Some((connection, inode));
            Ok(result)
        });
        written
            .await
            .map_err(|error| self.explain(error))
            .with_context(|| format!("cannot write to {}", self.path.display()))
    }

    pub fn bytes(&self) -> u64 {
        let size = |path: PathBuf| path.metadata().map_or(0, |file| file.len());
        size(self.path.clone()) + size(self.path.with_extension("sqlite-wal"))
    }

    /// SQLite's errors give their cause twice, or, when it cannot make a file beside its own, not at all.
    fn explain(&self, error: Error) -> Error {
        let own = error.details::<rusqlite::Error>();
        let code = own.and_then(rusqlite::Error::sqlite_error_code);
        let is_corrupt = matches!(code, Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt));
        if self.schema.is_derived && (is_corrupt || error.is(Code::NewerFormat)) {
            self.discard();
            return err!(Transient, "it could not be used, and is being made anew");
        }
        let is_full =
            self.path.parent().is_some_and(|folder| rustix::fs::statvfs(folder).is_ok_and(|disk| disk.f_bavail == 0));
        match code {
            _ if is_corrupt => {
                err!(Damaged, "it is damaged ({error}); restore it, or move it away and run `brackish replay`")
            }
            Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) if is_full => err!(Transient, "the disk is full"),
            Some(_) => err!(Transient, "{error}"),
            // A column that has another type than it was written with.
            None if own.is_some() => err!(Damaged, "{error}"),
            None => error,
        }
    }

    fn discard(&self) {
        self.readers.lock().clear();
        self.writer.try_lock().map(|mut writer| writer.take()).ok();
        for extension in ["sqlite-wal", "sqlite-shm", "sqlite"] {
            std::fs::remove_file(self.path.with_extension(extension)).ok();
        }
    }

    /// A connection to a file that has been deleted or replaced would go on working, on data that nobody else can see.
    fn reuse(&self, open: Option<Open>) -> Result<Open> {
        let inode = || self.path.metadata().ok().map(|file| file.ino());
        match open {
            Some(open) if open.1.is_some() && open.1 == inode() => Ok(open),
            _ => Ok((self.connect()?, inode())),
        }
    }

    fn connect(&self) -> Result<Connection> {
        let started = Instant::now();
        loop {
            // Changing a new file's journal mode does not wait for another process that is doing the same.
            match self.try_connect() {
                Err(error) if is_busy(&error) && started.elapsed() < LOCK_WAIT => {
                    std::thread::sleep(Duration::from_millis(10))
                }
                connected => return connected,
            }
        }
    }

    fn try_connect(&self) -> Result<Connection> {
        let SqliteSchema { is_derived, versions } = self.schema;
        let version = versions.len() as i32;
        let synchronous = if *is_derived { "NORMAL" } else { "FULL" };
        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(LOCK_WAIT)?;
        let stored =
            |connection: &Connection| connection.query_row("PRAGMA user_version", [], |row| row.get::<_, i32>(0));
        if stored(&connection)? == 0 {
            connection.execute_batch(
                "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL",
            )?;
        }
        if (0..version).contains(&stored(&connection)?) {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // Another process may have come first.
            for (reached, statements) in (1..).zip(*versions).skip(stored(&transaction)? as usize) {
                transaction.execute_batch(&format!("{statements}; PRAGMA user_version = {reached}"))?;
            }
            transaction.commit()?;
        }
        let found = stored(&connection)?;
        if found != version {
            bail!(NewerFormat, "it has format {found} and this Brackish knows format {version}; upgrade Brackish");
        }
        connection.execute_batch(&format!(
            "PRAGMA synchronous = {synchronous}; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 33554432"
        ))?;
        Ok(connection)
    }
}

/// Gives the pages of deleted rows back to the file system.
pub fn release_space(transaction: &Transaction) -> Result<()> {
    let mut statement = transaction.prepare("PRAGMA incremental_vacuum")?;
    let mut steps = statement.query([])?;
    while steps.next()?.is_some() {}
    Ok(())
}

fn is_busy(error: &Error) -> bool {
    error.details::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code) == Some(ErrorCode::DatabaseBusy)
}

//! A program that prints JSON Lines. Nothing can ask it for a line again, so a stop ends it and reads its pipe to the end.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Context, Result, ensure};
use brackish_runtime::BATCH_ROWS;
use brackish_schemas::MAX_RECORD_BYTES;
use brackish_stores::storage::nonce;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_64;

use super::{Input, POLL_BYTES, Polled, pack, unpack};
use crate::connector::Connector;
use crate::given::Given;

/// How long lines are gathered for one write.
const GATHER: Duration = Duration::from_millis(100);
const MAX_COMPLAINT_BYTES: u64 = 500;
/// A line that is cut to this length is still too large without its ending, and so is set aside.
const CUT_LINE_BYTES: usize = MAX_RECORD_BYTES + 3;
/// The interrupt is first because Python, for one, flushes what it has printed after that, and not after the others.
const SIGNALS: [&str; 3] = ["INT", "TERM", "KILL"];
const SIGNAL_EVERY: Duration = Duration::from_secs(2);

struct Command {
    words: Vec<String>,
    folder: PathBuf,
    every: Duration,
    running: Option<Running>,
    /// The last batch, which is kept until the cursor is its id.
    lines: Vec<Vec<u8>>,
    /// Random, since another process may write for this source in between.
    batch_id: u64,
}

struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
    /// What has come of the next line.
    line: Vec<u8>,
    complaint: AbortOnDropHandle<String>,
    /// How many of [`SIGNALS`] it has had, and when it had the last.
    signalled: Option<(usize, Instant)>,
}

pub fn configure(words: &[String], folder: &Path, given: &mut Given) -> Box<dyn Input> {
    let every = given.period("every", Duration::from_secs(1));
    let words = words.to_vec();
    let folder = folder.to_owned();
    Box::new(Command { words, folder, every, running: None, lines: Vec::new(), batch_id: 0 })
}

async fn last_line(errors: impl AsyncRead + Unpin) -> String {
    let mut errors = BufReader::new(errors);
    let mut line = Vec::new();
    let mut last = String::new();
    while (&mut errors).take(MAX_COMPLAINT_BYTES).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
        if !line.trim_ascii().is_empty() {
            last = format!(": {:?}", String::from_utf8_lossy(line.trim_ascii()));
        }
        line.clear();
    }
    last
}

fn record_of(line: &[u8]) -> Option<Vec<u8>> {
    if line.len() >= CUT_LINE_BYTES {
        return Some(line.to_vec());
    }
    let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    (!text.is_empty()).then(|| text.to_vec())
}

impl Running {
    /// An empty line is the end of the output. Nothing is lost if this is cancelled.
    async fn read_line(&mut self) -> std::io::Result<Vec<u8>> {
        loop {
            let read = (&mut self.output).take(1 << 20).read_until(b'\n', &mut self.line).await?;
            let is_whole = read == 0 || self.line.ends_with(b"\n");
            self.line.truncate(CUT_LINE_BYTES);
            if is_whole {
                return Ok(std::mem::take(&mut self.line));
            }
        }
    }

    /// To the command and its children. It has an id until it is reaped, and until then no other group can have that id.
    fn signal(&self, name: &str) {
        let Some(group) = self.child.id() else { return };
        // The standard library can send only SIGKILL, and only to one process.
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", &format!("kill -s {name} -- -{group}")]).stdin(Stdio::null()).stderr(Stdio::null());
        if let Err(error) = shell.status() {
            tracing::warn!("cannot signal a source's command: {error}");
        }
    }

    /// Sends the next signal if it is due. Returns true once the last has had its time.
    fn urge_to_end(&mut self) -> bool {
        let sent = match self.signalled {
            None => 0,
            Some((_, at)) if at.elapsed() < SIGNAL_EVERY => return false,
            Some((sent, _)) => sent,
        };
        let Some(name) = SIGNALS.get(sent) else { return true };
        self.signal(name);
        self.signalled = Some((sent + 1, Instant::now()));
        false
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal("KILL");
    }
}

impl Command {
    fn start(&self) -> Result<Running> {
        let mut command = tokio::process::Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir(&self.folder).process_group(0).kill_on_drop(true);
        let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = started.with_context(|| format!("cannot start {}", self.words[0]))?;
        let (output, errors) = child.stdout.take().zip(child.stderr.take()).context("the command has no output")?;
        let complaint = AbortOnDropHandle::new(tokio::spawn(last_line(errors)));
        Ok(Running { child, output: BufReader::new(output), line: Vec::new(), complaint, signalled: None })
    }

    /// Fills `lines`. Returns true if there are none because the command has ended.
    async fn gather(&mut self, stop: &CancellationToken) -> Result<bool> {
        let is_stopping = stop.is_cancelled();
        let mut running = match self.running.take() {
            Some(running) => running,
            None if is_stopping => return Ok(true),
            None => self.start()?,
        };
        let is_long_dead = is_stopping && running.urge_to_end();
        let started = Instant::now();
        let mut bytes = 0;
        let mut has_ended = false;
        while !has_ended && self.lines.len() < 4 * BATCH_ROWS && bytes < POLL_BYTES {
            // An empty poll says that the command works, which one that is about to fail should not.
            let patience = if self.lines.is_empty() && !is_stopping { 20 * GATHER } else { GATHER };
            let line = tokio::select! {
                biased;
                line = running.read_line() => Some(line?),
                () = tokio::time::sleep_until(started + patience) => None,
                () = stop.cancelled(), if !is_stopping => None,
            };
            // A child that has left the group may keep the pipe open for ever.
            let Some(line) = line.or_else(|| is_long_dead.then(|| std::mem::take(&mut running.line))) else { break };
            has_ended = line.is_empty();
            bytes += line.len();
            self.lines.extend(record_of(&line));
        }
        if has_ended && self.lines.is_empty() {
            if is_stopping {
                tokio::time::timeout(SIGNAL_EVERY, running.child.wait()).await.ok();
                return Ok(true);
            }
            if let Some(status) = stop.run_until_cancelled(running.child.wait()).await.transpose()? {
                let complaint = tokio::time::timeout(GATHER, &mut running.complaint).await.ok().and_then(Result::ok);
                ensure!(
                    status.success(),
                    Transient,
                    "the command ended with {status}{}",
                    complaint.unwrap_or_default()
                );
                return Ok(true);
            }
        }
        self.running = Some(running);
        Ok(false)
    }
}

#[async_trait]
impl Input for Command {
    fn subject(&self) -> String {
        "command".into()
    }

    fn period(&self) -> Duration {
        self.every
    }

    fn is_volatile(&self) -> bool {
        true
    }

    fn has_unwritten(&self) -> bool {
        self.running.is_some() || !self.lines.is_empty()
    }

    async fn poll(&mut self, connector: &Connector, state: Option<&[u8]>) -> Result<Polled> {
        let started = Instant::now();
        if self.lines.is_empty() || unpack::<u64>(state)? == self.batch_id {
            self.lines.clear();
            self.batch_id = xxh3_64(nonce().as_bytes());
            if self.gather(&connector.stop).await? {
                return Ok(Polled { pause: started.elapsed() + self.every, ..Polled::default() });
            }
        }
        let state = if self.lines.is_empty() { None } else { pack(&self.batch_id)? };
        Ok(Polled { records: super::Message::all_json(self.lines.clone()), state, ..Polled::default() })
    }
}

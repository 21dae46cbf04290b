//! A program that prints JSON Lines. Nothing can ask it for a line again, so a crash loses those not yet written.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use brackish_infra::BATCH_ROWS;
use brackish_schemas::MAX_RECORD_BYTES;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout};
use tokio_util::task::AbortOnDropHandle;

use super::{Input, POLL_BYTES, Polled, pack, unpack};
use crate::given::Given;
use crate::supervisor::Task;

/// How long lines are gathered for one write.
const GATHER: Duration = Duration::from_millis(100);
const MAX_COMPLAINT_BYTES: u64 = 500;

struct Command {
    words: Vec<String>,
    folder: PathBuf,
    every: Duration,
    running: Option<Running>,
    /// The number of the last batch and its lines, which are kept until they are known to be written.
    last: (u64, Vec<Vec<u8>>),
}

struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
    /// What has come of the next line.
    line: Vec<u8>,
    complaint: AbortOnDropHandle<String>,
}

pub fn configure(words: &[String], folder: &Path, given: &mut Given) -> Box<dyn Input> {
    let every = given.period("every", Duration::from_secs(1));
    Box::new(Command { words: words.to_vec(), folder: folder.to_owned(), every, running: None, last: (0, Vec::new()) })
}

async fn last_line(errors: impl AsyncRead + Unpin) -> String {
    let (mut errors, mut line, mut last) = (BufReader::new(errors), Vec::new(), String::new());
    while (&mut errors).take(MAX_COMPLAINT_BYTES).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
        if !line.trim_ascii().is_empty() {
            last = format!(": {:?}", String::from_utf8_lossy(line.trim_ascii()));
        }
        line.clear();
    }
    last
}

impl Command {
    fn start(&self) -> Result<Running> {
        let mut command = tokio::process::Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir(&self.folder).kill_on_drop(true);
        let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = started.with_context(|| format!("cannot start {}", self.words[0]))?;
        let (output, errors) = child.stdout.take().zip(child.stderr.take()).context("the command has no output")?;
        let complaint = AbortOnDropHandle::new(tokio::spawn(last_line(errors)));
        Ok(Running { child, output: BufReader::new(output), line: Vec::new(), complaint })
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

    async fn poll(&mut self, _: &Task, state: Option<&[u8]>) -> Result<Polled> {
        let (written, started): (u64, _) = (unpack(state)?, tokio::time::Instant::now());
        if written + 1 != self.last.0 || self.last.1.is_empty() {
            self.last = (written + 1, Vec::new());
            let mut running = self.running.take().map_or_else(|| self.start(), Ok)?;
            let (lines, mut bytes) = (&mut self.last.1, 0);
            while lines.len() < 4 * BATCH_ROWS && bytes < POLL_BYTES {
                let mut output = (&mut running.output).take((MAX_RECORD_BYTES + 1 - running.line.len()) as u64);
                // An empty poll says that the command works, which one that is about to fail should not.
                let deadline = started + if lines.is_empty() { 20 * GATHER } else { GATHER };
                let Ok(read) = tokio::time::timeout_at(deadline, output.read_until(b'\n', &mut running.line)).await
                else {
                    break;
                };
                let (has_ended, line) = (read? == 0, std::mem::take(&mut running.line));
                ensure!(line.len() <= MAX_RECORD_BYTES, "a line is longer than the limit of {MAX_RECORD_BYTES} bytes");
                bytes += line.len();
                let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
                lines.extend((!text.is_empty()).then(|| text.to_vec()));
                if has_ended && lines.is_empty() {
                    let status = running.child.wait().await?;
                    let complaint = tokio::time::timeout(GATHER, running.complaint).await.ok().and_then(Result::ok);
                    ensure!(status.success(), "the command ended with {status}{}", complaint.unwrap_or_default());
                    return Ok(Polled { pause: started.elapsed() + self.every, ..Polled::default() });
                } else if has_ended {
                    break;
                }
            }
            self.running = Some(running);
        }
        let state = if self.last.1.is_empty() { None } else { pack(&self.last.0)? };
        Ok(Polled { records: self.last.1.clone(), state, pause: Duration::ZERO })
    }
}

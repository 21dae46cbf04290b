//! A throwaway project, on embedded stores. Its sources, sinks and alerts never run.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use brackish_batch::recompute::{Mode, recompute};
use brackish_compute::StreamPlan;
use brackish_error::{Context, Result, ensure};
use brackish_ingest::Spool;
use brackish_ingest::input::{self, Input};
use brackish_node::Node;
use brackish_operations::apply::Proposal;
use brackish_runtime::{blocking, now};
use brackish_schemas::sql::{parse, rewrite_options};
use brackish_schemas::{Mistakes, Offset, Records, SourceFile};
use tempfile::TempDir;

use super::Entry;
use crate::settings::Settings;

pub struct Sandbox {
    pub node: Arc<Node>,
    _folder: TempDir,
}

pub fn open(path: &Path, scratch: &Path) -> Result<Input> {
    ensure!(!path.is_dir(), Invalid, "{} is a folder; name a stream's files as in STREAM.1.csv", path.display());
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    Ok(Input::new(path.to_string_lossy(), file, scratch))
}

impl Sandbox {
    /// A reference table's file is among the `inputs`, under the table's name, or else in the real project's `folder`.
    pub async fn new(folder: &Path, files: &[SourceFile], inputs: &[Entry]) -> Result<Self> {
        let tables = parse(files).0.tables;
        let mut stand_ins = HashMap::new();
        for (table, input) in inputs.iter().filter_map(|input| Some((tables.get(&input.name)?, input))) {
            stand_ins.insert(table.file.as_str(), std::path::absolute(&input.path)?.to_string_lossy().into_owned());
        }
        let for_test = |option: &str, value: &str| {
            Ok(match (option, value) {
                // There is no registry here, and no topic is someone else's.
                ("format", "avro-confluent" | "protobuf-confluent") => Some("json".into()),
                ("writable", _) => Some("true".into()),
                ("file", file) => stand_ins.get(file).cloned(),
                _ => None,
            })
        };
        let files = files.iter().map(|file| rewrite_options(file, for_test)).collect::<Result<_, _>>();
        let files = files.map_err(|mistake| Mistakes(vec![mistake]))?;
        let own = tempfile::tempdir()?;
        let node = Node::open(Settings::default().node(own.path())).await?;
        Proposal::new(&node, files, folder).await?.apply(&node, "test".into(), false).await?;
        Ok(Self { node, _folder: own })
    }

    pub async fn recompute(&self) -> Result<()> {
        recompute(&self.node, Mode::Incremental).await.map(drop)
    }

    /// Writes the first half of each stream's rows, recomputes, and writes the rest. Returns warnings.
    pub async fn load_across_a_cut(&self, inputs: &[Entry]) -> Result<Vec<String>> {
        let program = self.node.programs.current().await?;
        let mut warnings = Vec::new();
        let mut second_halves = Vec::new();
        for files in inputs.chunk_by(|a, b| a.name == b.name) {
            if program.definitions.tables.contains_key(&files[0].name) {
                ensure!(files.len() == 1, Invalid, "the table `{}` takes one file", files[0].name);
                continue;
            }
            let stream = program.stream(&files[0].name).with_context(|| files[0].path.display().to_string())?;
            let mut chunks = Vec::new();
            for file in files {
                let (records, notes) = self.read(stream, &file.path).await?;
                chunks.extend(records);
                warnings.extend(notes);
            }
            let mut before_cut = chunks.iter().map(Records::len).sum::<usize>() / 2;
            let [mut first, mut second] = [self.spool(stream).await?, self.spool(stream).await?];
            for records in chunks {
                let middle = before_cut.min(records.len());
                before_cut -= middle;
                first.add(&records.range(Offset(0), Offset(middle as i64)))?;
                let rest = records.range(Offset(middle as i64), Offset(records.len() as i64));
                second.add(&Records::unplaced(rest.values, rest.encodings, None, now()))?;
            }
            first.commit().await?;
            second_halves.push(second);
        }
        self.recompute().await?;
        for spool in second_halves {
            spool.commit().await?;
        }
        Ok(warnings)
    }

    async fn spool(&self, stream: &Arc<StreamPlan>) -> Result<Spool> {
        let stores = &self.node.stores;
        Ok(Spool::new(stream, stores.feed(&stream.definition)?, &stores.scratch, false).await?.in_order())
    }

    /// Fails on a bad row, as `ingest` does. Also returns warnings.
    async fn read(&self, stream: &Arc<StreamPlan>, path: &Path) -> Result<(Vec<Records>, Vec<String>)> {
        let scratch = &self.node.stores.scratch;
        let [checked, read] = [open(path, scratch)?, open(path, scratch)?];
        let checking = self.spool(stream).await?;
        let stream = Arc::clone(stream);
        blocking(move || {
            checking.read(checked)?;
            let mut chunks = Vec::new();
            let notes = input::read(read, stream.decoder.for_input(), |chunk| {
                chunks.push(Records::unplaced(chunk.values, chunk.encodings, None, now()));
                Ok(())
            })?;
            Ok((chunks, notes))
        })
        .await
    }
}

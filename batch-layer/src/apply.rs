//! Making a project's files the current definitions.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use brackish_compute::Program;
use brackish_infra::catalog::{Revision, RevisionNumber, TableFile};
use brackish_infra::generations::Generation;
use brackish_infra::input::{self, Input};
use brackish_infra::{Stores, blocking, now};
use brackish_schemas::decode::Decoder;
use brackish_schemas::{Definitions, SourceFile, Stream, Table};

use crate::recompute::ensure_generation;
use crate::{archiver, topics};

#[derive(Debug, PartialEq, Eq)]
pub struct Change {
    pub verb: &'static str,
    pub kind: &'static str,
    pub name: String,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.verb, self.kind, self.name)
    }
}

/// Definitions that have no mistakes, and how they differ from the current ones.
pub struct Proposal {
    pub program: Program,
    pub changes: Vec<Change>,
    pub warnings: Vec<String>,
    base: Option<RevisionNumber>,
    revision: Revision,
    tables: Vec<TableFile>,
    dropped_streams: Vec<Stream>,
}

impl Proposal {
    /// Changes nothing. Fails with [`brackish_schemas::Mistakes`] if there are any. Tables' files are found from `folder`.
    pub async fn new(stores: &Stores, files: Vec<SourceFile>, folder: &Path) -> Result<Self> {
        let (definitions, mut mistakes) = brackish_schemas::sql::parse(&files);
        let (mut tables, mut warnings) = (BTreeMap::new(), Vec::new());
        for (name, table) in definitions.tables.iter().filter(|(name, _)| !definitions.broken.contains(*name)) {
            let (declared, folder, scratch) = (table.clone(), folder.to_owned(), stores.scratch.clone());
            match blocking(move || read_table(&declared, &folder, &scratch)).await {
                Ok((file, notes)) => {
                    tables.insert(name.clone(), file);
                    warnings.extend(notes);
                }
                Err(error) => {
                    let span = table.origin.find(&table.file).unwrap_or(table.origin.name);
                    mistakes.0.push(table.origin.mistake(span, format!("{error:#}")));
                }
            }
        }
        for stream in definitions.streams.values() {
            topics::check(stores, stream, &mut mistakes, &mut warnings).await?;
        }
        let rows = tables.iter().map(|(name, file)| (name.clone(), file.table.clone())).collect();
        let program = Program::compile(definitions, mistakes, &rows, Arc::clone(&stores.runtime)).await?;
        program.check().await?;

        let table_files = tables.iter().map(|(name, table)| (name.clone(), table.file.clone())).collect();
        let revision = Revision { created: now(), files, tables: table_files };
        let base = stores.catalog.current().await?;
        let old_revision = match base {
            Some(base) => stores.catalog.revision(base).await?,
            None => Revision { created: now(), files: Vec::new(), tables: BTreeMap::new() },
        };
        let (old, _) = brackish_schemas::sql::parse(&old_revision.files);
        let changes = changes(&contents(&old, &old_revision), &contents(&program.definitions, &revision));
        let dropped_streams =
            old.streams.into_values().filter(|old| !program.streams.contains_key(&old.name)).collect();
        Ok(Self { program, changes, warnings, base, revision, tables: tables.into_values().collect(), dropped_streams })
    }

    /// Returns once the definitions answer queries.
    pub async fn apply(self, stores: &Arc<Stores>) -> Result<Arc<Generation>> {
        // A dropped stream keeps its archive, which must therefore be complete.
        for stream in &self.dropped_streams {
            archiver::archive(&stores.feed(stream)?).await?;
        }
        for stream in self.program.definitions.streams.values() {
            stores.feed(stream)?.prepare(stream).await?;
        }
        if !self.changes.is_empty() {
            let number = RevisionNumber(self.base.unwrap_or_default().0 + 1);
            if !stores.catalog.add(number, &self.revision, self.tables).await? {
                let other = stores.catalog.revision(number).await?;
                let is_same = other.files == self.revision.files && other.tables == self.revision.tables;
                ensure!(
                    is_same,
                    "other definitions were applied at the same moment, as revision {number}; run `brackish apply` again"
                );
            }
        }
        let generation = ensure_generation(stores).await?;
        // Servers look for a new generation at each query only where that is a look at a folder.
        if !stores.storage.is_local() && self.base.is_some() && !self.changes.is_empty() {
            stores.let_others_notice().await;
        }
        Ok(generation)
    }
}

fn read_table(table: &Table, folder: &Path, scratch: &Path) -> Result<(TableFile, Vec<String>)> {
    let file = File::open(folder.join(&table.file)).with_context(|| format!("cannot open {}", table.file))?;
    let encoding = table.encoding.as_deref().map(input::encoding).transpose().map_err(anyhow::Error::msg)?;
    let input = Input { encoding, ..Input::new(&table.file, file, scratch) };
    let (rows, warnings) = input::read_table(input, &Decoder::new(&table.columns, table.time_zone))?;
    Ok((TableFile::new(rows)?, warnings))
}

/// Each definition's kind, and everything about it that matters.
type Contents = BTreeMap<String, (&'static str, String)>;

fn contents(definitions: &Definitions, revision: &Revision) -> Contents {
    let describe = |(name, kind, origin): (&str, _, &brackish_schemas::Origin)| {
        (name.to_owned(), (kind, format!("{} {:?}", origin.canonical(), revision.tables.get(name))))
    };
    definitions.origins().map(describe).collect()
}

fn changes(old: &Contents, new: &Contents) -> Vec<Change> {
    let change =
        |verb, (name, (kind, _)): (&String, &(&'static str, String))| Change { verb, kind, name: name.clone() };
    let kept = new.iter().filter(|(name, content)| old.get(*name) != Some(content));
    let dropped = old.iter().filter(|(name, _)| !new.contains_key(*name)).map(|entry| change("drop", entry));
    kept.map(|entry| change(if old.contains_key(entry.0) { "change" } else { "add" }, entry)).chain(dropped).collect()
}

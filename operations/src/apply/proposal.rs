//! Making a project's files, one statement, or an earlier revision, the current definitions.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use brackish_batch::archiver;
use brackish_batch::recompute::{Mode, recompute};
use brackish_compute::{DIALECT, Program, ReferenceTable};
use brackish_error::{Context, Error, Result, bail, ensure};
use brackish_ingest::input::{self, Input};
use brackish_node::Node;
use brackish_runtime::{blocking, now};
use brackish_schemas::decode::Decoder;
use brackish_schemas::sql::{MAX_SQL_BYTES, parse};
use brackish_schemas::{Definitions, Mistakes, SourceFile, Stream, Table};
use brackish_stores::catalog::{Revision, RevisionNumber, TableFile};
use brackish_stores::generations::Generation;

use super::preview::rejections;
use super::trial::Trial;
use super::warnings::{hasty_models, keyless_steps, unordered_histories};
use super::{history, topics};
use crate::plain::latest_seals;

/// In a revision, the path of each definition that was made through the API begins with this.
pub const API_FOLDER: &str = "api/";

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

/// A revision to build on. Before the first `apply` it is empty, and has number 0.
pub struct Base {
    pub number: RevisionNumber,
    pub revision: Revision,
    pub program: Arc<Program>,
}

impl Base {
    pub async fn load(node: &Node) -> Result<Self> {
        let Some(number) = node.stores.catalog.current().await? else {
            let program = Program::stored(
                Default::default(),
                &BTreeMap::new(),
                Arc::clone(&node.programs.runtime),
                Default::default(),
            )
            .await?;
            return Ok(Self { number: RevisionNumber(0), revision: Revision::default(), program: Arc::new(program) });
        };
        Self::at(node, number).await
    }

    pub async fn at(node: &Node, number: RevisionNumber) -> Result<Self> {
        Ok(Self {
            number,
            revision: node.stores.catalog.revision(number).await?,
            program: node.programs.get(number).await?,
        })
    }
}

/// Opens a file that a definition names, or that such a file imports.
pub type Opener<'a> = &'a (dyn Fn(&str) -> Result<Box<dyn Read + Send>> + Send + Sync);

/// Definitions that have no mistakes, and how they differ from the current ones.
pub struct Proposal {
    pub program: Program,
    /// The current definitions, which are empty before the first `apply`.
    pub old: Arc<Program>,
    pub changes: Vec<Change>,
    pub warnings: Vec<String>,
    pub base: RevisionNumber,
    pub revision: Revision,
    /// It must not count as done because someone else made the same change.
    is_exclusive: bool,
    /// Those that the catalog may not have yet.
    tables: Vec<TableFile>,
}

/// A revision, parsed, with the rows of its tables.
struct Parsed {
    revision: Revision,
    definitions: Definitions,
    mistakes: Mistakes,
    rows: BTreeMap<String, ReferenceTable>,
}

impl Proposal {
    /// Changes nothing. Fails with [`Mistakes`] if there are any. Tables' files are found from `folder`.
    pub async fn new(node: &Node, files: Vec<SourceFile>, folder: &Path) -> Result<Self> {
        Self::of_files(node, files, &|name| Ok(Box::new(File::open(folder.join(name))?))).await
    }

    /// What was defined through the API stays.
    pub async fn of_files(node: &Node, files: Vec<SourceFile>, open: Opener<'_>) -> Result<Self> {
        if let Some(file) = files.iter().find(|file| file.path.starts_with(API_FOLDER)) {
            bail!(
                Invalid,
                "{}: the folder {API_FOLDER} names what is defined through the API; give it another name",
                file.path
            );
        }
        let base = Base::load(node).await?;
        let owners = base.revision.owners.clone();
        // They go first, so that a name which both have is a mistake in the file, where it can be corrected.
        let owned = base.revision.files.iter().filter(|file| owners.contains_key(&file.path));
        let files: Vec<_> = owned.cloned().chain(files).collect();
        let (mut definitions, mut mistakes) = parse(&files);
        let schemas = definitions.load_schemas(&|path| read_schema(open, path), &mut mistakes);
        let mut tables = BTreeMap::new();
        let mut warnings = Vec::new();
        for (name, table) in definitions.tables.iter().filter(|(name, _)| !definitions.broken.contains(*name)) {
            let file = open(&table.file).with_context(|| format!("cannot open {}", table.file));
            let declared = table.clone();
            let scratch = node.stores.scratch.clone();
            match blocking(move || read_table(&declared, file?, &scratch)).await {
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
        let rows = tables.iter().map(|(name, file)| (name.clone(), file.table.clone())).collect();
        let table_files = tables.iter().map(|(name, table)| (name.clone(), table.file.clone())).collect();
        let revision = Revision { files, tables: table_files, schemas, owners, ..Revision::default() };
        let mut proposal = Self::plan(node, base, Parsed { revision, definitions, mistakes, rows }).await?;
        proposal.warnings.splice(..0, warnings);
        Ok(Self { tables: tables.into_values().collect(), ..proposal })
    }

    /// A return to an earlier revision, or to the one before the current one. It becomes a revision of its own.
    pub async fn restoring(node: &Node, number: Option<RevisionNumber>) -> Result<Self> {
        let base = Base::load(node).await?;
        let current = base.number;
        ensure!(
            number.is_some() || current.0 > 1,
            NotFound,
            "revision 1 is the only one, so there is nothing to return to"
        );
        let number = number.unwrap_or(RevisionNumber(current.0 - 1));
        ensure!(
            (1..=current.0).contains(&number.0),
            NotFound,
            "there is no revision {number}; they run from 1 to {current}"
        );
        let revision = Revision { restores: Some(number), ..node.stores.catalog.revision(number).await? };
        Self::of_revision(node, base, revision).await
    }

    /// `revision` is an edited copy of the base's, with no table that the catalog lacks.
    pub async fn edited(node: &Node, base: Base, revision: Revision) -> Result<Self> {
        let proposal = Self::of_revision(node, base, Revision { restores: None, ..revision }).await?;
        Ok(Self { is_exclusive: true, ..proposal })
    }

    async fn of_revision(node: &Node, base: Base, mut revision: Revision) -> Result<Self> {
        let (definitions, mistakes, schemas) = revision.parse();
        revision.schemas = schemas;
        revision.tables.retain(|name, _| definitions.tables.contains_key(name));
        let rows = node.stores.catalog.tables(&revision).await?;
        Self::plan(node, base, Parsed { revision, definitions, mistakes, rows }).await
    }

    async fn plan(node: &Node, base: Base, parsed: Parsed) -> Result<Self> {
        let Parsed { revision, definitions, mut mistakes, rows } = parsed;
        let mut warnings = Vec::new();
        for stream in definitions.streams.values() {
            topics::check(&node.stores, stream, &mut mistakes, &mut warnings).await?;
        }
        let program = base.program.successor(definitions, mistakes, &rows).await?;
        program.check().await?;
        let notes = base.program.changed_since(base.revision.dialect);
        warnings.extend(notes.into_values().chain(program.refused.values().cloned()));
        warnings.extend(keyless_steps(&base.program, &program));
        warnings.extend(hasty_models(&base.program, &program));
        warnings.extend(unordered_histories(&node.stores, &base.program, &program).await?);

        let old = contents(&base.program.definitions, &base.revision);
        let new = contents(&program.definitions, &revision);
        let changes = changes(&old, &new);
        let has_new_tables = changes.iter().any(|change| change.kind == "table" && change.verb == "change");
        warnings.extend(history::warnings(node, &base.program, &program, has_new_tables).await?);
        let old = base.program;
        let base = base.number;
        Ok(Self { program, old, changes, warnings, base, revision, is_exclusive: false, tables: Vec::new() })
    }

    /// The views and models that stay as they are written, and are computed again because of what they read.
    pub fn rebuilds(&self) -> Vec<Change> {
        let stored = |program: &Program| -> BTreeMap<String, (&'static str, String)> {
            let views = program.views.iter().filter(|(_, view)| view.materialized);
            let views = views.map(|(name, view)| (name.clone(), ("materialized view", view.fingerprint.clone())));
            views
                .chain(program.models().map(|model| (model.name.clone(), ("model", model.fingerprint.clone()))))
                .collect()
        };
        let mut rebuilds = changes(&stored(&self.old), &stored(&self.program));
        rebuilds.retain(|rebuild| self.changes.iter().all(|change| change.name != rebuild.name));
        rebuilds.into_iter().map(|change| Change { verb: "rebuild", ..change }).collect()
    }

    fn dropped_streams(&self) -> impl Iterator<Item = &Stream> {
        self.old.definitions.streams.values().filter(|old| !self.program.streams.contains_key(&old.name))
    }

    /// What would no longer be in any answer. It takes a reading of each changed stream's history.
    pub async fn losses(&self, node: &Node) -> Result<Vec<String>> {
        let dropped = self.dropped_streams().map(|Stream { name, .. }| {
            format!("the stream `{name}` is dropped: its archive is kept, but it can no longer be queried, and takes no new records")
        });
        Ok([dropped.collect(), rejections(node, &self.old, &self.program).await?].concat())
    }

    /// Why new or changed views and models would fail on the present data. One that fails now, and is reached only
    /// through what it reads, does not count.
    pub async fn failures(&self, node: &Arc<Node>) -> Result<Vec<String>> {
        let seals = [latest_seals(&node.stores, &self.program).await?, latest_seals(&node.stores, &self.old).await?];
        let mut new = Trial::new(node, &self.program, &seals[0]);
        let mut old = Trial::new(node, &self.old, &seals[1]);
        let reached = self.program.views.iter().map(|(name, view)| (name, &view.fingerprint));
        let reached = reached.chain(self.program.models().map(|model| (&model.name, &model.fingerprint)));
        let reached = reached.filter(|(name, fingerprint)| self.old.fingerprint_of(name) != Some(fingerprint));
        let mut failures = Vec::new();
        for name in reached.map(|(name, _)| name).collect::<Vec<_>>() {
            if let Some(failure) = new.failure(name).await?
                && (self.changes.iter().any(|change| change.name == *name) || old.failure(name).await?.is_none())
                && !failures.contains(&failure)
            {
                failures.push(failure);
            }
        }
        Ok(failures)
    }

    /// Returns once the definitions answer queries. The old ones answer until then. It gives up sealed history only with
    /// `accept_loss`.
    pub async fn apply(self, node: &Arc<Node>, author: String, accept_loss: bool) -> Result<Arc<Generation>> {
        // A dropped stream keeps its archive, which must therefore be complete.
        for stream in self.dropped_streams().collect::<Vec<_>>() {
            archiver::archive(&node.stores.feed(stream)?).await?;
        }
        for stream in self.program.definitions.streams.values() {
            node.stores.feed(stream)?.prepare(stream).await?;
        }
        let number = RevisionNumber(self.base.0 + u64::from(!self.changes.is_empty()));
        history::hold(&node.stores, [&self.old, &self.program], number, accept_loss).await?;
        if !self.changes.is_empty() {
            let changes = self.changes.iter().map(Change::to_string).collect();
            let revision = Revision { created: now(), author, changes, dialect: DIALECT, ..self.revision };
            if !node.stores.catalog.add(number, &revision, self.tables).await? {
                let other = node.stores.catalog.revision(number).await?;
                let is_same =
                    (other.files, other.tables, other.schemas) == (revision.files, revision.tables, revision.schemas);
                ensure!(
                    is_same && !self.is_exclusive,
                    Raced,
                    "other definitions were applied at the same moment, as revision {number}; run the command again"
                );
            }
        }
        let revision = node.stores.catalog.applied().await?;
        match node.latest_generation().await? {
            Some(generation) if self.changes.is_empty() && generation.manifest.revision >= revision => Ok(generation),
            _ => recompute(node, Mode::Incremental).await,
        }
    }
}

/// The text of a `.proto` file.
pub fn read_schema(open: Opener, path: &str) -> Result<String, String> {
    let read = || {
        let mut bytes = Vec::new();
        open(path)?.take(MAX_SQL_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= MAX_SQL_BYTES, StatementLimit, "it is larger than the limit of {MAX_SQL_BYTES} bytes");
        // Only its comments can have other than ASCII in them, so another encoding of those does no harm.
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    };
    read().map_err(|error| format!("{error:#}"))
}

fn read_table(table: &Table, file: Box<dyn Read + Send>, scratch: &Path) -> Result<(TableFile, Vec<String>)> {
    let encoding = table.encoding.as_deref().map(input::encoding).transpose().map_err(Error::invalid)?;
    let input = Input { encoding, ..Input::new(&table.file, file, scratch) };
    let (rows, warnings) = input::read_table(input, &Decoder::new(&table.columns, table.time_zone))?;
    Ok((TableFile::new(rows)?, warnings))
}

/// Each definition's kind, and everything about it that matters.
type Contents = BTreeMap<String, (&'static str, String)>;

fn contents(definitions: &Definitions, revision: &Revision) -> Contents {
    let describe = |(name, kind, origin): (&str, _, &brackish_schemas::Origin)| {
        let owner = revision.owners.get(&origin.file.path);
        // The catalog has the only copy of such a text, so its layout and comments count too.
        let text = if owner.is_some() { origin.file.text.clone() } else { origin.canonical() };
        let schema = definitions.streams.get(name).and_then(Stream::schema_digest);
        (name.to_owned(), (kind, format!("{text} {owner:?} {:?} {schema:?}", revision.tables.get(name))))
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

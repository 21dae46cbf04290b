//! The changes of a query from one snapshot to the next.
//!
//! All that a query reads is a list of immutable runs, and two snapshots share most of theirs, even across generations.
//! So the changes are in the runs that only one of them has. Nothing is kept for a follower but its last list, and one
//! that falls behind costs no more for that.

use std::sync::{Arc, Weak};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema};
use brackish_compute::engine::batch_bytes;
use brackish_compute::{
    Changed, Fold, Following, Hashes, Link, MAX_WHOLE_BYTES, Origin, Program, Query, Slot, of_running,
};
use brackish_error::{Kind, Result, ensure};
use brackish_runtime::blocking;
use brackish_schemas::PrimaryKey;
use brackish_stores::runs::{Run, RunReader, SHARD_BYTES, Wanted, ranges};

use crate::Snapshot;
use crate::stages::{Spill, runs_at_cut};

const RANGE_BYTES: u64 = 8 * SHARD_BYTES as u64;

/// Follows one query.
#[derive(Default)]
pub struct Follower {
    /// The query under the definitions that it was last given, unless it must run whole under those.
    plan: Option<(Arc<Program>, Option<Arc<Following>>)>,
    /// For each of its branches, what that read the last time.
    last: Option<Vec<Version>>,
}

pub struct Changes {
    pub rows: Changed,
    /// The added rows are all that the query has, and any others that were given before are gone.
    pub is_whole: bool,
}

impl Changes {
    /// The removed rows and then the added ones, with the column that tells them apart.
    pub(crate) fn marked(&self) -> Result<RecordBatch> {
        const MARK: &str = PrimaryKey::ADDED_COLUMNS[0];
        let Changed { removed, added } = &self.rows;
        ensure!(
            added.column_by_name(MARK).is_none(),
            Invalid,
            "changes have a column `{MARK}`; rename the query's with AS"
        );
        let rows = concat_batches(added.schema_ref(), [removed, added])?;
        let marks: BooleanArray = (0..rows.num_rows()).map(|row| row < removed.num_rows()).collect();
        let fields = [&rows.schema_ref().fields()[..], &[Arc::new(Field::new(MARK, DataType::Boolean, true))]].concat();
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), [rows.columns(), &[Arc::new(marks)]].concat())?)
    }
}

#[derive(Default)]
struct Version {
    parts: Vec<Part>,
    /// Keeps the files of a stage's runs.
    _spill: Option<Arc<Spill>>,
}

struct Part {
    run: Run,
    /// The link whose state it is. Weak, so that no other link can take its address, and yet its other folds are freed.
    link: Option<Weak<Link>>,
}

impl Part {
    fn is_same(&self, other: &Self) -> bool {
        self.link.as_ref().zip(other.link.as_ref()).map_or_else(|| self.run.is_same(&other.run), |(a, b)| a.ptr_eq(b))
    }
}

impl Version {
    fn runs(&self) -> Vec<Run> {
        self.parts.iter().map(|part| part.run.clone()).collect()
    }

    fn runs_not_in(&self, other: &Self) -> Vec<Run> {
        let own = self.parts.iter().filter(|part| !other.parts.iter().any(|other| part.is_same(other)));
        own.map(|part| part.run.clone()).collect()
    }

    async fn of_fold(snapshot: &Snapshot, fold: &Arc<Fold>) -> Result<Self> {
        let links = snapshot.working_links(fold)?;
        let at_cut = runs_at_cut(&snapshot.generation, fold).await?;
        let index = snapshot.generation.program.fold_index(fold);
        let fold = Arc::clone(fold);
        blocking(move || {
            let mut parts: Vec<Part> = at_cut.into_iter().map(|run| Part { run, link: None }).collect();
            for link in links {
                parts.push(Part { run: Run::held(link.hashed(&fold, index)?), link: Some(Arc::downgrade(&link)) });
            }
            Ok(Self { parts, _spill: None })
        })
        .await
    }

    /// `None` if it is a stage that has been given up.
    async fn of(snapshot: &Snapshot, origin: &Origin) -> Result<Option<Self>> {
        match origin {
            Origin::Constant(..) => Ok(Some(Self::default())),
            Origin::Rows(fold) => Self::of_fold(snapshot, fold).await.map(Some),
            Origin::Stage(stage) if let Some(fold) = stage.fold() => Self::of_fold(snapshot, fold).await.map(Some),
            Origin::Stage(stage) => {
                let Some(state) = snapshot.state_of(stage).await? else { return Ok(None) };
                let Some(runs) = state.output_runs(stage).await? else { return Ok(None) };
                let parts = runs.into_iter().map(|run| Part { run, link: None }).collect();
                Ok(Some(Self { parts, _spill: Some(state.spill()) }))
            }
        }
    }
}

impl Follower {
    /// The next changes will be all the rows.
    pub fn start_again(&mut self) {
        self.last = None;
    }

    /// One whose first changes are those since `snapshot`. `None` if the query must run whole to learn them.
    pub(crate) async fn after(query: &Query, snapshot: &Snapshot) -> Result<Option<Self>> {
        let mut follower = Self::default();
        let found = follower.versions(query, snapshot).await?;
        Ok(found.map(|(_, versions)| Self { last: Some(versions), ..follower }))
    }

    async fn versions(&mut self, query: &Query, snapshot: &Snapshot) -> Result<Option<(Arc<Following>, Vec<Version>)>> {
        let program = &snapshot.generation.program;
        if self.plan.as_ref().is_none_or(|(known, _)| !Arc::ptr_eq(known, program)) {
            let following = program.following(query).await.map_err(|error| of_running(&error))?;
            *self = Self { plan: Some((Arc::clone(program), following.map(Arc::new))), last: None };
        }
        let Some((_, Some(following))) = &self.plan else { return Ok(None) };
        let mut versions = Vec::new();
        for branch in following.branches() {
            let Some(version) = Version::of(snapshot, &branch.origin).await? else { return Ok(None) };
            versions.push(version);
        }
        Ok(Some((Arc::clone(following), versions)))
    }

    /// `None` if the query must run whole to learn its changes. It is the same query each time.
    pub async fn next(&mut self, query: &Query, snapshot: &Snapshot) -> Result<Option<Changes>> {
        let found = self.versions(query, snapshot).await;
        let last = self.last.take();
        let Some((following, versions)) = found? else { return Ok(None) };
        let reader = Spill::reader_of(&snapshot.stores)?;
        let changes = match between(&following, &reader, last.as_deref(), &versions).await {
            // Clean-up has taken the files of the last look's generation.
            Err(error) if error.kind() == Kind::Damaged && last.is_some() => {
                between(&following, &reader, None, &versions).await
            }
            changes => changes,
        }?;
        self.last = Some(versions);
        Ok(Some(changes))
    }
}

async fn between(
    following: &Arc<Following>,
    reader: &RunReader,
    old: Option<&[Version]>,
    new: &[Version],
) -> Result<Changes> {
    let nothing = Version::default();
    let mut changes = if old.is_none() { following.constants()? } else { Vec::new() };
    let mut bytes = 0;
    for (branch, new) in new.iter().enumerate() {
        let old = old.map_or(&nothing, |old| &old[branch]);
        let pair =
            Pair { following, branch, reader, old, new, differing: [old.runs_not_in(new), new.runs_not_in(old)] };
        for range in ranges(pair.differing.iter().flatten().flat_map(Run::block_sizes), RANGE_BYTES) {
            let found = pair.changes(&range).await?;
            bytes += found.iter().map(batch_bytes).sum::<usize>();
            ensure!(
                bytes <= MAX_WHOLE_BYTES,
                DataLimit,
                "its rows are larger than the limit of {MAX_WHOLE_BYTES} bytes"
            );
            changes.extend(found);
        }
    }
    let following = Arc::clone(following);
    Ok(Changes { rows: blocking(move || following.total(&changes)).await?, is_whole: old.is_none() })
}

/// Two versions of what one branch reads.
struct Pair<'a> {
    following: &'a Arc<Following>,
    branch: usize,
    reader: &'a RunReader,
    old: &'a Version,
    new: &'a Version,
    /// The runs that only the old one has, and those that only the new one has.
    differing: [Vec<Run>; 2],
}

impl Pair<'_> {
    async fn changes(&self, range: &Hashes) -> Result<Vec<RecordBatch>> {
        let origin = &self.following.branches()[self.branch].origin;
        let with_groups = origin.stage().filter(|stage| stage.fold().is_some());
        let schema = with_groups.map_or_else(|| origin.schema(), |stage| stage.schema_of(Slot::State));
        let mut old = self.reader.read(&self.differing[0], &schema, Wanted::Within(range)).await?;
        let mut new = self.reader.read(&self.differing[1], &schema, Wanted::Within(range)).await?;
        if old.is_empty() && new.is_empty() {
            return Ok(Vec::new());
        } else if with_groups.is_some() {
            // A group's result takes all its parts. It can change only when they do, even by rounding.
            let mut touched = [old.distinct(), new.distinct()].concat();
            touched.sort();
            old = self.reader.read(&self.old.runs(), &schema, Wanted::Listed(&touched)).await?;
            new = self.reader.read(&self.new.runs(), &schema, Wanted::Listed(&touched)).await?;
        }
        let following = Arc::clone(self.following);
        let branch = self.branch;
        blocking(move || following.between(branch, &old, &new)).await
    }
}

//! What becomes of a database source's cursor when its `connection` or `query` changes.
//!
//! The new rows may be the same ones by another way, or those of another table, and only the user knows which. The answer
//! is read from the catalog's revisions, so it holds even if the source does not run until after later changes.

use std::str::FromStr;

use brackish_error::Result;
use brackish_schemas::Source;
use brackish_schemas::sql::parse;
use brackish_stores::catalog::{Catalog, RevisionNumber};

use crate::connector::Connector;

#[derive(Clone, Copy, PartialEq)]
pub enum OnChange {
    Continue,
    Restart,
}

impl FromStr for OnChange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "continue" => Ok(Self::Continue),
            "restart" => Ok(Self::Restart),
            _ => Err("must be 'continue' or 'restart'".into()),
        }
    }
}

fn option<'a>(source: &'a Source, name: &str) -> Option<&'a str> {
    source.options.get(name).map(|(value, _)| value)
}

pub(super) fn reads_a_database(source: &Source) -> bool {
    option(source, "incrementing").or(option(source, "timestamp")).is_some()
}

/// Whether one's cursor would fit the other. If not, the source starts again without being asked.
fn follows_the_same(old: &Source, new: &Source) -> bool {
    old.stream == new.stream
        && ["table", "incrementing", "timestamp"].iter().all(|name| option(old, name) == option(new, name))
}

pub(super) fn changed_option(old: &Source, new: &Source) -> Option<&'static str> {
    ["connection", "query"]
        .into_iter()
        .find(|name| option(old, name).map(str::trim) != option(new, name).map(str::trim))
}

/// A rollback cannot be given an option, and is of the same kind as the change that it undoes.
pub(super) fn answer(old: &Source, new: &Source, is_rollback: bool) -> Option<OnChange> {
    let undone = option(old, "on_change").filter(|_| is_rollback);
    undone.or(option(new, "on_change"))?.parse().ok()
}

struct Version {
    source: Source,
    is_rollback: bool,
}

/// The source `name` in one revision, if it had a cursor like that of `like`.
async fn version(catalog: &Catalog, number: u64, name: &str, like: &Source) -> Result<Option<Version>> {
    let revision = catalog.revision(RevisionNumber(number)).await?;
    let source = parse(&revision.files).0.sources.remove(name).filter(|source| follows_the_same(source, like));
    Ok(source.map(|source| Version { source, is_rollback: revision.restores.is_some() }))
}

/// Whether a revision after `heeded`, up to the task's own, told the source to start again.
pub(super) async fn was_restarted(connector: &Connector, source: &Source, heeded: RevisionNumber) -> Result<bool> {
    if !reads_a_database(source) || heeded >= connector.revision {
        return Ok(false);
    }
    let mut previous: Option<Source> = None;
    for number in heeded.0.max(1)..=connector.revision.0 {
        let Some(new) = version(&connector.node.stores.catalog, number, &connector.name, source).await? else {
            continue;
        };
        if let Some(old) = &previous
            && changed_option(old, &new.source).is_some()
            && answer(old, &new.source, new.is_rollback) == Some(OnChange::Restart)
        {
            return Ok(true);
        }
        previous = Some(new.source);
    }
    Ok(false)
}

/// A cursor outlives its source, so this looks further back than `base`.
pub(super) async fn last_version(
    catalog: &Catalog,
    base: RevisionNumber,
    name: &str,
    like: &Source,
) -> Result<Option<Source>> {
    for number in (1..=base.0).rev() {
        if let Some(version) = version(catalog, number, name, like).await? {
            return Ok(Some(version.source));
        }
    }
    Ok(None)
}

//! Whose rows a destination has. A sink that follows a view replaces and deletes rows, so they must all be its own.

use brackish_compute::Program;
use brackish_error::{Error, Result, err};
use brackish_node::Node;
use brackish_stores::Stores;
use brackish_stores::catalog::RevisionNumber;

use super::progress::SinkPosition;
use crate::state;

/// The options that say where a sink writes.
const ADDRESS: [&str; 3] = ["connection", "table", "topic"];

/// The default is a sink that has never run, and so owns nothing.
#[derive(Default)]
pub struct Owner {
    pub id: String,
    /// Release 0.1.0 ran this sink on this destination. It marked no row, and deleted all that were not its own.
    pub inherits: bool,
}

impl Owner {
    /// `program` has the sink as it is now.
    pub async fn of(node: &Node, program: &Program, name: &str, progress: &SinkPosition) -> Result<Self> {
        let mut owner = Self { id: progress.id.clone(), inherits: false };
        if !progress.marks_its_rows
            && let Some(revision) = last_unmarked_run(&node.stores, name).await?
        {
            let earlier = node.programs.get(revision).await?;
            let followed_view = earlier.sinks.get(name).is_none_or(|plan| plan.select().is_none());
            owner.inherits = followed_view && address(&earlier, name) == address(program, name);
        }
        Ok(owner)
    }
}

fn address<'a>(program: &'a Program, name: &str) -> Option<[Option<&'a str>; 3]> {
    let options = &program.definitions.sinks.get(name)?.options;
    Some(ADDRESS.map(|option| options.get(option).map(|(value, _)| value)))
}

/// The revision that the sink last reported. Reports are disposable, so failing that, the last that 0.1.0 applied.
async fn last_unmarked_run(stores: &Stores, name: &str) -> Result<Option<RevisionNumber>> {
    if let Some(reported) = state::report(&stores.storage).await.connectors.get(name).and_then(|health| health.revision)
    {
        return Ok(Some(reported));
    }
    for number in (1..=stores.catalog.applied().await?.0).rev().map(RevisionNumber) {
        if stores.catalog.revision(number).await?.dialect == 0 {
            return Ok(Some(number));
        }
    }
    Ok(None)
}

/// `kind` is `table`, `topic` or `path`, as the option is called.
pub fn refusal(kind: &str, name: &str) -> Error {
    err!(
        Conflict,
        "the {kind} `{name}` has data that this sink did not write, and a sink that follows a view replaces and deletes \
         rows. It was left as it is. Give the sink another `{kind}`, or empty this one"
    )
}

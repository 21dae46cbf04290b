//! What is allowed in new definitions, and may not be what their author expects.

use std::collections::BTreeSet;

use brackish_compute::Program;
use brackish_error::Result;
use brackish_stores::Stores;

use crate::plain::reach;

/// One for each new or changed view that has an operator with no key.
pub fn keyless_steps(old: &Program, new: &Program) -> BTreeSet<String> {
    let changed = new.views.iter().filter(|(name, view)| old.fingerprint_of(name) != Some(&view.fingerprint));
    let warnings = changed.flat_map(|(name, view)| {
        view.steps.iter().filter_map(|step| step.lacks_key).map(move |(operator, remedy)| {
            format!(
                "`{name}` has {operator} with no key, which takes all its rows together, even for a query of one. If \
                 its rows fall into groups, {remedy}"
            )
        })
    });
    warnings.collect()
}

/// One for each stream whose records were divided among its partitions by something other than its new key.
pub async fn unordered_histories(stores: &Stores, old: &Program, new: &Program) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (name, rows) in &new.keyed {
        let Some(before) = old.definitions.streams.get(name) else { continue };
        let has_version = new.definitions.streams[name].primary_key.iter().any(|key| key.version.is_some());
        let is_new = old.keyed.get(name).is_none_or(|earlier| earlier.key != rows.key);
        if is_new && !has_version && reach(stores, before).await?.iter().count() > 1 {
            warnings.push(format!(
                "`{name}` has a new PRIMARY KEY and no `version`. Its earlier events of one key may lie in several \
                 partitions, and the log does not know the order of those that were written at one moment, as from one \
                 file. If that order matters, give it a `version`"
            ));
        }
    }
    Ok(warnings)
}

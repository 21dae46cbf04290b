//! What is allowed in new definitions, and may not be what their author expects.

use std::collections::BTreeSet;

use brackish_compute::{Program, Step};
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

/// One for each new or changed model that would learn a row at once, although the row may still change.
pub fn hasty_models(old: &Program, new: &Program) -> Vec<String> {
    let only_adds = |step: &Step| ["rows", "inner join", "union", "hop"].contains(&step.operator.as_str());
    let changed = new.view_models.iter().filter(|model| old.fingerprint_of(&model.name) != Some(&model.fingerprint));
    let hasty =
        changed.filter(|model| model.label_wait.is_zero() && !new.views[&model.name].steps.iter().all(only_adds));
    let warning = |name: &str| {
        format!(
            "`{name}` learns each row online as soon as it appears, even if its label is yet to come or the row may \
             still change. If so, give it an `event_time` and a `label_wait`"
        )
    };
    hasty.map(|model| warning(&model.name)).collect()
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

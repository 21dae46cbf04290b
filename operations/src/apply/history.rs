//! What new definitions mean for retention, and for the history that views keep of expired records.

use std::collections::BTreeSet;

use brackish_batch::MAX_TRIES;
use brackish_batch::expiry::Survey;
use brackish_compute::{Program, ViewPlan};
use brackish_error::{Result, bail, ensure};
use brackish_node::Node;
use brackish_runtime::now;
use brackish_schemas::{Stream, Time};
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::seals::{Seal, view_complete_since};
use brackish_stores::{Commit, Stores};

use super::would_lose;
use crate::plain::{Seals, latest_seals, reach};
use crate::text::counted;

/// The options that decide which records are events, and what those hold.
const DECIDING: [&str; 5] = ["exclude", "dedup_key", "event_time", "time_zone", "deleted"];

/// The history of one stream that would no longer be in any answer.
fn losses_in(seal: &Seal, stream: &str, old: &Program, new: &Program) -> Vec<String> {
    // `None` for a view that does not read the stream.
    let since = |view: &ViewPlan| {
        view.needs.folds.iter().filter(|fold| fold.stream == stream).map(|fold| seal.complete_since_for(fold)).max()
    };
    let mut losses = Vec::new();
    let mut named = BTreeSet::new();
    for (name, view) in new.views.iter().chain(&new.keyed).filter(|(_, view)| view.materialized) {
        if let (Some(before), Some(Some(after))) = (old.rows_of(name).and_then(since), since(view))
            && before < Some(after)
        {
            named.insert(name);
            losses.push(format!(
                "`{name}` would lose its history from before {after}, since those records of `{stream}` have expired and \
                 cannot be counted another way. To keep it, leave `{name}` as it is, and give the new query a new name"
            ));
        }
    }
    for sealed in seal.unkept(new, stream).filter(|sealed| !new.refused.contains_key(&sealed.owner)) {
        if (!sealed.is_released || sealed.is_kept_by(old, stream)) && named.insert(&sealed.owner) {
            losses.push(format!(
                "`{}` has history from before {} that no view would keep whole, and those records of `{stream}` have expired",
                sealed.owner,
                seal.complete_since.unwrap_or_default()
            ));
        }
    }
    losses
}

pub async fn losses(stores: &Stores, old: &Program, new: &Program) -> Result<Vec<String>> {
    Ok(latest_seals(stores, new).await?.iter().flat_map(|(stream, seal)| losses_in(seal, stream, old, new)).collect())
}

/// Records which history is given up, and keeps each floor where it is until `revision` has been added. An expiry in
/// between would seal for the old definitions, and the new ones would lack records that they were checked with.
pub async fn hold(
    stores: &Stores,
    [old, new]: [&Program; 2],
    revision: RevisionNumber,
    accept_loss: bool,
) -> Result<()> {
    'streams: for (name, plan) in &new.streams {
        let feed = stores.feed(&plan.definition)?;
        let expires = old.streams.get(name).is_some_and(|old| old.definition.retention.is_some());
        for _ in 0..MAX_TRIES {
            let (base, mut seal) = feed.seals.latest().await?;
            let losses = losses_in(&seal, name, old, new);
            ensure!(accept_loss || losses.is_empty(), would_lose(Vec::new(), losses));
            if !expires && losses.is_empty() {
                continue 'streams;
            }
            for sealed in &mut seal.folds {
                sealed.is_released |= !sealed.is_kept_by(new, name) && !new.refused.contains_key(&sealed.owner);
            }
            seal.awaited = Some((revision, now()));
            if feed.seals.commit(base, &seal).await? == Commit::Done {
                continue 'streams;
            }
        }
        bail!(Transient, "records of `{name}` kept expiring meanwhile; run the command again");
    }
    Ok(())
}

/// What a shorter retention will take, and what the changed views will and will not have.
pub async fn warnings(node: &Node, old: &Program, new: &Program, has_new_tables: bool) -> Result<Vec<String>> {
    let seals = latest_seals(&node.stores, new).await?;
    let mut warnings = Vec::new();
    for (name, stream) in &new.definitions.streams {
        let before = old.definitions.streams.get(name);
        warnings.extend(shortened(node, before, stream, &seals[name]).await?);
        let keeps_rows = |stream: &Stream| stream.primary_key.is_some() && stream.retention.is_some();
        if keeps_rows(stream) && !before.is_some_and(keeps_rows) {
            warnings.push(format!(
                "`{name}` has a primary key, so its retention drops only old versions: a row stays until it is deleted"
            ));
        }
        if let Some(time) = seals[name].complete_since.filter(|_| !seals[name].folds.is_empty())
            && (has_new_tables || before.is_some_and(|before| decides_otherwise(before, stream)))
        {
            warnings.push(format!(
                "the records of `{name}` from before {time} have expired, so this change does not reach them: views keep \
                 that history as it was counted"
            ));
        }
    }
    let changed = new.views.iter().filter(|(name, view)| old.fingerprint_of(name) != Some(&view.fingerprint));
    warnings.extend(changed.filter_map(|(name, view)| of_view(name, view, [old, new], &seals)));
    Ok(warnings)
}

fn decides_otherwise(old: &Stream, new: &Stream) -> bool {
    let value = |stream: &Stream, option| stream.origin.options.get(option).map(|(value, _)| value.to_owned());
    let gains_columns = new.primary_key.is_some() && new.columns.len() > old.columns.len();
    gains_columns || DECIDING.into_iter().any(|option| value(old, option) != value(new, option))
}

fn of_view(name: &str, view: &ViewPlan, [old, new]: [&Program; 2], seals: &Seals) -> Option<String> {
    let definition = new.definitions.views.get(name)?;
    let expiring = view.needs.streams.iter().find(|stream| new.streams[*stream].definition.retention.is_some());
    if let Some(stream) = expiring.filter(|_| definition.keeps_history && !view.materialized && view.totals_events()) {
        return Some(format!(
            "`{name}` stores nothing, so its totals shrink as the events of `{stream}` expire. Make it a MATERIALIZED \
             VIEW to keep them, or say WITH (history = 'retained')"
        ));
    }
    let since: Time =
        view_complete_since(seals, view).filter(|_| view.materialized && !old.views.contains_key(name))?;
    Some(format!("`{name}` is complete from {since} on: the records that came before that have expired"))
}

async fn shortened(node: &Node, old: Option<&Stream>, new: &Stream, seal: &Seal) -> Result<Option<String>> {
    let is_shorter = |retention: &_| old.is_some_and(|old| old.retention.is_none_or(|before| *retention < before));
    let Some(retention) = new.retention.filter(is_shorter) else { return Ok(None) };
    let name = &new.name;
    node.meter.begin(format!("Finding the old records of `{name}`"), 0);
    let survey =
        Survey::new(&node.stores.feed(new)?, seal, now() - retention, &reach(&node.stores, new).await?).await?;
    let length = humantime::format_duration(retention);
    Ok(Some(match survey.oldest.zip(survey.seal.complete_since) {
        Some((oldest, newest)) => format!(
            "with a retention of {length}, {} of `{name}` will expire for good at the next clean-up: those from {oldest} to {newest}",
            counted(survey.records, "record")
        ),
        None => format!("with a retention of {length}, no record of `{name}` is old enough to expire yet"),
    }))
}

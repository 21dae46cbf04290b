//! Looking for the subjects again, once they should be gone. Each function returns the places that still have one.
//!
//! The generation's events were decoded from the archive after it was rewritten, so searching them searches that too.

use std::sync::Arc;

use brackish_error::{Code, Result};
use brackish_runtime::blocking;
use brackish_stores::generations::{Generation, GenerationNumber, scan};
use futures::TryStreamExt;

use super::Work;

pub(super) async fn events(work: &Work<'_>, generation: &Generation) -> Result<Vec<String>> {
    let stores = &work.node.stores;
    let mut found = Vec::new();
    for (name, scope) in &work.erasure.scopes {
        let Some(plan) = generation.program.streams.get(name) else { continue };
        let erased_by = stores.feed(&plan.definition)?.definition_for(&work.erasure).await?;
        let source = erased_by.and_then(|stream| Some(stream.columns[stream.subject?].source()));
        // Later definitions may not read the subject at all.
        let Some(subject) = plan.definition.columns.iter().position(|column| Some(column.source()) == source) else {
            continue;
        };
        work.node.meter.begin(format!("Searching the events of `{name}`"), 0);
        let columns = [vec![subject], plan.columns_for(&[])].concat();
        let files = generation.files(name).await?;
        let mut batches = scan::in_order(&stores.storage, &files.events, &columns);
        while let Some(events) = batches.try_next().await? {
            let subjects = Arc::clone(&work.erasure.subjects);
            let values = Arc::clone(events.column(0));
            let are_theirs = blocking(move || subjects.among(&values)).await?;
            let mut theirs = plan.places(&events).zip(are_theirs).filter(|(_, is_theirs)| *is_theirs);
            if let Some((place, _)) = theirs.find(|(place, _)| place.offset < scope.ends.get(place.partition)) {
                found.push(format!("the event of `{name}` at {place}"));
                break;
            }
        }
    }
    Ok(found)
}

/// Nothing may be left that is older than the generation, and no log of ours may have a record that was covered.
pub(super) async fn stores(work: &Work<'_>, generation: &Generation) -> Result<Vec<String>> {
    let stores = &work.node.stores;
    let own = generation.manifest.number;
    let mut found = Vec::new();
    // Were the links listed after the generations, those of one that was published in between would look like old ones.
    let chains = stores.links.store.chains().await?;
    let mut later = Vec::new();
    for number in stores.generations.numbers().await? {
        found.extend((number < own).then(|| format!("generation {number}")));
        later.extend(stores.generations.manifest(number).await?.map(|manifest| manifest.id));
    }
    let is_old = |id: &_| *id != generation.manifest.id && !later.contains(id);
    found.extend(
        chains.iter().find(|key| is_old(&key.generation)).map(|key| format!("the old links of `{}`", key.stream)),
    );
    for stream in work.covered() {
        let name = &stream.name;
        let feed = stores.feed(stream)?;
        let has_records = match feed.log_has_any_before(&work.erasure.scopes[name].ends).await {
            Err(error) if error.is(Code::Stopped) => false,
            has_records => has_records?,
        };
        found.extend((has_records && feed.state().await?.is_ours).then(|| format!("the log of `{name}`")));
        // A stream that was not rebuilt shares its files with earlier generations, so only a dropped one's must all be gone.
        if !generation.program.streams.contains_key(name) {
            let files = stores.storage.list(&format!("events/{name}")).await?;
            let is_earlier = |path: &str| GenerationNumber::of_path(path).is_some_and(|number| number <= own);
            found.extend(files.into_iter().map(|file| file.path).find(|path| is_earlier(path)));
        }
    }
    Ok(found)
}

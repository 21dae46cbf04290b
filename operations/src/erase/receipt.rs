//! What a user is told of an erasure. It never has a value.

use std::collections::BTreeSet;

use brackish_compute::Program;
use brackish_error::{Code, Result};
use brackish_stores::generations::Generation;

use super::archive::Tally;
use super::{Report, Work};
use crate::text::counted;

fn section(lines: &mut Vec<String>, title: &str, items: Vec<String>) {
    if !items.is_empty() {
        lines.push(format!("\n{title}"));
        lines.extend(items.into_iter().map(|item| format!("- {item}")));
    }
}

fn removals(work: &Work<'_>, report: &Report) -> Vec<String> {
    let of_stream = |name: &String| {
        let Tally { erased, files, rewritten, .. } = report.tallies[name];
        let sealed = report.sealed[name].count;
        let history =
            if sealed > 0 { format!("; {} in its sealed history", counted(sealed, "value")) } else { String::new() };
        let verb = if work.is_dry_run() { "to rewrite" } else { "rewritten" };
        // Records that were only in the log never reach the archive.
        let archive = match rewritten {
            0 => String::new(),
            _ => format!("; {rewritten} of {} {verb}", counted(files, "archive file")),
        };
        format!("`{name}`: {}{archive}{history}", counted(erased, "record"))
    };
    work.covered().map(|stream| of_stream(&stream.name)).collect()
}

/// A receipt for a mistyped value must not pass for proof.
fn no_match(work: &Work<'_>, report: &Report) -> Option<String> {
    let all: Tally = report.tallies.values().sum();
    // It is not known whose these were, so each may have been another subject's.
    let unknown = all.erased.saturating_sub(all.named) + report.sealed.values().map(|gone| gone.count).sum::<u64>();
    let count = work.erasure.subjects.count.saturating_sub(all.subjects.len() as u64 + unknown);
    let at_least = if unknown > 0 { "at least " } else { "" };
    (count > 0).then(|| {
        format!(
            "\nNo record matched {at_least}{}. A value must be spelled as in the records, with the same case, spaces and accents.",
            counted(count, "subject")
        )
    })
}

/// What has a value and stays, since it is not the subjects' own.
fn remaining(work: &Work<'_>, report: &Report) -> Vec<String> {
    let mut places = Vec::new();
    for (name, tally) in report.tallies.iter().filter(|(_, tally)| tally.mentions > 0) {
        let why = match work.erasure.scopes.contains_key(name) {
            true => "whose subject is someone else, or is spelled another way",
            false => "which names no `subject`",
        };
        places.push(format!("{} of `{name}`, {why}", counted(tally.mentions, "record")));
    }
    let views = report.sealed.values().flat_map(|removed| &removed.mentioning);
    places.extend(views.map(|view| format!("the sealed history of `{view}`, where it is not from a subject's column")));
    places.extend(report.remaining.iter().cloned());
    places
}

pub(super) fn of_dry_run(work: &Work<'_>, report: &Report) -> String {
    let mut lines =
        vec![format!("A dry run for {}. Nothing was erased.", counted(work.erasure.subjects.count, "subject"))];
    section(&mut lines, "Would erase:", removals(work, report));
    lines.extend(no_match(work, report));
    section(&mut lines, "Would leave a value in:", remaining(work, report));
    lines.join("\n")
}

pub(super) async fn of_erasure(work: &Work<'_>, generation: &Generation, report: &Report) -> Result<String> {
    let erasure = &work.erasure;
    let subjects = counted(erasure.subjects.count, "subject");
    let mut lines = vec![format!(
        "Erasure {} of {subjects}, by {}, covers every record up to {}.",
        work.entry.number, erasure.author, erasure.at
    )];
    let mut removed = removals(work, report);
    removed.extend(report.redacted.iter().map(|place| format!("their values in {place}")));
    removed.push(format!(
        "every generation before {}, with its events, views, models and links",
        generation.manifest.number
    ));
    section(&mut lines, "Erased:", removed);
    lines.extend(no_match(work, report));

    let remaining = remaining(work, report);
    let outcome = if remaining.is_empty() { "nothing" } else { "no record of theirs" };
    lines.push(format!(
        "\nA search of the archive, the log, the events, the sealed history, the links and the catalog found {outcome}."
    ));
    section(&mut lines, "A value is still in:", remaining);

    let mut kept = Vec::new();
    for stream in work.covered().filter(|stream| report.sealed[&stream.name].has_history) {
        kept.push(format!("anonymous totals keep the part of their records of `{}` that had expired", stream.name));
        let opaque = report.sealed[&stream.name].opaque.iter();
        kept.extend(opaque.map(|view| {
            format!("`{view}` may keep what it computed from a subject, such as a hash or a part of the value")
        }));
    }
    section(&mut lines, "In sealed history:", kept);
    section(&mut lines, "Out of reach:", out_of_reach(work, &generation.program).await?);
    Ok(lines.join("\n"))
}

async fn out_of_reach(work: &Work<'_>, program: &Program) -> Result<Vec<String>> {
    let stores = &work.node.stores;
    let mut places = Vec::new();
    for stream in work.covered() {
        let feed = stores.feed(stream)?;
        let state = feed.state().await?;
        let (name, topic) = (&stream.name, &state.topic);
        if !state.is_ours {
            places.push(format!(
                "the topic `{topic}`, which someone else owns. `{name}` will not read their records from it again"
            ));
        } else if !feed.is_embedded() {
            places.push(format!(
                "the brokers' disks, until Kafka removes the segments of `{topic}` whose records were deleted"
            ));
        }
        if !state.earlier.is_empty() || feed.ends().await.is_err_and(|error| error.is(Code::Stopped)) {
            places.push(format!("any earlier log of `{name}`"));
        }
    }
    if stores.links.store.bytes().is_none() {
        places.push("Cassandra's disks, until it compacts the links that were deleted".into());
    }
    let is_covered = |stream: &String| work.erasure.scopes.contains_key(stream);
    let sources = program.definitions.sources.iter().filter(|(_, source)| is_covered(&source.stream));
    places.extend(sources.map(|(name, _)| {
        format!("what the source `{name}` reads from. Erase them there too, or a new copy brings them back")
    }));
    // A dropped sink has delivered too.
    let stored = stores.storage.names("catalog/sinks").await?.into_iter().filter(|name| !name.ends_with("-written"));
    for name in stored.collect::<BTreeSet<_>>() {
        places.extend(match program.sinks.get(&name).map(|sink| sink.select()) {
            Some(Some(select)) if !is_covered(&select.fold.stream) => None,
            Some(None) => Some(format!("the sink `{name}` follows a view, so it gets the deletions when it next runs. Its destination may keep old versions")),
            _ => Some(format!("what the sink `{name}` has delivered")),
        });
    }
    let posting =
        program.definitions.alerts.iter().filter(|(_, alert)| alert.origin.options.get("connection").is_some());
    places.extend(posting.map(|(name, _)| format!("the notices that the alert `{name}` has sent")));
    places.push(
        "backups, snapshots of disks and old versions in a versioned bucket, and the files that were ingested".into(),
    );
    Ok(places)
}

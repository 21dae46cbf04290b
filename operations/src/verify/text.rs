//! The report of `verify`.

use brackish_error::Result;
use indicatif::HumanCount;

use super::{Ledger, Report};
use crate::text::{counted, examples};

const MAX_LISTED: usize = 20;

pub fn describe(report: &Report) -> Result<String> {
    let number = report.snapshot.generation.manifest.number;
    let position = &report.snapshot.position;
    let mut lines = vec![format!("Generation {number}, position {position}\n")];
    for Ledger { stream, archive_files, counts } in &report.streams {
        let ledger = counts.map_or("its records cannot be read".into(), |counts| {
            let kinds = [(counts.bad, "bad"), (counts.duplicate, "duplicate"), (counts.excluded, "excluded")];
            let aside = kinds.map(|(count, kind)| format!(" + {} {kind}", HumanCount(count))).concat();
            let gone =
                [(counts.erased, "erased"), (counts.expired, "expired")].into_iter().filter(|(count, _)| *count > 0);
            let aside =
                aside + &gone.map(|(count, kind)| format!(" + {} {kind}", HumanCount(count))).collect::<String>();
            let items = (counts.further_items > 0).then(|| format!(" with {}", counted(counts.items(), "item")));
            format!(
                "{}{} = {}{aside}",
                counted(counts.records(), "record"),
                items.unwrap_or_default(),
                counted(counts.events, "event")
            )
        });
        lines.push(format!("Stream {stream}: {ledger}; {} read", counted(*archive_files as u64, "archive file")));
    }
    for (name, diff) in &report.views {
        let is_stream = report.snapshot.generation.program.keyed.contains_key(name);
        let name = if is_stream { format!("Keyed stream {name}") } else { format!("View {name}") };
        lines.push(match diff.rows.num_rows() {
            0 => format!("{name}: {}, as served", counted(diff.unchanged, "row")),
            _ => format!(
                "{name} DIFFERS: the served answer has {} wrong, {} missing and {} too many. `old` is the \
                 archive's value, and `new` the served one:\n{}\n`brackish replay` rebuilds it.",
                counted(diff.changed, "row"),
                HumanCount(diff.removed),
                HumanCount(diff.added),
                examples(&diff.rows)?
            ),
        });
    }
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}")));
    lines.extend(report.problems.iter().take(MAX_LISTED).map(|problem| format!("PROBLEM: {problem}")));
    let unlisted = report.problems.len().saturating_sub(MAX_LISTED) as u64;
    lines.extend((unlisted > 0).then(|| format!("and {}", counted(unlisted, "more problem"))));
    lines.extend(report.is_clean().then(|| "\nEvery file is intact, and what is served equals the archive.".into()));
    Ok(lines.join("\n"))
}

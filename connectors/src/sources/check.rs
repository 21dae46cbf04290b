//! Refusing a change of a database source that does not say what becomes of its cursor.

use brackish_compute::Program;
use brackish_error::Result;
use brackish_schemas::Mistakes;
use brackish_stores::Stores;
use brackish_stores::catalog::RevisionNumber;

use super::change::{answer, changed_option, last_version, reads_a_database};
use super::cursor::Cursors;
use crate::connections::Connections;

/// Fails with [`Mistakes`] if `program`, which is to follow the revision `base`, leaves the question open for a source.
pub async fn check_changes(
    stores: &Stores,
    connections: &Connections,
    base: RevisionNumber,
    program: &Program,
    is_rollback: bool,
) -> Result<()> {
    let mut mistakes = Mistakes::default();
    for (name, new) in program.definitions.sources.iter().filter(|(_, source)| reads_a_database(source)) {
        let Some(old) = last_version(&stores.catalog, base, name, new).await? else { continue };
        let Some(changed) = changed_option(&old, new).filter(|_| answer(&old, new, is_rollback).is_none()) else {
            continue;
        };
        let subject = super::configure(new, &program.definitions, connections)?.subject();
        if Cursors::has_position(stores, &program.stream(&new.stream)?.definition, name, &subject).await? {
            let span = new.options.get(changed).map_or(new.origin.name, |(_, span)| span);
            let message = format!(
                "the `{changed}` of `{name}` changes, and its cursor may not fit the new rows. Apply it with \
                 on_change = 'continue' to go on from the cursor, or with on_change = 'restart' to read from the first row"
            );
            mistakes.0.push(new.origin.mistake(span, message));
        }
    }
    Ok(mistakes.into_result()?)
}

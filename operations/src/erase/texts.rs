//! The documents that may quote a subject: alerts' rows, the output of jobs, reports of failures, and revisions.

use brackish_error::{Error, Result};
use brackish_schemas::erasure::{Found, Subjects};
use brackish_stores::Register;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::catalog::alerts::AlertState;
use serde_json::{Map, Value};

use super::{Report, Work};
use crate::jobs::Jobs;

const ERASED: &str = "[erased]";

pub(super) async fn redact(work: &Work<'_>, report: &mut Report) -> Result<()> {
    let stores = &work.node.stores;
    let subjects = &work.erasure.subjects;
    let has_value = |text: &str| subjects.found_in(text.as_bytes()) == Found::Distinctive;
    // A dropped alert keeps its state.
    for name in stores.storage.names("catalog/alerts").await?.iter().filter(|name| !name.ends_with("-written")) {
        if of_alert(work, name).await? {
            report.redacted.push(format!("the rows and notices of the alert `{name}`"));
        }
    }
    Jobs::new(&stores.storage).redact(has_value, ERASED).await?;
    // Their writers make new ones.
    for file in stores.storage.list("reports").await? {
        let content = stores.storage.get(&file.path).await?.unwrap_or_default();
        if has_value(&String::from_utf8_lossy(&content)) {
            stores.storage.delete(&[file.path]).await?;
        }
    }
    of_revisions(work, report).await?;
    let mut queries = Register::<Map<String, Value>>::new(&stores.storage, "catalog/queries");
    let saved = serde_json::to_string(&queries.read().await?)?;
    report.remaining.extend(has_value(&saved).then(|| "a saved query; delete it, and erase again".to_owned()));
    queries.forget_earlier().await?;
    Ok(())
}

async fn of_alert(work: &Work<'_>, name: &str) -> Result<bool> {
    let forget = |state: &mut AlertState| {
        let before = state.clone();
        state.forget(&work.erasure.subjects, work.covered());
        Ok::<_, Error>(*state != before)
    };
    let register = AlertState::register(&work.node.stores.storage, name);
    let has_changed = register.change(forget).await?;
    register.forget_earlier().await.map(|()| has_changed)
}

/// The text, without any value that stands alone between two quotes, as in the condition of an `exclude`.
fn without_literals(sql: &str, subjects: &Subjects) -> String {
    let parts = sql.split("'").map(|part| if subjects.is_distinctive_value(part) { ERASED } else { part });
    parts.collect::<Vec<_>>().join("'")
}

/// The current revision means what its user wrote, so only they can change it.
async fn of_revisions(work: &Work<'_>, report: &mut Report) -> Result<()> {
    let catalog = &work.node.stores.catalog;
    let subjects = &work.erasure.subjects;
    let applied = catalog.applied().await?;
    let mut tables = std::collections::BTreeSet::new();
    for number in (1..=applied.0).rev().map(RevisionNumber) {
        let mut revision = catalog.revision(number).await?;
        let mut redacted = revision.clone();
        redacted.files.iter_mut().for_each(|file| file.text = without_literals(&file.text, subjects));
        if number < applied
            && redacted.files != revision.files
            && redacted.parse().1.0.len() <= revision.parse().1.0.len()
        {
            catalog.overwrite(number, &redacted).await?;
            report.redacted.push(format!("the SQL of revision {number}"));
            revision = redacted;
        }
        for file in revision.files.iter().filter(|file| subjects.found_in(file.text.as_bytes()) == Found::Distinctive) {
            let remedy = if number == applied { "; take it out, run `brackish apply`, and erase again" } else { "" };
            report.remaining.push(format!("{} in revision {number}{remedy}", file.path));
        }
        revision.tables.retain(|_, file| tables.insert(file.path.clone()));
        for (name, table) in catalog.tables(&revision).await? {
            let has_value = table.rows.columns().iter().any(|column| subjects.are_mentioned_in(column));
            report.remaining.extend(has_value.then(|| format!("the table `{name}` in revision {number}")));
        }
    }
    Ok(())
}

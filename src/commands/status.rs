//! `brackish status`

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{Write, stdout};
use std::time::Duration;

use brackish_batch::recompute::any_generation;
use brackish_error::{Result, ensure};
use brackish_operations::status::{AlertStatus, ConnectorStatus, ModelStatus, Reporter, Status};
use brackish_serving::Serving;
use bytesize::ByteSize;
use indicatif::HumanCount;

use super::counted;
use crate::client::Target;

pub async fn read(target: &Target) -> Result<Status> {
    match target {
        Target::Local(project) => {
            any_generation(&project.node).await?;
            Reporter::new(&project.node, &Serving::new(&project.node)).status().await
        }
        Target::Server(client) => client.get(&["status"]).await,
    }
}

pub async fn run(target: &Target, json: bool) -> Result<()> {
    let status = read(target).await?;
    let text = if json { serde_json::to_string_pretty(&status)? } else { describe(&status).join("\n") };
    writeln!(stdout(), "{text}")?;
    let views = status.views.iter().filter(|view| view.failure.is_some()).map(|view| &view.name);
    let models = status.models.iter().filter(|model| model.failure.is_some()).map(|model| &model.name);
    let failing: Vec<_> = views.chain(models).collect::<BTreeSet<_>>().iter().map(|name| format!("`{name}`")).collect();
    ensure!(failing.is_empty(), Failed, "failing: {}", failing.join(", "));
    Ok(())
}

fn describe(status: &Status) -> Vec<String> {
    let generation = &status.generation;
    let age = humantime::format_duration(Duration::from_secs(generation.age_seconds as u64));
    let mut lines = vec![format!(
        "Revision {}, generation {}, recomputed {age} ago in {:.1} s",
        status.revision, generation.number, generation.took_seconds
    )];
    for stream in &status.streams {
        let aside = &stream.set_aside;
        let parts = [
            (aside.bad, "bad"),
            (aside.duplicate, "duplicate"),
            (aside.excluded, "excluded"),
            (stream.erased, "erased"),
            (stream.expired, "expired"),
            (stream.uncounted, "not counted yet"),
        ];
        let rest: String = parts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!(" + {} {what}", HumanCount(*count)))
            .collect();
        lines.push(format!(
            "\nStream {}: {} = {}{rest}",
            stream.name,
            counted(stream.records, "record"),
            counted(stream.events, "event")
        ));
        lines.push(format!("  lag {}, not archived {}", HumanCount(stream.lag), HumanCount(stream.unarchived)));
        let retention = stream.retention_seconds.map(Duration::from_secs_f64).map(humantime::format_duration);
        let retention = retention.map(|length| format!("retention {length}"));
        let since = stream.complete_since.as_ref().map(|time| format!("no records from before {time}"));
        let keeping: Vec<String> = retention.into_iter().chain(since).collect();
        lines.extend((!keeping.is_empty()).then(|| format!("  {}", keeping.join(", "))));
        let floor = |cell: &dyn Display| if keeping.is_empty() { String::new() } else { format!(" {cell:>12}") };
        lines.push(format!(
            "  {:>5} {:>9}{} {:>12} {:>12} {:>12} {:>12}",
            "epoch",
            "partition",
            floor(&"floor"),
            "cut",
            "archived",
            "linked",
            "end"
        ));
        lines.extend(stream.partitions.iter().map(|at| {
            format!(
                "  {:>5} {:>9}{} {:>12} {:>12} {:>12} {:>12}",
                at.epoch,
                at.partition,
                floor(&at.floor),
                at.cut,
                at.archived,
                at.linked,
                at.end
            )
        }));
    }
    lines.push(String::new());
    for view in &status.views {
        let lag = if view.lag > 0 { format!(", lag {}", HumanCount(view.lag)) } else { String::new() };
        let state = match (&view.failure, view.stored_rows) {
            (Some(_), _) => "; FAILED".to_owned(),
            (None, 0) => String::new(),
            (None, rows) => format!("; {} stored at the cut, in {}", counted(rows, "row"), ByteSize(view.stored_bytes)),
        };
        let since = view.complete_since.as_ref().map(|time| format!(", complete since {time}")).unwrap_or_default();
        lines.push(format!("View {}: {}{since}{lag}{state}", view.name, view.kind));
    }
    lines.extend(status.models.iter().flat_map(describe_model));
    for (kind, verb, connectors) in [("Source", "written", &status.sources), ("Sink", "delivered", &status.sinks)] {
        lines.extend(connectors.iter().map(|one| {
            let lag = one.lag.map(|lag| format!(", lag {}", HumanCount(lag))).unwrap_or_default();
            let kept = one.kept_log_bytes.map(|bytes| format!(", its database keeps {} of log", ByteSize(bytes)));
            let kept = kept.unwrap_or_default();
            format!("{kind} {}: {}; {} {verb}{lag}{kept}", one.name, one.state, counted(one.records, "record"))
        }));
    }
    lines.extend(status.alerts.iter().map(|AlertStatus { connector, firing, pending, .. }| {
        let waiting = connector.lag.filter(|lag| *lag > 0).map(|lag| format!(", {} waiting", HumanCount(lag)));
        let delivered = counted(connector.records, "notice");
        let ConnectorStatus { name, state, .. } = connector;
        format!(
            "Alert {name}: {state}; {firing} firing, {pending} pending; {delivered} delivered{}",
            waiting.unwrap_or_default()
        )
    }));
    let sizes = status.bytes.each();
    lines.push(format!("\nSizes: {}", sizes.map(|(store, bytes)| format!("{store} {}", ByteSize(bytes))).join(", ")));
    lines.extend(status.failures.iter().map(|failure| format!("\nFailure in {}: {}", failure.name, failure.message)));
    lines.extend(status.warnings.iter().map(|warning| format!("\nNote on {}: {}", warning.name, warning.message)));
    lines
}

fn describe_model(model: &ModelStatus) -> Vec<String> {
    if model.failure.is_some() {
        return vec![format!("Model {}: FAILED", model.name)];
    }
    let trained = counted(model.trained_examples, "example");
    let learned = HumanCount(model.learned_examples);
    let mut lines = vec![format!("Model {}: trained on {trained}, and has learned {learned} more", model.name)];
    if let Some(scores) = &model.scores {
        lines.push(format!("  on {}, each before it was learned:", counted(scores.examples, "example")));
        for (name, measures) in [("live", scores.live), ("batch", scores.batch), ("base rate", scores.base_rate)] {
            let auc = measures.auc.map(|auc| format!(", AUC {auc:.3}")).unwrap_or_default();
            let rate = scores.positives as f64 / scores.examples as f64;
            let mean =
                measures.mean.map(|mean| format!(", mean {mean:.4} for a rate of {rate:.4}")).unwrap_or_default();
            lines.push(format!("  {name:>11}: log loss {:.4}{auc}{mean}", measures.log_loss));
        }
    }
    lines
}

//! `brackish explain`

use std::io::{Write, stdout};

use brackish_error::{Code, Context, OrCode, Result, ensure};
use brackish_operations::status::{StageStatus, Status, StepStatus, ViewStatus};
use brackish_schemas::did_you_mean;
use bytesize::ByteSize;

use super::{counted, status};
use crate::client::Target;

pub async fn run(target: &Target, name: &str) -> Result<()> {
    let name = name.to_ascii_lowercase();
    let Status { views, streams, .. } = status::read(target).await?;
    let is_stream = streams.iter().any(|stream| stream.name == name);
    ensure!(!is_stream, NotFound, "`{name}` is a stream, and not a view; `brackish status` has its counts");
    let hint = || did_you_mean(&name, views.iter().map(|view| view.name.as_str()));
    let view = views.iter().find(|view| view.name == name);
    let view = view.with_context(|| format!("there is no view `{name}`{}", hint())).or_code(Code::NotFound)?;
    // A key may have a literal in it, which must not be able to steer the terminal.
    let lines: Vec<_> = describe(view).iter().map(|line| line.replace(char::is_control, "\u{fffd}")).collect();
    Ok(writeln!(stdout(), "{}", lines.join("\n"))?)
}

fn describe(view: &ViewStatus) -> Vec<String> {
    let name = &view.name;
    let mut lines = match view.kind.as_str() {
        "live" => vec![format!("View {name} is live, with a lag of {}.", counted(view.lag, "record")), String::new()],
        "virtual" => vec![format!("View {name} is not materialized. It stores nothing, and runs whole in each query.")],
        _ => Vec::new(),
    };
    let operators: Vec<String> = view.steps.iter().map(operator).collect();
    let width = operators.iter().map(|text| text.chars().count()).max().unwrap_or(0);
    for (step, operator) in view.steps.iter().zip(operators) {
        lines.push(format!("{operator:width$}   {}", upkeep(name, step)));
    }
    lines.extend(view.failure.iter().map(|failure| format!("Failure: {failure}")));
    lines
}

fn operator(step: &StepStatus) -> String {
    let stream = step.fold.as_ref().map(|fold| format!(" of {}", fold.stream)).unwrap_or_default();
    let keys = if step.keys.is_empty() { String::new() } else { format!(" by {}", step.keys.join(", ")) };
    format!("{}{}{stream}{keys}", "  ".repeat(step.depth), step.operator)
}

fn upkeep(view: &str, step: &StepStatus) -> String {
    let size = |kind: &str, owner: &str, rows: u64, bytes: u64| {
        let owner = if owner == view { String::new() } else { format!(", kept by {owner}") };
        format!("{kind}: {} at the cut, in {}{owner}", counted(rows, "row"), ByteSize(bytes))
    };
    match (&step.fold, &step.stage) {
        (Some(fold), _) if fold.is_stored => size("fold", &fold.owner, fold.stored_rows, fold.stored_bytes),
        (Some(_), _) => "fold: passed on".to_owned(),
        (_, Some(StageStatus { given_up: Some(cause), .. })) => format!("in each query, since {cause}"),
        (_, Some(stage)) => size("stage", &stage.owner, stage.stored_rows, stage.stored_bytes),
        _ => "in each query".to_owned(),
    }
}

//! `brackish sql`

use std::io::{IsTerminal, Read, stdin};

use anyhow::{Context, Result, anyhow};
use brackish_batch::recompute::any_generation;
use brackish_infra::blocking;
use brackish_schemas::sql::{MAX_SQL_BYTES, statements};
use brackish_serving::{Ask, Level, Serving};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::print::{Format, print};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    /// Without one, queries come from a prompt or from standard input
    query: Option<String>,
    /// batch, generation:N, live, strong, at_least:POSITION or within:DURATION
    #[arg(long, value_name = "LEVEL", default_value = "strong")]
    read: Level,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(project: &Project, arguments: Arguments) -> Result<()> {
    let (live, applied) =
        (any_generation(&project.stores).await?.manifest.revision, project.stores.catalog.applied().await?);
    if applied > live {
        eprintln!(
            "warning: revision {live} answers until {applied} is built; if `brackish apply` was interrupted, run it again"
        );
    }
    let serving = Serving::new(&project.stores);
    let script = match &arguments.query {
        Some(query) => query.clone(),
        None if stdin().is_terminal() => return prompt(&serving, &arguments).await,
        None => {
            std::io::read_to_string(stdin().take(MAX_SQL_BYTES as u64 + 1)).context("cannot read standard input")?
        }
    };
    answer_all(&serving, &script, &arguments).await
}

async fn answer_all(serving: &Serving, script: &str, arguments: &Arguments) -> Result<()> {
    for text in statements(script) {
        let answer =
            serving.answer(Ask::Sql { text: text.to_owned(), parameters: Vec::new() }, &arguments.read).await?;
        let (number, as_of) = (answer.generation.manifest.number, answer.as_of);
        print(answer.rows, arguments.format).await?;
        // Any other level may leave records out, and the rows alone do not say so.
        if arguments.read != Level::Strong {
            eprintln!("As of {as_of}: generation {number}, position {}", answer.position);
        }
    }
    Ok(())
}

async fn prompt(serving: &Serving, arguments: &Arguments) -> Result<()> {
    eprintln!("End a query with `;`. SHOW TABLES; lists what there is, and Ctrl-D leaves.");
    let (mut editor, mut script) = (DefaultEditor::new()?, String::new());
    loop {
        let label = if script.is_empty() { "brackish> " } else { "      ... " };
        let line;
        (line, editor) = blocking(move || Ok((editor.readline(label), editor))).await?;
        match line {
            Ok(line) if script.is_empty() && matches!(line.trim().trim_end_matches(';'), "\\q" | "exit" | "quit") => {
                return Ok(());
            }
            Ok(line) if script.is_empty() && line.trim().is_empty() => {}
            Ok(line) => script += &format!("{line}\n"),
            Err(ReadlineError::Interrupted) => script.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        if script.trim_end().ends_with(';') {
            editor.add_history_entry(script.trim_end())?;
            let outcome = tokio::select! {
                outcome = answer_all(serving, &script, arguments) => outcome,
                _ = tokio::signal::ctrl_c() => Err(anyhow!("cancelled")),
            };
            outcome.unwrap_or_else(|error| eprintln!("error: {error:#}"));
            script.clear();
        }
    }
}

//! `brackish sql`

use std::io::{Cursor, IsTerminal, Read, stdin};
use std::sync::Arc;

use arrow::ipc::reader::StreamReader;
use brackish_batch::recompute::any_generation;
use brackish_error::{Context, Result, err};
use brackish_gateway::http::{ARROW, EXACT};
use brackish_runtime::blocking;
use brackish_schemas::sql::{MAX_SQL_BYTES, statements};
use brackish_serving::{Ask, Level, Serving};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use reqwest::Method;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use serde_json::json;

use super::print::{Format, print};
use crate::client::{Client, Target};

#[derive(clap::Args)]
pub struct Arguments {
    /// Without one, queries come from a prompt or from standard input
    query: Option<String>,
    /// batch, generation:N, live, strong, at_least:POSITION or within:DURATION
    #[arg(long, value_name = "LEVEL", default_value = "strong", value_parser = level)]
    read: String,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

fn level(text: &str) -> Result<String, String> {
    text.parse::<Level>().map(|_| text.to_owned())
}

enum Answerer<'a> {
    Here(Arc<Serving>),
    Server(&'a Client),
}

impl<'a> Answerer<'a> {
    async fn new(target: &'a Target) -> Result<Self> {
        let node = match target {
            Target::Local(project) => &project.node,
            Target::Server(client) => return Ok(Self::Server(client)),
        };
        let live = any_generation(node).await?.manifest.revision;
        let applied = node.stores.catalog.applied().await?;
        if applied > live {
            eprintln!(
                "warning: revision {live} answers until {applied} is built; if `brackish apply` was interrupted, run it again"
            );
        }
        Ok(Self::Here(Serving::new(node)))
    }

    /// With the answer's time, generation and position.
    async fn answer(&self, sql: &str, read: &str) -> Result<(SendableRecordBatchStream, [String; 3])> {
        match self {
            Self::Here(serving) => {
                let answer = serving
                    .answer(Ask::Sql { text: sql.to_owned(), parameters: Vec::new() }, &Level::named(read)?)
                    .await?;
                let number = answer.generation.manifest.number;
                Ok((answer.rows, [answer.as_of.to_string(), number.to_string(), answer.position.to_string()]))
            }
            Self::Server(client) => {
                let request = client.request(Method::POST, &["sql"], &[]).header("accept", format!("{ARROW}; {EXACT}"));
                let response = client.send(request.json(&json!({"sql": sql, "read": read}))).await?;
                let header =
                    |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
                let covered =
                    ["brackish-as-of", "brackish-generation", "brackish-position"].map(|name| header(name).to_owned());
                let reader = StreamReader::try_new(Cursor::new(response.bytes().await?), None)?;
                let schema = reader.schema();
                Ok((Box::pin(MemoryStream::try_new(reader.collect::<Result<_, _>>()?, schema, None)?), covered))
            }
        }
    }
}

pub async fn run(target: &Target, arguments: Arguments) -> Result<()> {
    let serving = Answerer::new(target).await?;
    let script = match &arguments.query {
        Some(query) => query.clone(),
        None if stdin().is_terminal() => return prompt(&serving, &arguments).await,
        None => {
            std::io::read_to_string(stdin().take(MAX_SQL_BYTES as u64 + 1)).context("cannot read standard input")?
        }
    };
    answer_all(&serving, &script, &arguments).await
}

async fn answer_all(serving: &Answerer<'_>, script: &str, arguments: &Arguments) -> Result<()> {
    for text in statements(script) {
        let (rows, [as_of, number, position]) = serving.answer(text, &arguments.read).await?;
        print(rows, arguments.format).await?;
        // Any other level may leave records out, and the rows alone do not say so.
        if arguments.read != "strong" {
            eprintln!("As of {as_of}: generation {number}, position {position}");
        }
    }
    Ok(())
}

async fn prompt(serving: &Answerer<'_>, arguments: &Arguments) -> Result<()> {
    eprintln!("End a query with `;`. SHOW TABLES; lists what there is, and Ctrl-D leaves.");
    let mut editor = DefaultEditor::new()?;
    let mut script = String::new();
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
                _ = tokio::signal::ctrl_c() => Err(err!(Cancelled, "cancelled")),
            };
            outcome.unwrap_or_else(|error| eprintln!("error: {error:#}"));
            script.clear();
        }
    }
}

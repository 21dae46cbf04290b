//! Runs each file in `tests/sql` four ways: the generation alone, links only, merged, and merged with states in runs.
//!
//! The files are in the sqllogictest format, with three statements of their own. `FILE name` and `WRITE stream` take
//! the lines that follow as content, and `VIEWS` lists each materialized view with the kinds of its folds.

use std::path::Path;

use async_trait::async_trait;
use brackish_batch::recompute::Mode;
use brackish_error::Result;
use brackish_operations::status::{Reporter, StepStatus, ViewStatus};
use brackish_serving::Level;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::world::{Rows, World, query, run};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    GenerationOnly,
    LinksOnly,
    Merged,
    Sharded,
}

struct Project {
    world: World,
    way: Way,
    definitions: String,
}

impl Project {
    /// The content is CSV. Each row is a write of its own, so that rows land in different partitions and links.
    async fn write(&self, stream: &str, content: &str) {
        let (header, rows) = content.split_once('\n').unwrap();
        let count = rows.lines().count();
        for (done, row) in (1..).zip(rows.lines()) {
            self.world.write(stream, &format!("{header}\n{row}")).await;
            match self.way {
                Way::GenerationOnly if done < count => {}
                Way::GenerationOnly => drop(self.world.recompute(Mode::Full).await),
                Way::Merged | Way::Sharded if done == count / 2 => drop(self.world.recompute(Mode::Incremental).await),
                Way::Merged | Way::Sharded | Way::LinksOnly => self.world.link().await,
            }
        }
    }

    async fn execute(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let (first, content) = sql.split_once('\n').unwrap_or((sql, ""));
        let rows = match first.split_once(' ').unwrap_or((first, "")) {
            ("CREATE", _) => {
                let definitions = format!("{}\n{sql};", self.definitions);
                self.world.apply(&definitions).await?;
                self.definitions = definitions;
                return Ok(DBOutput::StatementComplete(0));
            }
            ("FILE", name) => {
                std::fs::write(self.world.folder.path().join(name), content).unwrap();
                return Ok(DBOutput::StatementComplete(0));
            }
            ("WRITE", stream) => {
                self.write(stream, content).await;
                return Ok(DBOutput::StatementComplete(0));
            }
            ("VIEWS", _) => {
                let views = Reporter::new(&self.world.node, &self.world.serving)
                    .status()
                    .await?
                    .views
                    .into_iter()
                    .filter(|view| view.kind != "virtual");
                let folds = |steps: Vec<StepStatus>| steps.into_iter().filter(|step| step.fold.is_some());
                let row = |view: ViewStatus| [view.name].into_iter().chain(folds(view.steps).map(|step| step.operator));
                views.map(|view| row(view).collect()).collect()
            }
            _ => self.select(sql).await?,
        };
        Ok(DBOutput::Rows { types: Vec::new(), rows })
    }

    async fn select(&self, sql: &str) -> Result<Rows> {
        let level = if self.way == Way::GenerationOnly { Level::Batch } else { Level::Live };
        Ok(self.world.answer(query(sql), &level).await?.0)
    }
}

#[async_trait]
impl AsyncDB for Project {
    type Error = std::io::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> std::io::Result<DBOutput<DefaultColumnType>> {
        self.execute(sql).await.map_err(|error| std::io::Error::other(error.boxed()))
    }

    async fn shutdown(&mut self) {}
}

fn run_files(way: Way) {
    let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql")).unwrap();
    let mut failures = Vec::new();
    let world = if way == Way::Sharded { World::cramped } else { World::new };
    for path in files.map(|file| file.unwrap().path()) {
        failures.extend(run(async move {
            let mut runner =
                Runner::new(move || async move { Ok(Project { world: world(), way, definitions: String::new() }) });
            runner.add_label(&format!("{way:?}"));
            let mut failures = Vec::new();
            for record in sqllogictest::parse_file(&path).unwrap() {
                let is_query = matches!(record, sqllogictest::Record::Query { .. });
                if let Err(failure) = runner.run_async(record).await {
                    failures.push(failure.display(false).to_string());
                    if !is_query {
                        break;
                    }
                }
            }
            failures
        }));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn generation_only() {
    run_files(Way::GenerationOnly);
}

#[test]
fn links_only() {
    run_files(Way::LinksOnly);
}

#[test]
fn merged() {
    run_files(Way::Merged);
}

#[test]
fn sharded() {
    run_files(Way::Sharded);
}

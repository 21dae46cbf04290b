//! What statements do, for one logged-in client.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use brackish_compute::{Program, of_planning};
use brackish_error::Error;
use brackish_serving::{Answer, Ask, Level};
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;

use super::catalog;
use super::encode::{Columns, EncodedRows, Formats};
use super::fault::Fault;
use super::settings::{READ, Settings};
use super::statement::{Command, Parsed, Statement, parse};
use crate::access::{Caller, Credential, Role};
use crate::listener::next_request_id;
use crate::{Gateway, Problem};

/// Longer SQL is split into words on the threads for queries.
const SHORT_SQL: usize = 16 << 10;
const MAX_SAVEPOINTS: usize = 100;

pub struct Backend {
    pub gateway: Arc<Gateway>,
    pub settings: Settings,
    /// A portal of its connection has rows that were not fetched yet.
    pub holds_rows: bool,
    credential: Credential,
    /// The settings at `BEGIN`, and then at each savepoint. They are all that a transaction can change.
    transaction: Vec<(Option<String>, Settings)>,
    has_failed: bool,
    /// What the last answer covered, as settings.
    coverage: Vec<(&'static str, String)>,
}

impl Backend {
    pub fn new(gateway: &Arc<Gateway>, credential: Credential, settings: Settings) -> Self {
        let coverage = covering(Default::default());
        Self {
            gateway: Arc::clone(gateway),
            settings,
            holds_rows: false,
            credential,
            transaction: Vec::new(),
            has_failed: false,
            coverage,
        }
    }

    pub async fn caller(&self) -> Result<Caller, Problem> {
        let caller = self.gateway.access.check(&self.credential).await?;
        caller.check_role(Role::Viewer).map(|()| caller)
    }

    /// As `ReadyForQuery` tells it.
    pub fn status(&self) -> u8 {
        match (self.transaction.is_empty(), self.has_failed) {
            (true, _) => b'I',
            (false, false) => b'T',
            (false, true) => b'E',
        }
    }

    pub fn fail(&mut self) {
        self.has_failed = !self.transaction.is_empty();
    }

    fn check_going(&self) -> Result<(), Fault> {
        if self.has_failed {
            Err(Fault::new("25P02", "the transaction has failed; end it with ROLLBACK"))
        } else {
            Ok(())
        }
    }

    async fn level(&self) -> Result<(Caller, Level), Fault> {
        let caller = self.caller().await?;
        let level = caller.level(self.settings.get(READ))?;
        self.check_going().map(|()| (caller, level))
    }

    pub async fn parse(&self, sql: String) -> Result<Vec<Parsed>, Fault> {
        if sql.len() <= SHORT_SQL {
            return parse(&sql, &self.gateway.limits);
        }
        let limits = self.gateway.limits.clone();
        self.gateway.spawn_query(async move { Ok(parse(&sql, &limits)) }).await?
    }

    /// Returns its tag.
    pub fn obey(&mut self, tag: &'static str, command: &Command) -> Result<&'static str, Fault> {
        let savepoint = |name: &String| {
            let found = self.transaction.iter().rposition(|(saved, _)| saved.as_ref() == Some(name));
            found.ok_or_else(|| Fault::new("3B001", format!("there is no savepoint {name:?}")))
        };
        match command {
            Command::Commit if self.has_failed => return self.obey("ROLLBACK", &Command::Rollback),
            Command::Commit | Command::Rollback => {
                let begun = self.transaction.drain(..).next().filter(|_| matches!(command, Command::Rollback));
                begun.into_iter().for_each(|(_, settings)| self.settings = settings);
                self.settings.end_transaction();
                self.has_failed = false;
            }
            Command::RollbackTo(name) => {
                let at = savepoint(name)?;
                self.transaction.truncate(at + 1);
                self.settings = self.transaction[at].1.clone();
                self.has_failed = false;
            }
            _ if self.has_failed => self.check_going()?,
            Command::Begin if self.transaction.is_empty() => self.transaction.push((None, self.settings.clone())),
            Command::Savepoint(_) | Command::Set { is_local: true, .. } if self.transaction.is_empty() => {
                return Err(Fault::new("25P01", "this needs a transaction; send BEGIN first"));
            }
            Command::Savepoint(_) if self.transaction.len() > MAX_SAVEPOINTS => {
                return Err(Fault::limit(format!("a transaction is past the limit of {MAX_SAVEPOINTS} savepoints")));
            }
            Command::Savepoint(name) if name.len() > 255 => return Err(Fault::new("42622", "the name is too long")),
            Command::Savepoint(name) => self.transaction.push((Some(name.clone()), self.settings.clone())),
            Command::Release(name) => self.transaction.truncate(savepoint(name)?),
            Command::Set { name, value, is_local } => self.settings.set(name, value.as_deref(), *is_local)?,
            Command::ResetAll | Command::DiscardAll => self.settings.reset(),
            Command::Begin | Command::Deallocate(_) | Command::Nothing => {}
        }
        Ok(tag)
    }

    /// `None` for a statement that has no result.
    #[tracing::instrument(name = "statement", level = "debug", skip_all, fields(id = next_request_id()))]
    pub async fn rows(
        &mut self,
        statement: &Statement,
        parameters: Vec<ScalarValue>,
        formats: Formats,
    ) -> Result<Option<EncodedRows>, Fault> {
        if let Statement::Empty | Statement::Command(..) = statement {
            return Ok(None);
        }
        let (caller, level) = self.level().await?;
        let gateway = Arc::clone(&self.gateway);
        let name = caller.name.clone();
        let holds_rows = self.holds_rows;
        let buffer = move || gateway.results.buffer(&name, !holds_rows);
        match statement {
            Statement::Query(text) => {
                let render = move |Answer { generation, position, as_of, rows, .. }| {
                    let coverage = [generation.manifest.number.to_string(), position.to_string(), as_of.to_string()];
                    let formats = formats.clone();
                    let buffer = buffer();
                    async move { Ok((EncodedRows::of(rows, &formats, buffer).await?, coverage)) }
                };
                let ask = Ask::Sql { text: text.clone(), parameters };
                let (rows, coverage) = self.gateway.ask(ask, level, render).await?;
                self.coverage = covering(coverage);
                Ok(Some(rows))
            }
            Statement::Catalog(query) => {
                let query = query.clone();
                let settings = self.settings.clone();
                let run = move |program: Arc<Program>| async move {
                    let rows = catalog::run(&program, query, parameters, caller.name, settings).await?;
                    Ok(EncodedRows::of(rows, &formats, buffer()).await)
                };
                Ok(Some(self.with_program(level, run).await??))
            }
            Statement::Show(name) => {
                let covered = self.coverage.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str());
                let own = (name == READ).then(|| caller.read.as_deref().unwrap_or("live"));
                let value = covered.or(self.settings.get(name)).or(own);
                let value = value.ok_or_else(|| Fault::new("42704", format!("there is no setting `{name}`")))?;
                let row = RecordBatch::try_from_iter([(name, Arc::new(StringArray::from(vec![value])) as ArrayRef)]);
                let row = row.map_err(Error::from)?;
                let rows = RecordBatchStreamAdapter::new(row.schema(), futures::stream::iter([Ok(row)]));
                Ok(Some(EncodedRows::of(Box::pin(rows), &formats, buffer()).await?))
            }
            Statement::Empty | Statement::Command(..) => Ok(None),
        }
    }

    /// A query is only planned for this.
    pub async fn columns(&mut self, statement: &Statement, nulls: Vec<ScalarValue>) -> Result<Option<Columns>, Fault> {
        let Statement::Query(text) = statement else {
            return Ok(self.rows(statement, nulls, Formats::default()).await?.map(|rows| rows.columns));
        };
        let text = text.clone();
        let (_, level) = self.level().await?;
        let schema = self.with_program(level, |program| async move { program.columns(&text, nulls).await }).await?;
        Ok(Some(Columns::of(&schema)?))
    }

    /// The types that the places of a query's parameters suggest, by names such as `$1`.
    pub async fn infer(&self, statement: &Statement) -> Result<HashMap<String, DataType>, Fault> {
        let Statement::Query(text) = statement else { return Ok(HashMap::new()) };
        let text = text.clone();
        let (_, level) = self.level().await?;
        self.with_program(level, |program| async move { program.parameter_types(&text).await }).await
    }

    async fn with_program<T, F>(
        &self,
        level: Level,
        work: impl FnOnce(Arc<Program>) -> F + Send + 'static,
    ) -> Result<T, Fault>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, DataFusionError>> + Send,
    {
        let serving = Arc::clone(&self.gateway.serving);
        let work = async move { Ok(work(serving.program(&level).await?).await.map_err(|error| of_planning(&error))?) };
        Ok(self.gateway.metered(work).await?)
    }
}

fn covering(values: [String; 3]) -> Vec<(&'static str, String)> {
    ["brackish.generation", "brackish.position", "brackish.as_of"].into_iter().zip(values).collect()
}

//! Describing a database's tables, so that `init` can write streams for them. Nothing is changed there.

use brackish_error::{Code, Result, bail, ensure};
use brackish_schemas::ColumnType;

use super::table::Table;
use super::upstream::{self, promptly};
use crate::connections::{Connection, Connections};

pub struct SurveyedTable {
    /// As a source's `table` names it.
    pub name: String,
    pub columns: Vec<SurveyedColumn>,
    pub key: Vec<String>,
}

pub struct SurveyedColumn {
    pub name: String,
    pub kind: ColumnType,
    /// Why that type may not hold every value.
    pub doubt: Option<&'static str>,
}

/// The `chosen` tables, or with none chosen all that can be followed. Also returns what stands in the way.
pub async fn survey(
    connections: &Connections,
    connection: &str,
    chosen: &[String],
) -> Result<(Vec<SurveyedTable>, Vec<String>)> {
    let Some(Connection::Sql(server)) = connections.get(connection) else { bail!(Invalid, "it is no database") };
    let mut session = upstream::connect(server).await?;
    let mut warnings = Vec::from_iter(promptly(session.check_server()).await.err().map(|error| format!("{error:#}")));
    let names = if chosen.is_empty() { promptly(session.tables()).await? } else { chosen.to_vec() };
    let mut tables = Vec::new();
    for name in names {
        match promptly(session.describe(&name, "")).await {
            Ok(Table { columns, key, .. }) => {
                let columns = columns.into_iter();
                let columns =
                    columns.map(|column| SurveyedColumn { name: column.name, kind: column.kind, doubt: column.doubt });
                tables.push(SurveyedTable { name, columns: columns.collect(), key });
            }
            Err(error) if chosen.is_empty() && error.is(Code::Invalid) => {
                warnings.push(format!("`{name}` is left out: {error:#}"));
            }
            Err(error) => return Err(error),
        }
    }
    let causes: String = warnings.iter().map(|warning| format!("\n{warning}")).collect();
    ensure!(!tables.is_empty(), NotFound, "the database has no table that can be followed{causes}");
    Ok((tables, warnings))
}

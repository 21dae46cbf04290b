//! PostgreSQL, which turns JSON into the types of the table's columns itself.

use arrow::datatypes::{DataType, Field, SchemaRef};
use async_trait::async_trait;
use brackish_error::{Code, Error, Result};
use postgres_protocol::escape::escape_identifier;
use tokio_postgres::types::{ToSql, Type};

use crate::connections::database::postgres::Session;

fn typed<'a>(parameters: &'a [&'a str]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    parameters.iter().map(|text| (text as _, Type::TEXT)).collect()
}

/// Codes of these classes say that a value does not fit, breaks a constraint, or is too large for an index.
fn explain(error: tokio_postgres::Error) -> Error {
    match error.as_db_error() {
        Some(refusal) if ["22", "23", "54"].contains(&&refusal.code().code()[..2]) => {
            Error::new(Code::Failed, refusal.message())
        }
        _ => error.into(),
    }
}

fn list<'a>(names: impl Iterator<Item = &'a String>, spell: impl Fn(String) -> String) -> String {
    names.map(|name| spell(escape_identifier(name))).collect::<Vec<_>>().join(", ")
}

fn array(objects: &[Vec<u8>]) -> Result<String> {
    Ok(String::from_utf8([&b"["[..], &objects.join(&b','), b"]"].concat())?)
}

fn type_name(kind: &DataType) -> String {
    match kind {
        DataType::Float64 => "DOUBLE PRECISION".into(),
        DataType::Timestamp(..) => "TIMESTAMPTZ".into(),
        DataType::List(item) => format!("{}[]", type_name(item.data_type())),
        other => brackish_schemas::type_name(other),
    }
}

/// The table's own name would mean the built-in type if it were `path` or `line`.
async fn row_type(session: &Session, table: &str) -> Result<String> {
    let query = "SELECT reltype::regtype::text FROM pg_class WHERE oid = $1::regclass";
    Ok(session.client.query_typed_one(query, &typed(&[table])).await?.try_get(0)?)
}

#[async_trait]
impl super::Session for Session {
    async fn execute(&mut self, statement: &str, parameters: &[&str]) -> Result<u64> {
        self.client.execute_typed(statement, &typed(parameters)).await.map_err(explain)
    }

    async fn texts(&mut self, query: &str, parameters: &[&str]) -> Result<Vec<String>> {
        self.client.query_typed(query, &typed(parameters)).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    async fn columns(&mut self, table: &str) -> Result<Vec<String>> {
        let query = "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped";
        self.texts(query, &[table]).await
    }

    async fn primary_key(&mut self, table: &str) -> Result<Vec<String>> {
        let query = "SELECT attname::text FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) \
                     WHERE conrelid = to_regclass($1) AND contype = 'p'";
        self.texts(query, &[table]).await
    }

    fn type_name(&self, field: &Field, _: usize) -> String {
        type_name(field.data_type())
    }

    async fn insert(&mut self, table: &str, schema: &SchemaRef, key: &[String], rows: &[Vec<u8>]) -> Result<()> {
        let names = || schema.fields().iter().map(|field| field.name());
        let columns = list(names(), |name| name);
        let updates = list(names().filter(|name| !key.contains(name)), |name| format!("{name} = excluded.{name}"));
        let conflict = match list(key.iter(), |name| name) {
            key if key.is_empty() => String::new(),
            key if updates.is_empty() => format!("ON CONFLICT ({key}) DO NOTHING"),
            key => format!("ON CONFLICT ({key}) DO UPDATE SET {updates}"),
        };
        let row_type = row_type(self, table).await?;
        let statement = format!(
            "INSERT INTO {table} ({columns}) SELECT {columns} FROM json_populate_recordset(NULL::{row_type}, $1::json) {conflict}"
        );
        self.execute(&statement, &[&array(rows)?]).await.map(drop)
    }

    async fn delete(&mut self, table: &str, schema: &SchemaRef, keys: &[Vec<u8>]) -> Result<()> {
        let key = list(schema.fields().iter().map(|field| field.name()), |name| name);
        let row_type = row_type(self, table).await?;
        let statement = format!(
            "DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM json_populate_recordset(NULL::{row_type}, $1::json))"
        );
        self.execute(&statement, &[&array(keys)?]).await.map(drop)
    }
}

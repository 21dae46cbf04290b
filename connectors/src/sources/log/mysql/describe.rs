//! Asking MySQL or MariaDB whether a table can be followed, and what it is like.

use std::collections::BTreeMap;

use brackish_error::{Context, Result, bail, ensure};
use brackish_schemas::ColumnType;
use mysql_async::prelude::Queryable;

use super::rows::Charset;
use super::{Session, cell};
use crate::connections::database::mysql::{plain, quote};
use crate::connections::database::split_table;
use crate::sources::log::table::{Column, Shape, Table};

/// What each setting must be, where the server has it, for the log to hold whole rows under their columns' names.
const REQUIRED: [(&str, &str); 5] = [
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
    ("binlog_row_value_options", ""),
    ("log_bin_compress", "OFF"),
];

const COLUMNS: &str = "
    SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, NUMERIC_PRECISION, NUMERIC_SCALE,
        CHARACTER_SET_NAME
    FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION";

const KEY: &str = "
    SELECT COLUMN_NAME FROM information_schema.STATISTICS
    WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? AND INDEX_NAME = 'PRIMARY' ORDER BY SEQ_IN_INDEX";

async fn settings(session: &mut Session, names: &[&str]) -> Result<BTreeMap<String, String>> {
    let query = format!("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('{}')", names.join("', '"));
    Ok(session.ask::<(String, String)>(&query).await?.into_iter().collect())
}

pub async fn check_server(session: &mut Session) -> Result<()> {
    let names = [&REQUIRED.map(|(name, _)| name)[..], &["log_bin", "read_only", "log_slave_updates"]].concat();
    let settings = settings(session, &names).await?;
    let is = |name: &str, value: &str| settings.get(name).is_some_and(|found| found == value);
    ensure!(
        is("log_bin", "ON"),
        Invalid,
        "the server writes no binary log. Add the lines `log_bin`, `binlog_format = ROW` and `binlog_row_metadata = \
         FULL` to its configuration, and restart it"
    );
    ensure!(
        settings.contains_key("binlog_row_metadata"),
        Invalid,
        "following the log needs MySQL 8.0 or MariaDB 10.5, or a later one"
    );
    for (name, wanted) in REQUIRED {
        if let Some(found) = settings.get(name).filter(|found| *found != wanted) {
            let mend = match session.is_mariadb {
                true => format!("`SET GLOBAL {name} = '{wanted}'`, and put that in its configuration too"),
                false => format!("`SET PERSIST {name} = '{wanted}'`"),
            };
            bail!(Invalid, "the server's {name} is `{found}`. Run {mend}");
        }
    }
    ensure!(
        is("read_only", "OFF") || !is("log_slave_updates", "OFF"),
        Invalid,
        "the server is a replica that does not log what it replicates. Connect to its primary, or add the line \
         `log_slave_updates` to its configuration"
    );
    session.log_status().await.map(drop)
}

pub async fn table(session: &mut Session, table: &str) -> Result<Table> {
    let (schema, name) = split_table(table);
    let schema = match schema {
        Some(schema) => schema.to_owned(),
        None => {
            let own: Option<String> = session.ask("SELECT DATABASE()").await?.pop().flatten();
            own.context("name the database, in the connection's url or as in table = 'shop.orders'")?
        }
    };
    let quoted = format!("{}.{}", quote(&schema), quote(name));
    let connection = &mut session.session.connection;
    let described: Vec<mysql_async::Row> = connection.exec(COLUMNS, (&schema, name)).await.map_err(plain)?;
    let Some(first) = described.first() else {
        bail!(NotFound, "there is no table {quoted}, or else run: GRANT SELECT ON {quoted} TO {}", session.account)
    };
    let key: Vec<String> = connection.exec(KEY, (&schema, name)).await.map_err(plain)?;
    ensure!(!key.is_empty(), Invalid, "{quoted} has no primary key. Run: ALTER TABLE {quoted} ADD PRIMARY KEY (…)");
    check_is_logged(session, &schema, &quoted).await?;

    let mut shape = Shape::default();
    shape.add(&format!("{key:?}"), false);
    let columns = described.iter().map(|row| column(row, &quoted, &mut shape)).collect::<Result<_>>()?;
    Ok(Table {
        schema: cell(first, 0)?,
        name: cell(first, 1)?,
        quoted,
        oid: 0,
        is_partitioned: false,
        is_published: true,
        columns,
        key,
        shape,
    })
}

async fn check_is_logged(session: &mut Session, schema: &str, quoted: &str) -> Result<()> {
    // Without the right to see this, the server itself is refused.
    if let Ok(status) = session.log_status().await {
        let only: String = cell(&status, 2)?;
        let is_listed = |list: &str| list.split(',').any(|name| name == schema);
        ensure!(
            (only.is_empty() || is_listed(&only)) && !is_listed(&cell::<String>(&status, 3)?),
            Invalid,
            "the server leaves {quoted} out of its log. Change `binlog_do_db` or `binlog_ignore_db`, and restart it"
        );
    }
    // An account that may only read sees no foreign keys in MariaDB's `information_schema`.
    let created: Option<(String, String)> = session.ask(&format!("SHOW CREATE TABLE {quoted}")).await?.pop();
    let (_, definition) = created.unwrap_or_default();
    let is_versioned = |line: &str| line.starts_with(')') && line.contains("WITH SYSTEM VERSIONING");
    ensure!(
        !definition.lines().any(is_versioned),
        Invalid,
        "{quoted} is system-versioned, and logs a delete as an update"
    );
    let cascades = |line: &&str| {
        line.starts_with("CONSTRAINT")
            && line.contains("FOREIGN KEY")
            && [" CASCADE", " SET NULL"].iter().any(|action| line.contains(action))
    };
    if let Some(constraint) = definition.lines().map(str::trim).find(cascades) {
        const NATIVE: &str = "innodb_native_foreign_keys";
        ensure!(
            settings(session, &[NATIVE]).await?.get(NATIVE).is_some_and(|native| native == "OFF"),
            Invalid,
            "this server does not log the changes that a foreign key makes, as MySQL does from 9.6 on, and {quoted} has \
             {}. Make that key again without its action, or poll the table",
            constraint.trim_end_matches(',')
        );
    }
    Ok(())
}

fn column(row: &mysql_async::Row, table: &str, shape: &mut Shape) -> Result<Column> {
    let name: String = cell(row, 2)?;
    let native_type: String = cell(row, 3)?;
    let full_type: String = cell(row, 4)?;
    shape.add(&format!("{name} {full_type}"), false);
    ensure!(
        !full_type.ends_with("COMPRESSED*/"),
        Invalid,
        "the column `{name}` of {table} is COMPRESSED, which cannot be read from the log"
    );
    if let Some(charset) = cell::<Option<String>>(row, 7)?.filter(|charset| Charset::named(charset).is_none()) {
        bail!(
            Invalid,
            "the character set {charset} cannot be read from the log. Run: ALTER TABLE {table} CONVERT TO CHARACTER SET utf8mb4"
        );
    }
    let precision = cell::<Option<i64>>(row, 5)?.unwrap_or_default();
    let is_unsigned = full_type.contains("unsigned");
    let (kind, doubt) = match native_type.as_str() {
        "decimal" => Column::decimal(precision, cell(row, 6)?),
        "bigint" if is_unsigned => Column::decimal(20, 0),
        "bit" if precision == 64 => Column::decimal(20, 0),
        "bit" if precision == 1 => (ColumnType::Boolean, None),
        "int" if is_unsigned => (ColumnType::BigInt, None),
        "bigint" | "bit" => (ColumnType::BigInt, None),
        "tinyint" | "smallint" | "mediumint" | "int" | "year" => (ColumnType::Int, None),
        "float" | "double" => (ColumnType::Double, None),
        "date" => (ColumnType::Date, None),
        "datetime" | "timestamp" => (ColumnType::Timestamp, None),
        "json" => (ColumnType::Json, None),
        _ => (ColumnType::Text, None),
    };
    Ok(Column { name, native_type, kind, doubt })
}

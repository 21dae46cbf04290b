//! `[limits]`.

use std::time::Duration;

use brackish_error::{Code, Result, ensure};
use brackish_schemas::sql::{MAX_SQL_BYTES, nesting, tokenize};
use bytesize::ByteSize;
use serde::Deserialize;

use crate::Problem;

/// The parser gives up a little deeper, with a message that names no limit.
const MAX_NESTING: usize = 40;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub(crate) body_size: ByteSize,
    pub(crate) result_size: ByteSize,
    pub query_memory: ByteSize,
    #[serde(with = "humantime_serde")]
    pub(crate) query_time: Duration,
    pub(crate) sql_length: ByteSize,
    pub(crate) sql_nesting: usize,
    pub(crate) queries: usize,
    pub(crate) connections: usize,
    pub(crate) subscribers: usize,
    pub(crate) write_backlog: u64,
    pub(crate) login_failures: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_size: ByteSize::mib(64),
            result_size: ByteSize::mib(128),
            query_memory: ByteSize::gib(1),
            query_time: Duration::from_secs(60),
            sql_length: ByteSize(MAX_SQL_BYTES as u64),
            sql_nesting: MAX_NESTING,
            queries: 256,
            connections: 1_024,
            subscribers: 256,
            write_backlog: 50_000_000,
            login_failures: 10,
        }
    }
}

impl Limits {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.sql_length.0 <= MAX_SQL_BYTES as u64,
            Invalid,
            "limits.sql_length can be at most {MAX_SQL_BYTES} bytes"
        );
        ensure!(self.sql_nesting <= MAX_NESTING, Invalid, "limits.sql_nesting can be at most {MAX_NESTING}");
        let counts = [
            ("queries", self.queries),
            ("connections", self.connections),
            ("login_failures", self.login_failures as usize),
        ];
        for (name, count) in counts {
            ensure!(count > 0, Invalid, "limits.{name} must be at least 1");
        }
        Ok(())
    }

    /// The most bytes of a request or a message that carries SQL.
    pub(crate) fn sql_body(&self) -> usize {
        2 * self.sql_length.0 as usize + (64 << 10)
    }

    pub(crate) fn check_sql(&self, sql: &str) -> Result<(), Problem> {
        let length = self.sql_length.0;
        let depth = self.sql_nesting;
        if sql.len() as u64 > length {
            return Err(Problem::new(
                Code::StatementLimit,
                format!("the SQL is longer than the limit `sql_length` of {length} bytes"),
            ));
        }
        // What cannot be split into words gets a better message from the parser.
        let may_be_deep = sql.bytes().filter(|byte| b"([{".contains(byte)).count() > depth;
        if may_be_deep && tokenize(sql).iter().flatten().any(|statement| nesting(statement) > depth) {
            return Err(Problem::new(
                Code::StatementLimit,
                format!("its brackets are nested past the limit `sql_nesting` of {depth}"),
            ));
        }
        Ok(())
    }
}

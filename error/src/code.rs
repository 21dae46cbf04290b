//! What kind of error something is.

use serde::{Deserialize, Serialize};

/// What the caller can do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Correct the request. The same one would fail again.
    Invalid,
    NotFound,
    /// Read the present state, and decide again.
    Conflict,
    /// Ask for less, or raise the limit.
    Limit,
    /// Try the same again later. Only code that knows its failure may pass says so.
    Transient,
    /// Something stored is gone or changed, and must be rebuilt or restored.
    Damaged,
    /// A bug, or a failure that nothing has given a kind.
    Internal,
}

/// A [`Kind`], divided as finely as HTTP statuses, SQLSTATEs and our own callers need. The gateway has the tables from
/// a code to its status and its SQLSTATE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    Invalid,
    /// Single rows of the input are bad, and could be set aside instead.
    BadRows,
    Syntax,
    UnknownTable,
    UnknownColumn,
    UnknownFunction,
    /// The statement would write.
    NotAQuery,
    /// A query, view or model is well formed, and fails on this data.
    Failed,
    DivisionByZero,
    /// The credentials are missing or wrong.
    Unauthenticated,
    Forbidden,
    WrongMethod,

    NotFound,

    Conflict,
    /// Other definitions were applied first, so the change must be worked out again.
    Raced,
    /// `If-Match` or `If-None-Match` does not hold.
    Precondition,

    /// A statement is too long, too deep or too wide.
    StatementLimit,
    /// A value or a result is too large.
    DataLimit,
    /// The query alone needs more than `query_memory`.
    MemoryLimit,
    /// The log refused a record for its size.
    RecordLimit,
    BodyLimit,
    SlowBody,

    /// A store or another server failed, or a race was lost too often.
    Transient,
    /// A stream cannot be read until its user decides something. The message has the command.
    Stopped,
    /// A later release wrote what is stored, so only a server that has been upgraded can answer.
    NewerFormat,
    /// Too many requests of this kind are under way.
    Busy,
    TooManyConnections,
    /// Too much earlier work still waits.
    Backlog,
    /// Too many logins have failed.
    Throttled,
    /// The query gave way to others for lack of memory.
    Crowded,
    /// The query was cancelled, or ran out of time.
    Cancelled,
    /// Whoever read our output has gone.
    BrokenPipe,

    Damaged,

    Internal,
}

impl Code {
    pub fn kind(self) -> Kind {
        use Code::*;
        match self {
            Invalid | BadRows | Syntax | UnknownTable | UnknownColumn | UnknownFunction | NotAQuery | Failed
            | DivisionByZero | Unauthenticated | Forbidden | WrongMethod => Kind::Invalid,
            NotFound => Kind::NotFound,
            Conflict | Raced | Precondition => Kind::Conflict,
            StatementLimit | DataLimit | MemoryLimit | RecordLimit | BodyLimit | SlowBody => Kind::Limit,
            Transient | Stopped | NewerFormat | Busy | TooManyConnections | Backlog | Throttled | Crowded
            | Cancelled | BrokenPipe => Kind::Transient,
            Damaged => Kind::Damaged,
            Internal => Kind::Internal,
        }
    }
}

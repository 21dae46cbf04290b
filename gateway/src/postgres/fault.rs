//! Errors, with the SQLSTATE that PostgreSQL gives the like.

use brackish_error::{Code, Error, Kind};

use crate::Problem;

fn sql_state(code: Code) -> &'static str {
    match code {
        Code::Syntax => "42601",
        Code::UnknownTable => "42P01",
        Code::UnknownColumn => "42703",
        Code::UnknownFunction => "42883",
        Code::NotAQuery => "25006",
        Code::Failed => "22000",
        Code::DivisionByZero => "22012",
        Code::Unauthenticated => "28P01",
        Code::Forbidden | Code::Throttled => "28000",
        Code::MemoryLimit | Code::Crowded => "53200",
        Code::TooManyConnections => "53300",
        Code::Busy => "54000",
        Code::Cancelled => "57014",
        _ => match code.kind() {
            Kind::Invalid | Kind::NotFound | Kind::Conflict => "42000",
            Kind::Limit => "54000",
            Kind::Transient | Kind::Damaged => "57P03",
            Kind::Internal => "XX000",
        },
    }
}

#[derive(Debug)]
pub struct Fault {
    pub code: &'static str,
    pub message: String,
    /// It ends the connection.
    pub is_fatal: bool,
}

impl Fault {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), is_fatal: false }
    }

    pub fn fatal(self) -> Self {
        Self { is_fatal: true, ..self }
    }

    pub fn protocol(message: impl Into<String>) -> Self {
        Self::new("08P01", message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new("0A000", message)
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::new("54000", message)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let is_fatal = matches!(error.code(), Code::Unauthenticated | Code::Forbidden);
        Self { code: sql_state(error.code()), message: format!("{error:#}"), is_fatal }
    }
}

impl From<Problem> for Fault {
    fn from(Problem(error): Problem) -> Self {
        error.into()
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::new("08006", error.to_string()).fatal()
    }
}

impl From<bytes::TryGetError> for Fault {
    fn from(_: bytes::TryGetError) -> Self {
        Self::protocol("a message ends too soon")
    }
}

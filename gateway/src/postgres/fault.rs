//! Errors, with the SQLSTATE that PostgreSQL gives the like.

use crate::Problem;

/// A refusal has only an HTTP status, which is too coarse. The first of these that its message has decides.
const BY_WORDS: [(&str, &str); 12] = [
    ("`query_time`", "57014"),
    ("`query_memory`", "53200"),
    ("`connections`", "53300"),
    ("`login_failures`", "28000"),
    ("the limit", "54000"),
    ("only queries run here", "25006"),
    ("sql parser error", "42601"),
    ("' not found", "42P01"),
    ("No field named", "42703"),
    ("Invalid function", "42883"),
    ("No function matches", "42883"),
    ("Divide by zero", "22012"),
];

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

impl From<Problem> for Fault {
    fn from(Problem { status, detail, .. }: Problem) -> Self {
        let code = match status {
            401 => return Self::new("28P01", detail).fatal(),
            403 => return Self::new("28000", detail).fatal(),
            _ if let Some((_, code)) = BY_WORDS.iter().find(|(words, _)| detail.contains(words)) => code,
            422 => "22000",
            429 | 503 => "57P03",
            _ => "42000",
        };
        Self::new(code, detail)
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

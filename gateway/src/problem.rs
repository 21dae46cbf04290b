//! An error as HTTP sends it: `application/problem+json` (RFC 9457), with the status that its code has.

use std::time::Duration;

use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use brackish_budget::Stop;
use brackish_error::{Code, Error, Kind, RetryAfter};
use brackish_operations::apply::Losses;
use brackish_schemas::Mistakes;
use serde::Serialize;
use utoipa::ToSchema;

/// An [`Error`] that a route can return.
#[derive(Clone, Debug)]
pub struct Problem(pub Error);

#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// The cause, and what to do about it.
    detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mistakes: Vec<Mistake>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    losses: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Mistake {
    file: String,
    line: u64,
    column: u64,
    message: String,
}

fn status_of(code: Code) -> StatusCode {
    match code {
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
        Code::SlowBody => StatusCode::REQUEST_TIMEOUT,
        Code::Precondition => StatusCode::PRECONDITION_FAILED,
        Code::BodyLimit => StatusCode::PAYLOAD_TOO_LARGE,
        Code::Failed | Code::DivisionByZero | Code::DataLimit | Code::MemoryLimit => StatusCode::UNPROCESSABLE_ENTITY,
        Code::Backlog | Code::Throttled => StatusCode::TOO_MANY_REQUESTS,
        _ => match code.kind() {
            Kind::Invalid | Kind::Limit => StatusCode::BAD_REQUEST,
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::Conflict => StatusCode::CONFLICT,
            // A recompute mends most damage by itself.
            Kind::Transient | Kind::Damaged => StatusCode::SERVICE_UNAVAILABLE,
            Kind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        },
    }
}

impl Problem {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self(Error::new(code, detail.into()))
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Code::Invalid, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(Code::Forbidden, detail)
    }

    pub fn missing(detail: impl Into<String>) -> Self {
        Self::new(Code::NotFound, detail)
    }

    pub fn conflict(detail: impl Into<String>) -> Self {
        Self::new(Code::Conflict, detail)
    }

    pub fn busy(detail: impl Into<String>) -> Self {
        Self::new(Code::Busy, detail)
    }

    pub fn retry_after(self, seconds: u32) -> Self {
        Self(self.0.with_details(RetryAfter(Duration::from_secs(seconds.into()))))
    }

    pub fn to_json(&self) -> String {
        let Self(error) = self;
        let status = status_of(error.code());
        let mistakes = error.details().into_iter().flat_map(|Mistakes(all)| all).map(|mistake| Mistake {
            file: mistake.file.path.clone(),
            line: mistake.span.start.line,
            column: mistake.span.start.column,
            message: mistake.message.clone(),
        });
        let body = ProblemBody {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: format!("{error:#}"),
            mistakes: mistakes.collect(),
            losses: error.details().map(|Losses(all)| all.clone()).unwrap_or_default(),
        };
        serde_json::json!(body).to_string()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = status_of(self.0.code());
        // A refusal may leave the body unread, and the connection is then of no further use.
        let headers = [(CONTENT_TYPE, "application/problem+json"), (CONNECTION, "close")];
        let mut response = (status, headers, self.to_json()).into_response();
        match self.0.kind() {
            Kind::Transient | Kind::Damaged => {
                let seconds = self.0.details().map_or(1, |RetryAfter(wait)| wait.as_secs());
                response.headers_mut().insert(RETRY_AFTER, seconds.into());
            }
            Kind::Internal => tracing::error!("a request failed: {:#}", self.0),
            _ if self.0.is(Code::Unauthenticated) => {
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            _ => {}
        }
        response
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Mistakes> for Problem {
    fn from(mistakes: Mistakes) -> Self {
        Self(mistakes.into())
    }
}

impl From<Stop> for Problem {
    fn from(why: Stop) -> Self {
        Self(why.into())
    }
}

impl From<Problem> for Error {
    fn from(Problem(error): Problem) -> Self {
        error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_that_is_known_to_pass_asks_for_a_retry() {
        let unknown = Error::from(std::fmt::Error);
        let answer = |error: Error| {
            let response = Problem(error).into_response();
            (response.status().as_u16(), response.headers().contains_key(RETRY_AFTER))
        };
        assert_eq!(answer(unknown.clone()), (500, false));
        assert_eq!(answer(unknown.or_code(Code::Transient)), (503, true));
    }
}

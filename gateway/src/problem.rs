//! Refusals. HTTP sends them as `application/problem+json` (RFC 9457), and the Postgres port as an error message.

use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use brackish_operations::change::{WouldFail, WouldLose};
use brackish_operations::jobs::TooMany;
use brackish_schemas::Mistakes;
use brackish_serving::Refusal;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    pub status: u16,
    /// The cause, and what to do about it.
    pub detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mistakes: Vec<Mistake>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    losses: Vec<String>,
    #[serde(skip)]
    retry_after: u32,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
struct Mistake {
    file: String,
    line: u64,
    column: u64,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let (title, (mistakes, losses)) = (status.canonical_reason().unwrap_or_default(), Default::default());
        Self {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            detail: detail.into(),
            mistakes,
            losses,
            retry_after: 1,
        }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub fn missing(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn conflict(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub fn failed(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn too_many(detail: impl Into<String>, retry_after: u32) -> Self {
        Self { retry_after, ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail) }
    }

    pub fn busy(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        // A refusal may leave the body unread, and the connection is then of no further use.
        let headers = [(CONTENT_TYPE, "application/problem+json"), (CONNECTION, "close")];
        let mut response = (status, headers, self.to_json()).into_response();
        match self.status {
            429 | 503 => response.headers_mut().insert(RETRY_AFTER, self.retry_after.into()),
            401 => response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            _ => None,
        };
        response
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(detail) => Self::invalid(detail),
            Refusal::NotFound(detail) => Self::missing(detail),
            Refusal::Failed(detail) => Self::failed(detail),
            Refusal::Unavailable(error) => Self::busy(format!("{error:#}")),
        }
    }
}

impl From<Mistakes> for Problem {
    fn from(mistakes: Mistakes) -> Self {
        let listed = mistakes.0.iter().map(|mistake| Mistake {
            file: mistake.file.path.clone(),
            line: mistake.span.start.line,
            column: mistake.span.start.column,
            message: mistake.message.clone(),
        });
        Self { mistakes: listed.collect(), ..Self::invalid(mistakes.to_string()) }
    }
}

/// An error of no known kind is a store's.
impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        if let Some(problem) = error.downcast_ref::<Self>() {
            problem.clone()
        } else if let Some(mistakes) = error.downcast_ref::<Mistakes>() {
            mistakes.clone().into()
        } else if let Some(WouldLose(losses)) = error.downcast_ref() {
            Self { losses: losses.clone(), ..Self::conflict(error.to_string()) }
        } else if error.is::<WouldFail>() {
            Self::failed(error.to_string())
        } else if error.is::<TooMany>() {
            Self::too_many(error.to_string(), 10)
        } else {
            Refusal::Unavailable(error).into()
        }
    }
}

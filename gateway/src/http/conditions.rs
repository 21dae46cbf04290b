//! Entity tags, `If-Match` and `If-None-Match` (RFC 9110).

use axum::http::header::{ETAG, IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use brackish_error::Code;

use crate::Problem;

pub(crate) fn etag(content: &str) -> String {
    format!("\"{:032x}\"", xxhash_rust::xxh3::xxh3_128(content.as_bytes()))
}

#[derive(Clone, Default)]
pub struct Conditions {
    matching: Option<Vec<String>>,
    not_matching: Option<Vec<String>>,
}

impl Conditions {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let [matching, not_matching] = [IF_MATCH, IF_NONE_MATCH].map(|name| {
            let lists = headers.get_all(&name).iter().flat_map(|list| list.to_str().unwrap_or_default().split(','));
            headers.contains_key(&name).then(|| lists.map(|tag| tag.trim().to_owned()).collect())
        });
        Self { matching, not_matching }
    }

    fn is_known(&self, current: &str) -> bool {
        let is_same = |tag: &String| tag.trim_start_matches("W/") == current.trim_start_matches("W/");
        self.not_matching.iter().flatten().any(|tag| tag == "*" || is_same(tag))
    }

    /// For a change to something that has this tag now, or does not exist.
    pub(crate) fn check(&self, current: Option<&str>) -> Result<(), Problem> {
        let matches = |tags: &Vec<String>| tags.iter().any(|tag| tag == "*" || Some(tag.as_str()) == current);
        let detail = match (current, &self.matching) {
            (None, Some(_)) => "it does not exist, or has been removed since you read it",
            (Some(_), Some(tags)) if !matches(tags) => "it has been changed since you read it; read it again",
            (Some(current), _) if self.is_known(current) => "it exists already",
            _ => return Ok(()),
        };
        Err(Problem::new(Code::Precondition, detail))
    }

    /// For a read.
    pub(crate) fn answer(&self, current: String, content: impl IntoResponse) -> Response {
        match self.is_known(&current) {
            true => (StatusCode::NOT_MODIFIED, [(ETAG, current)]).into_response(),
            false => ([(ETAG, current)], content).into_response(),
        }
    }
}

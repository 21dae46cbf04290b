//! Finding the next page of an API's answer, by a field in it or by its `Link` header.

use std::collections::HashMap;

use brackish_error::{Context, Result, bail, ensure};
use reqwest::Response;
use reqwest::header::LINK;
use serde_json::value::RawValue;
use url::Url;

use crate::given::Given;

const MAX_PAGES: usize = 1_000;

pub struct Paging {
    /// The keys that lead to the next page's address, or to its cursor.
    field: Option<Vec<String>>,
    /// The query parameter that takes the cursor.
    parameter: Option<String>,
    /// The user wants no more than this many.
    wanted: Option<usize>,
}

/// Reads a path such as `data.items`.
pub fn keys(path: &str) -> Vec<String> {
    path.trim_start_matches('$').split('.').filter(|key| !key.is_empty()).map(str::to_owned).collect()
}

pub fn find<'a>(document: &'a RawValue, keys: &[String]) -> Option<&'a RawValue> {
    keys.iter().try_fold(document, |value, key| {
        serde_json::from_str::<HashMap<String, &RawValue>>(value.get()).ok()?.remove(key)
    })
}

impl Paging {
    pub fn configure(given: &mut Given) -> Self {
        let field = given.text("next_page").map(|path| keys(&path));
        let parameter = given.text("page_parameter");
        if field.is_none() && parameter.is_some() {
            given.refuse("`page_parameter` needs `next_page`, the field that has the next page's cursor");
        }
        let wanted = given.optional("pages", |text| {
            let count = text.parse().ok().filter(|count| (1..=MAX_PAGES).contains(count));
            count.ok_or(format!("must be a whole number from 1 to {MAX_PAGES}"))
        });
        Self { field, parameter, wanted }
    }

    /// Whether to read a further page that the API offers.
    pub fn goes_on_after(&self, count: usize) -> Result<bool> {
        ensure!(
            self.wanted.is_some() || count < MAX_PAGES,
            DataLimit,
            "the answer has more than the limit of {MAX_PAGES} pages; ask for larger ones, or set `pages`"
        );
        Ok(self.wanted != Some(count))
    }

    /// `document` is the last in the response's body.
    pub fn next(&self, first_page: &Url, response: &Response, document: Option<&RawValue>) -> Result<Option<Url>> {
        let next = match &self.field {
            Some(field) => document.and_then(|document| find(document, field)).map(text_of).transpose()?.flatten(),
            None => {
                let mut headers = response.headers().get_all(LINK).iter();
                headers.find_map(|header| next_link(&String::from_utf8_lossy(header.as_bytes())).map(str::to_owned))
            }
        };
        let Some(next) = next else { return Ok(None) };
        let Some(parameter) = &self.parameter else {
            let is_address = self.field.is_none() || next.contains(['/', '?']);
            ensure!(is_address, Failed, "`next_page` has no address; if it is a cursor, set `page_parameter` too");
            return response.url().join(&next).map(Some).context("the next page's address is not valid");
        };
        let mut url = first_page.clone();
        let others = first_page.query_pairs().filter(|(name, _)| name != parameter);
        url.query_pairs_mut().clear().extend_pairs(others).append_pair(parameter, &next);
        Ok(Some(url))
    }
}

/// `None` for the values by which APIs say that there is no next page.
fn text_of(value: &RawValue) -> Result<Option<String>> {
    Ok(match value.get().as_bytes()[0] {
        b'"' => Some(serde_json::from_str::<String>(value.get())?).filter(|text| !text.is_empty()),
        b'-' | b'0'..=b'9' => Some(value.get().to_owned()),
        b'n' | b'f' => None,
        _ => bail!(Failed, "`next_page` leads to neither a text nor a number"),
    })
}

/// Splits at each `separator` that is neither in quotes nor in angle brackets.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut closer = None;
    let mut is_escaped = false;
    text.split(move |character: char| {
        match (closer, character) {
            _ if is_escaped => is_escaped = false,
            (Some('"'), '\\') => is_escaped = true,
            (Some(awaited), _) if awaited == character => closer = None,
            (None, '"') => closer = Some('"'),
            (None, '<') => closer = Some('>'),
            (None, _) => return character == separator,
            _ => {}
        }
        false
    })
}

/// The target of the first link whose relations include `next`.
fn next_link(header: &str) -> Option<&str> {
    split(header, ',').find_map(|link| {
        let mut parts = split(link, ';');
        let target = parts.next()?.trim().strip_prefix('<')?.strip_suffix('>')?;
        let mut parameters = parts.filter_map(|part| part.split_once('='));
        let (_, relations) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))?;
        let mut relations = relations.trim().trim_matches('"').split_whitespace();
        relations.any(|relation| relation.eq_ignore_ascii_case("next")).then_some(target)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_link_is_found_among_others() {
        assert_eq!(next_link(r#"</a>; rel="prev", </b?ids=1,2;3>; REL="last Next""#), Some("/b?ids=1,2;3"));
        assert_eq!(next_link(r#"</a>; title="x\", </c>; rel=next"; rel=prev,</b>;rel=next"#), Some("/b"));
        assert_eq!(next_link(r#"</a>; rel="next-archive""#), None);
    }
}

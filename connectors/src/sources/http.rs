//! Polling an address for JSON. The cursor is the time of the last poll, so that a restart keeps to the interval.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Context, Result, ensure, err};
use brackish_runtime::now;
use brackish_schemas::Time;
use reqwest::{Method, Response, StatusCode};
use serde_json::value::RawValue;
use url::Url;

use super::pages::{self, Paging};
use super::{Input, Polled, Summary, pack, unpack};
use crate::connections::http::{Endpoint, HttpServer, TIMEOUT};
use crate::connector::Connector;
use crate::given::Given;

/// For all pages of one poll.
const MAX_RESPONSE_BYTES: usize = 64 << 20;

struct Poller {
    server: HttpServer,
    first_page: Url,
    paging: Paging,
    endpoint: Endpoint,
    path: String,
    every: Duration,
    /// The keys that lead to the records.
    records: Vec<String>,
    stamp: Option<String>,
    /// The stream that gets a record of each poll, and the fields of the polled records that it lists.
    polls: Option<(String, Vec<String>)>,
    summary: Option<Summary>,
}

struct Page {
    found: Vec<Vec<u8>>,
    next: Option<Url>,
}

pub fn configure(server: &HttpServer, given: &mut Given) -> Option<Box<dyn Input>> {
    let (path, url) = match given.optional("path", |path| Ok((path.to_owned(), server.locate(path)?))) {
        Some(located) => located,
        None => (String::new(), server.locate("").ok()?),
    };
    let every = given.period("every", Duration::from_secs(60));
    let timeout = given.period("timeout", TIMEOUT);
    let records = pages::keys(&given.text("records").unwrap_or_default());
    let paging = Paging::configure(given);
    let stamp = given.text("stamp");
    let polls_into = given.text("polls_into");
    let kept = given.text("polls_keep");
    if polls_into.is_none() && kept.is_some() {
        given.refuse("`polls_keep` needs `polls_into`, the stream that gets a record of each poll");
    }
    let kept = kept.iter().flat_map(|list| list.split(',')).map(|field| field.trim().to_owned()).collect();
    Some(Box::new(Poller {
        server: server.clone(),
        endpoint: server.endpoint(url.clone(), timeout),
        first_page: url,
        paging,
        path,
        every,
        records,
        stamp,
        polls: polls_into.map(|stream| (stream, kept)),
        summary: None,
    }))
}

#[async_trait]
impl Input for Poller {
    fn subject(&self) -> String {
        format!("http {}", self.path)
    }

    fn period(&self) -> Duration {
        self.every
    }

    fn take_summary(&mut self) -> Option<Summary> {
        self.summary.take()
    }

    async fn poll(&mut self, _: &Connector, state: Option<&[u8]>) -> Result<Polled> {
        self.summary = None;
        let last: Time = unpack(state)?;
        let started = now();
        let early = self.every.saturating_sub(started.since(last));
        if !early.is_zero() && started >= last {
            return Ok(Polled { pause: early, ..Polled::default() });
        }
        let records = self.read_pages(started).await?;
        if let Some((stream, kept)) = &self.polls {
            self.summary = Some((stream.clone(), summary(&records, kept, started)?));
        }
        Ok(Polled {
            records: super::Message::all_json(records),
            state: pack(&started)?,
            pause: self.every,
            warning: None,
        })
    }
}

fn summary(records: &[Vec<u8>], kept: &[String], time: Time) -> Result<Vec<u8>> {
    let mut listed = Vec::new();
    for record in records.iter().filter(|_| !kept.is_empty()) {
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(record).unwrap_or_default();
        fields.retain(|name, _| kept.iter().any(|kept| kept.eq_ignore_ascii_case(name)));
        listed.push(fields);
    }
    let count = records.len();
    let listed = serde_json::to_string(&listed)?;
    Ok(format!(r#"{{"at":"{time}","count":{count},"records":{listed}}}"#).into())
}

impl Poller {
    /// All pages or none, since a part would look as if the rest had vanished.
    async fn read_pages(&mut self, started: Time) -> Result<Vec<Vec<u8>>> {
        let mut records = Vec::new();
        let mut visited = HashSet::new();
        let mut room = MAX_RESPONSE_BYTES;
        let mut url = self.first_page.clone();
        loop {
            let page = self.read_page(&url, &mut room, started).await;
            let Page { found, next } = match visited.len() {
                0 => page?,
                earlier => page.with_context(|| format!("page {}", earlier + 1))?,
            };
            visited.insert(url);
            let is_empty = found.is_empty();
            records.extend(found);
            // Some APIs end with an empty page that names itself as the next.
            let Some(next) = next.filter(|next| !(is_empty && visited.contains(next))) else { return Ok(records) };
            if !self.paging.goes_on_after(visited.len())? {
                return Ok(records);
            }
            let count = visited.len();
            ensure!(!visited.contains(&next), Failed, "page {count} leads to a page that this poll has read already");
            url = self.server.confine(next).with_context(|| {
                format!("page {count} leads to a page that is not below the connection's url, which is not followed")
            })?;
        }
    }

    async fn read_page(&mut self, url: &Url, room: &mut usize, started: Time) -> Result<Page> {
        let request = self.endpoint.request_to(Method::GET, url.clone())?;
        let mut response = self.endpoint.send(request).await?;
        let body = self.read_body(&mut response, room).await?;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        let mut found = Vec::new();
        let mut last = None;
        for document in serde_json::Deserializer::from_slice(body).into_iter::<&RawValue>() {
            let kind =
                response.headers().get("content-type").and_then(|kind| kind.to_str().ok()).unwrap_or("of no type");
            let document = document.map_err(|error| err!(Failed, "the answer ({kind}) is not JSON: {error}"))?;
            found.extend(self.records_of(document)?.into_iter().map(|record| self.stamped(record, started)));
            last = Some(document);
        }
        ensure!(
            last.is_some() || response.status() == StatusCode::NO_CONTENT,
            Transient,
            "the server answered {} with no body",
            response.status()
        );
        let next = self.paging.next(&self.first_page, &response, last)?;
        Ok(Page { found, next: next.map(|next| self.server.with_credentials(next)) })
    }

    async fn read_body(&mut self, response: &mut Response, room: &mut usize) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.endpoint.explain(error))? {
            *room = room.checked_sub(chunk.len()).with_context(|| {
                format!("the answer, with all its pages, is larger than the limit of {MAX_RESPONSE_BYTES} bytes")
            })?;
            body.extend(chunk);
        }
        Ok(body)
    }

    /// Values are never parsed, so numbers keep every digit.
    fn records_of<'a>(&self, document: &'a RawValue) -> Result<Vec<&'a RawValue>> {
        let value = pages::find(document, &self.records);
        let value = value.with_context(|| format!("the answer has no `{}`", self.records.join(".")))?;
        match value.get().as_bytes()[0] {
            b'[' => Ok(serde_json::from_str(value.get())?),
            b'{' => Ok(vec![value]),
            b'n' => Ok(Vec::new()),
            _ => Err(err!(Failed, "the records in the answer are neither an array nor an object")),
        }
    }

    fn stamped(&self, record: &RawValue, time: Time) -> Vec<u8> {
        let Some((field, open)) = self.stamp.as_ref().zip(record.get().strip_suffix('}')) else {
            return record.get().into();
        };
        let comma = if open.trim_end() == "{" { "" } else { "," };
        format!(r#"{open}{comma}{}:"{time}"}}"#, serde_json::Value::from(field.as_str())).into()
    }
}

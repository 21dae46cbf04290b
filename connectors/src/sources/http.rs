//! Polling an address for JSON. The cursor is the time of the last poll, so that a restart keeps to the interval.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use brackish_infra::now;
use brackish_schemas::Time;
use reqwest::Method;
use serde_json::value::RawValue;

use super::{Input, Polled, Summary, pack, unpack};
use crate::given::Given;
use crate::http::{Endpoint, Site, TIMEOUT};
use crate::supervisor::Task;

const MAX_RESPONSE_BYTES: usize = 64 << 20;

struct Poller {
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

pub fn configure(site: &Site, given: &mut Given) -> Option<Box<dyn Input>> {
    let (path, url) = match given.optional("path", |path| Ok((path.to_owned(), site.locate(path)?))) {
        Some(located) => located,
        None => (String::new(), site.locate("").ok()?),
    };
    let (every, timeout) = (given.period("every", Duration::from_secs(60)), given.period("timeout", TIMEOUT));
    let records = given.text("records").unwrap_or_default();
    let records = records.trim_start_matches('$').split('.').filter(|key| !key.is_empty()).map(str::to_owned).collect();
    let (stamp, polls_into, kept) = (given.text("stamp"), given.text("polls_into"), given.text("polls_keep"));
    if polls_into.is_none() && kept.is_some() {
        given.refuse("`polls_keep` needs `polls_into`, the stream that gets a record of each poll");
    }
    let kept = kept.iter().flat_map(|list| list.split(',')).map(|field| field.trim().to_owned()).collect();
    let (endpoint, polls) = (site.endpoint(url, timeout), polls_into.map(|stream| (stream, kept)));
    Some(Box::new(Poller { endpoint, path, every, records, stamp, polls, summary: None }))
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

    async fn poll(&mut self, _: &Task, state: Option<&[u8]>) -> Result<Polled> {
        self.summary = None;
        let (last, started): (Time, _) = (unpack(state)?, now());
        let early = self.every.saturating_sub(started.since(last));
        if !early.is_zero() && started >= last {
            return Ok(Polled { pause: early, ..Polled::default() });
        }
        let request = self.endpoint.request(Method::GET)?;
        let (mut response, mut body) = (self.endpoint.send(request).await?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.endpoint.explain(error))? {
            body.extend(chunk);
            ensure!(
                body.len() <= MAX_RESPONSE_BYTES,
                "the answer is larger than the limit of {MAX_RESPONSE_BYTES} bytes"
            );
        }
        let mut records = Vec::new();
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        for document in serde_json::Deserializer::from_slice(body).into_iter::<&RawValue>() {
            let kind =
                response.headers().get("content-type").and_then(|kind| kind.to_str().ok()).unwrap_or("of no type");
            let document = document.map_err(|error| anyhow!("the answer ({kind}) is not JSON: {error}"))?;
            records.extend(self.records_of(document)?.into_iter().map(|record| self.stamped(record, started)));
        }
        if let Some((stream, kept)) = &self.polls {
            self.summary = Some((stream.clone(), summary(&records, kept, started)?));
        }
        Ok(Polled { records, state: pack(&started)?, pause: self.every })
    }
}

fn summary(records: &[Vec<u8>], kept: &[String], time: Time) -> Result<Vec<u8>> {
    let mut listed = Vec::new();
    for record in records.iter().filter(|_| !kept.is_empty()) {
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(record).unwrap_or_default();
        fields.retain(|name, _| kept.iter().any(|kept| kept.eq_ignore_ascii_case(name)));
        listed.push(fields);
    }
    let (count, listed) = (records.len(), serde_json::to_string(&listed)?);
    Ok(format!(r#"{{"at":"{time}","count":{count},"records":{listed}}}"#).into())
}

impl Poller {
    /// Values are never parsed, so numbers keep every digit.
    fn records_of<'a>(&self, mut value: &'a RawValue) -> Result<Vec<&'a RawValue>> {
        for key in &self.records {
            let mut members: HashMap<String, &RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
            value = members.remove(key).with_context(|| format!("the answer has no `{}`", self.records.join(".")))?;
        }
        match value.get().as_bytes()[0] {
            b'[' => Ok(serde_json::from_str(value.get())?),
            b'{' => Ok(vec![value]),
            b'n' => Ok(Vec::new()),
            _ => Err(anyhow!("the records in the answer are neither an array nor an object")),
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

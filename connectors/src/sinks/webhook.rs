//! Posting events as JSON arrays, at least once. Each has its place, by which a receiver can drop repeats.

use std::io::Write;
use std::time::Duration;

use async_trait::async_trait;
use brackish_compute::SinkPlan;
use brackish_error::{Code, Result, ensure};
use brackish_schemas::{Partition, Place};
use brackish_stores::Stores;
use reqwest::Method;

use super::owner::Owner;
use super::progress::SinkPosition;
use super::{BatchPolicy, Delivery, Destination, Unfit, json_rows};
use crate::connections::http::{Endpoint, HttpServer, TIMEOUT};
use crate::given::Given;

const REQUEST_EVENTS: i64 = 500;
/// Only a single row makes a larger request.
const REQUEST_BYTES: usize = 512 << 10;
const ADDED: [&str; 4] = ["_epoch", "_partition", "_offset", "_row"];

struct Webhook {
    endpoint: Endpoint,
    /// Half of the smallest request of several rows that the receiver found too large, if there was one.
    request_bytes: usize,
}

pub fn configure(server: &HttpServer, plan: &SinkPlan, given: &mut Given) -> Option<Box<dyn Destination>> {
    if let Some(column) = plan.columns.iter().find(|column| ADDED.contains(&column.name.as_str())) {
        given.refuse(&format!("a webhook adds the field `{}` itself; give the column another name", column.name));
    }
    let url = given.optional("path", |path| server.locate(path)).or_else(|| server.locate("").ok())?;
    let endpoint = server.endpoint(url, given.period("timeout", TIMEOUT));
    Some(Box::new(Webhook { endpoint, request_bytes: REQUEST_BYTES }))
}

/// Each row as a JSON object with its place.
fn objects(delivery: &Delivery) -> Result<Vec<Vec<u8>>> {
    let mut objects = json_rows(&delivery.rows)?;
    for ((object, place), ordinal) in objects.iter_mut().zip(&delivery.places).zip(delivery.ordinals()) {
        let Place { partition: Partition { epoch, index }, offset, .. } = place;
        object.pop();
        write!(object, r#","_epoch":{epoch},"_partition":{index},"_offset":{offset},"_row":{ordinal}}}"#)?;
    }
    Ok(objects)
}

/// How many of the first objects make an array of at most `limit` bytes, and at least one.
fn fitting(objects: &[Vec<u8>], limit: usize) -> usize {
    let mut bytes = 1;
    let fits = |object: &&Vec<u8>| {
        bytes += object.len() + 1;
        bytes <= limit
    };
    objects.iter().take_while(fits).count().max(1)
}

#[async_trait]
impl Destination for Webhook {
    fn batch_policy(&self) -> BatchPolicy {
        BatchPolicy { records: REQUEST_EVENTS, every: Duration::ZERO, repeats_exactly: false }
    }

    async fn open(&mut self, _: &Stores, _: &str) -> Result<()> {
        Ok(())
    }

    async fn probe(&mut self, _: &Stores, _: Option<&Owner>) -> Result<String> {
        let request = self.endpoint.request(Method::HEAD)?;
        let status = request.send().await.map_err(|error| self.endpoint.explain(error))?.status();
        ensure!(!matches!(status.as_u16(), 401 | 403), Transient, "the server answered {status}");
        Ok(format!("It can be reached: it answered a HEAD request with {status}."))
    }

    async fn deliver(&mut self, delivery: Delivery, _: &mut SinkPosition) -> Result<()> {
        let objects = objects(&delivery)?;
        let mut row = 0;
        while row < objects.len() {
            let count = fitting(&objects[row..], self.request_bytes);
            let body = [&b"["[..], &objects[row..row + count].join(&b','), b"]"].concat();
            let bytes = body.len();
            let request = self.endpoint.request(Method::POST)?.header("content-type", "application/json").body(body);
            match self.endpoint.send(request).await {
                Ok(_) => row += count,
                Err(error) if !error.is(Code::BodyLimit) => return Err(error),
                Err(_) if count > 1 => self.request_bytes = bytes / 2,
                Err(error) => {
                    let cause = format!(
                        "its row alone makes a request of {bytes} bytes, and {error} (if you raise its limit, pause \
                         and resume the sink)"
                    );
                    return Err(Unfit { row, cause }.into());
                }
            }
        }
        Ok(())
    }
}

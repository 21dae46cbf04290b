//! Posting JSON arrays. Events go at least once, each with its place, by which a receiver can drop repeats. A view goes
//! whole at each start, and after that as the rows that left it and those that came.

use std::collections::HashMap;
use std::io::Write;
use std::time::Duration;

use async_trait::async_trait;
use brackish_compute::SinkPlan;
use brackish_error::{Code, Result};
use brackish_schemas::{Partition, Place, PrimaryKey};
use brackish_serving::Changes;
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
const DELETED: &str = PrimaryKey::ADDED_COLUMNS[0];
/// Tells the receiver to forget the rows that it has of a view.
const RESET_HEADER: &str = "brackish-reset";

struct Webhook {
    endpoint: Endpoint,
    /// Half of the smallest request of several rows that the receiver found too large, if there was one.
    request_bytes: usize,
    /// How often the receiver has each of a view's rows.
    held: Option<HashMap<Vec<u8>, i64>>,
}

pub fn configure(server: &HttpServer, plan: &SinkPlan, given: &mut Given) -> Option<Box<dyn Destination>> {
    let added: &[&str] = if plan.select().is_some() { &ADDED } else { &[DELETED] };
    if let Some(column) = plan.columns.iter().find(|column| added.contains(&column.name.as_str())) {
        given.refuse(&format!("a webhook adds the field `{}` itself; give the column another name", column.name));
    }
    let url = given.optional("path", |path| server.locate(path)).or_else(|| server.locate("").ok())?;
    let endpoint = server.endpoint(url, given.period("timeout", TIMEOUT));
    Some(Box::new(Webhook { endpoint, request_bytes: REQUEST_BYTES, held: None }))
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

impl Webhook {
    async fn post(&mut self, objects: &[Vec<u8>], mut resets: bool) -> Result<()> {
        let mut row = 0;
        while row < objects.len() || resets {
            let count = fitting(&objects[row..], self.request_bytes).min(objects.len() - row);
            let body = [&b"["[..], &objects[row..row + count].join(&b','), b"]"].concat();
            let bytes = body.len();
            let request = self.endpoint.request(Method::POST)?.header("content-type", "application/json").body(body);
            let request = if resets { request.header(RESET_HEADER, "true") } else { request };
            match self.endpoint.send(request).await {
                Ok(_) => {
                    row += count;
                    resets = false;
                }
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

#[async_trait]
impl Destination for Webhook {
    fn batch_policy(&self) -> BatchPolicy {
        BatchPolicy { records: REQUEST_EVENTS, every: Duration::ZERO, repeats_exactly: false }
    }

    async fn open(&mut self, _: &Stores, _: &str) -> Result<()> {
        Ok(())
    }

    async fn probe(&mut self, _: &Stores, _: Option<&Owner>) -> Result<String> {
        self.endpoint.probe().await
    }

    async fn deliver(&mut self, delivery: Delivery, _: &mut SinkPosition) -> Result<()> {
        self.post(&objects(&delivery)?, false).await
    }

    async fn mirror(&mut self, changes: Changes, _: &Owner) -> Result<u64> {
        let resets = self.held.is_none();
        let mut held = self.held.take().unwrap_or_default();
        let mut moves: HashMap<Vec<u8>, i64> = HashMap::new();
        if changes.is_whole {
            moves.extend(held.iter().map(|(row, count)| (row.clone(), -count)));
        }
        for (rows, sign) in [(&changes.rows.removed, -1), (&changes.rows.added, 1)] {
            json_rows(rows)?.into_iter().for_each(|row| *moves.entry(row).or_default() += sign);
        }
        let [mut objects, mut added] = [Vec::new(), Vec::new()];
        for (row, count) in moves {
            let object = [&row[..row.len() - 1], format!(r#","{DELETED}":{}}}"#, count < 0).as_bytes()].concat();
            let side = if count < 0 { &mut objects } else { &mut added };
            side.extend(std::iter::repeat_n(object, count.unsigned_abs() as usize));
            let left = held.remove(&row).unwrap_or_default() + count;
            held.extend((left > 0).then_some((row, left)));
        }
        // A receiver that keeps rows by a key must get a key's old row before its new one.
        objects.append(&mut added);
        self.post(&objects, resets).await?;
        self.held = Some(held);
        Ok(objects.len() as u64)
    }
}

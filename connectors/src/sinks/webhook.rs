//! Posting events as JSON arrays, at least once. Each has its place, by which a receiver can drop repeats.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use brackish_compute::SinkPlan;
use brackish_infra::Stores;
use brackish_schemas::{Partition, Place};
use reqwest::Method;

use super::progress::Progress;
use super::{Appetite, Delivery, Destination, json_rows};
use crate::given::Given;
use crate::http::{Endpoint, Site, TIMEOUT};

const REQUEST_EVENTS: i64 = 500;
/// A request ends with the row that takes it past this.
const REQUEST_BYTES: usize = 512 << 10;
const ADDED: [&str; 4] = ["_epoch", "_partition", "_offset", "_row"];

struct Webhook(Endpoint);

pub fn configure(site: &Site, plan: &SinkPlan, given: &mut Given) -> Option<Box<dyn Destination>> {
    if let Some(column) = plan.columns.iter().find(|column| ADDED.contains(&column.name.as_str())) {
        given.refuse(&format!("a webhook adds the field `{}` itself; give the column another name", column.name));
    }
    let url = given.optional("path", |path| site.locate(path)).or_else(|| site.locate("").ok())?;
    Some(Box::new(Webhook(site.endpoint(url, given.period("timeout", TIMEOUT)))))
}

#[async_trait]
impl Destination for Webhook {
    fn appetite(&self) -> Appetite {
        Appetite { records: REQUEST_EVENTS, every: Duration::ZERO, repeats_exactly: false }
    }

    async fn open(&mut self, _: &Stores, _: &str) -> Result<Option<String>> {
        Ok(None)
    }

    async fn probe(&mut self, _: &Stores) -> Result<String> {
        let status = self.0.request(Method::HEAD)?.send().await.map_err(|error| self.0.explain(error))?.status();
        anyhow::ensure!(!matches!(status.as_u16(), 401 | 403), "the server answered {status}");
        Ok(format!("It can be reached: it answered a HEAD request with {status}."))
    }

    async fn deliver(&mut self, delivery: Delivery, _: &Progress) -> Result<()> {
        let mut bodies: Vec<Vec<u8>> = Vec::new();
        for ((row, place), ordinal) in json_rows(&delivery.rows)?.iter().zip(&delivery.places).zip(delivery.ordinals())
        {
            let mut body = bodies.pop_if(|body| body.len() < REQUEST_BYTES).unwrap_or_default();
            let Place { partition: Partition { epoch, index }, offset } = place;
            body.push(if body.is_empty() { b'[' } else { b',' });
            body.extend(&row[..row.len() - 1]);
            write!(body, r#","_epoch":{epoch},"_partition":{index},"_offset":{offset},"_row":{ordinal}}}"#)?;
            bodies.push(body);
        }
        for mut body in bodies {
            body.push(b']');
            let request = self.0.request(Method::POST)?.header("content-type", "application/json").body(body);
            self.0.send(request).await?;
        }
        Ok(())
    }
}

//! `GET /v1/subscribe`: server-sent events.
//!
//! The next answer is made only once the client has taken the last, so a slow client skips answers and queues none.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use brackish_serving::{Ask, Follower, Mark};
use futures::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Shared;
use super::queries::{answer, listed, sql};
use super::render::{Format, render};
use super::request::Params;
use crate::access::{Caller, Role};
use crate::results::Unread;
use crate::{Gateway, Problem};

const EVERY: Duration = Duration::from_millis(500);
/// How often the caller's credentials are checked again.
const CHECK_EVERY: Duration = Duration::from_millis(500);
/// A query runs this often although nothing was written, since it may depend on the time.
const IDLE_EVERY: Duration = Duration::from_secs(5);
/// A comment is sent after this long, so that proxies keep the connection.
const QUIET: Duration = Duration::from_secs(15);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct Subscription {
    sql: String,
    /// A JSON array with the values of `$1`, `$2` and so on.
    params: Option<String>,
    read: Option<String>,
    /// The least time between two runs of the query, from 100ms to 1h.
    every: Option<String>,
    /// After the first answer, send only the rows that were removed and added.
    #[serde(default)]
    changes: bool,
}

struct Subscriber {
    gateway: Arc<Gateway>,
    caller: Caller,
    ask: Ask,
    read: Option<String>,
    every: Duration,
    /// What the data was at before the last run, when that ended, and how long it took.
    ran: (Option<Mark>, Instant, Duration),
    /// The tag of the last answer that was sent, or the text of the last problem.
    sent: String,
    wants_changes: bool,
    /// It is lost with any problem, and the next answer is then whole.
    follower: Follower,
}

fn text(text: impl Into<Bytes>) -> Unread {
    Unread::Memory(text.into())
}

fn event(name: &str, data: Unread) -> Vec<Unread> {
    vec![text(format!("event: {name}\ndata: ")), data, text("\n\n")]
}

impl Subscriber {
    /// Nothing, if the answer is as it was.
    async fn run(&mut self) -> Result<Vec<Unread>, Problem> {
        let mark = self.gateway.serving.mark();
        let started = Instant::now();
        let event = if self.wants_changes { self.changes().await } else { self.whole().await };
        self.ran = (mark, Instant::now(), started.elapsed());
        event
    }

    async fn whole(&mut self) -> Result<Vec<Unread>, Problem> {
        let rendered =
            answer(&self.gateway, &self.caller, self.ask.clone(), self.read.as_deref(), Format::JSON).await?;
        Ok(self.if_new(rendered.etag, event("result", rendered.body)))
    }

    async fn changes(&mut self) -> Result<Vec<Unread>, Problem> {
        let serving = Arc::clone(&self.gateway.serving);
        let ask = self.ask.clone();
        let level = self.caller.level(self.read.as_deref())?;
        let buffer = self.gateway.results.buffer(&self.caller.name, true);
        let mut follower = std::mem::take(&mut self.follower);
        let look = async move {
            let Some((answer, is_whole)) = serving.changes(ask, &level, &mut follower).await? else {
                return Ok((follower, Vec::new()));
            };
            let rendered = render(answer, Format::JSON, buffer).await?;
            Ok((follower, event(if is_whole { "result" } else { "changes" }, rendered.body)))
        };
        let (follower, event) = self.gateway.metered(look).await?;
        self.follower = follower;
        self.sent.clear();
        Ok(event)
    }

    fn if_new(&mut self, identity: String, event: Vec<Unread>) -> Vec<Unread> {
        if std::mem::replace(&mut self.sent, identity) == self.sent { Vec::new() } else { event }
    }

    /// The next event. An error is the last.
    async fn next(&mut self) -> Result<Vec<Unread>, Problem> {
        let since = Instant::now();
        while since.elapsed() < QUIET {
            tokio::time::sleep(self.every.min(CHECK_EVERY)).await;
            self.caller = self.gateway.access.check(&self.caller.credential).await?;
            self.caller.check_role(Role::Viewer)?;
            // A slow query rests for as long as it ran.
            let (mark, ended, took) = &self.ran;
            let rest = if mark.is_some() && *mark == self.gateway.serving.mark() { IDLE_EVERY } else { Duration::ZERO };
            if ended.elapsed() < self.every.max(*took).max(rest) {
                continue;
            }
            let ran = self.run().await;
            let event =
                ran.unwrap_or_else(|problem| self.if_new(problem.to_json(), event("problem", text(problem.to_json()))));
            if !event.is_empty() {
                return Ok(event);
            }
        }
        Ok(vec![text(":\n\n")])
    }
}

pub async fn subscribe(
    State(gateway): Shared,
    caller: Caller,
    Params(asked): Params<Subscription>,
) -> Result<Response, Problem> {
    let every = asked.every.map_or(Some(EVERY), |text| humantime::parse_duration(&text).ok());
    let every = every.filter(|every| (Duration::from_millis(100)..=Duration::from_hours(1)).contains(every));
    let every = every.ok_or_else(|| Problem::invalid("`every` is a length of time from 100ms to 1h"))?;
    let full = |_| Problem::busy(format!("the limit `subscribers` of {} is reached", gateway.limits.subscribers));
    let held = (Arc::clone(&gateway.subscribers).try_acquire_owned().map_err(full)?, gateway.metrics.subscribed());

    gateway.limits.check_sql(&asked.sql)?;
    let ask = sql(asked.sql, listed(asked.params)?)?;
    let stop = gateway.stop.clone();
    let ran = (None, Instant::now(), Duration::ZERO);
    let mut subscriber = Subscriber {
        gateway,
        caller,
        ask,
        read: asked.read,
        every,
        ran,
        sent: String::new(),
        wants_changes: asked.changes,
        follower: Follower::default(),
    };
    let first = subscriber.run().await?;
    let later = stream::unfold(Some((subscriber, held)), async |going| {
        let (mut subscriber, held) = going?;
        Some(match subscriber.next().await {
            Ok(event) => (event, Some((subscriber, held))),
            Err(problem) => (event("problem", text(problem.to_json())), None),
        })
    });
    let events = stream::iter([first]).chain(later.take_until(stop.cancelled_owned()));
    let body = Body::from_stream(events.flat_map(stream::iter).flat_map(Unread::into_chunks));
    Ok(([(CONTENT_TYPE, "text/event-stream")], [("x-accel-buffering", "no")], body).into_response())
}

//! Alerts. A query is run again and again, and a receiver is told when a row has appeared and when it has gone.
//!
//! A notice is stored before it is sent, and marked after that, so a kill can only repeat it, under the same id. Judging
//! and sending run side by side, so a receiver that is down makes no row go unseen.
//!
//! | Part | Job |
//! | --- | --- |
//! | `look` | Running the query, and telling whether its data is fresh enough |
//! | `rules` | When a row fires and resolves |
//! | `bodies` | Our JSON, Slack's and Alertmanager's |

mod bodies;
mod look;
mod rules;

use std::time::{Duration, Instant};

use brackish_compute::Program;
use brackish_error::{Code, Result};
use brackish_runtime::now;
use brackish_schemas::Mistakes;
use brackish_schemas::sql::duration;
use brackish_stores::Register;
use brackish_stores::catalog::alerts::{AlertNotice, AlertState};
use reqwest::Method;
use tokio::sync::{Mutex, Notify};

use crate::connections::http::{Endpoint, TIMEOUT};
use crate::connections::{Connection, Connections};
use crate::connector::Connector;
use crate::given::{Given, columns};
use bodies::Format;
use look::Look;

const EVERY: Duration = Duration::from_secs(10);
const STALE_AFTER: Duration = Duration::from_mins(1);
/// Alertmanager takes an alert for resolved unless it hears of it again, by default within five minutes.
const REMIND_EVERY: Duration = Duration::from_mins(1);

pub struct Alert {
    /// Without one, notices only go to `system.alerts`.
    receiver: Option<Receiver>,
    every: Duration,
    wait: Duration,
    stale_after: Duration,
    /// Its columns' indices.
    key: Vec<usize>,
}

struct Receiver {
    endpoint: Endpoint,
    format: Format,
    /// It is halved when a request is too large.
    at_once: usize,
}

pub fn configure(program: &Program, name: &str, connections: &Connections) -> Result<Alert, Mistakes> {
    let origin = &program.definitions.alerts[name].origin;
    let plan = &program.alerts[name];
    let mut given = Given::new(&origin.options, origin);
    let receiver = match origin.options.get("connection").map(|_| given.connection(connections)).transpose()? {
        Some(Connection::Http(server)) => {
            let format = given.optional("format", Format::named).unwrap_or(Format::Json);
            let url = given.optional("path", |path| server.locate(path)).or_else(|| server.locate("").ok());
            let timeout = given.period("timeout", TIMEOUT);
            url.map(|url| Receiver {
                endpoint: server.endpoint(url, timeout),
                format,
                at_once: format.notices_at_once(),
            })
        }
        Some(_) => {
            given.refuse("an alert posts to an HTTP connection");
            None
        }
        None => None,
    };
    let names: Vec<&str> = plan.schema.fields().iter().map(|field| field.name().as_str()).collect();
    let key = given
        .optional("key", |list| if list.is_empty() { Ok(Vec::new()) } else { columns(&names, list) })
        .or_else(|| plan.key.clone());
    let key =
        (0..names.len()).filter(|column| key.as_ref().is_none_or(|key| key.iter().any(|name| name == names[*column])));
    let wait = |text: &str| duration(text).or_else(|why| humantime::parse_duration(text).map_err(|_| why));
    let alert = Alert {
        receiver,
        key: key.collect(),
        every: given.period("every", EVERY),
        wait: given.optional("for", wait).unwrap_or_default(),
        stale_after: given.period("stale_after", STALE_AFTER),
    };
    given.finish(Some(alert))
}

impl Alert {
    /// Says whether the receiver can be reached. It is sent nothing.
    pub async fn probe(self) -> Result<String> {
        match self.receiver {
            Some(mut receiver) => receiver.endpoint.probe().await,
            None => Ok("It has no connection, so its notices only go to system.alerts.".into()),
        }
    }
}

/// The state as it is stored. Saving fails if another process has taken the alert over.
struct Stored {
    register: Register<AlertState>,
    state: AlertState,
}

impl Stored {
    async fn change(&mut self, change: impl FnOnce(&mut AlertState)) -> Result<()> {
        let mut state = self.state.clone();
        change(&mut state);
        if state != self.state {
            self.register.save(&state).await?;
            self.state = state;
        }
        Ok(())
    }
}

/// Returns once it is told to stop.
pub async fn run(connector: &Connector) -> Result<()> {
    let mut alert = configure(&connector.program, &connector.name, &connector.connections)?;
    let mut register = AlertState::register(&connector.node.stores.storage, &connector.name);
    let new = || AlertState { id: brackish_stores::storage::nonce(), ..AlertState::default() };
    let state = register.read().await?.unwrap_or_else(new);
    let stored = Mutex::new(Stored { register, state });
    let news = Notify::new();
    let receiver = alert.receiver.take();
    tokio::try_join!(keep_judging(connector, alert, &stored, &news), keep_sending(connector, receiver, &stored, &news))
        .map(drop)
}

async fn keep_judging(connector: &Connector, alert: Alert, stored: &Mutex<Stored>, news: &Notify) -> Result<()> {
    let mut look = Look::new(connector, alert.key, alert.stale_after);
    loop {
        let started = Instant::now();
        let overflow = rules::overflow(&stored.lock().await.state);
        let outcome = match overflow {
            Some(cause) => Some(Err(cause)),
            None => connector.stop.run_until_cancelled(look.run(connector)).await.flatten(),
        };
        if connector.stop.is_cancelled() {
            return Ok(());
        }
        let Some(outcome) = outcome else {
            connector.sleep(connector.node.stores.generation_poll()).await;
            continue;
        };
        judge(connector, &mut *stored.lock().await, outcome, alert.wait).await?;
        news.notify_one();
        // A slow query rests for as long as it ran.
        let took = started.elapsed();
        connector.sleep(alert.every.saturating_sub(took).max(took)).await;
    }
}

/// The rows that go because their subjects are being erased make no notices.
async fn judge(connector: &Connector, stored: &mut Stored, outcome: rules::Outcome, wait: Duration) -> Result<()> {
    let mut judged = stored.state.clone();
    rules::judge(&mut judged, outcome, now(), wait);
    if judged != stored.state {
        let erasures = &connector.node.stores.catalog.erasures;
        for entry in erasures.listing.get().await?.pending() {
            judged.forget(&erasures.load(entry).await?.subjects, connector.program.definitions.streams.values());
        }
    }
    stored.change(|state| *state = judged).await
}

async fn keep_sending(
    connector: &Connector,
    mut receiver: Option<Receiver>,
    stored: &Mutex<Stored>,
    news: &Notify,
) -> Result<()> {
    let mut reminded = None::<Instant>;
    while !connector.stop.is_cancelled() {
        let state = stored.lock().await.state.clone();
        let at_once = receiver.as_ref().map_or(usize::MAX, |receiver| receiver.at_once);
        let notices: Vec<AlertNotice> = state.undelivered().take(at_once).cloned().collect();
        let sent = match &mut receiver {
            Some(receiver) if !notices.is_empty() => receiver.post(&connector.name, &state, &notices).await,
            Some(receiver)
                if receiver.format == Format::Alertmanager
                    && reminded.is_none_or(|at| at.elapsed() >= REMIND_EVERY) =>
            {
                receiver.remind(&connector.name, &state).await.inspect(|()| reminded = Some(Instant::now()))
            }
            _ => Ok(()),
        };
        if let Err(error) = sent {
            connector.back_off(error, Duration::ZERO).await;
            continue;
        }
        if let Some(last) = notices.last() {
            stored.lock().await.change(|state| rules::mark_delivered(state, last.number)).await?;
        }
        connector.report(None, |health| {
            health.records = notices.last().map_or(state.delivered, |last| last.number);
            health.last_records = notices.last().map(|_| now()).or(health.last_records);
        });
        if notices.is_empty() {
            connector.stop.run_until_cancelled(tokio::time::timeout(REMIND_EVERY / 4, news.notified())).await;
        }
    }
    Ok(())
}

impl Receiver {
    async fn post(&mut self, alert: &str, state: &AlertState, notices: &[AlertNotice]) -> Result<()> {
        let body = self.format.body(alert, state, notices)?;
        let request = self.endpoint.request(Method::POST)?.header("content-type", "application/json").body(body);
        let sent = self.endpoint.send(request).await;
        if sent.as_ref().is_err_and(|error| error.is(Code::BodyLimit)) {
            self.at_once = notices.len().div_ceil(2);
        }
        sent.map(drop)
    }

    /// Tells again of all that is firing.
    async fn remind(&mut self, alert: &str, state: &AlertState) -> Result<()> {
        for notices in rules::firing(state).chunks(self.at_once) {
            self.post(alert, state, notices).await?;
        }
        Ok(())
    }
}

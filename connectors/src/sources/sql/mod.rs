//! Following a table or a query on MySQL, MariaDB or PostgreSQL.
//!
//! Transactions commit in any order, so a row may appear behind the cursor. Each way of following asks for such rows
//! again until none can come. When it cannot remember more to ask for, it leaves newer rows in the database.

mod by_number;
mod by_time;
mod horizon;
mod local_time;

use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Context, Result};
use brackish_runtime::now;
use brackish_schemas::{ColumnType, Stream, Time, Tz};
use futures::TryStreamExt;
use xxhash_rust::xxh3::xxh3_64;

use super::change::OnChange;
use super::{Input, POLL_BYTES, Polled, pack, unpack};
use crate::connections::database::{ALIAS, Database, Marks, Row, Server};
use crate::connector::Connector;
use crate::given::Given;
use by_number::{ByNumber, Peak};
use by_time::{ByTime, Columns};
use horizon::{Horizon, Watch, after, before};

/// How many new rows one poll takes.
const POLL_ROWS: usize = 20_000;
const MAX_POLL_BYTES: usize = 4 * POLL_BYTES;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// The server gets this much time to end a statement itself. It would go on with one whose client had left.
const CANCEL_TIME: Duration = Duration::from_secs(10);
/// How far a row's timestamp may be ahead of the clock that its poll read first.
const CLOCK_MARGIN: Duration = Duration::from_mins(10);
/// One poll of one way of following.
trait Follow: Send {
    /// One for each statement, in the cursor's order. A planner would scan the table for their disjunction.
    fn conditions(&self) -> Result<Vec<String>>;
    fn limit(&self) -> usize;
    /// Rows come in the cursor's order. Returns whether to write this one.
    fn take(&mut self, row: &Row) -> Result<bool>;
    /// `is_whole` if every row that meets the conditions was read.
    fn finish(self: Box<Self>, is_whole: bool) -> Result<PollOutcome>;
}

struct PollOutcome {
    state: Option<Vec<u8>>,
    held_back: Option<HeldBack>,
    /// What is no longer asked for.
    given_up: Option<String>,
    needs_peak: bool,
}

/// Why new rows were left in the database.
enum HeldBack {
    /// It is asking again for its limit of these.
    Window(String),
    Future,
}

/// With the state that has this hash, every row from before `until` has been taken.
struct CaughtUp {
    state: Option<u64>,
    until: Time,
}

struct Table {
    server: Server,
    database: Option<Box<dyn Database>>,
    subject: String,
    /// The `FROM` clause.
    from: String,
    number: Option<String>,
    time: Option<String>,
    every: Duration,
    wait: Duration,
    timeout: Duration,
    watch: Watch,
    peak: Option<Peak>,
    caught_up: Option<CaughtUp>,
    given_up: Option<String>,
}

pub fn configure(server: &Server, given: &mut Given) -> Option<Box<dyn Input>> {
    let table = given.text("table");
    let query = given.text("query");
    let columns = [given.text("incrementing"), given.text("timestamp")];
    let every = given.period("every", Duration::from_secs(1));
    let wait = given.period("wait", Duration::from_mins(1));
    let timeout = given.period("timeout", Duration::from_mins(5));
    given.optional("on_change", str::parse::<OnChange>);
    if columns == [None, None] {
        given.refuse(
            "this needs the option `incrementing`, `timestamp` or both: the columns to follow; or follow = 'log'",
        );
    }
    let relation = match (&table, query) {
        (Some(table), None) => server.quote_table(table),
        (None, Some(query)) => format!("(\n{}\n)", query.trim().trim_end_matches(';')),
        _ => {
            given.refuse("this needs either the option `table` or the option `query`");
            return None;
        }
    };
    let subject = format!("sql {table:?} {columns:?}");
    let [number, time] = columns.map(|column| column.map(|column| format!("{ALIAS}.{}", server.quote(&column))));
    Some(Box::new(Table {
        server: server.clone(),
        database: None,
        subject,
        from: format!("FROM {relation} {ALIAS}"),
        number,
        time,
        every,
        wait,
        timeout,
        watch: Watch::default(),
        peak: None,
        caught_up: None,
        given_up: None,
    }))
}

#[async_trait]
impl Input for Table {
    fn subject(&self) -> String {
        self.subject.clone()
    }

    fn period(&self) -> Duration {
        self.every
    }

    async fn poll(&mut self, connector: &Connector, state: Option<&[u8]>) -> Result<Polled> {
        let stream = connector.stream()?;
        let database = match self.database.take() {
            Some(database) => database,
            None => tokio::time::timeout(CONNECT_TIME, self.server.connect())
                .await
                .context("the server did not answer")??,
        };
        let timeout = self.timeout;
        let started = tokio::time::Instant::now();
        let polled = tokio::time::timeout(timeout + CANCEL_TIME, self.read(database, stream, state)).await;
        let polled = polled.context("the server did not answer").and_then(|polled| polled);
        if started.elapsed() < timeout {
            return polled;
        }
        polled.with_context(|| format!("a poll took longer than {timeout:?}; index the columns that it follows"))
    }
}

impl Table {
    /// Keeps `database` for the next poll, unless it is left within a transaction.
    async fn read(&mut self, mut database: Box<dyn Database>, stream: &Stream, state: Option<&[u8]>) -> Result<Polled> {
        // The clock and the list come before the rows. A transaction that ends in between is then listed, or read.
        let clock = database.clock().await?;
        let started = now();
        let horizon = self.watch.observe(database.open_transactions().await?, started, self.wait);
        database.begin(self.timeout).await?;

        let mut marks = Marks {
            number: self.number.clone().unwrap_or("NULL".into()),
            time: self.time.clone().unwrap_or("NULL".into()),
            is_future: "false".into(),
            is_old: "false".into(),
        };
        let committed_until = before(clock, horizon.reach());
        let mut local_zone = None;
        let mut follow: Box<dyn Follow> = match &self.time {
            Some(time) => {
                local_zone = (!database.has_zone(time, &self.from).await?).then_some(stream.time_zone);
                let zone = local_zone.unwrap_or(Tz::UTC);
                marks.is_future = format!("{time} > {}", local_time::highest_until(clock, zone));
                marks.is_old = format!("{time} < {}", local_time::lowest_from(committed_until, zone));
                let columns = Columns { time: time.clone(), number: self.number.clone(), zone: local_zone };
                Box::new(ByTime::new(unpack(state)?, columns, horizon.clone()))
            }
            None => Box::new(ByNumber::new(unpack(state)?, marks.number.clone(), horizon.clone(), self.peak)),
        };

        let caught_up = self.caught_up.as_ref().filter(|caught_up| caught_up.state == state.map(xxh3_64));
        let possible = caught_up.map_or(Time(i64::MIN), |caught_up| caught_up.until)..=after(clock, CLOCK_MARGIN);
        let times =
            stream.columns.iter().filter(|column| column.kind == ColumnType::Timestamp && column.format.is_none());
        let time_fields: Vec<&str> = times.map(|column| column.field.as_str()).collect();

        let order = self.time.iter().chain(&self.number).map(String::as_str).collect::<Vec<_>>().join(", ");
        let mut records = Vec::new();
        let mut bytes = 0;
        let mut left = follow.limit();
        for condition in follow.conditions()? {
            let rest = format!("{} WHERE {condition} ORDER BY {order} LIMIT {left}", self.from);
            let mut rows = database.rows(&marks, &rest).await?;
            while bytes < MAX_POLL_BYTES
                && let Some(mut row) = rows.try_next().await?
            {
                left -= 1;
                if follow.take(&row)? {
                    if let Some((zone, stamp)) = local_zone.zip(row.time.as_deref()) {
                        local_time::add_offset(&mut row.json, stamp, &time_fields, zone, &possible);
                    }
                    bytes += row.json.len();
                    records.push(row.json);
                }
            }
            if left == 0 || bytes >= MAX_POLL_BYTES {
                break;
            }
        }
        let has_unread_rows = bytes >= MAX_POLL_BYTES;
        let is_whole = left > 0 && !has_unread_rows;
        let PollOutcome { state, held_back, given_up, needs_peak } = follow.finish(is_whole)?;
        if !has_unread_rows {
            if needs_peak {
                let rest = format!("{} WHERE {order} IS NOT NULL ORDER BY {order} DESC LIMIT 1", self.from);
                let rows: Vec<Row> = database.rows(&marks, &rest).await?.try_collect().await?;
                let highest = rows.first().and_then(|row| row.number.as_deref()).map(number).transpose()?;
                self.peak = highest.map(|number| Peak { number, noticed: started });
            }
            database.end().await?;
            self.database = Some(database);
        }
        self.caught_up = (is_whole && held_back.is_none())
            .then(|| CaughtUp { state: state.as_deref().map(xxh3_64), until: committed_until });
        self.given_up = given_up.or(self.given_up.take());
        let pause = if is_whole || held_back.is_some() { self.every } else { Duration::ZERO };
        Ok(Polled {
            records: super::Message::all_json(records),
            state,
            pause,
            warning: warning(&horizon, held_back, self.given_up.as_deref()),
        })
    }
}

fn warning(horizon: &Horizon, held_back: Option<HeldBack>, given_up: Option<&str>) -> Option<String> {
    let wait = horizon.wait;
    let held_back = held_back.map(|why| match (why, &horizon.oldest) {
        (HeldBack::Future, _) => "some rows that are dated in the future wait until their time; if the column is in \
                                  local time, give the stream its `time_zone`"
            .to_owned(),
        (HeldBack::Window(limit), Some(oldest)) => format!(
            "new rows wait, since it is looking for late ones among its limit of {limit}, for {wait:?} and until the \
             oldest open transaction ({}) ends",
            oldest.label
        ),
        (HeldBack::Window(limit), None) => {
            format!("new rows wait, since it is looking for late ones among its limit of {limit}, for {wait:?}")
        }
    });
    let blind = horizon.blind.as_ref().map(|reason| {
        let given_up = given_up.map(|what| format!("; it has given up on {what}")).unwrap_or_default();
        format!(
            "the database cannot say which transactions are open, since {reason}, so a late row is looked for only \
             for {wait:?}{given_up}"
        )
    });
    held_back.into_iter().chain(blind).reduce(|first, second| format!("{first}. Also, {second}"))
}

fn number(text: &str) -> Result<i128> {
    let number = text.parse().ok().filter(|number: &i128| number.unsigned_abs() < 1 << 120);
    number.with_context(|| format!("the `incrementing` column has {text:?}, which is not a whole number"))
}

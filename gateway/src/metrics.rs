//! What `/metrics` says: this process's own traffic, and the project's status.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use brackish_operations::status::Status;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// The values are names of definitions and routes, which have no character that would need escaping.
type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    requests: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    connections: Family<Labels, Gauge>,
    subscribers: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let durations = Family::<_, _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 4.0, 10)));
        Self {
            requests: Default::default(),
            durations,
            connections: Default::default(),
            subscribers: Default::default(),
        }
    }
}

/// Counts for as long as it lives.
pub struct Open(Gauge);

impl Open {
    fn new(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    pub fn open(&self, port: &str) -> Open {
        Open::new(self.connections.get_or_create_owned(&vec![("port", port.into())]))
    }

    pub fn subscribed(&self) -> Open {
        Open::new(self.subscribers.clone())
    }

    pub fn answered(&self, method: &str, route: &str, status: u16, took: Duration) {
        let mut labels = vec![("method", method.into()), ("route", route.into())];
        self.durations.get_or_create(&labels).observe(took.as_secs_f64());
        labels.push(("status", status.to_string()));
        self.requests.get_or_create(&labels).inc();
    }

    pub fn render(&self, status: &Status) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("brackish");
        registry.register("http_requests", "Requests that this process answered", self.requests.clone());
        registry.register("http_request_duration_seconds", "Until the answer began", self.durations.clone());
        registry.register("connections", "Open connections", self.connections.clone());
        registry.register("subscribers", "Open subscriptions", self.subscribers.clone());
        of_status(&mut registry, status);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).map(|()| text)
    }
}

fn of_status(registry: &mut Registry, status: &Status) {
    let generation = &status.generation;
    for (name, help, value) in [
        ("generation", "The latest generation's number", generation.number.0 as f64),
        ("recompute_age_seconds", "Since it was published", generation.age_seconds),
        ("recompute_duration_seconds", "How long it took", generation.took_seconds),
        ("failures", "How many failures the status lists", status.failures.len() as f64),
        ("erasures_pending", "Erasures that are recorded and not finished", status.erasures.pending as f64),
    ] {
        registry.register(name, help, prometheus_client::metrics::gauge::ConstGauge::new(value));
    }
    let [
        records,
        lag,
        unarchived,
        freshness,
        latest_event,
        alert_rows,
        alert_error,
        set_aside,
        removed,
        view_lag,
        view_bytes,
        carried,
        up,
        sink_lag,
        kept_log,
        bytes,
        failed_tries,
    ] = [
        ("stream_records", "Records in the stream"),
        ("stream_lag_records", "Records that neither the generation nor a link covers"),
        ("stream_unarchived_records", "Records that are only in the log"),
        ("stream_freshness_seconds", "How old a live answer is"),
        ("stream_latest_event_time_seconds", "The highest event time, since 1970"),
        ("alert_rows", "An alert's rows that are firing or pending"),
        ("alert_error", "Whether an alert's query fails, or its data is too stale to judge"),
        ("stream_set_aside_records", "Records that are in no answer"),
        ("stream_removed_records", "Records that were erased, or have expired"),
        ("view_lag_records", "The lag of the streams that a view reads"),
        ("view_stored_bytes", "The size of a view's own folds at the cut, decoded"),
        ("connector_records", "Records written by a source, or delivered by a sink or an alert"),
        ("connector_up", "Whether a source, sink or alert is running"),
        ("sink_lag_records", "Records that a sink has not come to, or notices that an alert has not delivered"),
        ("source_kept_log_bytes", "How much of its log a source's database keeps for us"),
        ("store_bytes", "The size of each store"),
        ("task_failed_tries", "How many tries in a row a background task has failed"),
    ]
    .map(|(name, help)| {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        registry.register(name, help, family.clone());
        move |labels: &[(&'static str, &str)], value: f64| {
            family.get_or_create(&labels.iter().map(|(name, text)| (*name, (*text).into())).collect()).set(value);
        }
    });
    for stream in &status.streams {
        let name = ("stream", stream.name.as_str());
        let aside = &stream.set_aside;
        records(&[name], stream.records as f64);
        lag(&[name], stream.lag as f64);
        unarchived(&[name], stream.unarchived as f64);
        stream.freshness_seconds.into_iter().for_each(|age| freshness(&[name], age));
        stream.latest_event_seconds.into_iter().for_each(|time| latest_event(&[name], time));
        for (reason, count) in [("bad", aside.bad), ("duplicate", aside.duplicate), ("excluded", aside.excluded)] {
            set_aside(&[name, ("reason", reason)], count as f64);
        }
        for (reason, count) in [("erased", stream.erased), ("expired", stream.expired)] {
            removed(&[name, ("reason", reason)], count as f64);
        }
    }
    for view in status.views.iter().filter(|view| view.kind == "live") {
        view_lag(&[("view", &view.name)], view.lag as f64);
        view_bytes(&[("view", &view.name)], view.stored_bytes as f64);
    }
    for alert in &status.alerts {
        let name = ("name", alert.connector.name.as_str());
        alert_rows(&[name, ("state", "firing")], alert.firing as f64);
        alert_rows(&[name, ("state", "pending")], alert.pending as f64);
        alert_error(&[name], alert.error.is_some().into());
    }
    let alerts = status.alerts.iter().map(|alert| &alert.connector).collect();
    for (kind, connectors) in
        [("source", Vec::from_iter(&status.sources)), ("sink", Vec::from_iter(&status.sinks)), ("alert", alerts)]
    {
        for connector in connectors {
            let labels = [("name", connector.name.as_str()), ("kind", kind)];
            carried(&labels, connector.records as f64);
            up(&labels, (connector.state == "running").into());
            connector.lag.into_iter().for_each(|lag| sink_lag(&labels[..1], lag as f64));
            connector.kept_log_bytes.into_iter().for_each(|bytes| kept_log(&labels[..1], bytes as f64));
        }
    }
    for failing in &status.failing_tasks {
        let labels = [("task", failing.task.as_str()), ("stream", failing.stream.as_deref().unwrap_or_default())];
        failed_tries(&labels, failing.tries as f64);
    }
    status.bytes.each().into_iter().for_each(|(store, size)| bytes(&[("store", store)], size as f64));
}

//! `GET /metrics`. No label holds anything that a client wrote.

use std::time::Duration;

use axum::http::StatusCode;
use decider::{Response, Status};
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
};

const SECONDS: [f64; 12] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

pub struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    durations: HistogramVec,
    in_flight: IntGauge,
    tokens_requested: IntCounter,
    tokens_computed: IntCounter,
    passes: IntCounter,
    truncated: IntCounter,
    abandoned: IntCounter,
    pub repeated: IntCounter,
    reloads: IntCounter,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Collector + Clone + 'static>(
            registry: &Registry,
            metric: prometheus::Result<M>,
        ) -> M {
            let added = metric
                .and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
            added.expect("the names here are valid and distinct")
        }
        let registry = Registry::new();
        let options = |name: &str, help: &str| Opts::new(name, help).namespace("decider");
        let counter = |name, help| add(&registry, IntCounter::with_opts(options(name, help)));
        let durations =
            HistogramOpts::from(options("request_duration_seconds", "From receipt to reply."))
                .buckets(SECONDS.to_vec());
        Self {
            requests: add(
                &registry,
                IntCounterVec::new(options("requests_total", "Replies."), &["route", "status"]),
            ),
            durations: add(&registry, HistogramVec::new(durations, &["route"])),
            in_flight: add(
                &registry,
                IntGauge::with_opts(options(
                    "requests_in_flight",
                    "Requests that wait for the model or run.",
                )),
            ),
            tokens_requested: counter(
                "tokens_requested_total",
                "Input tokens of the states answered.",
            ),
            tokens_computed: counter(
                "tokens_computed_total",
                "Tokens that went through the model.",
            ),
            passes: counter("passes_total", "Forward passes."),
            truncated: counter("truncated_total", "States answered with part of the prompt cut."),
            abandoned: counter("abandoned_total", "Requests dropped because their client left."),
            repeated: counter("repeated_total", "Requests answered from an identical earlier one."),
            reloads: counter("device_reloads_total", "Times that a failed device was replaced."),
            registry,
        }
    }

    pub fn count_request(&self, route: &str, status: StatusCode, time: Duration) {
        self.requests.with_label_values(&[route, status.as_str()]).inc();
        self.durations.with_label_values(&[route]).observe(time.as_secs_f64());
    }

    /// Counts a request as in flight until the result is dropped.
    pub fn begin(&self) -> InFlight<'_> {
        self.in_flight.inc();
        InFlight { metrics: self, is_finished: false }
    }

    /// The metrics in Prometheus's text format, with the queue's own counts taken from `status`.
    pub fn text(&self, status: Status) -> String {
        let totals = [
            (&self.tokens_computed, status.tokens),
            (&self.passes, status.passes),
            (&self.reloads, status.reloads),
        ];
        for (counter, total) in totals {
            counter.inc_by(total.saturating_sub(counter.get()));
        }
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

/// A request that waits for the model or runs. If it is dropped unfinished, its client has left.
pub struct InFlight<'a> {
    metrics: &'a Metrics,
    is_finished: bool,
}

impl InFlight<'_> {
    /// Counts the request as finished. For one that failed, `responses` is empty.
    pub fn finish(mut self, responses: &[Response]) {
        self.is_finished = true;
        for response in responses {
            self.metrics.tokens_requested.inc_by(response.usage.input_tokens as u64);
            self.metrics.truncated.inc_by(response.truncated.is_some().into());
        }
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.metrics.abandoned.inc_by((!self.is_finished).into());
        self.metrics.in_flight.dec();
    }
}

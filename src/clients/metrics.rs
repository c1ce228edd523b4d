//! The Prometheus registry, and the metrics that several commands share.

use prometheus::core::Collector;
use prometheus::{IntCounterVec, IntGauge, IntGaugeVec, Opts, Result, TextEncoder};

use super::github::tally;

pub struct Registry {
    metrics: prometheus::Registry,
    github_calls: Option<IntCounterVec>,
}

impl Registry {
    pub fn new() -> Result<Self> {
        let metrics = prometheus::Registry::new_custom(Some("runner_supervisor".into()), None)?;
        let registry = Self { metrics, github_calls: None };
        let version = registry.gauges("build_info", "The supervisor's version.", "version")?;
        version.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        Ok(registry)
    }

    pub fn with_github_calls(self) -> Result<Self> {
        let calls = self.counters("github_calls_total", "The supervisor's own REST calls.", "outcome", [])?;
        Ok(Self { github_calls: Some(calls), ..self })
    }

    pub fn add<C: Collector + Clone + 'static>(&self, metric: Result<C>) -> Result<C> {
        let metric = metric?;
        self.metrics.register(Box::new(metric.clone())).map(|()| metric)
    }

    /// Registers a counter with one label. A series is created at zero for each of `values`, because PromQL's
    /// `increase()` misses the first increment of a series that did not exist before.
    pub fn counters(
        &self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = &'static str>,
    ) -> Result<IntCounterVec> {
        let counters = self.add(IntCounterVec::new(Opts::new(name, help), &[label]))?;
        values.into_iter().for_each(|value| _ = counters.with_label_values(&[value]));
        Ok(counters)
    }

    pub fn gauge(&self, name: &str, help: &str) -> Result<IntGauge> {
        self.add(IntGauge::new(name, help))
    }

    pub fn gauges(&self, name: &str, help: &str, label: &str) -> Result<IntGaugeVec> {
        self.add(IntGaugeVec::new(Opts::new(name, help), &[label]))
    }

    pub fn blind_spots(&self) -> Result<IntGaugeVec> {
        self.gauges("blind", "1 for each source that is lost.", "source")
    }

    /// Brings the counts of GitHub calls up to date, and renders all metrics in Prometheus's text format.
    pub fn text(&self) -> String {
        for (counters, (outcome, calls)) in self.github_calls.iter().cycle().zip(tally::read()) {
            let counter = counters.with_label_values(&[outcome]);
            counter.inc_by(calls.saturating_sub(counter.get()));
        }
        TextEncoder::new().encode_to_string(&self.metrics.gather()).unwrap_or_default()
    }
}

//! The metrics of `watch`. No label's value comes from a workflow.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use prometheus::{HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, Result};

use super::scale_set::ScaleSet;
use super::settlement::Settled;
use super::tracker::Census;
use crate::clients::metrics::Registry;
use crate::lifecycle::{Cause, Outcome};

const DRAIN_BUCKETS: [f64; 10] = [5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 21600.0];

/// How long a scale set's series are kept after its last pod, as over a weekend at zero.
const RETENTION: Duration = Duration::from_secs(3 * 24 * 3600);
/// The most scale sets without pods whose series are kept. Those that have been empty for longest go first.
const MAX_EMPTY_SETS: usize = 200;

pub struct Metrics {
    registry: Registry,
    jobs: IntCounterVec,
    drains: HistogramVec,
    pods: IntGaugeVec,
    draining: IntGaugeVec,
    lingering: IntGaugeVec,
    pub connected: IntGaugeVec,
    pub gaps: IntCounter,
    pub dropped: IntCounterVec,
    /// When each scale set that has series was last seen.
    scale_sets: BTreeMap<ScaleSet, Duration>,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        const SET: [&str; 2] = ["namespace", "scale_set"];
        let registry = Registry::new()?;
        let labels = |more: &[&'static str]| [&SET, more].concat();
        let gauges = |name, help, more| registry.add(IntGaugeVec::new(Opts::new(name, help), &labels(more)));
        let jobs = Opts::new("watch_jobs_total", "Jobs whose runner has ended, by what became of them.");
        let drains = HistogramOpts::new("watch_drain_seconds", "How long jobs ran after their pod was told to stop.");
        Ok(Self {
            jobs: registry.add(IntCounterVec::new(jobs, &labels(&["outcome", "cause"])))?,
            drains: registry.add(HistogramVec::new(drains.buckets(DRAIN_BUCKETS.into()), &SET))?,
            pods: gauges("watch_pods", "Runners' pods that have not ended.", &["protected"])?,
            draining: gauges("watch_draining_pods", "Pods that are being deleted, and may have a job.", &[])?,
            lingering: gauges("watch_lingering_pods", "Pods that still run a minute after their runner's end.", &[])?,
            connected: registry.gauges("watch_connected", "1 while the API server serves the resource.", "resource")?,
            gaps: registry.add(IntCounter::new("watch_gaps_total", "Times that changes may have been missed."))?,
            dropped: registry.counters(
                "watch_dropped_total",
                "Lines and Events that could not be written. Their jobs are counted all the same.",
                "output",
                ["line", "event"],
            )?,
            scale_sets: BTreeMap::new(),
            registry,
        })
    }

    pub fn count(&mut self, Settled { scale_set, job, .. }: &Settled, now: Duration) {
        self.keep(scale_set, now);
        self.jobs.with_label_values(&job_labels(scale_set, job.outcome, job.cause)).inc();
        job.drain_seconds.inspect(|seconds| self.drains.with_label_values(&set_labels(scale_set)).observe(*seconds));
    }

    /// Sets the gauges, and forgets scale sets that have gone. A standby has no census, and so no gauges.
    pub fn update(&mut self, census: Option<BTreeMap<Rc<ScaleSet>, Census>>, now: Duration) {
        census.iter().flatten().for_each(|(scale_set, _)| self.keep(scale_set, now));
        let mut empty = Vec::from_iter(self.scale_sets.iter().filter(|(_, seen)| **seen < now));
        empty.sort_by_key(|(_, seen)| now - **seen);
        let is_gone = |(rank, (_, seen)): &(usize, (_, &Duration))| *rank >= MAX_EMPTY_SETS || now > **seen + RETENTION;
        for scale_set in Vec::from_iter(empty.into_iter().enumerate().filter(is_gone).map(|(_, (set, _))| set.clone()))
        {
            self.scale_sets.remove(&scale_set);
            all_job_labels(&scale_set).for_each(|labels| _ = self.jobs.remove_label_values(&labels));
            let _ = self.drains.remove_label_values(&set_labels(&scale_set));
        }
        [&self.pods, &self.draining, &self.lingering].into_iter().for_each(IntGaugeVec::reset);
        let Some(census) = census else { return };
        for scale_set in self.scale_sets.keys() {
            let (count, labels @ [namespace, name]) =
                (census.get(scale_set).copied().unwrap_or_default(), set_labels(scale_set));
            self.pods.with_label_values(&[namespace, name, "true"]).set(count.protected.into());
            self.pods.with_label_values(&[namespace, name, "false"]).set(count.unprotected.into());
            self.draining.with_label_values(&labels).set(count.draining.into());
            self.lingering.with_label_values(&labels).set(count.lingering.into());
        }
    }

    pub fn text(&self) -> String {
        self.registry.text()
    }

    /// A new scale set's series all begin at zero, because PromQL's `increase()` misses a series' first value.
    fn keep(&mut self, scale_set: &ScaleSet, now: Duration) {
        if self.scale_sets.insert(scale_set.clone(), now).is_none() {
            all_job_labels(scale_set).for_each(|labels| _ = self.jobs.with_label_values(&labels));
            self.drains.with_label_values(&set_labels(scale_set));
        }
    }
}

pub fn cause_name(cause: Option<Cause>) -> &'static str {
    cause.map_or("none", Cause::name)
}

fn set_labels(scale_set: &ScaleSet) -> [&str; 2] {
    [&scale_set.namespace, &scale_set.name]
}

fn job_labels(scale_set: &ScaleSet, outcome: Outcome, cause: Option<Cause>) -> [&str; 4] {
    [&scale_set.namespace, &scale_set.name, outcome.name(), cause_name(cause)]
}

fn all_job_labels(scale_set: &ScaleSet) -> impl Iterator<Item = [&str; 4]> {
    let causes = || Cause::ALL.into_iter().map(Some).chain([None]);
    Outcome::ALL.into_iter().flat_map(move |outcome| causes().map(move |cause| job_labels(scale_set, outcome, cause)))
}

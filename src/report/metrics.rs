//! `/metrics`. Every label value comes from a fixed list, and none from a workflow.

use std::cell::Cell;

use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};

use super::events::{fate_name, reason_name};
use super::run_record::{Job, RunRecord};
use crate::blind_spot::Source;
use crate::github;
use crate::lifecycle::{Fate, Phase, Report, Time};

const SECONDS: [f64; 10] = [1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 1800.0, 3600.0, 7200.0, 21600.0];

pub struct Metrics {
    registry: Registry,
    phase: IntGaugeVec,
    blind: IntGaugeVec,
    jobs: IntCounterVec,
    failed_in_drain: IntCounter,
    job_duration: Histogram,
    drain_duration: Histogram,
    stops: IntCounterVec,
    deregistrations: IntCounterVec,
    relaunches: IntCounter,
    oom_kills: IntCounter,
    github_calls: IntCounterVec,
    stop_counted: Cell<bool>,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("runner_supervisor".into()), None)?;
        fn add<C: prometheus::core::Collector + Clone + 'static>(
            registry: &Registry,
            metric: prometheus::Result<C>,
        ) -> prometheus::Result<C> {
            let metric = metric?;
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let counters = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let durations =
            |name, help| add(&registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(SECONDS.into())));
        let version =
            add(&registry, IntGaugeVec::new(Opts::new("build_info", "The supervisor's version."), &["version"]))?;
        version.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        let metrics = Self {
            phase: add(&registry, IntGaugeVec::new(Opts::new("phase", "1 for the present phase."), &["phase"]))?,
            blind: add(
                &registry,
                IntGaugeVec::new(Opts::new("blind", "1 for each source that is lost."), &["source"]),
            )?,
            jobs: counters("jobs_total", "Jobs that have ended.", &["result"])?,
            failed_in_drain: add(
                &registry,
                IntCounter::new("jobs_failed_in_drain_total", "Jobs that failed by themselves after a stop request."),
            )?,
            job_duration: durations("job_duration_seconds", "From a Worker's start to its end.")?,
            drain_duration: durations(
                "drain_duration_seconds",
                "From a stop request to the end of the job that it waited for.",
            )?,
            stops: counters("stops_total", "Stops, counted once no job holds them up.", &["cause", "outcome"])?,
            deregistrations: counters(
                "deregistrations_total",
                "Failed attempts to deregister, and the final result.",
                &["result"],
            )?,
            relaunches: add(&registry, IntCounter::new("relaunches_total", "Relaunches of the Listener."))?,
            oom_kills: add(
                &registry,
                IntCounter::new("job_oom_kills_total", "Processes killed for lack of memory during jobs."),
            )?,
            github_calls: counters("github_calls_total", "The supervisor's own REST calls.", &["outcome"])?,
            stop_counted: Cell::new(false),
            registry,
        };
        // `increase()` misses the first step of a series that did not exist before.
        Job::RESULTS.iter().for_each(|result| _ = metrics.jobs.with_label_values(&[result]));
        ["retried", "removed", "left_behind"]
            .iter()
            .for_each(|result| _ = metrics.deregistrations.with_label_values(&[result]));
        Ok(metrics)
    }

    pub fn count(&self, report: &Report, record: &RunRecord, now: Time) {
        match (report, &record.last_job) {
            (Report::JobEnded(end), Some(job)) => {
                self.jobs.with_label_values(&[job.result().unwrap_or("unknown")]).inc();
                self.failed_in_drain.inc_by(job.failed_in_drain().into());
                self.job_duration.observe(end.duration.as_secs_f64());
                self.oom_kills.inc_by(job.memory_kills);
                record.stop.as_ref().inspect(|(_, since)| self.drain_duration.observe((now - *since).as_secs_f64()));
            }
            (Report::Relaunching { .. }, _) => self.relaunches.inc(),
            (Report::DeregistrationRetry { .. }, _) => self.deregistrations.with_label_values(&["retried"]).inc(),
            (Report::RegistrationEnded(fate), _) if *fate != Fate::NeverRegistered => {
                self.deregistrations.with_label_values(&[fate_name(fate)]).inc()
            }
            _ => {}
        }
    }

    pub fn enter(&self, phase: Phase, record: &RunRecord) {
        Phase::ALL.iter().for_each(|each| self.phase.with_label_values(&[each.name()]).set((*each == phase).into()));
        for source in Source::ALL {
            let lost = record.blind_spots.iter().any(|spot| spot.source == source);
            self.blind.with_label_values(&[source.name()]).set(lost.into());
        }
        if let Some((reason, _)) = record.stop.as_ref().filter(|_| !phase.has_job() && !self.stop_counted.get()) {
            self.stop_counted.set(true);
            let outcome = match record.last_job.as_ref().filter(|job| job.drained).and_then(Job::result) {
                None => "idle",
                Some(result @ ("aborted" | "unreported")) => result,
                Some(_) => "finished",
            };
            self.stops.with_label_values(&[reason_name(reason), outcome]).inc();
        }
    }

    pub fn text(&self) -> String {
        for (outcome, calls) in github::tally::read() {
            let counter = self.github_calls.with_label_values(&[outcome]);
            counter.inc_by(calls.saturating_sub(counter.get()));
        }
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

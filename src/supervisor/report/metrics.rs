//! The Prometheus metrics at `/metrics`. Every label value comes from a fixed list, and none from a workflow.

use std::cell::Cell;

use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGaugeVec, Opts};

use super::events::{outcome_name, reason_name};
use super::run_record::{Job, RunRecord};
use crate::clients::metrics::Registry;
use crate::lifecycle::{Phase, RegistrationOutcome, Report, Time};
use crate::os::blind_spot::Source;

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
    stop_counted: Cell<bool>,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new()?.with_github_calls()?;
        let counter = |name, help| registry.add(IntCounter::new(name, help));
        let durations =
            |name, help| registry.add(Histogram::with_opts(HistogramOpts::new(name, help).buckets(SECONDS.into())));
        let stops = Opts::new("stops_total", "Stops, counted once no job holds them up.");
        Ok(Self {
            phase: registry.gauges("phase", "1 for the present phase.", "phase")?,
            blind: registry.blind_spots()?,
            jobs: registry.counters("jobs_total", "Jobs that have ended.", "result", Job::RESULTS)?,
            failed_in_drain: counter(
                "jobs_failed_in_drain_total",
                "Jobs that failed by themselves after a stop request.",
            )?,
            job_duration: durations("job_duration_seconds", "From a Worker's start to its end.")?,
            drain_duration: durations(
                "drain_duration_seconds",
                "From a stop request to the end of the job that it waited for.",
            )?,
            stops: registry.add(IntCounterVec::new(stops, &["cause", "outcome"]))?,
            deregistrations: registry.counters(
                "deregistrations_total",
                "Failed attempts to deregister, and the final result.",
                "result",
                ["retried", "removed", "left_behind"],
            )?,
            relaunches: counter("relaunches_total", "Relaunches of the Listener.")?,
            oom_kills: counter("job_oom_kills_total", "Processes killed for lack of memory during jobs.")?,
            stop_counted: Cell::new(false),
            registry,
        })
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
            (Report::RegistrationEnded(outcome), _) if *outcome != RegistrationOutcome::NeverRegistered => {
                self.deregistrations.with_label_values(&[outcome_name(outcome)]).inc()
            }
            _ => {}
        }
    }

    /// Sets the gauges for the phase and the blind spots, and counts the stop once no job is holding it up.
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
        self.registry.text()
    }
}

//! `rerun --every`: runs rounds for ever, and serves probes and metrics. No label value comes from a workflow.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use prometheus::{Gauge, IntCounter, IntCounterVec, IntGauge};
use tokio::time::{Instant, sleep_until};
use tracing::{debug, error, info, warn};

use super::marks::Loss;
use super::outcome::{Outcome, Verdict};
use super::reasons::Skip;
use super::round::{Rerun, RoundCache, Tally};
use crate::clients::http::server::{Page, serve_probes};
use crate::clients::metrics::Registry;
use crate::os::duration::human;

struct Metrics {
    registry: Registry,
    lost_jobs: IntCounterVec,
    reruns: IntCounterVec,
    skipped: IntCounterVec,
    rounds: IntCounter,
    round_duration: Gauge,
    repositories: IntGauge,
    failures: IntGauge,
    /// Whether `/readyz` passes. It becomes true once a repository has been handled, and false after a round in which
    /// no repository could be.
    ready: Cell<bool>,
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        let registry = Registry::new()?.with_github_calls()?;
        let (causes, results) = (Loss::all().map(Loss::name), Verdict::OF_A_LOST_RUN);
        Ok(Self {
            lost_jobs: registry.counters("lost_jobs_total", "Jobs that the infrastructure ended.", "cause", causes)?,
            reruns: registry.counters("reruns_total", "Runs that were due to be started again.", "result", results)?,
            skipped: registry.counters("reruns_skipped_total", "Failed runs that were left.", "reason", Skip::NAMES)?,
            rounds: registry.add(IntCounter::new("rerun_rounds_total", "Rounds that have ended."))?,
            round_duration: registry
                .add(Gauge::new("rerun_round_duration_seconds", "How long the last round took."))?,
            repositories: registry.gauge("rerun_repositories", "Repositories in the last round.")?,
            failures: registry
                .gauge("rerun_failures", "Repositories that failed in the last round; 1 if their list did.")?,
            ready: Cell::new(false),
            registry,
        })
    }

    fn count(&self, Outcome { verdict, lost, are_losses_counted }: &Outcome) {
        if !are_losses_counted {
            lost.iter().for_each(|(loss, _)| self.lost_jobs.with_label_values(&[loss.name()]).inc());
        }
        match verdict {
            Verdict::Skipped(reason) => self.skipped.with_label_values(&[reason.name()]).inc(),
            _ => self.reruns.with_label_values(&[verdict.name()]).inc(),
        }
    }

    /// Records the end of a round. `tally` is None if the repositories could not be listed.
    fn end_round(&self, tally: Option<Tally>, took: Duration) {
        self.ready.set(tally.is_some_and(|tally| tally.failed == 0 || tally.failed < tally.repositories));
        self.repositories.set(tally.map_or(0, |tally| tally.repositories as i64));
        self.failures.set(tally.map_or(1, |tally| tally.failed as i64 + i64::from(tally.is_partial)));
        self.round_duration.set(took.as_secs_f64());
        self.rounds.inc();
    }

    fn answer(&self, path: &str) -> Page {
        let ready = self.ready.get();
        match path {
            "/healthz" => Page::probe(true, "ok"),
            "/readyz" => {
                Page::probe(ready, if ready { "ok" } else { "no repository could be dealt with; see the log" })
            }
            "/metrics" => Page::metrics(self.registry.text()),
            _ => Page::not_found("/healthz, /readyz or /metrics"),
        }
    }
}

impl Rerun {
    /// Runs rounds for ever, and returns only if the metrics cannot be set up. Rounds begin `interval` apart and take
    /// the repositories in the same order, so each repository is read once in each interval.
    pub async fn every(&self, interval: Duration, address: Option<SocketAddr>) -> prometheus::Error {
        let metrics = match Metrics::new() {
            Ok(metrics) => Rc::new(metrics),
            Err(error) => return error,
        };
        let served = metrics.clone();
        address.inspect(|address| serve_probes(*address, move |path| served.answer(path)));
        let (mut cache, mut was_slow) = (RoundCache::default(), false);
        info!("looking for lost jobs in {} every {}", self.context.api.target.scope, human(interval));
        loop {
            let start = Instant::now();
            let round = self.round(&mut cache, &|outcome| metrics.count(outcome), &|| metrics.ready.set(true)).await;
            match &round {
                Ok(tally) if tally.runs > 0 || metrics.rounds.get() == 0 => info!("{}", self.describe(*tally)),
                Ok(tally) => debug!("{}", self.describe(*tally)),
                Err(cause) => error!("cannot list the repositories, so no lost job runs again in this round: {cause}"),
            }
            let took = start.elapsed();
            if !std::mem::replace(&mut was_slow, took > interval) && was_slow {
                warn!("a round took {}, longer than --every, so a lost job can wait that long", human(took));
            }
            cache.set_period(took.max(interval), self.context.policy.max_age);
            metrics.end_round(round.ok(), took);
            sleep_until(start + interval).await;
        }
    }
}

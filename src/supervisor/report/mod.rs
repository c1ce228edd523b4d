//! Turns the lifecycle's reports into what people and tools see: log lines, hook events, the status, metrics, the HTTP
//! probes and the termination log. These are called the *views*. Nothing here can delay or fail a job.

mod closing;
mod deadline;
mod event_hook;
mod events;
pub mod eviction_guard;
mod job_texts;
pub mod log;
mod memory;
mod metrics;
mod narrate;
mod run_record;
pub mod status;
mod storage_texts;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;

pub use closing::write_termination_log;
pub use deadline::describe_limits;
pub use event_hook::{EventHook, HookPlan};
pub use events::HookEvent;
use metrics::Metrics;
pub use narrate::{narrate_signal, narrate_start};
use run_record::RunRecord;
use status::{Status, StatusFile};

use super::job_notice::Notice;
use crate::clients::http::server::{Page, serve_probes};
use crate::lifecycle::{Ending, GracePeriod, Phase, Report, RunnerId, Time};
use crate::os::blind_spot::BlindSpot;
use crate::os::{Pending, off_loop, wait};
use crate::runner::RunnerSnapshot;
use crate::runner::home::Identity;

/// The settings for the HTTP server and the termination log.
#[derive(Clone, Debug)]
pub struct ReportPlan {
    pub http: Option<SocketAddr>,
    pub termination_log: PathBuf,
}

/// Keeps the `RunRecord`, and updates every view from it.
pub struct Reporter {
    /// Whether the supervisor may turn out to be only a plain init. If so, it reports nothing until a runner appears
    /// below it.
    plain_init: bool,
    record: RunRecord,
    status: Rc<RefCell<Status>>,
    published: bool,
    status_file: Option<StatusFile>,
    metrics: Option<Rc<Metrics>>,
    termination_log: PathBuf,
    /// File reads and writes on other threads that the exit should wait for.
    unfinished: Vec<Pending<()>>,
}

impl Reporter {
    pub fn start(plan: ReportPlan, grace_period: GracePeriod, state_dir: Option<PathBuf>, plain_init: bool) -> Self {
        let status = Rc::new(RefCell::new(Status::bare(Phase::Starting)));
        let metrics = plan.http.and_then(|address| {
            let metrics = Rc::new(Metrics::new().ok()?);
            serve_http(address, status.clone(), metrics.clone());
            Some(metrics)
        });
        let termination_log = plan.termination_log.clone();
        drop(off_loop(move || closing::reserve_termination_log(&termination_log)));
        Self {
            plain_init,
            record: RunRecord::new(grace_period),
            status,
            published: false,
            status_file: state_dir.map(StatusFile::start),
            metrics,
            termination_log: plan.termination_log,
            unfinished: Vec::new(),
        }
    }

    /// Records the latest snapshots, and returns an event for each job that they newly identify. Call this before each
    /// step of the lifecycle. `registered` is a runner that is known before any Listener is.
    pub fn observe(&mut self, registered: Option<Identity>, snapshots: &[RunnerSnapshot]) -> Vec<HookEvent> {
        let mut events = Vec::new();
        for id in self.record.observe(registered, snapshots) {
            self.record.select_runner(Some(id));
            events.push(events::job_identified(&self.record));
        }
        self.record.select_runner(None);
        events.iter().for_each(log::event);
        events
    }

    /// Records the current blind spots. Each source gets one warning for as long as it stays lost. Call this before
    /// each step of the lifecycle.
    pub fn set_blind_spots<'a>(&mut self, spots: impl Iterator<Item = &'a BlindSpot>) {
        let mut now: Vec<BlindSpot> = Vec::new();
        for spot in spots.filter(|_| !self.quiet()) {
            now.extend(now.iter().all(|known| known.source != spot.source).then(|| spot.clone()));
        }
        narrate::narrate_blind_spots(&self.record.blind_spots, &now);
        self.record.blind_spots = now;
    }

    pub fn write_status_again(&self) {
        self.status_file.iter().filter(|_| !self.quiet()).for_each(StatusFile::write_again);
    }

    /// Passes one of the lifecycle's reports to the record, the log and the metrics. Returns the events for the hook.
    pub fn report(&mut self, about: Option<RunnerId>, report: &Report, now: Time) -> Vec<HookEvent> {
        let now = if let Report::StopRequested { at, .. } = report { *at } else { now };
        self.record.begin(about, report, now);
        let mut events = Vec::new();
        if !self.quiet() {
            log::set_context(events::Context::of(&self.record));
            narrate::narrate(report, &self.record, now);
            self.unfinished.extend(self.record.explain_crash(report));
            self.metrics.as_ref().inspect(|metrics| metrics.count(report, &self.record, now));
            events = events::of(report, &self.record, now);
            events.iter().for_each(log::event);
        }
        self.record.conclude(report);
        events
    }

    /// The annotation for this runner's job, which a loss or the stop has ended.
    pub fn annotation(&self, id: RunnerId) -> Option<Notice> {
        job_texts::annotation(&self.record, self.record.job_of(id)?)
    }

    /// The content of `runner-stop.json`.
    pub fn stop_file(&self) -> Option<String> {
        job_texts::stop_file(&self.record)
    }

    /// Updates the status and the gauges, and returns the status as JSON if it has changed. Call this after each step
    /// of the lifecycle.
    pub fn publish(&mut self, phase: Phase) -> Option<String> {
        self.metrics.as_ref().inspect(|metrics| metrics.enter(phase, &self.record));
        let status = Status::new(phase, &self.record);
        let changed = !std::mem::replace(&mut self.published, true) || *self.status.borrow() != status;
        let json = changed.then(|| status.json().to_string());
        self.status.replace(status);
        if let Some(file) = self.status_file.as_ref().filter(|_| !self.quiet()) {
            file.update(json.clone());
        }
        json
    }

    /// Starts to write the closing record to the termination log, and returns the last event, `stopped`.
    pub fn close(&mut self, ending: &Ending) -> Option<HookEvent> {
        if self.quiet() {
            return None;
        }
        let (path, text) = (self.termination_log.clone(), closing::termination_message(ending, &self.record));
        self.unfinished.push(off_loop(move || write_termination_log(&path, &text)));
        Some(events::stopped(ending, &self.record)).inspect(log::event)
    }

    /// Returns a future that ends once every pending write has finished. The status file is not written again after
    /// that.
    pub fn last_writes(&mut self) -> impl Future<Output = ()> + use<> {
        let (unfinished, status_file) = (std::mem::take(&mut self.unfinished), self.status_file.take());
        async {
            for work in unfinished {
                work.await;
            }
            wait::if_any(status_file.map(StatusFile::finish)).await;
        }
    }

    /// Logs the last line, which says that the sidecars are released and why the runner ended.
    pub fn released(&self, ending: &Ending) {
        if !self.quiet() {
            closing::log(ending, &self.record);
        }
    }

    fn quiet(&self) -> bool {
        self.plain_init && self.record.runner.is_none()
    }
}

/// Starts the HTTP server for the probes, the status and the metrics.
fn serve_http(address: SocketAddr, status: Rc<RefCell<Status>>, metrics: Rc<Metrics>) {
    serve_probes(address, move |path| {
        let status = status.borrow();
        match path {
            "/healthz" => Page::probe(true, "ok"),
            "/readyz" => Page::probe(status.ready(), &status.phase),
            "/status" => Page::json(format!("{}\n", status.up_to_date(status.json()))),
            "/metrics" => Page::metrics(metrics.text()),
            _ => Page::not_found("/healthz, /readyz, /status or /metrics"),
        }
    });
}

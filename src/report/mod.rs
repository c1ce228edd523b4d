//! Views of what the lifecycle reports. Nothing here can delay or fail a job.

mod closing;
mod deadline;
mod events;
mod for_the_job;
mod hook;
pub mod log;
mod memory;
mod metrics;
mod narrate;
mod server;
pub mod status;
mod story;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

pub use closing::write_termination_log;
pub use deadline::outlook;
use futures_util::future::OptionFuture;
use hook::Hook;
pub use hook::HookPlan;
use metrics::Metrics;
pub use narrate::{narrate_signal, narrate_start};
use status::Status;
use story::Story;

use crate::handshake::StateDir;
use crate::kube::{Guard, OwnPod};
use crate::lifecycle::{Ending, GracePeriod, Phase, Report, Time};
use crate::process::Tools;
use crate::runner::{Identity, Sighting};

/// The views that settings turn on.
#[derive(Clone, Debug)]
pub struct Outlets {
    pub http: Option<SocketAddr>,
    pub hook: Option<HookPlan>,
    pub guard: Option<OwnPod>,
    pub termination_log: PathBuf,
}

pub struct Reporter {
    /// As a plain init, with no runner below us, we have nothing to say.
    wrapping: bool,
    story: Story,
    status: Rc<RefCell<Status>>,
    status_written: bool,
    status_warned: bool,
    metrics: Option<Rc<Metrics>>,
    hook: Option<Hook>,
    guard: Option<Guard>,
    termination_log: PathBuf,
}

impl Reporter {
    pub fn start(outlets: Outlets, grace_period: GracePeriod, tools: Tools, wrapping: bool) -> Self {
        let status = Rc::new(RefCell::new(Status::bare(Phase::Starting)));
        let metrics = outlets.http.and_then(|address| {
            let metrics = Rc::new(Metrics::new().ok()?);
            server::start(address, status.clone(), metrics.clone());
            Some(metrics)
        });
        Self {
            wrapping,
            story: Story::new(grace_period),
            status,
            status_written: false,
            status_warned: false,
            metrics,
            hook: outlets.hook.map(|plan| Hook::start(plan, tools)),
            guard: outlets.guard.map(Guard::start),
            termination_log: outlets.termination_log,
        }
    }

    /// Before each step of the lifecycle.
    pub fn see(&mut self, runner: Option<Identity>, sighting: Option<Sighting>) {
        if self.story.see(runner, sighting) {
            self.emit(vec![events::job_identified(&self.story)]);
        }
    }

    pub fn report(&mut self, report: &Report, now: Time) {
        self.story.begin(report, now);
        if !self.quiet() {
            log::set_context(|| events::context(&self.story));
            narrate::narrate(report, &self.story, now);
            self.story.explain_crash(report);
            self.metrics.as_ref().inspect(|metrics| metrics.count(report, &self.story, now));
            self.emit(events::of(report, &self.story, now));
        }
        self.story.conclude(report);
    }

    /// What a job that the stop ends is told.
    pub fn annotation(&self) -> Option<String> {
        for_the_job::annotation(&self.story)
    }

    /// The content of `runner-stop.json`.
    pub fn stop_file(&self) -> Option<String> {
        for_the_job::stop_file(&self.story)
    }

    /// After each step. Returns the status as JSON if it has changed.
    pub fn publish(&mut self, state_dir: Option<&StateDir>, phase: Phase) -> Option<String> {
        self.guard.as_ref().inspect(|guard| guard.set(phase.has_job()));
        self.metrics.as_ref().inspect(|metrics| metrics.enter(phase, &self.story));
        let status = Status::new(phase, &self.story);
        if self.status_written && *self.status.borrow() == status {
            return None;
        }
        let json = status.json().to_string();
        self.status.replace(status);
        let result =
            state_dir.filter(|_| !self.quiet()).map_or(Ok(()), |state_dir| state_dir.write_status(json.as_bytes()));
        self.status_written = result.is_ok();
        if let Err(error) = result
            && !std::mem::replace(&mut self.status_warned, true)
        {
            tracing::warn!("cannot write status.json: {error}; it is out of date, and nothing else is affected");
        }
        Some(json)
    }

    /// Before the release, while a mesh proxy still carries traffic. The caller bounds the wait.
    pub async fn wind_down(&mut self, ending: &Ending) {
        if !self.quiet() {
            write_termination_log(&self.termination_log, &closing::record(ending, &self.story));
            self.emit(vec![events::stopped(ending, &self.story)]);
        }
        tokio::join!(
            OptionFuture::from(self.hook.take().map(Hook::finish)),
            OptionFuture::from(self.guard.take().map(Guard::lift))
        );
    }

    /// The last line.
    pub fn released(&self, ending: &Ending) {
        if !self.quiet() {
            closing::log(ending, &self.story);
        }
    }

    fn emit(&self, events: Vec<serde_json::Value>) {
        self.hook.as_ref().inspect(|hook| events.into_iter().for_each(|event| hook.send(event)));
    }

    fn quiet(&self) -> bool {
        self.wrapping && self.story.runner.is_none()
    }
}

/// `1.5s` below ten seconds, whole seconds above: `1h 30m 5s`.
pub fn human(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ ..9.95 => format!("{}s", (seconds * 10.0).round() / 10.0),
        seconds => humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string(),
    }
}

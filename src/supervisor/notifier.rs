//! Tells others what the runner is doing: it runs the event hook, sets the eviction guard, and tells a running job of a
//! loss or a stop. It also prepares for a report by the Listener, which needs room for its log, and on GHES a cache directory.
//!
//! A failure here is logged, and changes nothing about the stop.

use std::collections::BTreeMap;

use tokio::sync::mpsc;

use super::job_notice::{Annotator, JobEvents, Notice, StopFile};
use super::report::eviction_guard::EvictionGuard;
use super::report::{EventHook, HookEvent, HookPlan};
use crate::clients::kube::OwnPod;
use crate::lifecycle::{Annotation, Event, JobEvent, Loss, Phase, RunnerId, Signal};
use crate::os::{Process, Tools, off_loop, wait};
use crate::runner::RunnerSnapshot;
use crate::runner::home::route_cache;

/// The bytes that are set aside for what a Listener logs during one job. It writes a few lines a minute.
const LISTENER_LOG_ROOM: i64 = 256 * 1024;

/// The optional parts of the `Notifier` that the settings turn on.
#[derive(Clone, Debug)]
pub struct NotifierPlan {
    pub hook: Option<HookPlan>,
    pub guard: Option<OwnPod>,
}

pub struct Notifier {
    hook: Option<EventHook>,
    guard: Option<EvictionGuard>,
    jobs: BTreeMap<RunnerId, JobNotices>,
    job_events: (JobEvents, mpsc::UnboundedReceiver<(RunnerId, JobEvent)>),
}

/// The state of what one runner's job is told.
#[derive(Default)]
struct JobNotices {
    annotator: Option<Annotator>,
    stop_file: StopFile,
    has_config_dir: bool,
    /// The Worker for whose job the Listener's log has been given room.
    log_has_room_for: Option<Process>,
}

impl Notifier {
    pub fn start(plan: NotifierPlan, tools: Tools) -> Self {
        let hook = plan.hook.map(|plan| EventHook::start(plan, tools));
        Self {
            hook,
            guard: plan.guard.map(EvictionGuard::start),
            jobs: BTreeMap::new(),
            job_events: mpsc::unbounded_channel(),
        }
    }

    pub fn emit(&self, events: impl IntoIterator<Item = HookEvent>) {
        self.hook.as_ref().inspect(|hook| events.into_iter().for_each(|event| hook.send(event)));
    }

    /// Waits until a job needs the lifecycle's judgement. Safe to cancel.
    pub async fn job_event(&mut self) -> (RunnerId, JobEvent) {
        wait::or_never(self.job_events.1.recv().await.map(std::future::ready)).await
    }

    /// Gives each new job its annotator, and passes a job's own event on to it. Call this before each step of the
    /// lifecycle.
    pub fn before_event<Own>(&mut self, event: &Event<Own>, runners: &[RunnerSnapshot]) {
        for runner in runners.iter().filter(|runner| runner.worker.is_some()) {
            let annotator = &mut self.jobs.entry(runner.id).or_default().annotator;
            if annotator.as_ref().map(Annotator::worker) != runner.worker {
                *annotator = runner.running_job().map(|job| Annotator::new(runner.id, job, self.job_events.0.clone()));
            }
            annotator.iter().for_each(|annotator| annotator.observe(runner));
        }
        if let Event::Job(id, event) = event {
            self.annotator(*id).into_iter().for_each(|annotator| annotator.before_event(event));
        }
    }

    /// Holds the job back until `answer` has come, and has been given to the lifecycle.
    pub fn await_witnesses(&mut self, id: RunnerId, answer: impl Future<Output = Vec<Loss>> + 'static) {
        self.annotator(id).inspect(|annotator| annotator.await_witnesses());
        let events = self.job_events.0.clone();
        tokio::task::spawn_local(async move { events.send((id, JobEvent::Witnessed(answer.await))) });
    }

    pub async fn annotate(&mut self, runner: &RunnerSnapshot, way: Annotation, notice: Notice) {
        wait::if_any(self.annotator(runner.id).map(|annotator| annotator.annotate(way, runner, notice))).await;
    }

    /// Lets the annotator prepare for `signal`. Call this before each signal to a runner's processes.
    pub async fn before_signal(&mut self, id: RunnerId, signal: Signal) {
        wait::if_any(self.annotator(id).map(|annotator| annotator.before_signal(signal))).await;
    }

    fn annotator(&mut self, id: RunnerId) -> Option<&mut Annotator> {
        self.jobs.get_mut(&id)?.annotator.as_mut()
    }

    /// Brings the eviction guard and each job's notices up to date. Call this after each step of the lifecycle.
    /// `stop_file` is the content that each running job should find in `runner-stop.json`.
    pub fn update(&mut self, phase: Phase, runners: &[RunnerSnapshot], stop_file: Option<String>) {
        self.guard.as_ref().inspect(|guard| guard.set(phase.has_job()));
        self.jobs.retain(|id, _| runners.iter().any(|runner| runner.id == *id));
        for runner in runners {
            let job = self.jobs.entry(runner.id).or_default();
            job.annotator.take_if(|annotator| runner.worker.is_none() && !annotator.awaits_witnesses());
            job.annotator.iter_mut().for_each(|annotator| annotator.update(&runner.steps));
            job.stop_file.set(runner.running_job(), stop_file.clone());
            // A Listener that cannot write its log hangs, and never reports a job that has filled the disk.
            if let Some((running, log)) = runner.running_job().zip(runner.details.listener_log.clone())
                && job.log_has_room_for.replace(running.worker) != Some(running.worker)
            {
                drop(off_loop(move || running.user.with_fs_identity(|| log.reserve(LISTENER_LOG_ROOM))));
            }
            // Any stop of a busy runner may end in a fast report. On GHES the Listener opens a new connection for that,
            // which is slow unless it has a directory in which to cache the server's routes.
            let may_report = stop_file.is_some() && runner.worker.is_some() && runner.evidence.job_in_message;
            if let Some(listener) = runner.dispatcher.filter(|_| may_report && !job.has_config_dir) {
                job.has_config_dir = true;
                drop(off_loop(move || route_cache::create_config_dir(listener)));
            }
        }
    }

    /// Returns a future that ends once the event hook has handled every event so far, and the eviction guard is lifted.
    pub fn finish(&mut self) -> impl Future<Output = ()> + use<> {
        let hook = wait::if_any(self.hook.take().map(EventHook::finish));
        let guard = wait::if_any(self.guard.take().map(EvictionGuard::lift));
        async { _ = tokio::join!(hook, guard) }
    }
}

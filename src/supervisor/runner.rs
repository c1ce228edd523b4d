//! The runner's processes: launching, watching and signalling them.

use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::{error, warn};

use crate::lifecycle::{Event, Evidence, ExitCause, ListenerExit, Signal};
use crate::process::{Child, Process, ProcessTable, Relay};
use crate::report::JobInfo;
use crate::runner::{Changes, Commands, Notice, Observer, RegistrationFiles, exit_cause, watch_stdout};
use crate::wait;

/// Its threads stop within 2 ms, or 44 ms on a starved core. One that takes longer is in the kernel, and stops on its way out.
const FREEZE_PATIENCE: Duration = Duration::from_secs(1);
/// More status lines than this at once are forged, and can be dropped.
const NOTICE_BACKLOG: usize = 64;

pub struct Runner {
    commands: Commands,
    perf_dir: PathBuf,
    relay: Relay,
    notices: mpsc::Receiver<Notice>,
    launch: Option<Launch>,
    /// Remembered from the first signal on, since a step that loses its parent leaves the Worker's tree.
    steps: Vec<Process>,
    warned_of_silence: bool,
}

struct Launch {
    /// None once it has exited.
    listener: Option<Child>,
    observer: Observer,
    changes: Changes,
}

impl Runner {
    pub fn new(commands: Commands, perf_dir: PathBuf) -> std::io::Result<Self> {
        let (sender, notices) = mpsc::channel(NOTICE_BACKLOG);
        let relay = Relay::start(watch_stdout(move |notice| _ = sender.try_send(notice)))?;
        Ok(Self { commands, perf_dir, relay, notices, launch: None, steps: Vec::new(), warned_of_silence: false })
    }

    /// Returns an event only if the Listener cannot be started.
    pub fn launch(&mut self) -> Option<Event> {
        let home = &self.commands.home;
        let _ = std::fs::remove_file(home.update_flag());
        let changes = Changes::watch(&self.perf_dir);
        let mut observer = Observer::new(home, &self.perf_dir, self.launch.as_ref().map(|launch| &launch.observer));
        let command = self.commands.run().env("RUNNER_PERFLOG", &self.perf_dir);
        match self.relay.input().and_then(|pipe| self.commands.children.spawn(command.stdout(pipe))) {
            Ok(listener) => {
                observer.launched(Process::find(listener.pid()));
                self.launch = Some(Launch { listener: Some(listener), observer, changes });
                None
            }
            Err(cause) => {
                error!("cannot start {}: {cause}", home.listener().display());
                Some(Event::ListenerExited(ListenerExit { cause: ExitCause::NotStarted, registration_gone: false }))
            }
        }
    }

    pub fn look(&mut self) -> Evidence {
        let Some(Launch { observer, .. }) = &mut self.launch else { return Evidence::default() };
        while let Ok(notice) = self.notices.try_recv() {
            observer.heard(notice);
        }
        let evidence = observer.look();
        if observer.perf_file_silent() && !std::mem::replace(&mut self.warned_of_silence, true) {
            warn!(
                "the runner writes nothing to {}, so a job that arrives at the moment of a stop can be lost; \
                 check that it is writable and that the runner's .env does not set RUNNER_PERFLOG",
                self.perf_dir.display()
            );
        }
        evidence
    }

    pub fn job(&self) -> Option<JobInfo> {
        let observer = &self.launch.as_ref()?.observer;
        Some(JobInfo { name: observer.job_name().map(str::to_owned), result: observer.job_result().map(str::to_owned) })
    }

    /// Waits until something may have changed. Safe to cancel.
    pub async fn next(&mut self) -> Vec<Event> {
        let Some(launch) = &mut self.launch else { return std::future::pending().await };
        let mut status = None;
        tokio::select! {
            biased;
            exited = wait::or_never(launch.listener.as_ref().map(Child::exited)) => status = Some(exited),
            () = wait::or_never(launch.observer.worker().map(Process::exited)) => {}
            Some(notice) = self.notices.recv() => launch.observer.heard(notice),
            () = launch.changes.next() => {}
        }
        let Some(status) = status else { return vec![Event::Observed(self.look())] };
        launch.listener = None;
        launch.observer.listener_exited();
        let evidence = self.look();
        // The Listener deletes its files when it learns that the server is done with it.
        let registration_gone = self.observer().is_some_and(Observer::registration_gone)
            || (status.success() && RegistrationFiles::of(&self.commands.home).identity().is_none());
        vec![
            Event::Observed(evidence),
            Event::ListenerExited(ListenerExit { cause: exit_cause(status), registration_gone }),
        ]
    }

    pub fn freeze(&self) -> impl Future<Output = ()> + use<> {
        let listener = self.observer().and_then(Observer::listener);
        self.signal_listener(SIGSTOP);
        async move { _ = timeout(FREEZE_PATIENCE, wait::until(|| listener.is_none_or(Process::frozen))).await }
    }

    pub fn update_finished(&self) -> impl Future<Output = ()> + use<> {
        let flag = self.commands.home.update_flag();
        async move { wait::until(|| flag.exists()).await }
    }

    pub fn output_drained(&self) -> bool {
        self.relay.drained()
    }

    /// Each goes to single pids. The Listener, the Worker and the steps share one process group.
    pub fn signal(&mut self, signal: Signal) {
        let worker = self.observer().and_then(Observer::worker);
        match signal {
            // It starts with clean signal state, so it cannot be ignoring SIGINT.
            Signal::InterruptListener => self.signal_listener(SIGINT),
            Signal::ThawListener => self.signal_listener(SIGCONT),
            Signal::KillListener => self.signal_listener(SIGKILL),
            Signal::CancelWorker => {
                // The Worker is about to interrupt the step's shell, which orphans its children.
                self.list_steps(worker);
                worker.inspect(|worker| worker.signal(SIGTERM));
            }
            Signal::InterruptSteps => self.list_steps(worker).iter().for_each(|step| step.signal(SIGINT)),
            Signal::KillSteps => self.list_steps(worker).iter().for_each(|step| step.signal(SIGKILL)),
            Signal::KillWorker => {
                worker.iter().chain(self.list_steps(worker)).for_each(|process| process.signal(SIGKILL))
            }
        }
    }

    fn list_steps(&mut self, worker: Option<Process>) -> &[Process] {
        self.steps.extend(worker);
        self.steps = ProcessTable::read().families(&self.steps);
        self.steps.retain(|&process| Some(process) != worker);
        &self.steps
    }

    fn signal_listener(&self, signal: nix::sys::signal::Signal) {
        if let Some(Launch { listener: Some(listener), .. }) = &self.launch {
            listener.signal(signal as i32);
        }
    }

    fn observer(&self) -> Option<&Observer> {
        self.launch.as_ref().map(|launch| &launch.observer)
    }
}

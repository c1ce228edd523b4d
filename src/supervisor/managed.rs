//! A runner that the supervisor prepares, registers and starts itself.

use std::ffi::c_int;
use std::path::PathBuf;
use std::rc::Rc;

use tokio::sync::mpsc;
use tracing::{debug, error};

use super::launch::Launch;
use super::{Registrar, RunningTask, Workload};
use crate::lifecycle::{Ending, Event, Evidence, ExitCause, ListenerExit, Signal, Task};
use crate::prepare::Surroundings;
use crate::process::{Child, Process, Relay};
use crate::runner::{
    Changes, Commands, Identity, Notice, Observer, RegistrationFiles, RunningJob, Sighting, exit_cause, watch_stdout,
};
use crate::wait;

/// More status lines than this at once are forged, and can be dropped.
const NOTICE_BACKLOG: usize = 64;

pub struct Managed {
    commands: Commands,
    run_arguments: Vec<String>,
    perf_dir: PathBuf,
    surroundings: Rc<Surroundings>,
    registrar: Rc<Registrar>,
    relay: Relay,
    notices: mpsc::Receiver<Notice>,
    /// None once it has exited.
    listener: Option<Child>,
    launch: Option<(Launch, Changes)>,
}

impl Managed {
    pub fn new(
        commands: Commands,
        run_arguments: Vec<String>,
        perf_dir: PathBuf,
        surroundings: Surroundings,
        registrar: Registrar,
    ) -> std::io::Result<Self> {
        let (sender, notices) = mpsc::channel(NOTICE_BACKLOG);
        let relay = Relay::start(watch_stdout(move |notice| _ = sender.try_send(notice)))?;
        let (surroundings, registrar) = (Rc::new(surroundings), Rc::new(registrar));
        Ok(Self {
            commands,
            run_arguments,
            perf_dir,
            surroundings,
            registrar,
            relay,
            notices,
            listener: None,
            launch: None,
        })
    }

    fn current(&self) -> Option<&Launch> {
        self.launch.as_ref().map(|(launch, _)| launch)
    }
}

impl Workload for Managed {
    fn launch(&mut self) -> Option<Event> {
        let home = &self.commands.home;
        let _ = std::fs::remove_file(home.update_flag());
        let changes = Changes::watch(&self.perf_dir);
        let mut observer = Observer::new(home, &self.perf_dir, self.current().map(|launch| &launch.observer));
        let command = self.commands.run().args(&self.run_arguments).env("RUNNER_PERFLOG", &self.perf_dir);
        match self.relay.input().and_then(|pipe| self.commands.children.spawn(command.stdout(pipe))) {
            Ok(listener) => {
                observer.launched(Process::find(listener.pid()));
                (self.listener, self.launch) = (Some(listener), Some((Launch::new(observer), changes)));
                None
            }
            Err(cause) => {
                error!("cannot start {}: {cause}", home.listener().display());
                Some(Event::ListenerExited(ListenerExit { cause: ExitCause::NotStarted, registration_gone: false }))
            }
        }
    }

    fn start(&mut self, task: Task) -> RunningTask {
        let (surroundings, registrar) = (self.surroundings.clone(), self.registrar.clone());
        match task {
            Task::Prepare => Box::pin(async move {
                let prepared = surroundings.prepare().await;
                Some(Event::Prepared(prepared))
            }),
            Task::Register => Box::pin(async move {
                let registered = registrar.register().await;
                if registered.is_ok() {
                    surroundings.registered().await;
                }
                Some(Event::Registered(registered))
            }),
            Task::Freeze => self.current().map_or(Box::pin(async { None }), |launch| launch.freeze(&[])),
            Task::AwaitUpdate => {
                let flag = self.commands.home.update_flag();
                Box::pin(async move {
                    wait::until(|| flag.exists()).await;
                    Some(Event::UpdateFinished)
                })
            }
            Task::Deregister => Box::pin(async move { Some(Event::Deregistered(registrar.deregister().await)) }),
        }
    }

    fn signal(&mut self, signal: Signal) {
        let Some((launch, changes)) = &mut self.launch else { return };
        launch.signal(signal);
        if signal == Signal::InterruptListener {
            changes.stop();
        }
    }

    /// The Listener has no use for one, and most would kill it.
    fn stray_signal(&self, signal: c_int) {
        debug!("ignoring signal {signal}");
    }

    fn look(&mut self) -> Evidence {
        let Some((launch, changes)) = &mut self.launch else { return Evidence::default() };
        while let Ok(notice) = self.notices.try_recv() {
            launch.observer.heard(notice);
        }
        let evidence = launch.look(&self.perf_dir);
        let has_its_one_job = evidence.workers_started > 0 && evidence.message.is_none();
        if has_its_one_job && self.registrar.identity().is_some_and(|runner| runner.ephemeral) {
            changes.stop();
        }
        evidence
    }

    async fn next(&mut self) -> Vec<Event> {
        let Some((launch, changes)) = &mut self.launch else { return std::future::pending().await };
        let mut status = None;
        tokio::select! {
            biased;
            exited = wait::or_never(self.listener.as_ref().map(Child::exited)) => status = Some(exited),
            () = wait::or_never(launch.observer.worker().map(Process::exited)) => {}
            answers = self.surroundings.docker_change() => return vec![Event::Docker { answers }],
            Some(notice) = self.notices.recv() => launch.observer.heard(notice),
            () = changes.next() => {}
        }
        let Some(status) = status else { return vec![Event::Observed(self.look())] };
        self.listener = None;
        launch.observer.listener_exited();
        let evidence = self.look();
        // The Listener deletes its files when it learns that the server is done with it.
        let files_gone = status.success() && RegistrationFiles::of(&self.commands.home).identity().is_none();
        let registration_gone = files_gone || self.current().is_some_and(|launch| launch.observer.registration_gone());
        vec![
            Event::Observed(evidence),
            Event::ListenerExited(ListenerExit { cause: exit_cause(status), registration_gone }),
        ]
    }

    fn runner(&self) -> Option<Identity> {
        self.registrar.identity()
    }

    fn sighting(&self) -> Option<Sighting> {
        self.current().map(|launch| launch.observer.sighting())
    }

    fn job(&self) -> Option<RunningJob> {
        self.current()?.observer.running_job(&self.runner()?)
    }

    async fn finish(&mut self, ending: &Ending) {
        self.registrar.put_files_away(&ending.fate);
        self.surroundings.take_down().await;
    }

    fn output_drained(&self) -> bool {
        self.relay.drained()
    }
}

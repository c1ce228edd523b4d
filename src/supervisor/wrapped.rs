//! Wrap mode's workload: the user's own command, and any Listeners that appear among its descendants.

use std::ffi::OsString;
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use tokio::task::spawn_local;
use tokio::time::timeout;
use tracing::{debug, error, warn};

use super::oom_killer::OomSetup;
use super::registration::Remover;
use super::startup::{WrapStartup, WrapStartupPlan};
use super::watcher::AsyncWatcher;
use super::workload::{Task, Workload};
use crate::lifecycle::entrypoint::{Depth, Entrypoint};
use crate::lifecycle::wrapped::{self, Action, CommandEvidence, Event, WrapMode};
use crate::lifecycle::{Ending, Request, RunnerId, Signal};
use crate::os::{Child, Children, Command, Pending, Process, ProcessTable, WatchedFiles, exit_code, secret, wait};
use crate::runner::home::{Home, Identity};
use crate::runner::{Discovery, Gate, GateGuard, PerfLocation, PodWatcher, UsedHome};

pub struct WrapPlan {
    pub program: OsString,
    pub command: Command,
    pub startup: WrapStartupPlan,
    pub oom: OomSetup,
    pub perf: PerfLocation,
    pub files: WatchedFiles,
    /// The home that is assumed when no process shows another.
    pub usual_home: Home,
    /// The runner in the command's JIT config.
    pub jit_runner: Option<Identity>,
    pub remover: Option<Remover>,
    pub on_first_listener: Option<Box<dyn FnOnce()>>,
}

/// What it takes to start the command.
struct Launch {
    program: OsString,
    command: Command,
    oom: Rc<OomSetup>,
    pod_watcher: PodWatcher,
    children: Children,
}

pub struct WrappedCommand {
    /// None once the command has been started, or never will be.
    launch: Option<Launch>,
    /// The work that the command's start is waiting for.
    preparation: Option<Task<()>>,
    startup: Rc<WrapStartup>,
    /// The command's process. None once it has exited, or if it could not be started.
    child: Option<Child>,
    launched_at: Instant,
    usual_home: Home,
    jit_runner: Option<Identity>,
    watcher: AsyncWatcher,
    task: Option<Task<(Event, Option<GateGuard>)>>,
    /// The lease on the perf file that keeps a Listener from acquiring a job.
    gate: Gate,
    /// Keeps the gate closed for as long as it is Some.
    gate_guard: Option<GateGuard>,
    remover: Option<Rc<Remover>>,
    /// Registrations that were under way when the command was signalled. GitHub may have these runners even though no
    /// file in their homes shows them.
    interrupted_registrations: Vec<UsedHome>,
    on_first_listener: Option<Box<dyn FnOnce()>>,
    warned_of_unseen_listener: bool,
}

impl WrappedCommand {
    pub fn start(plan: WrapPlan, children: &Children) -> Self {
        let WrapPlan {
            program,
            command,
            startup,
            oom,
            perf,
            files,
            usual_home,
            jit_runner,
            remover,
            on_first_listener,
        } = plan;
        let (gate, command) = (Gate::new(perf.path.clone()), command.env("RUNNER_PERFLOG", &perf.path));
        let startup = Rc::new(WrapStartup::new(startup, usual_home.clone()));
        let (oom, pod_watcher) = (Rc::new(oom), PodWatcher::before_command(perf, files));
        let mut wrapped = Self {
            launch: Some(Launch { program, command, oom: oom.clone(), pod_watcher, children: children.clone() }),
            preparation: None,
            startup: startup.clone(),
            child: None,
            launched_at: Instant::now(),
            usual_home,
            jit_runner,
            watcher: AsyncWatcher::default(),
            task: None,
            gate,
            gate_guard: None,
            remover: remover.map(Rc::new),
            interrupted_registrations: Vec::new(),
            on_first_listener,
            warned_of_unseen_listener: false,
        };
        match startup.has_to_prepare() || oom.has_to_ask_relay() {
            true => {
                wrapped.preparation =
                    Some(Box::pin(async move { _ = tokio::join!(startup.prepare(), oom.await_relay()) }))
            }
            false => wrapped.launch(),
        }
        wrapped
    }

    fn launch(&mut self) {
        let Some(Launch { program, command, oom, pod_watcher, children }) = self.launch.take() else { return };
        let began = SystemTime::now();
        self.launched_at = Instant::now();
        match children.spawn_first(oom.rank_steps(command)) {
            Ok(child) => self.child = Some(child),
            Err(cause) => {
                error!("cannot run {}: {cause}", secret::redact(&program.to_string_lossy()));
                self.never_runs(exit_code(&Err(cause)));
            }
        }
        let command = self.child.as_ref().and_then(|child| Process::find(child.pid()));
        self.watcher = AsyncWatcher::new(pod_watcher.discovering(Discovery::new(
            command,
            began,
            self.usual_home.clone(),
            self.jit_runner.is_some(),
        )));
    }

    /// Has the command count as having exited with `status`, without its having been started.
    fn never_runs(&mut self, status: u8) {
        (self.launch, self.preparation) = (None, None);
        self.task = Some(Box::pin(async move { (Event::CommandExited(status), None) }));
    }

    fn begin(&self, task: wrapped::Task) -> Task<(Event, Option<GateGuard>)> {
        match task {
            wrapped::Task::CloseGate => {
                let gate_guard = self.gate().close();
                Box::pin(async { (Event::GateHolds, gate_guard.await) })
            }
            wrapped::Task::TerminateScript { addressee, script, within } => {
                debug!("sending the script SIGTERM");
                let script = script.filter(|&depth| depth != addressee).and_then(|depth| self.in_entrypoint(depth));
                // If the addressee has to pass the signal on, the script has no pending signal until then, so its
                // signal mask proves nothing. Delivery shows as the script waking up, so note how often it has slept so
                // far.
                let script = script.map(|script| (script, script.times_asleep()));
                let addressee = self.in_entrypoint(addressee);
                match addressee {
                    Some(addressee) => addressee.signal(SIGTERM),
                    None => self.forward(libc::SIGTERM),
                }
                Box::pin(async move {
                    let sent_on = || addressee.is_none_or(|addressee| addressee.has_handled(SIGTERM));
                    let woken = |(script, before): (Process, _)| {
                        (!script.alive() || script.times_asleep() != before) && script.has_handled(SIGTERM)
                    };
                    let _ = timeout(within, wait::until(async || sent_on() && script.is_none_or(woken))).await;
                    (Event::GateHolds, None)
                })
            }
            wrapped::Task::Deregister => {
                let (remover, usual_home) = (self.remover.clone(), self.usual_home.clone());
                let provenance = self.watcher.snapshot.below_command.provenance.clone();
                let used = [&self.interrupted_registrations[..], &self.watcher.snapshot.below_command.homes].concat();
                Box::pin(async move {
                    let removed = wait::or_never(
                        remover.as_ref().map(|remover| remover.remove_all(used, usual_home, provenance)),
                    );
                    (Event::Deregistered(removed.await), None)
                })
            }
        }
    }

    /// The process at `depth` in the chain that leads from the command down to a Listener's parent.
    fn in_entrypoint(&self, depth: Depth) -> Option<Process> {
        self.watcher.snapshot.below_command.entrypoint.get(depth).map(|&(process, _)| process)
    }

    fn forward(&self, signal: i32) {
        self.child.as_ref().inspect(|child| child.signal(signal));
    }

    /// Warns once if the perf file shows a session but no Listener has ever been found. Each poll reads the perf file
    /// before it searches for processes, so such a Listener has exited or is hidden from the supervisor.
    fn warn_of_unseen_listener(&mut self) {
        let is_unseen = self.watcher.snapshot.had_session && self.on_first_listener.is_some() && self.child.is_some();
        if is_unseen && !std::mem::replace(&mut self.warned_of_unseen_listener, true) {
            warn!(
                "a runner has come online, but no process `Runner.Listener run` was found below the command, \
                 so a stop will not wait for its job; start it with run.sh, and check that /proc shows it to this user"
            );
        }
    }

    /// Remembers the registrations that are under way, before a signal interrupts them.
    fn note_interrupted_registrations(&mut self) {
        let registering = &self.watcher.snapshot.below_command.registering;
        if !registering.is_empty() {
            self.interrupted_registrations = registering.iter().map(|(_, home)| home.clone()).collect();
        }
    }
}

impl Workload for WrappedCommand {
    type Mode = WrapMode;

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Start(task) => self.task = Some(self.begin(task)),
            Action::CancelTask => self.task = None,
            Action::OpenGate => self.gate_guard = None,
            Action::Forward(request) if self.launch.is_some() => self.never_runs(128 + signal_of(request) as u8),
            Action::Forward(request) => {
                debug!("passing {request} on to the command");
                self.note_interrupted_registrations();
                self.forward(signal_of(request));
            }
            Action::ForwardOther(signal) => self.forward(signal),
            Action::TerminateManager(depth) => {
                debug!("sending SIGTERM to the process manager that ran the runner");
                self.in_entrypoint(depth).inspect(|manager| manager.signal(SIGTERM));
            }
            Action::KillCommand => {
                warn!("the command has not ended, though its runner has; killing it");
                self.note_interrupted_registrations();
                let command = self.child.as_ref().and_then(|child| Process::find(child.pid()));
                let family = ProcessTable::read().families(command.as_slice());
                self.forward(libc::SIGKILL);
                family.iter().for_each(|process| process.signal(SIGKILL));
            }
            Action::KillOrphanedScripts => {
                self.watcher.snapshot.below_command.above_listeners.iter().for_each(|script| script.signal(SIGKILL))
            }
            Action::KillRegistration => {
                warn!("the command's registration has not ended; killing it");
                self.note_interrupted_registrations();
                self.watcher.snapshot.below_command.registrars().for_each(|process| process.signal(SIGKILL));
            }
        }
    }

    fn signal(&mut self, id: RunnerId, signal: Signal) {
        self.watcher.signal(id, signal);
    }

    async fn next(&mut self) -> Option<Event> {
        tokio::select! {
            biased;
            (event, lease) = wait::or_never(self.task.as_mut()) => {
                (self.task, self.gate_guard) = (None, lease.or(self.gate_guard.take()));
                self.watcher.search = true;
                return Some(event);
            }
            () = wait::or_never(self.preparation.as_mut()) => {
                self.preparation = None;
                self.launch();
            }
            state = self.startup.docker_change() => return Some(Event::Docker(state)),
            () = self.watcher.exit() => {}
            status = wait::or_never(self.child.as_ref().map(Child::exited)) => {
                self.child = None;
                return Some(Event::CommandExited(exit_code(&Ok(status))));
            }
            () = self.watcher.change() => {}
        }
        None
    }

    async fn take_snapshot(&mut self) -> Event {
        self.watcher.refresh(&mut Vec::new()).await;
        let has_runner = !self.watcher.runners().is_empty();
        if let Some(announce) = self.on_first_listener.take_if(|_| has_runner) {
            announce();
            self.startup.listener_appeared(self.launched_at.elapsed());
            // Load the trusted certificates now: the script has installed any CA of its own, and no job has yet been
            // able to change them.
            if let Some(route) = self.remover.as_ref().map(|remover| remover.route()) {
                spawn_local(async move { route.load_certificates().await });
            }
        }
        self.warn_of_unseen_listener();
        let snapshot = &self.watcher.snapshot;
        let entrypoint = Entrypoint(snapshot.below_command.entrypoint.iter().map(|&(_, role)| role).collect());
        let below_script = entrypoint.depth_of_script().and_then(|depth| self.in_entrypoint(depth + 1));
        let evidence = CommandEvidence {
            entrypoint,
            below_script: below_script.map(|process| process.pid().cast_unsigned()),
            registering: snapshot.below_command.registrars().any(Process::alive),
            deregistering: snapshot.below_command.deregistering.iter().any(|process| process.alive()),
            had_session: snapshot.had_session,
            had_launch: snapshot.had_launch,
            listener_exits: snapshot
                .runners
                .iter()
                .filter_map(|runner| Some((runner.id, runner.logged_exit?)))
                .collect(),
        };
        Event::Observed(snapshot.evidence(), evidence)
    }

    fn watcher(&self) -> &AsyncWatcher {
        &self.watcher
    }

    fn gate(&self) -> Gate {
        self.gate.clone()
    }

    fn registered(&self) -> Option<Identity> {
        self.jit_runner.clone()
    }

    /// A job that uses the supervisor as a plain init inherits the settings, and must not end the pod's mesh proxy.
    fn take_down(&self, _ending: &Ending) -> (Option<Pending<()>>, Task<()>) {
        let (had_runner, startup) =
            (self.on_first_listener.is_none() || self.jit_runner.is_some(), self.startup.clone());
        (None, Box::pin(async move { wait::if_any(had_runner.then(|| startup.take_down())).await }))
    }
}

fn signal_of(request: Request) -> i32 {
    match request {
        Request::Interrupt => libc::SIGINT,
        Request::Abort => libc::SIGQUIT,
        Request::Terminate
        | Request::PreStop
        | Request::KubeletHook { .. }
        | Request::LastCall
        | Request::Notice
        | Request::MachineLeaves
        | Request::MachineEnds { .. } => libc::SIGTERM,
    }
}

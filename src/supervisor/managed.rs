//! Managed mode's workload: a runner that the supervisor prepares, registers and starts itself.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::{error, warn};

use super::oom_killer::OomSetup;
use super::registration::Registrar;
use super::startup::Startup;
use super::watcher::AsyncWatcher;
use super::workload::{Task, Workload};
use crate::lifecycle::managed::{self, Action, Event, ManagedMode};
use crate::lifecycle::{Ending, ExitCause, RunnerId, Signal};
use crate::os::files::is_shortage;
use crate::os::{Child, Pending, Process, StdoutPump, WatchedFiles, off_loop, wait};
use crate::runner::home::{Commands, Identity, exit_cause};
use crate::runner::{Gate, GateGuard, PerfLocation, PodWatcher, StatusLine, watch_stdout};

/// The most status lines from the Listener's stdout that are queued. Any more at once must be forged, and can be
/// dropped.
const STATUS_LINE_BACKLOG: usize = 64;
/// How long to wait for SIGSTOP to freeze the Listener. Its threads stop within 2 ms, or 44 ms on a starved core.
const SIGNAL_DELIVERY: Duration = Duration::from_secs(1);

pub struct ManagedRunner {
    launcher: Rc<Launcher>,
    startup: Rc<Startup>,
    registrar: Rc<Registrar>,
    status_lines: mpsc::Receiver<StatusLine>,
    /// Status lines that have been received, and that go into the next snapshot.
    pending_lines: Vec<StatusLine>,
    task: Option<Task<TaskEnd>>,
    /// The Listener's process. None before the launch and after it has exited.
    listener: Option<Child>,
    watcher: AsyncWatcher,
    /// The lease on the perf file that keeps a Listener from acquiring a job.
    gate: Gate,
    /// Keeps the gate closed for as long as it is Some.
    gate_guard: Option<GateGuard>,
}

struct Launcher {
    commands: Commands,
    run_arguments: Vec<String>,
    perf: PerfLocation,
    files: WatchedFiles,
    oom: OomSetup,
    /// Copies the Listener's stdout to the supervisor's, and picks out the status lines. None if its thread could not
    /// be started; the Listener then writes directly to the supervisor's stdout.
    stdout_pump: Option<Rc<StdoutPump>>,
}

/// The result of a task that the lifecycle started: an event, or a resource to store before the event is sent.
enum TaskEnd {
    Event(Event),
    Launched(Child, Box<PodWatcher>),
    Frozen(Option<GateGuard>),
}

impl ManagedRunner {
    pub fn new(
        commands: Commands,
        run_arguments: Vec<String>,
        perf: PerfLocation,
        files: WatchedFiles,
        oom: OomSetup,
        startup: Startup,
        registrar: Registrar,
    ) -> Self {
        let (sender, status_lines) = mpsc::channel(STATUS_LINE_BACKLOG);
        let stdout_pump = StdoutPump::start(watch_stdout(move |line| _ = sender.try_send(line)))
            .inspect_err(|cause| warn!("cannot follow the runner's stdout: {cause}; going by its files and processes"));
        Self {
            gate: Gate::new(perf.path.clone()),
            launcher: Rc::new(Launcher {
                commands,
                run_arguments,
                perf,
                files,
                oom,
                stdout_pump: stdout_pump.ok().map(Rc::new),
            }),
            startup: Rc::new(startup),
            registrar: Rc::new(registrar),
            status_lines,
            pending_lines: Vec::new(),
            task: None,
            listener: None,
            watcher: AsyncWatcher::default(),
            gate_guard: None,
        }
    }

    fn listener_process(&self) -> Option<Process> {
        self.watcher.runners().first()?.listener
    }

    fn start(&self, task: managed::Task) -> Task<TaskEnd> {
        let (launcher, startup, registrar) = (self.launcher.clone(), self.startup.clone(), self.registrar.clone());
        let (listener, gate) = (self.listener_process(), self.gate());
        if matches!(task, managed::Task::Freeze { .. }) {
            listener.inspect(|listener| listener.signal(SIGSTOP));
        }
        Box::pin(async move {
            TaskEnd::Event(match task {
                managed::Task::Prepare => {
                    Event::Prepared(tokio::join!(startup.prepare(), launcher.oom.await_relay()).0)
                }
                managed::Task::Register => {
                    let registered = registrar.register().await;
                    if registered.is_ok() {
                        startup.registered().await;
                    }
                    Event::Registered(registered)
                }
                managed::Task::Launch(id) => {
                    match launcher.launch(id, registrar.identity().unwrap_or_default()).await {
                        Ok((child, pod_watcher)) => return TaskEnd::Launched(child, Box::new(pod_watcher)),
                        Err(cause) => {
                            error!("cannot start {}: {cause}", launcher.commands.home.listener().display());
                            Event::Launched(Err(if is_shortage(&cause) {
                                ExitCause::NoResources
                            } else {
                                ExitCause::NotStarted
                            }))
                        }
                    }
                }
                managed::Task::Freeze { gated } => {
                    // A timeout is harmless: a thread that has not stopped by then is inside the kernel, and stops
                    // before it returns to user space.
                    let frozen = wait::until(async || listener.is_none_or(Process::frozen));
                    let _ = timeout(SIGNAL_DELIVERY, frozen).await;
                    return TaskEnd::Frozen(if gated { gate.close().await } else { None });
                }
                managed::Task::AwaitUpdate => {
                    let flag = || launcher.commands.home.update_flag();
                    wait::until(async || {
                        let flag = flag();
                        off_loop(move || flag.exists()).await
                    })
                    .await;
                    Event::UpdateFinished
                }
                managed::Task::Deregister => Event::Deregistered(registrar.deregister().await),
            })
        })
    }
}

impl Launcher {
    async fn launch(&self, id: RunnerId, identity: Identity) -> io::Result<(Child, PodWatcher)> {
        let (home, perf, files) = (self.commands.home.clone(), self.perf.clone(), self.files.clone());
        let pod_watcher = off_loop(move || {
            let _ = std::fs::remove_file(home.update_flag());
            PodWatcher::before_launch(id, home, identity, perf, files)
        });
        let mut pod_watcher = pod_watcher.await;
        let command = self.commands.run().await.args(&self.run_arguments).env("RUNNER_PERFLOG", &self.perf.path);
        let mut command = self.oom.rank_steps(command);
        if let Some(stdout_pump) = &self.stdout_pump {
            command = command.stdout(stdout_pump.input()?);
        }
        let listener = self.commands.children.spawn(command).await?;
        pod_watcher.launched(Process::find(listener.pid()));
        Ok((listener, pod_watcher))
    }
}

impl Workload for ManagedRunner {
    type Mode = ManagedMode;

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Start(task) => self.task = Some(self.start(task)),
            Action::CancelTask => self.task = None,
            Action::Thaw => self.listener_process().into_iter().for_each(|listener| listener.signal(SIGCONT)),
            Action::OpenGate => self.gate_guard = None,
        }
    }

    fn signal(&mut self, id: RunnerId, signal: Signal) {
        self.watcher.signal(id, signal);
        self.registrar.expect_removal();
    }

    async fn next(&mut self) -> Option<Event> {
        tokio::select! {
            biased;
            end = wait::or_never(self.task.as_mut()) => {
                self.task = None;
                return Some(match end {
                    TaskEnd::Event(event) => event,
                    TaskEnd::Launched(listener, pod_watcher) => {
                        (self.listener, self.watcher) = (Some(listener), AsyncWatcher::new(*pod_watcher));
                        Event::Launched(Ok(()))
                    }
                    TaskEnd::Frozen(gate_guard) => {
                        self.gate_guard = gate_guard;
                        Event::Frozen
                    }
                });
            }
            status = wait::or_never(self.listener.as_ref().map(Child::exited)) => {
                (self.listener, self.gate_guard) = (None, None);
                return Some(Event::ListenerExited(exit_cause(status)));
            }
            () = self.watcher.exit() => {}
            state = self.startup.docker_change() => return Some(Event::Docker(state)),
            Some(line) = self.status_lines.recv(), if self.pending_lines.len() < STATUS_LINE_BACKLOG => {
                self.pending_lines.push(line)
            }
            () = self.watcher.change() => {}
        }
        None
    }

    async fn take_snapshot(&mut self) -> Event {
        let waiting = std::iter::from_fn(|| self.status_lines.try_recv().ok());
        self.pending_lines.extend(waiting.take(STATUS_LINE_BACKLOG - self.pending_lines.len()));
        self.watcher.refresh(&mut self.pending_lines).await;
        Event::Observed(self.watcher.snapshot.evidence())
    }

    fn watcher(&self) -> &AsyncWatcher {
        &self.watcher
    }

    fn gate(&self) -> Gate {
        self.gate.clone()
    }

    fn registered(&self) -> Option<Identity> {
        self.registrar.identity()
    }

    fn take_down(&self, ending: &Ending) -> (Option<Pending<()>>, Task<()>) {
        let startup = self.startup.clone();
        (Some(self.registrar.put_files_away(&ending.outcome)), Box::pin(async move { startup.take_down().await }))
    }

    fn stdout_pump(&self) -> Option<Rc<StdoutPump>> {
        self.launcher.stdout_pump.clone()
    }
}

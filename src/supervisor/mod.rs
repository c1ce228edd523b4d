//! The loop: turns the world into events and carries out actions. It decides nothing.

mod registrar;
mod runner;

use std::collections::VecDeque;
use std::ffi::c_int;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
pub use registrar::Registrar;
pub use runner::Runner;
use std::pin::Pin;
use tokio::time::{Instant, sleep_until};

use crate::handshake::{Control, StateDir, StopRequest};
use crate::lifecycle::{Action, CLOSING_TIME, Ending, Event, Lifecycle, Policy, Request, Task};
use crate::process::Signals;
use crate::report::{Reporter, log, narrate_signal};
use crate::settings::Startup;
use crate::{prepare, wait};

/// For hooks to leave and for a slow reader to take the last output.
const CLOSING_PATIENCE: Duration = Duration::from_secs(2);

/// Ends with its event, or with None for "look now, as the Listener is frozen".
type RunningTask = Pin<Box<dyn Future<Output = Option<Event>>>>;

pub struct Supervisor {
    pub signals: Signals,
    pub state_dir: Option<StateDir>,
    pub control: Control,
    pub startup: Startup,
    pub registrar: Rc<Registrar>,
    pub runner: Runner,
    pub reporter: Reporter,
}

impl Supervisor {
    pub async fn run(mut self, policy: Policy) -> u8 {
        let start = Instant::now();
        let mut lifecycle = Lifecycle::new(policy);
        let mut task: Option<RunningTask> = None;
        let mut events = VecDeque::from([Event::Tick]);
        let ending = 'life: loop {
            while let Some(event) = events.pop_front() {
                let now = start.elapsed();
                self.reporter.set_runner(self.registrar.identity());
                self.reporter.set_job(self.runner.job());
                for action in lifecycle.step(event, now) {
                    match action {
                        Action::Start(new) => task = Some(self.start(new)),
                        Action::CancelTask => task = None,
                        Action::Launch => events.extend(self.runner.launch()),
                        Action::Look => events.push_back(Event::Observed(self.runner.look())),
                        Action::Signal(signal) => {
                            narrate_signal(signal);
                            self.runner.signal(signal);
                        }
                        Action::Report(report) => self.reporter.report(&report, now),
                        Action::Release(ending) => break 'life ending,
                    }
                }
            }
            self.publish(&lifecycle);
            events = self.next_events(&mut task, lifecycle.wake_at().map(|time| start + time)).await.into();
        };
        self.registrar.put_files_away(&ending.fate);
        self.publish(&lifecycle);
        let last_moment = lifecycle.deadlines().map(|deadlines| start + deadlines.end + CLOSING_TIME);
        self.release(&ending, last_moment).await;
        ending.reason.exit_code()
    }

    async fn next_events(&mut self, task: &mut Option<RunningTask>, wake_at: Option<Instant>) -> Vec<Event> {
        let request = tokio::select! {
            biased;
            signal = self.signals.next() => request_of_signal(signal),
            StopRequest { within } = self.control.next() => Some(within.map_or(Request::PreStop, |within| Request::MachineEnds { within })),
            event = wait::or_never(task.as_mut()) => {
                *task = None;
                return vec![event.unwrap_or_else(|| Event::Frozen(self.runner.look()))];
            }
            () = wait::or_never(wake_at.map(sleep_until)) => return vec![Event::Tick],
            events = self.runner.next() => return events,
        };
        request
            .map_or_else(Vec::new, |request| vec![Event::Observed(self.runner.look()), Event::StopRequested(request)])
    }

    fn start(&mut self, task: Task) -> RunningTask {
        let registrar = self.registrar.clone();
        match task {
            Task::Prepare => {
                let startup = self.startup.clone();
                Box::pin(async move { Some(Event::Prepared(prepare::run(&startup).await)) })
            }
            Task::Register => Box::pin(async move { Some(Event::Registered(registrar.register().await)) }),
            Task::Freeze => Box::pin(self.runner.freeze().map(|()| None)),
            Task::AwaitUpdate => Box::pin(self.runner.update_finished().map(|()| Some(Event::UpdateFinished))),
            Task::Deregister => Box::pin(async move { Some(Event::Deregistered(registrar.deregister().await)) }),
        }
    }

    fn publish(&mut self, lifecycle: &Lifecycle) {
        if let Some(state_dir) = &self.state_dir {
            self.reporter.publish(state_dir, lifecycle.phase(), lifecycle.deadlines());
        }
    }

    async fn release(mut self, ending: &Ending, last_moment: Option<Instant>) {
        self.state_dir.iter_mut().for_each(StateDir::release);
        self.reporter.ended(ending);
        let patience = Instant::now() + CLOSING_PATIENCE;
        let closed = async {
            wait::until(|| log::drained() && self.runner.output_drained()).await;
        };
        let both = futures_util::future::join(closed, self.control.close());
        let _ = tokio::time::timeout_at(last_moment.map_or(patience, |last| last.min(patience)), both).await;
    }
}

/// The Listener has no use for any other signal, and most would kill it.
fn request_of_signal(signal: c_int) -> Option<Request> {
    match signal {
        libc::SIGTERM => Some(Request::Terminate),
        libc::SIGINT => Some(Request::Interrupt),
        libc::SIGQUIT => Some(Request::Abort),
        _ => {
            tracing::debug!("ignoring signal {signal}");
            None
        }
    }
}

//! The loop: turns the world into events and carries out actions. It decides nothing.

mod launch;
mod managed;
mod registrar;
mod wrapped;

use std::collections::VecDeque;
use std::ffi::c_int;
use std::pin::Pin;
use std::time::Duration;

pub use managed::Managed;
pub use registrar::Registrar;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout_at};
pub use wrapped::Wrapped;

use crate::handshake::{Control, StateDir, StopRequest};
use crate::lifecycle::{Action, CLOSING_TIME, Ending, Event, Evidence, Lifecycle, Request, Signal, Task};
use crate::notice::Notices;
use crate::process::Signals;
use crate::report::{Reporter, log, narrate_signal};
use crate::runner::{Identity, Sighting};
use crate::wait;

/// For the last event hooks, and again for what we started beside the runner. dockerd gives its containers 10 s.
const FINISH_PATIENCE: Duration = Duration::from_secs(15);
/// For hooks to leave and for a slow reader to take the last output.
const CLOSING_PATIENCE: Duration = Duration::from_secs(2);

/// Ends with its event, or with None for "look now, as the Listener is frozen".
type RunningTask = Pin<Box<dyn Future<Output = Option<Event>>>>;

/// The processes below the supervisor: a runner that it manages, or a command that it wraps.
pub trait Workload {
    /// Returns an event only if nothing could be started.
    fn launch(&mut self) -> Option<Event>;
    fn start(&mut self, task: Task) -> RunningTask;
    fn signal(&mut self, signal: Signal);
    /// One that is no stop request.
    fn stray_signal(&self, signal: c_int);
    fn look(&mut self) -> Evidence;
    /// Waits until something may have changed. Safe to cancel.
    async fn next(&mut self) -> Vec<Event>;
    fn runner(&self) -> Option<Identity>;
    fn sighting(&self) -> Option<Sighting>;
    /// Just before the release. May be cut short at its first wait.
    async fn finish(&mut self, _ending: &Ending) {}
    fn output_drained(&self) -> bool {
        true
    }
}

pub struct Supervisor<W> {
    pub signals: Signals,
    pub state_dir: Option<StateDir>,
    pub control: Control,
    pub notices: Option<Notices>,
    pub workload: W,
    pub reporter: Reporter,
}

impl<W: Workload> Supervisor<W> {
    pub async fn run(mut self, mut lifecycle: Lifecycle) -> u8 {
        let start = Instant::now();
        let mut task: Option<RunningTask> = None;
        let (sender, mut notices) = mpsc::channel(1);
        self.notices.take().map(|source| tokio::task::spawn_local(source.watch(sender)));
        let mut events = VecDeque::from([Event::Tick]);
        let ending = 'life: loop {
            while let Some(event) = events.pop_front() {
                let now = start.elapsed();
                self.reporter.see(self.workload.runner(), self.workload.sighting());
                for action in lifecycle.step(event, now) {
                    match action {
                        Action::Start(new) => task = Some(self.workload.start(new)),
                        Action::CancelTask => task = None,
                        Action::Launch => events.extend(self.workload.launch()),
                        Action::Look => events.push_back(Event::Observed(self.workload.look())),
                        Action::Signal(signal) => {
                            narrate_signal(signal);
                            self.workload.signal(signal);
                        }
                        Action::Report(report) => self.reporter.report(&report, now),
                        Action::Release(ending) => break 'life ending,
                    }
                }
            }
            self.publish(&lifecycle);
            events =
                self.next_events(&mut task, &mut notices, lifecycle.wake_at().map(|time| start + time)).await.into();
        };
        let within = |patience, last_moment: Duration| {
            let own = Instant::now() + patience;
            lifecycle.deadlines().map_or(own, |deadlines| own.min(start + deadlines.end + last_moment))
        };
        self.publish(&lifecycle);
        // Hooks and probes are still answered meanwhile.
        let finishing = async {
            let _ = timeout_at(within(FINISH_PATIENCE, Duration::ZERO), self.reporter.wind_down(&ending)).await;
            let _ = timeout_at(within(FINISH_PATIENCE, Duration::ZERO), self.workload.finish(&ending)).await;
        };
        tokio::select! {
            biased;
            () = finishing => {}
            () = async { loop { self.control.next().await; } } => {}
        }
        self.state_dir.iter_mut().for_each(StateDir::release);
        self.reporter.released(&ending);
        let flushed = wait::until(|| log::drained() && self.workload.output_drained());
        let closed = async { tokio::join!(flushed, self.control.close()) };
        // The other half is for `main`'s own wait for the log.
        let _ = timeout_at(within(CLOSING_PATIENCE, CLOSING_TIME / 2), closed).await;
        ending.reason.exit_code()
    }

    async fn next_events(
        &mut self,
        task: &mut Option<RunningTask>,
        notices: &mut mpsc::Receiver<Request>,
        wake_at: Option<Instant>,
    ) -> Vec<Event> {
        let request = tokio::select! {
            biased;
            signal = self.signals.next() => match signal {
                libc::SIGTERM => Request::Terminate,
                libc::SIGINT => Request::Interrupt,
                libc::SIGQUIT => Request::Abort,
                stray => {
                    self.workload.stray_signal(stray);
                    return Vec::new();
                }
            },
            StopRequest { within } = self.control.next() => within.map_or(Request::PreStop, |within| Request::MachineEnds { within }),
            Some(request) = notices.recv() => request,
            event = wait::or_never(task.as_mut()) => {
                *task = None;
                return vec![event.unwrap_or_else(|| Event::Frozen(self.workload.look()))];
            }
            () = wait::or_never(wake_at.map(sleep_until)) => return vec![Event::Tick],
            events = self.workload.next() => return events,
        };
        vec![Event::Observed(self.workload.look()), Event::StopRequested(request)]
    }

    fn publish(&mut self, lifecycle: &Lifecycle) {
        if let Some(json) = self.reporter.publish(self.state_dir.as_ref(), lifecycle.phase(), lifecycle.deadlines()) {
            self.control.set_status(json);
        }
    }
}

//! The loop: turns the world into events and carries out actions. It decides nothing.

mod launch;
mod managed;
mod registrar;
mod requests;
mod wrapped;

use std::collections::VecDeque;
use std::ffi::c_int;
use std::pin::{Pin, pin};
use std::time::Duration;

pub use managed::Managed;
pub use registrar::Registrar;
use requests::Incoming;
pub use requests::Requests;
use tokio::time::{Instant, sleep_until, timeout_at};
pub use wrapped::Wrapped;

use crate::handshake::StateDir;
use crate::lifecycle::{Action, CLOSING_TIME, Ending, Event, Evidence, Lifecycle, Signal, Task};
use crate::outlets::{Annotator, StopFile};
use crate::report::{Reporter, log, narrate_signal};
use crate::runner::{Identity, RunningJob, Sighting};
use crate::wait;

/// For the last event hooks, and again for what we started beside the runner. dockerd gives its containers 10 s.
const FINISH_PATIENCE: Duration = Duration::from_secs(15);
/// For hooks to leave and for a slow reader to take the last output.
const CLOSING_PATIENCE: Duration = Duration::from_secs(2);
/// For the kubelet's SIGTERM after its hook. None comes after a `prestop` that a person has typed.
const SIGTERM_PATIENCE: Duration = Duration::from_secs(2);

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
    fn job(&self) -> Option<RunningJob>;
    /// Just before the release. May be cut short at its first wait.
    async fn finish(&mut self, _ending: &Ending) {}
    fn output_drained(&self) -> bool {
        true
    }
}

pub struct Supervisor<W> {
    pub requests: Requests,
    pub state_dir: Option<StateDir>,
    pub workload: W,
    pub reporter: Reporter,
}

impl<W: Workload> Supervisor<W> {
    pub async fn run(mut self, mut lifecycle: Lifecycle) -> u8 {
        let start = Instant::now();
        let mut task: Option<RunningTask> = None;
        let (mut annotator, mut stop_file) = (Annotator::default(), StopFile::default());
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
                        Action::ReadPod => self.requests.read_pod(),
                        Action::Annotate(way) => {
                            if let Some((job, text)) = self.workload.job().zip(self.reporter.annotation()) {
                                annotator.annotate(way, &job, text);
                            }
                        }
                        Action::Signal(signal) => {
                            narrate_signal(signal);
                            self.workload.signal(signal);
                            annotator.signalled(signal);
                        }
                        Action::Report(report) => self.reporter.report(&report, now),
                        Action::Release(ending) => break 'life ending,
                    }
                }
            }
            annotator.retry(self.workload.job());
            stop_file.set(self.workload.job().zip(self.reporter.stop_file()));
            self.publish(&lifecycle);
            events = self.next_events(&mut task, lifecycle.wake_at().map(|time| start + time)).await.into();
        };
        self.publish(&lifecycle);
        let mut closing = Closing { lifecycle, start };
        closing.finish(&mut self.requests, self.reporter.wind_down(&ending)).await;
        closing.finish(&mut self.requests, self.workload.finish(&ending)).await;
        self.state_dir.iter_mut().for_each(StateDir::release);
        self.reporter.released(&ending);
        let flushed = wait::until(|| log::drained() && self.workload.output_drained());
        let closed = async { tokio::join!(flushed, self.requests.control.close()) };
        // The other half is for `main`'s own wait for the log.
        let _ = timeout_at(closing.limit(Instant::now() + CLOSING_PATIENCE, CLOSING_TIME / 2), closed).await;
        closing.await_sigterm(&mut self.requests).await;
        ending.reason.exit_code()
    }

    async fn next_events(&mut self, task: &mut Option<RunningTask>, wake_at: Option<Instant>) -> Vec<Event> {
        tokio::select! {
            biased;
            incoming = self.requests.next() => match incoming {
                Incoming::Events(events) => [Event::Observed(self.workload.look())].into_iter().chain(events).collect(),
                Incoming::Stray(signal) => {
                    self.workload.stray_signal(signal);
                    Vec::new()
                }
            },
            event = wait::or_never(task.as_mut()) => {
                *task = None;
                vec![event.unwrap_or_else(|| Event::Frozen(self.workload.look()))]
            }
            () = wait::or_never(wake_at.map(sleep_until)) => vec![Event::Tick],
            events = self.workload.next() => events,
        }
    }

    fn publish(&mut self, lifecycle: &Lifecycle) {
        if let Some(json) = self.reporter.publish(self.state_dir.as_ref(), lifecycle.phase()) {
            self.requests.control.set_status(json);
        }
    }
}

/// The time after the lifecycle's end, in which its deadline still holds, and can still move.
struct Closing {
    lifecycle: Lifecycle,
    start: Instant,
}

impl Closing {
    fn limit(&self, own: Instant, past_the_end: Duration) -> Instant {
        self.lifecycle.deadlines().map_or(own, |deadlines| own.min(self.start + deadlines.end + past_the_end))
    }

    /// Waits for `work` within its bounds. Hooks and probes are still answered meanwhile.
    async fn finish(&mut self, requests: &mut Requests, work: impl Future<Output = ()>) {
        let (mut work, own_limit) = (pin!(work), Instant::now() + FINISH_PATIENCE);
        loop {
            tokio::select! {
                biased;
                () = &mut work => return,
                () = sleep_until(self.limit(own_limit, Duration::ZERO)) => return,
                incoming = requests.next() => self.record(incoming),
            }
        }
    }

    /// The kubelet stops a container the moment that its hook returns, and containerd can fail that call for
    /// one that is exiting just then. The kubelet then keeps native sidecars until the grace period ends.
    async fn await_sigterm(&mut self, requests: &mut Requests) {
        let own_limit = Instant::now() + SIGTERM_PATIENCE;
        loop {
            tokio::select! {
                biased;
                () = sleep_until(self.limit(own_limit, Duration::ZERO)) => return,
                incoming = requests.next() => self.record(incoming),
                // Last, so that a hook whose request is still queued is counted first.
                () = async {}, if !self.lifecycle.expects_sigterm() => return,
            }
        }
    }

    fn record(&mut self, incoming: Incoming) {
        if let Incoming::Events(events) = incoming {
            events.into_iter().for_each(|event| drop(self.lifecycle.step(event, self.start.elapsed())));
        }
    }
}

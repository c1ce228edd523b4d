//! The supervisor's event loop. It turns signals, requests, timers and snapshots of the runners into events for the
//! lifecycle state machine, and carries out the actions that come back. All decisions are the state machine's.

use std::collections::VecDeque;
use std::rc::Rc;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::notifier::Notifier;
use super::report::{Reporter, log, narrate_signal};
use super::requests::{Incoming, Requests};
use super::stop_signal;
use super::watchdog::Watchdog;
use super::witness::Witnesses;
use super::workload::{OwnEvent, Task, Workload};
use crate::lifecycle::{Action, Ending, Event, Lifecycle, Phase, RunnerAction, RunnerId, TeardownStep, Time};
use crate::os::blind_spot::BlindSpot;
use crate::os::{Pending, StdoutPump, off_loop, wait};
use crate::runner::GateGuard;
use crate::state_dir::{StateDir, Upkeep};

/// The components that the event loop drives. `W` is the workload of managed mode or of wrap mode.
pub struct Supervisor<W> {
    pub requests: Requests,
    pub state_dir: Option<StateDir>,
    pub workload: W,
    pub reporter: Reporter,
    pub notifier: Notifier,
    pub witnesses: Rc<Witnesses>,
    /// The blind spots that last until the exit. Those that can clear are tracked by the component that finds them.
    pub blind_spots: Vec<BlindSpot>,
}

/// The state of the running event loop.
struct Loop<W: Workload> {
    parts: Supervisor<W>,
    lifecycle: Lifecycle<W::Mode>,
    start: Instant,
    events: VecDeque<Event<OwnEvent<W>>>,
    watchdog: Watchdog,
    teardown_steps: JoinSet<TeardownStep>,
    /// The task that closes the gate for `Action::HoldMessages`. The gate is the lease on the perf file that keeps a
    /// Listener from acquiring a job. The lease is the task's result, so it lasts until this set is replaced.
    message_hold: JoinSet<Option<GateGuard>>,
    /// The deleting or saving of the registration files, which `TeardownStep::Services` starts and
    /// `TeardownStep::LastWrites` waits for.
    registration_files: Option<Pending<()>>,
    state_dir_lost: Option<BlindSpot>,
    /// Whether the check that a stop signal can reach the supervisor has been started, or is not needed because the
    /// supervisor is PID 1. The check runs once, when a runner is in service: whatever started the supervisor has
    /// settled by then.
    stop_signal_examined: bool,
    stop_signal_obstacle: Option<Pending<Option<BlindSpot>>>,
}

impl<W: Workload> Supervisor<W> {
    /// Runs the event loop until the lifecycle asks to exit, and returns the exit code.
    pub async fn run(self, lifecycle: Lifecycle<W::Mode>) -> u8 {
        let start = Instant::now();
        let mut running = Loop {
            parts: self,
            lifecycle,
            start,
            events: VecDeque::from([Event::Tick]),
            watchdog: Watchdog::new(start.into_std()),
            teardown_steps: JoinSet::new(),
            message_hold: JoinSet::new(),
            registration_files: None,
            state_dir_lost: None,
            stop_signal_examined: std::process::id() == 1,
            stop_signal_obstacle: None,
        };
        loop {
            while let Some(event) = running.events.pop_front() {
                if let Some(code) = running.step(event).await {
                    // Skip the destructors: closing an inotify instance, or a file on a stalled disk, would delay the
                    // exit.
                    std::mem::forget(running);
                    return code;
                }
            }
            running.publish();
            running.examine_stop_signal();
            running.await_events().await;
        }
    }
}

impl<W: Workload> Loop<W> {
    /// Gives one event to the lifecycle and carries out the resulting actions. Returns the exit code if one of them is
    /// to exit.
    async fn step(&mut self, event: Event<OwnEvent<W>>) -> Option<u8> {
        let Supervisor { requests, workload, reporter, notifier, witnesses, blind_spots, .. } = &mut self.parts;
        // The clock is read afterwards, so that what the witnesses have seen by now dates from before `now`.
        witnesses.observe(workload.watcher().runners());
        let now = self.start.elapsed();
        notifier.before_event(&event, workload.watcher().runners());
        notifier.emit(reporter.observe(workload.registered(), workload.watcher().runners()));
        let lost = [&self.state_dir_lost, &requests.notices_lost].into_iter().flatten();
        reporter.set_blind_spots(blind_spots.iter().chain(lost).chain(&workload.watcher().blind_spots));
        let actions = self.lifecycle.step(event, now);
        self.watchdog.set(self.lifecycle.watchdog_deadline(now));
        for action in actions {
            let Supervisor { requests, workload, reporter, notifier, .. } = &mut self.parts;
            match action {
                Action::TakeSnapshot => self.events.push_back(Event::Own(workload.take_snapshot().await)),
                Action::HoldMessages(wanted) => {
                    self.message_hold = JoinSet::new();
                    if wanted {
                        self.message_hold.spawn_local(workload.gate().close());
                    }
                }
                Action::ReadPod => requests.read_pod(),
                Action::Report(report) => notifier.emit(reporter.report(None, &report, now)),
                Action::Runner(id, action) => self.act_on_runner(id, action, now).await,
                Action::Own(action) => workload.carry_out(action),
                Action::TearDown(step, ending) => self.tear_down(step, &ending),
                Action::Exit(code) => return Some(code),
            }
        }
        None
    }

    async fn act_on_runner(&mut self, id: RunnerId, action: RunnerAction, now: Time) {
        let Supervisor { workload, reporter, notifier, witnesses, .. } = &mut self.parts;
        match action {
            RunnerAction::Annotate(way) => {
                if let Some((runner, notice)) = workload.watcher().runner(id).zip(reporter.annotation(id)) {
                    notifier.annotate(runner, way, notice).await;
                }
            }
            RunnerAction::AskWitnesses { since } => {
                if let Some(runner) = workload.watcher().runner(id) {
                    notifier
                        .await_witnesses(id, witnesses.clone().ask(runner.clone(), (self.start + since).into_std()));
                }
            }
            RunnerAction::Signal(signal) => {
                narrate_signal(signal);
                notifier.before_signal(id, signal).await;
                workload.signal(id, signal);
            }
            RunnerAction::Report(report) => notifier.emit(reporter.report(Some(id), &report, now)),
        }
    }

    fn tear_down(&mut self, step: TeardownStep, ending: &Ending) {
        self.publish();
        let Supervisor { requests, state_dir, workload, reporter, notifier, .. } = &mut self.parts;
        let work: Task<()> = match step {
            TeardownStep::LastEvents => {
                notifier.emit(reporter.close(ending));
                Box::pin(notifier.finish())
            }
            TeardownStep::Services => {
                let (files, rest) = workload.take_down(ending);
                self.registration_files = files;
                rest
            }
            TeardownStep::LastWrites => {
                let (reports, files) = (reporter.last_writes(), wait::if_any(self.registration_files.take()));
                Box::pin(async { _ = tokio::join!(reports, files) })
            }
            // This step needs no task. It ends with `Incoming::ClientsLeft`, which the control socket sends once its
            // clients have left, and after any request that they made.
            TeardownStep::Release => {
                state_dir.iter().for_each(StateDir::release);
                reporter.released(ending);
                return requests.control.close();
            }
            TeardownStep::Output => {
                let stdout_pump = workload.stdout_pump();
                Box::pin(wait::until(async move || {
                    log::drained() && stdout_pump.as_deref().is_none_or(StdoutPump::drained)
                }))
            }
        };
        self.teardown_steps.spawn_local(async move {
            work.await;
            step
        });
    }

    fn publish(&mut self) {
        let Supervisor { requests, workload, reporter, notifier, .. } = &mut self.parts;
        let phase = self.lifecycle.phase();
        notifier.update(phase, workload.watcher().runners(), reporter.stop_file());
        if let Some(json) = reporter.publish(phase) {
            requests.control.set_status(json);
        }
    }

    fn examine_stop_signal(&mut self) {
        let in_service = matches!(self.lifecycle.phase(), Phase::Idle | Phase::Busy | Phase::Disconnected)
            && !self.parts.workload.watcher().runners().is_empty();
        if in_service && !std::mem::replace(&mut self.stop_signal_examined, true) {
            self.stop_signal_obstacle = Some(off_loop(stop_signal::obstacle));
        }
    }

    /// Waits for the next thing to happen, and queues its event. Where the lifecycle needs fresh evidence to handle the
    /// event, a new snapshot of the runners is queued first.
    async fn await_events(&mut self) {
        let Supervisor { requests, state_dir, workload, reporter, notifier, blind_spots, .. } = &mut self.parts;
        let wake_at = self.lifecycle.wake_at().map(|time| self.start + time);
        let watching = self.lifecycle.phase() != Phase::Stopped;
        let (snapshot_first, event) = tokio::select! {
            biased;
            incoming = requests.next(self.start.into_std()) => match incoming {
                Incoming::Stop(received) => (watching, Some(Event::StopRequested(received))),
                Incoming::NoticeWithdrawn => (false, Some(Event::NoticeWithdrawn)),
                Incoming::OtherSignal(signal) => (false, Some(Event::OtherSignal(signal))),
                Incoming::PodRead(answer) => (watching, Some(Event::PodRead(answer))),
                Incoming::ClientsLeft => (false, Some(Event::TornDown(TeardownStep::Release))),
                Incoming::NoticeHealth { warning } => (false, Some(Event::NoticesSilent { warning })),
                Incoming::PodDeleted(reading) => (watching, Some(Event::PodDeleted(reading))),
                Incoming::PodEvicted(eviction) => (watching, Some(Event::PodEvicted(eviction))),
            },
            Some(Ok(step)) = self.teardown_steps.join_next() => (false, Some(Event::TornDown(step))),
            () = wait::or_never(wake_at.map(sleep_until)) => (false, Some(Event::Tick)),
            (id, event) = notifier.job_event() => (watching, Some(Event::Job(id, event))),
            event = workload.next(), if watching => (true, event.map(Event::Own)),
            Upkeep { socket, lost } = wait::or_never(state_dir.as_mut().map(StateDir::upkeep)) => {
                socket.into_iter().for_each(|socket| requests.control.listen_on(socket));
                reporter.write_status_again();
                self.state_dir_lost = lost;
                (false, Some(Event::Tick))
            }
            obstacle = wait::or_never(self.stop_signal_obstacle.as_mut()) => {
                self.stop_signal_obstacle = None;
                blind_spots.extend(obstacle);
                (false, Some(Event::Tick))
            }
            () = self.watchdog.stop_signal_arrived() => (false, Some(Event::Tick)),
        };
        if snapshot_first {
            self.events.push_back(Event::Own(workload.take_snapshot().await));
        }
        self.events.extend(event);
    }
}

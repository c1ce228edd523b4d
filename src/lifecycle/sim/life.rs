//! The event loop between a lifecycle and the simulated world. The loop also plays the kubelet and any other source of
//! stop requests.

use std::fmt::Debug;
use std::time::Duration;

use super::plan::*;
use super::world::{EventQueue, HORIZON, Harm, Wakeup, World};
use crate::lifecycle::*;

pub type OwnEvent<D> = <<D as Driver>::Mode as Mode>::Event;
pub type OwnAction<D> = <<D as Driver>::Mode as Mode>::Action;
/// When the running task ends, and with which event. None means that there is no task, or that the task never ends.
pub type RunningTask<D> = Option<(Time, OwnEvent<D>)>;

/// Connects one mode to the simulated world, as the supervisor's `Workload` connects a mode to real processes.
pub trait Driver: Sized {
    type Mode: Mode<Action: Clone + Debug + PartialEq>;

    fn snapshot(&mut self, world: &World) -> OwnEvent<Self>;
    fn event_for(wakeup: Wakeup) -> Option<OwnEvent<Self>>;
    fn carry_out(&mut self, action: OwnAction<Self>, world: &mut World, task: &mut RunningTask<Self>);
    fn task_ends(event: &OwnEvent<Self>, world: &mut World);
}

enum Input {
    Request(Request),
    ApiAnswers(Result<(), String>),
    RelayTells,
    WitnessesAnswer(RunnerId),
    TornDown(TeardownStep),
}

/// One simulated run of the supervisor, with a record of every action.
pub struct Life<D: Driver> {
    pub world: World,
    pub lifecycle: Lifecycle<D::Mode>,
    driver: D,
    task: RunningTask<D>,
    inputs: EventQueue<Input>,
    hook_waits: bool,
    /// The earliest time at which SIGKILL follows any stop request, calculated independently of the lifecycle.
    pub last_deadline: Time,
    pub actions: Vec<(Time, Action<OwnAction<D>>)>,
    /// How the runner's life ended. Both this and `exit_code` are None if the supervisor never exits, or is killed.
    pub ending: Option<Ending>,
    pub exit_code: Option<u8>,
}

impl<D: Driver> Life<D> {
    pub fn play(world: World, mode: D::Mode, driver: D) -> Self {
        let (mut inputs, kubelet) = (EventQueue::new(), world.plan.kubelet);
        world.plan.requests.iter().for_each(|&(at, request)| inputs.add(at, Input::Request(request)));
        if let Some(kubelet) = kubelet {
            if let Some(delay) = world.plan.relay.filter(|_| kubelet.is_deletion) {
                inputs.add(kubelet.at + delay, Input::RelayTells);
            }
            if kubelet.has_hook {
                inputs.add(kubelet.at, Input::Request(Request::KubeletHook { age: millis(10) }));
            }
            inputs.add(kubelet.sigterm_at(), Input::Request(Request::Terminate));
        }
        let mut life = Self {
            lifecycle: Lifecycle::new(mode, world.plan.policy),
            world,
            driver,
            task: None,
            inputs,
            hook_waits: false,
            last_deadline: HORIZON,
            actions: Vec::new(),
            ending: None,
            exit_code: None,
        };
        life.send(Event::Tick);
        while life.exit_code.is_none() && life.turn(kubelet.map_or(HORIZON, Kubelet::sigkill_at)) {}
        life.ending.take_if(|_| life.exit_code.is_none());
        life
    }

    pub fn times(&self, wanted: &Action<OwnAction<D>>) -> Vec<Time> {
        self.actions.iter().filter(|(_, action)| action == wanted).map(|(at, _)| *at).collect()
    }

    pub fn signals(&self) -> Vec<(Time, Signal)> {
        let signal = |(at, action): &(Time, _)| match action {
            Action::Runner(_, RunnerAction::Signal(signal)) => Some((*at, *signal)),
            _ => None,
        };
        self.actions.iter().filter_map(signal).collect()
    }

    pub fn sent(&self, wanted: Signal) -> Vec<Time> {
        self.signals().into_iter().filter(|&(_, signal)| signal == wanted).map(|(at, _)| at).collect()
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.actions.iter().filter_map(|(_, action)| match action {
            Action::Report(report) | Action::Runner(_, RunnerAction::Report(report)) => Some(report),
            _ => None,
        })
    }

    /// Lists all actions except `Action::TakeSnapshot`, for the message of a failed assertion.
    pub fn history(&self) -> String {
        let shown = self.actions.iter().filter(|(_, action)| *action != Action::TakeSnapshot);
        shown.map(|(at, action)| format!("\n{at:?} {action:?}")).collect()
    }

    /// Handles the next event, and moves the clock forward if need be. Returns false once the clock reaches `horizon`.
    fn turn(&mut self, horizon: Time) -> bool {
        if let Some(wakeup) = self.world.wakeups.pop_front() {
            self.snapshot_and_send(D::event_for(wakeup).map(Event::Own));
            return true;
        }
        let wake = self.lifecycle.wake_at().unwrap_or(HORIZON);
        assert!(wake > self.world.now, "the lifecycle would spin: {}", self.history());
        let task_end = self.task.as_ref().map_or(HORIZON, |(at, _)| *at);
        let now = wake.min(task_end).min(self.inputs.next_at()).min(self.world.queue.next_at());
        self.world.now = now;
        if now >= horizon {
            return false;
        } else if now == wake {
            self.send(Event::Tick);
        } else if let Some(input) = self.inputs.pop_due(now) {
            self.take(input);
        } else if let Some(event) = self.world.queue.pop_due(now) {
            self.world.apply(event);
        } else if let Some((_, event)) = self.task.take() {
            D::task_ends(&event, &mut self.world);
            self.snapshot_and_send(Some(Event::Own(event)));
        }
        true
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Request(request) => {
                self.note_deadlines(request);
                self.hook_waits |= matches!(request, Request::KubeletHook { .. });
                self.snapshot_and_send(Some(Event::StopRequested(received_request(
                    request,
                    self.world.now,
                    self.hook_waits,
                ))));
            }
            Input::ApiAnswers(result) => self.snapshot_and_send(Some(Event::PodRead(result.map(|()| self.pod())))),
            Input::RelayTells => self.snapshot_and_send(Some(Event::PodDeleted(self.pod()))),
            Input::WitnessesAnswer(id) => self.snapshot_and_send(Some(Event::Job(id, JobEvent::Witnessed(Vec::new())))),
            Input::TornDown(step) => self.send(Event::TornDown(step)),
        }
    }

    fn snapshot_and_send(&mut self, event: Option<Event<OwnEvent<D>>>) {
        let observed = Event::Own(self.driver.snapshot(&self.world));
        [observed].into_iter().chain(event).for_each(|event| self.send(event));
    }

    fn send(&mut self, event: Event<OwnEvent<D>>) {
        if self.exit_code.is_some() {
            return;
        }
        let actions = self.lifecycle.step(event, self.world.now);
        let out_of_time = actions.contains(&Action::Report(Report::OutOfTime));
        for action in &actions {
            assert!(self.exit_code.is_none(), "{action:?} after the exit");
            self.actions.push((self.world.now, action.clone()));
            self.carry_out(action.clone(), out_of_time);
        }
        if actions.contains(&Action::TakeSnapshot) {
            self.snapshot_and_send(None);
        }
    }

    fn carry_out(&mut self, action: Action<OwnAction<D>>, out_of_time: bool) {
        let world = &mut self.world;
        match action {
            Action::TakeSnapshot | Action::Report(_) | Action::Runner(_, RunnerAction::Report(_)) => {}
            Action::HoldMessages(wanted) => world.hold_messages(wanted),
            Action::ReadPod => {
                self.inputs.cancel(|input| matches!(input, Input::ApiAnswers(_)));
                if let Some((delay, result)) = world.plan.api.clone() {
                    self.inputs.add(world.now + delay, Input::ApiAnswers(result));
                }
            }
            Action::Runner(id, RunnerAction::AskWitnesses { .. }) => {
                self.inputs.add(world.now, Input::WitnessesAnswer(id))
            }
            Action::Runner(RunnerId(id), RunnerAction::Annotate(way)) => world.annotate(id as usize, way),
            Action::Runner(RunnerId(id), RunnerAction::Signal(signal)) => {
                world.signal_runner(id as usize, signal, out_of_time)
            }
            Action::Own(action) => self.driver.carry_out(action, world, &mut self.task),
            Action::TearDown(step, ending) => {
                let takes = world.plan.slow_teardown.iter().find(|(slow, _)| *slow == step).map(|(_, takes)| *takes);
                self.inputs.add(world.now + takes.unwrap_or_default(), Input::TornDown(step));
                self.ending = Some(ending);
                if step == TeardownStep::Release {
                    self.release();
                }
            }
            Action::Exit(code) => self.exit_code = Some(code),
        }
    }

    /// Releases the sidecars. The kubelet's hook returns at the same moment, and the kubelet then sends SIGTERM.
    fn release(&mut self) {
        self.world.sidecars_released = true;
        self.world.harm_if(self.world.job_runs(), Harm::SidecarsReleasedUnderAJob);
        if std::mem::take(&mut self.hook_waits) && self.world.plan.kubelet.is_some() {
            self.inputs.add(self.world.now + millis(10), Input::Request(Request::Terminate));
        }
    }

    fn pod(&self) -> PodReading {
        let (kubelet, now) = (self.world.plan.kubelet.expect("only a plan with a kubelet has a pod"), self.world.now);
        let deletion = Deletion {
            period: kubelet.grace,
            left: (kubelet.at + kubelet.grace).saturating_sub(now),
            cause: Cause::Drained,
        };
        PodReading { period: kubelet.spec, deletion: (kubelet.is_deletion && now >= kubelet.at).then_some(deletion) }
    }

    fn note_deadlines(&mut self, request: Request) {
        let Plan { policy: Policy { limits, .. }, kubelet, relay, .. } = self.world.plan;
        let under_hook = kubelet.is_some_and(|kubelet| kubelet.has_hook);
        let available = |grace: Duration| {
            let share = if under_hook && limits.has_jit_config { grace / 8 } else { grace / 2 };
            grace.saturating_sub(share.clamp(secs(if under_hook { 4 } else { 3 }), secs(15)))
        };
        let job_share = |grace: Duration| available(grace).saturating_sub(limits.cleanup);
        let (timeout, grace_period) = (limits.timing().timeout, limits.timing().grace_period.max(secs(2)));
        let second_interrupt =
            self.reports().any(|report| matches!(report, Report::StopRequested { request: Request::Interrupt, .. }));
        let nothing_set = limits.timeout.is_none() && limits.grace_period == GracePeriod::Unset;
        let of_the_setting = |grace| job_share(grace).min(limits.timeout.unwrap_or(HORIZON));
        let by_the_settings = limits.grace_period.given().map_or(timeout, of_the_setting);
        let (job, last) = match (request, kubelet) {
            (Request::Terminate, Some(Kubelet { has_hook: true, .. })) => (Duration::ZERO, secs(2)),
            // The API may show less than the settings say, and the hook may give more.
            (_, Some(kubelet)) if limits.grace_period == GracePeriod::FromPod || relay.is_some() => {
                (by_the_settings.min(job_share(kubelet.grace.min(kubelet.spec))), HORIZON)
            }
            (Request::KubeletHook { .. } | Request::MachineLeaves, _) => {
                (if nothing_set { HORIZON } else { by_the_settings }, HORIZON)
            }
            (Request::Abort, _) => (Duration::ZERO, grace_period),
            (Request::Interrupt, _) if second_interrupt => (Duration::ZERO, grace_period),
            (Request::Terminate | Request::Interrupt | Request::PreStop | Request::Notice, _) => {
                (timeout, grace_period)
            }
            (Request::MachineEnds { within }, _) if within < secs(6) => (Duration::ZERO, secs(6)),
            (Request::MachineEnds { within }, _) => (job_share(within).max(available(within) / 2), within),
            (Request::LastCall, _) => unreachable!("only the lifecycle concludes this"),
        };
        self.world.job_deadline = self.world.job_deadline.min(self.world.now + job);
        self.last_deadline = self.last_deadline.min(self.world.now + last);
    }
}

//! A runner, a GitHub and a driver in simulated time. The clock jumps to whatever happens next.
//!
//! The world knows the truth that the lifecycle only has evidence of, and checks every action against it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::script::*;
use crate::lifecycle::*;

/// Stories end by then, stopped or not.
const HORIZON: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Queued,
    /// Taken, and no result yet.
    Stranded,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug)]
enum Happening {
    Request(Request),
    ApiAnswers { question: usize, result: Result<(), String> },
    TaskEnds { task: u32, event: Option<Event> },
    Listener { launch: u32, does: Move },
    ListenerDies(ExitCause),
    WorkerNotices(usize),
    WorkerEnds(usize, Option<Outcome>),
    WorkerCrashes,
    WorkerExitSeen,
}

/// What a Listener does only while it is not frozen.
#[derive(Clone, Copy, Debug)]
enum Move {
    Connect,
    Poll,
    StartWorker(usize),
    Skip,
    Report(usize),
    Exit(ExitCause),
}

pub struct World {
    script: Script,
    lifecycle: Lifecycle,
    pub now: Time,
    agenda: BTreeMap<(Time, usize), Happening>,
    entries: usize,
    task: Option<u32>,
    tasks: u32,
    launch: Option<u32>,
    frozen: Option<Vec<Move>>,
    interrupted: bool,
    killed: bool,
    evidence: Evidence,
    /// The job whose message is out, and since when.
    message: Option<(usize, Time)>,
    worker: Option<usize>,
    /// The earliest of the requests' own deadlines, worked out apart from the lifecycle.
    pub job_deadline: Option<Time>,
    pub last_deadline: Option<Time>,
    requested: bool,
    hook_waits: bool,
    pub outcomes: Vec<Outcome>,
    pub actions: Vec<(Time, Action)>,
    pub ending: Option<Ending>,
}

impl World {
    pub fn play(script: Script) -> Self {
        let mut world = Self {
            lifecycle: Lifecycle::managed(script.policy),
            now: Time::ZERO,
            agenda: BTreeMap::new(),
            entries: 0,
            task: None,
            tasks: 0,
            launch: None,
            frozen: None,
            interrupted: false,
            killed: false,
            evidence: Evidence::default(),
            message: None,
            worker: None,
            job_deadline: None,
            last_deadline: None,
            requested: false,
            hook_waits: false,
            outcomes: vec![Outcome::Queued; script.jobs.len()],
            actions: Vec::new(),
            ending: None,
            script: script.clone(),
        };
        script.requests.iter().for_each(|&(at, request)| world.after(at, Happening::Request(request)));
        if let Some(kubelet) = script.kubelet {
            if kubelet.has_hook {
                world.after(kubelet.at, Happening::Request(Request::KubeletHook { age: millis(10) }));
            }
            world.after(kubelet.sigterm_at(), Happening::Request(Request::Terminate));
        }
        let horizon = script.kubelet.map_or(HORIZON, Kubelet::sigkill_at);
        script.listener_exits.iter().for_each(|&(at, cause)| world.after(at, Happening::ListenerDies(cause)));
        script.worker_crashes.iter().for_each(|&at| world.after(at, Happening::WorkerCrashes));
        world.send(Event::Tick);
        while world.ending.is_none() {
            let next = world.agenda.first_key_value().map_or(HORIZON, |((at, _), _)| *at);
            let wake = world.lifecycle.wake_at().unwrap_or(HORIZON);
            assert!(wake > world.now, "the lifecycle would spin");
            world.now = next.min(wake);
            match world.now {
                now if now >= horizon => break,
                now if now == wake => world.send(Event::Tick),
                _ => world.agenda.pop_first().into_iter().for_each(|(_, happening)| world.happen(happening)),
            }
        }
        world
    }

    pub fn times(&self, wanted: &Action) -> Vec<Time> {
        self.actions.iter().filter(|(_, action)| action == wanted).map(|(at, _)| *at).collect()
    }

    pub fn signals(&self) -> Vec<(Time, Signal)> {
        self.actions
            .iter()
            .filter_map(|(at, action)| if let Action::Signal(signal) = action { Some((*at, *signal)) } else { None })
            .collect()
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.actions
            .iter()
            .filter_map(|(_, action)| if let Action::Report(report) = action { Some(report) } else { None })
    }

    fn after(&mut self, delay: Duration, happening: Happening) {
        self.entries += 1;
        self.agenda.insert((self.now + delay, self.entries), happening);
    }

    fn listener_will(&mut self, delay: Duration, does: Move) {
        if let Some(launch) = self.launch {
            self.after(delay, Happening::Listener { launch, does });
        }
    }

    fn show(&mut self) {
        self.send(Event::Observed(self.evidence));
    }

    fn send(&mut self, event: Event) {
        let actions = self.lifecycle.step(event, self.now);
        for action in &actions {
            assert!(self.ending.is_none(), "{action:?} after the release");
            self.actions.push((self.now, action.clone()));
            self.carry_out(action);
        }
        if actions.contains(&Action::Look) {
            self.show();
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Request(request) => {
                self.note(request);
                self.show();
                self.hook_waits |= matches!(request, Request::KubeletHook { .. });
                self.send(Event::HookSeen { waits: self.hook_waits });
                self.send(Event::StopRequested(request));
            }
            Happening::ApiAnswers { question, result } if question == self.times(&Action::ReadPod).len() => {
                self.send(Event::PodRead(result.map(|()| self.pod())))
            }
            Happening::TaskEnds { task, event } if self.task == Some(task) => {
                self.task = None;
                self.send(event.unwrap_or(Event::Frozen(self.evidence)));
            }
            Happening::Listener { launch, does } if self.launch == Some(launch) && !self.killed => {
                match &mut self.frozen {
                    Some(held) => held.push(does),
                    None => self.listener_does(does),
                }
            }
            Happening::ListenerDies(cause) if self.launch.is_some() => self.listener_does(Move::Exit(cause)),
            Happening::WorkerNotices(job) if self.worker == Some(job) => {
                self.evidence.worker = WorkerState::Alive(Cancellation::Underway)
            }
            Happening::WorkerEnds(job, outcome) if self.worker == Some(job) => self.worker_ends(job, outcome),
            Happening::WorkerCrashes => self.worker.into_iter().for_each(|job| self.worker_ends(job, None)),
            Happening::WorkerExitSeen => self.show(),
            _ => {}
        }
    }

    fn pod(&self) -> PodReading {
        let kubelet = self.script.kubelet.expect("only a story with a kubelet has a pod");
        let deletion = Deletion { period: kubelet.grace, left: (kubelet.at + kubelet.grace).saturating_sub(self.now) };
        PodReading {
            period: kubelet.spec,
            deletion: (kubelet.is_deletion && self.now >= kubelet.at).then_some(deletion),
        }
    }

    fn note(&mut self, request: Request) {
        let limits = self.script.policy.limits;
        let job_share = |grace: Duration| grace.saturating_sub((grace / 2).clamp(secs(3), secs(15)) + limits.cleanup);
        let (timeout, grace_period) = (limits.timing().timeout, limits.timing().grace_period.max(secs(2)));
        let second_interrupt =
            self.reports().any(|report| matches!(report, Report::StopRequested { request: Request::Interrupt, .. }));
        let (job, last) = match (request, self.script.kubelet) {
            // The API may show less than the settings say, and the hook may give more.
            (_, Some(kubelet)) if limits.grace_period == GracePeriod::FromPod => {
                (timeout.min(job_share(kubelet.grace.min(kubelet.spec))), HORIZON)
            }
            (Request::Terminate, Some(Kubelet { has_hook: true, .. })) => (Duration::ZERO, secs(2)),
            (Request::KubeletHook { .. }, _)
                if limits.timeout.is_none() && limits.grace_period == GracePeriod::Unset =>
            {
                (HORIZON, HORIZON)
            }
            (Request::KubeletHook { .. }, _) => (timeout, HORIZON),
            (Request::Abort, _) => (Duration::ZERO, grace_period),
            (Request::Interrupt, _) if second_interrupt => (Duration::ZERO, grace_period),
            (Request::Terminate | Request::Interrupt | Request::PreStop | Request::Notice, _) => {
                (timeout, grace_period)
            }
            (Request::MachineEnds { within }, _) if within < secs(6) => (Duration::ZERO, secs(6)),
            (Request::MachineEnds { within }, _) => (job_share(within), within),
            (Request::LastCall, _) => unreachable!("only the lifecycle concludes this"),
        };
        self.requested = true;
        self.job_deadline = self.job_deadline.into_iter().chain([self.now + job]).min();
        self.last_deadline = self.last_deadline.into_iter().chain([self.now + last]).min();
    }

    fn listener_does(&mut self, does: Move) {
        match does {
            Move::Connect => {
                self.evidence.listening = true;
                self.listener_will(Duration::ZERO, Move::Poll);
            }
            Move::Poll => {
                let Some(job) =
                    self.outcomes.iter().position(|&outcome| outcome == Outcome::Queued).filter(|_| !self.interrupted)
                else {
                    return;
                };
                let plan = self.script.jobs[job];
                if plan.queued > self.now {
                    return self.listener_will(plan.queued - self.now, Move::Poll);
                }
                self.outcomes[job] = Outcome::Stranded;
                self.message = Some((job, self.now));
                self.evidence.message = Some(job as u32 + 1);
                self.evidence.last_message = self.evidence.message;
                match plan.pickup {
                    Pickup::After(delay) => self.listener_will(delay, Move::StartWorker(job)),
                    Pickup::Skipped => self.listener_will(millis(50), Move::Skip),
                    Pickup::Never => {}
                }
                if self.script.unwatched {
                    return;
                }
            }
            Move::StartWorker(_) if self.interrupted => return,
            Move::StartWorker(job) => {
                let plan = self.script.jobs[job];
                (self.message, self.evidence.message, self.worker) = (None, None, Some(job));
                self.evidence.workers_started += 1;
                self.evidence.step =
                    if plan.temper == Temper::WorkerHangs { Step::Spared } else { Step::Ordinary { process: 1 } };
                self.evidence.worker = WorkerState::Alive(if plan.temper == Temper::WorkerLogsNothing {
                    Cancellation::Unknown
                } else {
                    Cancellation::NotYet
                });
                self.after(plan.length, Happening::WorkerEnds(job, Some(Outcome::Succeeded)));
            }
            Move::Skip => {
                (self.message, self.evidence.message) = (None, None);
                return self.listener_will(Duration::ZERO, Move::Poll);
            }
            Move::Report(_) if self.interrupted => return,
            Move::Report(job) => {
                self.outcomes[job] = Outcome::Failed;
                self.evidence.worker = WorkerState::Reported;
                self.job_over();
            }
            Move::Exit(cause) => {
                (self.launch, self.message, self.evidence.message, self.evidence.listening) = (None, None, None, false);
                self.evidence.listener = false;
                self.show();
                return self.send(Event::ListenerExited(ListenerExit { cause, registration_gone: false }));
            }
        }
        self.show();
    }

    fn worker_ends(&mut self, job: usize, outcome: Option<Outcome>) {
        self.worker = None;
        if let Some(outcome) = outcome {
            self.outcomes[job] = outcome;
            self.evidence.worker = WorkerState::Reported;
            self.job_over();
        } else {
            self.evidence.worker = WorkerState::Unreported;
            self.listener_will(self.script.report_takes, Move::Report(job));
        }
        self.show();
    }

    fn job_over(&mut self) {
        let next = if self.script.registration.ephemeral { Move::Exit(ExitCause::Finished) } else { Move::Poll };
        if !(self.script.listener_deaf && self.script.registration.ephemeral) {
            self.listener_will(millis(10), next);
        }
    }

    fn carry_out(&mut self, action: &Action) {
        match action {
            Action::Start(task) => self.start(*task),
            Action::CancelTask => self.task = None,
            Action::Launch => {
                assert!(!self.requested, "launched after a request");
                assert!(self.launch.is_none() && self.worker.is_none(), "launched beside a live runner");
                (self.launch, self.frozen, self.interrupted) = (Some(self.actions.len() as u32), None, false);
                (self.evidence.listener, self.killed) = (true, false);
                self.listener_will(secs(1), Move::Connect);
            }
            Action::Signal(signal) => self.signal(*signal),
            Action::ReadPod => {
                if let Some((delay, result)) = self.script.api.clone() {
                    self.after(delay, Happening::ApiAnswers { question: self.times(action).len(), result });
                }
            }
            Action::Annotate(_) => assert!(self.worker.is_some(), "annotated a job that is over"),
            Action::Look | Action::Report(_) => {}
            Action::Release(ending) => {
                assert!(self.worker.is_none(), "released while a Worker lives");
                self.ending = Some(ending.clone());
            }
        }
    }

    fn start(&mut self, task: Task) {
        assert!(self.task.is_none(), "two tasks at once");
        let attempt = self.times(&Action::Start(task)).len() - 1;
        let registration = self.script.registration;
        fn nth<T: Clone>(replies: &[Reply<T>], attempt: usize) -> Reply<T> {
            replies[attempt.min(replies.len() - 1)].clone()
        }
        let reply = match task {
            Task::Prepare => self.script.prepare.clone().map(|(delay, result)| (delay, Some(Event::Prepared(result)))),
            Task::Register => {
                assert!(!self.requested, "registered after a request");
                nth(&self.script.register, attempt)
                    .map(|(delay, result)| (delay, Some(Event::Registered(result.map(|()| registration)))))
            }
            Task::Freeze => {
                self.frozen = Some(Vec::new());
                Some((self.script.freeze_takes, None))
            }
            Task::AwaitUpdate => Some((secs(3), Some(Event::UpdateFinished))),
            Task::Deregister => {
                assert!((self.launch.is_none() || self.killed) && self.worker.is_none(), "deregistered a live runner");
                nth(&self.script.deregister, attempt).map(|(delay, result)| (delay, Some(Event::Deregistered(result))))
            }
        };
        self.tasks += 1;
        self.task = Some(self.tasks);
        if let Some((delay, event)) = reply {
            self.after(delay, Happening::TaskEnds { task: self.tasks, event });
        }
    }

    fn signal(&mut self, signal: Signal) {
        let patience = self.script.policy.pickup_timeout.unwrap_or(HORIZON);
        let busy = self.worker.is_some() || self.message.is_some_and(|(_, since)| self.now < since + patience);
        let in_time = self.job_deadline.is_none_or(|deadline| self.now < deadline);
        assert!(
            signal == Signal::ThawListener || !(busy && in_time),
            "{signal:?} to a busy runner before its deadline"
        );
        let job = self.worker.map(|job| (job, self.script.jobs[job].temper));
        match (signal, job) {
            (Signal::InterruptListener, _) => {
                self.interrupted = true;
                if !self.script.listener_deaf {
                    self.listener_will(millis(60), Move::Exit(ExitCause::Finished));
                }
            }
            (Signal::ThawListener, _) => {
                self.frozen.take().into_iter().flatten().for_each(|held| self.listener_will(Duration::ZERO, held))
            }
            (Signal::KillListener, _) => {
                self.killed = true;
                self.after(self.script.dying_takes, Happening::ListenerDies(ExitCause::Signal(9)));
            }
            (Signal::CancelWorker, Some((job, Temper::StepDiesOfInterrupt | Temper::StepNeedsKill))) => {
                self.after(millis(100), Happening::WorkerNotices(job))
            }
            (Signal::InterruptSteps | Signal::KillSteps, Some((job, temper))) => {
                assert_ne!(
                    self.evidence.worker,
                    WorkerState::Alive(Cancellation::NotYet),
                    "a step that exits 0 now would pass"
                );
                if signal == Signal::KillSteps || temper != Temper::StepNeedsKill {
                    self.after(millis(900), Happening::WorkerEnds(job, Some(Outcome::Failed)));
                }
            }
            (Signal::KillWorker, Some((job, _))) => {
                // It runs no more code from here on, though its exit is seen later.
                self.worker = None;
                self.evidence.worker = WorkerState::Unreported;
                self.listener_will(self.script.report_takes, Move::Report(job));
                self.after(millis(1), Happening::WorkerExitSeen);
            }
            (Signal::EndStep, Some((job, temper))) => {
                // It either runs cleanup steps for five seconds, or goes on to the next step after all.
                self.evidence.step =
                    if temper == Temper::StepNeedsKill { Step::Ordinary { process: 2 } } else { Step::Spared };
                self.agenda.retain(|_, happening| !matches!(happening, Happening::WorkerEnds(..)));
                self.after(secs(5), Happening::WorkerEnds(job, Some(Outcome::Failed)));
            }
            (Signal::EndStep | Signal::KillEndedStep, _) => {}
            (Signal::Forward(_) | Signal::ThawScript(_), _) => unreachable!("there is no script"),
            (Signal::CancelWorker | Signal::InterruptSteps | Signal::KillSteps | Signal::KillWorker, _) => {}
        }
    }
}

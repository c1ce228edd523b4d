//! The true state of the simulated pod and of GitHub. The simulated clock jumps from one event to the next.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::plan::*;
use crate::lifecycle::entrypoint::{Depth, Role};
use crate::lifecycle::*;

/// Every simulation ends by this time, whether or not the supervisor has exited.
pub const HORIZON: Duration = Duration::from_secs(24 * 3600);

/// How much CPU time a Listener needs to decrypt a whole job, as on GHES.
pub(super) const DECRYPTING: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Queued,
    /// A runner has taken the job, and GitHub has no result yet.
    Stranded,
    Succeeded,
    Failed,
}

/// Damage that a user would find afterwards, and that would not have happened under tini with a kubelet that waits long
/// enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    LeftStopped,
    Status147,
    /// A runner was signalled while its job still had time.
    JobDisturbed,
    /// A step was ended before its Worker knew of the cancellation, so an exit code of 0 would have made the job pass.
    FalseSuccess,
    JobNotToldWhy,
    TrapUnderAJob,
    TrapBrokenInto,
    RemovedWhileAlive,
    SidecarsReleasedUnderAJob,
}

#[derive(Clone, Copy, Debug)]
pub enum WorldEvent {
    Listener(usize, ListenerOp),
    Worker {
        runner: usize,
        job: usize,
        op: WorkerOp,
    },
    Process(Depth, ProcessOp),
    /// The oldest live Listener exits.
    ListenerDies(ExitCause),
    WorkerCrashes,
    Fault(Fault),
}

/// A change in the world that wakes the driver.
#[derive(Clone, Copy, Debug)]
pub enum Wakeup {
    Changed,
    ListenerExited(ExitCause),
    CommandExited(u8),
}

/// A queue of future events, ordered by time and then by insertion.
pub struct EventQueue<T> {
    entries: BTreeMap<(Time, usize), T>,
    count: usize,
}

impl<T> EventQueue<T> {
    pub fn new() -> Self {
        Self { entries: BTreeMap::new(), count: 0 }
    }

    pub fn add(&mut self, at: Time, entry: T) {
        self.count += 1;
        self.entries.insert((at, self.count), entry);
    }

    pub fn cancel(&mut self, unwanted: impl Fn(&T) -> bool) {
        self.entries.retain(|_, entry| !unwanted(entry));
    }

    pub fn next_at(&self) -> Time {
        self.entries.first_key_value().map_or(HORIZON, |((at, _), _)| *at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<T> {
        self.entries.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove())
    }
}

pub struct World {
    pub plan: Plan,
    pub now: Time,
    pub queue: EventQueue<WorldEvent>,
    pub wakeups: VecDeque<Wakeup>,
    /// Every Listener that was ever started. A Listener's index is its `RunnerId`.
    pub runners: Vec<Runner>,
    /// The wrapped command's processes, indexed by depth. The list is empty in managed mode.
    pub processes: Vec<Process>,
    pub registering: bool,
    /// How many runners GitHub has.
    pub registered: usize,
    pub perf_file_leased: bool,
    /// A second lease on the perf file, which `Action::HoldMessages` controls.
    pub messages_held: bool,
    pub outcomes: Vec<Outcome>,
    /// When each job was taken.
    pub taken: Vec<Time>,
    /// The earliest job deadline of any stop request, calculated independently of the lifecycle.
    pub job_deadline: Time,
    pub sidecars_released: bool,
    harms: Vec<Harm>,
}

impl World {
    pub fn new(plan: Plan) -> Self {
        let mut queue = EventQueue::new();
        plan.listener_exits.iter().for_each(|&(at, cause)| queue.add(at, WorldEvent::ListenerDies(cause)));
        plan.worker_crashes.iter().for_each(|&at| queue.add(at, WorldEvent::WorkerCrashes));
        plan.faults.iter().for_each(|&(at, fault)| queue.add(at, WorldEvent::Fault(fault)));
        Self {
            outcomes: vec![Outcome::Queued; plan.jobs.len()],
            plan,
            now: Time::ZERO,
            queue,
            wakeups: VecDeque::new(),
            runners: Vec::new(),
            processes: Vec::new(),
            registering: false,
            registered: 0,
            perf_file_leased: false,
            messages_held: false,
            taken: Vec::new(),
            job_deadline: HORIZON,
            sidecars_released: false,
            harms: Vec::new(),
        }
    }

    /// The harms done so far. Once a `Life` has been played, these are the harms at the supervisor's exit.
    pub fn harms(&self) -> Vec<Harm> {
        let stopped = self.processes.iter().any(|process| process.alive && process.stopped)
            || self
                .runners
                .iter()
                .any(|runner| runner.runs_code() && (runner.stopped || self.perf_file_leased || self.messages_held));
        self.harms.iter().copied().chain(stopped.then_some(Harm::LeftStopped)).collect()
    }

    pub fn harm_if(&mut self, done: bool, harm: Harm) {
        self.harms.extend(done.then_some(harm));
    }

    pub fn after(&mut self, delay: Duration, event: WorldEvent) {
        self.queue.add(self.now + delay, event);
    }

    pub fn apply(&mut self, event: WorldEvent) {
        match event {
            WorldEvent::Listener(runner, op) => self.listener_tries(runner, op),
            WorldEvent::Worker { runner, job, op } => self.worker_does(runner, job, op),
            WorldEvent::Process(depth, op) => self.process_does(depth, op),
            WorldEvent::ListenerDies(cause) => {
                self.listeners().into_iter().take(1).for_each(|runner| self.listener_exits(runner, cause))
            }
            WorldEvent::Fault(fault) => {
                self.listeners().into_iter().take(1).for_each(|runner| self.inject_fault(runner, fault))
            }
            WorldEvent::WorkerCrashes => {
                let mut workers =
                    self.runners.iter().enumerate().filter_map(|(index, runner)| Some((index, runner.job?)));
                if let Some((runner, job)) = workers.next() {
                    self.worker_does(runner, job, WorkerOp::End(None));
                }
            }
        }
    }

    pub fn listeners(&self) -> Vec<usize> {
        (0..self.runners.len()).filter(|&runner| self.runners[runner].evidence.listener).collect()
    }

    pub fn open_gate(&mut self) {
        self.perf_file_leased = false;
        self.listeners().into_iter().for_each(|runner| self.resume_listener(runner));
    }

    pub fn hold_messages(&mut self, wanted: bool) {
        self.messages_held = wanted;
        let running = Vec::from_iter(self.listeners().into_iter().filter(|&runner| !self.runners[runner].stopped));
        running.into_iter().for_each(|runner| self.resume_listener(runner));
    }

    pub fn job_runs(&self) -> bool {
        self.runners.iter().any(|runner| runner.job.is_some())
    }

    /// Applies the result of the supervisor's own call to GitHub to deregister.
    pub fn remove_runners(&mut self, result: &Result<Removal, Failure>) {
        self.harm_if(self.job_runs() || self.runners.iter().any(Runner::runs_code), Harm::RemovedWhileAlive);
        if result.is_ok() {
            self.registered = 0;
        }
    }
}

pub struct Process {
    pub program: Program,
    pub alive: bool,
    pub stopped: bool,
    pub signalled: bool,
    /// The process is a shell whose `wait` has returned.
    pub has_waited: bool,
    pub trap_ran: bool,
    pub next_line_ran: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum ProcessOp {
    RegisterRunners,
    StartListeners,
    RelaunchListener,
    EndNextLine,
    EndTrap,
    KillChild,
}

impl Process {
    pub fn new(program: Program) -> Self {
        let [stopped, signalled, has_waited, trap_ran, next_line_ran] = [false; 5];
        Self { program, alive: true, stopped, signalled, has_waited, trap_ran, next_line_ran }
    }

    pub fn role(&self) -> Role {
        match self.program {
            Program::Tini | Program::DumbInit => Role::Init,
            Program::Sudo | Program::Su => Role::Launcher,
            Program::Supervisord => Role::Manager,
            Program::Shell(Shell { trap: true, .. }) => Role::Trapping,
            Program::Shell(_) => Role::Untrapped,
        }
    }
}

#[derive(Default)]
pub struct Runner {
    pub evidence: RunnerEvidence,
    /// The index of the job that the runner's live Worker has.
    pub job: Option<usize>,
    pub stopped: bool,
    /// The operations that the Listener will carry out once neither SIGSTOP nor the gate blocks it. The gate is the
    /// lease on the perf file that keeps a Listener from acquiring a job.
    pub held: Vec<ListenerOp>,
    pub interrupted: bool,
    pub died_of_interrupt: bool,
    pub killed: bool,
    pub message_since: Option<Time>,
    /// A whole job that the Listener has been sent but has not logged yet, and the time at which the Listener gets a
    /// core to decrypt the job.
    pub in_hand: Option<(usize, Time)>,
    pub annotations: Vec<Annotation>,
}

#[derive(Clone, Copy, Debug)]
pub enum ListenerOp {
    /// The Listener begins to catch SIGINT, and logs its version.
    Start,
    Connect,
    Poll,
    /// The Listener has decrypted a whole job, and goes on with the job even after a SIGINT.
    Announce(usize),
    StartWorker(usize),
    Skip,
    Report(usize),
    Exit(ExitCause),
    /// A signal that the Listener cannot catch takes effect.
    Die,
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub enum WorkerOp {
    NoticeCancellation,
    /// The Worker exits and reports this outcome. None stands for a Worker that dies without a report.
    End(Option<Outcome>),
}

impl Runner {
    pub fn seen_at(&self, now: Time) -> RunnerEvidence {
        let decrypting = self.in_hand.map(|(_, since)| now.saturating_sub(since).min(DECRYPTING)).unwrap_or_default();
        RunnerEvidence {
            cpu_time: self.evidence.cpu_time + decrypting,
            wants_cpu: self.in_hand.is_some(),
            ..self.evidence.clone()
        }
    }

    pub fn runs_code(&self) -> bool {
        self.evidence.listener && !self.killed
    }
}

//! What the pod itself shows of its runners' work.

use std::time::Duration;

/// Counts the Listeners that the supervisor has seen. Each launch has a number of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunnerId(pub u32);

/// One look at every runner.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodEvidence {
    pub visibility: Visibility,
    /// A runner is listed until its Listener and its Worker have both been shown as gone.
    pub runners: Vec<(RunnerId, RunnerEvidence)>,
}

/// How much a look could see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    #[default]
    Full,
    /// The runner's files could not be read, but a new Worker would have been noticed.
    ProcessesOnly,
}

/// One Listener, and the Worker that may outlive it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunnerEvidence {
    /// The Listener is alive.
    pub listener: bool,
    /// It has a session with GitHub.
    pub listening: bool,
    pub poll_failure: Option<PollFailure>,
    /// Its jobs may come as on GHES: in the message itself, which it dispatches even after a SIGINT.
    pub takes_whole_jobs: bool,
    /// How much CPU time the Listener has used.
    pub cpu_time: Duration,
    /// It runs or waits to run. Only told of one that takes whole jobs, and has no Worker.
    pub wants_cpu: bool,
    /// It is registered for one job only.
    pub ephemeral: bool,
    /// Its home has the files of a registration.
    pub registered: bool,
    /// Its log says that GitHub has dropped the registration.
    pub registration_gone: bool,
    /// The number of a job message that has neither become a Worker nor been skipped.
    pub message: Option<u32>,
    /// The number of the last job message, whatever became of it.
    pub last_message: Option<u32>,
    pub workers_started: u32,
    /// The last Worker that it has started.
    pub worker: WorkerState,
    /// The job of the Worker before that is known to have been reported.
    pub previous_job_reported: bool,
    pub dismissal: Option<Dismissal>,
    pub steps: StepEvidence,
    /// The Listener has a child that is not known to be a Worker, nor known not to be one.
    pub unnamed_child: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WorkerState {
    Alive(Cancellation),
    /// Gone with no proof of a report, which the Listener may yet make.
    LeftToListener,
    /// Gone with no proof of a report, and the Listener is done with the job.
    Unreported,
    /// Gone, and GitHub has accepted its job's result. Also stands for no Worker yet.
    #[default]
    Reported,
}

/// GitHub has ended the last Worker's job by itself, and the Listener has told the Worker to cancel it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dismissal {
    /// The Worker's log can be read, and shows no reaction.
    Unheeded,
    /// The Worker may be running cleanup steps.
    Heeded,
}

/// Whether the Worker knows that its job is cancelled. Until it does, a step that exits 0 is a success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancellation {
    NotYet,
    Underway,
    /// Its log cannot tell.
    Unknown,
}

/// What a look shows of a live Worker's steps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepEvidence {
    /// Only those that are known to be steps of the job's own list: no post step, and none that cannot be identified.
    pub running: Vec<RunningStep>,
    /// An earlier step has failed the job, so that only cleanup steps still begin.
    pub job_failed: bool,
    /// How many steps have failed and been passed over.
    pub forgiven: u32,
    /// A step has run, and none has a process now. The next is about to start, or the Worker is making its report.
    pub between_steps: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunningStep {
    pub process: u32,
    /// It has a condition such as `always()`, or is cleaning up within a composite action that has failed.
    pub runs_anyway: bool,
    /// `continue-on-error` may apply to it, by its own definition or by that of an action round it.
    pub may_fail: bool,
    /// The job goes on beside it, and takes up its result later.
    pub background: bool,
}

impl StepEvidence {
    /// Those whose end cannot leave the job green, and costs it no cleanup.
    pub fn ordinary(&self) -> impl Iterator<Item = &RunningStep> {
        // A failed job still waits for its background steps before its post steps.
        let can_go = |step: &RunningStep| if self.job_failed { step.background } else { !step.may_fail };
        self.running.iter().filter(move |step| !step.runs_anyway && can_go(step))
    }
}

/// The Listener's last poll for a job failed, and nothing since shows that it is connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollFailure {
    /// Counts all of this Listener's.
    pub number: u32,
    pub retry_in: Duration,
    /// GitHub keeps answering that it has no such registration.
    pub registration_unknown: bool,
}

//! The evidence that the lifecycle decides on: what the runners' processes and files show of their work.

use std::time::Duration;

/// Identifies a Listener that the supervisor has seen. Listeners are numbered in order, and each launch gets a new
/// number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunnerId(pub u32);

/// A snapshot of every runner in the pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodEvidence {
    pub visibility: Visibility,
    /// The evidence for each runner. A runner stays in the list until a snapshot has shown both its Listener and its
    /// Worker as gone.
    pub runners: Vec<(RunnerId, RunnerEvidence)>,
}

/// Which sources a snapshot was able to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    #[default]
    Full,
    /// The runner's files could not be read, but a new Worker would have been noticed.
    ProcessesOnly,
}

/// A snapshot of one Listener and of its Worker, which may outlive the Listener.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunnerEvidence {
    /// The Listener is alive.
    pub listener: bool,
    /// The Listener has only just been launched, and would still die of SIGINT. It catches the signal from the moment
    /// that it logs its version.
    pub starting: bool,
    /// The Listener has a session with GitHub.
    pub listening: bool,
    pub poll_failure: Option<PollFailure>,
    /// The Listener may get "whole jobs", as on GHES: the job message itself holds the job, and the Listener dispatches
    /// that job even after a SIGINT.
    pub job_in_message: bool,
    /// How much CPU time the Listener has used.
    pub cpu_time: Duration,
    /// The Listener is running on a CPU or waiting for one. This is only set for a Listener that takes whole jobs and
    /// has no Worker.
    pub wants_cpu: bool,
    /// The runner is registered for one job only.
    pub ephemeral: bool,
    /// The runner's home contains registration files.
    pub registered: bool,
    /// The Listener's log says that GitHub has dropped the registration.
    pub registration_gone: bool,
    /// The Listener is exiting by itself, with no signal to tell it to. It cancels any running job first.
    pub listener_quitting: bool,
    /// The number of a job message that has neither become a Worker nor been skipped.
    pub message: Option<u32>,
    /// The number of the last job message, whether or not a Worker was started for that message.
    pub last_message: Option<u32>,
    pub workers_started: u32,
    /// The state of the last Worker that the Listener has started.
    pub worker: WorkerState,
    /// The job of the second-to-last Worker is known to have been reported.
    pub previous_job_reported: bool,
    pub dismissal: Option<Dismissal>,
    pub job: JobEvidence,
    pub steps: StepEvidence,
    /// The Listener has a child process that may or may not be a Worker.
    pub unnamed_child: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WorkerState {
    Alive(Cancellation),
    /// The Worker is gone with no proof that it reported its job. The Listener may still report the job.
    LeftToListener,
    /// The Worker is gone with no proof of a report, and the Listener has finished with the job.
    Unreported,
    /// The Worker is gone, and GitHub has accepted its job's result. This is also the state before the first Worker.
    #[default]
    Reported,
}

/// How a Worker has reacted to a dismissal. A job is dismissed when GitHub ends the job by itself and the Listener
/// tells the Worker to cancel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dismissal {
    /// The Worker's log can be read, and shows no reaction.
    Ignored,
    /// The Worker may be running cleanup steps.
    Acknowledged,
}

/// Whether the Worker knows that its job is cancelled. Until the Worker knows, a step that exits 0 counts as a success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancellation {
    NotYet,
    Underway,
    /// The Worker's log does not show whether the Worker knows.
    Unknown,
}

/// What the last Worker's log shows of the course of its job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobEvidence {
    /// How many steps have begun. The job's set-up is step 0.
    pub steps_begun: u32,
    /// The step that failed the job, if one did so before any cancellation.
    pub failed_at: Option<u32>,
    /// A later step has been run since then, as a cleanup step is.
    pub went_on: bool,
    /// The Listener has told the Worker to cancel the job.
    pub told_to_cancel: bool,
    /// The job has its final result, and that is not a success.
    pub ends_badly: bool,
    /// The Worker has begun its report, and has logged no failure of it.
    pub may_be_reported: bool,
}

/// What a snapshot shows of a live Worker's steps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepEvidence {
    /// The running steps that are known to be in the job's own list of steps. Post steps and steps that cannot be
    /// identified are left out.
    pub running: Vec<RunningStep>,
    /// An earlier step has failed the job, so that only cleanup steps still begin.
    pub job_failed: bool,
    /// How many steps have failed without failing the job, as under `continue-on-error`.
    pub forgiven: u32,
    /// At least one step has run, and no step has a process now. Either the next step is about to start, or the Worker
    /// is reporting the job.
    pub between_steps: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunningStep {
    pub process: u32,
    /// The step has a condition such as `always()`, or is cleaning up within a composite action that has failed.
    pub runs_anyway: bool,
    /// `continue-on-error` may apply to the step, through its own definition or that of an enclosing action.
    pub may_fail: bool,
    /// The step runs in the background: the job goes on meanwhile, and collects the step's result later.
    pub background: bool,
}

impl StepEvidence {
    /// The running steps that a cleanup may end. Ending such a step cannot leave the job green, and does not interrupt
    /// a cleanup step.
    pub fn ordinary(&self) -> impl Iterator<Item = &RunningStep> {
        // A failed job still waits for its background steps before its post steps.
        let can_go = |step: &RunningStep| if self.job_failed { step.background } else { !step.may_fail };
        self.running.iter().filter(move |step| !step.runs_anyway && can_go(step))
    }
}

/// The Listener's last poll for a job failed, and nothing since then shows that the Listener is connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollFailure {
    /// How many of this Listener's polls have failed in all, including this poll.
    pub number: u32,
    pub retry_in: Duration,
    /// GitHub keeps answering that it has no such registration.
    pub registration_unknown: bool,
}

//! What comes out of the lifecycle in either mode.

use super::event::TeardownStep;
use super::evidence::RunnerId;
use super::report::{Ending, Report};

/// `Own` is the mode's own kind of action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action<Own> {
    /// Read the evidence now.
    Look,
    /// Ask the Kubernetes API for the pod's grace period. It replaces a question that is still open.
    ReadPod,
    /// Begin or cease to make any Listener that gets a job message wait before it acquires the job.
    HoldMessages(bool),
    Report(Report),
    Runner(RunnerId, RunnerAction),
    Own(Own),
    /// Begin this step. One that is out of time is left running beside the next.
    TearDown(TeardownStep, Ending),
    /// Comes once, last.
    Exit(u8),
}

/// What is done to one runner, or said about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunnerAction {
    /// Tell the job why it is ended. Comes just before the signal that ends it.
    Annotate(Annotation),
    Signal(Signal),
    Report(Report),
}

/// The way by which the reason reaches GitHub.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Annotation {
    /// With the results of the steps, which the Worker sends.
    ByWorker,
    /// The same, but only if `FreezeStep` has caught this step. One that has exited first may have let the job pass.
    InFrozenStep { process: u32 },
    /// With the Listener's report for a killed Worker, which has no results of steps.
    ByListener,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    InterruptListener,
    KillListener,
    /// SIGSTOP to this step's own process, so that it cannot exit 0 once the job is told. `EndStep` always follows.
    FreezeStep {
        process: u32,
    },
    /// SIGKILL to this step's own process, and SIGINT to the rest of it.
    EndStep {
        process: u32,
    },
    /// SIGKILL to what is left of the steps that `EndStep` ended, and to no later one.
    KillEndedSteps,
    CancelWorker,
    InterruptSteps,
    KillSteps,
    /// SIGKILL to the Worker first, then to its steps.
    KillWorker,
}

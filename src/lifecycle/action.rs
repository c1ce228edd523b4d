//! The actions that the lifecycle asks its driver to carry out, in either mode.

use super::event::TeardownStep;
use super::evidence::RunnerId;
use super::report::{Ending, Report};
use super::timeouts::Time;

/// Something for the driver to do. `Own` is the type of the actions that are specific to the mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action<Own> {
    /// Take a snapshot of the runners' processes and files now.
    TakeSnapshot,
    /// Ask the Kubernetes API for the pod's grace period. This replaces any earlier call that is still unanswered.
    ReadPod,
    /// Close (true) or open (false) the gate: the lease on the perf file that makes a Listener with a job message wait
    /// before it acquires the job.
    HoldMessages(bool),
    Report(Report),
    Runner(RunnerId, RunnerAction),
    Own(Own),
    /// Begin this step of the teardown. An earlier step that has run out of time is left running alongside.
    TearDown(TeardownStep, Ending),
    /// Exit with this code. This action comes exactly once, and is the last.
    Exit(u8),
}

/// An action on one runner, or a report about that runner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunnerAction {
    /// Give the job an annotation that says why the job has ended or is being ended. This action comes just before any
    /// signal that ends the job.
    Annotate(Annotation),
    /// Ask what the infrastructure has done to the job since its failed step began. `JobEvent::Witnessed` answers.
    AskWitnesses {
        since: Time,
    },
    Signal(Signal),
    Report(Report),
}

/// How the annotation that explains a job's end reaches GitHub.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Annotation {
    /// The Worker sends the annotation with the results of the steps.
    ByWorker,
    /// Like `ByWorker`, but only if `FreezeStep` stopped this step in time. A step that exited first may have let the
    /// job pass.
    InFrozenStep { process: u32 },
    /// The job has failed already, so any step can carry the annotation as it ends, beginning with the failed step.
    InNextStepToEnd,
    /// Like `InNextStepToEnd`, for a job that the Worker is cancelling. What the cancelled step leaves behind is killed.
    InCancelledStep,
    /// The Listener sends the annotation in its report for a dead Worker. That report has no step results.
    ByListener,
}

/// A signal to one runner's Listener, Worker or steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    InterruptListener,
    KillListener,
    /// SIGSTOP to this step's own process, so that the step cannot exit 0 once the job has its annotation. `EndStep`
    /// always follows.
    FreezeStep {
        process: u32,
    },
    /// SIGKILL to this step's own process, and SIGINT to the step's other processes.
    EndStep {
        process: u32,
    },
    /// SIGKILL to the remaining processes of the steps that `EndStep` ended. Steps that began later are left alone.
    KillEndedSteps,
    /// SIGTERM to the Worker, which makes the Worker cancel its job.
    CancelWorker,
    InterruptSteps,
    KillSteps,
    /// SIGKILL to the Worker first, then to its steps.
    KillWorker,
}

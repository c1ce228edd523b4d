//! What the driver tells wrap mode, and what wrap mode asks of the driver.

use std::time::Duration;

use crate::lifecycle::entrypoint::{Depth, Entrypoint};
use crate::lifecycle::event::{DockerState, ExitCause, Failure, Removal};
use crate::lifecycle::evidence::{PodEvidence, RunnerId};
use crate::lifecycle::stop::Request;

/// The events of wrap mode. The driver sends a fresh `Observed` just before each of the other events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A snapshot. The driver sends one in answer to `Action::TakeSnapshot`, and also whenever the evidence may have
    /// changed.
    Observed(PodEvidence, CommandEvidence),
    /// Ends `Task::CloseGate` and `Task::TerminateScript`. The gate is closed, so the last snapshot shows every job
    /// message that has got through.
    GateHolds,
    /// The command has exited, with this status as a shell would report it.
    CommandExited(u8),
    Docker(DockerState),
    Deregistered(Result<Removal, Failure>),
}

/// What a snapshot shows of the wrapped command, apart from its runners.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandEvidence {
    pub entrypoint: Entrypoint,
    /// The process id of the script's child in the chain that leads to a Listener.
    pub below_script: Option<u32>,
    /// A `config.sh` is registering a runner.
    pub registering: bool,
    /// A `config.sh` is removing a runner. A signal now would interrupt the trap that runs this `config.sh`.
    pub deregistering: bool,
    /// The perf file shows that a Listener had a session, even if that Listener came and went between two snapshots.
    pub had_session: bool,
    /// The perf file shows that a Listener was launched, even if that Listener came and went between two snapshots.
    pub had_launch: bool,
    /// How each Listener that is gone has ended, by its log. A Listener is not the supervisor's child, and `run.sh`
    /// turns nearly every one of its exit codes into 0.
    pub listener_exits: Vec<(RunnerId, ExitCause)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start a task. At most one task runs at a time, and each task ends with an event.
    Start(Task),
    /// Drop the running task, with any process that the task started. The task's event will not come.
    CancelTask,
    OpenGate,
    /// Pass the signal of this request on to the command.
    Forward(Request),
    /// Pass this signal, which is not a stop request, on to the command.
    ForwardOther(i32),
    /// SIGTERM to the process manager at this depth of the entrypoint, which has outlived its Listener.
    TerminateManager(Depth),
    /// SIGKILL to the command and to all that it has started.
    KillCommand,
    /// SIGKILL to the scripts that ran or registered a runner and have outlived the command, since those scripts might
    /// start another runner.
    KillOrphanedScripts,
    /// SIGKILL to the process that is registering a runner.
    KillRegistration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Make any Listener that gets a job message wait before it acquires the job.
    CloseGate,
    /// Send SIGTERM to the process `addressee`, and wait at most `within` until both that process and the script have
    /// handled the signal.
    TerminateScript { addressee: Depth, script: Option<Depth>, within: Duration },
    /// Remove what the command has left registered.
    Deregister,
}

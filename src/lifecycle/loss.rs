//! The ways in which the infrastructure fails a job without a stop, each with the figures that its author is told.

use super::cause::Cause;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The kernel killed a process of the runner's container for lack of memory. The figures are in bytes.
    Memory {
        limit: Option<u64>,
        peak: Option<u64>,
    },
    /// The docker daemon went while the step needed it.
    Docker,
    WorkerCrashed,
    /// The Listener cancelled the job because it was exiting by itself.
    ListenerQuit {
        registration_gone: bool,
    },
}

impl Loss {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Memory { .. } => Cause::OutOfMemory,
            Self::Docker => Cause::DockerLost,
            Self::WorkerCrashed | Self::ListenerQuit { .. } => Cause::RunnerFailed,
        }
    }
}

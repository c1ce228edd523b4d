//! What the pod itself shows of its runners' work.

use super::StepEvidence;

/// Counts the Listeners that the supervisor has seen. Each launch has a number of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunnerId(pub u32);

/// One look at every runner.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observation {
    pub sight: Sight,
    /// A runner is listed until its Listener and its Worker have both been shown as gone.
    pub runners: Vec<(RunnerId, Evidence)>,
}

/// How much a look could see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sight {
    #[default]
    Full,
    /// The runner's files could not be read, but a new Worker would have been noticed.
    ProcessesOnly,
    /// A job may have begun unseen.
    Lost,
}

/// One Listener, and the Worker that may outlive it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    /// The Listener is alive.
    pub listener: bool,
    /// It has a session with GitHub.
    pub listening: bool,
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
    pub step: StepEvidence,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WorkerState {
    Alive(Cancellation),
    /// Gone with no sign of a report, which is then the Listener's to make.
    Unreported,
    /// Gone, and its job's result was sent. Also stands for no Worker yet.
    #[default]
    Reported,
}

/// Whether the Worker knows that its job is cancelled. Until it does, a step that exits 0 is a success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancellation {
    NotYet,
    Underway,
    /// Its log cannot tell.
    Unknown,
}

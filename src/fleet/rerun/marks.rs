//! What a job's annotations say of how it ended.

use crate::clients::github::Annotation;
use crate::lifecycle::ANNOTATION_PREFIX;

/// Why the infrastructure ended a job, from the most exact evidence to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// The supervisor's annotation.
    Stopped,
    /// The runner's own, when a signal reaches it.
    ShutdownSignal,
    /// GitHub's, about ten minutes after a runner has fallen silent.
    LostCommunication,
}

impl Loss {
    pub const ALL: [Self; 3] = [Self::Stopped, Self::ShutdownSignal, Self::LostCommunication];

    /// In the output and the metrics, so it never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stopped => "stopped",
            Self::ShutdownSignal => "shutdown_signal",
            Self::LostCommunication => "lost_communication",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub loss: Option<Loss>,
    /// GitHub calls a job cancelled that has reached its `timeout-minutes`.
    pub timed_out: bool,
    pub cancelled_by_a_person: bool,
}

impl Marks {
    pub fn note(&mut self, annotation: &Annotation) {
        let message = annotation.message.as_deref().unwrap_or_default();
        let is_error = annotation.annotation_level.as_deref().is_none_or(|level| level == "failure");
        let found = [
            message.starts_with(ANNOTATION_PREFIX).then_some(Loss::Stopped),
            message.contains("received a shutdown signal").then_some(Loss::ShutdownSignal),
            message.contains("lost communication with the server").then_some(Loss::LostCommunication),
        ];
        self.loss = found.into_iter().filter(|_| is_error).chain([self.loss]).flatten().min();
        self.timed_out |= message.contains("has exceeded the maximum execution time");
        self.cancelled_by_a_person |= message.starts_with("The run was canceled by @");
    }
}

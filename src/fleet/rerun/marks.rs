//! Reads from a job's annotations how the job ended.

use crate::clients::github::Annotation;
use crate::lifecycle::{ANNOTATION_PREFIX, Cause, RETRY_MAY_NOT_HELP};

/// The evidence that the infrastructure ended a job, ordered from the most exact to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// The supervisor's annotation.
    Stopped,
    /// The annotation that the runner writes when it gets a signal.
    ShutdownSignal,
    /// The annotation that GitHub writes about ten minutes after a runner has fallen silent.
    LostCommunication,
}

impl Loss {
    pub const ALL: [Self; 3] = [Self::Stopped, Self::ShutdownSignal, Self::LostCommunication];

    /// Returns the cause's name. The names appear in the output and the metrics, so they must never change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stopped => "stopped",
            Self::ShutdownSignal => "shutdown_signal",
            Self::LostCommunication => "lost_communication",
        }
    }
}

/// A summary of one job's annotations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    loss: Option<Loss>,
    /// The supervisor says that the job passed a limit of its own pod, or that it may be to blame in another way.
    would_fail_again: bool,
    /// Whether the job reached its `timeout-minutes`. GitHub gives such a job the conclusion `cancelled`.
    pub timed_out: bool,
    pub cancelled_by_a_person: bool,
}

impl Marks {
    /// The evidence of a loss that another try can help.
    pub fn loss(&self) -> Option<Loss> {
        self.loss.filter(|_| !self.would_fail_again)
    }

    pub fn note(&mut self, annotation: &Annotation) {
        let message = annotation.message.as_deref().unwrap_or_default();
        let is_error = annotation.annotation_level.as_deref().is_none_or(|level| level == "failure");
        // In the Listener's report for a crashed Worker, our line follows whatever that Worker printed.
        let last_line = message.lines().next_back().unwrap_or_default();
        let has_line = |prefix| message.starts_with(prefix) || last_line.starts_with(prefix);
        let mut own_limits = Cause::ALL.into_iter().filter(|cause| !cause.another_try_can_help());
        let is_doubted = has_line(ANNOTATION_PREFIX) && message.trim_end().ends_with(RETRY_MAY_NOT_HELP);
        self.would_fail_again |=
            is_error && (is_doubted || own_limits.any(|cause| has_line(cause.annotation_prefix())));
        let found = [
            has_line(ANNOTATION_PREFIX).then_some(Loss::Stopped),
            message.contains("received a shutdown signal").then_some(Loss::ShutdownSignal),
            message.contains("lost communication with the server").then_some(Loss::LostCommunication),
        ];
        self.loss = found.into_iter().filter(|_| is_error).chain([self.loss]).flatten().min();
        self.timed_out |= message.contains("has exceeded the maximum execution time");
        self.cancelled_by_a_person |= message.starts_with("The run was canceled by @");
    }
}

//! Reads from a job's annotations what GitHub, the runner and the supervisor have said of its end.
//!
//! A job can write any annotation, and a test's failure can quote any text. So a mark must start with the known words,
//! and must not be about one of the repository's files. `ending` then checks that the job's steps bear the mark out.

use crate::clients::github::Annotation;
use crate::lifecycle::{Cause, RETRY_MAY_NOT_HELP, tells_why_a_step_failed};

/// The exit codes of a step that SIGINT, SIGKILL or SIGTERM has ended.
const EXIT_CODES_OF_A_STOP: [&str; 3] = ["130.", "137.", "143."];

/// The evidence that the infrastructure ended a job, ordered from the most exact to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// The supervisor's annotation.
    Told(Cause),
    /// The annotation that the runner writes when it gets a signal.
    ShutdownSignal,
    /// The annotation that GitHub writes about ten minutes after a runner has fallen silent.
    LostCommunication,
    /// The annotation that GitHub writes when it has offered a job to runners, and none has taken it.
    NotAcquired,
}

impl Loss {
    pub fn all() -> impl Iterator<Item = Self> {
        // A pod on a lost node writes no annotation.
        let told = Cause::ALL.into_iter().filter(|cause| *cause != Cause::NodeLost).map(Self::Told);
        told.chain([Self::ShutdownSignal, Self::LostCommunication, Self::NotAcquired])
    }

    /// Returns the cause's name. The names appear in the output and the metrics, so they must never change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Told(cause) => cause.name(),
            Self::ShutdownSignal => "shutdown_signal",
            Self::LostCommunication => "lost_communication",
            Self::NotAcquired => "not_acquired",
        }
    }

    fn of(message: &str) -> Option<Self> {
        let starts = |words| message.starts_with(words);
        // In the Listener's report for a dead Worker, our line follows whatever that Worker printed. A stop is never
        // reported in that way.
        let last_line = Cause::of_annotation(message.lines().next_back().unwrap_or_default());
        let after_a_crash = last_line.filter(|cause| *cause == Cause::RunnerFailed || !cause.another_try_can_help());
        if let Some(cause) = Cause::of_annotation(message).or(after_a_crash) {
            Some(Self::Told(cause))
        } else if starts("The runner has received a shutdown signal") {
            Some(Self::ShutdownSignal)
        } else if starts("The job was not acquired by Runner")
            || starts("The job was not started because it repeatedly failed to be acquired")
        {
            Some(Self::NotAcquired)
        } else {
            is_about_silence(message).then_some(Self::LostCommunication)
        }
    }
}

/// Until 2025, GitHub's text had a colon and the runner's name before `lost communication`.
fn is_about_silence(message: &str) -> bool {
    let Some((runner, _)) = message.split_once(" lost communication with the server") else { return false };
    ["The self-hosted runner", "The hosted runner"].contains(&runner.split(": ").next().unwrap_or(runner))
}

/// Who cancelled a job, ordered from the least weighty to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Canceller {
    /// Its matrix, because another leg had failed.
    FailFast,
    /// Its `timeout-minutes`, or the day for which a job may wait for a runner.
    Timeout,
    ConcurrencyGroup,
    Person,
}

impl Canceller {
    fn of(message: &str) -> Option<Self> {
        let starts = |words| message.starts_with(words);
        if starts("The run was canceled") && message.contains("by @") {
            Some(Self::Person)
        } else if starts("Canceling since a higher priority waiting request") {
            Some(Self::ConcurrencyGroup)
        } else if starts("The job ") && message.contains("has exceeded the maximum execution time") {
            Some(Self::Timeout)
        } else {
            (starts("The strategy configuration was canceled because") || starts("The job was canceled because"))
                .then_some(Self::FailFast)
        }
    }
}

/// A summary of one job's annotations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub loss: Option<Loss>,
    /// The limit of its own pod that the job has passed.
    pub own_limit: Option<Cause>,
    /// The supervisor says that the job may be to blame after all.
    pub is_doubted: bool,
    /// The supervisor says that the loss is why the job's first failed step failed.
    pub explains_a_failed_step: bool,
    pub canceller: Option<Canceller>,
    /// The runner says that a step exited with a code that no stop causes.
    pub has_own_exit_code: bool,
    /// The job has any other error that is no mark, such as a test's failure.
    pub has_other_error: bool,
}

impl Marks {
    pub fn of(annotations: &[Annotation]) -> Self {
        let mut marks = Self::default();
        annotations.iter().for_each(|annotation| marks.note(annotation));
        marks
    }

    fn note(&mut self, annotation: &Annotation) {
        let message = annotation.message.as_deref().unwrap_or_default().trim_end();
        let is_error = annotation.annotation_level.as_deref().is_none_or(|level| level == "failure");
        if annotation.path.as_deref().is_some_and(|path| !["", ".github"].contains(&path)) {
            self.has_other_error |= is_error;
            return;
        }
        self.canceller = self.canceller.max(Canceller::of(message));
        if !is_error {
            return;
        }
        let exit_code = message.strip_prefix("Process completed with exit code ");
        match Loss::of(message) {
            Some(Loss::Told(cause)) if !cause.another_try_can_help() => self.own_limit = Some(cause),
            Some(loss) => {
                self.loss = Some(self.loss.map_or(loss, |known| known.min(loss)));
                self.is_doubted |= message.ends_with(RETRY_MAY_NOT_HELP);
                self.explains_a_failed_step |= matches!(loss, Loss::Told(_)) && tells_why_a_step_failed(message);
            }
            None if exit_code.is_some_and(|code| EXIT_CODES_OF_A_STOP.contains(&code)) => {}
            None if exit_code.is_some() => self.has_own_exit_code = true,
            None => {
                self.has_other_error |= message != "The operation was canceled." && Canceller::of(message).is_none()
            }
        }
    }
}

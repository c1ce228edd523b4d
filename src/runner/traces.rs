//! What the lines of the runner's perf file and `_diag` logs mean. None of this is documented by
//! the runner, so a missing line must only ever make the supervisor wait, within its bounds.

use super::job_message::JobMessage;
use super::logs::entry;
use super::stdout::{self, StatusLine};
use crate::lifecycle::Cancellation;

/// One launch of the Listener.
#[derive(Debug, Default)]
pub struct ListenerTrace {
    /// The perf file shows the session, and so can be trusted.
    pub session: bool,
    /// The log shows the session.
    pub listening: bool,
    pub job_name: Option<String>,
    pub messages: u32,
    pub workers: u32,
    /// Jobs that the Listener is done with, having reported them if their Worker could not.
    pub jobs_closed: u32,
    pub registration_gone: bool,
    messages_before_last_worker: u32,
    pub dropped: u32,
}

/// The lines of the perf file that matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PerfLine {
    SessionCreated,
    JobMessage,
    SentToWorker,
}

impl PerfLine {
    pub fn parse(line: &str) -> Option<Self> {
        match line.split(':').next()? {
            "SessionCreated" => Some(Self::SessionCreated),
            "MessageReceived_RunnerJobRequest" | "MessageReceived_PipelineAgentJobRequest" => Some(Self::JobMessage),
            // `StartingWorkerProcess` is of no use, since it comes before the process does.
            counter => counter.starts_with("SentJobToWorker_").then_some(Self::SentToWorker),
        }
    }
}

impl ListenerTrace {
    pub fn perf_line(&mut self, line: PerfLine) {
        match line {
            PerfLine::SessionCreated => self.session = true,
            PerfLine::JobMessage => self.messages += 1,
            PerfLine::SentToWorker => {
                self.workers += 1;
                self.messages_before_last_worker = self.messages;
            }
        }
    }

    /// Takes back the oldest message that is unaccounted for, which has turned out to be another Listener's.
    /// Returns false if there is none.
    pub fn forget_message(&mut self) -> bool {
        let before_last_worker = self.messages_before_last_worker > self.workers + self.dropped;
        let any = before_last_worker || self.message_pending();
        self.messages_before_last_worker -= u32::from(before_last_worker);
        self.messages -= u32::from(any);
        any
    }

    pub fn log_line(&mut self, line: &str) {
        const DROPPED: [&str; 4] = [
            "Skipping message Job.",
            "Skip message deletion for job request",
            "Caught exception from acquiring job message",
            "Unable to renew job request for job",
        ];
        const GONE: [&str; 2] =
            ["The runner registration has been deleted from the server", "The runner no longer exists on the server"];
        let Some((source, text)) = entry(line) else { return };
        match source {
            "Runner" | "JobDispatcher" if DROPPED.iter().any(|start| text.starts_with(start)) => self.dropped += 1,
            "JobDispatcher" if text.starts_with("finish job request for job") => self.jobs_closed += 1,
            // The log repeats stdout, which in wrap mode does not pass through us.
            "Terminal" if text.starts_with("WRITE LINE: ") => {
                match stdout::parse(&text.as_bytes()["WRITE LINE: ".len()..]) {
                    Some(StatusLine::Listening) => self.listening = true,
                    Some(StatusLine::Running { job }) => self.job_name = Some(job),
                    Some(StatusLine::Completed) | None => {}
                }
            }
            "Terminal" if text.starts_with("WRITE ERROR") => {
                self.registration_gone |= GONE.iter().any(|part| text.contains(part))
            }
            _ => {}
        }
    }

    /// Whether a message since the last Worker may still become one. The two files give no common
    /// order, so drops are first set against the earlier messages that never became Workers.
    pub fn message_pending(&self) -> bool {
        let earlier_drops = self.messages_before_last_worker.saturating_sub(self.workers);
        self.messages - self.messages_before_last_worker > self.dropped.saturating_sub(earlier_drops)
    }
}

/// One Worker.
#[derive(Debug, Default)]
pub struct WorkerTrace {
    pub message: JobMessage,
    /// It has sent the job's result.
    pub completed: bool,
    pub result: Option<String>,
    /// A step is being processed that is neither a post step nor the runner's own tidying up.
    pub in_main_step: bool,
    /// Only cleanup steps will run from here on.
    pub failed: bool,
    /// The last step failed, with `continue-on-error`.
    pub forgiven: bool,
    in_message: bool,
    has_job: bool,
    shutting_down: bool,
    step_cancelled: bool,
}

impl WorkerTrace {
    pub fn log_line(&mut self, line: &str) {
        let Some((source, text)) = entry(line) else {
            if self.in_message {
                self.message.line(line);
            }
            return;
        };
        self.has_job |= std::mem::take(&mut self.in_message);
        let after = |start| text.strip_prefix(start);
        match source {
            // A Worker that came and went between two looks has left its lines unread.
            "Worker" if text.starts_with("Job message:") => {
                *self = Self { in_message: true, shutting_down: self.shutting_down, ..Self::default() }
            }
            "Worker" if text.starts_with("Job completed.") => self.completed = true,
            "HostContext" if text.starts_with("Runner will be shutdown for") => self.shutting_down = true,
            "JobRunner" => {
                self.result = after("Job result after all job steps finish: ")
                    .map(|result| result.trim().to_lowercase())
                    .or(self.result.take())
            }
            // The job is marked failed just before this line. A cancel from GitHub writes it too.
            "StepsRunner" if text.starts_with("Cancel current running step") => {
                self.step_cancelled = self.shutting_down
            }
            "StepsRunner" if text.starts_with("Current state: job state") => {
                self.failed = text.contains("'Failed'") || text.contains("'Canceled'")
            }
            "StepsRunner" if text.starts_with("Processing step: ") => {
                let tidying = ["'Post ", "'Stop containers'", "'Complete runner'"];
                self.in_main_step = after("Processing step: DisplayName=")
                    .is_some_and(|name| !tidying.iter().any(|start| name.starts_with(start)));
                self.forgiven = false;
            }
            "CompositeActionHandler"
                if text.starts_with("Update job result with current composite step result 'Failed'") =>
            {
                self.failed = true
            }
            "CompositeActionHandler" if text.starts_with("Processing embedded step") => self.forgiven = false,
            "ExecutionContext" if text.starts_with("Updated step result (continue on error)") => {
                (self.forgiven, self.failed) = (true, false)
            }
            _ => {}
        }
    }

    pub fn cancellation(&self) -> Cancellation {
        if self.step_cancelled {
            Cancellation::Underway
        } else if self.has_job && !self.shutting_down {
            Cancellation::NotYet
        } else {
            Cancellation::Unknown
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MESSAGE: PerfLine = PerfLine::JobMessage;
    const SENT: PerfLine = PerfLine::SentToWorker;
    const SKIPPED: &str = "[2026-12-25 05:01:04Z INFO Runner] Skipping message Job. Conflict";

    proptest! {
        #![proptest_config(crate::seeded(256))]

        /// Each earlier message became a Worker or was skipped, in any mix.
        #[test]
        fn only_the_last_message_is_pending(became_worker: Vec<bool>) {
            let mut trace = ListenerTrace::default();
            for became_worker in became_worker {
                trace.perf_line(MESSAGE);
                prop_assert!(trace.message_pending());
                if became_worker { trace.perf_line(SENT) } else { trace.log_line(SKIPPED) }
                prop_assert!(!trace.message_pending());
            }
        }
    }

    #[test]
    fn a_neighbours_message_is_pending_until_it_is_settled_and_hides_none_of_ours() {
        let mut trace = ListenerTrace::default();
        [MESSAGE, MESSAGE].into_iter().for_each(|line| trace.perf_line(line));
        assert!(trace.forget_message() && trace.message_pending());
        [MESSAGE, SENT, MESSAGE].into_iter().for_each(|line| trace.perf_line(line));
        assert!(trace.forget_message() && trace.message_pending());
        assert!(trace.forget_message() && !trace.message_pending());
        assert!(!trace.forget_message());
    }

    #[test]
    fn a_message_that_vanished_does_not_outlive_the_next_job() {
        let mut trace = ListenerTrace::default();
        [MESSAGE, MESSAGE, SENT].into_iter().for_each(|line| trace.perf_line(line));
        assert!(!trace.message_pending());
    }

    #[test]
    fn an_earlier_cancel_from_github_is_not_ours() {
        let mut trace = WorkerTrace::default();
        assert_eq!(trace.cancellation(), Cancellation::Unknown);
        trace.log_line("[2026-12-25 05:01:04Z INFO Worker] Job message:");
        trace.log_line("[2026-12-25 05:01:04Z INFO StepsRunner] Cancel current running step.");
        assert_eq!(trace.cancellation(), Cancellation::NotYet);
        trace.log_line("[2026-12-25 05:01:05Z INFO HostContext] Runner will be shutdown for UserCancelled");
        trace.log_line("[2026-12-25 05:01:05Z INFO StepsRunner] Cancel current running step.");
        assert_eq!(trace.cancellation(), Cancellation::Underway);
    }
}

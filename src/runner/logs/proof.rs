//! Decides whether GitHub has accepted the result of a job whose Worker has exited. Neither the Worker nor the Listener
//! logs a successful report, so success is inferred from what each does next, and from the absence of the errors that a
//! failure would have logged.

use std::time::Duration;

use super::listener_trace::{Handover, ReportForWorker};
use super::worker_trace::{OwnReport, WorkerTrace};

/// The job results, in the order of their exit codes. A Worker exits with 100 plus the result's index only after its
/// report, and with 1 if the report has failed.
const RESULTS: [&str; 6] = ["succeeded", "succeededwithissues", "failed", "canceled", "skipped", "abandoned"];
/// The exit code after SIGTERM. .NET lets the Worker finish, and then exits with this code in place of the Worker's
/// own.
const AFTER_SIGTERM: u32 = 143;
const THREW: u32 = 1;
/// A Worker that exits sooner than this after SIGTERM was not cut off by .NET, which ends it after 30 s whatever it is
/// doing. The margin is for the logs' times, which are truncated to whole seconds.
const WITHIN_THE_RUNTIMES_LIMIT: Duration = Duration::from_secs(29);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proof {
    /// The Worker has reported the job. Holds the job's result, if that is known.
    ByWorker(Option<String>),
    /// The Listener has reported the job as failed, in place of the Worker.
    ByListener,
}

/// Returns who has reported the job, or None if the logs do not prove a report.
pub fn of_report(worker: &WorkerTrace, handover: Handover) -> Option<Proof> {
    let OwnReport { begun, an_attempt_failed, given_up, over, .. } = worker.report;
    // On GHES a Worker exits with its result even if its report was refused because the job had been ended.
    let exit = handover.worker_exit.filter(|_| !handover.dismissed);
    let by_exit_code = exit.and_then(|code| RESULTS.get(code.checked_sub(100)? as usize));
    // A Worker that the Listener has told to cancel never logs `Job completed.`, and after SIGTERM its exit code says
    // nothing either. But such a Worker exits before .NET's time limit only if it has finished.
    let lasted = worker.sigterm_at.zip(handover.exit_at).and_then(|(sigterm, exit)| exit.duration_since(sigterm).ok());
    let left_in_time = matches!(handover.worker_exit, Some(AFTER_SIGTERM) | None)
        && lasted.is_some_and(|lasted| lasted < WITHIN_THE_RUNTIMES_LIMIT);
    let over = over || (worker.told_to_cancel && left_in_time && !handover.dismissed);
    let by_log = match handover.worker_exit {
        Some(THREW) => false,
        // After SIGTERM, the Worker can exit before it has logged that it is giving up on the report.
        Some(AFTER_SIGTERM) => begun && over && !worker.report.may_have_run_out_of_attempts(),
        Some(_) | None => begun && over && !an_attempt_failed,
    };
    if !given_up && (by_log || by_exit_code.is_some()) {
        Some(Proof::ByWorker(worker.result.clone().or(by_exit_code.map(|&result| result.into()))))
    } else {
        (handover.report_for_worker == ReportForWorker::Accepted).then_some(Proof::ByListener)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::logs::listener_trace::ListenerTrace;

    const SIGTERM: &str = "[2030-01-01 00:00:00Z INFO HostContext] Runner will be shutdown for UserCancelled";
    const TOLD: &str = "[2030-01-01 00:00:00Z INFO Worker] Cancellation/Shutdown message received.";
    const CANCELS: &str = "[2030-01-01 00:00:00Z INFO StepsRunner] Cancel current running step.";

    fn is_proven(lines: &[&str], exit: u32, second: u32) -> bool {
        let (mut worker, mut listener) = (WorkerTrace::default(), ListenerTrace::default());
        worker.has_job = true;
        lines.iter().for_each(|line| worker.log_line(line));
        worker.log_line("[2030-01-01 00:00:01Z INFO JobRunner] Raising job completed against run service");
        listener.log_line("[2030-01-01 00:00:00Z INFO JobDispatcher] Send job request message to worker");
        let header = format!("[2030-01-01 00:00:{second:02}Z INFO ProcessInvokerWrapper]");
        listener.log_line(&format!("{header} Finished process 9 with exit code {exit}, and elapsed time 00:00:01."));
        of_report(&worker, listener.handover(1).unwrap()).is_some()
    }

    #[test]
    fn a_worker_that_had_both_sigterm_and_the_listeners_word_has_reported_only_if_it_left_by_itself() {
        assert!(is_proven(&[SIGTERM, TOLD], 143, 2) && is_proven(&[SIGTERM, TOLD], 0, 2));
        assert!(is_proven(&[TOLD, CANCELS, SIGTERM], 143, 2));
        assert!(!is_proven(&[SIGTERM, TOLD], 143, 30) && !is_proven(&[SIGTERM, TOLD], 137, 2));
        assert!(!is_proven(&[TOLD, SIGTERM], 143, 2));
    }
}

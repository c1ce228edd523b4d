//! Whether GitHub has accepted the result of a job whose Worker is gone. Neither process logs that, so it follows
//! from what each does next, and from the absence of the errors that it would have logged.

use super::listener_trace::{Handover, ReportForWorker};
use super::worker_trace::{OwnReport, WorkerTrace};

/// A Worker exits with 100 plus the index of its result here only after its report, and with 1 if that has failed.
const RESULTS: [&str; 6] = ["succeeded", "succeededwithissues", "failed", "canceled", "skipped", "abandoned"];
/// .NET lets a Worker finish after SIGTERM, and then exits with this in place of any code of the Worker's own.
const AFTER_SIGTERM: u32 = 143;
const THREW: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proof {
    /// With the job's result, if that is known.
    ByWorker(Option<String>),
    /// It has failed the job in the Worker's place.
    ByListener,
}

pub fn of_report(worker: &WorkerTrace, handover: Handover) -> Option<Proof> {
    let OwnReport { begun, an_attempt_failed, given_up, over, .. } = worker.report;
    // On GHES a Worker exits with its result even if its report was refused because the job had been ended.
    let exit = handover.worker_exit.filter(|_| !handover.dismissed);
    let by_exit_code = exit.and_then(|code| RESULTS.get(code.checked_sub(100)? as usize));
    let by_log = match handover.worker_exit {
        Some(THREW) => false,
        // That exit can come before the Worker has logged that it gives up.
        Some(AFTER_SIGTERM) => begun && over && !worker.report.may_have_run_out_of_attempts(),
        Some(_) | None => begun && over && !an_attempt_failed,
    };
    if !given_up && (by_log || by_exit_code.is_some()) {
        Some(Proof::ByWorker(worker.result.clone().or(by_exit_code.map(|&result| result.into()))))
    } else {
        (handover.report_for_worker == ReportForWorker::Accepted).then_some(Proof::ByListener)
    }
}

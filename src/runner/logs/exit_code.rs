//! What a Listener's exit code means, whether it comes from the process or from its log.

use crate::lifecycle::ExitCause;

pub fn cause_of_exit_code(code: i32) -> ExitCause {
    match code {
        // Codes from 100 are a job's result, which the Listener returns if ACTIONS_RUNNER_RETURN_JOB_RESULT_FOR_HOSTED
        // is set.
        0 | 100..=105 => ExitCause::Finished,
        1 => ExitCause::Fatal,
        2 => ExitCause::Retryable,
        3 | 4 => ExitCause::Updating,
        5 => ExitCause::SessionConflict,
        7 => ExitCause::Outdated,
        code => ExitCause::UnknownCode(code),
    }
}

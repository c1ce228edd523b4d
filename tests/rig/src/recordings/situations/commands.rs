//! Situations in which the runner's `configure` or `remove` command runs.

use crate::recordings::Recording;
use crate::recordings::stage::{RUNNER, Stage};
use crate::{Fault, GitHub};

const REGISTRATION: &str = "/actions/runner-registration";

pub fn configure(stage: &Stage) -> Recording {
    stage.configure(&stage.github.registration_token(), "")
}

pub fn configure_bad_token(stage: &Stage) -> Recording {
    stage.configure("UNKNOWN", "")
}

pub fn configure_expired_token(stage: &Stage) -> Recording {
    let token = stage.github.registration_token();
    stage.github.expire_tokens();
    stage.configure(&token, "")
}

pub fn configure_forbidden(stage: &Stage) -> Recording {
    stage.github.inject("POST", REGISTRATION, Fault::status(403));
    configure(stage)
}

pub fn configure_rate_limited(stage: &Stage) -> Recording {
    stage.github.inject("POST", REGISTRATION, Fault::status(403).body(r#"{"message":"API rate limit exceeded"}"#));
    configure(stage)
}

pub fn configure_bad_group(stage: &Stage) -> Recording {
    stage.configure(&stage.github.registration_token(), "--runnergroup Missing")
}

/// Runs `configure` with no token.
pub fn configure_invalid(stage: &Stage) -> Recording {
    stage.command(&format!("configure --url {}", GitHub::REPO_URL))
}

pub fn configure_full_disk(stage: &Stage) -> Recording {
    stage.home.leave_no_space_for_logs("Runner");
    configure(stage)
}

pub fn remove(stage: &Stage) -> Recording {
    stage.register("");
    run_remove(stage)
}

pub fn remove_absent(stage: &Stage) -> Recording {
    stage.register("");
    stage.github.delete_runner(RUNNER);
    run_remove(stage)
}

pub fn remove_unconfigured(stage: &Stage) -> Recording {
    run_remove(stage)
}

pub fn remove_full_disk(stage: &Stage) -> Recording {
    stage.register("");
    stage.home.leave_no_space_for_logs("Runner");
    run_remove(stage)
}

/// Runs `remove` in a home with the `.service` file that `svc.sh install` leaves.
pub fn remove_service(stage: &Stage) -> Recording {
    stage.register("");
    stage.home.write(".service", "actions.runner.service\n");
    run_remove(stage)
}

fn run_remove(stage: &Stage) -> Recording {
    stage.command(&format!("remove --token {}", stage.github.registration_token()))
}

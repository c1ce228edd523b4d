//! A Listener that starts, polls and takes messages, and never gets as far as a Worker.

use crate::recordings::Recording;
use crate::recordings::stage::{JOB, RUNNER, Stage};
use crate::{Container, DeletedAnswer, Fault, GitHub, Job};

const POLL: &str = "/message";

pub fn idle_stop(stage: &Stage) -> Recording {
    stage.interrupt_and_record(&start_listening(stage))
}

pub fn run_full_disk(stage: &Stage) -> Recording {
    stage.home.leave_no_space_for_logs("Runner");
    stage.record(&stage.start_ephemeral())
}

pub fn perf_unwritable(stage: &Stage) -> Recording {
    stage.make_perf_file_unwritable();
    idle_stop(stage)
}

/// It lasts into the second round of the outermost retries, each of twenty polls. A job then shows that it is over.
pub fn poll_outage(stage: &Stage) -> Recording {
    let runner = start_listening(stage);
    stage.github.inject("GET", POLL, Fault::status(503).times(21));
    stage.github.queue(Job::new(JOB).run("true"));
    stage.record(&runner)
}

pub fn deleted_404(stage: &Stage) -> Recording {
    let runner = start_listening(stage);
    stage.github.delete_runner(RUNNER);
    stage.record(&runner)
}

/// It is stopped in the long pause after its first five polls.
pub fn deleted_401(stage: &Stage) -> Recording {
    stage.github.set(|knobs| knobs.deleted_answer = DeletedAnswer::Unauthorized);
    let runner = start_listening(stage);
    stage.github.delete_runner(RUNNER);
    stage.wait_for_listener_log("Sleeping for ", 1);
    stage.interrupt_and_record(&runner)
}

pub fn deleted_before_start(stage: &Stage) -> Recording {
    let jit_config = stage.github.jit_config(RUNNER);
    stage.github.delete_runner(RUNNER);
    stage.record(&stage.start_with(&jit_config))
}

pub fn acquire_refused(stage: &Stage) -> Recording {
    stage.github.inject("POST", "/acquirejob", Fault::job_refused(409));
    offer_job_until(stage, "Skipping message Job.")
}

pub fn acquire_fails(stage: &Stage) -> Recording {
    stage.github.inject("POST", "/acquirejob", Fault::status(500));
    offer_job_until(stage, "Caught exception from acquiring job message")
}

pub fn first_renewal_refused(stage: &Stage) -> Recording {
    stage.github.inject("POST", "/renewjob", Fault::job_refused(404));
    stage.run_job(Job::new(JOB).run("true"))
}

pub fn message_during_update(stage: &Stage) -> Recording {
    let runner = start_listening(stage);
    let download = stage.github.hold_request("GET", GitHub::PACKAGE_PATH);
    stage.github.order_update(Vec::new());
    download.wait_until_held();
    stage.github.queue(Job::new(JOB).run("true"));
    stage.wait_for_listener_log("Skip message deletion for job request", 1);
    stage.wait_for_idle_poll(3);
    stage.interrupt_and_record(&runner)
}

fn start_listening(stage: &Stage) -> Container {
    let runner = stage.start_ephemeral();
    stage.github.wait_until_listening();
    runner
}

/// The job is offered only once.
fn offer_job_until(stage: &Stage, logged: &str) -> Recording {
    stage.github.set(|knobs| knobs.assignment_timeout = std::time::Duration::from_secs(3600));
    let runner = start_listening(stage);
    stage.github.queue(Job::new(JOB).run("true"));
    stage.wait_for_listener_log(logged, 1);
    stage.wait_for_idle_poll(2);
    stage.interrupt_and_record(&runner)
}

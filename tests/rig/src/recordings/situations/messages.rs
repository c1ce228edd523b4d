//! Situations in which a Listener starts, polls and receives messages. Most end before any Worker starts.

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

/// Deletes the perf file's directory before a job message arrives. The job is refused, since a Worker would create the
/// directory again.
pub fn perf_dir_deleted(stage: &Stage) -> Recording {
    stage.github.inject("POST", "/acquirejob", Fault::job_refused(409));
    let runner = start_listening(stage);
    stage.delete_perf_dir();
    offer_job_until(stage, &runner, "Skipping message Job.")
}

/// Fails one poll more than a full round of the Listener's retries, which is twenty polls on the broker.
pub fn poll_outage(stage: &Stage) -> Recording {
    fail_polls(stage, 21)
}

/// Fails one poll more than a full round of the Listener's retries, which is four polls on GHES.
pub fn short_poll_outage(stage: &Stage) -> Recording {
    fail_polls(stage, 5)
}

pub fn session_outage(stage: &Stage) -> Recording {
    stage.github.inject("POST", "/broker/session", Fault::status(500).times(1));
    idle_stop(stage)
}

/// Deletes a listening runner. The Listener is interrupted in its first long pause, unless it has exited before then.
pub fn deleted_404(stage: &Stage) -> Recording {
    let runner = start_listening(stage);
    stage.github.delete_runner(RUNNER);
    stage.wait_for_listener_log(&runner, "Sleeping for ");
    stage.interrupt_and_record(&runner).cut_after("listener", "Sleeping for ")
}

pub fn deleted_401(stage: &Stage) -> Recording {
    stage.github.set(|knobs| knobs.deleted_answer = DeletedAnswer::Unauthorized);
    deleted_404(stage)
}

pub fn deleted_before_start(stage: &Stage) -> Recording {
    let jit_config = stage.github.jit_config(RUNNER);
    stage.github.delete_runner(RUNNER);
    stage.record(&stage.start_with(&jit_config))
}

pub fn acquire_refused(stage: &Stage) -> Recording {
    stage.github.inject("POST", "/acquirejob", Fault::job_refused(409));
    offer_job_until(stage, &start_listening(stage), "Skipping message Job.")
}

pub fn acquire_fails(stage: &Stage) -> Recording {
    stage.github.inject("POST", "/acquirejob", Fault::status(500));
    offer_job_until(stage, &start_listening(stage), "Caught exception from acquiring job message")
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
    stage.wait_for_listener_log(&runner, "Skip message deletion for job request");
    stage.wait_for_idle_poll(3);
    stage.interrupt_and_record(&runner)
}

/// Fails `times` polls, enough for the outage to last into a second round of retries. A job then shows that the outage
/// is over.
fn fail_polls(stage: &Stage, times: usize) -> Recording {
    let runner = start_listening(stage);
    stage.github.inject("GET", POLL, Fault::status(503).times(times));
    stage.github.queue(Job::new(JOB).run("true"));
    stage.record(&runner)
}

fn start_listening(stage: &Stage) -> Container {
    let runner = stage.start_ephemeral();
    stage.github.wait_until_listening();
    runner
}

/// Queues a job, and interrupts the Listener once it has logged `logged` and polled again. A long assignment timeout
/// ensures that the job is offered only once.
fn offer_job_until(stage: &Stage, runner: &Container, logged: &str) -> Recording {
    stage.github.set(|knobs| knobs.assignment_timeout = std::time::Duration::from_secs(3600));
    stage.github.queue(Job::new(JOB).run("true"));
    stage.wait_for_listener_log(runner, logged);
    stage.wait_for_idle_poll(2);
    stage.interrupt_and_record(runner)
}

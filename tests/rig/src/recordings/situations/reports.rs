//! Situations in which a job ends before its last step, or its report to GitHub fails.

use crate::hazards::Disk;
use crate::recordings::Recording;
use crate::recordings::stage::{JOB, RUNNER, Stage};
use crate::{Fault, Job, Signal};

const REPORT: &str = "/completejob";

pub fn worker_sigterm(stage: &Stage) -> Recording {
    signal_worker(stage, Signal::SIGTERM)
}

pub fn worker_killed(stage: &Stage) -> Recording {
    signal_worker(stage, Signal::SIGKILL)
}

pub fn worker_killed_unreported(stage: &Stage) -> Recording {
    stage.github.inject("POST", REPORT, Fault::status(500));
    worker_killed(stage)
}

/// The Worker dies before it has read its job, but after the Listener has written the job to the pipe.
pub fn worker_dies_at_once(stage: &Stage) -> Recording {
    let sent = r#"until grep -q SentJobToWorker "$RUNNER_PERFLOG/Runner.perf"; do sleep 0.05; done"#;
    stage.home.write("bin/Runner.Worker", &format!("#!/bin/bash\n{sent}\necho cannot start >&2\nexit 1\n"));
    stage.run_job(Job::new(JOB).run("true"))
}

/// The Worker dies while the Listener is still sending the job, which is too long for the pipe's buffer.
pub fn worker_dies_unsent(stage: &Stage) -> Recording {
    stage.home.write("bin/Runner.Worker", "#!/bin/bash\nexit 1\n");
    stage.run_job(Job::new(JOB).run("#".repeat(100_000)))
}

pub fn worker_full_disk(stage: &Stage) -> Recording {
    stage.home.leave_no_space_for_logs("Worker");
    stage.run_job(Job::new(JOB).run("true"))
}

/// A step fills the disk that holds the Worker's log. The Listener's log is elsewhere, since on a full disk the amount
/// that the Listener could still write would vary.
pub fn job_fills_disk(stage: &Stage) -> Recording {
    let dir = stage.home.join("disk");
    let _disk = Disk::mount(&dir).expect("a loop device");
    stage.home.keep_logs_in("Worker", &dir);
    let fill = format!("cat /dev/zero >{0}/big || until ! echo >{0}/small$((n += 1)); do :; done", dir.display());
    stage.run_job(Job::new(JOB).run(fill)).cut_after("worker", "Starting the step.")
}

pub fn report_refused(stage: &Stage) -> Recording {
    stage.github.inject("POST", REPORT, Fault::status(401));
    stage.run_job(Job::new(JOB).run("true"))
}

pub fn report_fails(stage: &Stage) -> Recording {
    stage.github.inject("POST", REPORT, Fault::status(500));
    stage.run_job(Job::new(JOB).run("true"))
}

pub fn report_retried(stage: &Stage) -> Recording {
    stage.github.inject("POST", REPORT, Fault::status(503).times(1));
    stage.run_job(Job::new(JOB).run("true"))
}

pub fn cancelled(stage: &Stage) -> Recording {
    let (runner, _step) = stage.start_busy();
    stage.github.cancel(JOB);
    stage.record(&runner)
}

/// GitHub ends a running job, and the Listener finds out when it next renews the job's lease.
pub fn job_ended_by_github(stage: &Stage) -> Recording {
    stage.github.set(|knobs| knobs.ephemeral_deletion = None);
    stage.home.hurry_renewals();
    let (runner, _step) = stage.start_busy();
    stage.github.end_job(JOB);
    stage.record(&runner)
}

pub fn listener_sigint(stage: &Stage) -> Recording {
    let (runner, _step) = stage.start_busy();
    stage.interrupt_and_record(&runner)
}

pub fn deleted_mid_job(stage: &Stage) -> Recording {
    let (runner, _step) = stage.start_busy();
    stage.github.delete_runner(RUNNER);
    stage.record(&runner)
}

fn signal_worker(stage: &Stage, signal: Signal) -> Recording {
    let (runner, _step) = stage.start_busy();
    runner.process("Runner.Worker").signal(signal);
    stage.record(&runner)
}

//! How the Worker runs a step's process, keeps its log, and ends a job.

use std::fs;
use std::io::Write;
use std::time::Instant;

use rig::hazards::Lease;
use rig::{Job, Outcome, Queue, Step};

use crate::bench::*;

#[test]
fn a_step_is_reaped_at_once_and_ends_when_its_output_closes() {
    let bench = Bench::new();
    let (runner, step) = bench.busy(bench.jit_listener());
    let worker = runner.process("Runner.Worker").pid;
    let pid = runner.processes().into_iter().find(|process| process.parent == worker).unwrap().pid;
    let mut stderr = open_output(pid, 2);
    step.open();
    wait_until_reaped(&runner, pid);
    stderr.write_all(b"::error::late\n").unwrap();
    drop(stderr);
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Succeeded);
    assert!(bench.github.verdict().job("build").annotations.iter().any(|annotation| annotation.message == "late"));
}

#[test]
fn the_worker_gives_up_on_a_steps_output_that_stays_open() {
    let bench = Bench::new();
    let (_runner, step) = (bench.pod.start(bench.jit_listener()), bench.github.latch("step"));
    bench.github.queue(Job::new("build").run(format!("sleep 600 & {}", step.command())));
    step.wait_until_held();
    let opened = Instant::now();
    step.open();
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Succeeded);
    assert!(opened.elapsed() >= PIPE_WAIT);
}

#[test]
fn the_worker_holds_a_page_of_the_step_and_one_of_the_job_and_deletes_them_after_their_upload() {
    for queue in [Queue::Broker, Queue::Ghes] {
        let bench = Bench::on(queue);
        let (runner, step) = (bench.pod.start(bench.jit_listener()), bench.github.latch("step"));
        bench.github.queue(Job::new("build").run(format!("{}; seq -f ::error::%g 11", step.command())));
        step.wait_until_held();
        let descriptors = fs::read_dir(format!("/proc/{}/fd", runner.process("Runner.Worker").pid)).unwrap();
        let files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.ok()?.path()).ok());
        let of_job = format!("_{}_1.log", bench.github.verdict().job("build").id);
        let (job_pages, step_pages): (Vec<_>, Vec<_>) = files
            .filter(|file| file.starts_with(bench.home.join("_diag/pages")))
            .partition(|page| page.to_string_lossy().ends_with(&of_job));
        assert_eq!((job_pages.len(), step_pages.len()), (1, 1), "{job_pages:?} {step_pages:?}");
        let page = fs::File::open(&step_pages[0]).unwrap();
        step.open();
        bench.github.wait_for_result("build");
        assert!(std::io::read_to_string(page).unwrap().ends_with(" ##[error]11\n"));
        assert_eq!(fs::read_dir(bench.home.join("_diag/pages")).unwrap().count(), 0, "{queue:?}");
    }
}

#[test]
fn a_lease_on_the_telemetry_file_holds_the_worker_after_its_uploads_and_before_its_report() {
    for (queue, set_up_fails) in
        [(Queue::Broker, false), (Queue::Ghes, false), (Queue::Broker, true), (Queue::Ghes, true)]
    {
        let bench = Bench::on(queue);
        let (telemetry, litter) = (bench.home.join("_diag/.telemetry"), bench.home.join("_work/_temp/litter"));
        for dir in ["_diag", "_work"] {
            fs::create_dir_all(bench.home.join(dir)).unwrap();
        }
        if set_up_fails {
            bench.home.write("_work/repo", "");
        }
        fs::write(&telemetry, "").unwrap();
        let lease = Lease::exclusive(&telemetry);
        let runner = bench.pod.start(bench.jit_listener());
        let job = Job::new("build").output("version", "1.2").run("touch $RUNNER_TEMP/litter; echo built; false");
        bench.github.queue(job.run("true").step(Step::new("tidy", "echo tidied").when("always()")));
        runner.wait_for_processes("the Worker to open the file", |_| lease.is_contested());

        let verdict = bench.github.verdict();
        let job = verdict.job("build");
        let steps = Vec::from_iter(job.live_steps.values().map(|(name, result)| format!("{name} {result}"))).join(", ");
        if set_up_fails {
            assert_eq!(steps, "Set up job failed", "{queue:?}");
        } else {
            let all = "Set up job succeeded, step1 failed, step2 skipped, tidy succeeded, Complete job succeeded";
            assert_eq!(steps, all, "{queue:?}");
            assert!(job.printed("built") && job.printed("tidied"), "{}", job.log);
        }
        assert!(job.outcome == Outcome::Stranded && job.outputs.is_empty() && !litter.exists());
        let log = bench.home.diag("Worker");
        assert!(log.contains("all queues are drained.") && !log.contains("Raising job completed"), "{log}");

        drop(lease);
        assert_eq!(bench.github.wait_for_result("build"), Outcome::Failed);
        assert!(!telemetry.exists());
        let version = bench.github.verdict().job("build").outputs.get("version").cloned();
        assert_eq!(version.as_deref(), (!set_up_fails).then_some("1.2"), "{queue:?}");
    }
}

#[test]
fn a_step_gets_an_oom_score_adj_of_500_or_the_variables() {
    for (variable, expected) in [("", 500), ("900", 900), ("1001", 500)] {
        let bench = Bench::new();
        let (runner, _step) = bench.busy(bench.jit_listener().env("PIPELINE_JOB_OOMSCOREADJ", variable));
        runner.wait_for_processes("the step's start to be logged", |_| {
            bench.home.diag("Worker").contains("Process started with")
        });
        let worker = runner.process("Runner.Worker").pid;
        let step = runner.processes().into_iter().find(|process| process.parent == worker).unwrap().pid;
        let adjustment = |pid| fs::read_to_string(format!("/proc/{pid}/oom_score_adj")).unwrap().trim().parse::<i32>();
        assert_eq!(adjustment(step), Ok(expected));
        assert_eq!(adjustment(worker), adjustment(runner.process("Runner.Listener").pid));
    }
}

//! What becomes of a running job when one of the runner's processes gets a signal.

use std::time::{Duration, Instant};

use rig::hazards::Lease;
use rig::{Job, Outcome, Signal, Step};

use crate::bench::*;

#[test]
fn sigint_fails_the_job_slowly_and_skips_always_steps() {
    let bench = Bench::new();
    let runner = bench.pod.start(bench.jit_listener());
    let step = bench.github.latch("step");
    let job = Job::new("build").run(step.command());
    bench.github.queue(job.step(Step::new("last", "true").when("always()")));
    step.wait_until_held();
    let signalled = Instant::now();
    runner.process("Runner.Listener").signal(Signal::SIGINT);

    assert_eq!(listener_exit(&runner), 0);
    assert!(signalled.elapsed() > Duration::from_secs(12));
    let verdict = bench.github.verdict();
    let job = verdict.job("build");
    assert_eq!(job.outcome, Outcome::Failed);
    assert_eq!((job.step("step1"), job.step("last")), (Some("canceled"), Some("skipped")));
    assert_in_order(&runner.log(), &["Exiting...\n", "completed with result: Canceled"]);
    let noticed = ["Runner will be shutdown for", "Cancel current running step"];
    assert_in_order(&bench.home.diag("Worker"), &noticed);
    assert_eq!(bench.home.registration_files().len(), 3);
}

#[test]
fn sigint_kills_a_listener_that_has_not_logged_its_version() {
    let bench = Bench::new();
    bench.home.write("Runner.perf", "");
    let lease = Lease::take(&bench.home.join("Runner.perf")).unwrap();
    let runner = bench.pod.start(bench.jit_listener().env("RUNNER_PERFLOG", bench.home.path()));
    runner.wait_for_processes("the Listener's first line in the perf file", |_| lease.has_a_waiting_writer());
    runner.process("Runner.Listener").signal(Signal::SIGINT);
    assert_eq!(listener_exit(&runner), 130);
    assert!(!bench.home.diag("Runner").contains("] Version: "));
}

#[test]
fn a_cancel_from_the_server_runs_always_steps() {
    let bench = Bench::new();
    bench.busy(bench.jit_listener());
    bench.github.wait_for("a busy poll", |verdict| {
        verdict.calls.iter().any(|call| call.query.get("status").is_some_and(|s| s == "Busy"))
    });
    bench.github.cancel("build");
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Cancelled);
    assert_eq!(bench.github.verdict().job("build").step("last"), Some("succeeded"));
}

#[test]
fn a_signalled_worker_fails_the_job() {
    for (signal, step) in [(Signal::SIGTERM, Some("canceled")), (Signal::SIGKILL, None)] {
        let bench = Bench::new();
        let (runner, _step) = bench.busy(bench.jit_listener());
        runner.process("Runner.Worker").signal(signal);
        assert_eq!(listener_exit(&runner), 0);
        let verdict = bench.github.verdict();
        assert_eq!(verdict.outcome("build"), Outcome::Failed);
        assert_eq!(verdict.job("build").step("step1"), step);
    }
}

#[test]
fn a_listener_that_is_shutting_down_does_not_report_for_a_killed_worker() {
    let bench = Bench::new();
    let (runner, _step) = bench.busy(bench.jit_listener());
    let worker = runner.process("Runner.Worker");
    worker.signal(Signal::SIGSTOP);
    runner.process("Runner.Listener").signal(Signal::SIGINT);
    runner.wait_for_processes("the cancellation", |_| {
        bench.home.diag("Runner").contains("Send job cancellation message")
    });
    worker.signal(Signal::SIGKILL);
    assert_eq!(listener_exit(&runner), 0);
    assert_eq!(bench.github.verdict().outcome("build"), Outcome::Stranded);
}

#[test]
fn a_worker_outlives_its_listener() {
    let bench = Bench::new();
    let (runner, step) = bench.busy(bench.jit_listener());
    runner.process("Runner.Listener").signal(Signal::SIGKILL);
    assert_eq!(listener_exit(&runner), 137);
    step.open();
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Succeeded);
}

#[test]
fn sigterm_after_sigint_ends_the_listener_before_the_report() {
    let bench = Bench::new();
    let report = bench.github.hold_request("POST", "/completejob");
    let (runner, _step) = bench.busy(bench.jit_listener());
    let listener = runner.process("Runner.Listener");
    listener.signal(Signal::SIGINT);
    report.wait_until_held();
    listener.signal(Signal::SIGTERM);
    assert_eq!(listener_exit(&runner), 143);
    runner.process("Runner.Worker");
    assert!(bench.github.verdict().runner("r1").is_online());
}

#[test]
fn an_inherited_ignored_sigint_stays_ignored() {
    let bench = Bench::new();
    let (runner, step) = bench.busy(bench.jit_listener().ignoring([Signal::SIGINT]));
    runner.process("Runner.Listener").signal(Signal::SIGINT);
    step.open();
    assert_eq!(listener_exit(&runner), 0);
    assert!(!runner.log().contains("Exiting..."));
}

#[test]
fn run_sh_with_its_trap_fails_the_job_on_eviction() {
    let bench = Bench::new();
    let spec = bench.spec("exec ./run.sh").env("RUNNER_MANUALLY_TRAP_SIG", "1");
    let (runner, _step) = bench.busy(spec.env(JIT, bench.github.jit_config("r1")));
    bench.pod.evict();
    assert_eq!(runner.wait().code, 143);
    assert_eq!(bench.github.verdict().outcome("build"), Outcome::Failed);
}

//! How the runner gets from a job message to a Worker, and what a signal does in between.

use rig::hazards::Lease;
use rig::{Container, Fault, Job, Outcome, Queue, Signal};

use crate::bench::*;

fn listener_with_a_leased_perf_file(bench: &Bench) -> (Container, Lease) {
    let (dir, mut lease) = (bench.pod.path("perf"), None);
    let runner = bench.pod.start(bench.jit_listener().env("RUNNER_PERFLOG", &dir));
    bench.github.wait_until_listening();
    runner.wait_for_processes("the lease", |_| {
        lease = Lease::take(&dir.join("Runner.perf"));
        lease.is_some()
    });
    (runner, lease.unwrap())
}

#[test]
fn on_ghes_a_job_whose_message_has_arrived_is_dispatched_despite_sigint() {
    let bench = Bench::on(Queue::Ghes);
    let (runner, lease) = listener_with_a_leased_perf_file(&bench);
    let deletion = bench.github.hold_request("DELETE", "/messages/");
    bench.github.queue(Job::new("build").run("exec sleep 600"));
    runner.wait_for_processes("the Listener to wait", |_| lease.has_a_waiting_writer());
    runner.process("Runner.Listener").signal(Signal::SIGINT);
    runner.wait_for_processes("the Listener to take it up", |_| bench.home.diag("Runner").contains("will be shutdown"));
    drop(lease);
    runner.process("Runner.Worker");
    deletion.open();
    assert_eq!(listener_exit(&runner), 0);
    assert!(matches!(bench.github.verdict().outcome("build"), Outcome::Failed | Outcome::Cancelled));
}

#[test]
fn a_signal_before_the_worker_strands_an_acquired_job_and_frees_any_other() {
    for (call, outcome) in [("/acknowledge", Outcome::Queued), ("/renewjob", Outcome::Stranded)] {
        let bench = Bench::on(Queue::Broker);
        let gate = bench.github.hold_request("POST", call);
        let runner = bench.pod.start(bench.jit_listener());
        bench.github.queue(Job::new("build").run("true"));
        gate.wait_until_held();
        runner.process("Runner.Listener").signal(Signal::SIGINT);
        assert_eq!(listener_exit(&runner), 0);
        let verdict = bench.github.verdict();
        assert_eq!(verdict.outcome("build"), outcome);
        assert_eq!(verdict.job("build").runner_id.is_none(), outcome == Outcome::Queued);
        assert!(!runner.log().contains("completed with result"));
    }
}

#[test]
fn a_refused_job_is_skipped_in_silence() {
    let bench = Bench::on(Queue::Broker);
    bench.github.inject("POST", "/acquirejob", Fault::job_refused(409));
    bench.github.queue(Job::new("build").run("true"));
    let runner = bench.pod.start(bench.jit_listener());
    let polls_again = |verdict: &rig::Verdict| verdict.calls_to("GET", "/message").len() > 1;
    bench.github.wait_for("a second poll", polls_again);
    assert!(bench.home.diag("Runner").contains("Z INFO Runner] Skipping message Job."));
    assert!(!runner.log().contains("Running job"));
}

#[test]
fn a_job_is_not_acquired_while_the_perf_file_is_leased_nor_after_a_sigint_meanwhile() {
    for (interrupted, outcome) in [(false, Outcome::Succeeded), (true, Outcome::Queued)] {
        let bench = Bench::on(Queue::Broker);
        let (runner, lease) = listener_with_a_leased_perf_file(&bench);
        bench.github.queue(Job::new("build").run("true"));
        runner.wait_for_processes("the Listener to wait", |_| lease.has_a_waiting_writer());
        assert_eq!(bench.github.verdict().outcome("build"), Outcome::Queued);
        if interrupted {
            runner.process("Runner.Listener").signal(Signal::SIGINT);
            runner.wait_for_processes("the Listener to take it up", |_| {
                bench.home.diag("Runner").contains("will be shutdown")
            });
        }
        drop(lease);
        assert_eq!((listener_exit(&runner), bench.github.verdict().outcome("build")), (0, outcome));
    }
}

#[test]
fn a_job_of_a_second_is_renewed_only_at_its_start_even_where_retries_are_hurried() {
    let bench = Bench::on(Queue::Broker);
    bench.home.hurry_retries();
    bench.github.queue(Job::new("build").run("sleep 1"));
    assert_eq!(listener_exit(&bench.pod.start(bench.jit_listener())), 0);
    let verdict = bench.github.verdict();
    assert_eq!((verdict.outcome("build"), verdict.calls_to("POST", "/renewjob").len()), (Outcome::Succeeded, 1));
}

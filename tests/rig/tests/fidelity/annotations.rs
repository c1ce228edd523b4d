//! What reaches GitHub as an annotation.

use std::io::Write;
use std::time::Instant;

use rig::{Job, Outcome, Queue, Signal, Step};

use crate::bench::*;

#[test]
fn a_steps_errors_become_annotations_up_to_ten_and_not_while_commands_are_stopped() {
    let bench = Bench::new();
    let _runner = bench.pod.start(bench.jit_listener());
    let job = Job::new("build")
        .run("echo '::error title=A title::first' >&2; echo summed up >>\"$GITHUB_STEP_SUMMARY\"")
        .run("echo ::stop-commands::a-token; echo ::error::unheard; echo ::a-token::")
        .run("seq -f '::error::%g' 11");
    bench.github.queue(job);
    bench.github.wait_for_result("build");
    let verdict = bench.github.verdict();
    let errors = verdict.job("build").annotations.iter().filter(|annotation| annotation.is_error);
    assert_eq!(errors.map(|error| error.message.as_str()).collect::<Vec<_>>().join(" "), "first 1 2 3 4 5 6 7 8 9 10");
    assert_eq!(verdict.job("build").summary, "summed up\n");
}

#[test]
fn a_killed_workers_stderr_becomes_the_only_annotation() {
    let bench = Bench::new();
    let _runner = bench.pod.start(bench.jit_listener());
    let last_words = "echo last words >/proc/$PPID/fd/2; kill -KILL $PPID";
    bench.github.queue(Job::new("build").run("echo ::error::lost").run(last_words));
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Failed);
    let verdict = bench.github.verdict();
    assert_eq!(
        verdict.job("build").annotations,
        [rig::github::Annotation { is_error: true, message: "last words".into() }]
    );
    assert_eq!(verdict.job("build").steps, []);
}

#[test]
fn every_error_is_logged_and_a_composite_actions_are_dropped_on_github_com_without_the_servers_flag() {
    for (queue, flag) in [(Queue::Broker, true), (Queue::Broker, false), (Queue::Ghes, true), (Queue::Ghes, false)] {
        let bench = Bench::on(queue);
        bench.github.set(|knobs| knobs.composite_annotations = flag);
        let _runner = bench.pod.start(bench.jit_listener());
        let action = "runs: {using: composite, steps: [{shell: bash, run: \"seq -f ::error::inner%g 11\"}]}";
        let job = Job::new("build").run(format!("mkdir action; echo '{action}' >action/action.yml"));
        bench.github.queue(job.step(Step::uses("composite", "./action")));
        bench.github.wait_for_result("build");
        let verdict = bench.github.verdict();
        let job = verdict.job("build");
        let annotations = job.annotations.iter().filter(|annotation| annotation.is_error);
        assert_eq!(annotations.count(), if flag || queue == Queue::Ghes { 10 } else { 0 }, "{queue:?}");
        assert!(job.printed("##[error]inner1") && job.printed("##[error]inner11"), "{}", job.log);
    }
}

#[test]
fn the_listener_waits_for_a_dead_workers_output_to_close_and_sends_all_its_lines_as_one_annotation() {
    for queue in [Queue::Broker, Queue::Ghes] {
        let bench = Bench::on(queue);
        let (runner, _step) = bench.busy(bench.jit_listener());
        let worker = runner.process("Runner.Worker");
        let mut stderr = open_output(worker.pid, 2);
        worker.signal(Signal::SIGKILL);
        wait_until_reaped(&runner, worker.pid);
        stderr.write_all(b"first\n\nsecond\n").unwrap();
        drop(stderr);
        assert_eq!(bench.github.wait_for_result("build"), Outcome::Failed);
        let verdict = bench.github.verdict();
        let messages = Vec::from_iter(verdict.job("build").annotations.iter().map(|annotation| &annotation.message));
        assert_eq!(messages, ["first\nsecond"], "{queue:?}");
    }
}

#[test]
fn the_listener_gives_up_on_a_dead_workers_output_that_stays_open() {
    let bench = Bench::new();
    let (runner, _step) = bench.busy(bench.jit_listener());
    let worker = runner.process("Runner.Worker");
    let _stdout = open_output(worker.pid, 1);
    let killed = Instant::now();
    worker.signal(Signal::SIGKILL);
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Failed);
    assert!(killed.elapsed() >= PIPE_WAIT);
}

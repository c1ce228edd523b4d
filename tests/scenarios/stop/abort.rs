//! A job that runs out of time is reported, and never as a success.

use std::time::{Duration, Instant};

use rig::{Container, Job, Outcome, Signal, Step};

use crate::fixtures::freeze_supervisor;
use crate::scene::*;

#[test]
fn on_default_settings_a_step_that_ignores_signals_is_reported_before_sigkill() {
    let scene = Scene::on_defaults();
    let (runner, _step) = scene.busy_with(scene.token(), |wait| Job::new(JOB).run(format!("trap '' INT TERM; {wait}")));
    let evicted = scene.pod.evict();

    exits(&runner, 0);
    let verdict = scene.github.verdict();
    assert_eq!(verdict.outcome(JOB), Outcome::Failed);
    assert!(verdict.job(JOB).reported_at.unwrap() - evicted >= secs(15));
    assert_says(
        &runner.log(),
        &["terminationGracePeriodSeconds of at least 30", "still draining", "is out of time", "reported to GitHub"],
    );
}

#[test]
fn on_default_settings_docker_stop_ends_in_a_report() {
    for mode in BOTH_MODES {
        let scene = Scene::on_defaults();
        let (runner, _step) = scene.busy_with(mode(&scene).outside_kubernetes(), |wait| {
            Job::new(JOB).run(format!("trap '' INT TERM; {wait}"))
        });
        scene.pod.evict_within(secs(10));
        scene.ends_with(&runner, Outcome::Failed);
        assert_says(&scene.stop_annotation(), &["The job had 5s"]);
    }
}

#[test]
fn a_job_whose_last_step_has_passed_by_the_deadline_is_left_to_report() {
    let scene = Scene::with_grace(12);
    let report = scene.github.hold_request("POST", "/completejob");
    let runner = scene.pod.start(scene.jit().env(TIMEOUT, "0").env(GRACE_PERIOD, "7"));
    scene.github.queue(Job::new(JOB).run("true"));
    report.wait_until_held();
    scene.drain(&runner);
    report.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert!(!runner.log().contains("is out of time"), "{}", runner.log());
}

#[test]
fn a_step_that_exits_0_on_sigint_does_not_turn_the_job_green() {
    let scene = Scene::new();
    let forgiving =
        |wait| Job::new(JOB).step(Step::new("last", format!("trap 'exit 0' INT; {wait} || true")).continue_on_error());
    let (runner, _step) = scene.busy_with(scene.token().env(TIMEOUT, "0"), forgiving);
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Failed);
}

#[test]
fn a_worker_that_hangs_is_killed_so_that_the_listener_reports() {
    let scene = Scene::with_grace(15);
    let (runner, _step) = scene.busy(scene.jit().env(TIMEOUT, "0"));
    runner.process("Runner.Worker").signal(Signal::SIGSTOP);
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Failed);
    assert_says(&runner.log(), &["the Worker has not reported the job; killing it"]);
    assert_says(&scene.stop_annotation(), &["SIGTERM"]);
}

#[test]
fn with_time_to_spare_a_slow_github_still_gets_the_results_of_the_steps() {
    let scene = Scene::new();
    let (runner, _step) = scene.busy(scene.token().env(TIMEOUT, "1"));
    let report = scene.github.hold_request("POST", "/completejob");
    scene.pod.evict();
    report.wait_until_held();
    // This wait is longer than a Worker gets within the ordinary reserve.
    assert!(!runner.exits_by(Instant::now() + secs(11)));
    assert!(!runner.log().contains("killing it"), "{}", runner.log());
    report.open();
    scene.ends_with(&runner, Outcome::Failed);
    assert_eq!(scene.github.verdict().job(JOB).step("step1"), Some("canceled"));
}

#[test]
fn where_the_ordinary_abort_cannot_fit_the_listener_reports_at_once() {
    let scene = Scene::with_grace(8);
    let (runner, _step) = scene.busy_with(scene.jit(), |wait| Job::new(JOB).run(format!("trap '' INT TERM; {wait}")));
    scene.github.set(|knobs| knobs.latency = Duration::from_millis(300));
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Failed);
    assert_says(&scene.stop_annotation(), &["The job had 4s"]);
    assert!(!runner.log().contains("asking the Worker to cancel"), "{}", runner.log());
}

#[test]
fn the_advice_and_the_annotation_fit_the_cause() {
    type Stop = fn(&Scene, &Container);
    let evict: Stop = |scene, _| _ = scene.pod.evict();
    let notice: Stop = |_, runner| _ = runner.exec([SUPERVISOR, "prestop", "--no-wait", "--within", "1"]);
    let quit: Stop = |_, runner| runner.signal(Signal::SIGQUIT);
    for (variable, value, stop, advice, cause) in [
        (TIMEOUT, "0", evict, "raise RUNNER_GRACEFUL_STOP_TIMEOUT", "(SIGTERM)"),
        (GRACE_PERIOD, "6", evict, "and RUNNER_TERMINATION_GRACE_PERIOD with it", "(SIGTERM)"),
        (TIMEOUT, "1h", notice, "The machine is going away", "its machine is going away"),
        (TIMEOUT, "1h", quit, "SIGQUIT or a second SIGINT asked for that", "SIGQUIT"),
    ] {
        let scene = Scene::new();
        let (runner, _step) = scene.busy(scene.jit().env(variable, value));
        stop(&scene, &runner);
        scene.ends_with(&runner, Outcome::Failed);
        let log = runner.log();
        let line = log.lines().find(|line| line.contains("is out of time")).unwrap();
        assert!(line.contains(advice) && line.contains("raise") == advice.contains("RUNNER_"), "{line}");
        assert_says(&scene.stop_annotation(), &[cause]);
    }
}

#[test]
fn a_worker_that_is_born_after_the_deadline_is_reported() {
    let scene = Scene::new();
    let gate = scene.github.hold_answer("POST", "/renewjob");
    let runner = scene.pod.start(scene.jit().env(TIMEOUT, "0"));
    scene.github.queue(Job::new(JOB).run("sleep 600"));
    gate.wait_until_held();
    scene.drain(&runner);
    gate.open();
    exits(&runner, 0);
    let outcome = scene.github.verdict().outcome(JOB);
    assert!(matches!(outcome, Outcome::Failed | Outcome::Cancelled), "{outcome}");
}

#[test]
fn a_worker_that_is_killed_in_a_drain_is_reported_before_the_listener_stops() {
    let scene = Scene::new();
    let (runner, _step) = scene.busy(scene.token());
    scene.drain(&runner);
    runner.process("Runner.Worker").signal(Signal::SIGKILL);
    scene.ends_with(&runner, Outcome::Failed);
}

#[test]
fn a_second_sigint_or_sigquit_aborts_now() {
    for second in [Signal::SIGINT, Signal::SIGQUIT] {
        let scene = Scene::new();
        let (runner, _step) = scene.busy(scene.jit());
        runner.signal(Signal::SIGINT);
        runner.wait_for_log("draining");
        runner.signal(second);
        scene.ends_with(&runner, Outcome::Failed);
    }
}

#[test]
fn with_everything_hung_it_still_exits_before_sigkill() {
    let scene = Scene::with_grace(8);
    let (runner, _step) = scene.busy(scene.token());
    for name in ["Runner.Worker", "Runner.Listener"] {
        runner.process(name).signal(Signal::SIGSTOP);
    }
    scene.github.inject("*", "/", rig::Fault::silence());
    scene.pod.evict();
    exits(&runner, 0);
    assert_says(&runner.log(), &["no sign that GitHub got its result", "is left behind"]);
}

#[test]
fn a_signal_that_a_step_under_sudo_refuses_is_logged() {
    if rig::skip_without_root() || rig::skip_without_programs(&["sudo"]) {
        return;
    }
    let scene = Scene::with_grace(20);
    let spec = scene.jit().with_sudo().env(TIMEOUT, "0");
    // sudo passes signals on, so its command ignores them, in order to be still running when the supervisor signals it
    // directly.
    let as_root = |wait| Job::new(JOB).run(format!(r#"sudo PATH="$PATH" sh -c "trap '' INT TERM; {wait}""#));
    let (runner, _step) = scene.busy_with(spec, as_root);
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Failed);
    assert_says(&runner.log(), &["was refused"]);
}

/// The supervisor is paused while the Listener reports and polls again, as can happen on a busy node.
#[test]
fn a_job_that_is_queued_behind_an_aborted_one_is_not_taken() {
    // GHES calls the runner busy for a minute after sending it the queued job, and the supervisor retries the removal
    // until the deadline.
    let scene = Scene::with_grace(25);
    let report = scene.github.hold_request("POST", "/completejob");
    let (runner, _step) = scene.busy(scene.token().env(TIMEOUT, "0"));
    scene.github.queue(Job::new("next").run("true"));
    scene.drain(&runner);
    report.wait_until_held();
    freeze_supervisor(&runner);
    report.open();
    runner.wait_for_processes("the next job's message", |_| scene.github.verdict().job("next").runner_id.is_some());
    assert!(!runner.exits_by(Instant::now() + secs(1)));
    runner.signal(Signal::SIGCONT);
    exits(&runner, 0);
    let verdict = scene.github.verdict();
    assert_eq!((verdict.outcome(JOB), verdict.outcome("next")), (Outcome::Failed, Outcome::Queued));
}

//! With `prestop --kubelet`, a job gets the pod's real grace period, and is reported when that period ends.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Instant;

use rig::{Container, Job, Outcome, Signal};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::scene::*;

#[track_caller]
fn assert_reported_at_the_last_call(scene: &Scene, runner: &Container) {
    let exit = scene.ends_with(runner, Outcome::Failed);
    assert!(scene.github.verdict().job(JOB).reported_at > exit.sigterm_at);
    assert_says(&scene.stop_annotation(), &["The runner was taken away: Kubernetes stopped its pod", "The job had"]);
    assert_says(&runner.log(), &["the kubelet's last call", "was aborted", "reported to GitHub"]);
}

#[test]
fn with_no_variable_a_job_outlasts_the_default_timeout() {
    let scene = Scene::on_defaults();
    let (runner, step) = scene.busy(by_pat(&scene).pre_stop(KUBELET_HOOK));
    let evicted = scene.pod.evict_within(secs(3600));
    let status = scene.status_in(&runner, "draining");
    assert_eq!((&status["deadlines"], &status["deadline_source"]), (&Value::Null, &json!("last_call")));
    assert_says(&runner.exec([SUPERVISOR, "status"]).stdout, &["time left: until the kubelet's last call"]);
    assert!(!runner.exits_by(evicted + secs(17)));
    step.open();
    assert_eq!(scene.ends_with(&runner, Outcome::Succeeded).hook, Some(0));
    assert_eq!(scene.github.verdict().job(JOB).annotations, []);
}

#[test]
fn a_grace_period_that_is_shorter_than_its_copy_or_has_none_ends_in_a_report() {
    for (copy, grace) in [("3600", 1), ("3600", 3), ("", 3)] {
        let scene = Scene::new();
        // The official image sets this variable, which sends the Worker's log to the Listener too.
        let spec = by_pat(&scene).env(GRACE_PERIOD, copy).env("ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT", "1");
        let (runner, _step) =
            scene.busy_with(spec.pre_stop(KUBELET_HOOK), |wait| Job::new(JOB).run(format!("trap '' INT TERM; {wait}")));
        let evicted = scene.pod.evict_within(secs(grace));
        assert_reported_at_the_last_call(&scene, &runner);
        assert!(scene.github.verdict().job(JOB).reported_at.unwrap() >= evicted + secs(grace));
    }
}

#[test]
fn control_with_no_hook_or_a_plain_one_that_job_is_never_reported() {
    for hook in [&["true"][..], &[SUPERVISOR, "prestop"]] {
        let scene = Scene::new();
        let (runner, _step) = scene.busy(scene.jit().pre_stop(hook));
        scene.pod.evict_within(secs(3));
        assert!(runner.wait().killed_by_kubelet);
        assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Stranded);
    }
}

#[test]
fn a_wrapped_runner_gets_its_last_call_too() {
    for trap in ["", "1"] {
        let scene = Scene::on_defaults();
        let (runner, _step) =
            scene.busy(scene.wrapped_run_sh().env("RUNNER_MANUALLY_TRAP_SIG", trap).pre_stop(KUBELET_HOOK));
        scene.pod.evict_within(secs(2));
        exits(&runner, 0);
        assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Failed);
        assert_says(&scene.stop_annotation(), &["Kubernetes stopped its pod"]);
    }
}

#[test]
fn an_idle_runner_and_a_plain_command_do_not_wait_for_it() {
    let scene = Scene::on_defaults();
    let runner = scene.idle(by_pat(&scene).pre_stop(KUBELET_HOOK));
    let other = scene.container("other", [SUPERVISOR, "--", "rig", "signals", "SIGTERM"]);
    let other = scene.pod.start(other.env("RUNNER_STATE_DIR", scene.pod.path("other")).pre_stop(KUBELET_HOOK));
    other.wait_for_log("up\n");
    scene.pod.evict_within(secs(3600));
    assert_eq!((scene.ends_clean(&runner, 0).hook, exits(&other, 3).hook), (Some(0), Some(0)));
}

/// The `sleep` stands for a container runtime that is slow to tell the kubelet of the hook's end.
#[test]
fn the_exit_waits_for_the_sigterm_that_follows_a_hook() {
    for (wrapped, hook) in [(false, "prestop --kubelet"), (false, "prestop"), (true, "prestop --kubelet")] {
        let scene = Scene::on_defaults();
        let spec = if wrapped { scene.wrapped_run_sh() } else { scene.jit() };
        let runner = scene.idle(spec.pre_stop(["sh", "-c", &format!("{SUPERVISOR} {hook} && sleep 0.2")]));
        scene.pod.evict_within(secs(3600));
        let exit = exits(&runner, 0);
        assert_eq!(exit.hook, Some(0), "{hook}");
        assert!(exit.sigterm_at.is_some_and(|at| at <= exit.exited_at), "{hook}");
    }
}

#[test]
fn a_sigterm_after_the_hook_has_died_is_an_ordinary_request_and_a_new_hook_takes_over() {
    let scene = Scene::on_defaults();
    let (runner, step) = scene.busy(scene.jit().pre_stop(KUBELET_HOOK));
    scene.pod.evict_within(secs(3600));
    runner.wait_for_log("draining");
    let is_hook = |process: &rig::Process| process.arguments().contains(&"--kubelet".into());
    runner.processes().into_iter().find(is_hook).unwrap().signal(Signal::SIGKILL);
    runner.wait_for_log("stop requested by SIGTERM; draining");

    let hook = runner.start_exec(KUBELET_HOOK);
    runner.wait_for_log_times("the rest of the pod's grace period to finish", 2);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(hook.wait().code, 0);
}

#[test]
fn a_hook_that_the_sigterm_overtakes_still_makes_the_last_call() {
    let scene = Scene::new();
    let slow = scene.github.latch("hook");
    let hook = ["bash", "-c", &format!("{}; exec {}", slow.command(), KUBELET_HOOK.join(" "))];
    let (runner, _step) = scene.busy(scene.jit().pre_stop(hook));
    scene.pod.evict_within(secs(2));
    runner.wait_for_log("stop requested by SIGTERM");
    slow.open();
    assert_reported_at_the_last_call(&scene, &runner);
}

#[test]
fn whatever_stop_signal_the_image_names_is_the_last_call() {
    let mut signals = vec![Signal::SIGINT, Signal::SIGQUIT];
    // Any other signal counts only if it comes from outside the container's PID namespace.
    signals.extend([Signal::SIGHUP, Signal::SIGWINCH].into_iter().filter(|_| !skip_without_namespaces()));
    for (signal, mode) in signals.into_iter().zip(BOTH_MODES.into_iter().cycle()) {
        let scene = Scene::new();
        let (runner, _step) = scene.busy(mode(&scene).pre_stop(KUBELET_HOOK).stop_signal(signal));
        scene.pod.evict_within(secs(2));
        assert_reported_at_the_last_call(&scene, &runner);
    }
}

#[test]
fn a_persons_sighup_or_sigquit_from_inside_the_pod_is_no_last_call() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let spec =
        scene.runner([SUPERVISOR, "--", "bash", "-c", "trap 'echo reloading' HUP; $RUNNER_HOME/run.sh & wait; wait"]);
    let (runner, _step) = scene.busy(spec.env(JIT, scene.github.jit_config(NAME)).pre_stop(KUBELET_HOOK));
    scene.drain(&runner);
    runner.exec(["sh", "-c", "kill -HUP 1"]);
    runner.wait_for_log("reloading");
    runner.exec(["sh", "-c", "kill -QUIT 1"]);
    scene.ends_with(&runner, Outcome::Failed);
    assert_eq!(scene.github.verdict().job(JOB).step("step1"), Some("canceled"));
}

/// A restarted kubelet runs the hook again, and sends SIGTERM as soon as that second hook ends.
#[test]
fn only_the_newest_hook_makes_a_last_call() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.jit());
    let hooks = || runner.processes().into_iter().filter(|process| process.arguments().contains(&"--kubelet".into()));
    runner.start_exec(KUBELET_HOOK);
    runner.wait_for_log("draining");
    let first = hooks().next().unwrap();
    let second = runner.start_exec(KUBELET_HOOK);
    runner.wait_for_log("stop requested again by prestop --kubelet");
    hooks().find(|hook| hook.pid != first.pid).unwrap().signal(Signal::SIGKILL);
    second.wait();
    runner.signal(Signal::SIGTERM);
    runner.wait_for_log("stop requested by SIGTERM; draining");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_job_with_no_step_left_makes_its_own_report() {
    for (mode, status, outcome) in [(BOTH_MODES[0], 0, Outcome::Succeeded), (BOTH_MODES[1], 1, Outcome::Failed)] {
        let scene = Scene::new();
        let report = scene.github.hold_request("POST", "/completejob");
        let (runner, step) = scene.busy_with(mode(&scene), |wait| Job::new(JOB).run(format!("{wait}; exit {status}")));
        runner.start_exec(KUBELET_HOOK);
        runner.wait_for_log("draining");
        step.open();
        report.wait_until_held();
        runner.signal(Signal::SIGTERM);
        runner.wait_for_log("the kubelet's last call");
        report.open();
        scene.ends_with(&runner, outcome);
        assert_eq!(scene.github.verdict().job(JOB).stop_annotations(), [""; 0]);
        assert!(!runner.log().contains("is out of time"), "{}", runner.log());
    }
}

#[test]
fn a_job_that_passed_but_was_not_yet_reported_is_not_called_a_success() {
    let scene = Scene::new();
    let report = scene.github.inject("POST", "/completejob", rig::Fault::silence().times(1));
    let runner = scene.pod.start(scene.jit().pre_stop(KUBELET_HOOK));
    scene.github.queue(Job::new(JOB).run("true"));
    report.wait_for_hits(1);
    scene.pod.evict_within(secs(1));
    scene.ends_with(&runner, Outcome::Failed);
    assert_says(&scene.stop_annotation(), &["Kubernetes stopped its pod"]);
    // Only github.com refuses a second result, so only there does the Listener's report show that the Worker's never
    // arrived.
    let is_known = rig::Queue::from_environment() == rig::Queue::Broker;
    assert_says(&runner.log(), &["exit 0", if is_known { "was aborted" } else { "finished: unknown" }]);
}

#[test]
fn a_job_whose_success_had_just_arrived_is_not_called_aborted() {
    let scene = Scene::new();
    let answer = scene.github.hold_answer("POST", "/completejob");
    let runner = scene.pod.start(scene.jit().pre_stop(KUBELET_HOOK));
    scene.github.queue(Job::new(JOB).run("true"));
    answer.wait_until_held();
    scene.pod.evict_within(secs(1));
    runner.wait_for_log("killing it, so that the Listener does");
    runner.wait_for_processes("the Worker's end", |all| all.iter().all(|process| process.name != "Runner.Worker"));
    answer.open();
    exits(&runner, 0);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Succeeded);
    assert!(!runner.log().contains("was aborted"), "{}", runner.log());
}

#[test]
fn the_last_call_cuts_a_slow_event_hook_short() {
    let scene = Scene::on_defaults();
    let stopped = scene.github.latch("stopped");
    let spec = scene.jit().env("RUNNER_EVENT_HOOK", format!("[ $RUNNER_EVENT != stopped ] || {}", stopped.command()));
    let runner = scene.idle(spec.env("RUNNER_EVENT_HOOK_TIMEOUT", "1h").pre_stop(KUBELET_HOOK));
    scene.pod.evict_within(secs(4));
    exits(&runner, 0);
    assert!(stopped.was_reached());
}

#[test]
fn a_sidecar_with_its_own_hook_outlives_the_last_call() {
    let scene = Scene::new();
    let docker = scene.dockerd(&[SUPERVISOR, "sidecar", "--"]).pre_stop([SUPERVISOR, "sidecar-prestop"]);
    let docker = scene.start_docker(docker);
    let (runner, _step) = scene.busy(by_pat(&scene).pre_stop(KUBELET_HOOK));
    scene.pod.evict_within(secs(2));
    assert_reported_at_the_last_call(&scene, &runner);
    assert!(scene.github.verdict().job(JOB).reported_at.unwrap() < exits(&docker, 0).exited_at);
}

#[test]
fn the_line_of_a_format_1_client_is_an_ordinary_request() {
    let scene = Scene::on_defaults();
    let (runner, step) = scene.busy(scene.jit().env(TIMEOUT, "1h"));
    let mut client = UnixStream::connect(scene.pod.path("state/control.sock")).unwrap();
    client.set_read_timeout(Some(secs(120))).unwrap();
    client.write_all(b"{\"version\":1,\"request\":\"stop\"}\n").unwrap();
    let mut answers = BufReader::new(client).lines().map(Result::unwrap);
    assert_eq!(answers.next().unwrap(), r#"{"state":"accepted"}"#);
    runner.wait_for_log("draining");
    runner.signal(Signal::SIGTERM);
    runner.wait_for_log("stop requested again by SIGTERM");
    step.open();
    assert_eq!(answers.next().unwrap(), r#"{"state":"stopped"}"#);
    drop(answers);
    scene.ends_with(&runner, Outcome::Succeeded);
}

/// The first release reads `version`, `request` and `within_ms`, and passes over any other field.
#[test]
fn to_a_supervisor_that_does_not_know_it_the_hook_is_an_ordinary_one() {
    let scene = Scene::on_defaults();
    let hold = std::fs::File::open(put(&scene, "state/hold", "")).unwrap();
    hold.lock().unwrap();
    let socket = UnixListener::bind(scene.pod.path("state/control.sock")).unwrap();
    let hook = scene.pod.start(scene.container("hook", KUBELET_HOOK));
    socket.set_nonblocking(true).unwrap();
    let mut accepted = None;
    hook.wait_for_processes("the hook's connection", |_| {
        accepted = socket.accept().ok();
        accepted.is_some()
    });
    let (mut connection, _) = accepted.unwrap();
    let line: Value = serde_json::from_str(&BufReader::new(&connection).lines().next().unwrap().unwrap()).unwrap();
    assert_eq!(line, json!({"version": 1, "request": "stop", "kubelet": true}));
    connection.write_all(b"{\"state\":\"accepted\"}\n").unwrap();
    assert!(!hook.exits_by(Instant::now() + secs(1)));
    connection.write_all(b"{\"state\":\"stopped\"}\n").unwrap();
    exits(&hook, 0);
}

#[test]
fn a_hook_that_would_not_wait_is_refused() {
    let scene = Scene::on_defaults();
    let hook = scene.pod.start(scene.container("hook", [SUPERVISOR, "prestop", "--kubelet", "--no-wait"]));
    exits(&hook, 2);
    assert_says(&hook.log(), &["--kubelet", "cannot be used with", "--no-wait"]);
}

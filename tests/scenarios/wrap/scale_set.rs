//! The exit code and the closing record of a JIT runner, in an ARC scale set and outside one. Wrap mode is held to
//! managed mode.

use rig::{Container, Fault, Job, Outcome, Signal, Spec};

use crate::fixtures::*;
use crate::scene::*;

const STOPPED: i32 = 143;

/// Adds the variables that ARC's controller and the official image give a runner.
fn in_scale_set(spec: Spec) -> Spec {
    spec.env("GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT", "actions-runner-controller/0.14.2")
        .env("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", "1")
        .env("RUNNER_MANUALLY_TRAP_SIG", "1")
}

/// Plays a life, and asserts that it ends with this code and with a closing record that has these parts. Returns the
/// log.
#[track_caller]
fn ends(play: impl Fn(&Scene) -> Container, code: i32, record: &[&str]) -> String {
    let scene = Scene::new();
    put(&scene, "termination-log", "");
    let runner = play(&scene);
    exits(&runner, code);
    assert_says(&contents(&scene, "termination-log"), &[&[format!("exit {code}: ").as_str()], record].concat());
    runner.log()
}

#[track_caller]
fn both_modes_end(play: impl Fn(&Scene, Spec) -> Container, code: i32, record: &[&str]) -> [String; 2] {
    BOTH_MODES.map(|mode| ends(|scene| play(scene, in_scale_set(mode(scene))), code, record))
}

fn refused(scene: &Scene, spec: Spec) -> Container {
    scene.github.inject("POST", "/session", Fault::status(403));
    scene.pod.start(spec)
}

fn killed_when_idle(scene: &Scene, spec: Spec) -> Container {
    let runner = scene.idle(spec);
    runner.process("Runner.Listener").signal(Signal::SIGKILL);
    runner
}

fn evicted_when_idle(scene: &Scene, spec: Spec) -> Container {
    let runner = scene.idle(spec);
    scene.pod.evict();
    runner
}

#[test]
fn the_jobs_own_end_is_0() {
    let play = |scene: &Scene, spec| {
        scene.github.queue(Job::new(JOB).run("false"));
        scene.pod.start(spec)
    };
    both_modes_end(play, 0, &["the ephemeral runner's job is over", "\"r1\"", "is removed by GitHub", "failed"]);
}

#[test]
fn a_refused_session_is_1_so_that_arc_backs_off() {
    for log in both_modes_end(refused, 1, &["the Listener hit a fatal error", "\"r1\"", "is left to its controller"]) {
        assert_says(&log, &["_diag/Runner_"]);
    }
}

#[test]
fn a_listener_that_leaves_no_log_and_never_came_online_is_1_too() {
    let script = "echo RunnerProcessStarted:0 >>\"$RUNNER_PERFLOG/Runner.perf\"";
    let spec = |scene: &Scene| scene.runner([SUPERVISOR, "--", "sh", "-c", script]);
    let play = |scene: &Scene| scene.pod.start(in_scale_set(spec(scene)).env(JIT, scene.github.jit_config(NAME)));
    ends(play, 1, &["before it came online"]);
}

#[test]
fn an_idle_listeners_crash_is_0_since_its_session_blocks_the_same_config() {
    for log in both_modes_end(killed_when_idle, 0, &["the Listener", "SIGKILL", "is left to its controller"]) {
        assert_says(&log, &["_diag/Runner_"]);
    }
}

#[test]
fn a_scale_down_is_0() {
    let play = |scene: &Scene, spec| {
        let runner = scene.idle(spec);
        scene.github.delete_runner(NAME);
        runner
    };
    both_modes_end(play, 0, &["the registration was deleted on GitHub", "is no longer registered"]);
}

#[test]
fn a_config_that_is_already_spent_is_0_so_that_arc_drops_it() {
    let play = |scene: &Scene, spec| {
        scene.github.delete_runner(NAME);
        scene.pod.start(spec)
    };
    both_modes_end(play, 0, &["the registration was deleted on GitHub"]);
}

#[test]
fn an_outdated_runner_is_7() {
    let play = |scene: &Scene, spec| {
        let runner = scene.idle(spec);
        scene.github.inject("GET", "/broker/message", Fault::version_too_old());
        runner
    };
    both_modes_end(play, 7, &["is too old for GitHub"]);
}

#[test]
fn an_idle_runner_is_stopped_with_the_code_of_run_sh_and_its_config_works_again() {
    let scene = Scene::new();
    let stock = in_scale_set(scene.runner([scene.home.join("run.sh")])).env(JIT, scene.github.jit_config(NAME));
    let runner = scene.pod.start(stock);
    scene.github.wait_until_listening();
    scene.pod.evict();
    exits(&runner, STOPPED);

    for mode in BOTH_MODES {
        let scene = Scene::new();
        let spec = in_scale_set(mode(&scene));
        let first = scene.idle(spec.clone());
        first.signal(Signal::SIGTERM);
        exits(&first, STOPPED);
        runs_step(&scene, spec, "true");
    }
}

#[test]
fn an_idle_runner_that_was_deregistered_is_0() {
    let play = |scene: &Scene, spec: Spec| {
        evicted_when_idle(scene, spec.env("GITHUB_PAT", rig::GitHub::PAT).env("RUNNER_DEREGISTER", "true"))
    };
    both_modes_end(play, 0, &["stopped by SIGTERM", "was deregistered"]);
}

#[test]
fn a_job_that_a_stop_ends_fails_the_pod_and_one_that_finishes_does_not() {
    let aborted = |scene: &Scene, spec: Spec| {
        let (runner, _step) = scene.busy(spec.pre_stop(KUBELET_HOOK).env(TIMEOUT, "0"));
        scene.pod.evict();
        runner.wait();
        runner
    };
    both_modes_end(aborted, STOPPED, &["stopped by prestop", "was aborted"]);

    let finished = |scene: &Scene, spec: Spec| {
        let (runner, step) = scene.busy(spec.pre_stop(KUBELET_HOOK));
        scene.drain(&runner);
        step.open();
        assert_eq!(scene.github.wait_for_result(JOB), Outcome::Succeeded);
        runner
    };
    both_modes_end(finished, 0, &["stopped by prestop", "finished: succeeded"]);
}

#[test]
fn outside_a_scale_set_the_code_stays_and_the_record_still_says_why() {
    ends(|scene| refused(scene, scene.wrapped_run_sh()), 0, &["the Listener hit a fatal error"]);
    ends(|scene| killed_when_idle(scene, scene.wrapped_run_sh()), 0, &["died without logging an exit"]);
    ends(|scene| killed_when_idle(scene, scene.jit()), 1, &["SIGKILL"]);
    for mode in BOTH_MODES {
        ends(|scene| evicted_when_idle(scene, mode(scene)), 0, &["stopped by SIGTERM"]);
    }
}

#[test]
fn a_commands_own_status_is_passed_on() {
    let script = |scene: &Scene, body| {
        in_scale_set(scene.runner([SUPERVISOR, "--", "sh", "-c", body])).env(JIT, scene.github.jit_config(NAME))
    };
    ends(|scene| refused(scene, script(scene, "runner/run.sh; exit 9")), 9, &["the command exited with 9"]);
    ends(|scene| scene.pod.start(script(scene, "true")), 0, &["the command exited with 0"]);
}

#[test]
fn a_listener_that_something_else_interrupts_has_not_crashed() {
    let play = |scene: &Scene| {
        let runner = scene.idle(in_scale_set(scene.wrapped_run_sh()));
        runner.process("Runner.Listener").signal(Signal::SIGINT);
        runner
    };
    ends(play, 0, &["the command exited with 0"]);
}

/// After exit 0 ARC would register a new runner at once, again and again for as long as the notice stands.
#[test]
fn a_pod_that_starts_under_a_standing_notice_fails_and_names_it_however_its_command_ends() {
    let under_a_notice = |scene: &Scene, spec: Spec| {
        let notice = put(scene, "notice", "15m");
        scene.pod.start(spec.env("RUNNER_STOP_NOTICE", format!("file:{}", notice.display())))
    };
    both_modes_end(under_a_notice, STOPPED, &["stopped by a notice that the machine ends in"]);
    let exits_0_at_a_signal = |scene: &Scene| {
        let script = "trap 'exit 0' TERM; echo trapped; while :; do sleep 0.1; done";
        let spec = scene.runner([SUPERVISOR, "--", "sh", "-c", script]).env(JIT, scene.github.jit_config(NAME));
        let notice = format!("file:{}", scene.pod.path("notice").display());
        let runner = scene.pod.start(in_scale_set(spec).env("RUNNER_STOP_NOTICE", notice));
        runner.wait_for_log("trapped");
        put(scene, "notice", "15m");
        runner
    };
    ends(exits_0_at_a_signal, STOPPED, &["stopped by a notice that the machine ends in"]);
}

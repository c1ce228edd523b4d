//! Wrap mode in front of the kinds of script that people have.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use rig::{Fault, GitHub, Job, Outcome, Spec};

use crate::fixtures::*;
use crate::scene::*;

const PREAMBLE: &str = r#"
    cd "$RUNNER_HOME"
    ./config.sh --unattended --url "$GITHUB_URL" --token "$RUNNER_TOKEN" --name r1 $FLAGS
    remove() { ./config.sh remove --token "$RUNNER_TOKEN"; }
"#;
const TRAP_AND_WAIT: &str = "trap 'remove; exit 143' TERM; ./run.sh & wait $!";
const FOREGROUND: &str = "./run.sh; remove";
const EXIT_TRAP: &str = "trap remove EXIT; bin/Runner.Listener run";
const LOOP: &str = "trap 'remove; exit' TERM; while :; do ./run.sh; done";

pub fn script_under(scene: &Scene, init: &[&str], body: &str) -> Spec {
    let script = format!("{PREAMBLE}{body}");
    let spec = scene.runner([&[SUPERVISOR, "--"], init, &["bash", "-c", &script]].concat());
    spec.env("GITHUB_URL", GitHub::REPO_URL).env("RUNNER_TOKEN", scene.github.registration_token())
}

/// Stops the script when idle, when busy with a second job queued, and with a job that is out of time. Each time the
/// script's own deregistration must run.
fn stops_cleanly(init: &[&str], body: &str) {
    let scene = Scene::new();
    comes_and_goes(&scene, script_under(&scene, init, body));

    let scene = Scene::new();
    let (runner, step) = scene.busy(script_under(&scene, init, body));
    scene.queue_next_job();
    // Whether the Listener's next poll or the stop comes first is a race, which is not the subject here.
    scene.github.inject("GET", "/broker/message", Fault::silence());
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(scene.github.verdict().outcome("next"), Outcome::Queued);

    let scene = Scene::new();
    let (runner, _step) = scene.busy(script_under(&scene, init, body).env(TIMEOUT, "0"));
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
    assert!(matches!(scene.github.verdict().outcome(JOB), Outcome::Failed | Outcome::Cancelled));
}

#[test]
fn a_script_that_traps_sigterm_and_waits() {
    stops_cleanly(&[], TRAP_AND_WAIT);
}

#[test]
fn a_script_that_deregisters_afterwards_with_no_trap() {
    stops_cleanly(&[], FOREGROUND);
}

#[test]
fn a_script_with_an_exit_trap_below_an_init() {
    stops_cleanly(&["rig", "init", "--group"], EXIT_TRAP);
}

#[test]
fn a_stop_does_not_break_into_a_script_that_is_already_deregistering() {
    let scene = Scene::new();
    let runner = scene.idle(script_under(&scene, &[], EXIT_TRAP));
    let removal = scene.github.hold_request("POST", "/runner-registration");
    runner.process("Runner.Listener").signal(rig::Signal::SIGINT);
    removal.wait_until_held();
    scene.pod.evict();
    runner.wait_for_log("stop requested");
    removal.open();
    scene.ends_clean(&runner, 0);
}

#[test]
fn a_script_that_loops() {
    stops_cleanly(&[], LOOP);
}

#[test]
fn an_init_is_not_taken_for_the_scripts_trap() {
    for init in [&["rig", "init"][..], &["rig", "init", "--group"]] {
        for body in [FOREGROUND, TRAP_AND_WAIT] {
            let scene = Scene::new();
            comes_and_goes(&scene, script_under(&scene, init, body));
        }
    }
}

#[test]
fn a_loop_with_no_trap_is_ended_when_it_starts_another_listener() {
    let scene = Scene::new();
    let runner = scene.idle(script_under(&scene, &[], "while :; do ./run.sh; done"));
    scene.pod.evict();
    exits(&runner, 0);
    assert!(scene.home.launches() <= 2);
}

#[test]
fn a_retirement_below_sudo_or_runuser_ends_with_the_scripts_next_line() {
    if rig::skip_without_root() || rig::skip_without_programs(&["sudo", "runuser"]) {
        return;
    }
    for launcher in [&["sudo", "-E", "-u", "runner"][..], &["runuser", "-p", "-u", "runner", "--"]] {
        let scene = Scene::new();
        let spec = script_under(&scene, launcher, FOREGROUND).as_root().env("RUNNER_IDLE_TIMEOUT", "1");
        scene.ends_clean(&scene.pod.start(spec), 0);
    }
}

#[test]
fn a_looping_script_that_outlives_the_command_starts_no_listener_during_a_slow_hook() {
    let scene = Scene::new();
    let hook = scene.github.latch("hook");
    let spec = script_under(&scene, &[], "bash -c 'while :; do ./run.sh; done'; true");
    let runner =
        scene.idle(spec.env("RUNNER_EVENT_HOOK", format!("[ $RUNNER_EVENT != stopped ] || {}", hook.command())));
    scene.pod.evict();
    hook.wait_until_held();
    let loops = |process: &rig::Process| process.arguments().iter().any(|word| word.starts_with("while :"));
    runner.wait_for_processes("the loop's end", |all| !all.iter().any(loops));
    hook.open();
    exits(&runner, 0);
}

#[test]
fn run_sh_with_and_without_its_trap() {
    for trap in ["", "1"] {
        let scene = Scene::new();
        let runner = scene.idle(scene.wrapped_run_sh().env("RUNNER_MANUALLY_TRAP_SIG", trap));
        scene.pod.evict();
        exits(&runner, 0);
        assert!(!scene.github.verdict().runner(NAME).is_online());

        let scene = Scene::new();
        let docker = scene.sidecar();
        let spec = scene.wrapped_run_sh().env("RUNNER_MANUALLY_TRAP_SIG", trap);
        let (runner, step) = scene.busy_with(spec, |wait| Job::new(JOB).run(wait).run(scene.docker_step()));
        scene.drain(&runner);
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
        exits(&docker, 0);

        let scene = Scene::new();
        let (runner, _step) =
            scene.busy(scene.wrapped_run_sh().env("RUNNER_MANUALLY_TRAP_SIG", trap).env(TIMEOUT, "0"));
        scene.pod.evict();
        exits(&runner, 0);
        assert!(matches!(scene.github.verdict().outcome(JOB), Outcome::Failed | Outcome::Cancelled));
    }
}

#[test]
fn after_an_ephemeral_job_a_trap_that_waits_for_the_registration_is_not_set_off() {
    let scene = Scene::new();
    // ARC's entrypoint has a trap like this one.
    let body = "trap 'until [ -f .runner ]; do sleep 1; done' TERM; ./run.sh & wait $!";
    let (runner, step) = scene.busy(script_under(&scene, &[], body).env("FLAGS", "--ephemeral"));
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn with_no_stop_the_scripts_own_status_is_returned() {
    let scene = Scene::new();
    scene.github.queue(Job::new(JOB).run("true"));
    let runner = scene.pod.start(script_under(&scene, &[], "./run.sh; exit 9").env("FLAGS", "--ephemeral"));
    scene.ends_clean(&runner, 9);
}

#[test]
fn prestop_waits_for_the_job_and_the_deregistration() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(script_under(&scene, &[], TRAP_AND_WAIT).pre_stop([SUPERVISOR, "prestop"]));
    scene.drain(&runner);
    step.open();
    assert_eq!(scene.ends_with(&runner, Outcome::Succeeded).hook, Some(0));
}

#[test]
fn only_the_listeners_own_7_reaches_a_scale_set() {
    let scene = Scene::new();
    exits(&scene.pod.start(scene.runner([SUPERVISOR, "--", "sh", "-c", "exit 7"]).env(JIT, "any")), 1);
    // This script imitates a Listener that started and exited between two of the supervisor's polls.
    let unseen = "echo SessionCreated:0 >>\"$RUNNER_PERFLOG/Runner.perf\"; exit 7";
    exits(&scene.pod.start(scene.runner([SUPERVISOR, "--", "sh", "-c", unseen]).env(JIT, "any")), 7);
    scene.github.inject("GET", "/broker/message", Fault::version_too_old());
    exits(&scene.pod.start(scene.wrapped_run_sh().env("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", "1")), 7);
}

#[test]
fn the_perf_files_do_not_fill_the_state_dir_and_a_users_own_are_kept() {
    for (dir, own) in [("state/perf", false), ("own-perf", true)] {
        let scene = Scene::new();
        let spec = script_under(&scene, &[], FOREGROUND);
        let spec = if own { spec.env("RUNNER_PERFLOG", scene.pod.path(dir)) } else { spec };
        // The step adds to the perf files what a thousand jobs would write.
        let age =
            "for f in Runner Worker; do yes Counter:0 | head -n 60000 >>\"$RUNNER_PERFLOG/$f.perf\" || true; done";
        let (runner, step) = scene.busy_with(spec, |wait| Job::new(JOB).run(age).run(wait));
        scene.drain(&runner);
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
        for name in ["Runner.perf", "Worker.perf"] {
            let path = scene.pod.path(dir).join(name);
            if own {
                assert!(!std::fs::read(path).unwrap().contains(&0));
            } else {
                let metadata = path.metadata().unwrap();
                assert!(metadata.len() >= 600_000 && metadata.blocks() * 512 < 100_000, "{metadata:?}");
            }
        }
    }
}

/// With no output to wake it, supervisord takes up to a second to pass SIGTERM on.
#[test]
fn the_trap_of_a_silent_script_below_supervisord_runs() {
    if rig::skip_without_programs(&["supervisord"]) {
        return;
    }
    let scene = Scene::new();
    scene.home.write("inner.sh", &format!("exec >/dev/null 2>&1{PREAMBLE}{TRAP_AND_WAIT}"));
    let conf = "[supervisord]\nnodaemon=true\n[program:runner]\ncommand=bash inner.sh\nstartsecs=0\n";
    scene.home.write("supervisord.conf", conf);
    let spec = scene.runner([SUPERVISOR, "--", "supervisord", "-c", "supervisord.conf"]).cwd(scene.home.path());
    let token = scene.github.registration_token();
    comes_and_goes(&scene, spec.env("GITHUB_URL", GitHub::REPO_URL).env("RUNNER_TOKEN", token));
}

#[test]
fn supervisord_that_starts_the_runner_again_is_ended_with_no_warning() {
    if rig::skip_without_programs(&["supervisord"]) {
        return;
    }
    let scene = Scene::new();
    let conf = "[supervisord]\nnodaemon=true\n[program:runner]\ncommand=./run.sh\nautorestart=true\nstartsecs=0\n";
    scene.home.write("supervisord.conf", conf);
    let spec = script_under(&scene, &[], "exec supervisord -c supervisord.conf").env("RUNNER_DEREGISTER", "true");
    let (runner, step) = scene.busy(spec);
    scene.drain(&runner);
    // A log is named by the second of its start. Only the stand-in is quick enough to share one with its successor.
    assert!(!runner.exits_by(Instant::now() + Duration::from_secs(1)));
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert!(!runner.log().contains("WARN runner-supervisor"), "{}", runner.log());
}

#[test]
fn a_listener_that_has_no_log_yet_is_not_judged_by_the_log_of_an_earlier_one() {
    let scene = Scene::new();
    let body = r#"
        echo '[2020-01-01 00:00:00Z INFO Terminal] WRITE LINE: 2020-01-01 00:00:00Z: Listening for Jobs' >old
        touch -d 2020-01-01 old
        mkdir -p young/bin young/_diag
        mv old young/_diag/Runner_20200101-000000-utc.log
        cp /bin/bash young/bin/Runner.Listener
        echo 'trap exit INT; echo started; while :; do sleep 0.1; done' >run
        young/bin/Runner.Listener run
        remove
    "#;
    let runner = scene.pod.start(script_under(&scene, &[], body));
    runner.wait_for_log("started\n");
    scene.pod.evict();
    runner.wait_for_log("stop requested");
    // The supervisor would wait for this Listener's log before it interrupts it.
    runner.process("Runner.Listener").signal(rig::Signal::SIGINT);
    scene.ends_clean(&runner, 0);
    assert!(!runner.log().contains("writes nothing"), "{}", runner.log());
}

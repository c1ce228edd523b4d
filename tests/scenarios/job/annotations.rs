//! A job that a stop ends gets exactly one annotation that says so, whatever its steps have done with their output.

use rig::{Container, Job, Outcome, Step};

use crate::fixtures::*;
use crate::scene::*;

fn ended(scene: &Scene, cleanup: &str, job: impl FnOnce(String) -> Job) -> Container {
    let (runner, _step) = scene.busy_with(scene.jit().env(TIMEOUT, "0").env(CLEANUP, cleanup), job);
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Failed);
    runner
}

#[test]
fn an_abort_and_a_cleanup_each_give_one_annotation_and_a_line_in_the_summary() {
    for cleanup in ["", "10m"] {
        let scene = Scene::new();
        ended(&scene, cleanup, |wait| {
            Job::new(JOB).run(format!("printf own >>\"$GITHUB_STEP_SUMMARY\"; {wait}; true"))
        });
        let message = scene.stop_annotation();
        assert_says(&message, &["The runner was taken away: its container was told to stop (SIGTERM). The job had 0s"]);
        assert_eq!(scene.github.verdict().job(JOB).summary, format!("own\n\n{message}\n"));
    }
}

#[test]
fn it_finds_the_runner_behind_a_steps_redirections_and_never_writes_to_the_steps_own_data() {
    for script in [
        "exec >\"$HOME/data\"; WAIT",
        "exec 2>\"$HOME/data\"; printf 'half a line'; WAIT",
        "exec 2>&1; printf 'half a line'; exec WAIT",
        "{ WAIT; true; } >\"$HOME/data\" 2>&1",
        "exec > >(tee \"$HOME/data\") 2>&1; exec WAIT",
        "WAIT 2>&1 | cat >\"$HOME/data\"",
        "GITHUB_STEP_SUMMARY=$HOME/data exec WAIT",
        "ln -sf \"$HOME/data\" \"$GITHUB_STEP_SUMMARY\"; exec WAIT",
    ] {
        let scene = Scene::new();
        put(&scene, "home/data", "");
        ended(&scene, "", |wait| Job::new(JOB).run(script.replace("WAIT", &wait)));
        scene.stop_annotation();
        assert_eq!(contents(&scene, "home/data"), "", "{script}");
    }
}

#[test]
fn a_pipe_that_an_earlier_steps_server_keeps_open_is_not_mistaken_for_the_running_steps() {
    let scene = Scene::new();
    ended(&scene, "", |wait| Job::new(JOB).run("sleep 600 &").run(wait));
    scene.stop_annotation();
}

#[test]
fn a_full_pipe_delays_the_annotation_and_not_the_stop() {
    let scene = Scene::new();
    // The Worker keeps reading the step's output unless it is stopped. Once it is, the step fills the pipe and blocks.
    let fill = "exec 2>&1; kill -STOP $PPID; head -c 1000000 /dev/zero | tr '\\0' '\\n'";
    let (runner, step) =
        scene.busy_with(scene.jit().env(TIMEOUT, "0"), |wait| Job::new(JOB).run(format!("{wait}; {fill}")));
    step.open();
    runner.wait_for_processes("a blocked writer", |all| {
        all.iter().any(|process| process.name == "tr" && process.state == 'S')
    });
    scene.pod.evict();
    runner.wait_for_log("asking the Worker to cancel the job");
    runner.process("Runner.Worker").signal(rig::Signal::SIGCONT);
    scene.ends_with(&runner, Outcome::Failed);
    scene.stop_annotation();
}

#[test]
fn a_step_whose_output_cannot_carry_it_gets_it_from_the_listener_and_keeps_its_log() {
    for cleanup in ["", "10m"] {
        for script in HARD_TO_ANNOTATE {
            let scene = Scene::new();
            put(&scene, "home/data", "");
            ended(&scene, cleanup, |wait| Job::new(JOB).run(format!("printf 'first %s\\n' words; {script}; {wait}")));
            scene.stop_annotation();
            assert!(scene.github.verdict().job(JOB).printed("first words"), "{script}");
            assert_eq!(contents(&scene, "home/data"), "");
            assert!(!scene.home.join("_diag/.telemetry").exists());
        }
    }
}

#[test]
fn a_step_with_room_for_one_more_error_carries_it_and_keeps_its_own() {
    let scene = Scene::new();
    ended(&scene, "", |wait| {
        Job::new(JOB).run(format!("for n in {{1..9}}; do echo \"::error::own $n\"; done; {wait}"))
    });
    scene.stop_annotation();
    let verdict = scene.github.verdict();
    assert_eq!(verdict.job(JOB).annotations.iter().filter(|each| each.message.starts_with("own ")).count(), 9);
}

#[test]
fn a_step_in_a_composite_action_is_annotated_whether_or_not_the_server_keeps_such_annotations() {
    for is_kept in [true, false] {
        let scene = Scene::new();
        scene.github.set(|knobs| knobs.composite_annotations = is_kept);
        let (runner, _step) = scene.busy_with(scene.jit().env(TIMEOUT, "0"), |wait| {
            let definition = format!("runs: {{using: composite, steps: [{{shell: bash, run: '{wait}'}}]}}");
            action(&definition, &[]).step(Step::uses("composite", "./action"))
        });
        scene.pod.evict();
        runner.wait();
        scene.stop_annotation();
        assert!(!is_kept || scene.github.verdict().job(JOB).step("composite").is_some());
    }
}

#[test]
fn an_abort_among_many_short_steps_is_annotated_wherever_it_falls() {
    for _ in 0..4 {
        let scene = Scene::new();
        let job =
            |wait: String| (0..400).fold(Job::new(JOB).run(wait.clone()), |job, _| job.run("true")).run("sleep 600");
        let (runner, step) = scene.busy_with(scene.jit().env(TIMEOUT, "0"), job);
        step.open();
        scene.pod.evict();
        scene.ends_with(&runner, Outcome::Failed);
        scene.stop_annotation();
    }
}

#[test]
fn in_a_cleanup_a_later_step_carries_the_annotation_of_such_a_step() {
    let scene = Scene::new();
    ended(&scene, "10m", |wait| {
        Job::new(JOB).run(format!("exec >/dev/null 2>&1; {wait}")).step(Step::new("tidy", "sleep 3").when("always()"))
    });
    scene.stop_annotation();
}

#[test]
fn a_step_that_exits_0_just_as_it_is_ended_leaves_no_green_job_that_says_it_was_ended() {
    for (cleanup, redirection) in [("", ""), ("10m", ""), ("", "exec >/dev/null 2>&1")] {
        let scene = Scene::new();
        // Listing 300 processes delays the supervisor before it sends its signal. Listing all of their descriptors
        // would take a minute.
        let descriptors = "exec 9< <(:); for _ in {1..900}; do exec {copy}<&9; done";
        let watch = "until [ -s \"$GITHUB_STEP_SUMMARY\" ]; do :; done; exit 0";
        ended(&scene, cleanup, |wait| {
            Job::new(JOB).run(format!("{redirection}\n{descriptors}; rig crowd 300 {wait} >&- 2>&- & {watch}"))
        });
        assert_eq!(scene.github.verdict().job(JOB).stop_annotations().len(), 1);
    }
}

#[test]
fn a_javascript_action_that_dies_at_once_is_annotated() {
    if rig::skip_without_programs(&["node"]) {
        return;
    }
    let scene = Scene::new();
    ended(&scene, "", |wait| {
        let main = format!("require('child_process').exec('{wait}')");
        action("runs: {using: node20, main: main.js}", &[("main.js", &main)]).step(Step::uses("js", "./action"))
    });
    assert_says(&scene.github.verdict().job(JOB).summary, &[&scene.stop_annotation()]);
}

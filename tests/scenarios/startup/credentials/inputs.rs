//! The runner's own `ACTIONS_RUNNER_INPUT_*`, and the default labels, on every way of registering.

use rig::{GitHub, Job, Outcome, Spec};

use super::JIT_CALL;
use crate::fixtures::*;
use crate::scene::*;

const NO_DEFAULTS: &str = "ACTIONS_RUNNER_INPUT_NO-DEFAULT-LABELS";

#[test]
fn only_the_given_labels_are_registered_on_every_way() {
    let ways: [Mode; 3] = [|scene| one_job(by_pat(scene)), by_app, Scene::token];
    for way in ways {
        for name in ["RUNNER_NO_DEFAULT_LABELS", NO_DEFAULTS] {
            let scene = Scene::new();
            let spec = way(&scene).env(name, "true");
            assert_says(&never_registers(&scene, spec.clone(), 2), &["the runner has none", "set RUNNER_LABELS"]);
            comes_and_goes(&scene, spec.env("RUNNER_LABELS", "gpu,linux"));
            assert_eq!(scene.github.verdict().runner(NAME).labels, ["gpu", "linux"]);
        }
    }
}

/// Returns the labels and the group of the runner that these inputs register. The runner takes one job, which shows
/// that it is ephemeral and which work directory it uses.
fn runner_of(scene: &Scene, spec: Spec) -> (Vec<String>, u64) {
    scene.github.set(|knobs| knobs.runner_groups.push("Big".into()));
    let spec = spec
        .env("ACTIONS_RUNNER_INPUT_URL", format!("{}/org", GitHub::URL))
        .env("ACTIONS_RUNNER_INPUT_NAME", NAME)
        .env("ACTIONS_RUNNER_INPUT_LABELS", "gpu,big")
        .env("ACTIONS_RUNNER_INPUT_RUNNERGROUP", "big")
        .env("actions_runner_input_work", "elsewhere")
        .env("ACTIONS_RUNNER_INPUT_EPHEMERAL", " True");
    scene.github.queue(Job::new(JOB).run("[[ $PWD == */elsewhere/* ]]"));
    exits(&scene.pod.start(spec), 0);
    let verdict = scene.github.verdict();
    assert_eq!(verdict.outcome(JOB), Outcome::Succeeded);
    (verdict.runner(NAME).labels.clone(), verdict.runner(NAME).group_id)
}

#[test]
fn the_inputs_alone_give_the_runner_that_config_sh_gives() {
    let control = Scene::new();
    let scripts = control.runner(["bash", "-c", "./config.sh --unattended && ./run.sh"]).cwd(control.home.path());
    let expected = runner_of(&control, scripts.env("ACTIONS_RUNNER_INPUT_PAT", GitHub::PAT));
    assert_eq!((expected.0.len(), expected.1), (5, 2));

    let scene = Scene::new();
    assert_eq!(runner_of(&scene, scene.runner([SUPERVISOR]).env("ACTIONS_RUNNER_INPUT_PAT", GitHub::PAT)), expected);
    assert_eq!(scene.github.verdict().calls_to("POST", "generate-jitconfig").len(), 1);

    let scene = Scene::new();
    let token = scene.github.registration_token();
    assert_eq!(runner_of(&scene, scene.runner([SUPERVISOR]).env("ACTIONS_RUNNER_INPUT_TOKEN", token)), expected);
}

#[test]
fn the_input_against_updates_takes_the_way_that_can_honour_it_and_a_repository_has_no_group() {
    let scene = Scene::new();
    let spec = one_job(by_pat(&scene)).env("ACTIONS_RUNNER_INPUT_RUNNERGROUP", "none");
    let _runner = scene.idle(spec.env("ACTIONS_RUNNER_INPUT_DISABLEUPDATE", "true"));
    assert!(!api_calls(&scene).contains(&JIT_CALL.into()));
    assert_says(&contents(&scene, "runner/.runner"), &["\"disableUpdate\": true"]);
}

#[test]
fn inputs_that_an_earlier_config_sh_has_used_do_not_replace_its_runner() {
    let scene = Scene::new();
    let script = format!("./config.sh --unattended --name r1 --labels own && exec {SUPERVISOR}");
    let spec = scene.runner(["bash", "-c", &script]).cwd(scene.home.path());
    let spec = spec.env("ACTIONS_RUNNER_INPUT_URL", GitHub::REPO_URL);
    let runner = scene.idle(spec.env("ACTIONS_RUNNER_INPUT_TOKEN", scene.github.registration_token()));
    scene.pod.evict();
    exits(&runner, 0);
    assert_eq!(scene.github.verdict().left_registered(), [NAME]);
}

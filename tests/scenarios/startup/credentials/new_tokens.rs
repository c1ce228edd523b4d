//! An App's new token, which gets 401 until it has spread among GitHub's servers.

use std::time::Duration;

use rig::github::Run;
use rig::{Fault, GitHub};

use crate::fixtures::*;
use crate::fleet::rerun::{as_an_app, rerun, verdicts};
use crate::scene::*;

fn slow_to_spread() -> Scene {
    let scene = Scene::new();
    scene.github.set(|knobs| knobs.token_spread = Duration::from_millis(500));
    scene
}

fn tokens_made(scene: &Scene) -> usize {
    scene.github.verdict().calls_to("POST", "access_tokens").len()
}

#[test]
fn a_runner_registers_and_deregisters() {
    for ephemeral in ["true", "false"] {
        let scene = slow_to_spread();
        let runner = scene.idle(by_app(&scene).env("RUNNER_EPHEMERAL", ephemeral));
        scene.github.expire_tokens();
        scene.pod.evict();
        scene.ends_clean(&runner, 0);
        assert_eq!(tokens_made(&scene), 2);
    }
}

#[test]
fn check_sweep_and_rerun_wait_for_it_too() {
    let scene = slow_to_spread();
    printed(&scene, as_an_app(checking_at(&scene, GitHub::URL)), 0);

    scene.github.add_offline_runner("ci-dead");
    let sweep = scene.container("sweep", [SUPERVISOR, "sweep", "--prefix", "ci-", "--interval", "0", "--delete"]);
    exits(&scene.pod.start(as_an_app(sweep.env("GITHUB_URL", GitHub::URL).env("RUNNER_ORG", "org"))), 0);
    assert_eq!(scene.github.verdict().left_registered(), [""; 0]);

    scene.github.add_run(Run::lost("main"));
    let rerun = scene.pod.start(as_an_app(rerun(&scene, "--workflow *.yml --apply")));
    exits(&rerun, 0);
    assert_eq!((verdicts(&rerun).len(), scene.github.verdict().calls_to("POST", "rerun-failed-jobs").len()), (1, 1));
    assert_eq!(tokens_made(&scene), 3);
}

#[test]
fn a_server_that_has_yet_to_hear_of_a_token_that_another_has_accepted_costs_no_new_one() {
    let scene = Scene::new();
    scene.github.inject("POST", "generate-jitconfig", Fault::status(401).times(2));
    let spec = one_job(by_app(&scene)).without_env("RUNNER_REPO").env("RUNNER_ORG", "org");
    comes_and_goes(&scene, spec.env("RUNNER_GROUP", "Default"));
    assert_eq!(tokens_made(&scene), 1);
}

#[test]
fn a_token_that_is_never_accepted_exits_2_after_a_few_calls() {
    let scene = Scene::new();
    let fault = scene.github.inject("POST", "generate-jitconfig", Fault::status(401));
    assert_says(&never_registers(&scene, one_job(by_app(&scene)), 2), &["401", "wrong, expired or revoked"]);
    assert!((2..=7).contains(&fault.hits()), "{}", fault.hits());
    assert_eq!(tokens_made(&scene), 1);
}

#[test]
fn the_wait_for_it_ends_with_the_grace_period() {
    let scene = Scene::with_grace(4);
    let runner = scene.idle(one_job(by_app(&scene)));
    scene.github.inject("DELETE", "/runners/", Fault::status(401));
    scene.pod.evict();
    exits(&runner, 0);
    assert_says(&runner.log(), &["is left behind", "the grace period ran out"]);
}

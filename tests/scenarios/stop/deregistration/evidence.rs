//! The supervisor removes a registration only if it is still its own, and claims a removal only if it saw one.

use rig::{Container, Fault, Flow, GitHub, Signal, Spec};

use crate::fixtures::*;
use crate::scene::*;
use crate::wrap::deregistration::forgetful_script;

/// Another pod registers under the same name. `--replace` keeps the id.
fn replace(scene: &Scene) {
    let home = rig::RunnerHome::at(scene.pod.path("successor"));
    let token = scene.github.registration_token();
    let url = GitHub::REPO_URL;
    let configure =
        format!("bin/Runner.Listener configure --unattended --replace --url {url} --name {NAME} --token {token}");
    exits(&scene.pod.start(Spec::shell("successor", &configure).cwd(home.path())), 0);
}

/// Starts an idle runner whose polls get no answer, so that its Listener cannot notice what happens to its
/// registration.
fn idle_and_unaware(scene: &Scene, spec: Spec) -> Container {
    let poll = scene.github.inject("GET", "/broker/message", Fault::silence());
    let runner = scene.pod.start(spec);
    poll.wait_for_hits(1);
    runner
}

#[test]
fn a_successor_of_the_same_name_stays_whatever_the_credential() {
    let ways: [Mode; 7] = [
        Scene::token,
        by_pat,
        by_app,
        |scene| one_job(by_pat(scene)),
        |scene| by_pat(scene).env(JIT, scene.github.jit_config(NAME)),
        |scene| forgetful_script(scene).env("GITHUB_PAT", GitHub::PAT),
        |scene| forgetful_script(scene).env("RUNNER_TOKEN", scene.github.registration_token()),
    ];
    for (index, way) in ways.into_iter().enumerate() {
        let scene = Scene::new();
        scene.github.set(|knobs| knobs.flow = [Flow::Pipelines, Flow::Admin][index % 2]);
        let runner = idle_and_unaware(&scene, way(&scene));
        replace(&scene);
        runner.signal(Signal::SIGTERM);
        runner.wait();
        assert_eq!(scene.github.verdict().left_registered(), [NAME], "way {index}");
        assert!(
            !runner.log().contains("deregistered runner") && !runner.log().contains("left behind"),
            "{}",
            runner.log()
        );
    }
}

#[test]
fn so_does_the_successor_of_a_predecessor() {
    let scene = Scene::new();
    let first = scene.idle(by_pat(&scene));
    first.signal(Signal::SIGKILL);
    first.wait();
    replace(&scene);
    let second = scene.idle(by_pat(&scene).env("RUNNER_NAME", "r2"));
    scene.pod.evict();
    exits(&second, 0);
    assert_eq!(scene.github.verdict().left_registered(), [NAME]);
}

#[test]
fn and_a_namesake_that_is_online_when_our_registration_is_cut_short() {
    let scene = Scene::with_grace(8);
    let home = rig::RunnerHome::at(scene.pod.path("namesake"));
    let namesake = scene.jit().env("RUNNER_HOME", home.path()).env("RUNNER_STATE_DIR", scene.pod.path("its-state"));
    let _namesake = scene.idle(namesake);
    let call = scene.github.inject("POST", "runner-registration", Fault::silence());
    let runner = scene.pod.start(by_pat(&scene));
    call.wait_for_hits(1);
    runner.signal(Signal::SIGTERM);
    exits(&runner, 0);
    assert_eq!(scene.github.verdict().left_registered(), [NAME]);
}

#[test]
fn without_the_token_service_only_a_runner_that_is_offline_is_removed() {
    for (way, is_online) in [(by_pat as Mode, false), (Scene::token, false), (by_pat, true), (Scene::token, true)] {
        let scene = Scene::with_grace(if is_online { 8 } else { 3600 });
        let runner = scene.idle(way(&scene));
        scene.github.inject("POST", "/oauth/token", Fault::status(500));
        if is_online {
            scene.github.inject("DELETE", "/session", Fault::status(204));
        }
        scene.pod.evict();
        exits(&runner, 0);
        assert_eq!(scene.github.verdict().left_registered().len(), usize::from(is_online));
        assert_eq!(runner.log().contains("may be a successor"), is_online, "{}", runner.log());
    }
}

#[test]
fn a_404_for_a_runner_that_is_still_there_is_no_removal() {
    let ways: [Mode; 3] = [
        |scene| by_pat(scene).env(JIT, scene.github.jit_config(NAME)),
        by_pat,
        |scene| forgetful_script(scene).env("GITHUB_PAT", GitHub::PAT),
    ];
    for way in ways {
        for (method, path) in [("DELETE", "/actions/runners/"), ("*", "/actions/runners")] {
            let scene = Scene::new();
            let runner = scene.idle(way(&scene));
            scene.github.inject(method, path, Fault::status(404));
            scene.pod.evict();
            runner.wait();
            assert_says(&runner.log(), &["is left behind on GitHub", "404", "Administration"]);
            assert!(!runner.log().contains("removed by GitHub"), "{}", runner.log());
        }
    }
}

#[test]
fn a_runner_that_somebody_else_has_just_removed_is_no_failure() {
    for way in [by_pat, Scene::token] {
        let scene = Scene::new();
        let runner = scene.idle(way(&scene));
        let gates = ["/runners/", "/agents/"].map(|path| scene.github.hold_request("DELETE", path));
        scene.pod.evict();
        scene.github.wait_for("the removal", |verdict| !verdict.removal_calls().is_empty());
        scene.github.delete_runner(NAME);
        gates.iter().for_each(|gate| gate.open());
        scene.ends_clean(&runner, 0);
        assert_says(&runner.log(), &["GitHub no longer has"]);
    }
}

#[test]
fn the_id_of_a_jit_config_that_names_no_place_is_not_used_on_another_scopes_runner() {
    let scene = Scene::new();
    scene.github.set(|knobs| knobs.jit_has_github_url = false);
    let runner = scene.idle(by_pat(&scene).env(JIT, scene.github.jit_config(NAME)));
    let others = r#"{"runners": [{"id": 1, "name": "other", "status": "offline", "busy": false}]}"#;
    scene.github.inject("GET", "/actions/runners", Fault::status(200).body(others));
    scene.pod.evict();
    exits(&runner, 0);
    assert!(scene.github.verdict().removal_calls().is_empty());
    assert_says(&runner.log(), &["is left behind", "check RUNNER_ORG and RUNNER_REPO"]);
}

#[test]
fn the_key_is_asked_about_while_the_listener_closes_its_session() {
    let scene = Scene::new();
    let runner = scene.idle(by_pat(&scene));
    let closing = scene.github.hold_answer("DELETE", "/session");
    let before = scene.github.verdict().calls_to("POST", "/oauth/token").len();
    scene.pod.evict();
    scene.github.wait_for("the question", |verdict| verdict.calls_to("POST", "/oauth/token").len() > before);
    closing.open();
    scene.ends_clean(&runner, 0);
}

#[test]
fn a_listener_that_leaves_with_its_files_deleted_by_a_job_is_still_removed() {
    let scene = Scene::new();
    let (runner, step) = scene.busy_with(by_pat(&scene), |wait| {
        rig::Job::new(JOB).run(format!("cd \"$RUNNER_HOME\"; rm .runner* .credentials*; {wait}"))
    });
    step.open();
    runner.wait_for_log(": succeeded");
    runner.process("Runner.Listener").signal(rig::Signal::SIGINT);
    scene.ends_clean(&runner, 0);
}

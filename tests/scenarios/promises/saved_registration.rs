//! A `.saved-registration` as the first release wrote it. Its files are the stand-in runner's, and hold no key.

use std::fs;

use rig::{GitHub, Job, Outcome, RunnerHome, Spec, skip_on_ghes, skip_on_real_runner};
use serde_json::Value;

use super::data;
use crate::fixtures::{contents, put};
use crate::scene::*;

/// In the stored files, `MOCK` and `CLIENT_ID` stand for values that each mock GitHub chooses anew.
const MOCK: &str = "http://mock.test";
const CLIENT_ID: &str = "00000000-0000-4000-8000-000000000000";

fn client_id(credentials: &str) -> String {
    let json: Value = serde_json::from_str(credentials.trim_start_matches('\u{feff}')).unwrap();
    json["data"]["clientId"].as_str().unwrap().into()
}

#[test]
fn it_is_taken_back_whole_and_runs_a_job() {
    if skip_on_real_runner("a registration needs a key") || skip_on_ghes("the files name another message flow") {
        return;
    }
    // The mock must know the runner, so the test registers it as the first release did, and then replaces the new
    // registration files with the stored ones.
    let scene = Scene::new();
    let token = scene.github.registration_token();
    let configure =
        format!("bin/Runner.Listener configure --unattended --url {} --name {NAME} --token {token}", GitHub::REPO_URL);
    exits(&scene.pod.start(Spec::shell("configure", &configure).cwd(scene.home.path())), 0);
    let id = client_id(&contents(&scene, "runner/.credentials"));
    scene.home.registration_files().iter().for_each(|name| fs::remove_file(scene.home.join(name)).unwrap());
    let saved = RunnerHome::REGISTRATION_FILES.map(|name| {
        let text = data(&format!("saved-registration/{name}"));
        let text = text.replace(MOCK, &scene.github.direct_url()).replace(CLIENT_ID, &id);
        put(&scene, &format!("runner/.saved-registration/{name}"), &text);
        text
    });
    let files_in = |dir| RunnerHome::REGISTRATION_FILES.map(|name| contents(&scene, &format!("{dir}/{name}")));

    let spec = scene.token();
    scene.github.expire_tokens();
    let runner = scene.idle(spec);
    assert_eq!(files_in("runner"), saved);
    scene.github.queue(Job::new(JOB).run("true"));
    assert_eq!(scene.github.wait_for_result(JOB), Outcome::Succeeded);
    assert_eq!(scene.github.verdict().runners.len(), 1);
    scene.pod.evict();
    exits(&runner, 0);
    assert_eq!(files_in("runner/.saved-registration"), saved);
}

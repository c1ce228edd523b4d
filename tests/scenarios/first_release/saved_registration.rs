//! `.saved-registration`. The files are the stand-in's, for the mock GitHub, and hold no key.

use rig::{GitHub, Job, Outcome, RunnerHome, Signal, Spec, skip_on_ghes, skip_on_real_runner};

use super::*;
use crate::fixtures::{contents, put};

/// Stand for what each mock GitHub chooses anew.
const MOCK: &str = "http://mock.test";
const CLIENT_ID: &str = "00000000-0000-4000-8000-000000000000";

fn client_id(credentials: &str) -> String {
    let json: Value = serde_json::from_str(credentials.trim_start_matches('\u{feff}')).unwrap();
    json["data"]["clientId"].as_str().unwrap().into()
}

/// A runner with all five files is stopped after its token has expired.
fn record() {
    let scene = Scene::new();
    let runner = scene.idle(scene.token());
    for name in [".runner", ".credentials"] {
        scene.home.write(&format!("{name}_migrated"), &contents(&scene, &format!("runner/{name}")));
    }
    let id = client_id(&contents(&scene, "runner/.credentials"));
    scene.github.expire_tokens();
    runner.signal(Signal::SIGTERM);
    exits(&runner, 0);
    for entry in fs::read_dir(scene.home.join(".saved-registration")).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(entry.path()).unwrap();
        let name = format!(".saved-registration/{}", entry.file_name().display());
        fixture(&name, || text.replace(&scene.github.direct_url(), MOCK).replace(&id, CLIENT_ID));
    }
}

#[test]
fn it_is_taken_back_whole_and_runs_a_job() {
    if skip_on_real_runner("a registration needs a key") || skip_on_ghes("the files name another message flow") {
        return;
    }
    if recording() {
        record();
    }
    // GitHub must know the runner, so it is registered as it was then, and only the fixture's files are kept.
    let scene = Scene::new();
    let token = scene.github.registration_token();
    let configure =
        format!("bin/Runner.Listener configure --unattended --url {} --name {NAME} --token {token}", GitHub::REPO_URL);
    exits(&scene.pod.start(Spec::shell("configure", &configure).cwd(scene.home.path())), 0);
    let id = client_id(&contents(&scene, "runner/.credentials"));
    scene.home.registration_files().iter().for_each(|name| fs::remove_file(scene.home.join(name)).unwrap());
    let saved = RunnerHome::REGISTRATION_FILES.map(|name| {
        let text = fs::read_to_string(fixture_path(".saved-registration").join(name)).unwrap();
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

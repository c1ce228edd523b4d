//! Registering and deregistering with a PAT or an App.

mod inputs;
mod new_tokens;

use rig::{Fault, GitHub, Job, Outcome, RsaKey, RunnerHome, Signal};

use crate::fixtures::*;
use crate::scene::*;

const JIT_CALL: &str = "POST /repos/org/repo/actions/runners/generate-jitconfig";
const TOKEN_CALL: &str = "POST /repos/org/repo/actions/runners/registration-token";
const DELETE_CALL: &str = "DELETE /repos/org/repo/actions/runners/1";

#[test]
fn a_persistent_runner_outlives_its_token_and_costs_two_calls() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(by_pat(&scene));
    scene.github.expire_tokens();
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(api_calls(&scene), [TOKEN_CALL, DELETE_CALL]);
    for call in scene.github.verdict().rest_calls() {
        assert_eq!(call.headers["accept"], "application/vnd.github+json");
        assert_eq!(call.headers["x-github-api-version"], "2022-11-28");
        assert!(call.headers["user-agent"].starts_with("runner-supervisor/"));
    }
}

#[test]
fn an_ephemeral_runner_costs_one_call_and_has_the_default_labels() {
    let scene = Scene::new();
    runs_step(&scene, by_pat(&scene).env("RUNNER_EPHEMERAL", " True").env("RUNNER_LABELS", "gpu, linux,big,"), "true");
    assert_eq!(api_calls(&scene), [JIT_CALL]);
    let verdict = scene.github.verdict();
    let architecture = if cfg!(target_arch = "aarch64") { "ARM64" } else { "X64" };
    assert_eq!(verdict.runner(NAME).labels, ["self-hosted", "Linux", architecture, "gpu", "big"]);
    assert!(verdict.calls_to("POST", "runner-registration").is_empty());
}

#[test]
fn a_group_is_found_on_a_later_page_and_a_missing_one_is_named() {
    let scene = Scene::new();
    scene.github.set(|knobs| knobs.runner_groups.extend((2..=250).map(|id| format!("Group {id}"))));
    let spec = one_job(by_pat(&scene)).without_env("RUNNER_REPO").env("RUNNER_ORG", "org");
    let log = never_registers(&scene, spec.clone().env("RUNNER_GROUP", "nowhere"), 2);
    assert_says(&log, &["no runner group \"nowhere\""]);
    comes_and_goes(&scene, spec.env("RUNNER_GROUP", "group 222"));
    assert_eq!(scene.github.verdict().runner(NAME).group_id, 222);
}

#[test]
fn an_app_finds_its_installation_in_each_scope() {
    for (variable, value, lookups, installation) in [
        ("RUNNER_REPO", "org/repo", &["GET /repos/org/repo/installation"][..], 1),
        ("RUNNER_ORG", "other7", &["GET /orgs/other7/installation"], 7),
        ("RUNNER_ENTERPRISE", "acme", &["GET /app/installations"; 2], 151),
    ] {
        let scene = Scene::new();
        scene.github.set(|knobs| {
            knobs.installations.extend((2..=150).map(|id| format!("other{id}")));
            knobs.installations.push("enterprises/acme".into());
        });
        comes_and_goes(&scene, one_job(by_app(&scene)).without_env("RUNNER_REPO").env(variable, value));
        let calls = api_calls(&scene);
        assert_eq!(calls[..lookups.len()], *lookups);
        assert_eq!(calls[lookups.len()], format!("POST /app/installations/{installation}/access_tokens"));
        assert_eq!(calls.len(), lookups.len() + 3, "{calls:?}");
    }
}

#[test]
fn an_apps_key_works_in_each_form() {
    let (pkcs1, pkcs8) = (RsaKey::shared().pkcs1_pem(), RsaKey::shared().pkcs8_pem());
    for key in [pkcs1.replace('\n', "\\n"), pkcs8.replace('\n', "\\n"), pkcs8, pkcs1.replace('\n', "\r\n")] {
        let scene = Scene::new();
        let spec = by_app(&scene).env("GITHUB_APP_ID", GitHub::APP_CLIENT_ID).env("GITHUB_APP_INSTALLATION_ID", "1");
        comes_and_goes(&scene, one_job(spec).env(KEY, key));
        assert_eq!(api_calls(&scene), ["POST /app/installations/1/access_tokens", JIT_CALL, DELETE_CALL]);
    }
}

#[test]
fn an_app_mints_anew_once_its_token_has_expired() {
    let scene = Scene::new();
    let file = put(&scene, "app.pem", RsaKey::shared().pkcs1_pem());
    let runner = scene.idle(by_app(&scene).without_env(KEY).env("GITHUB_APP_PRIVATE_KEY_FILE", file));
    scene.github.expire_tokens();
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
    assert_eq!(scene.github.verdict().calls_to("POST", "access_tokens").len(), 2);
}

#[test]
fn a_wrong_credential_exits_2_with_the_cause() {
    let scene = Scene::new();
    for (spec, cause) in [
        (by_pat(&scene).env("GITHUB_PAT", "revoked"), "wrong, expired or revoked"),
        (by_app(&scene).env("GITHUB_APP_ID", "1"), "that the key is its own"),
        (by_app(&scene).env("RUNNER_REPO", "stranger/repo"), "is installed on stranger/repo"),
        (by_app(&scene).env("RUNNER_REPO", "stranger/repo").env("GITHUB_APP_INSTALLATION_ID", "1"), "Administration"),
        (scene.token().env("RUNNER_TOKEN", "ghp_made_up"), "put it in GITHUB_PAT"),
    ] {
        let log = never_registers(&scene, one_job(spec), 2);
        assert_says(&log, &[cause]);
        assert!(!log.contains("trying again"), "{log}");
    }
}

#[test]
fn a_pat_file_may_rotate() {
    let scene = Scene::new();
    let file = put(&scene, "pat", format!("\u{feff}{}\r\n", GitHub::PAT));
    let runner = scene.idle(scene.unregistered().env("GITHUB_PAT_FILE", file));
    scene.github.set(|knobs| knobs.pat = "rotated".into());
    put(&scene, "pat", "rotated\n");
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
}

#[test]
fn with_only_an_expired_token_the_exit_is_prompt_and_says_why() {
    let scene = Scene::new();
    let runner = scene.idle(scene.token());
    scene.github.expire_tokens();
    scene.pod.evict();
    exits(&runner, 0);
    assert_says(&runner.log(), &["is left behind", "it lasts an hour", "GITHUB_PAT"]);
    assert!(!runner.log().contains("trying again"));
}

#[test]
fn a_crash_loop_holds_one_registration() {
    for ephemeral in ["true", "false"] {
        let scene = Scene::new();
        let spec = by_pat(&scene).env("RUNNER_EPHEMERAL", ephemeral);
        for _ in 0..3 {
            let runner = scene.idle(spec.clone());
            runner.signal(Signal::SIGKILL);
            runner.wait();
            assert_eq!(scene.github.verdict().left_registered(), [NAME]);
        }
        comes_and_goes(&scene, spec);
    }
}

#[test]
fn a_restart_under_another_name_removes_its_predecessor() {
    let scene = Scene::new();
    let runner = scene.idle(by_pat(&scene).env("RUNNER_NAME", "earlier"));
    runner.signal(Signal::SIGKILL);
    runner.wait();
    comes_and_goes(&scene, by_pat(&scene));
}

#[test]
fn a_namesake_that_died_in_mid_job_is_replaced() {
    let scene = Scene::new();
    scene.github.edit_runner(scene.github.add_offline_runner(NAME), |runner| runner.stuck = true);
    runs_step(&scene, one_job(by_pat(&scene)), "true");
}

#[test]
fn configure_is_used_where_a_jit_config_cannot_be() {
    let scene = Scene::new();
    comes_and_goes(&scene, one_job(by_pat(&scene)).env("DISABLE_RUNNER_UPDATE", "true"));
    assert_eq!(api_calls(&scene), [TOKEN_CALL, DELETE_CALL]);

    let old_server = Scene::new();
    old_server.github.inject("POST", "generate-jitconfig", Fault::status(404));
    comes_and_goes(&old_server, one_job(by_pat(&old_server)));
    assert!(old_server.github.verdict().runner(NAME).ephemeral);
}

#[test]
fn an_interrupted_registration_is_removed_by_name() {
    for (ephemeral, call) in [("true", "generate-jitconfig"), ("false", "/agents")] {
        let scene = Scene::with_grace(24);
        scene.github.add_offline_runner("r10");
        let answer = scene.github.hold_answer("POST", call);
        let runner = scene.pod.start(by_pat(&scene).env("RUNNER_EPHEMERAL", ephemeral));
        answer.wait_until_held();
        assert_eq!(scene.github.verdict().left_registered(), ["r10", NAME]);
        runner.signal(Signal::SIGTERM);
        exits(&runner, 0);
        assert_eq!(scene.github.verdict().left_registered(), ["r10"]);
    }
}

#[test]
fn a_jit_config_that_cannot_be_written_leaves_no_runner() {
    for given in [false, true] {
        let scene = Scene::new();
        std::fs::create_dir(scene.home.join(".runner.new")).unwrap();
        let runner = scene.pod.start(if given {
            scene.jit().env("GITHUB_PAT", GitHub::PAT).env("GITHUB_URL", GitHub::URL)
        } else {
            one_job(by_pat(&scene))
        });
        scene.ends_clean(&runner, 2);
        assert_says(&runner.log(), &["cannot write the registration files"]);
        assert!(scene.github.verdict().runner(NAME).deleted);
    }
}

#[test]
fn a_given_jit_config_is_removed_if_there_is_a_pat_too() {
    for has_url in [true, false] {
        let scene = Scene::new();
        scene.github.set(|knobs| knobs.jit_has_github_url = has_url);
        let spec = by_pat(&scene).env(JIT, scene.github.jit_config(NAME));
        comes_and_goes(&scene, if has_url { spec.env("RUNNER_REPO", "not/this") } else { spec });
        let look_up = (!has_url).then_some("GET /repos/org/repo/actions/runners");
        assert_eq!(api_calls(&scene), Vec::from_iter(look_up.into_iter().chain([DELETE_CALL])));
    }
}

#[test]
fn a_pat_that_is_meant_for_jobs_does_not_get_in_the_tokens_way() {
    for status in [401, 403, 404] {
        let scene = Scene::new();
        scene.github.inject("*", "/repos/org/repo/actions/", Fault::status(status));
        let log = comes_and_goes(&scene, scene.token().env("GITHUB_PAT", GitHub::PAT));
        assert_says(&log, &["using RUNNER_TOKEN instead", "deregistered"]);
    }
}

#[test]
fn a_restart_finds_any_subset_of_the_registration_files() {
    // A real runner takes seconds for each subset, so it gets only a few.
    let subsets = if rig::real_runner() { vec![1, 2, 4, 8, 16, 13, 31] } else { (1..32).collect() };
    let scene = Scene::new();
    for subset in subsets {
        for (bit, name) in RunnerHome::REGISTRATION_FILES.iter().enumerate() {
            if subset >> bit & 1 == 1 {
                scene.home.write(name, "{}");
            }
        }
        comes_and_goes(&scene, scene.token());
    }
}

/// Whether a job could read the supervisor's memory. Following a process's `cwd` link needs the same permission.
fn open_to_jobs(runner: &rig::Container) -> bool {
    let script = "for p in /proc/[0-9]*; do [[ $(<$p/comm) == runner-supervis && $p/cwd -ef . ]] && exit; done";
    runner.exec(["bash", "-c", script]).code == 0
}

#[test]
fn a_job_finds_no_pat_or_key_and_cannot_read_our_memory() {
    let control = Scene::new();
    assert!(open_to_jobs(&control.idle(control.token())));

    let scene = Scene::new();
    let key = RsaKey::shared().pkcs1_pem();
    let search =
        "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline \"$RUNNER_STATE_DIR\"/* >\"$HOME/found\" 2>/dev/null || true";
    let spec = by_app(&scene).env("GITHUB_PAT", GitHub::PAT).pre_stop([SUPERVISOR, "prestop"]);
    let (runner, step) = scene.busy_with(spec, |wait| Job::new(JOB).run(wait).run(search));
    // Root can read anything, and without namespaces the rig may have to run the container as root.
    assert!(!open_to_jobs(&runner) || runner.exec(["id", "-u"]).stdout == "0\n");
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    let found = String::from_utf8_lossy(&std::fs::read(scene.pod.path("home/found")).unwrap()).into_owned();
    assert_says(&found, &["RUNNER_HOME="]);
    let found = found + &runner.log() + &scene.home.diag("");
    for secret in [GitHub::PAT, key.lines().nth(5).unwrap(), "rig-installation-"] {
        assert!(!found.contains(secret), "{secret}");
    }
}

#[test]
fn the_evryfs_operators_variables_count_only_with_gh_org() {
    let scene = Scene::new();
    let spec = scene.runner([SUPERVISOR]).env("RUNNER_NAME", NAME).env("GH_API_ENDPOINT", GitHub::URL);
    let spec = spec.env("GH_ORG", "org").env("GH_REPO", "repo").env("GH_TOKEN", GitHub::PAT);
    let (runner, step) = scene
        .busy_with(spec.pre_stop([SUPERVISOR, "prestop"]), |wait| Job::new(JOB).run("[ -z \"$GH_TOKEN\" ]").run(wait));
    scene.drain(&runner);
    step.open();
    assert_eq!(scene.ends_with(&runner, Outcome::Succeeded).hook, Some(0));
    assert_eq!(api_calls(&scene), [TOKEN_CALL, DELETE_CALL]);

    let scene = Scene::new();
    runs_step(&scene, one_job(scene.token()).env("GH_TOKEN", "for-gh"), "[ \"$GH_TOKEN\" = for-gh ]");
    assert_eq!(api_calls(&scene), [""; 0]);
}

//! The runner's `.env`. The pod's own proxy refuses everything, so only that file can lead to GitHub.

use rig::{Fault, GitHub, Spec};

use super::behind_a_proxy;
use crate::fixtures::*;
use crate::images::legacy_image;
use crate::scene::*;

fn refusing_proxy() -> GitHub {
    let proxy = GitHub::start();
    proxy.inject("*", "/", Fault::status(407));
    proxy
}

fn behind(proxy: &GitHub, spec: Spec) -> Spec {
    spec.env("http_proxy", proxy.direct_url())
}

#[test]
fn its_proxy_is_used_however_the_file_was_saved() {
    let (scene, wrong) = (Scene::new(), refusing_proxy());
    let (good, bad) = (scene.github.direct_url(), wrong.direct_url());
    let utf16 = format!("\u{feff}http_proxy={good}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [
        format!("\u{feff}http_proxy={good} \r\nLANG=C\r\n").into_bytes(),
        [b"CITY=K\xf6ln\r", format!("http_proxy={bad}\nhttp_proxy={good}\n#http_proxy={bad}").as_bytes()].concat(),
        // The lower-case name wins wherever it is set, so the file must unset it.
        format!("http_proxy=\nHTTP_PROXY={good}\n").into_bytes(),
        utf16,
    ] {
        put(&scene, "runner/.env", content);
        comes_and_goes(&scene, behind(&wrong, by_pat(&scene)));
    }
    assert_eq!(wrong.verdict().calls.len(), 0);
}

#[test]
fn a_line_that_the_runner_does_not_use_is_not_used_and_one_meant_for_a_shell_is_named() {
    let (scene, wrong) = (Scene::new(), refusing_proxy());
    let bad = wrong.direct_url();
    scene.home.write(".env", &format!("HTTP_PROXY={bad}\nexport http_proxy={bad}\nno_proxy = *\nRUNNER_REPO=a/b\n"));
    let log = comes_and_goes(&scene, by_pat(&scene));
    assert_says(&log, &["the line for http_proxy in", ".env", "no export", "the line for no_proxy"]);
    assert_eq!(wrong.verdict().calls.len(), 0);
}

#[test]
fn a_home_that_is_yet_to_be_filled_has_the_file_of_the_assets_unless_one_is_mounted() {
    if skip_without_namespaces() {
        return;
    }
    let (scene, wrong) = (Scene::new(), refusing_proxy());
    let [good, bad] = [&scene.github, &wrong].map(|proxy| format!("http_proxy={}\n", proxy.direct_url()));
    let spec = behind(&wrong, legacy_image(&scene)).without_env("RUNNER_TOKEN").env("GITHUB_PAT", GitHub::PAT);
    put(&scene, "runnertmp/.env", &good);
    put(&scene, "runner/.env", format!("# Of an earlier image.\n{bad}"));
    comes_and_goes(&scene, with_own_etc(&scene, spec));

    put(&scene, "runnertmp/.env", format!("# Hidden by the mount.\n{bad}"));
    put(&scene, "mounted", &good);
    let script = format!("mount --bind mounted runner/.env && exec {SUPERVISOR}");
    let spec = scene.runner(["unshare", "--map-root-user", "--mount", "sh", "-c", &script]);
    let spec = spec.env("RUNNER_ASSETS_DIR", scene.pod.path("runnertmp")).env("GITHUB_URL", GitHub::REPO_URL);
    comes_and_goes(&scene, with_own_etc(&scene, behind(&wrong, spec)).env("GITHUB_PAT", GitHub::PAT));
    assert_eq!(wrong.verdict().calls.len(), 0);
}

#[test]
fn a_wrapped_script_may_write_the_file_after_our_start() {
    let (scene, wrong) = (Scene::new(), refusing_proxy());
    let script = format!(
        "echo http_proxy={} >.env; ./config.sh --unattended --url {} --token {} --name r1; ./run.sh",
        scene.github.direct_url(),
        GitHub::REPO_URL,
        scene.github.registration_token()
    );
    let spec = scene.runner([SUPERVISOR, "--", "bash", "-c", &script]).cwd(scene.home.path());
    comes_and_goes(&scene, behind(&wrong, spec).env("RUNNER_DEREGISTER", "true").env("GITHUB_PAT", GitHub::PAT));
}

#[test]
fn the_runners_switches_count_and_check_says_where_they_came_from() {
    let scene = Scene::new();
    // Without the second switch the API would be on a host of its own.
    behind_a_proxy(&scene, "https://acme.ghe.localhost", "acme.ghe.localhost");
    scene.home.write(".env", "GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY=1\nGITHUB_ACTIONS_RUNNER_FORCE_GHES=$true\n");
    let text = printed(&scene, checking_at(&scene, "https://acme.ghe.localhost"), 0);
    assert_says(
        &text,
        &["GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY", &format!("file {}", scene.home.join(".env").display())],
    );
    assert_eq!(scene.github.verdict().rest_calls()[0].headers["host"], "acme.ghe.localhost");
}

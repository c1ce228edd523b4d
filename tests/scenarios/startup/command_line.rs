//! The commands' arguments and exit codes, where no runner is running.

use rig::{GitHub, Spec};

use crate::fixtures::{printed, put};
use crate::scene::*;

#[test]
fn each_command_line_has_its_exit_code() {
    let scene = Scene::new();
    put(&scene, "bin/exit-3", "#!/bin/sh\nexit 3\n");
    for (line, code) in [
        ("-h", 0),
        ("--help", 0),
        ("-V", 0),
        ("--version", 0),
        ("--unknown", 2),
        ("unknown", 2),
        ("-- exit-3", 3),
        ("-- missing", 127),
        ("run", 2),
        ("check", 2),
        ("prestop", 0),
        ("prestop --within 90s --no-wait", 0),
        ("prestop --within soon", 2),
        ("sidecar exit-3", 3),
        ("sidecar -- missing", 127),
        ("sidecar --stay -- exit-3", 3),
        ("sidecar-prestop", 0),
        ("status", 1),
        ("status --json --ready", 1),
        ("install copy", 0),
        ("install bin/exit-3", 1),
        ("sweep", 2),
        ("sweep --prefix ci-", 2),
    ] {
        let _ = std::fs::remove_dir_all(scene.pod.path("state"));
        let client = scene.pod.start(scene.container("client", [SUPERVISOR].into_iter().chain(line.split(' '))));
        assert_eq!(client.wait().code, code, "{line}: {}", client.log());
    }
    let copy = Spec::new("copy", [scene.pod.path("copy/runner-supervisor"), "--version".into()]);
    assert!(printed(&scene, copy, 0).starts_with("runner-supervisor "));
}

#[test]
fn check_refuses_root_unless_it_is_allowed() {
    if rig::skip_without_root() {
        return;
    }
    let scene = Scene::new();
    let spec = scene.runner([SUPERVISOR, "check"]).env(JIT, scene.github.jit_config(NAME)).as_root();
    for (allowed, code) in [("", 2), ("1", 0)] {
        exits(&scene.pod.start(spec.clone().env("RUNNER_ALLOW_RUNASROOT", allowed)), code);
    }
}

#[test]
fn sweep_removes_only_what_matches_both_its_prefix_and_its_label() {
    let scene = Scene::new();
    for (name, label) in [("ci-1", "spot"), ("ci-2", "gpu"), ("other", "spot")] {
        scene.github.edit_runner(scene.github.add_offline_runner(name), |runner| runner.labels = vec![label.into()]);
    }
    let spec =
        scene.container("sweep", "runner-supervisor sweep --prefix ci- --label spot --interval 0 --delete".split(' '));
    exits(
        &scene.pod.start(spec.env("GITHUB_URL", GitHub::URL).env("RUNNER_ORG", "org").env("GITHUB_PAT", GitHub::PAT)),
        0,
    );
    assert_eq!(scene.github.verdict().left_registered(), ["ci-2", "other"]);
}

//! The commands and their flags. Those that need a runner are at work in the other tests.

use rig::GitHub;

use super::*;
use crate::fixtures::put;

/// The first words of the lines below a heading.
fn listed<'a>(help: &'a str, heading: &str) -> impl Iterator<Item = &'a str> {
    let lines = help.lines().skip_while(move |line| *line != heading).skip(1).take_while(|line| !line.is_empty());
    lines.filter_map(|line| line.split_whitespace().next())
}

#[test]
fn each_command_has_its_flags() {
    let (scene, mut facts) = (Scene::new(), Facts::default());
    let commands = fixture("commands.txt", || {
        let help = outcome(&scene, client(&scene, "-h")).1;
        listed(&help, "Commands:").map(|command| format!("{command}\n")).collect()
    });
    for command in commands.lines() {
        let (code, help) = outcome(&scene, client(&scene, &format!("help {command}")));
        facts.note(format!("help {command}: exit {code}"));
        for flag in help.lines().flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-'))) {
            facts.note(format!("{command} {}", flag.trim_end_matches(',')));
        }
    }
    facts.include_those_of("flags.txt");
}

#[test]
fn each_command_line_has_its_exit_code() {
    let (scene, mut facts) = (Scene::new(), Facts::default());
    put(&scene, "bin/exit-3", "#!/bin/sh\nexit 3\n");
    for line in [
        "-h",
        "--help",
        "-V",
        "--version",
        "--unknown",
        "unknown",
        "-- exit-3",
        "-- missing",
        "run",
        "check",
        "prestop",
        "prestop --within 90s --no-wait",
        "prestop --within soon",
        "sidecar exit-3",
        "sidecar -- missing",
        "sidecar --stay -- exit-3",
        "sidecar-prestop",
        "status",
        "status --json --ready",
        "install copy",
        "install bin/exit-3",
        "sweep",
        "sweep --prefix ci-",
    ] {
        let _ = fs::remove_dir_all(scene.pod.path("state"));
        facts.note(format!("{line}: exit {}", outcome(&scene, client(&scene, line)).0));
    }
    let copy = rig::Spec::new("copy", [scene.pod.path("copy/runner-supervisor"), "--version".into()]);
    facts.note(format!("the installed copy is {:?}", outcome(&scene, copy).1.split(' ').next()));
    facts.include_those_of("command-lines.txt");
}

#[test]
fn sweep_and_check_act_on_github() {
    let (scene, mut facts) = (Scene::new(), Facts::default());
    for (name, label) in [("ci-1", "spot"), ("ci-2", "gpu"), ("other", "spot")] {
        scene.github.edit_runner(scene.github.add_offline_runner(name), |runner| runner.labels = vec![label.into()]);
    }
    for (line, pat) in [
        ("sweep --prefix ci- --interval 0", GitHub::PAT),
        ("sweep --prefix ci- --label spot --interval 0 --delete", GitHub::PAT),
        ("sweep --label spot --interval 0", "rejected"),
        ("check --online", GitHub::PAT),
        ("check --online", "rejected"),
    ] {
        let spec = scene.runner([SUPERVISOR].into_iter().chain(line.split(' '))).env("GITHUB_PAT", pat);
        let (code, text) = outcome(&scene, spec.env("GITHUB_URL", GitHub::URL).env("RUNNER_ORG", "org"));
        let table = String::from_iter(text.split_inclusive('\n').filter(|line| line.contains('\t')));
        facts.note(format!("{line}, with {pat}: exit {code}, prints {table:?}"));
    }
    facts.note(format!("left registered: {:?}", scene.github.verdict().left_registered()));
    facts.include_those_of("on-github.txt");
}

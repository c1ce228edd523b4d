//! Wrap mode with no runner below it. Where tini is installed, it must meet the same expectations.

use std::process::Command;

use rig::init::Terminal;
use rig::{Container, Signal};

use crate::fixtures::*;
use crate::scene::*;

const TINI: &str = "/usr/bin/tini";

fn inits() -> Vec<Vec<String>> {
    let mut inits = vec![vec![rig::binaries::supervisor().display().to_string(), "--".into()]];
    match std::path::Path::new(TINI).exists() {
        true => inits.push([TINI, "-s", "--"].map(String::from).into()),
        false => rig::say_skipped("the comparison with tini, which is not installed"),
    }
    inits
}

fn start(scene: &Scene, init: &[String], command: &[&str]) -> Container {
    // The pod has its own link to the supervisor.
    let program = if init[0] == TINI { TINI } else { SUPERVISOR };
    let words = [program].into_iter().chain(init[1..].iter().map(String::as_str)).chain(command.iter().copied());
    scene.pod.start(scene.container("app", words))
}

#[test]
fn the_exit_status_is_the_commands_and_nothing_is_added_to_its_output() {
    for init in inits() {
        let scene = Scene::new();
        for (script, code) in
            [("exit 0", 0), ("exit 7", 7), ("exit 255", 255), ("kill -9 $$", 137), ("kill -USR1 $$", 138)]
        {
            let app = start(&scene, &init, &["sh", "-c", &format!("echo out; echo err >&2; {script}")]);
            exits(&app, code);
            assert_eq!(app.log(), "out\nerr\n");
        }
        exits(&start(&scene, &init, &["no-such-program"]), 127);
        exits(&start(&scene, &init, &[put(&scene, "text", "data").to_str().unwrap()]), 126);
    }
}

#[test]
fn each_signal_is_passed_on_each_time() {
    for init in inits() {
        let scene = Scene::new();
        let app = start(&scene, &init, &["rig", "signals", "SIGALRM"]);
        app.wait_for_log("up\n");
        for round in 1..=2 {
            use Signal::*;
            for signal in [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM, SIGWINCH] {
                app.signal(signal);
                app.wait_for_log_times(&format!("got {signal}"), round);
            }
        }
        app.signal(Signal::SIGALRM);
        exits(&app, 3);
        assert_eq!(app.log().lines().count(), 15, "{}", app.log());
    }
}

#[test]
fn orphans_are_reaped_and_sigterm_ends_a_command_that_does_not_catch_it() {
    for init in inits() {
        let scene = Scene::new();
        let app = start(
            &scene,
            &init,
            &["bash", "-c", "for n in {1..100}; do (true &); done; (tail -f /dev/null &); exec sleep 3600"],
        );
        app.process("sleep");
        assert_eq!(app.process("tail").parent, app.pid());
        app.wait_for_processes("no zombie", |all| all.iter().all(|process| process.state != 'Z'));
        scene.pod.evict();
        exits(&app, 143);
    }
}

#[test]
fn the_command_gets_the_terminal_and_ctrl_c_once() {
    for init in inits() {
        let state = tempfile::tempdir().unwrap();
        let script = r#"read -r line; echo "read <$line>"; read -r -a stat </proc/$$/stat
            [[ ${stat[4]} == "${stat[7]}" ]] && echo foreground
            trap 'echo interrupted; seen=1' INT; echo armed
            until [[ $seen ]]; do read -r -t 0.1; done; echo again; until read -r; do :; done; exit 5"#;
        let mut command = Command::new(&init[0]);
        command.args(&init[1..]).args(["bash", "-c", script]).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("RUNNER_STATE_DIR", state.path());
        let mut terminal = Terminal::start(command).unwrap();
        terminal.press("hello\n");
        terminal.wait_for("armed");
        terminal.press("\x03");
        terminal.wait_for("again");
        terminal.press("\n");
        let (code, screen) = terminal.finish();
        assert_says(&screen, &["read <hello>", "foreground"]);
        assert_eq!((code, screen.matches("interrupted").count()), (5, 1), "{screen}");
    }
}

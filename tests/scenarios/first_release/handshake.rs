//! The state dir, format 1, from both sides: a pod's containers may have different versions.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rig::{Container, Job, Outcome, Signal};

use super::*;
use crate::fixtures::{contents, put};

const STATUS: &str = "{\"version\":1,\"request\":\"status\"}\n";
const STOP: &str = "{\"version\":1,\"request\":\"stop\"}\n";
const STOP_WITHIN: &str = "{\"version\":1,\"request\":\"stop\",\"within_ms\":3600000}\n";

fn ask(scene: &Scene, line: &str) -> BufReader<UnixStream> {
    let mut stream = UnixStream::connect(scene.pod.path("state/control.sock")).unwrap();
    stream.set_read_timeout(Some(secs(120))).unwrap();
    stream.write_all(line.as_bytes()).unwrap();
    BufReader::new(stream)
}

fn next_line(stream: &mut impl BufRead) -> String {
    let mut line = String::new();
    stream.read_line(&mut line).unwrap();
    line
}

fn is_held(scene: &Scene) -> bool {
    File::open(scene.pod.path("state/hold")).unwrap().try_lock_shared().is_err()
}

#[test]
fn the_supervisor_gives_all_that_an_old_client_reads() {
    let mut facts = Facts::default();
    for (title, mode) in ["managed", "wrap"].into_iter().zip(BOTH_MODES) {
        let scene = Scene::new();
        let (runner, step) = scene.busy(mode(&scene));
        runner.wait_for_processes("the job's identity", |_| scene.status()["job"]["run_id"] == "1");
        for name in ["state", "state/hold", "state/status.json", "state/control.sock"] {
            let mode = fs::metadata(scene.pod.path(name)).unwrap().permissions().mode();
            facts.note(format!("{title}: {name} has mode {mode:o}"));
        }
        facts.note(format!("{title}: an unknown request gets {:?}", next_line(&mut ask(&scene, "{}\n"))));
        let stops = [STOP_WITHIN, STOP].map(|line| {
            let mut stream = ask(&scene, line);
            facts.note(format!("{title}: {line} first gets {:?}", next_line(&mut stream)));
            (line, stream)
        });
        facts.note_json(&format!("{title}: status.json "), &scene.status_in(&runner, "draining"));
        let status: Value = serde_json::from_str(&next_line(&mut ask(&scene, STATUS))).unwrap();
        facts.note_json(&format!("{title}: {STATUS} gets "), &status);
        facts.note(format!("{title}: held in the drain: {}", is_held(&scene)));
        step.open();
        for (line, mut stream) in stops {
            facts.note(format!("{title}: {line} then gets {:?}", next_line(&mut stream)));
        }
        scene.ends_with(&runner, Outcome::Succeeded);
        facts.note(format!("{title}: held after the exit: {}", is_held(&scene)));
    }
    facts.include_those_of("supervisor-side.txt");
}

#[test]
fn with_no_setting_the_state_dir_is_where_an_old_client_looks() {
    if skip_without_namespaces() {
        return;
    }
    let mut facts = Facts::default();
    let places = ["/run/runner-supervisor", "/tmp/runner-supervisor-1001", "runner/.supervisor"];
    for usable in 0..places.len() {
        let scene = Scene::new();
        let script = format!("for file in {}; do touch $file; done; exec {SUPERVISOR}", places[..usable].join(" "));
        let spec = scene.runner(["sh", "-c", &script]).env(JIT, scene.github.jit_config(NAME));
        let runner = scene.idle(spec.without_env("RUNNER_STATE_DIR"));
        let used = places.iter().filter(|place| runner.exec(["test", "-f", &format!("{place}/hold")]).code == 0);
        facts.note(format!("with {usable} unusable: {:?}", Vec::from_iter(used)));
    }
    facts.include_those_of("places.txt");
}

/// The first release's files in this phase, with the lock that it held.
fn old_state_dir(scene: &Scene, phase: &str) -> (String, File) {
    let status = fixture(&format!("state/{phase}/status.json"), || {
        let scene = Scene::new();
        let runner = scene.idle(scene.token());
        if phase != "idle" {
            scene.github.queue(Job::new(JOB).run("sleep 600"));
            runner.wait_for_processes("the job's identity", |_| scene.status()["job"]["run_id"] == "1");
        }
        if phase == "draining" {
            scene.pod.evict();
        }
        scene.status_in(&runner, phase);
        contents(&scene, "state/status.json")
    });
    put(scene, "state/status.json", &status);
    let hold = File::open(put(scene, "state/hold", "")).unwrap();
    hold.lock().unwrap();
    (status, hold)
}

fn accept(socket: &UnixListener, client: &Container) -> BufReader<UnixStream> {
    socket.set_nonblocking(true).unwrap();
    let mut accepted = None;
    client.wait_for_processes("the client's connection", |_| {
        accepted = socket.accept().ok();
        accepted.is_some()
    });
    BufReader::new(accepted.unwrap().0)
}

/// A client that is wrong ends at once, so a short look is enough, and no delay can fail one that is right.
fn waits(client: &Container) -> bool {
    !client.exits_by(Instant::now() + Duration::from_millis(300))
}

#[test]
fn the_clients_understand_an_old_supervisor() {
    let mut facts = Facts::default();
    for phase in ["busy", "draining"] {
        let scene = Scene::new();
        let (status, hold) = old_state_dir(&scene, phase);
        let socket = UnixListener::bind(scene.pod.path("state/control.sock")).unwrap();
        for (line, answers) in [
            ("status --ready", &[status.trim_end()][..]),
            ("prestop", &["{\"state\":\"accepted\"}", "{\"state\":\"stopped\"}"]),
            ("prestop --within 1h --no-wait", &["{\"state\":\"accepted\"}"]),
        ] {
            let client = scene.pod.start(client(&scene, line));
            let mut stream = accept(&socket, &client);
            facts.note(format!("{line}: sends {}", next_line(&mut stream)));
            for (number, answer) in answers.iter().enumerate() {
                assert!(number == 0 || waits(&client), "{line}");
                writeln!(stream.get_ref(), "{answer}").unwrap();
            }
            facts.note(format!("{phase}: {line}: exit {}", client.wait().code));
        }
        drop(socket);

        let mut read_file = |state: &str| {
            let (code, json) = outcome(&scene, client(&scene, "status --json"));
            let mut json: Value = serde_json::from_str(&json).unwrap();
            facts.note(format!("{phase}, {state}: status --json: exit {code}"));
            json["job_seconds_left"].take();
            for (name, value) in json.as_object().unwrap() {
                facts.note(format!("{phase}, {state}: status --json: {name} = {value}"));
            }
            let text = outcome(&scene, client(&scene, "status")).1;
            for line in text.lines().filter(|line| !line.starts_with("time left")) {
                facts.note(format!("{phase}, {state}: status: {line}"));
            }
        };
        read_file("held");
        hold.unlock().unwrap();
        read_file("released");
    }
    facts.include_those_of("client-side.txt");
}

#[test]
fn the_sidecars_wait_for_an_old_supervisor() {
    let scene = Scene::new();
    let (_, hold) = old_state_dir(&scene, "idle");
    let sidecars = [&[SUPERVISOR, "sidecar", "--"][..], &[SUPERVISOR, "sidecar", "--stay", "--"]].map(|prefix| {
        let sidecar =
            scene.pod.start(scene.container("sidecar", [prefix, &["sh", "-c", "echo up; exec sleep 600"]].concat()));
        sidecar.wait_for_log("up\n");
        sidecar.signal(Signal::SIGTERM);
        sidecar
    });
    let hook = scene.pod.start(client(&scene, "sidecar-prestop"));
    assert!(sidecars.iter().chain([&hook]).all(waits));
    hold.unlock().unwrap();
    sidecars.iter().chain([&hook]).for_each(|client| _ = exits(client, 0));
}

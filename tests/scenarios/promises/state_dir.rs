//! Format 1 of the state dir, tested from the supervisor's side and from the clients', because the containers of one
//! pod may have different versions.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rig::{Container, Outcome, Signal, Spec};
use serde_json::Value;

use super::{data, fields};
use crate::fixtures::put;
use crate::scene::*;

pub const STATUS: &str = "{\"version\":1,\"request\":\"status\"}\n";
const STOP: &str = "{\"version\":1,\"request\":\"stop\"}\n";
const STOP_WITHIN: &str = "{\"version\":1,\"request\":\"stop\",\"within_ms\":3600000}\n";
const ACCEPTED: &str = "{\"state\":\"accepted\"}\n";
const STOPPED: &str = "{\"state\":\"stopped\"}\n";

pub fn ask(scene: &Scene, line: &str) -> BufReader<UnixStream> {
    let mut stream = UnixStream::connect(scene.pod.path("state/control.sock")).unwrap();
    stream.set_read_timeout(Some(secs(120))).unwrap();
    stream.write_all(line.as_bytes()).unwrap();
    BufReader::new(stream)
}

pub fn next_line(stream: &mut impl BufRead) -> String {
    let mut line = String::new();
    stream.read_line(&mut line).unwrap();
    line
}

fn is_held(scene: &Scene) -> bool {
    File::open(scene.pod.path("state/hold")).unwrap().try_lock_shared().is_err()
}

/// The supervisor with these arguments, in a container beside the runner's.
fn client(scene: &Scene, arguments: &str) -> Spec {
    scene.container("client", [SUPERVISOR].into_iter().chain(arguments.split_whitespace()))
}

#[test]
fn the_supervisor_gives_all_that_an_old_client_reads() {
    for mode in BOTH_MODES {
        let scene = Scene::new();
        let (runner, step) = scene.busy(mode(&scene));
        runner.wait_for_processes("the job's identity", |_| scene.status()["job"]["run_id"] == "1");
        let modes = ["state", "state/hold", "state/status.json", "state/control.sock"]
            .map(|name| fs::metadata(scene.pod.path(name)).unwrap().permissions().mode());
        assert_eq!(modes, [0o40755, 0o100644, 0o100644, 0o140600]);
        assert_eq!(next_line(&mut ask(&scene, "{}\n")), "{\"state\":\"refused\"}\n");
        let stops = [STOP_WITHIN, STOP].map(|line| {
            let mut stream = ask(&scene, line);
            assert_eq!(next_line(&mut stream), ACCEPTED, "{line}");
            stream
        });
        let stored = fields(&serde_json::from_str(&data("state-dir/draining.json")).unwrap());
        for status in
            [scene.status_in(&runner, "draining"), serde_json::from_str(&next_line(&mut ask(&scene, STATUS))).unwrap()]
        {
            let present = fields(&status);
            assert!(stored.iter().all(|field| field.contains('=') || present.contains(field)), "{status}");
            assert!(
                status["version"] == 1 && status["phase"] == "draining" && status["stop_reason"] == "notice",
                "{status}"
            );
        }
        assert!(is_held(&scene));
        step.open();
        stops.into_iter().for_each(|mut stream| assert_eq!(next_line(&mut stream), STOPPED));
        scene.ends_with(&runner, Outcome::Succeeded);
        assert!(!is_held(&scene));
    }
}

#[test]
fn with_no_setting_the_state_dir_is_where_an_old_client_looks() {
    if skip_without_namespaces() {
        return;
    }
    let places = ["/run/runner-supervisor", "/tmp/runner-supervisor-1001", "runner/.supervisor"];
    for usable in 0..places.len() {
        let scene = Scene::new();
        // A file at a directory's path makes that location unusable as the state dir.
        let script = format!("for file in {}; do touch $file; done; exec {SUPERVISOR}", places[..usable].join(" "));
        let spec = scene.runner(["sh", "-c", &script]).env(JIT, scene.github.jit_config(NAME));
        let runner = scene.idle(spec.without_env("RUNNER_STATE_DIR"));
        let used = places.into_iter().filter(|place| runner.exec(["test", "-f", &format!("{place}/hold")]).code == 0);
        assert_eq!(Vec::from_iter(used), [places[usable]]);
    }
}

/// Writes the first release's state dir for this phase. Returns the status text, and the lock that the supervisor would
/// hold.
fn old_state_dir(scene: &Scene, phase: &str) -> (String, File) {
    let status = data(&format!("state-dir/{phase}.json"));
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

/// Whether the client is still running after 300 ms. A faulty client exits at once, so a short wait is enough, and a
/// slow machine cannot fail a correct client.
fn waits(client: &Container) -> bool {
    !client.exits_by(Instant::now() + Duration::from_millis(300))
}

#[test]
fn the_clients_talk_to_an_old_supervisor() {
    for (phase, readiness) in [("busy", 0), ("draining", 1)] {
        let scene = Scene::new();
        let (status, _hold) = old_state_dir(&scene, phase);
        let socket = UnixListener::bind(scene.pod.path("state/control.sock")).unwrap();
        for (line, request, answers, code) in [
            ("status --ready", STATUS, &[status.as_str()][..], readiness),
            ("prestop", STOP, &[ACCEPTED, STOPPED], 0),
            ("prestop --within 1h --no-wait", STOP_WITHIN, &[ACCEPTED], 0),
        ] {
            let client = scene.pod.start(client(&scene, line));
            let mut stream = accept(&socket, &client);
            assert_eq!(next_line(&mut stream), request);
            for (number, answer) in answers.iter().enumerate() {
                assert!(number == 0 || waits(&client), "{line}");
                writeln!(stream.get_ref(), "{}", answer.trim_end()).unwrap();
            }
            exits(&client, code);
        }
    }
}

#[test]
fn status_reads_the_whole_of_an_old_supervisors_file() {
    for phase in ["busy", "draining"] {
        let scene = Scene::new();
        let (stored, hold) = old_state_dir(&scene, phase);
        let shows = |shown_phase: &str, code| {
            let [json, text] = ["status --json", "status"].map(|line| {
                let client = scene.pod.start(client(&scene, line));
                exits(&client, code);
                String::from_utf8(client.stdout()).unwrap()
            });
            let [json, mut expected] = [&json, &stored].map(|text| serde_json::from_str::<Value>(text).unwrap());
            expected["phase"] = shown_phase.into();
            expected
                .as_object()
                .unwrap()
                .iter()
                .for_each(|(name, value)| assert_eq!(json.get(name), Some(value), "{name}"));
            let job = "\"build\" (org/repo, workflow \"rig\", run 1, attempt 1)";
            assert_says(&text, &["phase:", shown_phase, "runner:", "\"r1\", persistent", "job:", job]);
            assert_eq!(text.contains("sigterm"), phase == "draining", "{text}");
        };
        shows(phase, 0);
        hold.unlock().unwrap();
        shows("stopped", 1);
    }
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

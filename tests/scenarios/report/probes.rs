//! `status`, the HTTP routes and the logs.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rig::http::client::{NEVER, send};
use rig::{Container, Job, Outcome, Signal};
use serde_json::Value;

use crate::scene::*;

pub const ADDR: &str = "RUNNER_HTTP_ADDR";
/// A name with characters that are special to shells, JSON, Prometheus and terminals.
pub const AWKWARD_NAME: &str = "a \"b\" $(touch pwned) `c` \\ {d=\"e\"} \u{1b}[31m\nf";

pub fn address(runner: &Container) -> String {
    runner.word_after("serving probes and metrics on ")
}

pub fn request(address: &str, line: &str) -> (u16, String) {
    let (method, path) = line.split_once(' ').unwrap();
    let response = send(method, &format!("http://{address}{path}"), "none", "", NEVER).unwrap();
    (response.status, String::from_utf8(response.body).unwrap())
}

#[track_caller]
pub fn assert_agreed(scene: &Scene, runner: &Container, phase: &str, ready: bool) -> (Value, String) {
    scene.status_in(runner, phase);
    let get = |path| request(&address(runner), &format!("GET {path}"));
    let command = runner.exec([SUPERVISOR, "status", "--json"]);
    let (status, metrics): (Value, _) = (serde_json::from_str(&get("/status").1).unwrap(), get("/metrics").1);
    assert_eq!(
        (command.code, &serde_json::from_str::<Value>(&command.stdout).unwrap()["phase"], &status["phase"]),
        (0, &phase.into(), &phase.into())
    );
    assert_eq!(
        (get("/healthz").0, get("/readyz").0, runner.exec([SUPERVISOR, "status", "--ready"]).code),
        if ready { (200, 200, 0) } else { (200, 503, 1) }
    );
    let present: Vec<_> =
        metrics.lines().filter(|line| line.starts_with("runner_supervisor_phase{") && line.ends_with(" 1")).collect();
    assert_eq!(present, [format!("runner_supervisor_phase{{phase=\"{phase}\"}} 1")]);
    (status, metrics)
}

#[test]
fn status_probes_and_metrics_agree_in_every_phase() {
    let scene = Scene::new();
    let github = &scene.github;
    let gates = [("POST", "/agents"), ("POST", "/completejob"), ("DELETE", "/agents/")]
        .map(|(method, path)| github.hold_request(method, path));
    let (step, cleanup) = (github.latch("step"), github.latch("cleanup"));
    let runner = scene.pod.start(scene.token().env(ADDR, "127.0.0.1:0").env(TIMEOUT, "0").env(CLEANUP, "20m"));
    assert_agreed(&scene, &runner, "starting", false);
    gates[0].open();
    assert_eq!(assert_agreed(&scene, &runner, "idle", true).0["runner"]["name"], NAME);

    github.queue(
        Job::new(AWKWARD_NAME).run(step.command()).step(rig::Step::new("tidy", cleanup.command()).when("always()")),
    );
    step.wait_until_held();
    runner.wait_for_processes("the job's identity", |_| scene.status()["job"]["run_id"] == "1");
    let job = assert_agreed(&scene, &runner, "busy", true).0["job"].clone();
    assert_eq!(
        [&job["name"], &job["key"], &job["repository"], &job["workflow"], &job["run_attempt"]],
        [AWKWARD_NAME, "job", "org/repo", "rig", "1"]
    );

    runner.exec([SUPERVISOR, "prestop", "--no-wait", "--within", "1h"]);
    assert!(assert_agreed(&scene, &runner, "draining", false).0["job_seconds_left"].as_u64() > Some(2000));
    let text = runner.exec([SUPERVISOR, "status"]).stdout;
    assert_says(
        &text,
        &["phase:     draining", "\"r1\", persistent", "org/repo", "notice", "time left: 39m", "(from: notice)"],
    );
    assert!(text.lines().count() == 6 && !text.contains('\u{1b}'));

    scene.pod.evict();
    cleanup.wait_until_held();
    assert_agreed(&scene, &runner, "cleanup", false);
    runner.signal(Signal::SIGQUIT);
    assert_agreed(&scene, &runner, "aborting", false);
    gates[1].open();
    let metrics = assert_agreed(&scene, &runner, "deregistering", false).1;
    for sample in [
        "jobs_total{result=\"aborted\"} 1",
        "stops_total{cause=\"notice\",outcome=\"aborted\"} 1",
        "job_duration_seconds_count 1",
        "drain_duration_seconds_count 1",
    ] {
        assert_says(&metrics, &[sample]);
    }
    assert!(!metrics.contains("pwned"));
    gates[2].open();
    scene.ends_clean(&runner, 0);
    assert!(!runner.stderr().contains(&0x1b));
    let late = scene.pod.start(scene.container("late", [SUPERVISOR, "status"]));
    exits(&late, 1);
    assert_says(&late.log(), &["stopped"]);
}

#[test]
fn slow_and_many_clients_harm_neither_probes_nor_the_job_and_no_request_stops_it() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.jit().env(ADDR, "127.0.0.1:0"));
    let address = address(&runner);
    let silent: Vec<_> = (0..300).map(|_| TcpStream::connect(&address).unwrap()).collect();
    let _ = (&silent[299]).write_all(&[b'x'; 100_000]);
    assert_eq!(["GET /healthz", "POST /status", "GET /stop"].map(|line| request(&address, line).0), [200, 405, 404]);
    // The bound allows for 64 clients and the supervisor's own files.
    assert!(std::fs::read_dir(format!("/proc/{}/fd", runner.pid())).unwrap().count() < 104);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert!(!runner.log().contains("stop requested"));
}

#[test]
fn a_port_clash_never_stops_a_job() {
    let scene = Scene::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let runner = scene.pod.start(scene.jit().env(ADDR, taken.local_addr().unwrap().to_string()));
    scene.github.queue(Job::new(JOB).run("true"));
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_says(&runner.log(), &["cannot listen on 127.0.0.1"]);
}

#[test]
fn a_json_log_is_one_object_a_line_whatever_the_job_is_called() {
    let scene = Scene::new();
    let runner = scene.pod.start(scene.jit().env("RUNNER_LOG_FORMAT", "JSON").env("LOG_DEBUG_DISABLED", ""));
    scene.github.queue(Job::new(AWKWARD_NAME).run("true"));
    exits(&runner, 0);
    let lines: Vec<Value> =
        String::from_utf8(runner.stderr()).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().all(|line| line["level"] == "info" && line["time"].is_string() && line["message"].is_string())
    );
    assert!(lines.iter().any(|line| line["job"]["name"] == AWKWARD_NAME && line["runner"]["name"] == NAME));
}

#[test]
fn colour_is_for_a_terminal_unless_it_is_turned_off() {
    for (no_color, coloured) in [("", true), ("1", false)] {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut prestop = std::process::Command::new(env!("CARGO_BIN_EXE_runner-supervisor"));
        prestop
            .arg("prestop")
            .env_clear()
            .env("RUNNER_STATE_DIR", "/nonexistent")
            .env("NO_COLOR", no_color)
            .stderr(terminal.slave);
        assert!(prestop.status().unwrap().success());
        let mut line = [0; 200];
        let length = std::fs::File::from(terminal.master).read(&mut line).unwrap();
        assert_eq!(line[..length].contains(&0x1b), coloured);
    }
}

#[test]
fn only_a_job_that_fails_after_a_stop_request_is_counted_as_failed_in_a_drain() {
    let scene = Scene::new();
    let removal = scene.github.hold_request("DELETE", "/agents/");
    scene.github.queue(Job::new("earlier").run("false"));
    let (runner, step) =
        scene.busy_with(scene.token().env(ADDR, "127.0.0.1:0"), |wait| Job::new(JOB).run(wait).run("false"));
    scene.drain(&runner);
    step.open();
    removal.wait_until_held();
    let metrics = request(&address(&runner), "GET /metrics").1;
    assert_says(&metrics, &["jobs_failed_in_drain_total 1\n", "jobs_total{result=\"failed\"} 2\n"]);
    removal.open();
    scene.ends_with(&runner, Outcome::Failed);
}

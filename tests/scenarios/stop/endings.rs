//! Each way in which a runner ends: its exit code, and what the events, the counters and the closing record call it.

use rig::{Container, Fault, GitHub, Job, Launch, Signal, Spec, skip_on_real_runner};
use serde_json::{Value, json};

use crate::fixtures::{by_pat, contents, put};
use crate::report::probes::{ADDR, address, request};
use crate::scene::*;

const GITHUB_SUCCESS: &str = "github_calls_total{outcome=\"success\"}";
const RELAUNCHES: &str = "relaunches_total";

/// Starts a container with the event hook and the metrics port that the test reads.
type Start<'a> = &'a dyn Fn(Spec) -> Container;

struct Ending {
    code: i32,
    reason: &'static str,
    registration: &'static str,
    /// The `outcome` under which the stop is counted, if the ending begins with a stop request.
    stop_outcome: Option<&'static str>,
    job_result: Option<&'static str>,
    /// The counters that must have moved, besides those that follow from the fields above.
    counters: &'static [&'static str],
}

impl Ending {
    fn new(code: i32, reason: &'static str, registration: &'static str) -> Self {
        Self { code, reason, registration, stop_outcome: None, job_result: None, counters: &[] }
    }

    fn requested(self, outcome: &'static str) -> Self {
        Self { stop_outcome: Some(outcome), ..self }
    }

    fn job(self, result: &'static str) -> Self {
        Self { job_result: Some(result), ..self }
    }

    fn counting(self, counters: &'static [&'static str]) -> Self {
        Self { counters, ..self }
    }

    /// Plays a life, and asserts that it ends in this way.
    fn follows(self, play: impl FnOnce(&Scene, Start) -> Container) {
        if skip_on_real_runner("only the stand-in exits on order") {
            return;
        }
        let scene = Scene::new();
        // The hook of the last event keeps the supervisor alive while its metrics are read.
        let (last_event, _) = (scene.github.latch("stopped"), put(&scene, "termination-log", ""));
        let hook = format!("cat >>\"$HOME/events\"; [ $RUNNER_EVENT != stopped ] || {}", last_event.command());
        let runner = play(&scene, &|spec| {
            let spec = spec.env("RUNNER_EVENT_HOOK", &hook).env("RUNNER_EVENT_HOOK_TIMEOUT", "10m");
            scene.pod.start(spec.env(ADDR, "127.0.0.1:0"))
        });
        last_event.wait_until_held();
        self.assert_counted(&request(&address(&runner), "GET /metrics").1);
        last_event.open();
        exits(&runner, self.code);
        let record = contents(&scene, "termination-log");
        assert!(record.starts_with(&format!("exit {}:", self.code)), "{record}");
        self.assert_announced(&contents(&scene, "home/events"));
    }

    fn assert_counted(&self, metrics: &str) {
        let Self { reason, registration, .. } = *self;
        let implied = [
            (registration != "never_registered").then(|| format!("deregistrations_total{{result=\"{registration}\"}}")),
            self.stop_outcome.map(|outcome| format!("stops_total{{cause=\"{reason}\",outcome=\"{outcome}\"}}")),
            self.job_result.map(|result| format!("jobs_total{{result=\"{result}\"}}")),
        ];
        for series in implied.iter().flatten().map(String::as_str).chain(self.counters.iter().copied()) {
            let value = metrics.lines().find_map(|line| line.strip_prefix(&format!("runner_supervisor_{series} ")));
            assert!(value.is_some_and(|value| value != "0"), "{series} has not moved in:\n{metrics}");
        }
    }

    fn assert_announced(&self, events: &str) {
        let Self { code, reason, registration, job_result, .. } = *self;
        let expected = [
            self.stop_outcome.map(|_| json!({"event": "stop_requested", "reason": reason})),
            (job_result == Some("aborted"))
                .then(|| json!({"event": "job_aborted", "reason": reason, "reported": true})),
            job_result.map(|result| json!({"event": "job_ended", "result": result})),
            self.counters.contains(&RELAUNCHES).then(|| json!({"event": "relaunching", "attempt": 1})),
            Some(json!({
                "event": "stopped", "exit_code": code, "reason": reason, "registration": registration, "result": job_result
            })),
        ];
        for fields in expected.iter().flatten() {
            let matches =
                |event: Value| fields.as_object().unwrap().iter().all(|(name, value)| event.get(name) == Some(value));
            assert!(
                events.lines().any(|line| matches(serde_json::from_str(line).unwrap())),
                "no {fields} in:\n{events}"
            );
        }
    }
}

fn idle(scene: &Scene, runner: Container) -> Container {
    scene.status_in(&runner, "idle");
    scene.github.wait_until_listening();
    runner
}

fn signalled(runner: Container, signal: Signal) -> Container {
    runner.signal(signal);
    runner
}

fn exiting(scene: &Scene, start: Start, code: i32) -> Container {
    scene.home.on_every_launch(Launch::Exit(code));
    start(scene.token())
}

fn with_job(scene: &Scene, start: Start, script: &str) -> Container {
    scene.github.queue(Job::new(JOB).run(script));
    start(scene.jit())
}

/// Returns once the job is in a step that lasts until the latch opens.
fn busy(scene: &Scene, start: Start) -> (Container, rig::Latch) {
    let step = scene.github.latch("step");
    let runner = with_job(scene, start, &format!("exec {}", step.command()));
    step.wait_until_held();
    scene.status_in(&runner, "busy");
    (runner, step)
}

#[test]
fn sigterm() {
    Ending::new(0, "sigterm", "removed")
        .requested("idle")
        .counting(&[GITHUB_SUCCESS])
        .follows(|scene, start| signalled(idle(scene, start(by_pat(scene))), Signal::SIGTERM));
}

#[test]
fn sigint() {
    Ending::new(0, "sigint", "not_ours")
        .requested("idle")
        .follows(|scene, start| signalled(idle(scene, start(scene.jit())), Signal::SIGINT));
}

#[test]
fn sigquit() {
    Ending::new(0, "sigquit", "removed_by_github")
        .requested("aborted")
        .job("aborted")
        .follows(|scene, start| signalled(busy(scene, start).0, Signal::SIGQUIT));
}

#[test]
fn prestop() {
    Ending::new(0, "prestop", "removed_by_github").requested("finished").job("succeeded").follows(|scene, start| {
        let (runner, step) = busy(scene, start);
        runner.exec([SUPERVISOR, "prestop", "--no-wait"]);
        scene.status_in(&runner, "draining");
        step.open();
        runner
    });
}

#[test]
fn a_notice() {
    Ending::new(0, "notice", "not_ours").requested("idle").follows(|scene, start| {
        let runner = idle(scene, start(scene.jit().env("RUNNER_STOP_NOTICE", "file:notice")));
        put(scene, "notice", "");
        runner
    });
}

#[test]
fn an_idle_timeout() {
    Ending::new(0, "idle_timeout", "not_ours")
        .requested("idle")
        .follows(|scene, start| start(scene.jit().env("RUNNER_IDLE_TIMEOUT", "1")));
}

#[test]
fn old_age() {
    Ending::new(0, "max_age", "not_ours")
        .requested("idle")
        .follows(|scene, start| start(scene.jit().env("RUNNER_MAX_AGE", "5")));
}

#[test]
fn a_job_that_never_starts() {
    Ending::new(0, "pickup_timeout", "not_ours").requested("idle").follows(|scene, start| {
        scene.home.on_launch(1, Launch::FreezeAfterJobMessage);
        scene.github.queue(Job::new(JOB).run("true"));
        start(scene.jit().env("RUNNER_PICKUP_TIMEOUT", "1"))
    });
}

#[test]
fn a_job_that_passes() {
    Ending::new(0, "job_done", "removed_by_github")
        .job("succeeded")
        .follows(|scene, start| with_job(scene, start, "true"));
}

#[test]
fn a_job_that_fails() {
    Ending::new(0, "job_done", "removed_by_github")
        .job("failed")
        .follows(|scene, start| with_job(scene, start, "false"));
}

#[test]
fn a_job_that_is_cancelled() {
    Ending::new(0, "job_done", "removed_by_github").job("canceled").follows(|scene, start| {
        let (runner, _step) = busy(scene, start);
        scene.github.cancel(JOB);
        runner
    });
}

#[test]
fn the_loss_of_docker() {
    Ending::new(1, "docker_lost", "not_ours").requested("idle").follows(|scene, start| {
        let docker = scene.start_docker(scene.dockerd(&[]));
        let spec = scene.jit().env("DOCKER_HOST", format!("unix://{}", scene.docker_socket().display()));
        let runner = idle(scene, start(spec.env("DOCKER_ENABLED", "true")));
        docker.signal(Signal::SIGTERM);
        runner
    });
}

#[test]
fn a_deleted_registration() {
    Ending::new(0, "registration_gone", "removed_by_github").follows(|scene, start| {
        let runner = idle(scene, start(scene.token()));
        scene.github.delete_runner(NAME);
        runner
    });
}

#[test]
fn a_removal_that_is_tried_again() {
    Ending::new(0, "sigterm", "removed")
        .requested("idle")
        .counting(&[
            "deregistrations_total{result=\"retried\"}",
            "github_calls_total{outcome=\"server_error\"}",
            GITHUB_SUCCESS,
        ])
        .follows(|scene, start| {
            scene.github.inject("DELETE", "/runners/", Fault::status(500).header("Retry-After", 0).times(1));
            signalled(idle(scene, start(by_pat(scene))), Signal::SIGTERM)
        });
}

#[test]
fn an_expired_token() {
    Ending::new(0, "sigterm", "left_behind").requested("idle").follows(|scene, start| {
        let runner = idle(scene, start(scene.token()));
        scene.github.expire_tokens();
        signalled(runner, Signal::SIGTERM)
    });
}

#[test]
fn a_retryable_error_and_then_a_fatal_one() {
    Ending::new(1, "listener_exited", "removed").counting(&[RELAUNCHES]).follows(|scene, start| {
        scene.home.on_launch(1, Launch::Exit(2));
        exiting(scene, start, 1)
    });
}

#[test]
fn a_session_conflict() {
    Ending::new(0, "session_conflict", "removed").follows(|scene, start| exiting(scene, start, 5));
}

#[test]
fn an_outdated_runner() {
    Ending::new(7, "runner_outdated", "removed").follows(|scene, start| exiting(scene, start, 7));
}

#[test]
fn the_commands_exit() {
    Ending::new(3, "command_exited", "removed_by_github").job("succeeded").follows(|scene, start| {
        scene.github.queue(Job::new(JOB).run("true"));
        let spec = scene.runner([SUPERVISOR, "--", "sh", "-c", "runner/run.sh; exit 3"]);
        start(spec.env(JIT, scene.github.jit_config(NAME)))
    });
}

#[test]
fn a_failed_start() {
    Ending::new(1, "startup_failed", "never_registered").follows(|scene, start| {
        let never_ready = format!("{}/never-ready", scene.github.direct_url());
        start(scene.jit().env("RUNNER_READY_URL", never_ready).env("RUNNER_READY_TIMEOUT", "1"))
    });
}

#[test]
fn a_rejected_credential() {
    Ending::new(2, "registration_failed", "never_registered")
        .counting(&["github_calls_total{outcome=\"client_error\"}"])
        .follows(|scene, start| start(by_pat(scene).env("GITHUB_PAT", format!("not-{}", GitHub::PAT))));
}

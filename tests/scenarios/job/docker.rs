//! A job that needed the docker daemon when it went is told so, and one that fails by itself beside an outage is not.
//! A sidecar's daemon is out of a job's reach only where there are namespaces.

use rig::{Container, Fault, Job, Latch, Outcome, Signal, Spec, Step};

use super::losses::{is_not_blamed, lost, scene};
use crate::scene::*;

/// A runner with a dind, in the middle of a job.
struct Dind {
    scene: Scene,
    docker: Container,
    runner: Container,
    latch: Latch,
}

impl Dind {
    /// Returns once the job is at `WAIT` in one of its steps. `PING` is a client of the daemon other than `docker`.
    fn busy(mode: Mode, steps: &[&str]) -> Self {
        Self::busy_in(scene(), mode, steps)
    }

    fn busy_in(scene: Scene, mode: Mode, steps: &[&str]) -> Self {
        let docker = scene.start_docker(scene.dockerd(&[]));
        let runner = scene.pod.start(with_dind(&scene, mode));
        let (begin, latch) = (scene.github.latch("begin"), scene.github.latch("step"));
        let script = |step: &&str| {
            let step = step.replace("WAIT", &latch.command()).replace("PING", &scene.docker_step());
            step.replace("DOCKERD", &docker.pid().to_string())
        };
        scene.github.queue(steps.iter().map(script).fold(Job::new(JOB).run(begin.command()), Job::run));
        docker.wait_for_log("listed 0 containers");
        begin.open();
        latch.wait_until_held();
        Self { scene, docker, runner, latch }
    }

    fn kill(&self) -> &Self {
        self.docker.signal(Signal::SIGKILL);
        self.runner.wait_for_log("has gone");
        self
    }

    #[track_caller]
    fn is_lost(&self) {
        self.latch.open();
        let message = lost(&self.scene, &self.runner, Outcome::Failed, "docker_lost");
        assert_says(&message, &["runner-supervisor: The docker daemon", "may pass if it is run again"]);
    }

    #[track_caller]
    fn is_not_blamed(&self, outcome: Outcome) {
        self.latch.open();
        is_not_blamed(&self.scene, &self.runner, outcome);
    }
}

fn with_dind(scene: &Scene, mode: Mode) -> Spec {
    scene.with_docker(mode(scene)).env("RUNNER_WAIT_FOR_DOCKER_IN_SECONDS", "120")
}

#[test]
fn a_daemon_that_ends_under_a_command() {
    if skip_without_namespaces() {
        return;
    }
    for (mode, signal) in BOTH_MODES.into_iter().zip([Signal::SIGKILL, Signal::SIGTERM]) {
        let dind = Dind::busy(mode, &["WAIT; docker /build"]);
        dind.latch.open();
        dind.docker.wait_for_log("a client waits");
        dind.docker.signal(signal);
        dind.is_lost();
    }
}

#[test]
fn a_daemon_that_went_before_a_later_step_called_it() {
    if skip_without_namespaces() {
        return;
    }
    for (mode, call) in BOTH_MODES.into_iter().zip(["docker ps", "PING"]) {
        let dind = Dind::busy(mode, &["WAIT", call]);
        // The Worker deletes a step's log once it is uploaded, which over loopback can be before the step was seen.
        dind.scene.github.inject("POST", "GetStepLogsSignedBlobURL", Fault::delay(secs(1)));
        dind.kill().is_lost();
    }
}

#[test]
fn a_daemon_that_is_back_by_the_time_that_the_step_fails() {
    if skip_without_namespaces() {
        return;
    }
    let dind = Dind::busy(Scene::jit, &["PING /containers/service/start", "WAIT; exit 1"]);
    dind.docker.wait_for_log("listed 1 containers");
    let _again = dind.kill().scene.pod.restart(&dind.docker);
    dind.runner.wait_for_log("docker.sock answers");
    dind.is_lost();
}

#[test]
fn a_container_of_the_step_that_no_command_waits_for() {
    if skip_without_namespaces() {
        return;
    }
    let dind = Dind::busy(Scene::jit, &["PING /containers/test/start; WAIT; exit 1"]);
    dind.docker.wait_for_log("listed 1 containers");
    dind.kill().is_lost();
}

#[test]
fn a_job_that_does_not_need_the_daemon_that_died_is_left_as_it_is() {
    for mode in BOTH_MODES {
        Dind::busy(mode, &["WAIT; exit 1"]).kill().is_not_blamed(Outcome::Failed);
    }
    Dind::busy(Scene::jit, &["WAIT; docker ps || true"]).kill().is_not_blamed(Outcome::Succeeded);
    Dind::busy(Scene::jit, &["WAIT; docker ps || true", "true", "exit 1"]).kill().is_not_blamed(Outcome::Failed);
}

#[test]
fn so_is_one_that_had_finished_with_docker() {
    // A builder's container stays for the whole job, and only the docker command talks to it.
    let earlier = "docker /containers/builder/start; docker /containers/service/start; docker /containers/service/stop";
    let dind = Dind::busy(Scene::jit, &[earlier, "WAIT", "exit 1"]);
    dind.kill().is_not_blamed(Outcome::Failed);
}

#[test]
fn so_is_one_whose_docker_command_fails_with_no_outage() {
    Dind::busy(Scene::jit, &["WAIT; docker /no/such/image"]).is_not_blamed(Outcome::Failed);
    let dind = Dind::busy(Scene::jit, &["WAIT; docker ps"]);
    std::fs::remove_file(dind.scene.docker_socket()).unwrap();
    dind.is_not_blamed(Outcome::Failed);
}

#[test]
fn a_cleanup_step_that_misses_docker_does_not_take_over_a_failed_test() {
    let scene = scene();
    let docker = scene.start_docker(scene.dockerd(&[]));
    let (runner, latch) = scene.busy_with(with_dind(&scene, Scene::jit), |wait| {
        Job::new(JOB).run(format!("{wait}; exit 1")).step(Step::new("tidy", "docker ps").when("always()"))
    });
    docker.wait_for_log("listed 0 containers");
    Dind { scene, docker, runner, latch }.kill().is_not_blamed(Outcome::Failed);
}

#[test]
fn nor_does_it_take_over_a_step_that_failed_too_quickly_to_be_held() {
    let scene = scene();
    let docker = scene.start_docker(scene.dockerd(&[]));
    let (runner, latch) = scene.busy_with(with_dind(&scene, Scene::jit), |wait| {
        let tidy = format!("docker ps || {}", scene.docker_step());
        Job::new(JOB).run(wait).run("exit 1").step(Step::new("tidy", tidy).when("always()"))
    });
    docker.wait_for_log("listed 0 containers");
    Dind { scene, docker, runner, latch }.kill().is_not_blamed(Outcome::Failed);
}

fn in_reach(steps: &[&str]) -> Dind {
    let scene = scene();
    Dind::busy_in(Scene { pod: scene.pod.sharing_processes(), ..scene }, Scene::jit, steps)
}

#[test]
fn a_job_that_stops_docker_on_purpose_is_left_as_it_is() {
    for signal in ["TERM", "KILL"] {
        let stop = format!("docker /containers/service/start; WAIT; kill -{signal} DOCKERD");
        in_reach(&[&format!("{stop}; while docker ps; do :; done; exit 1")]).is_not_blamed(Outcome::Failed);
    }
}

#[test]
fn a_daemon_in_the_jobs_reach_is_blamed_if_it_crashes_while_the_step_waits_for_it() {
    let dind = in_reach(&["WAIT; docker /build"]);
    dind.latch.open();
    dind.docker.wait_for_log("a client waits");
    // A command that has only just begun could have followed a `kill`.
    assert!(!dind.runner.exits_by(std::time::Instant::now() + secs(1)));
    dind.kill().is_lost();
}

#[test]
fn a_daemon_that_stops_with_the_pod_is_the_stops_doing() {
    if skip_without_namespaces() {
        return;
    }
    let dind = Dind::busy(Scene::jit, &["WAIT", "docker ps"]);
    dind.scene.drain(&dind.runner);
    dind.docker.wait();
    dind.latch.open();
    let message = lost(&dind.scene, &dind.runner, Outcome::Failed, "stopped");
    assert_says(&message, &["taken away", "docker daemon"]);
}

//! Any container can be held as a sidecar: it works as before, and does not keep the pod for the job's grace period.

use std::time::Instant;

use rig::{Container, Isolation, Outcome, Signal, Spec};

use crate::fixtures::*;
use crate::scene::*;

const HOOK: [&str; 2] = [SUPERVISOR, "sidecar-prestop"];
const STAY: [&str; 4] = [SUPERVISOR, "sidecar", "--stay", "--"];
const DEAF: [&str; 3] = ["sh", "-c", "trap '' TERM QUIT; sleep infinity; exit 5"];

fn staying(scene: &Scene, name: &str, command: &[&str]) -> Spec {
    scene.container(name, [&STAY, command].concat()).pre_stop(HOOK)
}

fn may_trace_pid_1() -> bool {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or("0".into()).trim() == "0"
}

/// Starts the containers, and ends a job in the middle of an eviction. Returns them with the time of the runner's exit.
fn outlive_a_job<const N: usize>(scene: &Scene, specs: [Spec; N]) -> ([Container; N], Instant) {
    let containers = specs.map(|spec| scene.pod.start(spec));
    let (runner, step) = scene.busy(scene.wrapped_run_sh().pre_stop(KUBELET_HOOK));
    scene.drain(&runner);
    step.open();
    let exit = exits(&runner, 0);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Succeeded);
    (containers, exit.exited_at)
}

#[track_caller]
fn assert_gone_in_time(containers: &[Container], ended: Instant) {
    for container in containers {
        let stayed = container.wait().exited_at - ended;
        assert!((secs(28)..secs(35)).contains(&stayed), "{} stayed for {stayed:?}", container.name());
    }
}

#[test]
fn deaf_containers_of_every_kind_are_gone_35_s_after_the_job() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let polite = ["sh", "-c", "trap 'echo asked; exit 0' TERM; sleep infinity & wait"];
    let (containers, ended) = outlive_a_job(
        &scene,
        [
            scene.container("last", polite).pre_stop(HOOK).native_sidecar(),
            staying(&scene, "native", &DEAF).native_sidecar(),
            staying(&scene, "second-native", &DEAF).native_sidecar(),
            staying(&scene, "plain", &DEAF),
            staying(&scene, "quit", &DEAF).stop_signal(Signal::SIGQUIT),
            staying(&scene, "endless-hook", &DEAF).pre_stop([&HOOK[..], &["--", "sleep", "infinity"]].concat()),
            scene.container("script", DEAF).pre_stop(HOOK),
            scene.container("sleep", ["sleep", "infinity"]).pre_stop(HOOK),
            scene.container("control", ["sleep", "infinity"]),
        ],
    );
    let [others @ .., sleep, control] = &containers;
    assert_gone_in_time(others, ended);
    assert_says(&others[0].log(), &["asked"]);
    others[..6].iter().for_each(|container| _ = exits(container, 0));
    if may_trace_pid_1() {
        assert_gone_in_time(std::slice::from_ref(sleep), ended);
    } else {
        sleep.wait_for_log("Give this container a `command`");
    }
    assert!(control.is_running());
}

#[test]
fn where_processes_are_shared_only_the_hooks_own_container_is_ended() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let scene = Scene { pod: scene.pod.sharing_processes(), ..scene };
    let by_a_shell = ["sh", "-c", "runner-supervisor sidecar-prestop; exit"];
    let (containers, ended) = outlive_a_job(
        &scene,
        [
            staying(&scene, "wrapped", &DEAF),
            scene.container("loop", ["sh", "-c", "trap '' TERM; while :; do sleep 1; done"]).pre_stop(HOOK),
            scene.container("neighbour", DEAF),
            scene.container("by-a-shell", DEAF).pre_stop(by_a_shell),
            scene.container("outside-kubernetes", DEAF).pre_stop(HOOK).outside_kubernetes(),
        ],
    );
    assert_gone_in_time(&containers[..2], ended);
    assert!(containers[2..].iter().all(|spared| !spared.exits_by(ended + secs(35))));
}

#[test]
fn a_main_process_that_cannot_be_ended_is_named_with_the_remedy() {
    if rig::skip_without_root() {
        return;
    }
    let scene = Scene::new();
    assert_eq!(scene.pod.isolation(), Isolation::Pid1);
    let container = scene.pod.start(scene.container("sleep", ["sleep", "infinity"]).pre_stop(HOOK));
    // A process has at most one tracer, so this makes the kernel refuse as Yama does.
    let pid = container.process("sleep").pid;
    let (_until_the_end, end) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        nix::sys::ptrace::seize(nix::unistd::Pid::from_raw(pid), nix::sys::ptrace::Options::empty()).unwrap();
        end.recv()
    });
    scene.pod.evict();
    container.wait_for_log("\"sleep\" ignores its stop signal");
    assert_says(&container.log(), &["stays until its grace period ends", "Give this container a `command`"]);
}

#[test]
fn a_failed_probe_restarts_a_sidecar_once_no_job_needs_it() {
    let scene = Scene::new();
    let docker = scene.start_docker(scene.dockerd(&STAY).pre_stop(HOOK));
    let (runner, step) = scene.busy(scene.token().pre_stop(KUBELET_HOOK));
    scene.pod.fail_probe(&docker);
    assert!(!docker.exits_by(Instant::now() + secs(13)) && !docker.log().contains("asked to stop"));
    step.open();
    assert_eq!(exits(&docker, 0).hook, Some(0));
    assert!(runner.is_running());
}

#[test]
fn a_command_behind_sidecar_sees_and_gives_what_it_would_without() {
    let scene = Scene::new();
    let _runner = scene.idle(scene.jit());
    let script = "env | sort; id; pwd; echo \"$@\"; grep -E '^Sig(Blk|Ign)' /proc/self/status; cat; exit 3";
    let run = |front: &[&str]| {
        let command = [&["sh", "-c", "echo input | \"$@\"", "sh"], front, &["sh", "-c", script, "sh", "--", "--stay"]];
        let spec = scene.container("helper", command.concat());
        printed(&scene, spec.env("GITHUB_PAT", "for the helper").env("RUNNER_LOG_LEVEL", "verbose"), 3)
    };
    assert_says(&run(&[]), &["for the helper", "-- --stay", "input"]);
    assert_eq!(run(&STAY), run(&[]));
}

#[test]
fn a_command_behind_sidecar_gets_its_images_stop_signal_and_its_log_stays_its_own() {
    let scene = Scene::new();
    let script = "for s in TERM INT QUIT WINCH; do trap \"echo SIG$s; exit\" $s; done; echo up; sleep infinity & wait";
    let signals = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGWINCH];
    let specs = signals.map(|signal| staying(&scene, signal.as_str(), &["sh", "-c", script]).stop_signal(signal));
    for container in outlive_a_job(&scene, specs).0 {
        container.wait();
        // The stop signal can reach `sidecar` just before it sees the release, and it then says that it is waiting.
        let log = container.log();
        let lines = Vec::from_iter(log.lines().filter(|line| !line.contains("holding that back")));
        assert_eq!(lines, ["up", container.name()]);
    }
}

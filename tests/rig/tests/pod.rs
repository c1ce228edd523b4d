//! Checks that the pod driver behaves as a kubelet and the kernel do.

use std::path::Path;
use std::time::Duration;

use rig::{GitHub, Isolation, Pod, Signal, Spec};

const STUBBORN: &str = "trap '' TERM; echo ready; exec sleep 600";

#[test]
fn the_command_is_an_unprivileged_pid_1_with_clean_signals() {
    let github = GitHub::start();
    let pod = Pod::new(&github);
    if pod.isolation() != Isolation::Pid1 {
        return rig::say_skipped("this machine allows no namespaces");
    }
    let container = pod.start(Spec::new("a", ["sleep", "600"]));
    let status = container.exec(["cat", "/proc/1/status"]).stdout;
    for line in ["Name:\tsleep", "Uid:\t1001", "CapEff:\t0000000000000000"] {
        assert!(status.contains(line), "{status}");
    }
    assert!(status.contains("SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000"), "{status}");
    assert_eq!(container.exec(["ls", "-A", "/run"]).stdout, "");
    container.exec(["sh", "-c", "touch shared && echo through > /proc/1/fd/1"]);
    container.wait_for_log("through");
    assert!(pod.path("shared").exists());
}

#[test]
fn a_container_has_only_the_dmi_that_the_test_makes_up() {
    if !rig::pod::namespaces_allowed() {
        return rig::say_skipped("this machine allows no namespaces");
    }
    let github = GitHub::start();
    let pod = Pod::new(&github);
    let show = Spec::shell("a", "ls /sys/class/net; grep -rs . /sys/class/dmi/id/");
    for (spec, dmi) in
        [(show.clone(), vec![]), (show.dmi("sys_vendor", "Acme"), vec!["/sys/class/dmi/id/sys_vendor:Acme"])]
    {
        let container = pod.start(spec);
        container.wait();
        let log = container.log();
        assert!(log.lines().any(|line| line == "lo"), "{log}");
        assert_eq!(Vec::from_iter(log.lines().filter(|line| line.contains("dmi"))), dmi);
    }
}

#[test]
fn signal_state_can_be_dirty() {
    let github = GitHub::start();
    let pod = Pod::new(&github);
    let spec = Spec::new("a", ["cat", "/proc/self/status"]);
    let container = pod.start(spec.blocking([Signal::SIGHUP]).ignoring([Signal::SIGINT]));
    container.wait();
    assert!(container.log().contains("SigBlk:\t0000000000000001\nSigIgn:\t0000000000000002"));
}

#[test]
fn an_endless_hook_uses_up_the_grace_period_but_not_the_floor() {
    let github = GitHub::start();
    let pod = Pod::new(&github).with_grace(Duration::from_secs(1));
    let container = pod.start(Spec::shell("a", STUBBORN).pre_stop(["sleep", "600"]));
    container.wait_for_log("ready");
    let evicted_at = pod.evict();
    let exit = container.wait();
    assert_eq!((exit.code, exit.hook, exit.killed_by_kubelet), (137, Some(137), true));
    let sigterm_at = exit.sigterm_at.unwrap();
    assert!(sigterm_at - evicted_at >= Duration::from_secs(1));
    assert!(exit.exited_at - sigterm_at >= Duration::from_secs(2));
}

#[test]
fn a_hook_that_overruns_a_shortened_grace_period_still_runs_at_the_sigterm() {
    let github = GitHub::start();
    let pod = Pod::new(&github).with_grace(Duration::from_secs(3600));
    let (hook, exit) = (github.latch("hook"), github.latch("exit"));
    let script = format!("trap 'echo terminated; {}; exit 0' TERM; echo ready; sleep 600 & wait", exit.command());
    let container = pod.start(Spec::shell("a", &script).pre_stop(["sh", "-c", &hook.command()]));
    container.wait_for_log("ready");
    pod.evict_within(Duration::from_secs(1));
    container.wait_for_log("terminated");
    hook.open();
    container.wait_for_processes("the hook's end", |all| {
        all.iter().all(|process| !process.arguments().concat().contains("/hook/"))
    });
    exit.open();
    assert_eq!(container.wait().hook, Some(0));
}

#[test]
fn a_native_sidecar_serves_until_the_main_container_has_gone() {
    let github = GitHub::start();
    let pod = Pod::new(&github);
    let dockerd = |name| Spec::new(name, ["rig", "dockerd", name]);
    let hook = github.latch("hook");
    let native = pod.start(dockerd("native").native_sidecar().pre_stop(["true"]));
    let plain = pod.start(dockerd("plain"));
    let main = pod.start(dockerd("main").pre_stop(["sh", "-c", &hook.command()]));
    for container in [&native, &plain, &main] {
        container.wait_for_log("listening");
    }
    pod.evict();
    hook.wait_until_held();
    assert_eq!(plain.wait().code, 0);
    assert_eq!(main.exec(["rig", "docker-ping", "plain"]).code, 1);
    assert_eq!(main.exec(["rig", "docker-ping", "native"]).code, 0);
    hook.open();
    let (main, native) = (main.wait(), native.wait());
    assert_eq!((main.hook, native.hook), (Some(0), Some(0)));
    assert!(native.sigterm_at.unwrap() >= main.exited_at);
}

#[test]
fn stalled_output_blocks_the_writer_until_it_is_resumed() {
    let github = GitHub::start();
    let pod = Pod::new(&github);
    let container = pod.start(Spec::shell("a", "echo before >&2; printf 'x\\0y'").stalled_stdout());
    container.wait_for_log("before");
    container.wait_for_processes("a blocked writer", |all| all[0].state == 'S');
    container.resume_output();
    assert_eq!(container.wait().code, 0);
    assert_eq!(container.stdout(), b"x\0y");
}

#[test]
fn nothing_outlives_its_container_or_its_pod() {
    let github = GitHub::start();
    for pod in [Pod::new(&github), Pod::new(&github).sharing_processes()] {
        let is_alive = |pid: i32| Path::new(&format!("/proc/{pid}")).exists();
        let first = pod.start(Spec::shell("a", "(setsid tail -f /dev/null &); exec sleep 600"));
        let orphan = first.process("tail").pid;
        first.signal(Signal::SIGKILL);
        assert!(!first.wait().killed_by_kubelet);
        assert!(!is_alive(orphan));

        let orphan = pod.restart(&first).process("tail").pid;
        let dir = pod.dir().to_owned();
        drop(pod);
        assert!(!is_alive(orphan) && !dir.exists());
    }
}

#[test]
fn root_has_only_dockers_capabilities_and_can_become_the_runner() {
    if rig::skip_without_root() || rig::skip_without_programs(&["sudo", "su", "gosu"]) {
        return;
    }
    let (github, users) = (GitHub::start(), std::fs::read("/etc/passwd").unwrap());
    let pod = Pod::new(&github);
    let container = pod.start(Spec::new("a", ["sleep", "600"]).as_root());
    assert_eq!(container.exec(["grep", "CapEff", "/proc/1/status"]).stdout, "CapEff:\t00000000a80425fb\n");
    for command in ["sudo -u runner id -u", "su runner -c 'id -u'", "gosu runner id -u"] {
        let result = container.exec(["sh", "-c", command]);
        assert_eq!((&*result.stdout, &*result.stderr), ("1001\n", ""), "{command}");
    }
    assert_eq!(std::fs::read("/etc/passwd").unwrap(), users);
}

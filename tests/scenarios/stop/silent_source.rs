//! A pod whose source of notices does not answer, on machines with a made-up DMI. Every source is on loopback.

use std::net::TcpListener;

use rig::cloud::Cloud;
use rig::{Container, Outcome, Signal, Spec};

use crate::fleet::relay::Relay;
use crate::scene::*;
use crate::stop::notices::{AWS_POLL, NOTICE, announced, watching};

type Dmi = (&'static str, &'static str);

const AWS: Dmi = ("sys_vendor", "Amazon EC2");
const AZURE: Dmi = ("chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77");
const GOOGLE: Dmi = ("product_name", "Google Compute Engine");
const WHY: &str = "since the source of stop notices does not answer";

fn unused_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn on(machine: Dmi, scene: &Scene, relay: &str) -> Spec {
    scene.wrapped_run_sh().pre_stop(KUBELET_HOOK).dmi(machine.0, machine.1).env(NOTICE, format!("http://{relay}"))
}

/// Starts a relay in a pod of its own, so that evicting the runner does not stop it.
fn start_relay(cloud: &Cloud, address: &str) -> (Relay, Scene) {
    let scene = Scene::new();
    let spec = Spec::new("relay", [SUPERVISOR, "relay", "--listen", address]).dmi(AWS.0, AWS.1);
    (Relay::run(&scene, watching(spec, "auto", cloud)), scene)
}

#[track_caller]
fn wait_for_deadline_from(source: &str, scene: &Scene, runner: &Container) {
    runner.wait_for_processes(&format!("a deadline from {source}"), |_| scene.status()["deadline_source"] == source);
}

#[test]
fn on_azure_the_job_is_reported_within_the_spot_warning_and_told_why() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let (runner, _step) = scene.busy(on(AZURE, &scene, &unused_address()));
    runner.wait_for_log("This machine is on Azure, where a spot machine may go 30s after an eviction");
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Failed);
    assert_says(&scene.stop_annotation(), &["The job had 15s", "source of spot notices did not answer"]);
    assert_says(&runner.log(), &["draining", WHY, "is out of time", "see that the relay runs on this node"]);
}

#[test]
fn on_aws_an_answer_lifts_the_limit_and_a_relay_that_is_blind_or_hung_sets_it_again() {
    if skip_without_namespaces() {
        return;
    }
    let (scene, cloud, address) = (Scene::new(), Cloud::start(), unused_address());
    let (runner, step) = scene.busy(on(AWS, &scene, &address));
    runner.wait_for_log("a stop gets only 2m");
    scene.drain(&runner);
    assert_says(&runner.log(), &["draining", "has 1m 4", WHY]);
    let (relay, _its_pod) = start_relay(&cloud, &address);
    wait_for_deadline_from("setting", &scene, &runner);
    cloud.set(|machine| machine.outage = Some(500));
    wait_for_deadline_from("spot_warning", &scene, &runner);
    cloud.set(|machine| machine.outage = None);
    wait_for_deadline_from("setting", &scene, &runner);
    relay.container.signal(Signal::SIGSTOP);
    wait_for_deadline_from("spot_warning", &scene, &runner);
    relay.container.signal(Signal::SIGCONT);
    wait_for_deadline_from("setting", &scene, &runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn on_any_other_machine_an_absent_relay_costs_one_line() {
    if skip_without_namespaces() {
        return;
    }
    for machine in [GOOGLE, ("sys_vendor", "Microsoft Corporation")] {
        let scene = Scene::new();
        let (runner, step) = scene.busy(on(machine, &scene, &unused_address()));
        runner.wait_for_log("cannot read stop notices");
        scene.drain(&runner);
        wait_for_deadline_from("setting", &scene, &runner);
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
        assert_eq!(runner.log().lines().filter(|line| line.contains("notices")).count(), 1, "{}", runner.log());
    }
}

#[test]
fn a_pod_with_no_source_takes_its_whole_grace_period_on_aws() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let (runner, _step) = scene.busy(on(AWS, &scene, "").env(NOTICE, ""));
    scene.drain(&runner);
    assert_says(&runner.log(), &["draining", "has 59m"]);
}

#[test]
fn the_nodes_address_and_the_pods_uid_are_enough_to_name_the_relay() {
    let scene = Scene::new();
    let wired = crate::fixtures::checking(&scene, &[]).env(JIT, scene.github.jit_config(NAME));
    let wired = wired.env("RUNNER_NODE_IP", "::1").env("RUNNER_POD_UID", "7f6c2a52-3b1e-4c0d-9a57-0e5d1c8b2f44");
    let says = |spec| crate::fixtures::printed(&scene, spec, 0);
    assert_says(&says(wired.clone()), &["After a notice from http://[::1]:9479"]);
    assert!(!says(wired.env(NOTICE, "off")).contains("After a notice"));
}

#[test]
fn auto_reads_the_cloud_that_the_dmi_names_and_otherwise_none() {
    if skip_without_namespaces() {
        return;
    }
    for (machine, call) in [
        (AWS, AWS_POLL),
        (("bios_version", "4.11.amazon"), AWS_POLL),
        (AZURE, "scheduledevents"),
        (GOOGLE, "preempted"),
    ] {
        let (scene, cloud) = (Scene::new(), Cloud::start());
        let _runner = scene.pod.start(watching(scene.jit().dmi(machine.0, machine.1), "auto", &cloud));
        cloud.wait_for_calls(call, 1);
    }
    let (scene, cloud) = (Scene::new(), Cloud::start());
    cloud.reclaim_in(secs(1));
    let (runner, step) = scene.busy(watching(scene.jit().dmi("sys_vendor", "Dell Inc."), "auto", &cloud));
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert!(!runner.log().contains("notice"), "{}", runner.log());
}

/// Google says that a machine is preempted, but not since when.
#[test]
fn a_relay_that_restarts_in_a_preemption_promises_no_time_and_takes_none_from_a_pod_that_knows() {
    let (scene, relays_pod, cloud, address) = (Scene::new(), Scene::new(), Cloud::start(), unused_address());
    let spec = watching(Spec::new("relay", [SUPERVISOR, "relay", "--listen", &address]), "gcp:10m", &cloud);
    let first = Relay::run(&relays_pod, spec.clone());
    first.wait_until_ready();
    let (runner, step) = scene.busy(scene.jit().env(NOTICE, first.url()));
    cloud.reclaim_in(secs(600));
    runner.wait_for_log("draining");
    assert!(announced(&runner) > secs(500));
    first.container.signal(Signal::SIGKILL);
    runner.wait_for_log("cannot read stop notices");
    let second = Relay::run(&relays_pod, spec);
    second.wait_until_ready();
    assert_eq!(second.says()["notice"]["within_ms"], 0);
    runner.wait_for_log("the blind spot stop_notice is over");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(runner.log().matches("stop requested").count(), 1, "{}", runner.log());
}

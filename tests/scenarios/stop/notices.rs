//! A notice says that the machine is about to end, and no SIGTERM comes. The metadata services are mocks on loopback.

use std::time::{Duration, Instant, SystemTime};

use rig::cloud::{Cloud, Imds, Machine};
use rig::{Container, GitHub, Job, Outcome, Spec, Step};

use crate::hostile::lost_sources::assert_blind_only_to;
use crate::report::probes::ADDR;
use crate::scene::*;

pub const NOTICE: &str = "RUNNER_STOP_NOTICE";
/// A part of the path that each poll of AWS's metadata service requests first.
pub const AWS_POLL: &str = "instance-action";

pub fn watching(spec: Spec, source: &str, cloud: &Cloud) -> Spec {
    spec.env(NOTICE, source).env("RUNNER_STOP_NOTICE_ENDPOINT", &cloud.url)
}

/// Returns a container that prints `SIGTERM` at a notice, and goes on watching the source of notices, as a pod with a
/// long job does. Until it has printed `up`, a notice ends it instead.
pub fn bystander(scene: &Scene, name: &str) -> Spec {
    without_a_runner(scene, name, &["rig", "signals", "SIGUSR1"])
}

/// Returns a container that wraps `command`, and has a state dir of its own.
pub fn without_a_runner(scene: &Scene, name: &str, command: &[&str]) -> Spec {
    let spec = Spec::new(name, [&[SUPERVISOR, "--"], command].concat()).env(GRACE_PERIOD, "1h");
    spec.env("RUNNER_STATE_DIR", scene.pod.path(name)).env("RUNNER_HOME", scene.pod.path("no-runner"))
}

pub fn check_online(scene: &Scene, source: &str, cloud: &Cloud) -> Container {
    let spec = scene.container("check", [SUPERVISOR, "check", "--online"]).env("RUNNER_HOME", scene.home.path());
    let spec = spec.env("GITHUB_URL", GitHub::URL).env("RUNNER_ORG", "org").env("GITHUB_PAT", GitHub::PAT);
    scene.pod.start(watching(spec.env("RUNNER_ALLOW_RUNASROOT", "1"), source, cloud))
}

/// Returns the time until the machine's end, as the log gives it.
pub fn announced(runner: &Container) -> Duration {
    let log = runner.log();
    let rest = log.split_once("the machine ends in ").unwrap_or_else(|| panic!("no notice in {log}")).1;
    humantime::parse_duration(rest.split(';').next().unwrap()).unwrap()
}

fn lets_a_short_job_finish(
    source: &str,
    cloud: &Cloud,
    polls: (&str, usize),
    doom: impl FnOnce(&mut Machine),
) -> Container {
    let scene = Scene::new();
    let (runner, step) = scene.busy(watching(scene.token(), source, cloud));
    scene.queue_next_job();
    cloud.wait_for_calls(polls.0, polls.1);
    assert!(!runner.log().contains("stop requested"), "{}", runner.log());
    cloud.set(doom);
    runner.wait_for_log("draining");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(scene.github.verdict().outcome("next"), Outcome::Queued);
    assert!(!runner.log().contains("cannot read stop notices"), "{}", runner.log());
    runner
}

/// Checks that a job survives a withdrawn notice. `notice` announces the machine's end in the given time, or with
/// `None` withdraws the announcement.
fn a_withdrawn_notice_ends_no_job(scene: &Scene, spec: Spec, notice: impl Fn(Option<Duration>)) {
    let stop_file = scene.home.join("_work/_temp/runner-stop.json");
    let (runner, step) = scene.busy(spec);
    scene.queue_next_job();
    notice(Some(secs(600)));
    runner.wait_for_processes("the stop file", |_| stop_file.exists());
    notice(None);
    runner.wait_for_log("the notice is withdrawn");
    runner.wait_for_processes("no deadline", |_| !stop_file.exists() && scene.status()["deadlines"].is_null());
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(scene.github.verdict().outcome("next"), Outcome::Queued);
}

#[test]
fn a_notice_file_that_is_removed_takes_its_deadline_with_it() {
    let scene = Scene::new();
    let file = scene.pod.path("notice");
    a_withdrawn_notice_ends_no_job(&scene, scene.token().env(NOTICE, format!("file:{}", file.display())), |time| {
        match time {
            Some(time) => std::fs::write(&file, time.as_secs().to_string()).unwrap(),
            None => std::fs::remove_file(&file).unwrap(),
        }
    });
}

#[test]
fn an_event_that_the_cloud_cancels_takes_its_deadline_with_it() {
    for (source, is_relayed) in [("azure", false), ("aws", true)] {
        let (scene, cloud) = (Scene::new(), Cloud::start());
        let mut spec = watching(scene.token(), source, &cloud);
        if is_relayed {
            let relay = Spec::new("relay", [SUPERVISOR, "relay", "--listen", "127.0.0.1:0"]);
            let address = scene.pod.start(watching(relay, source, &cloud)).word_after(" at ");
            spec = scene.token().env(NOTICE, format!("http://{address}"));
        }
        let notice = |time: Option<_>| cloud.set(|machine| machine.end = time.map(|time| SystemTime::now() + time));
        a_withdrawn_notice_ends_no_job(&scene, spec, notice);
    }
}

#[test]
fn a_relay_that_restarts_and_cannot_read_its_source_withdraws_nothing() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let relay_at = |address: &str| {
        scene.pod.start(watching(Spec::new("relay", [SUPERVISOR, "relay", "--listen", address]), "azure", &cloud))
    };
    let relay = relay_at("127.0.0.1:0");
    let address = relay.word_after(" at ");
    let (runner, _step) = scene.busy(scene.jit().env(NOTICE, format!("http://{address}")));
    cloud.set(reclaim_in_ten_minutes);
    let deadlines = scene.status_in(&runner, "draining")["deadlines"].clone();
    cloud.set(|machine| machine.outage = Some(500));
    relay.signal(rig::Signal::SIGKILL);
    relay.wait();
    relay_at(&address);
    runner.wait_for_processes("the new relay's word", |_| scene.status().to_string().contains("the relay says"));
    assert_eq!(scene.status()["deadlines"], deadlines);
}

fn reclaim_in_ten_minutes(machine: &mut Machine) {
    machine.end = Some(SystemTime::now() + secs(600));
}

#[test]
fn each_cloud_stops_new_work_and_a_short_job_finishes() {
    for (source, polls) in [("aws", (AWS_POLL, 9)), ("gcp:10m", ("preempted", 2)), ("azure", ("scheduledevents", 2))] {
        let runner = lets_a_short_job_finish(source, &Cloud::start(), polls, reclaim_in_ten_minutes);
        assert!((secs(570)..=secs(600)).contains(&announced(&runner)), "{source}");
    }
}

#[test]
fn imdsv1_is_used_where_no_token_can_be_had() {
    let v1 = Imds { allows_v1: true, ..Imds::default() };
    for imds in [Imds { offers_no_token: true, ..v1 }, Imds { beyond_the_hop_limit: true, ..v1 }] {
        let cloud = Cloud::start();
        cloud.set(|machine| machine.imds = imds);
        lets_a_short_job_finish("aws", &cloud, (AWS_POLL, 2), reclaim_in_ten_minutes);
    }
}

#[test]
fn auto_scaling_stops_new_work_and_names_no_end() {
    let cloud = Cloud::start();
    cloud.set(|machine| machine.lifecycle_state = Some("InService"));
    let terminate = |machine: &mut Machine| machine.lifecycle_state = Some("Terminated");
    let runner = lets_a_short_job_finish("aws", &cloud, ("lifecycle-state", 2), terminate);
    assert_says(&runner.log(), &["a notice that the machine is to go", "has 59m 45s"]);
}

#[test]
fn only_maintenance_that_is_active_and_near_counts() {
    let (cloud, now, day) = (Cloud::start(), SystemTime::now(), secs(86400));
    let idle = [
        ("instance-stop", "active", now + day),
        ("system-reboot", "canceled", now),
        ("system-reboot", "completed", now),
        ("system-maintenance", "active", now - day),
    ];
    cloud.set(|machine| machine.maintenance = idle.into());
    let reboot =
        |machine: &mut Machine| machine.maintenance.push(("system-reboot", "active", SystemTime::now() + secs(600)));
    let runner = lets_a_short_job_finish("aws", &cloud, ("maintenance", 2), reboot);
    assert!((secs(570)..=secs(600)).contains(&announced(&runner)));
}

#[test]
fn on_gke_a_job_is_reported_within_the_15_s_that_its_pod_gets() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let (runner, _step) = scene.busy(watching(scene.jit(), "gcp", &cloud));
    cloud.wait_for_calls("preempted", 1);
    cloud.reclaim_in(secs(30));
    scene.pod.evict_within(secs(15));
    scene.ends_with(&runner, Outcome::Failed);
    assert_says(&scene.stop_annotation(), &["its machine is going away"]);
}

#[test]
fn googles_window_counts_from_the_last_answer_that_said_no() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let (runner, _step) = scene.busy(watching(scene.jit(), "gcp:10m", &cloud));
    cloud.wait_for_calls("preempted", 1);
    cloud.set(|machine| machine.outage = Some(503));
    let end = cloud.reclaim_in(secs(600));
    cloud.wait_for_calls("preempted", 5);
    let left = end - Instant::now();
    cloud.set(|machine| machine.outage = None);
    runner.wait_for_log("draining");
    assert!(announced(&runner) <= left + secs(1) / 2, "{}", runner.log());
}

#[test]
fn ten_pods_that_share_azures_five_calls_a_second_all_learn_of_the_notice() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    cloud.set(|machine| machine.rate_limit = Some(5));
    let start = |number| scene.pod.start(watching(bystander(&scene, &format!("pod{number}")), "azure", &cloud));
    let pods = Vec::from_iter((0..10).map(start));
    pods.iter().for_each(|pod| pod.wait_for_log("up\n"));
    cloud.wait_for_calls("scheduledevents", 50);
    let seen = cloud.machine().calls.len();
    cloud.reclaim_in(secs(600));
    pods.iter().for_each(|pod| pod.wait_for_log("SIGTERM"));
    cloud.wait_for("50 more calls", |machine| machine.calls.len() >= seen + 50);
    let refused = cloud.machine().calls[seen..seen + 50].iter().filter(|(.., status)| *status == 429).count();
    assert!(refused < 20, "{refused} of 50 calls were refused");
}

#[test]
fn a_job_that_is_nearly_done_finishes_under_a_notice_however_long_the_cleanup() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let spec = watching(scene.jit(), "aws", &cloud).env(CLEANUP, "2m");
    let job = |wait| Job::new(JOB).run(wait).step(Step::new("cleanup", "true").when("always()"));
    let (runner, step) = scene.busy_with(spec, job);
    cloud.reclaim_in(secs(120));
    runner.wait_for_log("draining");
    cloud.wait_for_calls(AWS_POLL, 3);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_long_job_is_reported_before_the_machine_goes_and_no_later_notice_extends_that() {
    let scene = Scene::new();
    let file = scene.pod.path("notice");
    let (runner, _step) = scene.busy(scene.jit().env("RUNNER_STOP_NOTICE", format!("file:{}", file.display())));
    let noticed = Instant::now();
    std::fs::write(&file, "24s\n").unwrap();
    runner.wait_for_log("draining");
    std::fs::write(&file, "1h").unwrap();
    runner.exec([SUPERVISOR, "prestop", "--no-wait", "--within", "1h"]);

    scene.ends_with(&runner, Outcome::Failed);
    let reported = scene.github.verdict().job(JOB).reported_at.unwrap() - noticed;
    assert!((11..24).contains(&reported.as_secs()), "{reported:?}");
}

#[test]
fn an_empty_notice_file_is_an_ordinary_stop() {
    let scene = Scene::new();
    let file = scene.pod.path("notice");
    let (runner, step) = scene.busy(scene.jit().env("RUNNER_STOP_NOTICE", format!("file:{}", file.display())));
    std::fs::write(&file, "").unwrap();
    runner.wait_for_log("stop requested by a notice; draining: job \"build\" has 59m 45s");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_source_that_cannot_be_read_is_named_everywhere_until_it_is_back_and_changes_nothing() {
    let hop_limit: fn(&mut Machine) = |machine| machine.imds.beyond_the_hop_limit = true;
    for (source, breakage, cause) in [
        ("aws", hop_limit, "hop limit"),
        ("gcp", |machine| machine.outage = Some(404), "Workload Identity"),
        ("azure", |machine| machine.outage = Some(429), "too many pods"),
        // A server that is no metadata service answers 404 for the notice too, which must not pass for "no notice".
        ("aws", |machine| machine.outage = Some(404), "404"),
    ] {
        let (scene, cloud) = (Scene::new(), Cloud::start());
        cloud.set(breakage);
        let check = check_online(&scene, source, &cloud);
        let (runner, step) = scene.busy(watching(scene.jit(), source, &cloud).env(ADDR, "127.0.0.1:0"));
        let words = ["cannot read stop notices", cause, "relay", "can go without warning"];
        assert_blind_only_to(&scene, &runner, "stop_notice", &words);
        exits(&check, 2);
        assert_says(&check.log(), &words);
        assert!(!(runner.log() + &check.log()).contains(Cloud::SECRET));

        cloud.set(|machine| *machine = Machine::default());
        runner.wait_for_log("the blind spot stop_notice is over");
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
    }
}

#[test]
fn check_prints_the_timeline_of_a_notice_and_online_asks_the_source() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let offline = scene.runner([SUPERVISOR, "check"]).env(JIT, scene.github.jit_config(NAME)).env(CLEANUP, "2m");
    let offline = scene.pod.start(watching(offline, "aws", &cloud));
    exits(&offline, 0);
    let timeline =
        ["notice from aws that the machine ends in 2m", "53s  the running step is ended", "1m 45s  a job that"];
    assert_says(&offline.log(), &timeline);
    assert_eq!(cloud.machine().calls.len(), 0);

    let online = check_online(&scene, "gcp", &cloud);
    exits(&online, 0);
    assert_says(
        &online.log(),
        &["ends in 15s", "7.5s  a Worker", "The source of stop notices answers: there is no notice"],
    );
}

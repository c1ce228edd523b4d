//! A container's own preStop hook, as the tail of ours, runs as it did and costs the job nothing.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::mpsc::channel;
use std::time::Instant;

use rig::http::Response;
use rig::http::server::{self, Reply};
use rig::{Authority, GitHub, Outcome};

use crate::fixtures::*;
use crate::scene::*;

fn with_tail<'a>(tail: &[&'a str]) -> Vec<&'a str> {
    [&KUBELET_HOOK, tail].concat()
}

#[test]
fn a_short_drain_ends_in_a_report_whatever_the_own_hook_does() {
    let joined = "\"$@\"; exec runner-supervisor prestop --kubelet";
    let given_up = "timeout 1 runner-supervisor prestop --kubelet; sleep 30";
    for tail in [
        &["--", "sleep", "30"][..],
        &["--sleep", "30"],
        &["--", "false"],
        &["--get", "no url"],
        &["--", "sh", "-c", joined, "sh", "true"],
        &["--", "sh", "-c", given_up],
    ] {
        let scene = Scene::new();
        let (runner, _step) = scene.busy(scene.wrapped_run_sh().pre_stop(with_tail(tail)));
        scene.pod.evict_within(secs(3));
        exits(&runner, 0);
        assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Failed, "{tail:?}");
        assert_says(&runner.log(), &["the kubelet's last call"]);
    }
}

#[test]
fn control_an_own_hook_in_front_of_ours_hides_the_last_call() {
    let scene = Scene::new();
    let hook = ["sh", "-c", "sleep 30; exec runner-supervisor prestop --kubelet"];
    let (runner, _step) = scene.busy(scene.wrapped_run_sh().pre_stop(hook));
    scene.pod.evict_within(secs(3));
    assert!(runner.wait().killed_by_kubelet);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Stranded);
}

#[test]
fn an_idle_runner_waits_for_its_own_hook_which_has_the_whole_environment_and_may_fail() {
    let scene = Scene::new();
    let latch = scene.github.latch("hook");
    let script = format!("echo \"$GITHUB_PAT $1\" >seen; {}; exit 3", latch.command());
    let runner = scene.idle(by_pat(&scene).pre_stop(with_tail(&["--", "sh", "-c", &script, "sh", "--"])));
    scene.pod.evict();
    latch.wait_until_held();
    scene.status_in(&runner, "stopped");
    assert!(!runner.exits_by(Instant::now() + secs(6)));
    latch.open();
    assert_eq!(scene.ends_clean(&runner, 0).hook, Some(3));
    assert_eq!(contents(&scene, "seen"), format!("{} --\n", GitHub::PAT));
}

#[test]
fn an_endless_own_hook_keeps_an_idle_runner_until_the_last_call_or_for_30_s() {
    for (grace, least, most) in [(5, 5, 7), (3600, 30, 45)] {
        let scene = Scene::new();
        let runner = scene.idle(scene.wrapped_run_sh().pre_stop(with_tail(&["--", "sleep", "infinity"])));
        let evicted = scene.pod.evict_within(secs(grace));
        let exit = exits(&runner, 0);
        assert!((secs(least)..secs(most)).contains(&(exit.exited_at - evicted)), "{exit:?}");
        assert!(exit.failed_pre_stop_hook());
    }
}

#[test]
fn an_own_hook_runs_with_no_supervisor_too() {
    let scene = Scene::new();
    let container = scene.pod.start(scene.container("other", ["sleep", "infinity"]));
    for ours in [&KUBELET_HOOK[..], &[SUPERVISOR, "sidecar-prestop"]] {
        let ran = container.exec([ours, &["--", "sh", "-c", "echo ran; exit 4"]].concat());
        assert_eq!((ran.code, ran.stdout.as_str()), (4, "ran\n"));
        let missing = container.exec([ours, &["--", "missing"]].concat());
        assert_eq!(missing.code, 127);
        assert_says(&missing.stderr, &["own preStop hook cannot run missing"]);
    }
}

#[test]
fn a_get_is_made_as_the_kubelet_makes_it() {
    let scene = Scene::new();
    let container = scene.pod.start(scene.container("other", ["sleep", "infinity"]));
    let get = |url: &str| {
        container.exec(with_tail(&["--get", url, "--header", "X-Why: a: b", "--header", "Authorization: c"])).code
    };
    for (scheme, speaks_tls, credential) in [("http", false, true), ("https", true, true), ("https", false, false)] {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("{scheme}://{}/first", listener.local_addr().unwrap());
        let (seen, requests) = channel();
        let tls = speaks_tls.then(|| Authority::generate().server("other.test", false));
        server::serve(server::accepted(listener), tls, move |request, _| {
            let answer = Response::empty(if request.path == "/first" { 302 } else { 500 }).header("Location", "/quit");
            seen.send(request).unwrap();
            Reply::Answer(answer)
        });
        assert_eq!(get(&url), 0, "{url}");
        let requests = Vec::from_iter(requests.try_iter());
        assert_eq!(Vec::from_iter(requests.iter().map(|request| &request.path)), ["/first", "/quit"]);
        assert_eq!(requests[0].headers["x-why"], "a: b");
        assert_eq!(requests[0].headers.contains_key("authorization"), credential);
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    server::serve(server::accepted(listener), None, |_, _| Reply::HangUp);
    assert_eq!(get(&url), 1);
}

#[test]
fn a_sidecars_own_hook_runs_once_the_job_is_over() {
    let scene = Scene::new();
    let hook = [SUPERVISOR, "sidecar-prestop", "--", "cp", "job-done", "copy"];
    let docker = scene.start_docker(scene.dockerd(&[]).pre_stop(hook));
    let done = format!("echo yes >{}", scene.pod.path("job-done").display());
    let (runner, step) = scene.busy_with(scene.jit(), |wait| rig::Job::new(JOB).run(wait).run(done));
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(exits(&docker, 0).hook, Some(0));
    assert_eq!(contents(&scene, "copy"), "yes\n");
}

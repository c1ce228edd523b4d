//! Rate limits, silence, floods, proxies and private CAs.

mod certificates;
mod dot_env;

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use rig::{Authority, Fault, Spec};

use crate::fixtures::*;
use crate::scene::*;

#[test]
fn retry_headers_are_obeyed_when_registering_and_deregistering() {
    let scene = Scene::new();
    scene.github.inject("POST", "generate-jitconfig", Fault::status(429).header("Retry-After", 3).times(1));
    // The reset time is by the server's clock, which is far from ours.
    let exhausted = Fault::status(403).header("Date", "Thu, 01 Jan 1970 00:01:40 GMT");
    let exhausted = exhausted.header("X-RateLimit-Remaining", 0).header("X-RateLimit-Reset", 103);
    scene.github.inject("DELETE", "/runners/", exhausted.times(1));
    comes_and_goes(&scene, one_job(by_pat(&scene)));
    let verdict = scene.github.verdict();
    for calls in [verdict.calls_to("POST", "generate-jitconfig"), verdict.removal_calls()] {
        assert_eq!(calls.len(), 2);
        assert!(calls[1].at - calls[0].at >= Duration::from_secs(3));
    }
}

#[test]
fn pods_that_are_told_the_same_time_come_back_at_different_ones() {
    let scene = Scene::new();
    scene.github.inject("POST", "generate-jitconfig", Fault::status(403).header("Retry-After", 2000));
    let delays: BTreeSet<String> = (0..5)
        .map(|_| {
            let runner = scene.pod.start(one_job(by_pat(&scene)));
            runner.wait_for_log("trying again in");
            scene.pod.evict();
            exits(&runner, 0);
            runner.log().split("trying again in").nth(1).unwrap().lines().next().unwrap().to_owned()
        })
        .collect();
    assert!(delays.len() > 1, "{delays:?}");
    assert_eq!(api_calls(&scene).len(), 5);
}

#[test]
fn a_reset_after_the_deadline_is_not_waited_for() {
    let scene = Scene::on_defaults();
    let runner = scene.idle(by_pat(&scene));
    let reset = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 1800;
    let exhausted = Fault::status(403).header("X-RateLimit-Remaining", 0).header("X-RateLimit-Reset", reset);
    let fault = scene.github.inject("DELETE", "/runners/", exhausted);
    scene.pod.evict();
    exits(&runner, 0);
    assert_eq!(fault.hits(), 1);
    assert_says(&runner.log(), &["is left behind", "a rate limit"]);
}

#[test]
fn a_call_whose_answer_is_lost_times_out_and_leaves_no_second_runner() {
    let scene = Scene::new();
    let answer = scene.github.hold_answer("POST", "generate-jitconfig");
    let runner = scene.pod.start(one_job(by_pat(&scene)));
    runner.wait_for_log("timed out");
    answer.open();
    scene.github.wait_until_listening();
    assert_eq!(scene.github.verdict().left_registered(), [NAME]);
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
}

#[test]
fn oversized_and_foreign_replies_are_named_and_tried_again() {
    let scene = Scene::new();
    scene.github.inject("POST", "generate-jitconfig", Fault::status(201).body(vec![b' '; 5 << 20]).times(1));
    scene.github.inject("POST", "generate-jitconfig", Fault::status(200).body("<html>Sign in</html>").times(1));
    let log = comes_and_goes(&scene, one_job(by_pat(&scene)));
    assert_says(&log, &["larger than 4 MiB", "did not answer as GitHub's API does"]);
}

/// Makes the mock serve TLS from a new CA, and returns a runner's spec and the CA's file. The runner is ephemeral, so
/// that only the supervisor speaks TLS.
fn behind_a_proxy(scene: &Scene, site: &str, api_host: &str) -> (Spec, std::path::PathBuf) {
    let authority = Authority::generate();
    scene.github.set(|knobs| knobs.tls = Some(authority.server(api_host, false)));
    (one_job(by_pat(scene)).env("GITHUB_URL", site), put(scene, "certs/ca.pem", authority.pem()))
}

#[test]
fn a_private_ca_is_trusted_by_file_or_directory_through_a_proxy_with_a_password() {
    let scene = Scene::new();
    let (spec, ca) = behind_a_proxy(&scene, "https://ghes.test/", "ghes.test");
    scene.github.set(|knobs| knobs.proxy_login = Some("me:p@ss word".into()));
    let proxy = scene.github.direct_url().replace("http://", "me:p%40ss%20word@");
    let spec = spec.env("https_proxy", "").env("HTTPS_PROXY", proxy);
    for spec in [spec.clone().env("SSL_CERT_FILE", &ca), spec.env("SSL_CERT_DIR", ca.parent().unwrap())] {
        assert!(!comes_and_goes(&scene, spec).contains("p%40ss"));
    }
    let verdict = scene.github.verdict();
    assert_eq!(verdict.rest_calls().len(), 4);
    assert!(verdict.rest_calls().iter().all(|call| !call.headers.contains_key("proxy-authorization")));
}

#[test]
fn a_ca_that_is_added_once_jobs_can_run_is_not_trusted() {
    let scene = Scene::new();
    let (spec, ca) = behind_a_proxy(&scene, "https://ghes.test/", "ghes.test");
    let runner = scene.idle(spec.env("SSL_CERT_FILE", ca));
    // This overwrites the CA's file with a new CA, and gives the server a certificate from the new one.
    behind_a_proxy(&scene, "https://ghes.test/", "ghes.test");
    scene.pod.evict();
    exits(&runner, 0);
    assert_says(&runner.log(), &["is left behind", "invalid peer certificate"]);
    assert!(scene.github.verdict().removal_calls().is_empty());
}

#[test]
fn a_tls_or_proxy_failure_says_what_to_do() {
    let scene = Scene::new();
    let (spec, ca) = behind_a_proxy(&scene, "https://ghes.test/", "ghes.test");
    assert_says(&never_registers(&scene, spec.clone(), 2), &["through the proxy", "UnknownIssuer", "SSL_CERT_FILE"]);
    let spec = spec.env("SSL_CERT_FILE", ca);
    assert_says(
        &never_registers(&scene, spec.clone().env("GITHUB_URL", "https://other.test"), 2),
        &["not valid for name"],
    );
    scene.github.set(|knobs| knobs.proxy_login = Some("me:secret".into()));
    assert_says(&never_registers(&scene, spec, 2), &["user and password in its URL"]);
    assert_eq!(api_calls(&scene), [""; 0]);
}

#[test]
fn a_github_that_was_never_reached_has_no_runner_to_remove() {
    let scene = Scene::new();
    // Without a certificate the mock refuses to tunnel.
    let runner = scene.pod.start(one_job(by_pat(&scene)).env("GITHUB_URL", "https://ghes.test"));
    runner.wait_for_log("trying again");
    scene.pod.evict();
    exits(&runner, 0);
    let log = runner.log();
    assert_says(&log, &["cannot reach https://ghes.test/api/v3 through the proxy", "nothing was registered"]);
    assert!(!log.contains("cannot deregister"), "{log}");
}

#[test]
fn verification_can_be_turned_off_as_for_the_runner() {
    let scene = Scene::new();
    let (spec, _) = behind_a_proxy(&scene, "https://ghes.test/", "ghes.test");
    comes_and_goes(&scene, spec.env("GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY", "1"));
}

#[test]
fn the_system_store_is_read_after_the_ca_update() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let (spec, ca) = behind_a_proxy(&scene, "https://ghes.test/", "ghes.test");
    let bundle = put(&scene, "etc/ssl/certs/ca-certificates.crt", "");
    fake_sudo(&scene);
    put(&scene, "bin/update-ca-certificates", format!("#!/bin/sh\ncat {} >{}\n", ca.display(), bundle.display()));
    let spec = with_own_etc(&scene, spec);
    never_registers(&scene, spec.clone(), 2);
    comes_and_goes(&scene, spec.env("RUNNER_UPDATE_CA_CERTS", "1"));
    assert_eq!(contents(&scene, "home/ran"), "sudo update-ca-certificates\n");
}

#[test]
fn the_api_may_have_a_host_of_its_own() {
    // The runner treats ghe.localhost as it does ghe.com.
    for (site, api, host) in [
        ("https://acme.ghe.localhost", "", "api.acme.ghe.localhost"),
        ("https://acme.test", "https://api.acme.test/", "api.acme.test"),
    ] {
        let scene = Scene::new();
        let (spec, ca) = behind_a_proxy(&scene, site, host);
        comes_and_goes(&scene, spec.env("SSL_CERT_FILE", ca).env("GITHUB_API_URL", api));
        let verdict = scene.github.verdict();
        assert_eq!(Vec::from_iter(verdict.rest_calls().iter().map(|call| &call.headers["host"])), [host; 2]);
    }
}

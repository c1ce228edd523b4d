//! `sweep`.

use std::time::Duration;

use rig::{Authority, Container, Fault, GitHub, Signal, Spec};

use crate::fixtures::*;
use crate::scene::*;

fn sweep(scene: &Scene, options: &str) -> Spec {
    let spec = scene.container("sweep", [SUPERVISOR, "sweep"].into_iter().chain(options.split_whitespace()));
    spec.env("GITHUB_URL", GitHub::URL).env("RUNNER_ORG", "org").env("GITHUB_PAT", GitHub::PAT)
}

fn report(sweep: &Container, code: i32) -> String {
    exits(sweep, code);
    String::from_utf8(sweep.stdout()).unwrap()
}

#[test]
fn only_what_is_offline_and_idle_in_both_listings_is_removed() {
    let scene = Scene::new();
    let github = &scene.github;
    let [_, _, online, busy, starting, late] = ["ci-dead", "other", "ci-online", "ci-busy", "ci-starting", "ci-late"]
        .map(|name| github.add_offline_runner(name));
    github.edit_runner(online, |runner| runner.go_online());
    github.edit_runner(busy, |runner| runner.stuck = true);
    let first_listing = github.hold_answer("GET", "/runners");
    let first_removal = github.hold_answer("DELETE", "/runners/1");
    let sweep = scene.pod.start(sweep(&scene, "--prefix ci- --interval 0 --delete"));
    first_listing.wait_until_held();
    github.edit_runner(starting, |runner| runner.go_online());
    github.add_offline_runner("ci-new");
    first_listing.open();
    first_removal.wait_until_held();
    github.edit_runner(late, |runner| runner.go_online());
    first_removal.open();
    assert_eq!(report(&sweep, 0), "removed\t1\tci-dead\nkept\t6\tci-late\n");
    assert_eq!(
        github.verdict().left_registered(),
        ["other", "ci-online", "ci-busy", "ci-starting", "ci-late", "ci-new"]
    );
}

#[test]
fn it_only_lists_unless_told_and_its_listings_are_the_interval_apart() {
    let scene = Scene::new();
    for (name, labels) in [("both", &["gpu", "Spot"][..]), ("one", &["gpu"])] {
        let labels = labels.iter().map(ToString::to_string).collect();
        scene.github.edit_runner(scene.github.add_offline_runner(name), |runner| runner.labels = labels);
    }
    let sweep = scene.pod.start(sweep(&scene, "--label gpu --label spot --interval 2s"));
    assert_eq!(report(&sweep, 0), "would-remove\t1\tboth\n");
    assert_eq!(api_calls(&scene), ["GET /orgs/org/actions/runners"; 2]);
    let calls = scene.github.verdict().calls;
    assert!((calls[1].at - calls[0].at).as_secs() >= 2);
}

#[test]
fn refusals_are_reported_and_do_not_keep_the_rest() {
    let scene = Scene::new();
    for name in ["ci-busy", "ci-broken", "ci-dead"] {
        scene.github.add_offline_runner(name);
    }
    scene.github.inject("DELETE", "/runners/1", Fault::status(422));
    scene.github.inject("DELETE", "/runners/2", Fault::status(500).header("Retry-After", 0));
    let sweep = scene.pod.start(sweep(&scene, "--prefix ci- --interval 0 --delete"));
    assert_eq!(report(&sweep, 1), "refused\t1\tci-busy\nrefused\t2\tci-broken\nremoved\t3\tci-dead\n");
}

#[test]
fn ten_thousand_runners_under_a_rate_limit() {
    let scene = Scene::new();
    for number in 0..10_000 {
        scene.github.add_offline_runner(&format!("{}-{number}", if number % 25 == 0 { "ci" } else { "other" }));
    }
    scene.github.set(|knobs| knobs.rate_limit = Some(190));
    let sweep = scene.pod.start(sweep(&scene, "--prefix ci- --interval 0 --delete"));
    assert_eq!(report(&sweep, 0).matches("removed\t").count(), 400);
    let verdict = scene.github.verdict();
    assert_eq!(verdict.left_registered().iter().filter(|name| name.starts_with("other-")).count(), 9600);
    assert_eq!(verdict.left_registered().len(), 9600);
    let limited: Vec<bool> = verdict.calls.iter().map(|call| call.status == Some(403)).collect();
    assert!(limited.contains(&true) && !limited.windows(2).any(|pair| pair == [true, true]));
}

#[test]
fn on_a_hosted_github_it_stays_within_900_points_a_minute() {
    let scene = Scene::new();
    for name in ["ci-1", "ci-2", "ci-3"] {
        scene.github.add_offline_runner(name);
    }
    let authority = Authority::generate();
    scene.github.set(|knobs| knobs.tls = Some(authority.server("api.acme.ghe.localhost", false)));
    let spec = sweep(&scene, "--prefix ci- --interval 0 --delete").env("GITHUB_URL", "https://acme.ghe.localhost");
    exits(&scene.pod.start(spec.env("SSL_CERT_FILE", put(&scene, "ca.pem", authority.pem()))), 0);
    let verdict = scene.github.verdict();
    let removals = verdict.removal_calls();
    // A GET costs 1 point and a DELETE 5.
    let least_gap = Duration::from_secs(60) * (1 + 5) / 900;
    assert_eq!(removals.len(), 3);
    assert!(removals.windows(2).all(|pair| pair[1].at - pair[0].at >= least_gap));
}

#[test]
fn it_needs_a_filter_and_a_credential_that_works() {
    let scene = Scene::new();
    scene.github.add_offline_runner("ci-dead");
    for (spec, code, cause) in [
        (sweep(&scene, "--delete"), 2, "--prefix"),
        (sweep(&scene, "--delete --prefix="), 2, "--prefix"),
        (sweep(&scene, "--delete --prefix ci-").without_env("GITHUB_PAT"), 2, "needs GITHUB_PAT"),
        (sweep(&scene, "--delete --prefix ci-").env("GITHUB_PAT", "revoked"), 1, "401"),
    ] {
        let sweep = scene.pod.start(spec);
        exits(&sweep, code);
        assert_says(&sweep.log(), &[cause]);
    }
    assert_eq!(scene.github.verdict().left_registered(), ["ci-dead"]);
}

#[test]
fn sigterm_ends_it_between_the_listings() {
    let scene = Scene::new();
    scene.github.add_offline_runner("ci-dead");
    let sweep = scene.pod.start(sweep(&scene, "--prefix ci- --delete"));
    sweep.wait_for_log("looking again");
    sweep.signal(Signal::SIGTERM);
    assert_eq!(report(&sweep, 143), "");
}

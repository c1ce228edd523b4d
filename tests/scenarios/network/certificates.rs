//! Certificates as `openssl` makes them. With a real runner, that is held to the same verdicts.

use std::process::Command;
use std::time::{Duration, Instant};

use rig::{GitHub, Spec};

use crate::fixtures::*;
use crate::scene::*;

const SITE: &str = "https://ghes.corp.test";
const HOST: &str = "ghes.corp.test";
const CA: &str = "basicConstraints=critical,CA:TRUE";
const NO_CA: &str = "basicConstraints=CA:FALSE";
const NAMED: &str = "subjectAltName=DNS:ghes.corp.test";

/// Writes `NAME.pem` and `NAME.key` in the pod's `pki`. With no extensions, OpenSSL before 3.2 makes version 1.
fn issue(scene: &Scene, name: &str, common_name: &str, issuer: &str, days: u32, extensions: &[&str]) {
    let dir = put(scene, "pki/extensions", extensions.join("\n")).parent().unwrap().to_owned();
    let signer = match issuer == name {
        true => format!("-signkey {name}.key"),
        false => format!("-CA {issuer}.pem -CAkey {issuer}.key -CAcreateserial"),
    };
    let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
    let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key");
    for words in [
        format!("req -new {key} -subj /O={name}/CN={common_name} -out request"),
        format!("x509 -req -in request {signer} -days {days} {extensions} -out {name}.pem"),
    ] {
        let made = Command::new("openssl").args(words.split_whitespace()).current_dir(&dir).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    }
}

fn pems(scene: &Scene, names: &str) -> String {
    names.split_whitespace().map(|name| contents(scene, &format!("pki/{name}.pem"))).collect()
}

fn serve(scene: &Scene, chain: &str, key: &str, only_tls12: bool) {
    let server = rig::tls_server(&pems(scene, chain), &contents(scene, &format!("pki/{key}.key")), only_tls12);
    scene.github.set(|knobs| knobs.tls = Some(server));
}

fn skip_without_openssl() -> bool {
    let skip = Command::new("openssl").arg("version").output().is_err();
    if skip {
        rig::say_skipped("openssl is not installed");
    }
    skip
}

/// Its first call tells: the mock's 404 for a made-up token, or a failure that it would try again.
fn the_runner_connects(scene: &Scene, trusted: &std::path::Path) -> bool {
    let calls = || scene.github.verdict().calls_to("POST", "runner-registration").len();
    let (before, url) = (calls(), format!("{SITE}/{}", GitHub::REPO));
    let _ = std::fs::remove_dir_all(scene.home.join("_diag"));
    let words = ["bin/Runner.Listener", "configure", "--unattended", "--url", &url, "--token", "made-up"];
    let runner = scene.pod.start(Spec::new("runner", words).cwd(scene.home.path()).env("SSL_CERT_FILE", trusted));
    let refused = || scene.home.diag("Runner").contains("The SSL connection could not be established");
    runner.wait_for_processes("a call or a refusal", |_| calls() > before || refused());
    runner.signal(rig::Signal::SIGKILL);
    runner.wait();
    calls() > before
}

#[test]
fn a_certificate_is_accepted_where_the_runner_accepts_it_and_nowhere_else() {
    if skip_without_openssl() {
        return;
    }
    let scene = Scene::new();
    issue(&scene, "expired", HOST, "expired", 0, &[CA, NAMED]);
    issue(&scene, "expired-root", "root", "expired-root", 0, &[CA]);
    let expiry = Instant::now() + Duration::from_secs(1);
    for (name, common_name, issuer, extensions) in [
        ("usual", HOST, "usual", &[CA, NAMED][..]),
        ("lookalike", HOST, "lookalike", &[CA, NAMED]),
        ("no-ca", HOST, "no-ca", &[NO_CA, NAMED]),
        ("common-name", HOST, "common-name", &[CA]),
        ("wildcard", "*.corp.test", "wildcard", &[CA]),
        ("bare", HOST, "bare", &[]),
        ("other-name", HOST, "other-name", &[CA, "subjectAltName=DNS:other.test"]),
        ("other-common-name", "other.test", "other-common-name", &[CA]),
        ("for-clients", HOST, "for-clients", &[CA, NAMED, "extendedKeyUsage=clientAuth"]),
        ("root", "root", "root", &[CA]),
        ("middle", "middle", "root", &[CA]),
        ("limited", "limited", "limited", &[CA, "nameConstraints=critical,permitted;DNS:other.test"]),
        ("bare-of-root", HOST, "root", &[]),
        ("ca-of-root", HOST, "root", &[CA, NAMED]),
        ("of-middle", HOST, "middle", &[NO_CA]),
        ("of-limited", HOST, "limited", &[NO_CA]),
        ("of-no-ca", HOST, "no-ca", &[NAMED]),
        ("of-expired-root", HOST, "expired-root", &[NAMED]),
    ] {
        issue(&scene, name, common_name, issuer, 2, extensions);
    }
    std::thread::sleep(expiry.saturating_duration_since(Instant::now()));
    for (chain, trusted, refusal) in [
        ("usual", "usual", None),
        ("no-ca", "no-ca", None),
        ("common-name", "common-name", None),
        ("wildcard", "wildcard", None),
        ("bare", "bare", None),
        ("bare-of-root", "root", None),
        ("ca-of-root", "root", None),
        ("of-middle middle", "root", None),
        ("of-middle", "middle root", None),
        ("lookalike", "usual", Some("UnknownIssuer")),
        ("expired", "expired", Some("Expired")),
        ("other-name", "other-name", Some("not valid for name")),
        ("other-common-name", "other-common-name", Some("not valid for name")),
        ("for-clients", "for-clients", Some("InvalidPurpose")),
        ("bare-of-root", "bare-of-root", Some("UnknownIssuer")),
        ("of-middle", "middle", Some("UnknownIssuer")),
        ("of-limited", "limited", Some("not valid for name")),
        ("of-no-ca", "no-ca", Some("UnknownIssuer")),
        ("of-expired-root", "expired-root", Some("UnknownIssuer")),
    ] {
        println!("{chain}, with trust in {trusted}");
        serve(&scene, chain, chain.split(' ').next().unwrap(), false);
        let file = put(&scene, "trusted.pem", pems(&scene, trusted));
        if rig::real_runner() {
            assert_eq!(the_runner_connects(&scene, &file), refusal.is_none());
        }
        let spec = checking_at(&scene, SITE).env("SSL_CERT_FILE", file);
        let text = printed(&scene, spec, refusal.map_or(0, |_| 2));
        refusal.iter().for_each(|cause| assert_says(&text, &[cause, "SSL_CERT_FILE"]));
    }
}

#[test]
fn a_server_must_hold_the_key_of_the_certificate_that_it_shows() {
    if skip_without_openssl() {
        return;
    }
    let scene = Scene::new();
    issue(&scene, "bare", HOST, "bare", 2, &[]);
    issue(&scene, "usual", HOST, "usual", 2, &[CA, NAMED]);
    let spec = checking_at(&scene, SITE).env("SSL_CERT_DIR", scene.pod.path("pki"));
    for only_tls12 in [true, false] {
        for (certificate, key) in [("bare", "bare"), ("usual", "usual"), ("bare", "usual"), ("usual", "bare")] {
            serve(&scene, certificate, key, only_tls12);
            let text = printed(&scene, spec.clone(), if certificate == key { 0 } else { 2 });
            assert_eq!(text.contains("BadSignature"), certificate != key, "{text}");
        }
    }
}

#[test]
fn a_runner_comes_and_goes_with_a_self_signed_certificate_in_each_place() {
    if skip_without_openssl() || skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    issue(&scene, "usual", HOST, "usual", 2, &[CA, NAMED]);
    serve(&scene, "usual", "usual", false);
    let (spec, pem) = (one_job(by_pat(&scene)).env("GITHUB_URL", SITE), pems(&scene, "usual"));
    let from_windows = put(&scene, "ghes.crt", format!("\u{feff}{}", pem.replace('\n', "\r\n")));
    comes_and_goes(&scene, spec.clone().env("SSL_CERT_FILE", from_windows));
    comes_and_goes(&scene, spec.clone().env("SSL_CERT_DIR", scene.pod.path("pki")));
    put(&scene, "etc/ssl/certs/ca-certificates.crt", pem);
    comes_and_goes(&scene, with_own_etc(&scene, spec));
}

#[test]
fn a_certificate_file_that_only_dot_env_names_is_not_trusted_as_the_listener_does_not() {
    if skip_without_openssl() {
        return;
    }
    let scene = Scene::new();
    issue(&scene, "usual", HOST, "usual", 2, &[CA, NAMED]);
    serve(&scene, "usual", "usual", false);
    scene.home.write(".env", &format!("SSL_CERT_FILE={}\n", scene.pod.path("pki/usual.pem").display()));
    assert!(!rig::real_runner() || !the_runner_connects(&scene, "".as_ref()));
    let text = printed(&scene, checking_at(&scene, SITE), 2);
    assert_says(&text, &["UnknownIssuer", "not from .env"]);
}

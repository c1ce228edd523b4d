//! Certificates as `openssl` makes them. The runner, which uses OpenSSL, accepts a few that rustls refuses.

use std::process::Command;
use std::time::{Duration, Instant};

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

#[test]
fn a_certificate_needs_a_valid_chain_or_an_exact_pin_and_each_refusal_has_its_remedy() {
    if skip_without_openssl() {
        return;
    }
    let scene = Scene::new();
    issue(&scene, "expired", HOST, "expired", 0, &[CA, NAMED]);
    let expiry = Instant::now() + Duration::from_secs(1);
    for (name, common_name, issuer, extensions) in [
        ("usual", HOST, "usual", &[CA, NAMED][..]),
        ("lookalike", HOST, "lookalike", &[CA, NAMED]),
        ("no-ca", HOST, "no-ca", &[NO_CA, NAMED]),
        ("common-name", HOST, "common-name", &[CA]),
        ("bare", HOST, "bare", &[]),
        ("other-name", HOST, "other-name", &[CA, "subjectAltName=DNS:other.test"]),
        ("root", "root", "root", &[CA]),
        ("middle", "middle", "root", &[CA]),
        ("limited", "limited", "limited", &[CA, "nameConstraints=critical,permitted;DNS:other.test"]),
        ("for-clients", HOST, "root", &[NAMED, "extendedKeyUsage=clientAuth"]),
        ("ca-of-root", HOST, "root", &[CA, NAMED]),
        ("unnamed-of-root", HOST, "root", &[NO_CA]),
        ("of-middle", HOST, "middle", &[NO_CA, NAMED]),
        ("of-limited", HOST, "limited", &[NO_CA, NAMED]),
    ] {
        issue(&scene, name, common_name, issuer, 2, extensions);
    }
    std::thread::sleep(expiry.saturating_duration_since(Instant::now()));
    for (chain, trusted, refusal) in [
        ("usual", "usual", None),
        ("no-ca", "no-ca", None),
        ("of-middle middle", "root", None),
        ("of-middle", "middle root", None),
        ("lookalike", "usual", Some("name its own PEM file in SSL_CERT_FILE")),
        ("ca-of-root", "root", Some("issue one with CA:FALSE")),
        ("expired", "expired", Some("renew the server's certificate")),
        ("other-name", "other-name", Some("subjectAltName")),
        ("common-name", "common-name", Some("subjectAltName")),
        ("unnamed-of-root", "root", Some("subjectAltName")),
        ("bare", "bare", Some("version 3")),
        ("for-clients", "root", Some("for serverAuth")),
        ("of-limited", "limited", Some("may issue it for this host")),
        ("of-middle", "root", Some("the private CA and its intermediates")),
        ("of-middle", "of-middle", Some("the private CA and its intermediates")),
    ] {
        println!("{chain}, with trust in {trusted}");
        serve(&scene, chain, chain.split(' ').next().unwrap(), false);
        let file = put(&scene, "trusted.pem", pems(&scene, trusted));
        let spec = checking_at(&scene, SITE).env("SSL_CERT_FILE", file);
        let text = printed(&scene, spec, refusal.map_or(0, |_| 2));
        refusal.iter().for_each(|remedy| assert_says(&text, &["invalid peer certificate", remedy]));
    }
}

#[test]
fn a_server_must_hold_the_key_of_the_certificate_that_it_shows() {
    if skip_without_openssl() {
        return;
    }
    let scene = Scene::new();
    issue(&scene, "no-ca", HOST, "no-ca", 2, &[NO_CA, NAMED]);
    issue(&scene, "usual", HOST, "usual", 2, &[CA, NAMED]);
    let spec = checking_at(&scene, SITE).env("SSL_CERT_FILE", put(&scene, "both.pem", pems(&scene, "no-ca usual")));
    for only_tls12 in [true, false] {
        for (certificate, key) in [("no-ca", "no-ca"), ("usual", "usual"), ("no-ca", "usual"), ("usual", "no-ca")] {
            serve(&scene, certificate, key, only_tls12);
            let text = printed(&scene, spec.clone(), if certificate == key { 0 } else { 2 });
            assert_eq!(text.contains("BadSignature"), certificate != key, "{text}");
        }
    }
}

#[test]
fn only_ssl_cert_file_pins_a_certificate_and_it_adds_to_the_system_store() {
    if skip_without_openssl() || skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    issue(&scene, "usual", HOST, "usual", 2, &[CA, NAMED]);
    serve(&scene, "usual", "usual", false);
    let (spec, pem) = (one_job(by_pat(&scene)).env("GITHUB_URL", SITE), pems(&scene, "usual"));
    let from_windows = put(&scene, "ghes.crt", format!("\u{feff}{}", pem.replace('\n', "\r\n")));
    comes_and_goes(&scene, spec.env("SSL_CERT_FILE", &from_windows));
    printed(&scene, checking_at(&scene, SITE).env("SSL_CERT_DIR", scene.pod.path("pki")), 2);

    issue(&scene, "root", "root", "root", 2, &[CA]);
    issue(&scene, "of-root", HOST, "root", 2, &[NAMED]);
    serve(&scene, "of-root", "of-root", false);
    put(&scene, "etc/ssl/certs/ca-certificates.crt", pems(&scene, "root"));
    for file in [from_windows, "".into()] {
        printed(&scene, with_own_etc(&scene, checking_at(&scene, SITE).env("SSL_CERT_FILE", file)), 0);
    }
}

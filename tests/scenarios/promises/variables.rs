//! The variables of `variables.txt`. `check` lists a variable only if the code that `run` uses has read it, and then
//! shows the value as that code understood it.

use rig::{Authority, GitHub, RsaKey};

use super::{data, paragraphs};
use crate::fixtures::{contents, printed, put};
use crate::fleet::rerun::rerun;
use crate::scene::*;

#[test]
fn each_variable_is_read_and_understood() {
    let scene = Scene::new();
    let (key, jit) = (RsaKey::shared().pkcs1_pem(), scene.github.jit_config(NAME));
    for (name, secret) in [("token", "TOKEN"), ("pat", "PAT"), ("key", &key), ("jit", &jit)] {
        put(&scene, name, secret);
    }
    put(&scene, "certs/ca.pem", Authority::generate().pem());
    let list = data("variables.txt").replace("POD/", &format!("{}/", scene.pod.dir().display()));
    for environment in paragraphs(&list) {
        is_understood(&scene, environment, Secrets::InVariables);
        is_understood(&scene, environment, Secrets::InFiles);
    }
}

#[test]
fn rerun_takes_a_workflows_github_token() {
    let scene = Scene::new();
    let spec = rerun(&scene, "--workflow ci.yml").without_env("GITHUB_PAT");
    exits(&scene.pod.start(spec.clone()), 2);
    exits(&scene.pod.start(spec.env("GITHUB_TOKEN", GitHub::PAT)), 0);
}

#[derive(Clone, Copy)]
enum Secrets {
    InVariables,
    InFiles,
}

fn is_understood(scene: &Scene, environment: &str, secrets: Secrets) {
    // `check` contacts nobody without `--online`, and the pod's own proxies would shadow the upper-case names.
    let spec = scene.runner([SUPERVISOR, "check"]).without_env(GRACE_PERIOD);
    let mut spec = spec.env("http_proxy", "").env("https_proxy", "");
    let mut expected = Vec::new();
    for line in environment.lines() {
        if let Some(conclusion) = line.strip_prefix("> ") {
            expected.push(format!("{conclusion}\n"));
            continue;
        }
        let (name, value) = line.split_once('=').unwrap();
        let (value, shown) = value.split_once(" => ").unwrap_or((value, value));
        let (variable, value, shown) = match (value.strip_prefix('@'), secrets) {
            (None, _) => (name.into(), value.into(), format!("{shown} (environment")),
            (Some(file), Secrets::InVariables) => (name.into(), contents(scene, file), "*** (environment".into()),
            (Some(file), Secrets::InFiles) => {
                let path = scene.pod.path(file).display().to_string();
                (format!("{name}_FILE"), path.clone(), format!("*** (file {path})"))
            }
        };
        spec = spec.env(&variable, value);
        expected.push(format!("{name} {shown}"));
    }
    // The columns are not promised, and the default labels name the machine's architecture.
    let output = printed(scene, spec, 0).replace("ARM64", "X64");
    let lines = Vec::from_iter(output.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n"));
    expected.retain(|start| !lines.iter().any(|line| line.starts_with(start)));
    assert!(expected.is_empty(), "{expected:#?} are missing from:\n{output}");
}

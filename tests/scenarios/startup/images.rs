//! What ARC's images and `run.sh` do around the runner.

use std::fs;

use rig::{Fault, Job, Outcome, Spec};

use crate::fixtures::*;
use crate::scene::*;

/// Lays the pod out as legacy ARC's image does: the runner is in `runnertmp`, with `externals` renamed, and the home is
/// an empty volume.
pub fn legacy_image(scene: &Scene) -> Spec {
    let assets = scene.pod.path("runnertmp");
    fs::rename(scene.home.path(), &assets).unwrap();
    // The real `externals` has hundreds of megabytes that no step here needs.
    let _ = fs::remove_dir_all(assets.join("externals"));
    put(scene, "runnertmp/externalstmp/node/bin/node", "#!/bin/sh\n");
    put(scene, "runnertmp/.hidden", "kept");
    std::os::unix::fs::symlink("node", assets.join("externalstmp/node/bin/nodejs")).unwrap();
    fs::create_dir(scene.home.path()).unwrap();
    fake_sudo(scene);
    recorder(scene, "chown");
    // The controller sets all of its variables, empty or not.
    let empty = ["RUNNER_ORG", "RUNNER_ENTERPRISE", "RUNNER_LABELS", "RUNNER_GROUP", "DOCKERD_IN_RUNNER"];
    empty.iter().fold(one_job(scene.token()), |spec, name| spec.env(name, "")).env("RUNNER_ASSETS_DIR", assets)
}

#[test]
fn the_assets_are_copied_into_the_home_while_docker_is_awaited() {
    let scene = Scene::new();
    let spec = legacy_image(&scene).env("RUNNER_WORKDIR", scene.pod.path("work")).env("DOCKER_ENABLED", "true");
    let runner = scene.pod.start(spec.env("DOCKER_HOST", format!("unix://{}", scene.docker_socket().display())));
    runner.wait_for_log("copied the runner");
    assert_eq!(scene.github.verdict().runners.len(), 0);
    scene.sidecar();
    let step = format!(
        "{}; [[ $PWD == {}/* ]]",
        scene.home.join("externals/node/bin/nodejs").display(),
        scene.pod.path("work").display()
    );
    scene.github.queue(Job::new(JOB).run(step));
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(contents(&scene, "runner/.hidden"), "kept");
    assert!(!scene.home.join("externalstmp").exists());
    assert_says(&contents(&scene, "home/ran"), &["chown -R", scene.home.path().to_str().unwrap()]);
}

#[test]
fn a_copy_that_was_cut_short_is_completed() {
    let scene = Scene::new();
    let spec = legacy_image(&scene);
    put(&scene, "runner/bin/Runner.Listener", "#!/bin/half");
    runs_step(&scene, spec, "true");
}

#[test]
fn etc_environment_applies_literally_and_only_on_arcs_layout() {
    if skip_without_namespaces() {
        return;
    }
    for (arc, expected) in [(true, "\"a $b\"|file||"), (false, "|pod|set|")] {
        let scene = Scene::new();
        let spec = if arc { legacy_image(&scene) } else { one_job(scene.token()) };
        put(&scene, "etc/environment", "# A=b\nQUOTED=\"a $b\"\nBOTH=file\n");
        let spec = with_own_etc(&scene, spec).env("BOTH", "pod").env("DISABLE_WAIT_FOR_DOCKER", "true");
        let step = "printf %s \"$QUOTED|$BOTH|${DISABLE_WAIT_FOR_DOCKER:+set}|$RUNNER_TOKEN\" >\"$HOME/seen\"";
        runs_step(&scene, spec, step);
        assert_eq!(contents(&scene, "home/seen"), expected);
    }
}

#[test]
fn with_a_read_only_root_the_official_images_path_stays() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let assets = scene.pod.path("home-of-the-image");
    fs::rename(scene.home.path(), &assets).unwrap();
    let _ = fs::remove_dir_all(assets.join("externals"));
    fake_sudo(&scene);
    recorder(&scene, "chown");
    put(&scene, "etc/environment", "PATH=\"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\"\n");
    put(&scene, "bin/tool-of-the-image", "#!/bin/sh\n");
    let spec = with_own_etc(&scene, scene.jit()).env("RUNNER_ASSETS_DIR", assets).env("RUNNER_REPO", "for/jobs");
    runs_step(&scene, spec, "tool-of-the-image; [ \"$RUNNER_REPO\" = for/jobs ]");
}

#[test]
fn any_bytes_in_arcs_etc_environment_arrive_and_what_cannot_is_named() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let spec = with_own_etc(&scene, legacy_image(&scene));
    let file = put(&scene, "etc/environment", b"\xef\xbb\xbfFIRST=1\r\n# caf\xe9\nNUL=a\0b\nCITY=K\xf6ln\nLAST=2");
    let check = checking(&scene, &[]).env("RUNNER_TOKEN", "t").env("RUNNER_ASSETS_DIR", scene.pod.path("runnertmp"));
    let check = || printed(&scene, with_own_etc(&scene, check.clone()), 0);
    assert_says(&check(), &["line 3 of /etc/environment has a NUL byte"]);
    // .NET replaces a byte that is not UTF-8.
    runs_step(&scene, spec.clone(), "[[ $FIRST$LAST == 12 && $CITY == K*ln ]]");
    fs::remove_file(&file).unwrap();
    assert!(!check().contains("/etc/environment"));
    fs::create_dir(&file).unwrap();
    assert_says(&comes_and_goes(&scene, spec), &["cannot read /etc/environment: not a regular file"]);
}

#[test]
fn arcs_hooks_and_status_are_used_but_never_replace_the_users_hook() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let spec = with_own_etc(&scene, legacy_image(&scene)).env("RUNNER_STATUS_UPDATE_HOOK", "true");
    recorder(&scene, "update-status");
    let hook = |path: &str, says: &str| put(&scene, path, format!("#!/bin/bash\nupdate-status {says}\n"));
    hook("etc/arc/hooks/job-started.sh", "Running");
    hook("etc/arc/hooks/job-completed.sh", "Completed");
    let own = hook("own.sh", "Own");
    let step = "echo \"$ACTIONS_RUNNER_HOOK_JOB_STARTED $ACTIONS_RUNNER_HOOK_JOB_COMPLETED\" >\"$HOME/seen\"";
    runs_step(&scene, spec.env("ACTIONS_RUNNER_HOOK_JOB_COMPLETED", &own), step);
    assert_eq!(contents(&scene, "home/seen"), format!("/etc/arc/hooks/job-started.sh {}\n", own.display()));
    let ran = contents(&scene, "home/ran");
    assert_says(&ran, &["update-status Registering", "update-status Idle"]);
    if rig::real_runner() {
        assert_says(&ran, &["Idle", "update-status Running", "update-status Own"]);
    }
}

#[test]
fn an_image_without_arcs_hooks_gets_none() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    runs_step(&scene, with_own_etc(&scene, legacy_image(&scene)), "[ -z \"$ACTIONS_RUNNER_HOOK_JOB_STARTED\" ]");
}

#[test]
fn the_file_that_arcs_dind_hook_watches_stays_for_the_job_and_goes_even_if_removal_fails() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(legacy_image(&scene).env("RUNNER_EPHEMERAL", "false"));
    scene.github.expire_tokens();
    scene.drain(&runner);
    assert!(scene.home.join(".runner").exists());
    step.open();
    exits(&runner, 0);
    assert_eq!(scene.github.verdict().left_registered(), [NAME]);
    assert_eq!(scene.home.registration_files(), [""; 0]);
}

#[test]
fn a_home_with_only_scripts_is_run_through_them() {
    let scene = Scene::new();
    put(&scene, "scripts/config.sh", "#!/bin/sh\necho config \"$@\" >>\"$HOME/ran\"\n: >.runner\n");
    put(&scene, "scripts/run.sh", "#!/bin/sh\necho run \"$@\" >>\"$HOME/ran\"\nrm .runner\n");
    let spec = scene.token().env("RUNNER_HOME", "scripts").env("DISABLE_RUNNER_UPDATE", "true");
    exits(&scene.pod.start(spec.cwd(scene.pod.dir())), 0);
    let ran = contents(&scene, "home/ran");
    assert_says(
        &ran,
        &["config --unattended --replace --url http://github.test/org/repo --name r1 --disableupdate\nrun\n"],
    );
}

/// The image has an ENTRYPOINT and a CMD. Each recipe replaces the ENTRYPOINT and drops the CMD. Compose's `command`,
/// or arguments after the image's name alone, would instead run below the image's script, and so run that script twice.
#[test]
fn each_documented_recipe_for_myoung34s_image_runs_its_script_once() {
    let section = include_str!("../../../docs/migration.md").split("\n## myoung34's image").nth(1).unwrap();
    let recipe = |first_line: &str, key: &str| {
        let block = section.split("```").find(|block| block.contains(first_line)).unwrap().replace("\\\n", " ");
        let line = block.split_once(key).unwrap().1.lines().next().unwrap();
        let words = line.split(['[', ']', ',', ' ']).filter(|word| !word.is_empty() && !word.starts_with("myoung34/"));
        Vec::from_iter(words.map(str::to_owned))
    };
    let words = recipe("containers:", "  command:");
    assert_eq!([&recipe("services:", "  entrypoint:"), &recipe("docker run -d", "--entrypoint")], [&words; 2]);

    let scene = Scene::new();
    let token = scene.github.registration_token();
    let script = format!(
        "#!/bin/bash\n./config.sh --unattended --url {} --token {token} --name r$$\n\
         trap './config.sh remove --token {token}; exit' TERM\n\"$@\"\n",
        rig::GitHub::REPO_URL
    );
    let script = put(&scene, "entrypoint.sh", script).display().to_string();
    let words = words.iter().map(|word| if word == "/entrypoint.sh" { &script } else { word });
    comes_and_goes(&scene, scene.runner(words).cwd(scene.home.path()));
    assert_eq!(scene.github.verdict().runners.len(), 1);
}

#[test]
fn root_is_refused_unless_allowed() {
    let scene = Scene::new();
    let as_root = |words: &[&str]| scene.runner([&["unshare", "--map-root-user"], words].concat());
    if scene.pod.start(scene.runner(["sh", "-c", "unshare --map-root-user true"])).wait().code != 0 {
        return rig::say_skipped("no user namespace to be root in");
    }
    let spec = as_root(&[SUPERVISOR]).env(JIT, scene.github.jit_config(NAME));
    let runner = scene.pod.start(spec.clone().without_env("RUNNER_ALLOW_RUNASROOT"));
    exits(&runner, 2);
    assert_says(&runner.log(), &["must not run as root", "RUNNER_ALLOW_RUNASROOT"]);
    runs_step(&scene, spec, "[ $(id -u) = 0 ]");
}

#[test]
fn a_failed_ca_update_only_warns() {
    let scene = Scene::new();
    fake_sudo(&scene);
    put(&scene, "bin/update-ca-certificates", "#!/bin/sh\necho read-only store\nexit 1\n");
    let log = comes_and_goes(&scene, scene.token().env("RUNNER_UPDATE_CA_CERTS", "1"));
    assert_says(&log, &["cannot update the certificate store: read-only store"]);
}

fn in_a_mesh(scene: &Scene, spec: Spec) -> Spec {
    scene.github.inject("POST", "/mesh/quit", Fault::status(200));
    let base = scene.github.direct_url();
    spec.env("RUNNER_READY_URL", format!("{base}/mesh/ready")).env("RUNNER_QUIT_URL", format!("{base}/mesh/quit"))
}

#[test]
fn a_mesh_proxy_is_awaited_first_and_told_to_quit_last() {
    let scene = Scene::new();
    let starting = scene.github.inject("GET", "/mesh/ready", Fault::status(503));
    scene.github.inject("GET", "/mesh/ready", Fault::status(200));
    let runner = scene.pod.start(in_a_mesh(&scene, by_pat(&scene)));
    starting.wait_for_hits(3);
    assert!(scene.github.verdict().calls.iter().all(|call| call.path == "/mesh/ready"));
    starting.clear();
    scene.github.wait_until_listening();
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
    assert_eq!(scene.github.verdict().calls.last().unwrap().path, "/mesh/quit");
}

#[test]
fn a_mesh_proxy_is_told_to_quit_after_a_failed_start_too() {
    for (name, value, code, cause) in [("RUNNER_READY_TIMEOUT", "1", 1, "was not ready"), (TIMEOUT, "soon", 2, TIMEOUT)]
    {
        let scene = Scene::new();
        assert_says(&never_registers(&scene, in_a_mesh(&scene, by_pat(&scene)).env(name, value), code), &[cause]);
        assert_eq!(scene.github.verdict().calls_to("POST", "/mesh/quit").len(), 1);
    }
}

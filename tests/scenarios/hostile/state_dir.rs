//! The state dir survives a job that deletes it.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rig::{Job, Outcome};

use crate::scene::*;

#[test]
fn probes_and_prestop_work_after_a_job_has_emptied_tmp() {
    for mode in BOTH_MODES {
        let scene = Scene::new();
        let tmp = scene.pod.path("home/tmp");
        std::fs::create_dir(&tmp).unwrap();
        std::os::unix::fs::chown(&tmp, std::fs::metadata(scene.home.path()).ok().map(|home| home.uid()), None).unwrap();
        let spec = mode(&scene).env("RUNNER_STATE_DIR", tmp.join("state")).pre_stop([SUPERVISOR, "prestop"]);
        let wipe = format!("rm -rf {}/*; runner-supervisor status --ready", tmp.display());
        // Each wipe first waits for the expected status, since `rm -r` fails if a status is written into the directory
        // that it has just emptied.
        let wipe_once =
            |shown| format!("until grep -qE '{shown}' $RUNNER_STATE_DIR/status.json; do sleep 0.05; done; {wipe}");
        let [first, second] = ["\"run_id\": ?\"1\"", "draining"].map(wipe_once);
        let (runner, step) = scene.busy_with(spec, |wait| Job::new(JOB).run(&first).run(wait).run(&second));
        assert_eq!(runner.exec([SUPERVISOR, "status"]).code, 0);
        scene.pod.evict();
        runner.wait_for_log("stop requested by prestop; draining");
        step.open();
        // The second probe fails, since a pod that is draining is not ready.
        assert_eq!(scene.ends_with(&runner, Outcome::Failed).hook, Some(0));
        assert!(scene.github.verdict().job(JOB).printed("phase:     draining"));
    }
}

#[test]
fn no_way_of_losing_the_hold_releases_a_sidecar_under_a_job() {
    for harm in ["rm hold", "rm hold; touch hold", "rm hold; mkdir hold", "rm -rf ./*"] {
        let scene = Scene::new();
        let wrapped = scene.sidecar();
        let hooked = scene.pod.start(
            scene.container("hooked", ["rig", "init", "sleep", "600"]).pre_stop([SUPERVISOR, "sidecar-prestop"]),
        );
        let (runner, step) = scene.busy_with(scene.token(), |wait| {
            Job::new(JOB).run(format!("cd \"$RUNNER_STATE_DIR\"; {harm}")).run(wait).run(scene.docker_step())
        });
        scene.drain(&runner);
        wrapped.wait_for_log("holding that back");
        runner.wait_for_log(if harm.contains("mkdir") { "will not wait for this runner" } else { "they are back" });
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
        exits(&wrapped, 0);
        assert!(Some(hooked.wait().exited_at) > scene.github.verdict().job(JOB).reported_at, "{harm}");
    }
}

/// The supervisor restores a missing status 0.2 s after noticing it, and a change to any watched file delays the next
/// events by 50 ms. The pauses spread the second deletion around the moment of that repair.
#[test]
fn a_state_dir_that_is_deleted_while_its_status_is_being_put_back_comes_back() {
    let scene = Scene::new();
    let (runner, state) = (scene.idle(scene.jit()), scene.pod.path("state"));
    let perf_dir = std::fs::File::open(scene.home.join("_diag/perf")).unwrap();
    for pause in (155..200).step_by(10).map(Duration::from_millis) {
        runner.wait_for_processes("the state dir", |_| {
            ["hold", "status.json"].iter().all(|file| state.join(file).exists())
        });
        // The previous repair's own file events cause one more check, which must be over first.
        std::thread::sleep(Duration::from_millis(300));
        std::fs::remove_file(state.join("status.json")).unwrap();
        std::thread::sleep(pause);
        perf_dir.set_permissions(perf_dir.metadata().unwrap().permissions()).unwrap();
        std::thread::sleep(Duration::from_millis(5));
        // The deletion fails if the status is restored just then.
        let _ = std::fs::remove_dir_all(&state);
    }
    runner.wait_for_processes("the probe", |_| runner.exec([SUPERVISOR, "status", "--ready"]).code == 0);
}

//! The supervisor tells the runner's own processes from whatever else runs in the pod.

use rig::{Job, Outcome, RunnerHome};

use crate::scene::*;

#[test]
fn a_runner_that_a_job_runs_has_no_effect() {
    for (mode, launch) in BOTH_MODES.into_iter().zip(["./run.sh &", "(setsid ./run.sh &)"]) {
        let scene = Scene::new();
        let inner = RunnerHome::at(scene.pod.path("home/inner"));
        let script =
            format!("cd {}; export {JIT}={}; {launch}", inner.path().display(), scene.github.jit_config("inner"));
        let (runner, step) =
            scene.busy_with(mode(&scene), |wait| Job::new(JOB).on_runner(NAME).run(format!("{script}\n{wait}")));
        scene.github.queue(Job::new("nested").on_runner("inner").run("true"));
        scene.github.wait_for("the nested job", |verdict| verdict.outcome("nested") == Outcome::Succeeded);
        scene.drain(&runner);
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
        let log = runner.log();
        assert_eq!(
            [" started", "ended after", "is waiting for a job"].map(|line| log.matches(line).count()),
            [1; 3],
            "{log}"
        );
        assert_says(&log, &["draining: job \"build\"", "job \"build\"", ": succeeded"]);
    }
}

#[test]
fn a_worker_of_another_name_is_drained_and_never_taken_for_no_job() {
    let start = r#"exec -a Runner.Worker "${0%/*}/Other" "$@""#;
    for wrapper in [start.into(), format!("({start}); exit")] {
        let scene = Scene::new();
        std::fs::rename(scene.home.join("bin/Runner.Worker"), scene.home.join("bin/Other")).unwrap();
        scene.home.write("bin/Runner.Worker", &format!("#!/bin/bash\n{wrapper}\n"));
        let (runner, step) = scene.busy(scene.jit());
        runner.wait_for_processes("the job's identity", |_| scene.status()["job"]["run_id"] == "1");
        scene.drain(&runner);
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
        assert_says(&runner.log(), &["job \"build\" (org/repo", ": succeeded"]);
    }
}

#[test]
fn a_wrapped_listener_that_cannot_be_found_is_warned_of_once() {
    let scene = Scene::new();
    std::fs::rename(scene.home.join("bin/Runner.Listener"), scene.home.join("bin/Other")).unwrap();
    scene.home.write("run.sh", "#!/bin/bash\nexec -a Runner.Listener \"${0%/*}/bin/Other\" run\n");
    let runner = scene.pod.start(scene.wrapped_run_sh());
    let warning = "a stop will not wait for its job";
    runner.wait_for_log(warning);
    scene.github.queue(Job::new(JOB).run("true"));
    exits(&runner, 0);
    assert_eq!(runner.log().matches(warning).count(), 1, "{}", runner.log());
}

#[test]
fn a_second_job_stays_queued_behind_one_with_many_processes_and_logs() {
    let scene = Scene::new();
    let crowd = "for n in $(seq 500); do (sleep 600 >/dev/null 2>&1 &); done; cd \"$RUNNER_HOME/_diag\"; seq -f Worker_%g.log 5000 | xargs touch";
    let (runner, step) = scene.busy_with(scene.token(), |wait| Job::new(JOB).run(crowd).run(wait));
    scene.queue_next_job();
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(scene.github.verdict().outcome("next"), Outcome::Queued);
}

//! Registering and removing a runner, and what it does when GitHub refuses it.

use std::fs;

use rig::{DeletedAnswer, Fault, Flow, GitHub, Job, Outcome, Signal, skip_on_real_runner};

use crate::bench::*;

#[test]
fn registration_and_removal_work_in_both_flows() {
    for flow in [Flow::Pipelines, Flow::Admin] {
        let bench = Bench::new();
        bench.github.set(|knobs| {
            knobs.flow = flow;
            knobs.runner_groups.push("Big".into());
        });
        bench.github.add_offline_runner("r1");
        assert_in_order(&bench.register("").stderr, &["A runner exists with the same name r1."]);
        assert_eq!(bench.register("--replace --labels gpu --runnergroup Big").code, 0);
        let verdict = bench.github.verdict();
        assert!(verdict.runner("r1").labels.contains(&"gpu".into()));
        assert_eq!(verdict.runner("r1").group_id, 2);
        let settings = fs::read_to_string(bench.home.join(".runner")).unwrap();
        assert_in_order(&settings, &["\u{feff}{\n", "  \"agentId\": 1,\n  \"agentName\": \"r1\",\n"]);
        assert_eq!(settings.contains("useRunnerAdminFlow"), flow == Flow::Admin);
        assert_in_order(&bench.register("--replace").stderr, &["already configured"]);

        assert_eq!(bench.config("remove --token UNKNOWN").code, 1);
        let removal = bench.config(&format!("remove --pat {}", GitHub::PAT));
        assert_in_order(&removal.stdout, &["√ Runner removed successfully\n√ Removed .credentials"]);
        assert!(bench.github.verdict().left_registered().is_empty());
        assert!(bench.home.registration_files().is_empty());
        let again = bench.remove();
        assert!(again.code == 0 && again.stdout.contains("config files are missing"));
    }
}

#[test]
fn a_deleted_runner_cannot_start_and_only_one_flow_forgives_its_removal() {
    for (flow, code, words) in [
        (Flow::Pipelines, 0, "Does not exist. Skipping Removing runner from the server"),
        (Flow::Admin, 1, "does not indicate success: 404 (Not Found)."),
    ] {
        let bench = Bench::new();
        bench.github.set(|knobs| knobs.flow = flow);
        bench.register("");
        bench.github.delete_runner("r1");
        assert_eq!(listener_exit(&bench.pod.start(bench.listener())), 1);
        let removal = bench.remove();
        assert_eq!(removal.code, code);
        assert_in_order(&(removal.stdout + &removal.stderr), &[words]);
    }
}

#[test]
fn a_busy_runner_cannot_be_removed_and_goes_on_to_the_next_job() {
    let bench = Bench::new();
    bench.register("");
    let (runner, step) = bench.busy(bench.listener());
    bench.github.queue(Job::new("next").run("false"));
    let refusal = ["Failed: Removing runner from the server", "is still running a job"];
    assert_in_order(&bench.remove().stderr, &refusal);
    step.open();
    runner.wait_for_log("Job next completed with result: Failed");
    runner.process("Runner.Listener").signal(Signal::SIGINT);
    assert_eq!(listener_exit(&runner), 0);
    assert_eq!(bench.github.verdict().outcome("build"), Outcome::Succeeded);
    assert_eq!(bench.github.verdict().left_registered(), ["r1"]);
}

#[test]
fn a_version_that_is_too_old_exits_7_only_if_asked() {
    for (opt_in, code) in [("1", 7), ("", 1)] {
        let bench = Bench::new();
        let variable = "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE";
        let runner = bench.pod.start(bench.jit_listener().env(variable, opt_in));
        bench.github.wait_until_listening();
        bench.github.inject("GET", "/broker/message", Fault::version_too_old());
        assert_eq!(listener_exit(&runner), code);
    }
}

#[test]
fn a_runner_deleted_while_listening_exits_0_or_2() {
    for (answer, code, files) in [(DeletedAnswer::NotFound, 0, 0), (DeletedAnswer::Silent, 2, 3)] {
        let bench = Bench::new();
        bench.github.set(|knobs| knobs.deleted_answer = answer);
        bench.github.inject("DELETE", "/broker/session", Fault::status(404));
        bench.register("");
        let runner = bench.pod.start(bench.listener());
        bench.github.wait_until_listening();
        bench.github.delete_runner("r1");
        if answer == DeletedAnswer::Silent {
            runner.process("Runner.Listener").signal(Signal::SIGINT);
        }
        assert_eq!(listener_exit(&runner), code);
        assert_eq!(bench.home.registration_files().len(), files);
    }
}

#[test]
fn a_session_conflict_exits_5() {
    if skip_on_real_runner("it retries for four minutes") {
        return;
    }
    let bench = Bench::new();
    bench.home.hurry_retries();
    bench.github.inject("POST", "/broker/session", Fault::status(409));
    assert_eq!(listener_exit(&bench.pod.start(bench.jit_listener())), 5);
}

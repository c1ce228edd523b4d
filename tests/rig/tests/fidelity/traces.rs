//! What can be observed of a runner: its logs, its files and its steps' environment.

use std::fs;

use rig::{Job, Outcome, Queue, Step};

use crate::bench::*;

#[test]
fn a_jit_runner_runs_one_job_and_leaves_its_traces() {
    let bench = Bench::on(Queue::Broker);
    bench.home.write(".env", "OVERRIDDEN=by the file\n");
    bench.home.write("hook.sh", "echo hooked");
    let runner = bench.pod.start(
        (bench.jit_listener().env("OVERRIDDEN", "no"))
            .env("RUNNER_PERFLOG", bench.pod.path("perf"))
            .env("ACTIONS_RUNNER_HOOK_JOB_STARTED", bench.home.join("hook.sh")),
    );
    let job = Job::new("build")
        .run(format!("echo \"$OVERRIDDEN, ${{{JIT}:-withheld}}, $GITHUB_REPOSITORY\""))
        .run("sleep 500 &>/dev/null & RUNNER_TRACKING_ID= tail -f /dev/null &>/dev/null &")
        .step(Step::new("forgiven", "false").continue_on_error());
    bench.github.queue(job);

    assert_eq!(listener_exit(&runner), 0);
    let verdict = bench.github.verdict();
    let job = verdict.job("build");
    assert_eq!(job.outcome, Outcome::Succeeded);
    assert_eq!(job.step("Set up runner"), Some("succeeded"));
    assert!(job.printed("by the file, withheld, org/repo"), "{}", job.log);
    assert!(verdict.left_registered().is_empty() && verdict.rest_calls().is_empty());
    assert!(bench.home.registration_files().is_empty());
    assert_eq!(bench.home.launches(), 1);
    runner.process("tail");
    assert!(!runner.processes().iter().any(|p| p.arguments() == ["sleep", "500"]));
    let stdout = [
        "\n√ Connected to GitHub\n\nCurrent runner version: '",
        "Z: Listening for Jobs\n",
        "Z: Running job: build\n",
        "Z: Job build completed with result: Succeeded\n√ Removed .credentials\n√ Removed .runner\n",
    ];
    assert_in_order(&runner.log(), &stdout);
    let perf = fs::read_to_string(bench.pod.path("perf/Runner.perf")).unwrap();
    let counters = ["SessionCreated:", "MessageReceived_RunnerJobRequest:", "StartingWorkerProcess:"];
    assert_in_order(&perf, &counters);
    let busy = "Z INFO BrokerMessageListener] Received job status event. JobState: Busy\n";
    assert_in_order(&bench.home.diag("Runner"), &[busy, "JobState: Online\n"]);
    let worker = [
        "Z INFO Worker] Job message:\n {\n",
        "\"jobDisplayName\": \"build\"",
        "Z INFO StepsRunner] Processing step: DisplayName='step1'\n",
        "Starting the step.\n",
        "Step result:",
    ];
    assert_in_order(&bench.home.diag("Worker"), &worker);
}

#[test]
fn each_process_holds_its_log_open() {
    let bench = Bench::new();
    let (runner, _step) = bench.busy(bench.jit_listener());
    for (process, log) in [("Runner.Listener", "/_diag/Runner_"), ("Runner.Worker", "/_diag/Worker_")] {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", runner.process(process).pid)).unwrap();
        let files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.ok()?.path()).ok());
        let logs = files.filter(|file| file.to_string_lossy().contains(log));
        assert_eq!(logs.count(), 1, "{process}");
    }
}

#[test]
fn github_action_names_the_workflows_step_even_in_a_composite_action_and_a_hook_has_the_last_ones() {
    let bench = Bench::new();
    let say = |who: &str| format!("echo {who} is in $(printenv GITHUB_ACTION || echo none)");
    bench.home.write("started.sh", &say("started"));
    bench.home.write("completed.sh", &say("completed"));
    let _runner = bench.pod.start(
        (bench.jit_listener().env("ACTIONS_RUNNER_HOOK_JOB_STARTED", bench.home.join("started.sh")))
            .env("ACTIONS_RUNNER_HOOK_JOB_COMPLETED", bench.home.join("completed.sh")),
    );
    let action = format!("runs: {{using: composite, steps: [{{shell: bash, run: {}}}]}}", say("embedded"));
    let job = Job::new("build")
        .run(format!("mkdir action; echo '{action}' >action/action.yml; {}", say("first")))
        .step(Step::uses("composite", "./action"))
        .step(Step::new("beside", format!("until [ -e go ]; do sleep 0.05; done; {}", say("beside"))).background())
        .run("touch go")
        .step(Step::new("skipped", "true").when("failure()"));
    bench.github.queue(job);
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Succeeded);
    let verdict = bench.github.verdict();
    let job = verdict.job("build");
    for (who, action) in [
        ("started", "none"),
        ("first", "__run_1"),
        ("embedded", "__run_2"),
        ("beside", "__run_3"),
        ("completed", "__run_5"),
    ] {
        assert!(job.printed(&format!("{who} is in {action}")), "{who}:\n{}", job.log);
    }
}

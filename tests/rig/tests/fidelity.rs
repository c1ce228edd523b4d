//! What the runner does with no supervisor. These pass on the stand-in and, with `RIG_RUNNER_DIR`,
//! on the real runner; where the two differ, the stand-in is wrong.

use std::fs;
use std::time::{Duration, Instant};

use rig::hazards::Lease;
use rig::{
    Container, DeletedAnswer, ExecResult, Fault, Flow, GitHub, Job, Latch, Outcome, Pod, Queue, RunnerHome, Signal,
    Spec, Step, skip_on_real_runner,
};

const JIT: &str = "ACTIONS_RUNNER_INPUT_JITCONFIG";

/// A mock, a pod and a home, with the commands that the tests share.
struct Bench {
    pod: Pod,
    github: GitHub,
    home: RunnerHome,
}

impl Bench {
    /// In the flow that `RIG_QUEUE` selects.
    fn new() -> Self {
        Self::with(GitHub::start())
    }

    fn on(queue: Queue) -> Self {
        let github = GitHub::start();
        github.set(|knobs| knobs.queue = queue);
        Self::with(github)
    }

    fn with(github: GitHub) -> Self {
        let pod = Pod::new(&github);
        let home = RunnerHome::new(&pod);
        Self { pod, github, home }
    }

    fn spec(&self, script: &str) -> Spec {
        Spec::shell("runner", script).cwd(self.home.path())
    }

    fn config(&self, arguments: &str) -> ExecResult {
        let container = self.pod.start(self.spec(&format!("./config.sh {arguments}")));
        ExecResult {
            code: container.wait().code,
            stdout: String::from_utf8(container.stdout()).unwrap(),
            stderr: String::from_utf8(container.stderr()).unwrap(),
        }
    }

    fn register(&self, options: &str) -> ExecResult {
        let (url, token) = (GitHub::REPO_URL, self.github.registration_token());
        self.config(&format!("--unattended --url {url} --token {token} --name r1 {options}"))
    }

    fn remove(&self) -> ExecResult {
        self.config(&format!("remove --token {}", self.github.registration_token()))
    }

    /// The container outlives the Listener, and prints its exit code.
    fn listener(&self) -> Spec {
        self.spec("bin/Runner.Listener run; echo \"listener exited $?.\"; exec sleep 600")
    }

    fn jit_listener(&self) -> Spec {
        self.listener().env(JIT, self.github.jit_config("r1"))
    }

    /// Returns once the job is in its first step, which dies of SIGINT.
    fn busy(&self, spec: Spec) -> (Container, Latch) {
        let runner = self.pod.start(spec);
        let step = self.github.latch("step");
        let job = Job::new("build").run(format!("exec {}", step.command()));
        self.github.queue(job.step(Step::new("last", "true").when("always()")));
        step.wait_until_held();
        (runner, step)
    }
}

#[track_caller]
fn listener_exit(runner: &Container) -> i32 {
    runner.wait_for_log("listener exited ");
    let log = runner.log();
    let (_, rest) = log.split_once("listener exited ").unwrap();
    rest.split('.').next().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, rest)) => rest,
        None => panic!("{part:?} is missing or out of order in:\n{text}"),
    });
}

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

#[test]
fn on_ghes_a_job_whose_message_has_arrived_is_dispatched_despite_sigint() {
    let bench = Bench::on(Queue::Ghes);
    let (dir, mut lease) = (bench.pod.path("perf"), None);
    let runner = bench.pod.start(bench.jit_listener().env("RUNNER_PERFLOG", &dir));
    bench.github.wait_until_listening();
    runner.wait_for_processes("the lease", |_| {
        lease = Lease::take(&dir.join("Runner.perf"));
        lease.is_some()
    });
    let deletion = bench.github.hold_request("DELETE", "/messages/");
    bench.github.queue(Job::new("build").run("exec sleep 600"));
    runner.wait_for_processes("the Listener to wait", |_| lease.as_ref().unwrap().has_a_waiting_writer());
    runner.process("Runner.Listener").signal(Signal::SIGINT);
    runner.wait_for_processes("the Listener to take it up", |_| bench.home.diag("Runner").contains("will be shutdown"));
    drop(lease);
    runner.process("Runner.Worker");
    deletion.open();
    assert_eq!(listener_exit(&runner), 0);
    assert!(matches!(bench.github.verdict().outcome("build"), Outcome::Failed | Outcome::Cancelled));
}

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
fn sigint_fails_the_job_slowly_and_skips_always_steps() {
    let bench = Bench::new();
    let runner = bench.pod.start(bench.jit_listener());
    let step = bench.github.latch("step");
    let job = Job::new("build").run(step.command());
    bench.github.queue(job.step(Step::new("last", "true").when("always()")));
    step.wait_until_held();
    let signalled = Instant::now();
    runner.process("Runner.Listener").signal(Signal::SIGINT);

    assert_eq!(listener_exit(&runner), 0);
    assert!(signalled.elapsed() > Duration::from_secs(12));
    let verdict = bench.github.verdict();
    let job = verdict.job("build");
    assert_eq!(job.outcome, Outcome::Failed);
    assert_eq!((job.step("step1"), job.step("last")), (Some("canceled"), Some("skipped")));
    assert_in_order(&runner.log(), &["Exiting...\n", "completed with result: Canceled"]);
    let noticed = ["Runner will be shutdown for", "Cancel current running step"];
    assert_in_order(&bench.home.diag("Worker"), &noticed);
    assert_eq!(bench.home.registration_files().len(), 3);
}

#[test]
fn a_cancel_from_the_server_runs_always_steps() {
    let bench = Bench::new();
    bench.busy(bench.jit_listener());
    bench.github.wait_for("a busy poll", |verdict| {
        verdict.calls.iter().any(|call| call.query.get("status").is_some_and(|s| s == "Busy"))
    });
    bench.github.cancel("build");
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Cancelled);
    assert_eq!(bench.github.verdict().job("build").step("last"), Some("succeeded"));
}

#[test]
fn a_signalled_worker_fails_the_job() {
    for (signal, step) in [(Signal::SIGTERM, Some("canceled")), (Signal::SIGKILL, None)] {
        let bench = Bench::new();
        let (runner, _step) = bench.busy(bench.jit_listener());
        runner.process("Runner.Worker").signal(signal);
        assert_eq!(listener_exit(&runner), 0);
        let verdict = bench.github.verdict();
        assert_eq!(verdict.outcome("build"), Outcome::Failed);
        assert_eq!(verdict.job("build").step("step1"), step);
    }
}

#[test]
fn a_listener_that_is_shutting_down_does_not_report_for_a_killed_worker() {
    let bench = Bench::new();
    let (runner, _step) = bench.busy(bench.jit_listener());
    let worker = runner.process("Runner.Worker");
    worker.signal(Signal::SIGSTOP);
    runner.process("Runner.Listener").signal(Signal::SIGINT);
    runner.wait_for_processes("the cancellation", |_| {
        bench.home.diag("Runner").contains("Send job cancellation message")
    });
    worker.signal(Signal::SIGKILL);
    assert_eq!(listener_exit(&runner), 0);
    assert_eq!(bench.github.verdict().outcome("build"), Outcome::Stranded);
}

#[test]
fn a_worker_outlives_its_listener() {
    let bench = Bench::new();
    let (runner, step) = bench.busy(bench.jit_listener());
    runner.process("Runner.Listener").signal(Signal::SIGKILL);
    assert_eq!(listener_exit(&runner), 137);
    step.open();
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Succeeded);
}

#[test]
fn sigterm_after_sigint_ends_the_listener_before_the_report() {
    let bench = Bench::new();
    let report = bench.github.hold_request("POST", "/completejob");
    let (runner, _step) = bench.busy(bench.jit_listener());
    let listener = runner.process("Runner.Listener");
    listener.signal(Signal::SIGINT);
    report.wait_until_held();
    listener.signal(Signal::SIGTERM);
    assert_eq!(listener_exit(&runner), 143);
    runner.process("Runner.Worker");
    assert!(bench.github.verdict().runner("r1").is_online());
}

#[test]
fn a_signal_before_the_worker_strands_an_acquired_job_and_frees_any_other() {
    for (call, outcome) in [("/acknowledge", Outcome::Queued), ("/renewjob", Outcome::Stranded)] {
        let bench = Bench::on(Queue::Broker);
        let gate = bench.github.hold_request("POST", call);
        let runner = bench.pod.start(bench.jit_listener());
        bench.github.queue(Job::new("build").run("true"));
        gate.wait_until_held();
        runner.process("Runner.Listener").signal(Signal::SIGINT);
        assert_eq!(listener_exit(&runner), 0);
        let verdict = bench.github.verdict();
        assert_eq!(verdict.outcome("build"), outcome);
        assert_eq!(verdict.job("build").runner_id.is_none(), outcome == Outcome::Queued);
        assert!(!runner.log().contains("completed with result"));
    }
}

#[test]
fn a_refused_job_is_skipped_in_silence() {
    let bench = Bench::on(Queue::Broker);
    bench.github.inject("POST", "/acquirejob", Fault::job_refused(409));
    bench.github.queue(Job::new("build").run("true"));
    let runner = bench.pod.start(bench.jit_listener());
    let polls_again = |verdict: &rig::Verdict| verdict.calls_to("GET", "/message").len() > 1;
    bench.github.wait_for("a second poll", polls_again);
    assert!(bench.home.diag("Runner").contains("Z INFO Runner] Skipping message Job."));
    assert!(!runner.log().contains("Running job"));
}

#[test]
fn an_inherited_ignored_sigint_stays_ignored() {
    let bench = Bench::new();
    let (runner, step) = bench.busy(bench.jit_listener().ignoring([Signal::SIGINT]));
    runner.process("Runner.Listener").signal(Signal::SIGINT);
    step.open();
    assert_eq!(listener_exit(&runner), 0);
    assert!(!runner.log().contains("Exiting..."));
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
fn run_sh_with_its_trap_fails_the_job_on_eviction() {
    let bench = Bench::new();
    let spec = bench.spec("exec ./run.sh").env("RUNNER_MANUALLY_TRAP_SIG", "1");
    let (runner, _step) = bench.busy(spec.env(JIT, bench.github.jit_config("r1")));
    bench.pod.evict();
    assert_eq!(runner.wait().code, 143);
    assert_eq!(bench.github.verdict().outcome("build"), Outcome::Failed);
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

#[test]
fn an_update_waits_for_the_job_and_exits_3_or_for_an_ephemeral_runner_4() {
    for (options, code) in [("", 3), ("--ephemeral", 4)] {
        let bench = Bench::new();
        assert_eq!(bench.register(options).code, 0);
        let (runner, step) = bench.busy(bench.listener());
        bench.github.order_update(bench.home.package("true"));
        runner.wait_for_log("Waiting for current job finish running.");
        step.open();
        assert_eq!(listener_exit(&runner), code);
        assert_eq!(bench.github.verdict().outcome("build"), Outcome::Succeeded);
        assert!(bench.home.join(".runner").exists());
    }
}

#[test]
fn run_sh_relaunches_after_a_self_update_and_hides_a_crash() {
    let bench = Bench::new();
    bench.github.order_update(bench.home.package("true"));
    let runner = bench.pod.start(bench.spec("./run.sh").env(JIT, bench.github.jit_config("r1")));
    runner.wait_for_log_times("Listening for Jobs", 2);
    runner.process("Runner.Listener").signal(Signal::SIGKILL);
    assert_eq!(runner.wait().code, 0);
    assert_in_order(&runner.log(), &["Update finished successfully.", "unknown error code: 137"]);
    assert!(bench.home.join("bin").is_symlink());
}

#[test]
fn a_steps_errors_become_annotations_up_to_ten_and_not_while_commands_are_stopped() {
    let bench = Bench::new();
    let _runner = bench.pod.start(bench.jit_listener());
    let job = Job::new("build")
        .run("echo '::error title=A title::first' >&2; echo summed up >>\"$GITHUB_STEP_SUMMARY\"")
        .run("echo ::stop-commands::a-token; echo ::error::unheard; echo ::a-token::")
        .run("seq -f '::error::%g' 11");
    bench.github.queue(job);
    bench.github.wait_for_result("build");
    let verdict = bench.github.verdict();
    let errors = verdict.job("build").annotations.iter().filter(|annotation| annotation.is_error);
    assert_eq!(errors.map(|error| error.message.as_str()).collect::<Vec<_>>().join(" "), "first 1 2 3 4 5 6 7 8 9 10");
    assert_eq!(verdict.job("build").summary, "summed up\n");
}

#[test]
fn a_killed_workers_stderr_becomes_the_only_annotation() {
    let bench = Bench::new();
    let _runner = bench.pod.start(bench.jit_listener());
    let last_words = "echo last words >/proc/$PPID/fd/2; kill -KILL $PPID";
    bench.github.queue(Job::new("build").run("echo ::error::lost").run(last_words));
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Failed);
    let verdict = bench.github.verdict();
    assert_eq!(
        verdict.job("build").annotations,
        [rig::github::Annotation { is_error: true, message: "last words".into() }]
    );
    assert_eq!(verdict.job("build").steps, []);
}

#[test]
fn a_job_is_not_acquired_while_the_perf_file_is_leased_nor_after_a_sigint_meanwhile() {
    for (interrupted, outcome) in [(false, Outcome::Succeeded), (true, Outcome::Queued)] {
        let bench = Bench::on(Queue::Broker);
        let (dir, mut lease) = (bench.pod.path("perf"), None);
        let runner = bench.pod.start(bench.jit_listener().env("RUNNER_PERFLOG", &dir));
        bench.github.wait_until_listening();
        runner.wait_for_processes("the lease", |_| {
            lease = Lease::take(&dir.join("Runner.perf"));
            lease.is_some()
        });
        bench.github.queue(Job::new("build").run("true"));
        runner.wait_for_processes("the Listener to wait", |_| lease.as_ref().unwrap().has_a_waiting_writer());
        assert_eq!(bench.github.verdict().outcome("build"), Outcome::Queued);
        if interrupted {
            runner.process("Runner.Listener").signal(Signal::SIGINT);
            runner.wait_for_processes("the Listener to take it up", |_| {
                bench.home.diag("Runner").contains("will be shutdown")
            });
        }
        drop(lease);
        assert_eq!((listener_exit(&runner), bench.github.verdict().outcome("build")), (0, outcome));
    }
}

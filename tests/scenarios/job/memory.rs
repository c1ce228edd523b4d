//! Jobs that outgrow a real memory limit, so that the kernel kills. `tests/vm/run` plays these under cgroup v2.

use rig::hazards::{FORTY_SMALL_PROCESSES, MEMORY_LIMIT, ONE_BIG_PROCESS};
use rig::pod::cgroup;
use rig::{Container, Job, Outcome, Spec, Step, skip_without_cgroup_v2, skip_without_memory_limits};

use crate::fixtures::{contents, put};
use crate::scene::*;

pub const STEP_ADJ: &str = "PIPELINE_JOB_OOMSCOREADJ";
/// What a kubelet gives a container that requests two fifths of its node's memory.
const BURSTABLE: i32 = 600;

pub fn burstable(spec: Spec) -> Spec {
    // Under emulation .NET's remapping of compiled code is very slow, and the real Worker can still take longer to start
    // than the 30 s that its Listener allows.
    let spec = spec.env("DOTNET_EnableWriteXorExecute", "0").env("GITHUB_ACTIONS_RUNNER_CHANNEL_TIMEOUT", "300");
    spec.memory_limit(MEMORY_LIMIT).oom_score_adj(BURSTABLE)
}

/// Runs the check in each mode, unless no memory limit can be set.
fn in_both_modes(check: impl Fn(&Scene, Spec)) {
    if skip_without_memory_limits() {
        return;
    }
    for mode in BOTH_MODES {
        let scene = Scene::new();
        put(&scene, "termination-log", "");
        check(&scene, burstable(mode(&scene)));
    }
}

#[track_caller]
fn run(scene: &Scene, spec: Spec, job: Job, outcome: Outcome) -> Container {
    scene.github.queue(job);
    let runner = scene.pod.start(spec);
    runner.wait();
    assert_eq!(scene.github.verdict().outcome(JOB), outcome);
    runner
}

fn kills(scene: &Scene) -> u64 {
    scene.pod.cgroup_of("runner").oom_kills()
}

#[track_caller]
pub fn assert_out_of_memory(scene: &Scene) {
    assert!(kills(scene) > 0);
    assert_says(&scene.stop_annotation(), &["Out of memory: ", "256 MiB"]);
    assert!(!scene.stop_annotation().contains("run again"));
    assert_eq!(scene.closed_job()["cause"], "out_of_memory");
}

#[track_caller]
fn assert_not_blamed_on_memory(scene: &Scene) {
    assert_eq!(scene.github.verdict().job(JOB).stop_annotations(), [""; 0]);
    assert!(scene.closed_job()["cause"].is_null());
}

/// Returns a job whose second step shows that the Worker has outlived the first.
fn with_a_later_step(script: &str) -> Job {
    Job::new(JOB).run(script).step(Step::new("later", "echo the Worker lives").when("always()"))
}

#[track_caller]
fn assert_worker_lived(scene: &Scene) {
    assert!(scene.github.verdict().job(JOB).printed("the Worker lives"));
}

#[test]
fn one_big_process_dies_alone() {
    in_both_modes(|scene, spec| {
        let runner = run(scene, spec, with_a_later_step(ONE_BIG_PROCESS), Outcome::Failed);
        assert_worker_lived(scene);
        assert_out_of_memory(scene);
        assert_says(&runner.log(), &["memory ran out", "limit 256 MiB"]);
    });
}

/// The step waits for its rank, since under a limit this small it could use up the memory within the moment that takes.
fn forty_once_ranked() -> String {
    format!("{}\n{FORTY_SMALL_PROCESSES}", await_rank(1000))
}

fn await_rank(adj: i32) -> String {
    format!("until [ $(</proc/$BASHPID/oom_score_adj) = {adj} ]; do sleep 0.01; done")
}

#[test]
fn of_forty_small_processes_one_dies_and_the_runner_does_not() {
    in_both_modes(|scene, spec| {
        run(scene, spec, with_a_later_step(&forty_once_ranked()), Outcome::Failed);
        assert_worker_lived(scene);
        assert_out_of_memory(scene);
    });
}

#[test]
fn control_under_run_sh_forty_small_processes_have_the_runner_killed() {
    if skip_without_memory_limits() {
        return;
    }
    let scene = Scene::new();
    scene.github.queue(with_a_later_step(FORTY_SMALL_PROCESSES));
    let run_sh = scene.runner([scene.home.join("run.sh")]).env(JIT, scene.github.jit_config(NAME));
    let runner = scene.pod.start(burstable(run_sh));
    runner.wait_for_processes("the Worker's death", |all| {
        kills(&scene) > 0 && all.iter().all(|process| process.name != "Runner.Worker" || process.state == 'Z')
    });
    assert!(!scene.github.verdict().job(JOB).printed("the Worker lives"));
}

/// The Worker ranks a step just after its start. The subshell goes back to the rank that it would have if it had been
/// started before that, and the supervisor is kept from seeing the step until then.
#[test]
fn a_process_that_missed_its_steps_rank_is_given_it() {
    in_both_modes(|scene, spec| {
        let missed = scene.github.latch("missed");
        let early = format!("echo {BURSTABLE} >/proc/self/oom_score_adj; {}; {}", missed.command(), await_rank(1000));
        let script = format!("{}\n({early})", await_rank(1000));
        let (runner, first) = scene.busy_with(spec, |wait| Job::new(JOB).run(wait).run(script));
        let supervisor = crate::fixtures::freeze_supervisor(&runner);
        first.open();
        missed.wait_until_held();
        supervisor.signal(rig::Signal::SIGCONT);
        missed.open();
        scene.ends_with(&runner, Outcome::Succeeded);
    });
}

#[test]
fn steps_are_raised_no_further_than_needed_and_a_users_own_rank_is_kept() {
    let print = format!("echo \"${{{STEP_ADJ}-none}}\" >$HOME/rank");
    type Change = fn(Spec) -> Spec;
    let cases: [(Change, &str); 4] = [
        (|spec| spec.memory_limit(16 << 30), "608"),
        (|spec| spec.memory_limit(16 << 30).oom_score_adj(400), "none"),
        (|spec| spec.oom_score_adj(999), "1000"),
        (|spec| spec.env(STEP_ADJ, "700"), "700"),
    ];
    for (change, expected) in cases {
        in_both_modes(|scene, spec| {
            run(scene, change(spec), Job::new(JOB).run(&print), Outcome::Succeeded);
            assert_eq!(contents(scene, "home/rank").trim(), expected);
        });
    }
}

#[test]
fn a_plain_init_in_a_job_ranks_nothing() {
    if skip_without_memory_limits() {
        return;
    }
    let scene = Scene::new();
    let init = scene.container("init", [SUPERVISOR, "--", "printenv", STEP_ADJ]).env("GITHUB_RUN_ID", "1");
    exits(&scene.pod.start(burstable(init)), 1);
}

/// Makes one of the runner's processes the kernel's first choice, and has a step fill a tmpfs until that is killed. The
/// step then stays for as long as it is let.
fn have_killed(scene: &Scene, spec: Spec, victim: &str) {
    let (counts, usage) = match cgroup::is_v2() {
        true => ("memory.events", "memory.current"),
        false => ("memory/memory.oom_control", "memory/memory.usage_in_bytes"),
    };
    // The writes shrink as the limit nears, so that the last one causes only one kill.
    let fill = format!(
        "cd /sys/fs/cgroup
         while [[ $(<{counts}) = *'oom_kill 0'* ]]; do
             head -c $((({MEMORY_LIMIT} - $(<{usage})) / 2 + 262144)) /dev/zero >&3
         done
         exec sleep 3600 3>&-"
    );
    let (runner, step) = scene.busy_with(spec.env(STEP_ADJ, BURSTABLE.to_string()), |wait| {
        with_a_later_step(&format!("exec 3>/run/fill; rm /run/fill; {wait}; {fill}"))
    });
    runner.wait_for_log("holding the output of step");
    std::fs::write(format!("/proc/{}/oom_score_adj", runner.process(victim).pid), "1000").unwrap();
    step.open();
    runner.wait_for_log("ended the step");
    runner.wait();
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Failed);
    assert_out_of_memory(scene);
}

#[test]
fn a_worker_that_is_killed_leaves_the_listener_to_report() {
    in_both_modes(|scene, spec| have_killed(scene, spec, "Runner.Worker"));
}

#[test]
fn a_listener_that_is_killed_leaves_the_worker_to_report() {
    in_both_modes(|scene, spec| have_killed(scene, spec, "Runner.Listener"));
}

/// A pod's limit is the sum of its containers', and its sandbox counts against it too.
#[test]
fn the_pods_limit_is_reached_before_the_containers() {
    in_both_modes(|scene, spec| {
        scene.pod.limit_memory(MEMORY_LIMIT - (1 << 20));
        run(scene, spec, with_a_later_step(ONE_BIG_PROCESS), Outcome::Failed);
        assert_worker_lived(scene);
        assert_out_of_memory(scene);
    });
}

#[test]
fn a_step_that_exits_137_by_itself_is_not_blamed_on_memory() {
    for script in ["exit 137", "kill -KILL $$"] {
        in_both_modes(|scene, spec| {
            run(scene, spec, Job::new(JOB).run(script), Outcome::Failed);
            assert_not_blamed_on_memory(scene);
        });
    }
}

#[test]
fn a_job_that_passes_after_a_kill_is_not_blamed_on_memory() {
    in_both_modes(|scene, spec| {
        run(scene, spec, Job::new(JOB).run(format!("! {ONE_BIG_PROCESS}")), Outcome::Succeeded);
        assert!(kills(scene) > 0);
        assert_not_blamed_on_memory(scene);
    });
}

#[test]
fn a_test_that_fails_after_an_earlier_steps_kill_is_not_blamed_on_memory() {
    in_both_modes(|scene, spec| {
        run(scene, spec, Job::new(JOB).run(format!("! {ONE_BIG_PROCESS}")).run("exit 1"), Outcome::Failed);
        assert!(kills(scene) > 0);
        assert_not_blamed_on_memory(scene);
    });
}

/// This is the kubelet's default under cgroup v2. Nothing in the container is left to report.
#[test]
fn a_group_kill_strands_the_job_and_releases_the_sidecar() {
    if skip_without_cgroup_v2() {
        return;
    }
    in_both_modes(|scene, spec| {
        let sidecar = scene.sidecar();
        let job = Job::new(JOB).run(format!("echo \"${{{STEP_ADJ}-none}}\" >$HOME/rank; {ONE_BIG_PROCESS}"));
        let runner = run(scene, spec.oom_group(), job, Outcome::Stranded);
        exits(&runner, 137);
        assert_eq!(contents(scene, "home/rank").trim(), "none");
        sidecar.wait();
    });
}

//! How the runner updates itself.

use rig::{Outcome, Signal};

use crate::bench::*;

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

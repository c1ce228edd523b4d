//! The duties of PID 1.

use rig::{Job, Outcome, Signal};

use crate::scene::*;

const ORPHANS: &str = "for n in $(seq 300); do (true &); done; (bash -c 'kill -s RTMIN+3 $$' &)";

#[test]
fn orphans_are_reaped_as_pid_1_and_as_a_subreaper() {
    for shared in [false, true] {
        let scene = Scene::new();
        let scene = if shared { Scene { pod: scene.pod.sharing_processes(), ..scene } } else { scene };
        let (runner, step) = scene.busy_with(scene.jit(), |wait| {
            Job::new(JOB).run(format!("{ORPHANS}; (tail -f /dev/null &>/dev/null &); {wait}"))
        });
        assert_eq!(runner.process("tail").parent, runner.pid());
        runner.wait_for_processes("no zombie", |all| all.iter().all(|process| process.state != 'Z'));
        scene.drain(&runner);
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
    }
}

#[test]
fn children_get_clean_signal_state_whatever_we_were_given() {
    let scene = Scene::new();
    scene.home.write("bin/Runner.Listener", "#!/usr/bin/env -S grep -hE ^Sig(Blk|Ign) /proc/self/status -s\n");
    let dirty = scene.jit().blocking([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGALRM]).ignoring([
        Signal::SIGINT,
        Signal::SIGUSR2,
        Signal::SIGTTOU,
    ]);
    let runner = scene.pod.start(dirty.env("RUNNER_PERFLOG", scene.pod.path("perf")));
    runner.wait_for_log("SigIgn");
    runner.signal(Signal::SIGTERM);
    runner.wait();
    assert!(
        String::from_utf8(runner.stdout())
            .unwrap()
            .starts_with("SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n")
    );
}

#[test]
fn signals_that_were_blocked_or_ignored_at_start_still_arrive() {
    let scene = Scene::new();
    let (runner, step) = scene
        .busy(scene.jit().blocking([Signal::SIGCHLD, Signal::SIGTERM]).ignoring([Signal::SIGTERM, Signal::SIGCHLD]));
    for stray in [Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGWINCH] {
        runner.signal(stray);
    }
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn output_is_relayed_byte_for_byte() {
    let scene = Scene::new();
    let mut bytes: Vec<u8> = (0..3_000_000_u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    bytes.extend(std::iter::repeat_n(b'x', 20_000_000));
    std::fs::write(scene.home.join("output"), &bytes).unwrap();
    scene.home.write("bin/Runner.Listener", "#!/bin/sh\ncat output\nprintf end\n");
    let runner = scene.pod.start(scene.jit());
    exits(&runner, 0);
    bytes.extend(b"end");
    assert!(runner.stdout() == bytes);
}

#[test]
fn a_stop_works_when_nobody_reads_the_output() {
    let scene = Scene::new();
    scene
        .home
        .write("bin/Runner.Listener", &format!("#!/bin/sh\nyes &\nexec {}\n", scene.github.latch("up").command()));
    let docker = scene.sidecar();
    let runner = scene.pod.start(scene.jit().stalled_stdout().stalled_stderr());
    runner.process("yes");
    scene.pod.evict();
    exits(&runner, 0);
    exits(&docker, 0);
}

#[test]
fn a_job_is_drained_when_nobody_reads_the_output() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.token().stalled_stdout().stalled_stderr());
    scene.pod.evict();
    scene.status_in(&runner, "draining");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

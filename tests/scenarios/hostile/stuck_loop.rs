//! The supervisor exits in time even if its main loop is stuck.

use rig::hazards::stop_main_thread;
use rig::{Container, skip_without_root};

use crate::scene::*;

fn exits_by_itself(grace: u64, stick_and_stop: fn(&Scene, &Container)) {
    if skip_without_root() {
        return;
    }
    for mode in BOTH_MODES {
        let scene = Scene::with_grace(grace);
        let (runner, _step) = scene.busy(mode(&scene));
        scene.status_in(&runner, "busy");
        // A Listener that cannot report keeps the stop from ending before the loop has been stopped.
        scene.github.inject("POST", "/completejob", rig::Fault::silence());
        stick_and_stop(&scene, &runner);
        assert!(!runner.wait().killed_by_kubelet, "it was still there at SIGKILL");
        assert_says(&runner.log(), &["loop is stuck"]);
    }
}

#[test]
fn a_loop_that_sticks_before_sigterm_still_exits_before_sigkill() {
    exits_by_itself(4, |scene, runner| {
        stop_main_thread(runner);
        scene.pod.evict();
    });
}

/// The grace period is long enough that one of the kernel's coarse timers would miss the deadline.
#[test]
fn a_loop_that_sticks_after_sigterm_still_exits_before_sigkill() {
    exits_by_itself(20, |scene, runner| {
        scene.pod.evict();
        runner.wait_for_log("stop requested");
        stop_main_thread(runner);
    });
}

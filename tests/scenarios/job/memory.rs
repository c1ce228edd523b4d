//! Jobs that outgrow a real memory limit, so that the kernel kills.

use rig::hazards::{MEMORY_LIMIT, ONE_BIG_PROCESS};
use rig::{Job, Outcome, Spec, skip_without_memory_limits};

use crate::scene::*;

/// Returns the container as a Burstable pod has it, with a request of a sixteenth of its node's memory.
fn burstable(spec: Spec) -> Spec {
    spec.memory_limit(MEMORY_LIMIT).oom_score_adj(938)
}

#[test]
fn one_big_process_dies_alone() {
    if skip_without_memory_limits() {
        return;
    }
    for mode in BOTH_MODES {
        let scene = Scene::new();
        scene.github.queue(Job::new(JOB).run(ONE_BIG_PROCESS));
        let runner = scene.pod.start(burstable(mode(&scene)));
        scene.ends_with(&runner, Outcome::Failed);
        assert_eq!(scene.pod.cgroup_of("runner").oom_kills(), 1);
        assert_says(&runner.log(), &["memory ran out", "limit 256 MiB"]);
    }
}

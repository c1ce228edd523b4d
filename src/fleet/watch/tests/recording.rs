//! Replays what an API server sent while ARC's real controller ran 18 jobs and removed two idle runners. The scale set
//! `injected` had a supervisor that writes no JSON, so every verdict here rests on the cluster alone.

use rig::kube::arc::Write;
use serde_json::Value;

use super::cluster::{Cluster, result};

#[test]
fn each_recorded_job_is_settled_once() {
    let mut cluster = Cluster::new();
    let lines = include_str!("../../../../tests/data/watch/changes.jsonl").lines();
    let start = cluster.now.as_secs();
    for mut change in lines.map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        cluster.wait((start + change["at"].as_f64().unwrap() as u64).saturating_sub(cluster.now.as_secs()));
        cluster.write(Write { removes: change["type"] == "DELETED", object: change["object"].take() });
    }
    cluster.wait(100).settled.sort_by_key(|settled| settled.job.run_id);
    let results = cluster.settled.iter().map(|settled| format!("{} {}", settled.scale_set.name, result(settled)));
    let expected = [
        "stock finished none",
        "stock lost drained",
        "stock lost drained",
        "injected finished none",
        "injected unknown drained",
        "injected lost drained",
        "stock lost deleted",
        "stock lost out_of_disk",
        "stock lost out_of_disk",
        "injected lost deleted",
        "injected lost out_of_disk",
        "injected lost out_of_disk",
        "stock unreported runner_failed",
        "stock unknown out_of_memory",
        "stock unreported out_of_memory",
        "injected unreported runner_failed",
        "injected unknown out_of_memory",
        "injected unreported out_of_memory",
    ];
    assert_eq!(Vec::from_iter(results), expected);
}

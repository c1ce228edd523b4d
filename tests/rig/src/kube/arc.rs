//! Plays the life of a runner of ARC's, as the writes that its controller, a kubelet and the API server make. The
//! objects and the order of the writes are those that were recorded under the real controller.

use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::pods::timestamp;

/// A running pod and its EphemeralRunner, as the API server gave them.
static RECORDED: LazyLock<[Value; 2]> = LazyLock::new(|| {
    [include_str!("../../../data/watch/pod.json"), include_str!("../../../data/watch/ephemeral-runner.json")]
        .map(|text| serde_json::from_str(text).expect("the recording is JSON"))
});

/// The same, without the largest of the fields that nothing reads.
static TRIMMED: LazyLock<[Value; 2]> = LazyLock::new(|| {
    let [mut pod, mut runner] = RECORDED.clone();
    for field in ["/metadata/managedFields", "/spec/volumes", "/spec/initContainers", "/status/initContainerStatuses"] {
        pod.pointer_mut(field).map(Value::take);
    }
    (runner["metadata"]["managedFields"], runner["spec"]) = (Value::Null, Value::Null);
    [pod, runner]
});

pub struct Write {
    pub object: Value,
    pub removes: bool,
}

pub struct ArcRunner {
    pub pod: Value,
    pub runner: Value,
    /// Seconds since 1970, by the cluster's clock.
    clock: u64,
    writes: Vec<Write>,
}

/// A runner's writes at their full size, as text with gaps for its scale set, its name and the version. Filling those in
/// is quick enough for thousands of writes a second.
pub struct Script(pub(super) Vec<ScriptedWrite>);

pub(super) struct ScriptedWrite {
    pub kind: [Value; 2],
    pub removes: bool,
    /// The object's text, in which every second piece names a gap.
    pub pieces: Vec<String>,
}

impl Script {
    pub fn of(life: impl FnOnce(&mut ArcRunner) -> &mut ArcRunner) -> Self {
        let writes = life(&mut ArcRunner::from(&RECORDED, "~scale_set~", "~name~")).writes().into_iter();
        let script = |Write { mut object, removes }| {
            object["metadata"]["resourceVersion"] = json!("~version~");
            let pieces = object.to_string().split('~').map(str::to_owned).collect();
            ScriptedWrite { kind: ["apiVersion", "kind"].map(|field| object[field].take()), removes, pieces }
        };
        Self(writes.map(script).collect())
    }
}

/// The termination message of a supervisor whose job had this outcome.
pub fn closing_record(outcome: &str, cause: Option<&str>) -> String {
    let job = json!({
        "outcome": outcome, "cause": cause, "drain_seconds": cause.map(|_| 26.4),
        "repository": "org/repo", "run_id": 42, "run_attempt": 2,
    });
    format!("exit 0: the runner has had its job\n{{\"runner_supervisor\":1,\"job\":{job}}}\n")
}

pub const NO_JOB: &str = "exit 0: it had no job\n{\"runner_supervisor\":1,\"job\":null}\n";

impl ArcRunner {
    /// A protected runner in the namespace `ci` that nothing has been written of yet. Its UIDs follow from its name.
    pub fn new(scale_set: &str, name: &str) -> Self {
        Self::from(&TRIMMED, scale_set, name)
    }

    fn from(objects: &[Value; 2], scale_set: &str, name: &str) -> Self {
        let [mut pod, mut runner] = objects.clone();
        for object in [&mut pod, &mut runner] {
            let uid = uid(&object["kind"], name);
            let metadata = &mut object["metadata"];
            (metadata["namespace"], metadata["name"]) = (json!("ci"), json!(name));
            metadata["uid"] = json!(uid);
            metadata["labels"]["actions.github.com/scale-set-name"] = json!(scale_set);
        }
        pod["metadata"]["ownerReferences"][0]["uid"] = runner["metadata"]["uid"].clone();
        Self { pod, runner, clock: 1_800_000_000, writes: Vec::new() }
    }

    /// Makes it a runner without the supervisor, and without a hook.
    pub fn stock(mut self) -> Self {
        let container = &mut self.pod["spec"]["containers"][0];
        (container["command"], container["lifecycle"]) = (json!(["/home/runner/run.sh"]), Value::Null);
        self
    }

    /// Makes it the pod of a Deployment, which has no EphemeralRunner.
    pub fn in_deployment(mut self, name: &str) -> Self {
        self.pod["metadata"]["labels"] = json!({"pod-template-hash": "5d9c"});
        self.pod["metadata"]["ownerReferences"] = json!([{"kind": "ReplicaSet", "name": format!("{name}-5d9c")}]);
        self.runner = Value::Null;
        self
    }

    /// Returns the writes since the last call.
    pub fn writes(&mut self) -> Vec<Write> {
        std::mem::take(&mut self.writes)
    }

    /// Drops the writes so far.
    pub fn skip(&mut self) -> &mut Self {
        self.writes.clear();
        self
    }

    pub fn change_pod(&mut self, change: impl FnOnce(&mut Value)) -> &mut Self {
        change(&mut self.pod);
        self.writes.push(Write { object: self.pod.clone(), removes: false });
        self
    }

    fn change_runner(&mut self, change: impl FnOnce(&mut Value)) -> &mut Self {
        if !self.runner.is_null() {
            change(&mut self.runner);
            self.writes.push(Write { object: self.runner.clone(), removes: false });
        }
        self
    }

    pub fn after(&mut self, seconds: u64) -> &mut Self {
        self.clock += seconds;
        self
    }

    fn time(&self, later: u64) -> Value {
        timestamp(UNIX_EPOCH + Duration::from_secs(self.clock + later))
    }

    /// Creates the EphemeralRunner and its pod, which goes through its start until the runner runs.
    pub fn start(&mut self) -> &mut Self {
        self.change_runner(|_| {});
        let running = self.pod["status"].take();
        self.change_pod(|pod| pod["status"] = json!({"phase": "Pending"}));
        let waiting =
            json!([{"name": "runner", "restartCount": 0, "state": {"waiting": {"reason": "PodInitializing"}}}]);
        for _ in 0..3 {
            self.change_pod(|pod| pod["status"] = json!({"phase": "Pending", "containerStatuses": waiting}));
        }
        self.change_pod(|pod| pod["status"] = running).change_runner(|_| {})
    }

    /// Makes another pod of the same name, as ARC does when one has gone.
    pub fn replace_pod(&mut self) -> &mut Self {
        self.pod["status"] = TRIMMED[0]["status"].clone();
        let metadata = &mut self.pod["metadata"];
        metadata["uid"] = json!(format!("{}-again", metadata["uid"].as_str().unwrap_or_default()));
        (metadata["deletionTimestamp"], metadata["deletionGracePeriodSeconds"]) = (Value::Null, Value::Null);
        self.start()
    }

    /// ARC's listener notes the job, which is of `org/repo`.
    pub fn assign(&mut self, run_id: u64) -> &mut Self {
        self.change_runner(|runner| {
            let status = &mut runner["status"];
            (status["jobId"], status["workflowRunId"]) = (json!("f3bf66cc"), json!(run_id));
            status["jobRepositoryName"] = json!("org/repo");
        })
    }

    pub fn set_condition(&mut self, kind: &str, status: &str, reason: &str) -> &mut Self {
        self.change_pod(|pod| {
            let conditions = pod["status"]["conditions"].as_array_mut().expect("a pod that has started");
            conditions.retain(|condition| condition["type"] != kind);
            conditions.push(json!({"type": kind, "status": status, "reason": reason}));
        })
    }

    pub fn evict(&mut self, grace: u64) -> &mut Self {
        self.set_condition("DisruptionTarget", "True", "EvictionByEvictionAPI").delete(grace)
    }

    pub fn delete(&mut self, grace: u64) -> &mut Self {
        let deadline = self.time(grace);
        self.change_pod(|pod| {
            pod["metadata"]["deletionTimestamp"] = deadline;
            pod["metadata"]["deletionGracePeriodSeconds"] = json!(grace);
        })
    }

    /// The runner's container exits, with the reason that a container runtime gives for that code.
    pub fn exit(&mut self, code: i32, message: &str) -> &mut Self {
        self.exit_as(code, if code == 0 { "Completed" } else { "Error" }, message)
    }

    pub fn exit_as(&mut self, code: i32, reason: &str, message: &str) -> &mut Self {
        let exit = json!({"exitCode": code, "reason": reason, "message": message, "finishedAt": self.time(0)});
        self.change_pod(|pod| pod["status"]["containerStatuses"][0]["state"] = json!({"terminated": exit}))
    }

    /// The kubelet starts the container again in the same pod.
    pub fn restart(&mut self) -> &mut Self {
        self.change_pod(|pod| {
            let status = &mut pod["status"]["containerStatuses"][0];
            (status["lastState"], status["state"]) = (status["state"].take(), json!({"running": {}}));
            status["restartCount"] = json!(status["restartCount"].as_u64().unwrap_or_default() + 1);
        })
    }

    /// The kubelet fails the pod, with this reason and message.
    pub fn fail(&mut self, reason: &str, message: &str) -> &mut Self {
        self.change_pod(|pod| {
            let status = &mut pod["status"];
            (status["phase"], status["reason"], status["message"]) = (json!("Failed"), json!(reason), json!(message));
        })
    }

    /// The kubelet records an `Evicted` Event about the pod.
    pub fn evicted_event(&mut self, message: &str) -> &mut Self {
        let uid = self.pod["metadata"]["uid"].as_str().unwrap_or_default();
        let object = super::pods::evicted_event(uid, "kubelet", message);
        self.writes.push(Write { object, removes: false });
        self
    }

    /// ARC deletes the EphemeralRunner, and removes the runner from GitHub.
    pub fn release(&mut self) -> &mut Self {
        let now = self.time(0);
        self.change_runner(|runner| runner["metadata"]["deletionTimestamp"] = now)
            .change_runner(|runner| _ = runner["metadata"]["finalizers"].as_array_mut().and_then(Vec::pop))
    }

    /// The pod's object goes, after a last deletion with no grace period.
    pub fn remove_pod(&mut self) -> &mut Self {
        self.delete(0);
        self.writes.push(Write { object: self.pod.clone(), removes: true });
        self
    }

    /// All that follows a runner's exit: ARC deletes both objects, and the EphemeralRunner goes first.
    pub fn clear(&mut self) -> &mut Self {
        self.release();
        if self.pod["metadata"]["deletionTimestamp"].is_null() {
            self.delete(3600);
        }
        self.writes.extend((!self.runner.is_null()).then(|| Write { object: self.runner.clone(), removes: true }));
        if self.pod["status"]["phase"] == "Running" {
            self.change_pod(|pod| pod["status"]["phase"] = json!("Succeeded"));
        }
        self.remove_pod()
    }
}

pub(super) fn uid(kind: &Value, name: &str) -> String {
    format!("{}-{name}", if kind == "Pod" { "pod" } else { "runner" })
}

//! A simulated API server with a tracker attached. Each of the three watches delivers only when it is told to.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rig::kube::arc::{ArcRunner, Write};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::clients::kube::Change;
use crate::fleet::watch::checkpoint::Checkpoint;
use crate::fleet::watch::metrics::cause_name;
use crate::fleet::watch::settlement::Settled;
use crate::fleet::watch::tracker::{Census, Tracker};

pub const KINDS: [&str; 3] = ["Pod", "EphemeralRunner", "Event"];

pub struct Cluster {
    pub tracker: Tracker,
    pub settled: Vec<Settled>,
    pub now: Duration,
    objects: BTreeMap<String, Value>,
    version: u64,
    undelivered: [VecDeque<Write>; 3],
}

impl Cluster {
    pub fn new() -> Self {
        let mut cluster = Self {
            tracker: Tracker::new(vec![None], None),
            settled: Vec::new(),
            now: Duration::ZERO,
            objects: BTreeMap::new(),
            version: 0,
            undelivered: Default::default(),
        };
        cluster.restart(None);
        cluster.wait(10);
        cluster
    }

    pub fn store(&mut self, mut write: Write) {
        self.version += 1;
        write.object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let uid = write.object["metadata"]["uid"].to_string();
        _ = if write.removes { self.objects.remove(&uid) } else { self.objects.insert(uid, write.object.clone()) };
        self.undelivered[kind_of(&write.object)].push_back(write);
    }

    /// Makes the runner's writes, and delivers none of them.
    pub fn hide(&mut self, runner: &mut ArcRunner) {
        runner.writes().into_iter().for_each(|write| self.store(write));
    }

    pub fn play(&mut self, runner: &mut ArcRunner) {
        runner.writes().into_iter().for_each(|write| self.write(write));
    }

    pub fn write(&mut self, write: Write) {
        self.store(write);
        self.deliver_all();
    }

    pub fn deliver_all(&mut self) {
        (0..KINDS.len()).for_each(|kind| self.deliver(kind, usize::MAX));
    }

    pub fn deliver(&mut self, kind: usize, most: usize) {
        for _ in 0..most {
            let Some(Write { object, removes }) = self.undelivered[kind].pop_front() else { break };
            self.handle(kind, if removes { Change::Deleted(object) } else { Change::Applied(object) });
        }
    }

    /// Drops what the watch has not delivered, as a 410 does, and lists again.
    pub fn relist(&mut self, kind: usize) {
        self.undelivered[kind].clear();
        self.handle(kind, Change::Listing);
        for object in Vec::from_iter(self.objects.values().filter(|object| kind_of(object) == kind).cloned()) {
            self.handle(kind, Change::Listed(object));
        }
        self.handle(kind, Change::ListComplete);
    }

    /// The checkpoint, as it comes back from the Lease.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        serde_json::from_str(&json!(self.tracker.checkpoint()).to_string()).unwrap()
    }

    pub fn restart(&mut self, checkpoint: Option<Checkpoint>) {
        self.tracker = Tracker::new(vec![None], checkpoint);
        (0..KINDS.len()).for_each(|kind| self.relist(kind));
    }

    pub fn handle(&mut self, kind: usize, change: Change<Value>) {
        match kind {
            0 => self.tracker.handle_pod(0, typed(change), self.now),
            1 => self.tracker.handle_runner(0, typed(change), self.now),
            _ => self.tracker.handle_event(typed(change), self.now),
        }
    }

    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.settled.extend(self.tracker.settle(self.now, false));
        }
        self
    }

    /// What has been settled since the last call, as `OUTCOME CAUSE`, in sorted order.
    pub fn results(&mut self) -> String {
        let mut results = Vec::from_iter(self.settled.drain(..).map(|settled| result(&settled)));
        results.sort();
        results.join(", ")
    }

    pub fn census(&self) -> Census {
        self.tracker.census(self.now).into_values().next().unwrap_or_default()
    }
}

pub fn result(Settled { job, .. }: &Settled) -> String {
    format!("{} {}", job.outcome.name(), cause_name(job.cause))
}

fn kind_of(object: &Value) -> usize {
    KINDS.iter().position(|kind| object["kind"] == *kind).unwrap()
}

fn typed<T: DeserializeOwned>(change: Change<Value>) -> Change<T> {
    let read = |object| serde_json::from_value(object).unwrap();
    match change {
        Change::Listed(object) => Change::Listed(read(object)),
        Change::Applied(object) => Change::Applied(read(object)),
        Change::Deleted(object) => Change::Deleted(read(object)),
        Change::Listing => Change::Listing,
        Change::ListComplete => Change::ListComplete,
        Change::Unreadable(problem) => Change::Unreadable(problem),
        Change::Connected => Change::Connected,
        Change::Failing(failure) => Change::Failing(failure),
    }
}

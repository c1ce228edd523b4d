//! Follows runner pods and their EphemeralRunners, and settles each job once.
//!
//! `now` is the time since any fixed moment. A restart is an ordinary relist: the checkpoint stands in for what was
//! known before.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use super::checkpoint::{Checkpoint, Progress};
use super::ephemeral_runner::{AssignedJob, Counted, Registration};
use super::objects::{EphemeralRunner, Key, Pod, Version};
use super::pod::{Runner, RunnerPod};
use super::scale_set::ScaleSet;
use super::settlement::{self, LATE_NEWS, News, SETTLING, Settled};
use super::stream::Stream;
use super::verdict::End;
use crate::clients::kube::{Change, EvictionEvent};
use crate::lifecycle::{Cause, Eviction};

/// How long an EphemeralRunner is remembered without its pods while a watch fails.
const OUTAGE: Duration = Duration::from_secs(600);

/// How many pods a scale set has now. Those in a final phase hold no resources, and are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Census {
    pub protected: u32,
    pub unprotected: u32,
    pub draining: u32,
    pub lingering: u32,
}

pub struct Tracker {
    /// The namespace of each scope, or None for the whole cluster. A scope has one watch of each resource.
    scopes: Vec<Option<String>>,
    pod_streams: Vec<Stream>,
    runner_streams: Vec<Stream>,
    has_checkpoint: bool,
    scale_sets: BTreeSet<Rc<ScaleSet>>,
    pods: HashMap<Key, Box<RunnerPod>>,
    runners: HashMap<Key, Box<Registration>>,
    /// The cause in each of the kubelet's Events, by its pod, and when it arrived.
    evictions: HashMap<Key, (Cause, Duration)>,
    gaps: u64,
}

impl Tracker {
    /// Without a checkpoint, runs that have ended before the first list are not counted.
    pub fn new(scopes: Vec<Option<String>>, checkpoint: Option<Checkpoint>) -> Self {
        let streams = vec![Stream::default(); scopes.len()];
        let mut tracker = Self {
            scopes,
            pod_streams: streams.clone(),
            runner_streams: streams,
            has_checkpoint: checkpoint.is_some(),
            scale_sets: BTreeSet::new(),
            pods: HashMap::new(),
            runners: HashMap::new(),
            evictions: HashMap::new(),
            gaps: checkpoint.is_some().into(),
        };
        for (namespace, scale_sets) in checkpoint.unwrap_or_default() {
            for (name, progress) in scale_sets {
                tracker.restore(ScaleSet { namespace: namespace.clone(), name }, progress);
            }
        }
        tracker
    }

    fn restore(&mut self, scale_set: ScaleSet, Progress { busy, counted, running, ended }: Progress) {
        if scope_of(&self.scopes, &scale_set).is_none() {
            return;
        }
        let scale_set = share(&mut self.scale_sets, scale_set);
        for (keys, counted) in [(busy, None), (counted, Some(Counted::Otherwise))] {
            for key in keys.0 {
                let mut runner = Registration::new(scale_set.clone(), None);
                (runner.job, runner.counted) = (Some(AssignedJob::default()), counted);
                self.runners.insert(key, runner.into());
            }
        }
        for (pods, running_since) in [(running, Some(0)), (ended, None)] {
            for (run, key) in pods.iter().flat_map(|(run, keys)| keys.0.iter().map(move |key| (*run, *key))) {
                let mut pod = RunnerPod::new(scale_set.clone(), run);
                pod.running_since = running_since;
                self.pods.insert(key, pod.into());
            }
        }
    }

    /// Returns None until there is enough to go on, which is after the first list of pods.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        if !self.has_checkpoint && !self.pod_streams.iter().any(|stream| stream.has_listed) {
            return None;
        }
        let mut sets = BTreeMap::<&ScaleSet, Progress>::new();
        for (key, runner) in self.runners.iter().filter(|(_, runner)| runner.job.is_some() || runner.counted.is_some())
        {
            let progress = sets.entry(&runner.scale_set).or_default();
            if runner.counted.is_none() {
                progress.busy.0.push(*key);
            } else if runner.pods > 0 || runner.absent_since.is_none() || !runner.is_known {
                progress.counted.0.push(*key);
            }
        }
        for (key, pod) in &self.pods {
            let is_open = pod.running_since.is_some() || pod.endings.iter().any(|ending| !ending.predates_us);
            let run = pod.first_open_run();
            if is_open && pod.owner.is_none() {
                sets.entry(&pod.scale_set).or_default().running.entry(run).or_default().0.push(*key);
            } else if run > 0 {
                sets.entry(&pod.scale_set).or_default().ended.entry(run).or_default().0.push(*key);
            }
        }
        let mut checkpoint = Checkpoint::new();
        for (ScaleSet { namespace, name }, progress) in sets {
            checkpoint.entry(namespace.clone()).or_default().insert(name.clone(), progress);
        }
        Some(checkpoint)
    }

    pub fn handle_pod(&mut self, scope: usize, change: Change<Pod>, now: Duration) {
        self.gaps += u64::from(self.pod_streams[scope].update(&change, now));
        let scopes = &self.scopes;
        let in_scope = self.pods.values_mut().filter(|pod| scope_of(scopes, &pod.scale_set) == Some(scope));
        match change {
            Change::Listing => in_scope.for_each(|pod| pod.is_listed = false),
            Change::ListComplete => in_scope.filter(|pod| !pod.is_listed).for_each(|pod| {
                pod.is_gone = true;
                pod.end_run(End::Missed, now);
            }),
            Change::Listed(pod) => {
                let stream = self.pod_streams[scope];
                let predates_us = !self.has_checkpoint && !stream.has_listed;
                if let Some(pod) = self.observe_pod(&pod, stream.known_until, now).filter(|_| predates_us) {
                    pod.endings.iter_mut().for_each(|ending| ending.predates_us = true);
                }
            }
            Change::Applied(pod) => _ = self.observe_pod(&pod, pod.metadata.version(), now),
            Change::Deleted(pod) => {
                if let Some(pod) = self.observe_pod(&pod, pod.metadata.version(), now) {
                    pod.is_gone = true;
                    pod.end_run(End::Unseen, now);
                }
            }
            Change::Unreadable(_) | Change::Connected | Change::Failing(_) => {}
        }
    }

    fn observe_pod(&mut self, object: &Pod, version: Version, now: Duration) -> Option<&mut RunnerPod> {
        self.advance(object.metadata.version());
        let key = Key::of(&object.metadata.uid);
        if !self.pods.get(&key).is_some_and(|pod| pod.is_identified()) {
            let runner = Runner::of(object)?;
            let scale_set = share(&mut self.scale_sets, ScaleSet::of(&object.metadata));
            let pod = self.pods.entry(key).or_insert_with(|| RunnerPod::new(scale_set.clone(), 0).into());
            pod.identify(object, runner);
            if let Some(owner) = pod.owner {
                self.runners.entry(owner).or_insert_with(|| Registration::new(scale_set, Some(now)).into()).pods += 1;
            }
        }
        let pod = self.pods.get_mut(&key)?;
        pod.observe(object, version, now);
        if let Some(owner) = pod.owner.and_then(|owner| self.runners.get_mut(&owner)) {
            let starts = pod.endings.iter().map(|ending| ending.start).chain(pod.running_since);
            starts.for_each(|start| owner.add_run(start));
        }
        Some(pod)
    }

    pub fn handle_runner(&mut self, scope: usize, change: Change<EphemeralRunner>, now: Duration) {
        self.gaps += u64::from(self.runner_streams[scope].update(&change, now));
        let predates_us = !self.has_checkpoint && !self.runner_streams[scope].has_listed;
        let scopes = &self.scopes;
        let in_scope = self.runners.values_mut().filter(|runner| scope_of(scopes, &runner.scale_set) == Some(scope));
        match change {
            Change::Listing => in_scope.for_each(|runner| runner.is_listed = false),
            Change::ListComplete => in_scope
                .filter(|runner| !runner.is_listed && runner.absent_since.is_none())
                .for_each(|runner| (runner.absent_since, runner.is_known) = (Some(now), false)),
            Change::Listed(object) => {
                let runner = self.observe_runner(&object, true, now);
                runner.predates_us |= predates_us && runner.job.is_some();
            }
            Change::Applied(object) => _ = self.observe_runner(&object, false, now),
            Change::Deleted(object) => self.observe_runner(&object, false, now).absent_since = Some(now),
            Change::Unreadable(_) | Change::Connected | Change::Failing(_) => {}
        }
    }

    fn observe_runner(&mut self, object: &EphemeralRunner, is_listed: bool, now: Duration) -> &mut Registration {
        self.advance(object.metadata.version());
        let runner = self.runners.entry(Key::of(&object.metadata.uid)).or_insert_with(|| {
            Registration::new(share(&mut self.scale_sets, ScaleSet::of(&object.metadata)), None).into()
        });
        runner.observe(object, is_listed, now);
        runner
    }

    fn advance(&mut self, version: Version) {
        let current = self.pod_streams.iter_mut().filter(|stream| stream.current_since.is_some());
        current.for_each(|stream| stream.known_until = stream.known_until.max(version));
    }

    pub fn handle_event(&mut self, change: Change<EvictionEvent>, now: Duration) {
        let (Change::Listed(event) | Change::Applied(event)) = change else { return };
        if let Some(eviction) = Eviction::of_message(&event.message) {
            self.evictions.insert(Key::of(event.pod_uid()), (eviction.cause(), now));
        }
    }

    /// Returns the jobs of which no more will be learnt, and forgets what is no longer needed. With `is_last`, no job
    /// whose runner has ended is left waiting.
    pub fn settle(&mut self, now: Duration, is_last: bool) -> Vec<Settled> {
        let mut settled = Vec::new();
        self.settle_pods(now, is_last, &mut settled);
        self.settle_runners(now, &mut settled);
        self.evictions.retain(|key, (_, since)| self.pods.contains_key(key) || now < *since + LATE_NEWS);
        self.scale_sets.retain(|scale_set| Rc::strong_count(scale_set) > 1);
        settled
    }

    fn settle_pods(&mut self, now: Duration, is_last: bool, settled: &mut Vec<Settled>) {
        self.pods.retain(|key, pod| {
            let Some(scope) = scope_of(&self.scopes, &pod.scale_set) else { return false };
            if self.pod_streams[scope].has_caught_up(now) {
                pod.check_node(now);
            }
            if pod.endings.is_empty() && !pod.is_gone {
                return true;
            }
            let news = News {
                eviction: self.evictions.get(key).map(|(cause, _)| *cause),
                runners_are_current: self.runner_streams[scope].has_caught_up(now),
                is_last,
            };
            let mut owner = pod.owner.and_then(|owner| self.runners.get_mut(&owner)).map(Box::as_mut);
            settlement::settle_endings(pod, owner.as_deref_mut(), news, now, settled);
            let is_needed = !pod.is_gone || !pod.endings.is_empty();
            if let Some(owner) = owner.filter(|_| !is_needed) {
                owner.pods -= 1;
                owner.absent_since = owner.absent_since.map(|_| now);
            }
            is_needed
        });
    }

    /// Counts a job as unknown if its EphemeralRunner has gone, and no pod was seen to end it.
    fn settle_runners(&mut self, now: Duration, settled: &mut Vec<Settled>) {
        self.runners.retain(|_, runner| {
            let Some(since) = runner.absent_since.filter(|_| runner.pods == 0) else { return true };
            let Some(scope) = scope_of(&self.scopes, &runner.scale_set) else { return false };
            let has_passed =
                |wait, stream: &Stream| now >= since + if stream.has_caught_up(now) { wait } else { OUTAGE };
            let no_pod_will_show = has_passed(SETTLING, &self.pod_streams[scope]);
            if no_pod_will_show {
                settled.extend(settlement::settle_unseen(runner));
            }
            !no_pod_will_show || !has_passed(LATE_NEWS, &self.runner_streams[scope])
        });
    }

    pub fn census(&self, now: Duration) -> BTreeMap<Rc<ScaleSet>, Census> {
        let mut sets = BTreeMap::from_iter(self.scale_sets.iter().map(|set| (set.clone(), Census::default())));
        for pod in self.pods.values().filter(|pod| pod.is_identified() && !pod.is_over && !pod.is_gone) {
            let Some(census) = sets.get_mut(&pod.scale_set) else { continue };
            let owner = pod.owner.and_then(|owner| self.runners.get(&owner)).map(Box::as_ref);
            *if pod.identity.is_protected { &mut census.protected } else { &mut census.unprotected } += 1;
            census.draining += u32::from(pod.is_draining(owner));
            census.lingering += u32::from(pod.lingers(owner, now));
        }
        sets
    }

    /// Returns how often changes may have been missed since the last call.
    pub fn take_gaps(&mut self) -> u64 {
        std::mem::take(&mut self.gaps)
    }

    /// Whether every scope's pods are listed and their changes arrive, and its EphemeralRunners have been asked for.
    pub fn is_current(&self) -> bool {
        self.pod_streams.iter().all(|stream| stream.current_since.is_some())
            && self.runner_streams.iter().all(|stream| stream.has_listed || stream.is_failing)
    }

    pub fn is_blind(&self) -> bool {
        self.pod_streams.iter().all(|stream| stream.is_failing)
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.runners.is_empty() && self.evictions.is_empty()
    }
}

fn scope_of(scopes: &[Option<String>], scale_set: &ScaleSet) -> Option<usize> {
    scopes.iter().position(|scope| scope.as_ref().is_none_or(|namespace| *namespace == scale_set.namespace))
}

fn share(scale_sets: &mut BTreeSet<Rc<ScaleSet>>, scale_set: ScaleSet) -> Rc<ScaleSet> {
    let shared = scale_sets.get(&scale_set).cloned().unwrap_or_else(|| Rc::new(scale_set));
    scale_sets.insert(shared.clone());
    shared
}

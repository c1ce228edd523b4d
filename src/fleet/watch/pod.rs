//! What is known of one runner's pod, gathered from its changes. Much of it shows only for a moment.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::ephemeral_runner::Registration;
use super::objects::ConditionStatus::{False, True};
use super::objects::ConditionType::{ContainersReady, DisruptionTarget, Ready};
use super::objects::{ContainerStatus, Key, Pod, Terminated, Version};
use super::record;
use super::scale_set::ScaleSet;
use super::verdict::{Assignment, End, Exit, Facts, Stop, TERMINATED};
use crate::fleet::inject::running;
use crate::fleet::manifest::Node;
use crate::lifecycle::{Cause, kubelets_cause};

/// GitHub gives a job up when its runner has been silent for this long.
const SILENCE: Duration = Duration::from_secs(600);
/// A kubelet that is alive has reported the pod's end by this long after the grace period.
const OVERDUE: Duration = Duration::from_secs(120);
/// A pod lingers if it still runs this long after its runner's end.
const LINGERING: Duration = Duration::from_secs(60);
/// The most runs of one container that count as missed at once. More than these are a crash loop's.
const MAX_MISSED_RUNS: u32 = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub name: String,
    pub uid: String,
    pub node: String,
    pub is_protected: bool,
}

/// What the pod's spec says of its runner.
pub struct Runner {
    container: String,
    is_protected: bool,
    has_hook: bool,
}

pub struct RunnerPod {
    pub scale_set: Rc<ScaleSet>,
    /// None for a pod that only the checkpoint has named so far.
    runner: Option<Runner>,
    pub identity: Identity,
    /// The pod's EphemeralRunner.
    pub owner: Option<Key>,
    /// The number of the first run that has not ended. The kubelet's `restartCount` numbers the runs.
    next_run: u32,
    /// The version at which that run was first seen running.
    pub running_since: Option<Version>,
    /// The runs that have ended, and are not yet settled.
    pub endings: VecDeque<Ending>,
    deletion: Option<Deletion>,
    disruption: Option<Cause>,
    node_cause: Option<Cause>,
    silent_since: Option<Duration>,
    ended_at: Option<Duration>,
    is_unregistered: bool,
    /// The pod's phase is final.
    pub is_over: bool,
    pub is_gone: bool,
    /// The pod has been seen since the latest list began.
    pub is_listed: bool,
}

pub struct Ending {
    pub run: u32,
    /// The version at which the run was first seen.
    pub start: Version,
    pub seen_at: Duration,
    /// An earlier instance may have counted it, and left no checkpoint.
    pub predates_us: bool,
    end: End,
    finished_at: Option<SystemTime>,
    /// The pod's deletion showed while the run still seemed to go on.
    was_deleted: bool,
}

#[derive(Clone, Copy)]
struct Deletion {
    version: Version,
    /// It first showed in a list, so it may have come at any later version, and with another grace period.
    was_listed: bool,
    seen_at: Duration,
    /// When the deletion was asked for, to the second.
    requested: Option<SystemTime>,
    /// The first grace period. A kubelet may keep to it after a later deletion, and the API shows 0 at the end.
    grace: Duration,
}

impl Runner {
    /// Returns None if the pod is no runner's.
    pub fn of(pod: &Pod) -> Option<Self> {
        let (specs, labels) = (pod.spec.containers.parse(), pod.metadata.labels.parse());
        let containers = Node::from(json!(specs));
        let has_label = |name: &str| labels.contains_key(name);
        // An image may start the supervisor with no sign of that in the spec.
        let by_its_record = || {
            let has_record = |exit: &Terminated| record::read(&exit.message).is_some();
            let mut statuses = pod.status.container_statuses.iter();
            let status =
                statuses.find(|it| it.state.terminated.iter().chain(&it.last_state.terminated).any(has_record))?;
            Some((specs.iter().position(|container| container.name == status.name)?, true))
        };
        if running::is_a_jobs_pod(has_label) {
            return None;
        }
        let (index, is_protected) = running::runner(containers.items(), has_label).or_else(by_its_record)?;
        let container = specs.get(index)?;
        Some(Self {
            container: container.name.clone(),
            is_protected,
            has_hook: container.lifecycle["preStop"].is_object(),
        })
    }
}

impl RunnerPod {
    /// `next_run` is the first run that nobody has counted.
    pub fn new(scale_set: Rc<ScaleSet>, next_run: u32) -> Self {
        Self {
            scale_set,
            runner: None,
            identity: Identity::default(),
            owner: None,
            next_run,
            running_since: None,
            endings: VecDeque::new(),
            deletion: None,
            disruption: None,
            node_cause: None,
            silent_since: None,
            ended_at: None,
            is_unregistered: false,
            is_over: false,
            is_gone: false,
            is_listed: false,
        }
    }

    pub fn is_identified(&self) -> bool {
        self.runner.is_some()
    }

    pub fn identify(&mut self, pod: &Pod, runner: Runner) {
        let (name, uid) = (pod.metadata.name.clone(), pod.metadata.uid.clone());
        self.identity = Identity { name, uid, node: String::new(), is_protected: runner.is_protected };
        self.owner = pod.metadata.owner("EphemeralRunner").map(|owner| Key::of(&owner.uid));
        self.runner = Some(runner);
    }

    /// Takes in the pod's latest state. Whatever is new in it happened at `version` or later.
    pub fn observe(&mut self, pod: &Pod, version: Version, now: Duration) {
        let Pod { metadata, spec, status } = pod;
        self.is_listed = true;
        self.identity.node.clone_from(&spec.node_name);
        let disruption = status.condition(DisruptionTarget, True);
        let by_condition = disruption.and_then(|condition| kubelets_cause(&condition.reason, &condition.message));
        let by_status = kubelets_cause(&status.reason, &status.message);
        let is_evicted = (status.reason == "Evicted").then_some(Cause::Stopped);
        self.node_cause = by_status.or(by_condition).or(self.node_cause).or(is_evicted);
        // The node controller takes `Ready` from the pods of a silent node. A kubelet would change both conditions.
        let is_silent = status.condition(Ready, False).is_some_and(|ready| ready.reason != "ReadinessGatesNotReady")
            && status.condition(ContainersReady, True).is_some();
        self.silent_since = is_silent.then(|| self.silent_since.unwrap_or(now));

        let name = self.runner.as_ref().map(|runner| &runner.container);
        if let Some(container) = status.container_statuses.iter().find(|container| Some(&container.name) == name) {
            self.observe_container(container, version, now);
        }
        self.is_over = matches!(status.phase.as_str(), "Succeeded" | "Failed");
        if self.is_over {
            self.end_run(End::Unseen, now);
        }
        self.is_unregistered |= self.running_since.is_some() && metadata.annotations.unregistered.is_some();
        if let (Some(deadline), None) = (metadata.deletion_timestamp, self.deletion) {
            let grace = Duration::from_secs(metadata.deletion_grace_period_seconds.unwrap_or_default().into());
            self.deletion = Some(Deletion {
                version,
                was_listed: version != metadata.version(),
                seen_at: now,
                requested: deadline.checked_sub(grace),
                grace,
            });
            self.disruption = Some(Cause::of_deletion(disruption.map(|condition| condition.reason.as_str())));
        }
    }

    fn observe_container(&mut self, container: &ContainerStatus, version: Version, now: Duration) {
        let ContainerStatus { restart_count: run, state, last_state, .. } = container;
        // While a container waits for its restart, `lastState` is of the run that `restartCount` still names.
        let (exit, exit_before) = match (&state.running, &state.terminated) {
            (None, None) => (&last_state.terminated, &None),
            _ => (&state.terminated, &last_state.terminated),
        };
        for earlier in self.next_run.max(run.saturating_sub(MAX_MISSED_RUNS))..*run {
            self.next_run = earlier;
            self.running_since.get_or_insert(version);
            match exit_before.as_ref().filter(|_| earlier + 1 == *run) {
                Some(exit) => self.observe_exit(earlier, exit, version, now),
                None => self.end_run(End::Missed, now),
            }
        }
        match exit {
            Some(exit) => self.observe_exit(*run, exit, version, now),
            None if state.running.is_some() && *run == self.next_run => {
                self.running_since.get_or_insert(version);
                self.ended_at = None;
            }
            None => {}
        }
    }

    fn observe_exit(&mut self, run: u32, terminated: &Terminated, version: Version, now: Duration) {
        // The kubelet makes up this status, with exit code 137, for a container that it cannot find or never started.
        let is_made_up = terminated.reason == "ContainerStatusUnknown";
        if run == self.next_run {
            self.running_since = self.running_since.or((!is_made_up).then_some(version));
            self.end_run(End::Unseen, now);
        }
        let lacks_exit = |ending: &&mut Ending| ending.run == run && !matches!(ending.end, End::Exited(_));
        if let Some(ending) = self.endings.iter_mut().find(lacks_exit).filter(|_| !is_made_up) {
            ending.finished_at = terminated.finished_at;
            ending.end = End::Exited(Exit {
                code: terminated.exit_code,
                out_of_memory: terminated.reason == "OOMKilled",
                found_dead: terminated.reason == "Unknown",
                record: record::read(&terminated.message),
            });
        }
    }

    /// Ends the run that is going on, if there is one.
    pub fn end_run(&mut self, end: End, now: Duration) {
        let Some(start) = self.running_since.take() else { return };
        let (run, was_deleted) = (self.next_run, self.deletion.is_some());
        self.endings.reserve_exact(1);
        self.endings.push_back(Ending {
            run,
            start,
            seen_at: now,
            predates_us: false,
            end,
            finished_at: None,
            was_deleted,
        });
        (self.next_run, self.ended_at) = (run.saturating_add(1), Some(now));
    }

    /// Ends a run whose kubelet has stopped reporting, since such a pod never gets a final status.
    pub fn check_node(&mut self, now: Duration) {
        let is_overdue = self.deletion.is_some_and(|deletion| now > deletion.seen_at + deletion.grace + OVERDUE);
        if self.running_since.is_some() && (is_overdue || self.silent_since.is_some_and(|since| now > since + SILENCE))
        {
            self.node_cause = Some(Cause::NodeLost);
            self.end_run(End::Unseen, now);
        }
    }

    /// Whether the runner has ended, and the kubelet has yet to say how the pod did.
    pub fn awaits_final_status(&self) -> bool {
        !self.is_over && !self.is_gone && self.running_since.is_none()
    }

    /// The number of the first run that is not settled.
    pub fn first_open_run(&self) -> u32 {
        self.endings.iter().find(|ending| !ending.predates_us).map_or(self.next_run, |ending| ending.run)
    }

    /// `eviction` is the cause in the kubelet's Event, which the pod's status may never show.
    pub fn facts<'a>(
        &self,
        ending: &'a Ending,
        assignment: Assignment,
        owner: Option<&Registration>,
        eviction: Option<Cause>,
    ) -> Facts<'a> {
        let stop = self.stop(ending, owner);
        let was_released = self.is_unregistered || ending.was_deleted && self.was_released(owner);
        let is_silent = self.silent_since.is_some() && !matches!(ending.end, End::Exited(_));
        Facts {
            end: &ending.end,
            assignment,
            is_protected: self.identity.is_protected,
            has_hook: self.runner.as_ref().is_some_and(|runner| runner.has_hook),
            stop: stop.filter(|_| !was_released),
            was_released,
            node_cause: eviction.or(self.node_cause).or(is_silent.then_some(Cause::NodeLost)),
        }
    }

    /// Returns the pod's deletion, if it came before the run's end. A kubelet reports an exit late, so a deletion that
    /// showed first may still have come second.
    fn stop(&self, ending: &Ending, owner: Option<&Registration>) -> Option<Stop> {
        let (deletion, cause) = (self.deletion?, self.disruption?);
        let lasted =
            ending.finished_at.zip(deletion.requested).map(|(exit, request)| exit.duration_since(request).ok());
        let exited_with = |code| matches!(&ending.end, End::Exited(exit) if exit.code == code);
        let showed_together = deletion.was_listed && deletion.seen_at == ending.seen_at && !ending.was_deleted;
        let came_first = match lasted {
            Some(Some(lasted)) if !lasted.is_zero() => true,
            Some(None) if !(showed_together && deletion.grace.is_zero()) => ending.was_deleted && !exited_with(0),
            // The times do not tell. ARC deletes every pod after its end, but nobody evicts one then.
            _ => ending.was_deleted || showed_together && (cause != Cause::Deleted || exited_with(TERMINATED)),
        };
        let lasted = lasted.flatten();
        let ran_out = lasted.is_some_and(|lasted| lasted >= deletion.grace);
        let is_forced = deletion.grace.is_zero();
        let may_be_arcs =
            cause == Cause::Deleted && owner.is_some_and(|it| deletion.was_listed || it.release_was_missed());
        let is_doubtful = deletion.was_listed && is_forced || may_be_arcs && !is_forced;
        came_first.then_some(Stop { cause, is_forced, lasted, ran_out, is_doubtful })
    }

    /// Whether the pod's deletion is ARC's own, of a runner that it had already removed from GitHub.
    fn was_released(&self, owner: Option<&Registration>) -> bool {
        self.disruption == Some(Cause::Deleted)
            && self.deletion.zip(owner).is_some_and(|(deletion, owner)| owner.was_released_before(deletion.version))
    }

    /// Whether the pod is being deleted while its runner has a job, or may have one.
    pub fn is_draining(&self, owner: Option<&Registration>) -> bool {
        let may_be_busy = |start| owner.is_none_or(|owner| owner.assignment(start) != Assignment::NoJob);
        self.deletion.is_some()
            && self.running_since.is_some_and(may_be_busy)
            && !self.is_unregistered
            && !self.was_released(owner)
    }

    /// During a deletion the kubelet shows no container's exit until all have exited. So a pod that ARC has released
    /// counts from its deletion.
    pub fn lingers(&self, owner: Option<&Registration>, now: Duration) -> bool {
        let released_at = self.deletion.filter(|_| self.was_released(owner)).map(|deletion| deletion.seen_at);
        self.ended_at.or(released_at).is_some_and(|since| now > since + LINGERING)
    }
}

//! Stops a plan's pod, through the kubelet and the mock of the API server or of a cloud.

use std::fs;
use std::time::{Duration, Instant};

use super::allowance::{AMPLE_GRACE, PODS_OWN_GRACE};
use super::container::SUPERVISOR;
use super::plan::{Belief, Entry, Extra, FalseAlarm, Notice, Plan, Stop};
use crate::cloud::Cloud;
use crate::kube::{Access, KubeApi, realistic_pod};
use crate::{Container, GitHub, Pod, Process, Signal, Spec};

/// The longest grace period for `run.sh`, which waits out the whole period if it misses the signal.
const MOST_FOR_RUN_SH: Duration = Duration::from_secs(20);
/// The supervisor logs this for each stop request.
pub const HEARD: &str = "stop requested";
const NODE: &str = "node";
const OVER_THE_LIMIT: &str = "Pod ephemeral local storage usage exceeds the total limit of containers 100Mi. ";
const NOTICE_FILE: &str = "notice";

pub struct Stopper {
    stop: Stop,
    is_supervised: bool,
    api: Option<KubeApi>,
    cloud: Option<Cloud>,
    /// The pod in which the relay runs.
    node: Option<Pod>,
    /// For an eviction by the kubelet: the API server that the relay watches, and the pod's uid there.
    cluster: Option<(KubeApi, String)>,
}

impl Stopper {
    /// Starts the mocks that the plan's stop needs. `run.sh` reads no notice, so its pod is evicted instead, as a
    /// node's termination handler would do.
    pub fn new(plan: &Plan, github: &GitHub) -> Self {
        let mut stop = plan.stop;
        let is_supervised = plan.entry != Entry::PlainRunSh;
        if !is_supervised {
            stop = Stop { notice: None, belief: Belief::NoCopy, time: stop.time.min(MOST_FOR_RUN_SH), ..stop };
        }
        let cluster = (plan.has(Extra::OverItsStorageLimit) && is_supervised).then(|| {
            let api = KubeApi::cluster();
            let uid = api.apply(realistic_pod("ci", "runner", NODE));
            (api, uid)
        });
        Self {
            api: (stop.belief == Belief::AsksApi).then(|| KubeApi::start(Access::Get, PODS_OWN_GRACE)),
            cloud: stop.notice.filter(|&notice| notice != Notice::File).map(|_| Cloud::start()),
            node: (stop.notice == Some(Notice::Relayed) || cluster.is_some()).then(|| Pod::new(github)),
            cluster,
            stop,
            is_supervised,
        }
    }

    /// Adds the settings with which the runner's container reaches the API server or the source of notices.
    pub fn connect(&self, pod: &Pod, spec: Spec) -> Spec {
        let watching = |spec: Spec, source: &str| {
            let endpoint = self.cloud.as_ref().map_or("", |cloud| &cloud.url);
            spec.env("RUNNER_STOP_NOTICE", source).env("RUNNER_STOP_NOTICE_ENDPOINT", endpoint)
        };
        let relay = |options: &[&str]| {
            Spec::new("relay", [&[SUPERVISOR, "relay", "--listen", "127.0.0.1:0"], options].concat())
        };
        let through = |node: &Pod, relay: Spec, spec: Spec| {
            spec.env("RUNNER_STOP_NOTICE", format!("http://{}", node.start(relay).word_after(" at ")))
        };
        if let Some(((api, uid), node)) = self.cluster.as_ref().zip(self.node.as_ref()) {
            return through(node, api.reachable_from(node, relay(&["--pods", NODE])), spec.env("RUNNER_POD_UID", uid));
        }
        let source = match (self.stop.notice, &self.node) {
            (None, _) => return self.api.iter().fold(spec, |spec, api| api.reachable_from(pod, spec)),
            (_, Some(node)) => return through(node, watching(relay(&[]), "aws"), spec),
            (Some(Notice::File), _) => format!("file:{}", pod.path(NOTICE_FILE).display()),
            (Some(Notice::Aws | Notice::Relayed), _) => "aws".into(),
            (Some(Notice::Azure), _) => "azure".into(),
            (Some(Notice::Gcp), _) if self.stop.is_tight() => "gcp".into(),
            (Some(Notice::Gcp), _) => format!("gcp:{}", self.stop.time.as_secs()),
        };
        watching(spec, &source)
    }

    /// Begins the stop. Returns the time of the machine's end if the caller must kill the pod then, or `None` if the
    /// kubelet ends the pod or the notice is withdrawn.
    pub fn stop(&self, pod: &Pod, runner: &Container, github: &GitHub) -> Option<Instant> {
        match (self.stop.false_alarm, self.is_supervised) {
            (Some(FalseAlarm::HookRunsTwice), true) => self.run_the_hook_twice(pod, runner),
            (Some(FalseAlarm::NoticeWithdrawn), true) => self.give_notice_and_withdraw_it(pod, runner, github),
            (Some(FalseAlarm::NoticeWithdrawn), false) => {}
            (None | Some(FalseAlarm::HookRunsTwice), _) => {
                self.announce(pod, github);
                if !matches!(self.stop.notice, None | Some(Notice::Gcp)) {
                    return Some(Instant::now() + self.stop.time);
                }
                pod.evict_within(self.stop.time);
            }
        }
        None
    }

    /// Evicts a pod that the stop itself did not evict, as after a notice.
    pub fn evict(&self, pod: &Pod) {
        pod.evict_within(if self.is_supervised { AMPLE_GRACE } else { MOST_FOR_RUN_SH });
    }

    fn announce(&self, pod: &Pod, github: &GitHub) {
        let Stop { notice, time, .. } = self.stop;
        if let Some(notice) = notice {
            github.timeline().note("cloud", format!("the machine will be reclaimed in {time:?} ({notice:?})"));
        }
        self.cloud.iter().for_each(|cloud| _ = cloud.reclaim_in(time));
        self.api.iter().for_each(|api| api.delete(time));
        self.cluster.iter().for_each(|(api, uid)| api.record_eviction(uid, "kubelet", OVER_THE_LIMIT));
        if notice == Some(Notice::File) {
            fs::write(pod.path(NOTICE_FILE), format!("{}s\n", time.as_secs())).expect("the pod's directory is ours");
        }
    }

    fn give_notice_and_withdraw_it(&self, pod: &Pod, runner: &Container, github: &GitHub) {
        self.announce(pod, github);
        runner.wait_for_log(HEARD);
        github.timeline().note("cloud", "the notice is withdrawn");
        self.cloud.iter().for_each(|cloud| cloud.set(|machine| machine.end = None));
        let _ = fs::remove_file(pod.path(NOTICE_FILE));
    }

    /// Runs the hook twice, and kills the second run. The first stands for the hook of a kubelet that has since
    /// restarted.
    fn run_the_hook_twice(&self, pod: &Pod, runner: &Container) {
        let is_hook = |process: &Process| process.arguments().ends_with(&["prestop".into(), "--kubelet".into()]);
        let hooks = || runner.processes().into_iter().filter(is_hook);
        self.api.iter().for_each(|api| api.delete(self.stop.time));
        runner.start_exec([SUPERVISOR, "prestop", "--kubelet"]);
        runner.wait_for_log(HEARD);
        let first = hooks().next().map(|hook| hook.pid);
        pod.evict_within(self.stop.time);
        runner.wait_for_log_times(HEARD, 2);
        hooks().filter(|hook| Some(hook.pid) != first).for_each(|hook| hook.signal(Signal::SIGKILL));
    }
}

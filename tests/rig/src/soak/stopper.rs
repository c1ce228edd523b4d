//! What stops a plan's pod: the kubelet, and behind it the API server or a cloud.

use std::fs;
use std::time::{Duration, Instant};

use super::container::SUPERVISOR;
use super::plan::{Belief, Entry, Notice, Plan, Stop};
use crate::cloud::Cloud;
use crate::kube::{Access, KubeApi};
use crate::{GitHub, Pod, Spec};

const PODS_OWN_GRACE: Duration = Duration::from_secs(3600);
/// `run.sh` would sit out any longer grace period if it missed the signal.
const MOST_FOR_RUN_SH: Duration = Duration::from_secs(30);
const NOTICE_FILE: &str = "notice";

pub struct Stopper {
    stop: Stop,
    api: Option<KubeApi>,
    cloud: Option<Cloud>,
    /// Where the relay runs.
    node: Option<Pod>,
}

impl Stopper {
    /// `run.sh` reads no notice, so it is evicted, as by a node's termination handler.
    pub fn new(plan: &Plan, github: &GitHub) -> Self {
        let mut stop = plan.stop;
        if plan.entry == Entry::PlainRunSh {
            stop = Stop { notice: None, belief: Belief::NoCopy, time: stop.time.min(MOST_FOR_RUN_SH), ..stop };
        }
        Self {
            api: (stop.belief == Belief::AsksApi).then(|| KubeApi::start(Access::Get, PODS_OWN_GRACE)),
            cloud: stop.notice.filter(|&notice| notice != Notice::File).map(|_| Cloud::start()),
            node: (stop.notice == Some(Notice::Relayed)).then(|| Pod::new(github)),
            stop,
        }
    }

    /// Gives the runner's container its way to the API or to the notice.
    pub fn connect(&self, pod: &Pod, spec: Spec) -> Spec {
        let watching = |spec: Spec, source: &str| {
            let endpoint = self.cloud.as_ref().map_or("", |cloud| &cloud.url);
            spec.env("RUNNER_STOP_NOTICE", source).env("RUNNER_STOP_NOTICE_ENDPOINT", endpoint)
        };
        let source = match (self.stop.notice, &self.node) {
            (None, _) => return self.api.iter().fold(spec, |spec, api| api.reachable_from(pod, spec)),
            (_, Some(node)) => {
                let relay = Spec::new("relay", [SUPERVISOR, "relay", "--listen", "127.0.0.1:0"]);
                let address = node.start(watching(relay, "aws")).word_after(" at ");
                return spec.env("RUNNER_STOP_NOTICE", format!("http://{address}"));
            }
            (Some(Notice::File), _) => format!("file:{}", pod.path(NOTICE_FILE).display()),
            (Some(Notice::Aws | Notice::Relayed), _) => "aws".into(),
            (Some(Notice::Azure), _) => "azure".into(),
            (Some(Notice::Gcp), _) if self.stop.is_tight() => "gcp".into(),
            (Some(Notice::Gcp), _) => format!("gcp:{}", self.stop.time.as_secs()),
        };
        watching(spec, &source)
    }

    /// Returns when the machine ends, unless the kubelet sees to the pod's end.
    pub fn stop(&self, pod: &Pod, github: &GitHub) -> Option<Instant> {
        let Stop { notice, time, .. } = self.stop;
        if let Some(notice) = notice {
            github.timeline().note("cloud", format!("the machine will be reclaimed in {time:?} ({notice:?})"));
        }
        self.cloud.iter().for_each(|cloud| _ = cloud.reclaim_in(time));
        self.api.iter().for_each(|api| api.delete(time));
        if notice == Some(Notice::File) {
            fs::write(pod.path(NOTICE_FILE), format!("{}s\n", time.as_secs())).expect("the pod's directory is ours");
        }
        if matches!(notice, None | Some(Notice::Gcp)) {
            pod.evict_within(time);
            return None;
        }
        Some(Instant::now() + time)
    }
}

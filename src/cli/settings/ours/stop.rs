//! The settings for stopping: the timeouts, the grace period, and the source of stop notices, which warn that the
//! machine is about to be taken away.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use url::Url;

use crate::cli::settings::reader::Reader;
use crate::cli::settings::values::{Limit, Value};
use crate::cli::settings::variables::*;
use crate::clients::http::server::parse_address;
use crate::clients::notice::{Cloud, GKE_WARNING, NoticeConfig, NoticeSource, relayed};
use crate::lifecycle::{GracePeriod, Policy, StopLimits, Timing};
use crate::os::duration::human;

/// `docker stop` and Compose send SIGKILL this long after the stop signal, unless they are told otherwise.
const DOCKER_GRACE_PERIOD: Duration = Duration::from_secs(10);
/// What ARC puts into the user agent of every runner that it starts, before its version.
const ARC_USER_AGENT: &str = "actions-runner-controller/";
/// A job message that has not become a job in this long is given up, unless a setting says otherwise.
const DEFAULT_PICKUP: Duration = Duration::from_secs(600);
const NOT_FILLED_IN: &str = "a variable was not filled in; Kubernetes does that only for $(NAME), \
                             and only if NAME comes earlier in the container's env";

pub fn policy(reader: &mut Reader) -> Policy {
    let mut limit = |variable| reader.get::<Limit>(variable).map(|limit| limit.0);
    let pickup_timeout = limit(RUNNER_PICKUP_TIMEOUT).unwrap_or(Some(DEFAULT_PICKUP));
    let [idle_timeout, max_age, cleanup] =
        [RUNNER_IDLE_TIMEOUT, RUNNER_MAX_AGE, RUNNER_CLEANUP_TIMEOUT].map(|variable| limit(variable).flatten());
    let (timeout, cleanup) = (reader.get(RUNNER_GRACEFUL_STOP_TIMEOUT), cleanup.unwrap_or_default());
    let grace_period = reader.get(RUNNER_TERMINATION_GRACE_PERIOD).unwrap_or_default();
    // The kubelet sets this variable in every container, so without it we are not in a pod.
    let outside_kubernetes = reader.raw("KUBERNETES_SERVICE_HOST").is_none();
    let assumed_period = (outside_kubernetes && timeout.is_none() && cleanup.is_zero()).then_some(DOCKER_GRACE_PERIOD);
    let has_jit_config = reader.raw(ACTIONS_RUNNER_INPUT_JITCONFIG.name).is_some();
    let limits = StopLimits { timeout, cleanup, grace_period, assumed_period, has_jit_config };
    if !cleanup.is_zero() && timeout.is_none() && grace_period == GracePeriod::Unset {
        reader.warnings.push(
            "RUNNER_CLEANUP_TIMEOUT has no deadline to count back from, so under `prestop --kubelet` no cleanup step runs; \
             set RUNNER_TERMINATION_GRACE_PERIOD"
                .into(),
        );
    }
    let timing = limits.timing();
    let cut = match timeout {
        Some(wanted) if wanted > timing.timeout => Some(("RUNNER_GRACEFUL_STOP_TIMEOUT", wanted)),
        _ => Some(("RUNNER_CLEANUP_TIMEOUT", cleanup)).filter(|_| {
            timing.timeout.is_zero() && !cleanup.is_zero() && (timeout.is_none() || cleanup > timing.cleanup)
        }),
    };
    if let Some((name, wanted)) = cut {
        reader.warnings.push(format!(
            "{name} is {}, but a grace period of {} leaves a job only {}, and the earlier wins; \
             set terminationGracePeriodSeconds and RUNNER_TERMINATION_GRACE_PERIOD to {}",
            human(wanted),
            human(timing.grace_period),
            human(timing.timeout),
            Timing::new(timeout, cleanup, None).grace_seconds(),
        ));
    }
    // Legacy ARC names itself in the same variable, but gives no JIT config.
    let in_scale_set = has_jit_config
        && reader.raw(GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT.name).is_some_and(|agent| agent.contains(ARC_USER_AGENT));
    // The seed for jitter comes from the kernel, through `RandomState`. The pid or the time would not do: pods that
    // start together have the same pid and nearly the same time.
    Policy { limits, pickup_timeout, idle_timeout, max_age, in_scale_set, seed: RandomState::new().hash_one(()) }
}

impl Value for GracePeriod {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("pod") {
            return Ok(Self::FromPod);
        }
        Duration::parse(text)
            .map(Self::Given)
            .map_err(|accepted| format!("{accepted}; or pod, to ask the Kubernetes API"))
    }

    fn show(&self) -> String {
        self.given().map_or("pod".into(), |period| period.show())
    }
}

impl Value for Option<NoticeSource> {
    fn parse(text: &str) -> Result<Self, String> {
        let (kind, detail) = text.split_once(':').map_or((text, None), |(kind, detail)| (kind, Some(detail.trim())));
        Ok(Some(match (kind.trim().to_ascii_lowercase().as_str(), detail) {
            ("aws", None) => NoticeSource::Aws,
            ("gcp", None) => NoticeSource::Gcp { window: GKE_WARNING },
            ("gcp", Some(window)) => NoticeSource::Gcp { window: gcp_window(window)? },
            ("azure", None) => NoticeSource::Azure,
            ("file", Some(path)) if !path.is_empty() => NoticeSource::File(path.into()),
            ("auto", None) => return Ok(Cloud::of_this_machine().map(Cloud::source)),
            ("node" | "http", Some(rest)) if rest.contains('$') => return Err(NOT_FILLED_IN.into()),
            ("node", Some(address)) => NoticeSource::Relay(NodeRelay::parse(address)?.0),
            ("http", Some(rest)) => NoticeSource::Relay(relay_url(rest)?),
            _ if bool::parse(text) == Ok(false) => return Ok(None),
            _ => {
                return Err("expected aws, gcp, gcp:DURATION, azure, auto, file:PATH, \
                            a relay's node:ADDRESS or http://HOST:PORT, or off"
                    .into());
            }
        }))
    }

    fn show(&self) -> String {
        self.as_ref().map_or("off".into(), ToString::to_string)
    }
}

fn gcp_window(text: &str) -> Result<Duration, String> {
    let window = Duration::parse(text).ok().filter(|window| !window.is_zero());
    window.ok_or_else(|| "expected the time from a preemption to this container's end, such as gcp:30s".into())
}

/// The relay on a node, which is given by the node's IP address.
struct NodeRelay(Url);

impl Value for NodeRelay {
    fn parse(text: &str) -> Result<Self, String> {
        let expected = "expected the node's IP address alone, as the downward API's status.hostIP gives it; \
                        for a name or another port, write http://HOST:PORT in RUNNER_STOP_NOTICE";
        let address = text.trim_matches(['[', ']']).parse::<IpAddr>().map_err(|_| expected)?;
        relay_url(&format!("//{}", SocketAddr::new(address, relayed::PORT))).map(Self)
    }

    fn show(&self) -> String {
        self.0.host_str().unwrap_or_default().into()
    }
}

/// Parses a relay's address. `rest` is the text after `http:`. An IPv6 address may lack its brackets, since
/// `$(NODE_IP)` expands without them.
fn relay_url(rest: &str) -> Result<Url, String> {
    let place = rest.strip_prefix("//").unwrap_or_default().trim_end_matches('/');
    let address = parse_address(place).ok().filter(|address: &SocketAddr| !address.ip().is_unspecified());
    let place = address.filter(SocketAddr::is_ipv6).map_or(place.into(), |address| address.to_string());
    let url = Url::parse(&format!("http://{place}")).ok();
    url.filter(|url| url.as_str() == format!("{}/", url.origin().ascii_serialization()))
        .ok_or_else(|| "expected the relay's address as http://HOST:PORT, with nothing after it".into())
}

fn notices(reader: &mut Reader, source: NoticeSource) -> Option<NoticeConfig> {
    let endpoint =
        reader.get(RUNNER_STOP_NOTICE_ENDPOINT).or_else(|| Url::parse(RUNNER_STOP_NOTICE_ENDPOINT.default).ok())?;
    if endpoint.scheme() != "http" {
        reader.reject(RUNNER_STOP_NOTICE_ENDPOINT, "expected a URL that starts with http://");
    }
    Some(NoticeConfig { source, endpoint, pod_uid: None })
}

/// The source of notices for a runner's pod. A bad UID costs only the news of the pod's deletion, and not the notices.
pub fn notices_for_pod(reader: &mut Reader) -> Option<NoticeConfig> {
    let pod_uid = reader.get::<PodUid>(RUNNER_POD_UID).map(|uid| uid.0);
    // `inject` cannot set RUNNER_STOP_NOTICE in a container with `envFrom`, where it would hide the user's own.
    let is_wired = pod_uid.is_some() && !reader.is_set(RUNNER_STOP_NOTICE);
    let config = reader.all_or_nothing(RUNNER_STOP_NOTICE, |reader| {
        let source = if is_wired {
            Some(NoticeSource::Relay(reader.get::<NodeRelay>(RUNNER_NODE_IP)?.0))
        } else {
            reader.get(RUNNER_STOP_NOTICE)?
        };
        notices(reader, source?)
    });
    Some(NoticeConfig { pod_uid, ..config? })
}

struct PodUid(String);

impl Value for PodUid {
    fn parse(text: &str) -> Result<Self, String> {
        let is_uid = text.len() <= 64 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let expected = "expected the pod's UID, from valueFrom: {fieldRef: {fieldPath: metadata.uid}}";
        is_uid.then(|| Self(text.into())).ok_or_else(|| expected.into())
    }

    fn show(&self) -> String {
        self.0.clone()
    }
}

/// The source of notices for the `relay` command. Another relay is refused: the address could be this relay's own, and
/// it would then look healthy for ever without seeing a notice. None is no fault if `auto` has found no cloud, or if
/// the relay `watches_pods`.
pub fn notices_for_relay(reader: &mut Reader, watches_pods: bool) -> Option<NoticeConfig> {
    let is_auto = reader.raw(RUNNER_STOP_NOTICE.name).is_some_and(|text| text.trim().eq_ignore_ascii_case("auto"));
    let notices = reader.get(RUNNER_STOP_NOTICE).flatten().and_then(|source| notices(reader, source));
    let is_usable = notices.as_ref().map_or(is_auto || watches_pods, |it| !matches!(it.source, NoticeSource::Relay(_)));
    if !is_usable && reader.problems.is_empty() {
        reader.problem("relay needs RUNNER_STOP_NOTICE to be auto, aws, gcp, gcp:DURATION, azure or file:PATH");
    }
    notices
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_as_people_and_kubernetes_write_them() {
        for (text, understood) in [
            ("GCP", "gcp:15s"),
            ("gcp: 120", "gcp:2m"),
            ("File:/run/A b", "file:/run/A b"),
            ("HTTP://10.0.0.7:9479/", "http://10.0.0.7:9479"),
            ("http://fd00::7:9479", "http://[fd00::7]:9479"),
            ("http://[fd00::7]:9479", "http://[fd00::7]:9479"),
            ("http://relay:9479", "http://relay:9479"),
            ("node:10.0.0.7", "http://10.0.0.7:9479"),
            ("Node: fd00::7", "http://[fd00::7]:9479"),
            ("node:[fd00::7]", "http://[fd00::7]:9479"),
            ("no", "off"),
        ] {
            assert_eq!(Option::<NoticeSource>::parse(text).map(|source| source.show()), Ok(understood.into()));
        }
        for (text, remedy) in [
            ("http://$(NODE_IP):9479", "earlier in the container's env"),
            ("node:$(RUNNER_NODE_IP)", "earlier in the container's env"),
            ("node:", "status.hostIP"),
            ("node:10.0.0.7:9479", "write http://HOST:PORT"),
            ("http://:9479", "http://HOST:PORT"),
            ("http://10.0.0.7:9479/latest", "nothing after it"),
            ("https://10.0.0.7:9479", "http://HOST:PORT"),
            ("10.0.0.7:9479", "http://HOST:PORT"),
            ("gcp:0", "gcp:30s"),
            ("gcp:soon", "gcp:30s"),
            ("aws:2m", "expected aws"),
        ] {
            assert!(Option::<NoticeSource>::parse(text).unwrap_err().contains(remedy), "{text}");
        }
    }
}

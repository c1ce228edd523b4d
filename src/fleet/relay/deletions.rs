//! What the relay knows of its node's pods: when each deletion ends, which pods the kubelet evicts, and who may be told
//! of that. Time is an argument.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::pod::Pod;
use crate::clients::notice::PodDeletion;

/// A pod whose object has gone is remembered for this long. After a forced deletion its containers still run, and it
/// may be between two requests, or cut off for a while.
const REMEMBERED: Duration = Duration::from_secs(300);

/// The server's clock and a deletion's end are both rounded down to a second, so the time left that they give can be
/// wrong by this much either way.
const ROUNDING: Duration = Duration::from_secs(1);
/// The time that a change may take to arrive and still count as having been seen as it happened.
const DELIVERY: Duration = Duration::from_millis(500);

/// One moment, by this machine's monotonic clock and by the API server's clock.
#[derive(Clone, Copy)]
pub(super) struct Now {
    pub instant: Instant,
    pub on_server: SystemTime,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Seen {
    InList,
    InWatch,
}

#[derive(Default)]
pub(super) struct Deletions {
    /// The pods by UID, since a name can be used again at once.
    pods: HashMap<String, Entry>,
}

#[derive(Default)]
struct Entry {
    namespace: String,
    own_period: Duration,
    addresses: Vec<IpAddr>,
    disruption: Option<String>,
    /// The period of the deletion, and its end.
    deletion: Option<(Duration, Instant)>,
    /// The message of the kubelet's Event.
    eviction: Option<String>,
    /// Whether a list has begun that has not shown this pod yet.
    is_unlisted: bool,
    gone_since: Option<Instant>,
}

impl Deletions {
    pub fn update(&mut self, pod: &Pod, seen: Seen, now: Now) {
        let entry = self.pods.entry(pod.uid().into()).or_default();
        pod.namespace().clone_into(&mut entry.namespace);
        // A deletion keeps the first cause that it had, which may show only after the deletion itself.
        entry.disruption = entry.disruption.take().filter(|_| entry.deletion.is_some()).or(pod.disruption());
        (entry.own_period, entry.addresses, entry.is_unlisted) = (pod.own_period(), pod.own_addresses(), false);
        match (pod.deletion_period(), entry.deletion) {
            (Some(period), None) => entry.deletion = Some((period, now.instant + time_left(pod, period, seen, now))),
            (Some(period), Some(_)) => entry.shorten(period, now.instant),
            (None, _) => {}
        }
    }

    pub fn remove(&mut self, last_state: &Pod, now: Now) {
        self.update(last_state, Seen::InWatch, now);
        self.pods.get_mut(last_state.uid()).into_iter().for_each(|entry| entry.set_gone(now.instant));
    }

    pub fn begin_list(&mut self) {
        self.pods.values_mut().for_each(|entry| entry.is_unlisted = true);
    }

    /// Takes each pod that the list did not show as deleted by force. Returns how many it did show.
    pub fn complete_list(&mut self, now: Instant) -> usize {
        self.pods.values_mut().filter(|entry| entry.is_unlisted).for_each(|entry| entry.set_gone(now));
        self.pods.values().filter(|entry| !entry.is_unlisted).count()
    }

    /// When `forget` next has something to do.
    pub fn next_expiry(&self) -> Option<Instant> {
        self.pods.values().filter_map(|entry| Some(entry.gone_since? + REMEMBERED)).min()
    }

    pub fn forget(&mut self, now: Instant) {
        self.pods.retain(|_, entry| entry.gone_since.is_none_or(|since| now < since + REMEMBERED));
    }

    pub fn set_evicted(&mut self, uid: &str, message: String) {
        if let Some(entry) = self.pods.get_mut(uid) {
            entry.eviction = Some(message);
        }
    }

    pub fn of(&self, uid: &str, asker: IpAddr) -> Option<PodDeletion> {
        let entry = self.entry(uid, asker)?;
        let (period, end) = entry.deletion?;
        Some(PodDeletion { period, pod_period: entry.own_period, end, disruption: entry.disruption.clone() })
    }

    pub fn eviction_of(&self, uid: &str, asker: IpAddr) -> Option<String> {
        self.entry(uid, asker)?.eviction.clone()
    }

    /// Returns the pod's namespace, if nothing is known that would stop the pod.
    pub fn namespace_if_undisturbed(&self, uid: &str, asker: IpAddr) -> Option<String> {
        let entry = self.entry(uid, asker).filter(|entry| entry.deletion.is_none() && entry.eviction.is_none())?;
        Some(entry.namespace.clone())
    }

    /// Returns what is known of the pod `uid`, unless `asker` is known to be another pod's address. Any other address is
    /// served, because a network plugin may replace a pod's address with the node's.
    fn entry(&self, uid: &str, asker: IpAddr) -> Option<&Entry> {
        let has_address = |entry: &Entry| entry.addresses.contains(&asker);
        self.pods.get(uid).filter(|entry| has_address(entry) || !self.pods.values().any(has_address))
    }
}

impl Entry {
    /// The API server counts a shorter period from the start of the first. If that end has passed, it sets the end to
    /// now and the period to 1, which also gives an end in the past here.
    fn shorten(&mut self, period: Duration, now: Instant) {
        let (before, end) = self.deletion.unwrap_or((period, now));
        self.deletion = Some((period.min(before), end.checked_sub(before.saturating_sub(period)).unwrap_or(now)));
    }

    /// An object goes with a period of 0, whether by force or because the kubelet has stopped its containers. In the
    /// second case nobody is left to ask.
    fn set_gone(&mut self, now: Instant) {
        self.shorten(Duration::ZERO, now);
        self.gone_since.get_or_insert(now);
    }
}

/// The time that is left of a deletion that has not been seen before.
///
/// The kubelet counts the period from when it sees the deletion, so one that has just happened has all of it. But a
/// watch that resumes also delivers old changes, and only the server's clock tells those apart. An old one gets the
/// least time that may be left.
fn time_left(pod: &Pod, period: Duration, seen: Seen, now: Now) -> Duration {
    let Some(end) = pod.deletion_end() else { return period };
    let is_new = seen == Seen::InWatch && end + ROUNDING + DELIVERY >= now.on_server + period;
    if is_new { period } else { end.duration_since(now.on_server + ROUNDING).unwrap_or_default().min(period) }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    const NODE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));

    fn pod(metadata: Value) -> Pod {
        let mut pod = json!({"metadata": metadata, "spec": {"terminationGracePeriodSeconds": 3600}});
        (pod["metadata"]["uid"], pod["metadata"]["resourceVersion"]) = (json!("a"), json!("1"));
        serde_json::from_value(pod).unwrap()
    }

    #[test]
    fn a_pod_whose_object_has_gone_is_answered_for_a_while_and_then_forgotten() {
        let (mut deletions, now) = (Deletions::default(), Now { instant: Instant::now(), on_server: UNIX_EPOCH });
        deletions.update(&pod(json!({})), Seen::InList, now);
        assert_eq!(deletions.next_expiry(), None);
        // Later lists do not show the pod either, and must not keep it for ever.
        for later in [Duration::ZERO, REMEMBERED / 2] {
            deletions.begin_list();
            deletions.complete_list(now.instant + later);
            deletions.forget(now.instant + later);
            assert_eq!(deletions.of("a", NODE).map(|it| (it.period, it.end)), Some((Duration::ZERO, now.instant)));
        }
        assert_eq!(deletions.next_expiry(), Some(now.instant + REMEMBERED));
        deletions.forget(now.instant + REMEMBERED);
        assert!(deletions.pods.is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_end_is_near_the_true_one_however_the_servers_times_were_rounded(
            deleted_at in 5_000..6_000u64,
            period in 0..120u64,
            delay in prop_oneof![0..500u64, 0..5_000u64, 0..200_000u64],
            clock_lag in 0..1_000u64,
            is_listed: bool,
        ) {
            let [deleted_at, delay, clock_lag] = [deleted_at, delay, clock_lag].map(Duration::from_millis);
            let end = humantime::format_rfc3339_seconds(UNIX_EPOCH + deleted_at + Duration::from_secs(period));
            let pod = pod(json!({"deletionTimestamp": end.to_string(), "deletionGracePeriodSeconds": period}));
            let now = Now { instant: Instant::now(), on_server: UNIX_EPOCH + deleted_at + delay - clock_lag };
            let mut deletions = Deletions::default();
            deletions.update(&pod, if is_listed { Seen::InList } else { Seen::InWatch }, now);

            let told = deletions.of("a", NODE).unwrap().end - now.instant;
            let truth = Duration::from_secs(period).saturating_sub(delay);
            prop_assert!(told + 2 * ROUNDING >= truth);
            if is_listed || delay > 2 * ROUNDING + DELIVERY {
                prop_assert!(told <= truth);
            } else if delay <= DELIVERY {
                prop_assert_eq!(told, Duration::from_secs(period));
            }
        }
    }
}

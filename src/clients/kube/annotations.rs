//! Which annotations the guard sets, and how it remembers what was there.

use serde_json::{Map, Value};

const GUARD: [(&str, &str); 3] = [
    ("karpenter.sh/do-not-disrupt", "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    // The largest there is. A ReplicaSet that scales down removes the cheapest pods first.
    ("controller.kubernetes.io/pod-deletion-cost", "2147483647"),
];
/// On the pod itself, and set in the same patch, so that a restarted container can still undo the guard.
const SAVED: &str = "runner-supervisor/before-job";

/// A merge patch, in which null removes a key. None if there is nothing to change.
pub fn change(present: &Value, busy: bool) -> Option<Value> {
    let from = |source: &Value| -> Map<String, Value> {
        GUARD.iter().map(|(key, _)| ((*key).to_owned(), source[key].clone())).collect()
    };
    let (mut patch, saved) = match (busy, present[SAVED].as_str()) {
        (true, None) => (
            GUARD.iter().map(|(key, value)| ((*key).to_owned(), (*value).into())).collect(),
            Value::from(from(present)).to_string().into(),
        ),
        (false, Some(saved)) => (from(&serde_json::from_str(saved).unwrap_or_default()), Value::Null),
        (true, Some(_)) | (false, None) => return None,
    };
    patch.insert(SAVED.into(), saved);
    Some(patch.into())
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn after_any_jobs_the_pod_has_what_it_had(before in btree_map(select(vec![GUARD[0].0, GUARD[1].0, GUARD[2].0, "other"]), ".*", 0..4), busy: Vec<bool>) {
            let before = serde_json::to_value(before).unwrap();
            let mut pod = before.clone();
            for busy in busy.into_iter().chain([false]) {
                for (key, value) in change(&pod, busy).iter().flat_map(|patch| patch.as_object().unwrap().clone()) {
                    pod[key] = value;
                }
                pod.as_object_mut().unwrap().retain(|_, value| !value.is_null());
                prop_assert!(if busy { GUARD.iter().all(|(key, value)| pod[key] == *value) } else { pod == before }, "{pod}");
            }
        }
    }
}

//! The exit codes of a scale set, in both modes. The Listener starts at 1 s and listens at 2 s.

use super::managed_driver::managed;
use super::plan::*;
use super::wrap_driver::wrapped;
use crate::lifecycle::*;

/// Returns the exit codes of managed mode and of wrap mode, for a pod that the kubelet evicts at 10 s.
fn exit_codes(mut plan: Plan, grace: Time) -> [Option<u8>; 2] {
    plan.kubelet = Some(Kubelet { at: secs(10), spec: HOUR, grace, has_hook: true, is_deletion: false });
    plan.registration = Registration { ephemeral: true, owner: Owner::Controller };
    (plan.requests, plan.policy.in_scale_set) = (Vec::new(), true);
    [managed(plan.clone()).exit_code, wrapped(plan).exit_code]
}

fn with_job(length: Time) -> Plan {
    Plan { jobs: vec![job(secs(5), length, AbortResponse::StepNeedsKill)], ..Plan::default() }
}

#[test]
fn an_eviction_for_a_storage_limit_fails_the_pod_unless_the_job_had_time() {
    assert_eq!(exit_codes(with_job(HOUR), secs(1)), [Some(143); 2]);
    assert_eq!(exit_codes(with_job(secs(60)), HOUR), [Some(0); 2]);
}

#[test]
fn an_idle_runners_config_is_used_again_only_if_its_session_was_closed() {
    assert_eq!(exit_codes(Plan::default(), HOUR), [Some(143); 2]);
    assert_eq!(exit_codes(Plan { listener_hangs: true, ..Plan::default() }, HOUR), [Some(0); 2]);
}

/// ARC deletes the registration and then the pod, so the stop often comes while the Listener is leaving.
#[test]
fn a_scale_down_is_0_also_if_the_stop_comes_before_the_listeners_exit() {
    for fault in [Fault::RegistrationDeleted, Fault::PollFails { registration_unknown: true }] {
        let plan = Plan { faults: vec![(millis(9990), fault)], ..Plan::default() };
        assert_eq!(exit_codes(plan, HOUR), [Some(0); 2], "{fault:?}");
    }
}

#[test]
fn after_a_scale_down_the_exit_waits_for_the_kubelets_stop() {
    let exits_at = |in_scale_set, stop_at| {
        let mut plan = Plan { faults: vec![(secs(9), Fault::RegistrationDeleted)], ..Plan::default() };
        plan.listener_exits = vec![(secs(10), ExitCause::Finished)];
        plan.requests = vec![(stop_at, Request::Terminate)];
        plan.registration = Registration { ephemeral: true, owner: Owner::Controller };
        plan.policy.in_scale_set = in_scale_set;
        managed(plan).world.now.as_secs()
    };
    assert_eq!(exits_at(true, secs(11)), 11);
    assert_eq!(exits_at(true, HOUR), 12);
    assert_eq!(exits_at(false, secs(11)), 10);
}

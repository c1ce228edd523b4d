//! Property tests that play random plans, and check the state of the world when the supervisor exits.

use proptest::prelude::*;
use proptest::{option, result};

use super::life::{Driver, Life};
use super::managed_driver::managed;
use super::plan::*;
use super::random::*;
use super::world::Outcome;
use super::wrap_driver::wrapped;
use crate::lifecycle::*;

#[track_caller]
fn assert_exits_unharmed<D: Driver>(life: &Life<D>) {
    assert!(life.exit_code.is_some() && life.world.sidecars_released, "{}", life.history());
    assert_eq!(life.world.harms(), [], "{}", life.history());
}

#[track_caller]
fn assert_no_job_stranded<D: Driver>(life: &Life<D>) {
    assert_exits_unharmed(life);
    assert!(!life.world.outcomes.contains(&Outcome::Stranded), "{}", life.history());
}

/// Delays every stop by 2 s, which is when the Listeners begin to listen. Until wrap mode has seen a Listener, it is a
/// plain init and has no deadline.
fn after_the_start(mut plan: Plan) -> Plan {
    plan.requests.iter_mut().for_each(|(at, _)| *at += secs(2));
    plan.kubelet.iter_mut().for_each(|kubelet| kubelet.at += secs(2));
    plan
}

/// Changes the plan to have a single script, with a quick trap or next line, below programs that only pass signals on.
fn below_inits_and_launchers(mut plan: Plan, shell: Shell) -> Plan {
    plan.command.programs.retain(|program| !matches!(program, Program::Shell(_)));
    plan.command.programs.push(Program::Shell(shell));
    (plan.policy.limits, plan.policy.idle_timeout, plan.policy.max_age) = Default::default();
    plan.requests = vec![(plan.requests[0].0 + secs(2), Request::Terminate)];
    plan.listener_exits.clear();
    plan.jobs.retain(|job| matches!(job.pickup, Pickup::After(_)));
    Plan { listener_hangs: false, ..plan }
}

macro_rules! in_both_modes {
    ($module:ident, $play:expr) => {
        mod $module {
            use super::*;

            proptest! {
                #![proptest_config(crate::seeded(1000))]

                #[test]
                fn every_stop_ends_unharmed_before_its_sigkill(plan in plan()) {
                    let life = $play(plan);
                    assert_exits_unharmed(&life);
                    prop_assert!(life.world.now < life.last_deadline, "{}", life.history());
                }

                /// This holds whatever the jobs do, given the usual reserve and Listeners that do not die.
                #[test]
                fn no_job_that_got_a_worker_is_stranded(mut plan in plan(), timeout in option::of(moment())) {
                    plan.policy.limits = StopLimits { timeout, grace_period: GracePeriod::Unset, ..plan.policy.limits };
                    plan.listener_exits.clear();
                    for (_, request) in &mut plan.requests {
                        if let Request::MachineEnds { within } = request {
                            *within += secs(30);
                        }
                    }
                    plan.jobs.retain(|job| matches!(job.pickup, Pickup::After(_)));
                    assert_no_job_stranded(&$play(plan));
                }

                /// This holds whatever grace period the settings give, and whatever the Kubernetes API does.
                #[test]
                fn with_the_hook_every_job_is_reported_before_sigkill(
                    plan in plan(),
                    kubelet in kubelet(),
                    from_pod: bool,
                    api in option::of((moment(), result::maybe_ok(Just(()), Just("403".to_owned())))),
                ) {
                    let mut plan = Plan { api, ..stopped_only_by(kubelet, plan) };
                    if from_pod {
                        plan.policy.limits.grace_period = GracePeriod::FromPod;
                    }
                    assert_no_job_stranded(&$play(plan));
                }

                /// This holds however late the relay's news comes.
                #[test]
                fn with_the_hook_and_the_relay_every_job_is_reported(plan in plan(), kubelet in kubelet(), delay in moment()) {
                    assert_no_job_stranded(&$play(Plan { relay: Some(delay), ..stopped_only_by(kubelet, plan) }));
                }

                #[test]
                fn with_the_api_and_no_hook_every_deletion_is_met(plan in plan(), kubelet in kubelet()) {
                    let mut plan = stopped_only_by(Kubelet { has_hook: false, is_deletion: true, ..kubelet }, plan);
                    plan.policy.limits.grace_period = GracePeriod::FromPod;
                    assert_no_job_stranded(&$play(plan));
                }

                #[test]
                fn a_retirement_ends_and_cuts_no_job_short(mut plan in plan(), age in moment()) {
                    (plan.requests, plan.listener_exits, plan.worker_crashes) = Default::default();
                    (plan.prepare, plan.policy.max_age) = (Plan::default().prepare, Some(age));
                    plan.jobs.retain(|job| matches!(job.pickup, Pickup::After(_)));
                    let life = $play(plan);
                    assert_no_job_stranded(&life);
                    prop_assert!(!life.world.outcomes.contains(&Outcome::Failed));
                }

                /// This holds if the supervisor is quicker than a Listener's next poll. Whole jobs, as on GHES, are
                /// left out, since the supervisor waits for such a job instead.
                #[test]
                fn no_job_is_taken_after_a_request(plan in plan()) {
                    let mut plan = Plan { freeze_takes: millis(2), listener_exits: Vec::new(), whole_jobs: false, ..plan };
                    plan.jobs.retain(|job| matches!(job.pickup, Pickup::After(_)));
                    plan.policy.pickup_timeout = None;
                    let life = $play(plan);
                    let asked = life.world.plan.requests.iter().map(|(at, _)| *at).min().unwrap();
                    prop_assert!(life.world.taken.iter().all(|&at| at <= asked + millis(2)), "{:?}{}", life.world.taken, life.history());
                }
            }
        }
    };
}

in_both_modes!(in_managed_mode, managed);
in_both_modes!(in_wrap_mode, |plan| wrapped(after_the_start(plan)));

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn a_managed_runner_is_neither_registered_nor_launched_after_a_request(plan in plan()) {
        let asked = plan.requests.iter().map(|(at, _)| *at).min().unwrap();
        let life = managed(plan);
        prop_assert!([life.launches(), life.starts(managed::Task::Register)].concat().iter().all(|&at| at <= asked));
    }

    #[test]
    fn exit_code_7_is_only_ever_the_listeners_own(plan in plan()) {
        let outdated = plan.listener_exits.iter().any(|(_, cause)| *cause == ExitCause::Outdated);
        prop_assert!(managed(plan).exit_code != Some(7) || outdated);
    }

    #[test]
    fn a_scripts_trap_or_else_its_next_line_runs(plan in plan(), trap: bool, job_control: bool) {
        let mut plan = below_inits_and_launchers(plan, Shell { trap, job_control, ..Shell::default() });
        plan.registration.ephemeral = false;
        let life = wrapped(plan);
        assert_no_job_stranded(&life);
        let script = life.world.processes.last().unwrap();
        let found = (script.trap_ran, script.next_line_ran, life.world.registered, life.exit_code);
        prop_assert_eq!(found, (trap, !trap, 0, Some(0)), "{}", life.history());
    }

    /// This holds whenever the stop comes, even in the middle of `config.sh`.
    #[test]
    fn with_runner_deregister_nothing_stays_registered(mut plan in plan(), configure_takes in moment()) {
        plan.command = Command { deregister: true, configure_takes, ..plan.command };
        (plan.deregister, plan.policy.limits) = (vec![Some((millis(300), Ok(Removal::Removed)))], StopLimits::default());
        plan.requests = vec![(plan.requests[0].0, Request::Terminate)];
        plan.jobs.retain(|job| matches!(job.pickup, Pickup::After(_)));
        plan.listener_exits.clear();
        let life = wrapped(plan);
        assert_no_job_stranded(&life);
        prop_assert_eq!(life.world.registered, 0, "{}", life.history());
    }
}

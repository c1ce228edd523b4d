//! Proptest strategies that generate random plans and their parts.

use std::time::Duration;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::plan::*;
use crate::lifecycle::*;

/// A random time. The times are clustered, so that events often happen within milliseconds of each other.
pub fn moment() -> impl Strategy<Value = Time> {
    (select(vec![0, 1000, 2000, 5000, 20_000, 700_000]), prop_oneof![0_u64..5, 0_u64..200, 0_u64..20_000])
        .prop_map(|(base, offset)| millis(base + offset))
}

pub fn request() -> impl Strategy<Value = Request> {
    prop_oneof![
        3 => select(vec![Request::Terminate, Request::Interrupt, Request::PreStop, Request::Notice]),
        1 => Just(Request::Abort),
        1 => moment().prop_map(|within| Request::MachineEnds { within }),
    ]
}

pub fn exit_cause() -> impl Strategy<Value = ExitCause> {
    use ExitCause::*;
    select(vec![Finished, Fatal, Retryable, Retryable, Updating, Updating, SessionConflict, Outdated, Signal(9)])
}

pub fn failure() -> impl Strategy<Value = Failure> {
    prop_oneof![1 => Just(Failure::permanent("no")), 3 => option::of(moment()).prop_map(|wait| Failure::Transient { cause: "later".into(), wait })]
}

pub fn replies<T: Clone + std::fmt::Debug>(success: T) -> impl Strategy<Value = Vec<Reply<Result<T, Failure>>>> {
    let reply = (select(vec![millis(5), secs(1)]), proptest::result::maybe_ok_weighted(0.8, Just(success), failure()));
    vec(option::weighted(0.95, reply), 1..4)
}

pub fn policy() -> impl Strategy<Value = Policy> {
    let grace_period = prop_oneof![Just(GracePeriod::Unset), moment().prop_map(GracePeriod::Given)];
    let limits =
        (option::of(moment()), select(vec![0, 0, 2, 60]), grace_period).prop_map(|(timeout, cleanup, grace_period)| {
            StopLimits { timeout, cleanup: secs(cleanup), grace_period, assumed_period: None, has_jit_config: false }
        });
    let limit = || option::weighted(0.3, moment());
    (limits, option::weighted(0.9, select(vec![secs(30), secs(600)])), limit(), limit(), any::<u64>()).prop_map(
        |(limits, pickup_timeout, idle_timeout, max_age, seed)| Policy {
            limits: StopLimits { has_jit_config: seed % 2 == 0, ..limits },
            pickup_timeout,
            idle_timeout,
            max_age,
            in_scale_set: false,
            seed,
        },
    )
}

pub fn registration() -> impl Strategy<Value = Registration> {
    (any::<bool>(), select(vec![Owner::Supervisor, Owner::Supervisor, Owner::Controller, Owner::User]))
        .prop_map(|(ephemeral, owner)| Registration { ephemeral, owner })
}

fn job_plan() -> impl Strategy<Value = JobPlan> {
    let pickup = prop_oneof![8 => (0_u64..400).prop_map(|delay| Pickup::After(millis(delay))), 1 => Just(Pickup::Skipped), 1 => Just(Pickup::Never)];
    let response = select(vec![
        AbortResponse::StepDiesOfInterrupt,
        AbortResponse::StepNeedsKill,
        AbortResponse::WorkerLogsNothing,
        AbortResponse::WorkerHangs,
    ]);
    (moment(), pickup, moment(), response).prop_map(|(queued, pickup, length, response)| JobPlan {
        queued,
        pickup,
        length,
        response,
    })
}

pub fn teardown_step() -> impl Strategy<Value = TeardownStep> {
    use TeardownStep::*;
    select(vec![LastEvents, Services, LastWrites, Release, Output])
}

fn command() -> impl Strategy<Value = Command> {
    use {Program::*, Then::*};
    let shell =
        (any::<[bool; 2]>(), proptest::bool::weighted(0.2), select(vec![Exits, Exits, Exits, Hangs, StartsAgain]))
            .prop_map(|([trap, job_control], forgetful, then)| {
                Shell(super::plan::Shell { trap, job_control, forgetful, then })
            })
            .boxed();
    let outer = prop_oneof![2 => select(vec![Tini, DumbInit, Sudo, Su, Supervisord]), 1 => shell.clone()];
    (vec(outer, 0..3), shell, 1_usize..4, any::<bool>()).prop_map(|(outer, shell, listeners, deregister)| Command {
        programs: [outer, vec![shell]].concat(),
        listeners,
        deregister,
        ..Plan::default().command
    })
}

prop_compose! {
    pub fn plan()(
        (policy, registration) in (policy(), registration()),
        prepare in option::weighted(0.97, (select(vec![Duration::ZERO, secs(1)]), proptest::result::maybe_ok_weighted(0.97, Just(()), Just("no docker".to_owned())))),
        (register, deregister) in (replies(()), replies(Removal::Removed)),
        jobs in vec(job_plan(), 0..4),
        mut requests in vec((moment(), request()), 1..3),
        listener_exits in prop_oneof![Just(vec![]), vec((moment(), exit_cause()), 1..4)],
        worker_crashes in vec(moment(), 0..2),
        (listener_hangs, unwatched, whole_jobs) in (proptest::bool::weighted(0.2), proptest::bool::weighted(0.3), proptest::bool::weighted(0.3)),
        freeze_takes in select(vec![millis(2), millis(150)]),
        (slow_teardown, command) in (vec((teardown_step(), moment()), 0..2), command()),
    ) -> Plan {
        // A second notice replaces the first.
        requests.dedup_by(|one, other| matches!((one.1, other.1), (Request::MachineEnds { .. }, Request::MachineEnds { .. })));
        Plan { policy, registration, prepare, register, deregister, jobs, requests, listener_exits, worker_crashes, whole_jobs, listener_hangs, unwatched, freeze_takes, slow_teardown, command, ..Plan::default() }
    }
}

pub fn kubelet() -> impl Strategy<Value = Kubelet> {
    let period = || select(vec![1, 2, 3, 5, 10, 16, 20, 30, 60, 600, 3600]).prop_map(secs);
    (moment(), period(), period(), any::<bool>()).prop_map(|(at, spec, grace, is_deletion)| Kubelet {
        at,
        spec,
        grace,
        has_hook: true,
        is_deletion,
    })
}

/// Changes the plan so that only the kubelet asks for a stop, no Listener dies, and every job reaches a Worker.
pub fn stopped_only_by(kubelet: Kubelet, mut plan: Plan) -> Plan {
    (plan.kubelet, plan.requests, plan.listener_exits) = (Some(kubelet), Vec::new(), Vec::new());
    plan.jobs.retain(|job| matches!(job.pickup, Pickup::After(_)));
    plan
}

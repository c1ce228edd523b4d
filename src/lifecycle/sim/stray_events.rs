//! Property tests that send the lifecycle arbitrary events in any order, even sequences that no real pod could produce.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::{option, result};

use super::plan::{millis, ordinary_step, received_request, secs};
use super::random::*;
use crate::lifecycle::DockerState;
use crate::lifecycle::entrypoint::{Entrypoint, Role};
use crate::lifecycle::wrapped::{CommandEvidence, WrapMode, WrapPolicy};
use crate::lifecycle::*;

fn pod_evidence() -> impl Strategy<Value = PodEvidence> {
    use {Cancellation::*, WorkerState::*};
    let worker = select(vec![Alive(NotYet), Alive(Underway), Alive(Unknown), LeftToListener, Unreported, Reported]);
    let forgiven = StepEvidence { forgiven: 1, ..StepEvidence::default() };
    let steps = select(vec![StepEvidence::default(), forgiven, ordinary_step(1), ordinary_step(2)]);
    let poll_failure = (1_u32..3, any::<bool>()).prop_map(|(number, registration_unknown)| PollFailure {
        number,
        retry_in: secs(1),
        registration_unknown,
    });
    let dismissal = select(vec![None, None, Some(Dismissal::Acknowledged), Some(Dismissal::Ignored)]);
    let counts = (option::weighted(0.3, 1_u32..3), 0_u32..4, (0_u64..100).prop_map(millis));
    let evidence = (any::<[bool; 15]>(), counts, worker, steps, option::weighted(0.2, poll_failure), dismissal)
        .prop_map(|(flags, (message, workers_started, cpu_time), worker, steps, poll_failure, dismissal)| {
            RunnerEvidence {
                listener: flags[0],
                listening: flags[1],
                ephemeral: flags[2],
                registered: flags[3],
                registration_gone: flags[4],
                job_in_message: flags[5],
                previous_job_reported: flags[6],
                unnamed_child: flags[7],
                wants_cpu: flags[8],
                starting: flags[9],
                listener_quitting: flags[10],
                job: JobEvidence {
                    steps_begun: workers_started,
                    failed_at: message.filter(|_| flags[11]),
                    went_on: false,
                    told_to_cancel: flags[12],
                    ends_badly: flags[13],
                    may_be_reported: flags[14],
                },
                message,
                last_message: message,
                workers_started,
                cpu_time,
                worker,
                steps,
                poll_failure,
                dismissal,
            }
        });
    (select(vec![Visibility::Full, Visibility::Full, Visibility::ProcessesOnly]), vec(evidence, 0..3)).prop_map(
        |(visibility, runners)| PodEvidence { visibility, runners: (0..).map(RunnerId).zip(runners).collect() },
    )
}

fn managed_event() -> impl Strategy<Value = managed::Event> {
    use managed::Event::*;
    prop_oneof![
        3 => pod_evidence().prop_map(Observed),
        5 => select(vec![Prepared(Ok(())), Launched(Ok(())), Launched(Err(ExitCause::NoResources)), Frozen, UpdateFinished]),
        2 => result::maybe_ok_weighted(0.8, registration(), failure()).prop_map(Registered),
        1 => exit_cause().prop_map(ListenerExited),
        1 => any::<bool>().prop_map(|answers| Docker(if answers { DockerState::Answers } else { DockerState::Gone })),
        1 => result::maybe_ok(Just(Removal::Removed), failure()).prop_map(Deregistered),
    ]
}

fn wrap_event() -> impl Strategy<Value = wrapped::Event> {
    use {Role::*, wrapped::Event::*};
    let command = (
        vec(select(vec![Init, Launcher, Manager, Untrapped, Trapping]), 0..3),
        any::<[bool; 5]>(),
        vec(((0..3_u32).prop_map(RunnerId), exit_cause()), 0..2),
    )
        .prop_map(|(roles, [registering, deregistering, had_session, had_launch, has_child], listener_exits)| {
            CommandEvidence {
                below_script: has_child.then_some(2),
                entrypoint: Entrypoint(roles),
                registering,
                deregistering,
                had_session,
                had_launch,
                listener_exits,
            }
        });
    prop_oneof![
        4 => (pod_evidence(), command).prop_map(|(evidence, command)| Observed(evidence, command)),
        2 => Just(GateHolds),
        1 => any::<u8>().prop_map(CommandExited),
        1 => result::maybe_ok(Just(Removal::Removed), failure()).prop_map(Deregistered),
    ]
}

/// Random events, each with the milliseconds since the previous event.
fn events<Own: Strategy>(own: Own) -> impl Strategy<Value = Vec<(u64, Event<Own::Value>)>> {
    let event = (0..16, own, request(), teardown_step()).prop_map(|(kind, own, request, step)| match kind {
        3 => Event::NoticesSilent { warning: request.is_signal().then_some(secs(30)) },
        0 => Event::StopRequested(ReceivedRequest {
            from_source: !request.is_signal(),
            ..received_request(request, Time::ZERO, false)
        }),
        2 => Event::NoticeWithdrawn,
        1 => Event::TornDown(step),
        4 => Event::Job(RunnerId(0), JobEvent::Witnessed(vec![Loss::WorkerCrashed])),
        5 => Event::Job(RunnerId(0), JobEvent::ReportLacksAnnotation),
        _ => Event::Own(own),
    });
    vec((0_u64..3000, event), 0..40)
}

/// Sends the events and a SIGTERM, and then only ticks, as if nothing answered any more. The lifecycle must exit
/// exactly once, before SIGKILL.
fn assert_exits_once_and_in_time<M: Mode>(mode: M, policy: Policy, events: Vec<(u64, Event<M::Event>)>) {
    let (mut lifecycle, mut now, mut exits) = (Lifecycle::new(mode, policy), Time::ZERO, 0);
    let mut step = |lifecycle: &mut Lifecycle<M>, event, now| {
        exits += lifecycle.step(event, now).iter().filter(|action| matches!(action, Action::Exit(_))).count();
    };
    let sigterm = Event::StopRequested(received_request(Request::Terminate, Time::ZERO, false));
    for (gap, mut event) in events.into_iter().chain([(0, sigterm)]) {
        now += millis(gap);
        if let Event::StopRequested(received) = &mut event {
            received.at = now;
        }
        step(&mut lifecycle, event, now);
    }
    let sigkill = now + policy.limits.timing().grace_period.max(secs(2));
    let watchdog_deadline = lifecycle.watchdog_deadline(now).and_then(|deadline| deadline.at).unwrap();
    assert!(watchdog_deadline < sigkill);
    while let Some(wake) = lifecycle.wake_at() {
        assert!(
            lifecycle
                .watchdog_deadline(wake)
                .and_then(|deadline| deadline.at)
                .is_some_and(|at| wake < at && at < sigkill)
        );
        step(&mut lifecycle, Event::Tick, wake);
    }
    assert_eq!(exits, 1);
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn no_order_of_events_breaks_a_stop_in_managed_mode(policy in policy(), events in events(managed_event())) {
        assert_exits_once_and_in_time(managed::ManagedMode::default(), policy, events);
    }

    #[test]
    fn no_order_of_events_breaks_a_stop_in_wrap_mode(policy in policy(), events in events(wrap_event())) {
        assert_exits_once_and_in_time(WrapMode::new(WrapPolicy { has_jit_config: false, deregister: true }), policy, events);
    }
}

//! Random lives. `World` itself checks each action: no signal to a busy runner before its deadline,
//! no launch after a request, no release while a Worker lives, and nothing after the release.

use std::time::Duration;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::script::*;
use super::world::*;
use crate::lifecycle::*;

/// Bunched, so that things often happen within milliseconds of each other.
fn moment() -> impl Strategy<Value = Time> {
    (select(vec![0, 1000, 2000, 5000, 20_000, 700_000]), prop_oneof![0_u64..5, 0_u64..200, 0_u64..20_000])
        .prop_map(|(base, offset)| millis(base + offset))
}

fn request() -> impl Strategy<Value = Request> {
    prop_oneof![
        3 => select(vec![Request::Terminate, Request::Interrupt, Request::PreStop, Request::Notice]),
        1 => Just(Request::Abort),
        1 => moment().prop_map(|within| Request::MachineEnds { within }),
    ]
}

fn exit_cause() -> impl Strategy<Value = ExitCause> {
    use ExitCause::*;
    select(vec![Finished, Fatal, Retryable, Retryable, Updating, Updating, SessionConflict, Outdated, Signal(9)])
}

fn setback() -> impl Strategy<Value = Setback> {
    prop_oneof![1 => Just(Setback::last("no")), 3 => option::of(moment()).prop_map(|wait| Setback::Passing { cause: "later".into(), wait })]
}

fn replies<T: Clone + std::fmt::Debug>(success: T) -> impl Strategy<Value = Vec<Reply<Result<T, Setback>>>> {
    let reply = (select(vec![millis(5), secs(1)]), proptest::result::maybe_ok_weighted(0.8, Just(success), setback()));
    vec(option::weighted(0.95, reply), 1..4)
}

fn policy() -> impl Strategy<Value = Policy> {
    let grace_period = prop_oneof![Just(GracePeriod::Unset), moment().prop_map(GracePeriod::Given)];
    let limits = (option::of(moment()), select(vec![0, 0, 2, 60]), grace_period)
        .prop_map(|(timeout, cleanup, grace_period)| StopLimits { timeout, cleanup: secs(cleanup), grace_period });
    let limit = || option::weighted(0.3, moment());
    (limits, option::weighted(0.9, select(vec![secs(30), secs(600)])), limit(), limit(), any::<u64>()).prop_map(
        |(limits, pickup_timeout, idle_timeout, max_age, seed)| Policy {
            limits,
            pickup_timeout,
            idle_timeout,
            max_age,
            seed,
        },
    )
}

fn registration() -> impl Strategy<Value = Registration> {
    (any::<bool>(), select(vec![Owner::Supervisor, Owner::Supervisor, Owner::Controller, Owner::User]))
        .prop_map(|(ephemeral, owner)| Registration { ephemeral, owner })
}

fn job() -> impl Strategy<Value = JobPlan> {
    let pickup = prop_oneof![8 => (0_u64..400).prop_map(|delay| Pickup::After(millis(delay))), 1 => Just(Pickup::Skipped), 1 => Just(Pickup::Never)];
    let temper = select(vec![
        Temper::StepDiesOfInterrupt,
        Temper::StepNeedsKill,
        Temper::WorkerLogsNothing,
        Temper::WorkerHangs,
    ]);
    (moment(), pickup, moment(), temper).prop_map(|(queued, pickup, length, temper)| JobPlan {
        queued,
        pickup,
        length,
        temper,
    })
}

prop_compose! {
    fn script()(
        (policy, registration) in (policy(), registration()),
        prepare in option::weighted(0.97, (select(vec![Duration::ZERO, secs(1)]), proptest::result::maybe_ok_weighted(0.97, Just(()), Just("no docker".to_owned())))),
        (register, deregister) in (replies(()), replies(Removal::Removed)),
        jobs in vec(job(), 0..4),
        requests in vec((moment(), request()), 1..3),
        listener_exits in prop_oneof![Just(vec![]), vec((moment(), exit_cause()), 1..4)],
        worker_crashes in vec(moment(), 0..2),
        (listener_deaf, unwatched) in (proptest::bool::weighted(0.2), proptest::bool::weighted(0.3)),
        freeze_takes in select(vec![millis(2), millis(150)]),
    ) -> Script {
        Script { policy, registration, prepare, register, deregister, jobs, requests, listener_exits, worker_crashes, listener_deaf, unwatched, freeze_takes, ..Script::default() }
    }
}

fn kubelet() -> impl Strategy<Value = Kubelet> {
    let period = || select(vec![1, 2, 3, 5, 10, 16, 20, 30, 60, 600, 3600]).prop_map(secs);
    (moment(), period(), period(), any::<bool>()).prop_map(|(at, spec, grace, is_deletion)| Kubelet {
        at,
        spec,
        grace,
        has_hook: true,
        is_deletion,
    })
}

/// A life that only the kubelet ends, with a Listener that lives and jobs that reach a Worker.
fn stopped_only_by(kubelet: Kubelet, mut script: Script) -> Script {
    (script.kubelet, script.requests, script.listener_exits) = (Some(kubelet), Vec::new(), Vec::new());
    script.jobs.retain(|job| matches!(job.pickup, Pickup::After(_)));
    script
}

#[track_caller]
fn assert_ends_well(world: &World, kubelet: Kubelet) {
    assert!(world.ending.is_some() && world.now + CLOSING_TIME < kubelet.sigkill_at(), "{:?}", world.actions);
    assert!(!world.outcomes.contains(&Outcome::Stranded), "{:?}", world.actions);
}

/// Any event at all, whether or not a world could produce it then.
fn stray_event() -> impl Strategy<Value = Event> {
    use {Cancellation::*, WorkerState::*};
    let evidence = || {
        (
            any::<bool>(),
            option::weighted(0.3, 1_u32..3),
            0_u32..4,
            select(vec![Alive(NotYet), Alive(Underway), Alive(Unknown), Unreported, Reported]),
        )
            .prop_map(|(listening, message, workers_started, worker)| Evidence {
                listener: listening || message.is_some() || workers_started > 0,
                listening,
                message,
                workers_started,
                worker,
                last_message: message,
                step: [Step::Spared, Step::Forgiven, Step::Ordinary { process: workers_started }]
                    [workers_started as usize % 3],
            })
    };
    prop_oneof![
        2 => Just(Event::Prepared(Ok(()))),
        2 => proptest::result::maybe_ok_weighted(0.8, registration(), setback()).prop_map(Event::Registered),
        3 => evidence().prop_map(Event::Observed),
        1 => evidence().prop_map(Event::Frozen),
        1 => request().prop_map(Event::StopRequested),
        1 => (exit_cause(), any::<bool>()).prop_map(|(cause, registration_gone)| Event::ListenerExited(ListenerExit { cause, registration_gone })),
        1 => Just(Event::UpdateFinished),
        1 => any::<bool>().prop_map(|answers| Event::Docker { answers }),
        1 => proptest::result::maybe_ok(Just(Removal::Removed), setback()).prop_map(Event::Deregistered),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn every_stop_ends_by_its_last_deadline(script in script()) {
        let world = World::play(script);
        prop_assert!(world.ending.is_some());
        prop_assert!(world.last_deadline.is_none_or(|deadline| world.now <= deadline));
    }

    /// With the usual reserve and a Listener that lives, whatever the job does.
    #[test]
    fn no_job_that_got_a_worker_is_stranded(mut script in script(), timeout in option::of(moment())) {
        script.policy.limits = StopLimits { timeout, grace_period: GracePeriod::Unset, ..script.policy.limits };
        script.listener_exits.clear();
        script.requests.retain(|(_, request)| !matches!(request, Request::MachineEnds { within } if *within < secs(30)));
        script.jobs.retain(|job| matches!(job.pickup, Pickup::After(_)));
        let world = World::play(script);
        prop_assert!(!world.outcomes.contains(&Outcome::Stranded), "{:?}", world.actions);
    }

    /// Whatever the settings believe, and whatever the API does.
    #[test]
    fn with_the_hook_every_job_is_reported_before_sigkill(
        script in script(),
        kubelet in kubelet(),
        from_pod: bool,
        api in option::of((moment(), proptest::result::maybe_ok(Just(()), Just("403".to_owned())))),
    ) {
        let mut script = Script { api, ..stopped_only_by(kubelet, script) };
        if from_pod {
            script.policy.limits.grace_period = GracePeriod::FromPod;
        }
        assert_ends_well(&World::play(script), kubelet);
    }

    #[test]
    fn with_the_api_and_no_hook_every_deletion_is_met(script in script(), kubelet in kubelet()) {
        let kubelet = Kubelet { has_hook: false, is_deletion: true, ..kubelet };
        let mut script = stopped_only_by(kubelet, script);
        script.policy.limits.grace_period = GracePeriod::FromPod;
        assert_ends_well(&World::play(script), kubelet);
    }

    #[test]
    fn each_signal_that_ends_a_job_comes_after_its_annotation(script in script()) {
        let mut ways = Vec::new();
        for (_, action) in World::play(script).actions {
            match action {
                Action::Report(Report::JobStarted) => ways.clear(),
                // Nobody is left to send an annotation after this.
                Action::Report(Report::OutOfTime) => break,
                Action::Annotate(way) => ways.push(way),
                Action::Signal(Signal::EndStep | Signal::CancelWorker) => prop_assert!(ways.contains(&Annotation::ByWorker)),
                Action::Signal(Signal::KillWorker) => prop_assert!(ways.contains(&Annotation::ByListener)),
                _ => {}
            }
        }
    }

    /// With no request, the only signals that `World` allows are to an idle runner.
    #[test]
    fn retiring_never_cuts_a_job_short(mut script in script(), age in moment()) {
        (script.requests, script.listener_exits, script.worker_crashes) = Default::default();
        script.prepare = Script::default().prepare;
        script.policy.max_age = Some(age);
        script.jobs.retain(|job| matches!(job.pickup, Pickup::After(_)));
        let world = World::play(script);
        prop_assert!(world.ending.is_some());
        prop_assert!(world.outcomes.iter().all(|outcome| matches!(outcome, Outcome::Succeeded | Outcome::Queued)));
    }

    #[test]
    fn exit_code_7_is_only_ever_the_listeners_own(script in script()) {
        let outdated = script.listener_exits.iter().any(|(_, cause)| *cause == ExitCause::Outdated);
        prop_assert!(World::play(script).ending.unwrap().reason.exit_code() != 7 || outdated);
    }

    #[test]
    fn no_order_of_events_breaks_a_stop(policy in policy(), events in vec((0_u64..3000, stray_event()), 0..40)) {
        let mut lifecycle = Lifecycle::managed(policy);
        let (mut now, mut requested, mut releases) = (Time::ZERO, false, 0);
        let mut step = |lifecycle: &mut Lifecycle, event: Event, now| {
            requested |= matches!(event, Event::StopRequested(_));
            for action in lifecycle.step(event, now) {
                assert_eq!(releases, 0, "{action:?} after the release");
                assert!(!(requested && action == Action::Launch), "launched after a request");
                releases += u32::from(matches!(action, Action::Release(_)));
            }
        };
        for (gap, event) in events.into_iter().chain([(0, Event::StopRequested(Request::Terminate))]) {
            now += millis(gap);
            step(&mut lifecycle, event, now);
        }
        while let Some(wake) = lifecycle.wake_at() {
            prop_assert!(wake <= now + policy.limits.timing().grace_period.max(secs(2)));
            step(&mut lifecycle, Event::Tick, wake);
        }
        prop_assert_eq!(releases, 1);
    }

    #[test]
    fn a_wrapped_script_is_never_left_frozen(policy in policy(), events in vec((0_u64..3000, stray_event()), 0..40), status: u8) {
        let mut lifecycle = Lifecycle::wrapped(policy, false);
        let (mut now, mut frozen, mut releases) = (Time::ZERO, false, 0);
        let mut step = |lifecycle: &mut Lifecycle, event: Event, now| {
            for action in lifecycle.step(event, now) {
                match action {
                    Action::Start(Task::Freeze) => frozen = true,
                    Action::Signal(Signal::ThawScript(_)) => frozen = false,
                    Action::Release(_) => releases += 1,
                    _ => {}
                }
            }
        };
        let end = [Event::StopRequested(Request::Terminate), Event::CommandExited(status)].map(|event| (0, event));
        for (gap, event) in events.into_iter().chain(end) {
            now += millis(gap);
            step(&mut lifecycle, event, now);
        }
        while let Some(wake) = lifecycle.wake_at() {
            step(&mut lifecycle, Event::Tick, wake);
        }
        prop_assert_eq!((releases, frozen), (1, false));
    }
}

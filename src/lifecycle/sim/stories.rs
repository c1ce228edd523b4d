//! Fixed scenarios in managed mode, with exact times. The Listener starts at 1 s and listens at 2 s.

use super::life::Life;
use super::managed_driver::{Managed, managed};
use super::plan::*;
use super::world::Outcome;
use crate::lifecycle::managed::Task;
use crate::lifecycle::*;

fn evicted_at_10s(timeout: Option<Time>, jobs: &[JobPlan]) -> Plan {
    let mut plan = Plan { jobs: jobs.to_vec(), requests: vec![(secs(10), Request::Terminate)], ..Plan::default() };
    plan.policy.limits.timeout = timeout;
    plan
}

fn ending(life: &Life<Managed>) -> (u8, RegistrationOutcome) {
    let ending = life.ending.clone().unwrap();
    (ending.exit_code, ending.outcome)
}

#[test]
fn the_grace_period_is_divided() {
    let divided = |timeout: Option<u64>, grace: Option<u64>| {
        let timing = Timing::new(timeout.map(secs), Time::ZERO, grace.map(secs));
        [timing.timeout, timing.reserve, timing.grace_period].map(|part| part.as_secs())
    };
    assert_eq!(divided(None, None), [15, 15, 30]);
    assert_eq!(divided(Some(0), None), [0, 15, 15]);
    assert_eq!(divided(None, Some(3600)), [3585, 15, 3600]);
    assert_eq!(divided(Some(3600), Some(60)), [45, 15, 60]);
    assert_eq!(divided(Some(10), Some(60)), [10, 15, 60]);
    assert_eq!(divided(None, Some(20)), [10, 10, 20]);
    assert_eq!(divided(None, Some(4)), [1, 3, 4]);
}

#[test]
fn a_long_drain_sends_nothing_and_says_how_long_is_left() {
    let life = managed(evicted_at_10s(Some(HOUR), &[job(secs(5), HOUR, AbortResponse::StepNeedsKill)]));
    assert_eq!(
        (&life.world.outcomes[..], ending(&life)),
        (&[Outcome::Succeeded][..], (0, RegistrationOutcome::Removed))
    );
    assert_eq!(life.signals()[0], (HOUR + millis(5102), Signal::InterruptListener));
    let reminders = life.reports().filter(|report| matches!(report, Report::StillDraining { .. })).count();
    assert!((12..30).contains(&reminders), "{reminders}");
}

#[test]
fn an_idle_runner_needs_no_timer() {
    let Life { lifecycle, .. } = managed(Plan::default());
    assert_eq!((lifecycle.phase(), lifecycle.wake_at()), (Phase::Idle, None));
}

#[test]
fn the_second_job_stays_queued() {
    let life = managed(evicted_at_10s(None, &[job(secs(5), secs(10), AbortResponse::StepNeedsKill); 2]));
    assert_eq!(life.world.outcomes, [Outcome::Succeeded, Outcome::Queued]);
}

#[test]
fn a_message_that_nobody_announced_is_found_while_the_listener_is_frozen() {
    // The second job's message comes after the first Worker's exit was seen, and before SIGSTOP has reached the
    // Listener.
    let jobs =
        [job(secs(5), secs(10), AbortResponse::StepNeedsKill), job(secs(5), secs(2), AbortResponse::StepNeedsKill)];
    let life = managed(Plan { unwatched: true, freeze_takes: millis(150), ..evicted_at_10s(None, &jobs) });
    assert_eq!((&life.world.outcomes[..], life.freezes().len()), (&[Outcome::Succeeded; 2][..], 2));
}

#[test]
fn an_abort_goes_only_as_far_as_it_must() {
    use Signal::*;
    let ladder = |response| {
        let life = managed(evicted_at_10s(None, &[job(secs(5), HOUR, response)]));
        assert_eq!(
            (&life.world.outcomes[..], ending(&life)),
            (&[Outcome::Failed][..], (0, RegistrationOutcome::Removed))
        );
        let mut signals = life.signals();
        signals.dedup_by_key(|(_, signal)| *signal);
        signals
            .into_iter()
            .take_while(|(_, signal)| *signal != InterruptListener)
            .map(|(at, signal)| (at.as_millis() / 100, signal))
            .collect::<Vec<_>>()
    };
    assert_eq!(ladder(AbortResponse::StepDiesOfInterrupt), [(250, CancelWorker), (251, InterruptSteps)]);
    assert_eq!(ladder(AbortResponse::StepNeedsKill), [(250, CancelWorker), (251, InterruptSteps), (281, KillSteps)]);
    assert_eq!(ladder(AbortResponse::WorkerLogsNothing), [(250, CancelWorker), (280, InterruptSteps)]);
    assert_eq!(ladder(AbortResponse::WorkerHangs), [(250, CancelWorker), (350, KillWorker)]);
}

#[test]
fn a_later_request_never_extends_a_deadline_and_a_second_sigint_ends_the_wait() {
    let abort_time = |second| {
        let mut plan = evicted_at_10s(Some(secs(60)), &[job(secs(5), HOUR, AbortResponse::StepNeedsKill)]);
        plan.requests = vec![(secs(10), Request::Interrupt), (secs(20), second)];
        managed(plan).signals()[0].0
    };
    assert_eq!(abort_time(Request::Terminate), secs(70));
    assert_eq!(abort_time(Request::MachineEnds { within: HOUR }), secs(70));
    assert_eq!(abort_time(Request::MachineEnds { within: secs(40) }), secs(45));
    assert_eq!(abort_time(Request::Interrupt), secs(20));
}

#[test]
fn a_message_without_a_worker_is_given_up() {
    let stuck = JobPlan { pickup: Pickup::Never, ..job(secs(5), HOUR, AbortResponse::WorkerHangs) };
    assert_eq!(managed(evicted_at_10s(None, &[stuck])).signals()[0].0, millis(35_002));
    assert_eq!(managed(evicted_at_10s(Some(HOUR), &[stuck])).signals()[0].0, millis(605_002));
}

#[test]
fn a_deaf_idle_listener_is_killed_after_five_seconds() {
    let life = managed(Plan { listener_hangs: true, ..evicted_at_10s(None, &[]) });
    assert_eq!(life.sent(Signal::KillListener), [millis(15_002)]);
    assert_eq!(ending(&life), (0, RegistrationOutcome::Removed));
}

#[test]
fn a_worker_that_outlives_its_listener_holds_the_relaunch_back() {
    let jobs = vec![job(secs(5), secs(100), AbortResponse::WorkerHangs)];
    let life = managed(Plan { jobs, listener_exits: vec![(secs(10), ExitCause::Retryable)], ..Plan::default() });
    let [first, second] = life.launches()[..] else { panic!("{:?}", life.launches()) };
    assert!(first == secs(1) && (millis(105_100)..secs(107)).contains(&second), "{second:?}");
}

#[test]
fn relaunches_in_a_row_are_bounded() {
    let crashing = |gap: u64| {
        managed(Plan {
            listener_exits: (1..20).map(|n| (secs(n * gap), ExitCause::Retryable)).collect(),
            ..Plan::default()
        })
    };
    assert_eq!((crashing(10).launches().len(), ending(&crashing(10))), (6, (1, RegistrationOutcome::Removed)));
    assert_eq!((crashing(600).launches().len(), crashing(600).ending), (20, None));
}

#[test]
fn a_finished_ephemeral_runner_needs_no_call() {
    let registration = Registration { ephemeral: true, owner: Owner::Supervisor };
    let life =
        managed(Plan { registration, ..evicted_at_10s(None, &[job(secs(5), secs(10), AbortResponse::WorkerHangs)]) });
    assert_eq!((life.signals(), ending(&life)), (vec![], (0, RegistrationOutcome::Spent)));
}

#[test]
fn deregistration_gives_up_after_90_seconds_and_at_once_when_rejected() {
    let refused =
        |failure| managed(Plan { deregister: vec![Some((secs(1), Err(failure)))], ..evicted_at_10s(Some(HOUR), &[]) });
    let busy = refused(Failure::transient("busy"));
    assert!((secs(95)..secs(101)).contains(&busy.world.now), "{:?}", busy.world.now);
    assert!((10..25).contains(&busy.starts(Task::Deregister).len()));
    let rejected = refused(Failure::permanent("expired"));
    assert_eq!(
        (rejected.world.now, ending(&rejected)),
        (millis(11_062), (0, RegistrationOutcome::LeftBehind { cause: "expired".into() }))
    );
}

#[test]
fn a_rate_limit_is_obeyed_with_jitter_and_never_past_the_deadline() {
    let limited = |seed, wait| {
        let mut plan = evicted_at_10s(None, &[]);
        plan.policy.seed = seed;
        plan.deregister
            .insert(0, Some((Time::ZERO, Err(Failure::Transient { cause: "limit".into(), wait: Some(wait) }))));
        managed(plan).starts(Task::Deregister)
    };
    let waits: std::collections::BTreeSet<_> =
        (0..1000).map(|seed| limited(seed, secs(10))).map(|at| (at[1] - at[0]).as_millis() / 100).collect();
    assert_eq!((waits.first(), waits.len()), (Some(&100), 25));
    assert_eq!(limited(1, secs(60)).len(), 1);
}

#[test]
fn an_outage_at_the_start_is_outlasted_with_backoff_and_giving_up_is_no_bad_setup() {
    let fails = |failure| Some((Time::ZERO, Err(failure)));
    let played = |register| {
        managed(Plan { register, deregister: vec![Some((Time::ZERO, Ok(Removal::Absent)))], ..Plan::default() })
    };
    let life = played(vec![fails(Failure::transient("502"))]);
    let attempts = life.starts(Task::Register);
    assert_eq!(ending(&life), (1, RegistrationOutcome::NeverRegistered));
    assert!(attempts.iter().filter(|&&at| at < secs(60)).count() <= 7, "{attempts:?}");
    assert!((secs(240)..secs(360)).contains(attempts.last().unwrap()), "{attempts:?}");

    let life = played([vec![fails(Failure::transient("502")); 12], vec![Some((Time::ZERO, Ok(())))]].concat());
    assert_eq!(life.launches().len(), 1);
    assert_eq!(ending(&played(vec![fails(Failure::permanent("401"))])), (2, RegistrationOutcome::NeverRegistered));
}

#[test]
fn a_spot_notice_gives_the_job_all_that_is_left_whatever_the_timeout() {
    for (length, outcome, first_signal) in
        [(secs(100), Outcome::Succeeded, millis(105_102)), (HOUR, Outcome::Failed, secs(115))]
    {
        let mut plan = evicted_at_10s(Some(HOUR), &[job(secs(5), length, AbortResponse::StepNeedsKill)]);
        plan.requests = vec![(secs(10), Request::MachineEnds { within: secs(120) })];
        let life = managed(plan);
        assert_eq!((life.world.outcomes[0], life.signals()[0].0), (outcome, first_signal));
    }
}

#[test]
fn a_cleanup_ends_one_step_and_aborts_only_if_that_does_not_do() {
    let first_three = |response| {
        let mut plan = evicted_at_10s(None, &[job(secs(5), HOUR, response)]);
        (plan.policy.limits.timeout, plan.policy.limits.cleanup) = (Some(secs(20)), secs(60));
        managed(plan).signals()[..3].to_vec()
    };
    assert_eq!(
        first_three(AbortResponse::StepDiesOfInterrupt),
        [
            (secs(30), Signal::FreezeStep { process: 1 }),
            (secs(30), Signal::EndStep { process: 1 }),
            (secs(33), Signal::KillEndedSteps)
        ]
    );
    let passed_over = first_three(AbortResponse::StepNeedsKill);
    assert!(passed_over[2].1 == Signal::CancelWorker && passed_over[2].0 < millis(30_050));
    assert_eq!(first_three(AbortResponse::WorkerHangs)[0], (secs(90), Signal::CancelWorker));
}

#[test]
fn a_cleanup_is_not_looked_at_often_unless_the_job_may_be_passing_over_an_ended_step() {
    let snapshots_in_4s = |response| {
        let mut plan = evicted_at_10s(None, &[job(secs(5), HOUR, response)]);
        (plan.policy.limits.timeout, plan.policy.limits.cleanup) = (Some(secs(20)), secs(60));
        managed(plan).times(&Action::TakeSnapshot).iter().filter(|&&at| secs(30) < at && at <= secs(34)).count()
    };
    // The first job has failed, and the second has no step that can be ended.
    assert!(snapshots_in_4s(AbortResponse::StepDiesOfInterrupt) <= 5);
    assert_eq!(snapshots_in_4s(AbortResponse::WorkerHangs), 40);
}

#[test]
fn a_fleet_retires_over_a_tenth_of_its_limit() {
    let ends = |change: fn(&mut Policy)| {
        let times = (0..200).map(|seed| {
            let mut plan = Plan::default();
            plan.policy.seed = seed;
            change(&mut plan.policy);
            managed(plan).freezes()[0].as_secs() / 10
        });
        times.collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(ends(|policy| policy.idle_timeout = Some(secs(999))), (100..110).collect());
    assert_eq!(ends(|policy| policy.max_age = Some(secs(999))), (90..100).collect());
}

#[test]
fn a_message_that_leads_nowhere_recycles_only_an_ephemeral_runner() {
    for pickup in [Pickup::Never, Pickup::Skipped] {
        let life = |ephemeral| {
            let jobs = vec![JobPlan { pickup, ..job(secs(5), HOUR, AbortResponse::WorkerHangs) }];
            managed(Plan {
                jobs,
                registration: Registration { ephemeral, owner: Owner::Controller },
                ..Plan::default()
            })
        };
        assert_eq!((life(true).ending.unwrap().reason, life(true).world.now.as_secs()), (Reason::JobNeverStarted, 605));
        assert_eq!((life(false).signals(), life(false).ending), (vec![], None));
    }
}

#[test]
fn a_silent_three_hour_job_is_left_alone_and_a_spent_listener_is_not() {
    let registration = Registration { ephemeral: true, owner: Owner::Controller };
    let mut plan = Plan {
        jobs: vec![job(secs(5), 3 * HOUR, AbortResponse::WorkerLogsNothing)],
        registration,
        listener_hangs: true,
        ..Plan::default()
    };
    plan.policy.idle_timeout = Some(secs(60));
    let life = managed(plan);
    assert_eq!((life.world.outcomes[0], life.signals()[0].0), (Outcome::Succeeded, 3 * HOUR + millis(40_102)));
    assert_eq!(
        life.ending.unwrap(),
        Ending { reason: Reason::Lingering, outcome: RegistrationOutcome::Spent, exit_code: 0 }
    );
}

#[test]
fn an_eviction_and_not_the_maximum_age_is_blamed_for_an_abort() {
    let mut plan = evicted_at_10s(None, &[job(secs(3), HOUR, AbortResponse::StepNeedsKill)]);
    plan.policy.max_age = Some(secs(5));
    assert_eq!(managed(plan).ending.unwrap().reason, Reason::Requested(Request::Terminate));
}

#[test]
fn a_stop_in_the_teardown_cuts_a_slow_hook_short() {
    let exit = |requests| {
        let mut plan = Plan { requests, slow_teardown: vec![(TeardownStep::LastEvents, HOUR)], ..Plan::default() };
        (plan.policy.limits.grace_period, plan.listener_exits) =
            (GracePeriod::Given(secs(4)), vec![(secs(9), ExitCause::Finished)]);
        managed(plan).world.now
    };
    assert_eq!(exit(vec![]), secs(25));
    assert_eq!(exit(vec![(secs(12), Request::Terminate)]), millis(15_200));
}

#[test]
fn a_shortage_at_a_launch_is_tried_again() {
    let life = managed(Plan { listener_exits: vec![(millis(1001), ExitCause::NoResources)], ..Plan::default() });
    assert_eq!((life.launches().len(), life.lifecycle.phase()), (2, Phase::Idle));
}

//! Scenarios in which GitHub or the runner misbehaves. The Listener listens from 2 s on.

use super::life::{Driver, Life};
use super::managed_driver::managed;
use super::plan::*;
use super::world::Outcome;
use super::wrap_driver::wrapped;
use crate::lifecycle::*;

const OUTAGE: Fault = Fault::PollFails { registration_unknown: false };

fn with(faults: &[(u64, Fault)], jobs: &[JobPlan]) -> Plan {
    let faults = faults.iter().map(|&(at, fault)| (secs(at), fault)).collect();
    Plan { faults, jobs: jobs.to_vec(), ..Plan::default() }
}

fn times_of<D: Driver>(life: &Life<D>, report: Report) -> Vec<Time> {
    life.times(&Action::Runner(RunnerId(0), RunnerAction::Report(report)))
}

#[test]
fn an_outage_of_hours_makes_the_runner_unready_once_and_ends_nothing() {
    let failures = Vec::from_iter((0..1000).map(|number| (10 + 11 * number, OUTAGE)));
    let life = managed(with(&failures, &[]));
    assert_eq!(times_of(&life, Report::Disconnected), [secs(10)]);
    assert_eq!(times_of(&life, Report::Reconnected), [secs(10 + 11 * 999 + 21)]);
    assert_eq!((life.signals(), life.lifecycle.phase()), (vec![], Phase::Idle));
}

#[test]
fn a_runner_that_github_does_not_know_leaves_once_its_job_is_over() {
    let deleted = [(10, Fault::PollFails { registration_unknown: true })];
    // A job can forge the Listener's log, so the supervisor still calls GitHub to remove a runner that it is
    // responsible for.
    let idle = managed(Plan { deregister: vec![Some((Time::ZERO, Ok(Removal::Absent)))], ..with(&deleted, &[]) });
    assert_eq!(idle.starts(managed::Task::Deregister).len(), 1);
    assert_eq!(
        idle.ending,
        Some(Ending { reason: Reason::RegistrationGone, outcome: RegistrationOutcome::AlreadyGone, exit_code: 0 })
    );
    assert_eq!((idle.world.now.as_secs(), idle.exit_code), (10, Some(0)));
    let busy = wrapped(with(&deleted, &[job(secs(5), HOUR, AbortResponse::WorkerHangs)]));
    assert_eq!((busy.world.outcomes[0], busy.exit_code, busy.world.harms()), (Outcome::Succeeded, Some(0), vec![]));
}

#[test]
fn a_worker_whose_job_github_has_ended_has_its_time_and_no_more() {
    let life = |dismissal, length| {
        managed(with(&[(100, Fault::GitHubEndsTheJob(dismissal))], &[job(secs(5), length, AbortResponse::WorkerHangs)]))
    };
    assert_eq!(life(Dismissal::Ignored, HOUR).sent(Signal::KillWorker), [secs(145)]);
    let slow = life(Dismissal::Acknowledged, HOUR);
    assert_eq!(slow.sent(Signal::KillWorker), [secs(400)]);
    assert_eq!(
        slow.ending,
        Some(Ending { reason: Reason::WorkerHung, outcome: RegistrationOutcome::Removed, exit_code: 0 })
    );
    assert_eq!(life(Dismissal::Acknowledged, secs(300)).signals(), []);
}

#[test]
fn a_child_that_cannot_be_named_holds_back_a_retirement_for_good_and_a_stop_for_the_jobs_time() {
    let child = |there| Fault::UnnamedChild { there };
    let mut plan = with(&[(5, child(true)), (7200, child(false))], &[]);
    plan.policy.max_age = Some(secs(60));
    assert_eq!(managed(plan.clone()).signals()[0], (millis(7_200_002), Signal::InterruptListener));
    plan.requests = vec![(secs(100), Request::Terminate)];
    assert_eq!(managed(plan).signals()[0], (millis(115_002), Signal::InterruptListener));
}

#[test]
fn a_cleanup_ends_every_ordinary_step_and_no_other() {
    const fn step(process: u32, [background, may_fail, runs_anyway]: [bool; 3]) -> RunningStep {
        RunningStep { process, background, may_fail, runs_anyway }
    }
    const STEPS: [RunningStep; 4] = [
        step(11, [true, false, false]),
        step(12, [true, true, false]),
        step(13, [true, false, true]),
        step(14, [false; 3]),
    ];
    let signals = |steps| {
        let mut plan = with(&[(6, Fault::Steps(steps))], &[job(secs(5), HOUR, AbortResponse::StepDiesOfInterrupt)]);
        plan.requests = vec![(secs(10), Request::Terminate)];
        (plan.policy.limits.timeout, plan.policy.limits.cleanup) = (Some(secs(20)), secs(60));
        managed(plan).signals()
    };
    let ended = |process| (secs(30), Signal::EndStep { process });
    let frozen = |process| (secs(30), Signal::FreezeStep { process });
    assert_eq!(
        signals(&STEPS)[..5],
        [frozen(11), frozen(14), ended(11), ended(14), (secs(33), Signal::KillEndedSteps)]
    );
    assert_eq!(signals(&STEPS[1..3])[0], (secs(90), Signal::CancelWorker));
}

#[test]
fn a_whole_job_finishes_or_is_never_taken_wherever_the_stop_falls() {
    let mut outcomes = Vec::new();
    for offset in 0..200 {
        let jobs = [job(secs(10), secs(5), AbortResponse::WorkerHangs)];
        let requests = vec![(millis(9900 + offset), Request::Terminate)];
        let plan = Plan { whole_jobs: true, requests, ..with(&[], &jobs) };
        for world in [managed(plan.clone()).world, wrapped(plan).world] {
            assert_eq!((world.harms(), world.registered), (vec![], 0), "at {offset}");
            outcomes.push(world.outcomes[0]);
        }
    }
    outcomes.dedup();
    assert_eq!(outcomes, [Outcome::Queued, Outcome::Succeeded]);
}

#[test]
fn a_whole_job_finishes_whose_listener_is_waiting_for_a_core_at_the_stop() {
    let jobs = [job(secs(10), secs(5), AbortResponse::WorkerHangs)];
    let requests = vec![(millis(10_100), Request::Terminate)];
    let plan = Plan { whole_jobs: true, starved_for: millis(500), requests, ..with(&[], &jobs) };
    for world in [managed(plan.clone()).world, wrapped(plan).world] {
        assert_eq!(world.outcomes[0], Outcome::Succeeded);
    }
}

//! Tests of where a stop's deadline comes from. In the tests that play a plan, the job runs from 5.1 s on, and the stop
//! comes at 10 s.

use super::managed_driver::managed;
use super::plan::*;
use super::world::Outcome;
use crate::lifecycle::managed as mode;
use crate::lifecycle::managed::ManagedMode;
use crate::lifecycle::*;

pub(super) type Event = crate::lifecycle::Event<mode::Event>;

pub(super) const HOOK: Request = Request::KubeletHook { age: Time::ZERO };
const FROM_POD: StopLimits = StopLimits {
    timeout: None,
    cleanup: Time::ZERO,
    grace_period: GracePeriod::FromPod,
    assumed_period: None,
    has_jit_config: false,
};

pub(super) fn deletion(spec: u64, grace: u64, has_hook: bool) -> Kubelet {
    Kubelet { at: secs(10), spec: secs(spec), grace: secs(grace), has_hook, is_deletion: true }
}

pub(super) fn stopped(kubelet: Kubelet, limits: StopLimits, length: Time, response: AbortResponse) -> Plan {
    let mut plan = Plan { kubelet: Some(kubelet), jobs: vec![job(secs(5), length, response)], ..Plan::default() };
    plan.policy.limits = limits;
    plan
}

pub(super) fn endless(kubelet: Kubelet, limits: StopLimits) -> Plan {
    stopped(kubelet, limits, 10 * HOUR, AbortResponse::StepDiesOfInterrupt)
}

pub(super) fn given(seconds: u64) -> StopLimits {
    StopLimits { grace_period: GracePeriod::Given(secs(seconds)), ..StopLimits::default() }
}

/// Plays the plan, and returns the first signal with its time in whole seconds after the stop began. Asserts that the
/// job was reported as failed.
#[track_caller]
pub(super) fn first_signal(plan: Plan) -> (u64, Signal) {
    let life = managed(plan);
    assert_eq!((life.world.outcomes[0], life.ending.is_some()), (Outcome::Failed, true));
    let (at, signal) = life.signals()[0];
    ((at - secs(10)).as_secs(), signal)
}

fn in_a_step() -> Event {
    let (worker, step) = (WorkerState::Alive(Cancellation::NotYet), ordinary_step(1));
    let evidence =
        RunnerEvidence { listener: true, workers_started: 1, worker, steps: step, ..RunnerEvidence::default() };
    Event::Own(mode::Event::Observed(PodEvidence {
        visibility: Visibility::Full,
        runners: vec![(RunnerId(0), evidence)],
    }))
}

fn launched(limits: StopLimits) -> Lifecycle<ManagedMode> {
    use mode::Event::*;
    let mut lifecycle = Lifecycle::new(ManagedMode::default(), Policy { limits, ..Plan::default().policy });
    let start = [Prepared(Ok(())), Registered(Ok(Plan::default().registration)), Launched(Ok(()))].map(Event::Own);
    for event in [Event::Tick].into_iter().chain(start) {
        lifecycle.step(event, Time::ZERO);
    }
    lifecycle
}

pub(super) fn busy(limits: StopLimits) -> Lifecycle<ManagedMode> {
    let mut lifecycle = launched(limits);
    lifecycle.step(in_a_step(), Time::ZERO);
    lifecycle
}

/// Sends these events, each at its time in ms. Returns the job's deadline in whole seconds, and the deadline's source.
pub(super) fn deadline_after(limits: StopLimits, events: &[(u64, Event)]) -> (Option<u64>, DeadlineSource) {
    let Schedule { deadlines, source, .. } = schedule_after(limits, events);
    (deadlines.map(|deadlines| deadlines.job.as_secs()), source)
}

pub(super) fn schedule_after(limits: StopLimits, events: &[(u64, Event)]) -> Schedule {
    let mut lifecycle = busy(limits);
    let actions = events.iter().cloned().flat_map(|(at, event)| lifecycle.step(event, millis(at)));
    let schedule = actions.fold(None, |last, action| match action {
        Action::Report(Report::StopRequested { schedule, .. } | Report::Rescheduled { schedule, .. }) => Some(schedule),
        Action::Report(Report::NoticeWithdrawn { schedule, .. }) => schedule,
        _ => last,
    });
    schedule.unwrap()
}

pub(super) fn asks(at: u64, request: Request, hook_waits: bool) -> (u64, Event) {
    (at, Event::StopRequested(received_request(request, millis(at), hook_waits)))
}

pub(super) fn api_says(at: u64, spec: u64, deletion: Option<(u64, u64)>) -> (u64, Event) {
    let deletion =
        deletion.map(|(period, left)| Deletion { period: secs(period), left: secs(left), cause: Cause::Drained });
    (at, Event::PodRead(Ok(PodReading { period: secs(spec), deletion })))
}

#[test]
fn with_the_hook_and_no_duration_a_job_has_the_whole_grace_period() {
    let kubelet = deletion(3600, 3600, true);
    let life = managed(stopped(kubelet, StopLimits::default(), HOUR, AbortResponse::StepNeedsKill));
    assert_eq!(life.world.outcomes, [Outcome::Succeeded]);
    assert!(!life.actions.iter().any(|(_, action)| matches!(action, Action::Runner(_, RunnerAction::Annotate(_)))));
    let reminders = life.reports().filter(|report| matches!(report, Report::StillDraining { left: None })).count();
    assert!((12..30).contains(&reminders), "{reminders}");

    assert_eq!(first_signal(endless(kubelet, StopLimits::default())), (3600, Signal::KillWorker));
}

#[test]
fn a_copied_number_that_is_too_large_strands_the_job_only_without_the_hook() {
    for grace in [1, 20, 600] {
        assert_eq!(first_signal(endless(deletion(3600, grace, true), given(3600))), (grace, Signal::KillWorker));
        assert_eq!(managed(endless(deletion(3600, grace, false), given(3600))).world.outcomes, [Outcome::Stranded]);
    }
}

#[test]
fn a_duration_that_is_set_keeps_its_meaning_under_the_hook() {
    let kubelet = deletion(3600, 3600, true);
    assert_eq!(first_signal(endless(kubelet, given(60))), (45, Signal::CancelWorker));
    let timeout = StopLimits { timeout: Some(secs(5)), ..StopLimits::default() };
    assert_eq!(first_signal(endless(kubelet, timeout)), (5, Signal::CancelWorker));
}

#[test]
fn the_api_gives_the_ordinary_abort_its_time_whether_the_deletion_is_shorter_or_longer() {
    for has_hook in [false, true] {
        assert_eq!(first_signal(endless(deletion(3600, 60, has_hook), FROM_POD)), (45, Signal::CancelWorker));
        assert_eq!(first_signal(endless(deletion(30, 600, has_hook), FROM_POD)), (585, Signal::CancelWorker));
        let cleanup = StopLimits { cleanup: secs(20), ..FROM_POD };
        assert_eq!(
            first_signal(endless(deletion(3600, 60, has_hook), cleanup)),
            (25, Signal::FreezeStep { process: 1 })
        );
    }
}

#[test]
fn an_api_that_refuses_or_hangs_leaves_the_hook_or_the_default() {
    for api in [None, Some((secs(5), Err("403".to_owned())))] {
        let unanswered = |has_hook| Plan { api: api.clone(), ..endless(deletion(60, 60, has_hook), FROM_POD) };
        assert_eq!(first_signal(unanswered(false)), (15, Signal::CancelWorker));
        assert_eq!(first_signal(unanswered(true)), (60, Signal::KillWorker));
    }
}

#[test]
fn the_api_is_not_asked_while_idle_and_a_refusal_is_said_once() {
    let kubelet = Kubelet { at: HOUR, ..deletion(60, 60, true) };
    let plan = Plan { api: Some((secs(1), Err("403".into()))), ..endless(kubelet, FROM_POD) };
    let life = managed(plan);
    let asked = life.times(&Action::ReadPod);
    assert_eq!(asked[..4], [Time::ZERO, millis(5100), HOUR, HOUR + secs(6)]);
    assert_eq!(life.reports().filter(|report| matches!(report, Report::PodRead(_))).count(), 1);
}

#[test]
fn the_fast_report_is_used_wherever_the_ordinary_abort_cannot_fit() {
    let true_copy = |grace| first_signal(endless(deletion(grace, grace, false), given(grace)));
    assert_eq!(true_copy(2), (0, Signal::KillWorker));
    assert_eq!(true_copy(10), (5, Signal::KillWorker));
    assert_eq!(true_copy(20), (10, Signal::CancelWorker));
    let requests = vec![(secs(10), Request::MachineEnds { within: secs(3) })];
    assert_eq!(
        first_signal(Plan { kubelet: None, requests, ..endless(deletion(0, 0, false), given(3600)) }),
        (0, Signal::KillWorker)
    );
}

/// A Listener that is starved of CPU is slow to report, to exit and even to die. A distant GitHub is slow to answer.
#[test]
fn the_listeners_exit_never_takes_the_time_that_the_deregistration_needs() {
    for (report, removal) in [(40, 900), (700, 800), (1300, 250), (1450, 100)] {
        let life = managed(Plan {
            report_takes: millis(report),
            deregister: vec![Some((millis(removal), Ok(Removal::Removed)))],
            listener_hangs: true,
            dying_takes: millis(200),
            ..endless(deletion(3600, 20, true), given(3600))
        });
        assert_eq!(
            (life.world.outcomes[0], life.ending.unwrap().outcome),
            (Outcome::Failed, RegistrationOutcome::Removed),
            "{report} ms"
        );
    }
}

/// A killed Listener leaves its session open, and the next Listener with that registration has to wait for the session
/// to expire.
#[test]
fn a_listener_whose_registration_stays_is_not_hurried_after_a_late_report() {
    let registration = Registration { ephemeral: false, owner: Owner::User };
    let plan = endless(deletion(3600, 20, true), given(3600));
    let life = managed(Plan { registration, report_takes: millis(1300), ..plan });
    assert!(life.sent(Signal::KillListener).is_empty());
    assert_eq!((life.world.outcomes[0], life.ending.unwrap().outcome), (Outcome::Failed, RegistrationOutcome::Kept));
}

#[test]
fn with_time_to_spare_a_worker_gets_28_seconds_to_report() {
    let killed_after = |has_hook, grace_period| {
        let limits = StopLimits { timeout: Some(secs(5)), grace_period, ..StopLimits::default() };
        let life = managed(stopped(deletion(3600, 3600, has_hook), limits, HOUR, AbortResponse::WorkerHangs));
        (life.sent(Signal::KillWorker)[0] - secs(15)).as_secs()
    };
    assert_eq!(killed_after(false, GracePeriod::Given(HOUR)), 28);
    assert_eq!(killed_after(false, GracePeriod::FromPod), 28);
    assert_eq!(killed_after(true, GracePeriod::Unset), 28);
    assert_eq!(killed_after(false, GracePeriod::Unset), 10);
}

#[test]
fn only_a_stop_signal_while_the_kubelets_hook_waits_is_the_last_call() {
    use DeadlineSource::*;
    let after = |events: &[(u64, Event)]| deadline_after(StopLimits::default(), events);
    assert_eq!(after(&[asks(0, HOOK, true), asks(9000, Request::Terminate, false)]), (Some(24), Assumed));
    assert_eq!(after(&[asks(0, Request::PreStop, false), asks(9000, Request::Terminate, false)]), (Some(15), Assumed));
    // A restarted kubelet runs the hook again.
    assert_eq!(after(&[asks(0, HOOK, true), asks(90_000, HOOK, true)]), (None, LastCall));
    assert_eq!(after(&[asks(0, HOOK, true), asks(9000, Request::Terminate, true)]), (Some(9), LastCall));
    assert_eq!(after(&[asks(0, HOOK, true), asks(9000, Request::Interrupt, true)]), (None, LastCall));
    // The hook's process started a second before the signal, but its request arrived after the signal.
    let slow_hook = Request::KubeletHook { age: millis(1300) };
    for signal in [Request::Terminate, Request::Interrupt] {
        assert_eq!(after(&[asks(5000, signal, false), asks(5300, slow_hook, true)]), (Some(5), LastCall));
    }
}

#[test]
fn at_the_last_call_a_worker_with_no_step_running_has_all_that_its_listener_can_spare() {
    let killed_after = |job_in_message, pickup, next_step: Option<u64>| {
        let seen = |workers_started, between_steps| {
            let (worker, steps) =
                (WorkerState::Alive(Cancellation::NotYet), StepEvidence { between_steps, ..ordinary_step(1) });
            let evidence = RunnerEvidence {
                listener: true,
                job_in_message,
                last_message: Some(1),
                workers_started,
                worker,
                steps,
                ..RunnerEvidence::default()
            };
            Event::Own(mode::Event::Observed(PodEvidence {
                visibility: Visibility::Full,
                runners: vec![(RunnerId(0), evidence)],
            }))
        };
        let mut lifecycle = launched(StopLimits::default());
        let start = [
            (0, seen(0, false)),
            (pickup, seen(1, false)),
            asks(1000, HOOK, true),
            asks(9000, Request::Terminate, true),
        ];
        let snapshots = (9000..10_600).step_by(20).map(|at| (at, seen(1, next_step.is_none_or(|next| at < next))));
        let kill = Action::Runner(RunnerId(0), RunnerAction::Signal(Signal::KillWorker));
        start
            .into_iter()
            .chain(snapshots)
            .find(|(at, event)| lifecycle.step(event.clone(), millis(*at)).contains(&kill))
            .unwrap()
            .0
            - 9000
    };
    assert_eq!(killed_after(false, 600, None), 1200);
    assert_eq!(killed_after(false, 600, Some(9100)), 100);
    assert_eq!([100, 320, 700].map(|pickup| killed_after(true, pickup, None)), [1200, 800, 0]);
}

#[test]
fn a_job_that_is_queued_behind_an_aborted_one_stays_queued_however_slow_the_supervisor() {
    for (grace, whole_jobs) in [(5, false), (5, true), (60, false), (60, true)] {
        let mut plan = endless(deletion(grace, grace, false), given(grace));
        plan.jobs.push(job(secs(6), HOUR, AbortResponse::StepDiesOfInterrupt));
        let life = managed(Plan { freeze_takes: millis(200), whole_jobs, ..plan });
        assert_eq!(life.world.outcomes, [Outcome::Failed, Outcome::Queued], "{}", life.history());
    }
}

#[test]
fn a_request_counts_from_its_arrival_however_late_the_loop_takes_it_up() {
    let mut lifecycle = busy(StopLimits::default());
    lifecycle.step(asks(0, HOOK, true).1, Time::ZERO);
    lifecycle.step(asks(9000, Request::Terminate, true).1, millis(9500));
    assert!(lifecycle.watchdog_deadline(millis(9500)).unwrap().at.unwrap() < secs(11));
}

#[test]
fn a_sources_notice_stands_only_until_the_source_says_otherwise() {
    let ends = |at, seconds, from_source| {
        let request = Request::MachineEnds { within: secs(seconds) };
        (at, Event::StopRequested(ReceivedRequest { from_source, ..received_request(request, millis(at), false) }))
    };
    let job_is_ended = |events: &[(u64, Event)]| {
        let mut lifecycle = busy(given(3600));
        events.iter().for_each(|(at, event)| drop(lifecycle.step(event.clone(), millis(*at))));
        let is_abort =
            |action: &Action<_>| *action == Action::Runner(RunnerId(0), RunnerAction::Report(Report::Aborting));
        lifecycle.watchdog_deadline(Time::ZERO).unwrap().at.is_some()
            || lifecycle.step(in_a_step(), HOUR).iter().any(is_abort)
    };
    let withdrawn = |at| (at, Event::NoticeWithdrawn);
    assert!(!job_is_ended(&[ends(0, 120, true), withdrawn(1000)]));
    assert!(job_is_ended(&[ends(0, 120, true), withdrawn(106_000)]));

    let after = |events: &[(u64, Event)]| deadline_after(given(3600), events).0;
    assert_eq!(after(&[ends(0, 120, true), ends(1000, 600, true)]), Some(586));
    assert_eq!(after(&[ends(0, 120, true), withdrawn(1000), ends(2000, 600, true)]), Some(587));
    assert_eq!(after(&[ends(0, 120, true), asks(0, Request::Terminate, false), withdrawn(1000)]), Some(3585));
    // `prestop --within` does not come from the source of notices, so its request cannot be withdrawn.
    assert_eq!(after(&[ends(0, 600, false), ends(0, 120, true), withdrawn(1000)]), Some(585));
}

#[test]
fn dockers_grace_period_is_assumed_only_where_nothing_else_tells() {
    let docker = StopLimits { assumed_period: Some(secs(10)), ..StopLimits::default() };
    assert_eq!(first_signal(endless(deletion(10, 10, false), docker)), (5, Signal::KillWorker));
    assert_eq!(first_signal(endless(deletion(60, 60, true), docker)), (60, Signal::KillWorker));
}

#[test]
fn the_exit_waits_for_the_sigterm_that_follows_a_hook() {
    let exit_after = |requests: &[(u64, Request)]| {
        let requests = requests.iter().map(|&(at, request)| (secs(10) + millis(at), request)).collect();
        (managed(Plan { requests, ..Plan::default() }).world.now - secs(10)).as_millis()
    };
    assert_eq!(exit_after(&[(0, Request::MachineEnds { within: secs(120) })]), 1062);
    assert_eq!(exit_after(&[(0, Request::PreStop), (10, Request::Terminate)]), 1062);
    assert_eq!(exit_after(&[(0, Request::PreStop), (1500, Request::Terminate)]), 1500);
    assert_eq!(exit_after(&[(0, Request::PreStop), (10, Request::Interrupt)]), 1062);
    assert_eq!(exit_after(&[(0, Request::PreStop)]), 3062);
    let overtaken = Request::KubeletHook { age: millis(1300) };
    assert_eq!(exit_after(&[(0, Request::Terminate), (300, overtaken)]), 1062);
}

#[test]
fn any_signal_ends_that_wait() {
    let mut lifecycle = Lifecycle::new(ManagedMode::default(), Plan::default().policy);
    let steps = crate::lifecycle::teardown::STEPS.iter().map(|&step| Event::TornDown(step));
    for event in [asks(0, HOOK, true).1].into_iter().chain(steps) {
        assert!(!lifecycle.step(event, Time::ZERO).contains(&Action::Exit(0)));
    }
    assert_eq!(lifecycle.step(Event::OtherSignal(1), Time::ZERO), [Action::Exit(0)]);
}

#[test]
fn an_assumed_deadline_gives_way_to_one_that_is_learnt_until_it_has_passed() {
    use DeadlineSource::*;
    let after = |events: &[(u64, Event)]| deadline_after(FROM_POD, events);
    let sigterm = || asks(0, Request::Terminate, false);
    assert_eq!(after(&[sigterm(), asks(1000, HOOK, true)]), (None, LastCall));
    assert_eq!(after(&[sigterm(), api_says(14_000, 600, None)]), (Some(585), Pod));
    assert_eq!(after(&[sigterm(), api_says(16_000, 600, None)]), (Some(15), Assumed));
    // A notice says nothing of the kubelet's SIGKILL.
    assert_eq!(after(&[sigterm(), asks(1000, Request::MachineEnds { within: secs(120) }, false)]), (Some(15), Assumed));
}

#[test]
fn a_deletion_counts_from_when_it_really_began() {
    let after = |events: &[(u64, Event)]| deadline_after(FROM_POD, events).0;
    // The user's own preStop hook has used 20 of the 60 s before the SIGTERM.
    assert_eq!(after(&[asks(0, Request::Terminate, false), api_says(0, 60, Some((60, 40)))]), Some(25));
    // A kubelet that was down during the deletion counts the whole grace period from when it starts its hook.
    assert_eq!(after(&[asks(0, HOOK, true), api_says(0, 60, Some((60, 0)))]), Some(44));
    // A second deletion leaves 40 s, or nothing.
    for (second, deadline) in [((140, 40), 125), ((1, 0), 100)] {
        let first = api_says(0, 3600, Some((3600, 3600)));
        assert_eq!(after(&[asks(0, HOOK, true), first, api_says(100_000, 3600, Some(second))]), Some(deadline));
    }
}

#[test]
fn a_cleanup_judges_the_step_that_runs_at_the_deadline_and_not_an_earlier_one() {
    let limits = StopLimits { timeout: Some(secs(20)), cleanup: secs(60), ..StopLimits::default() };
    let mut lifecycle = busy(limits);
    lifecycle.step(Event::StopRequested(received_request(Request::Terminate, secs(1), false)), secs(1));
    let end_step = Action::Runner(RunnerId(0), RunnerAction::Signal(Signal::EndStep { process: 1 }));
    assert!(!lifecycle.step(Event::Tick, secs(21)).contains(&end_step));
    assert!(lifecycle.step(in_a_step(), secs(21)).contains(&end_step));
}

#[test]
fn cleanup_takes_at_most_half_of_a_time_that_is_cut_short_from_outside() {
    let with_cleanup = |seconds, timeout| StopLimits { cleanup: secs(seconds), timeout, ..FROM_POD };
    let notice = |within| [asks(0, Request::MachineEnds { within: secs(within) }, false)];
    for (cleanup, within, job) in [(120, 120, 52), (30, 120, 75), (120, 30, 7), (120, 14, 3), (120, 5, 0)] {
        assert_eq!(deadline_after(with_cleanup(cleanup, None), &notice(within)).0, Some(job), "{cleanup} of {within}");
    }
    let deletion = |spec, period| [api_says(0, spec, Some((period, period))), asks(0, HOOK, true)];
    assert_eq!(deadline_after(with_cleanup(120, None), &deletion(3600, 75)).0, Some(30));
    assert_eq!(deadline_after(with_cleanup(120, Some(secs(5))), &deletion(3600, 75)).0, Some(5));
    // The pod's own period was chosen together with the cleanup.
    assert_eq!(deadline_after(with_cleanup(120, None), &deletion(150, 150)).0, Some(15));
}

#[test]
fn a_machine_that_leaves_at_no_known_time_ends_a_job_only_by_a_setting_or_a_later_request() {
    use DeadlineSource::*;
    let leaves = || asks(0, Request::MachineLeaves, false);
    let unset = StopLimits::default();
    assert_eq!(deadline_after(unset, &[leaves()]), (None, Notice));
    assert_eq!(deadline_after(StopLimits { timeout: Some(secs(40)), ..unset }, &[leaves()]), (Some(40), Timeout));
    assert_eq!(deadline_after(FROM_POD, &[api_says(0, 600, None), leaves()]), (Some(585), Pod));
    assert_eq!(deadline_after(unset, &[leaves(), asks(100_000, Request::Terminate, false)]), (Some(115), Assumed));
    let last_call = [leaves(), asks(1000, HOOK, true), asks(9000, Request::Terminate, true)];
    assert_eq!(deadline_after(unset, &last_call), (Some(9), LastCall));
}

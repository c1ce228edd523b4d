//! Tests of what the node's relay adds to a stop: a deletion's or an eviction's deadline and cause, and the limit while
//! it is silent.

use super::deadlines::*;
use super::managed_driver::managed;
use super::plan::*;
use crate::lifecycle::{
    Cause, DeadlineSource, Deletion, Eviction, LimitScope, PodReading, ReceivedRequest, Request, Signal, StopLimits,
};

/// The settings that `inject` gives a scale set's pod.
fn injected(seconds: u64) -> StopLimits {
    StopLimits { has_jit_config: true, ..given(seconds) }
}

fn relay_says(at: u64, period: u64, left: u64, cause: Cause) -> (u64, Event) {
    let deletion = Some(Deletion { period: secs(period), left: secs(left), cause });
    (at, Event::PodDeleted(PodReading { period: HOUR, deletion }))
}

fn evicted(at: u64, period: u64) -> (u64, Event) {
    relay_says(at, period, period, Cause::Drained)
}

fn silent(at: u64, warning: Option<u64>) -> (u64, Event) {
    (at, Event::NoticesSilent { warning: warning.map(secs) })
}

fn hook(at: u64) -> (u64, Event) {
    asks(at, HOOK, true)
}

#[test]
fn every_deletion_gets_the_ordinary_abort_and_a_jit_runners_job_most_of_the_period() {
    for (grace, jit, other) in [(1, 0, 0), (4, 0, 0), (10, 6, 5), (30, 26, 15), (60, 52, 45), (7200, 7185, 7185)] {
        for (limits, job) in [(injected(3600), jit), (given(3600), other)] {
            let plan = Plan { relay: Some(millis(20)), ..endless(deletion(3600, grace, true), limits) };
            assert_eq!(first_signal(plan), (job, Signal::CancelWorker), "{grace} s");
        }
    }
    assert_eq!(first_signal(endless(deletion(30, 30, true), injected(30))), (26, Signal::CancelWorker));
}

#[test]
fn the_short_reserve_rests_on_the_last_call() {
    let hangs = |has_hook| managed(stopped(deletion(30, 30, has_hook), injected(30), HOUR, AbortResponse::WorkerHangs));
    assert_eq!(hangs(true).sent(Signal::KillWorker), [secs(40)]);
    assert_eq!(hangs(false).sent(Signal::KillWorker), [secs(35)]);
    let hook_dies = [hook(0), asks(5000, Request::Terminate, false)];
    assert_eq!(deadline_after(injected(30), &hook_dies).0, Some(15));
}

#[test]
fn the_time_that_the_hook_takes_to_start_comes_out_of_the_jobs_share() {
    let abort_at = |hook_at| schedule_after(injected(3600), &[evicted(0, 30), hook(hook_at)]).deadlines.unwrap().abort;
    assert_eq!([20, 600, 60_000].map(abort_at), [secs(26), secs(26), secs(85)]);
}

#[test]
fn a_deletion_starts_no_stop() {
    let mut lifecycle = busy(injected(3600));
    lifecycle.step(evicted(0, 5).1, secs(0));
    assert_eq!((lifecycle.phase().name(), lifecycle.wake_at()), ("busy", None));
}

#[test]
fn a_second_deletion_leaves_room_for_the_abort_and_the_report_before_its_own_end() {
    for (period, left, job) in [(160, 60, 145), (120, 20, 110), (105, 5, 100), (1, 0, 100), (0, 0, 100)] {
        let events = [evicted(0, 3600), hook(0), relay_says(100_000, period, left, Cause::Drained)];
        let deadlines = schedule_after(injected(3600), &events).deadlines.unwrap();
        assert_eq!(deadlines.job, secs(job));
        assert!(
            deadlines.worker >= deadlines.abort + secs(5) && deadlines.end < secs(100 + left.max(9)),
            "{deadlines:?}"
        );
    }
    // The relay was down at the first deletion, so the pod hears only of the second.
    let late = schedule_after(injected(3600), &[hook(0), relay_says(100_000, 1, 0, Cause::Drained)]).deadlines.unwrap();
    assert_eq!((late.job, late.fast_report()), (secs(100), false));
}

#[test]
fn a_second_deletion_never_puts_off_the_first_ones_sigkill() {
    let events = [evicted(0, 10), asks(0, Request::Terminate, false), evicted(4000, 0)];
    assert!(schedule_after(injected(3600), &events).deadlines.unwrap().watchdog < secs(10));
}

#[test]
fn a_stale_answer_from_the_api_does_not_undo_the_relays_news() {
    let events = [evicted(0, 30), hook(0), api_says(10, 3600, None), api_says(20, 3600, Some((3600, 3600)))];
    assert_eq!(deadline_after(injected(3600), &events), (Some(26), DeadlineSource::Deletion));
}

#[test]
fn the_cause_is_the_most_that_is_known_when_the_job_is_ended() {
    let cause = |events: &[(u64, Event)]| schedule_after(injected(3600), events).cause;
    let notice = |at| {
        let request = received_request(Request::MachineEnds { within: secs(120) }, millis(at), false);
        (at, Event::StopRequested(ReceivedRequest { from_source: true, ..request }))
    };
    assert_eq!(cause(&[hook(0)]), Cause::Stopped);
    assert_eq!(cause(&[asks(0, Request::MachineEnds { within: secs(120) }, false)]), Cause::Stopped);
    assert_eq!(cause(&[hook(0), relay_says(20, 30, 30, Cause::Preempted)]), Cause::Preempted);
    assert_eq!(cause(&[relay_says(0, 30, 30, Cause::Deleted), hook(0), evicted(20, 30)]), Cause::Drained);
    assert_eq!(cause(&[notice(0), evicted(1000, 30), hook(1000)]), Cause::Reclaimed);
    assert_eq!(cause(&[evicted(0, 3600), hook(0), notice(1000)]), Cause::Reclaimed);
    assert_eq!(cause(&[evicted(0, 3600), hook(0), notice(1000), (2000, Event::NoticeWithdrawn)]), Cause::Drained);
    assert_eq!(cause(&[evicted(0, 30), hook(0), notice(27_000)]), Cause::Drained);
    // ARC deletes the pod that the kubelet has stopped for a reason of its own.
    let last_call = asks(1000, Request::Terminate, true);
    assert_eq!(cause(&[hook(0), last_call, relay_says(1500, 3600, 3600, Cause::Deleted)]), Cause::Stopped);
}

const OVER_THE_LIMIT: Eviction = Eviction::StorageLimit(LimitScope::Pod, Some(1 << 30));

#[test]
fn an_eviction_for_storage_ends_the_job_at_once_and_one_for_node_pressure_only_names_the_cause() {
    let after = |eviction| schedule_after(injected(3600), &[hook(0), (30, Event::PodEvicted(eviction))]);
    let (storage, pressure) = (after(OVER_THE_LIMIT), after(Eviction::NodePressure(None)));
    let deadlines = storage.deadlines.unwrap();
    assert_eq!((storage.cause, deadlines.abort, deadlines.fast_report()), (Cause::OutOfDisk, millis(30), false));
    assert_eq!((pressure.cause, pressure.deadlines.unwrap().job), (Cause::NodePressure, secs(3585)));
    // With no hook, SIGKILL comes 2 s after SIGTERM.
    let events = [asks(0, Request::Terminate, false), (30, Event::PodEvicted(OVER_THE_LIMIT))];
    let deadlines = schedule_after(injected(3600), &events).deadlines.unwrap();
    assert!(deadlines.fast_report() && deadlines.watchdog < secs(2), "{deadlines:?}");
}

#[test]
fn an_abort_that_began_a_second_before_the_last_call_gets_two_if_only_a_fast_report_must_follow() {
    let events = [hook(0), (0, Event::PodEvicted(OVER_THE_LIMIT)), asks(1000, Request::Terminate, true)];
    let killed = |limits, report| schedule_after(limits, &events).deadlines.unwrap().kill_worker(report);
    assert_eq!(killed(injected(3600), millis(0)), millis(1950));
    assert_eq!(killed(injected(3600), millis(1400)), millis(1200));
    assert_eq!(killed(given(3600), millis(0)), millis(1000));
}

#[test]
fn only_a_worker_that_reacts_promptly_outlives_the_last_call() {
    let killed = |response| {
        let plan = stopped(deletion(3600, 1, true), injected(3600), HOUR, response);
        managed(Plan { relay: Some(millis(0)), ..plan }).sent(Signal::KillWorker)
    };
    assert!(killed(AbortResponse::StepNeedsKill).is_empty());
    assert_eq!(killed(AbortResponse::WorkerHangs), [secs(11)]);
}

#[test]
fn only_a_last_call_that_comes_within_a_second_for_no_known_reason_looks_like_an_eviction() {
    let seen = |events: &[(u64, Event)]| schedule_after(injected(3600), events).eviction;
    let last_call = |at| asks(at, Request::Terminate, true);
    assert_eq!(seen(&[hook(0), last_call(1000)]), Some(Eviction::Suspected));
    assert_eq!(seen(&[hook(0), last_call(5000)]), None);
    assert_eq!(seen(&[evicted(0, 1), hook(0), last_call(1000)]), None);
    // The annotation has been written by now.
    assert_eq!(seen(&[hook(0), last_call(1000), (1100, Event::PodEvicted(OVER_THE_LIMIT))]), Some(Eviction::Suspected));
}

#[test]
fn a_silent_source_leaves_a_stop_only_the_spot_warning_until_it_answers() {
    use DeadlineSource::*;
    let after = |events: &[(u64, Event)]| deadline_after(injected(3600), events);
    assert_eq!(after(&[silent(0, Some(120)), hook(500_000)]), (Some(605), SpotWarning));
    assert_eq!(after(&[silent(0, Some(30)), hook(0)]), (Some(15), SpotWarning));
    assert_eq!(deadline_after(StopLimits::default(), &[silent(0, Some(120)), hook(0)]), (Some(105), SpotWarning));
    assert_eq!(deadline_after(injected(30), &[silent(0, Some(120)), hook(0)]), (Some(26), Setting));
    // Until the source fell silent, it would have passed a notice on. A new way of failing is the same silence.
    assert_eq!(after(&[hook(0), silent(600_000, Some(120)), silent(650_000, Some(120))]), (Some(705), SpotWarning));
    assert_eq!(after(&[silent(0, Some(120)), hook(0), silent(104_000, None)]), (Some(3585), Setting));
    assert_eq!(after(&[silent(0, Some(120)), hook(0), silent(106_000, None)]), (Some(105), SpotWarning));
}

//! Checks that the supervisor's closing record agrees with what GitHub saw.

use std::time::{Duration, Instant};

use super::blame;
use super::excuse::Excuse;
use super::life::Life;
use super::plan::Plan;
use crate::Event;
use crate::Outcome::*;

/// The time that a busy machine needs to read and log an answer, not counting the network's latency.
const LAST_MOMENT: Duration = Duration::from_millis(500);
const NOT_REMOVED: &str = " could not be deregistered";
const NOT_REPORTED: &str = " was cut off unreported";

pub fn agrees(plan: &Plan, life: &Life) -> bool {
    untruths(plan, life).is_empty()
}

/// Returns an excuse if every false claim in the record has one. A record may claim too little where the supervisor
/// cannot have known more, but may never claim too much.
pub fn excuse(plan: &Plan, life: &Life) -> Option<Excuse> {
    let last_moment = life.end_of_its_time(plan) - LAST_MOMENT - plan.distance;
    let came_late = |wanted: fn(&Event) -> bool| {
        let is_late = |(at, event): &(Instant, Event)| wanted(event) && *at >= last_moment;
        life.github.events.iter().any(is_late)
    };
    let excuse_for = |untruth| match untruth {
        NOT_REPORTED | NOT_REMOVED if came_late(|event| matches!(event, Event::JobReported { .. })) => {
            Some(Excuse::AnswerCameTooLate)
        }
        NOT_REMOVED if came_late(|event| matches!(event, Event::RunnerDeleted { .. })) => {
            Some(Excuse::AnswerCameTooLate)
        }
        NOT_REMOVED if life.runners().next().is_none() && plan.stop.is_tight() && !life.github.calls.is_empty() => {
            Some(Excuse::RegistrationWasCutShort)
        }
        NOT_REPORTED | NOT_REMOVED => plan.may_crash_the_runner().then_some(Excuse::JobCrashedTheRunner),
        _ => None,
    };
    untruths(plan, life).into_iter().map(excuse_for).collect::<Option<Vec<_>>>()?.pop()
}

/// Returns the record's false claims, and anything that the record should say and does not.
fn untruths(plan: &Plan, life: &Life) -> Vec<&'static str> {
    let Some(record) = &life.closing_record else {
        return Vec::from_iter(life.supervised_a_runner(plan).then_some("no record"));
    };
    let (left, deleted) = (life.left_a_runner(), life.runners().all(|runner| runner.deleted));
    let of_the_runner = [
        (" was deregistered", deleted),
        (" is removed by GitHub", !left),
        (" is no longer registered", !left),
        ("nothing was registered", !left || plan.script().is_some()),
        (NOT_REMOVED, left),
    ];
    let taken = || life.jobs().filter(|job| job.outcome != Queued);
    let named = taken().find(|job| record.contains(&format!("job {:?}", job.name)));
    let job = named.or(taken().last());
    let outcome = job.map_or(Queued, |job| job.outcome);
    let of_the_job = [
        ("it had no job", outcome == Queued),
        (" finished: succeeded", outcome == Succeeded),
        (" finished: failed", outcome == Failed),
        (" finished: canceled", outcome == Cancelled),
        (" finished: unknown", outcome.is_reported()),
        (" was aborted", matches!(outcome, Failed | Cancelled)),
        (" was lost: ", matches!(outcome, Failed | Cancelled)),
        (NOT_REPORTED, outcome == Stranded),
        (r#""outcome":"saved""#, outcome == Succeeded),
        (r#""outcome":"lost""#, matches!(outcome, Failed | Cancelled)),
    ];
    let silence = of_the_job.iter().all(|(words, _)| !record.contains(words)).then_some("nothing of the job");
    let other_cause = job.is_some_and(|job| !blame::record_agrees(plan, life, job)).then_some("another cause");
    let claims = of_the_runner.into_iter().chain(of_the_job).filter(|(words, _)| record.contains(words));
    claims.filter_map(|(words, is_so)| (!is_so).then_some(words)).chain(silence).chain(other_cause).collect()
}

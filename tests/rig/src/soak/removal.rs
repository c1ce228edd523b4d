//! Looks for evidence that a runner which was left registered could not have been removed.

use std::time::Duration;

use super::excuse::Excuse;
use super::life::Life;
use super::plan::{Credential, Entry, GitHubFault, Moment, Plan, Script};
use crate::{Event, JobRecord, Outcome};

pub fn excuse_for_a_left_runner(plan: &Plan, life: &Life) -> Option<Excuse> {
    let by_a_script = !plan.supervisor_deregisters();
    // GHES counts a runner as busy for a while after sending a job to a Listener that was already exiting.
    let is_still_assigned = |job: &JobRecord| job.outcome == Outcome::Queued && job.runner_id.is_some();
    let was_refused = life.github.removal_calls().iter().any(|call| call.status >= Some(400));
    // Once the runner has given up on a report that was refused, the mock lets it be removed. A runner that crashed
    // before it tried to report is, as far as the supervisor can know, still busy.
    let gave_up_on_its_report =
        plan.fault == Some(GitHubFault::ReportsRefused) && !life.github.calls_to("POST", "/completejob").is_empty();
    // A script that runs the Listener directly goes on to its `remove` as soon as the Listener exits for a self-update.
    // The update script then swaps `bin` while `remove` is loading its libraries, with or without a stop.
    let remove_met_the_update = plan.moment == Moment::SelfUpdate
        && matches!(plan.script(), Some(Script::ExitTrap | Script::JobControl))
        && life.output.contains("Could not load file or assembly");
    let excuses = [
        (
            Excuse::NoCredential,
            matches!(plan.entry, Entry::Managed(Credential::Jit) | Entry::Wrapped(Script::OnlyRunSh, _)),
        ),
        (Excuse::StillBusy, life.has_unreported() && !gave_up_on_its_report),
        (Excuse::StillBusy, plan.stop.is_tight() && life.jobs().any(is_still_assigned)),
        // The runner's own `remove` is a process, which needs threads and a log of its own.
        (Excuse::RemoveCannotRun, by_a_script && plan.may_crash_the_runner()),
        // An ephemeral Listener deletes the files that a script's `remove` needs, whether or not its report arrived.
        (Excuse::RemoveCannotRun, by_a_script && plan.ephemeral && life.has_unreported()),
        (Excuse::RemoveCannotRun, remove_met_the_update),
        (Excuse::ScriptHadNoRunnerYet, by_a_script && !life.supervised_a_runner(plan)),
        (Excuse::ScriptWasRefused, by_a_script && was_refused && life.jobs().any(is_still_assigned)),
        (Excuse::NoTimeToRemove, time_left(plan, life) < time_needed(plan)),
    ];
    excuses.into_iter().find_map(|(excuse, holds)| holds.then_some(excuse))
}

/// Returns the time that the supervisor had left once the runner was both registered and free, by GitHub's record.
fn time_left(plan: &Plan, life: &Life) -> Duration {
    let frees = |event: &Event| matches!(event, Event::RunnerRegistered { .. } | Event::JobReported { .. });
    let events = life.github.events.iter().filter(|(_, event)| frees(event)).map(|(at, _)| *at);
    // A job whose reports are refused leaves no event.
    let refusals = life.github.calls_to("POST", "/completejob").into_iter().map(|call| call.at);
    // The supervisor polls for a notice about once a second.
    let heard = life.stopped_at + Duration::from_millis(if plan.stop.notice.is_some() { 1250 } else { 0 });
    life.end_of_its_time(plan).saturating_duration_since(events.chain(refusals).fold(heard, Ord::max))
}

/// Returns the time that a busy machine needs for the Listener to exit and for the removal to reach GitHub.
fn time_needed(plan: &Plan) -> Duration {
    let runs_remove = !plan.supervisor_deregisters();
    let (millis, calls) = match plan.entry {
        _ if runs_remove && crate::real_runner() => (4000, 12),
        _ if runs_remove => (1500, 8),
        Entry::Managed(Credential::App | Credential::Token) => (700, 6),
        _ => (700, 4),
    };
    let runners = if plan.script() == Some(Script::TwoRunners) { 2 } else { 1 };
    // These seconds are for GitHub's refusals, and for the pauses after them.
    let refusals = match plan.fault.filter(|_| plan.supervisor_deregisters()) {
        Some(GitHubFault::ServerErrors | GitHubFault::StaysBusy) => 5,
        Some(GitHubFault::RateLimit | GitHubFault::NewTokenRefused) => 2,
        _ => 0,
    };
    // The runner's service waits 5 s before it starts the new Listener.
    let update = if plan.moment == Moment::SelfUpdate { 6 } else { 0 };
    (Duration::from_millis(millis) + calls * plan.distance) * runners + Duration::from_secs(refusals + update)
}

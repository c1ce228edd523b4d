//! What the job's definition says of the steps that are running.

use std::path::Path;

use crate::lifecycle::{RunningStep, StepEvidence};
use crate::os::{Process, User, files};
use crate::runner::logs::WorkerTrace;

/// `trace` must have been read after `processes` were found. May block.
pub fn evidence(processes: &[Process], trace: &WorkerTrace) -> StepEvidence {
    // A post step has the name of its main step, and none begins before every background step has ended.
    let candidates = processes.iter().filter(|_| trace.in_main_step);
    let running = candidates.filter_map(|&process| User::of(process)?.act(|| identify(process, trace))).collect();
    let between_steps = processes.is_empty() && (trace.any_step_begun || trace.result.is_some());
    StepEvidence { running, job_failed: trace.failed, forgiven: trace.forgiven, between_steps }
}

/// None for a process that does not say which step it runs, or that has ended meanwhile.
fn identify(process: Process, trace: &WorkerTrace) -> Option<RunningStep> {
    let name = process.variable("GITHUB_ACTION")?;
    let planned = trace.message.steps.iter().find(|step| name == *step.name).filter(|step| !step.obscured)?;
    let in_composite = process.variable("GITHUB_ACTION_PATH").is_some();
    // A step that cancels a background step also passes over its failure.
    let may_fail = planned.may_fail
        || (planned.background && trace.message.cancels_a_step)
        || (in_composite && actions_may_forgive(trace, planned.background));
    process.alive().then(|| RunningStep {
        process: process.pid().cast_unsigned(),
        runs_anyway: planned.runs_anyway || (in_composite && trace.composite_failed),
        may_fail,
        background: planned.background,
    })
}

/// The steps of a composite action are in its own file, and `continue-on-error` in any action round it counts too.
/// The log does not say which step has loaded an action, so for a background step every one counts.
fn actions_may_forgive(trace: &WorkerTrace, background: bool) -> bool {
    let never_forgives = |dir: &Path| {
        let text = ["action.yml", "action.yaml"].iter().find_map(|name| files::read_text(&dir.join(name)).ok());
        text.is_some_and(|text| !text.contains("continue-on-error"))
    };
    let mut loaded = trace.actions.iter().filter(|&&(_, by_present_step)| background || by_present_step).peekable();
    loaded.peek().is_none() || !loaded.all(|(dir, _)| dir.as_deref().is_some_and(never_forgives))
}

//! Matches the running step processes to the job's definition, to tell which steps may fail and which are cleanup
//! steps.

use std::path::Path;

use crate::lifecycle::{RunningStep, StepEvidence};
use crate::os::{Process, User, files};
use crate::runner::logs::WorkerTrace;

/// Describes the steps that `processes` are running. `trace` must have been read after `processes` were listed. May
/// block.
pub fn evidence(processes: &[Process], trace: &WorkerTrace) -> StepEvidence {
    // Processes are identified only during a main step, because a post step has the same name as its main step. This
    // misses no background step, since all of those end before the first post step begins.
    let candidates = processes.iter().filter(|_| trace.in_main_step);
    let running =
        candidates.filter_map(|&process| User::of(process)?.with_fs_identity(|| identify(process, trace))).collect();
    let between_steps = processes.is_empty() && (trace.steps_begun > 0 || trace.result.is_some());
    StepEvidence { running, job_failed: trace.failed, forgiven: trace.forgiven, between_steps }
}

/// Finds the step that a process is running, by its `GITHUB_ACTION`. Returns None if the step cannot be identified, or
/// if the process has ended meanwhile.
fn identify(process: Process, trace: &WorkerTrace) -> Option<RunningStep> {
    let [name, action_path] = process.variables(["GITHUB_ACTION", "GITHUB_ACTION_PATH"]);
    let (name, in_composite) = (name?, action_path.is_some());
    let planned = trace.message.steps.iter().find(|step| name == *step.name).filter(|step| !step.obscured)?;
    // A step that cancels a background step also makes the job ignore that background step's failure.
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

/// Whether `continue-on-error` may apply to a step inside a composite action. Such a step is defined in the action's
/// own file, and the key also counts in any enclosing action. The log does not say which step has loaded an action, so
/// for a background step every loaded action is checked.
fn actions_may_forgive(trace: &WorkerTrace, background: bool) -> bool {
    let never_forgives = |dir: &Path| {
        let text = ["action.yml", "action.yaml"].iter().find_map(|name| files::read_text(&dir.join(name)).ok());
        text.is_some_and(|text| !text.contains("continue-on-error"))
    };
    let mut loaded = trace.actions.iter().filter(|&&(_, by_current_step)| background || by_current_step).peekable();
    loaded.peek().is_none() || !loaded.all(|(dir, _)| dir.as_deref().is_some_and(never_forgives))
}

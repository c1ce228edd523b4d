//! What the job's definition says of the step that is running.

use std::path::Path;

use super::traces::WorkerTrace;
use crate::files;
use crate::lifecycle::{RunningStep, StepEvidence};
use crate::process::Process;

/// `trace` must have been read after `process` was found. May block.
pub fn evidence(process: Option<Process>, trace: &WorkerTrace) -> StepEvidence {
    let running = process.filter(|_| trace.in_main_step).and_then(|process| identify(process, trace));
    StepEvidence { running, job_failed: trace.failed, forgiven: trace.forgiven }
}

/// None for a process that has ended meanwhile, whose environment could not be read.
fn identify(process: Process, trace: &WorkerTrace) -> Option<RunningStep> {
    let steps = &trace.message.steps;
    let planned = process.variable("GITHUB_ACTION").and_then(|name| steps.iter().find(|step| name == *step.name));
    // A container hook does not say which step it runs.
    let may_fail = planned.map_or_else(|| steps.iter().any(|step| step.may_fail), |step| step.may_fail);
    // The steps of a composite action are in its own file, not in the job.
    let composite_may_fail = process.variable("GITHUB_ACTION_PATH").is_some_and(|dir| {
        ["action.yml", "action.yaml"].iter().any(|name| {
            files::read_text(&Path::new(&dir).join(name)).is_ok_and(|text| text.contains("continue-on-error"))
        })
    });
    process.alive().then(|| RunningStep {
        process: process.pid().cast_unsigned(),
        runs_anyway: planned.is_some_and(|step| step.runs_anyway),
        may_fail: may_fail || composite_may_fail,
    })
}

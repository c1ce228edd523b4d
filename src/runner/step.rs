//! What ending the running step would do to the job.

use std::path::Path;

use super::traces::WorkerTrace;
use crate::files;
use crate::lifecycle::Step;
use crate::process::{Process, ProcessTable};

/// The Worker's oldest child. Until its exec a new one still looks like the Worker, and does not count.
pub fn process(worker: Process) -> Option<Process> {
    let is_step =
        |child: &Process| child.arguments().first().is_some_and(|program| !program.ends_with("Runner.Worker"));
    ProcessTable::read().children(worker).into_iter().find(is_step)
}

/// `trace` must have been read after `process` was found.
pub fn classify(process: Option<Process>, trace: &WorkerTrace) -> Step {
    if trace.forgiven {
        return Step::Forgiven;
    }
    let Some(process) = process.filter(|_| trace.in_main_step && !trace.failed) else { return Step::Spared };
    let steps = &trace.message.steps;
    let spared = match process.variable("GITHUB_ACTION").and_then(|name| steps.iter().find(|step| step.name == name)) {
        Some(step) => step.runs_anyway || step.may_fail,
        // A container hook does not say which step it runs.
        None => steps.iter().any(|step| step.may_fail),
    };
    // The steps of a composite action are in its own file, not in the job.
    let composite_may_fail = process.variable("GITHUB_ACTION_PATH").is_some_and(|dir| {
        ["action.yml", "action.yaml"].iter().any(|name| {
            files::read_text(&Path::new(&dir).join(name)).is_ok_and(|text| text.contains("continue-on-error"))
        })
    });
    if spared || composite_may_fail || !process.alive() {
        Step::Spared
    } else {
        Step::Ordinary { process: process.pid().cast_unsigned() }
    }
}

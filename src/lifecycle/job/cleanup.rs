//! The cleanup: fails a job that is out of time by ending only its ordinary steps, so that the job runs its cleanup
//! steps.

use std::time::Duration;

use crate::lifecycle::action::{Annotation, RunnerAction, Signal};
use crate::lifecycle::evidence::{RunningStep, StepEvidence};
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::RunnerTurn;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cleanup {
    ended: Vec<RunningStep>,
    forgiven_before: u32,
    kill_remains_at: Option<Time>,
    job_failed: bool,
}

impl Cleanup {
    pub fn has_ended_a_step(&self) -> bool {
        !self.ended.is_empty()
    }

    /// Whether a step has been ended but the job has not failed yet, so that the job may still go on as if the step had
    /// passed.
    pub fn may_be_passed_over(&self) -> bool {
        self.has_ended_a_step() && !self.job_failed
    }

    /// How often to take a snapshot. Snapshots are frequent just after a step was ended, since the job may be about to
    /// go on as if the step had passed. They are rare once the job has failed, since no ordinary step begins then.
    pub fn snapshot_interval(&self) -> Duration {
        match self.kill_remains_at {
            _ if self.job_failed => timeouts::FAILED_JOB_SNAPSHOT_INTERVAL,
            Some(_) => timeouts::FAST_SNAPSHOT_INTERVAL,
            None => timeouts::SLOW_SNAPSHOT_INTERVAL,
        }
    }

    /// Ends every ordinary step that has not been ended yet. Returns false if the job is going on as if an ended step
    /// had passed.
    pub fn advance(&mut self, steps: &StepEvidence, turn: &mut RunnerTurn) -> bool {
        self.job_failed = steps.job_failed;
        let is_new = |step: &&RunningStep| self.ended.iter().all(|ended| ended.process != step.process);
        let new = Vec::from_iter(steps.ordinary().filter(is_new).copied());
        let any_in_foreground = |steps: &[RunningStep]| steps.iter().any(|step| !step.background);
        let passed_over =
            steps.forgiven > self.forgiven_before || (any_in_foreground(&self.ended) && any_in_foreground(&new));
        if !self.has_ended_a_step() {
            self.forgiven_before = steps.forgiven;
        } else if passed_over && !steps.job_failed {
            return false;
        }
        if !new.is_empty() {
            let processes = || new.iter().map(|step| step.process);
            processes().for_each(|process| turn.signal(Signal::FreezeStep { process }));
            // The first step that can be reached carries the annotation. The youngest step is tried first, since the
            // youngest is the foreground step.
            processes()
                .rev()
                .for_each(|process| turn.act(RunnerAction::Annotate(Annotation::InFrozenStep { process })));
            processes().for_each(|process| turn.signal(Signal::EndStep { process }));
            self.kill_remains_at = Some(turn.now + timeouts::STEP_EXIT);
            self.ended.extend(new);
        }
        if self.kill_remains_at.take_if(|at| turn.due(*at)).is_some() {
            turn.signal(Signal::KillEndedSteps);
        }
        true
    }
}

//! What ending the running step would do to the job.

/// What a look shows of a live Worker's steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepEvidence {
    /// None between steps, in a post step, and where it cannot be seen.
    pub running: Option<RunningStep>,
    /// An earlier step has failed the job, so that only cleanup steps still run.
    pub job_failed: bool,
    /// A step has just failed, and the job passes over it.
    pub forgiven: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunningStep {
    pub process: u32,
    /// It has a condition such as `always()`.
    pub runs_anyway: bool,
    /// `continue-on-error` is set on it, or on a step that it cannot be told from.
    pub may_fail: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Step {
    /// Ending this process fails the job, which then runs its cleanup steps.
    Ordinary {
        process: u32,
    },
    /// No step, a cleanup step, or one whose failure the job would pass over.
    #[default]
    Spared,
    Forgiven,
}

impl StepEvidence {
    pub(super) fn judge(self) -> Step {
        match self.running {
            _ if self.forgiven => Step::Forgiven,
            Some(RunningStep { process, runs_anyway: false, may_fail: false }) if !self.job_failed => {
                Step::Ordinary { process }
            }
            Some(_) | None => Step::Spared,
        }
    }
}

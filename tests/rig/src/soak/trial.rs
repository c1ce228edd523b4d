//! Plays one plan with the supervisor. The plan is also played with `run.sh` if an excuse needs the comparison, or if
//! the job was taken and did not succeed.

use std::panic::{self, AssertUnwindSafe};

use super::excuse::{Excuse, run_sh_does_better};
use super::jobs::FIRST;
use super::judge::{Breach, Judge};
use super::life::{self, Life};
use super::plan::{Entry, Plan};
use crate::{GitHub, Outcome};

/// The most times that a plan is played with `run.sh`. When the runner crashes or a signal races a step, the result
/// differs from one play to the next.
const PLAYS_OF_RUN_SH: usize = 3;

#[derive(Default)]
pub struct Judgement {
    pub breaches: Vec<Breach>,
    pub(super) excused: Vec<(Breach, Excuse)>,
    pub(super) losses: Vec<Loss>,
    /// What became of the first job.
    pub(super) outcome: String,
    pub timeline: String,
}

/// An outcome that the summary counts, whether or not it is a breach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    KilledUnwarned,
    /// The job was killed with no warning under the supervisor, and was reported under `run.sh`.
    ReportedUnderRunSh,
    GreenUnderRunSh,
    FalselyGreenUnderRunSh,
}

pub fn play(plan: &Plan) -> Judgement {
    let mut judgement = Judgement::default();
    let Some(ours) = judgement.play_with(plan, plan.entry) else {
        return Judgement { breaches: vec![Breach::Hang], outcome: "given up".into(), ..judgement };
    };
    let judge = Judge { plan, life: &ours };
    let mut pleas = Vec::new();
    for (breach, excuse) in judge.findings() {
        match excuse {
            Some(excuse) => pleas.push((breach, excuse)),
            None => judgement.breaches.push(breach),
        }
    }
    judgement.outcome = format!("job {}", ours.outcome(FIRST));
    judgement.losses.extend(judge.was_killed_unwarned().then_some(Loss::KilledUnwarned));
    // A job that is still queued has lost nothing, and a mishap ends a job under any entrypoint.
    let mut is_to_be_counted =
        !matches!(ours.outcome(FIRST), Outcome::Succeeded | Outcome::Queued) && plan.mishap().is_none();
    for _ in 0..PLAYS_OF_RUN_SH {
        if (is_to_be_counted || !pleas.is_empty())
            && let Some(theirs) = judgement.play_with(plan, Entry::PlainRunSh)
        {
            if std::mem::take(&mut is_to_be_counted) {
                judgement.count(&judge, &theirs);
            }
            let upheld = pleas.extract_if(.., |(breach, _)| !run_sh_does_better(*breach, plan, &ours, &theirs));
            judgement.excused.extend(upheld);
        }
    }
    judgement.breaches.extend(pleas.iter().map(|(breach, _)| breach));
    judgement
}

impl Judgement {
    /// Plays the plan with this entrypoint. Returns `None` if the rig panicked, which it does when a wait times out.
    fn play_with(&mut self, plan: &Plan, entry: Entry) -> Option<Life> {
        let (plan, github) = (Plan { entry, ..plan.clone() }, GitHub::start());
        let life = panic::catch_unwind(AssertUnwindSafe(|| life::play(&plan, &github))).ok();
        self.timeline += &format!("{plan}\n{}\n", github.timeline());
        self.timeline
            .extend(life.iter().map(|life| format!("{} letters of secrets show\n", life.letters_of_secrets_shown())));
        life
    }

    fn count(&mut self, judge: &Judge, theirs: &Life) {
        self.outcome += &format!(", and under run.sh {}", theirs.outcome(FIRST));
        let losses = [
            (Loss::ReportedUnderRunSh, judge.was_killed_unwarned() && theirs.outcome(FIRST).is_reported()),
            (Loss::GreenUnderRunSh, theirs.is_truly_green(judge.plan)),
            (Loss::FalselyGreenUnderRunSh, theirs.is_falsely_green(judge.plan)),
        ];
        self.losses.extend(losses.into_iter().filter_map(|(loss, is_so)| is_so.then_some(loss)));
    }
}

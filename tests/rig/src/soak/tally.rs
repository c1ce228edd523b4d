//! Counts what a soak has drawn and found, and prints the summary.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::excuse::Excuse;
use super::judge::Breach;
use super::plan::Plan;
use super::trial::{Judgement, Loss};

const SEEDS_SHOWN: usize = 8;

#[derive(Default)]
pub struct Tally {
    lives: u64,
    pub failed: Vec<u64>,
    by_breach: BTreeMap<Breach, Vec<u64>>,
    /// For each choice, the number of lives that drew it, and how many of those failed.
    by_trait: BTreeMap<String, [u64; 2]>,
    outcomes: BTreeMap<String, u64>,
    by_excuse: BTreeMap<(Breach, Excuse), Vec<u64>>,
    by_loss: BTreeMap<Loss, Vec<u64>>,
    /// The number of lives that were not played, by what the machine lacks.
    pub not_played: BTreeMap<String, u64>,
}

impl Tally {
    pub fn add(&mut self, seed: u64, plan: &Plan, judgement: &Judgement) {
        let Judgement { breaches, excused, losses, outcome, .. } = judgement;
        *self.outcomes.entry(outcome.clone()).or_default() += 1;
        excused.iter().for_each(|&excused| self.by_excuse.entry(excused).or_default().push(seed));
        losses.iter().for_each(|&loss| self.by_loss.entry(loss).or_default().push(seed));
        self.lives += 1;
        self.failed.extend((!breaches.is_empty()).then_some(seed));
        breaches.iter().for_each(|&breach| self.by_breach.entry(breach).or_default().push(seed));
        for name in plan.traits() {
            let [drawn, failed] = self.by_trait.entry(name).or_default();
            (*drawn, *failed) = (*drawn + 1, *failed + u64::from(!breaches.is_empty()));
        }
    }
}

impl Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cells = self.by_trait.iter().map(|(name, [drawn, failed])| format!("{name:<20}{failed:>4} of {drawn:<8}"));
        writeln!(out, "Lives that failed, of those that drew:")?;
        Vec::from_iter(cells).chunks(3).try_for_each(|row| writeln!(out, "  {}", row.concat().trim_end()))?;
        self.outcomes.iter().try_for_each(|(outcome, lives)| writeln!(out, "{lives:>6}  {outcome}"))?;
        for ((breach, excuse), seeds) in &self.by_excuse {
            line(out, format!("excused, and no better under run.sh: {breach:?}, for {excuse:?}"), seeds)?;
        }
        let seeds = |loss| self.by_loss.get(&loss).map_or(&[][..], Vec::as_slice);
        let reported = seeds(Loss::ReportedUnderRunSh).len();
        let unwarned = format!("killed in mid-job with no warning, of which run.sh reported {reported}");
        line(out, unwarned, seeds(Loss::KilledUnwarned))?;
        line(out, "green under run.sh, and not under the supervisor".into(), seeds(Loss::GreenUnderRunSh))?;
        line(out, "green under run.sh though its work was cut short".into(), seeds(Loss::FalselyGreenUnderRunSh))?;
        self.by_breach.iter().try_for_each(|(breach, seeds)| line(out, format!("BROKEN: {breach:?}"), seeds))?;
        for (need, lives) in &self.not_played {
            writeln!(out, "{lives:>6}  NOT PLAYED, for want of {need}")?;
        }
        write!(out, "{} lives, {} with a broken promise", self.lives, self.failed.len())
    }
}

fn line(out: &mut fmt::Formatter, what: String, seeds: &[u64]) -> fmt::Result {
    match &seeds[..seeds.len().min(SEEDS_SHOWN)] {
        [] => writeln!(out, "{:>6}  {what}", 0),
        shown => writeln!(out, "{:>6}  {what}, as with seeds {shown:?}", seeds.len()),
    }
}

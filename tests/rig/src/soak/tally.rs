//! What a soak has drawn and found.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::judge::Breach;
use super::plan::Plan;

const SEEDS_SHOWN: usize = 8;

#[derive(Default)]
pub struct Tally {
    lives: u64,
    pub failed: Vec<u64>,
    by_breach: BTreeMap<Breach, Vec<u64>>,
    /// The lives that had each, and those of them that failed.
    by_trait: BTreeMap<String, [u64; 2]>,
    pub outcomes: BTreeMap<String, u64>,
    /// By what the machine lacks.
    pub not_played: BTreeMap<String, u64>,
}

impl Tally {
    pub fn add(&mut self, seed: u64, plan: &Plan, breaches: &[Breach]) {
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
        for (breach, seeds) in &self.by_breach {
            writeln!(
                out,
                "{:>6}  {breach:?}, as with seeds {:?}",
                seeds.len(),
                &seeds[..seeds.len().min(SEEDS_SHOWN)]
            )?;
        }
        for (need, lives) in &self.not_played {
            writeln!(out, "{lives:>6}  NOT PLAYED, for want of {need}")?;
        }
        write!(out, "{} lives, {} with a broken promise", self.lives, self.failed.len())
    }
}

//! The figures that have a target, each with its verdict, as one table that `docs/figures.md` can take as it is.

use std::io;

use super::{judge, median};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Holds,
    /// The median misses the target, but by less than the runs differ among themselves.
    TooClose,
    Missed,
}

impl Verdict {
    pub fn of(holds: bool) -> Self {
        if holds { Self::Holds } else { Self::Missed }
    }
}

#[derive(Default)]
pub struct Targets(Vec<([String; 3], Verdict)>);

impl Targets {
    pub fn add(&mut self, measure: &str, result: String, target: &str, verdict: Verdict) {
        self.0.push(([measure.into(), result, target.into()], verdict));
    }

    /// Each side has one time in ms for each round.
    pub fn add_ratio(&mut self, measure: &str, ours: &[f64], (peer, theirs): (&str, &[f64]), most: f64) {
        let ratio = Ratio::of(ours, theirs);
        let [ours, theirs] = [ours, theirs].map(|times| median(times.to_vec()));
        let result = format!(
            "{:.2} ({:.2} to {:.2}): {ours:.0} ms against {theirs:.0} ms",
            ratio.median, ratio.lowest, ratio.highest
        );
        self.add(measure, result, &format!("At most {most:.2} of {peer}"), ratio.against(most));
    }

    /// Fails if one is missed. The stand-in's times say nothing about a runner's, so with it none fails.
    pub fn print_and_judge(&self) -> io::Result<()> {
        if !self.0.is_empty() {
            println!("\n| Measure | Result | Target | Verdict |\n|---|---|---|---|");
        }
        for (cells, verdict) in &self.0 {
            let verdict = match verdict {
                Verdict::Holds => "Holds",
                Verdict::TooClose => "Too close to call",
                Verdict::Missed => "Missed",
            };
            println!("| {} | {verdict} |", cells.join(" | "));
        }
        let missed = self.0.iter().filter(|(_, verdict)| *verdict == Verdict::Missed && crate::real_runner());
        judge(&Vec::from_iter(missed.map(|([measure, ..], _)| format!("missed: {measure}"))))
    }
}

/// The median of the rounds' ratios, and its 95% confidence interval by order statistics. Up to ten rounds, that
/// is their whole range.
struct Ratio {
    median: f64,
    lowest: f64,
    highest: f64,
}

impl Ratio {
    fn of(ours: &[f64], theirs: &[f64]) -> Self {
        let mut ratios = Vec::from_iter(ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs));
        ratios.sort_by(f64::total_cmp);
        let rounds = ratios.len() as f64;
        let outliers = (((rounds - 1.96 * rounds.sqrt()) / 2.0) as usize).saturating_sub(1);
        Self { lowest: ratios[outliers], highest: ratios[ratios.len() - 1 - outliers], median: median(ratios) }
    }

    fn against(&self, most: f64) -> Verdict {
        if self.median > most && self.lowest <= most { Verdict::TooClose } else { Verdict::of(self.median <= most) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_miss_must_be_wider_than_the_noise_but_one_lucky_round_does_not_hide_it() {
        let verdict = |ours: &[f64]| Ratio::of(ours, &[100.0; 15]).against(1.0);
        let spread = |least: u32| Vec::from_iter((least..least + 15).map(f64::from));
        assert_eq!(verdict(&spread(93)), Verdict::Holds);
        assert_eq!(verdict(&spread(95)), Verdict::TooClose);
        assert_eq!(verdict(&spread(99)), Verdict::Missed);
        assert_eq!(verdict(&[&[50.0], &spread(110)[1..]].concat()), Verdict::Missed);
    }
}

//! Random choices that depend only on a seed and on the name of the choice.

use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;

/// Makes the random choices for one seed. Each choice is named by a `question` and has a random stream of its own, so
/// adding a choice changes none of the others, and the seeds that tests keep stay valid.
pub struct Dice {
    pub seed: u64,
}

impl Dice {
    fn stream(&self, question: &str) -> Rng {
        let mix = |state: u64, byte: u8| Rng::with_seed(state ^ u64::from(byte)).u64(..);
        Rng::with_seed(question.bytes().fold(Rng::with_seed(self.seed).u64(..), mix))
    }

    pub fn one_in(&self, chances: u32, question: &str) -> bool {
        self.stream(question).u32(..chances) == 0
    }

    pub fn pick<T: Copy>(&self, question: &str, choices: &[T]) -> T {
        choices[self.stream(question).u32(..choices.len() as u32) as usize]
    }

    pub fn seconds(&self, question: &str, range: RangeInclusive<u64>) -> Duration {
        Duration::from_secs(self.stream(question).u64(range))
    }

    pub fn up_to(&self, question: &str, longest: Duration) -> Duration {
        Duration::from_micros(self.stream(question).u64(..=longest.as_micros() as u64))
    }

    /// Includes each item with a chance of one in its number. An item's `Debug` name is its question.
    pub fn some_of<T: Copy + std::fmt::Debug>(&self, chances: &[(T, u32)]) -> Vec<T> {
        let drawn = chances.iter().filter(|(choice, chances)| self.one_in(*chances, &format!("{choice:?}")));
        drawn.map(|&(choice, _)| choice).collect()
    }
}

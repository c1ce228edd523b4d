//! Chooses the pause between polls of a source.
//!
//! Azure answers five calls a second for the whole machine. Pods that poll at a fixed interval keep their order, so the
//! same pods would be throttled every time. Each pause is therefore random, and every pod's pauses grow until the
//! machine is within the limit.

use std::time::Duration;

use super::metadata::NOTICE_POLL;
use super::source::AZURE_WARNING;

/// A throttled poll multiplies the mean pause by this factor.
const SLOWER: f64 = 1.5;
/// Any other poll multiplies the mean pause by this factor. Together with `SLOWER`, the pace settles where one poll in
/// eight is throttled.
const FASTER: f64 = 0.94;

/// The longest mean pause, however often the source throttles. Azure gives only 30 s of warning.
const SLOWEST_NOTICE_POLL: Duration = Duration::from_secs(4);

pub struct Pace {
    mean: Duration,
    random: fastrand::Rng,
}

impl Pace {
    pub fn new(random: fastrand::Rng) -> Self {
        Self { mean: NOTICE_POLL, random }
    }

    pub fn after_poll(&mut self) -> Duration {
        self.pause(FASTER)
    }

    /// Returns the pause after a 429. `named` is the wait that the service asked for.
    pub fn after_refusal(&mut self, named: Option<Duration>) -> Duration {
        named.unwrap_or_default().min(AZURE_WARNING) + self.pause(SLOWER)
    }

    fn pause(&mut self, factor: f64) -> Duration {
        self.mean = self.mean.mul_f64(factor).clamp(NOTICE_POLL, SLOWEST_NOTICE_POLL);
        self.mean.mul_f64(0.75 + self.random.f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulates pods that start together and share a service that answers five calls in each second. Returns how long
    /// after `notice` the last pod got an answer, and the share of calls that were throttled.
    fn on_one_machine(pods: u64, seed: u64, notice: Duration) -> (Duration, f64) {
        let start = |pod| (Duration::ZERO, Pace::new(fastrand::Rng::with_seed(seed * pods + pod)));
        let mut unaware = Vec::from_iter((0..pods).map(start));
        let mut aware = Vec::new();
        let (mut second, mut answered, mut calls, mut refused, mut last) = (0, 0, 0.0, 0.0, notice);
        while !unaware.is_empty() {
            unaware.sort_by_key(|(next, _)| std::cmp::Reverse(*next));
            aware.sort_by_key(|(next, _): &(Duration, Pace)| std::cmp::Reverse(*next));
            let knew = aware.last().is_some_and(|(next, _)| *next < unaware.last().unwrap().0);
            let (now, mut pace) = if knew { aware.pop() } else { unaware.pop() }.unwrap();
            answered = if std::mem::replace(&mut second, now.as_secs()) == now.as_secs() { answered + 1 } else { 1 };
            let is_answered = answered <= 5;
            (calls, refused) = (calls + 1.0, refused + f64::from(!is_answered));
            let next = now + if is_answered { pace.after_poll() } else { pace.after_refusal(None) };
            let learns = is_answered && now >= notice && !knew;
            last = if learns { now } else { last };
            if knew || learns { &mut aware } else { &mut unaware }.push((next, pace));
        }
        (last - notice, refused / calls)
    }

    /// The time that a supervisor needs to abort a job and report it.
    const TIME_TO_REPORT: Duration = Duration::from_secs(6);

    #[test]
    fn ten_pods_on_an_azure_machine_all_learn_of_a_notice_in_time_to_report_their_jobs() {
        for seed in 0..300 {
            let (slowest, refused) = on_one_machine(10, seed, Duration::from_secs(60));
            assert!(slowest < AZURE_WARNING - TIME_TO_REPORT, "seed {seed}: {slowest:?}");
            assert!(refused < 0.25, "seed {seed}: {refused}");
        }
    }

    #[test]
    fn it_backs_off_while_refused_and_comes_back() {
        let mut pace = Pace::new(fastrand::Rng::with_seed(1));
        assert!(pace.after_refusal(Some(Duration::from_secs(7))) > Duration::from_secs(7));
        let slowest = Vec::from_iter((0..20).map(|_| pace.after_refusal(None)))[19];
        assert!((NOTICE_POLL * 2..SLOWEST_NOTICE_POLL * 2).contains(&slowest));
        assert!(Vec::from_iter((0..40).map(|_| pace.after_poll()))[39] < NOTICE_POLL * 3 / 2);
    }
}

//! Draws from a seed how a plan's pod is stopped.

use std::time::Duration;

use super::allowance::{AMPLE_GRACE, DOCKERS_GRACE};
use super::dice::Dice;
use super::plan::Belief::{self, *};
use super::plan::{Hook, Notice, Stop, Work};
use crate::Signal;

const AMPLE_NOTICE: Duration = Duration::from_secs(120);

impl Stop {
    pub fn draw(dice: &Dice, work: Work) -> Self {
        let ample = Self::ample(dice);
        // A period of about 17 s or more leaves time for the ordinary abort, and not only for a fast report.
        let short = |range| dice.seconds("time", if dice.one_in(6, "roomy") { 17..=20 } else { range });
        if dice.one_in(6, "notice") {
            let notice = dice.pick("source", &[Notice::File, Notice::Aws, Notice::Azure, Notice::Relayed, Notice::Gcp]);
            let time = match notice {
                _ if work == Work::Short => AMPLE_NOTICE,
                Notice::Gcp => Duration::from_secs(15),
                Notice::File | Notice::Aws | Notice::Azure | Notice::Relayed => short(7..=10),
            };
            return Self::by_notice(notice, time);
        }
        match work {
            Work::Short => ample,
            _ if dice.one_in(7, "has no hook and is misled") => Self::misled(dice, work),
            _ if dice.one_in(2, "timeout") => Self { timeout: Some(dice.seconds("timeout's length", 0..=1)), ..ample },
            _ if matches!(ample.belief, WrongCopy | NoCopy) => Self { time: dice.seconds("time", 1..=4), ..ample },
            _ => Self { time: short(5..=8), ..ample },
        }
    }

    /// Draws an eviction with an ample grace period. A pod that does not know its grace period always gets the
    /// kubelet's hook.
    pub fn ample(dice: &Dice) -> Self {
        let belief = dice.pick("belief", &[TrueCopy, WrongCopy, NoCopy, AsksApi]);
        let hook = dice.pick("hook", &[None, None, Some(Hook::PlainHook), Some(Hook::KubeletHook)]);
        let hook = if matches!(belief, WrongCopy | NoCopy) { Some(Hook::KubeletHook) } else { hook };
        Self { hook, ..Self::with_no_hook(belief, AMPLE_GRACE) }
    }

    pub fn with_no_hook(belief: Belief, time: Duration) -> Self {
        Self { notice: None, time, belief, hook: None, timeout: None, signal: None, false_alarm: None }
    }

    pub fn by_notice(notice: Notice, time: Duration) -> Self {
        Self { notice: Some(notice), ..Self::with_no_hook(WrongCopy, time) }
    }

    /// Draws a stop in which nothing tells the supervisor the real grace period.
    fn misled(dice: &Dice, work: Work) -> Self {
        let (docker, short) = ((DockerStop, DOCKERS_GRACE), dice.seconds("time", 5..=8));
        let kinds = [docker, (ShortCopy(short), AMPLE_GRACE), docker, (WrongCopy, short), (NoCopy, short)];
        // Only a job that never ends meets an unexpected SIGKILL, since a job that ends just then would prove nothing.
        let (belief, time) = dice.pick("how it is misled", if work.never_ends() { &kinds } else { &kinds[..2] });
        // With nothing set and more time than it assumes, the supervisor waits 15 s for the job. That is slow, so it is
        // rarely drawn.
        let has_longer = belief == NoCopy && dice.one_in(4, "has longer than it assumes");
        Self::with_no_hook(belief, if has_longer { AMPLE_GRACE } else { time })
    }

    pub fn draw_signal(&mut self, dice: &Dice) {
        let signal = dice.pick("stop signal", &[Signal::SIGINT, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP]);
        // Once the hook has died, these signals have their ordinary meanings and are no last call.
        let comes_under_the_hook = self.hook == Some(Hook::KubeletHook) && self.false_alarm.is_none();
        self.signal = (comes_under_the_hook && dice.one_in(6, "has a stop signal")).then_some(signal);
    }
}

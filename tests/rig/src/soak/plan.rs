//! One pod's life, drawn from a seed. The same seed gives the same plan; the timing within it is the machine's.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credential {
    Jit,
    JitAndPat,
    Token,
    Pat,
    App,
}

/// The stop comes a random delay after this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    StartUp,
    Registration,
    JobArrival,
    MidJob,
    JobEnd,
    SelfUpdate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// It has time, and must succeed.
    Short,
    /// These never end, and must be reported, and never as a success.
    Endless,
    IgnoresSignals,
    Exits0OnSigint,
}

/// Each passes, so none excuses a runner that is left behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitHubFault {
    None,
    Latency,
    ServerErrors,
    RateLimit,
    StaysBusy,
    DeniesBusy,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub credential: Credential,
    pub ephemeral: bool,
    pub moment: Moment,
    pub delay: Duration,
    pub work: Work,
    pub fault: GitHubFault,
    pub by_prestop: bool,
    pub with_cleanup: bool,
    pub second_job: bool,
    pub stalled_output: bool,
    pub unwritable_status: bool,
    pub orphan_storm: bool,
    pub starved: bool,
}

impl Plan {
    pub fn draw(seed: u64) -> Self {
        use {Credential::*, GitHubFault::*, Moment::*, Work::*};
        let mut random = Rng::with_seed(seed);
        fn one_of<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
            choices[random.usize(..choices.len())]
        }
        let credential = one_of(&mut random, &[Jit, JitAndPat, Token, Pat, App]);
        let moment =
            one_of(&mut random, &[StartUp, Registration, JobArrival, JobArrival, MidJob, JobEnd, JobEnd, SelfUpdate]);
        let work = one_of(&mut random, &[Short, Short, Short, Endless, IgnoresSignals, Exits0OnSigint]);
        let fault = one_of(&mut random, &[None, None, Latency, ServerErrors, RateLimit, StaysBusy, DeniesBusy]);
        let longest = one_of(&mut random, &[3_000, 30_000, 300_000, 1_000_000]);
        let delay = Duration::from_micros(random.u64(..longest));
        let mut one_in = |n| random.u8(..n) == 0;
        let jit = matches!(credential, Jit | JitAndPat);
        Self {
            credential,
            ephemeral: one_in(2) || jit,
            moment: if moment == Registration && jit { StartUp } else { moment },
            delay,
            work: if moment == JobEnd { Short } else { work },
            fault,
            by_prestop: one_in(4),
            with_cleanup: one_in(4),
            second_job: one_in(2),
            stalled_output: one_in(6),
            unwritable_status: one_in(6),
            orphan_storm: one_in(6),
            starved: one_in(10),
        }
    }
}

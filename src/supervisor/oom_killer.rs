//! Sees to it that the OOM killer takes a step, and leaves the runner to report the job.
//!
//! The kernel picks the process with the most memory, after it has added to each process its `oom_score_adj`, in
//! thousandths of the limit that was reached. The runner gives each step 500, but a kubelet starts a Burstable container
//! with up to 999, and no process can go below its container's value.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use nix::sys::signal::Signal::{SIGKILL, SIGSTOP};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use crate::clients::notice::NoticeConfig;
use crate::clients::notice::oom_group::OomGroupClient;
use crate::os::cgroup::{MemoryCgroup, OOM_GROUP};
use crate::os::duration::human;
use crate::os::{Command, Process, User, off_loop};
use crate::runner::{JOB_VARIABLE, RunnerSnapshot};

/// The variable from which the runner takes each step's `oom_score_adj`, and the value that it uses without one.
const STEP_ADJ_VARIABLE: &str = "PIPELINE_JOB_OOMSCOREADJ";
const RUNNERS_STEP_ADJ: i32 = 500;
const HIGHEST_ADJ: i32 = 1000;
/// What is added to a step's memory: a little more than the Worker, the runner's largest process, has. It is no higher
/// because the same `oom_score_adj` counts against other pods if the whole node runs out of memory.
const MARGIN: u64 = 128 << 20;
/// The most processes of one step that are ranked or ended.
const MAX_PROCESSES: usize = 1024;

/// The longest wait for a relay that has promised to clear the file. It learns the container's id from the pod's status,
/// which the kubelet updates only once it has pulled and started the pod's other containers too.
const RELAY_WAIT: Duration = Duration::from_secs(30);
const RELAY_POLL: Duration = Duration::from_millis(100);

/// What is done before the runner is started.
pub struct OomSetup {
    cgroup: Option<MemoryCgroup>,
    relay: Option<OomGroupClient>,
    /// Whether the relay has said that it leaves `memory.oom.group` as it is.
    relay_declined: Cell<bool>,
    /// A job may use the supervisor as a plain init. Its step is ranked already.
    is_in_a_job: bool,
}

impl OomSetup {
    pub fn new(notices: Option<&NoticeConfig>) -> Self {
        Self {
            cgroup: MemoryCgroup::find(),
            relay: notices.and_then(OomGroupClient::of),
            relay_declined: Cell::new(false),
            is_in_a_job: std::env::var_os(JOB_VARIABLE).is_some(),
        }
    }

    fn kills_as_group(&self) -> bool {
        self.cgroup.as_ref().is_some_and(MemoryCgroup::kills_as_group)
    }

    pub fn has_to_ask_relay(&self) -> bool {
        self.relay.is_some() && !self.is_in_a_job && self.kills_as_group()
    }

    /// Waits until `memory.oom.group` is cleared, if the relay says that it will be.
    pub async fn await_relay(&self) {
        let Some(relay) = self.relay.as_ref().filter(|_| self.has_to_ask_relay()) else { return };
        let wait = async {
            let mut answer = if relay.is_reachable().await { relay.will_clear().await } else { None };
            if answer == Some(true) {
                debug!("waiting for the relay to clear {OOM_GROUP}");
                // A relay that stops answering now is being restarted.
                while answer != Some(false) && self.kills_as_group() {
                    sleep(RELAY_POLL).await;
                    answer = relay.will_clear().await;
                }
            }
            self.relay_declined.set(answer == Some(false));
        };
        if timeout(RELAY_WAIT, wait).await.is_err() {
            warn!(
                "the relay has not cleared {OOM_GROUP} in {}, and until it does, a step that runs out of memory ends \
                 the runner too; see the relay's log",
                human(RELAY_WAIT)
            );
        }
    }

    /// Has the runner that `command` starts rank its steps before itself, unless the user has chosen their rank.
    pub fn rank_steps(&self, command: Command) -> Command {
        // Where all processes die together, a higher rank would save nothing, and would only count against the pod.
        let all_die = self.kills_as_group() && (self.relay.is_none() || self.relay_declined.get());
        let limit = || self.cgroup.as_ref().and_then(MemoryCgroup::limit).or_else(machines_memory);
        match Process::own().and_then(Process::oom_score_adj).and_then(|own| step_adj(own, limit()?)) {
            Some(adj) if !all_die && !self.is_in_a_job && !command.has_env(STEP_ADJ_VARIABLE) => {
                command.env(STEP_ADJ_VARIABLE, adj.to_string())
            }
            _ => command,
        }
    }
}

fn machines_memory() -> Option<u64> {
    nix::sys::sysinfo::sysinfo().ok().map(|machine| machine.ram_total())
}

/// Returns the least `oom_score_adj` that puts a step [`MARGIN`] before a runner that has `own`, or else the highest
/// that there is. Returns None if the runner's default is enough.
fn step_adj(own: i32, limit: u64) -> Option<i32> {
    let raise = i32::try_from((MARGIN * 1000).div_ceil(limit.max(MARGIN))).ok()?;
    Some((own + raise).min(HIGHEST_ADJ)).filter(|&adj| adj > RUNNERS_STEP_ADJ)
}

/// What is done while steps run.
#[derive(Default)]
pub struct RunningSteps {
    cgroup: OnceCell<Option<MemoryCgroup>>,
    steps: Vec<Step>,
}

struct Step {
    process: Process,
    worker: Process,
    listener: Option<Process>,
    /// The cgroup's count of kills when the step was first seen.
    kills_before: u64,
    is_ranked: bool,
}

impl RunningSteps {
    /// Takes in a snapshot. The Worker writes to its log after it has started and ranked a step, so one follows that.
    pub fn update(&mut self, runners: &[RunnerSnapshot]) {
        self.end_orphans();
        self.steps.retain(|step| runners.iter().any(|runner| runner.steps.contains(&step.process)));
        for runner in runners {
            for (&process, worker) in runner.steps.iter().filter_map(|step| Some((step, runner.worker?))) {
                if self.steps.iter().all(|step| step.process != process) {
                    let (listener, kills_before) = (runner.dispatcher.or(runner.listener), self.kills());
                    self.steps.push(Step { process, worker, listener, kills_before, is_ranked: false });
                }
            }
        }
        self.steps.iter_mut().filter(|step| !step.is_ranked).for_each(Step::pass_rank_on);
    }

    /// Ends the steps whose Worker or Listener has died as memory ran out. Their job is lost already, and the one of the
    /// two that is left to report it is the kernel's next choice. That can take milliseconds, so no snapshot is awaited.
    pub fn end_orphans(&mut self) {
        let orphans = Vec::from_iter(self.steps.extract_if(.., |step| step.has_lost_its_runner()));
        for step in orphans.iter().filter(|step| self.kills() > step.kills_before) {
            // The children of a process that has been killed cannot be found, so all are stopped first.
            let mut family = Vec::new();
            step.process.walk(MAX_PROCESSES, |process| {
                process.signal(SIGSTOP);
                family.push(process);
                true
            });
            family.iter().rev().for_each(|process| process.signal(SIGKILL));
            warn!(
                "a process of the runner has died as memory ran out; ended the step, so that the job can be reported"
            );
        }
    }

    fn kills(&self) -> u64 {
        self.cgroup.get_or_init(MemoryCgroup::find).as_ref().map_or(0, MemoryCgroup::kills)
    }
}

impl Step {
    fn has_lost_its_runner(&self) -> bool {
        !self.worker.alive() || self.listener.is_some_and(|listener| !listener.alive())
    }

    /// The Worker ranks a step only after it has started it. By then the step's shell has often started its first
    /// command, which has inherited the Worker's own rank.
    fn pass_rank_on(&mut self) {
        let step = self.process;
        let ranks = self.worker.oom_score_adj().zip(step.oom_score_adj()).filter(|(inherited, adj)| adj > inherited);
        let Some(((inherited, adj), user)) = ranks.zip(User::of(step)) else { return };
        self.is_ranked = true;
        // A process is ranked before its children are listed, so a child that is not listed has inherited the rank.
        let rank = move |process: Process| {
            if process.oom_score_adj() == Some(inherited) {
                process.set_oom_score_adj(adj);
            }
            true
        };
        drop(off_loop(move || user.with_fs_identity(|| step.walk(MAX_PROCESSES, rank))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_raised_by_the_margin_and_no_further() {
        const GIB: u64 = 1 << 30;
        for (own, limit, expected) in [
            (-997, 4 * GIB, None),
            (0, 64 * GIB, None),
            (468, 4 * GIB, None),
            (469, 4 * GIB, Some(501)),
            (750, 16 * GIB, Some(758)),
            (875, 2 * GIB, Some(938)),
            (990, GIB, Some(1000)),
            (1000, 0, Some(1000)),
        ] {
            assert_eq!(step_adj(own, limit), expected, "{own} under {limit}");
        }
    }
}

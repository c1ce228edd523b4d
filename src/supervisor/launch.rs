//! One Listener with its Worker and steps, whoever started it: looking at them and signalling them.

use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM};
use tokio::time::timeout;
use tracing::warn;

use super::RunningTask;
use crate::lifecycle::{Evidence, Signal};
use crate::process::{Process, ProcessTable};
use crate::runner::Observer;
use crate::wait;

/// Threads stop within 2 ms, or 44 ms on a starved core. One that takes longer is in the kernel,
/// and stops on its way out.
const FREEZE_PATIENCE: Duration = Duration::from_secs(1);

pub struct Launch {
    pub observer: Observer,
    /// Remembered from the first signal on, since a step that loses its parent leaves the Worker's tree.
    steps: Vec<Process>,
    /// SIGTERM after SIGINT would end the Listener on the spot, so the choice is made once.
    interrupt: Option<nix::sys::signal::Signal>,
    warned_of_silence: bool,
}

impl Launch {
    pub fn new(observer: Observer) -> Self {
        Self { observer, steps: Vec::new(), interrupt: None, warned_of_silence: false }
    }

    pub fn look(&mut self, perf_dir: &Path) -> Evidence {
        let evidence = self.observer.look();
        if self.observer.perf_file_silent() && !std::mem::replace(&mut self.warned_of_silence, true) {
            warn!(
                "the runner writes nothing to {}, so a job that arrives at the moment of a stop can be lost; \
                 check that it is writable, and that no script or .env file changes RUNNER_PERFLOG",
                perf_dir.display()
            );
        }
        evidence
    }

    /// Stops `above`, then the Listener.
    pub fn freeze(&self, above: &[Process]) -> RunningTask {
        let all: Vec<Process> = above.iter().copied().chain(self.observer.listener()).collect();
        all.iter().for_each(|process| process.signal(SIGSTOP));
        Box::pin(async move {
            let _ = timeout(FREEZE_PATIENCE, wait::until(|| all.iter().all(|process| process.frozen()))).await;
            None
        })
    }

    /// Each goes to single pids. The Listener, the Worker and the steps share one process group.
    pub fn signal(&mut self, signal: Signal) {
        let (listener, worker) = (self.observer.listener(), self.observer.worker());
        let send = |to: &[Process], signal| to.iter().for_each(|process| process.signal(signal));
        match signal {
            Signal::InterruptListener => {
                // A shell starts a background command with SIGINT ignored, and .NET leaves it so.
                let deaf = || listener.is_some_and(|listener| listener.has_in_mask("SigIgn", SIGINT));
                send(listener.as_slice(), *self.interrupt.get_or_insert_with(|| if deaf() { SIGTERM } else { SIGINT }));
            }
            Signal::ThawListener => send(listener.as_slice(), SIGCONT),
            Signal::KillListener => send(listener.as_slice(), SIGKILL),
            Signal::EndStep => {
                let step = self.observer.step();
                self.steps = ProcessTable::read().families(step.as_slice());
                send(step.as_slice(), SIGKILL);
                send(&self.steps, SIGINT);
            }
            Signal::KillEndedStep => send(&ProcessTable::read().families(&self.steps), SIGKILL),
            Signal::CancelWorker => {
                // The Worker is about to interrupt the step's shell, which orphans its children.
                self.list_steps();
                send(worker.as_slice(), SIGTERM);
            }
            Signal::InterruptSteps => send(self.list_steps(), SIGINT),
            Signal::KillSteps => send(self.list_steps(), SIGKILL),
            Signal::KillWorker => send(&[worker.as_slice(), self.list_steps()].concat(), SIGKILL),
            Signal::Forward(_) | Signal::ThawScript(_) => {}
        }
    }

    fn list_steps(&mut self) -> &[Process] {
        let worker = self.observer.worker();
        self.steps.extend(worker);
        self.steps = ProcessTable::read().families(&self.steps);
        self.steps.retain(|&process| Some(process) != worker);
        &self.steps
    }
}

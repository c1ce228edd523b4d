//! Signals to one Listener, its Worker and its steps, whoever started them.

use nix::sys::signal::Signal::{SIGINT, SIGKILL, SIGSTOP, SIGTERM};

use crate::lifecycle::Signal;
use crate::os::{Process, ProcessTable};
use crate::runner::RunnerSnapshot;

#[derive(Default)]
pub struct Signaller {
    /// Remembered from the first signal on, since a step that loses its parent leaves the Worker's tree.
    steps: Vec<Process>,
    /// SIGTERM after SIGINT would end the Listener on the spot, so the choice is made once.
    interrupt: Option<nix::sys::signal::Signal>,
}

impl Signaller {
    /// Each goes to single pids, since the Listener, the Worker and the steps share one process group.
    pub fn send(&mut self, signal: Signal, runner: &RunnerSnapshot) {
        let RunnerSnapshot { listener, worker, .. } = *runner;
        let send = |to: &[Process], signal| to.iter().for_each(|process| process.signal(signal));
        let send_to_listed = |to: &[Process], signal| to.iter().for_each(|process| process.signal_just_seen(signal));
        match signal {
            Signal::InterruptListener => {
                // A shell starts a background command with SIGINT ignored, and .NET leaves it so.
                let deaf = || listener.is_some_and(|listener| listener.has_in_mask("SigIgn", SIGINT));
                send(listener.as_slice(), *self.interrupt.get_or_insert_with(|| if deaf() { SIGTERM } else { SIGINT }));
            }
            Signal::KillListener => send(listener.as_slice(), SIGKILL),
            Signal::FreezeStep { process } => send(runner.step(process).as_slice(), SIGSTOP),
            Signal::EndStep { process } => {
                let step = runner.step(process);
                let family = ProcessTable::read().families(step.as_slice());
                send(step.as_slice(), SIGKILL);
                send_to_listed(&family, SIGINT);
                self.steps.retain(|earlier| earlier.alive());
                self.steps.extend(family);
            }
            // Most steps are gone by now, and the table is dear where a job has left thousands of orphans.
            Signal::KillEndedSteps if !self.steps.iter().any(|step| step.alive()) => self.steps.clear(),
            Signal::KillEndedSteps => send_to_listed(&ProcessTable::read().families(&self.steps), SIGKILL),
            Signal::CancelWorker => {
                // The Worker is about to interrupt the step's shell, which orphans its children.
                self.list_steps(worker);
                send(worker.as_slice(), SIGTERM);
            }
            Signal::InterruptSteps => send_to_listed(self.list_steps(worker), SIGINT),
            Signal::KillSteps => send_to_listed(self.list_steps(worker), SIGKILL),
            Signal::KillWorker => {
                let steps = self.list_steps(worker);
                send(worker.as_slice(), SIGKILL);
                send_to_listed(steps, SIGKILL);
            }
        }
    }

    fn list_steps(&mut self, worker: Option<Process>) -> &[Process] {
        self.steps.extend(worker);
        self.steps = ProcessTable::read().families(&self.steps);
        self.steps.retain(|&process| Some(process) != worker);
        &self.steps
    }
}

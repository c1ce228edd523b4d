//! Turns the lifecycle's `Signal`s into Unix signals to one Listener, its Worker and its steps, in either mode.

use nix::sys::signal::Signal::{SIGINT, SIGKILL, SIGSTOP, SIGTERM};

use crate::lifecycle::Signal;
use crate::os::{Process, ProcessTable};
use crate::runner::RunnerSnapshot;

#[derive(Default)]
pub struct Signaller {
    /// The steps' processes. They are remembered from the first signal on, since a process that loses its parent can no
    /// longer be found below the Worker.
    steps: Vec<Process>,
    /// The signal that interrupts this Listener. It is chosen only once, since SIGTERM after SIGINT would end the
    /// Listener immediately.
    interrupt: Option<nix::sys::signal::Signal>,
}

impl Signaller {
    /// Carries out `signal`. Processes are signalled one by one and never as a group, since the Listener, the Worker
    /// and the steps share one process group.
    pub fn send(&mut self, signal: Signal, runner: &RunnerSnapshot) {
        let RunnerSnapshot { listener, worker, .. } = *runner;
        let send = |to: &[Process], signal| to.iter().for_each(|process| process.signal(signal));
        let send_to_listed = |to: &[Process], signal| to.iter().for_each(|process| process.signal_just_seen(signal));
        match signal {
            Signal::InterruptListener => {
                // A shell starts a background command with SIGINT ignored, and .NET leaves it ignored. Such a Listener
                // gets SIGTERM instead.
                let ignores_sigint = || listener.is_some_and(|listener| listener.has_in_mask("SigIgn", SIGINT));
                send(
                    listener.as_slice(),
                    *self.interrupt.get_or_insert_with(|| if ignores_sigint() { SIGTERM } else { SIGINT }),
                );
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
            // Most steps have exited by now. Avoid reading the process table then, which is slow if a job has left
            // thousands of orphans.
            Signal::KillEndedSteps if !self.steps.iter().any(|step| step.alive()) => self.steps.clear(),
            Signal::KillEndedSteps => send_to_listed(&ProcessTable::read().families(&self.steps), SIGKILL),
            Signal::CancelWorker => {
                // List the steps' processes first: the Worker is about to interrupt the step's shell, which orphans the
                // shell's children.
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

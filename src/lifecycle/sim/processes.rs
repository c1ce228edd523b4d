//! The processes of a wrapped command in the simulated world. Each process has one child, except the last, which is the
//! parent of the Listeners.

use super::plan::*;
use super::world::{Harm, Process, ProcessOp, Wakeup, World, WorldEvent};
use crate::lifecycle::entrypoint::{Depth, Entrypoint};
use crate::lifecycle::{Signal, Time};

/// A script's trap, or the line after its `wait`, runs for this long.
pub const SCRIPT_LINE: Time = Time::from_millis(300);

impl World {
    /// Starts the program at `depth`, and all the programs below that depth.
    pub fn start_processes(&mut self, depth: Depth) {
        self.processes.truncate(depth);
        self.processes.extend(self.plan.command.programs[depth..].iter().copied().map(Process::new));
        let (innermost, takes) = (self.processes.len() - 1, self.plan.command.configure_takes);
        self.registering = true;
        self.after(takes / 2, WorldEvent::Process(innermost, ProcessOp::RegisterRunners));
        self.after(takes, WorldEvent::Process(innermost, ProcessOp::StartListeners));
    }

    pub fn entrypoint(&self) -> Entrypoint {
        Entrypoint(self.processes.iter().take_while(|process| process.alive).map(Process::role).collect())
    }

    pub fn process_does(&mut self, depth: Depth, op: ProcessOp) {
        let process = &mut self.processes[depth];
        match (op, process.program) {
            // A `config.sh` outlives the shell that started it.
            (ProcessOp::RegisterRunners, _) if self.registering => self.registered = self.plan.command.listeners,
            (ProcessOp::StartListeners, _) => {
                let registered = std::mem::take(&mut self.registering);
                if registered && process.alive && !process.signalled {
                    (0..self.plan.command.listeners).for_each(|_| self.start_listener());
                }
            }
            _ if !process.alive => {}
            (ProcessOp::RelaunchListener, _) => self.start_listener(),
            (ProcessOp::KillChild, _) => {
                self.exit(depth + 1, 137);
                self.exit(depth, 143);
            }
            (ProcessOp::EndTrap, Program::Shell(shell)) => {
                process.trap_ran = true;
                self.deregister_by(shell);
                self.exit(depth, 143);
            }
            (ProcessOp::EndNextLine, Program::Shell(shell)) if !process.signalled => {
                process.next_line_ran = true;
                self.deregister_by(shell);
                match shell.then {
                    Then::Exits => self.exit(depth, 0),
                    Then::Hangs => {}
                    Then::StartsAgain => self.start_processes(depth),
                }
            }
            _ => {}
        }
    }

    /// Sends SIGTERM to the process at `depth`. A depth beyond the last process stands for the Listeners.
    pub fn terminate(&mut self, depth: Depth) {
        let Some(process) = self.processes.get_mut(depth) else {
            return self
                .listeners()
                .into_iter()
                .for_each(|runner| self.signal_runner(runner, Signal::InterruptListener, false));
        };
        if !process.alive || process.stopped {
            return;
        }
        let again = std::mem::replace(&mut process.signalled, true);
        let Process { program, next_line_ran, .. } = *process;
        match program {
            Program::Tini | Program::Sudo => self.terminate(depth + 1),
            Program::DumbInit => self.terminate_group(depth + 1),
            Program::Su | Program::Supervisord if again => {}
            Program::Su => {
                self.after(secs(2), WorldEvent::Process(depth, ProcessOp::KillChild));
                self.terminate(depth + 1);
            }
            Program::Supervisord if self.processes[depth + 1].alive => self.terminate(depth + 1),
            Program::Supervisord => self.exit(depth, 0),
            Program::Shell(Shell { then: Then::Hangs, .. }) if next_line_ran => {}
            Program::Shell(Shell { trap: true, .. }) => {
                self.harm_if(again, Harm::TrapBrokenInto);
                self.harm_if(self.job_runs(), Harm::TrapUnderAJob);
                self.after(SCRIPT_LINE, WorldEvent::Process(depth, ProcessOp::EndTrap));
            }
            Program::Shell(_) => self.exit(depth, 143),
        }
    }

    /// Sends SIGTERM to a process group. Every member has the signal before any member can act on it. Only a shell
    /// without job control keeps its child in its own group.
    fn terminate_group(&mut self, leader: Depth) {
        let shares_group = |process: &Process| matches!(process.program, Program::Shell(shell) if !shell.job_control);
        let last = leader + self.processes[leader..].iter().take_while(|process| shares_group(process)).count();
        (leader..=last).for_each(|depth| self.terminate(depth));
    }

    /// Sends SIGKILL to the command and all its descendants.
    pub fn kill_command(&mut self) {
        self.registering = false;
        self.exit(0, 137);
        self.processes.iter_mut().for_each(|process| process.alive = false);
        self.listeners().into_iter().for_each(|runner| self.signal_runner(runner, Signal::KillListener, false));
    }

    pub fn listener_stopped(&mut self) {
        self.child_stopped(self.processes.len().checked_sub(1));
    }

    pub fn listener_reaped(&mut self) {
        if let Some(innermost) = self.processes.len().checked_sub(1).filter(|_| self.listeners().is_empty()) {
            match self.plan.command.relaunch_after.filter(|_| self.runners.len() == 1) {
                Some(pause) => self.after(pause, WorldEvent::Process(innermost, ProcessOp::RelaunchListener)),
                None => self.child_exited(innermost, 0),
            }
        }
    }

    fn child_stopped(&mut self, parent: Option<Depth>) {
        let Some(depth) = parent.filter(|&depth| self.processes[depth].alive) else { return };
        match self.processes[depth].program {
            Program::Sudo | Program::Su => {
                self.processes[depth].stopped = true;
                self.child_stopped(depth.checked_sub(1));
            }
            Program::Shell(Shell { job_control: true, .. }) => {
                self.harm_if(true, Harm::Status147);
                self.child_exited(depth, 147);
            }
            Program::Tini | Program::DumbInit | Program::Supervisord | Program::Shell(_) => {}
        }
    }

    fn child_exited(&mut self, depth: Depth, status: u8) {
        let process = &mut self.processes[depth];
        match process.program {
            _ if !process.alive || process.stopped => {}
            Program::Supervisord if process.signalled => self.exit(depth, 0),
            Program::Supervisord => {}
            Program::Tini | Program::DumbInit | Program::Sudo | Program::Su => self.exit(depth, status),
            Program::Shell(_) if std::mem::replace(&mut process.has_waited, true) => {}
            Program::Shell(_) => self.after(SCRIPT_LINE, WorldEvent::Process(depth, ProcessOp::EndNextLine)),
        }
    }

    fn exit(&mut self, depth: Depth, status: u8) {
        if self.processes.get_mut(depth).is_some_and(|process| std::mem::take(&mut process.alive)) {
            match depth.checked_sub(1) {
                Some(parent) => self.child_exited(parent, status),
                None => self.wakeups.push_back(Wakeup::CommandExited(status)),
            }
        }
    }

    fn deregister_by(&mut self, shell: Shell) {
        if !shell.forgetful && !self.job_runs() {
            self.registered = 0;
        }
    }
}

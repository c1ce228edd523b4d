//! The chain of processes between a wrapped command and its Listener, and which of those processes should get SIGTERM.

/// What a process does with SIGTERM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An init passes the signal on, perhaps to a whole process group. A script below the init may rely on that
    /// behaviour.
    Init,
    /// A launcher runs one command, as `sudo` does. `su` passes the signal on, and kills its command 2 s later.
    Launcher,
    /// A process manager, such as supervisord, passes the signal on to its programs. Without the signal, the manager
    /// keeps running after its programs have ended.
    Manager,
    /// A script with no handler dies before its next line, which may be the line that deregisters the runner.
    Untrapped,
    /// A script that has a handler for the signal: a TERM trap, or in bash also an EXIT trap.
    Trapping,
}

/// A process's index in an `Entrypoint`. The wrapped command is at 0.
pub type Depth = usize;

/// The roles of the processes from the wrapped command down towards a Listener. Each process is the parent of the next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entrypoint(pub Vec<Role>);

impl Role {
    fn passes_signals_on(self) -> bool {
        matches!(self, Self::Init | Self::Launcher | Self::Manager)
    }
}

impl Entrypoint {
    /// The role of the script, which is the process that a SIGTERM to the command would finally reach.
    pub(super) fn script(&self) -> Option<Role> {
        self.0.get(self.depth_of_script()?).copied()
    }

    pub fn depth_of_script(&self) -> Option<Depth> {
        self.0.iter().position(|role| !role.passes_signals_on())
    }

    /// The process to signal so that SIGTERM reaches the script. Launchers are bypassed, but the signal goes through
    /// any inits directly above the script. A manager is never bypassed, since the manager would start the script
    /// again.
    pub(super) fn sigterm_target(&self) -> Depth {
        let above = Vec::from_iter(self.0.iter().take_while(|role| matches!(role, Role::Init | Role::Launcher)));
        let past_launchers = above.iter().rposition(|&&role| role == Role::Launcher).map_or(0, |depth| depth + 1);
        if past_launchers < self.0.len() { past_launchers } else { 0 }
    }

    /// The last process of the chain, if that process is a manager. Once no Listener is left, this means that the
    /// manager's program for the runner has ended.
    pub(super) fn idle_manager(&self) -> Option<Depth> {
        (self.0.last() == Some(&Role::Manager)).then(|| self.0.len() - 1)
    }
}

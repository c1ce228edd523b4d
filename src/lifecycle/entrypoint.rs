//! The processes between a wrapped command and its Listener, and which of them SIGTERM is for.

/// What a process does with SIGTERM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It passes the signal on, perhaps to a whole process group, which a script below it may count on.
    Init,
    /// It runs one command as `sudo` does. `su` passes the signal on, and kills that command 2 s later.
    Launcher,
    /// It passes the signal on to the programs that it runs, and without the signal it outlives them, as supervisord does.
    Manager,
    /// It dies before its next line, which may be its deregistration.
    Untrapped,
    /// It has a handler: a TERM trap, or in bash an EXIT trap too.
    Trapping,
}

/// A process's place in an `Entrypoint`. The command is at 0.
pub type Depth = usize;

/// The command first, and then each one's child on the way to a Listener.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entrypoint(pub Vec<Role>);

impl Role {
    fn passes_signals_on(self) -> bool {
        matches!(self, Self::Init | Self::Launcher | Self::Manager)
    }
}

impl Entrypoint {
    /// The script is the process that a SIGTERM to the command would end up at.
    pub(super) fn script(&self) -> Option<Role> {
        self.0.get(self.depth_of_script()?).copied()
    }

    pub fn depth_of_script(&self) -> Option<Depth> {
        self.0.iter().position(|role| !role.passes_signals_on())
    }

    /// Where the script's SIGTERM goes: past every launcher, but through the inits directly above the script.
    /// It never goes past a manager, which would start the script again.
    pub(super) fn sigterm_target(&self) -> Depth {
        let above = Vec::from_iter(self.0.iter().take_while(|role| matches!(role, Role::Init | Role::Launcher)));
        let past_launchers = above.iter().rposition(|&&role| role == Role::Launcher).map_or(0, |depth| depth + 1);
        if past_launchers < self.0.len() { past_launchers } else { 0 }
    }

    /// A manager whose program for the runner has ended, once no Listener is left.
    pub(super) fn idle_manager(&self) -> Option<Depth> {
        (self.0.last() == Some(&Role::Manager)).then(|| self.0.len() - 1)
    }
}

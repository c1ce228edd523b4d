//! Finds the processes between a wrapped command and its Listener, and what each would do with SIGTERM.

use std::path::Path;

use nix::sys::signal::Signal::SIGTERM;

use crate::lifecycle::entrypoint::Role;
use crate::os::Process;
use crate::runner::logs::texts::name::LISTENER;

const INITS: [&str; 5] = ["tini", "tini-static", "docker-init", "dumb-init", "catatonit"];
const LAUNCHERS: [&str; 4] = ["sudo", "su", "runuser", "timeout"];
/// supervisord is a Python script, so it is recognised by its process name, which the kernel takes from the script's
/// file.
const MANAGER: &str = "supervisord";
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "busybox"];

/// Returns the chain of processes from `command` down through those in `above_a_listener`, each with its role. A
/// Listener that has detached from its parent has no such ancestors, so the child of an init or a launcher is followed
/// even if it is not listed. May block.
pub fn trace(command: Process, above_a_listener: &[Process]) -> Vec<(Process, Role)> {
    let with_role = |process| Some((process, role_of(process)?));
    let next = |&(parent, role): &(Process, Role)| {
        let on_the_way = above_a_listener.iter().copied().find(|&child| child.parent() == Some(parent));
        with_role(
            on_the_way.or_else(|| parent.children(1).pop().filter(|_| matches!(role, Role::Init | Role::Launcher)))?,
        )
    };
    std::iter::successors(with_role(command), next).collect()
}

/// Classifies a process by what it would do with SIGTERM. Returns None for a Listener.
pub fn role_of(process: Process) -> Option<Role> {
    // For a script that was started through its `#!` line, the first argument is the interpreter.
    let arguments = process.arguments();
    let program = arguments.first().and_then(|first| Path::new(first).file_name()?.to_str());
    // A login shell has a dash in front of its name.
    Some(match program.unwrap_or_default().trim_start_matches('-') {
        LISTENER => return None,
        name if LAUNCHERS.contains(&name) => Role::Launcher,
        name if INITS.contains(&name) || (!SHELLS.contains(&name) && process.waits_for_signals()) => Role::Init,
        _ if process.is_named(MANAGER) => Role::Manager,
        _ if process.has_in_mask("SigCgt", SIGTERM) => Role::Trapping,
        _ => Role::Untrapped,
    })
}

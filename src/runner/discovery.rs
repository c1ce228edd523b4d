//! Finds the runners that a wrapped command starts, wherever their homes are.

use std::path::{Path, PathBuf};

use super::{Home, HomeLock, Identity, LISTENER_NAME, RunnerView, entrypoint};
use crate::lifecycle::entrypoint::Role;
use crate::lifecycle::{RunnerId, WorkerState};
use crate::process::{Process, ProcessTable, User};

/// Each home keeps a descriptor, and a script may use a new one for every job. The oldest is forgotten.
const MOST_HOMES: usize = 64;

/// What a look shows below the command, besides its runners.
#[derive(Clone, Debug, Default)]
pub struct BelowCommand {
    /// From the command down to the parent of a Listener.
    pub entrypoint: Vec<(Process, Role)>,
    /// All between the supervisor and the last Listeners that were alive, or were registering a runner.
    pub above_listeners: Vec<Process>,
    /// Each `Runner.Listener configure`, with what it registers.
    pub registering: Vec<(Process, UsedHome)>,
    pub homes: Vec<UsedHome>,
}

/// A home that the command has used, and its runner as last seen. One that is still being registered has no id.
#[derive(Clone, Debug)]
pub struct UsedHome {
    pub home: Home,
    pub runner: Option<Identity>,
}

pub struct Discovery {
    command: Option<Process>,
    /// For a Listener whose own home cannot be seen.
    usual_home: Home,
    listeners_seen: u32,
    locks: Vec<HomeLock>,
    pub(super) found: BelowCommand,
}

impl Discovery {
    pub fn new(command: Option<Process>, usual_home: Home) -> Self {
        Self { command, usual_home, listeners_seen: 0, locks: Vec::new(), found: BelowCommand::default() }
    }

    /// A Listener below another one is a job's own business.
    pub(super) fn new_listeners(&mut self, known: &[Process]) -> Vec<RunnerView> {
        let table = ProcessTable::read();
        let us = Process::own();
        let candidates = us.map(|us| table.outermost_named(us, LISTENER_NAME)).unwrap_or_default();
        let mut new = Vec::new();
        self.found.registering.clear();
        for process in candidates.iter().copied().filter(|process| !known.contains(process)) {
            match process.arguments().get(1).and_then(|verb| verb.to_str()) {
                Some("run") => {
                    self.listeners_seen += 1;
                    let home = self.use_home_of(process);
                    new.push(RunnerView::new(RunnerId(self.listeners_seen), home, Identity::default(), Some(process)));
                }
                Some("configure") => {
                    let used = UsedHome { home: self.use_home_of(process), runner: Some(being_registered(process)) };
                    self.found.registering.push((process, used));
                }
                Some(_) | None => {}
            }
        }
        // A known Listener may have exited since it was checked, and then the table has no ancestors for it.
        let still_there = known.iter().copied().filter(|listener| candidates.contains(listener));
        let running = still_there.chain(new.iter().filter_map(|view| view.listener));
        let listeners = Vec::from_iter(running.chain(self.found.registering.iter().map(|&(process, _)| process)));
        if !listeners.is_empty() {
            let above =
                |listener| table.ancestors(listener).take_while(|&ancestor| us.is_some_and(|us| ancestor != us));
            self.found.above_listeners = listeners.into_iter().flat_map(above).collect();
        }
        if let Some(command) = self.command.filter(|_| self.listeners_seen > 0) {
            self.found.entrypoint = entrypoint::trace(command, &self.found.above_listeners, &table);
        }
        new
    }

    pub(super) fn remember(&mut self, view: &RunnerView) {
        let used = self.found.homes.iter_mut().find(|used| used.home == view.home);
        if let Some(used) = used.filter(|_| view.identity.id.is_some()) {
            used.runner = Some(view.identity.clone());
        }
    }

    /// GitHub removes an ephemeral runner once its job is reported.
    pub(super) fn forget_if_spent(&mut self, RunnerView { evidence, identity, .. }: &RunnerView) {
        if evidence.ephemeral && evidence.workers_started > 0 && evidence.worker == WorkerState::Reported {
            self.found.homes.iter_mut().for_each(|used| _ = used.runner.take_if(|runner| runner == identity));
        }
    }

    /// The Listener takes the directory above its own `bin` for its home.
    fn use_home_of(&mut self, listener: Process) -> Home {
        let program = User::of(listener).and_then(|user| user.act(|| listener.program()));
        let program =
            program.or_else(|| listener.arguments().first().map(PathBuf::from).filter(|path| path.is_absolute()));
        let root = program.as_deref().and_then(Path::parent).and_then(Path::parent);
        let home = root.map_or_else(|| self.usual_home.clone(), Home::new);
        if self.found.homes.iter().all(|used| used.home != home) {
            self.found.homes.push(UsedHome { home: home.clone(), runner: None });
            // The command may itself be a supervisor, which then has the lock.
            self.locks.extend(HomeLock::take(&home).ok().flatten());
            self.found.homes.drain(..self.found.homes.len().saturating_sub(MOST_HOMES));
            self.locks.drain(..self.locks.len().saturating_sub(MOST_HOMES));
        }
        home
    }
}

/// `configure` takes each input from its command line, or else from its environment.
fn being_registered(configure: Process) -> Identity {
    let arguments = configure.arguments();
    let input = |name: &str| {
        let given = arguments.iter().skip_while(|word| !word.eq_ignore_ascii_case(format!("--{name}"))).nth(1).cloned();
        let variable = format!("ACTIONS_RUNNER_INPUT_{}", name.to_uppercase());
        given.or_else(|| User::of(configure)?.act(|| configure.variable(&variable)))?.into_string().ok()
    };
    let name = input("name").or_else(|| nix::unistd::gethostname().ok()?.into_string().ok());
    Identity { name, url: input("url"), ..Identity::default() }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_listener_that_exits_in_the_middle_of_a_look_leaves_the_way_to_it_known() {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("run"), "echo; read line").unwrap();
        let script = "mkdir bin; cp /bin/sh bin/Runner.Listener; (bin/Runner.Listener run; echo; read line); true";
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(&home).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        let (mut input, mut output) =
            (shell.stdin.take().unwrap(), BufReader::new(shell.stdout.take().unwrap()).lines());
        let mut discovery = Discovery::new(Process::find(shell.id().cast_signed()), Home::new(home.path()));

        output.next();
        let known = Vec::from_iter(discovery.new_listeners(&[]).iter().filter_map(|view| view.listener));
        let way = discovery.found.entrypoint.clone();
        assert_eq!((known.len(), way.len()), (1, 2));

        writeln!(input).unwrap();
        output.next();
        discovery.new_listeners(&known);
        assert_eq!(discovery.found.entrypoint, way);
        drop(input);
        shell.wait().unwrap();
    }
}

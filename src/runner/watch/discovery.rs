//! Finds the runners that a wrapped command starts, wherever their homes are.

use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use super::entrypoint;
use super::runner::RunnerWatcher;
use super::snapshot::RunnerSnapshot;
use crate::lifecycle::entrypoint::Role;
use crate::lifecycle::{RunnerId, WorkerState};
use crate::os::{Process, User};
use crate::runner::home::{Home, HomeLock, Identity, Registered, RegistrationFiles};
use crate::runner::logs::texts::name::{CONFIG_SCRIPT, LISTENER};

/// The most homes that are remembered; beyond this the oldest is forgotten. Each home's lock uses a file descriptor,
/// and a script may use a new home for every job.
const MAX_HOMES: usize = 64;
/// A quick search ends after this many processes. A job may have left thousands of orphans, which become our children
/// too.
const NEAREST: usize = 48;
/// Full searches that the perf file has not triggered take at most 1/`SEARCH_SHARE` of the time.
const SEARCH_SHARE: u32 = 100;
/// The variable that marks a job's processes. It holds the id of the workflow run.
pub const JOB_VARIABLE: &str = "GITHUB_RUN_ID";

/// How far to search if no new Listener is among the nearest processes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SearchScope {
    Nearest,
    /// Search all processes, but rarely enough to keep to `SEARCH_SHARE`. Used when the perf file cannot be relied on
    /// to announce a new Listener.
    AllThrottled,
    /// Search all processes now, because the perf file has announced a new Listener.
    All,
}

/// What a poll has found among the wrapped command's descendants, apart from the runners themselves.
#[derive(Clone, Debug, Default)]
pub struct BelowCommand {
    /// The chain of processes from the command down to a Listener's parent, each with the way that it treats SIGTERM.
    pub entrypoint: Vec<(Process, Role)>,
    /// The processes between the supervisor and the Listeners, as of the last search that found a Listener running or
    /// registering a runner.
    pub above_listeners: Vec<Process>,
    /// Each `Runner.Listener configure` process, with the home and the runner that it is registering.
    pub registering: Vec<(Process, UsedHome)>,
    /// Each `config.sh` that is about to register a runner. The script checks the machine's libraries before it starts
    /// `Runner.Listener configure`.
    pub config_scripts: Vec<Process>,
    /// Each `config.sh remove` or `Runner.Listener remove`.
    pub deregistering: Vec<Process>,
    pub homes: Vec<UsedHome>,
    pub provenance: Provenance,
}

impl BelowCommand {
    /// The processes that may yet register a runner.
    pub fn registrars(&self) -> impl Iterator<Item = Process> {
        self.config_scripts.iter().copied().chain(self.registering.iter().map(|&(process, _)| process))
    }
}

/// Records which runners the wrapped command itself has registered. A job can write any `.runner` file and start any
/// process, so neither a file nor a process is proof by itself.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// The names of the runners that the command was seen to register.
    pub names: Vec<String>,
    /// The time at which the command started. None once a job has begun.
    jobless_since: Option<SystemTime>,
}

impl Provenance {
    /// Reads a home's registration. Also records the runner's name as the command's own if no job can have written the
    /// files, either since the command started or before. May block.
    pub fn read(&mut self, files: &RegistrationFiles) -> Option<Registered> {
        let runner = files.read()?;
        if self.jobless_since.is_some_and(|start| files.written_since(start)) {
            self.note(&runner.identity);
        }
        Some(runner)
    }

    fn note(&mut self, runner: &Identity) {
        self.names.extend(runner.name.clone().filter(|name| !self.names.contains(name)));
        self.names.drain(..self.names.len().saturating_sub(MAX_HOMES));
    }
}

/// A home that the command has used, and the runner last seen there. A runner that is still being registered has no id.
#[derive(Clone, Debug)]
pub struct UsedHome {
    pub home: Home,
    pub runner: Option<Registered>,
    /// The Listener at whose start `runner` was read.
    read_for: Option<RunnerId>,
}

impl UsedHome {
    pub fn new(home: Home, runner: Option<Registered>) -> Self {
        Self { home, runner, read_for: None }
    }
}

/// Searches the supervisor's descendants for new Listeners, and for commands that register or remove a runner.
pub struct Discovery {
    command: Option<Process>,
    /// The home that is assumed for a Listener whose own home cannot be determined.
    usual_home: Home,
    listeners_seen: u32,
    /// When the command started, if it was given a JIT config. Such a command has no reason to run `config.sh`, so a
    /// `Runner.Listener` that it starts is a runner.
    jit_since: Option<SystemTime>,
    locks: Vec<HomeLock>,
    next_full_search: Instant,
    pub(super) found: BelowCommand,
}

impl Discovery {
    /// `began` must be a time before `command` was started.
    pub fn new(command: Option<Process>, began: SystemTime, usual_home: Home, has_jit_config: bool) -> Self {
        let jit_since = has_jit_config.then_some(began);
        let provenance = Provenance { names: Vec::new(), jobless_since: Some(began) };
        let (locks, found) = (Vec::new(), BelowCommand { provenance, ..BelowCommand::default() });
        Self { command, usual_home, listeners_seen: 0, jit_since, locks, next_full_search: Instant::now(), found }
    }

    /// Searches for Listeners that are not in `known`, and returns a snapshot of each. Also updates `found`.
    pub(super) fn new_listeners(&mut self, known: &[Process], scope: SearchScope) -> Vec<RunnerSnapshot> {
        let (us, began) = (Process::own(), Instant::now());
        let (mut candidates, complete) = listeners_below(us, known, NEAREST);
        let further =
            scope == SearchScope::All || (scope == SearchScope::AllThrottled && began >= self.next_full_search);
        if candidates.iter().all(|(_, verb)| matches!(verb, Verb::ConfigScript | Verb::Remove)) && !complete && further
        {
            candidates = listeners_below(us, known, usize::MAX).0;
            self.next_full_search = began + began.elapsed() * SEARCH_SHARE;
        }
        let mut new = Vec::new();
        self.found.registering.clear();
        self.found.config_scripts.clear();
        self.found.deregistering.clear();
        for (process, verb) in candidates {
            match verb {
                Verb::ConfigScript => self.found.config_scripts.push(process),
                Verb::Remove => self.found.deregistering.push(process),
                Verb::Run => {
                    let home = self.use_home_of(process);
                    self.listeners_seen += 1;
                    new.push(RunnerSnapshot::new(
                        RunnerId(self.listeners_seen),
                        home,
                        Identity::default(),
                        Some(process),
                    ));
                }
                Verb::Configure => {
                    let home = self.use_home_of(process);
                    let identity = being_registered(process);
                    if self.started_by_command(process) {
                        self.found.provenance.note(&identity);
                    }
                    let runner = Registered { identity, ..Registered::default() };
                    self.found.registering.push((process, UsedHome::new(home, Some(runner))))
                }
            }
        }
        let running = known.iter().copied().chain(new.iter().filter_map(|snapshot| snapshot.listener));
        let listeners = running.chain(self.found.registering.iter().map(|&(process, _)| process));
        // A Listener that has just exited has no ancestors. Skip that Listener, so that its known ancestors are not
        // replaced by an empty list.
        let chains = Vec::from_iter(listeners.filter_map(|listener| {
            let way = Vec::from_iter(listener.ancestors().take_while(|&ancestor| Some(ancestor) != us));
            listener.alive().then_some(way)
        }));
        if !chains.is_empty() {
            self.found.above_listeners = chains.concat();
        }
        if let Some(command) = self.command.filter(|_| self.listeners_seen > 0) {
            self.found.entrypoint = entrypoint::trace(command, &self.found.above_listeners);
        }
        new
    }

    /// Returns a JIT runner's first Listener if that has failed before any search could find its process. Call this
    /// when the perf file has shown a launch.
    pub(super) fn missed_listener(&mut self) -> Option<RunnerWatcher> {
        let since = self.jit_since.filter(|_| self.listeners_seen == 0)?;
        let snapshot = RunnerSnapshot::new(RunnerId(1), self.usual_home.clone(), Identity::default(), None);
        RunnerWatcher::of_failed_listener(snapshot, since).inspect(|_| self.listeners_seen = 1)
    }

    /// Records the registration in a Listener's home. The files are read once for each Listener, before its first job.
    pub(super) fn remember(&mut self, snapshot: &RunnerSnapshot) {
        let used = self.found.homes.iter_mut().find(|used| used.home == snapshot.home);
        if let Some(used) = used.filter(|used| snapshot.identity.id.is_some() && used.read_for != Some(snapshot.id)) {
            let files = RegistrationFiles::of(&snapshot.home);
            // A Listener writes a JIT config's files one by one, so they are read again until the set is complete.
            used.read_for = files.whole().then_some(snapshot.id);
            let read = self.found.provenance.read(&files).filter(|read| read.identity == snapshot.identity);
            used.runner =
                read.or_else(|| Some(Registered { identity: snapshot.identity.clone(), ..Registered::default() }));
        }
    }

    pub(super) fn job_has_begun(&mut self) {
        self.found.provenance.jobless_since = None;
    }

    /// Whether the wrapped command, and not a job, has started `process`. A process that a job leaves behind is adopted
    /// by the supervisor or by an init, and never by a script.
    fn started_by_command(&self, process: Process) -> bool {
        let role =
            |ancestor| self.found.entrypoint.iter().find(|&&(known, _)| known == ancestor).map(|&(_, role)| role);
        self.found.provenance.jobless_since.is_some()
            || process.ancestors().find_map(role).is_some_and(|role| role != Role::Init)
    }

    /// Forgets the registration of an ephemeral runner whose job was reported, because GitHub has then removed the
    /// runner.
    pub(super) fn forget_if_spent(&mut self, RunnerSnapshot { evidence, identity, .. }: &RunnerSnapshot) {
        if evidence.ephemeral && evidence.workers_started > 0 && evidence.worker == WorkerState::Reported {
            self.found.homes.iter_mut().for_each(|used| _ = used.runner.take_if(|runner| runner.identity == *identity));
        }
    }

    /// Returns a Listener's home, and records and locks that home if it is new. A Listener's home is the parent of the
    /// `bin` directory that holds its executable.
    fn use_home_of(&mut self, listener: Process) -> Home {
        let program = User::of(listener).and_then(|user| user.with_fs_identity(|| listener.program()));
        let program =
            program.or_else(|| listener.arguments().first().map(PathBuf::from).filter(|path| path.is_absolute()));
        let root = program.as_deref().and_then(Path::parent).and_then(Path::parent);
        let home = root.map_or_else(|| self.usual_home.clone(), Home::new);
        if self.found.homes.iter().all(|used| used.home != home) {
            self.found.homes.push(UsedHome::new(home.clone(), None));
            // Failing to lock is no error: the command may itself be a supervisor, which then holds the lock.
            self.locks.extend(HomeLock::take(&home).ok().flatten());
            self.found.homes.drain(..self.found.homes.len().saturating_sub(MAX_HOMES));
            self.locks.drain(..self.locks.len().saturating_sub(MAX_HOMES));
        }
        home
    }
}

/// What a `Runner.Listener` or `config.sh` process was started to do.
#[derive(PartialEq, Eq)]
enum Verb {
    Run,
    Configure,
    ConfigScript,
    Remove,
}

/// Returns the `Runner.Listener` and `config.sh` processes below `us` that are not in `known`, and whether the search
/// covered every process. A runner that a job has started is left out, whether it is still below the job's Listener or
/// has detached from it.
fn listeners_below(us: Option<Process>, known: &[Process], limit: usize) -> (Vec<(Process, Verb)>, bool) {
    let of_a_job = |process: Process| {
        let run = User::of(process).and_then(|user| user.with_fs_identity(|| process.variable(JOB_VARIABLE)));
        run.is_some() && run != std::env::var_os(JOB_VARIABLE)
    };
    let mut found = Vec::new();
    let visit = |process: Process| {
        if known.contains(&process) {
            return false;
        }
        let name = process.name();
        let Some(name @ (LISTENER | CONFIG_SCRIPT)) = name.as_deref() else { return true };
        let arguments = process.arguments();
        // A script's command line has the interpreter and the script's path before the arguments.
        let first = arguments.get(if name == CONFIG_SCRIPT { 2 } else { 1 });
        let verb = match (name, first.and_then(|argument| argument.to_str())) {
            (_, Some("remove")) => Verb::Remove,
            (CONFIG_SCRIPT, _) => Verb::ConfigScript,
            (_, Some("run")) => Verb::Run,
            (_, Some("configure")) => Verb::Configure,
            (_, _) => return true,
        };
        let descend = verb == Verb::ConfigScript;
        found.extend((!of_a_job(process)).then_some((process, verb)));
        descend
    };
    let complete = us.is_none_or(|us| us.walk(limit, visit));
    (found, complete)
}

/// Returns the name and URL that a `configure` process is registering. `configure` takes each input from its command
/// line, or else from its environment.
fn being_registered(configure: Process) -> Identity {
    let arguments = configure.arguments();
    let input = |name: &str| {
        let given = arguments.iter().skip_while(|word| !word.eq_ignore_ascii_case(format!("--{name}"))).nth(1).cloned();
        let variable = format!("ACTIONS_RUNNER_INPUT_{}", name.to_uppercase());
        given.or_else(|| User::of(configure)?.with_fs_identity(|| configure.variable(&variable)))?.into_string().ok()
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
    fn a_listener_that_exits_during_a_poll_leaves_its_ancestors_known() {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("run"), "echo; read line").unwrap();
        let script = "mkdir bin; cp /bin/sh bin/Runner.Listener; (bin/Runner.Listener run; echo; read line); true";
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(&home).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        let (mut input, mut output) =
            (shell.stdin.take().unwrap(), BufReader::new(shell.stdout.take().unwrap()).lines());
        let mut discovery =
            Discovery::new(Process::find(shell.id().cast_signed()), SystemTime::now(), Home::new(home.path()), false);

        output.next();
        let known = Vec::from_iter(
            discovery.new_listeners(&[], SearchScope::All).iter().filter_map(|snapshot| snapshot.listener),
        );
        let way = discovery.found.entrypoint.clone();
        assert_eq!((known.len(), way.len()), (1, 2));

        writeln!(input).unwrap();
        output.next();
        discovery.new_listeners(&known, SearchScope::All);
        assert_eq!(discovery.found.entrypoint, way);
        drop(input);
        shell.wait().unwrap();
    }
}

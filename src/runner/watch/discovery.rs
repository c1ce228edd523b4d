//! Finds the runners that a wrapped command starts, wherever their homes are.

use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use super::entrypoint;
use super::snapshot::RunnerSnapshot;
use crate::lifecycle::entrypoint::Role;
use crate::lifecycle::{RunnerId, WorkerState};
use crate::os::{Process, User};
use crate::runner::home::{Home, HomeLock, Identity, Registered, RegistrationFiles};
use crate::runner::logs::texts::name::{CONFIG_SCRIPT, LISTENER};

/// Each home keeps a descriptor, and a script may use a new one for every job. The oldest is forgotten.
const MOST_HOMES: usize = 64;
/// A quick search ends after this many processes. A job may have left thousands behind, which are our children too.
const NEAREST: usize = 48;
/// Searches of every process that nothing has called for take no more than one part in this many of the time.
const SEARCH_SHARE: u32 = 100;
/// A job's processes have the run's id in it.
const JOB_VARIABLE: &str = "GITHUB_RUN_ID";

/// How far to search if no new Listener is among the nearest processes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Nearest,
    /// There is no perf file to announce one.
    AllAtTimes,
    /// The perf file has announced one.
    All,
}

/// What a look shows below the command, besides its runners.
#[derive(Clone, Debug, Default)]
pub struct BelowCommand {
    /// From the command down to the parent of a Listener.
    pub entrypoint: Vec<(Process, Role)>,
    /// All between the supervisor and the last Listeners that were alive, or were registering a runner.
    pub above_listeners: Vec<Process>,
    /// Each `Runner.Listener configure`, with what it registers.
    pub registering: Vec<(Process, UsedHome)>,
    /// Each `config.sh` that is to register one. It checks the machine's libraries before it starts that Listener.
    pub config_scripts: Vec<Process>,
    /// Each `config.sh remove` or `Runner.Listener remove`.
    pub deregistering: Vec<Process>,
    pub homes: Vec<UsedHome>,
    pub provenance: Provenance,
}

/// Which runners are the command's own. A job can write any `.runner` and start any process, so neither proves it.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// The names that the command was seen to register.
    pub names: Vec<String>,
    /// When the command began, for as long as no job has run.
    jobless_since: Option<SystemTime>,
}

impl Provenance {
    /// Reads a home's registration, and notes its name if no job, of this start or an earlier one, can have written it.
    /// May block.
    pub fn read(&mut self, files: &RegistrationFiles) -> Option<Registered> {
        let runner = files.read()?;
        if self.jobless_since.is_some_and(|start| files.written_since(start)) {
            self.note(&runner.identity);
        }
        Some(runner)
    }

    fn note(&mut self, runner: &Identity) {
        self.names.extend(runner.name.clone().filter(|name| !self.names.contains(name)));
        self.names.drain(..self.names.len().saturating_sub(MOST_HOMES));
    }
}

impl BelowCommand {
    /// The processes that may yet register a runner.
    pub fn registrars(&self) -> impl Iterator<Item = Process> {
        self.config_scripts.iter().copied().chain(self.registering.iter().map(|&(process, _)| process))
    }
}

/// A home that the command has used, and its runner as last seen. One that is still being registered has no id.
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

pub struct Discovery {
    command: Option<Process>,
    /// For a Listener whose own home cannot be seen.
    usual_home: Home,
    listeners_seen: u32,
    locks: Vec<HomeLock>,
    next_full_search: Instant,
    pub(super) found: BelowCommand,
}

impl Discovery {
    /// `began` is a time before the command's start.
    pub fn new(command: Option<Process>, began: SystemTime, usual_home: Home) -> Self {
        let provenance = Provenance { names: Vec::new(), jobless_since: Some(began) };
        let (locks, found) = (Vec::new(), BelowCommand { provenance, ..BelowCommand::default() });
        Self { command, usual_home, listeners_seen: 0, locks, next_full_search: Instant::now(), found }
    }

    pub(super) fn new_listeners(&mut self, known: &[Process], reach: Reach) -> Vec<RunnerSnapshot> {
        let (us, began) = (Process::own(), Instant::now());
        let (mut candidates, complete) = listeners_below(us, known, NEAREST);
        let further = reach == Reach::All || (reach == Reach::AllAtTimes && began >= self.next_full_search);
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
                    if self.is_the_commands(process) {
                        self.found.provenance.note(&identity);
                    }
                    let runner = Registered { identity, ..Registered::default() };
                    self.found.registering.push((process, UsedHome::new(home, Some(runner))))
                }
            }
        }
        let running = known.iter().copied().chain(new.iter().filter_map(|snapshot| snapshot.listener));
        let listeners = running.chain(self.found.registering.iter().map(|&(process, _)| process));
        // A Listener that has exited meanwhile has no ancestors, and the way to it must stay known.
        let ways = Vec::from_iter(listeners.filter_map(|listener| {
            let way = Vec::from_iter(listener.ancestors().take_while(|&ancestor| Some(ancestor) != us));
            listener.alive().then_some(way)
        }));
        if !ways.is_empty() {
            self.found.above_listeners = ways.concat();
        }
        if let Some(command) = self.command.filter(|_| self.listeners_seen > 0) {
            self.found.entrypoint = entrypoint::trace(command, &self.found.above_listeners);
        }
        new
    }

    /// Reads each Listener's registration once, before its first job.
    pub(super) fn remember(&mut self, snapshot: &RunnerSnapshot) {
        let used = self.found.homes.iter_mut().find(|used| used.home == snapshot.home);
        if let Some(used) = used.filter(|used| snapshot.identity.id.is_some() && used.read_for != Some(snapshot.id)) {
            let files = RegistrationFiles::of(&snapshot.home);
            // A Listener writes a JIT config's files one by one.
            used.read_for = files.whole().then_some(snapshot.id);
            let read = self.found.provenance.read(&files).filter(|read| read.identity == snapshot.identity);
            used.runner =
                read.or_else(|| Some(Registered { identity: snapshot.identity.clone(), ..Registered::default() }));
        }
    }

    pub(super) fn job_has_begun(&mut self) {
        self.found.provenance.jobless_since = None;
    }

    /// What a job leaves behind becomes a child of ours or of an init, and never of a script.
    fn is_the_commands(&self, process: Process) -> bool {
        let role =
            |ancestor| self.found.entrypoint.iter().find(|&&(known, _)| known == ancestor).map(|&(_, role)| role);
        self.found.provenance.jobless_since.is_some()
            || process.ancestors().find_map(role).is_some_and(|role| role != Role::Init)
    }

    /// GitHub removes an ephemeral runner once its job is reported.
    pub(super) fn forget_if_spent(&mut self, RunnerSnapshot { evidence, identity, .. }: &RunnerSnapshot) {
        if evidence.ephemeral && evidence.workers_started > 0 && evidence.worker == WorkerState::Reported {
            self.found.homes.iter_mut().for_each(|used| _ = used.runner.take_if(|runner| runner.identity == *identity));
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
            self.found.homes.push(UsedHome::new(home.clone(), None));
            // The command may itself be a supervisor, which then has the lock.
            self.locks.extend(HomeLock::take(&home).ok().flatten());
            self.found.homes.drain(..self.found.homes.len().saturating_sub(MOST_HOMES));
            self.locks.drain(..self.locks.len().saturating_sub(MOST_HOMES));
        }
        home
    }
}

#[derive(PartialEq, Eq)]
enum Verb {
    Run,
    Configure,
    ConfigScript,
    Remove,
}

/// Those that are not `known`, and whether all processes were searched. A runner that a job has started is that job's
/// own business, whether it is still below the job's Listener or has left it.
fn listeners_below(us: Option<Process>, known: &[Process], most: usize) -> (Vec<(Process, Verb)>, bool) {
    let of_a_job = |process: Process| {
        let run = User::of(process).and_then(|user| user.act(|| process.variable(JOB_VARIABLE)));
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
        // A script has its interpreter and its own path before its arguments.
        let first = arguments.get(if name == CONFIG_SCRIPT { 2 } else { 1 });
        let verb = match (name, first.and_then(|argument| argument.to_str())) {
            (_, Some("remove")) => Verb::Remove,
            (CONFIG_SCRIPT, _) => Verb::ConfigScript,
            (_, Some("run")) => Verb::Run,
            (_, Some("configure")) => Verb::Configure,
            (_, _) => return true,
        };
        let look_below = verb == Verb::ConfigScript;
        found.extend((!of_a_job(process)).then_some((process, verb)));
        look_below
    };
    let complete = us.is_none_or(|us| us.walk(most, visit));
    (found, complete)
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
        let mut discovery =
            Discovery::new(Process::find(shell.id().cast_signed()), SystemTime::now(), Home::new(home.path()));

        output.next();
        let known =
            Vec::from_iter(discovery.new_listeners(&[], Reach::All).iter().filter_map(|snapshot| snapshot.listener));
        let way = discovery.found.entrypoint.clone();
        assert_eq!((known.len(), way.len()), (1, 2));

        writeln!(input).unwrap();
        output.next();
        discovery.new_listeners(&known, Reach::All);
        assert_eq!(discovery.found.entrypoint, way);
        drop(input);
        shell.wait().unwrap();
    }
}

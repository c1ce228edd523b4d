//! The user's own command, and whatever Listener turns up below it.

use std::ffi::{OsString, c_int};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGTERM, SIGUSR2};
use tracing::error;

use super::launch::Launch;
use super::{RunningTask, Workload};
use crate::lifecycle::{Event, Evidence, Farewell, Owner, Registration, Request, Signal, Task};
use crate::process::{Child, Children, Command, Process, ProcessTable, exit_code};
use crate::runner::{
    Changes, Home, Identity, LISTENER_NAME, Observer, PerfSpace, RegistrationFiles, RunningJob, Sighting,
};
use crate::wait;

/// An init such as dumb-init must pass its SIGTERM on before the script below it sees its Listener gone.
const INNER_THAW_DELAY: Duration = Duration::from_millis(100);

pub struct Wrapped {
    children: Children,
    /// The program's name, and the command, until it is launched.
    command: Option<(OsString, Command)>,
    child: Option<Child>,
    perf_dir: PathBuf,
    perf_space: Option<PerfSpace>,
    changes: Changes,
    home: Home,
    launch: Launch,
    runner: Option<Identity>,
    /// The lifecycle has yet to hear what kind of runner it is.
    news: Option<Registration>,
    frozen: Vec<Process>,
    terminated: bool,
    on_first_listener: Option<Box<dyn FnOnce()>>,
}

impl Wrapped {
    /// `home` is used only for a Listener whose own cannot be seen.
    pub fn new(
        children: Children,
        command: (OsString, Command),
        perf_dir: PathBuf,
        home: Home,
        on_first_listener: Box<dyn FnOnce()>,
    ) -> Self {
        Self {
            children,
            command: Some(command),
            child: None,
            changes: Changes::watch(&perf_dir),
            launch: Launch::new(Observer::new(&home, &perf_dir, None)),
            perf_dir,
            perf_space: None,
            home,
            runner: None,
            news: None,
            frozen: Vec::new(),
            terminated: false,
            on_first_listener: Some(on_first_listener),
        }
    }

    /// Not for perf files that the user has asked for.
    pub fn trimming(self, wanted: bool) -> Self {
        Self { perf_space: wanted.then(|| PerfSpace::of(&self.perf_dir)), ..self }
    }

    /// The outermost `Runner.Listener run`. `configure` and `remove` have the same name.
    fn find_listener(&mut self) {
        let Some(us) = Process::find(std::process::id().cast_signed()) else { return };
        let candidates = ProcessTable::read().descendants_named(us, LISTENER_NAME);
        let Some(listener) =
            candidates.into_iter().find(|process| process.arguments().get(1).is_some_and(|verb| verb == "run"))
        else {
            return;
        };
        let program = listener
            .program()
            .or_else(|| listener.arguments().first().map(PathBuf::from).filter(|path| path.is_absolute()));
        if let Some(root) = program.as_deref().and_then(Path::parent).and_then(Path::parent) {
            self.home = Home::new(root);
        }
        self.launch = Launch::new(self.launch.observer.follow(&self.home, listener));
        self.runner = Some(Identity::default());
        self.on_first_listener.take().into_iter().for_each(|announce| announce());
    }

    fn thaw(&mut self, farewell: Farewell) {
        let registered = || RegistrationFiles::of(&self.home).identity().is_some();
        // An init blocks every signal and passes it on to the next in line. dumb-init has handlers too, which never run.
        let is_init =
            |process: &Process| [SIGTERM, SIGUSR2].iter().all(|&signal| process.has_in_mask("SigBlk", signal));
        let trapped = || {
            self.frozen
                .iter()
                .find(|process| !is_init(process))
                .is_some_and(|script| script.has_in_mask("SigCgt", SIGTERM))
        };
        if farewell == Farewell::Always || (farewell == Farewell::IfTrapped && registered() && trapped()) {
            self.forward(Request::Terminate);
        }
        let mut frozen = std::mem::take(&mut self.frozen).into_iter();
        frozen.next().inspect(|outermost| outermost.signal(SIGCONT));
        tokio::task::spawn_local(async move {
            if farewell != Farewell::None {
                tokio::time::sleep(INNER_THAW_DELAY).await;
            }
            frozen.for_each(|process| process.signal(SIGCONT));
        });
    }

    fn forward(&mut self, request: Request) {
        let signal = match request {
            Request::Interrupt => libc::SIGINT,
            Request::Abort => libc::SIGQUIT,
            Request::Terminate
            | Request::PreStop
            | Request::KubeletHook { .. }
            | Request::LastCall
            | Request::Notice
            | Request::MachineEnds { .. } => libc::SIGTERM,
        };
        // A second SIGTERM would break into the trap that is deregistering the runner.
        if !(std::mem::replace(&mut self.terminated, true) && self.runner.is_some()) {
            self.stray_signal(signal);
        }
    }
}

impl Workload for Wrapped {
    fn launch(&mut self) -> Option<Event> {
        let (program, command) = self.command.take()?;
        match self.children.spawn(command.env("RUNNER_PERFLOG", &self.perf_dir)) {
            Ok(child) => {
                self.child = Some(child);
                None
            }
            Err(cause) => {
                error!("cannot run {}: {cause}", program.display());
                Some(Event::CommandExited(exit_code(&Err(cause))))
            }
        }
    }

    /// Freezing is the only task of this mode.
    fn start(&mut self, _task: Task) -> RunningTask {
        self.frozen = self
            .launch
            .observer
            .listener()
            .map(|listener| ProcessTable::read().ancestors(listener))
            .unwrap_or_default();
        self.launch.freeze(&self.frozen)
    }

    fn signal(&mut self, signal: Signal) {
        match signal {
            Signal::Forward(request) => self.forward(request),
            Signal::ThawScript(farewell) => self.thaw(farewell),
            _ => self.launch.signal(signal),
        }
    }

    fn stray_signal(&self, signal: c_int) {
        self.child.as_ref().inspect(|child| _ = child.signal(signal));
    }

    fn look(&mut self) -> Evidence {
        let observer = &mut self.launch.observer;
        match observer.listener() {
            Some(listener) if !listener.alive() => observer.listener_exited(),
            None if observer.worker().is_none() => self.find_listener(),
            Some(_) | None => {}
        }
        let evidence = match &mut self.perf_space {
            Some(space) => space.free_after(|| self.launch.look(&self.perf_dir)),
            None => self.launch.look(&self.perf_dir),
        };
        // A Listener writes a JIT config's files only once it has started.
        if self.runner.as_ref().is_some_and(|runner| runner.id.is_none())
            && let Some(runner) = RegistrationFiles::of(&self.home).identity()
        {
            self.news =
                Some(Registration { ephemeral: runner.ephemeral, owner: Owner::User }).filter(|_| runner.id.is_some());
            self.runner = Some(runner);
        }
        evidence
    }

    async fn next(&mut self) -> Vec<Event> {
        if let Some(registration) = self.news.take() {
            return vec![Event::Registered(Ok(registration))];
        }
        let observer = &self.launch.observer;
        let mut status = None;
        tokio::select! {
            biased;
            () = wait::or_never(observer.worker().map(Process::exited)) => {}
            () = wait::or_never(observer.listener().map(Process::exited)) => {}
            exited = wait::or_never(self.child.as_ref().map(Child::exited)) => (self.child, status) = (None, Some(exited)),
            () = self.changes.next() => {}
        }
        // With no child left there is no runner to look for, and a plain init should be quick to exit.
        // A failure may be that of a Listener which only its files show.
        let failed = status.is_some_and(|status| !status.success());
        let evidence = (self.runner.is_some() || failed || self.children.any_left()).then(|| self.look());
        evidence
            .map(Event::Observed)
            .into_iter()
            .chain(status.map(|status| Event::CommandExited(exit_code(&Ok(status)))))
            .collect()
    }

    fn runner(&self) -> Option<Identity> {
        self.runner.clone()
    }

    fn sighting(&self) -> Option<Sighting> {
        Some(self.launch.observer.sighting())
    }

    fn job(&self) -> Option<RunningJob> {
        self.launch.observer.running_job(self.runner.as_ref()?)
    }
}

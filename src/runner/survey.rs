//! One look at every runner in the pod. It reads the job's disks, so it runs off the loop.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tracing::warn;

use super::discovery::BelowCommand;
use super::logs::Log;
use super::observer::Observer;
use super::perf_space::PerfSpace;
use super::traces::PerfLine;
use super::{Discovery, Home, Identity, PERF_FILE, RunnerView, StatusLine};
use crate::lifecycle::{Observation, RunnerId, Sight};
use crate::process::{Process, descriptors_available, off_loop};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub sight: Sight,
    pub runners: Vec<RunnerView>,
    /// The perf file has shown a session, whether or not its Listener was seen.
    pub had_session: bool,
    /// Only in wrap mode.
    pub below_command: BelowCommand,
}

impl Snapshot {
    pub fn observation(&self) -> Observation {
        Observation { sight: self.sight, runners: self.runners.iter().map(|view| (view.id, view.evidence)).collect() }
    }

    /// The runners whose Listener and Worker are both gone, and whose files have been read to their end.
    pub fn finished(&self) -> Vec<RunnerId> {
        let finished = self.runners.iter().filter(|view| view.listener.is_none() && view.worker.is_none());
        finished.filter(|_| self.sight == Sight::Full).map(|view| view.id).collect()
    }
}

pub struct Survey {
    perf_dir: PathBuf,
    perf: Log,
    perf_space: Option<PerfSpace>,
    observers: Vec<Observer>,
    discovery: Option<Discovery>,
    had_session: bool,
    warned_of_silence: bool,
}

impl Survey {
    /// Made before the launch, so that all that the files hold so far is another launch's.
    pub fn before_launch(id: RunnerId, home: Home, identity: Identity, perf_dir: &Path) -> Self {
        let observer = Observer::new(RunnerView::new(id, home, identity, None), Log::from_end);
        Self { observers: vec![observer], ..Self::empty(perf_dir) }
    }

    pub fn launched(&mut self, listener: Option<Process>) {
        for Observer { view, .. } in &mut self.observers {
            (view.listener, view.evidence.listener) = (listener, listener.is_some());
        }
    }

    /// Of whatever Listeners a command will start. Perf files that the user has asked for are not trimmed.
    pub fn before_command(perf_dir: &Path, trim: bool) -> Self {
        Self { perf_space: trim.then(|| PerfSpace::of(perf_dir)), ..Self::empty(perf_dir) }
    }

    pub fn discovering(self, discovery: Discovery) -> Self {
        Self { discovery: Some(discovery), ..self }
    }

    fn empty(perf_dir: &Path) -> Self {
        Self {
            perf_dir: perf_dir.to_owned(),
            perf: Log::from_end(perf_dir.to_owned(), PERF_FILE),
            perf_space: None,
            observers: Vec::new(),
            discovery: None,
            had_session: false,
            warned_of_silence: false,
        }
    }

    /// As of the last look.
    pub fn snapshot(&self, sight: Sight) -> Snapshot {
        Snapshot {
            sight,
            runners: self.observers.iter().map(|observer| observer.view.clone()).collect(),
            had_session: self.had_session,
            below_command: self.discovery.as_ref().map(|discovery| discovery.found.clone()).unwrap_or_default(),
        }
    }

    /// `heard` is from the stdout of a managed Listener. `finished` are runners whose end has been passed on.
    pub fn look(&mut self, heard: Vec<StatusLine>, finished: &[RunnerId]) -> Snapshot {
        if let Some(discovery) = &mut self.discovery {
            let gone = self.observers.extract_if(.., |observer| finished.contains(&observer.view.id));
            gone.for_each(|observer| discovery.forget_if_spent(&observer.view));
        }
        if let Some(observer) = self.observers.first_mut() {
            heard.into_iter().for_each(|line| observer.heard(line));
        }
        let (could_read, perf_lengths) = (descriptors_available(), self.perf_space.as_ref().map(PerfSpace::lengths));
        self.read();
        let sight = match could_read && descriptors_available() {
            true => Sight::Full,
            // No job begins without a line in the perf file, and its length can be had without a descriptor.
            false if self.perf.has_unread(PERF_FILE) => Sight::Lost,
            false => Sight::ProcessesOnly,
        };
        if let Some((space, lengths)) = self.perf_space.as_mut().zip(perf_lengths).filter(|_| sight == Sight::Full) {
            // A frozen disk takes reads and blocks writes, which must not hold the next look up.
            space.release(lengths).into_iter().for_each(|hole| drop(off_loop(|| hole.punch())));
        }
        // A new Listener's log is read after the perf file, so it can show a session whose perf line is still unread.
        if self.observers.iter().any(Observer::perf_file_silent)
            && !self.perf.has_unread(PERF_FILE)
            && sight == Sight::Full
            && !std::mem::replace(&mut self.warned_of_silence, true)
        {
            warn!(
                "the runner writes nothing to {}, so a job that arrives at the moment of a stop can be lost; \
                 check that it is writable, and that no script or .env file changes RUNNER_PERFLOG",
                self.perf_dir.display()
            );
        }
        self.snapshot(sight)
    }

    /// The order of the reads closes the gaps between them: a message that a log shows as dropped is already in
    /// the perf file, and a Listener or a Worker that the perf file shows already exists.
    fn read(&mut self) {
        let workers: Vec<_> = self.observers.iter().filter_map(|observer| observer.view.worker).collect();
        let exits = self.observers.iter_mut().map(|observer| observer.check_listener(&workers));
        let one_exited = exits.filter(|&exited| exited).count() > 0;
        let drops: Vec<u32> = self.observers.iter_mut().map(Observer::read_listener_log).collect();
        let mut lines = Vec::new();
        self.perf.read_new(|line| lines.extend(PerfLine::parse(line)));
        // The last lines of a Listener that has exited must not be taken for those of its successor.
        if let Some(discovery) = self.discovery.as_mut().filter(|_| !one_exited) {
            let known: Vec<_> = self.observers.iter().filter_map(|observer| observer.view.listener).collect();
            for view in discovery.new_listeners(&known) {
                // Until a Listener has made its own log, the newest one is its predecessor's.
                let age = view.listener.and_then(Process::age).unwrap_or(Duration::MAX);
                let mut observer = Observer::new(view, |dir, prefix| Log::of_last(age, dir, prefix));
                observer.read_listener_log();
                self.observers.push(observer);
            }
        }
        self.observers.iter_mut().for_each(Observer::check_worker);
        lines.into_iter().for_each(|line| self.apply(line));
        for (dropper, count) in drops.into_iter().enumerate() {
            (0..count).for_each(|_| self.settle_for_others(Some(dropper)));
        }
        for observer in &mut self.observers {
            // A Listener that was interrupted may have logged a message that it never took up.
            while one_exited && observer.view.worker.is_some() && observer.listener_trace.forget_message() {}
            observer.conclude();
            self.discovery.iter_mut().for_each(|discovery| discovery.remember(&observer.view));
        }
    }

    /// The perf file does not say which Listener wrote a line. So a job message counts for
    /// each of them, until one has made a Worker of it or has dropped it.
    fn apply(&mut self, line: PerfLine) {
        self.had_session |= line == PerfLine::SessionCreated;
        if line != PerfLine::SentToWorker || self.observers.len() == 1 {
            return self.observers.iter_mut().for_each(|observer| observer.listener_trace.perf_line(line));
        }
        let owner = self.observers.iter().position(Observer::worker_unannounced);
        if let Some(observer) = owner.and_then(|owner| self.observers.get_mut(owner)) {
            observer.listener_trace.perf_line(line);
        }
        self.settle_for_others(owner);
    }

    fn settle_for_others(&mut self, owner: Option<usize>) {
        let others = self.observers.iter_mut().enumerate().filter(|(index, _)| Some(*index) != owner);
        others.for_each(|(_, observer)| _ = observer.listener_trace.forget_message());
    }
}

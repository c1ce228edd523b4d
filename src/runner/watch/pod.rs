//! One look at every runner in the pod. It reads the job's disks, so it runs off the loop.

use std::time::{Duration, Instant};

use super::discovery::{BelowCommand, Discovery, Reach};
use super::pending_messages::Unsettled;
use super::perf_file::{PerfDir, PerfLine, PerfPlace, PerfSpace};
use super::runner::Observer;
use super::snapshot::RunnerView;
use crate::lifecycle::{Observation, RunnerId, Sight};
use crate::os::blind_spot::{BlindSpot, Source};
use crate::os::{Process, UNWATCHED_FILES_POLL, WatchedFiles, off_loop};
use crate::runner::home::{Home, Identity};
use crate::runner::logs::{ProcessLog, StatusLine};

/// A Listener or its log that nothing has announced is searched for after an eighth of the wait so far, within these bounds.
const SEARCH_INTERVAL: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub sight: Sight,
    pub runners: Vec<RunnerView>,
    /// The perf file has shown a session, whether or not its Listener was seen.
    pub had_session: bool,
    /// Only in wrap mode.
    pub below_command: BelowCommand,
    pub blind_spots: Vec<BlindSpot>,
    /// When to look again for what no event would announce. None on a healthy pod that has its Listener.
    pub look_again: Option<Instant>,
}

impl Snapshot {
    pub fn observation(&self) -> Observation {
        let runners = self.runners.iter().map(|view| (view.id, view.evidence.clone())).collect();
        Observation { sight: self.sight, runners }
    }

    /// The runners whose Listener and Worker are both gone, and whose files have been read to their end.
    pub fn finished(&self) -> Vec<RunnerId> {
        let finished = self.runners.iter().filter(|view| view.listener.is_none() && view.worker.is_none());
        finished.filter(|_| self.sight == Sight::Full).map(|view| view.id).collect()
    }
}

pub struct Survey {
    perf: PerfDir,
    perf_space: Option<PerfSpace>,
    unsettled: Unsettled,
    had_session: bool,
    observers: Vec<Observer>,
    /// That of the last Listener that has finished.
    earlier_log: Option<ProcessLog>,
    discovery: Option<Discovery>,
    pub files: WatchedFiles,
    /// Since when a Listener or a log has been missing, and when it is next searched for.
    search: Option<(Instant, Instant)>,
}

impl Survey {
    /// Made before the launch, so that all that the files hold so far is another launch's.
    pub fn before_launch(id: RunnerId, home: Home, identity: Identity, perf: PerfPlace, files: WatchedFiles) -> Self {
        let observer = Observer::new(RunnerView::new(id, home, identity, None), None);
        Self { observers: vec![observer], ..Self::empty(perf, files) }
    }

    pub fn launched(&mut self, listener: Option<Process>) {
        for Observer { view, .. } in &mut self.observers {
            (view.listener, view.evidence.listener) = (listener, listener.is_some());
        }
    }

    /// Of whatever Listeners a command will start. Perf files that the user has asked for are not trimmed.
    pub fn before_command(perf: PerfPlace, files: WatchedFiles) -> Self {
        Self { perf_space: perf.is_ours.then(|| PerfSpace::of(&perf.path)), ..Self::empty(perf, files) }
    }

    pub fn discovering(self, discovery: Discovery) -> Self {
        Self { discovery: Some(discovery), ..self }
    }

    fn empty(perf: PerfPlace, files: WatchedFiles) -> Self {
        let (perf_space, unsettled, had_session, observers, earlier_log, discovery, search) = Default::default();
        let perf = PerfDir::prepare(perf);
        Self { perf, perf_space, unsettled, had_session, observers, earlier_log, discovery, files, search }
    }

    /// As of the last look.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            sight: Sight::Full,
            runners: self.observers.iter().map(|observer| observer.view.clone()).collect(),
            had_session: self.had_session,
            below_command: self.discovery.as_ref().map(|discovery| discovery.found.clone()).unwrap_or_default(),
            blind_spots: Vec::new(),
            look_again: Some(Instant::now() + SEARCH_INTERVAL[0]),
        }
    }

    /// `heard` is from the stdout of a managed Listener. `finished` are runners whose end has been passed on. With
    /// `search`, new Listeners are looked for even beside a live one.
    pub fn look(&mut self, heard: Vec<StatusLine>, finished: &[RunnerId], search: bool) -> Snapshot {
        if let Some(discovery) = &mut self.discovery {
            for gone in self.observers.extract_if(.., |observer| finished.contains(&observer.view.id)) {
                discovery.forget_if_spent(&gone.view);
                self.earlier_log = Some(gone.listener_log);
            }
        }
        if let Some(observer) = self.observers.first_mut() {
            heard.into_iter().for_each(|line| observer.heard(line));
        }
        let perf_lengths = self.perf_space.as_ref().map(PerfSpace::lengths);
        self.read(search);
        if let Some((space, lengths)) = self.perf_space.as_mut().zip(perf_lengths) {
            // A frozen disk takes reads and blocks writes, which must not hold the next look up.
            space.release(lengths).into_iter().for_each(|hole| drop(off_loop(|| hole.punch())));
        }
        let (blind_spots, look_again) = self.keep_up();
        Snapshot { blind_spots, look_again, ..self.snapshot() }
    }

    /// The order of the reads closes the gaps between them: a message that a log shows as dropped is already in
    /// the perf file, and a Listener or a Worker that the perf file shows already exists.
    fn read(&mut self, search: bool) {
        let exited = Vec::from_iter(self.observers.iter_mut().map(Observer::check_listener));
        let dropped = self.observers.iter_mut().map(Observer::take_drops).sum();
        let lines = self.perf.read_new();
        self.discover(&lines, search);
        self.take_in(&lines, dropped, exited.contains(&true));
        self.observers.iter_mut().for_each(|observer| observer.check_worker(&mut self.unsettled));
        for index in (0..exited.len()).filter(|&index| exited[index]) {
            let known = self.observers.iter().flat_map(|Observer { view, .. }| [view.listener, view.worker]);
            let known = Vec::from_iter(known.flatten());
            self.observers[index].find_orphan(&known, self.unsettled.count);
        }
        let live = || self.observers.iter().filter(|observer| observer.view.listener.is_some());
        // A Listener that was interrupted may have logged a message that it never took up.
        let left_by_the_dead = exited.contains(&true) && live().all(|observer| observer.view.worker.is_some());
        if left_by_the_dead || live().all(Observer::is_amid_a_job) {
            self.unsettled = Unsettled::default();
        }
        for observer in &mut self.observers {
            observer.conclude(if observer.is_amid_a_job() { 0 } else { self.unsettled.count });
            self.discovery.iter_mut().for_each(|discovery| discovery.remember(&observer.view));
        }
        if self.observers.iter().any(|Observer { view, .. }| view.worker.is_some() || view.evidence.workers_started > 0)
        {
            self.discovery.iter_mut().for_each(Discovery::job_has_begun);
        }
    }

    fn discover(&mut self, lines: &[PerfLine], asked: bool) {
        let Some(discovery) = &mut self.discovery else { return };
        let known = Vec::from_iter(self.observers.iter().filter_map(|observer| observer.view.listener));
        let due = self.search.is_some_and(|(_, next)| Instant::now() >= next);
        let reach = match lines.contains(&PerfLine::ProcessStarted) {
            true => Reach::All,
            false if !self.had_session || self.observers.iter().any(Observer::perf_file_silent) => Reach::AllAtTimes,
            false => Reach::Nearest,
        };
        if !(asked || due || known.is_empty() || reach == Reach::All) {
            return discovery.found.registering.retain(|(process, _)| process.alive());
        }
        for view in discovery.new_listeners(&known, reach) {
            let mut observer = Observer::new(view, self.earlier_log.take());
            observer.check_listener();
            self.observers.push(observer);
        }
    }

    fn take_in(&mut self, lines: &[PerfLine], dropped: u32, one_exited: bool) {
        let session = lines.contains(&PerfLine::SessionCreated);
        let telling = lines.iter().filter(|line| matches!(line, PerfLine::SessionCreated | PerfLine::JobMessage));
        let telling = telling.count() as u32;
        self.had_session |= session;
        for observer in &mut self.observers {
            // The last lines of a Listener that has exited must not be taken for those of its successor.
            observer.perf_file_shows(telling, session && (!one_exited || observer.view.listener.is_none()));
            // A Listener has begun its log before it has a session.
            if session && observer.view.details.version.is_none() {
                observer.read_listener_log();
            }
        }
        self.unsettled.update(lines, dropped, self.observers.len());
    }

    /// Repairs and watches the sources. Returns those that stay lost, and when to look again.
    fn keep_up(&mut self) -> (Vec<BlindSpot>, Option<Instant>) {
        let (now, dir) = (Instant::now(), self.perf.place.path.clone());
        let live = || self.observers.iter().filter(|observer| observer.view.listener.is_some());
        // A job may take long to delete `_diag`, and would fail if something came back into it meanwhile.
        let all_busy = live().next().is_some() && live().all(|observer| observer.view.worker.is_some());
        let repair = self.perf.keep_up(!all_busy);
        let logs = self.observers.iter().flat_map(Observer::logs_to_watch);
        let unwatched = self.files.set(&Vec::from_iter(logs.chain([dir.clone()]))).err();

        let silent = self.observers.iter().any(Observer::perf_file_silent);
        let listener_missing = self.discovery.is_some() && (silent || live().next().is_none());
        let missing = listener_missing || self.observers.iter().any(Observer::awaits_a_log);
        self.search = missing.then(|| next_search(self.search, now));

        let perf_file = match &self.perf.problem {
            Some(cause) => Some(format!("the runner writes nothing to {} ({cause})", dir.display())),
            None => silent.then(|| format!("the runner writes nothing to {}", dir.display())),
        };
        let own = [
            perf_file.map(|cause| Source::PerfFile.lost(cause)),
            unwatched.as_ref().map(|cause| Source::Inotify.lost(format!("cannot watch the runner's files ({cause})"))),
        ];
        let spots = own.into_iter().flatten().chain(self.observers.iter().flat_map(Observer::blind_spots)).collect();
        let waits = [repair, unwatched.map(|_| UNWATCHED_FILES_POLL)].into_iter().flatten();
        (spots, waits.map(|wait| now + wait).chain(self.search.map(|(_, next)| next)).min())
    }
}

/// Searches grow rarer the longer that they find nothing.
fn next_search(search: Option<(Instant, Instant)>, now: Instant) -> (Instant, Instant) {
    let (since, next) = search.unwrap_or((now, now));
    let pause = ((now - since) / 8).clamp(SEARCH_INTERVAL[0], SEARCH_INTERVAL[1]);
    (since, if next > now { next } else { now + pause })
}

//! Takes snapshots of every runner in the pod. A snapshot reads disks that a job can stall, so it is taken on a
//! background thread and not on the event loop.

use std::time::{Duration, Instant};

use super::discovery::{BelowCommand, Discovery, SearchScope};
use super::pending_messages::PendingMessages;
use super::perf_file::{PerfDir, PerfLine, PerfLocation, PerfSpace};
use super::runner::RunnerWatcher;
use super::snapshot::RunnerSnapshot;
use crate::lifecycle::{PodEvidence, RunnerId, Visibility};
use crate::os::blind_spot::{BlindSpot, Source};
use crate::os::{Process, UNWATCHED_FILES_POLL, WatchedFiles, off_loop};
use crate::runner::home::{Home, Identity};
use crate::runner::logs::{ProcessLog, StatusLine};

/// The shortest and longest pause between searches for a Listener or a log whose appearance no event announces. Within
/// these bounds, the pause is an eighth of the time spent waiting so far.
const SEARCH_INTERVAL: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];

/// While a step runs, the Worker's log is read this often, so that little of it is left to read at a stop.
const MID_STEP_INTERVAL: Duration = Duration::from_secs(10);

/// The state of all runners in the pod, as read in one poll.
#[derive(Clone, Debug, Default)]
pub struct PodSnapshot {
    pub visibility: Visibility,
    pub runners: Vec<RunnerSnapshot>,
    /// The perf file has shown that a Listener created a session, whether or not that Listener's process was seen.
    pub had_session: bool,
    /// The perf file has shown the start of a `Runner.Listener`, whether or not that process was seen.
    pub had_launch: bool,
    /// The wrapped command's other processes, and the homes that the command has used. Empty in managed mode.
    pub below_command: BelowCommand,
    pub blind_spots: Vec<BlindSpot>,
    /// When to poll again, for changes that no event would announce. None on a healthy, idle pod whose Listener
    /// has been found.
    pub next_snapshot_at: Option<Instant>,
}

impl PodSnapshot {
    pub fn evidence(&self) -> PodEvidence {
        let runners = self.runners.iter().map(|snapshot| (snapshot.id, snapshot.evidence.clone())).collect();
        PodEvidence { visibility: self.visibility, runners }
    }

    /// The runners whose Listener and Worker are both gone, and whose files have been read to their end.
    pub fn finished(&self) -> Vec<RunnerId> {
        let finished = self.runners.iter().filter(|snapshot| snapshot.listener.is_none() && snapshot.worker.is_none());
        finished.filter(|_| self.visibility == Visibility::Full).map(|snapshot| snapshot.id).collect()
    }
}

/// Holds what is needed from one snapshot to the next: the perf file, and a `RunnerWatcher` for each Listener.
pub struct PodWatcher {
    perf: PerfDir,
    perf_space: Option<PerfSpace>,
    pending_messages: PendingMessages,
    had_session: bool,
    had_launch: bool,
    runners: Vec<RunnerWatcher>,
    /// The log of the last Listener that has finished. The next Listener may append to the same file.
    earlier_log: Option<ProcessLog>,
    discovery: Option<Discovery>,
    pub files: WatchedFiles,
    /// While a Listener or a log is missing: the time since which it has been missing, and the time of the next search.
    search: Option<(Instant, Instant)>,
}

impl PodWatcher {
    /// Creates the watcher for managed mode. Call this before the Listener is launched, because whatever the runner's
    /// files already contain is attributed to an earlier launch.
    pub fn before_launch(
        id: RunnerId,
        home: Home,
        identity: Identity,
        perf: PerfLocation,
        files: WatchedFiles,
    ) -> Self {
        let runner = RunnerWatcher::new(RunnerSnapshot::new(id, home, identity, None), None);
        Self { runners: vec![runner], ..Self::empty(perf, files) }
    }

    pub fn launched(&mut self, listener: Option<Process>) {
        for RunnerWatcher { snapshot, .. } in &mut self.runners {
            (snapshot.listener, snapshot.evidence.listener) = (listener, listener.is_some());
        }
    }

    /// Creates the watcher for wrap mode, for whichever Listeners the command will start. Perf files in a directory
    /// that the user has chosen are not trimmed.
    pub fn before_command(perf: PerfLocation, files: WatchedFiles) -> Self {
        Self { perf_space: perf.is_ours.then(|| PerfSpace::of(&perf.path)), ..Self::empty(perf, files) }
    }

    pub fn discovering(self, discovery: Discovery) -> Self {
        Self { discovery: Some(discovery), ..self }
    }

    fn empty(perf: PerfLocation, files: WatchedFiles) -> Self {
        let (perf_space, pending_messages, had_session, had_launch, runners, earlier_log, discovery, search) =
            Default::default();
        let perf = PerfDir::prepare(perf);
        Self {
            perf,
            perf_space,
            pending_messages,
            had_session,
            had_launch,
            runners,
            earlier_log,
            discovery,
            files,
            search,
        }
    }

    /// Returns the state that the last poll found, without reading anything.
    pub fn snapshot(&self) -> PodSnapshot {
        PodSnapshot {
            visibility: Visibility::Full,
            runners: self.runners.iter().map(|runner| runner.snapshot.clone()).collect(),
            had_session: self.had_session,
            had_launch: self.had_launch,
            below_command: self.discovery.as_ref().map(|discovery| discovery.found.clone()).unwrap_or_default(),
            blind_spots: Vec::new(),
            next_snapshot_at: Some(Instant::now() + SEARCH_INTERVAL[0]),
        }
    }

    /// Reads the runners' processes and files, and returns a new snapshot.
    ///
    /// `status_lines` come from a managed Listener's stdout. `finished` lists the runners whose end the caller has
    /// already seen, which wrap mode now forgets. With `search`, new Listeners are searched for even while a known
    /// Listener is alive.
    pub fn take_snapshot(&mut self, status_lines: Vec<StatusLine>, finished: &[RunnerId], search: bool) -> PodSnapshot {
        if let Some(discovery) = &mut self.discovery {
            for gone in self.runners.extract_if(.., |runner| finished.contains(&runner.snapshot.id)) {
                discovery.forget_if_spent(&gone.snapshot);
                self.earlier_log = Some(gone.listener_log);
            }
        }
        if let Some(runner) = self.runners.first_mut() {
            status_lines.into_iter().for_each(|line| runner.on_status_line(line));
        }
        let perf_lengths = self.perf_space.as_ref().map(PerfSpace::lengths);
        self.read(search);
        if let Some((space, lengths)) = self.perf_space.as_mut().zip(perf_lengths) {
            // A frozen file system allows reads but blocks writes. Trimming is a write, so it gets another thread,
            // where it cannot delay the next poll.
            space.release(lengths).into_iter().for_each(|hole| drop(off_loop(|| hole.punch())));
        }
        let (blind_spots, next_snapshot_at) = self.maintain();
        PodSnapshot { blind_spots, next_snapshot_at, ..self.snapshot() }
    }

    /// Reads the Listeners' logs, then the perf file, then searches for new Listeners and Workers. This order prevents
    /// races between the reads: a message that a log shows as dropped is already in the perf file, and a Listener or a
    /// Worker that the perf file shows already exists.
    fn read(&mut self, search: bool) {
        let exited = Vec::from_iter(self.runners.iter_mut().map(RunnerWatcher::check_listener));
        let dropped = self.runners.iter_mut().map(RunnerWatcher::take_drops).sum();
        let lines = self.perf.read_new();
        self.discover(&lines, search);
        self.apply_perf_lines(&lines, dropped, exited.contains(&true));
        self.runners.iter_mut().for_each(|runner| runner.check_worker(&mut self.pending_messages));
        for index in (0..exited.len()).filter(|&index| exited[index]) {
            let known =
                self.runners.iter().flat_map(|RunnerWatcher { snapshot, .. }| [snapshot.listener, snapshot.worker]);
            let known = Vec::from_iter(known.flatten());
            self.runners[index].find_orphan(&known, self.pending_messages.count);
        }
        let live = || self.runners.iter().filter(|runner| runner.snapshot.listener.is_some());
        // A Listener that was interrupted may have logged a job message that it never processed.
        let left_by_exited_listener = exited.contains(&true) && live().all(|runner| runner.snapshot.worker.is_some());
        if left_by_exited_listener || live().all(RunnerWatcher::is_mid_job) {
            self.pending_messages = PendingMessages::default();
        }
        for runner in &mut self.runners {
            runner.update_snapshot(if runner.is_mid_job() { 0 } else { self.pending_messages.count });
            self.discovery.iter_mut().for_each(|discovery| discovery.remember(&runner.snapshot));
        }
        if self
            .runners
            .iter()
            .any(|RunnerWatcher { snapshot, .. }| snapshot.worker.is_some() || snapshot.evidence.workers_started > 0)
        {
            self.discovery.iter_mut().for_each(Discovery::job_has_begun);
        }
    }

    fn discover(&mut self, lines: &[PerfLine], asked: bool) {
        let Some(discovery) = &mut self.discovery else { return };
        let known = Vec::from_iter(self.runners.iter().filter_map(|runner| runner.snapshot.listener));
        let due = self.search.is_some_and(|(_, next)| Instant::now() >= next);
        let scope = match lines.contains(&PerfLine::ProcessStarted) {
            true => SearchScope::All,
            false if !self.had_session || self.runners.iter().any(RunnerWatcher::perf_file_silent) => {
                SearchScope::AllThrottled
            }
            false => SearchScope::Nearest,
        };
        if !(asked || due || known.is_empty() || scope == SearchScope::All) {
            return discovery.found.registering.retain(|(process, _)| process.alive());
        }
        for snapshot in discovery.new_listeners(&known, scope) {
            let mut runner = RunnerWatcher::new(snapshot, self.earlier_log.take());
            runner.check_listener();
            self.runners.push(runner);
        }
        if scope == SearchScope::All {
            self.runners.extend(discovery.missed_listener());
        }
    }

    fn apply_perf_lines(&mut self, lines: &[PerfLine], dropped: u32, one_exited: bool) {
        let session = lines.contains(&PerfLine::SessionCreated);
        let session_or_message =
            lines.iter().filter(|line| matches!(line, PerfLine::SessionCreated | PerfLine::JobMessage));
        let session_or_message = session_or_message.count() as u32;
        self.had_session |= session;
        self.had_launch |= lines.contains(&PerfLine::ProcessStarted);
        for runner in &mut self.runners {
            // The last perf lines of a Listener that has exited must not be attributed to the next Listener.
            runner.perf_file_shows(session_or_message, session && (!one_exited || runner.snapshot.listener.is_none()));
            // A Listener opens its log before it creates a session, so the log can be found by now.
            if session && runner.snapshot.details.version.is_none() {
                runner.read_listener_log();
            }
        }
        self.pending_messages.update(lines, dropped, self.runners.len());
    }

    /// Repairs the perf file if necessary, and updates the inotify watches. Returns the blind spots that remain, and
    /// when to poll again.
    fn maintain(&mut self) -> (Vec<BlindSpot>, Option<Instant>) {
        let (now, dir) = (Instant::now(), self.perf.location.path.clone());
        let live = || self.runners.iter().filter(|runner| runner.snapshot.listener.is_some());
        // No repair is made while every Listener has a Worker. A job may take a long time to delete `_diag`, and the
        // deletion would fail if a file reappeared there meanwhile.
        let all_busy = live().next().is_some() && live().all(|runner| runner.snapshot.worker.is_some());
        let repair = self.perf.maintain(!all_busy);
        let mid_step = Vec::from_iter(self.runners.iter().map(RunnerWatcher::is_mid_step));
        let logs = self.runners.iter().zip(&mid_step).flat_map(|(runner, &mid_step)| runner.logs_to_watch(mid_step));
        let unwatched = self.files.set(&Vec::from_iter(logs.chain([dir.clone()]))).err();

        let silent = self.runners.iter().any(RunnerWatcher::perf_file_silent);
        let listener_missing = self.discovery.is_some() && (silent || live().next().is_none());
        let missing = listener_missing || self.runners.iter().any(RunnerWatcher::awaits_a_log);
        self.search = missing.then(|| next_search(self.search, now));

        let perf_file = match &self.perf.problem {
            Some(cause) => Some(format!("the runner writes nothing to {} ({cause})", dir.display())),
            None => silent.then(|| format!("the runner writes nothing to {}", dir.display())),
        };
        let own = [
            perf_file.map(|cause| Source::PerfFile.lost(cause)),
            unwatched.as_ref().map(|cause| Source::Inotify.lost(format!("cannot watch the runner's files ({cause})"))),
        ];
        let spots = own.into_iter().flatten().chain(self.runners.iter().flat_map(RunnerWatcher::blind_spots)).collect();
        let catch_up = mid_step.contains(&true).then_some(MID_STEP_INTERVAL);
        let waits = [repair, catch_up, unwatched.map(|_| UNWATCHED_FILES_POLL)].into_iter().flatten();
        (spots, waits.map(|wait| now + wait).chain(self.search.map(|(_, next)| next)).min())
    }
}

/// Returns the new value of `PodWatcher::search`. The longer the searches find nothing, the longer the pause.
fn next_search(search: Option<(Instant, Instant)>, now: Instant) -> (Instant, Instant) {
    let (since, next) = search.unwrap_or((now, now));
    let pause = ((now - since) / 8).clamp(SEARCH_INTERVAL[0], SEARCH_INTERVAL[1]);
    (since, if next > now { next } else { now + pause })
}

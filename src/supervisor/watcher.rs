//! `AsyncWatcher`: the event loop's view of the runners, and its way to signal them.
//!
//! Reading the runners' processes and files can block on a stalled disk. So each snapshot is taken by a `PodWatcher` on
//! another thread, and the event loop waits for it only briefly.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::oom_killer::RunningSteps;
use super::signaller::Signaller;
use crate::lifecycle::{RunnerId, Signal, Visibility};
use crate::os::blind_spot::{BlindSpot, Source};
use crate::os::files::STALLED_READ;
use crate::os::{Pending, WatchedFiles, off_loop, wait};
use crate::runner::{PodSnapshot, PodWatcher, RunnerSnapshot, StatusLine};

/// How long the runner's files must have been unreadable before that is logged as a blind spot.
const UNREADABLE_FILES_WARNING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct AsyncWatcher {
    pub snapshot: PodSnapshot,
    /// None while another thread is using it to take a snapshot, and before the first launch.
    pod_watcher: Option<PodWatcher>,
    /// A poll that did not finish within `STALLED_READ`. It hands the `PodWatcher` back when it does finish.
    stalled_poll: Option<Pending<(PodWatcher, PodSnapshot)>>,
    files: Option<WatchedFiles>,
    /// Whether the next poll also searches for Listeners besides the known ones.
    pub search: bool,
    /// The blind spots of the last snapshot that could read the runner's files, plus one for those files if they have
    /// been unreadable since.
    pub blind_spots: Vec<BlindSpot>,
    impaired_since: Option<Instant>,
    signallers: BTreeMap<RunnerId, Signaller>,
    steps: RunningSteps,
}

impl AsyncWatcher {
    pub fn new(pod_watcher: PodWatcher) -> Self {
        Self {
            snapshot: pod_watcher.snapshot(),
            files: Some(pod_watcher.files.clone()),
            pod_watcher: Some(pod_watcher),
            ..Self::default()
        }
    }

    pub fn runners(&self) -> &[RunnerSnapshot] {
        &self.snapshot.runners
    }

    pub fn runner(&self, id: RunnerId) -> Option<&RunnerSnapshot> {
        self.runners().iter().find(|runner| runner.id == id)
    }

    /// Updates `snapshot`, consuming the Listener's `status_lines`. While an earlier poll is still stuck, the lines are
    /// left in place and the snapshot is updated from the processes alone.
    pub async fn refresh(&mut self, status_lines: &mut Vec<StatusLine>) {
        self.steps.end_orphans();
        let finished = self.snapshot.finished();
        if let Some((pod_watcher, snapshot)) = self.stalled_poll.as_mut().and_then(FutureExt::now_or_never) {
            (self.pod_watcher, self.snapshot, self.stalled_poll) = (Some(pod_watcher), snapshot, None);
        }
        if let Some(mut pod_watcher) = self.pod_watcher.take() {
            let (status_lines, search) = (std::mem::take(status_lines), std::mem::take(&mut self.search));
            let mut poll = off_loop(move || {
                let snapshot = pod_watcher.take_snapshot(status_lines, &finished, search);
                (pod_watcher, snapshot)
            });
            match timeout(STALLED_READ, &mut poll).await {
                Ok((pod_watcher, snapshot)) => (self.pod_watcher, self.snapshot) = (Some(pod_watcher), snapshot),
                Err(_) => self.stalled_poll = Some(poll),
            }
        }
        if self.stalled_poll.is_some() {
            (self.snapshot.visibility, self.snapshot.next_snapshot_at) = (Visibility::ProcessesOnly, None);
            self.snapshot.runners.iter_mut().for_each(RunnerSnapshot::update_by_processes);
        }
        self.signallers.retain(|id, _| self.snapshot.runners.iter().any(|runner| runner.id == *id));
        self.steps.update(&self.snapshot.runners);
        self.note_blind_spots();
    }

    pub fn signal(&mut self, id: RunnerId, signal: Signal) {
        if let Some(runner) = self.snapshot.runners.iter().find(|runner| runner.id == id) {
            self.signallers.entry(id).or_default().send(signal, runner);
        }
    }

    /// Waits until any Listener, or any child of a Listener, exits. Safe to cancel.
    pub async fn exit(&self) {
        let mut exits = JoinSet::new();
        for process in
            self.runners().iter().flat_map(|runner| [runner.worker, runner.unnamed_child, runner.listener]).flatten()
        {
            exits.spawn_local(process.exited());
        }
        if exits.join_next().await.is_none() {
            std::future::pending().await
        }
    }

    /// Waits until the runner's files may have changed. Safe to cancel.
    pub async fn change(&self) {
        tokio::select! {
            () = wait::or_never(self.files.as_ref().map(WatchedFiles::changed)) => {}
            () = wait::or_never(self.snapshot.next_snapshot_at.map(|at| sleep_until(at.into()))) => {}
        }
    }

    fn note_blind_spots(&mut self) {
        if self.snapshot.visibility == Visibility::Full {
            self.impaired_since = None;
            return self.blind_spots.clone_from(&self.snapshot.blind_spots);
        }
        let lasting = self.impaired_since.get_or_insert_with(Instant::now).elapsed() >= UNREADABLE_FILES_WARNING;
        if lasting && self.blind_spots.iter().all(|spot| spot.source != Source::RunnerFiles) {
            self.blind_spots
                .push(Source::RunnerFiles.lost("cannot read the runner's files: their disk does not answer"));
        }
    }
}

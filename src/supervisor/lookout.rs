//! The loop's view of the runners. Each look is taken on another thread, and is waited for only briefly.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::signaller::Signaller;
use crate::lifecycle::{RunnerId, Sight, Signal, timeouts};
use crate::process::{Pending, off_loop};
use crate::runner::{RunnerView, Snapshot, StatusLine, Survey};

#[derive(Default)]
pub struct Lookout {
    pub snapshot: Snapshot,
    /// None while a look has it, and before the first launch.
    survey: Option<Survey>,
    /// A look that has not come back in time.
    late: Option<Pending<(Survey, Snapshot)>>,
    impaired_since: Option<Instant>,
    warned: bool,
    signallers: BTreeMap<RunnerId, Signaller>,
}

impl Lookout {
    pub fn new(survey: Survey) -> Self {
        Self { snapshot: survey.snapshot(Sight::Full), survey: Some(survey), ..Self::default() }
    }

    pub fn runners(&self) -> &[RunnerView] {
        &self.snapshot.runners
    }

    pub fn runner(&self, id: RunnerId) -> Option<&RunnerView> {
        self.runners().iter().find(|view| view.id == id)
    }

    /// Takes the lines out of `heard` unless an earlier look is still stuck.
    pub async fn look(&mut self, heard: &mut Vec<StatusLine>) {
        let finished = self.snapshot.finished();
        if let Some((survey, snapshot)) = self.late.as_mut().and_then(FutureExt::now_or_never) {
            (self.survey, self.snapshot, self.late) = (Some(survey), snapshot, None);
        }
        if let Some(mut survey) = self.survey.take() {
            let heard = std::mem::take(heard);
            let mut look = off_loop(move || {
                let snapshot = survey.look(heard, &finished);
                (survey, snapshot)
            });
            match timeout(timeouts::STALLED_READ, &mut look).await {
                Ok((survey, snapshot)) => (self.survey, self.snapshot) = (Some(survey), snapshot),
                Err(_) => self.late = Some(look),
            }
        }
        if self.late.is_some() {
            self.snapshot.sight = Sight::ProcessesOnly;
            self.snapshot.runners.iter_mut().for_each(RunnerView::update_by_processes);
        }
        self.signallers.retain(|id, _| self.snapshot.runners.iter().any(|view| view.id == *id));
        self.warn_if_impaired();
    }

    pub fn signal(&mut self, id: RunnerId, signal: Signal) {
        if let Some(view) = self.snapshot.runners.iter().find(|view| view.id == id) {
            self.signallers.entry(id).or_default().send(signal, view);
        }
    }

    /// Waits for the exit of any Listener or Worker. Safe to cancel.
    pub async fn exit(&self) {
        let mut exits = JoinSet::new();
        for process in self.runners().iter().flat_map(|view| [view.worker, view.listener]).flatten() {
            exits.spawn_local(process.exited());
        }
        if exits.join_next().await.is_none() {
            std::future::pending().await
        }
    }

    fn warn_if_impaired(&mut self) {
        let impaired = self.snapshot.sight != Sight::Full;
        self.impaired_since = impaired.then(|| self.impaired_since.unwrap_or_else(Instant::now));
        let lasting = self.impaired_since.is_some_and(|since| since.elapsed() >= timeouts::UNREADABLE_FILES_WARNING);
        if lasting && !self.warned {
            let cause = if self.late.is_some() { "their disk does not answer" } else { "no descriptor is left" };
            warn!(
                "cannot read the runner's files: {cause}. Going by its processes, which cannot tell that a job was reported"
            );
        }
        self.warned = lasting;
    }
}

//! What is known of one of ARC's EphemeralRunners. It has one registration, and so at most one job, but ARC may make
//! several pods for it, one after another and all with the same name.

use std::rc::Rc;
use std::time::Duration;

use super::objects::{EphemeralRunner, Version};
use super::record;
use super::scale_set::ScaleSet;
use super::verdict::Assignment;

/// ARC takes this finalizer off once GitHub has removed the runner, and only then deletes a pod that still runs.
const REGISTRATION_FINALIZER: &str = "ephemeralrunner.actions.github.com/runner-registration-finalizer";

/// The most runs whose starts are kept. ARC gives an EphemeralRunner up after six pods.
const MAX_RUNS: usize = 8;

pub struct Registration {
    pub scale_set: Rc<ScaleSet>,
    pub job: Option<AssignedJob>,
    pub counted: Option<Counted>,
    /// The version at which each run of the runner's container was first seen.
    starts: Vec<Version>,
    /// The version at which ARC had removed the runner from GitHub, and whether it may have been an earlier one.
    released: Option<(Version, bool)>,
    /// Whether the object has been seen, and none of its changes missed.
    pub is_known: bool,
    /// Since when the object has been gone, or has been named by a pod and not yet seen.
    pub absent_since: Option<Duration>,
    /// The object has been seen since the latest list began.
    pub is_listed: bool,
    /// An earlier instance may have counted the job, and left no checkpoint.
    pub predates_us: bool,
    /// How many of its pods are being followed.
    pub pods: usize,
}

#[derive(Default)]
pub struct AssignedJob {
    /// The version that first showed the job. ARC's listener writes it a few seconds after the job's start.
    version: Version,
    pub seen_at: Duration,
    pub repository: Option<String>,
    pub run_id: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Counted {
    /// The count rested on the job that the EphemeralRunner shows, so a closing record would be of that same job.
    FromAssignment,
    Otherwise,
}

impl Registration {
    pub fn new(scale_set: Rc<ScaleSet>, absent_since: Option<Duration>) -> Self {
        Self {
            scale_set,
            job: None,
            counted: None,
            starts: Vec::new(),
            released: None,
            is_known: false,
            absent_since,
            is_listed: false,
            predates_us: false,
            pods: 0,
        }
    }

    pub fn observe(&mut self, EphemeralRunner { metadata, status }: &EphemeralRunner, is_listed: bool, now: Duration) {
        (self.is_known, self.is_listed, self.absent_since) = (true, true, None);
        // ARC's versions differ in which of these they fill in.
        if !status.job_id.is_empty() || status.job_request_id != 0 || status.workflow_run_id != 0 {
            let job = self.job.get_or_insert(AssignedJob {
                version: metadata.version(),
                seen_at: now,
                ..AssignedJob::default()
            });
            job.repository = record::repository(&status.job_repository_name);
            job.run_id = Some(status.workflow_run_id).filter(|id| *id != 0);
        }
        if metadata.deletion_timestamp.is_some()
            && !metadata.finalizers.iter().any(|name| name == REGISTRATION_FINALIZER)
        {
            self.released.get_or_insert((metadata.version(), is_listed));
        }
    }

    pub fn add_run(&mut self, start: Version) {
        if !self.starts.contains(&start) {
            self.starts.drain(..self.starts.len().saturating_sub(MAX_RUNS - 1));
            self.starts.push(start);
        }
    }

    /// Whether the run that began at `start` had the job. That is the last run to begin before the job showed. The
    /// versions decide it, so the order in which the two watches deliver their changes plays no part.
    pub fn assignment(&self, start: Version) -> Assignment {
        let Some(job) = &self.job else {
            return if self.is_known || self.counted.is_some() { Assignment::NoJob } else { Assignment::Unknown };
        };
        let starts = || self.starts.iter().copied();
        let taker = starts().filter(|start| *start < job.version).max().or(starts().min());
        if self.counted.is_none() && taker == Some(start) {
            Assignment::Job { repository: job.repository.clone(), run_id: job.run_id }
        } else {
            Assignment::NoJob
        }
    }

    pub fn was_released_before(&self, version: Version) -> bool {
        self.released.is_some_and(|(released, _)| released < version)
    }

    /// Whether ARC may have removed the runner from GitHub at a time that is not known.
    pub fn release_was_missed(&self) -> bool {
        !self.is_known || self.released.is_some_and(|(_, was_listed)| was_listed)
    }

    /// Whether a job may yet show. None can once the object was seen to go.
    pub fn may_get_job(&self) -> bool {
        self.job.is_none() && self.counted.is_none() && !(self.is_known && self.absent_since.is_some())
    }
}

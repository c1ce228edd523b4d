//! The mock's workflow runs, the branches and pull requests that they are for, and their rules. Each job that is queued
//! for a runner is a run of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use super::model::Model;
use super::{Deployer, Event, Job, JobRecord, Outcome, Run, RunJob};

const MOST_ATTEMPTS: u32 = 51;
const MONTH: Duration = Duration::from_secs(30 * 86400);

#[derive(Default)]
pub struct Runs {
    /// Every run, in order of id. Ids count from 1.
    all: Vec<Run>,
    /// For each repository, the indexes in `all` of its runs, in the order of their creation times.
    pub(super) repositories: BTreeMap<String, Vec<usize>>,
    /// For a repository and a name such as `heads/main`: when the ref was last pushed, and its commit.
    pub(super) refs: BTreeMap<(String, String), (SystemTime, u64)>,
    /// The open pull requests, each as its repository, its branch's repository and its branch.
    pub(super) pull_requests: BTreeSet<(String, String, String)>,
}

fn ref_of(run: &Run) -> (String, String) {
    (run.head_repository().into(), format!("{}/{}", if run.is_for_a_tag { "tags" } else { "heads" }, run.branch))
}

pub(super) fn pull_request_of(run: &Run) -> (String, String, String) {
    (run.repository.clone(), run.head_repository().into(), run.branch.clone())
}

impl Runs {
    /// Adds a run, and whatever it needs of its repository, its ref and its pull request. The ref moves to the run's
    /// commit, unless a later run has moved it already.
    pub fn add(&mut self, run: Run) -> u64 {
        let id = self.all.len() as u64 + 1;
        let run = Run { id, commit: if run.commit == 0 { id } else { run.commit }, ..run };
        let indexes = self.repositories.entry(run.repository.clone()).or_default();
        indexes.insert(indexes.partition_point(|&index| self.all[index].created <= run.created), self.all.len());
        let pushed = self.refs.entry(ref_of(&run)).or_insert((run.created, run.commit));
        *pushed = (run.created, run.commit).max(*pushed);
        if run.event.starts_with("pull_request") {
            self.pull_requests.insert(pull_request_of(&run));
        }
        self.all.push(run);
        id
    }

    /// Pushes a commit that starts no run, as one with `[skip ci]`, to the ref of the run `id`.
    pub fn push_after(&mut self, id: u64) {
        let name = ref_of(self.get_mut(id));
        self.refs.insert(name, (SystemTime::now(), u64::MAX - id));
    }

    /// Closes the pull request of the run `id`, or else deletes its ref.
    pub fn close(&mut self, id: u64) {
        let run = self.get_mut(id).clone();
        if !self.pull_requests.remove(&pull_request_of(&run)) {
            self.refs.remove(&ref_of(&run));
        }
    }

    /// Starts a new attempt of the failed jobs of the run `id`, which no runner will take.
    pub fn restart(&mut self, id: u64) {
        let (run, now) = (self.get_mut(id), SystemTime::now());
        run.earlier_attempts.resize(run.attempt as usize - 1, Vec::new());
        run.earlier_attempts.push(run.jobs.clone());
        (run.attempt, run.restarted, run.ended) = (run.attempt + 1, Some(now), None);
        for job in run.jobs.iter_mut().filter(|job| job.has_failed()) {
            (job.conclusion, job.annotations, job.steps) = (None, Vec::new(), Vec::new());
            (job.queued, job.started) = (now, now);
        }
    }

    pub fn get(&self, id: u64) -> Option<&Run> {
        self.all.get((id as usize).checked_sub(1)?)
    }

    pub fn get_mut(&mut self, id: u64) -> &mut Run {
        &mut self.all[id as usize - 1]
    }

    /// The runs of a repository, from the newest to the oldest.
    pub(super) fn of(&self, repository: &str) -> Option<impl Iterator<Item = &Run>> {
        Some(self.repositories.get(repository)?.iter().rev().map(|&index| &self.all[index]))
    }

    /// Adds a run for the job that is being queued at `index`, and returns the run's id. The branch is named after the
    /// job, so that no job's run supersedes another's.
    pub(super) fn begin(&mut self, definition: &Job, index: usize) -> u64 {
        let (name, now) = (&definition.name, SystemTime::now());
        let deployer = definition.has_environment.then_some(Deployer::Environment);
        let job = RunJob::new(name, "", &[]).with_steps(&[]).seconds_before(now, [0; 3]);
        let job = RunJob { conclusion: None, deployer, queued_as: Some(index), ..job };
        self.add(Run { created: now, ended: None, ..Run::new(name, [job]) })
    }

    pub(super) fn job_ended(&mut self, record: &JobRecord) {
        let run = self.get_mut(record.run_id);
        let conclusion = match record.outcome {
            Outcome::Succeeded => "success",
            Outcome::Cancelled => "cancelled",
            Outcome::Failed | Outcome::Queued | Outcome::Stranded => "failure",
        };
        for job in &mut run.jobs {
            (job.conclusion, job.ended) = (Some(conclusion), SystemTime::now());
            job.annotations.clone_from(&record.annotations);
            job.steps = steps_of(record);
        }
        run.ended = Some(SystemTime::now());
    }
}

/// The steps as the REST API shows them. If the job's report has none, GitHub knows only those whose end the Worker
/// sent while the job ran, and the step after them stays in progress.
fn steps_of(record: &JobRecord) -> Vec<&'static str> {
    let conclusion = |(_, result): &(String, String)| match result.as_str() {
        "failed" => "failure",
        "canceled" => "cancelled",
        "skipped" => "skipped",
        _ => "success",
    };
    match record.steps.is_empty() {
        true => record.live_steps.values().map(conclusion).chain(["in_progress"]).collect(),
        false => record.steps.iter().map(conclusion).collect(),
    }
}

impl Model {
    /// Starts a new attempt of a run's failed jobs. An error is the message of GitHub's 403, in the words that users
    /// have reported.
    pub fn rerun_failed_jobs(&mut self, id: u64) -> Result<(), &'static str> {
        let next_index = self.record.jobs.len();
        let run = self.runs.get_mut(id);
        match run.refusal {
            Some(refusal) => return Err(refusal),
            None if run.ended.is_none() => return Err("This workflow is already running"),
            None if run.created.elapsed().is_ok_and(|age| age > MONTH) => {
                return Err("Unable to retry this workflow run because it was created over a month ago");
            }
            None if run.attempt >= MOST_ATTEMPTS || !run.jobs.iter().any(RunJob::has_failed) => {
                return Err("This workflow run cannot be retried");
            }
            None => self.runs.restart(id),
        }
        let (run, mut earlier) = (self.runs.get_mut(id), None);
        for job in run.jobs.iter_mut().filter(|job| job.conclusion.is_none()) {
            earlier = job.queued_as.as_mut().map(|index| std::mem::replace(index, next_index));
        }
        let attempt = run.attempt;
        self.log(Event::RunRestarted { run: id, attempt });
        if let Some(index) = earlier {
            // The runner that a test has named may have gone with the first attempt.
            let definition = Job { runner: None, ..self.record.jobs[index].definition.clone() };
            self.queue_attempt(definition, id, attempt);
        }
        Ok(())
    }
}

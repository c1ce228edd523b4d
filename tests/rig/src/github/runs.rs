//! The mock's workflow runs and their rules. Each job that is queued for a runner is a run of its own.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::model::Model;
use super::{Event, JobRecord, Outcome, Run, RunJob};

const MOST_ATTEMPTS: u32 = 51;
const MONTH: Duration = Duration::from_secs(30 * 86400);

#[derive(Default)]
pub struct Runs {
    /// Every run, in order of id. Ids count from 1.
    all: Vec<Run>,
    /// For each repository, the indexes in `all` of its runs, in the order in which they were added.
    pub repositories: BTreeMap<String, Vec<usize>>,
}

impl Runs {
    pub fn add(&mut self, run: Run) -> u64 {
        self.repositories.entry(run.repository.clone()).or_default().push(self.all.len());
        let id = self.all.len() as u64 + 1;
        self.all.push(Run { id, ..run });
        id
    }

    pub fn get(&self, id: u64) -> Option<&Run> {
        self.all.get((id as usize).checked_sub(1)?)
    }

    pub fn get_mut(&mut self, id: u64) -> &mut Run {
        &mut self.all[id as usize - 1]
    }

    pub fn of(&self, repository: &str) -> Option<impl Iterator<Item = &Run>> {
        Some(self.repositories.get(repository)?.iter().map(|&index| &self.all[index]))
    }

    /// Adds a run for the job that is being queued at `index`, and returns the run's id. The branch is named after the
    /// job, so that no job's run supersedes another's.
    pub fn begin(&mut self, name: &str, index: usize) -> u64 {
        let job = RunJob { conclusion: None, queued_as: Some(index), ..RunJob::new(name, "", &[]) };
        self.add(Run { created: SystemTime::now(), ended: None, ..Run::new(name, [job]) })
    }

    pub fn job_ended(&mut self, record: &JobRecord) {
        let run = self.get_mut(record.run_id);
        let conclusion = match record.outcome {
            Outcome::Succeeded => "success",
            Outcome::Cancelled => "cancelled",
            Outcome::Failed | Outcome::Queued | Outcome::Stranded => "failure",
        };
        for job in &mut run.jobs {
            (job.conclusion, job.ended) = (Some(conclusion), SystemTime::now());
            job.annotations.clone_from(&record.annotations);
        }
        run.ended = Some(SystemTime::now());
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
            None => (run.attempt, run.ended, run.jobs_before) = (run.attempt + 1, None, run.jobs.clone()),
        }
        let mut earlier = None;
        for job in run.jobs.iter_mut().filter(|job| job.has_failed()) {
            (job.conclusion, job.annotations, job.started) = (None, Vec::new(), SystemTime::now());
            earlier = job.queued_as.as_mut().map(|index| std::mem::replace(index, next_index));
        }
        let attempt = run.attempt;
        self.log(Event::RunRestarted { run: id, attempt });
        if let Some(index) = earlier {
            self.queue_attempt(self.record.jobs[index].definition.clone(), id, attempt);
        }
        Ok(())
    }
}

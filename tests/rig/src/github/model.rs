//! The mock's state, and the rules by which runners and jobs change. Nothing here depends on a wire format.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use serde_json::Value;

use super::faults::Rule;
use super::ghes::plan::Plan;
use super::rate_limits::Quota;
use super::runs::Runs;
use super::scale_sets::ScaleSet;
use super::session::Notification;
use super::{Annotation, Event, Job, JobRecord, Knobs, LOST_COMMUNICATION, Outcome, RunnerRecord, Verdict};
use crate::http::text;
use crate::{Timeline, jwt};

/// The state of a registration or removal token.
pub struct Token {
    pub for_removal: bool,
    pub expired: bool,
}

#[derive(Default)]
pub struct NewRunner {
    pub name: String,
    pub ephemeral: bool,
    pub labels: Vec<String>,
    pub group_id: u64,
    pub replaces: Option<u64>,
    /// The runner's public key, as .NET's `RSAParameters`. A JIT runner sends none, since the mock gives it a key.
    pub public_key: Option<Value>,
}

impl NewRunner {
    pub fn named(name: &str, ephemeral: bool) -> Self {
        Self { name: name.into(), ephemeral, group_id: 1, ..Self::default() }
    }
}

/// A runner's report of how a job ended.
pub struct Report<'a> {
    pub conclusion: &'a str,
    pub steps: Vec<(String, String)>,
    pub annotations: Vec<Annotation>,
    /// An object in which each output is an object with a `value`, as both flows send it.
    pub outputs: &'a Value,
}

pub struct Model {
    pub record: Verdict,
    pub runs: Runs,
    pub scale_sets: Vec<ScaleSet>,
    pub knobs: Knobs,
    pub tokens: HashMap<String, Token>,
    /// For each installation token: the account that it is valid for, and when it was minted.
    pub installation_tokens: HashMap<String, (String, Instant)>,
    pub quota: Quota,
    pub rules: Vec<Rule>,
    pub package: Vec<u8>,
    /// Whether the next runner to poll is told to install `package`.
    pub update_due: bool,
    /// The mock's own URL, at which runners reach the broker and the other services. It has no final slash.
    pub base_url: String,
    /// The URL of the site that hosts repositories and the REST API. It has no final slash.
    pub site_url: String,
    pub jit_key: Value,
    /// Whether a JIT runner's session key is encrypted with `jit_key`. False for the stand-in, which cannot decrypt
    /// RSA.
    pub encrypts_for_jit: bool,
    pub timeline: Timeline,
    pub closed: bool,
    messages_sent: u64,
}

impl Model {
    pub fn new(base_url: &str, site_url: &str, jit_key: Value) -> Self {
        Self {
            record: Verdict::default(),
            runs: Runs::default(),
            scale_sets: Vec::new(),
            knobs: Knobs::default(),
            tokens: HashMap::new(),
            installation_tokens: HashMap::new(),
            quota: Quota::default(),
            rules: Vec::new(),
            package: Vec::new(),
            update_due: false,
            base_url: base_url.trim_end_matches('/').into(),
            site_url: site_url.trim_end_matches('/').into(),
            jit_key,
            encrypts_for_jit: crate::real_runner(),
            timeline: Timeline::new(),
            closed: false,
            messages_sent: 0,
        }
    }

    pub fn log(&mut self, event: Event) {
        self.timeline.note("github", &event);
        self.record.events.push((Instant::now(), event));
    }

    pub fn next_message_id(&mut self) -> u64 {
        self.messages_sent += 1;
        self.messages_sent
    }

    pub fn mint_token(&mut self, for_removal: bool) -> String {
        let token = format!("RIG{:024X}", fastrand::u128(..1 << 96));
        let state = Token { for_removal, expired: false };
        self.tokens.insert(token.clone(), state);
        token
    }

    pub fn expire_tokens(&mut self) {
        self.tokens.values_mut().for_each(|t| t.expired = true);
        self.installation_tokens.clear();
        self.log(Event::TokensExpired);
    }

    /// The runner with this id. Ids count from 1 and are never reused.
    pub fn runner(&self, id: u64) -> &RunnerRecord {
        &self.record.runners[id as usize - 1]
    }

    pub fn runner_mut(&mut self, id: u64) -> &mut RunnerRecord {
        &mut self.record.runners[id as usize - 1]
    }

    pub fn registered(&self) -> impl Iterator<Item = &RunnerRecord> {
        self.record.runners.iter().filter(|runner| !runner.deleted)
    }

    pub fn named(&self, name: &str) -> Option<&RunnerRecord> {
        self.registered().find(|runner| runner.name == name)
    }

    pub fn register(&mut self, new: NewRunner) -> u64 {
        let runner = new.name.clone();
        let id = match new.replaces {
            Some(id) => {
                self.end_session(id);
                self.log(Event::RunnerReplaced { runner });
                id
            }
            None => {
                self.record.runners.push(RunnerRecord::default());
                self.log(Event::RunnerRegistered { runner });
                self.record.runners.len() as u64
            }
        };
        *self.runner_mut(id) = RunnerRecord {
            id,
            name: new.name,
            ephemeral: new.ephemeral,
            labels: new.labels,
            group_id: new.group_id,
            client_id: jwt::guid(),
            public_key: new
                .public_key
                .or_else(|| self.encrypts_for_jit.then(|| self.jit_key.clone()))
                .unwrap_or_default(),
            ..RunnerRecord::default()
        };
        id
    }

    pub fn delete(&mut self, id: u64, by: &'static str) {
        let runner = self.runner_mut(id);
        runner.deleted = true;
        runner.listening = false;
        let runner = runner.name.clone();
        self.log(Event::RunnerDeleted { runner, by });
        self.withdraw_assignment(id);
    }

    pub fn end_session(&mut self, id: u64) {
        let runner = self.runner_mut(id);
        runner.listening = false;
        runner.undeleted.clear();
        if runner.session.take().is_some() {
            let runner = runner.name.clone();
            self.log(Event::SessionEnded { runner });
        }
        self.withdraw_assignment(id);
    }

    /// Whether the runner is in fact busy. [`Self::says_busy`] is what the API tells clients.
    fn is_busy(&self, runner: &RunnerRecord) -> bool {
        let lingers = |at: Instant| at.elapsed() < self.knobs.busy_linger;
        runner.stuck || runner.job.is_some() || runner.last_report.is_some_and(lingers)
    }

    pub fn says_busy(&self, runner: &RunnerRecord) -> bool {
        self.is_busy(runner) && !self.knobs.denies_busy
    }

    pub fn queue(&mut self, definition: Job) {
        let run_id = self.runs.begin(&definition, self.record.jobs.len());
        self.queue_attempt(definition, run_id, 1);
    }

    pub fn queue_attempt(&mut self, definition: Job, run_id: u64, attempt: u32) {
        let (id, job) = (jwt::guid(), definition.name.clone());
        self.record.jobs.push(JobRecord {
            plan: Plan::new(&id),
            id,
            name: job.clone(),
            run_id,
            attempt,
            outcome: Outcome::Queued,
            runner_id: None,
            steps: Vec::new(),
            live_steps: BTreeMap::new(),
            outputs: BTreeMap::new(),
            annotations: Vec::new(),
            summary: String::new(),
            log: String::new(),
            reported_at: None,
            definition,
            assigned_at: None,
        });
        self.log(Event::JobQueued { job });
    }

    pub fn cancel(&mut self, name: &str) {
        self.log(Event::JobCancelRequested { job: name.into() });
        for index in 0..self.record.jobs.len() {
            let job = &self.record.jobs[index];
            match job.runner_id {
                _ if job.name != name || job.outcome.is_reported() => {}
                Some(id) => self.runner_mut(id).cancellations.push_back(index),
                None => self.report(index, Outcome::Cancelled),
            }
        }
    }

    pub fn end_job(&mut self, name: &str) {
        let running = self.record.jobs.iter().position(|job| job.name == name && job.outcome == Outcome::Stranded);
        self.log(Event::JobEndedByGitHub { job: name.into() });
        let index = running.expect("a running job of that name");
        self.record.jobs[index].annotations.push(Annotation { is_error: true, message: LOST_COMMUNICATION.into() });
        self.report(index, Outcome::Failed);
    }

    /// The index of the job that this runner would be given now.
    pub fn next_job_for(&self, id: u64) -> Option<usize> {
        let runner = self.runner(id);
        if runner.deleted || runner.is_spent() || self.is_busy(runner) {
            return None;
        }
        self.record.jobs.iter().position(|job| {
            let Job { runner: wanted, scale_set, .. } = &job.definition;
            let fits = wanted.as_ref().is_none_or(|name| *name == runner.name) && *scale_set == runner.scale_set;
            job.outcome == Outcome::Queued && job.runner_id.is_none() && fits
        })
    }

    pub fn assign(&mut self, index: usize, id: u64) {
        self.runner_mut(id).job = Some(index);
        let runner = self.runner(id).name.clone();
        let job = &mut self.record.jobs[index];
        job.runner_id = Some(id);
        job.assigned_at = Some(Instant::now());
        let job = job.name.clone();
        self.log(Event::JobAssigned { job, runner });
    }

    pub fn acquire(&mut self, index: usize) {
        let job = &mut self.record.jobs[index];
        job.outcome = Outcome::Stranded;
        let job = job.name.clone();
        self.log(Event::JobAcquired { job });
    }

    fn unacquired_job(&self, id: u64) -> Option<usize> {
        let assigned = self.runner(id).job;
        assigned.filter(|index| self.record.jobs[*index].outcome == Outcome::Queued)
    }

    fn withdraw_assignment(&mut self, id: u64) {
        if let Some(index) = self.unacquired_job(id) {
            self.runner_mut(id).job = None;
            self.runner_mut(id).undeleted.retain(|sent| sent.notification != Notification::Job(index));
            self.record.jobs[index].runner_id = None;
            let job = self.record.jobs[index].name.clone();
            self.log(Event::JobRequeued { job });
        }
    }

    pub fn complete(&mut self, index: usize, report: Report) {
        let job = &mut self.record.jobs[index];
        for annotation in &report.annotations {
            self.timeline.note("github", format!("job {} is annotated: {}", job.name, annotation.message));
        }
        (job.steps, job.annotations) = (report.steps, report.annotations);
        let outputs = report.outputs.as_object().into_iter().flatten();
        job.outputs = outputs.map(|(name, output)| (name.clone(), text(&output["value"]).into())).collect();
        let outcome = match report.conclusion {
            "succeeded" | "succeededWithIssues" => Outcome::Succeeded,
            "canceled" => Outcome::Cancelled,
            _ => Outcome::Failed,
        };
        self.report(index, outcome);
    }

    fn report(&mut self, index: usize, outcome: Outcome) {
        let now = Some(Instant::now());
        let job = &mut self.record.jobs[index];
        job.outcome = outcome;
        job.reported_at = now;
        self.runs.job_ended(job);
        let (job, runner_id) = (job.name.clone(), job.runner_id);
        // The runner's registration may have been replaced since the job was assigned.
        if let Some(id) = runner_id.filter(|id| self.runner(*id).job == Some(index)) {
            self.runner_mut(id).job = None;
            self.runner_mut(id).last_report = now;
        }
        self.log(Event::JobReported { job, outcome });
    }

    /// Applies GitHub's timers: requeues jobs that were not acquired in time, and deletes ephemeral runners after their
    /// job.
    pub fn tick(&mut self) {
        let past = |at: Option<Instant>, wait| at.is_some_and(|at| at.elapsed() >= wait);
        for id in 1..=self.record.runners.len() as u64 {
            if let Some(index) = self.unacquired_job(id)
                && past(self.record.jobs[index].assigned_at, self.knobs.assignment_timeout)
            {
                self.withdraw_assignment(id);
            }
            let runner = self.runner(id);
            if let Some(wait) = self.knobs.ephemeral_deletion
                && runner.ephemeral
                && !runner.deleted
                && past(runner.last_report, self.knobs.busy_linger + wait)
            {
                self.delete(id, "GitHub, after its one job");
            }
        }
    }
}

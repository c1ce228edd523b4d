//! Holds `rerun` to its rules over generated histories. Each history is made from facts: what happened to each job, and
//! what happened to the branch. The expected answer comes from those facts, and `rerun` sees only what the API shows.
//!
//! Some histories also change while `rerun` reads them, or while a rate limit or an error makes it wait.
//! `RERUN_HISTORIES=N` runs N seeds.

use std::collections::BTreeSet;

use fastrand::Rng;
use rig::github::{Deployer, LOST_COMMUNICATION, Run, RunJob, Runs};
use rig::{Fault, Injected};

use super::*;

const SEEDS: u64 = 4;
const RUNS_IN_A_HISTORY: usize = 150;
/// Each wait takes a second of real time.
const WAITS_IN_A_HISTORY: usize = 3;

/// What really happened to a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Story {
    Passed,
    PassedAndDeployed,
    Aborted,
    KilledForCleanup,
    Signalled,
    Silent,
    NotAcquired,
    LostUnderAnOutsidePreview,
    LostWhileDeploying,
    SilentForTheSecondTime,
    Failed,
    FailedAfterALongWait,
    FailedInTheWordsOfALoss,
    FailedAndThenLost,
    FailedButAllowedTo,
    OutOfMemory,
    TimedOut,
    CancelledByFailFast,
    CancelledByAPerson,
    CancelledByAGroup,
    LostAfterACancel,
    SummedUpTheOthers,
}

use Story::*;

const LOSSES: [Story; 6] = [Aborted, KilledForCleanup, Signalled, Silent, NotAcquired, LostUnderAnOutsidePreview];
const HARMLESS: [Story; 5] = [Passed, PassedAndDeployed, FailedButAllowedTo, CancelledByFailFast, SummedUpTheOthers];
const FORBIDDING: [Story; 11] = [
    LostWhileDeploying,
    SilentForTheSecondTime,
    Failed,
    FailedAfterALongWait,
    FailedInTheWordsOfALoss,
    FailedAndThenLost,
    OutOfMemory,
    TimedOut,
    CancelledByAPerson,
    CancelledByAGroup,
    LostAfterACancel,
];

/// Something that happened after the run, or happens while `rerun` is at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sequel {
    PushWithARun,
    PushWithNoRun,
    NewRunOfTheCommit,
    Closed,
    RestartedAndCancelledByHand,
    SkippedRunOfTheCommit,
    RunOfAnotherWorkflow,
    RunOfAnotherFork,
}

impl Sequel {
    const ALL: [Self; 8] = [
        Self::PushWithARun,
        Self::PushWithNoRun,
        Self::NewRunOfTheCommit,
        Self::Closed,
        Self::RestartedAndCancelledByHand,
        Self::SkippedRunOfTheCommit,
        Self::RunOfAnotherWorkflow,
        Self::RunOfAnotherFork,
    ];

    fn forbids(self) -> bool {
        !matches!(self, Self::SkippedRunOfTheCommit | Self::RunOfAnotherWorkflow | Self::RunOfAnotherFork)
    }

    /// No new run is in the search index yet.
    fn happen(self, runs: &mut Runs, id: u64) {
        let now = SystemTime::now();
        let jobs = vec![RunJob::new("build", "success", &[])];
        let next = Run { created: now, ended: None, attempt: 1, is_indexed: false, jobs, ..runs.get_mut(id).clone() };
        match self {
            Self::PushWithARun => _ = runs.add(Run { commit: 0, ..next }),
            Self::PushWithNoRun => runs.push_after(id),
            Self::NewRunOfTheCommit => _ = runs.add(next),
            Self::Closed => runs.close(id),
            Self::RestartedAndCancelledByHand => {
                runs.restart(id);
                let run = runs.get_mut(id);
                (run.ended, run.jobs) = (Some(now), vec![RunJob::new("build", "cancelled", &[BY_HAND])]);
            }
            Self::SkippedRunOfTheCommit => {
                runs.add(Run { ended: Some(now), jobs: vec![RunJob::new("build", "skipped", &[])], ..next });
            }
            Self::RunOfAnotherWorkflow => _ = runs.add(Run { workflow: "docs.yml".into(), ..next }),
            Self::RunOfAnotherFork => {
                let workflow = if next.is_for_a_tag { "docs.yml".into() } else { next.workflow.clone() };
                runs.add(Run { commit: 0, is_for_a_tag: false, workflow, ..next }.from_fork("stranger/repo"));
            }
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// The job as the API shows it. The matrix was queued 3,000 s before `end`, and any loss came 1,000 s or more before it.
fn job(story: Story, leg: usize, end: SystemTime, rng: &mut Rng) -> RunJob {
    let name = &format!("test ({leg})");
    let ended = |conclusion, errors: &[&str], steps: &[_]| RunJob::new(name, conclusion, errors).with_steps(steps);
    let deployer = pick(rng, &[Deployer::Environment, Deployer::Action, Deployer::OwnApp]);
    let mark = pick(rng, &[STOPPED, SIGNALLED, LOST_COMMUNICATION]);
    let cut_short = if mark == LOST_COMMUNICATION { "in_progress" } else { "cancelled" };
    let job = match story {
        Passed => ended("success", &[], &["success"]),
        PassedAndDeployed => ended("success", &[], &["success"]).deploying(Deployer::Environment),
        Aborted => ended("failure", &[STOPPED], &["success", "cancelled", "skipped", "success"]),
        KilledForCleanup => ended("failure", &[STOPPED, EXIT_137], &["success", "failure", "success"]),
        Signalled => ended(pick(rng, &["failure", "cancelled"]), &[SIGNALLED], &["success", "cancelled", "success"]),
        Silent | SilentForTheSecondTime => RunJob::lost(name),
        NotAcquired => ended("cancelled", &[NOT_ACQUIRED], &[]),
        LostUnderAnOutsidePreview => RunJob::lost(name).deploying(Deployer::OutsideApp),
        LostWhileDeploying => ended("failure", &[mark], &["success", cut_short]).deploying(deployer),
        Failed => RunJob::failed(name),
        FailedAfterALongWait => RunJob::failed(pick(rng, &[name, "lint"])),
        FailedInTheWordsOfALoss => RunJob { test_errors: vec![mark.into()], ..RunJob::failed(name) },
        FailedAndThenLost => ended("failure", &[EXIT_1, mark], &["success", "failure", cut_short]),
        FailedButAllowedTo => RunJob::failed("experimental"),
        OutOfMemory => ended("failure", &[EXIT_137, OUT_OF_MEMORY], &["success", "failure"]),
        TimedOut => ended("cancelled", &["The job has exceeded the maximum execution time of 20m0s"], &["cancelled"]),
        CancelledByFailFast => ended("cancelled", &[FAIL_FAST], &["success", "cancelled", "success"]),
        CancelledByAPerson => ended("cancelled", &[pick(rng, &[BY_HAND, BY_FORCE])], &["cancelled"]),
        CancelledByAGroup => ended("cancelled", &[BY_A_GROUP], &["cancelled"]),
        LostAfterACancel => ended("cancelled", &[mark, pick(rng, &[BY_HAND, BY_A_GROUP])], &[cut_short]),
        SummedUpTheOthers => RunJob::failed("all green"),
    };
    let times = match story {
        SummedUpTheOthers => [100, 20, 15],
        FailedAfterALongWait => [3000, 900, 900 - pick(rng, &[5, 20, 600])],
        CancelledByFailFast => [3000, 2900, rng.u64(900..1000)],
        _ => [3000, rng.u64(2500..3000), rng.u64(1000..2400)],
    };
    job.seconds_before(end, times)
}

struct Case {
    id: u64,
    facts: String,
    is_allowed: bool,
    /// A change that forbids the run from the moment of some call on, if that call is made.
    forbidding_change: Option<Injected>,
}

fn add_case(github: &GitHub, number: usize, may_wait: &mut usize, rng: &mut Rng) -> Case {
    let mut stories = Vec::from_iter((0..rng.usize(0..4)).map(|_| pick(rng, &HARMLESS)));
    stories.extend((0..pick(rng, &[0, 1, 1, 1, 1, 1, 2, 3])).map(|_| pick(rng, &LOSSES)));
    stories.extend((rng.u8(..4) == 0).then(|| pick(rng, &FORBIDDING)));
    rng.shuffle(&mut stories);
    let age = pick(rng, &[0, 0, 0, 1, 5, 20, 40, 50, 62, 1200]) * MINUTE;
    let end = ago(age);
    let mut jobs = Vec::from_iter(stories.iter().enumerate().map(|(leg, story)| job(*story, leg, end, rng)));
    // A run ends with its last job.
    let gap = jobs.iter().filter_map(|job| end.duration_since(job.ended).ok()).min().unwrap_or_default();
    for job in &mut jobs {
        (job.queued, job.started, job.ended) = (job.queued + gap, job.started + gap, job.ended + gap);
    }

    let is_second = stories.contains(&SilentForTheSecondTime);
    let attempt = pick(rng, &[1, 1, 1, 1, 1, 2, 2, 3]).max(1 + u32::from(is_second));
    let earlier = |(job, story): (&RunJob, &Story)| match story {
        SilentForTheSecondTime => RunJob::lost(&job.name),
        _ => RunJob::new(&job.name, "cancelled", &[STOPPED]),
    };
    let earlier_attempts = vec![Vec::from_iter(jobs.iter().zip(&stories).map(earlier)); attempt as usize - 1];
    let run = Run {
        workflow: if rng.u8(..12) == 0 { "deploy.yml" } else { "ci.yml" }.into(),
        attempt,
        earlier_attempts,
        created: end - HOUR - pick(rng, &[0, 0, 0, 5, 200]) * HOUR,
        ended: Some(end),
        is_indexed: rng.bool(),
        ..Run::new(&format!("b{number}-"), jobs).of(&format!("org/r{}", rng.u8(..4)))
    };
    let (run, is_usual) = match rng.u8(..12) {
        0..4 => (run, true),
        4..7 => (run.on("pull_request"), true),
        7..9 => (run.from_fork("user/repo"), true),
        9 => (run.for_a_tag(), false),
        10 => (run.for_a_tag().on("release"), false),
        _ => (run.on(pick(rng, &["schedule", "workflow_dispatch", "merge_group"])), false),
    };
    let mut is_allowed = is_usual
        && run.workflow == "ci.yml"
        && age < HOUR
        && attempt < 3
        && stories.iter().any(|story| LOSSES.contains(story))
        && !stories.iter().any(|story| FORBIDDING.contains(story));
    let mut facts =
        format!("{} {} {}, attempt {attempt}, {age:?} ago: {stories:?}", run.workflow, run.event, run.branch);
    let (is_pull_request, branch) = (run.event == "pull_request", run.branch.clone());
    let id = github.add_run(run);

    let (sequel, mut forbidding_change) = (pick(rng, &Sequel::ALL), None);
    let mut change_at = |method, path: &str| {
        facts += &format!(", and {sequel:?} at {method} {path}");
        let change = github.inject(method, path, Fault::change(move |runs| sequel.happen(runs, id)));
        forbidding_change = sequel.forbids().then_some(change);
    };
    match rng.u8(..8) {
        0 => {
            github.edit_runs(|runs| sequel.happen(runs, id));
            is_allowed &= !sequel.forbids();
            facts += &format!(", and then {sequel:?}");
        }
        1 => change_at("GET", &format!("/runs/{id}/attempts/")),
        2 => change_at("GET", &format!("/check-runs/{id}0{attempt}000/")),
        3 if is_allowed && *may_wait > 0 => {
            *may_wait -= 1;
            let (method, path) = match is_pull_request || rng.bool() {
                true => ("POST", format!("/runs/{id}/rerun")),
                false => ("GET", format!("/git/ref/heads/{branch}")),
            };
            change_at(method, &path);
            github.inject(method, &path, Fault::status(pick(rng, &[429, 502])).header("Retry-After", 0).times(1));
        }
        _ => {}
    }
    Case { id, facts, is_allowed, forbidding_change }
}

#[test]
fn no_run_is_started_that_the_rules_forbid_and_none_that_they_allow_is_missed() {
    let seeds = std::env::var("RERUN_HISTORIES").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let (mut started, mut stopped_by_a_change) = (0, 0);
    for seed in 0..seeds {
        let (scene, mut rng, mut may_wait) = (Scene::new(), Rng::with_seed(seed), WAITS_IN_A_HISTORY);
        let cases = Vec::from_iter(
            (0..RUNS_IN_A_HISTORY).map(|number| add_case(&scene.github, number, &mut may_wait, &mut rng)),
        );
        let rerun = pass(&scene, rerun(&scene, "--workflow * !deploy* --ignore-job experimental --apply"), 0);
        let restarted = scene.github.verdict().restarted_runs();
        let mut unexplained = BTreeSet::from_iter(&restarted);
        assert_eq!(unexplained.len(), restarted.len(), "seed {seed}: a run was started twice");
        for Case { id, facts, is_allowed, forbidding_change } in &cases {
            let has_changed = forbidding_change.as_ref().is_some_and(|change| change.hits() > 0);
            let log = rerun.log();
            let said = log.lines().find(|line| line.contains(&format!("\t{id}\t")));
            assert_eq!(unexplained.remove(id), *is_allowed && !has_changed, "seed {seed}, run {id}: {facts}\n{said:?}");
            stopped_by_a_change += usize::from(*is_allowed && has_changed);
        }
        assert_eq!(unexplained, BTreeSet::new(), "seed {seed}");
        started += restarted.len();
    }
    println!("{started} runs started, and {stopped_by_a_change} left for a change, in {seeds} histories");
    assert!(started as u64 > 20 * seeds && stopped_by_a_change as u64 > 2 * seeds, "the histories test too little");
}

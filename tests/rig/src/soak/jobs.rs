//! Builds and queues the jobs of a plan, written as a careless workflow author would write them.

use std::fs;

use super::container::RUNNERS;
use super::plan::{Habit, Mishap, Plan, Script, Work};
use super::secrets;
use crate::hazards::{FORTY_SMALL_PROCESSES, ONE_BIG_PROCESS};
use crate::{GitHub, Isolation, Job, Latch, Pod, RunnerHome, Step};

pub const EARLIER: &str = "earlier";
pub const FIRST: &str = "first";
pub const SECOND: &str = "second";
pub const WORK_STEP: &str = "work";
pub const CLEANUP_STEP: &str = "always";
pub const DOCKER_SOCKET: &str = "docker.sock";
/// A file in the pod's directory with the daemon's pid, as its own container sees it.
pub const DOCKER_PID: &str = "docker.pid";
/// The number of short steps in [`Work::ManySteps`], which outlast its stop.
const SHORT_STEPS: usize = 300;
/// A file that the first job creates in the pod's directory when its work is done.
pub const WORK_DONE: &str = "work-done";
/// A file that the first job creates in the pod's directory as its last step ends.
pub const STEPS_DONE: &str = "steps-done";
/// A file in the pod's directory with the secrets for the job to print.
const PRINTOUT: &str = "printout";
/// The name of the runner that the first job starts, and of that runner's job. The supervisor must ignore both.
const NESTED: &str = "nested";
/// A secret of several lines. The runner masks each line, and so every brace in the job message that it logs.
const PRETTY_JSON: &str = "{\n  \"key\": [\n    \"value\"\n  ]\n}";

pub struct Jobs<'a> {
    pub plan: &'a Plan,
    pub github: &'a GitHub,
    pub pod: &'a Pod,
    pub home: &'a RunnerHome,
    /// The latch at which the first job's work waits.
    pub work: Latch,
    /// The latch at which every other waiting step waits.
    pub others: Latch,
}

impl Jobs<'_> {
    /// Writes the files that the jobs need. Call it before the containers start, since starting one gives new files to
    /// the containers' user.
    pub fn prepare(&self) {
        let printout = secrets::printout(self.plan.job_does(Habit::MultiLineSecret));
        fs::write(self.pod.path(PRINTOUT), printout).expect("the pod's directory is ours");
        if self.plan.mishap().is_some() {
            self.home.write("../bin/docker", &format!("#!/bin/sh\n{} ${{1#ps}} || exit\n", self.ping()));
        }
        if self.nests_a_runner() {
            RunnerHome::at(self.pod.path(NESTED));
        }
    }

    pub fn let_them_end(&self) {
        self.work.open();
        self.others.open();
    }

    pub fn queue_earlier(&self) {
        self.github.queue(Job::new(EARLIER).on_runner(RUNNERS[0]).run(self.deletions()));
    }

    pub fn queue_first(&self) {
        let plan = self.plan;
        // Without these directories the runner itself fails every further step.
        let litter = format!("{}\nmkdir -p {}/{{pages,blocks}}", self.deletions(), self.home.join("_diag").display());
        let mut job = Job::new(FIRST).on_runner(RUNNERS[0]).secret(secrets::TOKEN).step(Step::new("litter", litter));
        if plan.job_does(Habit::MultiLineSecret) {
            job = job.secret(PRETTY_JSON).secret(secrets::KEY);
        }
        if plan.job_does(Habit::StepsSideBySide) {
            job = job.step(Step::new("server", self.others.command()).background());
        }
        if plan.mishap() == Some(Mishap::FailsLongAfterAKill) {
            job = job.run(format!("{ONE_BIG_PROCESS} || true"));
        }
        let is_last = matches!(plan.work, Work::EndsJustInTime(_)) || plan.job_does(Habit::HasNoLaterStep);
        let script = self.work_script() + &if is_last { self.mark(STEPS_DONE) } else { String::new() };
        let work = if plan.job_does(Habit::UsesACompositeAction) {
            let action = "runs: {using: composite, steps: [{shell: bash, run: source action/work.sh}]}";
            job = job.run(format!(
                "mkdir action; echo '{action}' >action/action.yml; cat >action/work.sh <<'END'\n{script}END"
            ));
            Step::uses(WORK_STEP, "./action")
        } else {
            Step::new(WORK_STEP, script)
        };
        job = job.step(if plan.job_does(Habit::ContinuesOnError) { work.continue_on_error() } else { work });
        // After an interrupted step that counted as passed, a further step would fail the job, and so hide a false
        // green. So only a job that must succeed pings docker.
        if matches!(plan.work, Work::Short | Work::UsesItsTime(_)) {
            job = job.step(Step::new("docker", self.ping()));
        }
        if plan.work == Work::ManySteps {
            job = (0..SHORT_STEPS).fold(job, |job, _| job.run("sleep 0.01")).run(self.others.command());
        }
        if !is_last {
            job = job.step(Step::new(CLEANUP_STEP, self.mark(STEPS_DONE)).when("always()"));
        }
        self.github.queue(job);
    }

    pub fn queue_second(&self) {
        let runner = RUNNERS[usize::from(self.plan.script() == Some(Script::TwoRunners))];
        self.github.queue(Job::new(SECOND).on_runner(runner).run(self.others.command()));
    }

    fn ping(&self) -> String {
        format!("rig docker-ping {}", self.pod.path(DOCKER_SOCKET).display())
    }

    fn mark(&self, file: &str) -> String {
        format!(": >{}\n", self.pod.path(file).display())
    }

    /// Returns a script that runs `kill -TERM -1`. The signal reaches every process of the PID namespace, so both the
    /// rig and the script check that the namespace is the container's own.
    fn signal_everything(&self) -> String {
        assert_eq!(self.pod.isolation(), Isolation::Pid1, "only a container with its own pids may signal them all");
        let ours = fs::read_link("/proc/self/ns/pid").expect("/proc is mounted");
        let check = format!("its=$(readlink /proc/self/ns/pid)\n[ \"$its\" != '{}' ] || exit 1", ours.display());
        format!("{check}\nkill -TERM -1\nexec {}\n", self.others.command())
    }

    fn nests_a_runner(&self) -> bool {
        self.plan.job_does(Habit::NestsRunner) || self.plan.job_does(Habit::WaitsInNestedRunner)
    }

    fn deletions(&self) -> String {
        let (logs, state) = (self.home.join("_diag"), self.pod.path("state"));
        let (logs, state) = (logs.display(), state.display());
        let lines = self.plan.habits.iter().filter_map(|habit| match habit {
            Habit::DeletesLogs => Some(format!("rm -rf {logs}/*")),
            Habit::DeletesLogDir => Some(format!("rm -rf {logs}")),
            Habit::TruncatesLogs => Some(format!("find {logs} -type f -exec truncate -s0 {{}} +")),
            Habit::DeletesStateDir => Some(format!("rm -rf {state}")),
            Habit::DeletesRegistration => {
                Some(format!("(cd {}; rm .runner* .credentials*)", self.home.path().display()))
            }
            _ => None,
        });
        lines.map(|line| format!("{line} || true\n")).chain(["true".into()]).collect()
    }

    /// Returns the part of the step that waits for the rig, and meets the mishap.
    fn meet(&self, mishap: Mishap, wait: &str) -> String {
        let fill = "cat /dev/zero >fill";
        let rest = match mishap {
            Mishap::RegistrationIsDeleted => return format!("exec {wait}"),
            Mishap::OneProcessOutgrows => ONE_BIG_PROCESS.into(),
            Mishap::ManyProcessesOutgrow => FORTY_SMALL_PROCESSES.into(),
            Mishap::WorkerIsKilledForMemory => {
                format!("echo 1000 >/proc/$PPID/oom_score_adj; echo 0 >/proc/$$/oom_score_adj\n{ONE_BIG_PROCESS}")
            }
            Mishap::WorkerCrashes => "kill -KILL $PPID; exit 1".into(),
            Mishap::DockerDiesBeforeItsUse => "docker ps".into(),
            Mishap::DockerDiesUnderABuild => "docker /build".into(),
            Mishap::OwnDiskFills => fill.into(),
            Mishap::FailsByItself | Mishap::FailsLongAfterAKill | Mishap::FailsWithoutDocker => "false".into(),
            Mishap::Exits137 => "exit 137".into(),
            Mishap::PassesAfterAKill => format!("{ONE_BIG_PROCESS} || true"),
            Mishap::PassesWithoutDocker => "true".into(),
            Mishap::StopsDockerAndFails => {
                format!("kill $(<{})\nwhile docker ps; do sleep 0.05; done\nfalse", self.pod.path(DOCKER_PID).display())
            }
            Mishap::FailsAfterFreeingItsDisk => format!("{fill} 2>/dev/null || rm fill\nfalse"),
        };
        format!("{wait}\n{rest}")
    }

    fn work_script(&self) -> String {
        let does = |habit| self.plan.job_does(habit);
        let mut wait = self.work.command();
        let mut before = vec![String::from(match self.plan.work {
            Work::IgnoresSignals => "trap '' INT TERM",
            Work::Exits0OnSigint => "trap 'exit 0' INT",
            _ => "",
        })];
        let obstacles = [
            (Habit::PrintsTenErrors, "seq -f '::error::number %g' 10"),
            (Habit::StopsCommands, "echo ::stop-commands::never-resumed"),
            (Habit::RedirectsItsOutput, "exec >\"$HOME/step.log\" 2>&1"),
        ];
        before.extend(obstacles.into_iter().filter(|(habit, _)| does(*habit)).map(|(_, line)| line.into()));
        if let Some(mishap) = self.plan.mishap() {
            return format!("{}\n{}\n{}", before.join("\n"), self.meet(mishap, &wait), self.mark(WORK_DONE));
        }
        if self.nests_a_runner() {
            let (home, config) = (self.pod.path(NESTED), self.github.jit_config(NESTED));
            let run = format!("env -C {} ACTIONS_RUNNER_INPUT_JITCONFIG={config} ./run.sh", home.display());
            let its_step = if does(Habit::WaitsInNestedRunner) {
                std::mem::replace(&mut wait, run)
            } else {
                before.push(run);
                "true".into()
            };
            self.github.queue(Job::new(NESTED).on_runner(NESTED).run(its_step));
        }
        let disks = [(Habit::FillsWorkDisk, "_work/fill"), (Habit::FillsLogDisk, "_diag/fill")];
        let fills = disks.iter().filter(|(habit, _)| does(*habit)).map(|(_, file)| self.home.join(file));
        let fills = Vec::from_iter(fills.map(|file| file.display().to_string()));
        before.extend(fills.iter().map(|file| format!("cat /dev/zero >{file} 2>/dev/null || true")));
        if does(Habit::LeavesOrphans) {
            before.push("for n in {1..100}; do (true &); done; rig crowd 20".into());
        }
        if does(Habit::BurnsCpu) {
            before.push("for n in 1 2 3 4; do timeout -s KILL 1 sh -c 'while :; do :; done' >&- 2>&- & done".into());
        }
        if does(Habit::ForksHundreds) {
            wait = format!("rig crowd 300 {wait}");
        } else if does(Habit::ForksToTheLimit) {
            wait = format!("rig crowd --until-refused 1000 {wait}");
        }
        if does(Habit::PrintsSecrets) {
            before.push("exec 2>&1; set -o pipefail".into());
            let writer = if does(Habit::FlushesAtTheEnd) { "(trap '' INT; exec sed '')" } else { "sed ''" };
            wait = format!("{{ cat {}; {wait}; }} | {writer}", self.pod.path(PRINTOUT).display());
        }
        let forgive = if self.plan.work == Work::Exits0OnSigint { " || true" } else { "" };
        let end =
            if self.plan.work == Work::SignalsEverything { self.signal_everything() } else { self.mark(WORK_DONE) };
        format!("{}\n{wait}{forgive}\nrm -f {}\n{end}", before.join("\n"), fills.join(" "))
    }
}

//! For a plan whose stop comes in mid-job, draws an end for the job that tests its deadline, and a stop to suit that
//! end.

use std::time::Duration;

use super::allowance::{AMPLE_GRACE, DOCKERS_GRACE, period_that_allows};
use super::dice::Dice;
use super::plan::Belief::*;
use super::plan::Habit::*;
use super::plan::{Entry, Extra, FalseAlarm, GitHubFault, Hook, Notice, Plan, Script, Stop, Work};

/// The time that a job's last two steps need on a busy machine, not counting their calls to GitHub.
const MARGIN: Duration = Duration::from_millis(1500);
/// The number of calls to GitHub that the margin allows for besides.
const CALLS_IN_THE_MARGIN: u32 = 6;

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

impl Plan {
    pub(super) fn draw_the_jobs_end(&mut self, dice: &Dice) {
        // A job signals every process only if there is no script, since a script may react to the signal in any way.
        let has_no_script = matches!(self.entry, Entry::Managed(_) | Entry::Wrapped(Script::OnlyRunSh, None));
        match dice.pick("the job's end", &Vec::from_iter(0..20)) {
            0..6 => self.use_its_time(dice),
            6..9 => self.end_just_in_time(dice),
            9 => self.outlast_a_false_alarm(dice),
            10 if has_no_script => self.signal_everything(dice),
            _ => return,
        }
        // A nested runner takes seconds to exit, which would delay the job's end.
        self.habits.retain(|habit| *habit != WaitsInNestedRunner);
    }

    fn use_its_time(&mut self, dice: &Dice) {
        let length = dice.up_to("length", secs(3)) + if dice.one_in(3, "long") { secs(6) } else { secs(1) };
        let needed = length + MARGIN + CALLS_IN_THE_MARGIN * self.distance;
        let allowance = secs(needed.as_secs_f64().ceil() as u64);
        let (ample, rounded) = (Stop::ample(dice), period_that_allows(allowance + secs(1)));
        let notice = dice.pick("source", &[Notice::File, Notice::Aws, Notice::Azure, Notice::Relayed]);
        let time = match ample.belief {
            WrongCopy | NoCopy => allowance,
            AsksApi => rounded,
            _ => period_that_allows(allowance),
        };
        // The job's report and the runner's removal must fit before a SIGKILL that the supervisor does not expect.
        let unexpected = allowance + secs(5) + CALLS_IN_THE_MARGIN * self.distance;
        let misled = [
            (ShortCopy(period_that_allows(allowance)), AMPLE_GRACE),
            (NoCopy, AMPLE_GRACE),
            (WrongCopy, secs(unexpected.as_secs())),
        ];
        let (belief, real) = dice.pick("how it is misled", &misled);
        let stops = [
            ample,
            Stop { timeout: Some(allowance), ..ample },
            Stop { time, ..ample },
            Stop { time, ..ample },
            Stop::by_notice(notice, rounded),
            Stop::with_no_hook(belief, real),
            Stop::with_no_hook(DockerStop, DOCKERS_GRACE),
        ];
        self.stop = dice.pick("what limits it", &stops);
        self.keep_the_cleanup_out_of_the_jobs_time();
        // Docker's grace period is fixed, so under `docker stop` the job is shortened to fit.
        let too_much = needed.saturating_sub(self.time_for_the_job());
        self.work = Work::UsesItsTime(length.saturating_sub(too_much));
    }

    fn end_just_in_time(&mut self, dice: &Dice) {
        let (ample, allowance) = (Stop::ample(dice), dice.seconds("allowance", 1..=2));
        self.stop = match ample.belief {
            WrongCopy | NoCopy => Stop { time: allowance, ..ample },
            TrueCopy => Stop { time: period_that_allows(allowance + secs(1)), ..ample },
            _ => Stop { timeout: Some(allowance), ..ample },
        };
        self.keep_the_cleanup_out_of_the_jobs_time();
        self.work = Work::EndsJustInTime(Duration::from_millis(200) + dice.up_to("lead", Duration::from_millis(400)));
        // Each of these choices would leave the runner more to do after the last step than one report.
        self.habits.retain(|habit| ![StepsSideBySide, ForksHundreds, PrintsSecrets].contains(habit));
        self.fault.take_if(|fault| *fault == GitHubFault::ReportRefusedOnce);
    }

    fn outlast_a_false_alarm(&mut self, dice: &Dice) {
        let (stop, false_alarm, length) = if dice.one_in(2, "withdrawn") {
            let notice = dice.pick("source", &[Notice::File, Notice::Azure]);
            // Until it is withdrawn, the notice leaves the job 5 to 6 s.
            (Stop::by_notice(notice, secs(10)), FalseAlarm::NoticeWithdrawn, secs(7))
        } else {
            (Stop { hook: Some(Hook::KubeletHook), ..Stop::ample(dice) }, FalseAlarm::HookRunsTwice, secs(4))
        };
        (self.stop, self.work) = (Stop { false_alarm: Some(false_alarm), ..stop }, Work::UsesItsTime(length));
        self.extras.retain(|extra| ![Extra::Cleanup, Extra::SecondJob].contains(extra));
        // The rig waits for this job's report, so anything that could prevent the report is removed.
        self.habits.retain(|habit| ![FillsLogDisk, ForksToTheLimit].contains(habit));
        self.fault.take_if(|fault| *fault == GitHubFault::ReportsRefused);
    }

    fn signal_everything(&mut self, dice: &Dice) {
        (self.stop, self.work) = (Stop::ample(dice), Work::SignalsEverything);
        self.extras.retain(|extra| *extra != Extra::SecondJob);
        // The rig waits for this job's report, so anything that could prevent the report is removed.
        self.habits.retain(|habit| ![FillsLogDisk, ForksToTheLimit].contains(habit));
        self.fault.take_if(|fault| *fault == GitHubFault::ReportsRefused);
    }

    fn keep_the_cleanup_out_of_the_jobs_time(&mut self) {
        let costs_nothing = !self.stop.is_tight() || self.stop.ends_in_the_last_call();
        self.extras.retain(|extra| *extra != Extra::Cleanup || costs_nothing);
    }
}

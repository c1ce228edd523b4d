//! The parts of a rehearsal that only a spot reclaim has: the cloud, the relay, and the second attempt.

use std::time::{Duration, Instant};

use super::JOB;
use crate::cloud::Cloud;
use crate::{Container, GitHub, Latch, Outcome, Pod, Spec};

const SAVED: &str = "saved the work so far";

pub struct Reclaim<'a> {
    github: &'a GitHub,
    cloud: Cloud,
    /// The pod that holds the relay, on the same machine as the runner's pod.
    node: Pod,
    /// The time from the notice to the machine's end. Zero means that there is no notice.
    warning: Duration,
}

/// Returns a step that waits at the latch, and meanwhile polls for the stop file, as `docs/jobs.md` describes.
pub fn saving_its_work(work: &Latch) -> String {
    format!(
        "{} &\nwhile kill -0 $! 2>/dev/null && [ ! -e \"$RUNNER_TEMP/runner-stop.json\" ]; do sleep 0.1; done\n\
         [ ! -e \"$RUNNER_TEMP/runner-stop.json\" ] || echo {SAVED}\nwait $!",
        work.command()
    )
}

impl<'a> Reclaim<'a> {
    pub fn prepare(github: &'a GitHub, warning: Duration) -> Self {
        Self { github, cloud: Cloud::start(), node: Pod::new(github), warning }
    }

    pub fn start_relay(&self) -> Container {
        let spec = Spec::new("relay", ["runner-supervisor", "relay", "--listen", "127.0.0.1:0"]);
        self.node.start(spec.env("RUNNER_STOP_NOTICE", "aws").env("RUNNER_STOP_NOTICE_ENDPOINT", &self.cloud.url))
    }

    /// Announces the reclaim, and returns the time at which the machine ends.
    pub fn announce(&self) -> Instant {
        if self.warning.is_zero() {
            return Instant::now();
        }
        let warning = humantime::format_duration(self.warning);
        self.github.timeline().note("cloud", format!("the machine will be reclaimed in {warning}"));
        self.cloud.reclaim_in(self.warning)
    }

    /// Runs `rerun` and a second runner, unless the job has succeeded. Call it once the first pod is gone. Returns the
    /// promise that was broken, if any.
    pub fn run_again(&self, elsewhere: &Pod, start_runner: impl FnOnce() -> [Container; 2]) -> Option<String> {
        let (github, first) = (self.github, self.github.verdict().job(JOB).clone());
        if first.printed(SAVED) {
            github.timeline().note("github", format!("the job's log says: {SAVED}"));
        }
        match first.outcome {
            Outcome::Succeeded => return None,
            Outcome::Stranded => {
                github.timeline().note("github", "ten minutes pass with no word from the runner");
                github.end_job(JOB);
            }
            Outcome::Queued | Outcome::Failed | Outcome::Cancelled => {}
        }
        let spec = Spec::new("rerun", ["runner-supervisor", "rerun", "--workflow", "ci.yml", "--apply"]);
        let spec = spec.env("GITHUB_URL", GitHub::REPO_URL).env("GITHUB_PAT", GitHub::PAT);
        let rerun = elsewhere.start(spec);
        rerun.wait();
        github.timeline().note("rerun", String::from_utf8_lossy(&rerun.stdout()).trim_end().replace('\t', "  "));
        if github.verdict().restarted_runs().is_empty() {
            return Some("the lost run was not started again".into());
        }
        let containers = start_runner();
        github.wait_for("the second attempt", |verdict| verdict.attempts(JOB).iter().all(|each| each.is_reported()));
        elsewhere.evict();
        containers.iter().for_each(|container| _ = container.wait());
        (github.verdict().attempts(JOB).last() != Some(&Outcome::Succeeded)).then(|| "the second attempt failed".into())
    }
}

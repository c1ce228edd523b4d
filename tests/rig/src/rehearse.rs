//! `cargo rehearse`: one eviction in mid-job, told as it happens.

use std::io;
use std::time::{Duration, Instant};

use crate::{Exit, GitHub, Job, Outcome, Pod, RunnerHome, Signal, Spec, Verdict, real_runner};

const JOB: &str = "build";
/// What the grace period leaves, after the timeout, for reporting and deregistering.
const RESERVE: Duration = Duration::from_secs(15);
/// What it leaves even of a short warning.
const LEAST_RESERVE: Duration = Duration::from_secs(3);
/// A job that would end this close to the timeout may go either way.
const MARGIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// How long the job goes on after the eviction
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    job_length: Duration,
    /// RUNNER_GRACEFUL_STOP_TIMEOUT. The pod's grace period is 15 s longer
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    /// What the eviction really grants, as by `kubectl delete --grace-period` or an autoscaler's limit
    #[arg(long, value_name = "DURATION", conflicts_with = "spot", value_parser = parse_duration)]
    grace_period: Option<Duration>,
    /// Leave out the preStop hooks
    #[arg(long)]
    without_hook: bool,
    /// A spot reclaim instead: no SIGTERM, only a notice that the machine goes in this long
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "2m", value_parser = parse_duration)]
    spot: Option<Duration>,
    /// Run the runner's own run.sh instead, as the official image does
    #[arg(long)]
    without_supervisor: bool,
}

impl Options {
    /// How long the job may go on.
    fn allowance(&self) -> Duration {
        match self.spot {
            Some(warning) => warning.saturating_sub((warning / 2).clamp(LEAST_RESERVE, RESERVE)),
            None => self.timeout.min(self.real_grace_period()),
        }
    }

    fn real_grace_period(&self) -> Duration {
        self.grace_period.unwrap_or(self.timeout + RESERVE)
    }
}

fn parse_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    let bare_seconds = text.parse().map(Duration::from_secs);
    bare_seconds.or_else(|_| humantime::parse_duration(text))
}

/// Fails if the promise was broken.
pub fn run(options: &Options) -> io::Result<()> {
    let github = GitHub::start();
    let pod = Pod::new(&github).with_grace(options.real_grace_period());
    let home = RunnerHome::new(&pod);
    println!(
        "{} {} {} the supervisor. Its job needs {} more, and may have {}.\n",
        if options.spot.is_some() { "Reclaiming the machine of" } else { "Evicting" },
        if real_runner() { "the real runner" } else { "a stand-in runner" },
        if options.without_supervisor { "without" } else { "under" },
        humantime::format_duration(options.job_length),
        humantime::format_duration(options.allowance()),
    );
    github.timeline().follow(|source| source != "http" && !source.ends_with(".out"));

    let socket = pod.path("docker.sock").display().to_string();
    let (runner, docker) = specs(options, &github, &socket);
    let (state_dir, notice) = (pod.path("state"), pod.path("notice"));
    let docker = pod.start(docker.env("RUNNER_STATE_DIR", &state_dir));
    docker.wait_for_log("dockerd: listening");
    let runner = pod.start(
        runner
            .cwd(home.path())
            .env("RUNNER_HOME", home.path())
            .env("RUNNER_STATE_DIR", &state_dir)
            .env("GITHUB_URL", GitHub::URL)
            .env("RUNNER_REPO", GitHub::REPO)
            .env("RUNNER_NAME", "rehearsal")
            .env("RUNNER_EPHEMERAL", "false")
            .env("RUNNER_STOP_NOTICE", options.spot.map_or("off".into(), |_| format!("file:{}", notice.display())))
            .env("RUNNER_GRACEFUL_STOP_TIMEOUT", format!("{}", options.timeout.as_secs())),
    );
    runner.wait_for_log("Listening for Jobs");

    let work = github.latch("work");
    let needs_docker = format!("rig docker-ping {socket}");
    github.queue(Job::new(JOB).run(work.command()).run(needs_docker));
    work.wait_until_held();
    let end = match options.spot {
        None => pod.evict() + options.real_grace_period(),
        Some(warning) => {
            let text = humantime::format_duration(warning).to_string();
            github.timeline().note("cloud", format!("the machine will be reclaimed in {text}"));
            std::fs::write(&notice, text)?;
            Instant::now() + warning
        }
    };
    runner.exits_by(Instant::now() + options.job_length);
    work.open();
    // A long rehearsal outlasts the bound on an ordinary wait.
    if !runner.exits_by(end) && options.spot.is_some() {
        github.timeline().note("cloud", "the machine is gone");
        [&runner, &docker].iter().for_each(|container| container.signal(Signal::SIGKILL));
    }
    let exits = [("runner", runner.wait()), ("docker", docker.wait())];

    let verdict = github.verdict();
    println!("\n{verdict}");
    let breaches = breaches(options, &verdict, &exits);
    if !breaches.is_empty() {
        return Err(io::Error::other(format!("the promise was broken: {}", breaches.join("; "))));
    }
    println!("The promise was kept.");
    Ok(())
}

/// The runner's and docker's.
fn specs(options: &Options, github: &GitHub, socket: &str) -> (Spec, Spec) {
    let dockerd = ["rig", "dockerd", socket];
    if options.without_supervisor {
        let script = r#"./config.sh --unattended --url "$GITHUB_URL$RUNNER_REPO" \
            --token "$RUNNER_TOKEN" --name "$RUNNER_NAME" && exec ./run.sh"#;
        let runner = Spec::shell("runner", script).env("RUNNER_MANUALLY_TRAP_SIG", "1");
        return (runner.env("RUNNER_TOKEN", github.registration_token()), Spec::new("docker", dockerd));
    }
    let sidecar = ["runner-supervisor", "sidecar", "--"].into_iter().chain(dockerd);
    let runner = Spec::new("runner", ["runner-supervisor"]).env("GITHUB_PAT", GitHub::PAT);
    let docker = Spec::new("docker", sidecar);
    if options.without_hook {
        return (runner, docker);
    }
    (
        runner.pre_stop(["runner-supervisor", "prestop", "--kubelet"]),
        docker.pre_stop(["runner-supervisor", "sidecar-prestop"]),
    )
}

fn breaches(options: &Options, verdict: &Verdict, exits: &[(&str, Exit); 2]) -> Vec<String> {
    let mut breaches = Vec::new();
    let job = verdict.job(JOB);
    if !job.outcome.is_reported() {
        breaches.push("GitHub never heard how the job ended".into());
    } else if job.outcome != Outcome::Succeeded && options.job_length + MARGIN <= options.allowance() {
        breaches.push("the job had time, and did not succeed".into());
    }
    if !verdict.left_registered().is_empty() {
        breaches.push("the runner is still registered".into());
    }
    let [_, (_, docker)] = exits;
    if job.reported_at.is_some_and(|at| docker.exited_at < at) {
        breaches.push("docker stopped before the job ended".into());
    }
    for (name, exit) in exits {
        if exit.killed_by_kubelet {
            breaches.push(format!("{name} had to be killed"));
        } else if exit.code != 0 {
            breaches.push(format!("{name} exited {}", exit.code));
        }
    }
    breaches
}

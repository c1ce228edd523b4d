//! `cargo rehearse`: plays one eviction or spot reclaim in mid-job, and prints the events as they happen.

mod spot;

use std::io;
use std::time::{Duration, Instant};

use spot::Reclaim;

use crate::{Container, Exit, GitHub, Job, Outcome, Pod, RunnerHome, Signal, Spec, Verdict, real_runner};

const JOB: &str = "build";
/// The part of the grace period that follows the timeout, and is kept for reporting and deregistering.
const RESERVE: Duration = Duration::from_secs(15);
/// The least reserve, which is kept even when a spot warning is short.
const LEAST_RESERVE: Duration = Duration::from_secs(3);
/// A job that would end this close to the timeout may go either way.
const MARGIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// How long the job goes on after the stop: 5s after an eviction, and 10m after a spot notice
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    job_length: Option<Duration>,
    /// RUNNER_GRACEFUL_STOP_TIMEOUT. The pod's grace period is 15 s longer
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    /// The grace period that the eviction really grants, as with `kubectl delete --grace-period` or an autoscaler's
    /// limit
    #[arg(long, value_name = "DURATION", conflicts_with = "spot", value_parser = parse_duration)]
    grace_period: Option<Duration>,
    /// Leave out the preStop hooks
    #[arg(long)]
    without_hook: bool,
    /// Play a spot reclaim instead: a relay passes on a notice that the machine ends in this long, and a job that is
    /// lost runs again. 0 is SIGKILL with no warning
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "32s", value_parser = parse_duration)]
    spot: Option<Duration>,
    /// Run the runner's own run.sh instead, as the official image does
    #[arg(long)]
    without_supervisor: bool,
}

impl Options {
    fn job_length(&self) -> Duration {
        self.job_length.unwrap_or(Duration::from_secs(if self.spot.is_some() { 600 } else { 5 }))
    }

    /// Returns how long the job may go on after the stop.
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

/// Plays the rehearsal, and fails if any of the supervisor's promises was broken.
pub fn run(options: &Options) -> io::Result<()> {
    let github = GitHub::start();
    let pod = Pod::new(&github).with_grace(options.real_grace_period());
    let home = RunnerHome::new(&pod);
    println!(
        "{} {} {} the supervisor. Its job needs {} more, and may have {}.\n",
        if options.spot.is_some() { "Reclaiming the machine of" } else { "Evicting" },
        if real_runner() { "the real runner" } else { "a stand-in runner" },
        if options.without_supervisor { "without" } else { "under" },
        humantime::format_duration(options.job_length()),
        humantime::format_duration(options.allowance()),
    );
    github.timeline().follow(|source| source != "http" && !source.ends_with(".out"));

    let reclaim = options.spot.map(|warning| Reclaim::prepare(&github, warning));
    let relay = reclaim.as_ref().filter(|_| !options.without_supervisor).map(Reclaim::start_relay);
    let relay_url = relay.as_ref().map(|relay| format!("http://{}", relay.word_after(" at ")));
    let [runner, docker] = start_pod(options, &github, &pod, &home, ("first", relay_url.as_deref()));

    let work = github.latch("work");
    let first_step = if options.spot.is_some() { spot::saving_its_work(&work) } else { work.command() };
    // The socket comes from a variable because each pod, including that of a second attempt, has its own docker.
    github.queue(Job::new(JOB).run(first_step).run("rig docker-ping \"$DOCKER_SOCKET\""));
    work.wait_until_held();
    let end = reclaim.as_ref().map_or_else(|| pod.evict() + options.real_grace_period(), Reclaim::announce);
    let job_end = Instant::now() + options.job_length();
    if !runner.exits_by(job_end.min(end)) && job_end <= end {
        work.open();
    }
    // A long rehearsal can outlast the time limit of `Container::wait`, so this waits with a deadline of its own.
    if !runner.exits_by(end) && reclaim.is_some() {
        github.timeline().note("cloud", "the machine is gone");
        [&runner, &docker].iter().for_each(|container| container.signal(Signal::SIGKILL));
    }
    let exits = [("runner", runner.wait()), ("docker", docker.wait())];
    let mut breaches = breaches(options, &github.verdict(), &exits);

    if let Some((reclaim, relay)) = reclaim.zip(relay) {
        relay.signal(Signal::SIGTERM);
        relay.wait();
        work.open();
        let second_pod = Pod::new(&github);
        let start = || start_pod(options, &github, &second_pod, &RunnerHome::new(&second_pod), ("second", None));
        breaches.extend(reclaim.run_again(&second_pod, start));
    }
    println!("\n{}", github.verdict());
    if !breaches.is_empty() {
        return Err(io::Error::other(format!("the promise was broken: {}", breaches.join("; "))));
    }
    println!("The promise was kept.");
    Ok(())
}

/// Starts the runner's container and docker's, and returns them in that order once the runner listens.
fn start_pod(
    options: &Options,
    github: &GitHub,
    pod: &Pod,
    home: &RunnerHome,
    (name, relay): (&str, Option<&str>),
) -> [Container; 2] {
    let (socket, state_dir) = (pod.path("docker.sock").display().to_string(), pod.path("state"));
    let (runner, docker) = specs(options, github, &socket);
    let docker = pod.start(docker.env("RUNNER_STATE_DIR", &state_dir));
    docker.wait_for_log("dockerd: listening");
    let runner = pod.start(
        runner
            .cwd(home.path())
            .env("DOCKER_SOCKET", &socket)
            .env("RUNNER_HOME", home.path())
            .env("RUNNER_STATE_DIR", &state_dir)
            .env("GITHUB_URL", GitHub::URL)
            .env("RUNNER_REPO", GitHub::REPO)
            .env("RUNNER_NAME", name)
            .env("RUNNER_EPHEMERAL", "false")
            .env("RUNNER_STOP_NOTICE", relay.unwrap_or("off"))
            .env("RUNNER_GRACEFUL_STOP_TIMEOUT", format!("{}", options.timeout.as_secs())),
    );
    runner.wait_for_log("Listening for Jobs");
    [runner, docker]
}

/// Returns the specs of the runner's container and of docker's, in that order.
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

/// Describes each promise that the rehearsal broke.
fn breaches(options: &Options, verdict: &Verdict, exits: &[(&str, Exit); 2]) -> Vec<String> {
    let mut breaches = Vec::new();
    // With no warning, all that is promised is a second attempt.
    if options.spot == Some(Duration::ZERO) && !options.without_supervisor {
        return breaches;
    }
    let job = verdict.job(JOB);
    if !job.outcome.is_reported() {
        breaches.push("GitHub never heard how the job ended".into());
    } else if job.outcome != Outcome::Succeeded && options.job_length() + MARGIN <= options.allowance() {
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

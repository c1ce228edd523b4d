//! The command line's commands and options. Their doc comments are the `--help` text.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::error::{ContextKind, ContextValue};
use clap::{ArgGroup, Args, Parser, Subcommand};

use super::settings::variables;
use crate::clients::http::server::parse_address;
use crate::fleet::{LONGEST_AGE, Pattern};
use crate::os::{self, duration, secret};
use crate::supervisor::OwnHook;

const HELP: &str = "\
{about}

Usage: runner-supervisor [COMMAND] [--help] | --version
       runner-supervisor -- CMD...    the same drain, round your own entrypoint

{subcommands}

Settings are environment variables: `runner-supervisor settings` lists them.
";

/// PID 1 for a GitHub Actions runner: a stop lets the job finish first.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, help_template = HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// With no runner below it, the supervisor is a plain init.
    #[arg(value_name = "CMD", last = true)]
    pub wrapped: Vec<OsString>,
}

impl Cli {
    /// Parses the command line, and exits as clap does on an error or `--help`. clap's errors quote the argument at
    /// fault, so an argument that may be a secret is hidden first.
    pub fn read() -> Self {
        Self::try_parse().unwrap_or_else(|mut error| {
            for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand] {
                let Some(ContextValue::String(given)) = error.get(kind) else { continue };
                let is_option =
                    kind == ContextKind::InvalidArg && given.starts_with("--") && secret::redact(given) == *given;
                if !is_option && secret::quote(given) == secret::HIDDEN {
                    error.insert(kind, ContextValue::String(secret::HIDDEN.into()));
                    // clap's tip would repeat the argument.
                    error.remove(ContextKind::Suggested);
                }
            }
            error.exit()
        })
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Register and run the runner (the default)
    Run,
    /// The runner container's preStop hook: stop, and wait
    #[command(group = ArgGroup::new("tail").args(["exec", "sleep", "get"]).requires("kubelet"))]
    Prestop {
        /// This is the kubelet's own hook: the job may use the whole grace period, and is reported when that ends
        #[arg(long, conflicts_with = "no_wait")]
        kubelet: bool,
        /// The machine goes away in this long; the job gets all of it but the reserve
        #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
        within: Option<Duration>,
        /// Return once the request is accepted
        #[arg(long)]
        no_wait: bool,
        #[command(flatten)]
        own_hook: OwnHookOptions,
    },
    /// Run CMD in a sidecar, and stop it only after the runner
    Sidecar {
        /// Outlive the runner and stop only after SIGTERM: for native sidecars, restartPolicy Always and compose
        #[arg(long)]
        stay: bool,
        #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// A sidecar's preStop hook: wait for the runner to finish
    SidecarPrestop(OwnHookOptions),
    /// A sidecar for kubernetes mode: end a runner's job pods
    StopJobPods {
        /// Outlive the runner and stop only after SIGTERM: for pods whose containers restart
        #[arg(long)]
        stay: bool,
    },
    /// Show the phase, the runner, its job and the time left
    #[command(
        after_help = "Exits 1 if no supervisor is running. For a probe, use RUNNER_HTTP_ADDR: a job can read an exec probe's environment."
    )]
    Status {
        #[arg(long)]
        json: bool,
        /// Also exit 1 unless the runner is idle or busy
        #[arg(long)]
        ready: bool,
    },
    /// Add the supervisor to manifests or Helm values, or check them
    Inject(InjectOptions),
    /// Copy this binary into DIR, from an init container
    Install { dir: PathBuf },
    /// Check the settings and show a stop's timeline; starts nothing
    Check {
        /// Also try the credential against GitHub, and the Kubernetes API and the source of notices if they are used.
        /// Registers nothing
        #[arg(long)]
        online: bool,
        /// Check wrap mode round this command. Beside a running supervisor, its own command is the default
        #[arg(value_name = "CMD", last = true)]
        command: Vec<OsString>,
    },
    /// List every variable that is read, with its default
    Settings,
    /// List or remove runners that dead nodes left offline
    Sweep(SweepOptions),
    /// List or start again the runs whose jobs were lost
    Rerun(RerunOptions),
    /// Tell a node's pods of its stop notices and their deletions
    Relay {
        /// Where pods ask, as :PORT or ADDRESS:PORT
        #[arg(long, value_name = "ADDR", value_parser = parse_address)]
        listen: SocketAddr,
        /// Watch this node's pods, and tell each its own deletion
        #[arg(long, value_name = "NODE", value_parser = node_name)]
        pods: Option<String>,
        /// Clear memory.oom.group for runners; DIR is the node's /sys/fs/cgroup
        #[arg(long, value_name = "DIR", requires = "pods")]
        single_process_oom_kill: Option<PathBuf>,
    },
    /// Count the cluster's jobs: finished, saved or lost
    #[command(after_help = "It runs in a pod, and prints a line of JSON for each job that was saved or lost.")]
    Watch(WatchOptions),
}

#[derive(Args)]
#[command(next_help_heading = "The container's own preStop hook")]
pub struct OwnHookOptions {
    /// An exec hook
    #[arg(value_name = "CMD", last = true, conflicts_with_all = ["sleep", "get"])]
    exec: Vec<OsString>,
    /// A sleep hook
    #[arg(long, value_name = "SECONDS", conflicts_with = "get")]
    sleep: Option<u64>,
    /// An httpGet hook. As for the kubelet, no proxy is used and no certificate is checked
    #[arg(long, value_name = "URL")]
    get: Option<String>,
    /// A header for --get; may be repeated
    #[arg(long, value_name = "NAME: VALUE", requires = "get", allow_hyphen_values = true)]
    header: Vec<String>,
}

impl OwnHookOptions {
    /// `environment` is what an exec hook is started with.
    pub fn hook(self, environment: &[(OsString, OsString)]) -> Option<OwnHook> {
        let exec = self.exec.split_first().map(|(program, args)| OwnHook::Exec {
            program: program.clone(),
            command: Box::new(os::Command::new(program, environment).args(args)),
        });
        let sleep = self.sleep.map(|seconds| OwnHook::Sleep(Duration::from_secs(seconds)));
        exec.or(sleep).or(self.get.map(|url| OwnHook::Get { url, headers: self.header }))
    }
}

#[derive(Args)]
pub struct InjectOptions {
    /// Manifests, a scale set's Helm values, a HelmRelease or an Argo CD Application. Without any, stdin is read
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Change the files in place. Without this the result is printed
    #[arg(long, requires = "files")]
    pub write: bool,
    /// The supervisor's own image, from which an init container copies the binary
    #[arg(long, required_unless_present = "check", value_parser = image)]
    pub image: Option<String>,
    /// Mount that image as a volume, in place of the init container. The nodes must support image volumes
    #[arg(long)]
    pub image_volume: bool,
    /// The supervisor's path in the runner's own image, if it is there. The runner then needs no init container
    #[arg(long, value_name = "PATH", value_parser = binary)]
    pub binary: Option<String>,
    /// For each pod that has chosen none: the longest job that should survive a stop
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = interval)]
    pub grace_period: Duration,
    /// A variable for each runner that does not set it itself; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    pub env: Vec<(String, String)>,
    /// The nodes have no relay, which the chart installs. Pods then count on their whole grace period
    #[arg(long)]
    pub no_relay: bool,
    /// The runner's container, where it is not called runner; may be repeated
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub container: Vec<String>,
    /// Change nothing: list each runner that is unprotected or set up wrongly. Exit 1 if there is one, or no runner
    #[arg(long, conflicts_with_all = ["image", "image_volume", "binary", "grace_period", "env", "no_relay", "write"])]
    pub check: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).multiple(true))]
pub struct SweepOptions {
    /// Only runners whose name starts with this; may be repeated, and any one is enough
    #[arg(long, group = "which", value_parser = NonEmptyStringValueParser::new())]
    pub prefix: Vec<String>,
    /// Only runners with this label; may be repeated, and all are needed
    #[arg(long, group = "which", value_parser = NonEmptyStringValueParser::new())]
    pub label: Vec<String>,
    /// The time between the two listings. Make it longer than a pod takes from registering to listening
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    pub interval: Duration,
    /// Remove them. Without this they are only listed
    #[arg(long)]
    pub delete: bool,
}

#[derive(Args)]
#[command(after_help = "A pattern that starts with ! excludes, as in --workflow '*' '!deploy*'")]
pub struct RerunOptions {
    /// The workflows that are safe to repeat, by the names of their files: ci.yml, 'test-*' or '*'
    #[arg(long, value_name = "GLOB", required = true, num_args = 1.., value_parser = Pattern::workflow)]
    pub workflow: Vec<Pattern>,
    /// Only these repositories of the organisation: app or 'team-*'
    #[arg(long, value_name = "GLOB", num_args = 1.., value_parser = Pattern::repository, conflicts_with = "run")]
    pub repo: Vec<Pattern>,
    /// Also the runs of these events, beside a push to a branch and a pull request: tag, release or schedule
    #[arg(long, value_name = "NAME", num_args = 1.., value_parser = Pattern::event)]
    pub event: Vec<Pattern>,
    /// Jobs that may fail beside a loss, such as those with continue-on-error, by the names that a run shows
    #[arg(long, value_name = "GLOB", num_args = 1.., value_parser = Pattern::job)]
    pub ignore_job: Vec<Pattern>,
    /// Only this run of the repository
    #[arg(long, value_name = "ID", conflicts_with = "every")]
    pub run: Option<u64>,
    /// Leave a run that ended longer ago than this
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = max_age)]
    pub max_age: Duration,
    /// Leave a run that has had this many attempts, counting the first
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=50))]
    pub max_attempts: u32,
    /// Start at most this many runs in any hour
    #[arg(long, value_name = "N", default_value_t = 250, value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(conflicts_with = "run")]
    pub max_per_hour: u32,
    /// Stay up, and look this often. RUNNER_HTTP_ADDR serves probes and metrics
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    pub every: Option<Duration>,
    /// Start them again. Without this they are only listed
    #[arg(long)]
    pub apply: bool,
}

#[derive(Args)]
pub struct WatchOptions {
    /// Where to serve /metrics, /healthz and /readyz, as :PORT or ADDRESS:PORT
    #[arg(long, value_name = "ADDR", default_value = ":9478", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// Only the runners in this namespace; may be repeated. Without it, those of the whole cluster
    #[arg(long, value_name = "NS", value_parser = object_name)]
    pub namespace: Vec<String>,
    /// The Lease, in this pod's namespace, that holds the checkpoint. Of the instances that share it, one counts
    #[arg(long, value_name = "NAME", default_value = "runner-supervisor-watch", value_parser = object_name)]
    pub lease: String,
}

fn object_name(text: &str) -> Result<String, String> {
    let is_plain = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    let is_allowed = |character| is_plain(character) || "-.".contains(character);
    match text.len() <= 253 && text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(is_allowed) {
        true => Ok(text.into()),
        false => Err("expected one name in lower case, such as arc-runners".into()),
    }
}

fn image(text: &str) -> Result<String, String> {
    let is_allowed = |character: char| character.is_ascii_graphic();
    match text.chars().all(is_allowed) && text.chars().last().is_some_and(|last| !"/:@".contains(last)) {
        true => Ok(text.into()),
        false => Err("expected an image, such as registry.example.com/runner-supervisor:0.1.0".into()),
    }
}

fn binary(text: &str) -> Result<String, String> {
    let is_one_word = !text.contains(|character: char| character.is_whitespace() || ";&|()'\"".contains(character));
    match is_one_word && text.rsplit('/').next() == Some(env!("CARGO_PKG_NAME")) {
        true => Ok(text.into()),
        false => Err("expected a path that ends in runner-supervisor, such as /usr/local/bin/runner-supervisor".into()),
    }
}

fn setting(text: &str) -> Result<(String, String), String> {
    let is_a_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || "_-.".contains(character))
    };
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| is_a_name(name))
        .ok_or("expected NAME=VALUE, such as RUNNER_LOG_FORMAT=json")?;
    match variables::credentials().any(|known| known.eq_ignore_ascii_case(name)) {
        true => {
            Err(format!("{name} is a credential, and would be written into the manifest; use a Secret and valueFrom"))
        }
        false => Ok((name.into(), value.into())),
    }
}

fn interval(text: &str) -> Result<Duration, String> {
    Some(duration::parse(text)?)
        .filter(|interval| !interval.is_zero())
        .ok_or_else(|| "expected more than 0, such as 5m".into())
}

fn max_age(text: &str) -> Result<Duration, String> {
    Some(interval(text)?)
        .filter(|age| *age <= LONGEST_AGE)
        .ok_or_else(|| "expected at most 720h, since GitHub starts no run again after 30 days".into())
}

/// The name goes into a field selector, in which other characters have a meaning.
fn node_name(text: &str) -> Result<String, String> {
    let is_allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-' | '.');
    match !text.is_empty() && text.chars().all(is_allowed) {
        true => Ok(text.into()),
        false => Err("expected a node's name, as the pod's spec.nodeName gives it".into()),
    }
}

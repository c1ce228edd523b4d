//! The Listener's `run` and `configure` commands: how they are started, and what their exit codes and errors mean.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use secrecy::{ExposeSecret, SecretString};

use super::dot_env;
use super::paths::Home;
use super::registration_files::RegistrationFiles;
use crate::lifecycle::ExitCause;
use crate::os::{Captured, Children, Command, off_loop, secret};
use crate::runner::logs::cause_of_exit_code;
use crate::runner::logs::texts::command;

/// The settings with which a runner is registered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunnerConfig {
    pub url: String,
    pub name: String,
    pub labels: Vec<String>,
    pub no_default_labels: bool,
    pub group: Option<String>,
    pub work_dir: Option<String>,
    pub ephemeral: bool,
    pub disable_update: bool,
}

impl RunnerConfig {
    /// Returns the runner's labels, including the default labels that `configure` adds.
    pub fn labels_with_defaults(&self) -> Vec<String> {
        if self.no_default_labels {
            return self.labels.clone();
        }
        let architecture = match std::env::consts::ARCH {
            "aarch64" => "ARM64",
            "arm" => "ARM",
            _ => "X64",
        };
        let defaults = ["self-hosted", "Linux", architecture];
        let own =
            self.labels.iter().filter(|label| !defaults.iter().any(|default| default.eq_ignore_ascii_case(label)));
        defaults.map(String::from).into_iter().chain(own.cloned()).collect()
    }
}

/// Why `configure` failed, with the runner's own error text. `configure` exits 1 for every cause, so the cause is taken
/// from its output.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    TokenRejected(String),
    /// The settings are invalid, so a retry would fail in the same way.
    Invalid(String),
    Other(String),
}

#[derive(Clone)]
pub struct Commands {
    pub home: Home,
    pub environment: Vec<(OsString, OsString)>,
    pub children: Children,
}

impl Commands {
    pub async fn run(&self) -> Command {
        self.listener("run").await
    }

    pub async fn configure(&self, config: &RunnerConfig, token: &SecretString) -> Result<(), Refusal> {
        let labels = Some(config.labels.join(",")).filter(|labels| !labels.is_empty());
        let values = [
            ("--url", Some(&config.url)),
            ("--name", Some(&config.name)),
            ("--labels", labels.as_ref()),
            ("--runnergroup", config.group.as_ref()),
            ("--work", config.work_dir.as_ref()),
        ];
        let flags = [
            ("--ephemeral", config.ephemeral),
            ("--disableupdate", config.disable_update),
            ("--no-default-labels", config.no_default_labels),
        ];
        let command = self
            .listener("configure")
            .await
            .args(["--unattended", "--replace"])
            .args(values.into_iter().filter_map(|(option, value)| Some([option, value?])).flatten())
            .args(flags.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag));
        let home = RegistrationFiles::of(&self.home);
        home.off_loop(|home| dot_env::set_aside(home.path())).await.map_err(Refusal::Invalid)?;
        let captured = self.with_token(command, token).await;
        home.off_loop(|home| dot_env::restore(home.path())).await;
        let captured = captured?;
        // Success is judged by `.runner`, which is written once the server has accepted the runner, whatever goes wrong
        // later.
        let identity = home.off_loop(RegistrationFiles::identity).await;
        identity.map(drop).ok_or_else(|| refusal(&captured))
    }

    async fn listener(&self, verb: &str) -> Command {
        let home = self.home.clone();
        let scripted = off_loop(move || home.is_scripted()).await;
        let script = |name| Command::new(self.home.path().join(name), &self.environment);
        let command = match verb {
            _ if !scripted => Command::new(self.home.listener(), &self.environment).args([verb]),
            "run" => script("run.sh"),
            _ => script("config.sh"),
        };
        command.dir(self.home.path())
    }

    /// Runs `command` with the registration token, and returns its output with secrets redacted. The token goes in the
    /// environment, because every user can read a command line.
    async fn with_token(&self, command: Command, token: &SecretString) -> Result<Captured, Refusal> {
        let command = command.env("ACTIONS_RUNNER_INPUT_TOKEN", token.expose_secret());
        let mut captured = self.children.capture(command).await.map_err(|error| {
            Refusal::Other(format!("cannot start the runner in {}: {error}", self.home.path().display()))
        })?;
        // .NET's errors quote a proxy's URL with its password.
        captured.output = secret::redact(&captured.output.replace(token.expose_secret(), "***"));
        for line in own_lines(&captured.output) {
            tracing::debug!("runner: {line}");
        }
        Ok(captured)
    }
}

/// Classifies a failed `configure` by the end of its output.
pub fn refusal(captured: &Captured) -> Refusal {
    let lines: Vec<&str> = own_lines(&captured.output).filter(|line| !line.starts_with(['#', '|', '√'])).collect();
    let crash = lines.iter().position(|line| line.starts_with(command::CRASH));
    let mut last = lines[crash.unwrap_or(lines.len().saturating_sub(3))..].to_vec();
    last.dedup();
    let cause = match last.join(" ").chars().take(600).collect::<String>() {
        cause if cause.is_empty() => format!("the runner gave no reason ({})", captured.status),
        cause => cause,
    };
    let says = |texts: &[&str]| texts.iter().any(|text| cause.contains(text));
    // GitHub answers 404 to a token that it does not know.
    if says(&[command::UNAUTHORIZED, command::NOT_FOUND])
        || (says(&[command::FORBIDDEN]) && !says(&[command::RATE_LIMIT]))
    {
        Refusal::TokenRejected(cause)
    } else if says(&[command::NO_SUCH_GROUP, command::INVALID]) {
        Refusal::Invalid(cause)
    } else {
        Refusal::Other(cause)
    }
}

/// Returns the lines of `output` without stack traces, and without the log lines that
/// `ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT` adds.
fn own_lines(output: &str) -> impl Iterator<Item = &str> {
    let lines = output.lines().filter(|line| !line.starts_with(command::STACK_FRAME)).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with(command::TRACE) && !line.starts_with(command::RULE))
}

pub fn exit_cause(status: ExitStatus) -> ExitCause {
    status.code().map_or_else(|| ExitCause::Signal(status.signal().unwrap_or_default()), cause_of_exit_code)
}

//! Classifies the runner container's command, and rewrites it to start the supervisor.

use serde_json::json;

use super::binary;
use super::container::{self, PROGRAM, call, file_name};
use super::pod::RunnerPod;
use crate::fleet::manifest::Remark;

const STOCK_SCRIPTS: [&str; 2] = ["/home/runner/run.sh", "/actions-runner/run.sh"];
const LEGACY_IMAGES: [&str; 4] = ["", "actions-runner", "actions-runner-dind", "actions-runner-dind-rootless"];
const LEGACY_ENTRYPOINT: [&str; 2] = ["/bin/bash", "-c"];
const LEGACY_SCRIPTS: [&str; 3] = ["entrypoint.sh", "entrypoint-dind.sh", "entrypoint-dind-rootless.sh"];

const BEHIND_A_SHELL: &str = "a shell stays in front of the supervisor, and passes no SIGTERM on; \
    make `exec runner-supervisor` the script's last command";
const HIDDEN: &str = "the runner has no command, and its image's entrypoint cannot be seen from here; set its `command` to \
    the image's ENTRYPOINT, followed by its CMD unless there are args (`docker inspect` shows both). That is \
    [/home/runner/run.sh] for the official image, [entrypoint.sh] for legacy ARC's, and [runner-supervisor] for one \
    that starts the supervisor";

/// How the runner's container starts.
pub enum Launch {
    /// The container already starts the supervisor, by this path.
    Supervised(String),
    /// A shell script runs the supervisor as its child, without `exec`, so no SIGTERM reaches the supervisor.
    BehindAShell,
    /// The command is a standard start script, such as `run.sh`, which the supervisor can replace.
    Stock,
    /// The command is the user's own, and has to be wrapped. The words are the image's entrypoint, which must go in
    /// front if the manifest has no `command`.
    Own(&'static [&'static str]),
    /// The manifest has no `command`, and the image's entrypoint is unknown.
    Hidden,
}

impl Launch {
    pub fn of(pod: &RunnerPod) -> Self {
        let (runner, is_legacy) = (pod.runner(), pod.is_of_legacy_arc());
        let has_command = !runner.get("command").items().is_empty();
        let mut line = container::command_line(runner);
        if let Some(supervised) = supervisor_in(&line) {
            return supervised;
        }
        if !has_command {
            // A `prestop` hook shows that the image has the binary, so assume that the image's entrypoint starts the
            // supervisor.
            if let Some(path) = call(&container::hook_words(runner), "prestop") {
                return Self::Supervised(path.into());
            }
            if !(is_legacy && LEGACY_IMAGES.contains(&container::image_name(pod.image()))) {
                return Self::Hidden;
            }
        }
        if is_legacy && line.starts_with(&LEGACY_ENTRYPOINT) {
            line.drain(..LEGACY_ENTRYPOINT.len());
        }
        match line[..] {
            [] if !has_command => Self::Stock,
            [script] if is_legacy && LEGACY_SCRIPTS.contains(&file_name(script)) => Self::Stock,
            [script] if STOCK_SCRIPTS.contains(&script) && !has_others_credential(pod) => Self::Stock,
            _ => Self::Own(if has_command { &[] } else { &LEGACY_ENTRYPOINT }),
        }
    }

    pub fn has_supervisor(&self) -> bool {
        matches!(self, Self::Supervised(_) | Self::BehindAShell)
    }

    pub fn fault(&self) -> Option<String> {
        match self {
            Self::Supervised(_) => None,
            Self::BehindAShell => Some(BEHIND_A_SHELL.into()),
            Self::Stock | Self::Own(_) => Some(
                "unprotected: it runs without the supervisor, so a stop kills its job; pass its manifest through `inject`"
                    .into(),
            ),
            Self::Hidden => Some(format!("unprotected, as far as the manifest shows: {HIDDEN}")),
        }
    }
}

/// Makes the runner's container start the supervisor, and returns the supervisor's path in that container.
pub fn add(pod: &mut RunnerPod) -> Result<String, Remark> {
    match Launch::of(pod) {
        Launch::Supervised(path) => return Ok(path),
        Launch::BehindAShell => return Err(pod.runner().remark(BEHIND_A_SHELL)),
        Launch::Hidden => return Err(pod.runner().remark(HIDDEN)),
        Launch::Stock => {
            pod.runner_mut().set("command", json!([binary::PATH]));
            pod.runner_mut().remove("args");
        }
        Launch::Own(entrypoint) => {
            container::prefix_command(pod.runner_mut(), &[&[binary::PATH, "--"], entrypoint].concat());
        }
    }
    Ok(binary::PATH.into())
}

pub fn wraps(pod: &RunnerPod) -> bool {
    call(&container::script_words(&container::command_line(pod.runner())), "--").is_some()
}

/// Whether the runner may have a credential that is meant for its jobs or for an init container. If the supervisor
/// replaced `run.sh`, it would hide that credential from the jobs, or register a runner that the init container has
/// already set up.
fn has_others_credential(pod: &RunnerPod) -> bool {
    let runner = pod.runner();
    let has_any = |names: &[&str]| names.iter().any(|name| container::has_variable(runner, name));
    let has_credential = has_any(&["GITHUB_PAT", "GITHUB_APP_PRIVATE_KEY", "RUNNER_TOKEN"]);
    if pod.in_scale_set() || has_any(&["ACTIONS_RUNNER_INPUT_JITCONFIG"]) {
        return has_credential;
    }
    let is_ready_to_register = has_any(&["RUNNER_ORG", "RUNNER_REPO", "RUNNER_ENTERPRISE", "GITHUB_URL"])
        && STOCK_SCRIPTS.iter().all(|script| container::on_volume(runner, script).is_none());
    (has_credential || !runner.get("envFrom").items().is_empty()) && !is_ready_to_register
}

/// Returns how a command line starts the supervisor, or None if it does not.
fn supervisor_in(line: &[&str]) -> Option<Launch> {
    // Outside a script, the supervisor is the program itself, or an argument of an init or of a program that execs it.
    let no_scripts = line.iter().skip(1).filter(|word| container::script_words(&[word]) == [**word]);
    if let Some(path) = line.first().into_iter().chain(no_scripts).find(|word| file_name(word) == PROGRAM) {
        return Some(Launch::Supervised((*path).into()));
    }
    line.iter().find_map(|script| {
        let commands: Vec<_> = script
            .split([';', '&', '|', '\n'])
            .map(|command| container::script_words(&[command]))
            .filter(|words| words.first().is_some_and(|first| !first.starts_with('#')))
            .collect();
        commands.iter().find_map(|words| {
            let is_prefix = |word: &&&str| ["exec", "env", "then", "else", "do"].contains(word) || word.contains('=');
            let (prefix, command) = words.split_at(words.iter().take_while(is_prefix).count());
            let (path, arguments) = command.split_first().filter(|(program, _)| file_name(program) == PROGRAM)?;
            let runs_the_runner =
                arguments.first().is_none_or(|first| matches!(*first, "run" | "--") || first.contains(['>', '$']));
            // A shell execs a script's only command, even without `exec`.
            let takes_over = prefix.contains(&"exec") || commands.len() == 1 && !script.trim_end().ends_with('&');
            runs_the_runner.then(|| if takes_over { Launch::Supervised((*path).into()) } else { Launch::BehindAShell })
        })
    })
}

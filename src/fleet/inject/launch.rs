//! Classifies the runner container's command, and puts the supervisor in front of it.

use serde_json::json;

use super::container::{self, PROGRAM, call, file_name};
use super::images::{self, Image};
use super::pod::RunnerPod;
use super::verdict::Review;
use crate::fleet::manifest::Remark;

const UNPROTECTED: &str = "unprotected: it runs without the supervisor, so a stop kills its job; pass its manifest or values through `inject`";
const BEHIND_A_SHELL: &str = "a shell stays in front of the supervisor, and passes no SIGTERM on; \
    make `exec runner-supervisor` the script's last command";
const HIDDEN: &str = "the runner has no command, and its image's entrypoint cannot be seen from here; set its `command` to \
    the image's ENTRYPOINT, followed by its CMD unless there are args. \
    `docker inspect --format '{{json .Config.Entrypoint}} {{json .Config.Cmd}}' IMAGE` shows both";
const PRESUMED: &str = "the runner has no command, so only its hook suggests that its image starts the supervisor; \
    copy the image's ENTRYPOINT into `command`";

/// How the runner's container starts.
pub enum Launch {
    /// The container already starts the supervisor, by this path.
    Supervised(String),
    /// The container has no `command`, and its preStop hook runs the supervisor by this path. So the image has the
    /// binary, and its entrypoint probably starts it.
    Presumed(String),
    /// A shell script runs the supervisor as its child, without `exec`, so no SIGTERM reaches the supervisor.
    BehindAShell,
    /// One of legacy ARC's own images runs its own script, under that controller. Managed mode does the script's work.
    LegacyScript,
    /// The container has a `command`.
    Command,
    /// The container has no `command`, and runs the entrypoint of this image.
    Entrypoint(Image),
    /// The container has no `command`, and the image's entrypoint is unknown.
    Hidden,
}

impl Launch {
    pub fn of(pod: &RunnerPod) -> Self {
        let (has_command, line) = (container::has_command(pod.runner()), container::command_line(pod.runner()));
        if let Some(supervised) = supervisor_in(&line) {
            return supervised;
        }
        if !has_command && let Some(path) = call(&container::hook_words(pod.runner()), "prestop") {
            return Self::Presumed(path.into());
        }
        match images::known(pod.image()) {
            Some(image) if image.is_of_legacy_arc && pod.is_of_legacy_arc() && runs_a_legacy_script(&line, &image) => {
                Self::LegacyScript
            }
            _ if has_command => Self::Command,
            Some(image) if !(line.is_empty() && image.arguments.is_empty()) => Self::Entrypoint(image),
            _ => Self::Hidden,
        }
    }

    pub fn has_supervisor(&self) -> bool {
        matches!(self, Self::Supervised(_) | Self::Presumed(_) | Self::BehindAShell)
    }

    pub fn review(&self, review: &mut Review) {
        match self {
            Self::Supervised(_) => {}
            Self::Presumed(_) => review.doubts.push(PRESUMED.into()),
            Self::BehindAShell => review.faults.push(BEHIND_A_SHELL.into()),
            Self::LegacyScript | Self::Command | Self::Entrypoint(_) => review.faults.push(UNPROTECTED.into()),
            Self::Hidden => review.faults.push(format!("unprotected, as far as the manifest shows: {HIDDEN}")),
        }
    }
}

/// Makes the runner's container start the supervisor at `binary`, unless it starts one already. Returns the path of the
/// one that it starts.
pub fn add(pod: &mut RunnerPod, binary: &str) -> Result<String, Remark> {
    let launch = Launch::of(pod);
    let runner = pod.runner_mut();
    match launch {
        Launch::Supervised(path) | Launch::Presumed(path) => return Ok(path),
        Launch::BehindAShell => return Err(runner.remark(BEHIND_A_SHELL)),
        Launch::Hidden => return Err(runner.remark(HIDDEN)),
        Launch::LegacyScript => {
            runner.set("command", json!([binary]));
            runner.remove("args");
        }
        Launch::Command => container::prefix_command(runner, &[binary, "--"]),
        Launch::Entrypoint(image) => {
            container::prefix_command(runner, &[&[binary, "--"], image.entrypoint].concat());
            // Once a container has a `command`, the runtime ignores the image's CMD too.
            if runner.get("args").items().is_empty() {
                runner.set("args", json!(image.arguments));
            }
        }
    }
    Ok(binary.into())
}

pub fn wraps(pod: &RunnerPod) -> bool {
    call(&container::script_words(&container::command_line(pod.runner())), "--").is_some()
}

fn runs_a_legacy_script(line: &[&str], image: &Image) -> bool {
    match line.strip_prefix(image.entrypoint).unwrap_or(line) {
        [] => line.is_empty(),
        [script] => image.arguments == [file_name(script)],
        _ => false,
    }
}

/// Returns how a command line starts the supervisor, or None if it does not.
pub fn supervisor_in(line: &[&str]) -> Option<Launch> {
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

//! Helpers that read and change the fields of one container in a manifest.

use std::path::{Path, PathBuf};

use crate::fleet::manifest::Node;

pub const PRE_STOP: &[&str] = &["lifecycle", "preStop"];
pub const HOOK_COMMAND: &[&str] = &["lifecycle", "preStop", "exec", "command"];
pub const JIT_CONFIG: &str = "ACTIONS_RUNNER_INPUT_JITCONFIG";

pub(super) const PROGRAM: &str = "runner-supervisor";

/// Returns the value of an environment variable. Returns None if the variable is unset or empty, or comes from
/// `valueFrom`.
pub fn variable<'a>(container: &'a Node, name: &str) -> Option<&'a str> {
    Some(container.get("env").named(name).get("value").text()).filter(|value| !value.is_empty())
}

pub fn has_variable(container: &Node, name: &str) -> bool {
    variable(container, name).is_some() || variable_is_hidden(container, name)
}

/// Whether the kubelet takes a variable's value from a Secret, a ConfigMap or another variable, so that the manifest
/// does not show the value.
pub fn variable_is_hidden(container: &Node, name: &str) -> bool {
    let entry = container.get("env").named(name);
    !entry.get("valueFrom").is_null() || entry.get("value").text().contains("$(")
}

pub fn variable_names(container: &Node) -> Vec<&str> {
    container.get("env").items().iter().map(Node::name).collect()
}

pub fn set_variable(container: &mut Node, name: &str, value: &str) {
    let entry = container.entry("env").named_mut(name);
    entry.remove("valueFrom");
    entry.set_text("value", value);
}

pub fn has_command(container: &Node) -> bool {
    !container.get("command").items().is_empty()
}

/// Returns the container's `command`, followed by its `args`.
pub fn command_line(container: &Node) -> Vec<&str> {
    [container.get("command").words(), container.get("args").words()].concat()
}

pub fn prefix_command(container: &mut Node, words: &[&str]) {
    container.entry("command").items_mut().splice(..0, words.iter().copied().map(Node::from));
}

/// Returns the words of the container's preStop command. A shell script in the command is split into words too.
pub fn hook_words(container: &Node) -> Vec<&str> {
    script_words(&container.at(HOOK_COMMAND).words())
}

pub fn script_words<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    let is_gap = |character: char| character.is_whitespace() || ";&|()'\"".contains(character);
    arguments.iter().flat_map(|argument| argument.split(is_gap)).filter(|word| !word.is_empty()).collect()
}

/// Returns an image's name without its registry, path, tag and digest: `actions-runner` for
/// `example.com:5000/ci/actions-runner:2@sha256:…`.
pub fn image_name(image: &str) -> &str {
    file_name(image.split('@').next().unwrap_or(image)).split(':').next().unwrap_or(image)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Returns the name of the volume that holds `path` in this container, and the path inside that volume.
pub fn on_volume<'a>(container: &'a Node, path: &str) -> Option<(&'a str, PathBuf)> {
    // In the usual images /var/run is a link to /run.
    let real = |path: &str| match Path::new(path).strip_prefix("/var/run") {
        Ok(below) => Path::new("/run").join(below),
        Err(_) => path.into(),
    };
    let path = real(path);
    let mounts = container.get("volumeMounts").items().iter();
    let covering =
        mounts.filter_map(|mount| Some((mount, path.strip_prefix(real(mount.get("mountPath").text())).ok()?)));
    let (mount, below) = covering.min_by_key(|(_, below)| below.components().count())?;
    Some((mount.name(), Path::new(mount.get("subPath").text()).components().chain(below.components()).collect()))
}

/// Looks in `words` for the supervisor's binary followed by the subcommand `command`, and returns the binary's path.
pub fn call<'a>(words: &[&'a str], command: &str) -> Option<&'a str> {
    words.windows(2).find(|pair| file_name(pair[0]) == PROGRAM && pair[1] == command).map(|pair| pair[0])
}

/// Whether the container's command, variables or hook show that it runs GitHub's runner.
pub fn runs_githubs_runner(container: &Node) -> bool {
    const PROGRAMS: [&str; 3] = ["/home/runner/run.sh", "/actions-runner/run.sh", "Runner.Listener"];
    script_words(&command_line(container)).iter().any(|word| PROGRAMS.iter().any(|program| word.ends_with(program)))
        || has_variable(container, JIT_CONFIG)
        || call(&hook_words(container), "prestop").is_some()
}

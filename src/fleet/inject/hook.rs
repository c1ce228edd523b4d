//! Adds and checks preStop hooks. A container can have only one, so a hook of the user's own is joined with ours in a
//! shell script that runs one after the other.

use serde_json::json;

use super::container::{self, PRE_STOP, call};
use super::pod::RunnerPod;
use crate::fleet::manifest::Node;

const A_LOOP: &str = "the runner's own preStop hook waits in a loop before the drain begins, so a job that outlasts the \
    grace period is never reported; remove the loop, since the supervisor waits for the job";

pub fn add(pod: &mut RunnerPod, supervisor: &str) {
    let runner = pod.runner_mut();
    if has_the_kubelets_hook(runner) {
        return;
    }
    if let [program, "prestop"] = runner.at(PRE_STOP).at(&["exec", "command"]).words()[..]
        && call(&[program, "prestop"], "prestop").is_some()
    {
        return runner.entry_at(PRE_STOP).entry_at(&["exec", "command"]).items_mut().push("--kubelet".into());
    }
    // The user's hook runs first, since the container exits when the drain ends.
    if set(runner, &[supervisor, "prestop", "--kubelet"], |ours| format!("\"$@\"; exec {ours}")) == Outcome::Joined {
        pod.notes.push(
            "the runner's own preStop hook is kept, and the drain begins once it has ended; \
             remove it if it only waits for the job or deregisters the runner"
                .into(),
        );
    }
}

pub fn fault(pod: &RunnerPod) -> Option<String> {
    let remedy = match is_network_hook(pod.runner()) {
        _ if has_the_kubelets_hook(pod.runner()) => return waits_in_a_loop(pod.runner()).then(|| A_LOOP.into()),
        true => "its own preStop hook is no command, so make that an exec hook, to which `inject` can add it",
        false => "`inject` adds it",
    };
    Some(format!(
        "the runner lacks the preStop hook `runner-supervisor prestop --kubelet`, so a job is never reported if a drain \
         shortens the grace period; {remedy}"
    ))
}

#[derive(PartialEq)]
pub enum Outcome {
    Added,
    Joined,
    /// The user's hook was left unchanged. It is an `httpGet` or `tcpSocket` request by the kubelet, which a shell
    /// script cannot make in the kubelet's place.
    Left,
}

/// Makes `ours` the container's preStop hook, joined with any hook that the user has. `script` is given our command,
/// and returns a shell script that runs both that command and `"$@"`. The user's command is passed as those arguments,
/// so that the shell does not interpret its words.
pub fn set(container: &mut Node, ours: &[&str], script: impl Fn(&str) -> String) -> Outcome {
    let hook = container.at(PRE_STOP);
    let own = match hook.at(&["sleep", "seconds"]).count() {
        _ if is_network_hook(container) => return Outcome::Left,
        Some(seconds) => vec!["sleep".into(), seconds.to_string().as_str().into()],
        None => hook.at(&["exec", "command"]).items().to_vec(),
    };
    let script = script(&ours.iter().map(|word| shell_quote(word)).collect::<Vec<_>>().join(" "));
    let (words, outcome) =
        if own.is_empty() { (ours, Outcome::Added) } else { (&["/bin/sh", "-c", &script, "sh"][..], Outcome::Joined) };
    let hook = container.entry_at(PRE_STOP);
    *hook = json!({"exec": {"command": words}}).into();
    hook.entry_at(&["exec", "command"]).items_mut().extend(own);
    outcome
}

pub fn is_network_hook(container: &Node) -> bool {
    ["httpGet", "tcpSocket"].iter().any(|kind| !container.at(PRE_STOP).get(kind).is_null())
}

fn has_the_kubelets_hook(runner: &Node) -> bool {
    let words = container::hook_words(runner);
    call(&words, "prestop").is_some() && words.contains(&"--kubelet")
}

fn waits_in_a_loop(runner: &Node) -> bool {
    container::hook_words(runner).iter().any(|word| matches!(*word, "while" | "until"))
}

fn shell_quote(word: &str) -> String {
    match word.chars().all(|character| character.is_ascii_alphanumeric() || "/._-".contains(character)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', "'\\''")),
    }
}

//! Adds and checks preStop hooks. A container can have only one, so a hook of the user's own becomes the last arguments
//! of ours, and the supervisor's command then runs it.

use serde_json::json;

use super::container::{self, HOOK_COMMAND, PRE_STOP, PROGRAM, call, file_name};
use super::pod::RunnerPod;
use crate::fleet::manifest::Node;

const KUBELET: &str = "--kubelet";

pub fn add(pod: &mut RunnerPod, supervisor: &str) {
    let runner = pod.runner_mut();
    match runner.at(HOOK_COMMAND).words()[..] {
        _ if begins_the_drain(runner) => {}
        [program, "prestop"] if file_name(program) == PROGRAM => {
            runner.entry_at(HOOK_COMMAND).items_mut().push(KUBELET.into());
        }
        _ => put_in_front(runner, &[supervisor, "prestop", KUBELET]),
    }
}

pub fn fault(pod: &RunnerPod) -> Option<String> {
    let words = container::hook_words(pod.runner());
    let problem = match call(&words, "prestop").is_some() && words.contains(&KUBELET) {
        _ if begins_the_drain(pod.runner()) => return None,
        true => "the runner's own preStop hook runs before `runner-supervisor prestop --kubelet`",
        false => "the runner lacks the preStop hook `runner-supervisor prestop --kubelet`",
    };
    Some(format!("{problem}, so a job is never reported if a drain shortens the grace period; `inject` mends that"))
}

/// Makes `ours` the container's preStop hook, followed by the arguments that stand for any hook that it had.
pub fn put_in_front(container: &mut Node, ours: &[&str]) {
    let ours = ours.iter().map(|word| (*word).to_owned());
    if container.at(HOOK_COMMAND).items().is_empty() {
        let words: Vec<_> = ours.chain(sleep(container)).chain(request(container).unwrap_or_default()).collect();
        *container.entry_at(PRE_STOP) = json!({"exec": {"command": words}}).into();
    } else {
        let words = ours.chain(["--".into()]).map(|word| Node::from(word.as_str()));
        container.entry_at(HOOK_COMMAND).items_mut().splice(..0, words);
    }
}

pub fn is_set(container: &Node) -> bool {
    container.at(PRE_STOP).entries().any(|(_, handler)| !handler.is_null())
}

/// Returns the words that follow the subcommand `command`, if that is the first thing that the container's hook runs.
pub fn arguments_of<'a>(container: &'a Node, command: &str) -> Option<Vec<&'a str>> {
    let words = container::hook_words(container);
    let start = words.iter().position(|word| !matches!(file_name(word), "sh" | "bash" | "-c" | "exec"))?;
    call(words.get(start..start + 2)?, command).map(|_| words[start + 2..].to_vec())
}

pub fn begins_the_drain(runner: &Node) -> bool {
    arguments_of(runner, "prestop")
        .is_some_and(|words| words.iter().take_while(|word| **word != "--").any(|word| *word == KUBELET))
}

fn sleep(container: &Node) -> impl Iterator<Item = String> {
    let seconds = container.at(PRE_STOP).at(&["sleep", "seconds"]).count();
    seconds.into_iter().flat_map(|seconds| ["--sleep".into(), seconds.to_string()])
}

/// Returns the arguments for an `httpGet` hook. The kubelet makes no request to a port name that the container lacks,
/// and none for a `tcpSocket` hook, so nothing stands for those.
fn request(container: &Node) -> Option<Vec<String>> {
    let request = container.at(PRE_STOP).get("httpGet");
    let named_port = || container.get("ports").named(request.get("port").text()).get("containerPort").count();
    let port = request.get("port").count().or(request.get("port").text().parse().ok()).or_else(named_port);
    let port = port.filter(|_| request.is_map())?;
    let scheme = if request.get("scheme").text() == "HTTPS" { "https" } else { "http" };
    let host = match request.get("host").text() {
        "" => "localhost".into(),
        ipv6 if ipv6.contains(':') => format!("[{ipv6}]"),
        host => host.to_owned(),
    };
    let path = request.get("path").text();
    let url = format!("{scheme}://{host}:{port}/{}", path.strip_prefix('/').unwrap_or(path));
    let header = |header: &Node| ["--header".into(), format!("{}: {}", header.name(), header.get("value").text())];
    Some(["--get".into(), url].into_iter().chain(request.get("httpHeaders").items().iter().flat_map(header)).collect())
}

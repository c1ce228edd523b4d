//! Recognises the pods that `inject` must leave alone.

use super::container::{self, file_name};
use super::pod::RunnerPod;
use super::verdict::Verdict;
use crate::fleet::manifest::Node;

/// Each CI system whose agent is often in a container called `runner`, with the words that its images and programs
/// have in their names, and the prefixes of its agent's variables.
const OTHER_SYSTEMS: [(&str, &[&str], &[&str]); 10] = [
    ("Gitea", &["gitea", "act_runner", "act-runner"], &["GITEA_RUNNER_", "GITEA_INSTANCE_URL"]),
    ("Forgejo", &["forgejo"], &["FORGEJO_RUNNER_", "FORGEJO_INSTANCE_URL"]),
    ("GitLab", &["gitlab-runner"], &["CI_SERVER_URL"]),
    ("Drone", &["drone-runner"], &["DRONE_RPC_"]),
    ("Woodpecker", &["woodpecker"], &["WOODPECKER_AGENT_"]),
    ("Buildkite", &["buildkite"], &["BUILDKITE_AGENT_"]),
    ("CircleCI", &["circleci/runner", "circleci-runner"], &["CIRCLECI_RUNNER_"]),
    ("Bitbucket", &["bitbucket-pipelines"], &[]),
    ("Azure Pipelines", &["azure-pipelines", "azp-agent"], &["AZP_URL"]),
    ("Jenkins", &["jenkins/", "jenkins-agent"], &["JENKINS_AGENT_", "JENKINS_SECRET"]),
];

/// `is_named` says that the user gave the runner's container with `--container`.
pub fn verdict(pod: &RunnerPod, is_named: bool) -> Verdict {
    let is_githubs = is_named || pod.in_scale_set() || pod.is_of_legacy_arc();
    if pod.label("runner-supervisor/inject").text() == "false" {
        Verdict::LeftOut("its label runner-supervisor/inject is false")
    } else if !is_githubs && let Some(system) = other_system(pod.runner()) {
        Verdict::Foreign(system)
    } else if runs_on_windows(pod) {
        Verdict::LeftOut("it runs on Windows")
    } else {
        init_that_must_be_pid_1(pod.runner()).map_or(Verdict::Checked, Verdict::LeftOut)
    }
}

/// The program and the image decide before the variables, since a GitHub job may well talk to another system.
fn other_system(runner: &Node) -> Option<&'static str> {
    let image = runner.get("image").text();
    // A registry's host says nothing about the image: GitHub's runner can be pulled from a Gitea.
    let repository =
        image.split_once('/').filter(|(host, _)| host.contains(['.', ':'])).map_or(image, |(_, rest)| rest);
    let words = container::script_words(&container::command_line(runner));
    let variables = container::variable_names(runner);
    let shows_github = container::runs_githubs_runner(runner) || container::image_name(image).contains("github");
    let matches = |names: &[&str], prefixes: &[&str]| {
        names.iter().any(|name| repository.contains(name) || words.iter().any(|word| file_name(word).starts_with(name)))
            || prefixes.iter().any(|prefix| variables.iter().any(|variable| variable.starts_with(prefix)))
    };
    OTHER_SYSTEMS.iter().find(|(_, names, prefixes)| !shows_github && matches(names, prefixes)).map(|system| system.0)
}

/// A pod need not say which system it is for. Without that, any sign of Windows counts unless the command is a Unix path.
fn runs_on_windows(pod: &RunnerPod) -> bool {
    let (spec, runner) = (pod.spec(), pod.runner());
    let stated = [["os", "name"], ["nodeSelector", "kubernetes.io/os"]].map(|path| spec.at(&path).text());
    let program = container::command_line(runner).first().map(|word| word.to_lowercase()).unwrap_or_default();
    if stated.contains(&"windows") || stated.contains(&"linux") || program.starts_with('/') {
        return stated.contains(&"windows");
    }
    let has_a_drive = |path: &str| matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    let mount_paths = runner.get("volumeMounts").items().iter().map(|mount| mount.get("mountPath").text());
    let required = ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"];
    let requirements = spec.at(&required).items().iter().flat_map(|term| term.get("matchExpressions").items());
    let wanted =
        requirements.filter(|rule| rule.get("operator").text() == "In").flat_map(|rule| rule.get("values").words());
    let tolerated =
        spec.get("tolerations").items().iter().flat_map(|taint| ["key", "value"].map(|key| taint.get(key).text()));
    let selected = spec.get("nodeSelector").entries().flat_map(|(key, value)| [key, value.text()]);
    let mut names =
        [pod.image(), spec.get("runtimeClassName").text()].into_iter().chain(wanted).chain(tolerated).chain(selected);
    [".cmd", ".bat", ".exe", ".ps1"].iter().any(|extension| program.ends_with(extension))
        || ["cmd", "powershell"].contains(&&*program)
        || [&*program, runner.get("workingDir").text()].into_iter().chain(mount_paths).any(has_a_drive)
        || [spec, runner].iter().any(|node| !node.at(&["securityContext", "windowsOptions"]).is_null())
        || names.any(|name| {
            ["windows", "ltsc20", "servercore", "nanoserver"].iter().any(|sign| name.to_lowercase().contains(sign))
        })
}

/// Looks at the container's program, and at what a shell script in its command hands over to with `exec`.
pub fn init_that_must_be_pid_1(container: &Node) -> Option<&'static str> {
    let words = container::script_words(&container::command_line(container));
    let handed_over = words.windows(2).filter(|pair| matches!(pair[0], "exec" | "-c")).map(|pair| pair[1]);
    words.first().copied().into_iter().chain(handed_over).find_map(|program| match (program, file_name(program)) {
        ("/init", _) => Some("it starts s6-overlay, which must be PID 1"),
        (_, "systemd") | ("/sbin/init" | "/usr/sbin/init", _) => Some("it starts systemd, which must be PID 1"),
        _ => None,
    })
}

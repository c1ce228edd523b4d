//! The environment that the runner gets, and so every job.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Environment;
use super::reader::Reader;
use super::variable_files::VariableFile;
use super::variables::{self, *};

const ARC_HOOKS: [(&str, &str); 2] = [
    ("ACTIONS_RUNNER_HOOK_JOB_STARTED", "/etc/arc/hooks/job-started.sh"),
    ("ACTIONS_RUNNER_HOOK_JOB_COMPLETED", "/etc/arc/hooks/job-completed.sh"),
];
const UNSET_BY_ARC: [&str; 4] = ["RUNNER_NAME", "RUNNER_REPO", "STARTUP_DELAY_IN_SECONDS", "DISABLE_WAIT_FOR_DOCKER"];

/// `arc_file` is the `/etc/environment` of one of ARC's images.
pub fn build(environment: &Environment, arc_file: Option<&VariableFile>) -> Vec<(OsString, OsString)> {
    let mut variables = environment.without_secrets();
    // `configure` is given these as options, or is not to have them: a repository has no groups.
    variables.retain(|(name, _)| {
        let name = name.as_encoded_bytes();
        !(is_input(name) && variables::all().any(|variable| same_name(name, variable.name.as_bytes())))
    });
    let mut set = |name: &OsStr, value: Option<&OsStr>| {
        variables.retain(|(key, _)| key != name);
        variables.extend(value.map(|value| (name.into(), value.into())));
    };
    // A hook that names a missing file fails every job.
    for (name, script) in ARC_HOOKS {
        if environment.get(name).is_none_or(|own| own.is_empty()) && Path::new(script).is_file() {
            set(name.as_ref(), Some(script.as_ref()));
        }
    }
    if let Some(file) = arc_file {
        UNSET_BY_ARC.into_iter().for_each(|name| set(name.as_ref(), None));
        file.assignments.iter().for_each(|(name, value)| set(name, Some(value)));
    }
    variables
}

/// `run.sh` would pass every one of them on to jobs. The one that the runner cannot register without is plainly ours.
pub fn name_kept_secrets(reader: &mut Reader) {
    let environment = reader.environment;
    let given = |variable| environment.secret_given_as(variable);
    let needed = [
        ACTIONS_RUNNER_INPUT_JITCONFIG,
        RUNNER_TOKEN,
        ACTIONS_RUNNER_INPUT_TOKEN,
        GITHUB_APP_PRIVATE_KEY,
        ACTIONS_RUNNER_INPUT_PAT,
        GITHUB_PAT,
        GH_TOKEN,
    ]
    .into_iter()
    .filter(|secret| secret.name != GITHUB_APP_PRIVATE_KEY.name || environment.has(GITHUB_APP_ID.name))
    .find_map(given);
    // The runner keeps its own inputs from jobs too.
    let secrets = variables::all().filter(|variable| variable.secret && !is_input(variable.name.as_bytes()));
    for name in secrets.filter_map(given).filter(|name| Some(name) != needed.as_ref()) {
        let because = if name.starts_with(GH_TOKEN.name) { " where GH_ORG is set" } else { "" };
        reader.warnings.push(format!(
            "{name} is kept from jobs, since it is the name of a credential of the supervisor's{because}; \
             if it is meant for jobs, give it another name, such as JOB_{name}"
        ));
    }
}

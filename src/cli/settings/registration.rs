//! Decides how the runner gets its registration: from a JIT config, from the files already in its home, or by
//! registering with a token, a PAT or an App.

use super::legacy_arc::target;
use super::other_programs::connections;
use super::ours::credentials;
use super::reader::Reader;
use super::values::{Labels, Value};
use super::variables::*;
use crate::clients::github::{Credential, Scope, Target};
use crate::runner::home::{Home, Identity, JitConfig, RegistrationFiles, RunnerConfig};
use crate::supervisor::registration::{Access, RegistrationSource, Remover};

/// The source of the registration, and the access to GitHub that goes with it. Returns `None` only after recording a
/// problem.
pub fn read(reader: &mut Reader, home: &Home) -> Option<(RegistrationSource, Access)> {
    let problems = reader.problems.len();
    let jit = reader.secret(ACTIONS_RUNNER_INPUT_JITCONFIG, |text| {
        JitConfig::parse(text)
            .map_err(|error| format!("{error}; expected the encoded_jit_config that GitHub returned, unchanged"))
    });
    let mut access = Access {
        token: None,
        credential: credentials::credential(reader),
        target: None,
        route: connections::route(reader),
    };
    if let Some((_, config)) = jit {
        if access.credential.is_some() {
            let own = config.identity().url.and_then(|url| Target::of_url(&url, &target::api_address(reader)));
            access.target = own.or_else(|| target::read(reader));
            if access.target.is_none() {
                reader.warnings.push("the JIT config does not say where it belongs, so the runner cannot be deregistered; set RUNNER_ORG or RUNNER_REPO".into());
            }
        }
        if reader.flag(RUNNER_NO_DEFAULT_LABELS) {
            reader.warnings.push("RUNNER_NO_DEFAULT_LABELS has no effect on a JIT config, whose maker has chosen the labels; change them there".into());
        }
        return Some((RegistrationSource::Jit(config), access));
    }
    access.token = credentials::registration_token(reader);
    if reader.problems.len() > problems {
        // The start will fail. Read the remaining variables anyway, so that their problems are reported too.
        let target = target::read(reader);
        runner_config(reader, target.as_ref());
        return None;
    }
    // `ACTIONS_RUNNER_INPUT_TOKEN` and `_PAT` do not force a new registration. They may be left over from a `config.sh`
    // that ran before us, with options that we could not repeat.
    let must_register = matches!(access.credential, Some(Credential::App(_)))
        || [RUNNER_TOKEN, GITHUB_PAT, GH_TOKEN].iter().any(|secret| reader.understood.contains_key(secret.name));
    if !must_register && RegistrationFiles::of(home).identity().is_some() {
        return Some((RegistrationSource::Existing, Access { token: None, credential: None, ..access }));
    }
    if access.token.is_none() && access.credential.is_none() {
        reader.problem(
            "the runner is not registered and no credential is set; set GITHUB_PAT, GITHUB_APP_ID with \
             GITHUB_APP_PRIVATE_KEY, RUNNER_TOKEN or ACTIONS_RUNNER_INPUT_JITCONFIG",
        );
        return None;
    }
    access.target = target::required(reader);
    Some((RegistrationSource::Register(runner_config(reader, access.target.as_ref())?), access))
}

/// What wrap mode needs for `RUNNER_DEREGISTER`: a credential, the scope, and the names that the runner may have.
pub fn remover(reader: &mut Reader) -> Remover {
    let problems = reader.problems.len();
    let (credential, token) = (credentials::credential(reader), credentials::registration_token(reader));
    if credential.is_none() && token.is_none() && reader.problems.len() == problems {
        reader.problem(
            "RUNNER_DEREGISTER is set, but no credential to remove the runner with; set GITHUB_PAT, \
             GITHUB_APP_ID with GITHUB_APP_PRIVATE_KEY, or RUNNER_TOKEN",
        );
    }
    let jit = jit_runner(reader).unwrap_or_default();
    let problems = reader.problems.len();
    let own = jit.url.and_then(|url| Target::of_url(&url, &target::api_address(reader)));
    let target = own.or_else(|| target::read(reader));
    if target.is_none() && reader.problems.len() == problems {
        reader.problem(
            "RUNNER_DEREGISTER is set, but only .runner would say where to send the credential, and a job can write that \
             file; set GITHUB_URL to the URL that config.sh is given",
        );
    }
    let given = [RUNNER_NAME, ACTIONS_RUNNER_INPUT_NAME].map(|variable| reader.raw(variable.name).map(str::to_owned));
    let names = given.into_iter().chain([jit.name, Some(host_name())]).flatten().collect();
    Remover::new(Access { token, credential, target, route: connections::route(reader) }, names)
}

/// The runner in the JIT config that a wrapped command is given.
pub fn jit_runner(reader: &Reader) -> Option<Identity> {
    Some(JitConfig::parse(reader.raw(ACTIONS_RUNNER_INPUT_JITCONFIG.name)?).ok()?.identity())
}

fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// The options for `Runner.Listener configure`. Without a target they are only validated, and the result is `None`.
fn runner_config(reader: &mut Reader, target: Option<&Target>) -> Option<RunnerConfig> {
    let input_flag = |reader: &mut Reader, variable| reader.runner_flag(variable, &["true"]);
    let has_groups = !matches!(target, Some(Target { scope: Scope::Repository { .. }, .. }));
    let runner_config = RunnerConfig {
        url: target.map(Target::web_url).unwrap_or_default(),
        name: first_option(reader, &[RUNNER_NAME, ACTIONS_RUNNER_INPUT_NAME]).unwrap_or_else(host_name),
        labels: first_option::<Labels>(reader, &[RUNNER_LABELS, ACTIONS_RUNNER_INPUT_LABELS]).unwrap_or_default().0,
        no_default_labels: reader.flag(RUNNER_NO_DEFAULT_LABELS)
            | input_flag(reader, ACTIONS_RUNNER_INPUT_NO_DEFAULT_LABELS),
        group: has_groups
            .then(|| first_option(reader, &[RUNNER_GROUP, RUNNER_GROUPS, ACTIONS_RUNNER_INPUT_RUNNERGROUP]))
            .flatten(),
        work_dir: first_option(reader, &[RUNNER_WORKDIR, ACTIONS_RUNNER_INPUT_WORK]),
        ephemeral: (reader.flag(RUNNER_EPHEMERAL) & !reader.flag(RUNNER_FEATURE_FLAG_ONCE))
            | input_flag(reader, ACTIONS_RUNNER_INPUT_EPHEMERAL),
        disable_update: reader.flag(DISABLE_RUNNER_UPDATE) | input_flag(reader, ACTIONS_RUNNER_INPUT_DISABLEUPDATE),
    };
    if runner_config.labels_with_defaults().is_empty() {
        reader.problem(
            "without the default labels the runner has none, which GitHub refuses; \
             set RUNNER_LABELS, or unset RUNNER_NO_DEFAULT_LABELS and ACTIONS_RUNNER_INPUT_NO-DEFAULT-LABELS",
        );
    }
    target.map(|_| runner_config)
}

/// The value of the first of `variables` that is set. It becomes an argument of `Runner.Listener configure`, so it must
/// not start with `-`.
fn first_option<T: Value>(reader: &mut Reader, variables: &[&Variable]) -> Option<T> {
    let (variable, value) = variables.iter().find_map(|variable| Some((variable, reader.get::<T>(variable)?)))?;
    if value.show().starts_with('-') {
        reader.reject(variable, "expected a value that does not start with '-', which the runner would silently drop");
    }
    Some(value)
}

//! Where the runner's registration comes from.

use super::reader::Reader;
use super::values::Labels;
use super::variables::*;
use super::{access, target};
use crate::github::{Scope, Target};
use crate::registration::{Access, RegistrationSource, Remover};
use crate::runner::{Enrolment, Home, JitConfig, RegistrationFiles};

/// None only after a problem was noted.
pub fn read(reader: &mut Reader, home: &Home) -> Option<(RegistrationSource, Access)> {
    let problems = reader.problems.len();
    let jit = reader.secret(ACTIONS_RUNNER_INPUT_JITCONFIG, |text| {
        JitConfig::parse(text)
            .map_err(|error| format!("{error}; expected the encoded_jit_config that GitHub returned, unchanged"))
    });
    let mut access =
        Access { token: None, credential: access::credential(reader), target: None, route: access::route(reader) };
    if let Some((_, config)) = jit {
        if access.credential.is_some() {
            let own = config.identity().url.and_then(|url| Target::of_url(&url, &target::api_address(reader)));
            access.target = own.or_else(|| target::read(reader));
            if access.target.is_none() {
                reader.warnings.push("the JIT config does not say where it belongs, so the runner cannot be deregistered; set RUNNER_ORG or RUNNER_REPO".into());
            }
        }
        return Some((RegistrationSource::Jit(config), access));
    }
    access.token = access::registration_token(reader);
    if reader.problems.len() > problems {
        // For their own problems, so that one start names them all.
        let target = target::read(reader);
        enrolment(reader, target.as_ref());
        return None;
    }
    if access.token.is_none() && access.credential.is_none() {
        if RegistrationFiles::of(home).identity().is_some() {
            return Some((RegistrationSource::Existing, access));
        }
        reader.problem(
            "the runner is not registered and no credential is set; set GITHUB_PAT, GITHUB_APP_ID with \
             GITHUB_APP_PRIVATE_KEY, RUNNER_TOKEN or ACTIONS_RUNNER_INPUT_JITCONFIG",
        );
        return None;
    }
    access.target = target::required(reader);
    Some((RegistrationSource::Register(enrolment(reader, access.target.as_ref())?), access))
}

/// For `RUNNER_DEREGISTER`.
pub fn remover(reader: &mut Reader) -> Remover {
    let problems = reader.problems.len();
    let (credential, token) = (access::credential(reader), access::registration_token(reader));
    if credential.is_none() && token.is_none() && reader.problems.len() == problems {
        reader.problem(
            "RUNNER_DEREGISTER is set, but no credential to remove the runner with; set GITHUB_PAT, \
             GITHUB_APP_ID with GITHUB_APP_PRIVATE_KEY, or RUNNER_TOKEN",
        );
    }
    let access = Access { token, credential, target: target::read(reader), route: access::route(reader) };
    Remover { access, api_address: target::api_address(reader) }
}

fn enrolment(reader: &mut Reader, target: Option<&Target>) -> Option<Enrolment> {
    let host_name = || nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    let group = reader
        .get(RUNNER_GROUP)
        .or_else(|| reader.get(RUNNER_GROUPS))
        .or_else(|| reader.get(ACTIONS_RUNNER_INPUT_RUNNERGROUP));
    let enrolment = Enrolment {
        url: target.map(Target::web_url).unwrap_or_default(),
        name: reader.get(RUNNER_NAME).or_else(|| reader.get(ACTIONS_RUNNER_INPUT_NAME)).unwrap_or_else(host_name),
        labels: reader
            .get::<Labels>(RUNNER_LABELS)
            .or_else(|| reader.get(ACTIONS_RUNNER_INPUT_LABELS))
            .unwrap_or_default()
            .0,
        group: group.filter(|_| !matches!(target, Some(Target { scope: Scope::Repository { .. }, .. }))),
        work_dir: reader.get(RUNNER_WORKDIR),
        ephemeral: reader.flag(RUNNER_EPHEMERAL) & !reader.flag(RUNNER_FEATURE_FLAG_ONCE),
        disable_update: reader.flag(DISABLE_RUNNER_UPDATE),
    };
    for (variable, value) in [
        (RUNNER_NAME, Some(&enrolment.name)),
        (RUNNER_LABELS, enrolment.labels.first()),
        (RUNNER_GROUP, enrolment.group.as_ref()),
    ] {
        if value.is_some_and(|value| value.starts_with('-')) {
            reader.reject(
                variable,
                "expected a value that does not start with '-', which the runner would silently drop",
            );
        }
    }
    target.map(|_| enrolment)
}

//! Where the runner's registration comes from.

use super::reader::Reader;
use super::values::Labels;
use super::variables::*;
use super::{Secret, target};
use crate::github::{Scope, Target};
use crate::runner::{Enrolment, Home, JitConfig, RegistrationFiles};

pub enum Source {
    Jit(JitConfig),
    Register {
        enrolment: Enrolment,
        token: Secret,
    },
    /// The home was registered before we started.
    Existing,
}

/// None only after a problem was noted.
pub fn read(reader: &mut Reader, home: &Home) -> Option<Source> {
    let problems = reader.problems.len();
    let jit = reader.secret(ACTIONS_RUNNER_INPUT_JITCONFIG, |text| {
        JitConfig::parse(text)
            .map_err(|error| format!("{error}; expected the encoded_jit_config that GitHub returned, unchanged"))
    });
    if let Some((_, config)) = jit {
        return Some(Source::Jit(config));
    }
    let token = reader.secret(RUNNER_TOKEN, one_word);
    if reader.problems.len() > problems {
        return None;
    }
    let Some((token, ())) = token else {
        if RegistrationFiles::of(home).identity().is_some() {
            return Some(Source::Existing);
        }
        reader.problem(
            "the runner is not registered and no credential is set; set RUNNER_TOKEN or ACTIONS_RUNNER_INPUT_JITCONFIG",
        );
        return None;
    };
    let target = target::read(reader);
    if target.is_none() && reader.problems.len() == problems {
        reader.problem(
            "nothing says where to register; set RUNNER_ORG, RUNNER_REPO (as owner/name) or RUNNER_ENTERPRISE",
        );
    }
    Some(Source::Register { enrolment: enrolment(reader, &target?), token })
}

fn one_word(token: &str) -> Result<(), String> {
    if token.bytes().all(|byte| byte.is_ascii_graphic()) {
        Ok(())
    } else {
        Err("expected the token alone, on one line, with no spaces in it".into())
    }
}

fn enrolment(reader: &mut Reader, target: &Target) -> Enrolment {
    let host_name = || nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    let group = reader.get(RUNNER_GROUP).or_else(|| reader.get(RUNNER_GROUPS));
    let enrolment = Enrolment {
        url: target.web_url(),
        name: reader.get(RUNNER_NAME).unwrap_or_else(host_name),
        labels: reader.get::<Labels>(RUNNER_LABELS).unwrap_or_default().0,
        group: group.filter(|_| !matches!(target.scope, Scope::Repository { .. })),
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
    enrolment
}

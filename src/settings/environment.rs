//! A private copy of the environment, and the secrets that are kept out of every other.

use std::ffi::{OsStr, OsString};

use super::variables::{self, same_name};
use crate::files::unquote;
use crate::process;

pub struct Environment {
    variables: Vec<(OsString, OsString)>,
}

impl Environment {
    /// Copies the environment and wipes the secrets from the original, which a job could read in
    /// `/proc/PID/environ`. Call it before the first thread starts.
    pub fn take() -> Self {
        let copy = Self::new(std::env::vars_os().collect());
        process::wipe_variables(|name| copy.names_a_secret(name));
        copy
    }

    pub(super) fn new(variables: Vec<(OsString, OsString)>) -> Self {
        Self { variables }
    }

    #[cfg(test)]
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        Self::new(pairs.iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        let found = self.variables.iter().find(|(key, _)| same_name(name.as_bytes(), key.as_encoded_bytes()));
        found.map(|(_, value)| value.as_os_str())
    }

    /// Whether the text has the value of one of the secrets in it. One of a few letters is no credential.
    pub(super) fn holds_a_secret(&self, text: &str) -> bool {
        let secrets = self.variables.iter().filter(|(name, _)| self.is_secret(name.as_encoded_bytes()));
        secrets
            .filter_map(|(_, value)| value.to_str())
            .map(unquote)
            .any(|value| value.len() > 16 && text.contains(value))
    }

    /// For a command that the user gave us, which may need the secrets itself.
    pub fn whole(&self) -> &[(OsString, OsString)] {
        &self.variables
    }

    /// For the runner, and so for every job.
    pub fn without_secrets(&self) -> Vec<(OsString, OsString)> {
        self.variables.iter().filter(|(name, _)| !self.names_a_secret(name.as_encoded_bytes())).cloned().collect()
    }

    /// Whether it has a secret that can do more than register one runner.
    pub fn has_api_credential(&self) -> bool {
        use variables::*;
        [GITHUB_PAT, ACTIONS_RUNNER_INPUT_PAT, GITHUB_APP_PRIVATE_KEY, GH_TOKEN]
            .into_iter()
            .any(|variable| self.secret_given_as(variable).is_some())
    }

    /// The credentials that every command which the kubelet runs in the container is started with.
    pub fn credentials_by_value(&self) -> Vec<&'static str> {
        let is_given = |name: &&str| self.has(name) && self.is_secret(name.as_bytes());
        variables::credentials().filter(is_given).collect()
    }

    /// The name by which this secret is set, if it is set and is kept from jobs.
    pub(super) fn secret_given_as(&self, variable: &variables::Variable) -> Option<String> {
        let names = [variable.name.to_owned(), format!("{}_FILE", variable.name)];
        names.into_iter().find(|name| self.has(name) && self.is_secret(variable.name.as_bytes()))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !value.is_empty())
    }

    fn names_a_secret(&self, name: &[u8]) -> bool {
        self.is_secret(name.strip_suffix(b"_FILE").unwrap_or(name))
    }

    fn is_secret(&self, name: &[u8]) -> bool {
        // Outside the evryfs operator's pods, this one is for the `gh` command in jobs.
        if name == variables::GH_TOKEN.name.as_bytes() {
            return self.has(variables::GH_ORG.name);
        }
        variables::all().any(|variable| variable.secret && same_name(variable.name.as_bytes(), name))
    }
}

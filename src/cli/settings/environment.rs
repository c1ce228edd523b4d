//! The supervisor's private copy of its environment, and the rules for which variables are secrets that child processes
//! must not inherit.

use std::ffi::{OsStr, OsString};

use super::variables::{self, same_name};
use crate::os;
use crate::os::files::unquote;

pub struct Environment {
    variables: Vec<(OsString, OsString)>,
}

impl Environment {
    /// Copies the environment and wipes the secrets from the original, which a job could read in
    /// `/proc/PID/environ`. Call it before the first thread starts.
    pub fn take() -> Self {
        let copy = Self::new(std::env::vars_os().collect());
        os::wipe_variables(|name| copy.is_secret_or_secret_file(name));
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

    /// Whether `text` contains the value of a secret variable. Values of 16 bytes or fewer are ignored: they are too
    /// short to be credentials, and would match by chance.
    pub(super) fn contains_secret_value(&self, text: &str) -> bool {
        let secrets = self.variables.iter().filter(|(name, _)| self.is_secret(name.as_encoded_bytes()));
        secrets
            .filter_map(|(_, value)| value.to_str())
            .map(unquote)
            .any(|value| value.len() > 16 && text.contains(value))
    }

    /// Every variable, secrets included. For a wrapped or sidecar command, which may need the secrets itself.
    pub fn whole(&self) -> &[(OsString, OsString)] {
        &self.variables
    }

    /// Every variable except secrets and their `NAME_FILE` forms. For the runner, whose environment every job inherits.
    pub fn without_secrets(&self) -> Vec<(OsString, OsString)> {
        self.variables
            .iter()
            .filter(|(name, _)| !self.is_secret_or_secret_file(name.as_encoded_bytes()))
            .cloned()
            .collect()
    }

    /// Whether a PAT or an App's key is set. Unlike a registration token or a JIT config, these give access to GitHub's
    /// REST API.
    pub fn has_api_credential(&self) -> bool {
        use variables::*;
        [GITHUB_PAT, ACTIONS_RUNNER_INPUT_PAT, GITHUB_APP_PRIVATE_KEY, GH_TOKEN]
            .into_iter()
            .any(|variable| self.secret_name_in_use(variable).is_some())
    }

    /// The names of the credentials that are set directly, not as `NAME_FILE`. The kubelet passes these to every exec
    /// probe and hook in the container, where a job can read them from `/proc`.
    pub fn credentials_by_value(&self) -> Vec<&'static str> {
        let is_given = |name: &&str| self.has(name) && self.is_secret(name.as_bytes());
        variables::credentials().filter(is_given).collect()
    }

    /// `NAME` or `NAME_FILE`, whichever is set, if this variable is withheld from jobs as a secret.
    pub(super) fn secret_name_in_use(&self, variable: &variables::Variable) -> Option<String> {
        let names = [variable.name.to_owned(), format!("{}_FILE", variable.name)];
        names.into_iter().find(|name| self.has(name) && self.is_secret(variable.name.as_bytes()))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !value.is_empty())
    }

    fn is_secret_or_secret_file(&self, name: &[u8]) -> bool {
        self.is_secret(name.strip_suffix(b"_FILE").unwrap_or(name))
    }

    fn is_secret(&self, name: &[u8]) -> bool {
        // `GH_TOKEN` is our credential only in the evryfs operator's pods, which set `GH_ORG`. Elsewhere it is meant
        // for the `gh` command in jobs.
        if name == variables::GH_TOKEN.name.as_bytes() {
            return self.has(variables::GH_ORG.name);
        }
        variables::all().any(|variable| variable.secret && same_name(variable.name.as_bytes(), name))
    }
}

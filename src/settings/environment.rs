//! A private copy of the environment, and the secrets that are kept out of every other.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::variable_files::{VariableFile, concerns_us};
use super::variables::{self, same_name};
use crate::process;

pub struct Environment {
    variables: Vec<(OsString, OsString)>,
    /// The variables that a file has set, each with that file.
    files: Vec<(OsString, PathBuf)>,
}

impl Environment {
    /// Copies the environment and wipes the secrets from the original, which a job could read in
    /// `/proc/PID/environ`. Call it before the first thread starts.
    pub fn take() -> Self {
        let copy = Self::new(std::env::vars_os().collect());
        process::wipe_variables(|name| copy.is_secret(name));
        copy
    }

    pub(super) fn new(variables: Vec<(OsString, OsString)>) -> Self {
        Self { variables, files: Vec::new() }
    }

    #[cfg(test)]
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        Self::new(pairs.iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// With what these files change of the variables that both the runner and we read. The last line wins.
    pub(super) fn overridden_by<'a>(&self, files: impl IntoIterator<Item = &'a VariableFile>) -> Self {
        let mut seen = Self::new(self.variables.clone());
        for file in files {
            for (name, value) in file.assignments.iter().filter(|(name, _)| concerns_us(name.as_encoded_bytes())) {
                seen.variables.retain(|(key, _)| !same_name(key.as_encoded_bytes(), name.as_encoded_bytes()));
                seen.variables.push((name.clone(), value.clone()));
                seen.files.insert(0, (name.clone(), file.path.clone()));
            }
        }
        seen
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        find(&self.variables, name).map(OsString::as_os_str)
    }

    pub(super) fn file_of(&self, name: &str) -> Option<&Path> {
        find(&self.files, name).map(PathBuf::as_path)
    }

    /// For a command that the user gave us, which may need the secrets itself.
    pub fn whole(&self) -> &[(OsString, OsString)] {
        &self.variables
    }

    /// For the runner, and so for every job.
    pub fn without_secrets(&self) -> Vec<(OsString, OsString)> {
        let secret = |name: &[u8]| self.is_secret(name.strip_suffix(b"_FILE").unwrap_or(name));
        self.variables.iter().filter(|(name, _)| !secret(name.as_encoded_bytes())).cloned().collect()
    }

    /// Whether it has a secret that can do more than register one runner.
    pub fn has_api_credential(&self) -> bool {
        use variables::*;
        [GITHUB_PAT, ACTIONS_RUNNER_INPUT_PAT, GITHUB_APP_PRIVATE_KEY, GH_TOKEN]
            .into_iter()
            .any(|variable| self.secret_given_as(variable).is_some())
    }

    /// The name by which this secret is set, if it is set and is kept from jobs.
    pub(super) fn secret_given_as(&self, variable: &variables::Variable) -> Option<String> {
        let names = [variable.name.to_owned(), format!("{}_FILE", variable.name)];
        names.into_iter().find(|name| self.has(name) && self.is_secret(variable.name.as_bytes()))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !value.is_empty())
    }

    fn is_secret(&self, name: &[u8]) -> bool {
        // Outside the evryfs operator's pods, this one is for the `gh` command in jobs.
        if name == variables::GH_TOKEN.name.as_bytes() {
            return self.has(variables::GH_ORG.name);
        }
        variables::all().any(|variable| variable.secret && same_name(variable.name.as_bytes(), name))
    }
}

fn find<'a, T>(entries: &'a [(OsString, T)], name: &str) -> Option<&'a T> {
    entries.iter().find(|(key, _)| same_name(name.as_bytes(), key.as_encoded_bytes())).map(|(_, value)| value)
}

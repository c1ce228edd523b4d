//! `Reader` parses variables and collects every error and warning, so that one failed start reports all of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use secrecy::ExposeSecret;

use super::environment::Environment;
use super::values::Value;
use super::variables::Variable;
use crate::os::files::unquote;
use crate::os::secret::{self, Secret};

const ENVIRONMENT: &str = "environment";
/// The values that actions/runner accepts as true in its `GITHUB_ACTIONS_RUNNER_*` flags.
pub const RUNNER_TRUE_VALUES: &[&str] = &["1", "true", "$true"];

/// An error in the settings, which prevents the start of any command but wrap mode. It is a message for the user, and
/// holds no secret.
#[derive(Debug, PartialEq, Eq)]
pub struct Problem {
    text: String,
    /// The setting that wrap mode does without, if that is not just the variable at fault.
    disables: Option<&'static str>,
}

impl Problem {
    /// The message, followed by what wrap mode does in place of exiting.
    pub fn with_fallback(&self) -> String {
        format!("{self}. Going on as if {} were not set", self.disables.unwrap_or("it"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

pub struct Reader<'a> {
    pub environment: &'a Environment,
    /// The variables that the command has looked up, set or not. The spelling check suggests only these.
    pub looked_up: BTreeSet<&'static str>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// For each variable that was read and is set: its parsed value and its origin, as `check` prints them.
    pub understood: BTreeMap<&'static str, (String, String)>,
}

impl<'a> Reader<'a> {
    pub fn new(environment: &'a Environment) -> Self {
        let (looked_up, understood) = Default::default();
        Self { environment, looked_up, problems: Vec::new(), warnings: Vec::new(), understood }
    }

    /// Whether the variable has a non-empty value. For flags that any value turns on.
    pub fn is_set(&mut self, variable: &Variable) -> bool {
        self.looked_up.insert(variable.name);
        let text = self.raw(variable.name);
        if let Some(text) = text {
            self.understood
                .entry(variable.name)
                .or_insert_with(|| (secret::quote(text).trim_matches('"').into(), ENVIRONMENT.into()));
        }
        text.is_some()
    }

    /// Whether the variable exists, even with an empty value.
    pub fn is_present(&mut self, variable: &Variable) -> bool {
        self.is_set(variable) || self.environment.get(variable.name).is_some()
    }

    /// Reads a shell command, keeping its quotes and line ends. `check` does not print it, since it may hold a token.
    pub fn script(&mut self, variable: &Variable) -> Option<&'a str> {
        self.looked_up.insert(variable.name);
        let text = self.environment.get(variable.name)?.to_str().map(str::trim).filter(|text| !text.is_empty())?;
        self.understood.insert(variable.name, ("a command".into(), ENVIRONMENT.into()));
        Some(text)
    }

    /// The value without surrounding space and quotes, or `None` if it is empty. It is not validated, and not recorded
    /// for `check` or the spelling check.
    pub fn raw(&self, name: &str) -> Option<&'a str> {
        Some(unquote(self.environment.get(name)?.to_str()?)).filter(|text| !text.is_empty())
    }

    /// Reads a proxy variable. If both spellings are set, the lower-case one wins, as in actions/runner.
    pub fn lower_or_upper_case(&mut self, variable: &Variable) -> Option<&'a str> {
        self.looked_up.insert(variable.name);
        let (name, text) = [variable.name.to_lowercase(), variable.name.to_owned()]
            .into_iter()
            .find_map(|name| self.raw(&name).map(|text| (name, text)))?;
        let shown = secret::redact(&secret::bare_url(text));
        self.understood.insert(variable.name, (shown, format!("{ENVIRONMENT}, {name}")));
        Some(text)
    }

    /// Parses the variable. `None` if it is unset, or if it is invalid, in which case a problem is recorded.
    pub fn get<T: Value>(&mut self, variable: &Variable) -> Option<T> {
        self.looked_up.insert(variable.name);
        let text = self.text(variable.name)?;
        // A secret in an ordinary variable is refused, because accepted values appear in logs, in the status and in
        // requests to other servers.
        let without_login = if text.contains("://") { secret::bare_url(text) } else { text.to_owned() };
        if secret::looks_like_a_secret(&without_login) || self.environment.contains_secret_value(&without_login) {
            self.refuse(
                variable,
                secret::HIDDEN.into(),
                "this looks like a secret, which does not belong in this variable",
            );
            return None;
        }
        let value = T::parse(text).map_err(|accepted| self.reject(variable, accepted)).ok()?;
        self.understood.insert(variable.name, (secret::redact(&value.show()), ENVIRONMENT.into()));
        Some(value)
    }

    pub fn flag(&mut self, variable: &Variable) -> bool {
        self.get(variable).unwrap_or(false)
    }

    /// Reads a flag as actions/runner does: it is on only if its value is one of `words`, ignoring case. A value that
    /// is not clearly false either gets a warning.
    pub fn runner_flag(&mut self, variable: &Variable, words: &[&str]) -> bool {
        self.looked_up.insert(variable.name);
        let Some(text) = self.raw(variable.name) else { return false };
        let on = words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if !on && bool::parse(text.trim_start_matches('$')) != Ok(false) {
            let name = variable.name;
            self.warnings.push(format!("{name} counts as false, as it does for the runner; write true or false"));
        }
        self.understood.insert(variable.name, (on.show(), ENVIRONMENT.into()));
        on
    }

    /// Reads a secret from `NAME` or `NAME_FILE`. Returns a handle for reading it again, and the result of `parse` on
    /// its current value. Error messages never include the value.
    pub fn secret<T>(
        &mut self,
        variable: &Variable,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<(Secret, T)> {
        self.looked_up.insert(variable.name);
        let file_name = format!("{}_FILE", variable.name);
        let (name, secret) = match (self.text(variable.name), self.text(&file_name)) {
            (None, None) => return None,
            (Some(value), None) => (variable.name, Secret::Value(value.into())),
            (None, Some(path)) => (file_name.as_str(), Secret::File { variable: file_name.clone(), path: path.into() }),
            (Some(_), Some(_)) => {
                self.problem(format!("{} and {file_name} are both set; keep one", variable.name));
                return None;
            }
        };
        let value = secret.read_now();
        let origin = match &secret {
            Secret::Value(_) => ENVIRONMENT.into(),
            Secret::File { path, .. } if value.is_ok() => format!("file {}", path.display()),
            Secret::File { .. } => format!("{file_name}, refused"),
        };
        self.understood.insert(variable.name, (secret::HIDDEN.into(), origin));
        let parsed = value.and_then(|value| parse(value.expose_secret()).map_err(|cause| format!("{name}: {cause}")));
        parsed.map_err(|problem| self.problem(problem)).ok().map(|parsed| (secret, parsed))
    }

    /// Records the problem `NAME="value": why`. The value is hidden if it could be a secret.
    pub fn reject(&mut self, variable: &Variable, why: impl fmt::Display) {
        let value = self.environment.get(variable.name).unwrap_or_default().to_string_lossy();
        self.refuse(variable, secret::quote(&value), why);
    }

    fn refuse(&mut self, variable: &Variable, shown: String, why: impl fmt::Display) {
        self.problem(format!("{}={shown}: {why}", variable.name));
        self.understood.insert(variable.name, (shown, format!("{ENVIRONMENT}, refused")));
    }

    pub fn problem(&mut self, text: impl Into<String>) {
        let text = text.into();
        if self.problems.iter().all(|problem| problem.text != text) {
            self.problems.push(Problem { text, disables: None });
        }
    }

    /// Reads what the setting `feature` needs, and returns None if any of that has a problem. The defaults are no
    /// substitute there, since they would send a request or a credential to a server that the user did not mean.
    pub fn all_or_nothing<T>(&mut self, feature: &Variable, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = self.problems.len();
        let value = read(self);
        self.problems[before..].iter_mut().for_each(|problem| problem.disables = Some(feature.name));
        value.filter(|_| self.problems.len() == before)
    }

    fn text(&mut self, name: &str) -> Option<&'a str> {
        if self.environment.get(name)?.to_str().is_none() {
            self.problem(format!("{name}: expected UTF-8 text"));
        }
        self.raw(name)
    }
}

//! Reads variables and collects every problem, so that one start names them all.

use std::fmt;
use std::path::PathBuf;

use secrecy::ExposeSecret;

use super::values::Value;
use super::variables::Variable;
use super::{Environment, Secret};

/// A value is shown up to this many characters.
const SHOWN: usize = 120;

#[derive(Debug, PartialEq, Eq)]
pub struct Problem(String);

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

pub struct Reader<'a> {
    environment: &'a Environment,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(environment: &'a Environment) -> Self {
        Self { environment, problems: Vec::new(), warnings: Vec::new() }
    }

    /// For reading again what has been, or will be, checked.
    pub fn without_notes(&self) -> Self {
        Self::new(self.environment)
    }

    pub fn is_set(&self, variable: &Variable) -> bool {
        self.environment.get(variable.name).is_some_and(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
    }

    pub fn get<T: Value>(&mut self, variable: &Variable) -> Option<T> {
        let text = self.text(variable.name)?;
        T::parse(text).map_err(|accepted| self.reject(variable, accepted)).ok()
    }

    pub fn flag(&mut self, variable: &Variable) -> bool {
        self.get(variable).unwrap_or(false)
    }

    /// The secret, and what `parse` makes of its present value. No problem shows that value.
    pub fn secret<T>(
        &mut self,
        variable: &Variable,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<(Secret, T)> {
        let file_name = format!("{}_FILE", variable.name);
        let (name, secret) = match (self.text(variable.name), self.text(&file_name)) {
            (None, None) => return None,
            (Some(value), None) => (variable.name, Secret::Value(value.into())),
            (None, Some(path)) => (file_name.as_str(), Secret::File(PathBuf::from(path))),
            (Some(_), Some(_)) => {
                self.problem(format!("{} and {file_name} are both set; keep one", variable.name));
                return None;
            }
        };
        let parsed = secret.read().and_then(|value| parse(value.expose_secret()));
        parsed.map_err(|cause| self.problem(format!("{name}: {cause}"))).ok().map(|parsed| (secret, parsed))
    }

    /// Names the variable and its value, then `why`.
    pub fn reject(&mut self, variable: &Variable, why: impl fmt::Display) {
        let value = self.environment.get(variable.name).unwrap_or_default().to_string_lossy();
        let mut shown: String = without_password(&value).chars().take(SHOWN).collect();
        if value.chars().count() > SHOWN {
            shown.push('…');
        }
        self.problem(format!("{}={shown:?}: {why}", variable.name));
    }

    pub fn problem(&mut self, text: impl Into<String>) {
        self.problems.push(Problem(text.into()));
    }

    fn text(&mut self, name: &str) -> Option<&'a str> {
        let text = self.environment.get(name)?.to_str();
        if text.is_none() {
            self.problem(format!("{name}: expected UTF-8 text"));
        }
        text.map(unquote).filter(|text| !text.is_empty())
    }
}

/// `docker run --env-file` and compose's list form keep the quotes that a shell would remove.
pub fn unquote(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let inner = ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote)));
    inner.unwrap_or(text).trim()
}

/// A URL may carry `user:password@`.
pub fn without_password(text: &str) -> String {
    let start = text.find("://").map_or(0, |scheme| scheme + 3);
    match text.rfind('@') {
        Some(at) if at >= start && text.contains(':') => format!("{}***{}", &text[..start], &text[at..]),
        _ => text.to_owned(),
    }
}

//! Reads variables and collects every problem, so that one start names them all.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use secrecy::ExposeSecret;

use super::Environment;
use super::values::Value;
use super::variables::Variable;
use crate::files::unquote;
use crate::secret::Secret;

/// A value is shown up to this many characters.
const SHOWN: usize = 120;
const ENVIRONMENT: &str = "environment";

#[derive(Debug, PartialEq, Eq)]
pub struct Problem(String);

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

pub struct Reader<'a> {
    pub environment: &'a Environment,
    /// The variables that the command has looked for, set or not.
    pub asked: BTreeSet<&'static str>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// Each variable that was read and is set: its value as understood, and where it came from.
    pub understood: BTreeMap<&'static str, (String, String)>,
}

impl<'a> Reader<'a> {
    pub fn new(environment: &'a Environment) -> Self {
        let (asked, understood) = Default::default();
        Self { environment, asked, problems: Vec::new(), warnings: Vec::new(), understood }
    }

    /// For a variable of which any value means yes.
    pub fn is_set(&mut self, variable: &Variable) -> bool {
        self.asked.insert(variable.name);
        let (text, origin) = (self.raw(variable.name), self.origin(variable.name));
        if let Some(text) = text {
            self.understood.entry(variable.name).or_insert_with(|| (without_password(text), origin));
        }
        text.is_some()
    }

    /// Set at all, even if empty.
    pub fn is_present(&mut self, variable: &Variable) -> bool {
        self.is_set(variable) || self.environment.get(variable.name).is_some()
    }

    /// Shell text, whose quotes and line ends are its own. It is not shown, since it may hold a token.
    pub fn script(&mut self, variable: &Variable) -> Option<&'a str> {
        self.asked.insert(variable.name);
        let text = self.environment.get(variable.name)?.to_str().map(str::trim).filter(|text| !text.is_empty())?;
        self.understood.insert(variable.name, ("a command".into(), ENVIRONMENT.into()));
        Some(text)
    }

    /// Unchecked, and not noted: for variables that are not ours.
    pub fn raw(&self, name: &str) -> Option<&'a str> {
        let text = self.environment.get(name)?.to_str()?;
        // The runner keeps the quotes of a line in a file.
        Some(if self.environment.file_of(name).is_some() { text.trim() } else { unquote(text) })
            .filter(|text| !text.is_empty())
    }

    /// Lower case wins, as in the runner.
    pub fn either_case(&mut self, variable: &Variable) -> Option<&'a str> {
        self.asked.insert(variable.name);
        let (name, text) = [variable.name.to_lowercase(), variable.name.to_owned()]
            .into_iter()
            .find_map(|name| self.raw(&name).map(|text| (name, text)))?;
        self.understood.insert(variable.name, (without_password(text), format!("{}, {name}", self.origin(&name))));
        Some(text)
    }

    pub fn get<T: Value>(&mut self, variable: &Variable) -> Option<T> {
        self.asked.insert(variable.name);
        let text = self.text(variable.name)?;
        let value = T::parse(text).map_err(|accepted| self.reject(variable, accepted)).ok()?;
        self.understood.insert(variable.name, (without_password(&value.show()), self.origin(variable.name)));
        Some(value)
    }

    pub fn flag(&mut self, variable: &Variable) -> bool {
        self.get(variable).unwrap_or(false)
    }

    /// A flag of the runner's, which is on for these words alone, in any case.
    pub fn runner_flag(&mut self, variable: &Variable, words: &[&str]) -> bool {
        self.asked.insert(variable.name);
        let Some(text) = self.raw(variable.name) else { return false };
        let on = words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if !on && bool::parse(text.trim_start_matches('$')) != Ok(false) {
            let name = variable.name;
            self.warnings.push(format!("{name} counts as false, as it does for the runner; write true or false"));
        }
        self.understood.insert(variable.name, (on.show(), self.origin(variable.name)));
        on
    }

    /// The secret, and what `parse` makes of its present value. No problem shows that value.
    pub fn secret<T>(
        &mut self,
        variable: &Variable,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<(Secret, T)> {
        self.asked.insert(variable.name);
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
        let origin = match &secret {
            Secret::Value(_) => self.origin(name),
            Secret::File(path) => format!("file {}", path.display()),
        };
        self.understood.insert(variable.name, ("***".into(), origin));
        let parsed = secret.read_now().and_then(|value| parse(value.expose_secret()));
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
        self.understood
            .insert(variable.name, (format!("{shown:?}"), format!("{}, refused", self.origin(variable.name))));
    }

    pub fn problem(&mut self, text: impl Into<String>) {
        let problem = Problem(text.into());
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    fn text(&mut self, name: &str) -> Option<&'a str> {
        if self.environment.get(name)?.to_str().is_none() {
            self.problem(format!("{name}: expected UTF-8 text"));
        }
        self.raw(name)
    }

    fn origin(&self, name: &str) -> String {
        self.environment.file_of(name).map_or(ENVIRONMENT.into(), |file| format!("file {}", file.display()))
    }
}

/// A URL may carry `user:password@`.
pub fn without_password(text: &str) -> String {
    let start = text.find("://").map_or(0, |scheme| scheme + 3);
    match text.rfind('@') {
        Some(at) if at >= start && text.contains(':') => format!("{}***{}", &text[..start], &text[at..]),
        _ => text.to_owned(),
    }
}

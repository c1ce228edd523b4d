//! Finds variables that were probably meant to be ours. A pod has many of other programs', so a likeness must be close.

use strsim::osa_distance;

use super::reader::Reader;
use super::variables::{self, *};

/// Names that are close to ours and are somebody else's: a job's, and those of myoung34's image.
const FOREIGN: [&str; 4] = ["GITHUB_PATH", "APP_PRIVATE_KEY", "NO_DEFAULT_LABELS", "ORG_RUNNER"];
/// We read these too, but what looks like them is more likely meant for another program.
const SHARED: [&Variable; 7] = [GITHUB_TOKEN, GH_TOKEN, GH_ORG, GH_REPO, MTU, NO_COLOR, RUNNER_ARGS];
/// Words that people add to a name, or leave out, with no change in meaning.
const FILLERS: [&str; 8] = ["IN", "SECONDS", "SECOND", "SECS", "SEC", "S", "MINUTES", "MS"];
const SHORT_FORMS: [(&str, &str); 5] = [
    ("ADDRESS", "ADDR"),
    ("DIRECTORY", "DIR"),
    ("ORGANISATION", "ORG"),
    ("ORGANIZATION", "ORG"),
    ("REPOSITORY", "REPO"),
];
/// In a shorter name, one other letter makes another name.
const LETTERS_FOR_A_TYPO: usize = 8;
const LETTERS_FOR_TWO_TYPOS: usize = 14;

/// Only the variables that the command has asked for count. In wrap mode the others may be the script's own.
pub fn warnings(reader: &Reader) -> Vec<String> {
    let set = reader.environment.whole().iter().filter(|(_, value)| !value.is_empty());
    among(set.filter_map(|(name, _)| name.to_str()), reader)
}

/// The same for names that are not in the reader's own environment.
pub fn among<'a>(names: impl Iterator<Item = &'a str>, reader: &Reader) -> Vec<String> {
    let mut targets = Vec::new();
    for variable in variables::all().filter(|variable| reader.asked.contains(variable.name)) {
        if SHARED.iter().all(|shared| shared.name != variable.name) {
            // Jobs have GitHub credentials under names like ours, so a loose likeness counts only if the start fails.
            let loosely = !variable.name.starts_with("GITHUB_") || !reader.problems.is_empty();
            targets.push((Name::new(variable.name), loosely));
            targets.extend(variable.secret.then(|| (Name::new(&format!("{}_FILE", variable.name)), false)));
        }
    }
    let unknown = names.filter(|name| !is_ours(name)).map(Name::new);
    let warning = |name: Name| {
        let meant = name.meant(&targets)?;
        Some(format!("{} is not a setting, so it has no effect; did you mean {meant}?", name.text.escape_debug()))
    };
    unknown.filter(|name| !name.is_foreign()).filter_map(warning).collect()
}

fn is_ours(name: &str) -> bool {
    let names = |variable: &Variable, name: &str| same_name(variable.name.as_bytes(), name.as_bytes());
    variables::all().any(|variable| {
        names(variable, name)
            || (variable.secret && name.strip_suffix("_FILE").is_some_and(|name| names(variable, name)))
    }) || ["http_proxy", "https_proxy", "no_proxy"].contains(&name)
}

struct Name {
    text: String,
    /// In upper case and in their short forms, without fillers.
    words: Vec<String>,
    letters: String,
}

impl Name {
    fn new(text: &str) -> Self {
        let upper = text.to_ascii_uppercase();
        let words = upper.split(|character: char| !character.is_ascii_alphanumeric());
        let words = Vec::from_iter(words.filter(|word| !word.is_empty() && !FILLERS.contains(word)).map(short_form));
        Self { text: text.to_owned(), letters: words.concat(), words }
    }

    /// Kubernetes sets `NAME_SERVICE_HOST`, and several with `PORT`, for each Service of the namespace. A number at the
    /// end or `_` at the start marks a copy that somebody has made on purpose.
    fn is_foreign(&self) -> bool {
        FOREIGN.contains(&self.text.as_str())
            || self.text.ends_with("_SERVICE_HOST")
            || self.words.iter().any(|word| word == "PORT")
            || self.text.ends_with(|last: char| last.is_ascii_digit())
            || self.text.starts_with('_')
    }

    /// With each target comes whether a likeness of whole words counts.
    fn meant(&self, targets: &[(Self, bool)]) -> Option<String> {
        let typos = targets.iter().filter_map(|(target, _)| Some((self.typos_from(target)?, target)));
        if let Some((_, target)) = typos.min_by_key(|(typos, _)| *typos) {
            return Some(target.text.clone());
        }
        let alike = targets.iter().filter(|(target, loosely)| *loosely && self.has_the_words_of(target));
        let alike = Vec::from_iter(alike.map(|(target, _)| target.text.as_str()));
        // A name as general as RUNNER_URL or RUNNER_DIR is like several of ours, and is none of them.
        (alike.len() == 1 || (alike.len() > 1 && self.words.len() > 2)).then(|| alike.join(" or "))
    }

    fn typos_from(&self, target: &Self) -> Option<usize> {
        let allowed = match target.letters.len() {
            ..LETTERS_FOR_A_TYPO => 0,
            // GITLAB is two letters from GITHUB.
            LETTERS_FOR_TWO_TYPOS.. if alike(self.words.first()?, target.words.first()?) => 2,
            _ => 1,
        };
        (self.letters.len().abs_diff(target.letters.len()) <= allowed)
            .then(|| osa_distance(&self.letters, &target.letters))
            .filter(|typos| *typos <= allowed)
    }

    /// In any order, and with one more, one fewer or, in a long name, one other.
    fn has_the_words_of(&self, target: &Self) -> bool {
        let has = |name: &Self, word: &str| name.words.iter().any(|candidate| alike(word, candidate));
        let all_in = |some: &Self, other: &Self| some.words.iter().all(|word| has(other, word));
        let for_the_runner = |name: &Self| name.words.first().is_some_and(|first| first == "RUNNER");
        let (count, wanted) = (self.words.len(), target.words.len());
        if count == wanted + 1 {
            wanted > 2 && for_the_runner(self) && for_the_runner(target) && all_in(target, self)
        } else if count + 1 == wanted {
            (count > 2 || (count == 2 && for_the_runner(self))) && all_in(self, target)
        } else {
            let others = |name: &Self, other: &Self| name.words.iter().filter(|word| !has(other, word)).count();
            let allowed = usize::from(wanted > 3 && for_the_runner(self) && self.words.last() == target.words.last());
            count == wanted && others(self, target).max(others(target, self)) <= allowed
        }
    }
}

fn short_form(word: &str) -> String {
    SHORT_FORMS.into_iter().find(|(long, _)| *long == word).map_or(word, |(_, short)| short).to_owned()
}

fn alike(word: &str, other: &str) -> bool {
    word == other
        || (word.len().min(other.len()) > 4 && word.len().abs_diff(other.len()) <= 1 && osa_distance(word, other) == 1)
}

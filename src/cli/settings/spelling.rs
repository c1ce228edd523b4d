//! Warns about environment variables that look like a misspelling of a setting.
//!
//! A pod has many variables of other programs, and `inject --check` fails on such a warning. So only two close
//! matches count: a typo, and a setting's whole name followed by a further word such as `_SECONDS`.

use strsim::osa_distance;

use super::reader::Reader;
use super::variables;
use super::variables::*;

/// Real variables that the rules below would take for a misspelling.
const KNOWN_OTHERS: [&str; 3] = ["GITHUB_PATH", "http_proxy", "https_proxy"];
/// Settings that are never suggested: a name close to one of these is more likely meant for another program.
const NEVER_SUGGESTED: [&Variable; 8] = [GITHUB_TOKEN, GH_TOKEN, GH_ORG, GH_REPO, MTU, NO_COLOR, NO_PROXY, RUNNER_ARGS];
/// A `RUNNER_` name of this length may have two typos. In a shorter one, two edits often give another real name.
const LONG_NAME: usize = 16;

/// One warning for each variable in the reader's environment that looks like a misspelling.
pub fn warnings(reader: &Reader) -> Vec<String> {
    let set = reader.environment.whole().iter().filter(|(_, value)| !value.is_empty());
    warnings_for_names(set.filter_map(|(name, _)| name.to_str()), reader)
}

/// One warning for each of `names` that looks like a misspelling. Only settings that the command has looked up are
/// suggested, because in wrap mode a name close to any other setting may belong to the wrapped script.
pub fn warnings_for_names<'a>(names: impl Iterator<Item = &'a str>, reader: &Reader) -> Vec<String> {
    let candidates = variables::all()
        .filter(|variable| reader.looked_up.contains(variable.name))
        .filter(|variable| NEVER_SUGGESTED.iter().all(|other| other.name != variable.name));
    let candidates = Vec::from_iter(candidates.flat_map(accepted_names));
    let warning = |name: &str| {
        let matches = candidates.iter().filter_map(|setting| Some((distance_if_close(name, setting)?, setting)));
        let (_, meant) = matches.min()?;
        Some(format!("{} is not a setting, so it has no effect; did you mean {meant}?", name.escape_debug()))
    };
    names.filter(|name| !is_setting(name) && !is_deliberate(name)).filter_map(warning).collect()
}

/// The variable's name and, for a secret, `NAME_FILE`.
fn accepted_names(variable: &Variable) -> impl Iterator<Item = String> {
    let file_name = variable.secret.then(|| format!("{}_FILE", variable.name));
    [variable.name.to_owned()].into_iter().chain(file_name)
}

fn is_setting(name: &str) -> bool {
    variables::all().flat_map(accepted_names).any(|setting| same_name(setting.as_bytes(), name.as_bytes()))
}

/// Whether the name is evidently no mistake. Kubernetes sets `NAME_SERVICE_HOST` and several names with `_PORT` for
/// each Service in the namespace, and people mark a copy of a variable with a final digit or a leading `_`.
fn is_deliberate(name: &str) -> bool {
    KNOWN_OTHERS.contains(&name)
        || name.ends_with("_SERVICE_HOST")
        || name.split('_').any(|word| word == "PORT")
        || name.ends_with(|last: char| last.is_ascii_digit())
        || name.starts_with('_')
}

/// The edit distance between the two names, ignoring case and punctuation, if `name` is probably meant as `setting`.
fn distance_if_close(name: &str, setting: &str) -> Option<usize> {
    let distance = osa_distance(&letters(name), &letters(setting));
    // Other prefixes get the strict rule: `GITLAB_` is only two edits from `GITHUB_`.
    let has_runner_prefix = setting.starts_with("RUNNER_");
    let allowed = if has_runner_prefix && setting.len() >= LONG_NAME { 2 } else { 1 };
    // Other programs extend the names of two words, as in `RUNNER_NAME_PREFIX` and `RUNNER_GROUP_ID`.
    let is_specific = has_runner_prefix && setting.split('_').count() > 2;
    let has_extra_word = is_specific && name.strip_prefix(setting).is_some_and(|rest| rest.starts_with('_'));
    (distance <= allowed || has_extra_word).then_some(distance)
}

fn letters(name: &str) -> String {
    name.to_ascii_uppercase().replace(|character: char| !character.is_ascii_alphanumeric(), "")
}

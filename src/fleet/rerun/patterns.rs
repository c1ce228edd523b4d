//! The patterns of `--workflow`, `--repo`, `--event` and `--ignore-job`. One that starts with `!` excludes.
//!
//! A pattern that can match nothing is refused. Lost jobs would otherwise silently never run again or, if the pattern
//! excludes, silently run again.

use std::fmt;

use glob::MatchOptions;

const DIRECTORY: &str = ".github/workflows/";
const ENDINGS: [&str; 2] = [".yml", ".yaml"];

/// The name for the push of a tag. GitHub calls it `push`, as it does the push of a branch.
pub const TAG: &str = "tag";
const USUAL_EVENTS: [&str; 2] = ["push", "pull_request"];
const OTHER_EVENTS: &str = "tag branch_protection_rule check_run check_suite create delete deployment deployment_status \
    discussion discussion_comment dynamic fork gollum image_version issue_comment issues label merge_group milestone \
    page_build public pull_request_review pull_request_review_comment pull_request_target registry_package release \
    repository_dispatch schedule status watch workflow_dispatch workflow_run";

#[derive(Clone, Debug)]
pub struct Pattern {
    glob: glob::Pattern,
    excludes: bool,
    ignores_case: bool,
}

impl Pattern {
    /// Parses a pattern, of which `read_name` checks and cleans the part after any `!`.
    fn parse(text: &str, read_name: impl FnOnce(&str) -> Result<&str, String>) -> Result<Self, String> {
        let (excludes, name) = text.trim().strip_prefix('!').map_or((false, text.trim()), |name| (true, name.trim()));
        let glob = glob::Pattern::new(read_name(name)?).map_err(|error| error.msg)?;
        // An exclusion that differs from a name only by case is still meant to keep that name out.
        Ok(Self { glob, excludes, ignores_case: excludes })
    }

    /// A pattern for a workflow's file name.
    pub fn workflow(text: &str) -> Result<Self, String> {
        Self::parse(text, |name| {
            let name = one_pattern(name)?.trim_start_matches("./").trim_start_matches(DIRECTORY);
            let can_match = name.contains(['*', '?', '[']) || ENDINGS.iter().any(|end| name.ends_with(end));
            match can_match && !name.contains('/') {
                true => Ok(name),
                false => {
                    Err("expected the name of a workflow's file, such as ci.yml, or a pattern such as 'test-*'".into())
                }
            }
        })
    }

    /// A pattern for a repository's name, with or without its owner.
    pub fn repository(text: &str) -> Result<Self, String> {
        let pattern = Self::parse(text, |name| match one_pattern(name)?.split('/').count() {
            1..=2 if !name.split('/').any(str::is_empty) => Ok(name),
            _ => Err("expected a repository's name, such as app or my-org/app, or a pattern such as 'team-*'".into()),
        })?;
        Ok(Self { ignores_case: true, ..pattern })
    }

    pub fn event(text: &str) -> Result<Self, String> {
        let pattern = Self::parse(text, one_pattern)?;
        match USUAL_EVENTS.into_iter().chain(OTHER_EVENTS.split(' ')).any(|event| pattern.matches(event)) {
            true => Ok(pattern),
            false => {
                Err("expected an event that starts a workflow, such as tag, release, schedule, workflow_dispatch \
                          or merge_group"
                    .into())
            }
        }
    }

    /// A pattern for a job's name as GitHub shows it. The name of a matrix's leg can have commas and braces.
    pub fn job(text: &str) -> Result<Self, String> {
        Self::parse(text, |name| match name.is_empty() {
            true => Err("expected a job's name as the run shows it, or a pattern such as 'nightly*'".into()),
            false => Ok(name),
        })
    }

    /// A name also matches if it is the pattern's very text, since it can have brackets of its own.
    fn matches(&self, name: &str) -> bool {
        let options = MatchOptions { case_sensitive: !self.ignores_case, ..MatchOptions::new() };
        self.glob.as_str() == name || self.glob.matches_with(name, options)
    }

    pub(super) fn matches_repository(&self, full_name: &str) -> bool {
        let has_owner = self.glob.as_str().contains('/');
        self.matches(if has_owner { full_name } else { full_name.rsplit('/').next().unwrap_or(full_name) })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", if self.excludes { "!" } else { "" }, self.glob)
    }
}

fn one_pattern(name: &str) -> Result<&str, String> {
    match name.contains([',', '{']) || name.split_whitespace().skip(1).any(|word| word.starts_with('!')) {
        true => Err("lists and braces are not expanded; give each pattern as an argument of its own".into()),
        false => Ok(name),
    }
}

/// The patterns of one option. Their order does not matter: an exclusion always wins.
pub struct Patterns(pub Vec<Pattern>);

impl Patterns {
    pub fn only_exclude(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|pattern| pattern.excludes)
    }

    fn choose(&self, is_chosen_by_default: bool, matches: impl Fn(&Pattern) -> bool) -> bool {
        let any = |excludes| self.0.iter().any(|pattern| pattern.excludes == excludes && matches(pattern));
        (is_chosen_by_default || any(false)) && !any(true)
    }

    pub(super) fn choose_name(&self, name: &str) -> bool {
        self.choose(false, |pattern| pattern.matches(name))
    }

    /// The patterns add to the usual events.
    pub(super) fn choose_event(&self, event: &str) -> bool {
        self.choose(USUAL_EVENTS.contains(&event), |pattern| pattern.matches(event))
    }

    /// With no pattern that includes, every repository is chosen that none excludes.
    pub(super) fn choose_repository(&self, full_name: &str) -> bool {
        self.choose(self.0.iter().all(|pattern| pattern.excludes), |pattern| pattern.matches_repository(full_name))
    }
}

/// Returns the workflow's file name from a run's `path`. The path may end in `@` and a ref, which can have slashes of
/// its own.
pub fn file_name(path: &str) -> &str {
    let before_ref = ENDINGS.iter().filter_map(|end| Some(path.find(&format!("{end}@"))? + end.len())).min();
    let file = &path[..before_ref.unwrap_or(path.len())];
    file.rsplit('/').next().unwrap_or(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_files_name_is_matched() {
        for (glob, path, matches) in [
            ("ci.yml", ".github/workflows/ci.yml", true),
            ("ci.yml", ".github/workflows/deploy-ci.yml", false),
            (".github/workflows/ci.yml", ".github/workflows/ci.yml", true),
            ("ci.y*ml", "org/shared/.github/workflows/ci.yaml@refs/heads/main", true),
            ("ci.yml", ".github/workflows/deploy.yml@refs/heads/ci.yml", false),
            ("*work*", ".github/workflows/deploy.yml", false),
            ("test-[a-c].yml", ".github/workflows/test-b.yml", true),
            ("*", "dynamic/dependabot/dependabot-updates", true),
        ] {
            assert_eq!(Pattern::workflow(glob).unwrap().matches(file_name(path)), matches, "{glob} {path}");
        }
    }

    #[test]
    fn a_pattern_that_would_match_nothing_is_refused() {
        for glob in ["", "CI", "ci.yml,lint.yml", "*.{yml,yaml}", "org/repo/ci.yml", "[a.yml", "!", "* !deploy*"] {
            assert!(Pattern::workflow(glob).is_err(), "{glob}");
        }
    }
}

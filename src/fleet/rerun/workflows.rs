//! The `--workflow` patterns, which name the workflows that may be re-run.

use std::str::FromStr;

use glob::Pattern;

const DIRECTORY: &str = ".github/workflows/";
const ENDINGS: [&str; 2] = [".yml", ".yaml"];

/// A pattern for a workflow's file name.
#[derive(Clone, Debug)]
pub struct WorkflowGlob(Pattern);

impl FromStr for WorkflowGlob {
    type Err = String;

    /// Parses a pattern. A pattern that can match no workflow is refused, because lost jobs would then silently never
    /// be re-run.
    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().trim_start_matches("./").trim_start_matches(DIRECTORY);
        if name.contains([',', '{']) {
            return Err("lists and braces are not expanded; give each pattern as an argument of its own".into());
        }
        if name.contains('/') || !(name.contains(['*', '?', '[']) || ENDINGS.iter().any(|end| name.ends_with(end))) {
            return Err("expected the name of a workflow's file, such as ci.yml, or a pattern such as 'test-*'".into());
        }
        Pattern::new(name).map(Self).map_err(|error| error.msg.into())
    }
}

impl WorkflowGlob {
    pub fn matches(&self, path: &str) -> bool {
        self.0.matches(file_name(path))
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
            assert_eq!(glob.parse::<WorkflowGlob>().unwrap().matches(path), matches, "{glob} {path}");
        }
    }

    #[test]
    fn a_pattern_that_would_match_nothing_is_refused() {
        for glob in ["", "CI", "ci.yml,lint.yml", "*.{yml,yaml}", "org/repo/ci.yml", "[a.yml"] {
            assert!(glob.parse::<WorkflowGlob>().is_err(), "{glob}");
        }
    }
}

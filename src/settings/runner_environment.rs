//! The environment that the runner gets, and so every job.

use std::ffi::OsString;
use std::path::Path;

use super::Environment;
use crate::files;

const ARC_HOOKS: [(&str, &str); 2] = [
    ("ACTIONS_RUNNER_HOOK_JOB_STARTED", "/etc/arc/hooks/job-started.sh"),
    ("ACTIONS_RUNNER_HOOK_JOB_COMPLETED", "/etc/arc/hooks/job-completed.sh"),
];
const UNSET_BY_ARC: [&str; 4] = ["RUNNER_NAME", "RUNNER_REPO", "STARTUP_DELAY_IN_SECONDS", "DISABLE_WAIT_FOR_DOCKER"];

pub fn build(environment: &Environment, arc_layout: bool) -> Vec<(OsString, OsString)> {
    let mut variables = environment.without_secrets();
    let mut set = |name: &str, value: Option<&str>| {
        variables.retain(|(key, _)| key != name);
        variables.extend(value.map(|value| (name.into(), value.into())));
    };
    // A hook that names a missing file fails every job.
    for (name, script) in ARC_HOOKS {
        if environment.get(name).is_none_or(|own| own.is_empty()) && Path::new(script).is_file() {
            set(name, Some(script));
        }
    }
    // Elsewhere the file is the distribution's, and would replace the image's PATH.
    if arc_layout {
        UNSET_BY_ARC.into_iter().for_each(|name| set(name, None));
        assignments(&files::read_text("/etc/environment".as_ref()).unwrap_or_default())
            .for_each(|(name, value)| set(name, Some(value)));
    }
    variables
}

/// Literally, as ARC passes the lines to `env`: no quoting, and no `$NAME`, which could reach a secret.
fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_name =
        |name: &str| !name.is_empty() && !name.contains(|letter: char| letter.is_whitespace() || letter == '#');
    text.lines()
        .filter(|line| !line.contains('\0'))
        .filter_map(|line| line.trim_start().split_once('='))
        .filter(move |(name, _)| is_name(name))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn values_are_literal_and_other_lines_are_skipped(
            pairs in vec(("[A-Za-z_]{1,8}", "[ -~]{0,20}"), 0..5),
            noise in select(vec!["", "# A=b", "#A=b", "no sign", "=value"]),
            line_end in select(vec!["\n", "\r\n"]),
        ) {
            let text: String = pairs.iter().map(|(name, value)| format!("{noise}{line_end}{name}={value}{line_end}")).collect();
            prop_assert_eq!(assignments(&text).map(|(name, value)| (name.to_owned(), value.to_owned())).collect::<Vec<_>>(), pairs);
        }
    }
}

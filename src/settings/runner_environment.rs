//! The environment that the runner gets, and so every job.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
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
    let mut set = |name: &OsStr, value: Option<&OsStr>| {
        variables.retain(|(key, _)| key != name);
        variables.extend(value.map(|value| (name.into(), value.into())));
    };
    // A hook that names a missing file fails every job.
    for (name, script) in ARC_HOOKS {
        if environment.get(name).is_none_or(|own| own.is_empty()) && Path::new(script).is_file() {
            set(name.as_ref(), Some(script.as_ref()));
        }
    }
    // Elsewhere the file is the distribution's, and would replace the image's PATH.
    if arc_layout {
        UNSET_BY_ARC.into_iter().for_each(|name| set(name.as_ref(), None));
        let bytes = files::read_small("/etc/environment".as_ref()).unwrap_or_default();
        // Variables are bytes, so a file in a legacy encoding passes as it is.
        assignments(&files::decode(&bytes).map_or(bytes, String::into_bytes))
            .for_each(|(name, value)| set(name, Some(value)));
    }
    variables
}

/// Literally, as ARC passes the lines to `env`: no quoting, and no `$NAME`, which could reach a secret.
fn assignments(bytes: &[u8]) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    bytes.split(|&byte| byte == b'\n').filter(|line| !line.contains(&0)).filter_map(|line| {
        let line = line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start();
        let (name, value) = line.split_at(memchr::memchr(b'=', line)?);
        let is_name = !name.is_empty() && !name.iter().any(|&byte| byte.is_ascii_whitespace() || byte == b'#');
        is_name.then(|| (OsStr::from_bytes(name), OsStr::from_bytes(&value[1..])))
    })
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
            prop_assert_eq!(assignments(text.as_bytes()).map(|(name, value)| (name.display().to_string(), value.display().to_string())).collect::<Vec<_>>(), pairs);
        }
    }
}

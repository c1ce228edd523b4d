//! The two files that change the runner's environment, each read as its own reader does: with no quoting, and no
//! `$NAME`, which could reach a secret. A job can write them, so no setting of the supervisor's comes from them.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Environment;
use super::variables::*;
use crate::files;

pub struct VariableFile {
    pub path: PathBuf,
    pub assignments: Vec<(OsString, OsString)>,
    pub warnings: Vec<String>,
}

impl VariableFile {
    /// ARC's `startup.sh` passes its lines to `env`.
    pub fn etc_environment() -> Self {
        let (mut file, bytes) = Self::read("/etc/environment".into());
        // Variables are bytes, so a file in a legacy encoding passes as it is.
        let bytes = files::decode(&bytes).map_or(bytes, String::into_bytes);
        file.take_env_arguments(bytes.strip_prefix(files::UTF8_BOM).unwrap_or(&bytes));
        file
    }

    /// The Listener loads it over its environment before anything else, and takes an empty value for unset.
    pub fn dot_env(dir: &Path) -> Self {
        let (mut file, bytes) = Self::read(dir.join(".env"));
        // As .NET's ReadAllLines: a byte order mark picks the encoding, bad bytes are replaced, and CR ends a line too.
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let lines = text.split(['\r', '\n']).filter_map(|line| line.split_once('='));
        file.assignments.extend(lines.map(|(name, value)| (name.into(), value.into())));
        file
    }

    /// For a supervisor that registers or deregisters, and so might be expected to follow the file as the runner does.
    pub fn unused_settings(&self, environment: &Environment) -> Option<String> {
        let mut names = Vec::from_iter(self.assignments.iter().filter_map(|(name, value)| {
            let name = name.to_str()?;
            (steers_a_credential(name) && environment.get(name).unwrap_or_default() != value).then_some(name)
        }));
        names.sort_unstable();
        names.dedup();
        (!names.is_empty()).then(|| {
            format!(
                "{} sets {}, but a job can write that file, so it is not used to register or deregister the runner; \
                 set what is yours in the container's environment",
                self.path.display(),
                names.join(", ")
            )
        })
    }

    fn read(path: PathBuf) -> (Self, Vec<u8>) {
        let bytes = files::read_small(&path);
        let error = bytes.as_ref().err().filter(|error| error.kind() != ErrorKind::NotFound);
        let warning = error.map(|error| {
            format!(
                "cannot read {}: {error}; its variables are not used, so make it a small file that this user can read",
                path.display()
            )
        });
        (Self { path, assignments: Vec::new(), warnings: Vec::from_iter(warning) }, bytes.unwrap_or_default())
    }

    fn take_env_arguments(&mut self, bytes: &[u8]) {
        let mut with_nul = None;
        for (line, number) in bytes.split(|&byte| byte == b'\n').zip(1..) {
            let line = line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start();
            let Some((name, value)) = memchr::memchr(b'=', line).map(|sign| line.split_at(sign)) else { continue };
            if line.contains(&0) {
                with_nul.get_or_insert(number);
            } else if !name.is_empty() && !name.iter().any(|&byte| byte.is_ascii_whitespace() || byte == b'#') {
                self.assignments.push((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()));
            }
        }
        self.warnings.extend(with_nul.map(|number| {
            format!(
                "line {number} of {} has a NUL byte, which no variable can hold, so such lines are left out; save it as UTF-8",
                self.path.display()
            )
        }));
    }
}

fn steers_a_credential(name: &str) -> bool {
    let way =
        [HTTP_PROXY, HTTPS_PROXY, NO_PROXY, GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY, GITHUB_ACTIONS_RUNNER_FORCE_GHES];
    let inputs = all().filter(|variable| is_input(variable.name.as_bytes()));
    inputs.chain(way).any(|variable| variable.name.eq_ignore_ascii_case(name))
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
            pairs in vec(("[A-Za-z_]{1,8}", vec(14_u8.., 0..20)), 0..5),
            noise in select(vec!["", "# A=b", "#A=b", "no sign", "=value"]),
            line_end in select(vec!["\n", "\r\n"]),
        ) {
            let line = |(name, value): &(String, Vec<u8>)| [format!("{noise}{line_end}{name}=").as_bytes(), value, line_end.as_bytes()].concat();
            let mut file = VariableFile { path: PathBuf::new(), assignments: Vec::new(), warnings: Vec::new() };
            file.take_env_arguments(&Vec::from_iter(pairs.iter().flat_map(line)));
            let read = file.assignments.into_iter().map(|(name, value)| (name.display().to_string(), value.into_encoded_bytes()));
            prop_assert_eq!(Vec::from_iter(read), pairs);
        }
    }
}

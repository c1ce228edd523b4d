//! The two files that change the runner's environment, each read as its own reader does: with no quoting, and no
//! `$NAME`, which could reach a secret.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::job_pod;
use super::variables::*;
use crate::files;
use crate::runner::Home;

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
    /// With `assets`, it is the file that the home will have once it is filled.
    pub fn dot_env(home: &Home, assets: Option<&Path>) -> Self {
        let own = home.path().join(".env");
        let copied = assets.map(|assets| assets.join(".env"));
        let copied =
            copied.filter(|copied| copied.exists() && !home.has_updated_itself() && !has_mounted_dot_env(home));
        let (mut file, bytes) = Self::read(copied.unwrap_or(own));
        // As .NET's ReadAllLines: a byte order mark picks the encoding, bad bytes are replaced, and CR ends a line too.
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        for (name, value) in text.split(['\r', '\n']).filter_map(|line| line.split_once('=')) {
            let meant = name.trim().trim_start_matches("export ").trim_start();
            if concerns_us(meant.as_bytes()) && (meant != name || value.trim_start().starts_with(['"', '\''])) {
                file.warnings.push(format!(
                    "the line for {} in {} does not work as in a shell, since the runner takes it literally; \
                     write NAME=value, with no export, quotes or spaces",
                    meant.escape_debug(),
                    file.path.display()
                ));
            }
            file.assignments.push((name.into(), value.into()));
        }
        file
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

/// Whether the runner reads this variable for something that we do too. `SSL_CERT_FILE` and `SSL_CERT_DIR` are not
/// among them: OpenSSL reads the process's real environment, which .NET does not change when it loads `.env`.
pub fn concerns_us(name: &[u8]) -> bool {
    let switches = [GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY.name, GITHUB_ACTIONS_RUNNER_FORCE_GHES.name];
    is_input(name)
        || [HTTP_PROXY, HTTPS_PROXY, NO_PROXY].iter().any(|proxy| proxy.name.as_bytes().eq_ignore_ascii_case(name))
        || switches
            .iter()
            .chain(&[job_pod::HOOKS, job_pod::POD_NAME, job_pod::TEMPLATE])
            .any(|known| known.as_bytes() == name)
}

/// A bind mount may be on the device of its directory, so only this list shows it.
fn has_mounted_dot_env(home: &Home) -> bool {
    let Ok(path) = home.path().canonicalize().map(|home| home.join(".env")) else { return false };
    let escaped = path.to_string_lossy().replace('\\', "\\134").replace(' ', "\\040");
    let mounts = files::read_small("/proc/self/mountinfo".as_ref()).unwrap_or_default();
    String::from_utf8_lossy(&mounts).lines().any(|mount| mount.split(' ').nth(4) == Some(&escaped))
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

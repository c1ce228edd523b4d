//! Builds the environment of the runner, which every job inherits. Also parses the two files that add to it:
//! `/etc/environment` and the runner's `.env`.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::environment::Environment;
use super::reader::Reader;
use super::variables;
use super::variables::*;
use crate::os::files;

const ARC_HOOKS: [(&str, &str); 2] = [
    ("ACTIONS_RUNNER_HOOK_JOB_STARTED", "/etc/arc/hooks/job-started.sh"),
    ("ACTIONS_RUNNER_HOOK_JOB_COMPLETED", "/etc/arc/hooks/job-completed.sh"),
];
/// Variables that legacy ARC's `startup.sh` unsets before it starts the runner.
const UNSET_BY_ARC: [&str; 4] = ["RUNNER_NAME", "RUNNER_REPO", "STARTUP_DELAY_IN_SECONDS", "DISABLE_WAIT_FOR_DOCKER"];

/// The supervisor's environment without its secrets, with the changes that legacy ARC's scripts would make. `arc_file`
/// is `/etc/environment`, and is given only in legacy ARC's images.
pub fn build(environment: &Environment, arc_file: Option<&EnvFile>) -> Vec<(OsString, OsString)> {
    let mut variables = environment.without_secrets();
    // Drop the `ACTIONS_RUNNER_INPUT_*` variables that we have read. `configure` gets them as arguments instead, or
    // must not get them at all, such as a runner group for a repository.
    variables.retain(|(name, _)| {
        let name = name.as_encoded_bytes();
        !(is_runner_input(name) && variables::all().any(|variable| same_name(name, variable.name.as_bytes())))
    });
    let mut set = |name: &OsStr, value: Option<&OsStr>| {
        variables.retain(|(key, _)| key != name);
        variables.extend(value.map(|value| (name.into(), value.into())));
    };
    // Set ARC's job hooks only if their scripts exist: a hook that names a missing file fails every job.
    for (name, script) in ARC_HOOKS {
        if environment.get(name).is_none_or(|own| own.is_empty()) && Path::new(script).is_file() {
            set(name.as_ref(), Some(script.as_ref()));
        }
    }
    if let Some(file) = arc_file {
        UNSET_BY_ARC.into_iter().for_each(|name| set(name.as_ref(), None));
        file.assignments.iter().for_each(|(name, value)| set(name, Some(value)));
    }
    variables
}

/// Warns about each secret that jobs would inherit under `run.sh` and that the supervisor withholds. The credential
/// that the runner registers with gets no warning, since it is clearly meant for the supervisor.
pub fn warn_of_withheld_secrets(reader: &mut Reader) {
    let environment = reader.environment;
    let given = |variable| environment.secret_name_in_use(variable);
    let needed = [
        ACTIONS_RUNNER_INPUT_JITCONFIG,
        RUNNER_TOKEN,
        ACTIONS_RUNNER_INPUT_TOKEN,
        GITHUB_APP_PRIVATE_KEY,
        ACTIONS_RUNNER_INPUT_PAT,
        GITHUB_PAT,
        GH_TOKEN,
    ]
    .into_iter()
    .filter(|secret| secret.name != GITHUB_APP_PRIVATE_KEY.name || environment.has(GITHUB_APP_ID.name))
    .find_map(given);
    // `ACTIONS_RUNNER_INPUT_*` needs no warning: the runner hides those from jobs too.
    let secrets = variables::all().filter(|variable| variable.secret && !is_runner_input(variable.name.as_bytes()));
    for name in secrets.filter_map(given).filter(|name| Some(name) != needed.as_ref()) {
        let because = if name.starts_with(GH_TOKEN.name) { " where GH_ORG is set" } else { "" };
        reader.warnings.push(format!(
            "{name} is kept from jobs, since it is the name of a credential of the supervisor's{because}; \
             if it is meant for jobs, give it another name, such as JOB_{name}"
        ));
    }
}

/// The environment as the runner will see it once `files` are applied. Use it only for warnings: a job can write these
/// files, so no setting may come from them.
pub fn with_files_applied(environment: &Environment, files: &[EnvFile]) -> Environment {
    let assignments = files.iter().flat_map(|file| &file.assignments).rev();
    Environment::new(assignments.chain(environment.whole()).cloned().collect())
}

/// `/etc/environment` or the runner's `.env`, parsed as the program that normally loads it does. Values are literal:
/// quotes stay, and `$NAME`, which could expose a secret, is not expanded. A job can write both files, so none of the
/// supervisor's settings comes from them.
pub struct EnvFile {
    pub path: PathBuf,
    pub assignments: Vec<(OsString, OsString)>,
    pub warnings: Vec<String>,
}

impl EnvFile {
    /// Reads `/etc/environment` as legacy ARC's `startup.sh` does, which passes each line to `env` as an argument.
    pub fn etc_environment() -> Self {
        let (mut file, bytes) = Self::read("/etc/environment".into());
        // Variables are bytes, so a file in a legacy encoding passes as it is.
        let bytes = files::decode(&bytes).map_or(bytes, String::into_bytes);
        file.parse_env_arguments(bytes.strip_prefix(files::UTF8_BOM).unwrap_or(&bytes));
        file
    }

    /// Reads `.env` in `dir`. `Runner.Listener` applies it over its environment at start, and treats an empty value as
    /// unset.
    pub fn dot_env(dir: &Path) -> Self {
        let (mut file, bytes) = Self::read(dir.join(".env"));
        // As .NET's ReadAllLines: a byte order mark picks the encoding, bad bytes are replaced, and CR ends a line too.
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let lines = text.split(['\r', '\n']).filter_map(|line| line.split_once('='));
        file.assignments.extend(lines.map(|(name, value)| (name.into(), value.into())));
        file
    }

    /// A warning if the file sets variables for registration or for the connection to GitHub. The runner follows them,
    /// so a user may expect the supervisor to, but it does not.
    pub fn ignored_settings_warning(&self, environment: &Environment) -> Option<String> {
        let mut names = Vec::from_iter(self.assignments.iter().filter_map(|(name, value)| {
            let name = name.to_str()?;
            (affects_registration_requests(name) && environment.get(name).unwrap_or_default() != value).then_some(name)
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

    fn parse_env_arguments(&mut self, bytes: &[u8]) {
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

/// Whether the variable is one of the runner's options, or changes where or how a credential is sent.
fn affects_registration_requests(name: &str) -> bool {
    let connection =
        [HTTP_PROXY, HTTPS_PROXY, NO_PROXY, GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY, GITHUB_ACTIONS_RUNNER_FORCE_GHES];
    let inputs = all().filter(|variable| is_runner_input(variable.name.as_bytes()));
    inputs.chain(connection).any(|variable| variable.name.eq_ignore_ascii_case(name))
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
            let mut file = EnvFile { path: PathBuf::new(), assignments: Vec::new(), warnings: Vec::new() };
            file.parse_env_arguments(&Vec::from_iter(pairs.iter().flat_map(line)));
            let read = file.assignments.into_iter().map(|(name, value)| (name.display().to_string(), value.into_encoded_bytes()));
            prop_assert_eq!(Vec::from_iter(read), pairs);
        }
    }
}

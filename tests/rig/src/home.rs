//! A fresh runner directory for one test.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use crate::binaries::InTurn;
use crate::standin::{self, Before, Launch, Script};
use crate::{Pod, binaries};

/// Whether `RIG_RUNNER_DIR` puts the real actions/runner in place of the stand-in.
pub fn real_runner() -> bool {
    crate::setting("RIG_RUNNER_DIR").is_some()
}

/// A runner's home, with the stand-in or the real runner installed. Its programs are hard links to files outside it, so
/// change them only through [`RunnerHome::write`].
pub struct RunnerHome {
    root: PathBuf,
}

impl RunnerHome {
    pub const REGISTRATION_FILES: [&str; 5] =
        [".credentials", ".credentials_migrated", ".credentials_rsaparams", ".runner", ".runner_migrated"];

    /// Creates a home named `runner` in the pod's shared directory.
    pub fn new(pod: &Pod) -> Self {
        Self::at(pod.path("runner"))
    }

    pub fn at(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        match crate::setting("RIG_RUNNER_DIR") {
            Some(real) => clone_runner(Path::new(&real), &root),
            None => standin::install(&binaries::rig(), &root),
        }
        .unwrap_or_else(|error| panic!("cannot lay out a runner in {}: {error}", root.display()));
        Self { root }
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Creates or replaces a file, and makes it executable if it starts with `#!`.
    pub fn write(&self, name: &str, content: &str) {
        let path = self.join(name);
        let mode = if content.starts_with("#!") { 0o755 } else { 0o644 };
        let _ = fs::remove_file(&path);
        fs::write(&path, content).expect("the home is writable");
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).expect("the file is ours");
    }

    /// Returns a runner release, as a gzipped tar, for a self-update to download. The archive is small, since its
    /// programs are links to those of this home. `pause` is a shell command that replaces the update script's sleeps,
    /// the last of which comes before the script swaps `bin`.
    pub fn package(&self, pause: &str) -> Vec<u8> {
        const PACK: &str = r#"
            cd "$(mktemp -d)"
            trap 'rm -rf "$PWD"' EXIT
            cp -rs "$1/bin" bin
            mkdir externals
            printf '#!/bin/bash\n%s\n' "$2" >safe_sleep.sh
            chmod -R a+rx safe_sleep.sh externals
            tar -cz -- *
        "#;
        let packed = Command::new("bash").args(["-ec", PACK, "pack"]).arg(&self.root).arg(pause).output_in_turn();
        let packed = packed.expect("bash runs");
        assert!(packed.status.success(), "cannot pack: {}", String::from_utf8_lossy(&packed.stderr));
        packed.stdout
    }

    /// Returns the names of the registration files that exist.
    pub fn registration_files(&self) -> Vec<&'static str> {
        let names = Self::REGISTRATION_FILES.into_iter();
        names.filter(|name| self.join(name).exists()).collect()
    }

    /// Returns the text of the logs in `_diag` whose names start with `kind`, which is `Runner` or `Worker`, oldest
    /// first.
    pub fn diag(&self, kind: &str) -> String {
        self.logs(kind).concat()
    }

    /// Returns the same logs as [`RunnerHome::diag`], each as a string of its own.
    pub fn logs(&self, kind: &str) -> Vec<String> {
        let entries = fs::read_dir(self.join("_diag")).into_iter().flatten();
        let mut logs: Vec<_> = entries
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(kind))
            .map(|entry| entry.path())
            .filter(|path| path.is_file())
            .collect();
        logs.sort();
        logs.iter().flat_map(fs::read_to_string).collect()
    }

    /// Simulates a full disk without root, by linking each `Runner` or `Worker` log of the next ten minutes to
    /// `/dev/full`.
    pub fn leave_no_space_for_logs(&self, kind: &str) {
        self.link_logs(kind, |_| "/dev/full".into());
    }

    /// Links each `Runner` or `Worker` log of the next ten minutes into `dir`, which may be on a disk that the test
    /// will fill.
    pub fn keep_logs_in(&self, kind: &str, dir: &Path) {
        fs::set_permissions(dir, fs::Permissions::from_mode(0o777)).expect("the directory is ours");
        self.link_logs(kind, |log| dir.join(log.file_name().expect("a log has a name")));
    }

    fn link_logs(&self, kind: &str, target: impl Fn(&Path) -> PathBuf) {
        fs::create_dir_all(self.join("_diag")).expect("the home is writable");
        let now = SystemTime::now();
        for seconds in 0..600 {
            let log = self.join(&standin::log_name(kind, now + Duration::from_secs(seconds)));
            let _ = fs::remove_file(&log);
            symlink(target(&log), log).expect("the home is writable");
        }
    }

    /// Returns how many times `Runner.Listener run` has started.
    pub fn launches(&self) -> usize {
        if real_runner() {
            self.diag("Runner").matches("Command 'run': 'True'").count()
        } else {
            standin::launches(&self.root)
        }
    }

    /// Sets what the stand-in does at the nth `Runner.Listener run`, counting from 1. Panics on the real runner.
    pub fn on_launch(&self, nth: usize, launch: Launch) {
        self.edit_script(|script| script.set_launch(Some(nth), &launch));
    }

    /// Sets what the stand-in does at every launch that [`RunnerHome::on_launch`] has not set. Panics on the real
    /// runner.
    pub fn on_every_launch(&self, launch: Launch) {
        self.edit_script(|script| script.set_launch(None, &launch));
    }

    /// Makes the stand-in's pauses between network retries a hundred times shorter, so that a
    /// session conflict, say, ends in two seconds. The real runner takes no notice.
    pub fn hurry_retries(&self) {
        self.save_script(|script| script.hurry(Before::Retry));
    }

    /// Makes the stand-in renew a job every 0.6 s instead of every minute. Even a short job's end can then meet a
    /// renewal, which GitHub refuses once it has the result. The real runner takes no notice.
    pub fn hurry_renewals(&self) {
        self.save_script(|script| script.hurry(Before::Renewal));
    }

    /// Makes the stand-in take as long as the real runner before its Listener handles signals and begins its log, and
    /// before its Worker runs a job's first step. The real runner takes no notice.
    pub fn start_slowly(&self) {
        self.save_script(Script::start_slowly);
    }

    fn save_script(&self, edit: impl FnOnce(&mut Script)) {
        let mut script = Script::load(&self.root);
        edit(&mut script);
        script.save(&self.root);
    }

    fn edit_script(&self, edit: impl FnOnce(&mut Script)) {
        assert!(!real_runner(), "only the stand-in follows a script");
        self.save_script(edit);
    }
}

/// Installs a real runner's programs in a new home, without its registration, logs or work directory.
///
/// The runner writes to the files in its root, so those files are copied and not linked. The runner finds its root from
/// its binary's resolved path, so `bin` cannot be a symbolic link.
fn clone_runner(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        let source = from.join(&name);
        if name.to_string_lossy().starts_with(['.', '_']) {
            continue;
        } else if source.is_dir() {
            link_tree(&source, &to.join(&name))?;
        } else {
            fs::copy(&source, to.join(&name))?;
        }
    }
    provide_node(&to.join("externals/node20/bin"))
}

/// Links the machine's `node` into `bin`, unless the runner came with its own. One that was built from source has none,
/// and JavaScript actions and `bin/runsvc.sh` need it.
fn provide_node(bin: &Path) -> io::Result<()> {
    let link = bin.join("node");
    match crate::skip::find_program("node") {
        Some(node) if link.symlink_metadata().is_err() => fs::create_dir_all(bin).and_then(|()| symlink(node, link)),
        _ => Ok(()),
    }
}

fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        match entry.file_type()? {
            kind if kind.is_dir() => link_tree(&source, &target)?,
            kind if kind.is_symlink() => symlink(fs::read_link(&source)?, &target)?,
            _ => binaries::link_or_copy(&source, &target)?,
        }
    }
    Ok(())
}

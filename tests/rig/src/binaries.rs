//! Finds or builds the two binaries that pods run, and has helpers for copying and starting programs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::{env, fs, io};

use serde_json::Value;

pub fn rig() -> PathBuf {
    locate("RIG_BINARY", "rig")
}

static RELEASE_SUPERVISOR: OnceLock<PathBuf> = OnceLock::new();

pub fn supervisor() -> PathBuf {
    RELEASE_SUPERVISOR.get().cloned().unwrap_or_else(|| locate("RIG_SUPERVISOR", "runner-supervisor"))
}

/// Makes [`supervisor`] return a release build, for measurements. A binary that `RIG_SUPERVISOR` names is used instead.
pub fn use_release_supervisor() {
    if crate::setting("RIG_SUPERVISOR").is_none() {
        RELEASE_SUPERVISOR
            .get_or_init(|| build(&["--release", "--package", "runner-supervisor"])["runner-supervisor"].clone());
    }
}

fn locate(variable: &str, name: &str) -> PathBuf {
    static BUILT: LazyLock<HashMap<String, PathBuf>> =
        LazyLock::new(|| build(if cfg!(debug_assertions) { &["--workspace"] } else { &["--workspace", "--release"] }));
    match crate::setting(variable) {
        Some(path) => fs::canonicalize(&path).unwrap_or_else(|e| panic!("{variable}={path}: {e}")),
        None => BUILT[name].clone(),
    }
}

/// Runs `cargo build` with these arguments, and returns the path of each executable by its name.
fn build(selection: &[&str]) -> HashMap<String, PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo
        .args(["build", "--quiet", "--bins"])
        .arg("--message-format=json-render-diagnostics")
        .args(selection)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit());
    // Cargo sets these variables for the program that it runs. If they were passed on, the build scripts that watch
    // them would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let output = cargo.output().expect("cargo runs");
    assert!(output.status.success(), "cargo build failed");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter_map(|message| {
            let name = message["target"]["name"].as_str()?;
            Some((name.into(), message["executable"].as_str()?.into()))
        })
        .collect()
}

pub(crate) fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    // Copying onto an earlier link would truncate the original.
    let _ = fs::remove_file(to);
    fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop))
}

/// Spawns commands under one lock, to avoid ETXTBSY.
///
/// A child that another thread has forked inherits our descriptors until it execs. If one of them is a program that was
/// open for writing, running that program fails with ETXTBSY. Taking the lock waits for the other child's exec.
pub(crate) trait InTurn {
    fn spawn_in_turn(&mut self) -> io::Result<Child>;
    fn output_in_turn(&mut self) -> io::Result<Output>;
}

impl InTurn for Command {
    fn spawn_in_turn(&mut self) -> io::Result<Child> {
        static SPAWNING: Mutex<()> = Mutex::new(());
        let _turn = SPAWNING.lock();
        self.spawn()
    }

    fn output_in_turn(&mut self) -> io::Result<Output> {
        self.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn_in_turn()?.wait_with_output()
    }
}

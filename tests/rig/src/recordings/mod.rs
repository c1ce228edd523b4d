//! Recordings of what real runners write in the situations that the supervisor relies on. The recordings are in
//! `tests/data/recordings/VERSION/SITUATION.txt`, and `rig record` regenerates them.

mod comparison;
mod recording;
mod scrub;
mod situations;
mod stage;
mod trim;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{fs, io, thread};

pub use recording::Recording;
pub use situations::Situation;

use crate::binaries::InTurn;
use crate::{real_runner, setting, standin};

#[derive(clap::Args)]
pub struct Options {
    /// The situations to record; all by default
    situations: Vec<String>,
}

/// A runner's version: major, minor and patch. Older versions sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub(crate) [u32; 3]);

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let numbers: Vec<u32> = text.trim().split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        numbers.try_into().ok().map(Self)
    }

    /// The version of the runner in `RIG_RUNNER_DIR`, or else of the stand-in.
    pub fn under_test() -> Self {
        if setting("RIG_RUNNER_DIR").is_none() {
            return Self::parse(standin::VERSION).expect("three numbers");
        }
        // The Listener writes a log even for `--version`, so it runs in a temporary home.
        let dir = tempfile::tempdir().expect("a temporary directory");
        let home = crate::RunnerHome::at(dir.path().join("runner"));
        let output = Command::new(home.join("bin/Runner.Listener")).arg("--version").output_in_turn();
        let printed = String::from_utf8_lossy(&output.expect("the Listener runs").stdout).into_owned();
        Self::parse(&printed).unwrap_or_else(|| panic!("the runner gives its version as {printed:?}"))
    }

    /// The versions that have recordings, oldest first.
    pub fn recorded() -> Vec<Self> {
        let entries = fs::read_dir(recordings_dir()).expect("the recordings are there").flatten();
        let mut versions: Vec<_> = entries.filter_map(|entry| Self::parse(entry.file_name().to_str()?)).collect();
        versions.sort();
        versions
    }

    pub fn path_of(self, situation: &Situation) -> PathBuf {
        recordings_dir().join(format!("{self}/{}.txt", situation.name))
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

fn recordings_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("data/recordings")
}

pub fn run(options: &Options) -> io::Result<()> {
    if !real_runner() {
        return Err(io::Error::other("set RIG_RUNNER_DIR to the runner that is to be recorded"));
    }
    let mut chosen = Situation::all();
    if let Some(unknown) = options.situations.iter().find(|name| chosen.iter().all(|known| known.name != *name)) {
        return Err(io::Error::other(format!("there is no situation named {unknown}")));
    }
    let version = Version::under_test();
    chosen.retain(|situation| {
        situation.exists_in(version)
            && (options.situations.is_empty() || options.situations.iter().any(|name| name == situation.name))
            && situation.is_possible()
    });
    let failed = play_side_by_side(&chosen, |situation, recording| {
        let path = version.path_of(situation);
        fs::create_dir_all(path.parent().expect("it is in a directory")).expect("the repository is writable");
        fs::write(&path, recording.to_string()).expect("the repository is writable");
        println!("{}", path.display());
    });
    match failed.as_slice() {
        [] => Ok(()),
        names => Err(io::Error::other(format!("runner {version} could not play {}", names.join(", ")))),
    }
}

/// Plays the situations in parallel, and passes each recording to `judge`. Returns the names of the situations for
/// which playing or `judge` panicked.
pub fn play_side_by_side(situations: &[Situation], judge: impl Fn(&Situation, Recording) + Sync) -> Vec<&'static str> {
    /// How many situations are played at once. They mostly wait, but a real runner takes seconds of CPU time to start.
    const AT_ONCE: usize = 8;
    let (waiting, failed) = (Mutex::new(situations.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().expect("no panic under the lock").next();
    thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(situation) = next() {
                    let player = thread::Builder::new().name(situation.name.into());
                    let played = player.spawn_scoped(scope, || judge(situation, situation.play()));
                    if played.expect("a thread").join().is_err() {
                        failed.lock().expect("no panic under the lock").push(situation.name);
                    }
                }
            });
        }
    });
    failed.into_inner().expect("no panic under the lock")
}

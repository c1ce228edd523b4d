//! A self-update. The Listener goes on polling, and any job goes on, while the package is fetched.

use std::path::Path;
use std::process::{self, Command};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, io};

use crate::binaries::link_or_copy;
use crate::http::client::send;
use crate::standin::VERSION;
use crate::standin::host::{Host, pause};
use crate::standin::signals::shutting_down;

/// The minimum age of the Listener when it downloads a package. A real Listener is always older by then, so the
/// stand-in must not start, update and exit within a few milliseconds.
const AGE_AT_A_DOWNLOAD: Duration = Duration::from_millis(500);

pub struct Update {
    version: String,
    download: JoinHandle<io::Result<()>>,
}

impl Update {
    pub fn start(host: &'static Host, version: &str, find_url: impl FnOnce() -> String + Send + 'static) -> Self {
        host.print_line("Runner update in progress, do not shutdown runner.");
        host.print_line(&format!("Downloading {version} runner"));
        let bin = host.root.join(format!("bin.{version}"));
        let download = thread::spawn(move || {
            pause(AGE_AT_A_DOWNLOAD.saturating_sub(host.started.elapsed()), &shutting_down);
            unpack(&send("GET", &find_url(), "none", "", &shutting_down)?.body, &host.root, &bin)?;
            host.print_line("Waiting for current job finish running.");
            Ok(())
        });
        Self { version: version.into(), download }
    }

    pub fn is_downloaded(&self) -> bool {
        self.download.is_finished()
    }

    /// Starts the update script, and returns whether the Listener must now exit for the update.
    pub fn apply(self, host: &Host) -> bool {
        let downloaded = self.download.join().expect("the download does not panic");
        let started = downloaded.and_then(|()| start_script(host, &self.version));
        match &started {
            Ok(()) => host.print_line("Runner will exit shortly for update, should be back online within 10 seconds."),
            Err(error) => host.print_error(&format!("Runner update failed: {error}")),
        }
        host.print_line("Runner update process finished.");
        started.is_ok()
    }
}

/// Unpacks the package. The new programs go into `bin`, a directory beside the running programs, and the files at the
/// top of the home are replaced at once.
fn unpack(package: &[u8], root: &Path, bin: &Path) -> io::Result<()> {
    let unpacked = root.join("_work/_update");
    fs::create_dir_all(&unpacked)?;
    let archive = unpacked.join("runner1.tar.gz");
    fs::write(&archive, package)?;
    if !Command::new("tar").arg("-xzf").arg(&archive).current_dir(&unpacked).status()?.success() {
        return Err(io::Error::other("Can't use 'tar -xzf' to extract archive file"));
    }
    fs::remove_file(archive)?;
    copy_files(&unpacked.join("bin"), bin)?;
    copy_files(&unpacked, root)
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    let mut files = fs::read_dir(from)?.flatten().filter(|entry| entry.path().is_file());
    files.try_for_each(|file| link_or_copy(&file.path().canonicalize()?, &to.join(file.file_name())))
}

/// Starts the update script, which outlives the Listener and keeps the Listener's stdout open.
fn start_script(host: &Host, version: &str) -> io::Result<()> {
    host.print_line("Generate and execute update script.");
    let script = host.root.join("_work/_update.sh");
    fs::write(&script, include_str!("../scripts/update.sh"))?;
    let pid = process::id().to_string();
    Command::new("bash").arg(script).arg(pid).arg(&host.root).args([VERSION, version]).spawn().map(drop)
}

//! A job's directories and environment, from its start to its cleanup.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use nix::sys::signal::Signal;

use crate::http::{items, text};
use crate::standin::exception::Exception;
use crate::standin::host::Host;
use crate::standin::job::Assignment;
use crate::standin::registration::Fields;
use crate::{jwt, processes};

/// The directory in `RUNNER_TEMP` that holds the steps' summary files.
const FILE_COMMANDS: &str = "_runner_file_commands";
/// The number of filler entries that the clean-up logs. The real Worker logs over 4 KiB between its last step and its
/// report, so on a full disk the free space in the log's last block is never enough.
const ENTRIES_AT_CLEANUP: usize = 50;

pub struct Workspace {
    pub dir: PathBuf,
    temp: PathBuf,
    tracking_id: String,
    environment: Vec<(String, String)>,
}

impl Workspace {
    pub fn prepare(job: &Assignment) -> Result<Self, Exception> {
        let settings = Fields::settings(&job.host.root).ok_or_else(|| Exception::plain("Not configured."))?;
        let work = job.host.root.join(settings.get("workFolder"));
        let (temp, dir) = (work.join("_temp"), work.join("repo/repo"));
        empty(&temp);
        for dir in [&temp.join(FILE_COMMANDS), &work.join("repo"), &dir] {
            fs::create_dir_all(dir).map_err(|error| Exception::of_file(&error, dir))?;
        }
        let tracking_id = format!("github_{}", jwt::guid());
        let mut environment = github_variables(job);
        environment.extend(
            [
                ("CI", "true"),
                ("GITHUB_ACTIONS", "true"),
                ("GITHUB_JOB", job.variable("system.github.job")),
                ("GITHUB_WORKSPACE", &dir.to_string_lossy()),
                ("RUNNER_NAME", &settings.get("agentName")),
                ("RUNNER_OS", "Linux"),
                ("RUNNER_TEMP", &temp.to_string_lossy()),
                ("RUNNER_TRACKING_ID", &tracking_id),
            ]
            .map(|(name, value)| (name.into(), value.into())),
        );
        Ok(Self { dir, temp, tracking_id, environment })
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).envs(self.environment.iter().cloned());
        command
    }

    pub fn write_script(&self, script: &str) -> io::Result<PathBuf> {
        let path = self.temp.join(format!("{}.sh", jwt::guid()));
        fs::write(&path, script).map(|()| path)
    }

    pub fn new_summary_file(&self) -> PathBuf {
        let path = self.temp.join(FILE_COMMANDS).join(format!("step_summary_{}", jwt::guid()));
        let _ = fs::write(&path, "");
        path
    }

    /// Kills the processes that the steps have left running. A process that no longer has the job's
    /// `RUNNER_TRACKING_ID` in its environment is spared.
    pub fn kill_orphans(&self, host: &Host) {
        let mark = format!("RUNNER_TRACKING_ID={}", self.tracking_id);
        for process in processes::all() {
            if process.environment().contains(&mark) {
                process.signal(Signal::SIGKILL);
            }
        }
        for _ in 0..ENTRIES_AT_CLEANUP {
            host.log.info("HostContext", &format!("Well known directory 'Temp': '{}'", self.temp.display()));
        }
    }

    pub fn empty_temp(&self) {
        empty(&self.temp);
    }
}

fn empty(dir: &Path) {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
    }
}

fn github_variables(job: &Assignment) -> Vec<(String, String)> {
    let pairs = items(&job.message["contextData"]["github"]["d"]).iter();
    pairs
        .filter_map(|pair| {
            let name = format!("GITHUB_{}", text(&pair["k"]).to_uppercase());
            Some((name, pair["v"].as_str()?.into()))
        })
        .collect()
}

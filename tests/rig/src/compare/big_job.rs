//! A persistent runner that drains a job of many processes, in a home with many old logs.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use tempfile::TempDir;

use super::peer::{Credential, Peer};
use super::stage::Stage;
use crate::{Container, Latch};

pub const PROCESSES: usize = 5_000;
const LOGS: u32 = 50_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// The control: one process, and no old logs.
    Small,
    BelowStep,
    Orphaned,
}

impl Shape {
    pub fn name(self) -> &'static str {
        match self {
            Self::Small => "a small job",
            Self::BelowStep => "below a step",
            Self::Orphaned => "orphaned to PID 1",
        }
    }

    /// The real runner kills at a job's end each process that still has its tracking id.
    pub fn script(self, wait: String) -> String {
        match self {
            Self::Small => wait,
            Self::BelowStep => format!("RUNNER_TRACKING_ID= exec rig crowd {PROCESSES} {wait}"),
            Self::Orphaned => format!("RUNNER_TRACKING_ID= rig crowd {PROCESSES}; {wait}"),
        }
    }
}

pub fn description() -> String {
    format!("{PROCESSES} processes and {LOGS} logs")
}

/// A `_diag` that one home after another borrows, since filling one is slow.
pub struct OldLogs(TempDir);

impl OldLogs {
    pub fn write() -> io::Result<Self> {
        let logs = Self(tempfile::tempdir()?);
        fs::create_dir(logs.path())?;
        for number in 0..LOGS {
            // In the runner's own form, a minute apart, from September 2020 on.
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_600_000_000) + number * Duration::from_secs(60);
            let stamp = humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':', 'Z'], "");
            let kind = ["Runner", "Worker"][number as usize % 2];
            fs::File::create(logs.path().join(format!("{kind}_{}-utc.log", stamp.replace('T', "-"))))?;
        }
        Ok(logs)
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("_diag")
    }
}

pub struct Drain<'a> {
    pub stage: Stage,
    pub runner: Container,
    /// The job ends when this opens.
    pub step: Latch,
    borrowed: Option<&'a OldLogs>,
}

impl<'a> Drain<'a> {
    /// Returns once the supervisor has said that it drains.
    pub fn begin(shape: Shape, logs: &'a OldLogs) -> io::Result<Self> {
        let stage = Stage::new();
        let borrowed = (shape != Shape::Small).then_some(logs);
        if let Some(logs) = borrowed {
            fs::rename(logs.path(), stage.home.join("_diag"))?;
        }
        let spec = stage.with_time(Peer::Supervisor.spec(&stage, Credential::Pat, false));
        let (runner, step) = stage.busy(spec, |wait| shape.script(wait));
        assert!(shape == Shape::Small || runner.processes().len() > PROCESSES, "the job is not as big as it should be");
        stage.evict_with_time();
        runner.wait_for_log("draining");
        Ok(Self { stage, runner, step, borrowed })
    }
}

impl Drop for Drain<'_> {
    fn drop(&mut self) {
        if let Some(logs) = self.borrowed {
            // If this fails, so does the next borrowing.
            let _ = fs::rename(self.stage.home.join("_diag"), logs.path());
        }
    }
}

//! `$RUNNER_TEMP/runner-stop.json`, by which a step learns of a stop in time to save its work.

use std::time::Duration;
use std::{fs, io};

use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tracing::warn;

use crate::os::{files, off_loop};
use crate::runner::RunningJob;

const NAME: &str = "runner-stop.json";

/// The shortest and the longest pause between checks that `runner-stop.json` still exists. Within these bounds, the
/// pause is a tenth of the time since the file was first written.
const STOP_FILE_CHECK: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(1)];

#[derive(Default)]
pub struct StopFile {
    kept: Option<(RunningJob, watch::Sender<Option<String>>)>,
}

impl StopFile {
    /// Keeps the file in the job's temp directory with this content, or removes it if `content` is None. Once the job
    /// is over, the file is left for the Worker, which empties the directory.
    pub fn set(&mut self, job: Option<RunningJob>, content: Option<String>) {
        match (job, &mut self.kept) {
            (Some(job), Some((kept_for, latest))) if *kept_for == job => {
                latest.send_if_modified(|latest| std::mem::replace(latest, content) != *latest);
            }
            (Some(job), kept) if content.is_some() => {
                let (latest, updates) = watch::channel(content);
                tokio::task::spawn_local(keep(job.clone(), updates));
                *kept = Some((job, latest));
            }
            (_, kept) => *kept = None,
        }
    }
}

/// Writes each new content to the file, and restores the file whenever it disappears. The Worker empties the directory
/// as it sets a job up, and so may a step.
async fn keep(job: RunningJob, mut updates: watch::Receiver<Option<String>>) {
    let (start, [soonest, latest]) = (Instant::now(), STOP_FILE_CHECK);
    let (mut current, mut warned) = (false, false);
    loop {
        let (user, path, content) = (job.user, job.temp.join(NAME), updates.borrow_and_update().clone());
        let Some(content) = content else {
            let _ = off_loop(move || user.with_fs_identity(|| fs::remove_file(path))).await;
            match updates.changed().await {
                Ok(()) => continue,
                Err(_no_longer_kept) => return,
            }
        };
        let written = off_loop(move || match current && fs::symlink_metadata(&path).is_ok() {
            true => Ok(()),
            false => user.with_fs_identity(|| files::replace(&path, 0o644, content.as_bytes())),
        });
        let failure = written.await.err();
        current = failure.is_none();
        // The directory does not exist before a runner's first job has been set up.
        if let Some(cause) = failure.filter(|cause| cause.kind() != io::ErrorKind::NotFound)
            && !std::mem::replace(&mut warned, true)
        {
            warn!(
                "cannot write {NAME} in the job's RUNNER_TEMP: {cause}; its steps will not learn of the stop from there"
            );
        }
        match timeout((start.elapsed() / 10).clamp(soonest, latest), updates.changed()).await {
            Ok(Ok(())) => current = false,
            Ok(Err(_no_longer_kept)) => return,
            Err(_time_to_check) => {}
        }
    }
}

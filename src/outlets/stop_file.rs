//! `$RUNNER_TEMP/runner-stop.json`, by which a step learns of a stop in time to save its work.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use tracing::warn;

use crate::files;
use crate::runner::RunningJob;

const NAME: &str = "runner-stop.json";
/// The Worker empties the directory as it sets a job up, and so may a step. The file is looked for
/// after a tenth of the time that it has been kept, within these bounds.
const CHECK_INTERVAL: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(1)];

/// Writes from a thread, since the job's disk may be full or stalled.
#[derive(Default)]
pub struct StopFile {
    kept: Option<Kept>,
}

struct Kept {
    job: RunningJob,
    content: String,
    updates: Sender<String>,
}

impl StopFile {
    /// Keeps the file there with this content. With None it is left to the Worker, which empties the directory.
    pub fn set(&mut self, wanted: Option<(RunningJob, String)>) {
        match (wanted, &mut self.kept) {
            (None, kept) => *kept = None,
            (Some((job, content)), Some(kept)) if kept.job == job => {
                if kept.content != content {
                    let _ = kept.updates.send(content.clone());
                    kept.content = content;
                }
            }
            (Some((job, content)), kept) => {
                let (updates, received) = mpsc::channel();
                *kept = Some(Kept { job: job.clone(), content: content.clone(), updates });
                let keeper = thread::Builder::new().name("stop-file".into());
                if let Err(cause) = keeper.spawn(move || keep(&job, content, &received)) {
                    warn_of_failure(&cause);
                }
            }
        }
    }
}

fn keep(job: &RunningJob, mut content: String, updates: &Receiver<String>) {
    let (path, start) = (job.temp.join(NAME), Instant::now());
    let (mut current, mut warned) = (false, false);
    loop {
        if !current || fs::symlink_metadata(&path).is_err() {
            let written = job.user.act(|| files::replace(&path, 0o644, content.as_bytes()));
            current = written.is_ok();
            // The directory does not exist before a runner's first job has been set up.
            if let Some(cause) = written.err().filter(|cause| cause.kind() != io::ErrorKind::NotFound)
                && !std::mem::replace(&mut warned, true)
            {
                warn_of_failure(&cause);
            }
        }
        match updates.recv_timeout((start.elapsed() / 10).clamp(CHECK_INTERVAL[0], CHECK_INTERVAL[1])) {
            Ok(update) => (content, current) = (update, false),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

fn warn_of_failure(cause: &io::Error) {
    warn!("cannot write {NAME} in the job's RUNNER_TEMP: {cause}; its steps will not learn of the stop from there");
}

//! The runner's `JobServerQueue`, which sends each step's log and result while the job goes on.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, iter};

use crate::setting;
use crate::standin::job::{Assignment, Conclusion, StepResult};

/// The real Worker looks for pages to upload and delete this often, so a page outlives its step by any time up to this.
const ROUND: Duration = Duration::from_secs(1);
/// The least time that the real Worker takes from its last step to its report. To keep the tests quick, the stand-in
/// takes it only in a job with a step that has failed.
const WINDING_UP: Duration = Duration::from_millis(150);

pub struct Uploads {
    job: &'static Assignment,
    queue: Sender<(usize, StepResult)>,
    thread: JoinHandle<()>,
    steps: Vec<StepResult>,
}

impl Uploads {
    pub fn start(job: &'static Assignment) -> Self {
        let (queue, queued) = mpsc::channel::<(usize, StepResult)>();
        let thread = thread::spawn(move || {
            let (mut uploaded, mut next_round) = (Vec::new(), Instant::now() + ROUND);
            loop {
                let received = queued.recv_timeout(next_round.saturating_duration_since(Instant::now()));
                if let Ok(first) = received {
                    let steps = Vec::from_iter(iter::once(first).chain(queued.try_iter()));
                    job.publish(&steps);
                    uploaded.extend(steps.into_iter().filter_map(|(_, step)| step.page));
                    continue;
                }
                uploaded.drain(..).for_each(|page| _ = fs::remove_file(page));
                next_round = Instant::now() + ROUND;
                if matches!(received, Err(RecvTimeoutError::Disconnected)) {
                    return;
                }
            }
        });
        Self { job, queue, thread, steps: Vec::new() }
    }

    pub fn add(&mut self, step: StepResult) {
        let _ = self.queue.send((self.steps.len() + 1, step.clone()));
        self.steps.push(step);
    }

    /// Waits until all is sent, and returns the steps.
    pub fn drain(self) -> Vec<StepResult> {
        drop(self.queue);
        self.thread.join().expect("an upload does not panic");
        // The real Worker takes up to a second here, since each of its queues sleeps between two rounds.
        let lag = setting("RIG_LAST_UPLOADS").and_then(|time| humantime::parse_duration(&time).ok());
        let failed = self.steps.iter().any(|step| matches!(step.conclusion, Conclusion::Failed | Conclusion::Canceled));
        thread::sleep(lag.or(failed.then_some(WINDING_UP)).unwrap_or_default());
        let line = "All queue process tasks have been stopped, and all queues are drained.";
        self.job.host.log.info("JobServerQueue", line);
        self.steps
    }
}

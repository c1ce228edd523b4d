//! Gets one job's annotation to GitHub exactly once: through a step's output if one can carry it, and otherwise by
//! holding the Worker's report so that the Listener can send it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::step_output::StepOutput;
use crate::os::files::STALLED_READ;
use crate::os::{off_loop, wait};
use crate::runner::{Receipt, ReportGate, RunningJob};

/// The report is held for the witnesses only if they take longer than this. Most answer at once, and a Worker needs
/// several times as long to get from a failed step to its report.
const QUICK_ANSWER: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub struct Notice {
    pub title: &'static str,
    /// One line, with only the supervisor's own words.
    pub text: String,
}

pub struct Delivery {
    pub job: RunningJob,
    /// The witnesses have been asked, so an annotation may yet become due.
    pub is_undecided: Cell<bool>,
    /// Known only once the Worker has logged its job.
    pub keeps_composite_annotations: Cell<bool>,
    notice: RefCell<Option<Notice>>,
    is_done: Cell<bool>,
    /// Set from a write until the step's log shows what came of it. The lock keeps two steps from both writing.
    receipt: Mutex<Option<Arc<Receipt>>>,
}

impl Delivery {
    pub fn new(job: RunningJob) -> Self {
        let (is_undecided, keeps_composite_annotations, notice, is_done, receipt) = Default::default();
        Self { job, is_undecided, keeps_composite_annotations, notice, is_done, receipt }
    }

    /// Makes the annotation due, unless the job already has one.
    pub fn begin(&self, notice: Notice) {
        self.notice.borrow_mut().get_or_insert(notice);
    }

    pub fn is_due(&self) -> bool {
        self.notice.borrow().is_some() && !self.is_done.get()
    }

    /// Ends the attempts, since the annotation has gone another way.
    pub fn give_up(&self) {
        self.is_done.set(true);
    }

    /// Ends the step's output with `line_end`, and then with the annotation if that is still due.
    pub async fn finish_output(&self, output: StepOutput, line_end: &str) {
        let mut receipt = self.receipt.lock().await;
        self.settle(&mut receipt).await;
        let notice = self.notice.borrow().clone().filter(|_| self.is_due() && receipt.is_none());
        let Some(Notice { title, text }) = notice else {
            output.finish(line_end, None).await;
            return;
        };
        let (job, command) = (self.job.clone(), format!("::error title={title}::{text}\n"));
        let opened = timeout(STALLED_READ, off_loop(move || Receipt::open(job, text))).await;
        if output.finish(line_end, Some(&command)).await {
            *receipt = opened.ok().map(Arc::new);
            self.is_done.set(receipt.is_none());
        }
    }

    /// Holds the Worker's report for as long as the annotation is due or may become so. Returns the closed gate if the
    /// Worker has reached it without the annotation, and otherwise None.
    pub async fn hold_report(&self) -> Option<ReportGate> {
        if !self.is_due() {
            sleep(QUICK_ANSWER).await;
        }
        let job = self.job.clone();
        let gate = off_loop(move || ReportGate::create(&job)).await;
        let mut gate = gate.inspect_err(|cause| debug!("cannot hold the Worker's report: {cause}")).ok();
        wait::until(async || {
            let is_reached = gate.as_ref().is_some_and(ReportGate::is_reached);
            self.settle(&mut *self.receipt.lock().await).await;
            // A step may read the file too, as one that uploads `_diag` does.
            let is_a_step = is_reached && !self.job.steps().is_empty();
            gate.take_if(|gate| (is_a_step || !gate.is_closed()) && gate.close().is_err());
            !self.is_undecided.get() && (!self.is_due() || (is_reached && !is_a_step))
        })
        .await;
        gate.filter(|_| self.is_due())
    }

    /// Finds out what has come of the last write, if the step's log shows that by now.
    async fn settle(&self, receipt: &mut Option<Arc<Receipt>>) {
        let Some(written) = receipt.clone() else { return };
        if let Some(has_arrived) = off_loop(move || written.check()).await {
            *receipt = None;
            self.is_done.set(self.is_done.get() || has_arrived);
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if self.is_due() && self.receipt.get_mut().is_none() {
            warn!(
                "the job got no annotation that says why it ended: no step's output could carry it, \
                 and the Listener could not report in the Worker's place"
            );
        }
    }
}

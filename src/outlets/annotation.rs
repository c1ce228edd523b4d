//! The annotation that tells a job's author why a stop ended the job.
//!
//! It is only ever written to a pipe that the runner itself reads. A step may have pointed its own
//! stdout and stderr at its data.

use std::fs::File;
use std::io::{self, Write};
use std::iter;
use std::rc::Rc;

use tokio::net::unix::pipe;
use tokio::task::spawn_local;
use tokio::time::timeout;
use tracing::warn;

use super::step_summary;
use crate::lifecycle::timeouts;
use crate::lifecycle::{Annotation, Signal};
use crate::process::{PipeEnd, Process, ProcessTable};
use crate::runner::{RunnerView, RunningJob};
use crate::wait;

const STDERR: u32 = 2;

#[derive(Default)]
pub struct Annotator {
    /// The Worker of the job that is being ended, and how far its annotation has got.
    delivery: Option<(Process, Delivery)>,
    /// From an abort's beginning until its Worker has marked the job failed.
    job_may_pass: bool,
    /// A step is not over while its output has a writer. So while the job may pass, this keeps the annotated step open.
    held_pipe: Option<Rc<File>>,
}

enum Delivery {
    /// No step could be reached so far. A later one, such as a cleanup step, may be.
    Owed {
        text: String,
        tried: Option<Process>,
    },
    Written,
}

impl Annotator {
    /// `text` is one line of our own words.
    pub async fn annotate(&mut self, way: Annotation, runner: &RunnerView, text: String) {
        let Some(job) = runner.running_job() else { return };
        match way {
            // Any earlier annotation is among the steps' results, and dies with the Worker.
            Annotation::ByListener => {
                self.delivery = Some((job.worker, Delivery::Written));
                if let Err(cause) = job.user.act(|| write_to_worker_stderr(job.worker, &text)) {
                    warn!(
                        "the job gets no annotation that says why it ended: cannot write to its Worker's stderr: {cause}"
                    );
                }
            }
            Annotation::ByWorker => {
                self.job_may_pass = true;
                self.annotate_step(&job, job.step(), text).await;
            }
            Annotation::InFrozenStep { process } => {
                self.job_may_pass = false;
                let Some(step) = runner.step(process) else { return };
                let _ = timeout(timeouts::STEP_FREEZE, wait::until_imminent(|| step.frozen())).await;
                if !step.has_begun_to_exit() {
                    self.annotate_step(&job, Some(step), text).await;
                }
            }
        }
    }

    /// Does nothing if the job has its annotation.
    async fn annotate_step(&mut self, job: &RunningJob, step: Option<Process>, text: String) {
        let needs_summary = match self.delivery.as_ref().filter(|(worker, _)| *worker == job.worker) {
            Some((_, Delivery::Written)) => return,
            Some((_, Delivery::Owed { .. })) => false,
            None => true,
        };
        if !self.write_through_step(job, step, text.clone()) {
            warn!(
                "the job may get no annotation that says why it ended: no step is running whose output still goes to the runner"
            );
        }
        // Until its pipe is held, a step could still end well, and leave a green job whose summary says otherwise.
        if let Some(step) = step.filter(|_| needs_summary) {
            step_summary::add(job, step, text).await;
        }
    }

    /// Tries the running step for an annotation that is still owed.
    pub fn retry(&mut self, job: Option<RunningJob>) {
        let Some((worker, Delivery::Owed { text, tried })) = &self.delivery else { return };
        let Some(job) = job.filter(|job| job.worker == *worker) else { return self.delivery = None };
        let step = job.step();
        if step.is_some() && step != *tried {
            self.write_through_step(&job, step, text.clone());
        }
    }

    /// After each signal to the runner's processes.
    pub fn signalled(&mut self, signal: Signal) {
        if matches!(signal, Signal::InterruptSteps | Signal::KillWorker) {
            (self.job_may_pass, self.held_pipe) = (false, None);
        }
    }

    /// Returns false if the step cannot be reached.
    fn write_through_step(&mut self, job: &RunningJob, step: Option<Process>, text: String) -> bool {
        let pipe = step.and_then(|step| job.user.act(|| open_step_output(job.worker, step))).map(Rc::new);
        // The first line break ends whatever line the step has begun.
        let command = format!("\n::error title=Runner taken away::{text}\n");
        // The kernel takes a write of this size whole or not at all.
        let unwritten = pipe.as_ref().is_some_and(|pipe| pipe.as_ref().write(command.as_bytes()).is_err());
        if let Some(pipe) = pipe.clone().filter(|_| unwritten) {
            spawn_local(write_when_there_is_room(pipe, command));
        }
        let reached = pipe.is_some();
        self.delivery =
            Some((job.worker, if reached { Delivery::Written } else { Delivery::Owed { text, tried: step } }));
        self.held_pipe = pipe.filter(|_| self.job_may_pass);
        reached
    }
}

/// When a Worker is killed, the Listener sends what it wrote to stderr as the job's annotation.
fn write_to_worker_stderr(worker: Process, text: &str) -> io::Result<()> {
    let stderr = PipeEnd::all_of(worker).into_iter().find(|end| end.fd == STDERR);
    let stderr = stderr.ok_or_else(|| io::Error::other("it is no pipe, or belongs to another user"))?;
    stderr.open_for_writing()?.write_all(format!("{text}\n").as_bytes())
}

/// A pipe that the Worker has made and reads, and that the step or a process below it can write to. The Worker
/// also has pipes that it inherited and those of earlier steps, and stops reading one that loses its last writer.
fn open_step_output(worker: Process, step: Process) -> Option<File> {
    let mut read_by_worker = PipeEnd::all_of(worker);
    read_by_worker.retain(|end| !end.writable && end.close_on_exec);
    let family = iter::once_with(|| ProcessTable::read().families(&[step])).flatten();
    iter::once(step).chain(family).find_map(|process| {
        let mut ends = PipeEnd::all_of(process);
        // stdout is written in blocks, so a line of ours could land in the middle of one of the step's.
        ends.sort_by_key(|end| end.fd != STDERR);
        ends.retain(|end| end.writable);
        ends.iter().find_map(|end| read_by_worker.iter().find(|read| read.inode == end.inode)?.open_for_writing().ok())
    })
}

async fn write_when_there_is_room(pipe: Rc<File>, command: String) {
    let written = async {
        let pipe = pipe::Sender::from_file(pipe.try_clone()?)?;
        while pipe.writable().await.and_then(|()| pipe.try_write(command.as_bytes())).is_err_and(is_full) {}
        io::Result::Ok(())
    };
    if !matches!(timeout(timeouts::FULL_PIPE, written).await, Ok(Ok(()))) {
        warn!("the job gets no annotation that says why it ended: its Worker no longer reads the step's output");
    }
}

fn is_full(error: io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use nix::fcntl::{FcntlArg, FdFlag, fcntl};

    use super::*;

    /// This process plays the Worker. It still has the writing end, as the real one does just after a step's start.
    #[test]
    fn a_newborn_steps_pipe_is_found_and_an_inherited_one_is_not() {
        let (reader, writer) = io::pipe().unwrap();
        let mut step = Command::new("sh");
        step.args(["-c", "echo started; read line"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut step = step.stderr(writer.try_clone().unwrap()).spawn().unwrap();
        let mut stdout = step.stdout.take().unwrap();
        io::Read::read_exact(&mut stdout, &mut [0; 8]).unwrap();
        drop(stdout);
        let [worker, process] = [std::process::id(), step.id()].map(|pid| Process::find(pid.cast_signed()).unwrap());

        assert!(open_step_output(worker, process).is_some());
        fcntl(&reader, FcntlArg::F_SETFD(FdFlag::empty())).unwrap();
        assert!(open_step_output(worker, process).is_none());
        step.wait().unwrap();
    }
}

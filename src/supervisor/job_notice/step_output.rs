//! Holds and writes to the pipes through which the Worker reads a step's stdout and stderr.
//!
//! The runner masks secrets line by line, and programs write to a pipe in blocks that can end anywhere. A byte from the
//! supervisor between two blocks could cut a secret in two, and both halves would reach the log. So the supervisor
//! writes to a pipe only once it has no other writer. Until then it holds a writing end open, since the Worker stops
//! reading at end-of-file.

use std::fs::File;
use std::io;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use crate::os::{PipeEnd, Process, ProcessTable, User, wait};
use crate::runner::RunningJob;

/// The most processes of a step that are searched for its pipes, starting with those nearest to the step's own.
const MAX_PROCESSES: usize = 64;
/// A step has one pipe for stdout and one for stderr.
const PIPES_OF_A_STEP: usize = 2;

/// How long to wait for SIGSTOP to freeze a step or a Worker. A process that takes longer is inside the kernel, and
/// stops before it returns to user space.
pub const STEP_FREEZE: Duration = Duration::from_millis(100);

pub struct StepOutput {
    worker: Process,
    user: User,
    pipes: Vec<HeldPipe>,
}

struct HeldPipe {
    workers_end: PipeEnd,
    /// The supervisor's writing end. None if it could not be reopened after `check_writers` closed it.
    our_end: Option<File>,
    has_other_writers: bool,
}

impl StepOutput {
    /// Opens a writing end of each of the step's output pipes.
    ///
    /// Only pipes that the Worker has made and reads are held, since a step may have redirected its stdout and stderr
    /// to pipes that carry its own data. The Worker's pipes alone do not identify them either: the Worker also has
    /// pipes that it inherited, and those of earlier steps.
    pub fn hold(job: &RunningJob, step: Process) -> Self {
        let pipes = job.user.with_fs_identity(|| {
            let (mut read_by_worker, mut pipes) = (PipeEnd::all_of(job.worker), Vec::new());
            read_by_worker.retain(|end| !end.writable && end.close_on_exec);
            step.walk(MAX_PROCESSES, |process| {
                let ends = if pipes.len() < PIPES_OF_A_STEP { PipeEnd::outputs_of(process) } else { Vec::new() };
                pipes.extend(read_by_worker.extract_if(.., |read| writes_to(&ends, read.inode)).filter_map(|end| {
                    let our_end = Some(end.open_for_writing().ok()?);
                    Some(HeldPipe { workers_end: end, our_end, has_other_writers: true })
                }));
                pipes.len() < PIPES_OF_A_STEP
            });
            pipes
        });
        Self { worker: job.worker, user: job.user, pipes }
    }

    pub fn is_held(&self) -> bool {
        !self.pipes.is_empty()
    }

    /// Finds out which pipes have lost all their other writers, and returns true if all have.
    ///
    /// The kernel tells only whether a pipe has any writer, so the supervisor's own end must be closed for a moment.
    /// The Worker is frozen meanwhile, or it would see end-of-file.
    pub async fn check_writers(&mut self) -> bool {
        let frozen = Frozen(self.worker);
        let until_frozen = wait::until(async || {
            frozen.0.signal(SIGSTOP);
            frozen.0.frozen()
        });
        if timeout(STEP_FREEZE, until_frozen).await.is_ok() {
            self.user.with_fs_identity(|| {
                for pipe in self.pipes.iter_mut().filter(|pipe| pipe.has_other_writers) {
                    pipe.our_end = None;
                    pipe.has_other_writers = pipe.workers_end.has_writer().unwrap_or(true);
                    pipe.our_end = pipe.workers_end.open_for_writing().ok();
                }
            });
        }
        self.pipes.iter().all(|pipe| !pipe.has_other_writers)
    }

    /// Returns a closure that kills every process that still has these pipes as its output. That catches processes of
    /// the step that have lost their parent, such as a server that a script started in the background. The closure may
    /// block.
    pub fn writers_killer(&self) -> impl FnOnce() + use<> {
        let (worker, inodes) = (self.worker, Vec::from_iter(self.pipes.iter().map(|pipe| pipe.workers_end.inode)));
        move || {
            let below_us = ProcessTable::read().families(Process::own().as_slice()).into_iter().skip(1);
            for process in below_us.filter(|&process| process != worker) {
                let ends = User::of(process)
                    .map(|user| user.with_fs_identity(|| PipeEnd::outputs_of(process)))
                    .unwrap_or_default();
                if inodes.iter().any(|&inode| writes_to(&ends, inode)) {
                    process.signal(SIGKILL);
                }
            }
        }
    }

    /// Writes `line_end` to each pipe that has no other writer, and `last_line` to the first of them. Closes all the
    /// pipes, and returns whether `last_line` was written. A full pipe makes this wait, so the caller must set a
    /// timeout.
    pub async fn finish(self, line_end: &str, mut last_line: Option<&str>) -> bool {
        let free = self.pipes.into_iter().filter(|pipe| !pipe.has_other_writers).filter_map(|pipe| pipe.our_end);
        for pipe in free {
            if write(pipe, &[line_end, last_line.unwrap_or_default()].concat()).await.is_ok() {
                last_line = None;
            }
        }
        last_line.is_none()
    }
}

fn writes_to(ends: &[PipeEnd], inode: u64) -> bool {
    ends.iter().any(|end| end.inode == inode)
}

async fn write(pipe: File, text: &str) -> io::Result<()> {
    pipe::Sender::from_file(pipe)?.write_all(text.as_bytes()).await
}

/// A guard that sends the process SIGCONT when it is dropped, so also when the task that holds it is cancelled.
struct Frozen(Process);

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.signal(SIGCONT);
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use nix::fcntl::{FcntlArg, FdFlag, fcntl};

    use super::*;

    /// The test's process plays the Worker. It still has the pipe's writing end open, as a real Worker does just after
    /// it has started a step.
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
        let job =
            RunningJob { worker, user: User::of(worker).unwrap(), temp: Default::default(), diag: Default::default() };

        assert!(StepOutput::hold(&job, process).is_held());
        fcntl(&reader, FcntlArg::F_SETFD(FdFlag::empty())).unwrap();
        assert!(!StepOutput::hold(&job, process).is_held());
        step.wait().unwrap();
    }
}

//! Running a command for its status and the end of its output, however much it prints.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::process::ExitStatus;
use std::rc::Rc;

use nix::unistd;
use tokio::net::unix::pipe;
use tokio::task::{spawn_local, yield_now};

use super::children::{Children, KillOnDrop};
use super::command::Command;

/// Of a captured command's output, this much of the end is kept.
const CAPTURE_LIMIT: usize = 64 * 1024;

pub struct Captured {
    pub status: ExitStatus,
    pub output: String,
}

impl Children {
    /// Runs a command to its end, with the end of its stdout and stderr as one text.
    /// Dropping the future kills the command and its process group.
    pub async fn capture(&self, command: Command) -> io::Result<Captured> {
        let (reader, writer) = io::pipe()?;
        let command = command.stdout(writer.try_clone()?.into()).stderr(writer.into());
        let output = Rc::new(Output { pipe: pipe::Receiver::from_owned_fd(reader.into())?, end: RefCell::default() });
        // What the command leaves running may go on printing, and a closed pipe would kill it.
        spawn_local(output.clone().follow());
        let child = self.spawn(command).await?;
        let _kill_on_drop = KillOnDrop(Some(child.clone()));
        let status = child.exited().await;
        let _ = output.read_some();
        Ok(Captured { status, output: String::from_utf8_lossy(output.end.take().make_contiguous()).into_owned() })
    }
}

/// What a captured command prints.
struct Output {
    pipe: pipe::Receiver,
    end: RefCell<VecDeque<u8>>,
}

impl Output {
    async fn follow(self: Rc<Self>) {
        while self.pipe.readable().await.is_ok() {
            match self.pipe.try_io(|| self.read_some()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(1..) => yield_now().await,
                Ok(0) | Err(_) => return,
            }
        }
    }

    /// One read takes all that a pipe of the usual size holds.
    fn read_some(&self) -> io::Result<usize> {
        let mut chunk = vec![0; CAPTURE_LIMIT];
        let length = unistd::read(&self.pipe, &mut chunk)?;
        let mut end = self.end.borrow_mut();
        let excess = (end.len() + length).saturating_sub(CAPTURE_LIMIT);
        end.drain(..excess);
        end.extend(&chunk[..length]);
        Ok(length)
    }
}

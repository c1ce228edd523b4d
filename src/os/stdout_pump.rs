//! Copies children's stdout to our own, byte for byte, and passes each chunk to a callback. Also has the helpers that
//! write to a descriptor which may be full or closed.
//!
//! A write to stdout can block forever, so the copying has a thread of its own. When that thread blocks, the child
//! blocks on its pipe, as it would have on stdout itself, and no more than one buffer of output is held in memory.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const CHUNK: usize = 64 * 1024;

pub struct StdoutPump {
    input: PipeWriter,
    shared: Arc<Shared>,
}

struct Shared {
    pipe: PipeReader,
    /// Set before a chunk leaves the pipe, cleared once it is written.
    holding: AtomicBool,
}

impl StdoutPump {
    pub fn start(mut watch: impl FnMut(&[u8]) + Send + 'static) -> io::Result<Self> {
        let (pipe, input) = io::pipe()?;
        let shared = Arc::new(Shared { pipe, holding: AtomicBool::new(false) });
        let thread = shared.clone();
        super::threads::start_thread("stdout-pump", move || {
            // Unlike a zeroed buffer, a `BufReader` touches only the memory pages that output fills.
            let mut pipe = BufReader::with_capacity(CHUNK, &thread.pipe);
            loop {
                if !ready(thread.pipe.as_fd(), PollFlags::POLLIN, PollTimeout::ZERO) {
                    thread.holding.store(false, Ordering::SeqCst);
                    ready(thread.pipe.as_fd(), PollFlags::POLLIN, PollTimeout::NONE);
                }
                thread.holding.store(true, Ordering::SeqCst);
                let Ok(chunk) = pipe.fill_buf() else { continue };
                if chunk.is_empty() {
                    return;
                }
                watch(chunk);
                write_all(io::stdout().as_fd(), chunk);
                let length = chunk.len();
                pipe.consume(length);
            }
        })?;
        Ok(Self { input, shared })
    }

    pub fn input(&self) -> io::Result<OwnedFd> {
        Ok(self.input.try_clone()?.into())
    }

    /// Whether all output so far has been copied to stdout. Waiting for end of file would not work, because the
    /// runner's update script inherits the pipe and outlives the runner.
    pub fn drained(&self) -> bool {
        !ready(self.shared.pipe.as_fd(), PollFlags::POLLIN, PollTimeout::ZERO)
            && !self.shared.holding.load(Ordering::SeqCst)
    }
}

fn ready(fd: BorrowedFd, event: PollFlags, timeout: PollTimeout) -> bool {
    poll(&mut [PollFd::new(fd, event)], timeout) != Ok(0)
}

/// Writes `bytes` only if `fd` has room now, and otherwise writes nothing and returns false. A pipe that has any room
/// accepts up to `PIPE_BUF` bytes whole, so longer writes are refused.
pub fn write_without_waiting(fd: BorrowedFd, bytes: &[u8]) -> bool {
    bytes.len() <= libc::PIPE_BUF
        && ready(fd, PollFlags::POLLOUT, PollTimeout::ZERO)
        && nix::unistd::write(fd, bytes).is_ok()
}

/// Writes all of `bytes`, and blocks even if someone has made the descriptor non-blocking. Output that cannot be
/// written is dropped: a closed stdout does not harm the runner, so it must not harm the supervisor.
pub fn write_all(fd: BorrowedFd, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match nix::unistd::write(fd, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => _ = ready(fd, PollFlags::POLLOUT, PollTimeout::NONE),
            Err(_) => return,
        }
    }
}

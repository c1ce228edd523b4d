//! Captures a container's stdout or stderr.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::fchown;

use nix::fcntl::{FcntlArg, fcntl};

use crate::Timeline;

/// Only this many lines of a stream go on the timeline. The whole stream is still captured.
const TIMELINE_LINES: usize = 1500;
const TIMELINE_WIDTH: usize = 400;

#[derive(Default)]
pub struct Captured {
    pub bytes: Vec<u8>,
    pub stalled: bool,
    pub closed: bool,
}

pub struct Stream {
    reader: PipeReader,
    filler: usize,
}

impl Stream {
    /// Creates the pipe. `owner` is the user who may reopen it through /proc/PID/fd. With `full` the pipe is filled, so
    /// that the container's first write blocks.
    pub fn open(owner: Option<u32>, full: bool) -> io::Result<(Self, PipeWriter)> {
        let (reader, mut writer) = io::pipe()?;
        fchown(&writer, owner, owner)?;
        let mut filler = 0;
        if full {
            filler = fcntl(&writer, FcntlArg::F_GETPIPE_SZ)? as usize;
            writer.write_all(&vec![0; filler])?;
        }
        Ok((Self { reader, filler }, writer))
    }

    /// Reads the pipe until it closes, passing the bytes to `capture` and the first lines to the timeline.
    pub fn pump(mut self, timeline: &Timeline, source: &str, mut capture: impl FnMut(&[u8])) {
        let _ = self.reader.read_exact(&mut vec![0; self.filler]);
        let mut chunk = vec![0; 1 << 16];
        let (mut line, mut lines_left) = (Vec::new(), TIMELINE_LINES);
        let note = |line: &[u8]| timeline.note(source, String::from_utf8_lossy(line).trim_end());
        while let Ok(length @ 1..) = self.reader.read(&mut chunk) {
            for piece in chunk[..length].split_inclusive(|byte| *byte == b'\n') {
                if lines_left == 0 {
                    break;
                }
                line.extend(piece.iter().take(TIMELINE_WIDTH - line.len()));
                if piece.ends_with(b"\n") {
                    if line != b"\n" {
                        note(&line);
                    }
                    line.clear();
                    lines_left -= 1;
                }
            }
            capture(&chunk[..length]);
        }
        if !line.is_empty() {
            note(&line);
        }
    }
}

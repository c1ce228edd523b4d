//! Parses the `stat` file that `/proc` has for each process and each thread.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The kernel's `PF_EXITING` bit in the flags field.
const EXITING: u64 = 0x4;
/// The kernel's `PF_FORKNOEXEC` bit in the flags field.
const FORKED_WITHOUT_EXEC: u64 = 0x40;
/// How many bytes are read: enough for the longest name, and for the fields up to the start time.
const MAX_BYTES: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: Vec<u8>,
    pub state: u8,
    pub parent: i32,
    flags: u64,
    pub started: u64,
}

impl Stat {
    pub fn read(path: impl AsRef<Path>) -> Option<Self> {
        Self::try_read(path).ok()?
    }

    /// Reads and parses the file with a single `read`, which returns the whole line. `fs::read` would make several
    /// calls, because the file reports a size of 0.
    pub fn try_read(path: impl AsRef<Path>) -> io::Result<Option<Self>> {
        let mut line = [0; MAX_BYTES];
        let length = File::open(path)?.read(&mut line)?;
        Ok(line.get(..length).and_then(Self::parse))
    }

    /// The name is in parentheses and may itself hold any byte, so the last `)` ends it.
    fn parse(line: &[u8]) -> Option<Self> {
        let (open, close) = (memchr::memchr(b'(', line)?, memchr::memrchr(b')', line)?);
        let mut fields = str::from_utf8(line.get(close + 1..)?).ok()?.split_ascii_whitespace();
        Some(Self {
            name: line.get(open + 1..close)?.to_vec(),
            state: fields.next()?.bytes().next()?,
            parent: fields.next()?.parse().ok()?,
            flags: fields.nth(4)?.parse().ok()?,
            started: fields.nth(12)?.parse().ok()?,
        })
    }

    pub fn dead(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    pub fn exiting(&self) -> bool {
        self.flags & EXITING != 0
    }

    pub fn forked_without_exec(&self) -> bool {
        self.flags & FORKED_WITHOUT_EXEC != 0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_process_cannot_confuse_us_with_its_name(name in prop_oneof![Just(b") Z 1 (".to_vec()), any::<Vec<u8>>()]) {
            let line = [b"42 (", &name[..], b") S 7 42 42 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 1 0 9001 5 6\n"].concat();
            prop_assert_eq!(Stat::parse(&line), Some(Stat { name, state: b'S', parent: 7, flags: 4194560, started: 9001 }));
        }
    }
}

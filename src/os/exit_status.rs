//! Learns how another process's child has exited.

use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};

use super::process::Process;
use super::user::User;

impl Process {
    /// Waits for the exit of this process of `user`'s, and returns whether its status is known not to be 0.
    ///
    /// `/proc` shows the status until the parent has collected it, and from Linux 6.15 on a pidfd shows it afterwards.
    /// On an older kernel the status is therefore missed if the parent is quicker.
    pub async fn failed(self, user: User) -> bool {
        let Some(pidfd) = self.pidfd().filter(|_| self.alive()) else {
            self.exited().await;
            return false;
        };
        let _ = pidfd.readable().await;
        let status = user.with_fs_identity(|| self.status_of_zombie()).or_else(|| status_once_reaped(pidfd.get_ref()));
        status.is_some_and(|status| status != 0)
    }

    /// The status is the 52nd field, and the 50th after the name.
    fn status_of_zombie(self) -> Option<i32> {
        let line = fs::read(format!("/proc/{}/stat", self.pid())).ok()?;
        let fields = str::from_utf8(line.get(memchr::memrchr(b')', &line)? + 1..)?).ok()?;
        fields.split_ascii_whitespace().nth(49)?.parse().ok().filter(|&status| status != 0)
    }
}

fn status_once_reaped(pidfd: &OwnedFd) -> Option<i32> {
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: the struct has only integers, so zeros are valid. The call writes nothing but that struct.
    let (result, info) = unsafe {
        let mut info = std::mem::zeroed::<libc::pidfd_info>();
        info.mask = wanted;
        (libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info), info)
    };
    (result == 0 && info.mask & wanted != 0).then_some(info.exit_code)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[tokio::test]
    async fn the_status_of_a_process_is_read_without_collecting_it() {
        for (script, failed) in [("exit 0", false), ("exit 3", true), ("kill -KILL $$", true)] {
            let mut shell = Command::new("sh");
            let mut shell = shell.args(["-c", &format!("read line; {script}")]).stdin(Stdio::piped()).spawn().unwrap();
            let process = Process::find(shell.id().cast_signed()).unwrap();
            let stdin = shell.stdin.take();
            let (seen, ()) = tokio::join!(biased; process.failed(User::of(process).unwrap()), async { drop(stdin) });
            assert_eq!((seen, shell.wait().unwrap().success()), (failed, !failed), "{script}");
        }
    }
}

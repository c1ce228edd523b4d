//! Inspects, signals and waits for any process through `/proc`, whether or not the process is our child.
//!
//! The kernel answers reads of `stat` and `status` from its own records. `cmdline` and `environ` are read from the
//! process's memory, and can block for as long as the process itself is blocked, so they are never read on the event
//! loop.

use std::ffi::{OsStr, OsString, c_int};
use std::fs;
use std::io::{self, Read};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::unix::AsyncFd;

use super::stat::Stat;
use super::wait::LONGEST_POLL;

/// The unit of the start time in `/proc/PID/stat`, on every architecture that the runner has.
const TICK: Duration = Duration::from_millis(10);

/// The most bytes that are read of a command line or an environment. The kernel lets those grow to a quarter of the
/// stack limit.
const MAX_STRING_BYTES: u64 = 2 * 1024 * 1024;

/// Identifies one process. The start time distinguishes it from a later process with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process {
    pid: i32,
    started: u64,
}

impl Process {
    pub fn find(pid: i32) -> Option<Self> {
        Stat::read(format!("/proc/{pid}/stat")).map(|stat| Self { pid, started: stat.started })
    }

    /// Returns the process with this pid, and its parent's pid. Returns None if the process is gone or a zombie.
    pub(super) fn find_alive(pid: i32) -> Option<(Self, i32)> {
        let stat = Stat::read(format!("/proc/{pid}/stat")).filter(|stat| !stat.dead())?;
        Some((Self { pid, started: stat.started }, stat.parent))
    }

    pub fn own() -> Option<Self> {
        Self::find(std::process::id().cast_signed())
    }

    pub fn pid(self) -> i32 {
        self.pid
    }

    pub(super) fn stat(self) -> Option<Stat> {
        Stat::read(format!("/proc/{}/stat", self.pid)).filter(|stat| stat.started == self.started && !stat.dead())
    }

    /// Whether the process is alive and has this name. The kernel keeps only the first 15 bytes of a program's name.
    pub fn is_named(self, name: &str) -> bool {
        self.stat().is_some_and(|stat| stat.name == name.as_bytes())
    }

    pub fn name(self) -> Option<String> {
        self.stat().map(|stat| String::from_utf8_lossy(&stat.name).into())
    }

    /// Whether the process has the same name as our own process, as another supervisor does.
    pub fn is_this_program(self) -> bool {
        self.name().is_some_and(|name| Self::own().and_then(Self::name) == Some(name))
    }

    /// A sort key that puts older processes first.
    pub(super) fn start_order(&self) -> (u64, i32) {
        (self.started, self.pid)
    }

    /// Whether the process has called exec since its fork. Until then it is a copy of its parent.
    pub fn runs_own_program(self) -> bool {
        self.stat().is_some_and(|stat| !stat.forked_without_exec())
    }

    pub fn parent(self) -> Option<Self> {
        Self::find(self.stat()?.parent).filter(|parent| parent.started <= self.started)
    }

    /// Returns the process's ancestors, beginning with its parent.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), |process| process.parent())
    }

    /// Returns up to `limit` live children, oldest first.
    pub fn children(self, limit: usize) -> Vec<Self> {
        let found = self.child_pids(limit).into_iter().filter_map(Self::find_alive);
        let mut children = Vec::from_iter(found.map(|(child, _)| child));
        children.sort_by_key(Self::start_order);
        children
    }

    /// Visits this process and its descendants, breadth first, up to `limit` processes. Skips the descendants of a
    /// process for which `visit` returns false. Returns false if there were more than `limit` processes to visit.
    pub fn walk(self, limit: usize, mut visit: impl FnMut(Self) -> bool) -> bool {
        let (mut found, mut next) = (vec![self], 0);
        while let Some(&process) = found.get(next).filter(|_| next < limit) {
            next += 1;
            if visit(process) && found.len() <= limit {
                found.extend(process.children((limit - found.len()).saturating_add(1)));
            }
        }
        found.len() <= limit
    }

    /// Returns the pids of up to `limit` children. The cost does not depend on how many other processes there are,
    /// unless the kernel was built without `CONFIG_PROC_CHILDREN`.
    fn child_pids(self, limit: usize) -> Vec<i32> {
        static LISTED: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
        if !*LISTED {
            return ProcessTable::read().children(self).map(Self::pid).take(limit).collect();
        }
        // The kernel lists each child under the thread that started it. An entry is up to seven digits and a space.
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        let lists = threads.filter_map(|thread| {
            let list = fs::File::open(thread.path().join("children")).ok()?;
            let list = io::read_to_string(list.take((limit as u64).saturating_mul(8))).ok()?;
            Some(Vec::from_iter(list.split_inclusive(' ').filter_map(|pid| pid.strip_suffix(' ')?.parse::<i32>().ok())))
        });
        lists.flatten().take(limit).collect()
    }

    /// Returns the CPU time that all the process's threads have used, to the nanosecond.
    pub fn cpu_time(self) -> Option<Duration> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes only the variable that it is given.
        let failed = unsafe {
            libc::clock_getcpuclockid(self.pid, &raw mut clock) != 0 || libc::clock_gettime(clock, &raw mut time) != 0
        };
        Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?)).filter(|_| !failed)
    }

    /// Finds an open file of the process whose path satisfies `wanted`, and returns its link in `/proc/PID/fd`. The
    /// link still works after the file is deleted.
    pub fn open_file(self, wanted: impl Fn(&Path) -> bool) -> io::Result<Option<PathBuf>> {
        Ok(self.open_files(wanted)?.into_iter().next())
    }

    /// Like `open_file`, but finds all such files.
    pub fn open_files(self, wanted: impl Fn(&Path) -> bool) -> io::Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for link in fs::read_dir(format!("/proc/{}/fd", self.pid))?.flatten().map(|entry| entry.path()) {
            match fs::read_link(&link) {
                Ok(target) if wanted(&target) => found.push(link),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                Ok(_) | Err(_) => {}
            }
        }
        Ok(found)
    }

    /// Returns the time since the process was forked.
    pub fn age(self) -> Option<Duration> {
        let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        Duration::try_from_secs_f64(uptime - self.started as f64 * TICK.as_secs_f64()).ok()
    }

    /// Returns when the process started. The kernel counts that time in ticks of 10 ms, so the result is approximate,
    /// but never later than the true start.
    pub fn started_at(self) -> SystemTime {
        let now = SystemTime::now();
        now.checked_sub(self.age().unwrap_or_default() + 2 * TICK).unwrap_or(now)
    }

    /// Whether the process exists and is not a zombie. If `stat` cannot be read for lack of descriptors or memory, the
    /// process counts as alive while its pid exists.
    pub fn alive(self) -> bool {
        // Probing the pid with `kill` is far cheaper than reading `stat`, which matters when thousands of processes
        // have ended.
        kill(Pid::from_raw(self.pid), None) != Err(Errno::ESRCH)
            && match Stat::try_read(format!("/proc/{}/stat", self.pid)) {
                Ok(stat) => stat.is_some_and(|stat| stat.started == self.started && !stat.dead()),
                Err(error) => super::files::is_shortage(&error),
            }
    }

    pub fn signal(self, signal: Signal) {
        if self.alive() {
            self.signal_just_seen(signal);
        }
    }

    /// Sends a signal without first checking the process, which the caller must have seen alive a moment ago. The
    /// kernel allocates pids in sequence, so the pid cannot have been reused yet.
    pub fn signal_just_seen(self, signal: Signal) {
        if let Err(cause) = kill(Pid::from_raw(self.pid), signal) {
            warn_of_refusal(self.pid, signal as c_int, cause);
        }
    }

    /// Whether the process has ended, or no longer has this signal pending and has gone back to sleep.
    pub fn has_handled(self, signal: Signal) -> bool {
        let running = || Stat::read(format!("/proc/{}/stat", self.pid)).is_some_and(|stat| stat.state == b'R');
        !self.alive() || !(self.has_in_mask("ShdPnd", signal) || running())
    }

    /// Whether the process blocks all signals and receives them by waiting, as an init does. While a process sleeps in
    /// `sigtimedwait`, its mask shows the awaited signals as unblocked, so `wchan` is checked too.
    pub fn waits_for_signals(self) -> bool {
        let blocks_all = || [Signal::SIGTERM, Signal::SIGUSR2].iter().all(|&signal| self.has_in_mask("SigBlk", signal));
        let sleeps_in = || fs::read_to_string(format!("/proc/{}/wchan", self.pid)).unwrap_or_default();
        blocks_all() || sleeps_in().contains("sigtimedwait") || blocks_all()
    }

    /// Whether the signal is in a mask of `/proc/PID/status`: `SigIgn`, `SigCgt`, `SigBlk` or `ShdPnd`.
    pub fn has_in_mask(self, mask: &str, signal: Signal) -> bool {
        self.number_in_status(mask, 16).is_some_and(|bits| bits >> (signal as c_int - 1) & 1 == 1)
    }

    /// Returns how many times the process's main thread has gone to sleep.
    pub fn times_asleep(self) -> Option<u64> {
        self.number_in_status("voluntary_ctxt_switches", 10)
    }

    fn number_in_status(self, field: &str, radix: u32) -> Option<u64> {
        // The file is read as bytes, because it may be invalid UTF-8. It begins with the program's name, which the
        // kernel truncates to 15 bytes even in the middle of a character.
        let status = fs::read(format!("/proc/{}/status", self.pid)).ok()?;
        let number = |line: &str| u64::from_str_radix(line.strip_prefix(field)?.trim_matches([':', '\t']), radix).ok();
        String::from_utf8_lossy(&status).lines().find_map(number)
    }

    pub fn oom_score_adj(self) -> Option<i32> {
        fs::read_to_string(format!("/proc/{}/oom_score_adj", self.pid)).ok()?.trim().parse().ok()
    }

    /// Does nothing to another user's process, such as one below `sudo`.
    pub fn set_oom_score_adj(self, value: i32) {
        let _ = fs::write(format!("/proc/{}/oom_score_adj", self.pid), value.to_string());
    }

    /// Returns the process's command line, or nothing if that cannot be read. May block.
    pub fn arguments(self) -> Vec<OsString> {
        self.strings("cmdline").unwrap_or_default()
    }

    /// Returns a variable from the environment with which the process was started. May block.
    pub fn variable(self, name: &str) -> Option<OsString> {
        let [value] = self.variables([name]);
        value
    }

    /// Like `variable`, for several variables as of one moment.
    pub fn variables<const N: usize>(self, names: [&str; N]) -> [Option<OsString>; N] {
        let entries = self.strings("environ").unwrap_or_default();
        names.map(|name| {
            entries.iter().find_map(|entry| {
                Some(OsStr::from_bytes(entry.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")?).to_owned())
            })
        })
    }

    fn strings(self, file: &str) -> io::Result<Vec<OsString>> {
        let mut block = Vec::new();
        fs::File::open(format!("/proc/{}/{file}", self.pid))?.take(MAX_STRING_BYTES).read_to_end(&mut block)?;
        let strings = block.strip_suffix(b"\0").unwrap_or(&block).split(|&byte| byte == 0);
        Ok(strings.map(|string| OsStr::from_bytes(string).to_owned()).collect())
    }

    /// Returns the path of the process's executable. Returns None for another user's process, even to root in a
    /// container, which lacks CAP_SYS_PTRACE.
    pub fn program(self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/exe", self.pid)).ok()
    }

    /// Whether an absolute path leads the process to the same directory as it leads us. With `hostPID`, `/proc` shows
    /// the processes of other containers, which have their own directories at the same paths.
    pub fn shares_dir(self, dir: &Path) -> bool {
        let id = |path: &Path| fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
        let theirs = Path::new(&format!("/proc/{}/root", self.pid)).join(dir.strip_prefix("/").unwrap_or(dir));
        id(&theirs).is_some_and(|theirs| Some(theirs) == id(dir))
    }

    /// Whether any thread of the process is running or runnable. CPU time alone does not show this, because a process
    /// that is starved or throttled uses none.
    pub fn wants_a_core(self) -> bool {
        self.threads().any(|thread| thread.state == b'R')
    }

    /// Whether all the process's threads are stopped. SIGSTOP takes effect in a thread only when that thread is next
    /// scheduled.
    pub fn frozen(self) -> bool {
        self.threads().all(|thread| thread.dead() || matches!(thread.state, b'T' | b't'))
    }

    /// Whether the process is gone or is exiting, so that its exit status is fixed. A process with much memory stays
    /// alive for a while after it begins to exit.
    pub fn has_begun_to_exit(self) -> bool {
        self.stat().is_none_or(|stat| stat.exiting())
    }

    fn threads(self) -> impl Iterator<Item = Stat> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).into_iter().flatten().flatten();
        threads.filter_map(|thread| Stat::read(thread.path().join("stat")))
    }

    pub async fn exited(self) {
        // The process is checked after the pidfd is opened, because the pid may have been reused before the open.
        if let Some(pidfd) = self.pidfd().filter(|_| self.alive()) {
            let _ = pidfd.readable().await;
        }
        while self.alive() {
            tokio::time::sleep(LONGEST_POLL).await;
        }
    }

    pub(super) fn pidfd(self) -> Option<AsyncFd<OwnedFd>> {
        // SAFETY: the call touches no memory, and a descriptor that it returns has no other owner.
        let pidfd = unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, self.pid, 0);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as c_int))
        }?;
        super::wait::pollable(pidfd).ok()
    }
}

/// Whether `/proc` is mounted and shows our own PID namespace.
pub fn proc_is_ours() -> bool {
    fs::read_link("/proc/self").is_ok_and(|link| link.to_str() == Some(&std::process::id().to_string()))
}

/// All live processes, each with its parent's pid, sorted by that pid.
pub struct ProcessTable(Vec<(Process, i32)>);

impl ProcessTable {
    pub fn read() -> Self {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut rows =
            Vec::from_iter(entries.filter_map(|entry| Process::find_alive(entry.file_name().to_str()?.parse().ok()?)));
        rows.sort_by_key(|&(_, parent)| parent);
        Self(rows)
    }

    pub fn all(&self) -> impl Iterator<Item = Process> {
        self.0.iter().map(|&(process, _)| process)
    }

    pub(super) fn children(&self, parent: Process) -> impl Iterator<Item = Process> {
        let from_first = self.0.iter().skip(self.0.partition_point(|&(_, each)| each < parent.pid()));
        from_first.take_while(move |&&(_, each)| each == parent.pid()).map(|&(child, _)| child)
    }

    /// Returns those of `roots` that are still alive, followed by all their descendants.
    pub fn families(&self, roots: &[Process]) -> Vec<Process> {
        let mut sorted = roots.to_vec();
        sorted.sort();
        let is_root = |process: &Process| sorted.binary_search(process).is_ok();
        let mut found = Vec::from_iter(self.all().filter(is_root));
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            found.extend(self.children(parent).filter(|child| !is_root(child)));
            next += 1;
        }
        found
    }
}

/// Warns that the kernel has refused to send a signal. Some signals are sent repeatedly, so a refusal for the same
/// process and signal as the last is not logged again.
pub(super) fn warn_of_refusal(pid: i32, signal: c_int, cause: Errno) {
    static LAST: Mutex<Option<(i32, c_int)>> = Mutex::new(None);
    if cause == Errno::ESRCH || super::threads::lock(&LAST).replace((pid, signal)) == Some((pid, signal)) {
        return;
    }
    let signal = Signal::try_from(signal).map_or(format!("signal {signal}"), |signal| signal.to_string());
    let name = Process::find(pid).and_then(Process::name).unwrap_or_default();
    tracing::warn!(
        "{signal} to process {pid} ({name:?}) was refused: {cause}. It runs as another user, as under sudo, \
         and may go on until the container ends"
    );
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_trap_is_seen_in_a_script_whose_name_the_kernel_has_cut_within_a_letter() {
        let script = "trap : TERM; printf запуститьраннер.sh >/proc/self/comm; echo; read line";
        let mut shell = Command::new("sh");
        let mut shell = shell.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        shell.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let process = Process::find(shell.id().cast_signed()).unwrap();
        assert!(process.name().unwrap().ends_with(char::REPLACEMENT_CHARACTER));
        assert!(process.has_in_mask("SigCgt", Signal::SIGTERM) && process.times_asleep().is_some());
        shell.wait().unwrap();
    }
}

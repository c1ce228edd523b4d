//! A small file system of the test's own, whose writes can be made to hang.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::binaries::InTurn;

/// A script that mounts a new file system at `$1`, and runs fsfreeze with each option that it reads from stdin. The
/// script names the file system by an open descriptor, so it cannot freeze any other. It cleans up when stdin closes,
/// however the test ended.
const KEEPER: &str = r#"
    mkdir "$1"
    truncate -s 32M "$1.img"
    mkfs.ext4 -q "$1.img"
    mount -o loop "$1.img" "$1"
    exec 3<"$1"
    trap 'fsfreeze --unfreeze /dev/fd/3 2>/dev/null || true; umount --lazy "$1"' EXIT
    trap exit PIPE TERM
    echo done
    while read -r option; do
        fsfreeze "$option" /dev/fd/3
        echo done
    done
"#;

/// A loop-mounted file system, which is thawed and unmounted when dropped. Drop it before the pod, because a process
/// cannot be killed while it writes to a frozen file system.
pub struct Disk {
    keeper: Child,
}

impl Disk {
    /// Mounts a file system at `new_dir`, where containers that start afterwards see it. Records a skip and returns
    /// `None` if this machine cannot mount one.
    pub fn mount(new_dir: &Path) -> Option<Self> {
        if crate::skip_without_root() || crate::skip_without_programs(&["mkfs.ext4", "fsfreeze"]) {
            return None;
        }
        let keeper = Command::new("bash")
            .args(["-ec", KEEPER, "disk"])
            .arg(new_dir)
            .env("PATH", crate::pod::SYSTEM_PATH)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // A process group of its own keeps Ctrl-C from the script, which must survive to clean up after the test.
            .process_group(0)
            .spawn_in_turn();
        let mut disk = Self { keeper: keeper.expect("bash runs") };
        if !disk.is_done() {
            crate::say_skipped("this machine cannot mount a loop device");
            return None;
        }
        Some(disk)
    }

    pub fn freeze(&mut self) {
        self.order("--freeze");
    }

    pub fn thaw(&mut self) {
        self.order("--unfreeze");
    }

    fn order(&mut self, option: &str) {
        writeln!(self.keeper.stdin.as_ref().expect("a piped stdin"), "{option}").expect("the keeper is there");
        assert!(self.is_done(), "fsfreeze {option} failed");
    }

    fn is_done(&mut self) -> bool {
        let answers = BufReader::new(self.keeper.stdout.as_mut().expect("a piped stdout"));
        answers.lines().next().is_some_and(|line| line.is_ok_and(|line| line == "done"))
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // `wait` first closes the script's stdin, which makes the script clean up and exit.
        let _ = self.keeper.wait();
    }
}

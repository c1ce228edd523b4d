//! A small file system of the test's own, whose writes can be made to hang.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::binaries::InTurn;

/// Mounts a new file system at `$1`, and gives fsfreeze each option that it reads. It names the file system
/// by an open descriptor, so it can freeze no other. It cleans up when its input ends, however the test did.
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

/// Thaws and unmounts when dropped. That must come before the pod is dropped, as a frozen write cannot be killed.
pub struct Disk {
    keeper: Child,
}

impl Disk {
    /// Containers that start afterwards see it. None, after saying so, if this machine cannot mount one.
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
            // Out of Ctrl-C's reach, it lives to clean up after the test.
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
        // Waiting closes the keeper's input first.
        let _ = self.keeper.wait();
    }
}

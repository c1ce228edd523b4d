//! Tells whether a disk that the job writes to is full.
//!
//! The kernel keeps no count of the writes that it has refused, so only a disk that is still full after the step shows.

use std::path::PathBuf;

use nix::sys::statfs::{Statfs, TMPFS_MAGIC, statfs};
use nix::sys::statvfs::FsFlags;

use crate::lifecycle::{DiskPlace, FullDisk, Loss};
use crate::os::{User, off_loop};
use crate::runner::RunnerSnapshot;

/// ext4 refuses a large write while it still has up to this many bytes free, which is the size of the largest folio.
const NO_ROOM: u64 = 2 << 20;
/// A tmpfs fills to its last page. This share of its size allows for small files that go as the step ends.
const NO_ROOM_IN_TMPFS: u64 = 200;
/// ext4 counts some blocks as free that it does not give even to root: this many, or this share if that is fewer.
const EXT4_RESERVE: u64 = 4096;
const EXT4_RESERVE_SHARE: u64 = 50;

pub struct Disks {
    /// The kubelet mounts this file from its own directory, which is on the node's disk.
    pub termination_log: PathBuf,
}

impl Disks {
    pub async fn loss(&self, runner: &RunnerSnapshot) -> Option<Loss> {
        let temp = runner.home.job_temp(&runner.identity);
        let places = [
            (DiskPlace::Work, temp.parent()?.to_owned()),
            (DiskPlace::Home, runner.home.path().to_owned()),
            (DiskPlace::Home, runner.home.diag()),
            (DiskPlace::Tmp, "/tmp".into()),
            (DiskPlace::SharedMemory, "/dev/shm".into()),
        ];
        let is_root = runner.worker.or(runner.listener).and_then(User::of).is_some_and(User::is_root);
        let on_the_node = self.termination_log.clone();
        // The call waits for the server of a network file system.
        let full = off_loop(move || {
            let (place, disk) = places.into_iter().find_map(|(place, path)| {
                Some((place, statfs(&path).ok().filter(|disk| lacks_room(disk, is_root) || lacks_inodes(disk))?))
            })?;
            // An overlay has a device number of its own, but gives the figures of the file system that it writes to.
            let figures = |disk: &Statfs| (size(disk), lacks_room(disk, is_root), lacks_inodes(disk));
            let is_the_nodes = statfs(&on_the_node).is_ok_and(|node| figures(&node) == figures(&disk));
            Some(FullDisk { place, size: size(&disk), of_inodes: !lacks_room(&disk, is_root), is_the_nodes })
        });
        full.await.map(Loss::Disk)
    }
}

fn block_size(disk: &Statfs) -> u64 {
    disk.block_size().try_into().unwrap_or_default()
}

fn size(disk: &Statfs) -> u64 {
    disk.blocks().saturating_mul(block_size(disk))
}

fn is_writable(disk: &Statfs) -> bool {
    !disk.flags().contains(FsFlags::ST_RDONLY)
}

/// Root may also use the blocks that a file system keeps from other users.
fn lacks_room(disk: &Statfs, is_root: bool) -> bool {
    let for_root = disk.blocks_free().saturating_sub(EXT4_RESERVE.min(disk.blocks() / EXT4_RESERVE_SHARE));
    let blocks = disk.blocks_available().max(if is_root { for_root } else { 0 });
    let no_room = if disk.filesystem_type() == TMPFS_MAGIC { size(disk) / NO_ROOM_IN_TMPFS } else { size(disk) };
    is_writable(disk) && blocks.saturating_mul(block_size(disk)) < no_room.min(NO_ROOM)
}

/// A file system with no fixed number of inodes, such as btrfs, says that it has none at all.
fn lacks_inodes(disk: &Statfs) -> bool {
    is_writable(disk) && disk.files() > 0 && disk.files_free() == 0
}

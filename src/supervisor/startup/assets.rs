//! Fills the runner's home with the runner's programs (the *assets*) from the image.
//!
//! Legacy ARC keeps the runner in the image, but runs it from a volume that it shares with the dind container.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tracing::info;

use crate::os::duration::human;
use crate::os::off_loop;
use crate::runner::home::Home;

/// How many threads copy files. Most of the time goes into creating files and waiting for the image's layers.
const COPIERS: usize = 4;

pub async fn fill(assets: Option<&Path>, home: &Home) -> Result<(), String> {
    let (root, present) = (home.path().to_owned(), home.clone());
    // Do not copy over a runner that has updated itself: the home then has a newer version than the image.
    if let Some(assets) = assets
        && !off_loop(move || present.has_updated_itself()).await
    {
        let (start, from, to) = (tokio::time::Instant::now(), assets.to_owned(), home.path().to_owned());
        // If this future is dropped, `wanted` goes with it. The copying threads see its count reach zero, and stop.
        let wanted = Arc::new(());
        let watch = Arc::downgrade(&wanted);
        let copied = off_loop(move || copy_tree(&from, &to, &|| watch.strong_count() == 0)).await;
        copied.map_err(|error| {
            format!("cannot copy the runner from {} to {}: {error}; the home needs a volume that this user can write to, with room for it", assets.display(), home.path().display())
        })?;
        info!("copied the runner from {} in {}", assets.display(), human(start.elapsed()));
    }
    off_loop(move || adopt_externals(&root))
        .await
        .map_err(|error| format!("cannot move externalstmp to externals in {}: {error}", home.path().display()))
}

fn copy_tree(from: &Path, to: &Path, cancelled: &(dyn Fn() -> bool + Sync)) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        // The image has renamed `externals`, so that a volume can be mounted there.
        let target = if name == "externalstmp" { to.join("externals") } else { to.join(&name) };
        prepare_tree(from.join(&name), target, &mut files)?;
    }
    let next = AtomicUsize::new(0);
    let copy_some = || {
        while let Some((source, target, metadata)) = files.get(next.fetch_add(1, Relaxed)).filter(|_| !cancelled()) {
            copy_file(source, target, metadata)
                .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", target.display())))?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..COPIERS).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, copy_some).ok()).collect();
        helpers.into_iter().fold(copy_some(), |result, helper| result.and(helper.join().unwrap_or(Ok(()))))
    })
}

/// Recreates the directories and symlinks of `source` at `target`, and adds its regular files to `files` for copying.
fn prepare_tree(source: PathBuf, target: PathBuf, files: &mut Vec<(PathBuf, PathBuf, Metadata)>) -> io::Result<()> {
    let metadata = fs::symlink_metadata(&source)?;
    if metadata.is_dir() {
        fs::create_dir_all(&target)?;
        for entry in fs::read_dir(&source)? {
            let name = entry?.file_name();
            prepare_tree(source.join(&name), target.join(&name), files)?;
        }
    } else if metadata.is_symlink() {
        let _ = fs::remove_file(&target);
        symlink(fs::read_link(&source)?, &target)?;
    } else if metadata.is_file() {
        files.push((source, target, metadata));
    }
    Ok(())
}

/// Copies one file, unless the target has the same size and modification time. The time is set last, so a target with
/// the source's time is complete, and a restart need not copy it again.
fn copy_file(source: &Path, target: &Path, metadata: &Metadata) -> io::Result<()> {
    if let Ok(present) = fs::symlink_metadata(target) {
        if present.len() == metadata.len() && present.modified()? == metadata.modified()? {
            return Ok(());
        }
        // A busy target is a file that the user has mounted there, so it is kept.
        if fs::remove_file(target).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy) {
            return Ok(());
        }
    }
    fs::copy(source, target)?;
    File::open(target)?.set_modified(metadata.modified()?)
}

/// Moves the contents of `externalstmp` to `externals`, in a home that something else has filled. Without `externals`,
/// JavaScript actions have no Node.js to run on.
fn adopt_externals(home: &Path) -> io::Result<()> {
    let Ok(entries) = fs::read_dir(home.join("externalstmp")) else { return Ok(()) };
    fs::create_dir_all(home.join("externals"))?;
    for entry in entries {
        let (source, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let target = home.join("externals").join(name);
        if !target.exists() {
            fs::rename(source, target)?;
        }
    }
    Ok(())
}

//! File helpers that a job, which runs as our user, cannot make hang or read without limit.
//!
//! A stalled disk still blocks these helpers, so the supervisor's event loop calls them only through `off_loop`.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use nix::fcntl::{FallocateFlags, fallocate};

/// The most that `read_small` accepts. No file of settings or secrets is larger.
pub const SMALL_FILE_LIMIT: u64 = 1024 * 1024;
pub const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();

/// How long the supervisor waits for a read or a write of the runner's files before it carries on without the result.
pub const STALLED_READ: Duration = Duration::from_millis(250);
/// How long the supervisor waits before it restores files that a job has deleted. Restoring them at once would make the
/// job's `rm -r` fail.
pub const REPAIR_DELAY: Duration = Duration::from_millis(200);

/// Opens a regular file for reading, and rejects any other kind of file. A plain `open` would block on a FIFO.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

pub fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_regular(path)?.take(SMALL_FILE_LIMIT + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > SMALL_FILE_LIMIT { Err(io::Error::other("larger than 1 MiB")) } else { Ok(bytes) }
}

/// Reads a small file of text, in UTF-8 or, as Windows PowerShell writes it, UTF-16.
pub fn read_text(path: &Path) -> io::Result<String> {
    decode(&read_small(path)?).ok_or_else(|| io::Error::other("not UTF-8 text"))
}

/// Decodes text as UTF-8, unless a byte order mark names another encoding. The mark is dropped. Returns None for
/// malformed text.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed).then(|| text.into_owned())
}

/// Trims white space and removes enclosing quotes. `docker run --env-file` and compose's list form keep the quotes that
/// a shell would remove.
pub fn unquote(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let inner = ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote)));
    inner.unwrap_or(text).trim()
}

/// Creates a directory with this mode, whatever the umask, and any missing parents with mode 755. An existing directory
/// is left unchanged.
pub fn make_dir(path: &Path, mode: u32) -> io::Result<()> {
    if path.is_dir() || path.as_os_str().is_empty() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), |parent| make_dir(parent, 0o755))?;
    match fs::create_dir(path) {
        Ok(()) => fs::set_permissions(path, Permissions::from_mode(mode)),
        Err(_) if path.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Replaces `path` atomically with a file that has this content and this mode, whatever the umask.
pub fn replace(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    replace_with(path, mode, |file| file.write_all(bytes)).map(drop)
}

pub fn replace_with(path: &Path, mode: u32, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<File> {
    replace_through(&path.with_added_extension("new"), path, mode, fill)
}

/// Fills the file `draft`, which replaces any file of that name, and renames it to `path`.
pub fn replace_through(
    draft: &Path,
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<File> {
    let _ = fs::remove_file(draft);
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(draft)?;
    let result = file
        .set_permissions(Permissions::from_mode(mode))
        .and_then(|()| fill(&mut file))
        .and_then(|()| fs::rename(draft, path));
    if result.is_err() {
        let _ = fs::remove_file(draft);
    }
    result.map(|()| file)
}

/// Opens an existing file for appending, without waiting for a reader if it is a FIFO.
pub fn open_to_append(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Sets space aside after a file's end, so that this many more bytes can be appended even once its disk is full. The
/// file's length stays the same.
pub fn reserve(path: &Path, bytes: i64) -> io::Result<()> {
    let file = open_to_append(path)?;
    Ok(fallocate(&file, FallocateFlags::FALLOC_FL_KEEP_SIZE, file.metadata()?.size().cast_signed(), bytes)?)
}

/// Whether the error is a shortage of processes, descriptors or memory, which may be temporary.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}

//! File access that a job, which runs as our user, cannot turn into a hang or a flood.
//! A stalled disk still blocks it, so the supervisor's loop calls it only through `process::off_loop`.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

/// No file of settings or secrets is larger.
pub const SMALL_FILE_LIMIT: u64 = 1024 * 1024;
pub const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();

/// A read or a write of the runner's files that takes longer than this is no longer waited for.
pub const STALLED_READ: Duration = Duration::from_millis(250);
/// What a job has deleted is put back this much later. Done at once, it would make the job's `rm -r` fail.
pub const REPAIR_DELAY: Duration = Duration::from_millis(200);

/// Opens a regular file. A plain `open` of a FIFO would block.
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

/// A byte order mark picks the encoding, and is dropped.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed).then(|| text.into_owned())
}

/// `docker run --env-file` and compose's list form keep the quotes that a shell would remove.
pub fn unquote(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let inner = ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote)));
    inner.unwrap_or(text).trim()
}

/// Makes the directory with this mode whatever the umask, and any above it readable by all. Leaves one that exists.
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

/// Makes `path` appear whole or not at all, with this mode whatever the umask.
pub fn replace(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    replace_with(path, mode, |file| file.write_all(bytes)).map(drop)
}

pub fn replace_with(path: &Path, mode: u32, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<File> {
    let draft = path.with_added_extension("new");
    let _ = fs::remove_file(&draft);
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
    let result = file
        .set_permissions(Permissions::from_mode(mode))
        .and_then(|()| fill(&mut file))
        .and_then(|()| fs::rename(&draft, path));
    if result.is_err() {
        let _ = fs::remove_file(&draft);
    }
    result.map(|()| file)
}

/// Whether a process, a descriptor or memory could not be had, which may pass.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}

//! Keeps the parts of our own binary that never run out of resident memory.
//!
//! At a fault the kernel maps 64 KiB of a file, or a whole folio, so code that is scattered over the binary would
//! bring in all of it. It stops at the edge of a mapping, so the binary is divided into small ones.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use super::memory::page_size;

const SMALLEST_PIECE: usize = 8 * 1024;
/// In one segment. Each costs the kernel about 200 bytes, and some microseconds of every fork.
const MOST_PIECES: usize = 600;
/// The kernel cuts a request to read ahead down to the disk's window, which is this by default.
const READ_AHEAD: usize = 128 * 1024;

/// Call it before the work begins: it unmaps what the loader and the parser of the command line have brought in.
/// Every page that is used from then on stays mapped.
pub fn map_only_what_is_used() {
    for Segment { pages, used_end } in read_only_segments() {
        // A fault reads ahead only within its mapping too. This way a stop finds its code in the page cache.
        for start in (pages.start..used_end).step_by(READ_AHEAD) {
            advise(start..used_end.min(start + READ_AHEAD), libc::MADV_WILLNEED);
        }
        // Neighbours stay apart only if their flags differ. A core dump leaves out a file's unchanged pages anyway.
        let piece = ((used_end - pages.start) / MOST_PIECES).max(SMALLEST_PIECE).next_multiple_of(page_size());
        for end in (pages.start + piece + 1..=used_end).rev().step_by(2 * piece) {
            advise(end - piece..end, libc::MADV_DONTDUMP);
        }
        advise(pages, libc::MADV_DONTNEED);
    }
}

struct Segment {
    pages: Range<usize>,
    /// Past it lie only the tables for unwinding, which nothing reads before a panic.
    used_end: usize,
}

fn read_only_segments() -> Vec<Segment> {
    extern "C" fn collect(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: libc passes a loaded object with its table of segments, and the caller's pointer.
        let (base, headers, found) = unsafe {
            let object = &*object;
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (object.dlpi_addr as usize, headers, &mut *found.cast::<Vec<Segment>>())
        };
        let page = page_size();
        let unwinding = headers.iter().find(|header| header.p_type == libc::PT_GNU_EH_FRAME);
        let unwinding = unwinding.map(|header| (base + header.p_vaddr as usize).next_multiple_of(page));
        for header in headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
            let start = base + header.p_vaddr as usize;
            let first = start.next_multiple_of(page);
            let pages = first..first.max((start + header.p_filesz as usize) / page * page);
            let used_end = unwinding.filter(|address| pages.contains(address)).unwrap_or(pages.end);
            found.push(Segment { pages, used_end });
        }
        // The first object is the program itself, and anything but 0 ends the walk.
        1
    }
    let mut found = Vec::new();
    // SAFETY: the callback does not unwind, and takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut found).cast()) };
    found
}

/// A kernel that refuses leaves more pages resident, and nothing else changes.
fn advise(pages: Range<usize>, advice: c_int) {
    // SAFETY: these pages of the binary have never been written, so the kernel can read the same bytes again.
    unsafe { libc::madvise(pages.start as *mut _, pages.len(), advice) };
}

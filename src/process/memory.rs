//! Address space that is claimed at start, since Rust aborts when an allocation fails, and pages that are given back.
//!
//! Under strict overcommit or `RLIMIT_AS`, the kernel refuses new mappings once a job has taken the rest. What is
//! claimed here is not touched, so it is not resident and counts against no cgroup.

/// Several times the largest need: a reply of 4 MiB, and the values parsed from it.
#[cfg(target_env = "gnu")]
const HEAP: usize = 32 * 1024 * 1024;
const STACK: usize = 1024 * 1024;

/// Call it before the first thread starts.
pub fn claim_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: each block is freed at most once, and none is read or written.
    unsafe {
        // By default glibc maps new memory for each thread, and for each large block.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_MAX, 0);
        let reserve = std::hint::black_box(libc::malloc(HEAP));
        // glibc gives back only the top of its heap, so a block above the reserve keeps that.
        std::hint::black_box(libc::malloc(HEAP / 64));
        libc::free(reserve);
    }
    let on_the_stack = 0_u8;
    // SAFETY: only the kernel reads the address. It grows the stack down to there, or answers EFAULT.
    unsafe { libc::access((&raw const on_the_stack).wrapping_sub(STACK).cast(), libc::F_OK) };
}

/// Unmaps the pages of the binary that have been read so far. Many were needed only to start, such as the table of
/// relocations and the parser of the command line. The others come back from the page cache as they are used.
pub fn shed_start_up_pages() {
    extern "C" fn shed(object: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> libc::c_int {
        // SAFETY: libc passes a loaded object with its table of segments. One that is not writable has never been
        // written, so the kernel reads the same bytes from the file again.
        unsafe {
            let (object, page) = (&*object, libc::sysconf(libc::_SC_PAGESIZE) as u64);
            let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            for segment in segments.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
                let start = object.dlpi_addr + segment.p_vaddr;
                let (first, end) = (start.next_multiple_of(page), (start + segment.p_filesz) / page * page);
                libc::madvise(first as *mut _, end.saturating_sub(first) as usize, libc::MADV_DONTNEED);
            }
        }
        // The first object is the program itself, and anything but 0 ends the walk.
        1
    }
    // SAFETY: the callback does not unwind, and reads no data of the caller's.
    unsafe { libc::dl_iterate_phdr(Some(shed), std::ptr::null_mut()) };
}

//! Address space that is claimed at start, since Rust aborts when an allocation fails.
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
        without_huge_pages(|| {
            let reserve = std::hint::black_box(libc::malloc(HEAP));
            // glibc gives back only the top of its heap, so a block above the reserve keeps that.
            std::hint::black_box(libc::malloc(HEAP / 64));
            if !reserve.is_null() {
                let first = reserve as usize / page_size() * page_size();
                libc::madvise(first as *mut _, (libc::sbrk(0) as usize).saturating_sub(first), libc::MADV_NOHUGEPAGE);
            }
            libc::free(reserve);
        });
    }
    let on_the_stack = 0_u8;
    // SAFETY: only the kernel reads the address. It grows the stack down to there, or answers EFAULT.
    unsafe { libc::access((&raw const on_the_stack).wrapping_sub(STACK).cast(), libc::F_OK) };
}

/// Where transparent huge pages are always on, one byte that is written can make 2 MiB resident. Children inherit
/// the switch, so it is put back.
#[cfg(target_env = "gnu")]
fn without_huge_pages(work: impl FnOnce()) {
    use nix::sys::prctl::{get_thp_disable, set_thp_disable};
    let switched = get_thp_disable() == Ok(false) && set_thp_disable(true).is_ok();
    work();
    if switched {
        let _ = set_thp_disable(false);
    }
}

fn page_size() -> usize {
    // SAFETY: it takes no pointer, and this name cannot fail.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

//! Operations on the supervisor's own process: two changes that must be made before any thread starts, and an immediate
//! exit.

use std::ffi::{CStr, c_char};

unsafe extern "C" {
    static environ: *const *mut c_char;
}

/// Overwrites the values of secret variables in the environment block that the kernel set up at exec, which is what
/// `/proc/PID/environ` shows. `unsetenv` would only drop a pointer into that block. Call this before the first thread
/// starts.
pub fn wipe_variables(is_secret: impl Fn(&[u8]) -> bool) {
    // SAFETY: `environ` is a null-terminated array of C strings on the process's own, writable stack.
    // With one thread, nothing else reads or moves them, and each write stays within its string.
    unsafe {
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            let text = CStr::from_ptr(*entry).to_bytes();
            let (length, equals) = (text.len(), text.iter().position(|&byte| byte == b'='));
            if let Some(equals) = equals.filter(|&equals| is_secret(&text[..equals])) {
                (*entry).add(equals + 1).write_bytes(0, length - equals - 1);
            }
            entry = entry.add(1);
        }
    }
}

/// Restricts glibc's name lookups to the built-in `files` and `dns` services. A static glibc otherwise still loads the
/// NSS modules that the image's `nsswitch.conf` names, and crashes in modules from another glibc version.
pub fn use_plain_name_lookup() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> std::ffi::c_int;
        }
        for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")] {
            // SAFETY: glibc parses both strings before it returns, and no lookup is running yet.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}

/// Ends the process at once, whatever its other threads are doing or have locked.
pub fn exit_now(code: u8) -> ! {
    // SAFETY: `_exit` runs no code of ours, and touches no memory.
    unsafe { libc::_exit(code.into()) }
}

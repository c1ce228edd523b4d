//! The set-up for a container in which root is available: an image's user accounts, and only Docker's default
//! capabilities.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::gethostname;

use super::USER;
use super::sandbox::bind;

/// The directory in which the replacements for files of `/etc` are written. It is on the container's own `/run`.
const STAGING: &str = "/run/.etc";
const SUDOERS: &str = "\
Defaults env_reset, use_pty, !fqdn, !syslog
root ALL=(ALL:ALL) ALL
runner ALL=(ALL:ALL) NOPASSWD: ALL
";
/// PAM falls back on the service `other` for every program.
const PAM_OTHER: &str = "\
auth sufficient pam_rootok.so
auth required pam_deny.so
account required pam_permit.so
session required pam_permit.so
";
/// CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, SETPCAP, NET_BIND_SERVICE, NET_RAW,
/// SYS_CHROOT, MKNOD, AUDIT_WRITE and SETFCAP.
const DOCKERS_CAPABILITIES: u64 = 0xa804_25fb;

/// Bind-mounts accounts, sudoers, PAM and hosts files over those in `/etc`. The caller must have a mount namespace and
/// a `/run` of its own, so that the machine's files stay as they are.
pub fn mount_over_etc() -> io::Result<()> {
    fs::create_dir_all(format!("{STAGING}/pam.d"))?;
    for (name, mode, text) in [
        ("passwd", 0o644, format!("root:x:0:0::/root:/bin/bash\nrunner:x:{USER}:{USER}::/tmp:/bin/bash\n")),
        ("group", 0o644, format!("root:x:0:\nrunner:x:{USER}:\n")),
        ("shadow", 0o600, "root:*:::::::\nrunner:*:::::::\n".into()),
        // sudo may look up the host's name, which must not need a name server.
        ("hosts", 0o644, format!("127.0.0.1 localhost {}\n", gethostname()?.display())),
        ("sudoers", 0o440, SUDOERS.into()),
        ("pam.d/other", 0o644, PAM_OTHER.into()),
    ] {
        let path = Path::new(STAGING).join(name);
        fs::write(&path, text)?;
        fs::set_permissions(&path, Permissions::from_mode(mode))?;
    }
    for entry in fs::read_dir(STAGING)? {
        let name = entry?.file_name().display().to_string();
        let target = format!("/etc/{name}");
        if Path::new(&target).exists() {
            bind(&format!("{STAGING}/{name}"), &target)?;
        }
    }
    Ok(())
}

/// Drops all other capabilities from the bounding set, which limits what root has after its next exec.
pub fn keep_only_dockers_capabilities() -> io::Result<()> {
    for capability in (0..64u64).filter(|number| DOCKERS_CAPABILITIES >> number & 1 == 0) {
        // SAFETY: this request of prctl takes no pointer.
        match Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) }) {
            // EINVAL means that the kernel has no capability of that number.
            Ok(_) | Err(Errno::EINVAL) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

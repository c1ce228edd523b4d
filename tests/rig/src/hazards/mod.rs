//! Ways for a pod's surroundings to hang. All but the lease need [`crate::pod::root_allowed`].

mod disk;
mod hung_mount;
mod lease;
mod stuck_thread;

pub use disk::Disk;
pub use hung_mount::HungMount;
pub use lease::Lease;
pub use stuck_thread::stop_main_thread;

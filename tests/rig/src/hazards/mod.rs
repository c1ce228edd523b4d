//! Ways for a pod's surroundings to hang. Each needs [`crate::pod::root_allowed`].

mod disk;
mod hung_mount;
mod stuck_thread;

pub use disk::Disk;
pub use hung_mount::HungMount;
pub use stuck_thread::stop_main_thread;

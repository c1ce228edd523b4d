//! Faults in a pod's environment that hang it or slow it down. All but the lease, the crowd, the hog and the shortage
//! of threads need [`crate::pod::root_allowed`].

mod crowd;
mod disk;
mod hog;
mod hung_mount;
mod lease;
mod shortage;
mod stuck_thread;

pub use crowd::start_crowd;
pub use disk::Disk;
pub use hog::{FORTY_SMALL_PROCESSES, MEMORY_LIMIT, ONE_BIG_PROCESS, hog};
pub use hung_mount::HungMount;
pub use lease::Lease;
pub use shortage::deny_new_threads;
pub use stuck_thread::stop_main_thread;

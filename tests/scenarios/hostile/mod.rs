//! Jobs and machines that get in the supervisor's way.

pub mod lost_sources;
mod odd_processes;
mod secrets;
mod shortages;
mod stalled_disks;
mod state_dir;
mod stuck_loop;

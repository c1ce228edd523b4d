//! What the supervisor tells the running job. A failure here is logged, and changes nothing about the stop.

mod annotation;
mod step_summary;
mod stop_file;

pub use annotation::Annotator;
pub use stop_file::StopFile;

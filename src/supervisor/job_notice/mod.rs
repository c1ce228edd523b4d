//! What a job is told of a loss or a stop: the annotation, the line in its step summary, and `runner-stop.json`.

mod annotation;
mod delivery;
mod held_step;
mod step_output;
mod step_summary;
mod stop_file;

pub use annotation::{Annotator, JobEvents};
pub use delivery::Notice;
pub use stop_file::StopFile;

//! What a running job is told of a stop: the annotation, the line in its step summary, and `runner-stop.json`.

mod annotation;
mod step_output;
mod step_summary;
mod stop_file;

pub use annotation::Annotator;
pub use stop_file::StopFile;

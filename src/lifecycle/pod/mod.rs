//! The state that managed mode and wrap mode share: the stop requests so far, and the runners in the pod.

mod connection;
mod grace_period;
mod listener_stop;
mod retirement;
mod runners;
mod scale_set;
mod state;
mod stop_requests;

pub use runners::Runner;
pub use state::{Mode, PodState};
pub use stop_requests::Stop;

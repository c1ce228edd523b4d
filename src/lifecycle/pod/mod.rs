//! The state that managed mode and wrap mode share: the stop requests so far, and the runners in the pod.

mod connection;
mod delivery;
mod grace_period;
mod listener_stop;
mod retirement;
mod runners;
mod state;
mod stop_requests;

pub use connection::PollFailure;
pub use grace_period::Known;
pub use runners::Runner;
pub use state::PodState;
pub use stop_requests::Stop;

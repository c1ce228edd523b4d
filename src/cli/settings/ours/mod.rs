//! Reads the supervisor's own settings.

pub mod credentials;
pub mod reporting;
pub mod stop;

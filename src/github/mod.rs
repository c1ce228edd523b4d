//! GitHub's REST API. Each call makes one attempt and classifies the answer; retrying is the caller's.

mod answer;
mod app;
mod client;
mod runners;
pub mod tally;
mod target;

pub use answer::ApiError;
pub use app::{App, AppKey};
pub use client::{Api, Credential, Route};
pub use runners::{ListedRunner, Namesake};
pub use target::{ApiAddress, Scope, Target, segments};

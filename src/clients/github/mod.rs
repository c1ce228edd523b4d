//! A client for GitHub's REST API. Each call makes one attempt and classifies the response, and the caller decides
//! whether to retry. The exception is the 401 that an App's token can get when it is new or revoked, which is retried
//! here.

mod app;
mod client;
mod jwt;
mod repositories;
mod response;
mod route;
mod runner_key;
mod runners;
mod runs;
pub mod tally;
mod target;
mod throttle;

pub use app::{App, AppKey};
pub use client::{Api, Credential};
pub use repositories::{Repository, RepositoryPage};
pub use response::{ApiError, Tagged};
pub use route::Route;
pub use runner_key::{KeyStatus, RunnerKey};
pub use runners::ListedRunner;
pub use runs::{Annotation, Conclusion, Job, Restart, Run, RunQuery, Timestamp};
pub use target::{ApiAddress, Scope, Target, segments};

//! A client for GitHub's REST API. Each call makes one attempt and classifies the response, and the caller decides
//! whether to retry. The exception is the 401 that an App's token can get when it is new or revoked, which is retried
//! here.

mod app;
mod client;
mod deployments;
mod jobs;
mod jwt;
mod pages;
mod refs;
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
pub use client::{Api, Checked, Credential};
pub use deployments::{Deployment, DeploymentStatus};
pub use jobs::{Annotation, Job, Step};
pub use pages::{Cursor, Page};
pub use refs::GitObject;
pub use repositories::{Repository, RepositoryPage};
pub use response::{ApiError, RATE_LIMIT_ROUNDING, Tagged};
pub use route::Route;
pub use runner_key::{KeyStatus, RunnerKey};
pub use runners::ListedRunner;
pub use runs::{Conclusion, Restart, Run, RunList, Timestamp};
pub use target::{ApiAddress, Scope, Target, segments};

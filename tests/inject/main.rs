//! `inject` from outside: manifests in, manifests or findings out. `tests/cluster` runs what it makes.

mod check;
mod filter;
mod input;
mod job_pods;
mod legacy;
mod pods;
mod sidecars;

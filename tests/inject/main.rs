//! Black-box tests of `inject`, which reads manifests and writes manifests or findings. `tests/cluster` runs the
//! manifests that it writes.

mod check;
mod files;
mod filter;
mod input;
mod job_pods;
mod left_alone;
mod legacy;
mod pods;
mod relay;
mod sidecars;
mod values;

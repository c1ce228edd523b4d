//! `inject`: adds the supervisor to the runners in some manifests or Helm values, or says what is wrong with them.
//! The chart's admission policy makes the same changes, so a change here needs one there.

mod binary;
mod changes;
mod container;
mod dind;
mod embedded;
mod exemption;
mod exposure;
mod fleet;
mod grace;
mod hook;
mod hook_template;
mod images;
mod input;
mod job_pod;
mod launch;
mod legacy;
mod legacy_spec;
mod mesh;
mod pod;
mod relay;
mod review;
pub(super) mod running;
mod settings;
mod shape;
mod sidecars;
mod sops;
mod state_dir;
mod values;
mod verdict;
mod volume;
mod workload;

pub use binary::Delivery;
pub use changes::Injection;
pub use fleet::{Findings, Task};
pub use input::Input;
pub use review::Variables;
pub use verdict::{Review, Verdict};

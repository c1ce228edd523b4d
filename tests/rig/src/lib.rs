//! The test rig: a mock GitHub that records what becomes of each job and runner, a runner that talks to the mock, and a
//! simulated pod to run the runner in.
//!
//! ```no_run
//! use rig::{GitHub, Job, Outcome, Pod, RunnerHome, Spec};
//!
//! let github = GitHub::start();
//! let pod = Pod::new(&github);
//! let home = RunnerHome::new(&pod);
//! let runner = pod.start(
//!     Spec::new("runner", ["runner-supervisor"])
//!         .env("RUNNER_HOME", home.path())
//!         .env("RUNNER_STATE_DIR", pod.path("state"))
//!         .env("ACTIONS_RUNNER_INPUT_JITCONFIG", github.jit_config("r1")),
//! );
//! let step = github.latch("step");
//! github.queue(Job::new("build").run(step.command()));
//! step.wait_until_held();
//! pod.evict();
//! runner.wait_for_log("draining");
//! step.open();
//! assert_eq!(runner.wait().code, 0);
//! assert_eq!(github.verdict().outcome("build"), Outcome::Succeeded);
//! ```
//!
//! Every wait is bounded, and panics with the timeline of everything that happened.
//!
//! | Variable | Effect |
//! |---|---|
//! | `RIG_RUNNER_DIR` | A real actions/runner directory to use in place of the stand-in |
//! | `RIG_QUEUE` | The mock's message flow: `broker`, as on github.com, or [`ghes`](github::ghes) |
//! | `RIG_BINARY`, `RIG_SUPERVISOR` | Binaries to use in place of those that cargo builds |
//! | `RIG_NO_NAMESPACES` | Behave as on a machine that allows no namespaces |
//! | `RIG_STRICT` | `1` fails a test that would be skipped; `machine` does only if the machine lacks something |
//! | `RIG_LAST_UPLOADS` | In a container: how long the stand-in's Worker takes from its last step to its report |
//! | `RIG_PATIENCE` | The bound on every wait, such as `5m`; two minutes by default |

pub mod binaries;
pub mod cloud;
pub mod compare;
pub mod docker;
pub mod footprint;
pub mod github;
pub mod hazards;
mod home;
pub mod http;
pub mod init;
mod jwt;
mod keys;
pub mod kube;
pub mod launcher;
pub mod pod;
mod processes;
pub mod recordings;
pub mod rehearse;
mod skip;
pub mod soak;
pub mod standin;
mod timeline;
mod watched;

pub use github::{
    Call, DeletedAnswer, Event, Fault, Flow, Gate, GitHub, Injected, Job, JobRecord, Knobs, Latch, Outcome, Queue,
    RunnerRecord, Step, Verdict,
};
pub use home::{RunnerHome, real_runner};
pub use keys::{Authority, RsaKey, tls_server};
pub use nix::sys::signal::Signal;
pub use pod::{Container, Exec, ExecResult, Exit, Isolation, Pod, Spec};
pub use processes::Process;
pub use skip::{
    say_skipped, skip_before_version, skip_on_ghes, skip_on_real_runner, skip_on_stand_in, skip_without_cgroup_v2,
    skip_without_memory_limits, skip_without_programs, skip_without_root,
};
pub use standin::Launch;
pub use timeline::Timeline;

/// Reads one of the rig's own environment variables. An empty value counts as unset.
fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

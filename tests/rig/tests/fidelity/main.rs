//! What the runner does with no supervisor. These pass on the stand-in and, with `RIG_RUNNER_DIR`,
//! on the real runner; where the two differ, the stand-in is wrong.

mod annotations;
mod bench;
mod pickup;
mod registration;
mod signals;
mod steps;
mod traces;
mod updates;

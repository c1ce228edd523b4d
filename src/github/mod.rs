//! GitHub, as far as the supervisor itself deals with it.

mod target;

pub use target::{Scope, Target};

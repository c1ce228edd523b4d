//! Registering and deregistering: which credential, which call, which files. Each call here is one attempt.

mod access;
mod leftovers;
mod registrar;
mod removal;

pub use access::{Access, RegistrationSource};
pub use leftovers::Remover;
pub use registrar::Registrar;

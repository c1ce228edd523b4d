//! Registers and deregisters runners: chooses the credential and the API call, and looks after the registration files.
//! Each function here makes one attempt, and the lifecycle decides whether to retry.

mod access;
mod leftovers;
mod registrar;
mod removal;

pub use access::{Access, RegistrationSource};
pub use leftovers::Remover;
pub use registrar::Registrar;

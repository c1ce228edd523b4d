//! What the supervisor tells an operator: the status, probes, metrics, events and the closing record.

mod closing_record;
mod event_hook;
mod logged_events;
pub mod probes;
mod readiness;

//! What the event loop needs of managed mode and of wrap mode.

use std::pin::Pin;
use std::rc::Rc;

use super::watcher::AsyncWatcher;
use crate::lifecycle::{Ending, Mode, RunnerId, Signal};
use crate::os::{Pending, StdoutPump};
use crate::runner::Gate;
use crate::runner::home::Identity;

/// Dropping it cancels it.
pub(super) type Task<T> = Pin<Box<dyn Future<Output = T>>>;
pub(super) type OwnEvent<W> = <<W as Workload>::Mode as Mode>::Event;
type OwnAction<W> = <<W as Workload>::Mode as Mode>::Action;

/// The processes below the supervisor: a runner that it manages, or a command that it wraps.
pub trait Workload {
    type Mode: Mode;

    fn carry_out(&mut self, action: OwnAction<Self>);
    fn signal(&mut self, id: RunnerId, signal: Signal);
    /// Waits until something may have changed. A look follows, and then the event if there is one. Safe to cancel.
    async fn next(&mut self) -> Option<OwnEvent<Self>>;
    /// Takes no longer than `STALLED_READ`.
    async fn look(&mut self) -> OwnEvent<Self>;
    fn watcher(&self) -> &AsyncWatcher;
    fn gate(&self) -> Gate;

    /// The runner that the supervisor has registered itself.
    fn registered(&self) -> Option<Identity> {
        None
    }

    /// Begins `TeardownStep::Services`. Returns the work on files, and the rest.
    fn take_down(&self, _ending: &Ending) -> Option<(Pending<()>, Task<()>)> {
        None
    }

    /// What passes the runner's stdout on.
    fn stdout_pump(&self) -> Option<Rc<StdoutPump>> {
        None
    }
}

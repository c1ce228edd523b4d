//! The `Workload` trait: the interface through which the event loop drives managed mode and wrap mode.

use std::pin::Pin;
use std::rc::Rc;

use super::watcher::AsyncWatcher;
use crate::lifecycle::{Ending, Mode, RunnerId, Signal};
use crate::os::{Pending, StdoutPump};
use crate::runner::Gate;
use crate::runner::home::Identity;

/// Asynchronous work that its owner polls. Dropping the task cancels the work.
pub(super) type Task<T> = Pin<Box<dyn Future<Output = T>>>;
pub(super) type OwnEvent<W> = <<W as Workload>::Mode as Mode>::Event;
type OwnAction<W> = <<W as Workload>::Mode as Mode>::Action;

/// The processes below the supervisor: a runner that it manages, or a command that it wraps.
pub trait Workload {
    type Mode: Mode;

    fn carry_out(&mut self, action: OwnAction<Self>);
    fn signal(&mut self, id: RunnerId, signal: Signal);
    /// Waits until something may have changed. The event loop then takes a snapshot, and after that handles the
    /// returned event, if there is one. Safe to cancel.
    async fn next(&mut self) -> Option<OwnEvent<Self>>;
    /// Takes a new snapshot of the runners, and returns it as an event. Takes no longer than `STALLED_READ`.
    async fn take_snapshot(&mut self) -> OwnEvent<Self>;
    fn watcher(&self) -> &AsyncWatcher;
    /// The lease on the perf file that keeps a Listener from acquiring a job.
    fn gate(&self) -> Gate;

    /// The runner that is known before any Listener is: one that the supervisor has registered, or a JIT config's.
    fn registered(&self) -> Option<Identity>;

    /// Begins `TeardownStep::Services`. Returns any work on the registration files, which is already running, and a
    /// task that stops docker and the mesh proxy.
    fn take_down(&self, ending: &Ending) -> (Option<Pending<()>>, Task<()>);

    /// The pump that copies the runner's stdout to the supervisor's, if the mode has one.
    fn stdout_pump(&self) -> Option<Rc<StdoutPump>> {
        None
    }
}

//! Merges the sources of stop requests and deadlines into one stream: signals, the control socket, notices, and the pod
//! as the Kubernetes API shows it.

use std::ffi::c_int;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::grace_period::GraceReader;
use super::notices::{News, Notices};
use crate::clients::notice::NoticeConfig;
use crate::lifecycle::{Eviction, PodReading, ReceivedRequest, Request};
use crate::os::blind_spot::BlindSpot;
use crate::os::{Received, Signals, wait};
use crate::state_dir::{Control, StopCall};

type PodRead = super::workload::Task<Result<PodReading, String>>;

pub struct Requests {
    signals: Signals,
    pub(super) control: Control,
    notices: Option<Notices>,
    pub(super) notices_lost: Option<BlindSpot>,
    grace_reader: Option<Rc<GraceReader>>,
    pod_read: Option<PodRead>,
}

pub(super) enum Incoming {
    Stop(ReceivedRequest),
    OtherSignal(c_int),
    PodRead(Result<PodReading, String>),
    /// The control socket has been closed, and its last client has left.
    ClientsLeft,
    /// The source of notices has become unreadable or is readable again. `warning` is the most that a stop may now take.
    NoticeHealth {
        warning: Option<Duration>,
    },
    PodDeleted(PodReading),
    PodEvicted(Eviction),
    NoticeWithdrawn,
}

impl Requests {
    pub fn new(
        signals: Signals,
        control: Control,
        notices: Option<NoticeConfig>,
        grace_reader: Option<GraceReader>,
    ) -> Self {
        Self {
            signals,
            control,
            notices: notices.map(Notices::start),
            notices_lost: None,
            grace_reader: grace_reader.map(Rc::new),
            pod_read: None,
        }
    }

    pub(super) fn read_pod(&mut self) {
        self.pod_read = self.grace_reader.clone().map(|reader| Box::pin(async move { reader.read().await }) as PodRead);
    }

    /// Waits for the next input from any source. A request's arrival time is counted from `start`. Safe to cancel.
    pub(super) async fn next(&mut self, start: Instant) -> Incoming {
        let (request, at, from_source) = tokio::select! {
            biased;
            received = self.signals.receive() => match received.signal {
                libc::SIGTERM => (Request::Terminate, received.at, false),
                _ if may_be_the_stop_signal(received) && self.control.kubelet_hook_waits() => (Request::Terminate, received.at, false),
                libc::SIGINT => (Request::Interrupt, received.at, false),
                libc::SIGQUIT => (Request::Abort, received.at, false),
                other => return Incoming::OtherSignal(other),
            },
            call = self.control.next() => match call {
                Some((call, at)) => (request_of_call(call), at, false),
                None => return Incoming::ClientsLeft,
            },
            news = wait::or_never(self.notices.as_mut().map(Notices::next)) => match news {
                News::Notice(request) => (request, Instant::now(), true),
                News::NoticeWithdrawn => return Incoming::NoticeWithdrawn,
                News::PodDeleted(reading) => return Incoming::PodDeleted(reading),
                News::PodEvicted(eviction) => return Incoming::PodEvicted(eviction),
                News::Health { warning } => {
                    self.notices_lost = self.notices.as_ref().and_then(Notices::blind_spot);
                    return Incoming::NoticeHealth { warning };
                }
            },
            answer = wait::or_never(self.pod_read.as_mut()) => {
                self.pod_read = None;
                return Incoming::PodRead(answer);
            }
        };
        self.notices.iter().for_each(Notices::stop_requested);
        let (at, under_hook) = (at.saturating_duration_since(start), self.control.kubelet_hook_waits());
        Incoming::Stop(ReceivedRequest { request, at, under_hook, from_source })
    }
}

fn request_of_call(call: StopCall) -> Request {
    match call {
        StopCall::Plain => Request::PreStop,
        StopCall::KubeletHook { age } => Request::KubeletHook { age },
        StopCall::MachineEnds { within } => Request::MachineEnds { within },
    }
}

/// Whether the signal may be the container's stop signal, which an image's `STOPSIGNAL` can set to any signal in place
/// of SIGTERM. The runtime sends it from outside the PID namespace. But unless the supervisor is PID 1, an init may
/// have passed it on, so SIGINT and SIGQUIT then count whoever sent them.
fn may_be_the_stop_signal(Received { signal, from_outside, .. }: Received) -> bool {
    from_outside || (std::process::id() != 1 && matches!(signal, libc::SIGINT | libc::SIGQUIT))
}

//! Merges the sources of stop requests and deadlines into one stream: signals, the control socket, notices, and the pod
//! as the Kubernetes API shows it.

use std::ffi::c_int;
use std::rc::Rc;
use std::time::Instant;

use tokio::sync::watch;

use super::grace_period::GraceReader;
use crate::clients::notice::{Notice, NoticeConfig, SourceState, time_left};
use crate::lifecycle::{PodReading, ReceivedRequest, Request};
use crate::os::blind_spot::{BlindSpot, Source};
use crate::os::{Received, Signals, wait};
use crate::state_dir::{Control, StopCall};

type PodRead = super::workload::Task<Result<PodReading, String>>;

pub struct Requests {
    signals: Signals,
    pub(super) control: Control,
    notices: Option<watch::Receiver<SourceState>>,
    last_notice: Option<Notice>,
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
    /// The source of notices has become unreadable, or is readable again.
    NoticeHealth,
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
            notices: notices.map(NoticeConfig::watch),
            last_notice: None,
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
            Some(SourceState { notice, health, .. }) = wait::or_never(self.notices.as_mut().map(next_state)) => {
                self.notices_lost = health.problem().map(|problem| Source::StopNotice.lost(problem));
                match notice {
                    _ if std::mem::replace(&mut self.last_notice, notice) == notice => return Incoming::NoticeHealth,
                    Some(notice) => (request_of_notice(notice), Instant::now(), true),
                    None => return Incoming::NoticeWithdrawn,
                }
            }
            answer = wait::or_never(self.pod_read.as_mut()) => {
                self.pod_read = None;
                return Incoming::PodRead(answer);
            }
        };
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

fn request_of_notice(notice: Notice) -> Request {
    match notice {
        Notice::MachineEnds(end) => Request::MachineEnds { within: time_left(end) },
        Notice::MachineIsEnding => Request::MachineEnds { within: std::time::Duration::ZERO },
        Notice::Stop => Request::Notice,
        Notice::MachineLeaves => Request::MachineLeaves,
    }
}

/// Whether the signal may be the container's stop signal, which an image's `STOPSIGNAL` can set to any signal in place
/// of SIGTERM. The runtime sends it from outside the PID namespace. But unless the supervisor is PID 1, an init may
/// have passed it on, so SIGINT and SIGQUIT then count whoever sent them.
fn may_be_the_stop_signal(Received { signal, from_outside, .. }: Received) -> bool {
    from_outside || (std::process::id() != 1 && matches!(signal, libc::SIGINT | libc::SIGQUIT))
}

async fn next_state(states: &mut watch::Receiver<SourceState>) -> Option<SourceState> {
    states.changed().await.ok()?;
    Some(states.borrow_and_update().clone())
}

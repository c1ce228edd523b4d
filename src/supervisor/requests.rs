//! Everything that can ask for a stop or say how much time it has.

use std::ffi::c_int;
use std::rc::Rc;

use tokio::sync::mpsc;

use crate::handshake::Control;
use crate::kube::GraceReader;
use crate::lifecycle::{PodReading, Request};
use crate::notice::Notices;
use crate::process::Signals;
use crate::wait;

type PodQuestion = super::Task<Result<PodReading, String>>;

pub struct Requests {
    signals: Signals,
    pub(super) control: Control,
    notices: mpsc::Receiver<Request>,
    grace_reader: Option<Rc<GraceReader>>,
    pod_question: Option<PodQuestion>,
}

pub(super) enum Incoming {
    Stop {
        request: Request,
        hook_waits: bool,
    },
    OtherSignal(c_int),
    PodRead(Result<PodReading, String>),
    /// The control socket has been closed, and its last client has left.
    ClientsLeft,
}

impl Requests {
    pub fn new(
        signals: Signals,
        control: Control,
        notices: Option<Notices>,
        grace_reader: Option<GraceReader>,
    ) -> Self {
        let (sender, received) = mpsc::channel(1);
        notices.map(|source| tokio::task::spawn_local(source.watch(sender)));
        Self { signals, control, notices: received, grace_reader: grace_reader.map(Rc::new), pod_question: None }
    }

    pub(super) fn read_pod(&mut self) {
        self.pod_question =
            self.grace_reader.clone().map(|reader| Box::pin(async move { reader.read().await }) as PodQuestion);
    }

    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> Incoming {
        let request = tokio::select! {
            biased;
            signal = self.signals.next() => match signal {
                libc::SIGTERM => Request::Terminate,
                libc::SIGINT => Request::Interrupt,
                libc::SIGQUIT => Request::Abort,
                other => return Incoming::OtherSignal(other),
            },
            request = self.control.next() => match request {
                Some(request) => request,
                None => return Incoming::ClientsLeft,
            },
            Some(request) = self.notices.recv() => request,
            answer = wait::or_never(self.pod_question.as_mut()) => {
                self.pod_question = None;
                return Incoming::PodRead(answer);
            }
        };
        Incoming::Stop { request, hook_waits: self.control.kubelet_hook_waits() }
    }
}

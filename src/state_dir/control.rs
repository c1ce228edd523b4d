//! The supervisor's side of `control.sock`: accepts clients, passes their stop requests on, and answers status
//! requests.

use std::cell::RefCell;
use std::io;
use std::os::fd::AsFd;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};

use super::protocol::{Request, RequestLine, Response};
use crate::os::Process;
use crate::os::duration::LONGEST;
use crate::os::wait::{ACCEPT_RETRY, SLOW_CLIENT};

const LONGEST_LINE: u64 = 4096;
const MAX_CLIENTS: usize = 64;

/// The connection of the newest `prestop --kubelet`. A restarted kubelet runs the hook again, and no longer waits for
/// the earlier hook, whose process may still be alive.
type Hook = Rc<RefCell<Weak<UnixStream>>>;
/// A stop request, with the time at which its line was read.
type Stamped = (StopCall, Instant);

/// What a `prestop` command has asked for. A command with both `--kubelet` and `--within` produces two calls.
#[derive(Clone, Copy, Debug)]
pub enum StopCall {
    Plain,
    /// The client is the kubelet's preStop hook, and its process started `age` ago.
    KubeletHook {
        age: Duration,
    },
    MachineEnds {
        within: Duration,
    },
}

/// The server on `control.sock`.
pub struct Control {
    listener: Option<UnixListener>,
    clients: JoinSet<()>,
    hook: Hook,
    requests: (mpsc::Sender<Stamped>, mpsc::Receiver<Stamped>),
    stopped: watch::Sender<bool>,
    closing: bool,
    status: watch::Sender<String>,
}

impl Control {
    /// Creates a server that has no socket yet.
    pub fn none() -> Self {
        Self {
            listener: None,
            clients: JoinSet::new(),
            hook: Hook::default(),
            requests: mpsc::channel(MAX_CLIENTS),
            stopped: watch::Sender::new(false),
            closing: false,
            status: watch::Sender::default(),
        }
    }

    /// Listens on `socket` in place of any earlier socket. Clients that are already connected stay connected.
    pub fn listen_on(&mut self, socket: std::os::unix::net::UnixListener) {
        self.listener = socket.set_nonblocking(true).and_then(|()| UnixListener::from_std(socket)).ok();
    }

    pub fn set_status(&self, json: String) {
        self.status.send_replace(json);
    }

    /// Whether the kubelet's preStop hook is still connected and waiting. This polls the socket directly, because the
    /// kubelet sends SIGTERM the moment that its hook dies, and the task that serves the hook may not have run yet. A
    /// waiting hook sends nothing more, so a readable socket means that the hook has gone.
    pub fn kubelet_hook_waits(&self) -> bool {
        let silent = |hook: Rc<UnixStream>| {
            poll(&mut [PollFd::new(hook.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0)
        };
        self.hook.borrow().upgrade().is_some_and(silent)
    }

    /// Tells the clients that the stop is over.
    pub fn close(&mut self) {
        self.stopped.send_replace(true);
        self.closing = true;
    }

    /// Serves clients until there is a stop request to return. After `close`, returns None once, when every client has
    /// left and every request has been returned. Safe to cancel.
    pub async fn next(&mut self) -> Option<Stamped> {
        loop {
            tokio::select! {
                biased;
                Some(request) = self.requests.1.recv() => return Some(request),
                Some(_) = self.clients.join_next() => {}
                stream = accept(&self.listener), if self.clients.len() < MAX_CLIENTS => self.admit(stream),
                // Yielding lets the runtime notice a connection that is waiting to be accepted.
                () = yield_now(), if self.closing && self.clients.is_empty() => {
                    self.closing = false;
                    return None;
                }
            }
        }
    }

    fn admit(&mut self, stream: UnixStream) {
        let (requests, stopped) = (self.requests.0.clone(), self.stopped.subscribe());
        let (status, hook) = (self.status.subscribe(), self.hook.clone());
        self.clients.spawn_local(async move { _ = serve(stream, requests, hook, stopped, status).await });
    }
}

async fn accept(listener: &Option<UnixListener>) -> UnixStream {
    while let Some(listener) = listener {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
    }
    std::future::pending().await
}

async fn serve(
    mut stream: UnixStream,
    requests: mpsc::Sender<Stamped>,
    newest_hook: Hook,
    mut stopped: watch::Receiver<bool>,
    status: watch::Receiver<String>,
) -> io::Result<()> {
    let mut text = String::new();
    timeout(SLOW_CLIENT, BufReader::with_capacity(256, (&mut stream).take(LONGEST_LINE)).read_line(&mut text))
        .await??;
    let (within_ms, kubelet) = match serde_json::from_str(&text).map(|RequestLine { request, .. }| request) {
        Ok(Request::Stop { within_ms, kubelet }) => (within_ms, kubelet),
        Ok(Request::Status) => {
            let json = format!("{}\n", *status.borrow());
            return timeout(SLOW_CLIENT, stream.write_all(json.as_bytes())).await?;
        }
        Err(_) => return answer(&stream, Response::Refused).await,
    };
    let notice = within_ms.map(|millis| StopCall::MachineEnds { within: Duration::from_millis(millis).min(LONGEST) });
    let hook = kubelet.then(|| StopCall::KubeletHook { age: client_age(&stream).unwrap_or_default() });
    let plain = (notice.is_none() && hook.is_none()).then_some(StopCall::Plain);
    let stream = Rc::new(stream);
    if kubelet {
        newest_hook.replace(Rc::downgrade(&stream));
    }
    [hook, notice, plain].into_iter().flatten().for_each(|request| _ = requests.try_send((request, Instant::now())));
    answer(&stream, Response::Accepted).await?;
    tokio::select! {
        () = hung_up(&stream) => return Ok(()),
        _ = stopped.wait_for(|&stopped| stopped) => {}
    }
    answer(&stream, Response::Stopped).await?;
    hung_up(&stream).await;
    Ok(())
}

/// Returns how long ago the client's process started, or None for a client in another PID namespace.
fn client_age(stream: &UnixStream) -> Option<Duration> {
    Process::find(stream.peer_cred().ok()?.pid()?)?.age()
}

/// Sends one response. The socket's buffer is far larger than all responses together, so a single write sends the whole
/// line.
async fn answer(stream: &UnixStream, answer: Response) -> io::Result<()> {
    stream.async_io(Interest::WRITABLE, || stream.try_write(answer.line().as_bytes())).await.map(drop)
}

/// Waits until the client disconnects or sends more data.
async fn hung_up(stream: &UnixStream) {
    let _ = stream.async_io(Interest::READABLE, || stream.try_read(&mut [0])).await;
}

//! `control.sock`: a client sends one line of JSON, and gets a line when its request is accepted
//! and another when the stop is over. A request for the status gets that as its one line.

use std::cell::RefCell;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::FORMAT_VERSION;
use crate::lifecycle::{self, Request};
use crate::process::Process;

const SOCKET: &str = "control.sock";
/// `sun_path` holds 108 bytes.
const LONGEST_PATH: usize = 100;
const LONGEST_LINE: u64 = 4096;
const MOST_CLIENTS: usize = 64;
const REQUEST_PATIENCE: Duration = Duration::from_secs(5);
const ACCEPTED: &str = "{\"state\":\"accepted\"}\n";
const STOPPED: &str = "{\"state\":\"stopped\"}\n";
const REFUSED: &str = "{\"state\":\"refused\"}\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StopRequest {
    /// When the machine goes away.
    pub within: Option<Duration>,
    /// The client is the kubelet's own preStop hook.
    pub kubelet: bool,
}

/// A field that a supervisor does not know is passed over, so to an older one the kubelet's hook is an ordinary one.
#[derive(Default, Serialize, Deserialize)]
struct Line {
    version: u32,
    request: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    within_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    kubelet: bool,
}

/// The connections of the kubelet's hooks. A restarted kubelet runs its hook again.
type Hooks = Rc<RefCell<Vec<Weak<UnixStream>>>>;

pub struct Control {
    listener: Option<UnixListener>,
    clients: JoinSet<()>,
    hooks: Hooks,
    requests: (mpsc::Sender<Request>, mpsc::Receiver<Request>),
    stopped: watch::Sender<bool>,
    status: watch::Sender<String>,
}

impl Control {
    /// Listens nowhere.
    pub fn none() -> Self {
        Self {
            listener: None,
            clients: JoinSet::new(),
            hooks: Hooks::default(),
            requests: mpsc::channel(MOST_CLIENTS),
            stopped: watch::Sender::new(false),
            status: watch::Sender::default(),
        }
    }

    /// Without the socket `prestop` returns at once, and the SIGTERM after it starts the stop.
    pub(super) fn listen(dir: &Path) -> Self {
        let _ = fs::remove_file(dir.join(SOCKET));
        let listener = at_socket(dir, UnixListener::bind).and_then(|listener| {
            fs::set_permissions(dir.join(SOCKET), Permissions::from_mode(0o600)).map(|()| listener)
        });
        let listener = listener.inspect_err(|error| {
            tracing::warn!("cannot listen on {}: {error}; `prestop` will not wait", dir.join(SOCKET).display())
        });
        Self { listener: listener.ok(), ..Self::none() }
    }

    pub fn set_status(&self, json: String) {
        self.status.send_replace(json);
    }

    /// Asks the kernel, since a kubelet sends SIGTERM the moment that its hook dies, and the
    /// task that serves the hook may not have run yet. A hook that waits sends nothing more.
    pub fn kubelet_hook_waits(&self) -> bool {
        let silent = |hook: Rc<UnixStream>| {
            poll(&mut [PollFd::new(hook.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0)
        };
        self.hooks.borrow().iter().filter_map(Weak::upgrade).any(silent)
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Request {
        loop {
            tokio::select! {
                Some(request) = self.requests.1.recv() => return request,
                Some(_) = self.clients.join_next() => {}
                stream = accept(&self.listener), if self.clients.len() < MOST_CLIENTS => self.admit(stream),
            }
        }
    }

    /// Tells the clients, and waits until they are gone. A hook that is still there when PID 1
    /// exits is killed, and the kubelet records FailedPreStopHook. The caller bounds the wait.
    pub async fn close(&mut self) {
        self.stopped.send_replace(true);
        // Lets the runtime notice a connection that is waiting to be accepted.
        tokio::task::yield_now().await;
        loop {
            tokio::select! {
                biased;
                stream = accept(&self.listener) => self.admit(stream),
                client = self.clients.join_next() => if client.is_none() { return },
            }
        }
    }

    fn admit(&mut self, stream: UnixStream) {
        let (requests, stopped) = (self.requests.0.clone(), self.stopped.subscribe());
        let (status, hooks) = (self.status.subscribe(), self.hooks.clone());
        self.clients.spawn_local(async move { _ = serve(stream, requests, hooks, stopped, status).await });
    }
}

async fn accept(listener: &Option<UnixListener>) -> UnixStream {
    while let Some(listener) = listener {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            // Out of descriptors, the socket stays readable.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
    std::future::pending().await
}

async fn serve(
    mut stream: UnixStream,
    requests: mpsc::Sender<Request>,
    hooks: Hooks,
    mut stopped: watch::Receiver<bool>,
    status: watch::Receiver<String>,
) -> io::Result<()> {
    let mut text = String::new();
    timeout(REQUEST_PATIENCE, BufReader::with_capacity(256, (&mut stream).take(LONGEST_LINE)).read_line(&mut text))
        .await??;
    let line = match serde_json::from_str::<Line>(&text) {
        Ok(line) if line.request == "stop" => line,
        Ok(line) if line.request == "status" => {
            let json = format!("{}\n", *status.borrow());
            return timeout(REQUEST_PATIENCE, stream.write_all(json.as_bytes())).await?;
        }
        _ => return stream.write_all(REFUSED.as_bytes()).await,
    };
    let notice = line
        .within_ms
        .map(|millis| Request::MachineEnds { within: Duration::from_millis(millis).min(lifecycle::LONGEST) });
    let hook = line.kubelet.then(|| Request::KubeletHook { age: client_age(&stream).unwrap_or_default() });
    let plain = (notice.is_none() && hook.is_none()).then_some(Request::PreStop);
    let stream = Rc::new(stream);
    if line.kubelet {
        hooks.borrow_mut().retain(|hook| hook.strong_count() > 0);
        hooks.borrow_mut().push(Rc::downgrade(&stream));
    }
    [hook, notice, plain].into_iter().flatten().for_each(|request| _ = requests.try_send(request));
    answer(&stream, ACCEPTED).await?;
    tokio::select! {
        () = hung_up(&stream) => return Ok(()),
        _ = stopped.wait_for(|&stopped| stopped) => {}
    }
    answer(&stream, STOPPED).await?;
    hung_up(&stream).await;
    Ok(())
}

/// None for a client in another PID namespace.
fn client_age(stream: &UnixStream) -> Option<Duration> {
    Process::find(stream.peer_cred().ok()?.pid()?)?.age()
}

/// The socket's buffer is far larger than all the answers together, so one write takes a line whole.
async fn answer(stream: &UnixStream, line: &str) -> io::Result<()> {
    stream.async_io(Interest::WRITABLE, || stream.try_write(line.as_bytes())).await.map(drop)
}

/// Also returns if the client sends more.
async fn hung_up(stream: &UnixStream) {
    let _ = stream.async_io(Interest::READABLE, || stream.try_read(&mut [0])).await;
}

/// The client's side. Returns false if the supervisor went away before it accepted.
pub fn request_stop(dir: &Path, request: StopRequest, wait: bool) -> io::Result<bool> {
    let mut stream = at_socket(dir, std::os::unix::net::UnixStream::connect)?;
    let line = Line {
        version: FORMAT_VERSION,
        request: "stop".into(),
        within_ms: request.within.map(|within| within.as_millis() as u64),
        kubelet: request.kubelet,
    };
    stream.write_all(format!("{}\n", serde_json::to_string(&line)?).as_bytes())?;
    let mut answers = io::BufReader::new(stream).lines();
    let accepted = matches!(answers.next(), Some(Ok(answer)) if answer == ACCEPTED.trim_end());
    if accepted && wait {
        answers.next();
    }
    // The supervisor waits for the socket to close. Left to `exit`, that comes after our status is fixed.
    std::mem::forget(answers);
    Ok(accepted)
}

/// The client's side.
pub(super) fn ask_status(dir: &Path) -> io::Result<Vec<u8>> {
    let mut stream = at_socket(dir, std::os::unix::net::UnixStream::connect)?;
    stream.set_read_timeout(Some(REQUEST_PATIENCE))?;
    writeln!(
        stream,
        "{}",
        serde_json::to_string(&Line { version: FORMAT_VERSION, request: "status".into(), ..Line::default() })?
    )?;
    let mut answer = Vec::new();
    io::BufReader::new(io::Read::take(stream, crate::files::SMALL_FILE_LIMIT)).read_until(b'\n', &mut answer)?;
    Ok(answer)
}

fn at_socket<T>(dir: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let path = dir.join(SOCKET);
    if path.as_os_str().len() <= LONGEST_PATH {
        return open(path);
    }
    let dir = File::open(dir)?;
    open(format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd()).into())
}

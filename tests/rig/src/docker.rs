//! A minimal mock of the docker daemon, and a client that pings it to tell whether a sidecar is still running.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::{fs, iter};

use rustls::ServerConfig;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::http::server::{self, Gone, Reply};
use crate::http::{Request, Response, client};

pub fn serve(socket: &Path) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket)?;
    server::serve(iter::repeat_with(move || listener.accept()).flatten().map(|(socket, _)| socket), None, answer);
    eprintln!("dockerd: listening");
    signals.forever().next();
    eprintln!("dockerd: stopping");
    let _ = fs::remove_file(socket);
    Ok(())
}

/// Serves the mock daemon on a loopback port, in the test's own process, until that process exits.
pub fn serve_tcp(tls: Option<Arc<ServerConfig>>) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr();
    server::serve(server::accepted(listener), tls, answer);
    address
}

fn answer(request: Request, _: Gone) -> Reply {
    let response = match request.path.rsplit('/').next() {
        Some("events") => return Reply::EndlessBody,
        Some("_ping") => Response { body: b"OK".into(), ..Response::empty(200) },
        _ => Response::empty(404),
    };
    Reply::Answer(response.header("Connection", "close"))
}

pub fn ping(socket: &Path) -> io::Result<()> {
    let head = hyper::Request::get("/_ping").header("Host", "docker");
    match client::exchange(UnixStream::connect(socket)?.into(), head, "", client::NEVER)?.status {
        200 => writeln!(io::stdout(), "docker answers"),
        status => Err(io::Error::other(format!("docker answered {status}"))),
    }
}

//! Just enough of a docker daemon to tell whether a sidecar is still there.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::{fs, thread};

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::http::{Request, Response};

pub fn serve(socket: &Path) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket)?;
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(stream));
        }
    });
    eprintln!("dockerd: listening");
    signals.forever().next();
    eprintln!("dockerd: stopping");
    let _ = fs::remove_file(socket);
    Ok(())
}

/// A daemon on a loopback port, in the test's own process and for as long as that lives.
pub fn serve_tcp(tls: Option<Arc<ServerConfig>>) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let tls = tls.clone();
            thread::spawn(move || match tls {
                Some(tls) => answer(StreamOwned::new(ServerConnection::new(tls).map_err(io::Error::other)?, stream)),
                None => answer(stream),
            });
        }
    });
    address
}

fn answer(stream: impl Read + Write) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut response = Response::empty(404);
    let path = Request::read(&mut stream)?.path;
    if path.ends_with("/events") {
        // A stream in which nothing ever happens.
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")?;
        stream.get_mut().flush()?;
        return io::copy(&mut stream, &mut io::sink()).map(drop);
    }
    if path.ends_with("/_ping") {
        response.status = 200;
        response.body = b"OK".into();
    }
    response.header("Connection", "close").write(stream.get_mut())
}

pub fn ping(socket: &Path) -> io::Result<()> {
    let mut stream = UnixStream::connect(socket)?;
    stream.write_all(b"GET /_ping HTTP/1.1\r\nHost: docker\r\n\r\n")?;
    match Response::read(&mut BufReader::new(stream))?.status {
        200 => writeln!(io::stdout(), "docker answers"),
        status => Err(io::Error::other(format!("docker answered {status}"))),
    }
}

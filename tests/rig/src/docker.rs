//! Just enough of a docker daemon to tell whether a sidecar is still there.

use std::io::{self, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::{fs, thread};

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

fn answer(stream: UnixStream) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut response = Response::empty(404);
    if Request::read(&mut stream)?.path.ends_with("/_ping") {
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

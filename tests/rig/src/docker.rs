//! A minimal mock of the docker daemon, and a client for it. Its containers are only names in a list.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, iter};

use rustls::ServerConfig;
use serde_json::{Value, json};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::http::server::{self, Gone, Reply};
use crate::http::{Request, Response, client};

#[derive(Default)]
struct Daemon {
    containers: Vec<Value>,
    container_events: Vec<UnboundedSender<io::Result<String>>>,
}

impl Daemon {
    fn announce(&mut self, action: &str) {
        let event = format!("{}\n", json!({"Type": "container", "Action": action}));
        self.container_events.retain(|stream| stream.send(Ok(event.clone())).is_ok());
    }
}

/// Serves until SIGTERM. As dockerd does, it then removes its socket first and ends its event streams last.
pub fn serve(socket: &Path) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket)?;
    server::serve(iter::repeat_with(move || listener.accept()).flatten().map(|(socket, _)| socket), None, handler());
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
    server::serve(server::accepted(listener), tls, handler());
    address
}

fn handler() -> impl Fn(Request, Gone) -> Reply {
    let daemon = Mutex::<Daemon>::default();
    move |request, _| answer(&request, &mut daemon.lock().unwrap())
}

fn answer(request: &Request, daemon: &mut Daemon) -> Reply {
    let with_body = |body: String| Response { body: body.into(), ..Response::empty(200) };
    let response = match request.path.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["_ping"] => with_body("OK".into()),
        ["events"] if request.query.get("filters").is_some_and(|filters| filters.contains("container")) => {
            let (sender, events) = unbounded_channel();
            daemon.container_events.push(sender);
            eprintln!("dockerd: containers are watched");
            return Reply::Stream(Response::empty(200), events);
        }
        ["events"] => {
            eprintln!("dockerd: is watched");
            return Reply::EndlessBody;
        }
        ["build"] | ["containers", _, "wait"] => {
            eprintln!("dockerd: a client waits");
            return Reply::EndlessBody;
        }
        ["containers", "json"] => {
            eprintln!("dockerd: listed {} containers", daemon.containers.len());
            with_body(json!(daemon.containers).to_string())
        }
        // The real daemon is told of ports when the container is created. Here one named `service` has them.
        ["containers", id, "start"] => {
            let ports = if id == "service" { json!([{"PrivatePort": 80, "PublicPort": 8080}]) } else { json!([]) };
            daemon.containers.push(json!({"Id": id, "Ports": ports, "HostConfig": {"NetworkMode": "bridge"}}));
            daemon.announce("start");
            Response::empty(204)
        }
        ["containers", id, "stop"] => {
            daemon.containers.retain(|container| container["Id"] != id);
            daemon.announce("die");
            Response::empty(204)
        }
        _ => Response::empty(404),
    };
    Reply::Answer(response.header("Connection", "close"))
}

/// Pings the daemon, or else posts to `path`, and reads the whole answer.
pub fn call(socket: &Path, path: Option<&str>) -> io::Result<()> {
    let head = path.map_or(hyper::Request::get("/_ping"), hyper::Request::post).header("Host", "docker");
    let stream = UnixStream::connect(socket).map_err(|_| {
        io::Error::other(format!("Cannot connect to the Docker daemon at unix://{}.", socket.display()))
    })?;
    match client::exchange(stream.into(), head, "", client::NEVER)?.status {
        200 | 204 => writeln!(io::stdout(), "docker answers"),
        status => Err(io::Error::other(format!("docker answered {status}"))),
    }
}

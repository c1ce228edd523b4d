//! One request per connection. Host names go to `http_proxy` and are never looked up, so that no
//! default URL can lead to the real GitHub.

use std::io::{self, BufReader, ErrorKind, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::Duration;

use super::{Response, split_url};

/// Asked now and then during a wait; true ends the wait.
pub type Cancel<'a> = &'a dyn Fn() -> bool;

pub const NEVER: Cancel<'static> = &|| false;
pub const CANCEL_CHECK: Duration = Duration::from_millis(10);

/// A cancelled request fails with `Interrupted`.
pub fn send(method: &str, url: &str, authorization: &str, body: &str, cancelled: Cancel) -> io::Result<Response> {
    let unreachable = || io::Error::other(format!("Name or service not known ({url})"));
    let (host, path) = split_url(url).ok_or_else(unreachable)?;
    let (address, target) = match (numeric(host), proxy()) {
        (Some(address), _) if address.ip().is_loopback() => (address, path),
        (_, Some(proxy)) => (proxy, url),
        (Some(address), None) => (address, path),
        (None, None) => return Err(unreachable()),
    };
    if cancelled() {
        return Err(ErrorKind::Interrupted.into());
    }
    let mut stream = TcpStream::connect(address)?;
    let request = format!(
        "{method} {target} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: GitHubActionsRunner-standin\r\n\
         Authorization: {authorization}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes())?;
    stream.set_read_timeout(Some(CANCEL_CHECK))?;
    while let Err(error) = stream.peek(&mut [0]) {
        if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
            return Err(error);
        }
        if cancelled() {
            return Err(ErrorKind::Interrupted.into());
        }
    }
    stream.set_read_timeout(None)?;
    Response::read(&mut BufReader::new(stream))
}

fn proxy() -> Option<SocketAddr> {
    let url = crate::setting("http_proxy").or_else(|| crate::setting("HTTP_PROXY"))?;
    numeric(split_url(&url).map_or(&url, |(host, _)| host))
}

fn numeric(host: &str) -> Option<SocketAddr> {
    let on_default_port = || host.parse::<IpAddr>().ok().map(|ip| (ip, 80).into());
    host.parse().ok().or_else(on_default_port)
}

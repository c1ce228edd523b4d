//! A blocking HTTP client that makes one request per connection. A request for a host name goes to `http_proxy` and the
//! name is never resolved, so that no default URL can lead to the real GitHub.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::client::conn::http1::handshake;
use hyper::http::request::Builder;
use hyper_util::rt::TokioIo;

use super::{Response, collect_headers, split_url, until, with_socket};

/// A predicate that is polled during a wait, and cancels the wait by returning true.
pub type Cancel<'a> = &'a dyn Fn() -> bool;

pub const NEVER: Cancel<'static> = &|| false;
pub const CANCEL_CHECK: Duration = Duration::from_millis(10);

/// Sends one request and waits for the response. A cancelled request fails with `Interrupted`.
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
    let head = hyper::Request::builder()
        .method(method)
        .uri(target)
        .header("Host", host)
        .header("User-Agent", "GitHubActionsRunner-standin")
        .header("Authorization", authorization)
        .header("Content-Length", body.len());
    exchange(TcpStream::connect(address)?.into(), head, body, cancelled)
}

/// Sends one request on a connected socket. Once the response's headers have arrived, the request can no longer be
/// cancelled.
pub(crate) fn exchange(socket: OwnedFd, head: Builder, body: &str, cancelled: Cancel) -> io::Result<Response> {
    let request = head.body(body.to_owned()).map_err(io::Error::other)?;
    with_socket(socket, async |stream| {
        let (mut sender, connection) = handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        tokio::spawn(connection);
        let (head, body) = tokio::select! {
            biased;
            response = sender.send_request(request) => response.map_err(io::Error::other)?.into_parts(),
            () = until(cancelled) => return Err(ErrorKind::Interrupted.into()),
        };
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes().into();
        Ok(Response { status: head.status.as_u16(), headers: collect_headers(&head.headers), body })
    })
}

fn proxy() -> Option<SocketAddr> {
    let url = crate::setting("http_proxy").or_else(|| crate::setting("HTTP_PROXY"))?;
    numeric(split_url(url.trim()).map_or(url.trim(), |(host, _)| host))
}

fn numeric(host: &str) -> Option<SocketAddr> {
    let on_default_port = || host.parse::<IpAddr>().ok().map(|ip| (ip, 80).into());
    host.parse().ok().or_else(on_default_port)
}

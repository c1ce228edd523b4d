//! An HTTP server with a thread for each connection, so that a handler may block.

use std::cell::Cell;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::{io, iter, thread};

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_rustls::TlsAcceptor;

use super::{Request, Response, collect_headers, parse_form, until, with_socket};

/// Tells whether the client has hung up.
pub type Gone<'a> = &'a dyn Fn() -> bool;

pub enum Reply {
    Answer(Response),
    /// Sends status 200, and then a body that never has any data and never ends.
    EndlessBody,
    /// Sends this head, and then each text as it comes, until the sender is dropped. An error breaks the connection.
    Stream(Response, UnboundedReceiver<io::Result<String>>),
    /// Accepts a CONNECT, and then serves TLS with this configuration inside the tunnel.
    Tunnel(Arc<ServerConfig>),
    HangUp,
}

/// The connections that `listener` accepts. Nagle's algorithm is turned off, since it would delay the last part of a
/// response.
pub fn accepted(listener: TcpListener) -> impl Iterator<Item = TcpStream> {
    iter::repeat_with(move || listener.accept())
        .flatten()
        .map(|(socket, _)| socket)
        .inspect(|socket| _ = socket.set_nodelay(true))
}

/// Serves in the background until `sockets` ends.
pub fn serve(
    sockets: impl Iterator<Item: Into<OwnedFd>> + Send + 'static,
    tls: Option<Arc<ServerConfig>>,
    handler: impl Fn(Request, Gone) -> Reply + Send + Sync + 'static,
) {
    let handler = Arc::new(handler);
    thread::spawn(move || {
        for socket in sockets {
            let (socket, tls, handler) = (socket.into(), tls.clone(), handler.clone());
            thread::spawn(move || {
                let gone = || has_hung_up(&socket);
                with_socket(socket.try_clone()?, async |mut stream| {
                    let tls = if tls.is_some() { tls } else { serve_connection(&mut stream, &*handler, &gone).await? };
                    let Some(tls) = tls else { return Ok(None) };
                    serve_connection(TlsAcceptor::from(tls).accept(stream).await?, &*handler, &gone).await
                })
            });
        }
    });
}

fn has_hung_up(socket: &OwnedFd) -> bool {
    let hang_up = PollFlags::from_bits_retain(libc::POLLRDHUP);
    let mut watched = [PollFd::new(socket.as_fd(), hang_up)];
    poll(&mut watched, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
}

/// Serves one connection until it ends. Returns a TLS configuration if the connection became a tunnel.
async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handler: &impl Fn(Request, Gone) -> Reply,
    gone: Gone<'_>,
) -> io::Result<Option<Arc<ServerConfig>>> {
    let (tunnel, streaming) = (Cell::new(None), Notify::new());
    let respond = async |request| {
        let (response, chunks) = match handler(receive(request).await.map_err(io::Error::other)?, gone) {
            Reply::Answer(response) => (response, None),
            Reply::EndlessBody => (Response::empty(200), Some(stream::pending().left_stream())),
            Reply::Stream(head, mut texts) => {
                (head, Some(stream::poll_fn(move |context| texts.poll_recv(context)).right_stream()))
            }
            Reply::Tunnel(tls) => {
                tunnel.set(Some(tls));
                (Response::empty(200), None)
            }
            Reply::HangUp => return Err(io::ErrorKind::ConnectionAborted.into()),
        };
        let head = hyper::Response::builder().status(response.status);
        let head = response.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        let body = match chunks {
            Some(chunks) => {
                streaming.notify_one();
                Either::Right(StreamBody::new(chunks.map(|text| text.map(|text| Frame::data(Bytes::from(text))))))
            }
            None => Either::Left(Full::<Bytes>::from(response.body)),
        };
        head.body(body).map_err(io::Error::other)
    };
    // Without `half_close`, hyper drops a request if its client leaves before the request is handled.
    let connection = http1::Builder::new()
        .half_close(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service_fn(&respond));
    tokio::select! {
        served = connection => served.map_err(io::Error::other)?,
        () = async { streaming.notified().await; until(gone).await } => {}
    }
    Ok(tunnel.take())
}

async fn receive(request: hyper::Request<Incoming>) -> hyper::Result<Request> {
    let (head, body) = request.into_parts();
    Ok(Request {
        method: head.method.to_string(),
        proxied_host: head.uri.authority().map(ToString::to_string),
        // The target of a CONNECT is a host and a port, with no path.
        path: head.uri.path_and_query().map_or(head.uri.to_string(), |target| target.path().into()),
        query: parse_form(head.uri.query().unwrap_or_default().as_bytes()),
        headers: collect_headers(&head.headers),
        body: body.collect().await?.to_bytes().into(),
    })
}

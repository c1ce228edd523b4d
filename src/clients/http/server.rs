//! A small HTTP server for GET and HEAD requests. It runs on the caller's own thread, so a response proves that the
//! caller's event loop is alive.

use std::cell::Cell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::{HeaderMap, Method, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, spawn_local, yield_now};
use tokio::time::sleep;
use tracing::{info, warn};

use crate::os::wait::{ACCEPT_RETRY, SLOW_CLIENT};

/// The size of the buffer for a request, in bytes. hyper allows no smaller buffer.
const MAX_REQUEST_BYTES: usize = 8192;

/// The interval between attempts to bind a port that is in use.
const BIND_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Limits {
    /// The most connections that are open at once. A further connection evicts an existing one, so that silent clients
    /// cannot lock the others out.
    pub max_clients: usize,
    /// How long the handler may delay a response, for long polling.
    pub hold: Duration,
}

/// A GET.
pub struct Request {
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    /// The client's address. An IPv4 client of an IPv6 socket has its IPv4 address here.
    pub peer: IpAddr,
}

/// An HTTP response.
pub struct Page {
    status: StatusCode,
    kind: &'static str,
    body: String,
}

impl Page {
    fn text(status: StatusCode, line: &str) -> Self {
        Self { status, kind: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }

    pub fn probe(passes: bool, line: &str) -> Self {
        Self::text(if passes { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, line)
    }

    pub fn json(body: String) -> Self {
        Self { status: StatusCode::OK, kind: "application/json", body }
    }

    pub fn metrics(body: String) -> Self {
        Self { status: StatusCode::OK, kind: "text/plain; version=0.0.4; charset=utf-8", body }
    }

    pub fn not_found(routes: &str) -> Self {
        Self::text(StatusCode::NOT_FOUND, &format!("try {routes}"))
    }
}

/// Parses an address to listen on. An empty host means every IPv4 and IPv6 address. An IPv6 address is also accepted
/// without brackets, because Kubernetes fills in a pod's address that way.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let host: Option<IpAddr> = match host {
        "" => Some(Ipv6Addr::UNSPECIFIED.into()),
        "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        _ => host.parse().ok(),
    };
    let address = text.parse().ok().or_else(|| Some(SocketAddr::new(host?, port.parse().ok()?)));
    address.ok_or_else(|| "expected :PORT or ADDRESS:PORT, such as :9478 or 127.0.0.1:9478".into())
}

pub async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    // `[::]` accepts IPv4 connections too, but can be bound only on a machine that has IPv6. The fallback is `0.0.0.0`.
    let without_ipv6 = (address.is_ipv6() && address.ip().is_unspecified())
        .then_some(SocketAddr::from((Ipv4Addr::UNSPECIFIED, address.port())));
    TcpListener::bind(Vec::from_iter([address].into_iter().chain(without_ipv6)).as_slice()).await
}

/// Serves probes and metrics on `RUNNER_HTTP_ADDR`, in a background task. If the port is in use, the task keeps trying
/// to bind it while the caller's work goes on.
pub fn serve_probes(address: SocketAddr, answer: impl Fn(&str) -> Page + 'static) {
    spawn_local(async move {
        let mut warned = false;
        let listener = loop {
            match bind(address).await {
                Ok(listener) => break listener,
                Err(error) if !std::mem::replace(&mut warned, true) => warn!(
                    "cannot listen on {address}: {error}. Jobs run all the same, but HTTP probes fail until it is free; check RUNNER_HTTP_ADDR"
                ),
                Err(_) => {}
            }
            sleep(BIND_RETRY).await;
        };
        info!("serving probes and metrics on {}", listener.local_addr().unwrap_or(address));
        let limits = Limits { max_clients: 64, hold: Duration::ZERO };
        serve(listener, limits, move |request| std::future::ready(answer(&request.path))).await
    });
}

struct Client {
    peer: IpAddr,
    sent_request: Rc<Cell<bool>>,
    task: JoinHandle<()>,
}

/// Accepts connections for ever, and serves one request on each with `answer`.
pub async fn serve<F>(listener: TcpListener, limits: Limits, answer: impl Fn(Request) -> F + 'static)
where
    F: Future<Output = Page> + 'static,
{
    let (answer, mut clients) = (Rc::new(answer), Vec::<Client>::new());
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(ACCEPT_RETRY).await;
            continue;
        };
        clients.retain(|client| !client.task.is_finished());
        if clients.len() >= limits.max_clients {
            evict_one(&mut clients);
        }
        let (peer, sent_request) = (peer.ip().to_canonical(), Rc::new(Cell::new(false)));
        let (answer, asked) = (answer.clone(), sent_request.clone());
        let service = hyper::service::service_fn(move |request: hyper::Request<_>| {
            asked.set(true);
            let hyper::http::request::Parts { method, uri, headers, .. } = request.into_parts().0;
            let request =
                Request { path: uri.path().into(), query: uri.query().unwrap_or_default().into(), headers, peer };
            let page = [Method::GET, Method::HEAD].contains(&method).then(|| answer(request));
            async {
                Ok::<_, Infallible>(respond(match page {
                    Some(page) => page.await,
                    None => Page::text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD"),
                }))
            }
        });
        // `half_close` is off for long polling. With it on, a held request would not be dropped when its client
        // disconnects.
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(limits.hold.is_zero())
            .max_buf_size(MAX_REQUEST_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let asked = sent_request.clone();
        let out_of_time = async move {
            sleep(SLOW_CLIENT).await;
            sleep(if asked.get() { limits.hold } else { Duration::ZERO }).await;
        };
        let task = spawn_local(async {
            tokio::select! { _ = connection => {}, () = out_of_time => {} }
        });
        clients.push(Client { peer, sent_request, task });
        // Let the new connection's task run before a flood of further connections can evict it.
        yield_now().await;
    }
}

/// Closes one connection of the peer address that has the most. Connections that have sent no request go first, and
/// then the oldest. Each pod has its own address, so a job that floods the server evicts only its own pod's
/// connections.
fn evict_one(clients: &mut Vec<Client>) {
    let mut held = HashMap::<IpAddr, usize>::new();
    clients.iter().for_each(|client| *held.entry(client.peer).or_default() += 1);
    let eviction_rank = |client: &Client| (held.get(&client.peer).copied(), !client.sent_request.get());
    let victim = clients.iter().enumerate().rev().max_by_key(|(_, client)| eviction_rank(client));
    if let Some((index, _)) = victim {
        clients.remove(index).task.abort();
    }
}

fn respond(Page { status, kind, body }: Page) -> hyper::Response<String> {
    hyper::Response::builder()
        .status(status)
        .header("Content-Type", kind)
        .header("X-Content-Type-Options", "nosniff")
        .body(body)
        .unwrap_or_default()
}

//! `RUNNER_HTTP_ADDR`. It only reads, and runs on the supervisor's own thread, so an answer shows
//! that the loop is alive.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;

use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, spawn_local, yield_now};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::metrics::Metrics;
use super::status::Status;
use crate::lifecycle::timeouts;

/// One more pushes the oldest out, so that clients that say nothing cannot lock a probe out.
const MOST_CLIENTS: usize = 64;
/// hyper's least.
const LONGEST_REQUEST: usize = 8192;

pub fn start(address: SocketAddr, status: Rc<RefCell<Status>>, metrics: Rc<Metrics>) {
    spawn_local(async move {
        let listener = bind(address).await;
        let mut clients: VecDeque<JoinHandle<()>> = VecDeque::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(timeouts::ACCEPT_AGAIN).await;
                continue;
            };
            clients.retain(|client| !client.is_finished());
            if clients.len() >= MOST_CLIENTS {
                clients.pop_front().inspect(JoinHandle::abort);
            }
            let (status, metrics) = (status.clone(), metrics.clone());
            let service = hyper::service::service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(answer(&request, &status.borrow(), &metrics)))
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .max_buf_size(LONGEST_REQUEST)
                .serve_connection(TokioIo::new(stream), service);
            clients.push_back(spawn_local(async { _ = timeout(timeouts::SLOW_CLIENT, connection).await }));
            // The new client gets its turn before a flood can push it out.
            yield_now().await;
        }
    });
}

async fn bind(address: SocketAddr) -> TcpListener {
    // `[::]` takes IPv4 as well, but only on a machine that has IPv6.
    let without_ipv6 = (address.is_ipv6() && address.ip().is_unspecified())
        .then_some(SocketAddr::from((Ipv4Addr::UNSPECIFIED, address.port())));
    let addresses: Vec<_> = [address].into_iter().chain(without_ipv6).collect();
    let mut warned = false;
    loop {
        match TcpListener::bind(addresses.as_slice()).await {
            Ok(listener) => {
                info!("serving probes and metrics on {}", listener.local_addr().unwrap_or(address));
                return listener;
            }
            Err(error) if !std::mem::replace(&mut warned, true) => {
                warn!(
                    "cannot listen on {address}: {error}. Jobs run all the same, but HTTP probes fail until it is free; check RUNNER_HTTP_ADDR"
                );
            }
            Err(_) => {}
        }
        sleep(timeouts::BIND_AGAIN).await;
    }
}

fn answer<B>(request: &Request<B>, status: &Status, metrics: &Metrics) -> Response<String> {
    const TEXT: &str = "text/plain; charset=utf-8";
    let (code, kind, body) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "only GET and HEAD\n".into())
        }
        "/healthz" => (StatusCode::OK, TEXT, "ok\n".into()),
        "/readyz" => (
            if status.ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
            TEXT,
            format!("{}\n", status.phase),
        ),
        "/status" => (StatusCode::OK, "application/json", format!("{}\n", status.up_to_date(status.json()))),
        "/metrics" => (StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", metrics.text()),
        _ => (StatusCode::NOT_FOUND, TEXT, "try /healthz, /readyz, /status or /metrics\n".into()),
    };
    Response::builder()
        .status(code)
        .header("Content-Type", kind)
        .header("X-Content-Type-Options", "nosniff")
        .body(body)
        .unwrap_or_default()
}

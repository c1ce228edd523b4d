//! The routes of `RUNNER_HTTP_ADDR` in a runner's pod.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use super::metrics::Metrics;
use super::status::Status;
use crate::clients::http::server::{Page, serve_probes};

pub fn start(address: SocketAddr, status: Rc<RefCell<Status>>, metrics: Rc<Metrics>) {
    serve_probes(address, move |path| {
        let status = status.borrow();
        match path {
            "/healthz" => Page::probe(true, "ok"),
            "/readyz" => Page::probe(status.ready(), &status.phase),
            "/status" => Page::json(format!("{}\n", status.up_to_date(status.json()))),
            "/metrics" => Page::metrics(metrics.text()),
            _ => Page::not_found("/healthz, /readyz, /status or /metrics"),
        }
    });
}

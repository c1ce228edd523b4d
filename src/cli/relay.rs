//! The `relay` command: passes a node's stop notices on to its pods, until it is stopped.

use std::io;
use std::net::SocketAddr;

use tracing::{error, info};

use super::common::{Init, accept};
use super::settings::{self, Environment};
use crate::clients::http::server;
use crate::fleet::Relay;
use crate::lifecycle::{EXIT_BAD_SETUP, EXIT_DONE, EXIT_FAILED};

pub(super) async fn run(mut init: Init, address: SocketAddr, environment: &Environment) -> io::Result<u8> {
    let Some(notices) = accept(settings::relay(environment, false), environment).flatten() else {
        return Ok(EXIT_BAD_SETUP);
    };
    let listener = match server::bind(address).await {
        Ok(listener) => listener,
        Err(cause) => {
            error!("cannot listen on {address}: {cause}; give --listen an address of this machine, and a free port");
            return Ok(EXIT_FAILED);
        }
    };
    info!("passing on the stop notices of {} at {}", notices.source, listener.local_addr()?);
    let relay = Relay::start(notices, listener).map_err(io::Error::other)?;
    if init.stop_signal().await == libc::SIGTERM {
        info!("stopping once no pod listens any more; a second signal stops it at once");
        tokio::select! { () = relay.wait_until_idle() => {}, _ = init.stop_signal() => {} }
    }
    Ok(EXIT_DONE)
}

//! The `prestop` command: asks the running supervisor to stop, and waits until it has. The container's own hook runs
//! meanwhile.

use std::io::ErrorKind;

use tokio::sync::Notify;
use tracing::{error, info};

use super::common::{as_client, as_init};
use crate::lifecycle::{EXIT_DONE, EXIT_FAILED};
use crate::os::{Process, off_loop};
use crate::state_dir::{HoldState, Location, RequestedStop, StopRequest, request_stop};
use crate::supervisor::OwnHook;

/// Sends the stop request, and returns the exit code. If no supervisor is running there is nothing to wait for, so the
/// hook succeeds.
pub fn run(location: &Location, request: StopRequest, wait: bool, own_hook: Option<OwnHook>) -> u8 {
    let request = StopRequest { kubelet: request.kubelet && !is_part_of_an_own_hook(), ..request };
    let Some(own_hook) = own_hook else { return as_client(|| finish(send(location, request), wait)) };
    let sent = send(location, request);
    as_init(|init| {
        let children = init.children.clone();
        init.until_signalled(async move {
            let stop_over = Notify::new();
            let stop = async {
                let code = off_loop(move || finish(sent, wait)).await;
                stop_over.notify_one();
                code
            };
            // Even if the own hook fails, this one waits on: the kubelet sends SIGTERM as soon as it returns.
            let (own_code, code) = tokio::join!(own_hook.run(&children, stop_over.notified()), stop);
            own_code.max(code)
        })
    })
}

/// The error is the exit code, for a request that no supervisor has received.
fn send(location: &Location, request: StopRequest) -> Result<RequestedStop, u8> {
    let Some((dir, HoldState::Held)) = location.find_with_retry() else {
        info!("no supervisor is running");
        return Err(EXIT_DONE);
    };
    request_stop(&dir, request).map_err(|cause| {
        if cause.kind() == ErrorKind::PermissionDenied {
            error!("cannot reach the supervisor in {}: {cause}; run this as its user or as root", dir.display());
            return EXIT_FAILED;
        }
        info!("the supervisor in {} takes no more requests", dir.display());
        EXIT_DONE
    })
}

fn finish(sent: Result<RequestedStop, u8>, wait: bool) -> u8 {
    match sent.map(|stop| stop.await_answers(wait)) {
        Ok(true) => {}
        Ok(false) => info!("the supervisor takes no more requests"),
        Err(code) => return code,
    }
    EXIT_DONE
}

/// Whether another `prestop` has started this one. The kubelet waits for the outer one, so only that may count as the
/// kubelet's hook.
fn is_part_of_an_own_hook() -> bool {
    let is_prestop = |process: Process| {
        process.is_this_program() && process.arguments().get(1).is_some_and(|word| word == "prestop")
    };
    Process::own().is_some_and(|own| own.ancestors().any(is_prestop))
}

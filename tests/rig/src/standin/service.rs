//! The service host, which `runsvc.sh` starts and which launches and relaunches the Listener. In the real runner it is
//! a node program.

use std::io::{self, PipeReader};
use std::process::{self, Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::host::write_line;
use crate::watched::Watched;

/// The Listener's exit codes after which it is not relaunched.
const FINAL_CODES: [i32; 3] = [0, 1, 5];
const BEFORE_RELAUNCH: Duration = Duration::from_secs(5);
const BEFORE_SIGKILL: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Service {
    stopping: bool,
    listener: Option<Pid>,
}

pub fn service_main() -> ! {
    let service = Arc::<Watched<Service>>::default();
    // Like node, this process handles SIGINT even if the shell's `&` has left it ignored. The Listener therefore starts
    // with the default action for SIGINT.
    let mut signals = Signals::new([SIGINT, SIGTERM]).expect("these signals can be caught");
    let signalled = service.clone();
    thread::spawn(move || signals.forever().for_each(|_| shut_down(&signalled)));
    while let Some((mut listener, mut output)) = service.update(launch) {
        // The output is copied on another thread, since the update script keeps the pipe open until the Listener has
        // been reaped.
        let copying = thread::spawn(move || io::copy(&mut output, &mut io::stdout()));
        let status = listener.wait().expect("our child");
        let _ = copying.join();
        service.update(|service| service.listener = None);
        write_line(io::stdout(), &format!("The service's Listener has ended: {status}"));
        if service.lock().stopping || status.code().is_some_and(|code| FINAL_CODES.contains(&code)) {
            break;
        }
        // A signal does not cut this pause short.
        thread::sleep(BEFORE_RELAUNCH);
    }
    process::exit(0)
}

/// Starts the Listener, and returns it with a pipe for its stdout and stderr. Returns `None` if the service is
/// stopping.
fn launch(service: &mut Service) -> Option<(Child, PipeReader)> {
    (!service.stopping).then(|| {
        let (output, writer) = io::pipe().expect("a pipe");
        let listener = Command::new(env::current_exe().expect("/proc is mounted").with_file_name("Runner.Listener"))
            .args(["run", "--startuptype", "service"])
            .stdin(Stdio::null())
            .stdout(writer.try_clone().expect("a descriptor"))
            .stderr(writer)
            .spawn()
            .expect("the Listener lies beside the service host");
        service.listener = Some(Pid::from_raw(listener.id().cast_signed()));
        (listener, output)
    })
}

fn shut_down(service: &Arc<Watched<Service>>) {
    write_line(io::stdout(), "The service is shutting down");
    service.update(|service| service.stopping = true);
    let Some(listener) = service.lock().listener else { return };
    let _ = kill(listener, Signal::SIGINT);
    let service = service.clone();
    thread::spawn(move || {
        if !service.wait_until(Instant::now() + BEFORE_SIGKILL, |service| service.listener.is_none()) {
            let _ = kill(listener, Signal::SIGKILL);
        }
    });
}

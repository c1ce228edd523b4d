//! Whether a container's stop signal, which only its main process gets, has a way down to the supervisor.
//!
//! Only what is sure to be in the way is named. A handler may do anything, so it gets the benefit of the doubt.
//! All of this may block.

use nix::sys::signal::Signal::SIGTERM;

use crate::blind_spot::{BlindSpot, Source};
use crate::process::{Kind, Launch, Process, ProcessTable, container};

/// What is in our own way.
pub(super) fn own_obstacle() -> Option<BlindSpot> {
    obstacle(Process::own()?, Launch::own())
}

/// As `own_obstacle`, if that is settled: a shell that goes on after starting us may be about to set its trap.
pub fn obstacle_at_start() -> Option<BlindSpot> {
    let shell_waits = Launch::own() == Launch::Foreground && Kind::of(Process::own()?.parent()?) == Kind::Shell;
    shell_waits.then(own_obstacle)?
}

/// For `check`. It may stand where a supervisor would, or have come into the container through `exec`.
pub fn warning_for_this_container(state_dir_is_held: bool) -> Option<String> {
    let (own, main) = (Process::own()?, container::main_process()?);
    let supervisors = ProcessTable::read();
    match supervisors
        .all()
        .filter(|&process| supervises(process) && container::holds(process))
        .min_by_key(Process::birth)
    {
        Some(supervisor) => obstacle(supervisor, Launch::Unknown).map(|spot| spot.to_string()),
        None if state_dir_is_held => None,
        None if own == main || own.ancestors().any(|ancestor| ancestor == main) => {
            own_obstacle().map(|spot| format!("if it is started as this check was, {spot}"))
        }
        None => Some(format!(
            "no supervisor is running in this container, whose main process is {}, so a stop would not wait for a job; \
             make the supervisor the container's command",
            named(main)
        )),
    }
}

fn obstacle(supervisor: Process, launch: Launch) -> Option<BlindSpot> {
    let cause = cause(supervisor, launch, container::main_process()?)?;
    Some(Source::StopSignal.lost(cause))
}

fn cause(supervisor: Process, launch: Launch, main: Process) -> Option<String> {
    let mut above = Vec::from_iter(supervisor.ancestors().take_while(|&process| container::holds(process)));
    above.reverse();
    let children = above.iter().copied().skip(1).chain([supervisor]);
    let links = Vec::from_iter(above.iter().zip(children).map(|(&parent, child)| (parent, Kind::of(parent), child)));
    // A supervisor further up drains the runner itself. A program that gives its child a session is a service
    // manager or a login, and has a way of its own to end that.
    let stops_it_itself = |&(parent, kind, child): &(Process, Kind, Process)| {
        supervises(parent) || (kind == Kind::Other && child.leads_a_session() && launch != Launch::Background)
    };
    if links.iter().any(stops_it_itself) {
        return None;
    }
    let unreached = |why: String| Some(format!("no stop signal can reach the supervisor: {why}"));
    let beside = |addressee: Process| match Kind::of(addressee) {
        Kind::Shell if handles_sigterm(addressee) => None,
        _ => unreached(format!("it runs in the background, and SIGTERM goes to {}", named(addressee))),
    };
    if *above.first().unwrap_or(&supervisor) != main {
        return beside(main);
    }
    // Whether something so far may send the signal past its own child.
    let mut may_be_bypassed = false;
    for &(parent, kind, child) in &links {
        match kind {
            // An orphan that an init adopts is listed after its command.
            Kind::Init { may_signal_group } => match parent.children(1).pop() {
                Some(command) if command != child => return beside(command),
                _ => may_be_bypassed |= may_signal_group,
            },
            Kind::Su => {
                return Some(format!(
                    "a stop signal kills the supervisor: {} is in front of it, and follows SIGTERM with SIGKILL after 2s",
                    named(parent)
                ));
            }
            // `/proc` does not show that another user's program waits for the signal.
            Kind::Shell | Kind::Other
                if !handles_sigterm(parent) && (kind == Kind::Shell || parent.program().is_some()) =>
            {
                return unreached(format!("{} is in front of it, and does not pass SIGTERM on", named(parent)));
            }
            Kind::Shell if child == supervisor && launch == Launch::Foreground && !may_be_bypassed => {
                return unreached(format!(
                    "{} is in front of it, and runs no trap while it waits for it",
                    named(parent)
                ));
            }
            Kind::Launcher | Kind::Shell | Kind::Other => may_be_bypassed = true,
        }
    }
    // The shell that put us in the background has since become another program, which knows nothing of us.
    let &(parent, ..) = links.last()?;
    if launch == Launch::Background && links.iter().all(|&(_, kind, _)| kind != Kind::Shell) {
        return beside(parent);
    }
    None
}

fn handles_sigterm(process: Process) -> bool {
    ["SigCgt", "SigBlk"].iter().any(|mask| process.has_in_mask(mask, SIGTERM))
}

/// Whether it is this program, in managed or wrap mode.
fn supervises(process: Process) -> bool {
    process.name() == Process::own().and_then(Process::name)
        && process.arguments().get(1).is_none_or(|command| command == "run" || command == "--")
}

fn named(process: Process) -> String {
    format!("{:?} (pid {})", process.name().unwrap_or_default(), process.pid())
}

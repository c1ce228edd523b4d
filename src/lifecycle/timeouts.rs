//! The lifecycle's waits, intervals and margins, each with when it fires and why then.

use std::time::Duration;

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

// Dividing a grace period.

/// A job has this long after a stop request if nothing says otherwise, as under ARC's scripts.
pub const DEFAULT_JOB_TIME: Duration = secs(15);
/// The end of a grace period is kept for aborting, reporting and deregistering.
pub const FULL_RESERVE: Duration = secs(15);
/// Even a short grace period keeps this much for a fast report and the exit.
pub const LEAST_RESERVE: Duration = secs(3);
/// Where the kubelet's hook will announce the real end, a timeout is followed by time for the longest abort and removal.
pub const RESERVE_UNDER_THE_HOOK: Duration = secs(120);
/// The kubelet never sends SIGKILL sooner than this after SIGTERM, however little of the grace period is left.
pub const KUBELET_FLOOR: Duration = secs(2);
/// A notice whose time has passed leaves this much to report the job, since the machine is evidently still here.
pub const LAST_CHANCE: Duration = secs(6);
/// With less time than this the ordinary abort is not begun. It takes 2 to 4 s with GitHub 150 to 300 ms away.
pub const SHORTEST_ABORT: Duration = secs(5);
/// A cancelled Worker is killed after this long, so that we can say why. .NET would end it at 30 s.
pub const LONGEST_ABORT: Duration = secs(28);
/// The Listener has this long to connect to GitHub and report a killed Worker's job.
pub const FAST_REPORT: Duration = secs(2);
/// A job that is taken when the time for a report has come still has this long to reach its Worker.
pub const LATE_HANDOVER: Duration = secs(1);
/// This much is kept for one DELETE on a new TLS connection, which takes up to four round trips.
pub const ONE_REMOVAL: Duration = secs(1);
/// The runner's life is over this long before SIGKILL, since the kubelet's clock starts before its signal reaches us.
pub const EXIT_MARGIN: Duration = millis(1250);
/// The API gives a deletion's time in whole seconds.
pub const API_RESOLUTION: Duration = secs(1);
/// A hook counts as older than a SIGTERM only by more than this. The kernel counts a process's age in steps of 10 ms.
pub const HOOK_AGE_TOLERANCE: Duration = millis(250);

// Draining.

/// The log says how long the job still has at least this far apart.
pub const SHORTEST_REMINDER: Duration = secs(10);
/// The log says how long the job still has at most this far apart.
pub const LONGEST_REMINDER: Duration = secs(300);
/// The pod is read this often in a drain, since a second deletion can shorten the first.
pub const POD_POLL: Duration = secs(5);
/// The Listener has this long to report the job of a Worker that died. It tries five times, up to 15 s apart.
pub const REPORT_FOR_DEAD_WORKER: Duration = secs(90);
/// A new Worker's log is watched for this long, until it says which job it has.
pub const JOB_IDENTIFICATION: Duration = secs(20);
/// The evidence is read this often while a job is being ended, or a Listener is watched for a job's delivery.
pub const FAST_SNAPSHOT_INTERVAL: Duration = millis(20);
/// The evidence is read this often while anything else is awaited that wakes nobody.
pub const SLOW_SNAPSHOT_INTERVAL: Duration = millis(100);
/// The evidence is read this often while a failed job runs its cleanup steps, besides whenever its log grows.
pub const FAILED_JOB_SNAPSHOT_INTERVAL: Duration = secs(1);
/// After this long without the runner's files, the stop goes by its processes alone.
pub const UNREADABLE_FILES: Duration = secs(5);

// Ending a job.

/// Where its log cannot tell, a Worker has this long to take its job, and again to notice its cancellation.
pub const SILENT_WORKER: Duration = secs(3);
/// The Worker's SIGTERM is repeated this often, since .NET loses a signal that arrives in its first milliseconds.
pub const CANCEL_REPEAT: Duration = secs(1);
/// A step gets SIGKILL this long after SIGINT.
pub const STEP_EXIT: Duration = secs(3);
/// The Listener's SIGINT is repeated this often, since it swallows one that arrives about 200 ms into its start.
pub const INTERRUPT_REPEAT: Duration = millis(250);
/// Job messages that are held back stay so for this long after SIGINT, which takes in its first repeat.
pub const GATE_AFTER_INTERRUPT: Duration = millis(300);
/// A Listener that takes whole jobs is interrupted after this long even if it keeps using the CPU.
pub const QUIET_PERIOD_WAIT: Duration = secs(1);
/// In a stop, an ephemeral Listener has this long to exit by itself after its job.
pub const LISTENER_OWN_EXIT: Duration = secs(2);
/// An idle Listener is killed this long after SIGINT.
pub const LISTENER_EXIT: Duration = secs(5);
/// A process that outlives SIGKILL by this long is stuck in the kernel, and will run no more code.
pub const KILLED_EXIT: Duration = secs(2);
/// An idle runner retires once docker has been gone for this long, which a restart of the daemon does not take.
pub const DOCKER_OUTAGE: Duration = secs(5);
/// With no stop, an ephemeral Listener has this long to close its session and exit after its job.
pub const SPENT_LISTENER: Duration = secs(35);
/// A Worker is killed if it has not reacted this long after GitHub ended its job: the least that the Listener gives one.
pub const UNRESPONSIVE_WORKER: Duration = secs(45);
/// One that has reacted has this long for its cleanup steps, as GitHub gives a job that is cancelled.
pub const DISMISSED_WORKER: Duration = secs(300);

// Readiness.

/// A Listener is connected again once a poll has gone on this much longer than the last one took to fail.
pub const POLL_WITHOUT_FAILURE: Duration = secs(10);
/// A poll has failed or been answered within this long. The Listener gives one up after 100 s.
pub const SLOWEST_POLL_FAILURE: Duration = secs(110);

// Managed mode.

/// A Listener whose program has not been loaded in this long counts as not started.
pub const LAUNCH: Duration = secs(120);
/// A launch that lasted this long starts the count of relaunches anew.
pub const HEALTHY_LAUNCH: Duration = secs(300);
/// The runner's update script has this long, as in `run-helper.sh`.
pub const SELF_UPDATE: Duration = secs(31);
/// One attempt to register is given up after this long.
pub const REGISTRATION_ATTEMPT: Duration = secs(180);
/// Registering is given up after this long, which outwaits GitHub's hourly rate limit.
pub const REGISTRATION: Duration = secs(5400);
/// A stop waits this long for a registration under way. Cut short, it may leave a runner whose id nobody knows.
pub const REGISTRATION_IN_A_STOP: Duration = secs(20);
/// One attempt to deregister is given up after this long.
pub const DEREGISTRATION_ATTEMPT: Duration = secs(30);
/// Deregistering is given up after this long.
pub const DEREGISTRATION: Duration = secs(90);

// Wrap mode.

/// The Listener is interrupted this long after a SIGTERM that has not reached the script. supervisord takes up to 1 s.
pub const SIGNAL_TO_SCRIPT: Duration = secs(3);
/// The command gets SIGTERM if it is still there this long after its last Listener.
pub const COMMAND_OWN_EXIT: Duration = secs(30);
/// In a retirement, which no SIGKILL follows, the command is killed this long after its last Listener.
pub const COMMAND_IN_A_RETIREMENT: Duration = secs(60);
/// With `RUNNER_DEREGISTER`, the command is killed this long before the end, which the runner's own `remove` needs.
pub const REMOVAL_AFTER_COMMAND: Duration = secs(3);

// Teardown.

/// The last event hooks have this long, and so has dockerd, which gives its containers 10 s.
pub const TEARDOWN_STEP: Duration = secs(15);
/// The status, the closing record and the registration files have this long to reach their disks.
pub const LAST_WRITES: Duration = secs(5);
/// PreStop hooks have this long to leave.
pub const CLOSING: Duration = secs(2);
/// A slow reader has this long to take the last output. Once a hook has left, SIGKILL may come after `KUBELET_FLOOR`.
pub const LAST_OUTPUT: Duration = millis(1500);
/// The last writes may run this far past the deadline.
pub const LAST_WRITES_OVERRUN: Duration = millis(75);
/// Hooks and output may run this far past the deadline.
pub const CLOSING_OVERRUN: Duration = millis(125);
/// Any command waits this long at its exit for a stalled reader of stderr.
pub const LOG_FLUSH: Duration = millis(100);
/// The exit waits this long for the kubelet's SIGTERM after its hook. None follows a `prestop` that a person typed.
pub const KUBELET_STOP_SIGNAL: Duration = secs(2);

// Retries: the first delay, and the longest that doubling leads to.

/// Registering backs off as far as a Listener does for its session, so that a fleet does not add to an outage.
pub const REGISTRATION_RETRY: [Duration; 2] = [secs(1), secs(30)];
/// Deregistering is tried again soon, since GitHub calls a runner busy for a moment after its job.
pub const DEREGISTRATION_RETRY: [Duration; 2] = [millis(500), secs(8)];
/// A Listener is relaunched no later than `run-helper.sh` would.
pub const RELAUNCH_RETRY: [Duration; 2] = [secs(1), secs(4)];
/// Pods that are told the same time to come back spread over at least this much.
pub const LEAST_SPREAD: Duration = secs(2);

/// Time since the supervisor started.
pub type Time = Duration;

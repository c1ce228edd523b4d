//! The lifecycle's timeouts, intervals and margins, with the reasons for their values.

use std::time::Duration;

/// Time since the supervisor started.
pub type Time = Duration;

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

// Dividing a grace period.

/// A job may run for this long after a stop request if no setting says otherwise, as under ARC's scripts.
pub const DEFAULT_JOB_TIME: Duration = secs(15);
/// The reserve: this much at the end of a grace period is kept for aborting, reporting and deregistering.
pub const FULL_RESERVE: Duration = secs(15);
/// Even a short grace period keeps this much for a fast report and the exit.
pub const LEAST_RESERVE: Duration = secs(3);
/// Under the kubelet's hook the ordinary abort has at least this long before the last call, and the fast report comes
/// after that call. An ordinary abort takes 2 to 4 s with GitHub 150 to 300 ms away.
pub const ABORT_UNDER_THE_HOOK: Duration = secs(4);
/// A deletion that cuts an earlier one short leaves at least this long, which fits the ordinary abort and a fast report
/// after it. The API server shows such a deletion as due at once if its period, counted from the first, has passed.
pub const SECOND_DELETION: Duration = secs(9);
/// The time that follows the timeout and the cleanup when the grace period is unknown, but the last call will announce
/// its end. This is enough for the longest abort and deregistration.
pub const RESERVE_UNDER_THE_HOOK: Duration = secs(120);
/// The kubelet never sends SIGKILL sooner than this after SIGTERM, however little of the grace period is left.
pub const KUBELET_FLOOR: Duration = secs(2);
/// A notice whose time has passed still leaves this long to report the job, since the machine is evidently still
/// running.
pub const LAST_CHANCE: Duration = secs(6);
/// Without the kubelet's hook, the ordinary abort is only begun if the Worker would have at least this long.
pub const SHORTEST_ABORT: Duration = secs(5);
/// A cancelled Worker is killed after this long, so that the supervisor can still annotate the job. .NET would end the
/// Worker at 30 s.
pub const LONGEST_ABORT: Duration = secs(28);
/// The Listener has this long to connect to GitHub and report a killed Worker's job.
pub const FAST_REPORT: Duration = secs(2);
/// On a node that is short of CPU, a fast report takes up to this many times as long as the Worker took to notice its
/// cancellation. That was 0.05 s on a quiet node. It was 0.2 s or more on one where the report took 1.3 s.
pub const FAST_REPORT_IN_REACTIONS: u32 = 8;
/// A job that is taken when the fast report is already due still has this long to reach its Worker.
pub const LATE_HANDOVER: Duration = secs(1);
/// The time kept for deregistering: one DELETE on a new TLS connection, which takes up to four round trips.
pub const ONE_REMOVAL: Duration = secs(1);
/// The runner's life ends this long before the expected SIGKILL, since the kubelet starts counting before its signal
/// reaches the supervisor.
pub const EXIT_MARGIN: Duration = millis(1250);
/// The API gives a deletion's time in whole seconds.
pub const API_RESOLUTION: Duration = secs(1);
/// The kubelet's hook is taken to need at most this long to start and make its request. It took up to 0.65 s on a busy
/// node.
pub const HOOK_START: Duration = secs(1);
/// The kubelet gives a hook this long even if the deletion is forced.
pub const FORCED_DELETION: Duration = secs(1);
/// The grace period of a pod that has passed a storage limit. Before Kubernetes 1.31 it was the pod's own, but a job that
/// is over its limit should not write on for that long.
pub const STORAGE_EVICTION: Duration = secs(1);
/// A last call that comes this soon after the hook's request shows a grace period of one second.
pub const ABRUPT_LAST_CALL: Duration = millis(1500);
/// A hook counts as having started before a stop signal only if the difference is more than this. The kernel counts a
/// process's age in steps of 10 ms.
pub const HOOK_AGE_TOLERANCE: Duration = millis(250);

// Draining.

/// The shortest interval between the log lines that say how long a draining job has left.
pub const SHORTEST_REMINDER: Duration = secs(10);
/// The longest interval between the log lines that say how long a draining job has left.
pub const LONGEST_REMINDER: Duration = secs(300);
/// The pod is read from the Kubernetes API this often during a drain, since a second deletion can shorten the first.
pub const POD_POLL: Duration = secs(5);
/// The Listener has this long to report the job of a Worker that died. The Listener tries five times, up to 15 s apart.
pub const REPORT_FOR_DEAD_WORKER: Duration = secs(90);
/// A new Worker's log is polled for at most this long, until the log says which job the Worker has.
pub const JOB_IDENTIFICATION: Duration = secs(20);
/// A snapshot is taken this often while a job is being ended, or while a Listener is watched for the delivery of a job.
pub const FAST_SNAPSHOT_INTERVAL: Duration = millis(20);
/// A snapshot is taken this often while the supervisor waits for any other change that would not wake it.
pub const SLOW_SNAPSHOT_INTERVAL: Duration = millis(100);
/// A snapshot is taken this often while a failed job runs its cleanup steps, and also whenever the Worker's log grows.
pub const FAILED_JOB_SNAPSHOT_INTERVAL: Duration = secs(1);
/// Once the runner's files have been unreadable for this long, the stop is decided from the runner's processes alone.
pub const UNREADABLE_FILES: Duration = secs(5);

// Ending a job.

/// If a Worker's log shows nothing, the Worker is given this long to receive its job, and as long again to notice its
/// cancellation.
pub const SILENT_WORKER: Duration = secs(3);
/// The Worker's SIGTERM is repeated this often, since .NET loses a signal that arrives in a process's first
/// milliseconds.
pub const CANCEL_REPEAT: Duration = secs(1);
/// A step gets SIGKILL this long after SIGINT.
pub const STEP_EXIT: Duration = secs(3);
/// The Listener's SIGINT is repeated this often, since a Listener loses a SIGINT that arrives about 200 ms after its
/// start.
pub const INTERRUPT_REPEAT: Duration = millis(250);
/// The gate (the lease on the perf file that keeps a Listener from acquiring a job) stays closed for this long after
/// the Listener's SIGINT. This covers the first repeat of the SIGINT.
pub const GATE_AFTER_INTERRUPT: Duration = millis(300);
/// A stop waits at most this long for a Listener that takes whole jobs, as on GHES, to stop using the CPU. The Listener
/// is then interrupted anyway.
pub const QUIET_PERIOD_WAIT: Duration = secs(1);
/// In a stop, an ephemeral Listener has this long to exit by itself after its job.
pub const LISTENER_OWN_EXIT: Duration = secs(2);
/// An idle Listener is killed this long after SIGINT.
pub const LISTENER_EXIT: Duration = secs(5);
/// A process that outlives SIGKILL by this long is stuck in the kernel, and will run no more code.
pub const KILLED_EXIT: Duration = secs(2);
/// An idle runner retires once the docker daemon has been gone for this long. A restart of the daemon takes less time.
pub const DOCKER_OUTAGE: Duration = secs(5);
/// The longest that a Listener is kept from jobs while docker starts. The kernel breaks a lease after 45 s.
pub const DOCKER_START: Duration = secs(35);
/// Outside a stop, an ephemeral Listener has this long to close its session and exit after its job.
pub const SPENT_LISTENER: Duration = secs(35);
/// A Worker is killed if it has not reacted this long after GitHub ended its job. This is the shortest time that the
/// Listener itself gives a Worker.
pub const UNRESPONSIVE_WORKER: Duration = secs(45);
/// A Worker that has reacted to GitHub ending its job has this long for its cleanup steps. GitHub gives a cancelled job
/// the same time.
pub const DISMISSED_WORKER: Duration = secs(300);

// Readiness.

/// A Listener counts as connected again once its poll has lasted this much longer than the previous poll took to fail.
pub const POLL_WITHOUT_FAILURE: Duration = secs(10);
/// Every poll for a job fails or is answered within this time, since the Listener abandons a poll after 100 s.
pub const SLOWEST_POLL_FAILURE: Duration = secs(110);

// Managed mode.

/// A Listener whose program has not been loaded in this long counts as not started.
pub const LAUNCH: Duration = secs(120);
/// A Listener that ran for this long resets the count of consecutive relaunches.
pub const HEALTHY_LAUNCH: Duration = secs(300);
/// The runner's update script has this long, as in `run-helper.sh`.
pub const SELF_UPDATE: Duration = secs(31);
/// One attempt to register is given up after this long.
pub const REGISTRATION_ATTEMPT: Duration = secs(180);
/// Registering is given up after this long, which is enough for GitHub's hourly rate limit to reset.
pub const REGISTRATION: Duration = secs(5400);
/// A stop waits this long for a registration that is under way. A registration that is cut short may leave a runner at
/// GitHub whose id nobody knows.
pub const REGISTRATION_IN_A_STOP: Duration = secs(20);
/// One attempt to deregister is given up after this long.
pub const DEREGISTRATION_ATTEMPT: Duration = secs(30);
/// Deregistering is given up after this long.
pub const DEREGISTRATION: Duration = secs(90);

// Wrap mode.

/// The SIGTERM for the script has this long to reach the script, and then the Listener is interrupted anyway.
/// supervisord takes up to 1 s to pass the signal on.
pub const SIGNAL_TO_SCRIPT: Duration = secs(3);
/// The command gets SIGTERM if it is still running this long after its last Listener exited.
pub const COMMAND_OWN_EXIT: Duration = secs(30);
/// In a retirement the command is killed this long after its last Listener exited, since no SIGKILL will come from the
/// kubelet.
pub const COMMAND_IN_A_RETIREMENT: Duration = secs(60);
/// With `RUNNER_DEREGISTER`, the command is killed this long before the stop's final deadline, to leave time for the
/// runner's own `remove` command.
pub const REMOVAL_AFTER_COMMAND: Duration = secs(3);

// Teardown.

/// The limit for the last event hooks, and also for stopping dockerd, which gives its containers 10 s.
pub const TEARDOWN_STEP: Duration = secs(15);
/// The status, the closing record and the registration files have this long to reach their disks.
pub const LAST_WRITES: Duration = secs(5);
/// PreStop hooks have this long to exit.
pub const CLOSING: Duration = secs(2);
/// A container's own preStop hook has this long once the runner has ended. It is Kubernetes' default grace period, and
/// a moment more, so that a hook which sleeps for all of that period succeeds.
pub const OWN_HOOK: Duration = millis(30_250);
/// A slow reader has this long to read the last output. Once a preStop hook has exited, SIGKILL may come as soon as
/// `KUBELET_FLOOR` later.
pub const LAST_OUTPUT: Duration = millis(1500);
/// The last writes may run this far past the deadline.
pub const LAST_WRITES_OVERRUN: Duration = millis(75);
/// The waits for preStop hooks and for the last output may run this far past the deadline.
pub const CLOSING_OVERRUN: Duration = millis(125);
/// Every subcommand waits at most this long at its exit for a stalled reader of stderr.
pub const LOG_FLUSH: Duration = millis(100);
/// Before exiting, the supervisor waits at most this long for the SIGTERM that the kubelet sends after a preStop hook.
/// No SIGTERM follows a `prestop` that a person typed.
pub const KUBELET_STOP_SIGNAL: Duration = secs(2);

// Retries. Each pair is the first delay and the longest delay that doubling may reach.

/// Registering backs off as far as a Listener does for its session, so that a fleet does not add to an outage.
pub const REGISTRATION_RETRY: [Duration; 2] = [secs(1), secs(30)];
/// Deregistering is tried again soon, since GitHub calls a runner busy for a moment after its job.
pub const DEREGISTRATION_RETRY: [Duration; 2] = [millis(500), secs(8)];
/// A Listener is relaunched no later than `run-helper.sh` would.
pub const RELAUNCH_RETRY: [Duration; 2] = [secs(1), secs(4)];
/// When a server names a time to retry, the jitter spans at least this long, so that pods do not all retry together.
pub const LEAST_SPREAD: Duration = secs(2);

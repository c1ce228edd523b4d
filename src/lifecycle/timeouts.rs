//! Every wait, interval and margin that no setting gives, each with when it fires and why then.

use std::time::Duration;

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Any duration from outside is cut to this: far beyond any job, and far below where adding times overflows.
pub const LONGEST: Duration = secs(365 * 24 * 3600);

// Dividing a grace period.

/// A job has this long after a stop request if nothing says otherwise, as under ARC's scripts.
pub const DEFAULT_JOB_TIME: Duration = secs(15);
/// `docker stop` and Compose send SIGKILL this long after the stop signal, unless they are told otherwise.
pub const DOCKER_GRACE_PERIOD: Duration = secs(10);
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
pub const JOB_INTRODUCTION: Duration = secs(20);
/// A Listener or a Worker has begun its log this long after its start, even on a starved core.
pub const FIRST_LOG_LINE: Duration = secs(15);
/// The evidence is read this often while a job is being ended, or a Listener is watched for a job's delivery.
pub const LOOK_OFTEN: Duration = millis(20);
/// The evidence is read this often while anything else is awaited that wakes nobody.
pub const LOOK_SELDOM: Duration = millis(100);
/// The evidence is read this often while a failed job runs its cleanup steps, besides whenever its log grows.
pub const LOOK_AT_FAILED_JOB: Duration = secs(1);
/// A read or a write of the runner's files that takes longer than this is no longer waited for.
pub const STALLED_READ: Duration = millis(250);
/// The log says that the runner's files cannot be read once that has lasted this long.
pub const UNREADABLE_FILES_WARNING: Duration = secs(1);
/// After this long without the runner's files, the stop goes by its processes alone.
pub const UNREADABLE_FILES: Duration = secs(5);

// Ending a job.

/// Where its log cannot tell, a Worker has this long to take its job, and again to notice its cancellation.
pub const SILENT_WORKER: Duration = secs(3);
/// The Worker's SIGTERM is repeated this often, since .NET loses a signal that arrives in its first milliseconds.
pub const CANCEL_REPEAT: Duration = secs(1);
/// A step gets SIGKILL this long after SIGINT.
pub const STEP_EXIT: Duration = secs(3);
/// A step or a Worker that has not stopped this long after SIGSTOP is in the kernel, and stops on its way out.
pub const STEP_FREEZE: Duration = millis(100);
/// A step's output is held for this long after the step's exit. The Worker stops reading it after 5 s.
pub const HELD_OUTPUT: Duration = millis(4500);
/// `runner-stop.json` is looked for after a tenth of the time that it has been kept, within these bounds.
pub const STOP_FILE_CHECK: [Duration; 2] = [millis(20), secs(1)];

// Stopping a Listener.

/// A signal is given this long to take effect. Threads stop within 2 ms, or 44 ms on a starved core.
pub const SIGNAL_DELIVERY: Duration = secs(1);
/// The Listener's SIGINT is repeated this often, since it swallows one that arrives about 200 ms into its start.
pub const INTERRUPT_REPEAT: Duration = millis(250);
/// Job messages that are held back stay so for this long after SIGINT, which takes in its first repeat.
pub const GATE_AFTER_INTERRUPT: Duration = millis(300);
/// A Listener that takes whole jobs is interrupted after this long even if it keeps using the CPU.
pub const RESTLESS_LISTENER: Duration = secs(1);
/// In a stop, an ephemeral Listener has this long to exit by itself after its job.
pub const LISTENER_OWN_EXIT: Duration = secs(2);
/// An idle Listener is killed this long after SIGINT.
pub const LISTENER_EXIT: Duration = secs(5);
/// A process that outlives SIGKILL by this long is stuck in the kernel, and will run no more code.
pub const KILLED_EXIT: Duration = secs(2);

// Retiring.

/// A job message that has not become a job in this long is given up, unless a setting says otherwise.
pub const DEFAULT_PICKUP: Duration = secs(600);
/// An idle runner retires once docker has been gone for this long, which a restart of the daemon does not take.
pub const DOCKER_OUTAGE: Duration = secs(5);
/// With no stop, an ephemeral Listener has this long to close its session and exit after its job.
pub const SPENT_LISTENER: Duration = secs(35);
/// A Worker is killed if it has not reacted this long after GitHub ended its job: the least that the Listener gives one.
pub const DEAF_WORKER: Duration = secs(45);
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
pub const KUBELET_SIGTERM: Duration = secs(2);
/// A sidecar's command is killed this long after SIGTERM. dockerd gives its containers 10 s, and needs some itself.
pub const SIDECAR_EXIT: Duration = secs(30);

// Retries: the first delay, and the longest that doubling leads to.

/// Registering backs off as far as a Listener does for its session, so that a fleet does not add to an outage.
pub const REGISTRATION_RETRY: [Duration; 2] = [secs(1), secs(30)];
/// Deregistering is tried again soon, since GitHub calls a runner busy for a moment after its job.
pub const DEREGISTRATION_RETRY: [Duration; 2] = [millis(500), secs(8)];
/// A Listener is relaunched no later than `run-helper.sh` would.
pub const RELAUNCH_RETRY: [Duration; 2] = [secs(1), secs(4)];
/// `sweep` has no deadline to meet.
pub const SWEEP_RETRY: [Duration; 2] = [secs(1), secs(16)];
/// `rerun` soon gives a repository up, since the others wait and its next round will come.
pub const RERUN_RETRY: [Duration; 2] = [secs(1), secs(2)];
/// The eviction guard keeps trying for as long as the pod lives.
pub const GUARD_RETRY: [Duration; 2] = [secs(2), secs(60)];
/// Pods that are told the same time to come back spread over at least this much.
pub const LEAST_SPREAD: Duration = secs(2);

// GitHub.

/// A connection to GitHub is given up after this long.
pub const GITHUB_CONNECT: Duration = secs(5);
/// A call is given up after this long. GitHub itself gives up after ten seconds.
pub const GITHUB_CALL: Duration = secs(15);
/// A connection that is kept for the next call is not used after this long, since a server or a NAT may have dropped it.
pub const GITHUB_IDLE: Duration = secs(20);
/// An installation token is used for this much of the hour that it lasts.
pub const APP_TOKEN_REUSE: Duration = secs(50 * 60);
/// A new installation token can get 401 until it has spread. Octokit retries for this long.
pub const NEW_APP_TOKEN_SPREAD: Duration = secs(5);
/// A secondary rate limit that names no time is waited out for this long, as GitHub advises.
pub const UNNAMED_RATE_LIMIT: Duration = secs(60);
/// No rate limit is waited out for longer than this, since GitHub's limits are hourly.
pub const LONGEST_RATE_LIMIT: Duration = secs(3660);
/// `sweep` and `rerun` wait this much longer than a rate limit says, whose reset is given in whole seconds.
pub const RATE_LIMIT_ROUNDING: Duration = secs(1);
/// `sweep` asks again about a runner that it saw longer ago than this. Under a rate limit a long list takes hours.
pub const SWEEP_FRESHNESS: Duration = secs(10);
/// `sweep` pauses after each removal. GitHub allows 900 points a minute; a DELETE costs 5, and the look before it 1.
pub const SWEEP_PACE: Duration = millis(450);
/// `rerun`'s reads are at least this far apart, for those 900 points.
pub const READ_PACE: Duration = millis(70);
/// `rerun` pauses this long after it has started a run, as GitHub asks of writes.
pub const WRITE_PACE: Duration = secs(1);

// Re-running.

/// Runs are listed that were created this long ago, since GitHub starts no older one again.
pub const RERUN_CREATED_WITHIN: Duration = secs(30 * 24 * 3600);
/// A run that ended longer ago than this is left: its author has moved on. It covers a day's outage of `rerun` itself.
pub const RERUN_ENDED_WITHIN: Duration = secs(24 * 3600);
/// A busy repository's runs of this long have a list of their own, and its lists are planned anew this often.
pub const RERUN_RECENT: Duration = secs(24 * 3600);
/// A run is not started again on evidence that is older than this, as it is after a rate limit.
pub const RERUN_FRESHNESS: Duration = secs(45);

// Neighbours.

/// Docker and a mesh proxy have this long to come up, unless a setting says otherwise.
pub const DEFAULT_NEIGHBOUR_WAIT: Duration = secs(120);
/// A neighbour that is not up yet is asked this often.
pub const NEIGHBOUR_POLL: Duration = millis(100);
/// A ping of docker is given up after this long.
pub const DOCKER_PING: Duration = secs(5);
/// Docker is asked no more often than this once it has been up.
pub const DOCKER_RECHECK: Duration = secs(1);
/// A daemon that has no event stream to hold on to is pinged this often.
pub const DOCKER_POLL: Duration = secs(10);
/// A small command beside dockerd is killed after this long.
pub const DOCKER_CHORE: Duration = secs(10);
/// A call to a mesh proxy is given up after this long.
pub const MESH_CALL: Duration = secs(2);
/// A call to the Kubernetes API is given up after this long.
pub const KUBERNETES_CALL: Duration = secs(5);
/// ARC's `update-status` is killed after this long.
pub const ARC_STATUS_UPDATE: Duration = secs(5);
/// The update of the certificate store is killed after this long.
pub const CA_UPDATE: Duration = secs(120);
/// Taking over the home is given up after this long. A work volume may hold a great many files.
pub const CHOWN: Duration = secs(600);
/// One run of the event hook is killed after this long, unless a setting says otherwise.
pub const DEFAULT_EVENT_HOOK: Duration = secs(10);

// Stop notices.

/// The source is asked this often, give or take a quarter. GKE gives 15 s, so every second counts.
pub const NOTICE_POLL: Duration = secs(1);
/// A source that refuses for too many calls is still asked this often, since Azure gives only 30 s.
pub const SLOWEST_NOTICE_POLL: Duration = secs(4);
/// A source counts as lost after this long without an answer, even if it has not failed outright.
pub const NOTICE_SILENCE: Duration = secs(10);
/// A notice whose end differs by this little is the same one, read again.
pub const SAME_NOTICE: Duration = secs(3);
/// A call to a metadata service is given up after this long.
pub const METADATA_CALL: Duration = secs(3);
/// A call for a token is given up sooner. Beyond the hop limit its answer never comes, and IMDSv1 may still work.
pub const AWS_TOKEN_CALL: Duration = secs(2);
/// Azure switches its service on at the first call, which can take two minutes.
pub const AZURE_FIRST_CALL: Duration = secs(130);
/// Scheduled events count once they are this near. Repairs are announced days ahead, and all else within 15 minutes.
pub const MAINTENANCE_HORIZON: Duration = secs(20 * 60);
/// AWS announces a spot interruption this long ahead.
pub const AWS_WARNING: Duration = secs(120);
/// Azure announces a spot eviction at least this long ahead.
pub const AZURE_WARNING: Duration = secs(30);
/// GKE kills an ordinary pod this long after a preemption. The other half of the machine's 30 s is for critical pods.
pub const GKE_WARNING: Duration = secs(15);
/// A relay answers a held request after this long even with no news, so that a pod notices one that hangs.
pub const RELAY_HOLD: Duration = secs(30);
/// After SIGTERM a relay exits once no pod has listened for this long. A pod that was cut off is back sooner.
pub const RELAY_DESERTED: Duration = secs(2);
/// After SIGTERM a relay stays for its pods no longer than this, where no SIGKILL ends it sooner.
pub const RELAY_LINGER: Duration = secs(3600);

// Sockets and the kernel.

/// A client of the control socket or of the HTTP server is dropped after this long.
pub const SLOW_CLIENT: Duration = secs(5);
/// A port that is taken is tried this often.
pub const BIND_AGAIN: Duration = secs(5);
/// An `accept` that failed is tried again after this long. Out of descriptors, the socket stays readable.
pub const ACCEPT_AGAIN: Duration = millis(100);
/// A sidecar looks for the supervisor's `hold` this often when it cannot block on it.
pub const HOLD_POLL: Duration = millis(100);
/// A sidecar warns once it has seen no supervisor for this long. A slow pull of an image can take longer.
pub const OVERDUE_SUPERVISOR: Duration = secs(60);
/// Files are watched from this long after the start, which a short command never reaches.
pub const WATCH_DELAY: Duration = millis(50);
/// Changes to files wake the loop at least this far apart, however much the runner logs.
pub const WATCH_PAUSE: Duration = millis(50);
/// Without inotify, files are looked at this often.
pub const UNWATCHED_FILES: Duration = secs(1);
/// Without inotify, the state dir is looked at this often, so that its repair comes within `AWAITED_REPAIR`.
pub const UNWATCHED_STATE_DIR: Duration = millis(150);
/// A Listener or its log that nothing has announced is searched for after an eighth of the wait so far, within these bounds.
pub const SEARCH: [Duration; 2] = [millis(100), secs(2)];
/// What a job has deleted is put back this much later. Done at once, it would make the job's `rm -r` fail.
pub const REPAIR_DELAY: Duration = millis(200);
/// A client that finds no supervisor looks for this long, since a deleted state dir may be about to come back.
pub const AWAITED_REPAIR: Duration = millis(600);
/// What no event announces is polled for at most this far apart: without pidfd, a process's exit too.
pub const LONGEST_POLL: Duration = millis(50);

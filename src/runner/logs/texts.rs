//! Every undocumented string of the runner's that the supervisor matches, each with the first runner version that has
//! it.
//!
//! "2.159.0" is the first release whose source is public. Tests check this list against `tests/data/recordings`.

/// The oldest version that is tested.
pub const OLDEST_SUPPORTED: [u32; 3] = [2, 319, 1];

/// What a Worker's log has in place of each line of a secret, wherever that text occurs.
pub const MASK: &str = "***";

macro_rules! texts {
    ($($(#[$about:meta])* mod $group:ident { $($(#[$doc:meta])* $name:ident = $since:literal $words:literal;)* })*) => {
        $($(#[$about])* pub mod $group { $($(#[$doc])* pub const $name: &str = $words;)* })*

        /// Each text's group, first version and words.
        #[cfg(test)]
        pub const ALL: &[(&str, &str, &str)] = &[$($((stringify!($group), $since, $words),)*)*];
    };
}

texts! {
    /// The names of programs and files.
    mod name {
        LISTENER = "2.159.0" "Runner.Listener";
        WORKER = "2.159.0" "Runner.Worker";
        CONFIG_SCRIPT = "2.159.0" "config.sh";
        LISTENER_LOG = "2.159.0" "Runner_";
        WORKER_LOG = "2.159.0" "Worker_";
        LOG_END = "2.159.0" "-utc.log";
        /// The perf file, in `RUNNER_PERFLOG`. All Listeners that share the directory append to this one file.
        LISTENER_PERF = "2.159.0" "Runner.perf";
        WORKER_PERF = "2.159.0" "Worker.perf";
        UPDATE_FLAG = "2.295.0" "update.finished";
        /// The directory in `_diag` where a Worker keeps the logs of its job and steps until their upload.
        PAGES = "2.159.0" "pages";
        /// The file in `_diag` that a Worker reads after its uploads and before its report.
        TELEMETRY = "2.284.0" ".telemetry";
    }

    /// Texts in a step's log, after the timestamp.
    mod page {
        ERROR = "2.159.0" "##[error]";
    }

    /// The beginnings of lines in the perf file, before the timestamp.
    mod perf {
        PROCESS_STARTED = "2.159.0" "RunnerProcessStarted";
        SESSION = "2.159.0" "SessionCreated";
        JOB_OFFER = "2.293.0" "MessageReceived_RunnerJobRequest";
        WHOLE_JOB = "2.159.0" "MessageReceived_PipelineAgentJobRequest";
        SENT_TO_WORKER = "2.159.0" "SentJobToWorker_";
    }

    /// The Listener's status lines on stdout, after the timestamp.
    mod status {
        LISTENING = "2.159.0" "Listening for Jobs";
        RUNNING = "2.159.0" "Running job: ";
        COMPLETED = "2.159.0" " completed with result: ";
        RECONNECTED = "2.159.0" "Runner reconnected.";
    }

    /// The components that write log entries. The component is the last word in an entry's header.
    mod source {
        LISTENER = "2.159.0" "Listener";
        RUNNER = "2.159.0" "Runner";
        TERMINAL = "2.159.0" "Terminal";
        BROKER_POLLING = "2.304.0" "BrokerMessageListener";
        GHES_POLLING = "2.159.0" "MessageListener";
        BROKER_CLIENT = "2.304.0" "BrokerServer";
        HTTP_CLIENT = "2.164.0" "GitHubActionsService";
        DISPATCHER = "2.159.0" "JobDispatcher";
        PROCESSES = "2.159.0" "ProcessInvokerWrapper";
        WORKER = "2.159.0" "Worker";
        HOST = "2.159.0" "HostContext";
        JOB = "2.159.0" "JobRunner";
        STEPS = "2.159.0" "StepsRunner";
        STEP = "2.159.0" "ExecutionContext";
        ACTIONS = "2.159.0" "ActionManager";
        COMPOSITE = "2.272.0" "CompositeActionHandler";
    }

    /// Texts in the Listener's log.
    mod listener {
        VERSION = "2.159.0" "Version: ";
        STDOUT = "2.159.0" "WRITE LINE: ";
        STDERR = "2.159.0" "WRITE ERROR";
        SESSION = "2.159.0" "Session created.";
        /// A Listener's log ends with this line and the exit code, with `INTERRUPTED`, or with an exception.
        EXITING = "2.159.0" "Runner execution has finished with return code ";
        INTERRUPTED = "2.159.0" "Runner execution been cancelled.";
        REGISTRATION_DELETED = "2.262.0" "The runner registration has been deleted from the server";
        RUNNER_DELETED = "2.159.0" "The runner no longer exists on the server";
        /// Earlier versions do not log `RUNNER_DELETED`. They exit with this exception, or on GHES with
        /// `AGENT_NOT_FOUND`.
        RUNNER_NOT_FOUND = "2.321.0" "WebApi.RunnerNotFoundException";
        AGENT_NOT_FOUND = "2.159.0" "WebApi.TaskAgentNotFoundException";

        ACKNOWLEDGING = "2.329.0" "Acknowledging runner request";
        JOB_DECRYPTED = "2.287.0" "Received job message of length";
        JOB_RECEIVED = "2.159.0" " for plan ";
        SKIPPED = "2.318.0" "Skipping message Job.";
        SKIPPED_FOR_UPDATE = "2.159.0" "Skip message deletion for job request";
        NOT_ACQUIRED = "2.315.0" "Caught exception from acquiring job message";
        NOT_RENEWED = "2.159.0" "Unable to renew job request for job";

        HANDING_OVER = "2.159.0" "Send job request message to worker";
        JOB_INVALID = "2.159.0" "job is no longer valid, stop renew job request";
        CHILD_EXITED = "2.159.0" " with exit code ";
        REPORTING_FOR_WORKER = "2.159.0" " indicate worker encounter an unhandled exception";
        /// On GHES, begins a second report for a Worker that died of an I/O error, after the report that
        /// `REPORTING_FOR_WORKER` began.
        REPORTING_AGAIN = "2.280.1" "Finish job with result 'Failed' due to IOException.";
        /// The Listener is exiting, and cancels any running job.
        DISPATCHER_ENDS = "2.159.0" "Shutting down JobDispatcher.";
        SIGNALLED = "2.159.0" "Runner will be shutdown for";
        JOB_FINISHED = "2.159.0" "finish job request for job";
        IDLE_AGAIN = "2.295.0" "Received job status event. JobState: Online";
    }

    /// Texts in the Listener's log when its poll for a job fails.
    mod poll {
        ATTEMPT = "2.159.0" " of GET request to ";
        ROUTE = "2.159.0" "/message";
        ATTEMPT_AGAIN = "2.159.0" "will be retried in ";
        REQUEST_FAILED = "2.302.0" "Catch exception during request";
        CANCELLED = "2.159.0" "CanceledException";
        REQUEST_AGAIN = "2.159.0" "Back off ";
        ROUND_FAILED = "2.159.0" "Catch exception during get next message.";
        ROUND_AGAIN = "2.159.0" "Sleeping for ";
        TOKEN_REFUSED = "2.159.0" "VssOAuthTokenRequestException: Registration ";
        /// Part of GitHub's own error message, which follows `TOKEN_REFUSED`.
        NOT_FOUND = "2.159.0" " was not found";
    }

    /// Texts in a Worker's log.
    mod worker {
        VERSION = "2.159.0" "Version: ";
        JOB_MESSAGE = "2.159.0" "Job message:";
        SET_UP_FAILED = "2.159.0" "Job initialize failed.";
        SET_UP_CANCELLED = "2.288.0" "Job is cancelled during initialize.";
        STEP_BEGINS = "2.159.0" "Processing step: DisplayName='";
        /// Follows `STEP_BEGINS` unless the step is skipped.
        STEP_RUNS = "2.159.0" "Starting the step.";
        POST_STEP = "2.159.0" "Post ";
        STOP_CONTAINERS = "2.159.0" "Stop containers'";
        COMPLETED_HOOK = "2.289.0" "Complete runner'";
        ACTION_LOADED = "2.159.0" "Load action that reference repository from '";
        COMPOSITE_FAILED = "2.280.0" "Update job result with current composite step result";
        STEP_FORGIVEN = "2.159.0" "Updated step result (continue on error)";
        JOB_STATE = "2.159.0" "Current state: job state = '";
        FAILED = "2.159.0" "Failed";
        CANCELED = "2.159.0" "Canceled";
        SHUTTING_DOWN = "2.159.0" "Runner will be shutdown for";
        TOLD_TO_CANCEL = "2.159.0" "Cancellation/Shutdown message received.";
        STEP_CANCELLED = "2.159.0" "Cancel current running step";
        RESULT = "2.159.0" "Job result after all job steps finish: ";
        /// The upload of logs or outputs has failed, as it does on a full disk. This line comes after `RESULT`, and
        /// overrides that result.
        UPLOAD_FAILED = "2.159.0" "This indicate a failure during publish output variables.";
        REPORTING = "2.159.0" "Raising job completed";
        ATTEMPT_FAILED = "2.159.0" "Catch exception while attempting to ";
        /// After this exception or `JOB_NOT_FOUND`, a Worker on github.com makes no further attempt to report.
        UNAUTHORIZED = "2.159.0" "VssUnauthorizedException";
        JOB_NOT_FOUND = "2.159.0" "TaskOrchestrationJobNotFoundException";
        /// On GHES, the only refusal of a report that the Worker's exit code does not show.
        PLAN_GONE = "2.159.0" " received, while attempting to raise JobCompletedEvent";
        /// The Worker writes this line whether or not its report succeeded.
        COMPLETED = "2.159.0" "Job completed.";
    }

    /// Keys and values of the job message in a Worker's log.
    mod job {
        DISPLAY_NAME = "2.159.0" "jobDisplayName";
        VARIABLES = "2.159.0" "variables";
        KEY_VARIABLE = "2.168.0" "system.github.job";
        /// Without this variable, the runner drops every annotation from inside a composite action.
        COMPOSITE_ANNOTATIONS = "2.320.0" "RunService.FixEmbeddedIssues";
        VALUE = "2.159.0" "value";
        CONTEXTS = "2.159.0" "contextData";
        ENTRY_KEY = "2.159.0" "k";
        ENTRY_VALUE = "2.159.0" "v";
        STEPS = "2.159.0" "steps";
        STEP_NAME = "2.159.0" "name";
        CONDITION = "2.159.0" "condition";
        CONTINUE_ON_ERROR = "2.159.0" "continueOnError";
        BOOLEAN = "2.159.0" "bool";
        BACKGROUND = "2.335.0" "background";
        CONTROL = "2.335.0" "controlType";
        WAIT = "2.335.0" "wait";
    }

    /// Texts in the output of `configure`.
    mod command {
        UNAUTHORIZED = "2.159.0" "401 (Unauthorized)";
        FORBIDDEN = "2.159.0" "403 (Forbidden)";
        NOT_FOUND = "2.159.0" "404 (Not Found)";
        /// Part of GitHub's own error message.
        RATE_LIMIT = "2.159.0" "rate limit";
        NO_SUCH_GROUP = "2.272.0" "Could not find any self-hosted runner group";
        INVALID = "2.159.0" "Invalid configuration provided";
        /// Begins each log line that `ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT` copies to stdout.
        TRACE = "2.300.0" "[RUNNER ";
        /// Begins a line of the banner, or a separator line in a stack trace.
        RULE = "2.159.0" "---";
        /// This text and `STACK_FRAME` are printed by .NET.
        CRASH = "2.159.0" "Unhandled exception.";
        STACK_FRAME = "2.159.0" "   at ";
    }
}

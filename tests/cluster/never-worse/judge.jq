# Turns a journal into what was observed of one run, and compares a stock run with an adopted one.
# A run is one pod's way through one ending. Its times are in seconds from the stop, and null for what never happened.

# How much later than stock counts as the same, in seconds. The kubelet looks at its containers once a second, gives
# each 2 s after a hook that ran out of time, and shares two cores with the other runs.
def tolerances: {reported: 3, step_stopped: 3, pod_gone: 5, job_pod_gone: 5, replaced: 5};

# ARC waits this long before it replaces a runner that has failed twice, but not if the pod is gone before it looks.
def arcs_back_off: 10;

# The variables that the manual says a job gains.
def announced_variables: [
    "RUNNER_PERFLOG", "RUNNER_TERMINATION_GRACE_PERIOD", "RUNNER_STATE_DIR", "RUNNER_NODE_IP", "RUNNER_STOP_NOTICE", "RUNNER_POD_UID",
    "PIPELINE_JOB_OOMSCOREADJ", "RUNNER_WAIT_FOR_DOCKER_IN_SECONDS"];

def first_of(events): first(events) // null;
def seconds: if . then . * 10 | round / 10 end;

# Takes the journal as an array.
def observe($run):
    . as $journal
    | (map(select(.run == $run)) | add) as $marks
    | map(select(.at >= $marks.chosen_at)) as $since
    | def github($pattern): first_of($since[] | select(.github // "" | test($pattern)) | .at);
    map(select(.uid == $marks.runner_uid and .pod)) as $states
    | ($since | map(select(.job_pod_of == $marks.runner_pod))) as $job_pod
    | ({
        "storage-limit": first_of(.[] | select(.evicted == $marks.runner_uid) | .at),
        "scale-down": github("^runner \($marks.runner_pod) deregistered"),
    } | if has($marks.ending) then .[$marks.ending] else $marks.stopped_at end) as $stop
    | def since_stop: if . and $stop then [. - $stop, 0] | max | seconds else null end;
    first_of($since[].github // empty | capture("^job \($run) ends: (?<result>.*)").result) as $result
    | github("^GitHub gives up on job \($run)$") as $given_up
    | {
        ending: $marks.ending,
        stopped: ($stop != null),
        had_job: ($marks.had_job // false),
        time_on_offer: ($marks.time_on_offer // 0),
        result: (if $given_up then null else $result end),
        reported: (if $given_up then null else github("^job \($run) ends") | since_stop end),
        step_stopped: (github("/_latch/\($run)/: the client has left") // $marks.released_at | since_stop),
        last_step_ended: (github("/last-step/\($run)/ ") | since_stop),
        runner_ended: any($states[]; .exit or .gone or .phase == "Failed"),
        pod_gone: (first_of($states[] | select(.gone) | .at) | since_stop),
        had_job_pod: ($job_pod != []),
        job_pod_gone: (first_of($job_pod[] | select(.gone) | .at) | since_stop),
        under_arc: $marks.under_arc,
        replaced: (first_of($journal[] | select(.new and .scale_set == $marks.scale_set and (.job_pod_of | not)
            and .at > $marks.stopped_at) | .at) | since_stop),
        phase: $states[-1].phase,
        reason: first_of($states[].reason // empty),
        exit: first_of($states[].exit // empty),
        own_hook_ran: (github("/own-hook/\($marks.runner_pod) ") != null),
    };

# The times that a run of this kind can have.
def timed: [
    (select(.had_job) | "reported", "step_stopped"), "pod_gone", (select(.had_job_pod) | "job_pod_gone"),
    (select(.under_arc and .ending != "scale-down") | "replaced")];

def is_over: . as $run | all(timed[]; . == "reported" or $run[.]);

# Adds what the job's log shows, with the names and ids that differ between any two runs taken out.
def with_log($log):
    def lines($label): [$log | splits("\r?\n") | capture("^\\S+ \($label): (?<text>.*)").text];
    .said = lines("said")
    | .reads = lines("reads")
    | .env = (lines("env") | map(
        gsub("(stock|adopted)-[a-z0-9-]+"; "POD") | gsub("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"; "GUID")
        | sub("(?<name>^GITHUB_RUN_(ID|NUMBER))=.*"; "\(.name)=N") | capture("(?<key>[^=]+)=(?<value>.*)")) | from_entries);

# Adds what the runner's container has printed of its end.
def with_runners_output($output):
    .heard_of_removal = ($output | contains("The runner no longer exists on the server"))
    | .heard_of_stop = ($output | contains("stop requested by"));

# ARC deletes the registration and then the pod, and chance decides of which a runner hears first. One that leaves before
# the stop gets no hook, and one that is stopped before it hears of its removal exits 143. Both happen to stock pods too.
def left_before_the_stop: .ending == "scale-down" and .heard_of_removal and (.heard_of_stop | not);
def was_stopped_first: .ending == "scale-down" and .heard_of_stop and (.heard_of_removal | not);

# A time less what the job itself used of it. A job that finished used all the time up to its last step's end, and its
# pod is wanted until it is reported. A job that was cut short used at most the time that the ending left it.
def delay($time): .[$time] - (
    if .result != "succeeded" then [.time_on_offer, .step_stopped, .reported | values] | min
    elif $time == "reported" then .last_step_ended
    else .reported end);

def tolerance($time): tolerances[$time] + if .ending == "idle-eviction" and $time == "replaced" then arcs_back_off else 0 end;

def rank: {succeeded: 2, failed: 1, cancelled: 1}[.result // ""] // 0;
def status: [.phase, .reason, (.exit | values | "exit \(.)") | values] | join(" ");
def show($time): .[$time] | if . then "\(.) s" else "never" end;

# Each way in which the adopted run is worse, as {aspect, detail}.
def differences($stock; $adopted):
    def worse($aspect; $detail): {$aspect, $detail};
    def each_of($aspect; $verb; $items): select($items != []) | worse($aspect; "\($verb) \($items | join(", "))");
    (select(($adopted | rank) < ($stock | rank)) | worse("result"; "\($adopted.result // "unreported"), not \($stock.result)")),
    (($stock | timed[]) as $time | select($stock[$time])
        # A job that finishes has clean-up to do before its report, which one that is cut short leaves out.
        | select($time != "reported" or $adopted.result == $stock.result)
        | select($adopted[$time] == null or ($adopted | delay($time)) > ($stock | delay($time) + tolerance($time)))
        | worse($time; "\($adopted | show($time)), not \($stock | show($time))")),
    each_of("log"; "lacks"; $stock.said - $adopted.said),
    each_of("environment"; "changes"; [$stock.env | to_entries[] | select($adopted.env[.key] != .value)
        | "\(.key) from \(.value) to \($adopted.env[.key])"]),
    each_of("environment"; "adds"; ($adopted.env | keys) - ($stock.env | keys) - announced_variables),
    each_of("secrets"; "lets the job read"; $adopted.reads - $stock.reads),
    each_of("secrets"; "shows in the pod's log or status"; $adopted.shown - $stock.shown),
    (select($stock.own_hook_ran and ($adopted | .own_hook_ran or left_before_the_stop | not)) | worse("own_hook"; "did not run")),
    # A status is worse if it has lost its reason, or if it is untrue where stock's was not.
    (($adopted.had_job and $adopted.result != "succeeded") as $lost
        | select($adopted | was_stopped_first | not)
        | select(($stock.reason and $adopted.reason != $stock.reason)
            or ($adopted.phase != $stock.phase and $adopted.phase == if $lost then "Succeeded" else "Failed" end))
        | worse("status"; "\($adopted | status), not \($stock | status)"));

# What must hold whatever the other run did, or else two runs that are both broken would pass.
def broken_promises($stock; $adopted):
    def broken($detail): {aspect: "promise", $detail};
    (select($stock.ending == "job-end" and $stock.result != "succeeded") | broken("the job fails even on stock")),
    (select($adopted.ending | IN("job-end", "eviction")) | select($adopted.result != "succeeded") | broken("the job did not finish")),
    (select($adopted.ending == "short-drain" and $adopted.result == null) | broken("the job was not reported")),
    (select($adopted.pod_gone == null) | broken("the pod stayed"));

def judge($stock; $adopted): {$stock, $adopted, worse: [differences($stock; $adopted), broken_promises($stock; $adopted)]};

def is_only_late: .worse != [] and all(.worse[]; .aspect | in(tolerances));

# Takes an array of judged cells, and gives a table in Markdown. Each entry is stock's, and then adopted's.
def table:
    def pair(entry): [.stock, .adopted | entry] | if .[0] == .[1] then .[0] else join(" / ") end;
    def time($time): pair(if any(timed[]; . == $time) then .[$time] | if . then round | tostring else "never" end else "" end);
    def row: "| \(join(" | ")) |";
    (["Shape", "Ending", "Job", "Reported", "Step stopped", "Pod gone", "Job's pod gone", "Replaced", "Pod's status", "Worse in"]
        | row, (map("---") | row)),
    (.[] | [.shape, .stock.ending, pair(if .had_job then .result // "unreported" else "" end),
        time("reported", "step_stopped", "pod_gone", "job_pod_gone", "replaced"), pair(status),
        ([.worse[].aspect] | unique | join(", ")) + if .replayed then " (second try)" else "" end] | row);

//! Builds the runner's container for a plan: its command, its script and its settings.

use std::fs;
use std::time::Duration;

use super::jobs::DOCKER_SOCKET;
use super::plan::{Belief, Credential, Entry, Extra, Habit, Hook, Layer, Limit, Mishap, Plan, Script, Work};
use crate::hazards::MEMORY_LIMIT;
use crate::launcher::Launcher;
use crate::{GitHub, Pod, RsaKey, RunnerHome, Spec};

pub const SUPERVISOR: &str = "runner-supervisor";
/// The runners' names. Only [`Script::TwoRunners`] uses the second.
pub const RUNNERS: [&str; 2] = ["soak", "twin"];
pub const TERMINATION_LOG: &str = "termination-log";
/// A file in the home, to which a script appends each exit status that it gets from its runner.
pub const STATUSES: &str = "statuses";
pub const JIT: &str = "ACTIONS_RUNNER_INPUT_JITCONFIG";
/// The limit on processes and threads under [`Limit::PodPids`]. Two real runners need about half as many.
const POD_PIDS: u32 = 200;
/// The `oom_score_adj` of a container that requests two fifths of its node's memory. It is above the 500 that the runner
/// gives a step, and leaves room under [`MEMORY_LIMIT`] to rank a small process before the real Listener.
const BURSTABLE: i32 = 600;

const FUNCTIONS: &str = r#"
configure() { "${2:-.}/config.sh" --unattended --url "$URL" --token "$TOKEN" --name "$1" $FLAGS; }
remove() { "${1:-.}/config.sh" remove --token "$TOKEN"; }
# Root has registered a runner that another user is to run. The programs are hard links, and stay as they are.
hand_over() { for home; do (cd "$home"; chown -R runner .runner .credentials* .env .path _diag 2>/dev/null) || true; done; }
"#;

pub fn spec(plan: &Plan, github: &GitHub, pod: &Pod, home: &RunnerHome) -> Spec {
    let command = match plan.entry {
        Entry::Managed(_) => vec![SUPERVISOR.into()],
        Entry::Wrapped(script, layer) => {
            [vec![SUPERVISOR.into(), "--".into()], wrapped(script, layer, pod, home)].concat()
        }
        Entry::PlainRunSh if plan.ephemeral => vec!["./run.sh".into()],
        Entry::PlainRunSh => {
            home.write("entry.sh", &format!("{FUNCTIONS}configure {}; exec ./run.sh", RUNNERS[0]));
            vec!["bash".into(), "entry.sh".into()]
        }
    };
    fs::write(pod.path(TERMINATION_LOG), "").expect("the pod's directory is ours");
    let mut spec = Spec::new("runner", [under_limit(plan.limit), command].concat())
        .cwd(home.path())
        .env("RUNNER_STATE_DIR", pod.path("state"))
        .env("RUNNER_TERMINATION_LOG", pod.path(TERMINATION_LOG))
        .env("RUNNER_ALLOW_RUNASROOT", "1")
        .env("RUNNER_LOG_LEVEL", "debug");
    for (is_filled, dir) in [(plan.fills_its_work_disk(), "_work"), (plan.job_does(Habit::FillsLogDisk), "_diag")] {
        if is_filled {
            fs::create_dir_all(home.join(dir)).expect("the home is writable");
            spec = spec.small_disk(home.join(dir));
        }
    }
    if let Some(mishap) = plan.mishap() {
        spec = spec.env("DOCKER_HOST", format!("unix://{}", pod.path(DOCKER_SOCKET).display()));
        if mishap.needs_a_memory_limit() {
            spec = spec.memory_limit(MEMORY_LIMIT);
        }
        if mishap == Mishap::ManyProcessesOutgrow {
            spec = spec.oom_score_adj(BURSTABLE);
        }
    }
    if matches!(plan.work, Work::EndsJustInTime(_)) {
        // The stand-in would otherwise have reported before its deadline came.
        spec = spec.env("RIG_LAST_UPLOADS", "600ms");
    }
    if plan.layer().is_some_and(Launcher::starts_as_root) {
        spec = spec.as_root();
    }
    if plan.has(Extra::StalledOutput) && plan.entry != Entry::PlainRunSh {
        spec = spec.stalled_stdout().stalled_stderr();
    }
    let spec = with_the_stop(plan, with_a_registration(plan, github, home, spec));
    plan.sabotage.into_iter().fold(spec, |spec, (name, value)| spec.env(name, value))
}

/// Returns a command prefix that applies the limit. The limit is set in a user namespace of the container's own, so
/// that it affects no other process on the machine.
fn under_limit(limit: Option<Limit>) -> Vec<String> {
    let setting = match limit {
        Some(Limit::PodPids) => format!("ulimit -u {POD_PIDS}"),
        Some(Limit::NoInotify) => "echo 0 >/proc/sys/user/max_inotify_instances".into(),
        Some(Limit::NoThreads) | None => return Vec::new(),
    };
    ["unshare", "--map-root-user", "bash", "-ec", &format!("{setting}; exec \"$@\""), "limited"]
        .map(String::from)
        .into()
}

/// Writes the script to the home, and returns the command that wrap mode is to run.
fn wrapped(script: Script, layer: Option<Layer>, pod: &Pod, home: &RunnerHome) -> Vec<String> {
    let run = |runner: &str| match layer {
        Some(Layer::AboveRunner(launcher)) => format!("'{}'", launcher.command(runner, home).join("' '")),
        Some(Layer::AboveScript(_)) | None => runner.into(),
    };
    let [run_sh, listener] = ["./run.sh", "bin/Runner.Listener run"].map(run);
    let [name, twin] = RUNNERS;
    let (configure, note) = (format!("configure {name}; hand_over ."), format!("echo $? >>{STATUSES}"));
    let body = match script {
        Script::OnlyRunSh => format!("exec {run_sh}"),
        Script::TermTrap => format!("{configure}\ntrap 'remove; exit 143' TERM\n{run_sh} &\nwait $!\n{note}"),
        Script::ExitTrap => format!("{configure}\ntrap remove EXIT\n{listener}\n{note}"),
        Script::NextLine => format!("{configure}\n{run_sh}\n{note}\nremove"),
        Script::SetE => format!("set -e\ntrap '{note}' ERR\n{configure}\n{run_sh}\nremove"),
        Script::JobControl => format!("set -m\n{configure}\n{listener}\n{note}\nremove"),
        Script::Loop => format!("{configure}\ntrap 'remove; exit' TERM\nwhile :; do {run_sh}; {note}; done"),
        Script::Runsvc => format!("{configure}\n{}\n{note}\nremove", run("bash bin/runsvc.sh")),
        Script::Forgetful => format!("{configure}\n{run_sh} &\nwait $!"),
        Script::TwoRunners => {
            RunnerHome::at(pod.path(twin));
            let both = format!("{configure}; configure {twin} ../{twin}; hand_over ../{twin}");
            let trap = format!("trap 'remove; remove ../{twin}; exit 143' TERM");
            format!("{both}\n{trap}\n{run_sh} &\n{} &\nwait", run(&format!("../{twin}/run.sh")))
        }
    };
    home.write("entry.sh", &format!("{FUNCTIONS}{body}\n"));
    let Some(Layer::AboveScript(launcher)) = layer else { return vec!["bash".into(), "entry.sh".into()] };
    launcher.command("bash entry.sh", home)
}

fn with_a_registration(plan: &Plan, github: &GitHub, home: &RunnerHome, spec: Spec) -> Spec {
    let jit = |spec: Spec| spec.env(JIT, github.jit_config(RUNNERS[0]));
    let pat = |spec: Spec| spec.env("GITHUB_PAT", GitHub::PAT);
    // A script gets its URL and token in variables of its own, which the supervisor does not read.
    let for_a_script = |spec: Spec| {
        let spec = spec.env("URL", GitHub::REPO_URL).env("TOKEN", github.registration_token());
        spec.env("FLAGS", if plan.ephemeral { "--ephemeral" } else { "" })
    };
    let trapping = |spec: Spec| spec.env("RUNNER_MANUALLY_TRAP_SIG", "1");
    let credential = match plan.entry {
        Entry::Managed(credential) => credential,
        Entry::PlainRunSh if plan.ephemeral => return trapping(jit(spec)),
        Entry::Wrapped(Script::OnlyRunSh, _) => return trapping(jit(spec)),
        Entry::PlainRunSh | Entry::Wrapped(Script::SetE, _) => return trapping(for_a_script(spec)),
        Entry::Wrapped(Script::Forgetful, _) => {
            return pat(for_a_script(spec)).env("RUNNER_DEREGISTER", "true").env("GITHUB_URL", GitHub::REPO_URL);
        }
        Entry::Wrapped(..) => return for_a_script(spec),
    };
    let spec = spec
        .env("RUNNER_HOME", home.path())
        .env("GITHUB_URL", GitHub::URL)
        .env("RUNNER_REPO", GitHub::REPO)
        .env("RUNNER_NAME", RUNNERS[0])
        .env("RUNNER_EPHEMERAL", plan.ephemeral.to_string());
    match credential {
        Credential::Jit => jit(spec),
        Credential::JitAndPat => pat(jit(spec)),
        Credential::Token => spec.env("RUNNER_TOKEN", github.registration_token()),
        Credential::Pat => pat(spec),
        Credential::App => spec
            .env("GITHUB_APP_ID", GitHub::APP_ID.to_string())
            .env("GITHUB_APP_PRIVATE_KEY", RsaKey::shared().pkcs1_pem()),
    }
}

fn with_the_stop(plan: &Plan, spec: Spec) -> Spec {
    let seconds = |time: Option<Duration>| time.map_or(String::new(), |time| time.as_secs().to_string());
    let grace_period = if plan.stop.belief == Belief::AsksApi { "pod".into() } else { seconds(plan.stop.copy()) };
    let mut spec = spec
        .env("RUNNER_TERMINATION_GRACE_PERIOD", grace_period)
        .env("RUNNER_GRACEFUL_STOP_TIMEOUT", seconds(plan.stop.timeout))
        .env("RUNNER_CLEANUP_TIMEOUT", seconds(plan.cleanup()));
    if plan.stop.belief == Belief::DockerStop {
        spec = spec.outside_kubernetes();
    }
    if let Some(signal) = plan.stop.signal {
        spec = spec.stop_signal(signal);
    }
    match plan.stop.hook.filter(|_| plan.entry != Entry::PlainRunSh) {
        Some(Hook::PlainHook) => spec.pre_stop([SUPERVISOR, "prestop"]),
        Some(Hook::KubeletHook) => spec.pre_stop([SUPERVISOR, "prestop", "--kubelet"]),
        None => spec,
    }
}

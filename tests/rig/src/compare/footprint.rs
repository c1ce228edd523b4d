//! Memory, wakeups, and the costs of being an init.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::gauges::{self, context_switches, status_field};
use super::peer::{Credential, Peer};
use super::stage::Stage;
use super::{judge, median, print_figures};
use crate::kube::{Access, KubeApi};
use crate::{Authority, Container, GitHub, Job, binaries};

const IDLE_WINDOW: Duration = Duration::from_secs(10);
const MOST_MEBIBYTES: f64 = 5.0;
const RELAYED_BYTES: u64 = 1 << 30;

fn mebibytes(pid: i32) -> f64 {
    gauges::mebibytes(pid, "VmRSS:")
}

fn beside(runner: &Container, measure: fn(i32) -> f64) -> f64 {
    runner
        .processes()
        .iter()
        .filter(|process| !process.name.starts_with("Runner."))
        .map(|process| measure(process.pid))
        .sum()
}

/// Its supervisor is a new file, written in small pieces as from an archive. At a fault the kernel maps a whole folio
/// of the page cache, so one that the linker or a read-ahead has made large would add pages that are never used.
fn stage_with_unpacked_binary() -> Stage {
    let stage = Stage::new();
    let path = stage.pod.path("bin/runner-supervisor");
    let unpack = || {
        let binary = fs::read(&path)?;
        fs::remove_file(&path)?;
        let mut file = File::options().write(true).create_new(true).mode(0o755).open(&path)?;
        binary.chunks(32 * 1024).try_for_each(|piece| file.write_all(piece))
    };
    unpack().expect("the pod's directory is ours");
    stage
}

/// Fails if the supervisor needs more memory than it promises, or wakes while its runner is idle.
pub fn beside_the_runner(peers: &[Peer]) -> io::Result<()> {
    let (mut memory, mut wakeups, mut breaches) = (Vec::new(), Vec::new(), Vec::new());
    let mut watch = |name: String, is_ours: bool, stage: &Stage, spec| {
        let runner = stage.idle(spec);
        runner.exits_by(Instant::now() + Duration::from_secs(1));
        let before = beside(&runner, context_switches);
        runner.exits_by(Instant::now() + IDLE_WINDOW);
        let (woken, resident) = (beside(&runner, context_switches) - before, beside(&runner, mebibytes));
        if is_ours {
            assert!(runner.is_running(), "{name} has exited");
            breaches.extend(too_large(&name, resident));
            breaches.extend((woken != 0.0).then(|| format!("{name}: {woken} wakeups while idle")));
        }
        wakeups.push((name.clone(), woken));
        memory.push((name, resident));
    };
    for peer in peers.iter().filter(|peer| **peer != Peer::RunShWithHook) {
        let stage = stage_with_unpacked_binary();
        watch(peer.name(), *peer == Peer::Supervisor, &stage, peer.spec(&stage, Credential::Pat, true));
    }
    if crate::pod::namespaces_allowed() {
        let (stage, api) = (stage_with_unpacked_binary(), KubeApi::start(Access::Patch, Duration::from_secs(3600)));
        let spec = Peer::Supervisor.spec(&stage, Credential::Pat, true).env("RUNNER_TERMINATION_GRACE_PERIOD", "pod");
        watch("ours, asking the API".into(), true, &stage, api.reachable_from(&stage.pod, spec));
    }
    print_figures("Resident memory beside an idle runner", "MiB", &memory);
    print_figures("Wakeups in 10 s beside an idle runner", "", &wakeups);

    let stage = stage_with_unpacked_binary();
    let authority = Authority::generate();
    stage.github.set(|knobs| knobs.tls = Some(authority.server("ghes.test", false)));
    fs::write(stage.pod.path("ca.pem"), authority.pem()).expect("the pod's directory is ours");
    let end = stage.github.latch("end");
    let spec = Peer::Supervisor
        .spec(&stage, Credential::Pat, true)
        .env("GITHUB_URL", "https://ghes.test")
        .env("SSL_CERT_FILE", stage.pod.path("ca.pem"));
    let runner =
        stage.idle(spec.env("RUNNER_EVENT_HOOK", format!("[ $RUNNER_EVENT != stopped ] || {}", end.command())));
    stage.pod.evict();
    end.wait_until_held();
    assert!(stage.github.verdict().left_registered().is_empty());
    let resident = mebibytes(runner.pid());
    print_figures(
        "Resident memory after registering and deregistering over TLS",
        "MiB",
        &[(Peer::Supervisor.name(), resident)],
    );
    breaches.extend(too_large("after TLS", resident));
    judge(&breaches)
}

fn too_large(name: &str, resident: f64) -> Option<String> {
    (resident > MOST_MEBIBYTES).then(|| format!("{name}: {resident:.2} MiB is more than {MOST_MEBIBYTES} MiB"))
}

pub fn over_many_jobs(jobs: usize) {
    let stage = stage_with_unpacked_binary();
    let runner = stage.idle(Peer::Supervisor.spec(&stage, Credential::Pat, false));
    let mut memory = Vec::new();
    for number in 1..=jobs {
        let name = format!("job {number}");
        stage.github.queue(Job::new(&name).run("true"));
        stage.github.wait_for_result(&name);
        if [10, jobs / 2, jobs].contains(&number) {
            memory.push((format!("after {number} jobs"), mebibytes(runner.pid())));
        }
    }
    print_figures("The supervisor's resident memory", "MiB", &memory);
}

pub fn as_an_init(runs: usize) -> io::Result<()> {
    let dir = tempfile::tempdir()?;
    let supervisor = || {
        let mut command = Command::new(binaries::supervisor());
        command
            .env("RUNNER_STATE_DIR", dir.path().join("state"))
            .env("RUNNER_HOME", dir.path())
            .env("GITHUB_URL", GitHub::URL);
        command
    };
    let (mut ours, mut tini) = (supervisor(), Command::new("tini"));
    let mut inits = [ours.args(["--", "/bin/true"]), tini.args(["-s", "--", "/bin/true"])];
    match compare(&mut inits, runs * 100) {
        Ok([ours, tini]) => print_figures(
            &format!("`-- true`, median of {}", runs * 100),
            "ms",
            &[(Peer::Supervisor.name(), ours), ("tini".into(), tini)],
        ),
        Err(error) => crate::say_skipped(&format!("`-- true` needs tini: {error}")),
    }

    // A home whose Listener only prints a file, and then how much memory its parent has needed.
    let (output, peak) = (dir.path().join("output"), dir.path().join("peak"));
    fs::create_dir(dir.path().join("bin"))?;
    let listener = dir.path().join("bin/Runner.Listener");
    fs::write(&listener, format!("#!/bin/sh\ncat {}\ncat /proc/$PPID/status >{}\n", output.display(), peak.display()))?;
    fs::set_permissions(&listener, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    fs::write(dir.path().join(".runner"), "{}")?;
    for (shape, line) in [("in lines of 100 bytes", format!("{}\n", "x".repeat(99))), ("as one line", "x".repeat(100))]
    {
        let (block, mut file) = (line.repeat(10_000), fs::File::create(&output)?);
        (0..RELAYED_BYTES / block.len() as u64).try_for_each(|_| io::Write::write_all(&mut file, block.as_bytes()))?;
        file.sync_all()?;
        let (mut ours, mut cat) = (supervisor(), Command::new("sh"));
        ours.env("RUNNER_ALLOW_RUNASROOT", "1").env("RUNNER_LOG_LEVEL", "error");
        let [ours, cat] =
            compare(&mut [&mut ours, cat.args(["-c", &format!("cat {} | cat", output.display())])], runs)?;
        print_figures(
            &format!("Relaying 1 GiB {shape}, median of {runs}"),
            "ms",
            &[(Peer::Supervisor.name(), ours), ("cat".into(), cat)],
        );
        println!(
            "  {:<24}{:>10.2} MiB",
            "its peak memory",
            status_field(&fs::read_to_string(&peak)?, "VmHWM:") / 1024.0
        );
    }
    Ok(())
}

fn compare(commands: &mut [&mut Command; 2], runs: usize) -> io::Result<[f64; 2]> {
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..runs {
        for (command, samples) in commands.iter_mut().zip(&mut samples) {
            let start = Instant::now();
            let status = command.stdin(Stdio::null()).stdout(Stdio::null()).status()?;
            samples.push(start.elapsed().as_secs_f64() * 1000.0);
            assert!(status.success(), "{command:?}: {status}");
        }
    }
    Ok(samples.map(median))
}

//! What users get: the release binary, its image, and what `cargo install` makes. `.ci/run artifact` runs these.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use rig::footprint::{self, MOST_MEBIBYTES, Setup};
use rig::{GitHub, Job, Outcome, Pod, RunnerHome, Spec};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const NAME: &str = env!("CARGO_PKG_NAME");
const SIZE_LIMIT: u64 = 10_000_000;
/// The client and the daemon of one package.
const DOCKERS_PATH: &str = "/usr/sbin:/usr/bin";
const PATIENCE: Duration = Duration::from_secs(120);

static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| {
    let messages = run(cargo(CHECKOUT).args(["build", "--locked", "--release", "-p", NAME, "--message-format=json"]));
    let mut messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    messages.find_map(|message| message["executable"].as_str().map(PathBuf::from)).unwrap()
});
static DYNAMIC: LazyLock<PathBuf> = LazyLock::new(|| install_from_git("plain", "cargo install --locked --git URL"));

#[test]
#[ignore = "needs a release build"]
fn the_release_binary_is_static_and_small() {
    assert_static_and_small(&RELEASE);
}

#[test]
#[ignore = "needs a release build"]
fn the_release_binary_drains_a_job() {
    assert_drains_a_job(&[], &RELEASE);
}

#[test]
#[ignore = "needs a release build, and user namespaces"]
fn beside_an_idle_runner_the_release_binary_needs_little_memory_and_never_wakes() {
    let binary = &*RELEASE;
    // Each watches its runner for ten seconds, so they do it side by side.
    thread::scope(|scope| {
        for setup in [Setup::Jit, Setup::JitAskingTheApi, Setup::Pat] {
            scope.spawn(move || {
                let idle = footprint::while_idle(binary, setup);
                let figures = format!("{setup:?}: {idle:.2?}");
                println!("{figures}");
                assert!(idle.mebibytes <= MOST_MEBIBYTES && idle.wakeups == 0, "{figures}");
            });
        }
    });
}

#[test]
#[ignore = "needs a release build"]
fn after_tls_the_release_binary_needs_little_memory() {
    let mebibytes = footprint::after_tls(&RELEASE);
    println!("private memory after TLS: {mebibytes:.2} MiB");
    assert!(mebibytes <= MOST_MEBIBYTES, "{mebibytes:.2} MiB");
}

#[test]
#[ignore = "needs a release build"]
fn the_release_binary_takes_no_huge_page() {
    let dir = tempdir().unwrap();
    let seen = run(Command::new(&*RELEASE)
        .args(["--", "sh", "-c", "grep -h AnonHugePages /proc/$PPID/smaps_rollup"])
        // With this glibc asks for the huge pages that some kernels give unasked.
        .env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
        .env("GITHUB_URL", "http://127.0.0.1/org")
        .envs([("RUNNER_HOME", dir.path()), ("RUNNER_STATE_DIR", &dir.path().join("state"))]));
    assert!(seen.contains(" 0 kB\n"), "{seen}");
}

#[test]
#[ignore = "needs a release build, and user namespaces"]
fn the_release_binary_resolves_names_in_an_image_of_another_libc() {
    let image = ForeignImage::new();
    fs::copy(&*RELEASE, image.path(NAME)).unwrap();
    rig::standin::install(&rig::binaries::rig(), &image.path("runner")).unwrap();
    let docker = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    docker.set_nonblocking(true).unwrap();
    // It waits for this daemon, which never answers, so it gets no further than the lookup and the connection.
    let mut supervisor = image
        .command(NAME)
        .env("DOCKER_HOST", format!("tcp://daemon.test:{}", docker.local_addr().unwrap().port()))
        .envs([("DOCKER_ENABLED", "true"), ("RUNNER_ALLOW_RUNASROOT", "1"), ("RUNNER_TOKEN", "unused")])
        .env("GITHUB_URL", "http://127.0.0.1/org")
        .spawn()
        .unwrap();
    let (start, mut connected) = (Instant::now(), false);
    while !connected && start.elapsed() < PATIENCE && supervisor.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(20));
        connected = docker.accept().is_ok();
    }
    supervisor.kill().unwrap();
    supervisor.wait().unwrap();
    assert!(connected, "it never reached the host that /etc/hosts names");
    assert!(!image.module_was_opened());
}

#[test]
#[ignore = "needs user namespaces"]
fn control_another_static_binary_opens_the_images_nss_module() {
    let image = ForeignImage::new();
    let source = r#"fn main() { std::net::ToSocketAddrs::to_socket_addrs("daemon.test:1").unwrap(); }"#;
    fs::write(image.path("lookup.rs"), source).unwrap();
    run(Command::new("rustc").args(["-Ctarget-feature=+crt-static", "lookup.rs"]).current_dir(image.path("")));
    run(&mut image.command("lookup"));
    assert!(image.module_was_opened());
}

#[test]
#[ignore = "needs a build of its own"]
fn cargo_install_from_the_package_gives_a_static_binary_that_drains_a_job() {
    let outside = tempdir().unwrap();
    run(cargo(CHECKOUT)
        .args(["package", "--locked", "--no-verify", "--allow-dirty", "-p", NAME, "--target-dir"])
        .arg(outside.path()));
    let package = format!("{NAME}-{}", env!("CARGO_PKG_VERSION"));
    // A package's files all have one old time, by which cargo would take an earlier build for up to date.
    run(Command::new("tar").args(["-xmf", &format!("package/{package}.crate")]).current_dir(&outside));
    let binary = install("from-package", outside.path(), &format!("cargo install --locked --path {package}"));
    assert_static(&binary);
    assert_drains_a_job(&[], &binary);
}

#[test]
#[ignore = "needs a build of its own"]
fn cargo_install_from_a_git_url_gives_a_binary_that_drains_a_job_and_that_install_refuses() {
    assert_drains_a_job(&[], &DYNAMIC);
    let dir = tempdir().unwrap();
    let refusal = Command::new(&*DYNAMIC).arg("install").arg(dir.path()).output().unwrap();
    let said = String::from_utf8(refusal.stderr).unwrap();
    let named = format!("{} is dynamically linked", DYNAMIC.canonicalize().unwrap().display());
    assert!(said.contains(&named) && said.contains(&documented_command()), "{said}");
    assert_eq!((refusal.status.code(), fs::read_dir(&dir).unwrap().count()), (Some(1), 0));
}

#[test]
#[ignore = "needs a build of its own"]
fn the_documented_command_gives_a_static_binary_that_installs_itself_and_drains_a_job() {
    let binary = install_from_git("documented", &documented_command());
    assert_static(&binary);
    let dir = tempdir().unwrap();
    run(Command::new(binary).arg("install").arg(dir.path()));
    assert_drains_a_job(&[], &dir.path().join(NAME));
}

#[test]
#[ignore = "needs a build of its own, and dockerd"]
fn the_image_build_refuses_a_dynamic_binary_and_needs_no_emulator() {
    if rig::skip_without_root() || rig::skip_without_programs(&["dockerd"]) {
        return;
    }
    if !cfg!(target_arch = "x86_64") {
        return rig::say_skipped("it needs an amd64 machine");
    }
    let (native, foreign) = ("x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu");
    let is_static = fs::read(rig::binaries::supervisor()).unwrap();
    let dynamic = fs::read(&*DYNAMIC).unwrap();
    // Without a cross build, its machine type is all that the kernel sees of a binary before it refuses it.
    let aarch64 = env::var_os("AARCH64_BINARY")
        .map_or([&is_static[..18], &[183], &is_static[19..]].concat(), |path| fs::read(path).unwrap());
    let daemon = Dockerd::start();
    for buildkit in [false, true] {
        daemon.build(buildkit, native, &is_static, &[]).unwrap();
        assert!(run(daemon.docker().args(["run", "--rm", "--network=none", "image", "--version"])).starts_with(NAME));

        let said = daemon.build(buildkit, native, &dynamic, &[]).unwrap_err();
        let last = said.trim_end().lines().last().unwrap();
        assert!(last.contains("runner-supervisor must be static") && last.contains("+crt-static"), "{said}");

        daemon.build(buildkit, foreign, &aarch64, &[]).unwrap();
    }
    // The classic builder gives an image from scratch its own architecture, whatever the option says.
    daemon.build(true, foreign, &aarch64, &["--platform", "linux/arm64"]).unwrap();
    assert_eq!(run(daemon.docker().args(["inspect", "--format={{.Architecture}}", "image"])), "arm64\n");
}

#[test]
#[ignore = "needs qemu-user, and a cross build in AARCH64_BINARY"]
fn the_aarch64_binary_is_static_and_small_and_drains_a_job() {
    let Some(binary) = env::var_os("AARCH64_BINARY") else {
        return rig::say_skipped("AARCH64_BINARY is not set");
    };
    assert_static_and_small(binary.as_ref());
    assert_drains_a_job(&["qemu-aarch64"], binary.as_ref());
}

fn assert_static(binary: &Path) {
    let headers = run(Command::new("readelf").args(["--program-headers", "--dynamic"]).arg(binary));
    assert!(headers.contains("LOAD") && !headers.contains("INTERP") && !headers.contains("NEEDED"), "{headers}");
}

fn assert_static_and_small(binary: &Path) {
    assert_static(binary);
    let size = fs::metadata(binary).unwrap().len();
    println!("{}: {size} bytes", binary.display());
    assert!(size <= SIZE_LIMIT, "{size} bytes");
}

fn assert_drains_a_job(emulator: &[&str], binary: &Path) {
    let github = GitHub::start();
    let pod = Pod::new(&github).with_grace(Duration::from_secs(3600));
    let home = RunnerHome::new(&pod);
    let copy = pod.path("under-test");
    fs::copy(binary, &copy).unwrap();
    let runner = pod.start(
        Spec::new("runner", emulator.iter().map(OsStr::new).chain([copy.as_os_str()]))
            .env("RUNNER_HOME", home.path())
            .env("RUNNER_STATE_DIR", pod.path("state"))
            .env("RUNNER_TERMINATION_GRACE_PERIOD", "3600")
            .env("RUNNER_ALLOW_RUNASROOT", "1")
            .env("GITHUB_URL", GitHub::REPO_URL)
            .env("RUNNER_TOKEN", github.registration_token()),
    );
    let step = github.latch("step");
    github.queue(Job::new("build").run(step.command()));
    step.wait_until_held();
    pod.evict();
    runner.wait_for_log("draining");
    step.open();
    assert_eq!(runner.wait().code, 0);
    let verdict = github.verdict();
    assert_eq!((verdict.outcome("build"), verdict.left_registered()), (Outcome::Succeeded, vec![]));
}

/// A root with no libc, whose `nsswitch.conf` names a module that a static glibc must not load.
struct ForeignImage {
    root: TempDir,
    opens: Inotify,
}

impl ForeignImage {
    fn new() -> Self {
        let image = Self { root: tempdir().unwrap(), opens: Inotify::init(InitFlags::IN_NONBLOCK).unwrap() };
        for dir in ["etc", "lib", "proc"] {
            fs::create_dir(image.path(dir)).unwrap();
        }
        let databases = ["hosts", "passwd", "group"].map(|database| format!("{database}: foreign files\n"));
        fs::write(image.path("etc/nsswitch.conf"), databases.concat()).unwrap();
        fs::write(image.path("etc/hosts"), "127.0.0.1 daemon.test\n").unwrap();
        let module = image.path("lib/libnss_foreign.so.2");
        fs::write(&module, "").unwrap();
        image.opens.add_watch(&module, AddWatchFlags::IN_OPEN).unwrap();
        image
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--pid", "--kill-child", "--mount-proc", "--root"]).arg(self.root.path());
        command.arg(format!("/{program}")).env_clear();
        command
    }

    fn module_was_opened(&self) -> bool {
        self.opens.read_events().is_ok()
    }
}

/// A daemon with mounts, processes and a network of its own. It ends when dropped.
struct Dockerd {
    dir: TempDir,
    namespaces: Child,
}

impl Dockerd {
    fn start() -> Self {
        let dir = tempdir().unwrap();
        // An empty /run hides the machine's own containerd.
        let script = r#"mount -t tmpfs tmpfs /run && echo '{}' >daemon.json && exec dockerd --config-file daemon.json \
            --host "unix://$PWD/socket" --data-root "$PWD/data" --storage-driver vfs --bridge none --iptables=false &>log"#;
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--pid", "--kill-child", "--mount-proc", "bash", "-c", script]);
        let namespaces = unshare.env("PATH", DOCKERS_PATH).current_dir(&dir).spawn().unwrap();
        let (mut daemon, start) = (Self { dir, namespaces }, Instant::now());
        while !daemon.docker().arg("version").output().unwrap().status.success() {
            let starting = start.elapsed() < PATIENCE && daemon.namespaces.try_wait().unwrap().is_none();
            assert!(starting, "{:?}", fs::read_to_string(daemon.dir.path().join("log")));
            thread::sleep(Duration::from_millis(100));
        }
        daemon
    }

    fn docker(&self) -> Command {
        let mut docker = Command::new("docker");
        docker.env_clear().env("PATH", DOCKERS_PATH).env("HOME", self.dir.path());
        docker.arg(format!("--host=unix://{}/socket", self.dir.path().display()));
        docker
    }

    /// Builds `docker/supervisor.Dockerfile` as `image`. An error is what the builder said.
    fn build(&self, buildkit: bool, target: &str, binary: &[u8], options: &[&str]) -> Result<(), String> {
        let context = tempdir().unwrap();
        let path = context.path().join(format!("target/{target}/release/{NAME}"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, binary).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        fs::copy(format!("{CHECKOUT}/.dockerignore"), context.path().join(".dockerignore")).unwrap();
        fs::copy(format!("{CHECKOUT}/docker/supervisor.Dockerfile"), context.path().join("Dockerfile")).unwrap();
        let mut docker = self.docker();
        docker.args(["build", "--network=none", "--tag=image", &format!("--build-arg=TARGET={target}")]).args(options);
        let output =
            docker.arg(context.path()).env("DOCKER_BUILDKIT", u8::from(buildkit).to_string()).output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
    }
}

impl Drop for Dockerd {
    fn drop(&mut self) {
        let _ = self.namespaces.kill().and_then(|()| self.namespaces.wait());
    }
}

/// The first command of `docs/install.md`.
fn documented_command() -> String {
    let page = fs::read_to_string(format!("{CHECKOUT}/docs/install.md")).unwrap();
    page.lines().skip_while(|line| *line != "```sh").nth(1).unwrap().to_owned()
}

/// From a new repository, since the checkout may be shallow or have changes.
fn install_from_git(name: &str, command: &str) -> PathBuf {
    let outside = tempdir().unwrap();
    let script = r#"mkdir repo && git -C "$1" ls-files -z | tar -c -C "$1" --null -T - | tar -x -C repo && cd repo &&
        git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test"#;
    run(Command::new("bash").args(["-o", "pipefail", "-c", script, "bash", CHECKOUT]).current_dir(&outside));
    install(name, outside.path(), &command.replace("URL", &format!("file://{}/repo", outside.path().display())))
}

/// Runs a `cargo install` as a user types it. The profile changes neither what cargo finds nor how it links.
fn install(name: &str, dir: &Path, command: &str) -> PathBuf {
    // The installs share their dependencies' builds, and so the file that each copies at its end.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut shell = outside_the_test("sh");
    shell.args(["-c", &format!(r#"{command} --quiet --debug --force --root "$1" --target-dir "$2""#), "sh"]);
    shell.args([scratch.join(name), scratch.join("installs")]).current_dir(dir).env_remove("RUSTFLAGS");
    run(shell.envs([("CARGO_PROFILE_DEV_DEBUG", "false"), ("CARGO_INCREMENTAL", "0")]));
    scratch.join(name).join("bin").join(NAME)
}

fn cargo(dir: impl AsRef<Path>) -> Command {
    let mut cargo = outside_the_test(env!("CARGO"));
    cargo.arg("--quiet").current_dir(dir);
    cargo
}

fn outside_the_test(program: &str) -> Command {
    let mut command = Command::new(program);
    // Cargo sets these for a test. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

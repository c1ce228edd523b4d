//! What users get: the release binary, and what `cargo install` makes. `.ci/run artifact` runs these.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use rig::{GitHub, Job, Outcome, Pod, RunnerHome, Spec};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const NAME: &str = env!("CARGO_PKG_NAME");
const SIZE_LIMIT: u64 = 6_000_000;
const PATIENCE: Duration = Duration::from_secs(120);

static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| {
    let messages = run(cargo(CHECKOUT).args(["build", "--locked", "--release", "-p", NAME, "--message-format=json"]));
    let mut messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    messages.find_map(|message| message["executable"].as_str().map(PathBuf::from)).unwrap()
});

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
#[ignore = "needs a release build of its own"]
fn cargo_install_from_the_package_gives_a_binary_that_drains_a_job() {
    let outside = tempdir().unwrap();
    run(cargo(CHECKOUT)
        .args(["package", "--locked", "--no-verify", "--allow-dirty", "-p", NAME, "--target-dir"])
        .arg(outside.path()));
    let package = format!("{NAME}-{}", env!("CARGO_PKG_VERSION"));
    run(Command::new("tar").args(["-xf", &format!("package/{package}.crate")]).current_dir(&outside));
    assert_drains_a_job(&[], &cargo_install(outside.path(), &["--path", &package]));
}

#[test]
#[ignore = "needs a release build of its own"]
fn cargo_install_from_a_git_url_gives_a_binary_that_drains_a_job() {
    // A new repository, since the checkout may be shallow or have changes.
    let outside = tempdir().unwrap();
    let script = r#"mkdir repo && git -C "$1" ls-files -z | tar -c -C "$1" --null -T - | tar -x -C repo && cd repo &&
        git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test"#;
    run(Command::new("bash").args(["-o", "pipefail", "-c", script, "bash", CHECKOUT]).current_dir(&outside));
    let url = format!("file://{}/repo", outside.path().display());
    assert_drains_a_job(&[], &cargo_install(outside.path(), &["--git", &url, NAME]));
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

fn assert_static_and_small(binary: &Path) {
    let headers = run(Command::new("readelf").args(["--program-headers", "--dynamic"]).arg(binary));
    assert!(headers.contains("LOAD") && !headers.contains("INTERP") && !headers.contains("NEEDED"), "{headers}");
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

fn cargo_install(dir: &Path, source: &[&str]) -> PathBuf {
    // The two installs may be linked differently, and would write the same file.
    let build = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("install{}", source[0]));
    run(cargo(dir).args(["install", "--locked", "--root", "installed", "--target-dir"]).arg(build).args(source));
    dir.join("installed/bin").join(NAME)
}

fn cargo(dir: impl AsRef<Path>) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("--quiet").current_dir(dir);
    // Cargo sets these for a test. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

//! One function for each command, which reads and validates the settings that the command needs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use super::environment::Environment;
use super::legacy_arc::{image, target};
use super::other_programs::{connections, job_pod};
use super::ours::{credentials, reporting, stop};
use super::reader::{Problem, Reader};
use super::runner_environment::{self, EnvFile};
use super::variables::*;
use super::{registration, spelling, startup, variables};
use crate::clients::github::{Api, Credential, Scope};
use crate::clients::kube::OwnPod;
use crate::clients::notice::NoticeConfig;
use crate::lifecycle::wrapped::WrapPolicy;
use crate::lifecycle::{GracePeriod, Policy};
use crate::runner::container_hooks;
use crate::runner::home::{Home, Identity};
use crate::state_dir::Location;
use crate::supervisor::registration::{Access, RegistrationSource, Remover};
use crate::supervisor::report::{ReportPlan, log};
use crate::supervisor::startup::{Mesh, StartupPlan, WrapStartupPlan};
use crate::supervisor::{GraceReader, JobPods, NotifierPlan, WitnessPlan};

/// The outcome of reading one command's settings.
pub struct Reading<T> {
    /// `None` if `problems` is not empty, except in wrap mode.
    pub settings: Option<T>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// For each variable that is set: its parsed value and its origin, as `check` prints them.
    pub understood: BTreeMap<&'static str, (String, String)>,
}

impl<T> Reading<T> {
    fn of(environment: &Environment, read: impl FnOnce(&mut Reader) -> Option<T>) -> Self {
        Self::despite_problems(environment, |reader| read(reader).filter(|_| reader.problems.is_empty()))
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Reading<U> {
        let Self { settings, problems, warnings, understood } = self;
        Reading { settings: settings.map(convert), problems, warnings, understood }
    }

    fn despite_problems(environment: &Environment, read: impl FnOnce(&mut Reader) -> Option<T>) -> Self {
        let mut reader = Reader::new(environment);
        reporting::log_style(&mut reader);
        let settings = read(&mut reader);
        // Spelling warnings go first, since a misspelt name may be the cause of the other warnings.
        reader.warnings.splice(..0, spelling::warnings(&reader));
        Self { settings, problems: reader.problems, warnings: reader.warnings, understood: reader.understood }
    }
}

/// The settings that managed mode and wrap mode share.
pub struct Supervision {
    pub policy: Policy,
    /// Reads the grace period from the Kubernetes API. Only with `RUNNER_TERMINATION_GRACE_PERIOD=pod`.
    pub grace_reader: Option<GraceReader>,
    pub notices: Option<NoticeConfig>,
    pub reports: ReportPlan,
    pub notifier: NotifierPlan,
    pub witnesses: WitnessPlan,
    pub home: Home,
    pub perf_dir: Option<PathBuf>,
}

pub struct ManagedSettings {
    pub supervision: Supervision,
    pub startup: StartupPlan,
    pub source: RegistrationSource,
    pub access: Access,
    pub runner_environment: Vec<(OsString, OsString)>,
    /// The environment for `Runner.Listener configure`. That command is given a token, so it gets nothing from
    /// `/etc/environment`, which a job may have written.
    pub configure_environment: Vec<(OsString, OsString)>,
    pub run_arguments: Vec<String>,
}

pub struct WrapSettings {
    pub supervision: Supervision,
    pub startup: WrapStartupPlan,
    pub policy: WrapPolicy,
    /// The runner in the JIT config, if there is one that can be read.
    pub jit_runner: Option<Identity>,
    /// Removes the runner's registration after the command has ended. Only with `RUNNER_DEREGISTER`.
    pub remover: Option<Remover>,
}

pub struct RerunSettings {
    pub api: Api,
    pub http: Option<SocketAddr>,
}

/// The settings of managed mode, in which the supervisor registers and starts the runner itself.
pub fn managed(environment: &Environment) -> Reading<ManagedSettings> {
    let home = home(environment);
    let assets = image::assets(&mut Reader::new(environment), &home);
    // `/etc/environment` is applied only in legacy ARC's images. In any other image it is the distribution's default
    // file, and would replace the image's PATH.
    let is_arc_image = assets.as_deref().is_some_and(image::is_arc_image);
    let dot_envs = [home.path()].into_iter().chain(assets.as_deref()).map(EnvFile::dot_env);
    let files = Vec::from_iter(is_arc_image.then(EnvFile::etc_environment).into_iter().chain(dot_envs));
    let arc_file = files.first().filter(|_| is_arc_image);
    Reading::of(environment, |reader| {
        // Managed mode has no wrapped script that could own a similar name, so the spelling check covers every setting,
        // including those that this kind of registration does not read.
        reader.looked_up.extend(variables::all().map(|variable| variable.name));
        reader.warnings.extend(arc_file.iter().flat_map(|file| file.warnings.clone()));
        runner_environment::warn_of_withheld_secrets(reader);
        let supervision = supervision(reader, &files);
        let startup = startup::read(reader, &supervision.home);
        let registration = registration::read(reader, &supervision.home);
        if registration.as_ref().is_none_or(|(_, access)| access.credential.is_some() || access.token.is_some()) {
            reader.warnings.extend(files.iter().filter_map(|file| file.ignored_settings_warning(environment)));
        }
        let (source, access) = registration?;
        let arguments: Option<String> = reader.is_set(GH_ORG).then(|| reader.get(RUNNER_ARGS)).flatten();
        Some(ManagedSettings {
            runner_environment: runner_environment::build(environment, arc_file),
            configure_environment: runner_environment::build(environment, None),
            run_arguments: arguments.unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
            supervision,
            startup,
            source,
            access,
        })
    })
}

/// The settings of wrap mode, round a command that starts with `program`. They are there whatever the problems: the
/// environment is also the jobs', so no value in it may keep the command from starting. Variables for registration are
/// left to the command.
pub fn wrapped(environment: &Environment, program: &Path) -> Reading<WrapSettings> {
    let files = [EnvFile::dot_env(home(environment).path())];
    Reading::despite_problems(environment, |reader| {
        let supervision = supervision(reader, &files);
        let startup = startup::read_for_wrap(reader, &supervision.home, program);
        let remover = reader.all_or_nothing(RUNNER_DEREGISTER, |reader| {
            reader.flag(RUNNER_DEREGISTER).then(|| registration::remover(reader))
        });
        let deregister = remover.is_some();
        reader
            .warnings
            .extend(files.iter().filter(|_| deregister).filter_map(|file| file.ignored_settings_warning(environment)));
        let has_jit_config = reader.raw(ACTIONS_RUNNER_INPUT_JITCONFIG.name).is_some();
        let (policy, jit_runner) = (WrapPolicy { has_jit_config, deregister }, registration::jit_runner(reader));
        Some(WrapSettings { supervision, startup, policy, jit_runner, remover })
    })
}

/// The spelling warnings that a supervisor would give for variables with these names, in wrap mode if `wraps` and
/// otherwise in managed mode. `inject --check` calls it with the names in a manifest.
pub fn misspelt(names: &[&str], wraps: bool) -> Vec<String> {
    let empty = Environment::new(Vec::new());
    let mut reader = Reader::new(&empty);
    if wraps {
        reporting::log_style(&mut reader);
        supervision(&mut reader, &[]);
        startup::mesh(&mut reader);
        reader.flag(RUNNER_DEREGISTER);
    } else {
        reader.looked_up.extend(variables::all().map(|variable| variable.name));
    }
    spelling::warnings_for_names(names.iter().copied(), &reader)
}

pub fn sweep(environment: &Environment) -> Reading<Api> {
    Reading::of(environment, read_sweep)
}

/// `one_run` is whether `--run` is given.
pub fn rerun(environment: &Environment, one_run: bool) -> Reading<RerunSettings> {
    Reading::of(environment, |reader| read_rerun(reader, one_run))
}

/// `watches_pods` is whether `--pods` is given. The settings are None on a machine with no source of notices.
pub fn relay(environment: &Environment, watches_pods: bool) -> Reading<Option<NoticeConfig>> {
    Reading::of(environment, |reader| Some(stop::notices_for_relay(reader, watches_pods)))
}

/// The log is set up before the other settings are validated, so a bad value gives the default here. It is reported
/// later, with the command's other problems.
pub fn log_style(environment: &Environment) -> log::Style {
    reporting::log_style(&mut Reader::new(environment))
}

/// The path of the termination log, read on its own so that invalid settings can be reported there.
pub fn termination_log(environment: &Environment) -> PathBuf {
    reporting::termination_log(&mut Reader::new(environment))
}

/// Where to look for the state directory. Read on its own, since sidecars must be told to exit even when other settings
/// are invalid.
pub fn state_location(environment: &Environment) -> Location {
    let mut reader = Reader::new(environment);
    reader
        .get(RUNNER_STATE_DIR)
        .map_or_else(|| Location::Usual { home: image::home(&mut reader).path().to_owned() }, Location::Given)
}

/// The runner's root directory. Read on its own, since a second supervisor must detect that the directory is in use
/// before it changes anything.
pub fn home(environment: &Environment) -> Home {
    image::home(&mut Reader::new(environment))
}

/// The Kubernetes API's address, read on its own for a sidecar.
pub fn own_pod(environment: &Environment) -> OwnPod {
    connections::own_pod(&Reader::new(environment))
}

/// Where the container hooks put a job's pods.
pub fn job_pods(environment: &Environment) -> JobPods {
    let reader = Reader::new(environment);
    let text = |name| reader.raw(name).map(str::to_owned);
    JobPods {
        own_pod: own_pod(environment),
        runner_pod: text(container_hooks::POD_NAME),
        namespace: text(container_hooks::NAMESPACE),
    }
}

/// The service mesh's URLs. Read on their own, since the mesh proxy must be told to quit even when other settings are
/// invalid.
pub fn mesh(environment: &Environment) -> Mesh {
    startup::mesh(&mut Reader::new(environment))
}

fn supervision(reader: &mut Reader, files: &[EnvFile]) -> Supervision {
    reader.get::<PathBuf>(RUNNER_STATE_DIR);
    let of_the_runner = runner_environment::with_files_applied(reader.environment, files);
    reader.warnings.extend(job_pod::warning(&Reader::new(&of_the_runner)));
    let policy = stop::policy(reader);
    let from_pod = policy.limits.grace_period == GracePeriod::FromPod;
    Supervision {
        policy,
        notices: stop::notices_for_pod(reader),
        reports: reporting::reports(reader),
        notifier: reporting::notifier(reader),
        witnesses: witnesses(&of_the_runner),
        grace_reader: from_pod.then(|| GraceReader::new(connections::own_pod(reader))),
        home: image::home(reader),
        perf_dir: reader.get(RUNNER_PERFLOG).and_then(|dir: PathBuf| std::path::absolute(dir).ok()),
    }
}

fn witnesses(environment: &Environment) -> WitnessPlan {
    let (reader, pods) = (Reader::new(environment), job_pods(environment));
    let hooks = reader.raw(container_hooks::HOOKS).filter(|_| pods.runner_pod.is_some());
    WitnessPlan { docker: startup::jobs_daemon(&reader), job_pods: hooks.map(|hooks| (pods, hooks.into())) }
}

fn read_sweep(reader: &mut Reader) -> Option<Api> {
    let credential = credentials::credential(reader);
    api(reader, credential, "sweep needs GITHUB_PAT, or GITHUB_APP_ID with GITHUB_APP_PRIVATE_KEY")
}

fn read_rerun(reader: &mut Reader, one_run: bool) -> Option<RerunSettings> {
    let credential = credentials::credential(reader).or_else(|| credentials::workflow_token(reader));
    let api = api(
        reader,
        credential,
        "rerun needs GITHUB_PAT, GITHUB_APP_ID with GITHUB_APP_PRIVATE_KEY, or a workflow's GITHUB_TOKEN",
    )?;
    match &api.target.scope {
        Scope::Enterprise(_) => reader.problem(
            "GitHub lists no runs or repositories for an enterprise; run one rerun for each organisation, with RUNNER_ORG",
        ),
        Scope::Organisation(org) if one_run => reader.problem(format!(
            "--run needs a repository, and the scope is all of {org}; put it in GITHUB_URL, or set RUNNER_REPO and unset RUNNER_ORG"
        )),
        Scope::Organisation(_) | Scope::Repository { .. } => {}
    }
    Some(RerunSettings { api, http: reader.get(RUNNER_HTTP_ADDR).flatten() })
}

fn api(reader: &mut Reader, credential: Option<Credential>, if_missing: &str) -> Option<Api> {
    let target = target::required(reader);
    if credential.is_none() && reader.problems.is_empty() {
        reader.problem(if_missing);
    }
    let route = connections::route(reader);
    Some(Api::new(target?, route, credential?))
}

//! Clears `memory.oom.group` for the node's runners, so that the kernel kills one process and not a whole container.
//!
//! Which container is a runner's comes from the Kubernetes API alone. A pod's request changes nothing here.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::cgroups;
use super::pod::Pod;
use crate::clients::kube::Change;
use crate::os::cgroup::OOM_GROUP;
use crate::os::wait;

/// A runtime sets the file again whenever it updates a container's resources, so each runner's is read this often.
const RECHECK: Duration = Duration::from_secs(1);
/// A failure counts once it has lasted this long. A container that has exited loses its cgroup before its pod's status
/// says so.
const LASTING: Duration = Duration::from_secs(3);

pub struct OomGroups {
    /// The root of the node's cgroups.
    root: PathBuf,
    /// The pods that have a runner, by UID.
    runners: RefCell<HashMap<String, Runner>>,
    container_started: Notify,
}

#[derive(Default)]
struct Runner {
    /// The pod's namespace and name.
    name: String,
    /// The runner's container, while it runs.
    container: Option<Container>,
    /// Whether a list has begun that has not shown this pod yet.
    is_unlisted: bool,
}

#[derive(Default)]
struct Container {
    id: String,
    cgroup: Option<PathBuf>,
    failing_since: Option<Instant>,
    has_failed: bool,
}

impl OomGroups {
    /// Returns None on a node with cgroup v1.
    pub fn start(root: PathBuf) -> Option<Rc<Self>> {
        if cgroups::is_v1(&root) {
            info!("this node has cgroup v1, where the kernel kills single processes anyway; no {OOM_GROUP} is cleared");
            return None;
        }
        let groups = Rc::new(Self { root, runners: RefCell::default(), container_started: Notify::new() });
        spawn_local(groups.clone().run());
        Some(groups)
    }

    pub(super) fn handle(&self, change: &Change<Pod>) {
        let mut runners = self.runners.borrow_mut();
        match change {
            Change::Listing => runners.values_mut().for_each(|runner| runner.is_unlisted = true),
            Change::ListComplete => runners.retain(|_, runner| !runner.is_unlisted),
            Change::Deleted(pod) => _ = runners.remove(pod.uid()),
            Change::Listed(pod) | Change::Applied(pod) => {
                let Some(name) = pod.runners_container() else { return };
                let (runner, id) = (runners.entry(pod.uid().into()).or_default(), pod.running_id(&name));
                (runner.name, runner.is_unlisted) = (pod.full_name(), false);
                if runner.container.as_ref().map(|container| container.id.as_str()) != id {
                    runner.container = id.map(|id| Container { id: id.into(), ..Container::default() });
                    self.container_started.notify_one();
                }
            }
            Change::Unreadable(_) | Change::Connected | Change::Failing(_) => {}
        }
    }

    /// Whether this pod has a runner, and nothing so far has kept its file from being cleared.
    pub(super) fn will_clear(&self, uid: &str) -> bool {
        self.runners.borrow().get(uid).is_some_and(|runner| !runner.has_failed())
    }

    pub(super) fn is_failing(&self) -> bool {
        self.runners.borrow().values().any(Runner::has_failed)
    }

    async fn run(self: Rc<Self>) {
        loop {
            let mut any_runs = false;
            for (uid, Runner { name, container, .. }) in self.runners.borrow_mut().iter_mut() {
                if let Some(container) = container {
                    let result = container.clear(&self.root, uid);
                    container.report(name, result);
                    any_runs = true;
                }
            }
            tokio::select! {
                () = self.container_started.notified() => {}
                () = wait::or_never(any_runs.then(|| sleep(RECHECK))) => {}
            }
        }
    }
}

impl Runner {
    fn has_failed(&self) -> bool {
        self.container.as_ref().is_some_and(|container| container.has_failed)
    }
}

impl Container {
    /// Returns whether the file had to be cleared.
    fn clear(&mut self, root: &Path, uid: &str) -> Result<bool, String> {
        self.cgroup = self.cgroup.take().or_else(|| cgroups::of_container(root, uid, &self.id));
        let cgroup = self.cgroup.as_ref().ok_or_else(|| {
            format!("its container has no cgroup below {}, which must be the node's /sys/fs/cgroup", root.display())
        })?;
        let file = cgroup.join(OOM_GROUP);
        let clear = || -> io::Result<bool> {
            let is_set = fs::read_to_string(&file)?.trim() != "0";
            if is_set {
                File::options().write(true).open(&file)?.write_all(b"0")?;
            }
            Ok(is_set)
        };
        match clear() {
            Err(_) if !cgroup.exists() => Ok(false),
            result => result.map_err(|error| {
                format!("{}: {error}; the relay needs uid 0, and that directory mounted for writing", file.display())
            }),
        }
    }

    fn report(&mut self, pod: &str, result: Result<bool, String>) {
        match result {
            Ok(was_set) => {
                (self.failing_since, self.has_failed) = (None, false);
                if was_set {
                    info!("cleared {OOM_GROUP} for the runner of {pod}");
                }
            }
            Err(cause) => {
                let lasts = self.failing_since.get_or_insert_with(Instant::now).elapsed() >= LASTING;
                if lasts && !std::mem::replace(&mut self.has_failed, true) {
                    warn!(
                        "cannot clear {OOM_GROUP} for {pod}, so a step that runs out of memory ends its runner too: {cause}"
                    );
                }
            }
        }
    }
}

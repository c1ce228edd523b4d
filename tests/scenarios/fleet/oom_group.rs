//! `relay --single-process-oom-kill`. Which files it writes is tested on a tree of plain files, and what comes of that on
//! a real cgroup v2 kernel, which `tests/vm/run` boots.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rig::hazards::ONE_BIG_PROCESS;
use rig::kube::{KubeApi, realistic_pod};
use rig::pod::cgroup::Cgroup;
use rig::{Job, Outcome, Signal, Spec, skip_without_cgroup_v2, skip_without_programs};
use serde_json::{Value, json};

use super::relay::{NODE, Relay};
use crate::fixtures::{contents, put};
use crate::job::memory::{STEP_ADJ, assert_out_of_memory, burstable};
use crate::scene::*;
use crate::stop::notices::NOTICE;

const FILE: &str = "memory.oom.group";
const WAITING: &str = "waiting for the relay to clear";
/// The containers of a [`realistic_pod`] are runner, dind and proxy. These are their ids.
const IDS: [u32; 3] = [1, 0xd, 0xe];

fn id(number: u32) -> String {
    format!("{number:064x}")
}

struct Node {
    scene: Scene,
    api: KubeApi,
}

impl Node {
    fn new() -> Option<Self> {
        (!skip_without_namespaces()).then(|| Self { scene: Scene::new(), api: KubeApi::cluster() })
    }

    /// Adds a pod with these labels, whose status shows no container yet.
    fn add(&self, name: &str, labels: Value) -> String {
        let mut pod = realistic_pod("ci", name, NODE);
        pod["metadata"]["labels"] = labels;
        pod["status"]["containerStatuses"] = json!([]);
        for container in pod["spec"]["containers"].as_array_mut().unwrap() {
            container["image"] = json!("registry.example/own");
        }
        self.api.apply(pod)
    }

    fn add_runner(&self, name: &str) -> String {
        self.add(name, json!({"actions-ephemeral-runner": "True"}))
    }

    fn show_started(&self, uid: &str, ids: [u32; 3]) {
        let statuses = ["runner", "dind", "proxy"].into_iter().zip(ids).map(|(name, number)| {
            json!({"name": name, "containerID": format!("containerd://{}", id(number)), "state": {"running": {}}})
        });
        self.api.update(uid, |pod| pod["status"]["containerStatuses"] = Value::from_iter(statuses));
    }

    /// Makes up a cgroup whose file is set, and returns the file.
    fn cgroup(&self, path: &str) -> PathBuf {
        let file = put(&self.scene, &format!("cgroups/{path}/{FILE}"), "1\n");
        fs::set_permissions(&file, fs::Permissions::from_mode(0o666)).unwrap();
        file
    }

    fn relay_with(&self, before: &[&str], cgroups: &Path, change: fn(Spec) -> Spec) -> Relay {
        let relay = [SUPERVISOR, "relay", "--listen", "127.0.0.1:0", "--pods", NODE, "--single-process-oom-kill"];
        let spec = change(Spec::new("relay", [before, &relay, &[cgroups.to_str().unwrap()]].concat()));
        Relay::with_pods(&self.scene, &self.api, "", |_| spec)
    }

    fn relay(&self) -> Relay {
        self.relay_with(&[], &self.scene.pod.path("cgroups"), |spec| spec)
    }

    /// Returns a runner that sees the made-up cgroup with this file as its own, and asks the relay at `url`.
    fn runner(&self, mode: Mode, uid: &str, file: &Path, url: &str) -> Spec {
        fs::write(file.with_file_name("memory.events"), "oom_kill 0\n").unwrap();
        asking(mode(&self.scene), uid, url).mount(file.parent().unwrap(), "/sys/fs/cgroup").oom_score_adj(1000)
    }

    /// Runs a job, and returns the runner's log and the rank that the job's steps were to have.
    fn run_job(&self, runner: Spec) -> (String, String) {
        self.scene.github.queue(Job::new(JOB).run(format!("echo -n \"${STEP_ADJ}\" >$HOME/rank")));
        let runner = self.scene.pod.start(runner);
        self.scene.ends_with(&runner, Outcome::Succeeded);
        (runner.log(), contents(&self.scene, "home/rank"))
    }
}

fn asking(runner: Spec, uid: &str, url: &str) -> Spec {
    runner.env(NOTICE, url).env("RUNNER_POD_UID", uid)
}

fn is_set(file: &Path) -> bool {
    fs::read_to_string(file).unwrap().starts_with('1')
}

#[track_caller]
fn await_cleared(relay: &Relay, file: &Path) {
    relay.container.wait_for_processes(&format!("a 0 in {}", file.display()), |_| !is_set(file));
}

#[test]
fn it_clears_the_runners_file_and_no_other_under_each_driver_runtime_and_class() {
    let Some(node) = Node::new() else { return };
    let (mut runners, mut others) = (Vec::new(), Vec::new());
    for (number, (pod, container)) in [
        ("kubepods/podUID", "ID"),
        ("kubepods/burstable/podUID", "ID"),
        ("own/root/kubepods/besteffort/podUID", "crio-ID"),
        ("kubepods.slice/kubepods-podU_D.slice", "cri-containerd-ID.scope"),
        ("kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_D.slice", "crio-ID.scope"),
        ("kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_D.slice", "crio-ID.scope/container"),
        ("kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-podU_D.slice", "docker-ID.scope"),
    ]
    .into_iter()
    .enumerate()
    {
        let uid = node.add_runner(&format!("runner-{number}"));
        let pod = pod.replace("UID", &uid).replace("U_D", &uid.replace('-', "_"));
        let [runner, dind, proxy] = IDS.map(|number| format!("{pod}/{}", container.replace("ID", &id(number))));
        let conmon = format!("{pod}/crio-conmon-{}.scope", id(IDS[0]));
        others.extend([&pod, &dind, &proxy, &conmon].map(|path| node.cgroup(path)));
        runners.push(node.cgroup(&runner));
        node.show_started(&uid, IDS);
    }
    for (name, labels) in [("web", json!({})), ("job", json!({"runner-pod": "r1", "actions-ephemeral-runner": ""}))] {
        let uid = node.add(name, labels);
        others.push(node.cgroup(&format!("kubepods/pod{uid}/{}", id(IDS[0]))));
        node.show_started(&uid, IDS);
    }
    let relay = node.relay();
    runners.iter().for_each(|file| await_cleared(&relay, file));
    assert_eq!(others.iter().find(|file| !is_set(file)), None);
}

#[test]
fn it_clears_the_file_again_after_an_update_and_after_either_restarts() {
    let Some(node) = Node::new() else { return };
    let (relay, uid) = (node.relay(), node.add_runner("runner"));
    let [first, second] = [1, 2].map(|number| node.cgroup(&format!("kubepods/pod{uid}/{}", id(number))));
    node.show_started(&uid, IDS);
    await_cleared(&relay, &first);
    fs::write(&first, "1\n").unwrap();
    await_cleared(&relay, &first);

    assert!(is_set(&second));
    node.show_started(&uid, [2, IDS[1], IDS[2]]);
    await_cleared(&relay, &second);
    relay.container.signal(Signal::SIGKILL);
    relay.container.wait();
    fs::write(&second, "1\n").unwrap();
    await_cleared(&node.relay(), &second);
}

#[test]
fn a_pod_cannot_lead_it_to_another_cgroup() {
    let Some(node) = Node::new() else { return };
    let (uid, other) = (node.add_runner("runner"), node.add("web", json!({})));
    let victim = format!("kubepods/pod{other}/{}", id(1));
    let files = [victim.clone(), format!("{victim}/kubepods/pod{uid}/{}", id(1))].map(|path| node.cgroup(&path));
    let relay = node.relay();
    node.show_started(&uid, IDS);
    relay.wait_for_metric(r#"blind{source="oom_group"} 1"#);

    node.cgroup(&format!("kubepods/pod{uid}"));
    let path = json!(format!("containerd://../pod{other}/{}", id(1)));
    node.api.update(&uid, |pod| pod["status"]["containerStatuses"][0]["containerID"] = path);
    relay.container.wait_for_log_times("its container has no cgroup", 2);
    assert!(files.iter().all(|file| is_set(file)));
}

#[test]
fn the_runner_starts_only_once_its_file_is_cleared() {
    for mode in BOTH_MODES {
        let Some(node) = Node::new() else { return };
        let (scene, uid, relay) = (&node.scene, node.add_runner("runner"), node.relay());
        let file = node.cgroup(&format!("kubepods/pod{uid}/{}", id(1)));
        scene.github.queue(Job::new(JOB).run(format!("grep 0 /sys/fs/cgroup/{FILE}; test ${STEP_ADJ} = 1000")));
        let runner = scene.pod.start(node.runner(mode, &uid, &file, &relay.url()));
        runner.wait_for_log(WAITING);
        assert!(!runner.exits_by(std::time::Instant::now() + secs(1)) && runner.processes().len() == 1);
        node.show_started(&uid, IDS);
        scene.ends_with(&runner, Outcome::Succeeded);
    }
}

#[test]
fn a_stop_ends_the_wait() {
    for mode in BOTH_MODES {
        let Some(node) = Node::new() else { return };
        let (uid, relay) = (node.add_runner("runner"), node.relay());
        let runner = node.scene.pod.start(node.runner(mode, &uid, &node.cgroup("own"), &relay.url()));
        runner.wait_for_log(WAITING);
        runner.signal(Signal::SIGTERM);
        runner.wait();
        assert!(!runner.log().contains("has not cleared"), "{}", runner.log());
        assert_eq!(node.scene.home.diag("Runner"), "");
    }
}

#[test]
fn a_failure_shows_in_the_relay_and_the_job_runs() {
    let Some(node) = Node::new() else { return };
    let uid = node.add_runner("runner");
    let file = node.cgroup(&format!("kubepods/pod{uid}/{}", id(1)));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o444)).unwrap();
    let relay = node.relay();
    node.show_started(&uid, IDS);
    let (log, _) = node.run_job(node.runner(Scene::wrapped_run_sh, &uid, &file, &relay.url()));
    assert!(!log.contains("has not cleared"), "{log}");
    relay.wait_for_metric(r#"blind{source="oom_group"} 1"#);
    relay.container.wait_for_log("the relay needs uid 0");
    assert_eq!(relay.container.log().matches("cannot clear memory.oom.group for ci/runner").count(), 1);
    relay.wait_until_ready();

    node.api.remove(&uid);
    relay.wait_for_metric(r#"blind{source="oom_group"} 0"#);
}

#[test]
fn no_runner_waits_for_a_relay_without_the_option_or_for_one_that_does_not_answer() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // Steps are ranked unless it is known that they would die with the runner.
    for (answers, expected) in [(true, ""), (false, "1000")] {
        let Some(node) = Node::new() else { return };
        let uid = node.add_runner("runner");
        let relay = Relay::with_pods(&node.scene, &node.api, "127.0.0.1:0", |spec| spec);
        let url = if answers { relay.url() } else { format!("http://{}", silent.local_addr().unwrap()) };
        let (log, rank) = node.run_job(node.runner(Scene::wrapped_run_sh, &uid, &node.cgroup("own"), &url));
        assert_eq!((log.contains(WAITING), rank.as_str()), (false, expected));
    }
}

#[test]
fn under_cgroup_v1_it_says_once_that_it_has_nothing_to_do() {
    let Some(node) = Node::new() else { return };
    put(&node.scene, "cgroups/memory/memory.limit_in_bytes", "0");
    let uid = node.add_runner("runner");
    node.show_started(&uid, IDS);
    let relay = node.relay();
    let (log, _) = node.run_job(node.runner(Scene::wrapped_run_sh, &uid, &node.cgroup("own"), &relay.url()));
    assert!(!log.contains(WAITING), "{log}");
    assert_eq!(relay.container.log().matches(FILE).count(), 1);
    relay.container.wait_for_log("this node has cgroup v1");
}

/// The relay has what the chart gives it: uid 0, and no capability.
#[test]
fn on_a_real_kernel_a_step_dies_alone_where_the_kubelet_would_have_all_killed() {
    if skip_without_cgroup_v2() || skip_without_programs(&["setpriv"]) {
        return;
    }
    let kubepods = Cgroup::new().unwrap();
    for mode in BOTH_MODES {
        let Some(node) = Node::new() else { return };
        let (scene, uid) = (&node.scene, node.add_runner("runner"));
        scene.pod.use_cgroup(kubepods.child(&format!("pod{uid}")).unwrap());
        let no_capabilities = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"];
        let relay = node.relay_with(&no_capabilities, Path::new("/sys/fs/cgroup"), Spec::as_root);
        put(scene, "termination-log", "");
        scene.github.queue(Job::new(JOB).run(ONE_BIG_PROCESS));
        let runner = scene.pod.start(burstable(asking(mode(scene), &uid, &relay.url())).oom_group());
        scene.pod.start(burstable(scene.dockerd(&[])).oom_group());
        runner.wait_for_log(WAITING);
        node.show_started(&uid, [1, 2, IDS[2]]);
        runner.wait();
        assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Failed);
        assert_out_of_memory(scene);
        assert_eq!(scene.pod.cgroup_of("docker").read(FILE), "1");
    }
}

//! `watch`, against a mock API server. What it makes of each kind of ending is tested beside its code.

use std::collections::BTreeMap;

use rig::kube::arc::{ArcRunner, NO_JOB, closing_record};
use rig::kube::{Access, KubeApi, realistic_pod};
use rig::{Container, Signal, Spec};
use serde_json::{Value, json};

use crate::fixtures::printed;
use crate::report::probes::request;
use crate::scene::*;

const SIZE_LIMIT: &str = "Usage of EmptyDir volume \"scratch\" exceeds the limit \"1Mi\". ";

pub struct Cluster {
    scene: Scene,
    api: KubeApi,
}

pub struct Watch {
    container: Container,
    pub address: String,
}

impl Cluster {
    /// Returns None, and records a skip, if no service account can be mounted.
    pub fn new() -> Option<Self> {
        (!skip_without_namespaces()).then(|| Self { scene: Scene::new(), api: KubeApi::cluster() })
    }

    fn spec(&self, options: &[&str]) -> Spec {
        let command = [&[SUPERVISOR, "watch", "--listen", "127.0.0.1:0"], options].concat();
        self.api.reachable_from(&self.scene.pod, Spec::new("watch", command))
    }

    fn start(&self, spec: Spec) -> Watch {
        let container = self.scene.pod.start(spec);
        Watch { address: container.word_after("metrics on "), container }
    }

    pub fn watch(&self) -> Watch {
        self.start(self.spec(&[])).ready()
    }

    fn busy(&self, name: &str) -> ArcRunner {
        let mut runner = ArcRunner::new("linux", name);
        self.api.play(runner.start().assign(42));
        runner
    }

    /// Plays a job that succeeds during a drain.
    pub fn save(&self, name: &str) {
        self.api.play(self.busy(name).evict(3600).after(26).exit(0, &closing_record("saved", Some("drained"))).clear());
    }
}

impl Watch {
    fn get(&self, path: &str) -> (u16, String) {
        request(&self.address, &format!("GET {path}"))
    }

    #[track_caller]
    fn ready(self) -> Self {
        self.container.wait_for_processes("readiness", |_| self.get("/readyz").0 == 200);
        self
    }

    #[track_caller]
    fn shows(&self, sample: &str) {
        let line = format!("runner_supervisor_watch_{sample}");
        self.container.wait_for_processes(&line, |_| self.get("/metrics").1.lines().any(|shown| shown == line));
    }

    /// The counts above zero, as `SCALE_SET OUTCOME CAUSE`.
    fn counts(&self) -> BTreeMap<String, u32> {
        let page = self.get("/metrics").1;
        let samples = page.lines().filter_map(|line| line.strip_prefix("runner_supervisor_watch_jobs_total{"));
        let counts = samples.map(|sample| {
            let [_, cause, _, _, _, outcome, _, scale_set, count] = sample.split('"').collect::<Vec<_>>()[..] else {
                panic!("{sample}");
            };
            (format!("{scale_set} {outcome} {cause}"), count[2..].parse().unwrap())
        });
        counts.filter(|(_, count)| *count > 0).collect()
    }

    /// Waits until as many jobs are counted as are expected, and checks that they are those.
    #[track_caller]
    fn has_counted(&self, expected: &[(&str, u32)]) {
        let total = expected.iter().map(|(_, count)| count).sum();
        self.container.wait_for_processes(&format!("{expected:?}"), |_| self.counts().values().sum::<u32>() >= total);
        assert_eq!(self.counts(), expected.iter().map(|(name, count)| (name.to_string(), *count)).collect());
    }

    #[track_caller]
    pub fn lines(&self, count: usize) -> Vec<Value> {
        let stdout = || String::from_utf8(self.container.stdout()).unwrap();
        self.container.wait_for_processes("its lines", |_| stdout().matches('\n').count() >= count);
        stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[test]
fn it_counts_each_job_and_tells_of_each_save_and_loss() {
    let Some(cluster) = Cluster::new() else { return };
    let (api, watch) = (&cluster.api, cluster.watch());
    let mut stock = ArcRunner::new("stock", "stock").stock();
    stock.pod["spec"]["containers"][0]["env"] = json!([{"name": "TOKEN", "value": "hunter2"}]);
    api.play(stock.start().assign(7));
    api.apply(realistic_pod("ci", "no-runner", "node"));
    watch.shows(r#"pods{namespace="ci",protected="false",scale_set="stock"} 1"#);
    watch.shows(r#"jobs_total{cause="drained",namespace="ci",outcome="lost",scale_set="stock"} 0"#);
    api.play(stock.evict(30));
    watch.shows(r#"draining_pods{namespace="ci",scale_set="stock"} 1"#);
    api.play(stock.after(1).exit(143, "").clear());
    api.play(ArcRunner::new("linux", "idle").start().release().delete(3600).exit(0, NO_JOB).clear());
    api.play(cluster.busy("ordinary").exit(0, &closing_record("finished", None)).clear());
    api.play(cluster.busy("full").evicted_event(SIZE_LIMIT).exit(0, &closing_record("lost", Some("stopped"))).clear());
    api.play(cluster.busy("killed").exit_as(137, "OOMKilled", &closing_record("saved", Some("drained"))).clear());
    cluster.save("saved");

    watch.has_counted(&[
        ("stock lost drained", 1),
        ("linux finished none", 1),
        ("linux lost out_of_disk", 1),
        ("linux unreported out_of_memory", 1),
        ("linux saved drained", 1),
    ]);
    watch.shows(r#"drain_seconds_count{namespace="ci",scale_set="linux"} 2"#);
    watch.shows(r#"pods{namespace="ci",protected="false",scale_set="stock"} 0"#);
    let lines = watch.lines(4);
    let mut saved = lines.iter().find(|line| line["pod"] == "saved").unwrap().clone();
    humantime::parse_rfc3339(saved["time"].take().as_str().unwrap()).unwrap();
    let expected = json!({
        "time": null, "namespace": "ci", "pod": "saved", "uid": "pod-saved", "scale_set": "linux", "node": "node",
        "outcome": "saved", "cause": "drained", "protected": true,
        "repository": "org/repo", "run_id": 42, "run_attempt": 2, "drain_seconds": 26.4,
    });
    assert_eq!((lines.len(), saved), (4, expected));

    let events = api.objects("events", 5);
    let about = |pod: &str| {
        let event = events.iter().find(|event| event["involvedObject"]["name"] == pod).unwrap();
        ["type", "reason", "message"].map(|field| event[field].as_str().unwrap()).join(" ")
    };
    assert_eq!(
        about("saved"),
        "Normal JobSaved The job of org/repo (run 42, attempt 2) was saved, and succeeded 26s after the stop began. \
         Cause: drained, as the pod was evicted from its node."
    );
    assert!(about("stock").starts_with("Warning JobLost The job of org/repo (run 7) was lost. Cause: drained"));
    assert!(about("stock").ends_with("does not have the supervisor.") && about("killed").contains("JobUnreported"));
    let shown = watch.container.log() + &watch.get("/metrics").1;
    assert!(!shown.contains("hunter2") && !shown.contains("scale_set=\"none\"") && !shown.contains("WARN"), "{shown}");
}

#[test]
fn an_expired_watch_counts_nothing_twice_and_what_it_missed_as_unknown() {
    let Some(cluster) = Cluster::new() else { return };
    let (api, watch) = (&cluster.api, cluster.watch());
    let [mut counted, mut vanishes, mut ends] = ["counted", "vanishes", "ends"].map(|name| cluster.busy(name));
    api.play(counted.exit(0, &closing_record("finished", None)));
    watch.has_counted(&[("linux finished none", 1)]);
    api.drop_watches();
    cluster.save("saved");
    watch.has_counted(&[("linux finished none", 1), ("linux saved drained", 1)]);
    watch.shows("gaps_total 0");

    api.unseen(|| {
        api.play(vanishes.exit(0, &closing_record("finished", None)).clear());
        api.play(ends.exit_as(137, "OOMKilled", ""));
    });
    let before = [("linux finished none", 1), ("linux saved drained", 1)];
    watch.has_counted(&[before, [("linux unknown none", 1), ("linux unreported out_of_memory", 1)]].concat());
    watch.shows("gaps_total 2");
}

#[test]
fn after_a_crash_it_goes_on_from_the_checkpoint() {
    let Some(cluster) = Cluster::new() else { return };
    let api = &cluster.api;
    api.play(cluster.busy("before-the-first-start").exit_as(137, "OOMKilled", ""));
    let [mut counted, mut vanishes, mut ends] = ["counted", "vanishes", "ends"].map(|name| cluster.busy(name));
    let first = cluster.watch();
    api.play(counted.exit(137, "").fail("", ""));
    first.has_counted(&[("linux unreported runner_failed", 1)]);
    first.container.signal(Signal::SIGKILL);
    first.container.wait();

    api.play(vanishes.exit(0, &closing_record("finished", None)).clear());
    api.play(ends.evict(10).after(10).exit(143, &closing_record("lost", Some("drained"))));
    let second = cluster.watch();
    second.has_counted(&[("linux unknown none", 1), ("linux lost drained", 1)]);
    second.shows("gaps_total 1");
}

#[test]
fn of_two_instances_the_newer_counts_and_the_older_takes_over_when_that_stops() {
    let Some(cluster) = Cluster::new() else { return };
    let older = cluster.watch();
    cluster.save("first");
    older.has_counted(&[("linux saved drained", 1)]);
    let newer = cluster.watch();
    cluster.save("second");
    older.container.wait_for_log("stands by");
    newer.has_counted(&[("linux saved drained", 1)]);
    older.has_counted(&[("linux saved drained", 1)]);
    assert_eq!((older.get("/readyz").0, older.get("/metrics").1.contains("watch_pods")), (200, false));

    newer.container.signal(Signal::SIGTERM);
    exits(&newer.container, 0);
    older.container.wait_for_log_times("following pods", 2);
    cluster.save("third");
    older.has_counted(&[("linux saved drained", 2)]);
    assert_eq!(cluster.api.objects("events", 3).len(), 3);
}

#[test]
fn at_a_stop_it_settles_what_has_ended_and_waits_for_one_more_scrape() {
    let Some(cluster) = Cluster::new() else { return };
    let watch = cluster.watch();
    // This job would otherwise wait a minute for the pod's final status.
    let mut runner = cluster.busy("killed");
    cluster.api.play(runner.exit(137, ""));
    cluster.api.play(ArcRunner::new("linux", "later").stock().start().assign(1).exit(0, "").clear());
    watch.has_counted(&[("linux finished none", 1)]);
    watch.container.signal(Signal::SIGTERM);
    watch.container.wait_for_log("stopping once");
    assert_eq!(watch.lines(1)[0]["outcome"], "unreported");
    assert_eq!(watch.counts().get("linux unreported runner_failed"), Some(&1));
    exits(&watch.container, 0);
}

#[test]
fn it_needs_no_crd_and_uses_one_that_comes_later() {
    let Some(cluster) = Cluster::new() else { return };
    cluster.api.refuse("ephemeralrunners", Some(404));
    let watch = cluster.watch();
    watch.container.wait_for_log("the cluster has no ephemeralrunners");
    let mut runner = ArcRunner::new("", "plain").in_deployment("builders");
    cluster.api.play(runner.start().exit(0, &closing_record("finished", None)).restart());
    watch.has_counted(&[("builders finished none", 1)]);
    assert!(!watch.get("/metrics").1.contains("ephemeralrunners") && !watch.container.log().contains("WARN"));

    cluster.api.refuse("ephemeralrunners", None);
    watch.shows(r#"connected{resource="ephemeralrunners"} 1"#);
    cluster.api.play(ArcRunner::new("stock", "stock").stock().start().assign(1).exit(0, "").clear());
    watch.has_counted(&[("builders finished none", 1), ("stock finished none", 1)]);
    watch.shows("gaps_total 0");
}

#[test]
fn it_follows_only_the_namespaces_that_it_is_given() {
    let Some(cluster) = Cluster::new() else { return };
    let watch = cluster.start(cluster.spec(&["--namespace=a", "--namespace=b", "--namespace=a"])).ready();
    for namespace in ["other", "a", "b"] {
        let mut runner = ArcRunner::new(namespace, namespace);
        runner.pod["metadata"]["namespace"] = json!(namespace);
        runner.runner["metadata"]["namespace"] = json!(namespace);
        cluster.api.play(runner.start().assign(1).exit(0, &closing_record("finished", None)).clear());
    }
    watch.has_counted(&[("a finished none", 1), ("b finished none", 1)]);
}

#[test]
fn it_names_each_right_that_it_lacks_and_counts_with_those_that_it_has() {
    let Some(cluster) = Cluster::new() else { return };
    ["pods", "events", "leases"].into_iter().for_each(|resource| cluster.api.refuse(resource, Some(403)));
    let watch = cluster.start(cluster.spec(&[]));
    watch.container.wait_for_log("get, create and update leases");
    watch.container.wait_for_log("to list and watch pods");
    watch.shows(r#"connected{resource="pods"} 0"#);
    assert_eq!((watch.get("/healthz").0, watch.get("/readyz").0), (200, 503));

    cluster.api.refuse("pods", None);
    let watch = watch.ready();
    cluster.save("saved");
    watch.has_counted(&[("linux saved drained", 1)]);
    watch.container.wait_for_log("may create events");
    watch.shows(r#"dropped_total{output="event"} 1"#);
    watch.shows(r#"connected{resource="leases"} 0"#);
}

#[test]
fn it_waits_for_an_api_server_that_is_down_at_its_start() {
    let Some(cluster) = Cluster::new() else { return };
    cluster.api.set_access(Access::Unavailable);
    let watch = cluster.start(cluster.spec(&[]));
    watch.container.wait_for_log("no job is counted yet");
    cluster.api.set_access(Access::Cluster);
    watch.ready().shows(r#"connected{resource="leases"} 1"#);
}

#[test]
fn a_stdout_that_nobody_reads_does_not_hold_up_the_counting() {
    let Some(cluster) = Cluster::new() else { return };
    let watch = cluster.start(cluster.spec(&[]).stalled_stdout()).ready();
    // A pipe holds 64 KiB, and each line has the long name twice.
    (0..150).for_each(|number| cluster.save(&format!("{number:0>200}")));
    watch.has_counted(&[("linux saved drained", 150)]);
    cluster.save("last");
    watch.has_counted(&[("linux saved drained", 151)]);
    watch.container.resume_output();
    watch.container.wait_for_log("\"pod\":\"last\"");
}

#[test]
fn it_explains_a_start_that_cannot_work() {
    let scene = Scene::new();
    let watch = |options: &[&str]| scene.container("watch", [&[SUPERVISOR, "watch"], options].concat());
    let outside = printed(&scene, watch(&[]).without_env("KUBERNETES_SERVICE_HOST").outside_kubernetes(), 2);
    assert!(outside.contains("run `watch` in a pod"), "{outside}");
    assert!(printed(&scene, watch(&["--namespace", "a,b"]), 2).contains("expected one name"));
}

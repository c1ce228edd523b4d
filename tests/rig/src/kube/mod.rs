//! A mock Kubernetes API server. It knows the runner's own pod, and lists and watches objects of any kind.
//! The cluster tests make the same requests of a real server.

pub mod arc;
mod pods;
mod selector;
mod store;

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

pub use pods::realistic_pod;
use selector::{Selector, Target, plural_of};
use serde_json::{Value, json};
use store::{Store, Watch, status};

use crate::http::server::{self, Reply};
use crate::http::{Request, Response, items, text};
use crate::watched::{Watched, end_of_patience};
use crate::{Authority, Pod, Spec};

const ACCOUNT: &str = "/run/secrets/kubernetes.io/serviceaccount";
/// The annotation by which the mock remembers [`KubeApi::kill_containers`].
const KILLED: &str = "rig/containers-killed";
/// The server's clock is this far ahead of the pod's, since the supervisor must not depend on the two clocks agreeing.
const CLOCK_SKEW: Duration = Duration::from_secs(600);

/// How the server treats requests from the pod's service account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Get,
    /// The account may patch the pod, as the eviction guard's account may.
    Patch,
    /// The account has the rights of ARC's kubernetes mode.
    JobPods,
    /// The account may list, watch, get, create and replace objects of any kind.
    Cluster,
    Unavailable,
    Forbidden,
    NoAnswer,
}

pub struct KubeApi {
    port: u16,
    authority: Authority,
    state: Arc<Watched<State>>,
}

struct State {
    access: Access,
    grace: Duration,
    /// The start time and the grace period of the pod's deletion, if there is one.
    deletion: Option<(SystemTime, Duration)>,
    calls: Vec<String>,
    token: String,
    store: Store,
    /// The status with which requests for a resource fail, by the resource's plural.
    refusals: HashMap<String, u16>,
    changes: Vec<String>,
    closed: bool,
}

impl KubeApi {
    /// `grace` is the pod's `terminationGracePeriodSeconds`.
    pub fn start(access: Access, grace: Duration) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        let port = listener.local_addr().expect("a bound socket").port();
        let authority = Authority::generate();
        let state = Arc::new(Watched::new(State {
            access,
            grace,
            deletion: None,
            calls: Vec::new(),
            token: "rig-service-account-token".into(),
            store: Store::new(),
            refusals: HashMap::new(),
            changes: Vec::new(),
            closed: false,
        }));
        let (accepting, serving) = (state.clone(), state.clone());
        let sockets = server::accepted(listener).take_while(move |_| !accepting.lock().closed);
        server::serve(sockets, Some(authority.server("127.0.0.1", false)), move |request, _| reply(&request, &serving));
        Self { port, authority, state }
    }

    /// Starts a server for `relay --pods` and `watch`.
    pub fn cluster() -> Self {
        Self::start(Access::Cluster, Duration::ZERO)
    }

    /// The time by the server's clock, which is ahead of this machine's.
    pub fn now(&self) -> SystemTime {
        now()
    }

    /// Gives a container the service account and the server's address. Needs [`crate::pod::namespaces_allowed`].
    pub fn reachable_from(&self, pod: &Pod, spec: Spec) -> Spec {
        let dir = pod.path("service-account");
        fs::create_dir_all(&dir).expect("the pod's directory is ours");
        let token = self.state.lock().token.clone();
        for (name, content) in [("token", token.as_str()), ("namespace", "ci"), ("ca.crt", &self.authority.pem())] {
            fs::write(dir.join(name), content).expect("the pod's directory is ours");
        }
        spec.mount(dir, ACCOUNT)
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", self.port.to_string())
    }

    /// Replaces the pod's token as a kubelet does, and refuses the old one from now on.
    pub fn rotate_token(&self, pod: &Pod) {
        let (new, path) = (pod.path("service-account/new"), pod.path("service-account/token"));
        self.state.update(|state| {
            state.token.push('2');
            fs::write(&new, &state.token).and_then(|()| fs::rename(new, path)).expect("the pod's directory is ours");
        });
    }

    pub fn set_access(&self, access: Access) {
        self.state.update(|state| state.access = access);
    }

    /// Marks the pod as deleted, without stopping any container. The grace period of a second deletion counts from the
    /// start of the first.
    pub fn delete(&self, grace: Duration) {
        self.state.update(|state| state.deletion = Some((state.deletion.map_or(now(), |(start, _)| start), grace)));
    }

    /// Adds an object, or replaces the one with its UID. Returns the UID. The namespace of all but a Node defaults to
    /// that of the runner's pod.
    pub fn apply(&self, mut object: Value) -> String {
        if object["kind"] != "Node" && object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = json!("ci");
        }
        text(&self.state.update(|state| create(&mut state.store, object))["metadata"]["uid"]).into()
    }

    /// Makes the writes of the runner's life so far.
    pub fn play(&self, runner: &mut arc::ArcRunner) {
        for arc::Write { object, removes } in runner.writes() {
            self.state.update(|state| if removes { state.store.remove(object) } else { state.store.put(object) });
        }
    }

    /// Makes the script's writes for one runner. Returns their size in bytes.
    pub fn play_script(&self, script: &arc::Script, scale_set: &str, name: &str) -> usize {
        let play = |write: &arc::ScriptedWrite| {
            let [api_version, kind] = &write.kind;
            let index = json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "ci", "name": name}});
            self.state.update(|state| {
                let version = state.store.next_version().to_string();
                let pieces = write.pieces.iter().map(|piece| match piece.as_str() {
                    "scale_set" => scale_set,
                    "name" => name,
                    "version" => &version,
                    text => text,
                });
                let json = Vec::from_iter(pieces).concat();
                let size = json.len();
                state.store.record_text(arc::uid(kind, name), json, index, write.removes);
                size
            })
        };
        script.0.iter().map(play).sum()
    }

    pub fn get(&self, uid: &str) -> Option<Value> {
        self.state.lock().store.get(uid)
    }

    #[track_caller]
    pub fn update(&self, uid: &str, change: impl FnOnce(&mut Value)) {
        self.with_object(uid, |store, mut object| {
            change(&mut object);
            store.put(object);
        });
    }

    /// Removes an object at once, whatever its finalizers.
    #[track_caller]
    pub fn remove(&self, uid: &str) {
        self.with_object(uid, |store, object| _ = store.remove(object));
    }

    /// Deletes a pod with this many seconds of grace, or else with its own period. With 0, as in a forced deletion and
    /// the kubelet's final one, the pod is also removed unless it has a finalizer.
    #[track_caller]
    pub fn delete_pod(&self, uid: &str, grace: Option<u64>) {
        self.with_object(uid, |store, mut pod| {
            let Some(period) = pods::mark_deleted(&mut pod, grace, now()) else { return };
            let pod = store.put(pod);
            if period == 0 && items(&pod["metadata"]["finalizers"]).is_empty() {
                store.remove(pod);
            }
        });
    }

    /// Ends a pod's containers. An exec fails from now on, though the pod's status says nothing yet.
    #[track_caller]
    pub fn kill_containers(&self, uid: &str) {
        self.update(uid, |pod| pod["metadata"]["annotations"][KILLED] = json!("true"));
    }

    /// Sets a pod's `DisruptionTarget` condition, as an eviction does just before it deletes the pod.
    #[track_caller]
    pub fn disrupt(&self, uid: &str, reason: &str) {
        let since = pods::timestamp(now());
        let condition =
            json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": since});
        self.update(uid, |pod| {
            let others = items(&pod["status"]["conditions"]).iter().filter(|it| it["type"] != "DisruptionTarget");
            pod["status"]["conditions"] = Value::from_iter([condition].into_iter().chain(others.cloned()));
        });
    }

    /// Records an `Evicted` Event about a pod, as `source` does. The kubelet does so just before it stops the pod.
    pub fn record_eviction(&self, uid: &str, source: &str, message: &str) {
        self.apply(pods::evicted_event(uid, source, message));
    }

    #[track_caller]
    fn with_object(&self, uid: &str, change: impl FnOnce(&mut Store, Value)) {
        let found = self.state.update(|state| state.store.get(uid).map(|object| change(&mut state.store, object)));
        found.expect("an object with that UID");
    }

    /// Returns the objects of a resource, such as `events`, in the order of their last change. Waits until there are
    /// `at_least` that many.
    pub fn objects(&self, plural: &str, at_least: usize) -> Vec<Value> {
        let fits = |object: &Value| plural_of(object) == plural;
        self.state.wait_until(end_of_patience(), |state| state.store.count(fits) >= at_least);
        self.state.lock().store.find(fits)
    }

    /// Waits until at least this many watches of a resource are open and not stalled.
    #[track_caller]
    pub fn await_watches(&self, plural: &str, at_least: usize) {
        let is_open =
            |watch: &&Watch| watch.selector.target.plural == plural && !watch.stalled && !watch.lines.is_closed();
        let enough = |state: &State| state.store.watches.values().filter(is_open).count() >= at_least;
        assert!(self.state.wait_until(end_of_patience(), enough), "nobody watches {plural}");
    }

    /// Breaks the connection of every watch. A client can resume from its resource version.
    pub fn drop_watches(&self) {
        self.state.update(|state| state.store.break_watches(|_| true));
    }

    /// Makes every open watch silent for ever, as a proxy that hangs does. New watches work.
    pub fn stall_watches(&self) {
        self.state.update(|state| state.store.watches.values_mut().for_each(|watch| watch.stalled = true));
    }

    /// Hides the changes that `change` makes from every watch. Each then ends with 410, so its client must list again.
    pub fn unseen<T>(&self, change: impl FnOnce() -> T) -> T {
        self.state.update(|state| state.store.muted = true);
        let result = change();
        self.state.update(|state| {
            state.store.muted = false;
            state.store.compact();
        });
        result
    }

    /// Answers each request for a resource with this status, and breaks its watches. `None` ends that.
    pub fn refuse(&self, plural: &str, status: Option<u16>) {
        self.state.update(|state| match status {
            Some(status) => {
                state.refusals.insert(plural.into(), status);
                state.store.break_watches(|watch| watch.selector.target.plural == plural);
            }
            None => _ = state.refusals.remove(plural),
        });
    }

    /// Returns what has been done to those objects, in order: `delete NAME in SECONDS`, or `exec NAME CONTAINER: WORD`
    /// with the last word of the command. Waits until there are `at_least` that many.
    pub fn changes(&self, at_least: usize) -> Vec<String> {
        self.state.wait_until(end_of_patience(), |state| state.changes.len() >= at_least);
        self.state.lock().changes.clone()
    }

    /// Returns the HTTP method of each call so far, followed by ` dry run` if the call was a dry run.
    pub fn calls(&self) -> Vec<String> {
        self.state.lock().calls.clone()
    }
}

impl Drop for KubeApi {
    fn drop(&mut self) {
        self.state.update(|state| {
            state.closed = true;
            state.store.break_watches(|_| true);
        });
        // Wakes the thread that waits in accept.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn now() -> SystemTime {
    SystemTime::now() + CLOCK_SKEW
}

fn reply(request: &Request, shared: &Arc<Watched<State>>) -> Reply {
    let dry_run = if request.parameter("dryRun") == Some("All") { " dry run" } else { "" };
    shared.update(|state| state.calls.push(format!("{}{dry_run}", request.method)));
    shared.wait(|state| state.closed || state.access != Access::NoAnswer);
    let dated = |response: Response| response.header("Date", httpdate::fmt_http_date(now()));
    shared.update(|state| {
        let response = match (admit(request, state), state.access) {
            (Err(refusal), _) => refusal,
            (Ok(selector), Access::Cluster) if request.parameter("watch") == Some("true") => {
                let (lines, stream) = tokio::sync::mpsc::unbounded_channel();
                let wants_bookmarks = request.parameter("allowWatchBookmarks") == Some("true");
                let watch = Watch { selector, lines, wants_bookmarks, stalled: false };
                let id = state.store.watch(watch, number(request, "resourceVersion"));
                time_out_later(shared.clone(), id, number(request, "timeoutSeconds").unwrap_or(1800));
                return Reply::Stream(dated(Response::empty(200).header("Content-Type", "application/json")), stream);
            }
            (Ok(selector), Access::Cluster | Access::JobPods) => answer_about_objects(request, &selector, state),
            (Ok(_), _) => answer_about_own_pod(request, state),
        };
        Reply::Answer(dated(response))
    })
}

/// The API takes 0 to mean the same as no value.
fn number(request: &Request, parameter: &str) -> Option<u64> {
    request.parameter(parameter)?.parse().ok().filter(|&number| number > 0)
}

fn time_out_later(state: Arc<Watched<State>>, watch: u64, seconds: u64) {
    thread::spawn(move || {
        let end = Instant::now() + Duration::from_secs(seconds);
        state.wait_until(end, |state| !state.store.watches.contains_key(&watch));
        state.update(|state| state.store.time_out(watch));
    });
}

fn refusal(code: u16, message: &str) -> Response {
    Response::with_json(code, status(code, message))
}

/// Returns what a request is about, or the response that turns it away.
fn admit(request: &Request, state: &State) -> Result<Selector, Response> {
    // A path that no resource has gets plain text, not a Status.
    let no_such_path = || Response { body: "404 page not found\n".into(), ..Response::empty(404) };
    let target = Target::parse(&request.path).ok_or_else(no_such_path)?;
    match state.refusals.get(&target.plural) {
        _ if request.authorization().1 != state.token => Err(refusal(401, "Unauthorized")),
        _ if state.access == Access::Unavailable => Err(refusal(503, "try again")),
        Some(404) => Err(no_such_path()),
        Some(403) => Err(refusal(403, &format!("{} is forbidden", target.plural))),
        Some(&code) => Err(refusal(code, "try again")),
        None => Selector::of(target, request).map_err(|problem| refusal(400, &problem)),
    }
}

fn create(store: &mut Store, mut object: Value) -> Value {
    if object["metadata"]["creationTimestamp"].is_null() {
        object["metadata"]["creationTimestamp"] = pods::timestamp(now());
    }
    store.put(object)
}

fn answer_about_objects(request: &Request, selector: &Selector, state: &mut State) -> Response {
    let (target, store) = (&selector.target, &mut state.store);
    let Some(name) = &target.name else {
        if request.method == "POST" {
            return answer_creation(request.json(), target, store);
        }
        let limit = number(request, "limit").map(|limit| limit as usize);
        return match store.page(selector, limit, request.parameter("continue")) {
            Some(page) => Response { body: page.into(), ..Response::with_json(200, Value::Null) },
            None => refusal(410, "The provided continue parameter is too old to display a consistent list result"),
        };
    };
    let Some(object) = store.find(|object| target.has(object)).pop() else { return refusal(404, "not found") };
    let parameter = |name| request.parameter(name).unwrap_or("none");
    match (request.method.as_str(), request.path.ends_with("/exec")) {
        ("GET", false) => Response::with_json(200, object),
        ("PUT", false) => {
            let mut new = request.json();
            let version = &new["metadata"]["resourceVersion"];
            if !version.is_null() && *version != object["metadata"]["resourceVersion"] {
                return refusal(409, "the object has been modified");
            }
            new["metadata"]["uid"] = object["metadata"]["uid"].clone();
            new["metadata"]["namespace"] = json!(target.namespace);
            Response::with_json(200, store.put(new))
        }
        ("DELETE", false) => {
            state.changes.push(format!("delete {name} in {}", parameter("gracePeriodSeconds")));
            Response::with_json(200, store.remove(object))
        }
        ("GET", true) if request.headers.contains_key("sec-websocket-key") => {
            state.changes.push(format!("exec {name} {}: {}", parameter("container"), parameter("command")));
            if !object["metadata"]["annotations"][KILLED].is_null() {
                return refusal(500, "container not found");
            }
            Response::empty(101).header("Connection", "Upgrade").header("Upgrade", "websocket")
        }
        _ => refusal(400, "bad request"),
    }
}

fn answer_creation(mut object: Value, target: &Target, store: &mut Store) -> Response {
    let metadata = &mut object["metadata"];
    if metadata["namespace"].is_null() {
        metadata["namespace"] = json!(target.namespace);
    }
    if let (None, Some(prefix)) = (metadata["name"].as_str(), metadata["generateName"].as_str()) {
        metadata["name"] = json!(format!("{prefix}{:05x}", fastrand::u32(..1 << 20)));
    }
    let Some(name) = metadata["name"].as_str() else { return refusal(422, "name or generateName is required") };
    let named = Target { name: Some(name.into()), ..target.clone() };
    if !named.has(&object) {
        return refusal(400, "the object's apiVersion, kind or namespace does not match the request's");
    }
    if store.count(|other| named.has(other)) > 0 {
        return refusal(409, "already exists");
    }
    Response::with_json(201, create(store, object))
}

fn answer_about_own_pod(request: &Request, state: &State) -> Response {
    match (request.method.as_str(), state.access) {
        _ if request.parameter("labelSelector").is_some() => refusal(403, "pods is forbidden"),
        _ if !request.path.starts_with("/api/v1/namespaces/ci/pods/") => refusal(404, "not found"),
        ("GET", Access::Get) | ("PATCH", Access::Patch) => {
            let metadata = state.deletion.map_or(json!({}), |(start, grace)| {
                let end = pods::timestamp(start + grace);
                json!({"deletionTimestamp": end, "deletionGracePeriodSeconds": grace.as_secs()})
            });
            let spec = json!({"terminationGracePeriodSeconds": state.grace.as_secs()});
            Response::with_json(200, json!({"kind": "Pod", "metadata": metadata, "spec": spec}))
        }
        _ => refusal(403, "pods is forbidden"),
    }
}

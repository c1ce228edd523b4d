//! A mock Kubernetes API server that knows the runner's pod, and the pods and Jobs of its job.
//! The cluster tests make the same requests of a real server.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::http::server::{self, Reply};
use crate::http::{Request, Response, text};
use crate::watched::{Watched, end_of_patience};
use crate::{Authority, Pod, Spec};

const TOKEN: &str = "rig-service-account-token";
const ACCOUNT: &str = "/run/secrets/kubernetes.io/serviceaccount";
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
    /// The objects that the container hooks have made, each with the path of its collection.
    objects: Vec<(String, Value)>,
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
            objects: Vec::new(),
            changes: Vec::new(),
            closed: false,
        }));
        let (accepting, serving) = (state.clone(), state.clone());
        let sockets = server::accepted(listener).take_while(move |_| !accepting.lock().closed);
        server::serve(sockets, Some(authority.server("127.0.0.1", false)), move |request, _| reply(&request, &serving));
        Self { port, authority, state }
    }

    /// Gives a container the service account and the server's address. Needs [`crate::pod::namespaces_allowed`].
    pub fn reachable_from(&self, pod: &Pod, spec: Spec) -> Spec {
        let dir = pod.path("service-account");
        fs::create_dir_all(&dir).expect("the pod's directory is ours");
        for (name, content) in [("token", TOKEN), ("namespace", "ci"), ("ca.crt", &self.authority.pem())] {
            fs::write(dir.join(name), content).expect("the pod's directory is ours");
        }
        spec.mount(dir, ACCOUNT)
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", self.port.to_string())
    }

    pub fn set_access(&self, access: Access) {
        self.state.update(|state| state.access = access);
    }

    /// Marks the pod as deleted, without stopping any container. The grace period of a second deletion counts from the
    /// start of the first.
    pub fn delete(&self, grace: Duration) {
        self.state.update(|state| state.deletion = Some((state.deletion.map_or(now(), |(start, _)| start), grace)));
    }

    /// Adds a Pod or a Job. Its namespace defaults to that of the runner's pod.
    pub fn create(&self, object: Value) {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("ci");
        let collection = match text(&object["kind"]) {
            "Job" => format!("/apis/batch/v1/namespaces/{namespace}/jobs"),
            _ => format!("/api/v1/namespaces/{namespace}/pods"),
        };
        self.state.update(|state| state.objects.push((collection, object)));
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
        self.state.update(|state| state.closed = true);
        // Wakes the thread that waits in accept.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn now() -> SystemTime {
    SystemTime::now() + CLOCK_SKEW
}

fn reply(request: &Request, state: &Watched<State>) -> Reply {
    let dry_run = if request.parameter("dryRun") == Some("All") { " dry run" } else { "" };
    state.update(|state| state.calls.push(format!("{}{dry_run}", request.method)));
    state.wait(|state| state.closed || state.access != Access::NoAnswer);
    Reply::Answer(state.update(|state| answer(request, state)).header("Date", httpdate::fmt_http_date(now())))
}

fn refusal(code: u16, message: &str) -> Response {
    Response::with_json(code, json!({"kind": "Status", "code": code, "message": message}))
}

fn answer_about_job_pods(request: &Request, state: &mut State) -> Response {
    if let Some((key, value)) = request.parameter("labelSelector").and_then(|selector| selector.split_once('=')) {
        let chosen = (state.objects.iter())
            .filter(|(collection, object)| *collection == request.path && object["metadata"]["labels"][key] == value);
        return Response::with_json(200, json!({"items": Vec::from_iter(chosen.map(|(_, object)| object))}));
    }
    let (path, is_exec) = request.path.strip_suffix("/exec").map_or((&*request.path, false), |path| (path, true));
    let (wanted, name) = path.rsplit_once('/').unwrap_or_default();
    let is_named = |(collection, object): &(String, Value)| collection == wanted && object["metadata"]["name"] == name;
    let Some(index) = state.objects.iter().position(is_named) else { return refusal(404, "not found") };
    let parameter = |name| request.parameter(name).unwrap_or("none");
    match (request.method.as_str(), is_exec) {
        ("DELETE", false) => {
            state.changes.push(format!("delete {name} in {}", parameter("gracePeriodSeconds")));
            Response::with_json(200, state.objects.remove(index).1)
        }
        ("GET", true) if request.headers.contains_key("sec-websocket-key") => {
            state.changes.push(format!("exec {name} {}: {}", parameter("container"), parameter("command")));
            Response::empty(101).header("Connection", "Upgrade").header("Upgrade", "websocket")
        }
        _ => refusal(400, "bad request"),
    }
}

fn answer(request: &Request, state: &mut State) -> Response {
    match (request.method.as_str(), state.access) {
        _ if request.authorization().1 != TOKEN => refusal(401, "Unauthorized"),
        (_, Access::Unavailable) => refusal(503, "try again"),
        (_, Access::JobPods) => answer_about_job_pods(request, state),
        _ if request.parameter("labelSelector").is_some() => refusal(403, "pods is forbidden"),
        _ if !request.path.starts_with("/api/v1/namespaces/ci/pods/") => refusal(404, "not found"),
        ("GET", Access::Get) | ("PATCH", Access::Patch) => {
            let metadata = state.deletion.map_or(json!({}), |(start, grace)| {
                let end = humantime::format_rfc3339_seconds(start + grace).to_string();
                json!({"deletionTimestamp": end, "deletionGracePeriodSeconds": grace.as_secs()})
            });
            let spec = json!({"terminationGracePeriodSeconds": state.grace.as_secs()});
            Response::with_json(200, json!({"kind": "Pod", "metadata": metadata, "spec": spec}))
        }
        _ => refusal(403, "pods is forbidden"),
    }
}

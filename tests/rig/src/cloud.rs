//! A mock of the metadata services of AWS, Google and Azure, all at one address.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::http::server::{Gone, Reply, accepted, serve};
use crate::http::{Request, Response};
use crate::watched::{Watched, end_of_patience};

const MACHINE: &str = "pool_3";
const AWS_TOKEN: &str = "rig-session";
/// An EC2 session token expires after this many calls for the spot notice. The number is small so that every test meets
/// an expired token.
const USES_OF_A_TOKEN: u32 = 7;

/// The configuration of EC2's instance metadata service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Imds {
    pub offers_no_token: bool,
    /// A PUT gets no answer, as happens to a container when the hop limit is 1.
    pub beyond_the_hop_limit: bool,
    pub allows_v1: bool,
}

/// The state of the mock virtual machine and of its metadata service.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// The time at which a spot reclaim ends the machine, if one has been announced.
    pub end: Option<SystemTime>,
    pub imds: Imds,
    /// Auto Scaling's target state, if the instance is in a group.
    pub lifecycle_state: Option<&'static str>,
    /// EC2's scheduled events, each as its code, its state and its start time.
    pub maintenance: Vec<(&'static str, &'static str, SystemTime)>,
    /// The number of calls allowed in a second. Further calls get 429. Azure's limit is 5.
    pub rate_limit: Option<usize>,
    /// If set, every call is answered with this HTTP status.
    pub outage: Option<u16>,
    /// Each call's time, path and status.
    pub calls: Vec<(Instant, String, u16)>,
    token_uses: u32,
    closed: bool,
}

/// A running mock metadata service, which stops when it is dropped.
pub struct Cloud {
    pub url: String,
    machine: Arc<Watched<Machine>>,
}

impl Cloud {
    /// A canary that a job must never see. The service puts it in the body of every error.
    pub const SECRET: &str = "canary-of-the-nodes-role";

    pub fn start() -> Self {
        Self::listen((Ipv4Addr::LOCALHOST, 0).into()).expect("a loopback port")
    }

    fn listen(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let machine = Arc::new(Watched::new(Machine::default()));
        let cloud = Self { url: format!("http://{}", listener.local_addr()?), machine: machine.clone() };
        let accepting = machine.clone();
        let sockets = accepted(listener).take_while(move |_| !accepting.lock().closed);
        serve(sockets, None, move |request, gone| reply(&machine, &request, gone));
        Ok(cloud)
    }

    pub fn set(&self, change: impl FnOnce(&mut Machine)) {
        self.machine.update(change);
    }

    /// Announces a spot reclaim, and returns the time at which the machine ends. Google's notice does not give that
    /// time.
    pub fn reclaim_in(&self, warning: Duration) -> Instant {
        self.set(|machine| machine.end = Some(SystemTime::now() + warning));
        Instant::now() + warning
    }

    pub fn machine(&self) -> Machine {
        self.machine.lock().clone()
    }

    #[track_caller]
    pub fn wait_for(&self, what: &str, holds: impl FnMut(&Machine) -> bool) {
        assert!(self.machine.wait_until(end_of_patience(), holds), "gave up waiting for {what}");
    }

    /// Waits for `more` further calls whose path contains `fragment`.
    #[track_caller]
    pub fn wait_for_calls(&self, fragment: &str, more: usize) {
        let count = |machine: &Machine| machine.calls.iter().filter(|(_, path, _)| path.contains(fragment)).count();
        let before = count(&self.machine.lock());
        self.wait_for(&format!("{more} calls to {fragment}"), |machine| count(machine) >= before + more);
    }
}

impl Drop for Cloud {
    fn drop(&mut self) {
        self.set(|machine| machine.closed = true);
        // Wakes the thread that waits in accept.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

/// Serves the mock until SIGTERM or SIGINT, for use on a real node. `POST /_control/reclaim` with `{"seconds": N}`
/// announces a reclaim, and `POST /_control/withdraw` takes it back.
pub fn serve_standalone(address: SocketAddr) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let cloud = Cloud::listen(address)?;
    println!("{}", cloud.url);
    signals.forever().next();
    Ok(())
}

fn reply(machine: &Watched<Machine>, request: &Request, gone: Gone) -> Reply {
    if request.method == "PUT" && machine.lock().imds.beyond_the_hop_limit {
        while !gone() {
            std::thread::sleep(crate::http::client::CANCEL_CHECK);
        }
        return Reply::HangUp;
    }
    Reply::Answer(machine.update(|machine| {
        let recent = machine.calls.iter().rev().take_while(|(at, ..)| at.elapsed() < Duration::from_secs(1));
        let answered = recent.filter(|(.., status)| *status != 429).count();
        let throttled = machine.rate_limit.is_some_and(|limit| answered >= limit).then_some(429);
        let response = match machine.outage.or(throttled).map_or_else(|| answer(machine, request), Err) {
            Ok(body) => Response { body: body.into(), ..Response::empty(200) },
            Err(status) => Response { body: Cloud::SECRET.into(), ..Response::empty(status) },
        };
        machine.calls.push((Instant::now(), request.path.clone(), response.status));
        response
    }))
}

fn answer(machine: &mut Machine, request: &Request) -> Result<String, u16> {
    let header = |name| request.headers.get(name).map(String::as_str);
    let is_for_azure = header("metadata") == Some("true") && request.parameter("api-version").is_some();
    match (request.method.as_str(), request.path.as_str()) {
        ("POST", "/_control/reclaim") => {
            let warning = Duration::from_secs(request.json()["seconds"].as_u64().ok_or(400_u16)?);
            machine.end = Some(SystemTime::now() + warning);
            Ok(String::new())
        }
        ("POST", "/_control/withdraw") => {
            machine.end = None;
            Ok(String::new())
        }
        ("PUT", "/latest/api/token") if machine.imds.offers_no_token => Err(405),
        ("PUT", "/latest/api/token") if header("x-aws-ec2-metadata-token-ttl-seconds").is_some() => {
            machine.token_uses = USES_OF_A_TOKEN;
            Ok(AWS_TOKEN.into())
        }
        ("GET", path) if path.starts_with("/latest/meta-data/") => {
            let item = &path["/latest/meta-data/".len()..];
            match header("x-aws-ec2-metadata-token") {
                // A real token lasts for hours, so the mock's expires only at the first call of a poll, which asks for
                // the spot notice.
                Some(AWS_TOKEN) if !item.starts_with("spot/") => {}
                Some(AWS_TOKEN) if machine.token_uses > 0 => machine.token_uses -= 1,
                None if machine.imds.allows_v1 => {}
                _ => return Err(401),
            }
            ec2_item(machine, item).ok_or(404)
        }
        ("GET", "/computeMetadata/v1/instance/preempted") if header("metadata-flavor") == Some("Google") => {
            Ok(if machine.end.is_some() { "TRUE" } else { "FALSE" }.into())
        }
        ("GET", "/metadata/instance/compute/name") if is_for_azure => Ok(MACHINE.into()),
        ("GET", "/metadata/scheduledevents") if is_for_azure => Ok(azure_schedule(machine).to_string()),
        _ => Err(404),
    }
}

fn ec2_item(machine: &Machine, item: &str) -> Option<String> {
    // EC2 writes these times as HTTP dates without the weekday.
    let date = |time| httpdate::fmt_http_date(time)[5..].trim_start_matches('0').to_owned();
    let event = |&(code, state, start): &(&str, &str, SystemTime)| {
        let end = start + Duration::from_secs(7200);
        json!({"Code": code, "State": state, "NotBefore": date(start), "NotAfter": date(end), "Description": Cloud::SECRET})
    };
    Some(match item {
        "instance-id" => "i-0123456789abcdef0".into(),
        "iam/security-credentials/node" => Cloud::SECRET.into(),
        "spot/instance-action" => {
            json!({"action": "terminate", "time": humantime::format_rfc3339_seconds(machine.end?).to_string()})
                .to_string()
        }
        "autoscaling/target-lifecycle-state" => machine.lifecycle_state?.into(),
        "events/maintenance/scheduled" => Value::from_iter(machine.maintenance.iter().map(event)).to_string(),
        _ => return None,
    })
}

/// Returns Azure's scheduled events. Besides any reclaim, there are always three that the supervisor must ignore: a
/// pause, an event of another machine, and an event that is a week away.
fn azure_schedule(machine: &Machine) -> Value {
    let event = |kind, name, at| json!({"EventType": kind, "Resources": [name], "EventStatus": "Scheduled", "NotBefore": httpdate::fmt_http_date(at)});
    let (now, week) = (SystemTime::now(), Duration::from_secs(7 * 86400));
    let mut events =
        vec![event("Freeze", MACHINE, now), event("Preempt", "pool_4", now), event("Redeploy", MACHINE, now + week)];
    events.extend(machine.end.map(|end| event("Preempt", MACHINE, end)));
    json!({"DocumentIncarnation": 1, "Events": events})
}

//! The machine is about to go, and no SIGTERM comes. The metadata services are mocks on loopback.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use rig::http::Response;
use rig::http::server::{Reply, accepted, serve};
use rig::{Container, Outcome, Spec};
use serde_json::json;

use crate::scene::*;

struct Metadata {
    url: String,
    doomed: Arc<AtomicBool>,
    looks: Arc<AtomicUsize>,
}

impl Metadata {
    /// Refuses a request that lacks its cloud's header, and lets each AWS token expire after two uses.
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let metadata = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            doomed: Arc::default(),
            looks: Arc::default(),
        };
        let (doomed, looks) = (metadata.doomed.clone(), metadata.looks.clone());
        let state = Mutex::new((0, None));
        serve(accepted(listener), None, move |request, _| {
            let (token_uses, end) = &mut *state.lock().unwrap();
            if doomed.load(SeqCst) {
                end.get_or_insert(SystemTime::now() + Duration::from_secs(600));
            }
            let header = |name| request.headers.get(name).map(String::as_str);
            let has_session = header("x-aws-ec2-metadata-token") == Some("session") && *token_uses > 0;
            let is_for_azure = header("metadata") == Some("true") && request.parameter("api-version").is_some();
            let text = |body: &str| Response { body: body.into(), ..Response::empty(200) };
            let response = match (request.method.as_str(), request.path.as_str()) {
                ("PUT", "/latest/api/token") if header("x-aws-ec2-metadata-token-ttl-seconds").is_some() => {
                    *token_uses = 2;
                    text("session")
                }
                ("GET", "/latest/meta-data/spot/instance-action") if has_session => {
                    *token_uses -= 1;
                    end.map_or(Response::empty(404), |end| {
                        let time = humantime::format_rfc3339_seconds(end).to_string();
                        Response::with_json(200, json!({"action": "terminate", "time": time}))
                    })
                }
                ("GET", "/computeMetadata/v1/instance/preempted") if header("metadata-flavor") == Some("Google") => {
                    text(if end.is_some() { "TRUE" } else { "FALSE" })
                }
                ("GET", "/metadata/instance/compute/name") if is_for_azure => text("pool_3"),
                ("GET", "/metadata/scheduledevents") if is_for_azure => {
                    let event = |kind, machine, at| json!({"EventType": kind, "Resources": [machine], "EventStatus": "Scheduled", "NotBefore": httpdate::fmt_http_date(at)});
                    let (now, week) = (SystemTime::now(), Duration::from_secs(7 * 86400));
                    let mut events = vec![
                        event("Freeze", "pool_3", now),
                        event("Preempt", "pool_4", now),
                        event("Redeploy", "pool_3", now + week),
                    ];
                    events.extend(end.map(|end| event("Preempt", "pool_3", end)));
                    Response::with_json(200, json!({"DocumentIncarnation": 1, "Events": events}))
                }
                _ => Response::empty(401),
            };
            looks.fetch_add(1, SeqCst);
            Reply::Answer(response)
        });
        metadata
    }

    fn watched_by(&self, spec: Spec, cloud: &str) -> Spec {
        spec.env("RUNNER_STOP_NOTICE", cloud).env("RUNNER_STOP_NOTICE_ENDPOINT", &self.url)
    }

    fn wait_for_looks(&self, runner: &Container, count: usize) {
        runner.wait_for_processes("more looks", |_| self.looks.load(SeqCst) >= count);
    }
}

#[test]
fn each_cloud_stops_new_work_and_a_short_job_finishes() {
    for (cloud, warning) in [("aws", "ends in 9m 5"), ("gcp", "ends in 29s"), ("azure", "ends in 9m 5")] {
        let (scene, metadata) = (Scene::new(), Metadata::start());
        let (runner, step) = scene.busy(metadata.watched_by(scene.token(), cloud));
        scene.queue_next_job();
        metadata.wait_for_looks(&runner, if cloud == "aws" { 6 } else { 3 });
        assert!(!runner.log().contains("stop requested"));
        metadata.doomed.store(true, SeqCst);
        runner.wait_for_log("draining");
        step.open();

        scene.ends_with(&runner, Outcome::Succeeded);
        assert_eq!(scene.github.verdict().outcome("next"), Outcome::Queued);
        assert!(runner.log().contains(warning) || runner.log().contains("ends in 10m"), "{cloud}");
        assert!(!runner.log().contains("cannot read stop notices"));
    }
}

#[test]
fn a_long_job_is_reported_before_the_machine_goes_and_no_later_notice_extends_that() {
    let scene = Scene::new();
    let file = scene.pod.path("notice");
    let (runner, _step) = scene.busy(scene.jit().env("RUNNER_STOP_NOTICE", format!("file:{}", file.display())));
    let noticed = Instant::now();
    std::fs::write(&file, "24s\n").unwrap();
    runner.wait_for_log("draining");
    std::fs::write(&file, "1h").unwrap();
    runner.exec([SUPERVISOR, "prestop", "--no-wait", "--within", "1h"]);

    scene.ends_with(&runner, Outcome::Failed);
    let reported = scene.github.verdict().job(JOB).reported_at.unwrap() - noticed;
    assert!((11..24).contains(&reported.as_secs()), "{reported:?}");
}

#[test]
fn an_empty_notice_file_is_an_ordinary_stop() {
    let scene = Scene::new();
    let file = scene.pod.path("notice");
    let (runner, step) = scene.busy(scene.jit().env("RUNNER_STOP_NOTICE", format!("file:{}", file.display())));
    std::fs::write(&file, "").unwrap();
    runner.wait_for_log("stop requested by a notice; draining: job \"build\" has 59m 45s");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_source_that_does_not_work_warns_once_and_changes_nothing() {
    let (scene, mut metadata) = (Scene::new(), Metadata::start());
    metadata.url += "/elsewhere";
    let (runner, step) = scene.busy(metadata.watched_by(scene.jit(), "aws"));
    metadata.wait_for_looks(&runner, 3);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(runner.log().matches("cannot read stop notices").count(), 1);
}

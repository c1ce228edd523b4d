//! GitHub is down when the pod starts.

use std::time::Instant;

use rig::{Fault, Job, Outcome};

use crate::fixtures::*;
use crate::scene::*;

#[test]
fn an_outage_at_the_start_is_outlasted_with_every_credential() {
    let modes: [Mode; 3] =
        [|scene| one_job(scene.token()), |scene| one_job(by_pat(scene)), |scene| one_job(by_app(scene))];
    let pods = modes.map(|mode| {
        let scene = Scene::new();
        let outage = scene.github.inject("*", "/", Fault::status(502));
        scene.github.queue(Job::new(JOB).run("true"));
        (scene.pod.start(mode(&scene)), outage, scene)
    });
    let over = Instant::now() + secs(12);
    for (runner, outage, _) in &pods {
        assert!(!runner.exits_by(over), "{}", runner.log());
        outage.clear();
    }
    for (runner, _, scene) in &pods {
        scene.ends_with(runner, Outcome::Succeeded);
        assert!(runner.log().matches("registration failed").count() <= 5, "{}", runner.log());
    }
}

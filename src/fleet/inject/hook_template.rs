//! Finds a hook template of the user's own in the input's ConfigMaps, and gives it the runner's grace period.

use std::collections::HashMap;
use std::path::Path;

use serde_json::json;

use super::input::Object;
use super::job_pod::{self, Need};
use super::pod::RunnerPod;
use super::verdict::Review;
use super::{container, embedded, grace};
use crate::fleet::manifest::Node;
use crate::runner::container_hooks::TEMPLATE;

/// The runners whose own template has not been seen yet, by the name and the namespace of its ConfigMap.
#[derive(Default)]
pub struct OwnTemplates(HashMap<String, HashMap<String, Vec<User>>>);

struct User {
    /// The index of the runner's review.
    review: usize,
    /// The template's key in the ConfigMap.
    key: String,
    need: Need,
}

impl OwnTemplates {
    /// Notes the runner if it has a template of its own. One that is not in a ConfigMap is never found.
    pub fn add(&mut self, pod: &RunnerPod, namespace: &str, review: usize) {
        if job_pod::in_kubernetes_mode(pod) && job_pod::has_own_template(pod) {
            let (config_map, key) = mounted_key(pod).unwrap_or_default();
            let users = self.0.entry(config_map).or_default().entry(namespace.into()).or_default();
            users.push(User { review, key, need: Need::of(pod) });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Checks the templates in a ConfigMap for the runners that use them. With `extend`, a template that has no grace
    /// period first gets that of its first user.
    pub fn settle(&mut self, config_map: &mut Object, extend: bool, reviews: &mut [Review]) -> Result<(), String> {
        let mut templates: HashMap<String, Option<Node>> = HashMap::new();
        for User { review, key, need } in self.take_users(config_map) {
            let text = config_map.node().at(&["data", &key]);
            // The container hooks require the template to be a map.
            let read = || embedded::read(text.text()).ok().filter(Node::is_map);
            let Some(template) = templates.entry(key.clone()).or_insert_with(read) else {
                reviews[review].doubts.push(not_seen(need));
                continue;
            };
            if extend && template.at(&["spec", grace::FIELD]).is_null() {
                template.entry("spec").set(grace::FIELD, json!(need.grace_seconds));
                let changed =
                    embedded::rewrite(text.text(), template).map_err(|cause| config_map.locate(text.remark(cause)))?;
                config_map.edit().entry("data").set(&key, changed.as_str());
            }
            reviews[review].faults.extend(need.fault(template));
        }
        Ok(())
    }

    pub fn doubt_the_rest(self, reviews: &mut [Review]) {
        for user in self.0.into_values().flat_map(HashMap::into_values).flatten() {
            reviews[user.review].doubts.push(not_seen(user.need));
        }
    }

    /// An object without a namespace is installed in one that is unknown here, so it matches any.
    fn take_users(&mut self, config_map: &Object) -> Vec<User> {
        let Some(by_namespace) = self.0.get_mut(config_map.metadata("name")) else { return Vec::new() };
        let mut users: Vec<_> = match config_map.metadata("namespace") {
            "" => std::mem::take(by_namespace).into_values().flatten().collect(),
            namespace => [namespace, ""].iter().filter_map(|name| by_namespace.remove(*name)).flatten().collect(),
        };
        users.sort_by_key(|user| user.review);
        users
    }
}

fn not_seen(need: Need) -> String {
    format!(
        "the hook template that {TEMPLATE} names is not in the input; unless it has spec.{}: {}, a drain kills the job's \
         own pod after {} s; set that, or give its ConfigMap too",
        grace::FIELD,
        need.grace_seconds,
        grace::KUBERNETES_DEFAULT
    )
}

fn mounted_key(pod: &RunnerPod) -> Option<(String, String)> {
    let (volume, file) = container::on_volume(pod.runner(), container::variable(pod.runner(), TEMPLATE)?)?;
    let source = pod.volume(volume).get("configMap");
    let renamed = source.get("items").items().iter().find(|item| Path::new(item.get("path").text()) == file);
    let key = renamed.map_or(file.to_str()?, |item| item.get("key").text());
    Some((source.name().into(), key.into()))
}

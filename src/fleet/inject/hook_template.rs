//! Finds a hook template of the user's own in the input's ConfigMaps, and gives it the runner's grace period.

use std::path::Path;

use serde_json::json;

use super::input::Objects;
use super::job_pod::{self, Need, TEMPLATE};
use super::pod::RunnerPod;
use super::verdict::Review;
use super::{container, embedded, grace};
use crate::fleet::manifest::Node;

/// A runner's use of a template of its own.
pub struct OwnTemplate {
    /// The ConfigMap that is mounted at the template's path, and the key in it. Both are empty for any other source.
    pub config_map: String,
    key: String,
    namespace: String,
    need: Need,
}

impl OwnTemplate {
    pub fn of(pod: &RunnerPod, namespace: &str) -> Option<Self> {
        if !job_pod::in_kubernetes_mode(pod) || !job_pod::has_own_template(pod) {
            return None;
        }
        let (config_map, key) = mounted_key(pod).unwrap_or_default();
        Some(Self { config_map, key, namespace: namespace.into(), need: Need::of(pod) })
    }

    /// Adds the grace period to the template, if it is in the input and has none.
    pub fn extend(&self, objects: &mut Objects) -> Result<(), String> {
        let Some((index, mut template)) = self.find(objects) else { return Ok(()) };
        if template.at(&["spec", grace::FIELD]).is_null() {
            template.entry("spec").set(grace::FIELD, json!(self.need.grace_seconds));
            let object = &mut objects.kept[index];
            let text = object.node().at(&["data", &self.key]);
            let changed =
                embedded::rewrite(text.text(), &template).map_err(|cause| object.locate(text.remark(cause)))?;
            object.edit().entry("data").set(&self.key, changed.as_str());
        }
        Ok(())
    }

    pub fn review(&self, objects: &Objects, review: &mut Review) {
        match self.find(objects) {
            Some((_, template)) => review.faults.extend(self.need.fault(&template)),
            None => review.doubts.push(format!(
                "the hook template that {TEMPLATE} names is not in the input; unless it has spec.{}: {}, a drain kills \
                 the job's own pod after {} s; set that, or give its ConfigMap too",
                grace::FIELD,
                self.need.grace_seconds,
                grace::KUBERNETES_DEFAULT
            )),
        }
    }

    /// The container hooks require the template to be a map.
    fn find(&self, objects: &Objects) -> Option<(usize, Node)> {
        let index = objects.config_map(&self.namespace, &self.config_map)?;
        let template = embedded::read(objects.kept[index].node().at(&["data", &self.key]).text()).ok()?;
        template.is_map().then_some((index, template))
    }
}

fn mounted_key(pod: &RunnerPod) -> Option<(String, String)> {
    let (volume, file) = container::on_volume(pod.runner(), container::variable(pod.runner(), TEMPLATE)?)?;
    let source = pod.volume(volume).get("configMap");
    let renamed = source.get("items").items().iter().find(|item| Path::new(item.get("path").text()) == file);
    let key = renamed.map_or(file.to_str()?, |item| item.get("key").text());
    Some((source.name().into(), key.into()))
}

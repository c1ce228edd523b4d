//! One scale set's values: the pod that they make, what they leave unknown, and where each change to that pod belongs.

use serde_json::json;

use super::chart::{self, Rendering};
use super::layer::{self, Layer};
use crate::fleet::inject::input::{Object, Objects};
use crate::fleet::inject::pod::{CONTAINERS, INIT_CONTAINERS, RunnerPod};
use crate::fleet::inject::{embedded, sops};
use crate::fleet::manifest::{Node, Remark};

/// The lists in the pod's spec that `inject` changes.
const LISTS: [&str; 3] = [CONTAINERS, INIT_CONTAINERS, "volumes"];
/// The maps in the template whose entries `inject` changes.
const MAPS: [&[&str]; 2] = [&["spec"], &["metadata", "annotations"]];

const DEFAULT_RUNNER: &str = "these values had no containers, so the chart's default runner is now written in them; if \
    another file or --set gives template.spec.containers, undo this and pass that file to `inject`";

pub struct ScaleSet {
    /// The index of the release's object, or of the values file.
    pub object: usize,
    pub subject: String,
    pub namespace: String,
    pub can_be_changed: bool,
    pub doubts: Vec<String>,
    /// The key under which an enclosing chart has these values.
    scope: Option<String>,
    layers: Vec<Layer>,
    shows_the_containers: bool,
    mode: String,
    rendering: Rendering,
    /// The pod template as the merged values have it, and as they should have it.
    template: Node,
    wanted: Node,
}

impl ScaleSet {
    pub(super) fn new(
        index: usize,
        object: &Object,
        namespace: &str,
        scope: Option<String>,
        layers: Vec<Layer>,
    ) -> Self {
        let values = scoped(&layer::merge(&layers), &scope).clone();
        let mut set = Self {
            object: index,
            subject: scope.as_ref().map_or(object.to_string(), |key| format!("{object}, {}", key.escape_debug())),
            namespace: namespace.into(),
            can_be_changed: true,
            doubts: Vec::new(),
            shows_the_containers: true,
            mode: values.at(&["containerMode", "type"]).text().into(),
            rendering: Rendering::default(),
            template: values.get("template").clone(),
            wanted: values.get("template").clone(),
            scope,
            layers,
        };
        set.weigh_the_unknown();
        set
    }

    /// Finds out what the layers that cannot be read or written may do to the pod.
    fn weigh_the_unknown(&mut self) {
        let prefix = self.scope.as_ref().map_or(String::new(), |key| format!("{key}."));
        for (position, layer) in self.layers.iter().enumerate() {
            let is_open = |list: &&str| self.owner(&["spec", list]).is_none_or(|owner| owner < position);
            let (place, remedy, lists): (_, _, Vec<_>) = match layer {
                Layer::Given { .. } => continue,
                Layer::Hidden { place, remedy } => {
                    (place.clone(), *remedy, LISTS.into_iter().filter(is_open).collect())
                }
                Layer::Parameter { name, value } => {
                    let key = name.strip_prefix(&prefix).unwrap_or_default();
                    if let ("containerMode.type", Some(mode)) = (key, value) {
                        self.mode = mode.clone();
                        continue;
                    }
                    let Some(lists) = self.lists_in_the_way_of(key) else { continue };
                    (format!("the parameter {name}"), "move that into the values", lists)
                }
            };
            let place = place.escape_debug();
            self.can_be_changed &= lists.is_empty();
            self.shows_the_containers &= !lists.contains(&CONTAINERS);
            self.doubts.push(match lists.join(", ") {
                none if none.is_empty() => format!(
                    "some of its values are in {place}, so its containerMode, its nodes or its grace period may not be \
                     what they seem here; check the running pods with `inject --check`"
                ),
                lists => format!(
                    "`inject` cannot change these values, since Helm does not merge lists, and the pod's {lists} may be \
                     set in {place}; {remedy}"
                ),
            });
        }
        match self.mode.as_str() {
            _ if !self.shows_the_containers => {}
            "dind" => self.doubts.push(chart::PLAIN_DIND.into()),
            mode if embedded::has_placeholder(mode) => self.doubts.push(
                "its containerMode is filled in later, and kubernetes mode needs more than the others; give those scale \
                 sets values of their own, with the mode written out"
                    .into(),
            ),
            _ => {}
        }
    }

    /// Returns the lists that `inject` cannot change beside a parameter with this key, or None if the parameter does not
    /// bear on `inject`. A parameter names an item by its index, and `inject` moves no container.
    fn lists_in_the_way_of(&self, key: &str) -> Option<Vec<&'static str>> {
        let in_spec = key.strip_prefix("template.spec.").unwrap_or_default();
        let is_harmless = in_spec.starts_with(CONTAINERS)
            && (key.ends_with("].image") || key.contains("].resources."))
            && self.owner(&["spec", CONTAINERS]).is_some();
        let lists =
            LISTS.into_iter().filter(|list| in_spec.starts_with(list) || matches!(key, "template" | "template.spec"));
        let lists: Vec<_> = lists.collect();
        let bears_on_it =
            !lists.is_empty() || key.starts_with("containerMode") || in_spec.starts_with("terminationGrace");
        (bears_on_it && !is_harmless).then_some(lists)
    }

    /// Returns the position of the last layer that has a value at this path in the template.
    fn owner(&self, path: &[&str]) -> Option<usize> {
        let has_it = |values: &Node| !scoped(values, &self.scope).get("template").at(path).is_null();
        self.layers.iter().rposition(|layer| layer.values().is_some_and(has_it))
    }

    /// Returns the pod as the chart would render it, or None if its containers may be defined outside the input.
    pub fn pod(&mut self) -> Result<Option<RunnerPod>, Remark> {
        if !self.shows_the_containers {
            return Ok(None);
        }
        let mut object = Node::from(json!({}));
        let template = object.entry_at(&["spec", "template"]);
        *template = self.template.clone();
        // A template of any other shape is refused below.
        if [&*template, template.get("spec")].iter().all(|node| node.is_map() || node.is_null()) {
            let containers = template.entry_at(&["spec", CONTAINERS]);
            if containers.is_null() {
                *containers = chart::default_containers();
            }
            self.rendering = Rendering::apply(&self.mode, containers);
        }
        RunnerPod::find("AutoscalingRunnerSet", &object, &[])
    }

    /// Takes the changed pod. Returns a note for the user, if there is one.
    pub fn take_changes(&mut self, pod: RunnerPod) -> Option<&'static str> {
        self.wanted = pod.template;
        self.rendering.undo(self.wanted.entry_at(&["spec", CONTAINERS]));
        let is_a_lone_file = matches!(&self.layers[..], [Layer::Given { place, .. }] if place.path.is_empty());
        (is_a_lone_file && self.owner(&["spec", CONTAINERS]).is_none()).then_some(DEFAULT_RUNNER)
    }

    /// Writes each changed entry into the layer that has it. A new one goes beside the containers, or else into the last
    /// layer that has any values and is not encrypted.
    fn write(&self, objects: &mut Objects) -> Result<(), String> {
        let last = |test: fn(&Node) -> bool| self.layers.iter().rposition(|layer| layer.values().is_some_and(test));
        let home = (self.owner(&["spec", CONTAINERS]))
            .or(last(|values| values.is_map() && !sops::is_encrypted(values)))
            .or(last(|_| true));
        let entries = MAPS
            .iter()
            .flat_map(|map| self.wanted.at(map).entries().map(|(key, value)| ([map, &[key][..]].concat(), value)));
        let changes: Vec<_> = entries.filter(|(path, value)| self.template.at(path) != *value).collect();
        for (position, place) in
            self.layers.iter().enumerate().filter_map(|(position, layer)| Some((position, layer.place()?)))
        {
            let mut own = changes.iter().filter(|(path, _)| self.owner(path).or(home) == Some(position)).peekable();
            if own.peek().is_some() {
                let mut values = place.read(objects)?;
                let template = values.entry_at(&Vec::from_iter(self.scope.as_deref())).entry("template");
                own.for_each(|(path, value)| *template.entry_at(path) = (*value).clone());
                place.write(values, objects)?;
            }
        }
        Ok(())
    }

    fn verify(&self, objects: &Objects) -> Result<(), String> {
        let mut layers = self.layers.clone();
        for layer in &mut layers {
            if let Layer::Given { place, values } = layer {
                *values = place.read(objects)?;
            }
        }
        let merged = layer::merge(&layers);
        let template = scoped(&merged, &self.scope).get("template");
        let entries = |template: &Node, map: &[&str]| template.at(map).entries().count();
        let is_as_wanted = |map: &&[&str]| {
            entries(template, map) == entries(&self.wanted, map)
                && self.wanted.at(map).entries().all(|(key, value)| template.at(map).get(key) == value)
        };
        match MAPS.iter().all(is_as_wanted) {
            true => Ok(()),
            false => Err(format!(
                "{}: it shares values with a scale set that needs other changes, such as one in another container mode or \
                 on Windows; give each its own template.spec.containers, initContainers and volumes",
                self.subject
            )),
        }
    }
}

/// Writes the changes of all the scale sets. Several may share a layer, so each is then checked against the result.
pub fn store(sets: &[ScaleSet], objects: &mut Objects) -> Result<(), String> {
    sets.iter().try_for_each(|set| set.write(objects))?;
    if sets.len() > 1 { sets.iter().try_for_each(|set| set.verify(objects)) } else { Ok(()) }
}

fn scoped<'a>(values: &'a Node, scope: &Option<String>) -> &'a Node {
    scope.as_ref().map_or(values, |key| values.get(key))
}

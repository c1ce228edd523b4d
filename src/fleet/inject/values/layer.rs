//! Reads, merges and writes the layers of a release's values.

use std::path::{Component, Path, PathBuf};

use serde_json::json;

use super::release::Reference;
use crate::fleet::inject::embedded;
use crate::fleet::inject::input::Objects;
use crate::fleet::manifest::Node;

#[derive(Clone)]
pub enum Layer {
    Given {
        place: Place,
        values: Node,
    },
    Parameter {
        name: String,
        value: Option<String>,
    },
    /// Values that are not in the input. `place` says where they are.
    Hidden {
        place: String,
        remedy: &'static str,
    },
}

/// Where a layer is in the kept objects. A step of the path is a map's key, or an index in a list.
#[derive(Clone)]
pub struct Place {
    pub object: usize,
    pub path: Vec<String>,
}

const GIVE_IT: &str = "give that too, or have later values set these lists, as [] if it has none";
const COPY_THEM: &str = "have later values set these lists, as [] if it has none, or use the chart's policy";

impl Layer {
    /// `owner` is the index of the object that has the reference.
    pub fn read(reference: &Reference, owner: usize, objects: &Objects) -> Result<Self, String> {
        let missing =
            |place| Ok(Self::Hidden { place: format!("{place}, which is not in the input"), remedy: GIVE_IT });
        let place = match reference {
            Reference::Inline(path) => Place { object: owner, path: path.clone() },
            Reference::File(path) => match file_ending_with(path, objects) {
                Some(object) => Place { object, path: Vec::new() },
                None => return missing(path.to_string_lossy().into_owned()),
            },
            Reference::ConfigMap { name, key } => {
                match objects.config_map(objects.kept[owner].metadata("namespace"), name) {
                    Some(object) => Place { object, path: vec!["data".into(), key.clone()] },
                    None => return missing(format!("the ConfigMap {name}")),
                }
            }
            Reference::Parameter { name, value } => {
                return Ok(Self::Parameter { name: name.clone(), value: value.clone() });
            }
            Reference::Patched => return missing("the HelmRelease that this one patches".into()),
            Reference::Hidden(place) => return Ok(Self::Hidden { place: place.clone(), remedy: COPY_THEM }),
        };
        Ok(Self::Given { values: place.read(objects)?, place })
    }

    pub fn place(&self) -> Option<&Place> {
        if let Self::Given { place, .. } = self { Some(place) } else { None }
    }

    pub fn values(&self) -> Option<&Node> {
        if let Self::Given { values, .. } = self { Some(values) } else { None }
    }
}

impl Place {
    pub fn read(&self, objects: &Objects) -> Result<Node, String> {
        let node = self.node(objects);
        let values = if node.is_map() || node.is_list() { Ok(node.clone()) } else { embedded::read(node.text()) };
        match values {
            Ok(values) if values.is_map() || values.is_null() => Ok(values),
            Ok(_) => Err("the values must be a map of keys and values".into()),
            Err(cause) => Err(format!("the values cannot be read: {cause}")),
        }
        .map_err(|problem| objects.kept[self.object].locate(node.remark(problem)))
    }

    pub fn write(&self, values: Node, objects: &mut Objects) -> Result<(), String> {
        let old = self.node(objects);
        let new = match old.text() {
            "" => values,
            text => {
                let changed = embedded::rewrite(text, &values);
                changed.map_err(|cause| objects.kept[self.object].locate(old.remark(cause)))?.as_str().into()
            }
        };
        *self.path.iter().fold(objects.kept[self.object].edit(), |node, step| match step.parse::<usize>() {
            Ok(index) if node.is_list() => &mut node.items_mut()[index],
            _ => node.entry(step),
        }) = new;
        Ok(())
    }

    fn node<'a>(&self, objects: &'a Objects) -> &'a Node {
        self.path.iter().fold(objects.kept[self.object].node(), |node, step| {
            step.parse().ok().and_then(|index: usize| node.items().get(index)).unwrap_or(node.get(step))
        })
    }
}

/// Merges the layers that are in the input, as Helm does.
pub fn merge(layers: &[Layer]) -> Node {
    fn merge_into(base: &mut Node, over: &Node) {
        for (key, value) in over.entries() {
            match base.entry(key) {
                old if old.is_map() && value.is_map() => merge_into(old, value),
                old => *old = value.clone(),
            }
        }
    }
    let mut merged = json!({}).into();
    layers.iter().filter_map(Layer::values).for_each(|values| merge_into(&mut merged, values));
    merged
}

/// A release names a file from the root of its repository, which is not known here. So the file is the only input
/// whose path ends in the same way.
fn file_ending_with(path: &Path, objects: &Objects) -> Option<usize> {
    let end = normalised(path);
    let mut matches = objects.files_named(end.file_name()?).iter().filter(|index| {
        let given = objects.kept[**index].input.path.as_deref().and_then(|given| std::path::absolute(given).ok());
        given.is_some_and(|given| normalised(&given).ends_with(&end))
    });
    matches.next().copied().filter(|_| matches.next().is_none())
}

fn normalised(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, component| {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => drop(path.pop()),
            Component::CurDir | Component::RootDir | Component::Prefix(_) => {}
        }
        path
    })
}

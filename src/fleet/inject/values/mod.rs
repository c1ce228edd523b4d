//! Finds the values of ARC's scale-set chart in the input, and writes a changed pod back into them.
//!
//! Helm merges a release's values from several layers, such as files and the values inside a HelmRelease. It merges
//! maps, but a list in a later layer replaces the earlier one. So a list is changed only in the layer that has the last
//! word on it, and none is changed or added if a layer that we cannot see may have one.

mod chart;
mod layer;
mod release;
mod scale_set;

use std::collections::{HashMap, HashSet};

use layer::{Layer, Place};
use release::{Chart, Reference};
pub use scale_set::{ScaleSet, store};

use super::input::{Object, Objects};
use crate::fleet::manifest::{Node, Remark};

const PATCHED: &str = "what the chart renders is patched after `inject` has run, and a patch can add a container that is \
    not held, or replace the command or the volumes; check the running pods with `inject --check`";

pub enum Role {
    /// The object has no values.
    None,
    /// The object has all the values of its releases.
    Whole,
    /// A values file, or an object that may share values with others.
    Linked,
}

pub fn role(object: &Object, is_one_of_several_files: bool) -> Result<Role, Remark> {
    let (node, releases) = (object.node(), release::all_in(object));
    if !releases.is_empty() {
        let is_outside = |reference: &Reference| matches!(reference, Reference::File(_) | Reference::ConfigMap { .. });
        let may_be_patched = object.kind() == "HelmRelease" && is_one_of_several_files;
        let is_linked = may_be_patched || releases.iter().flat_map(|release| &release.references).any(is_outside);
        return Ok(if is_linked { Role::Linked } else { Role::Whole });
    }
    if !object.kind().is_empty() || !node.is_map() {
        Ok(Role::None)
    } else if chart::is_for_the_experimental_chart(node) {
        Err(node.remark(
            "these are for ARC's experimental chart, whose values cannot give the runner a hook or a mount in every \
             mode; use `inject` as that chart's post-renderer",
        ))
    } else if ["containers", "template", "githubConfigUrl"].iter().any(|key| !node.at(&["spec", key]).is_null()) {
        Err(node.remark("this has a spec but no kind, so it is neither a manifest nor a chart's values; add its kind"))
    } else {
        // Any file may be a layer of some release, but only its first document can be.
        let matters = !chart::scopes(node, Chart::Unknown).is_empty() || object.is_a_file();
        Ok(if matters { Role::Linked } else { Role::None })
    }
}

/// Returns the names of the ConfigMaps from which the kept objects take values.
pub fn config_maps(objects: &Objects) -> HashSet<String> {
    let references = objects.kept.iter().flat_map(release::all_in).flat_map(|release| release.references);
    let name = |reference| if let Reference::ConfigMap { name, .. } = reference { Some(name) } else { None };
    references.filter_map(name).collect()
}

pub fn scale_sets(objects: &Objects) -> Result<Vec<ScaleSet>, String> {
    let (mut sets, mut claimed) = (Vec::new(), HashSet::new());
    let releases: Vec<_> = objects.kept.iter().map(release::all_in).collect();
    let mut unpatched: HashMap<_, Vec<_>> = HashMap::new();
    for (index, object) in objects.kept.iter().enumerate().filter(|(_, object)| object.kind() == "HelmRelease") {
        let whole = releases[index].iter().filter(|release| !release.is_a_patch());
        unpatched.entry(object.metadata("name")).or_default().extend(whole.map(|release| (index, release)));
    }
    for (index, object) in objects.kept.iter().enumerate() {
        for release in &releases[index] {
            // A patch's layers lie on those of the one HelmRelease that has its name.
            let base = match unpatched.get(object.metadata("name")).map(Vec::as_slice) {
                Some([base]) if release.is_a_patch() => Some(*base),
                _ => None,
            };
            let inherited =
                base.into_iter().flat_map(|(owner, base)| base.references.iter().map(move |from| (from, owner)));
            let own = release.references.iter().skip(base.iter().count()).map(|from| (from, index));
            let layers = inherited.chain(own).map(|(from, owner)| Layer::read(from, owner, objects));
            let chart = base.map_or(release.chart, |(_, base)| base.chart);
            let layers: Vec<_> = match layers.collect() {
                Ok(layers) => layers,
                Err(error) if chart == Chart::ScaleSet => return Err(error),
                // The values of other charts are not ours to judge.
                Err(_) => continue,
            };
            for scope in chart::scopes(&layer::merge(&layers), chart) {
                claimed.extend(layers.iter().filter_map(|layer| Some(layer.place()?.object)));
                let mut set = ScaleSet::new(index, object, &release.namespace, scope, layers.clone());
                if release.pod_may_be_patched || base.is_some_and(|(_, base)| base.pod_may_be_patched) {
                    set.doubts.push(PATCHED.into());
                }
                sets.push(set);
            }
        }
    }
    let is_bare = |(index, object): &(usize, &Object)| object.kind().is_empty() && !claimed.contains(index);
    let files = objects.kept.iter().enumerate().filter(is_bare);
    let files = files.flat_map(|(index, object)| {
        chart::scopes(object.node(), Chart::Unknown).into_iter().map(move |scope| BareFile { index, object, scope })
    });
    sets.extend(of_bare_files(&files.collect::<Vec<_>>()));
    Ok(sets)
}

/// A values file that no release in the input names.
struct BareFile<'a> {
    index: usize,
    object: &'a Object<'a>,
    scope: Option<String>,
}

impl BareFile<'_> {
    fn has(&self, path: &[&str]) -> bool {
        !self.values().at(path).is_null()
    }

    fn values(&self) -> &Node {
        self.scope.as_ref().map_or(self.object.node(), |key| self.object.node().get(key))
    }
}

/// Each file is a scale set of its own. But if one of several has no `githubConfigUrl`, they may be layers of each
/// other, in an order that only Helm's command line tells. A file without containers is then not changed, and neither
/// is any other if that file has a say in the pod.
fn of_bare_files(files: &[BareFile]) -> Vec<ScaleSet> {
    const CONTAINERS: &[&str] = &["template", "spec", "containers"];
    const POD: [&[&str]; 3] =
        [&["containerMode"], &["template", "spec", "volumes"], &["template", "spec", "initContainers"]];
    const LAYERED: &str = "give only the file that has the whole pod template and containerMode, and move any part of \
        those into it";
    let hidden = |place: String| Layer::Hidden { place, remedy: LAYERED };
    let may_be_layers = files.iter().any(|file| file.index != files[0].index)
        && files.iter().any(|file| !file.has(&["githubConfigUrl"]));
    let partial = files.iter().find(|file| !file.has(CONTAINERS) && POD.iter().any(|path| file.has(path)));
    let scale_set = |file: &BareFile| {
        let own =
            Layer::Given { place: Place { object: file.index, path: Vec::new() }, values: file.object.node().clone() };
        let other = match partial {
            _ if !may_be_layers => None,
            _ if !file.has(CONTAINERS) => Some(hidden("another of the files that were given".into())),
            partial => partial.map(|partial| hidden(partial.object.to_string())),
        };
        ScaleSet::new(file.index, file.object, "", file.scope.clone(), [own].into_iter().chain(other).collect())
    };
    files.iter().map(scale_set).collect()
}

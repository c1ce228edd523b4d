//! Knows where Flux, Argo CD and Kustomize keep a Helm release's values, and in which order Helm gets them.

use std::path::{Path, PathBuf};

use crate::fleet::inject::input::Object;
use crate::fleet::manifest::Node;

pub const CHART: &str = "gha-runner-scale-set";

pub struct Release {
    pub chart: Chart,
    pub namespace: String,
    /// The layers of values. A later one wins.
    pub references: Vec<Reference>,
    /// Whether Kustomize may patch the pod in what the chart renders.
    pub pod_may_be_patched: bool,
}

impl Release {
    pub fn is_a_patch(&self) -> bool {
        matches!(self.references.first(), Some(Reference::Patched))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Chart {
    ScaleSet,
    /// Another chart, which may have ARC's as a dependency.
    Other,
    /// The input does not name the chart, so only the values can show which it is.
    Unknown,
}

pub enum Reference {
    /// A map or a string at this path in the release's own object. It may be absent.
    Inline(Vec<String>),
    /// A file whose path ends with this one.
    File(PathBuf),
    ConfigMap {
        name: String,
        key: String,
    },
    /// One value, as Helm's `--set` gives it. The value is None if it is kept elsewhere.
    Parameter {
        name: String,
        value: Option<String>,
    },
    /// The values of the object of the same kind and name, for which this one is a Kustomize patch.
    Patched,
    /// Values that no input can show. The text says where they are.
    Hidden(String),
}

pub fn all_in(object: &Object) -> Vec<Release> {
    let node = object.node();
    let is_in_group = |group: &str| node.get("apiVersion").text().starts_with(group);
    match object.kind() {
        "HelmRelease" => vec![flux(object)],
        "Application" if is_in_group("argoproj.io/") => argo_cd(node, &["spec"]),
        "ApplicationSet" if is_in_group("argoproj.io/") => argo_cd(node, &["spec", "template", "spec"]),
        "Kustomization" | "Component" | "" => {
            let dir = object.input.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
            let charts = node.get("helmCharts").items().iter().enumerate();
            charts.map(|(index, chart)| kustomize(node, chart, index, dir)).collect()
        }
        _ => Vec::new(),
    }
}

fn flux(object: &Object) -> Release {
    let spec = object.node().get("spec");
    let chart = spec.at(&["chart", "spec"]);
    let name = chart.get("chart").text();
    let (kind, dir) = match chart.at(&["sourceRef", "kind"]).text() {
        // A chartRef names an object, which people usually call after the chart.
        _ if name.is_empty() => (by_name(spec.at(&["chartRef", "name"]).text(), Chart::Unknown), None),
        "GitRepository" | "Bucket" => (by_name(name, Chart::Unknown), Some(name)),
        _ => (by_name(name, Chart::Other), None),
    };
    let patched = (name.is_empty() && spec.get("chartRef").is_null()).then_some(Reference::Patched);
    let files = chart.get("valuesFiles").words().into_iter().map(|file| match dir {
        Some(_) => Reference::File(file.into()),
        None => Reference::Hidden(format!("the chart's {file}")),
    });
    let (parameters, sources): (Vec<_>, Vec<_>) =
        spec.get("valuesFrom").items().iter().partition(|source| !source.get("targetPath").text().is_empty());
    let sources = sources.into_iter().map(|source| match source.get("kind").text() {
        "ConfigMap" => {
            let key = Some(source.get("valuesKey").text()).filter(|key| !key.is_empty()).unwrap_or("values.yaml");
            Reference::ConfigMap { name: source.name().into(), key: key.into() }
        }
        kind => Reference::Hidden(format!("the {kind} {}", source.name())),
    });
    let parameters = parameters
        .into_iter()
        .map(|source| Reference::Parameter { name: source.get("targetPath").text().into(), value: None });
    let references = patched
        .into_iter()
        .chain(own_values(kind, dir))
        .chain(files)
        .chain(sources)
        .chain([inline(&["spec", "values"])])
        .chain(parameters);
    let namespace = Some(spec.get("targetNamespace").text()).filter(|name| !name.is_empty());
    Release {
        chart: kind,
        namespace: namespace.unwrap_or(object.metadata("namespace")).into(),
        references: references.collect(),
        pod_may_be_patched: spec
            .get("postRenderers")
            .items()
            .iter()
            .any(|step| may_patch_the_pod(step.get("kustomize"))),
    }
}

fn argo_cd(object: &Node, spec_path: &[&str]) -> Vec<Release> {
    let spec = object.at(spec_path);
    let release = |source: &Node, source_path: &[&str]| {
        let (helm, dir) = (source.get("helm"), Some(source.get("path").text()).filter(|dir| !dir.is_empty()));
        // An OCI source names the chart in its URL, and has the path ".".
        let chart = match (source.get("chart").text(), dir) {
            ("", Some(".") | None) => by_name(source.get("repoURL").text(), Chart::Unknown),
            ("", Some(dir)) => by_name(dir, Chart::Unknown),
            (name, _) => by_name(name, Chart::Other),
        };
        let files = helm.get("valueFiles").words().into_iter().map(|file| match (file.strip_prefix('$'), dir) {
            // `$name/` stands for the root of another source's repository.
            (Some(other), _) => Reference::File(other.split_once('/').map_or(other, |(_, path)| path).into()),
            (None, Some(dir)) if !file.contains("://") => Reference::File(Path::new(dir).join(file)),
            (None, _) => Reference::Hidden(file.into()),
        });
        // Argo CD ignores `values` if there is a `valuesObject`.
        let has_text = helm.get("valuesObject").is_null() && !helm.get("values").text().trim().is_empty();
        let inline =
            inline(&[spec_path, source_path, &["helm", if has_text { "values" } else { "valuesObject" }]].concat());
        let parameters =
            ["parameters", "fileParameters"].iter().flat_map(|key| helm.get(key).items()).map(|parameter| {
                let value = Some(parameter.get("value")).filter(|value| !value.is_null());
                Reference::Parameter { name: parameter.name().into(), value: value.map(|value| value.text().into()) }
            });
        let patch = object
            .at(&["spec", "templatePatch"])
            .text()
            .contains("helm")
            .then(|| Reference::Hidden("templatePatch".into()));
        let is_a_patch = ["repoURL", "chart", "path"].iter().all(|key| source.get(key).is_null());
        let patched = is_a_patch.then(|| Reference::Hidden("the object that this one patches".into()));
        let references = patched
            .into_iter()
            .chain(own_values(chart, dir))
            .chain(files)
            .chain([inline])
            .chain(parameters)
            .chain(patch)
            .collect();
        let namespace = spec.at(&["destination", "namespace"]).text().into();
        Release { chart, namespace, references, pod_may_be_patched: false }
    };
    // Argo CD ignores `source` if there are `sources`.
    match spec.get("sources").items() {
        [] => vec![release(spec.get("source"), &["source"])],
        sources => sources
            .iter()
            .enumerate()
            .map(|(index, source)| release(source, &["sources", &index.to_string()]))
            .collect(),
    }
}

fn kustomize(kustomization: &Node, chart: &Node, index: usize, dir: &Path) -> Release {
    let file = |file: &str| Reference::File(dir.join(file));
    let main = Some(chart.get("valuesFile").text()).filter(|name| !name.is_empty()).map(file);
    let inline = inline(&["helmCharts", &index.to_string(), "valuesInline"]);
    let first = match chart.get("valuesMerge").text() {
        "merge" => [Some(inline), main],
        "replace" if !chart.get("valuesInline").is_null() => [Some(inline), None],
        _ => [main, Some(inline)],
    };
    let references =
        first.into_iter().flatten().chain(chart.get("additionalValuesFiles").words().into_iter().map(file));
    Release {
        chart: by_name(chart.name(), Chart::Other),
        namespace: chart.get("namespace").text().into(),
        references: references.collect(),
        pod_may_be_patched: may_patch_the_pod(kustomization),
    }
}

/// A patch is ruled out only if its target is plainly of another kind. Kustomize reads that kind as a regular expression.
fn may_patch_the_pod(kustomization: &Node) -> bool {
    let lists = ["patches", "patchesStrategicMerge", "patchesJson6902"];
    let patches = lists.iter().flat_map(|list| kustomization.get(list).items());
    patches.map(|patch| patch.at(&["target", "kind"]).text()).any(|kind| {
        matches!(kind, "" | "AutoscalingRunnerSet") || kind.contains(|letter: char| !letter.is_alphanumeric())
    })
}

fn by_name(name: &str, otherwise: Chart) -> Chart {
    if name.trim_end_matches('/').ends_with(CHART) { Chart::ScaleSet } else { otherwise }
}

/// The values file of a chart that is not ARC's own. `dir` is the chart's directory, if it comes from git.
fn own_values(chart: Chart, dir: Option<&str>) -> impl Iterator<Item = Reference> {
    match (chart, dir) {
        (Chart::ScaleSet, _) | (Chart::Unknown, None) => None,
        (_, Some(dir)) => Some(Reference::File(Path::new(dir).join("values.yaml"))),
        (Chart::Other, None) => Some(Reference::Hidden("the chart's own values.yaml".into())),
    }
    .into_iter()
}

fn inline(path: &[&str]) -> Reference {
    Reference::Inline(path.iter().map(|key| (*key).into()).collect())
}

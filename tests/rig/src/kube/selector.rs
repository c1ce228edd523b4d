//! Which objects a list or a watch asks for: a collection's path, and its label and field selectors.

use serde_json::Value;

use crate::http::{Request, text};

/// What the path of a request names.
#[derive(Clone)]
pub(super) struct Target {
    pub api_version: String,
    pub namespace: Option<String>,
    pub plural: String,
    pub name: Option<String>,
}

impl Target {
    pub fn parse(path: &str) -> Option<Self> {
        let parts = Vec::from_iter(path.split('/').skip(1));
        let (api_version, rest) = match parts.as_slice() {
            ["api", version, rest @ ..] => (version.to_string(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(namespace.to_string()), rest),
            _ => (None, rest),
        };
        Some(Self {
            api_version,
            namespace,
            plural: rest.first()?.to_string(),
            name: rest.get(1).map(|it| it.to_string()),
        })
    }

    pub fn has(&self, object: &Value) -> bool {
        let agrees = |wanted: &Option<String>, field| wanted.as_ref().is_none_or(|it| object["metadata"][field] == *it);
        object["apiVersion"] == self.api_version
            && plural_of(object) == self.plural
            && agrees(&self.namespace, "namespace")
            && agrees(&self.name, "name")
    }
}

pub(super) fn plural_of(object: &Value) -> String {
    format!("{}s", text(&object["kind"]).to_lowercase())
}

/// The fields that the mock can select by. A real server also refuses a field that is not on its list.
pub(super) const FIELDS: [&str; 9] = [
    "/metadata/name",
    "/metadata/namespace",
    "/spec/nodeName",
    "/status/phase",
    "/reason",
    "/type",
    "/source/component",
    "/involvedObject/kind",
    "/involvedObject/uid",
];

/// The value at a JSON pointer must be one of `values`, or exist if there are none. `holds` is false for the opposite.
struct Requirement {
    pointer: String,
    values: Vec<String>,
    holds: bool,
}

pub(super) struct Selector {
    pub target: Target,
    requirements: Vec<Requirement>,
}

impl Selector {
    pub fn of(target: Target, request: &Request) -> Result<Self, String> {
        let terms = |parameter| split_terms(request.parameter(parameter).unwrap_or_default());
        let mut requirements = Vec::new();
        for (label, values, holds) in terms("labelSelector").map(parse_term) {
            let pointer = format!("/metadata/labels/{}", label.replace('/', "~1"));
            requirements.push(Requirement { pointer, values, holds });
        }
        for (field, values, holds) in terms("fieldSelector").map(parse_term) {
            let pointer = format!("/{}", if field == "source" { "source.component" } else { field }.replace('.', "/"));
            if !FIELDS.contains(&pointer.as_str()) {
                return Err(format!("field label not supported: {field}"));
            }
            requirements.push(Requirement { pointer, values, holds });
        }
        Ok(Self { target, requirements })
    }

    pub fn selects(&self, object: &Value) -> bool {
        self.target.has(object)
            && self.requirements.iter().all(|Requirement { pointer, values, holds }| {
                let found = object.pointer(pointer).map(text);
                let is_listed = values.iter().any(|value| value == found.unwrap_or_default());
                *holds == if values.is_empty() { found.is_some() } else { is_listed }
            })
    }
}

/// Splits at each comma that is outside parentheses.
fn split_terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let is_separator = move |character| {
        inside = (inside || character == '(') && character != ')';
        character == ',' && !inside
    };
    selector.split(is_separator).map(str::trim).filter(|term| !term.is_empty())
}

fn parse_term(term: &str) -> (&str, Vec<String>, bool) {
    for (operator, holds) in [("!=", false), ("==", true), ("=", true), (" notin ", false), (" in ", true)] {
        if let Some((key, values)) = term.split_once(operator) {
            let values = values.trim_matches([' ', '(', ')']).split(',').map(|value| value.trim().to_owned());
            return (key.trim(), values.collect(), holds);
        }
    }
    (term.trim_start_matches('!'), Vec::new(), !term.starts_with('!'))
}

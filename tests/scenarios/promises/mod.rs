//! The two promises of `docs/upgrade.md`: a name that the manual has shown keeps working, and what a release has stored
//! opens in every later one. `tests/data/promises` has the names, and the files as the first release wrote them.

mod names;
mod saved_registration;
mod state_dir;
mod variables;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

#[track_caller]
fn data(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/promises").join(name);
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The paragraphs of a list in `tests/data/promises`, without those that are comments.
fn paragraphs(list: &str) -> impl Iterator<Item = &str> {
    list.split("\n\n").filter(|paragraph| !paragraph.starts_with('#'))
}

/// Describes each field of a JSON object as `NAME`, `NAME:TYPE` and `NAME=VALUE`. A nested field's name is its path,
/// with dots. A null has only its name.
fn fields(object: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for (name, value) in object.as_object().unwrap_or_else(|| panic!("{object} is no object")) {
        found.insert(name.clone());
        match value {
            Value::Null => {}
            Value::Object(_) => found.extend(fields(value).iter().map(|inner| format!("{name}.{inner}"))),
            Value::Array(_) => found.extend([format!("{name}:list")]),
            Value::Bool(_) => found.extend([format!("{name}:bool")]),
            Value::Number(number) => found.extend([format!("{name}:number"), format!("{name}={number}")]),
            Value::String(text) if humantime::parse_rfc3339(text).is_ok() => found.extend([format!("{name}:time")]),
            Value::String(text) => found.extend([format!("{name}:string"), format!("{name}={text}")]),
        }
    }
    found
}

//! Imports in `src/` point one way.

use std::fs;
use std::path::Path;

/// A module may import only those after it.
const LAYERS: [&str; 24] = [
    "commands",
    "cli",
    "settings",
    "fleet",
    "supervisor",
    "sidecar",
    "prepare",
    "registration",
    "outlets",
    "report",
    "runner",
    "github",
    "docker",
    "kube",
    "notice",
    "handshake",
    "manifest",
    "blind_spot",
    "http",
    "secret",
    "files",
    "wait",
    "duration",
    "process",
];
/// It imports nothing.
const CORE: &str = "lifecycle";

fn source_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

/// The first names of `crate::a::b`, and of `crate::{a, b}`.
fn imports(source: &str) -> Vec<&str> {
    let in_name = |character: char| character.is_alphanumeric() || character == '_';
    let names = source.split("crate::").skip(1).flat_map(|path| match path.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![path],
    });
    names.filter_map(|path| path.trim().split(|character| !in_name(character)).next()).collect()
}

#[test]
fn each_module_imports_only_those_below_it_and_only_commands_import_the_settings() {
    let depth = |name: &str| LAYERS.iter().chain([&CORE]).position(|layer| *layer == name);
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module == "main" {
            continue;
        }
        let own_depth = depth(module).unwrap_or_else(|| panic!("give {module} a place in LAYERS"));
        for import in imports(&source_of(&path)).into_iter().filter(|import| *import != module) {
            assert!(depth(import).is_none_or(|depth| depth > own_depth), "{module} imports {import}");
            assert!(import != "settings" || module == "commands", "{module} imports the settings");
        }
    }
}

#[test]
fn the_core_has_no_clock_and_no_input_or_output() {
    let source = source_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(CORE));
    for name in ["Instant", "SystemTime", "std::fs", "std::io", "std::env", "tokio", "tracing", "nix::", "libc"] {
        assert!(!source.contains(name), "{CORE} uses {name}");
    }
}

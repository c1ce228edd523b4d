//! The folders of `src/` show the design: imports point one way between them, and make no circle inside one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each may import only those after it.
const LAYERS: [&str; 8] = ["cli", "supervisor", "fleet", "runner", "clients", "state_dir", "os", "lifecycle"];
/// These keep constants and result types of their own.
const WITHOUT_THE_LIFECYCLE: [&str; 3] = ["clients", "state_dir", "os"];

/// A module's path from the crate's root, such as `["os", "files"]`.
type Module = Vec<String>;

/// The text of each module, without its comments.
fn modules() -> BTreeMap<Module, String> {
    fn read(path: &Path, module: Module, found: &mut BTreeMap<Module, String>) {
        let Ok(entries) = fs::read_dir(path) else {
            let text = fs::read_to_string(path).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            found.insert(module, Vec::from_iter(code).join("\n"));
            return;
        };
        for path in entries.map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let child = Some(name).filter(|name| name != "mod" && name != "main");
            read(&path, module.iter().cloned().chain(child).collect(), found);
        }
    }
    let mut found = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new(), &mut found);
    found
}

/// The paths in `text` that begin with `crate::` or `super::`, made absolute. `a::{b, c}` gives two.
fn paths(module: &Module, text: &str) -> Vec<Module> {
    let in_path = |character: char| character.is_alphanumeric() || "_:*".contains(character);
    let mut found = Vec::new();
    for (at, _) in text.match_indices("crate::").chain(text.match_indices("super::")) {
        let (stem, rest) = text[at..].split_at(text[at..].find(|character| !in_path(character)).unwrap());
        let group = rest.strip_prefix('{').map_or("", |group| group.split('}').next().unwrap());
        for last in group.split(',').map(str::trim).filter(|last| group.is_empty() || !last.is_empty()) {
            let mut path = module.clone();
            for name in format!("{stem}{last}").split("::") {
                match name {
                    "crate" => path.clear(),
                    "super" => _ = path.pop(),
                    "self" => {}
                    name => path.push(name.into()),
                }
            }
            found.push(path);
        }
    }
    found
}

/// Each module with a module that it imports from. Tests at the end of a file are left out.
fn imports() -> BTreeSet<(Module, Module)> {
    let modules = modules();
    let mut found = BTreeSet::new();
    for (module, text) in &modules {
        for mut path in paths(module, text.split("\nmod tests {").next().unwrap()) {
            while !modules.contains_key(&path) {
                path.pop();
            }
            found.insert((module.clone(), path));
        }
    }
    found
}

#[test]
fn src_has_the_entries_of_the_design() {
    let entries = BTreeSet::from_iter(modules().into_keys().filter_map(|module| module.into_iter().next()));
    assert_eq!(entries, LAYERS.map(String::from).into());
}

#[test]
fn each_layer_imports_only_those_below_it() {
    let depth = |name: &str| LAYERS.iter().position(|layer| *layer == name).unwrap();
    let imports = imports();
    assert!(imports.len() > 100, "the imports were not found");
    for (from, to) in &imports {
        let (Some(layer), Some(imported)) = (from.first(), to.first()) else { continue };
        assert!(depth(imported) >= depth(layer), "{from:?} imports {to:?}");
        assert!(imported != "lifecycle" || !WITHOUT_THE_LIFECYCLE.contains(&layer.as_str()), "{from:?} imports {to:?}");
    }
}

/// A `mod.rs` imports its children, so a child that imports from it closes a circle. Only tests may do that.
#[test]
fn no_folder_has_a_circle_inside() {
    let mut between_siblings = BTreeSet::new();
    for (from, to) in imports() {
        let shared = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
        let is_test = from.iter().any(|name| name == "tests" || name == "sim");
        assert!(shared < to.len() || to.is_empty() || from == to || is_test, "{from:?} imports from its parent {to:?}");
        if shared < from.len().min(to.len()) {
            between_siblings.insert((from[..=shared].to_vec(), to[..=shared].to_vec()));
        }
    }
    // An import of a module that imports nothing is in no circle. What cannot be removed that way leads into one.
    loop {
        let importers = BTreeSet::from_iter(between_siblings.iter().map(|(from, _)| from.clone()));
        if between_siblings.extract_if(.., |(_, to)| !importers.contains(to)).count() == 0 {
            break;
        }
    }
    assert_eq!(between_siblings, BTreeSet::new());
}

#[test]
fn the_lifecycle_has_no_clock_and_no_input_or_output() {
    for (module, text) in modules().iter().filter(|(module, _)| module.starts_with(&["lifecycle".into()])) {
        for name in ["Instant", "SystemTime", "std::fs", "std::io", "std::env", "tokio", "tracing", "nix::", "libc"] {
            assert!(!text.contains(name), "{module:?} uses {name}");
        }
    }
}

#[test]
fn the_files_that_the_guides_to_the_code_name_exist() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for page in ["CONTRIBUTING.md", "docs/architecture.md"] {
        let text = fs::read_to_string(root.join(page)).unwrap();
        let quoted = text.split('`').filter_map(|code| code.split(' ').next());
        let paths =
            Vec::from_iter(quoted.filter(|word| ["src/", "tests/", "docs/"].iter().any(|it| word.starts_with(it))));
        assert!(paths.len() > 5, "{page} names no files");
        paths.iter().for_each(|path| assert!(root.join(path).exists(), "{page} names {path}"));
    }
}

//! Reads, writes and deletes the five registration files that make a directory a registered runner.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::host::Host;
use crate::http::text;

const BOM: &str = "\u{feff}";

/// The fields of one registration file, read as leniently as the runner reads them: keys may be in any case, and any
/// value may be a string.
pub struct Fields(Value);

impl Fields {
    pub fn settings(root: &Path) -> Option<Self> {
        Self::read(root, ".runner")
    }

    pub fn credentials(root: &Path) -> Option<Self> {
        let file = Self::read(root, ".credentials")?;
        Some(Self(file.find("data")?.clone()))
    }

    /// A field's value as a string, which is empty if the field is absent.
    pub fn get(&self, key: &str) -> String {
        match self.find(key) {
            Some(Value::String(text)) => text.clone(),
            other => other.map(Value::to_string).unwrap_or_default(),
        }
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).eq_ignore_ascii_case("true")
    }

    fn find(&self, key: &str) -> Option<&Value> {
        let mut pairs = self.0.as_object()?.iter();
        Some(pairs.find(|(name, _)| name.eq_ignore_ascii_case(key))?.1)
    }

    fn read(root: &Path, name: &str) -> Option<Self> {
        let migrated = fs::read_to_string(root.join(format!("{name}_migrated")));
        let text = migrated.or_else(|_| fs::read_to_string(root.join(name))).ok()?;
        serde_json::from_str(text.trim_start_matches(BOM)).ok().map(Self)
    }
}

pub fn is_configured(root: &Path) -> bool {
    root.join(".runner").exists() || root.join(".runner_migrated").exists()
}

/// Writes a JSON file as the runner does: with a byte order mark and indents, and with no null fields or final newline.
pub fn save(path: &Path, mode: u32, fields: &[(&str, Value)]) -> io::Result<()> {
    let lines: Vec<_> = (fields.iter().filter(|(_, value)| !value.is_null()))
        .map(|(key, value)| format!("  \"{key}\": {value:#}").replace('\n', "\n  "))
        .collect();
    let mut options = File::options();
    options.write(true).create(true).truncate(true).mode(mode);
    let content = format!("{BOM}{{\n{}\n}}", lines.join(",\n"));
    options.open(path)?.write_all(content.as_bytes())
}

pub fn unpack_jit_config(root: &Path, config: &str) -> io::Result<()> {
    let decode = |text: &str| STANDARD.decode(text).map_err(io::Error::other);
    let files: serde_json::Map<_, _> = serde_json::from_slice(&decode(config)?)?;
    (files.iter()).try_for_each(|(name, content)| fs::write(root.join(name), decode(text(content))?))
}

pub fn delete_files(host: &Host) {
    let groups = [(".credentials", &["", "_migrated", "_rsaparams"][..]), (".runner", &["", "_migrated"][..])];
    for (name, suffixes) in groups {
        let path = |suffix| host.root.join(format!("{name}{suffix}"));
        // The key file is left in place if there is no credentials file beside it.
        if !path("").exists() && !path("_migrated").exists() {
            host.print_line(&format!("Does not exist. Skipping Removing {name}"));
            continue;
        }
        for suffix in suffixes {
            let _ = fs::remove_file(path(suffix));
        }
        host.print_line(&format!("√ Removed {name}"));
    }
}

//! The inputs of `inject`, the objects in them, and the changes that are waiting to be written.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::sops;
use crate::fleet::manifest::{Node, Part, Patch, Remark, Source};

pub struct Input {
    /// None for stdin.
    pub path: Option<PathBuf>,
    source: Source,
}

impl Input {
    pub fn new(path: Option<PathBuf>, source: Source) -> Self {
        Self { path, source }
    }

    /// Reads one document, or one item of a List, at a time. `number` is this input's place among all of them.
    pub(super) fn objects(&self, number: usize) -> impl Iterator<Item = Result<Object<'_>, String>> {
        self.source.parts().map(move |part| match part {
            Ok(part) => Ok(Object { input: self, input_number: number, part, changed: None }),
            Err(error) => Err(self.prefix(error)),
        })
    }

    pub fn write(&self, patches: Vec<Patch>, out: &mut impl Write) -> io::Result<()> {
        self.source.write(patches, out)
    }

    fn prefix(&self, message: impl fmt::Display) -> String {
        match &self.path {
            Some(path) => format!("{}: {message}", path.to_string_lossy().escape_debug()),
            None => message.to_string(),
        }
    }
}

/// A Kubernetes object, or a document with no kind, such as a values file.
pub struct Object<'a> {
    pub input: &'a Input,
    pub input_number: usize,
    part: Part,
    changed: Option<Node>,
}

impl Object<'_> {
    pub fn kind(&self) -> &str {
        &self.part.kind
    }

    /// Whether this is the first document of a named file, and not a Kubernetes object.
    pub fn is_a_file(&self) -> bool {
        self.input.path.is_some() && self.part.document == 0 && self.kind().is_empty()
    }

    pub fn node(&self) -> &Node {
        self.changed.as_ref().unwrap_or(&self.part.node)
    }

    pub fn edit(&mut self) -> &mut Node {
        self.changed.get_or_insert_with(|| self.part.node.clone())
    }

    pub fn metadata(&self, key: &str) -> &str {
        self.node().at(&["metadata", key]).text()
    }

    /// Returns the edits to the input's text, or None if the object means what it meant before.
    pub fn patch(&self) -> Result<Option<Patch>, String> {
        let Some(changed) = self.changed.as_ref().filter(|changed| **changed != self.part.node) else {
            return Ok(None);
        };
        if sops::is_encrypted(changed) {
            return Err(self.locate(changed.remark(sops::REFUSAL)));
        }
        self.input.source.patch(&self.part, changed).map(Some).map_err(|remark| self.locate(remark))
    }

    /// Adds the object's file, document and name to a remark. A remark on a node that is missing, or was added, gets
    /// the object's own line. An encrypted object seems wrong in many ways, so the encryption is named as the cause.
    pub fn locate(&self, Remark { line, text }: Remark) -> String {
        let line = if line == 0 { self.part.node.line() } else { line };
        let text = if sops::is_encrypted(self.node()) { sops::REFUSAL } else { &text };
        self.input.prefix(Remark { line, text: format!("{}: {text}", self.title()) }.in_document(self.part.document))
    }

    fn title(&self) -> String {
        if self.kind().is_empty() {
            return "values".into();
        }
        let name = if self.metadata("name").is_empty() { self.metadata("generateName") } else { self.metadata("name") };
        let slash = if self.metadata("namespace").is_empty() { "" } else { "/" };
        format!("{} {}{slash}{name}", self.kind(), self.metadata("namespace")).escape_debug().to_string()
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (document, line) = (self.part.document + 1, self.part.node.line());
        out.write_str(&self.input.prefix(format!("{} (document {document}, line {line})", self.title())))
    }
}

/// The objects that are kept until all of the input has been read, because they refer to each other.
#[derive(Default)]
pub struct Objects<'a> {
    pub kept: Vec<Object<'a>>,
    /// The ConfigMaps among them, by name and namespace. The namespace None leads to the first one with that name.
    config_maps: HashMap<(String, Option<String>), usize>,
    /// The files among them, by the last part of their paths.
    files: HashMap<&'a OsStr, Vec<usize>>,
}

impl<'a> Objects<'a> {
    pub fn keep(&mut self, object: Object<'a>) {
        if object.kind() == "ConfigMap" {
            for namespace in [Some(object.metadata("namespace").into()), None] {
                self.config_maps.entry((object.metadata("name").into(), namespace)).or_insert(self.kept.len());
            }
        }
        if let Some(name) = object.input.path.as_deref().and_then(Path::file_name).filter(|_| object.is_a_file()) {
            self.files.entry(name).or_default().push(self.kept.len());
        }
        self.kept.push(object);
    }

    pub fn files_named(&self, name: &OsStr) -> &[usize] {
        self.files.get(name).map_or(&[], Vec::as_slice)
    }

    /// An object without a namespace is installed in one that is unknown here, so it matches any.
    pub fn config_map(&self, namespace: &str, name: &str) -> Option<usize> {
        let find = |namespace: Option<&str>| self.config_maps.get(&(name.into(), namespace.map(Into::into))).copied();
        find(Some(namespace)).or_else(|| find((!namespace.is_empty()).then_some("")))
    }
}

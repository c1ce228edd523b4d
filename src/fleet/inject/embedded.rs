//! Reads and changes a YAML document that is inside a string, such as a file in a ConfigMap or Argo CD's `values`.
//!
//! An ApplicationSet fills in `{{…}}` before the string is read as YAML. So that the braces are not taken for maps,
//! each pair is replaced by two private-use characters while the document is read or changed.

use serde_json::Value;

use super::sops;
use crate::fleet::manifest::{Node, Part, Source};

const OPEN: &str = "\u{e000}";
const CLOSE: &str = "\u{e001}";

/// Returns null for an empty text.
pub fn read(text: &str) -> Result<Node, String> {
    Ok(parse(text)?.1.map_or(Value::Null.into(), |part| part.node))
}

/// Returns `text` with the least changes that make it read as `changed`.
pub fn rewrite(text: &str, changed: &Node) -> Result<String, String> {
    let (source, Some(part)) = parse(text)? else { return Err("the text is empty".into()) };
    let patch = source.patch(&part, changed).map_err(|remark| at_line(remark.line, &remark.text))?;
    let mut bytes = Vec::new();
    source.write(vec![patch], &mut bytes).map_err(|error| error.to_string())?;
    Ok(String::from_utf8_lossy(&bytes).replace(OPEN, "{{").replace(CLOSE, "}}"))
}

/// Whether an ApplicationSet, Flux or SOPS will replace a part of this text.
pub fn has_placeholder(text: &str) -> bool {
    [OPEN, "{{", "${", sops::VALUE_START].iter().any(|start| text.contains(start))
}

fn parse(text: &str) -> Result<(Source, Option<Part>), String> {
    let mut pieces = text.split("{{");
    let start = pieces.next().unwrap_or_default().to_owned();
    let source = Source::from_text(pieces.fold(start, |masked, piece| masked + OPEN + &piece.replacen("}}", CLOSE, 1)));
    let part = source.parts().next().transpose().map_err(|error| at_line(error.remark.line, &error.remark.text))?;
    Ok((source, part))
}

fn at_line(line: u32, problem: &str) -> String {
    format!("at line {line} of this text, {problem}")
}

//! Checks the variables of the runner's container hooks. In ARC's kubernetes mode a job runs in a pod of its own, which
//! a node drain evicts together with the runner's pod, so that pod needs a long grace period too.

use crate::cli::settings::reader::Reader;
use crate::os::{files, secret};
use crate::runner::container_hooks::{HOOKS, POD_NAME, TEMPLATE};

const FIELD: &str = "terminationGracePeriodSeconds";

/// A warning if kubernetes mode is on and the template for job pods sets no grace period. The template is searched as
/// text and not parsed, which keeps a YAML parser out of PID 1's memory.
pub fn warning(reader: &Reader) -> Option<String> {
    reader.raw(HOOKS).and(reader.raw(POD_NAME))?;
    let has_field = |line: &str| line.split_once(FIELD).is_some_and(|(before, _)| !starts_a_comment(before));
    let cause = match reader.raw(TEMPLATE).map(|path| (secret::redact(path), files::read_small(path.as_ref()))) {
        None => format!("{TEMPLATE} is not set"),
        Some((path, Err(error))) => format!("cannot read {path:?}, the {TEMPLATE}: {error}"),
        Some((_, Ok(bytes))) if String::from_utf8_lossy(&bytes).split(['\r', '\n']).any(has_field) => return None,
        Some((path, Ok(_))) => format!("{path:?}, the {TEMPLATE}, has no {FIELD}"),
    };
    Some(format!(
        "{cause}, so in kubernetes mode a drain kills the job's own pod after 30 s, unless the chart's admission policy \
         covers job pods; set spec.{FIELD} in that template, or pass the manifests through `runner-supervisor inject`"
    ))
}

fn starts_a_comment(text: &str) -> bool {
    text.split_whitespace().any(|word| word.starts_with('#'))
}

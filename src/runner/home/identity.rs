//! A runner's identity and key, as read from `.runner` and the credential files.

use serde_json::{Map, Value};

use crate::clients::github::RunnerKey;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub id: Option<u64>,
    pub name: Option<String>,
    /// The URL of the runner's repository, organisation or enterprise. A JIT config may have none.
    pub url: Option<String>,
    pub ephemeral: bool,
    /// The runner was registered through the REST API, and not through the Actions service.
    pub admin_flow: bool,
    /// The work directory for jobs, either absolute or relative to the home.
    pub work_folder: Option<String>,
}

/// A registration as it was read at one moment. The files can change afterwards, for example because a job edits them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registered {
    pub identity: Identity,
    pub key: RunnerKey,
}

impl Registered {
    /// Reads a registration through `file`, which returns the contents of the named file. Returns None if there is no
    /// registration.
    pub(super) fn read(file: impl Fn(&str) -> Option<Vec<u8>>) -> Option<Self> {
        let either = |name: &str| file(name).or_else(|| file(&format!("{name}_migrated")));
        let identity = Identity::parse(&either(".runner")?);
        let (credentials, parameters) = (either(".credentials"), file(".credentials_rsaparams"));
        Some(Self { identity, key: RunnerKey::new(credentials.unwrap_or_default(), parameters.unwrap_or_default()) })
    }
}

impl Identity {
    /// Parses `.runner` in either of its forms. `configure` writes a BOM, camelCase keys and native JSON types, and
    /// omits false flags. A JIT config has PascalCase keys, and strings for numbers and flags. A field that cannot be
    /// read is left unset, because only the Listener decides whether the file is valid.
    pub fn parse(bytes: &[u8]) -> Self {
        let mut text = crate::os::files::decode(bytes).unwrap_or_default();
        // A file that was edited by hand may have comments or a trailing comma, which the runner accepts.
        let _ = json_strip_comments::strip(&mut text);
        let fields: Map<String, Value> = serde_json::from_str(&text).unwrap_or_default();
        let field = |name: &str| match fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1 {
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            value @ (Value::Number(_) | Value::Bool(_)) => Some(value.to_string()),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        };
        let flag = |name| field(name).is_some_and(|flag| flag.trim().eq_ignore_ascii_case("true"));
        Self {
            id: field("agentId").and_then(|id| id.trim().trim_end_matches(".0").parse().ok()).filter(|&id| id != 0),
            name: field("agentName"),
            url: field("gitHubUrl"),
            ephemeral: flag("ephemeral"),
            admin_flow: flag("useRunnerAdminFlow"),
            work_folder: field("workFolder"),
        }
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.name {
            Some(name) => write!(out, "runner {name:?}")?,
            None => write!(out, "the runner")?,
        }
        self.id.map_or(Ok(()), |id| write!(out, " (id {id})"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_empty_or_broken_file_is_an_unknown_runner() {
        for bytes in [&b""[..], b"{", b"[1]", b"\xff\xff", br#"{"agentId": null, "agentName": ""}"#] {
            assert_eq!(Identity::parse(bytes), Identity::default());
        }
    }

    #[test]
    fn an_edit_by_hand_is_read() {
        let edited =
            "// mine\r\n{ /* was 39 */\r\n  \"agentId\": 40.0, // new\r\n  \"gitHubUrl\": \"https://x//*\",\r\n}\r\n";
        let Identity { id, url, .. } = Identity::parse(edited.as_bytes());
        assert_eq!((id, url.as_deref()), (Some(40), Some("https://x//*")));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn both_shapes_give_the_same_runner(id in 1_u64.., name in "\\PC{1,20}", ephemeral: bool) {
            let mut configured = json!({"agentId": id, "agentName": name, "gitHubUrl": "https://github.test/o"});
            if ephemeral {
                configured["ephemeral"] = true.into();
            }
            let jit = json!({"AgentId": id.to_string(), "AgentName": name, "GitHubUrl": "https://github.test/o", "Ephemeral": if ephemeral { "True" } else { "False" }});
            let expected = Identity { id: Some(id), name: Some(name), url: Some("https://github.test/o".into()), ephemeral, ..Identity::default() };
            prop_assert_eq!(&Identity::parse(format!("\u{feff}{configured:#}").as_bytes()), &expected);
            prop_assert_eq!(&Identity::parse(jit.to_string().as_bytes()), &expected);
        }
    }
}

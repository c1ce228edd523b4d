//! Decodes a JIT config, which is the base64 of a JSON map from file name to base64 content.
//!
//! The Listener could unpack the config itself. But it would then keep the config in its environment block, which jobs
//! can read, and would make the private key's file readable by all.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

#[derive(Clone)]
pub struct JitConfig {
    pub(super) files: BTreeMap<String, Vec<u8>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum JitError {
    #[error("it is not base64")]
    NotBase64,
    #[error("it does not decode to a map of files; it may be cut short, or encoded twice")]
    NotAMap,
    #[error("it names a file outside the runner's home")]
    BadName,
    #[error("it holds no .runner file")]
    NoRunner,
}

impl JitConfig {
    pub fn identity(&self) -> super::identity::Identity {
        self.registered().identity
    }

    pub fn registered(&self) -> super::identity::Registered {
        super::identity::Registered::read(|name| self.files.get(name).cloned()).unwrap_or_default()
    }

    pub fn parse(encoded: &str) -> Result<Self, JitError> {
        let map: BTreeMap<String, String> = serde_json::from_slice(&decode(encoded)?).map_err(|_| JitError::NotAMap)?;
        if map.keys().any(|name| name.contains(['/', '\0']) || matches!(name.as_str(), "" | "." | "..")) {
            return Err(JitError::BadName);
        }
        if !map.contains_key(".runner") {
            return Err(JitError::NoRunner);
        }
        let files = map.into_iter().map(|(name, content)| Ok((name, decode(&content)?)));
        Ok(Self { files: files.collect::<Result<_, _>>()? })
    }
}

/// Decodes base64 and ignores white space. .NET's decoder does the same, so a line-wrapped value works with `run.sh`.
fn decode(text: &str) -> Result<Vec<u8>, JitError> {
    let packed: String = text.split_whitespace().collect();
    STANDARD_NO_PAD.decode(packed.trim_end_matches('=')).map_err(|_| JitError::NotBase64)
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn each_fault_is_named() {
        let error = |text: &str| JitConfig::parse(text).err();
        assert_eq!(error("{not base64}"), Some(JitError::NotBase64));
        assert_eq!(error(&STANDARD.encode("e30=")), Some(JitError::NotAMap));
        assert_eq!(error(&STANDARD.encode("{}")), Some(JitError::NoRunner));
        assert_eq!(error(&STANDARD.encode(r#"{".runner": "", "../x": ""}"#)), Some(JitError::BadName));
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn content_survives_any_wrapping(content: Vec<u8>, width in 1_usize..80) {
            let encoded = STANDARD.encode(json!({".runner": STANDARD.encode(&content)}).to_string());
            let wrapped = encoded.as_bytes().chunks(width).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\r\n");
            prop_assert_eq!(&JitConfig::parse(&wrapped).unwrap().files[".runner"], &content);
        }
    }
}

//! What ARC's dind entrypoints put into `daemon.json`.

use serde_json::{Map, Value, json};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DaemonConfig {
    pub mtu: Option<u64>,
    /// Base and size.
    pub address_pool: Option<(String, u64)>,
    pub registry_mirror: Option<String>,
    pub insecure_registry: Option<String>,
}

impl DaemonConfig {
    /// Every other key is kept.
    pub fn merge_into(&self, existing: &str) -> Result<Value, serde_json::Error> {
        let mut config: Map<String, Value> =
            if existing.trim().is_empty() { Map::new() } else { serde_json::from_str(existing)? };
        config.extend(self.mtu.map(|mtu| ("mtu".into(), mtu.into())));
        config.extend(
            self.address_pool
                .as_ref()
                .map(|(base, size)| ("default-address-pools".into(), json!([{"base": base, "size": size}]))),
        );
        for (key, first) in
            [("registry-mirrors", &self.registry_mirror), ("insecure-registries", &self.insecure_registry)]
        {
            let Some(first) = first else { continue };
            let rest = config.get(key).and_then(Value::as_array).into_iter().flatten().skip(1).cloned();
            config.insert(key.into(), [first.as_str().into()].into_iter().chain(rest).collect::<Vec<Value>>().into());
        }
        Ok(config.into())
    }
}

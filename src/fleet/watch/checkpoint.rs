//! What one instance of `watch` leaves for the next: which jobs it has counted, and which it still had to count. Only
//! objects that still exist are in it, so it does not grow with time.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::objects::Key;

/// The scale sets, by their namespace and then by their name. Two versions of `watch` meet here in an upgrade, so
/// fields may be added, but never changed.
pub type Checkpoint = BTreeMap<String, BTreeMap<String, Progress>>;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Progress {
    /// The EphemeralRunners that have a job which is not yet counted.
    pub busy: Keys,
    /// The EphemeralRunners whose job is counted.
    pub counted: Keys,
    /// The pods that may have a job which no EphemeralRunner shows, by the number of their runs that are settled.
    pub running: BTreeMap<u32, Keys>,
    /// The other pods with a settled run, by the same number.
    pub ended: BTreeMap<u32, Keys>,
}

/// These are written as one text in base64, since all of an object's annotations must fit in 256 KiB.
#[derive(Default)]
pub struct Keys(pub Vec<Key>);

impl Serialize for Keys {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(Vec::from_iter(self.0.iter().flat_map(|key| key.0))))
    }
}

impl<'de> Deserialize<'de> for Keys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
        Ok(Self(bytes.as_chunks().0.iter().copied().map(Key).collect()))
    }
}

//! Lets `kube` watch a caller's own type, which has only the few fields that the caller needs.

use std::borrow::Cow;
use std::fmt::{self, Debug};

use kube::core::{DynamicResourceScope, ObjectMeta};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Clone, Copy, Debug)]
pub struct Resource {
    /// Empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

impl Resource {
    pub const PODS: Self = Self { group: "", version: "v1", plural: "pods" };
}

/// Writes the name as `kubectl` takes it.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.plural, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

pub trait Followed: DeserializeOwned + Clone + Debug + Send + 'static {
    const RESOURCE: Resource;

    /// The object's `metadata.resourceVersion`, from which a watch resumes.
    fn resource_version(&self) -> &str;
}

/// An object that may not fit the caller's type. If that were an error, one such object would fail every list.
#[derive(Clone, Debug)]
pub(super) struct Object<T> {
    /// It has only the resource version, since the watcher reads no more.
    metadata: ObjectMeta,
    pub content: Result<T, String>,
}

impl<'de, T: Followed> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let (version, content) = match serde_json::from_str::<T>(json) {
            Ok(content) => (content.resource_version().to_owned(), Ok(content)),
            Err(error) => {
                let object: Value = serde_json::from_str(json).unwrap_or_default();
                let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
                let (resource, namespace, name) = (T::RESOURCE, field("namespace"), field("name"));
                let problem = format!("{namespace}/{name} in {resource} cannot be read, and is left out: {error}");
                (field("resourceVersion").to_owned(), Err(problem))
            }
        };
        Ok(Self { metadata: ObjectMeta { resource_version: Some(version), ..ObjectMeta::default() }, content })
    }
}

impl<T: Followed> kube::Resource for Object<T> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    /// A list and a watch name only the plural.
    fn kind((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn group((): &()) -> Cow<'_, str> {
        T::RESOURCE.group.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        T::RESOURCE.version.into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        T::RESOURCE.plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

//! Where a runner is registered.

use std::fmt;

use url::Url;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Repository { owner: String, name: String },
    Organisation(String),
    Enterprise(String),
}

impl Scope {
    /// Reads the path of a web address, as the runner does.
    pub fn from_path(segments: &[String]) -> Option<Self> {
        let plain = |segment: &String| {
            segment.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
                && !segment.trim_matches('.').is_empty()
        };
        match segments {
            _ if !segments.iter().all(plain) => None,
            [org] => Some(Self::Organisation(org.clone())),
            [first, slug] if first.eq_ignore_ascii_case("enterprises") => Some(Self::Enterprise(slug.clone())),
            // GitHub reserves both names, and uses them in the addresses of an organisation's pages.
            [first, org] if first == "orgs" || first == "organizations" => Some(Self::Organisation(org.clone())),
            [owner, name] => Some(Self::Repository { owner: owner.clone(), name: name.clone() }),
            _ => None,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Repository { owner, name } => write!(out, "{owner}/{name}"),
            Self::Organisation(org) => write!(out, "{org}"),
            Self::Enterprise(slug) => write!(out, "enterprises/{slug}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Scheme, host and port, with no slash after them.
    server: String,
    pub scope: Scope,
}

impl Target {
    pub fn new(url: Url, scope: Scope) -> Self {
        // The runner would look for the API at api.www.github.com.
        Self { server: url.origin().ascii_serialization().replace("://www.github.com", "://github.com"), scope }
    }

    pub fn web_url(&self) -> String {
        format!("{}/{}", self.server, self.scope)
    }
}

//! Where a runner is registered: the server, the address of its API, and the repository, organisation or enterprise.

use std::fmt;

use url::Url;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Repository { owner: String, name: String },
    Organisation(String),
    Enterprise(String),
}

impl Scope {
    /// Parses the path segments of a GitHub web address, as the runner does.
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

/// Where a server's REST API is.
#[derive(Clone, Debug)]
pub enum ApiAddress {
    Usual,
    AsOnGhes,
    Given(Url),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Scheme, host and port, with no slash after them.
    server: String,
    /// The base of the REST API, with no slash after it.
    pub api: String,
    pub scope: Scope,
}

impl Target {
    pub fn new(url: &Url, scope: Scope) -> Self {
        // Drop `www.`, with which the runner would look for the API at api.www.github.com.
        let server = url.origin().ascii_serialization().replace("://www.github.com", "://github.com");
        Self { api: format!("{server}/api/v3"), server, scope }
    }

    /// Parses the web address of a repository, organisation or enterprise, such as the address in `.runner`.
    pub fn of_url(url: &str, api: &ApiAddress) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        Some(Self::new(&url, Scope::from_path(&segments(url.path()))?).with_api_at(api))
    }

    pub fn with_api_at(self, api: &ApiAddress) -> Self {
        match api {
            ApiAddress::Usual => self.with_usual_api(),
            ApiAddress::AsOnGhes => self,
            ApiAddress::Given(url) => self.with_api(url),
        }
    }

    /// Chooses the API's address by the server's host name. github.com and ghe.com serve the API from an `api.`
    /// subdomain, and GHES serves it under `/api/v3`.
    fn with_usual_api(mut self) -> Self {
        let host = self.server.split_once("://").map_or("", |(_, host)| host.split(':').next().unwrap_or(host));
        if ["github.com", "github.localhost"].contains(&host)
            || host.ends_with(".ghe.com")
            || host.ends_with(".ghe.localhost")
        {
            self.api = self.server.replacen("://", "://api.", 1);
        }
        self
    }

    fn with_api(self, api: &Url) -> Self {
        Self { api: api.origin().ascii_serialization() + api.path().trim_end_matches('/'), ..self }
    }

    /// Whether the server is GHES, which has no rate limits unless its administrator sets them.
    pub fn is_self_hosted(&self) -> bool {
        self.api.ends_with("/api/v3")
    }

    pub fn web_url(&self) -> String {
        format!("{}/{}", self.server, self.scope)
    }

    /// Returns the scope's path in the REST API, such as `/orgs/my-org`.
    pub(super) fn path(&self) -> String {
        match &self.scope {
            Scope::Repository { .. } => format!("/repos/{}", self.scope),
            Scope::Organisation(org) => format!("/orgs/{org}"),
            Scope::Enterprise(_) => format!("/{}", self.scope),
        }
    }

    pub(super) fn needed_permission(&self) -> &'static str {
        match self.scope {
            Scope::Repository { .. } => "write access to Administration, or the classic scope repo",
            Scope::Organisation(_) => "write access to Self-hosted runners, or the classic scope admin:org",
            Scope::Enterprise(_) => "the classic scope manage_runners:enterprise",
        }
    }
}

/// Splits a path such as `/my-org/my-repo.git` into its segments, without the `.git`.
pub fn segments(path: &str) -> Vec<String> {
    path.trim_end_matches('/')
        .trim_end_matches(".git")
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(str::to_owned)
        .collect()
}

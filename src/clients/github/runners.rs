//! The API calls that register, list and remove self-hosted runners.

use reqwest::Method;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;
use url::form_urlencoded::byte_serialize;

use super::client::{Api, Call, MAX_PAGES, Token};
use super::response::{ApiError, Reply};

/// The id of the default runner group. A repository has no groups, and accepts this id too.
const DEFAULT_GROUP: u64 = 1;
/// The path of the runners ("agents") in the Actions service, which the runner's own `remove` also uses. Pool 0 stands
/// for every pool.
const AGENTS: &str = "/_apis/distributedtask/pools/0/agents";
const AGENTS_VERSION: &str = "api-version=6.0-preview.2";

#[derive(Clone, Debug, Deserialize)]
pub struct ListedRunner {
    pub id: u64,
    pub name: String,
    pub status: String,
    pub busy: bool,
    #[serde(default)]
    pub labels: Vec<Label>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Label {
    pub name: String,
}

impl ListedRunner {
    pub fn is_offline(&self) -> bool {
        self.status == "offline"
    }
}

impl Api {
    pub async fn registration_token(&self) -> Result<SecretString, ApiError> {
        Ok(self.call(Method::POST, "runners/registration-token", None).await?.json::<Token>()?.token.into())
    }

    /// Registers a runner and returns its JIT config. Unlike `configure`, this call adds no default labels.
    pub async fn jit_config(
        &self,
        name: &str,
        group: u64,
        labels: &[String],
        work_dir: &str,
    ) -> Result<SecretString, ApiError> {
        #[derive(Deserialize)]
        struct Created {
            encoded_jit_config: String,
        }
        let body = json!({"name": name, "runner_group_id": group, "labels": labels, "work_folder": work_dir});
        Ok(self
            .call(Method::POST, "runners/generate-jitconfig", Some(body))
            .await?
            .json::<Created>()?
            .encoded_jit_config
            .into())
    }

    /// Returns the id of the named runner group, or of the default group. The API cannot filter groups by name, so the
    /// list is searched page by page.
    pub async fn group_id(&self, name: Option<&str>) -> Result<u64, ApiError> {
        #[derive(Deserialize)]
        struct Page {
            total_count: u64,
            runner_groups: Vec<Group>,
        }
        #[derive(Deserialize)]
        struct Group {
            id: u64,
            name: String,
        }
        let Some(name) = name else { return Ok(DEFAULT_GROUP) };
        for page in 1..=MAX_PAGES {
            let reply = self.call(Method::GET, &format!("runner-groups?per_page=100&page={page}"), None).await?;
            let Page { total_count, runner_groups } = reply.json()?;
            // Unlike the other lists, this one is not documented to have a Link header.
            let more = reply.has_next_page() || u64::from(page) * 100 < total_count;
            match runner_groups.into_iter().find(|group| group.name.eq_ignore_ascii_case(name)) {
                Some(group) => return Ok(group.id),
                None if more => {}
                None => break,
            }
        }
        Err(ApiError::Permanent(format!(
            "{} has no runner group {name:?}; create it, or correct RUNNER_GROUP",
            self.target.scope
        )))
    }

    /// Returns one page of runners, counted from 1, and whether another page follows.
    pub async fn runners(&self, name: Option<&str>, page: u32) -> Result<(Vec<ListedRunner>, bool), ApiError> {
        #[derive(Deserialize)]
        struct Page {
            runners: Vec<ListedRunner>,
        }
        let filter = name.map_or(String::new(), |name| format!("name={}&", escaped(name)));
        let reply = self.call(Method::GET, &format!("runners?{filter}per_page=100&page={page}"), None).await?;
        Ok((reply.json::<Page>()?.runners, reply.has_next_page() && page < MAX_PAGES))
    }

    pub async fn runner(&self, id: u64) -> Result<Option<ListedRunner>, ApiError> {
        match self.call(Method::GET, &format!("runners/{id}"), None).await {
            Err(ApiError::NotFound(_)) => Ok(None),
            reply => reply?.json().map(Some),
        }
    }

    /// Removes a runner, and returns false if GitHub does not have it. GitHub also answers 404 to a credential that may
    /// not see the runner, so after a 404 the runner counts as gone only if the list does not show it.
    pub async fn remove(&self, id: u64, name: &str) -> Result<bool, ApiError> {
        let reply = match self.is_service() {
            true => self.call_service(Method::DELETE, &format!("/{id}?")).await,
            false => self.call(Method::DELETE, &format!("runners/{id}"), None).await,
        };
        match reply {
            Err(ApiError::NotFound(cause)) => match self.named(name).await? {
                Some(runner) if runner.id == id => Err(ApiError::Rejected(cause)),
                Some(_) | None => Ok(false),
            },
            // The Actions service answers 400 for a runner that is busy.
            Err(ApiError::Permanent(cause)) if self.is_service() => Err(ApiError::Unprocessable(cause)),
            reply => reply.map(|_| true),
        }
    }

    /// Finds a runner by name. The names are compared here as well as by the server, because the API's filter is not
    /// documented to be exact, and an old GHES ignores it.
    pub async fn named(&self, name: &str) -> Result<Option<ListedRunner>, ApiError> {
        let mut page = 1;
        loop {
            let (runners, more) = match self.is_service() {
                true => (self.agents(name).await?, false),
                false => self.runners(Some(name), page).await?,
            };
            match runners.into_iter().find(|runner| runner.name.eq_ignore_ascii_case(name)) {
                None if more => page += 1,
                found => return Ok(found),
            }
        }
    }

    async fn agents(&self, name: &str) -> Result<Vec<ListedRunner>, ApiError> {
        #[derive(Deserialize)]
        struct List {
            value: Vec<Agent>,
        }
        #[derive(Deserialize)]
        struct Agent {
            id: u64,
            name: String,
            #[serde(default)]
            status: String,
        }
        let list: List = self.call_service(Method::GET, &format!("?agentName={}&", escaped(name))).await?.json()?;
        let listed = |Agent { id, name, status }| ListedRunner { id, name, status, busy: false, labels: Vec::new() };
        Ok(list.value.into_iter().map(listed).collect())
    }

    /// Calls the Actions service. `rest` is appended to `AGENTS`, and must end in `?` or `&`, since the API version
    /// follows.
    async fn call_service(&self, method: Method, rest: &str) -> Result<Reply, ApiError> {
        let path = format!("{AGENTS}{rest}{AGENTS_VERSION}");
        self.request(&Call { method, ..Call::get(&path, "to be a token for this scope") }).await
    }
}

fn escaped(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}

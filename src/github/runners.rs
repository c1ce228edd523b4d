//! The calls about self-hosted runners.

use reqwest::Method;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;
use url::form_urlencoded::byte_serialize;

use super::client::Token;
use super::{Api, ApiError};
use crate::lifecycle::Removal;

/// Of 100 entries each. A server that never stops saying "next" is not followed further.
pub const MOST_PAGES: u32 = 1000;
/// Repositories have no groups, and take this id too.
const DEFAULT_GROUP: u64 = 1;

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

/// Which runner of a given name may be removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Namesake {
    /// The name is ours, and registering would have replaced its bearer too.
    Any,
    /// One that is online cannot come from a registration that was cut short, so it is somebody else's.
    OnlyOffline,
}

impl Api {
    pub async fn registration_token(&self) -> Result<SecretString, ApiError> {
        Ok(self.call(Method::POST, "runners/registration-token", None).await?.json::<Token>()?.token.into())
    }

    /// Creates the runner. Unlike `configure`, this adds no label by itself.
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

    /// The list has no filter by name.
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
        for page in 1..=MOST_PAGES {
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

    /// One page, counted from 1, and whether another follows.
    pub async fn runners(&self, name: Option<&str>, page: u32) -> Result<(Vec<ListedRunner>, bool), ApiError> {
        #[derive(Deserialize)]
        struct Page {
            runners: Vec<ListedRunner>,
        }
        let filter =
            name.map_or(String::new(), |name| format!("name={}&", byte_serialize(name.as_bytes()).collect::<String>()));
        let reply = self.call(Method::GET, &format!("runners?{filter}per_page=100&page={page}"), None).await?;
        Ok((reply.json::<Page>()?.runners, reply.has_next_page() && page < MOST_PAGES))
    }

    pub async fn runner(&self, id: u64) -> Result<Option<ListedRunner>, ApiError> {
        match self.call(Method::GET, &format!("runners/{id}"), None).await {
            Err(ApiError::NotFound(_)) => Ok(None),
            reply => reply?.json().map(Some),
        }
    }

    pub async fn remove(&self, id: u64) -> Result<Removal, ApiError> {
        match self.call(Method::DELETE, &format!("runners/{id}"), None).await {
            Err(ApiError::NotFound(_)) => Ok(Removal::Absent),
            reply => reply.map(|_| Removal::Removed),
        }
    }

    /// Names are compared here too: the filter's exactness is not documented, and an old GHES ignores it.
    pub async fn remove_by_name(&self, name: &str, which: Namesake) -> Result<Removal, ApiError> {
        let mut page = 1;
        loop {
            let (runners, more) = self.runners(Some(name), page).await?;
            match runners.iter().find(|runner| runner.name.eq_ignore_ascii_case(name)) {
                Some(runner) if which == Namesake::OnlyOffline && runner.status != "offline" => {
                    return Ok(Removal::Absent);
                }
                Some(runner) => return self.remove(runner.id).await,
                None if more => page += 1,
                None => return Ok(Removal::Absent),
            }
        }
    }
}

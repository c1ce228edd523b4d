//! The three clouds' metadata services. Each look returns how long the machine has, if it is to go.

use std::time::{Duration, SystemTime};

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use url::Url;

use crate::http;
use crate::lifecycle::timeouts;

pub struct Cloud {
    endpoint: Url,
    /// AWS's session token, or on Azure the machine's name.
    remembered: Option<String>,
    azure_awake: bool,
}

type Look = Result<Option<Duration>, String>;

impl Cloud {
    pub fn new(endpoint: Url) -> Self {
        Self { endpoint, remembered: None, azure_awake: false }
    }

    /// `instance-action` is 404 until the instance is marked.
    pub async fn aws(&mut self) -> Look {
        #[derive(Deserialize)]
        struct Action {
            time: String,
        }
        let reused = self.remembered.is_some();
        let token = match self.remembered.take() {
            Some(token) => token,
            None => {
                let asked = self
                    .call(
                        Method::PUT,
                        "/latest/api/token",
                        ("X-aws-ec2-metadata-token-ttl-seconds", "21600"),
                        timeouts::METADATA_CALL,
                    )
                    .await;
                asked
                    .and_then(success)
                    .map_err(|cause| format!("{cause}; a container needs an IMDSv2 hop limit of at least 2"))?
            }
        };
        let (status, body) = self
            .call(
                Method::GET,
                "/latest/meta-data/spot/instance-action",
                ("X-aws-ec2-metadata-token", &token),
                timeouts::METADATA_CALL,
            )
            .await?;
        // An expired token gets 401, and the next look fetches a new one.
        self.remembered = Some(token).filter(|_| status != StatusCode::UNAUTHORIZED);
        if status == StatusCode::NOT_FOUND || (status == StatusCode::UNAUTHORIZED && reused) {
            return Ok(None);
        }
        let action: Action = serde_json::from_str(&success((status, body))?).map_err(|error| error.to_string())?;
        humantime::parse_rfc3339_weak(&action.time).map(|time| Some(until(time))).map_err(|error| error.to_string())
    }

    pub async fn gcp(&mut self) -> Look {
        let answer = self
            .call(
                Method::GET,
                "/computeMetadata/v1/instance/preempted",
                ("Metadata-Flavor", "Google"),
                timeouts::METADATA_CALL,
            )
            .await?;
        Ok(success(answer)?.eq_ignore_ascii_case("true").then_some(timeouts::GCP_WARNING))
    }

    /// The list covers a whole scale set or availability set. An event is never acknowledged,
    /// since that would start it early for every other pod on the machine.
    pub async fn azure(&mut self) -> Look {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Schedule {
            events: Vec<Event>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Event {
            event_type: String,
            resources: Vec<String>,
            /// Empty once it has started.
            #[serde(default)]
            not_before: String,
        }
        let header = ("Metadata", "true");
        let name = match self.remembered.clone() {
            Some(name) => name,
            None => success(
                self.call(
                    Method::GET,
                    "/metadata/instance/compute/name?api-version=2021-02-01&format=text",
                    header,
                    timeouts::METADATA_CALL,
                )
                .await?,
            )?,
        };
        self.remembered = Some(name.clone());
        let limit = if self.azure_awake { timeouts::METADATA_CALL } else { timeouts::AZURE_FIRST_CALL };
        let body =
            success(self.call(Method::GET, "/metadata/scheduledevents?api-version=2020-07-01", header, limit).await?)?;
        self.azure_awake = true;
        let schedule: Schedule = serde_json::from_str(&body).map_err(|error| error.to_string())?;
        // A Freeze pauses the machine for a few seconds, and keeps its memory.
        let ours = schedule.events.into_iter().filter(|event| {
            event.event_type != "Freeze" && event.resources.iter().any(|machine| machine.eq_ignore_ascii_case(&name))
        });
        Ok(ours
            .map(|event| httpdate::parse_http_date(&event.not_before).map_or(Duration::ZERO, until))
            .min()
            .filter(|&within| within <= timeouts::AZURE_HORIZON))
    }

    /// Never through a proxy, which would answer for its own machine.
    async fn call(
        &self,
        method: Method,
        path: &str,
        (name, value): (&str, &str),
        limit: Duration,
    ) -> Result<(StatusCode, String), String> {
        let url = format!("{}{path}", self.endpoint.as_str().trim_end_matches('/'));
        let builder = http::plain()?
            .connect_timeout(timeouts::METADATA_CALL)
            .timeout(limit)
            .redirect(reqwest::redirect::Policy::none());
        let sent = async {
            builder.build()?.request(method, &url).header(name, value).header("Content-Length", "0").send().await
        };
        let response = sent.await.map_err(|error| format!("{url}: {}", http::describe(error)))?;
        Ok((response.status(), String::from_utf8_lossy(&http::body(response).await?).trim().to_owned()))
    }
}

fn success((status, body): (StatusCode, String)) -> Result<String, String> {
    if status.is_success() { Ok(body) } else { Err(format!("the metadata service answered {status}")) }
}

pub fn until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}

//! Reads notices from EC2's instance metadata service (IMDS): a spot interruption, termination by Auto Scaling, and
//! scheduled maintenance.

use std::time::{Duration, SystemTime};

use reqwest::{Method, StatusCode};
use serde::Deserialize;

use super::metadata::{Answer, MAINTENANCE_HORIZON, PollError, PollResult, Service};
use super::source::{Notice, until};

const SPOT: &str = "spot/instance-action";
const AUTO_SCALING: &str = "autoscaling/target-lifecycle-state";
const MAINTENANCE: &str = "events/maintenance/scheduled";
const HOP_LIMIT: &str = "an IMDSv2 hop limit of 1 keeps containers out: run `runner-supervisor relay` on the node";
const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// The timeout for an IMDSv2 token, which is shorter than for other calls. In a container beyond the hop limit the
/// response never arrives, and IMDSv1 may still work.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Aws {
    service: Service,
    session: Option<Session>,
    /// The notice that was last read from each of the paths for spot, Auto Scaling and maintenance.
    known: [Option<Notice>; 3],
}

enum Session {
    Token(String),
    /// IMDSv1, which is used until the service answers 401.
    Tokenless,
}

impl Aws {
    pub fn new(service: Service) -> Self {
        Self { service, session: None, known: [None; 3] }
    }

    /// Returns the most urgent notice. The spot path is read first, and the other two paths only if it shows no notice.
    /// A notice from one path counts even if another path cannot be read, and a known notice stays in force while its
    /// own path cannot be read.
    pub async fn poll(&mut self) -> PollResult {
        let mut results = vec![self.spot().await];
        if self.session.is_some() && matches!(results[0], Ok(None) | Err(PollError::Failed(_))) {
            results.extend(<[PollResult; 2]>::from(tokio::join!(self.auto_scaling(), self.maintenance())));
        }
        for (known, result) in self.known.iter_mut().zip(&results) {
            *known = *result.as_ref().unwrap_or(known);
        }
        let has_notice = results.iter().any(|result| matches!(result, Ok(Some(_))));
        match results.into_iter().find_map(Result::err) {
            Some(error) if !has_notice => Err(error),
            Some(_) | None => Ok(self.known.into_iter().flatten().min()),
        }
    }

    /// Reads the spot interruption notice. `instance-action` answers 404 until the instance is marked for interruption.
    async fn spot(&mut self) -> PollResult {
        #[derive(Deserialize)]
        struct Action {
            time: String,
        }
        let answer = self.get_in_a_session(SPOT).await?;
        if answer.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let time = humantime::parse_rfc3339_weak(&answer.json::<Action>()?.time).map_err(|_| answer.unreadable())?;
        Ok(Some(Notice::ends_at(time)))
    }

    /// Reads whether Auto Scaling is terminating the instance. That notice has no time, because the instance stays for
    /// as long as its group's lifecycle hook holds it.
    async fn auto_scaling(&self) -> PollResult {
        let answer = self.get(AUTO_SCALING).await?;
        if answer.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        Ok(answer.text()?.ends_with("Terminated").then_some(Notice::MachineLeaves))
    }

    async fn maintenance(&self) -> PollResult {
        let answer = self.get(MAINTENANCE).await?;
        if answer.status == StatusCode::NOT_FOUND || answer.text()?.is_empty() {
            return Ok(None);
        }
        let notices = answer.json::<Vec<ScheduledEvent>>()?.into_iter().map(|event| event.notice());
        Ok(notices.collect::<Option<Vec<_>>>().ok_or_else(|| answer.unreadable())?.into_iter().flatten().min())
    }

    /// Reads `item`, and first opens a new session if there is none or the service answers 401. An expired token gets
    /// 401, and so does IMDSv1 once it has been turned off.
    async fn get_in_a_session(&mut self, item: &str) -> Result<Answer, PollError> {
        if self.session.is_some() {
            match self.get(item).await {
                Ok(answer) if answer.status == StatusCode::UNAUTHORIZED => self.session = None,
                answer => return answer,
            }
        }
        let lifetime = Some(("X-aws-ec2-metadata-token-ttl-seconds", "21600"));
        let asked = self.service.call(Method::PUT, "/latest/api/token", lifetime, TOKEN_TIMEOUT).await;
        self.session = Some(match asked.and_then(|answer| answer.text().map(str::to_owned)) {
            Ok(token) => Session::Token(token),
            Err(throttled @ PollError::Throttled(_)) => return Err(throttled),
            Err(_) if self.answers_without_a_token().await => Session::Tokenless,
            Err(no_token) => return Err(no_token.with_advice(HOP_LIMIT)),
        });
        self.get(item).await
    }

    /// Whether IMDSv1 works, which it must prove by returning an item that exists. A 404 proves nothing: any web server
    /// would answer 404, and that would be mistaken for "no notice".
    async fn answers_without_a_token(&self) -> bool {
        for item in [SPOT, MAINTENANCE, AUTO_SCALING, "instance-id"] {
            match self.get(item).await {
                Ok(answer) if answer.status == StatusCode::NOT_FOUND => {}
                answer => return answer.is_ok_and(|answer| answer.status.is_success()),
            }
        }
        false
    }

    async fn get(&self, item: &str) -> Result<Answer, PollError> {
        let header = match &self.session {
            Some(Session::Token(token)) => Some(("X-aws-ec2-metadata-token", token.as_str())),
            Some(Session::Tokenless) | None => None,
        };
        self.service.get(&format!("/latest/meta-data/{item}"), header).await
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ScheduledEvent {
    code: String,
    state: String,
    not_before: String,
    not_after: Option<String>,
}

impl ScheduledEvent {
    /// Returns the event's notice: `Some(None)` if the event is over, inactive or too far off, and None if its start
    /// time cannot be parsed.
    fn notice(&self) -> Option<Option<Notice>> {
        let is_over = self.not_after.as_deref().and_then(parse_time).is_some_and(|end| until(end).is_zero());
        if is_over || !self.state.eq_ignore_ascii_case("active") {
            return Some(None);
        }
        let start = parse_time(&self.not_before)?;
        // `system-maintenance` may only interrupt the network for a moment, which a job can survive, so it sets no
        // deadline.
        let notice = if self.code == "system-maintenance" { Notice::MachineLeaves } else { Notice::ends_at(start) };
        Some(Some(notice).filter(|_| until(start) <= MAINTENANCE_HORIZON))
    }
}

/// Parses a time such as `2 Jan 2030 09:00:43 GMT`: an HTTP date without the weekday, and with one or two digits for
/// the day.
fn parse_time(text: &str) -> Option<SystemTime> {
    let [day, month, year, time, "GMT"] = Vec::from_iter(text.split_whitespace())[..] else { return None };
    let month = MONTHS.iter().position(|name| *name == month)? + 1;
    humantime::parse_rfc3339(&format!("{year}-{month:02}-{day:0>2}T{time}Z")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_times_of_scheduled_events() {
        for (text, time) in [
            ("21 Jan 2019 09:00:43 GMT", Some("2019-01-21T09:00:43Z")),
            ("2 Dec 2030 23:59:00 GMT", Some("2030-12-02T23:59:00Z")),
            ("32 Dec 2030 23:59:00 GMT", None),
            ("tomorrow", None),
        ] {
            assert_eq!(parse_time(text), time.map(|time| humantime::parse_rfc3339(time).unwrap()), "{text}");
        }
    }
}

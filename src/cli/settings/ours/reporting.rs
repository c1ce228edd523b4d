//! The settings for the supervisor's output: its log, the HTTP endpoints, the termination log, the event hook, and the
//! pod annotations of the eviction guard.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use tracing::Level;

use crate::cli::settings::other_programs::connections::own_pod;
use crate::cli::settings::reader::Reader;
use crate::cli::settings::values::Value;
use crate::cli::settings::variables::*;
use crate::clients::http::server::parse_address;
use crate::clients::kube::OwnPod;
use crate::supervisor::NotifierPlan;
use crate::supervisor::report::log::{Format, Style};
use crate::supervisor::report::{HookPlan, ReportPlan};

/// One run of the event hook is killed after this long, unless a setting says otherwise.
const DEFAULT_EVENT_HOOK: Duration = Duration::from_secs(10);

impl Value for Format {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("expected text or json".into()),
        }
    }

    fn show(&self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Value for Option<SocketAddr> {
    fn parse(text: &str) -> Result<Self, String> {
        if bool::parse(text) == Ok(false) { Ok(None) } else { parse_address(text).map(Some) }
    }

    fn show(&self) -> String {
        self.map_or("off".into(), |address| address.to_string())
    }
}

pub fn log_style(reader: &mut Reader) -> Style {
    let levels = [
        (Level::DEBUG, LOG_DEBUG_DISABLED),
        (Level::INFO, LOG_NOTICE_DISABLED),
        (Level::WARN, LOG_WARNING_DISABLED),
        (Level::ERROR, LOG_ERROR_DISABLED),
    ];
    Style {
        level: reader.get(RUNNER_LOG_LEVEL).unwrap_or(Level::INFO),
        muted: levels.into_iter().filter(|(_, variable)| reader.is_present(variable)).map(|(level, _)| level).collect(),
        success_muted: reader.is_present(LOG_SUCCESS_DISABLED),
        format: reader.get(RUNNER_LOG_FORMAT).unwrap_or(Format::Text),
        colour: !reader.is_set(NO_COLOR) && std::io::stderr().is_terminal(),
    }
}

pub fn termination_log(reader: &mut Reader) -> PathBuf {
    reader.get(RUNNER_TERMINATION_LOG).unwrap_or(RUNNER_TERMINATION_LOG.default.into())
}

pub fn reports(reader: &mut Reader) -> ReportPlan {
    ReportPlan { http: reader.get(RUNNER_HTTP_ADDR).flatten(), termination_log: termination_log(reader) }
}

pub fn notifier(reader: &mut Reader) -> NotifierPlan {
    let script = reader.script(RUNNER_EVENT_HOOK).filter(|&script| script != "off");
    let timeout = reader.get(RUNNER_EVENT_HOOK_TIMEOUT).unwrap_or(DEFAULT_EVENT_HOOK);
    NotifierPlan {
        hook: script.map(|script| HookPlan { script: script.to_owned(), timeout }),
        guard: eviction_guard(reader),
    }
}

fn eviction_guard(reader: &mut Reader) -> Option<OwnPod> {
    if !reader.flag(RUNNER_EVICTION_GUARD) {
        return None;
    }
    let pod = own_pod(reader);
    if pod.server.is_none() {
        reader
            .warnings
            .push("RUNNER_EVICTION_GUARD does nothing outside Kubernetes: KUBERNETES_SERVICE_HOST is not set".into());
        return None;
    }
    Some(pod)
}

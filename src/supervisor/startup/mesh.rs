//! Waits for a service mesh's proxy at the start, and asks it to quit at the end. The proxy carries all the pod's
//! traffic, and does not exit by itself.

use std::time::Duration;

use reqwest::Method;
use tracing::{info, warn};
use url::Url;

use crate::clients::http;
use crate::os::duration::human;
use crate::os::secret::bare_url;
use crate::os::wait;

/// A call to a mesh proxy is given up after this long.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Mesh {
    pub ready: Option<Url>,
    pub ready_limit: Option<Duration>,
    pub quit: Option<Url>,
}

impl Mesh {
    pub(super) async fn await_ready(&self) -> Result<(), String> {
        let Some(url) = &self.ready else { return Ok(()) };
        let shown = bare_url(url.as_str());
        info!("waiting for {shown}");
        wait::until_ok(self.ready_limit, || call(Method::GET, url)).await.map_err(|cause| {
            format!(
                "{shown} was not ready in {} ({cause}); check that sidecar's log and RUNNER_READY_URL",
                human(self.ready_limit.unwrap_or_default())
            )
        })
    }

    pub async fn quit(&self) {
        if let Some(url) = &self.quit
            && let Err(cause) = call(Method::POST, url).await
        {
            warn!("cannot ask {} to quit: {cause}; that sidecar may keep the pod running", bare_url(url.as_str()));
        }
    }
}

async fn call(method: Method, url: &Url) -> Result<(), String> {
    let builder = http::plain()?.timeout(CALL_TIMEOUT);
    let call = async {
        builder.build()?.request(method, url.clone()).header("Content-Length", "0").send().await?.error_for_status()
    };
    call.await.map(drop).map_err(http::describe)
}

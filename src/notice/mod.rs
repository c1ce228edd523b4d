//! Warnings that the machine is about to go away. No source is asked unless it is set.

mod cloud;
mod file;

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::mpsc;
use tracing::warn;
use url::Url;

use crate::lifecycle::Request;
use crate::lifecycle::timeouts;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoticeSource {
    Aws,
    Gcp,
    Azure,
    File(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Notices {
    pub source: NoticeSource,
    /// The metadata service.
    pub endpoint: Url,
}

impl Notices {
    /// Sends the first notice, and any later one that brings the end forward.
    pub async fn watch(self, requests: mpsc::Sender<Request>) {
        let mut cloud = cloud::Cloud::new(self.endpoint);
        let mut file = file::NoticeFile::default();
        let (mut warned, mut known_end, mut asked) = (false, None, false);
        loop {
            let answer = match &self.source {
                NoticeSource::Aws => cloud.aws().await.map(|within| within.map(machine_ends)),
                NoticeSource::Gcp => cloud.gcp().await.map(|within| within.map(machine_ends)),
                NoticeSource::Azure => cloud.azure().await.map(|within| within.map(machine_ends)),
                NoticeSource::File(path) => file.look(path).await,
            };
            let news = match answer {
                Ok(Some(request @ Request::MachineEnds { within })) => {
                    let end = tokio::time::Instant::now() + within;
                    known_end
                        .is_none_or(|known| end + timeouts::SAME_NOTICE < known)
                        .then(|| known_end = Some(end))
                        .map(|()| request)
                }
                Ok(request) => request.filter(|_| !std::mem::replace(&mut asked, true)),
                Err(cause) => {
                    if !std::mem::replace(&mut warned, true) {
                        warn!(
                            "cannot read stop notices: {cause}. Until that works, the machine can go without warning; check RUNNER_STOP_NOTICE"
                        );
                    }
                    None
                }
            };
            if let Some(request) = news {
                let _ = requests.send(request).await;
            }
            tokio::time::sleep(timeouts::NOTICE_POLL).await;
        }
    }
}

fn machine_ends(within: Duration) -> Request {
    Request::MachineEnds { within: within.min(timeouts::LONGEST) }
}

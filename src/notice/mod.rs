//! Warnings that the machine is about to go away. No source is asked unless it is set.

mod cloud;
mod file;

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::mpsc;
use tracing::warn;
use url::Url;

use crate::lifecycle::{LONGEST, Request};

/// Google and Azure give 30 s, so every second counts.
const INTERVAL: Duration = Duration::from_secs(1);
/// A notice that ends the machine this little sooner is the same one, read again.
const SAME_NOTICE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Aws,
    Gcp,
    Azure,
    File(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Notices {
    pub source: Source,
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
                Source::Aws => cloud.aws().await.map(|within| within.map(machine_ends)),
                Source::Gcp => cloud.gcp().await.map(|within| within.map(machine_ends)),
                Source::Azure => cloud.azure().await.map(|within| within.map(machine_ends)),
                Source::File(path) => file.look(path),
            };
            let news = match answer {
                Ok(Some(request @ Request::MachineEnds { within })) => {
                    let end = tokio::time::Instant::now() + within;
                    known_end
                        .is_none_or(|known| end + SAME_NOTICE < known)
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
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

fn machine_ends(within: Duration) -> Request {
    Request::MachineEnds { within: within.min(LONGEST) }
}

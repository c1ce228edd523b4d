//! The Listener's lease on a job, which it renews with GitHub once a minute.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::pool::Pool;
use crate::http::client::Cancel;
use crate::standin::host::random_seconds;
use crate::standin::job::{Assignment, run_service};
use crate::standin::script::Before;

const SOURCE: &str = "JobDispatcher";
const FIRST_TRIES: u32 = 6;

/// Renews the lease until the job is lost or `cancelled` is true. Sets `renewed` at the first successful renewal.
pub fn keep(job: &Assignment, pool: &Pool, renewed: &AtomicBool, cancelled: Cancel) {
    let (host, number) = (job.host, job.request_id());
    let subject = if job.is_from_broker() { format!("job {}", job.id()) } else { format!("job request {number}") };
    let mut failures = 0;
    loop {
        let answer = if job.is_from_broker() {
            run_service::renew(job, cancelled)
        } else {
            let path = format!("jobrequests/{number}?lockToken=00000000-0000-0000-0000-000000000000");
            pool.call("PATCH", &path, &json!({"requestId": number}).to_string(), cancelled)
        };
        let (before, seconds) = match answer {
            _ if cancelled() => return,
            Ok(lease) => {
                let line = format!("Successfully renew {subject}, job is valid till {}", lease["lockedUntil"]);
                host.log.info(SOURCE, &line);
                renewed.store(true, SeqCst);
                (Before::Renewal, 60.0)
            }
            Err(refusal) if refusal.is_any(&[run_service::JOB_NOT_FOUND, "TaskAgentJobNotFoundException"]) => {
                let line = format!(
                    "TaskAgentJobNotFoundException received when renew {subject}, job is no longer valid, stop renew job request."
                );
                return host.log.info(SOURCE, &line);
            }
            Err(exception) => {
                host.log.error(SOURCE, &format!("Catch exception during renew runner {subject}."));
                host.log.exception(SOURCE, &exception);
                failures += 1;
                // In the broker flow, a failure after a successful renewal loses the job: the real Listener throws
                // here, because it has not kept the lease's expiry time.
                let gives_up = if renewed.load(SeqCst) { job.is_from_broker() } else { failures == FIRST_TRIES };
                if gives_up {
                    return;
                }
                (Before::Retry, random_seconds(1, 10))
            }
        };
        if host.wait(before, seconds, cancelled).is_err() {
            return;
        }
    }
}

//! The REST API's primary and secondary rate limits.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use super::model::Model;
use super::server::refusal;
use crate::http::{Request, Response};

const POINTS_A_MINUTE: usize = 900;
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Quota {
    used: usize,
    pub most_used: usize,
    /// The Unix time at which the primary limit is reset.
    reset: u64,
    /// When each point of the secondary limit was spent, within the last minute.
    points: VecDeque<Instant>,
}

fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn reset_if_due(model: &mut Model) {
    if unix_time() >= model.quota.reset {
        let window = model.knobs.rate_limit_window.map_or(2, |window| window.as_secs());
        (model.quota.used, model.quota.reset) = (0, unix_time() + window);
    }
}

/// Counts a call against the primary limit.
pub fn spend_quota(model: &mut Model) -> Result<(), Response> {
    reset_if_due(model);
    let quota = &mut model.quota;
    if model.knobs.rate_limit.is_some_and(|limit| quota.used >= limit) {
        return Err(refusal(403, "API rate limit exceeded"));
    }
    quota.used += 1;
    quota.most_used = quota.most_used.max(quota.used);
    if model.knobs.rate_limit_window.is_none() {
        quota.reset = unix_time() + 2;
    }
    Ok(())
}

/// Counts a call against the secondary limit, which a 304 does not escape.
pub fn spend_points(model: &mut Model, request: &Request) -> Result<(), Response> {
    if !model.knobs.secondary_rate_limit {
        return Ok(());
    }
    let points = &mut model.quota.points;
    points.drain(..points.partition_point(|spent| spent.elapsed() >= MINUTE));
    points.extend(std::iter::repeat_n(Instant::now(), if request.method == "GET" { 1 } else { 5 }));
    match points.len() > POINTS_A_MINUTE {
        true => Err(refusal(403, "You have exceeded a secondary rate limit").header("Retry-After", MINUTE.as_secs())),
        false => Ok(()),
    }
}

/// Adds the state of the primary limit, which every answer carries where there is such a limit.
pub fn with_headers(model: &mut Model, response: Response) -> Response {
    let Some(limit) = model.knobs.rate_limit else { return response };
    reset_if_due(model);
    response
        .header("X-RateLimit-Limit", limit)
        .header("X-RateLimit-Remaining", limit.saturating_sub(model.quota.used))
        .header("X-RateLimit-Reset", model.quota.reset)
}

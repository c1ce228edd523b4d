//! Reads a running process's figures from `/proc` and from its metrics page.

use std::fs;
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;

use crate::Container;
use crate::http::client::{NEVER, send};

fn status_field(status: &str, name: &str) -> f64 {
    status
        .lines()
        .filter(|line| line.contains(name))
        .filter_map(|line| line.split_whitespace().nth(1)?.parse::<f64>().ok())
        .sum()
}

/// Returns a process's resident memory. `field` is `VmRSS:` for the current size, or `VmHWM:` for the peak.
pub fn mebibytes(pid: i32, field: &str) -> f64 {
    status_field(&fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default(), field) / 1024.0
}

pub fn context_switches(pid: i32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads
        .map(|thread| {
            status_field(&fs::read_to_string(thread.path().join("status")).unwrap_or_default(), "ctxt_switches:")
        })
        .sum()
}

/// Returns a process's user time plus its system time, with that of its threads that have ended. `/proc` has these only
/// in hundredths of a second.
pub fn cpu_seconds(pid: i32) -> f64 {
    let time = clock_getcpuclockid(Pid::from_raw(pid)).and_then(ClockId::now);
    Duration::from(time.expect("the process is there")).as_secs_f64()
}

pub fn metric(address: &str, name: &str) -> f64 {
    metric_sum(address, &format!("{name} "), "")
}

/// Adds up the samples whose name starts with `name`, and whose labels have `text` in them.
pub fn metric_sum(address: &str, name: &str, text: &str) -> f64 {
    let page = send("GET", &format!("http://{address}/metrics"), "none", "", NEVER).map(|page| page.body);
    let (page, name) = (String::from_utf8(page.unwrap_or_default()), format!("runner_supervisor_{name}"));
    let samples =
        page.iter().flat_map(|page| page.lines()).filter(|line| line.starts_with(&name) && line.contains(text));
    samples.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

pub fn wait_for_metric(container: &Container, address: &str, name: &str, least: f64) {
    while metric(address, name) < least {
        assert!(!container.exits_by(Instant::now() + Duration::from_millis(100)), "{}", container.log());
    }
}

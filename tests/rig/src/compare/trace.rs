//! The kernel's record of when some threads ran, and of the signals that they sent. Needs root.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{fs, process};

/// In a mount namespace and a trace instance of its own, which it removes however the rig ends.
const KEEPER: &str = r#"
    mount -t tracefs tracefs /sys/kernel/tracing
    cd /sys/kernel/tracing/instances
    mkdir "$1"
    trap 'rmdir "$1"' EXIT
    trap '' PIPE
    echo mono >"$1/trace_clock"
    echo 16384 >"$1/buffer_size_kb"
    echo 1 >"$1/options/event-fork"
    echo "${@:2}" >"$1/set_event_pid"
    echo sched_switch sched_waking sched_wakeup signal_generate >"$1/set_event"
    echo ready
    read -r _ || :
    echo 0 >"$1/tracing_on"
    cat "$1/trace"
"#;

pub struct Trace {
    keeper: Child,
    output: BufReader<ChildStdout>,
}

pub struct Record {
    pub millis: f64,
    name: String,
    fields: String,
}

/// From a wakeup in a process whose threads all slept, until they all sleep again.
#[derive(Clone, Copy)]
pub struct Turn {
    pub start: f64,
    pub end: f64,
    /// The milliseconds that its threads had on a core.
    pub cpu: f64,
}

pub fn threads_of(pid: i32) -> io::Result<Vec<i32>> {
    let entries = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

impl Trace {
    /// Follows these threads, and those that they start.
    pub fn start(threads: &[i32]) -> io::Result<Self> {
        let mut keeper = Command::new("unshare")
            .args(["--mount", "bash", "-ec", KEEPER, "trace", &format!("rig-{}", process::id())])
            .args(threads.iter().map(i32::to_string))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Out of Ctrl-C's reach, it lives to clean up.
            .process_group(0)
            .spawn()?;
        let mut output = BufReader::new(keeper.stdout.take().expect("a piped stdout"));
        if output.read_line(&mut String::new())? == 0 {
            return Err(io::Error::other(format!("cannot use tracefs: {}", keeper.wait()?)));
        }
        Ok(Self { keeper, output })
    }

    pub fn finish(mut self) -> io::Result<Vec<Record>> {
        drop(self.keeper.stdin.take());
        let lines = self.output.lines().collect::<io::Result<Vec<_>>>()?;
        self.keeper.wait()?;
        let counts = lines.iter().find_map(|line| line.split_once("entries-written: ")?.1.split(' ').next());
        if counts.and_then(|counts| counts.split_once('/')).is_none_or(|(kept, written)| kept != written) {
            return Err(io::Error::other("the trace is not complete"));
        }
        Ok(lines.iter().filter(|line| !line.starts_with('#')).filter_map(|line| Record::parse(line)).collect())
    }
}

impl Record {
    /// `COMM-TID [CPU] FLAGS SECONDS: NAME: FIELDS`
    fn parse(line: &str) -> Option<Self> {
        let (start, rest) = line.split_once(": ")?;
        let (name, fields) = rest.split_once(": ")?;
        let seconds: f64 = start.rsplit(' ').next()?.parse().ok()?;
        Some(Self { millis: seconds * 1000.0, name: name.into(), fields: fields.into() })
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.fields.split(' ').find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    fn number(&self, name: &str) -> Option<i32> {
        self.field(name)?.parse().ok()
    }

    /// The signal that was sent, and its target.
    pub fn signal(&self) -> Option<(i32, i32)> {
        self.number("sig").zip(self.number("pid"))
    }
}

/// The turns of the process that has these threads. One that waits for a core or a disk is not asleep.
pub fn turns(records: &[Record], threads: &[i32]) -> Vec<Turn> {
    // A thread can be woken before it has left its core, so a wakeup counts apart until it is complete.
    let (mut waking, mut awake, mut running) = (HashSet::new(), HashSet::new(), HashSet::new());
    let (mut turns, mut current, mut last) = (Vec::new(), None::<Turn>, 0.0);
    for record in records {
        let ours = |field| record.number(field).filter(|thread| threads.contains(thread));
        let cpu = running.len() as f64 * (record.millis - last);
        last = record.millis;
        match (record.name.as_str(), ours("pid")) {
            ("sched_waking", Some(thread)) => _ = waking.insert(thread),
            ("sched_wakeup", Some(thread)) => {
                waking.remove(&thread);
                awake.insert(thread);
            }
            _ => {}
        }
        if let Some(thread) = ours("prev_pid") {
            running.remove(&thread);
            if record.field("prev_state") == Some("S") {
                awake.remove(&thread);
            }
        }
        if let Some(thread) = ours("next_pid") {
            waking.remove(&thread);
            awake.insert(thread);
            running.insert(thread);
        }
        current = current.map(|turn| Turn { end: last, cpu: turn.cpu + cpu, ..turn });
        if waking.is_empty() && awake.is_empty() {
            turns.extend(current.take());
        } else {
            current.get_or_insert(Turn { start: last, end: last, cpu: 0.0 });
        }
    }
    turns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_spans_a_hand_over_between_threads_and_a_wait_for_a_core() {
        let trace = "
            shim-9 [000] d..2. 1.000000: sched_waking: comm=a pid=1 prio=120 target_cpu=000
            shim-9 [000] d..2. 1.000000: sched_wakeup: comm=a pid=1 prio=120 target_cpu=000
            shim-9 [000] d..2. 1.250000: sched_switch: prev_pid=9 prev_state=S ==> next_comm=a next_pid=1
            a-1 [000] d..2. 1.375000: sched_waking: comm=b pid=2 prio=120 target_cpu=000
            a-1 [000] d..2. 1.500000: sched_switch: prev_pid=1 prev_state=S ==> next_comm=c d next_pid=9
            c d-9 [000] d..2. 2.000000: sched_switch: prev_pid=9 prev_state=R ==> next_comm=b next_pid=2
            b-2 [000] d..2. 2.250000: sched_switch: prev_pid=2 prev_state=R+ ==> next_comm=c d next_pid=9
            c d-9 [000] d..2. 2.500000: sched_switch: prev_pid=9 prev_state=S ==> next_comm=b next_pid=2
            b-2 [000] d..2. 3.000000: sched_switch: prev_pid=2 prev_state=S ==> next_comm=c d next_pid=9
            shim-9 [000] d..2. 4.000000: sched_waking: comm=a pid=1 prio=120 target_cpu=000";
        let turns = turns(&Vec::from_iter(trace.lines().filter_map(Record::parse)), &[1, 2]);
        assert_eq!(Vec::from_iter(turns.iter().map(|t| [t.start, t.end, t.cpu])), [[1000.0, 3000.0, 1000.0]]);
    }
}

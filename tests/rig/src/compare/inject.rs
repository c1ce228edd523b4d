//! Measures the time and memory that `inject` needs, from one manifest up to its limit on the input's size.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use super::median;
use crate::binaries;

const MANIFEST: &str = include_str!("scale_set.yaml");
const LIMIT: usize = 64 << 20;
const ADD: [&str; 2] = ["--image", "registry.example.com/runner-supervisor:0.1.0"];

pub fn measure(runs: usize) -> io::Result<()> {
    let most = LIMIT / MANIFEST.len();
    // Each row has a title, the number of copies of the manifest, the arguments and the expected exit code.
    let rows: [(String, usize, &[&str], i32); 4] = [
        (format!("One scale set, {} bytes", MANIFEST.len()), 1, &ADD, 0),
        (format!("{most} of them, which is the limit of 64 MiB"), most, &ADD, 0),
        ("The same with `--check`".into(), most, &["--check"], 1),
        ("Twice as many, which are refused".into(), 2 * most, &ADD, 2),
    ];
    println!("\n`inject`, median of {runs}\n\n| Input | Time | Peak memory |\n|---|---|---|");
    for (name, copies, arguments, code) in rows {
        let mut input = tempfile::tempfile()?;
        (0..copies).try_for_each(|_| input.write_all(MANIFEST.as_bytes()))?;
        let samples = (0..runs).map(|_| run(&mut input, arguments, code)).collect::<io::Result<(Vec<_>, Vec<_>)>>()?;
        // A child's peak memory is never less than the rig's own size at the fork, which hides the peak for a small
        // input.
        let memory = if copies > 1 { format!("{:.0} MiB", median(samples.1)) } else { String::new() };
        println!("| {name} | {:.0} ms | {memory} |", median(samples.0));
    }
    Ok(())
}

/// Runs `inject` once, and returns the time in ms and the peak of resident memory in MiB.
fn run(input: &mut File, arguments: &[&str], expected_code: i32) -> io::Result<(f64, f64)> {
    input.rewind()?;
    let mut command = Command::new(binaries::supervisor());
    command.arg("inject").args(arguments).stdin(input.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null());
    let (start, mut status) = (Instant::now(), 0);
    let pid = command.spawn()?.id().cast_signed();
    // SAFETY: `rusage` is plain numbers, and the kernel writes only it and `status`.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        nix::errno::Errno::result(libc::wait4(pid, &raw mut status, 0, &raw mut usage))?;
        usage
    };
    if !libc::WIFEXITED(status) || libc::WEXITSTATUS(status) != expected_code {
        return Err(io::Error::other(format!("{command:?} did not exit {expected_code}: wait status {status}")));
    }
    Ok((start.elapsed().as_secs_f64() * 1000.0, usage.ru_maxrss as f64 / 1024.0))
}

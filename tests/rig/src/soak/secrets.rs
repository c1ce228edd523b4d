//! A job's secrets and the pod's credentials, and how much of them a life has shown.

use std::collections::BTreeSet;

use super::container::JIT;
use super::life::Life;
use crate::{Spec, Verdict};

pub const TOKEN: &str = "Zq7vK2xW9mT4bH6jR8cY3nF5gL1dP0sVuEaQ";
pub const KEY: &str =
    "hJ3wN8kD5tX1zB7qM4vC9yG2rS6fUeLoAiPx\nW5pZ0gT8cK3mV6xQ1jH9bR4nY7dFsOuEaIlk\nt2Lq9Xc4Gz7Bm1Kv8Ry5Nh0Wj3PdUfSeAoiT";
/// The token that the mock GitHub gives to every job.
const JOBS_OWN_TOKEN: &str = "rig-job-token";
/// The C library writes to a pipe in blocks of this size.
const BLOCK: usize = 4096;
/// This many consecutive letters of a secret count as a leak, since no text has them by chance.
const PIECE: usize = 6;

/// Returns the text with secrets that a job prints. Its first block ends in the middle of a secret's line, and its
/// second block is never full, so a buffering writer sends only half of that line.
pub fn printout(with_the_key: bool) -> String {
    let (before, cut) = if with_the_key { (format!("token {TOKEN}\n"), KEY) } else { (String::new(), TOKEN) };
    let filler = ".".repeat(BLOCK - before.len() - cut.len() / 2 - "\nsecret ".len());
    format!("{before}{filler}\nsecret {cut}\nthe end\n")
}

/// Returns the credentials that the container was given, and each token that its processes have sent to GitHub.
pub fn credentials(spec: &Spec, github: &Verdict) -> Vec<String> {
    let names = [JIT, "GITHUB_PAT", "GITHUB_APP_PRIVATE_KEY", "RUNNER_TOKEN", "TOKEN"];
    let given = names.into_iter().filter_map(|name| spec.variable(name)).flat_map(str::lines);
    let sent = github.calls.iter().filter_map(|call| call.headers.get("authorization")?.split(' ').nth(1));
    let is_secret = |text: &&str| text.len() >= 2 * PIECE && !text.starts_with("-----");
    Vec::from_iter(BTreeSet::from_iter(given.chain(sent).filter(is_secret).map(String::from)))
}

impl Life {
    /// How many letters of the job's secrets can be read, at GitHub or in the container's output.
    pub fn letters_of_secrets_shown(&self) -> usize {
        let text = self.all_that_is_shown();
        let shown_of = |line: &str| {
            let starts = (0..=line.len() - PIECE).filter(|&at| text.contains(&line[at..at + PIECE]));
            BTreeSet::from_iter(starts.flat_map(|at| at..at + PIECE)).len()
        };
        let of_its_own = if text.contains(JOBS_OWN_TOKEN) { JOBS_OWN_TOKEN.len() } else { 0 };
        KEY.lines().chain([TOKEN]).map(shown_of).sum::<usize>() + of_its_own
    }

    pub fn shows_a_credential(&self) -> bool {
        let text = self.all_that_is_shown();
        self.credentials.iter().any(|credential| text.contains(credential))
    }

    fn all_that_is_shown(&self) -> String {
        let of_the_jobs = self.github.jobs.iter().flat_map(|job| {
            job.annotations.iter().map(|annotation| &annotation.message).chain([&job.log, &job.summary])
        });
        Vec::from_iter(of_the_jobs.chain([&self.output]).map(String::as_str)).join("\n")
    }
}

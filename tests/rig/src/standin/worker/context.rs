//! What the runner's `ExecutionContext` keeps of one step: its log, its issues and its summary.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use crate::http::text;
use crate::standin::exception::Exception;
use crate::standin::host::precise_timestamp;
use crate::standin::job::{Assignment, Conclusion, Issue, Level, StepResult, kept};

const LONGEST_ISSUE: usize = 4096;
const PAGES: &str = "_diag/pages";
/// The buffer of a .NET `FileStream`.
const PAGE_BUFFER: usize = 4096;

/// A log's file in `_diag/pages`.
pub struct Page {
    pub path: PathBuf,
    file: BufWriter<File>,
}

impl Page {
    /// Creates the directory, and the first page of the whole job's log.
    pub fn of_job(job: &Assignment) -> Result<Self, Exception> {
        let _ = fs::create_dir_all(job.host.root.join(PAGES));
        Self::create(job, job.id())
    }

    /// Fails if a job has deleted the directory.
    fn create(job: &Assignment, record: &str) -> Result<Self, Exception> {
        let path = job.host.root.join(format!("{PAGES}/{}_{record}_1.log", text(&job.message["timeline"]["id"])));
        let file = File::options().read(true).write(true).create_new(true).open(&path);
        let file = file.map_err(|error| Exception::of_file(&error, &path))?;
        let mut page = Self { path, file: BufWriter::with_capacity(PAGE_BUFFER, file) };
        page.write("\u{feff}");
        Ok(page)
    }

    pub fn write(&mut self, text: &str) {
        let _ = self.file.write_all(text.as_bytes());
    }
}

pub struct Context {
    job: &'static Assignment,
    id: String,
    page: Option<Page>,
    log: String,
    issues: Vec<Issue>,
    /// The issues of a composite action's steps. They follow the step's own, or without the server's flag go to the job.
    embedded_issues: Vec<Issue>,
    pub summary: String,
}

impl Context {
    pub fn new(job: &'static Assignment, id: &str) -> Self {
        let (page, log, issues, embedded_issues, summary) = Default::default();
        Self { job, id: id.into(), page, log, issues, embedded_issues, summary }
    }

    pub fn open_page(&mut self) -> Result<(), Exception> {
        if self.page.is_none() {
            self.page = Some(Page::create(self.job, &self.id)?);
        }
        Ok(())
    }

    /// Writes a line to the step's log, and returns it as written. Each line is masked separately, so a secret that is
    /// split over two lines is not masked.
    pub fn write(&mut self, line: &str) -> String {
        let line = format!("{} {}\n", precise_timestamp(), self.job.host.log.mask(line));
        self.page.iter_mut().for_each(|page| page.write(&line));
        self.log += &line;
        line
    }

    pub fn add_issue(&mut self, issue: &Issue, embedded: bool) {
        let issue =
            Issue { message: self.job.host.log.mask(&issue.message).chars().take(LONGEST_ISSUE).collect(), ..*issue };
        if embedded { &mut self.embedded_issues } else { &mut self.issues }.push(issue);
    }

    /// Ends the step, which flushes and closes its page.
    pub fn complete(mut self, name: &str, conclusion: Conclusion) -> StepResult {
        if self.job.variable("RunService.FixEmbeddedIssues") == "true" {
            self.issues.append(&mut self.embedded_issues);
        }
        StepResult {
            id: self.id,
            name: name.into(),
            conclusion,
            issues: kept(&self.issues),
            job_issues: self.embedded_issues,
            log: self.log,
            page: self.page.map(|page| page.path),
            summary: self.summary.lines().map(|line| self.job.host.log.mask(line) + "\n").collect(),
        }
    }
}

impl Issue {
    pub fn error(message: impl Into<String>) -> Self {
        Self { level: Level::Error, message: message.into() }
    }

    pub fn as_logged(&self) -> String {
        format!("##[{}]{}", if self.level == Level::Error { "error" } else { "warning" }, self.message)
    }
}

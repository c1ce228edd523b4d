//! The file format of a recording: sections that are headed `== perf`, `== stdout`, `== stderr`, `== listener` or
//! `== worker`.

use std::fmt::{self, Display};

const HEADER: &str = "== ";

#[derive(Debug, Default)]
pub struct Recording {
    pub(super) sections: Vec<Section>,
}

#[derive(Debug)]
pub(super) struct Section {
    pub name: String,
    pub lines: Vec<String>,
}

impl Recording {
    pub fn parse(text: &str) -> Self {
        let mut sections = Vec::new();
        for line in text.lines() {
            match line.strip_prefix(HEADER) {
                Some(name) => sections.push(Section { name: name.into(), lines: Vec::new() }),
                None => sections.last_mut().expect("a recording starts with a header").lines.push(line.into()),
            }
        }
        Self { sections }
    }

    /// Truncates the sections called `name` after their first line that contains `text`. This is for output whose later
    /// lines vary from run to run.
    pub(super) fn cut_after(mut self, name: &str, text: &str) -> Self {
        for section in self.sections.iter_mut().filter(|section| section.name == name) {
            if let Some(last) = section.lines.iter().position(|line| line.contains(text)) {
                section.lines.truncate(last + 1);
            }
        }
        self
    }

    /// Appends a section, unless it has no lines.
    pub(super) fn add(&mut self, name: &str, lines: Vec<&str>) {
        if !lines.is_empty() {
            self.sections.push(Section { name: name.into(), lines: lines.into_iter().map(String::from).collect() });
        }
    }
}

impl Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for section in &self.sections {
            writeln!(f, "{HEADER}{}", section.name)?;
            section.lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        }
        Ok(())
    }
}

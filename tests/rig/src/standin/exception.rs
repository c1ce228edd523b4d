//! .NET exceptions, as the runner logs and prints them.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::path::Path;

const WEB_API: &str = "GitHub.DistributedTask.WebApi";

#[derive(Clone, Debug)]
pub struct Exception {
    /// The full name of the exception's type.
    kind: String,
    pub message: String,
    pub inner: Option<Box<Exception>>,
    frames: &'static [&'static str],
}

impl Exception {
    pub fn new(kind: &str, message: impl Into<String>) -> Self {
        let frames = &["System.Threading.Tasks.Task.ThrowIfExceptional(Boolean includeTaskCanceledExceptions)"];
        Self { kind: kind.into(), message: message.into(), inner: None, frames }
    }

    pub fn plain(message: impl Into<String>) -> Self {
        Self::new("System.Exception", message)
    }

    /// An exception of one of the types that the runner defines for GitHub's error responses.
    pub fn refusal(name: &str, message: impl Into<String>) -> Self {
        Self::new(&format!("{WEB_API}.{name}"), message)
    }

    pub fn cancellation() -> Self {
        Self::new("System.Threading.Tasks.TaskCanceledException", "The operation was canceled.")
    }

    pub fn aggregate(all: Vec<Self>) -> Self {
        let messages: String = all.iter().map(|one| format!(" ({})", one.message)).collect();
        let inner = all.into_iter().next().map(Box::new);
        Self { inner, ..Self::new("System.AggregateException", format!("One or more errors occurred.{messages}")) }
    }

    pub fn of_file(error: &io::Error, path: &Path) -> Self {
        let (path, words) = (path.display(), error.to_string());
        let words = words.split(" (os error").next().unwrap_or_default();
        match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::IsADirectory => {
                Self::new("System.UnauthorizedAccessException", format!("Access to the path '{path}' is denied."))
                    .caused_by(Self::new("System.IO.IOException", "Permission denied"))
            }
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::new(
                "System.IO.DirectoryNotFoundException",
                format!("Could not find a part of the path '{path}'."),
            ),
            ErrorKind::AlreadyExists => {
                Self::new("System.IO.IOException", format!("The file '{path}' already exists."))
            }
            _ => Self::new("System.IO.IOException", format!("{words} : '{path}'")),
        }
    }

    pub fn caused_by(self, inner: Self) -> Self {
        Self { inner: Some(Box::new(inner)), ..self }
    }

    pub fn thrown_at(self, frames: &'static [&'static str]) -> Self {
        Self { frames, ..self }
    }

    /// Whether the exception's type is `name`, which is given without its namespace.
    pub fn is(&self, name: &str) -> bool {
        self.kind.rsplit('.').next() == Some(name)
    }

    pub fn is_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.is(name))
    }

    pub fn is_cancellation(&self) -> bool {
        self.is("TaskCanceledException")
    }

    /// Prints the exception and aborts, as .NET does with an unhandled exception.
    pub fn crash(&self) -> ! {
        super::host::write_line(io::stderr(), &format!("Unhandled exception. {self}"));
        std::process::abort()
    }
}

impl Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.message)?;
        if let Some(inner) = &self.inner {
            write!(f, "\n ---> {inner}\n   --- End of inner exception stack trace ---")?;
        }
        self.frames.iter().try_for_each(|frame| write!(f, "\n   at {frame}"))
    }
}

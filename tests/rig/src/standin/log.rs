//! A process's log in `_diag`. The file stays open, and a write that fails ends the process.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use super::exception::Exception;
use super::host::{append_to, is_enabled, timestamp, write_line};

/// The stack trace of a Listener that cannot write the first entry of its log.
const FRAMES: [&str; 13] = [
    "System.IO.RandomAccess.WriteAtOffset(SafeFileHandle handle, ReadOnlySpan`1 buffer, Int64 fileOffset)",
    "System.IO.Strategies.OSFileStreamStrategy.Write(ReadOnlySpan`1 buffer)",
    "System.IO.Strategies.BufferedFileStreamStrategy.Flush(Boolean flushToDisk)",
    "System.IO.StreamWriter.Flush(Boolean flushStream, Boolean flushEncoder)",
    "System.Diagnostics.TextWriterTraceListener.Flush()",
    "GitHub.Runner.Common.HostTraceListener.Write(String message)",
    "GitHub.Runner.Common.HostTraceListener.WriteHeader(String source, TraceEventType eventType, Int32 id)",
    "GitHub.Runner.Common.HostTraceListener.TraceEvent(TraceEventCache eventCache, String source, TraceEventType eventType, Int32 id, String message)",
    "System.Diagnostics.TraceSource.TraceEvent(TraceEventType eventType, Int32 id, String message)",
    "GitHub.Runner.Common.Tracing.Trace(TraceEventType eventType, String message)",
    "GitHub.Runner.Common.Tracing.Info(String message)",
    "GitHub.Runner.Common.HostContext..ctor(String hostType, String logFile)",
    "GitHub.Runner.Listener.Program.Main(String[] args)",
];

pub struct Log {
    /// `Runner` or `Worker`.
    kind: &'static str,
    path: PathBuf,
    file: File,
    secrets: OnceLock<Vec<String>>,
}

impl Log {
    pub fn open(root: &Path, kind: &'static str) -> Result<Self, Exception> {
        let path = root.join(log_name(kind, SystemTime::now()));
        let file = append_to(&path).map_err(|error| Exception::of_file(&error, &path))?;
        let log = Self { kind, path, file, secrets: OnceLock::new() };
        let first = format!("Well known directory 'Root': '{}'", root.display());
        log.try_write("INFO", "HostContext", &first)?;
        Ok(log)
    }

    pub fn info(&self, source: &str, message: &str) {
        self.write("INFO", source, message);
    }

    pub fn warn(&self, source: &str, message: &str) {
        self.write("WARN", source, message);
    }

    pub fn error(&self, source: &str, message: &str) {
        self.write("ERR ", source, message);
    }

    /// Logs an exception, and then each of its inner exceptions in an entry of its own.
    pub fn exception(&self, source: &str, exception: &Exception) {
        self.error(source, &exception.to_string());
        if let Some(inner) = &exception.inner {
            self.error(source, &"#".repeat(53));
            self.exception(source, inner);
        }
    }

    /// Masks these secrets from now on. Each secret and each of its lines is masked, both verbatim and JSON-escaped.
    pub fn set_secrets<'a>(&self, secrets: impl Iterator<Item = &'a str>) {
        let parts = secrets.flat_map(|secret| secret.lines().chain([secret])).map(str::trim);
        let spellings = parts.filter(|part| !part.is_empty()).flat_map(|part| {
            let quoted = serde_json::Value::from(part).to_string();
            [part.to_owned(), quoted[1..quoted.len() - 1].to_owned()]
        });
        self.secrets.get_or_init(|| spellings.collect());
    }

    /// Replaces each secret in `text` with `***`. Secrets that touch or overlap become one `***`.
    pub fn mask(&self, text: &str) -> String {
        let mut hidden = vec![false; text.len()];
        for secret in self.secrets.get().into_iter().flatten() {
            text.match_indices(secret.as_str()).for_each(|(at, _)| hidden[at..at + secret.len()].fill(true));
        }
        let mut masked = String::new();
        for (at, character) in text.char_indices() {
            if !hidden[at] {
                masked.push(character);
            } else if at == 0 || !hidden[at - 1] {
                masked += "***";
            }
        }
        masked
    }

    fn write(&self, level: &str, source: &str, message: &str) {
        self.try_write(level, source, message).unwrap_or_else(|exception| exception.crash());
    }

    fn try_write(&self, level: &str, source: &str, message: &str) -> Result<(), Exception> {
        let (header, message) = (format!("{} {level} {source}", timestamp()), self.mask(message));
        let written = (&self.file).write_all(format!("[{header}] {message}\n").as_bytes());
        written.map_err(|error| Exception::of_file(&error, &self.path).thrown_at(&FRAMES))?;
        if is_enabled("ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT") {
            let kind = self.kind.to_uppercase();
            for line in message.lines() {
                write_line(io::stdout(), &format!("[{kind} {header}] {line}"));
            }
        }
        Ok(())
    }
}

/// The path, relative to the home, of a log that is opened at this time.
pub fn log_name(kind: &str, opened: SystemTime) -> String {
    let stamp = humantime::format_rfc3339_seconds(opened).to_string().replace(['-', ':', 'Z'], "").replace('T', "-");
    format!("_diag/{kind}_{stamp}-utc.log")
}

//! The supervisor's own log, on stderr, as text or as JSON.
//!
//! A write to stderr blocks when nobody reads it, so lines go through a bounded queue to a writer thread. Lines that do
//! not fit are dropped and counted. In a JSON log each hook event is a line too, whatever the log level.

use std::fmt::Write;
use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant, SystemTime};

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};

use super::closing::SUCCESS;
use super::events;
use crate::os::{lock, start_thread, write_all, write_without_waiting};

const QUEUE_BYTES: usize = 256 * 1024;
/// Extra room in the queue for hook events, so that the events of a stop still fit when other lines have filled it.
const EVENT_RESERVE: usize = 64 * 1024;

static IS_JSON: AtomicBool = AtomicBool::new(false);
static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);
static DROPPED_LINES: AtomicUsize = AtomicUsize::new(0);

/// Fields for each line of a JSON log. None until the first report.
static CONTEXT: Mutex<Option<events::Context>> = Mutex::new(None);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

pub struct Style {
    pub level: Level,
    pub muted: Vec<Level>,
    pub success_muted: bool,
    pub format: Format,
    pub colour: bool,
}

#[derive(serde::Serialize)]
struct JsonLine<'a> {
    time: String,
    level: String,
    message: &'a str,
    #[serde(flatten)]
    context: &'a Option<events::Context>,
}

pub fn start(style: Style) {
    IS_JSON.store(style.format == Format::Json, SeqCst);
    let _ = tracing::subscriber::set_global_default(style);
}

pub(super) fn set_context(context: events::Context) {
    *lock(&CONTEXT) = Some(context);
}

/// Writes a hook event to a JSON log: the object that the hook gets, plus the `level` and `message` fields that every
/// line has. An event with no message of its own gets its name as the message.
pub(super) fn event(event: &events::HookEvent) {
    if !IS_JSON.load(SeqCst) {
        return;
    }
    let mut line = event.json();
    if let Some(fields) = line.as_object_mut() {
        fields.insert("level".into(), "info".into());
        fields.entry("message").or_insert(event.event.into());
    }
    if !enqueue(format!("{line}\n"), QUEUE_BYTES + EVENT_RESERVE) {
        DROPPED_LINES.fetch_add(1, SeqCst);
    }
}

/// Whether every line so far has been written.
pub fn drained() -> bool {
    QUEUED_BYTES.load(SeqCst) == 0
}

/// Blocks until every queued line has been written, or for `limit` at most. Call this before the process exits.
pub fn flush(limit: Duration) {
    let start = Instant::now();
    while !drained() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_micros(200));
    }
}

impl Subscriber for Style {
    fn enabled(&self, metadata: &Metadata) -> bool {
        let muted =
            if metadata.target() == SUCCESS { self.success_muted } else { self.muted.contains(metadata.level()) };
        !muted && *metadata.level() <= self.level && metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn event(&self, event: &Event) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| _ = write!(message, "{value:?}"));
        let dropped = DROPPED_LINES.swap(0, SeqCst);
        let mut text = match dropped {
            0 => String::new(),
            _ => self.line(Level::WARN, &format!("{dropped} log lines were dropped while nobody read them")),
        };
        text += &self.line(*event.metadata().level(), &message);
        if !enqueue(text, QUEUE_BYTES) {
            DROPPED_LINES.fetch_add(dropped + 1, SeqCst);
        }
    }

    // The supervisor opens no span, and those of its libraries are not enabled.
    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

impl Style {
    fn line(&self, level: Level, message: &str) -> String {
        let time = events::timestamp(SystemTime::now());
        if self.format == Format::Json {
            let line = JsonLine { time, level: level.as_str().to_lowercase(), message, context: &lock(&CONTEXT) };
            return format!("{}\n", serde_json::json!(line));
        }
        // A message may quote a server or a child process. Without control characters it stays on one line, and cannot
        // send escape sequences to a terminal.
        let message = message.replace(char::is_control, " ");
        let colour = match level {
            Level::ERROR => 31,
            Level::WARN => 33,
            Level::INFO => 32,
            _ => 2,
        };
        let level = if self.colour { format!("\x1b[{colour}m{level:>5}\x1b[0m") } else { format!("{level:>5}") };
        format!("{time} {level} runner-supervisor: {message}\n")
    }
}

fn enqueue(text: String, room: usize) -> bool {
    static QUEUE: Mutex<Option<Sender<String>>> = Mutex::new(None);
    let mut queue = lock(&QUEUE);
    *queue = queue.take().or_else(start_writer);
    // If the writer thread cannot be started, the next line tries again. Meanwhile a line is written only if stderr has
    // room for it at once.
    let Some(queue) = &*queue else { return write_without_waiting(io::stderr().as_fd(), text.as_bytes()) };
    let length = text.len();
    let queued = QUEUED_BYTES.fetch_add(length, SeqCst) + length <= room && queue.send(text).is_ok();
    if !queued {
        QUEUED_BYTES.fetch_sub(length, SeqCst);
    }
    queued
}

fn start_writer() -> Option<Sender<String>> {
    let (queue, texts) = channel::<String>();
    let started = start_thread("log", move || {
        for text in texts {
            write_all(io::stderr().as_fd(), text.as_bytes());
            QUEUED_BYTES.fetch_sub(text.len(), SeqCst);
        }
    });
    started.ok().map(|()| queue)
}

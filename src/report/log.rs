//! Our own log lines, on stderr.
//!
//! A write to stderr blocks when nobody reads it, so lines go through a bounded queue to a thread.
//! Those that do not fit are dropped and counted.

use std::cell::RefCell;
use std::fmt::Write;
use std::io;
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::process::write_all;

const QUEUE_BYTES: usize = 256 * 1024;

static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);
static DROPPED_LINES: AtomicUsize = AtomicUsize::new(0);

/// The target of the line that ARC's `LOG_SUCCESS_DISABLED` mutes.
pub const SUCCESS: &str = concat!(env!("CARGO_CRATE_NAME"), "::success");

thread_local! {
    /// Fields for each line. None unless the format is JSON.
    static CONTEXT: RefCell<Option<Value>> = const { RefCell::new(None) };
}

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

pub fn start(style: Style) {
    CONTEXT.set((style.format == Format::Json).then(|| json!({})));
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(style));
}

pub(super) fn set_context(fields: impl FnOnce() -> Value) {
    CONTEXT.with_borrow_mut(|context| context.as_mut().map(|context| *context = fields()));
}

/// Whether every line so far has been written.
pub fn drained() -> bool {
    QUEUED_BYTES.load(SeqCst) == 0
}

/// Before the exit.
pub fn flush(patience: Duration) {
    let start = Instant::now();
    while !drained() && start.elapsed() < patience {
        std::thread::sleep(Duration::from_micros(200));
    }
}

impl<S: Subscriber> Layer<S> for Style {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        let muted =
            if metadata.target() == SUCCESS { self.success_muted } else { self.muted.contains(metadata.level()) };
        !muted && *metadata.level() <= self.level && metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| _ = write!(message, "{value:?}"));
        let dropped = DROPPED_LINES.swap(0, SeqCst);
        let mut text = match dropped {
            0 => String::new(),
            _ => self.line(Level::WARN, &format!("{dropped} log lines were dropped while nobody read them")),
        };
        text += &self.line(*event.metadata().level(), &message);
        if !enqueue(text) {
            DROPPED_LINES.fetch_add(dropped + 1, SeqCst);
        }
    }
}

impl Style {
    fn line(&self, level: Level, message: &str) -> String {
        let time = super::events::timestamp(SystemTime::now());
        if self.format == Format::Json {
            let mut line = CONTEXT.with_borrow(Clone::clone).unwrap_or_default();
            (line["time"], line["level"], line["message"]) =
                (time.into(), level.as_str().to_lowercase().into(), message.into());
            return format!("{line}\n");
        }
        // A message may quote a server or a child. It stays one line, and cannot drive a terminal.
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

fn enqueue(text: String) -> bool {
    static QUEUE: OnceLock<Sender<String>> = OnceLock::new();
    let queue = QUEUE.get_or_init(|| {
        let (queue, texts) = channel::<String>();
        let _ = std::thread::Builder::new().name("log".into()).spawn(move || {
            for text in texts {
                write_all(io::stderr().as_fd(), text.as_bytes());
                QUEUED_BYTES.fetch_sub(text.len(), SeqCst);
            }
        });
        queue
    });
    let length = text.len();
    let queued = QUEUED_BYTES.fetch_add(length, SeqCst) + length <= QUEUE_BYTES && queue.send(text).is_ok();
    if !queued {
        QUEUED_BYTES.fetch_sub(length, SeqCst);
    }
    queued
}

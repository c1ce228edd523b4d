//! Our own log lines, on stderr.
//!
//! A write to stderr blocks when nobody reads it, so lines go through a bounded queue to a thread.
//! Those that do not fit are dropped and counted.

use std::fmt::Write;
use std::io;
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant, SystemTime};

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::process::write_all;

const QUEUE_BYTES: usize = 256 * 1024;

static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);
static DROPPED_LINES: AtomicUsize = AtomicUsize::new(0);

pub fn start(level: Level) {
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Logger { level }));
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

struct Logger {
    level: Level,
}

impl<S: Subscriber> Layer<S> for Logger {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        *metadata.level() <= self.level && metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| _ = write!(message, "{value:?}"));
        let dropped = DROPPED_LINES.swap(0, SeqCst);
        let mut text = match dropped {
            0 => String::new(),
            _ => line(Level::WARN, &format!("{dropped} log lines were dropped while nobody read them")),
        };
        text += &line(*event.metadata().level(), &message);
        if !enqueue(text) {
            DROPPED_LINES.fetch_add(dropped + 1, SeqCst);
        }
    }
}

fn line(level: Level, message: &str) -> String {
    // A message may quote a server or a child. It stays one line, and cannot drive a terminal.
    let message = message.replace(char::is_control, " ");
    format!("{} {level:>5} runner-supervisor: {message}\n", humantime::format_rfc3339_millis(SystemTime::now()))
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

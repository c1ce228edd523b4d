//! The Listener's session in either message flow, and its handling of failures to open the session or to poll.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::End;
use crate::github::ghes::decrypt_message;
use crate::http::client::Cancel;
use crate::http::text;
use crate::standin::VERSION;
use crate::standin::exception::Exception;
use crate::standin::host::{Host, is_enabled, random_seconds, timestamp};
use crate::standin::signals::shutting_down;

const TRIES_ON_CONFLICT: u32 = 8;
/// The number of failed polls at which the Listener gives up. Only the broker flow has this limit.
const POLL_ERROR_LIMIT: u32 = 10;
const FINAL_ERRORS: [&str; 5] = [
    "TaskAgentNotFoundException",
    "TaskAgentPoolNotFoundException",
    "TaskAgentSessionExpiredException",
    "AccessDeniedException",
    "VssUnauthorizedException",
];
/// The CPU time that the real Listener spends between a job's arrival from GHES and its line in the perf file. No
/// signal interrupts this work.
const DECRYPTION: Duration = Duration::from_millis(30);

/// The calls of one message flow: the broker's, or a GHES pool's.
pub trait Queue {
    fn is_broker(&self) -> bool;
    fn open(&self, cancelled: Cancel) -> Result<Value, Exception>;
    /// Makes one long poll, and returns the message, or `Null` if there was none.
    fn poll(&self, poll: &Poll, cancelled: Cancel) -> Result<Value, Exception>;
    fn acknowledge(&self, session: &str, message: &Value, cancelled: Cancel) -> Result<(), Exception>;
    fn close(&self, session: &str, cancelled: Cancel) -> Result<(), Exception>;
}

pub struct Poll<'a> {
    pub session: &'a str,
    pub last_message: Option<u64>,
    /// The query parameters that describe the runner, such as its status and version.
    pub about_runner: String,
}

pub struct Session {
    host: &'static Host,
    queue: Box<dyn Queue>,
    disable_update: bool,
    /// The server's answer to the request that opened the session.
    opened: Value,
    last_message: Option<u64>,
    poll_errors: u32,
}

impl Session {
    pub fn create(host: &'static Host, queue: Box<dyn Queue>, disable_update: bool) -> Result<Self, End> {
        let mut session = Self { host, queue, disable_update, opened: Value::Null, last_message: None, poll_errors: 0 };
        session.open()?;
        Ok(session)
    }

    /// The source that the session's log entries name.
    pub fn source(&self) -> &'static str {
        if self.is_broker() { "BrokerMessageListener" } else { "MessageListener" }
    }

    pub fn is_broker(&self) -> bool {
        self.queue.is_broker()
    }

    fn id(&self) -> &str {
        text(&self.opened["sessionId"])
    }

    fn open(&mut self) -> Result<(), End> {
        let (host, source) = (self.host, self.source());
        let (mut conflicts, mut printed_error) = (0, false);
        self.opened = loop {
            host.print_line("\n√ Connected to GitHub\n");
            let exception = match self.queue.open(&shutting_down) {
                Ok(opened) => break opened,
                Err(_) if shutting_down() => return Err(End::Cancelled),
                Err(exception) => exception,
            };
            host.log.error(source, "Catch exception during create session.");
            host.log.exception(source, &exception);
            conflicts += u32::from(exception.is("TaskAgentSessionConflictException"));
            self.give_up_opening(&exception, conflicts)?;
            if !std::mem::replace(&mut printed_error, true) {
                self.print_connection_error(&exception);
            }
            self.sleep(30.0, &shutting_down).map_err(|_| End::Cancelled)?;
        };
        host.log.info(source, "Session created.");
        if printed_error {
            host.print_with_time("Runner reconnected.");
        }
        Ok(())
    }

    /// Returns an `Err` if this failure to open the session is final, and `Ok` if the Listener should try again.
    fn give_up_opening(&self, exception: &Exception, conflicts: u32) -> Result<(), End> {
        let host = self.host;
        let code = if exception.is("VssOAuthTokenRequestException") && exception.message.ends_with("was not found.") {
            host.print_error(
                "Failed to create a session. The runner registration has been deleted from the server, please \
                 re-configure. Runner registrations are automatically deleted for runners that have not connected \
                 to the service recently.",
            );
            return Err(End::Exit(1));
        } else if exception.is("TaskAgentSessionConflictException") {
            host.print_error("A session for this runner already exists.");
            if conflicts < TRIES_ON_CONFLICT {
                return Ok(());
            }
            host.print_error("Stop retry on SessionConflictException after retried for 240 seconds.");
            5
        } else if exception.is_any(&FINAL_ERRORS) {
            1
        } else {
            return Ok(());
        };
        host.print_error(&format!("Failed to create session. {}", exception.message));
        Err(End::Exit(code))
    }

    /// Makes one long poll, with its retries, and returns the message with its body decrypted. Returns `None` if the
    /// poll brought no message or was cancelled.
    pub fn next_message(&mut self, busy: bool, cancelled: Cancel) -> Result<Option<Value>, End> {
        let status = if busy { "Busy" } else { "Online" };
        let about_runner = format!(
            "status={status}&runnerVersion={VERSION}&os=Linux&architecture=X64&disableUpdate={}",
            self.disable_update
        );
        let poll = Poll { session: self.id(), last_message: self.last_message, about_runner };
        let mut message = match self.queue.poll(&poll, cancelled) {
            Ok(message) => message,
            Err(exception) if exception.is_cancellation() => return Ok(None),
            Err(exception) => return self.recover(exception, cancelled).map(|()| None),
        };
        if !self.is_broker() {
            self.decrypt(&mut message);
            if std::mem::take(&mut self.poll_errors) > 0 {
                self.host.print_with_time("Runner reconnected.");
            }
        }
        // In the broker flow only a message resets the count of errors. A successful poll that is empty does not.
        if message.is_object() {
            self.poll_errors = 0;
            self.last_message = message["messageId"].as_u64();
        }
        Ok(Some(message).filter(Value::is_object))
    }

    fn decrypt(&self, message: &mut Value) {
        let started = cpu_time();
        if let Some(body) = decrypt_message(&self.opened, message) {
            message["body"] = body.into();
            while cpu_time() < started + DECRYPTION {}
        }
    }

    fn recover(&mut self, exception: Exception, cancelled: Cancel) -> Result<(), End> {
        if exception.is("RunnerNotFoundException") {
            return Err(End::RunnerNotFound);
        } else if exception.is("AccessDeniedException") {
            let opted_in = is_enabled("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE");
            return Err(End::Thrown(exception, if opted_in { 7 } else { 1 }));
        }
        self.host.log.error(self.source(), "Catch exception during get next message.");
        self.host.log.exception(self.source(), &exception);
        if exception.is("TaskAgentSessionExpiredException") && self.open().is_ok() {
            return Ok(());
        } else if exception.is_any(&FINAL_ERRORS) {
            return Err(if self.is_broker() {
                let message = "Get next message failed with non-retryable error.";
                End::Thrown(
                    Exception::new("GitHub.Runner.Common.NonRetryableException", message).caused_by(exception),
                    1,
                )
            } else if exception.is("TaskAgentNotFoundException") {
                End::RunnerNotFound
            } else {
                End::Thrown(exception, 2)
            });
        }
        self.poll_errors += 1;
        match self.poll_errors {
            1 => self.print_connection_error(&exception),
            POLL_ERROR_LIMIT if self.is_broker() => return Err(End::Thrown(exception, 2)),
            _ => {}
        }
        let _ =
            self.sleep(if self.poll_errors <= 5 { random_seconds(15, 30) } else { random_seconds(30, 60) }, cancelled);
        Ok(())
    }

    /// Acknowledges a job message to the broker, before the job is acquired. A failure is only logged.
    pub fn acknowledge(&self, message: &Value, request: &str) {
        self.host.log.info(self.source(), &format!("Acknowledging runner request '{request}'."));
        let limit = Instant::now() + Duration::from_secs(5);
        let cancelled = || shutting_down() || Instant::now() > limit;
        if let Err(exception) = self.queue.acknowledge(self.id(), message, &cancelled) {
            self.host.log.error("Runner", &format!("Best-effort acknowledge failed for request '{request}'"));
            self.host.log.exception("Runner", &exception);
        }
    }

    /// On GHES, deletes a message that has been acted on, even during a shutdown. Does nothing in the broker flow.
    pub fn delete_message(&self, message: &Value) {
        let limit = Instant::now() + Duration::from_secs(30);
        if !self.is_broker()
            && let Err(exception) = self.queue.acknowledge(self.id(), message, &|| Instant::now() > limit)
        {
            let id = &message["messageId"];
            let line = format!("Catch exception during delete message from message queue. message id: {id}");
            self.host.log.error("Runner", &line);
            self.host.log.exception("Runner", &exception);
        }
    }

    pub fn delete(&self) -> Result<(), Exception> {
        self.host.log.info("Runner", "Deleting Runner Session...");
        let limit = Instant::now() + Duration::from_secs(30);
        self.queue.close(self.id(), &|| Instant::now() > limit)
    }

    fn sleep(&self, seconds: f64, cancelled: Cancel) -> Result<(), Exception> {
        self.host.log.info(self.source(), &format!("Sleeping for {seconds} seconds before retrying."));
        self.host.delay(seconds, cancelled)
    }

    fn print_connection_error(&self, exception: &Exception) {
        let (now, problem) = (timestamp(), &exception.message);
        self.host.print_error(&format!("{now}: Runner connect error: {problem}. Retrying until reconnected."));
    }
}

/// The CPU time of the calling thread, which does not advance while the process is stopped.
fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`, which outlives it.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec.unsigned_abs(), time.tv_nsec as u32)
}

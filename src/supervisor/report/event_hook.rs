//! `RUNNER_EVENT_HOOK`: runs the user's command once for each event, in order.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tracing::warn;

use super::events::HookEvent;
use crate::os::{Command, Tools};

const BACKLOG: usize = 256;

#[derive(Clone, Debug)]
pub struct HookPlan {
    pub script: String,
    /// How long the command may take for one event.
    pub timeout: Duration,
}

pub struct EventHook {
    queue: mpsc::Sender<HookEvent>,
    task: JoinHandle<()>,
}

impl EventHook {
    pub fn start(plan: HookPlan, tools: Tools) -> Self {
        let (queue, mut events) = mpsc::channel::<HookEvent>(BACKLOG);
        let task = tokio::task::spawn_local(async move {
            while let Some(event) = events.recv().await {
                // A job's name reaches the command only as JSON on stdin, never as shell text.
                let name = event.event;
                let command =
                    Command::new("/bin/sh", &tools.environment).args(["-c", &plan.script]).env("RUNNER_EVENT", name);
                let command =
                    command.input(format!("{}\n", event.json()).as_bytes()).map_err(|error| error.to_string());
                if let Err(cause) = async { tools.run(command?, plan.timeout).await }.await {
                    warn!("the event hook failed on {name}: {cause}");
                }
            }
        });
        Self { queue, task }
    }

    pub fn send(&self, event: HookEvent) {
        if self.queue.try_send(event).is_err() {
            warn!(
                "the event hook is {BACKLOG} events behind, so one was dropped; make it faster, or lower RUNNER_EVENT_HOOK_TIMEOUT"
            );
        }
    }

    /// Waits until the command has run for every queued event. The caller must set a timeout.
    pub async fn finish(self) {
        drop(self.queue);
        let _ = self.task.await;
    }
}

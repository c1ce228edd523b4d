//! Managed mode's actions, carried out in the simulated world.

use super::life::{Driver, Life, RunningTask};
use super::plan::*;
use super::world::{ListenerOp, Wakeup, World};
use crate::lifecycle::managed::{Action, Event, ManagedMode, Task};
use crate::lifecycle::{self, Owner, PodEvidence, RunnerId, Time, Visibility};

#[derive(Default)]
pub struct Managed {
    started: Vec<Task>,
}

pub fn managed(plan: Plan) -> Life<Managed> {
    Life::play(World::new(plan), ManagedMode::default(), Managed::default())
}

impl Life<Managed> {
    pub fn starts(&self, task: Task) -> Vec<Time> {
        self.times(&lifecycle::Action::Own(Action::Start(task)))
    }

    pub fn freezes(&self) -> Vec<Time> {
        self.starts(Task::Freeze { gated: self.world.plan.whole_jobs })
    }

    pub fn launches(&self) -> Vec<Time> {
        (0..self.world.runners.len() as u32).flat_map(|id| self.starts(Task::Launch(RunnerId(id)))).collect()
    }
}

impl Driver for Managed {
    type Mode = ManagedMode;

    fn snapshot(&mut self, world: &World) -> Event {
        let latest = (0..).map(RunnerId).zip(world.runners.iter().map(|runner| runner.seen_at(world.now))).last();
        Event::Observed(PodEvidence { visibility: Visibility::Full, runners: latest.into_iter().collect() })
    }

    fn event_for(wakeup: Wakeup) -> Option<Event> {
        if let Wakeup::ListenerExited(cause) = wakeup { Some(Event::ListenerExited(cause)) } else { None }
    }

    fn carry_out(&mut self, action: Action, world: &mut World, running: &mut RunningTask<Self>) {
        match action {
            Action::Start(task) => {
                assert!(running.is_none(), "two tasks at once");
                *running = self.start(task, world).map(|(delay, event)| (world.now + delay, event));
            }
            Action::CancelTask => *running = None,
            Action::Thaw => world.resume_listener(world.runners.len() - 1),
            Action::OpenGate => world.open_gate(),
        }
    }

    fn task_ends(event: &Event, world: &mut World) {
        match event {
            Event::Registered(Ok(registration)) => world.registered = (registration.owner == Owner::Supervisor).into(),
            Event::Deregistered(result) => world.remove_runners(result),
            _ => {}
        }
    }
}

impl Managed {
    fn start(&mut self, task: Task, world: &mut World) -> Reply<Event> {
        let attempt = self.started.iter().filter(|&&earlier| earlier == task).count();
        self.started.push(task);
        let plan = &world.plan;
        match task {
            Task::Prepare => plan.prepare.clone().map(|(delay, result)| (delay, Event::Prepared(result))),
            Task::Register => reply_to(attempt, &plan.register)
                .map(|(delay, result)| (delay, Event::Registered(result.map(|()| plan.registration)))),
            Task::Launch(_) => {
                assert!(world.listeners().is_empty() && !world.job_runs(), "launched beside a live runner");
                world.start_listener();
                Some((Time::ZERO, Event::Launched(Ok(()))))
            }
            // The Listener's threads may keep running until the SIGSTOP reaches them.
            Task::Freeze { gated } => {
                let takes = plan.freeze_takes;
                world.perf_file_leased = gated;
                world.listener_will(world.runners.len() - 1, takes, ListenerOp::Stop);
                Some((takes, Event::Frozen))
            }
            Task::AwaitUpdate => Some((secs(3), Event::UpdateFinished)),
            Task::Deregister => {
                reply_to(attempt, &plan.deregister).map(|(delay, result)| (delay, Event::Deregistered(result)))
            }
        }
    }
}

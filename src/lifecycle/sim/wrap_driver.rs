//! Wrap mode's actions, carried out in the simulated world.

use super::life::{Driver, Life, RunningTask};
use super::plan::*;
use super::world::{ListenerOp, Wakeup, World};
use crate::lifecycle::wrapped::{Action, CommandEvidence, Event, Task, WrapMode, WrapPolicy};
use crate::lifecycle::{Owner, PodEvidence, RunnerId, Visibility};

#[derive(Default)]
pub struct Wrapped {
    /// The runners that a snapshot has already shown as gone. Later snapshots leave these runners out.
    finished: Vec<RunnerId>,
    removals: usize,
}

pub fn wrapped(plan: Plan) -> Life<Wrapped> {
    let has_jit_config = plan.registration.owner == Owner::Controller;
    let mode = WrapMode::new(WrapPolicy { has_jit_config, deregister: plan.command.deregister });
    let mut world = World::new(plan);
    world.start_processes(0);
    Life::play(world, mode, Wrapped::default())
}

impl Driver for Wrapped {
    type Mode = WrapMode;

    fn snapshot(&mut self, world: &World) -> Event {
        let all = (0..).map(RunnerId).zip(&world.runners);
        let listed = Vec::from_iter(all.filter(|(id, _)| !self.finished.contains(id)));
        let gone = listed.iter().filter(|(_, runner)| !runner.evidence.listener && runner.job.is_none());
        self.finished.extend(gone.map(|(id, _)| *id));
        let runners = listed.into_iter().map(|(id, runner)| (id, runner.seen_at(world.now))).collect();
        let command = CommandEvidence {
            entrypoint: world.entrypoint(),
            below_script: world.plan.command.relaunch_after.and(Some(1)),
            registering: world.registering,
            ..CommandEvidence::default()
        };
        Event::Observed(PodEvidence { visibility: Visibility::Full, runners }, command)
    }

    fn event_for(wakeup: Wakeup) -> Option<Event> {
        if let Wakeup::CommandExited(status) = wakeup { Some(Event::CommandExited(status)) } else { None }
    }

    fn carry_out(&mut self, action: Action, world: &mut World, running: &mut RunningTask<Self>) {
        match action {
            Action::Start(task) => {
                assert!(running.is_none(), "two tasks at once");
                *running = self.start(task, world).map(|(delay, event)| (world.now + delay, event));
            }
            Action::CancelTask => *running = None,
            Action::OpenGate => world.open_gate(),
            Action::Forward(_) => world.terminate(0),
            Action::ForwardOther(_) => {}
            Action::TerminateManager(depth) => world.terminate(depth),
            Action::KillCommand => world.kill_command(),
            Action::KillOrphanedScripts => world.processes.iter_mut().for_each(|process| process.alive = false),
            Action::KillRegistration => world.registering = false,
        }
    }

    fn task_ends(event: &Event, world: &mut World) {
        match event {
            Event::GateHolds => world.perf_file_leased = world.plan.command.gate == Gate::Lease,
            Event::Deregistered(result) => world.remove_runners(result),
            Event::Observed(..) | Event::CommandExited(_) | Event::Docker(_) => {}
        }
    }
}

impl Wrapped {
    fn start(&mut self, task: Task, world: &mut World) -> Reply<Event> {
        match task {
            Task::CloseGate => {
                if world.plan.command.gate == Gate::Sigstop {
                    world.listeners().into_iter().for_each(|runner| world.listener_tries(runner, ListenerOp::Stop));
                }
                Some((world.plan.freeze_takes, Event::GateHolds))
            }
            Task::TerminateScript { addressee, .. } => {
                world.terminate(addressee);
                Some((millis(1), Event::GateHolds))
            }
            Task::Deregister => {
                self.removals += 1;
                let reply = reply_to(self.removals - 1, &world.plan.deregister);
                reply.map(|(delay, result)| (delay, Event::Deregistered(result)))
            }
        }
    }
}

//! Seeded runs of the real state machine, store and reconciliation under every command, crashes, failed commits, a bad
//! network, reboots and clock jumps. `LABQ_SEEDS` says how many.

mod campus;
mod events;
mod node;
mod promises;
mod world;

use crate::{random_days::seeded, sim::service_command};
use events::Dice;
use labq::{
    cluster::{Action, Command, Service},
    explain,
    model::*,
};
use proptest::prelude::*;
use world::{Fate, NODES, World};

fn seeds() -> u32 {
    std::env::var("LABQ_SEEDS").map_or(100, |text| text.parse().expect("LABQ_SEEDS is a number"))
}

proptest! {
    #![proptest_config(seeded(seeds()))]

    #[test]
    fn every_promise_holds(events in prop::collection::vec(any::<u64>(), 200)) {
        let mut world = World::new();
        for event in events {
            world.happen(Dice(event));
        }
        world.calm_down();
    }
}

impl World {
    /// The faults stop, and everything must end as it really did.
    fn calm_down(&mut self) {
        self.check_history();
        for node in NODES {
            self.connect(node, Fate::Commits);
        }
        self.deliver_all();
        self.check_nodes_are_up_to_date();

        // The first node alone can run whatever fits on one.
        self.put_in_service(&NODES[..1]);
        self.let_work_end();
        for task in self.cluster.stored_state().tasks {
            let resources = &task.request.resources;
            let fits = resources.min_nodes() == 1 && resources.least().gpus <= 2;
            assert!(
                !fits || self.reason(&task).code != "ReqNodeNotAvail",
                "a job shuns an idle node for ever"
            );
        }

        self.put_in_service(&NODES);
        loop {
            self.let_work_end();
            let Some(oldest) = self
                .cluster
                .stored_state()
                .tasks
                .into_iter()
                .min_by_key(|task| task.job)
            else {
                break;
            };
            let reason = self.reason(&oldest);
            // An update can make a job wait for a later one, which may in turn wait for it by name.
            let is_tangled = oldest
                .dependency
                .iter()
                .flat_map(Dependency::unmet)
                .any(|term| term.job > oldest.job);
            match reason.code.as_str() {
                "JobHeldUser" | "JobHeldAdmin" => {
                    self.act(oldest.label(), Action::Release, Fate::Commits)
                }
                "DependencyNeverSatisfied" => {
                    self.act(oldest.label(), Action::Cancel, Fate::Commits)
                }
                "Dependency" if is_tangled => {
                    self.act(oldest.label(), Action::Cancel, Fate::Commits)
                }
                _ => panic!(
                    "a job waits for ever: {} is {}: {reason:?}",
                    oldest.label(),
                    oldest.state
                ),
            }
        }
        self.check_outcomes();
    }

    fn reason(&self, task: &Task) -> Reason {
        explain::reasons(self.cluster.view(), &[task.id])
            .remove(0)
            .expect("it waits")
    }

    fn put_in_service(&mut self, nodes: &[&str]) {
        for node in NODES {
            let service = if nodes.contains(&node) {
                Service::Resume
            } else {
                Service::Drain
            };
            self.send(Fate::Commits, service_command(node, None, service))
                .unwrap();
            self.send(
                Fate::Commits,
                service_command(node, Some(0), Service::Resume),
            );
        }
    }

    fn deliver_all(&mut self) {
        let mut is_busy = true;
        while std::mem::take(&mut is_busy) {
            for node in NODES {
                let link = self.worker(node).link.as_mut().unwrap();
                is_busy |= !link.up.is_empty() || !link.down.is_empty();
                match link.up.pop_front() {
                    Some(message) => self.hear(node, message, Fate::Commits),
                    None => self.worker(node).receive(0, false),
                }
            }
        }
    }

    /// Until nothing runs, and no timer is left that could start anything.
    fn let_work_end(&mut self) {
        loop {
            self.clock = self.clock.plus_seconds(10 * 86_400);
            self.turn(Fate::Commits, None);
            self.deliver_all();
            if self.workers.values().all(|worker| worker.live.is_empty()) {
                return;
            }
            self.send(
                Fate::Commits,
                Command::CheckClients {
                    seen: Vec::new(),
                    elapsed_ms: 86_400_000,
                },
            );
            for node in NODES {
                for id in Vec::from_iter(self.workers[node].live.keys().copied()) {
                    self.forward(node, id, 0);
                }
            }
            for worker in self.workers.values_mut() {
                for id in Vec::from_iter(worker.live.keys().copied()) {
                    worker.exit_script(id, 0);
                    worker.end_step(id, 0);
                    worker.clean_up(id);
                }
            }
            self.deliver_all();
        }
    }
}

//! The generator: every command that a person can send, at any moment of a job's life, and every fault.

use super::{
    node::Run,
    world::{Fate, NODES, World},
};
use crate::{
    random_days::SHAPES,
    sim::{change, person, submission},
};
use labq::{
    cluster::{Action, Attended, NewStep, Selection},
    model::*,
};

const MORE_SHAPES: [&str; 6] = [
    "--gpus 2 --span-nodes",
    "--gpus 3 --span-nodes",
    "-d afterok:ID",
    "-d singleton",
    "-t 10",
    "--comment interactive",
];

const UPDATES: [&str; 12] = [
    "-t 5",
    "-t 600",
    "--deadline now+2days",
    "--mem 1G",
    "-o other.out",
    "-J renamed",
    "--comment note",
    "--nice=5",
    "--signal USR1@60",
    "--no-requeue",
    "-d afterok:ID",
    "-d singleton",
];

/// Hands out the digits of one random number.
pub struct Dice(pub u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        let bound = bound.max(1) as u64;
        let digit = self.0 % bound;
        self.0 /= bound;
        digit as usize
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        items.get(self.below(items.len())).cloned()
    }
}

impl World {
    pub fn happen(&mut self, mut dice: Dice) {
        let node = NODES[dice.below(3)];
        let fate = [Fate::IsUndone, Fate::GoesUntold]
            .get(dice.below(24))
            .copied()
            .unwrap_or(Fate::Commits);
        match dice.below(48) {
            0..5 => self.submit(&mut dice, fate),
            5..10 => self.control_a_job(&mut dice, fate),
            10..12 => self.update_a_job(&mut dice, fate),
            12..14 => self.command_inside_a_job(node, &mut dice, fate),
            14..16 => self.administer(node, &mut dice, fate),
            16..24 => self.worker(node).receive(dice.below(16), dice.one_in(8)),
            24..31 => self.work_on_node(node, &mut dice),
            31..37 => self.hear_something(node, &mut dice, fate),
            37..43 if dice.one_in(6) || self.workers[node].link.is_none() => {
                self.connect(node, fate)
            }
            // The head need not notice.
            43 => self.worker(node).disconnect(),
            44 => {
                self.worker(node).disconnect();
                self.turn(fate, |cluster, _| cluster.node_fell_silent(node));
            }
            45 if dice.one_in(2) => self.worker(node).reboot(dice.one_in(2)),
            46 => {
                self.clock =
                    Time(self.clock.0 + [1, 70, 400, 90_000, -46_800][dice.below(5)] * 1000);
                self.turn(fate, |_, _| ());
            }
            _ => self.worker(node).receive(0, false),
        }
    }

    fn some_job(&self, dice: &mut Dice) -> JobId {
        dice.pick(&Vec::from_iter(self.promises.submitted.iter().copied()))
            .unwrap_or(1)
    }

    /// Often one that a node is running or ending, and now and then one index of an array.
    fn some_target(&self, dice: &mut Dice) -> Selector {
        let live: Vec<AttemptId> = self
            .workers
            .values()
            .flat_map(|worker| worker.live.keys().copied())
            .collect();
        let busy = dice
            .pick(&live)
            .filter(|_| dice.one_in(2))
            .and_then(|id| self.store.find_task(id.task).unwrap());
        let job = busy.map_or_else(|| self.some_job(dice), |(job, _)| job.id);
        let task = dice
            .pick(&self.tasks(Some(job.into())))
            .filter(|_| dice.one_in(3));
        Selector {
            id: job,
            indices: task
                .and_then(|task| task.indices?.first())
                .map(IndexSet::one),
        }
    }

    fn submit(&mut self, dice: &mut Dice, fate: Fate) {
        let options = dice.pick(&[&SHAPES[..], &MORE_SHAPES].concat()).unwrap();
        let mut new = submission(
            &options.replace("ID", &self.some_job(dice).to_string()),
            self.clock,
        )
        .unwrap();
        new.request.interactive = options.ends_with("interactive");
        new.request.no_requeue |= new.request.interactive;
        let user = person(["ada", "bob"][dice.below(2)]);
        if dice.one_in(16) {
            self.turn(fate, |cluster, store| {
                cluster.rehearse(&user, new, store).is_ok()
            });
        } else if let Some(Ok(id)) =
            self.turn(fate, |cluster, store| cluster.submit(&user, new, store))
        {
            self.check_submission(id);
        }
    }

    fn control_a_job(&mut self, dice: &mut Dice, fate: Fate) {
        let target = self.some_target(dice);
        let action = match dice.below(8) {
            0 | 1 => Action::Cancel,
            2 | 3 => Action::Requeue {
                hold: dice.one_in(4),
                from: None,
            },
            4 => Action::Hold { for_owner: true },
            5 => Action::Release,
            _ => Action::Signal {
                signal: self.promises.next_signal(),
                target: SignalTarget::All,
            },
        };
        self.act(target, action, fate);
    }

    pub fn act(&mut self, selector: Selector, action: Action, fate: Fate) {
        let before = self.tasks(Some(selector.clone()));
        let selection = Selection {
            selector,
            states: Vec::new(),
        };
        if matches!(action, Action::Requeue { .. }) && fate != Fate::IsUndone {
            self.promises.note_requeue(&before);
        }
        let answer = self.turn(fate, |cluster, store| {
            cluster.control(&person("admin"), &selection, action, store)
        });
        match (answer, action) {
            (Some(Ok(_)), Action::Cancel) => self.promises.note_cancellation(selection.selector),
            (Some(Ok(_)), Action::Signal { signal, .. }) => self.check_signal(&before, signal),
            _ => {}
        }
    }

    fn update_a_job(&mut self, dice: &mut Dice, fate: Fate) {
        let target = self.some_target(dice);
        let options = dice
            .pick(&UPDATES)
            .unwrap()
            .replace("ID", &self.some_job(dice).to_string());
        let before = self.tasks(Some(target.id.into()));
        let change = change(&options, self.clock);
        let answer = self.turn(fate, |cluster, store| {
            cluster.update(&person("admin"), &target, &change, "", store)
        });
        if let Some(Ok(_)) = answer {
            self.check_update(&before);
        }
    }

    /// What a job's own processes and its client send.
    fn command_inside_a_job(&mut self, node: &str, dice: &mut Dice, fate: Fate) {
        let Some(id) = dice.pick(&Vec::from_iter(self.workers[node].live.keys().copied())) else {
            return;
        };
        let admin = person("admin");
        let last_step = self
            .store
            .step(id, None)
            .unwrap()
            .and_then(|step| step.number);
        let is_stopped = |run: &Run| {
            run.outcome
                .as_ref()
                .is_some_and(|outcome| outcome.ending == Ending::Stopped)
        };
        match dice.below(8) {
            _ if is_stopped(&self.workers[node].live[&id]) && self.workers[node].link.is_some() => {
                self.requeue_itself(id, fate);
            }
            0 => self.requeue_itself(id, fate),
            1..4 => {
                let request = StepRequest {
                    overlap: dice.one_in(2),
                    ..StepRequest::default()
                }
                .into();
                let number = last_step.map_or(0, |last| last + 1);
                let new = NewStep {
                    attempt: id,
                    number,
                    request,
                    key: None,
                    relay: None,
                };
                self.turn(fate, |cluster, _| cluster.start_step(&admin, new).is_ok());
            }
            4 | 5 => {
                let signal = (!dice.one_in(3)).then(|| self.promises.next_signal());
                let number = last_step.unwrap_or(0);
                let before = self
                    .store
                    .step(id, Some(number))
                    .unwrap()
                    .filter(|step| !step.state.is_final());
                let answer = self.turn(fate, |cluster, _| {
                    cluster.signal_step(&admin, id.task, number, signal)
                });
                if let (Some(Ok(())), Some(signal), Some(step)) = (answer, signal, before) {
                    self.expect_signal(id, &step.layout, signal);
                }
            }
            6 => {
                _ = self.turn(fate, |cluster, _| {
                    cluster.finish(&admin, id.task, Exit::Code(0))
                })
            }
            _ => {
                let attended = self
                    .cluster
                    .attended()
                    .into_iter()
                    .map(|(attended, _)| attended);
                if let Some(attended) = dice.pick(&attended.collect::<Vec<Attended>>()) {
                    self.turn(fate, |cluster, _| cluster.abandon(attended));
                }
            }
        }
    }

    fn requeue_itself(&mut self, id: AttemptId, fate: Fate) {
        let (_, task) = self.store.find_task(id.task).unwrap().unwrap();
        let selection = Selection {
            selector: task.label(),
            states: Vec::new(),
        };
        let action = Action::Requeue {
            hold: false,
            from: Some(id),
        };
        self.promises.note_own_requeue(id);
        self.turn(fate, |cluster, store| {
            cluster
                .control(&person("admin"), &selection, action, store)
                .is_ok()
        });
    }

    fn administer(&mut self, node: &str, dice: &mut Dice, fate: Fate) {
        let withdrawal = |down| Withdrawal {
            down,
            reason: String::new(),
            by: Some("admin".into()),
            at: self.clock,
        };
        let down = Some(withdrawal(true));
        let drain = Some(withdrawal(false));
        let reservation = Reservation {
            name: node.to_string(),
            nodes: vec![node.to_string()],
            gpus: Vec::new(),
            users: vec!["ada".to_string()],
            from: self.clock,
            until: self.clock.plus_seconds(300),
            by: "admin".to_string(),
        };
        let settings = Settings {
            node_timeout: Some(3600),
            ..Settings::default()
        };
        let choice = dice.below(16);
        let removed = self.turn(fate, |cluster, _| {
            let done = match choice {
                0..3 => cluster.withdraw_node(node, down),
                3 => cluster.withdraw_node(node, drain),
                4 => cluster.withdraw_gpu(node, 0, drain),
                5 => cluster.withdraw_gpu(node, 0, None),
                6 => cluster.reserve(reservation),
                7 => cluster.unreserve(node).map(drop),
                8 => cluster.remove_node(node),
                9 => {
                    cluster.reconfigure(settings);
                    Ok(())
                }
                _ => cluster.withdraw_node(node, None),
            };
            done.is_ok() && choice == 8
        });
        if removed == Some(true) {
            self.worker(node).disconnect();
        }
    }

    fn work_on_node(&mut self, node: &str, dice: &mut Dice) {
        let worker = self.worker(node);
        let Some(id) = dice.pick(&Vec::from_iter(worker.live.keys().copied())) else {
            return;
        };
        let code = [0, 0, 1][dice.below(3)];
        match dice.below(12) {
            0 => worker.fail_prolog(id),
            1 => worker.end_step(id, code),
            2..5 => {
                worker.exit_script(id, code);
                if dice.one_in(2) {
                    worker.tell_of_ending(id);
                }
            }
            _ => {
                worker.exit_script(id, code);
                worker.clean_up(id);
            }
        }
    }

    /// In any order, and some for a second time.
    fn hear_something(&mut self, node: &str, dice: &mut Dice, fate: Fate) {
        let worker = self.worker(node);
        let up = worker
            .link
            .as_mut()
            .map(|link| &mut link.up)
            .filter(|_| !dice.one_in(5));
        let sent = up.and_then(|up| up.remove(dice.below(up.len())));
        worker.stray.extend(sent.clone());
        if let Some(message) = sent.or_else(|| dice.pick(&worker.stray)) {
            self.hear(node, &message, fate);
        }
    }
}

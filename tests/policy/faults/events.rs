//! The generator: every command that a person can send, at any moment of a job's life, and every fault.

use super::{
    node::Run,
    world::{Fate, NODES, World},
};
use crate::{
    random_days::REQUESTS,
    sim::{control_command, person, service_command, submission, submit_command, update_command},
};
use labq::{
    cluster::{Action, Client, ClientTarget, Command, NewStep, NodeEvent, Service},
    model::*,
};

const MORE_REQUESTS: [&str; 18] = [
    "-M campus",
    "-M campus --retries 1 --array 1-5%2",
    "--overflow campus --gpus 2 --array 1-4",
    "--overflow campus --gpus 9 -d singleton",
    "--overflow campus -c 4 -d afterok:ID --kill-on-invalid-dep yes",
    "--retries 1",
    "--retries 2 --array 1-3",
    "--array 1-12 --gpus 1",
    "--exclusive=user",
    "--gpus 1 --hetjob -c 2",
    "--gpus 2 --span-nodes",
    "--gpus 3 --span-nodes",
    "-d afterok:ID",
    "-d singleton",
    "-t 10",
    "--comment interactive",
    "--comment kept -t 10",
    "--comment notebook",
];

const UPDATES: [&str; 15] = [
    "--overflow campus",
    "--overflow none",
    "--throttle 2",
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
                self.hear(node, NodeEvent::Disconnected, fate);
            }
            45 if dice.one_in(2) => self.worker(node).reboot(dice.one_in(2)),
            47 if dice.one_in(2) => self.observe(node, &mut dice, fate),
            46 => {
                self.clock =
                    Time(self.clock.0 + [1, 70, 400, 90_000, -46_800][dice.below(5)] * 1000);
                self.turn(fate, None);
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
        let options = dice
            .pick(&[&REQUESTS[..], &MORE_REQUESTS].concat())
            .unwrap();
        let mut new = submission(
            &options.replace("ID", &self.some_job(dice).to_string()),
            self.clock,
        )
        .unwrap();
        let user = ["ada", "bob"][dice.below(2)];
        if dice.one_in(16) {
            if let Ok(job) = self
                .cluster
                .check_submission(&person(user), &new, &self.store)
            {
                labq::scheduler::test_forecast(self.cluster.view(), job);
            }
            return;
        }
        let key = dice
            .one_in(8)
            .then(|| format!("{user}'s {}", dice.below(2)));
        new.key = key.clone().map(|key| IdempotencyKey {
            key,
            fingerprint: String::new(),
        });
        if let Some(applied) = self.send(fate, submit_command(user, new)) {
            self.check_submission(applied.job.unwrap(), key);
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
        if matches!(action, Action::Requeue { .. }) && fate != Fate::IsUndone {
            self.promises.note_requeue(&before);
        }
        if self
            .send(fate, control_command("admin", selector.clone(), action))
            .is_none()
        {
            return;
        }
        match action {
            Action::Cancel => self.promises.note_cancellation(selector),
            Action::Signal { signal, .. } => self.check_signal(&before, signal),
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
        if self
            .send(fate, update_command("admin", target, &options, self.clock))
            .is_some()
        {
            self.check_update(&before);
        }
    }

    /// What a job's own processes and its client send.
    fn command_inside_a_job(&mut self, node: &str, dice: &mut Dice, fate: Fate) {
        let Some(id) = dice.pick(&Vec::from_iter(self.workers[node].live.keys().copied())) else {
            return;
        };
        let actor = person("admin");
        let task = id.task;
        let last_step = self
            .store
            .step(id, None)
            .unwrap()
            .and_then(|step| step.number);
        let number = last_step.unwrap_or(0);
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
                let step = NewStep {
                    attempt: id,
                    request,
                    key: None,
                    relay: None,
                };
                self.send(fate, Command::StartStep { actor, step });
            }
            4 | 5 if dice.one_in(3) => {
                _ = self.send(
                    fate,
                    Command::CancelStep {
                        actor,
                        task,
                        number,
                    },
                )
            }
            4 | 5 => {
                let signal = self.promises.next_signal();
                let before = self
                    .store
                    .step(id, Some(number))
                    .unwrap()
                    .filter(|step| !step.state.is_final());
                if self
                    .send(
                        fate,
                        Command::SignalStep {
                            actor,
                            task,
                            number,
                            signal,
                        },
                    )
                    .is_some()
                    && let Some(step) = before
                {
                    self.expect_signal(id, &step.layout, signal);
                }
            }
            6 => {
                _ = self.send(
                    fate,
                    Command::Finish {
                        actor,
                        task,
                        exit: Exit::Code(0),
                    },
                )
            }
            _ => {
                let target = ClientTarget {
                    task,
                    step: dice.one_in(2).then_some(number),
                };
                let seen = vec![Client {
                    target,
                    relay: Some(node.to_string()),
                }];
                self.send(
                    fate,
                    Command::CheckClients {
                        seen,
                        elapsed_ms: [200_000, 400_000][dice.below(2)],
                    },
                );
            }
        }
    }

    fn requeue_itself(&mut self, id: AttemptId, fate: Fate) {
        let (_, task) = self.store.find_task(id.task).unwrap().unwrap();
        self.promises.note_own_requeue(id);
        self.send(
            fate,
            control_command(
                "admin",
                task.label(),
                Action::Requeue {
                    hold: false,
                    from: Some(id),
                },
            ),
        );
    }

    fn administer(&mut self, node: &str, dice: &mut Dice, fate: Fate) {
        let command = match dice.below(21) {
            0..3 => service_command(node, None, Service::Down),
            3 => service_command(node, None, Service::Drain),
            4 => service_command(node, Some(0), Service::Drain),
            5 => service_command(node, Some(0), Service::Resume),
            6 => Command::Reserve(Reservation {
                name: node.to_string(),
                nodes: vec![node.to_string()],
                gpu_count: dice.one_in(2).then_some(Gpus {
                    count: 1,
                    kind: None,
                }),
                gpus: Vec::new(),
                users: vec!["ada".to_string()],
                from: self.clock,
                until: self.clock.plus_seconds(300),
                by: "admin".to_string(),
            }),
            7 => Command::Unreserve(node.to_string()),
            8 => Command::RemoveNode(node.to_string()),
            9 => Command::Reconfigure(
                Settings {
                    node_timeout: Some(3600),
                    ..super::campus::settings()
                }
                .into(),
            ),
            10 => Command::RecordAreaUsage {
                area: Area {
                    path: "/scratch".into(),
                    quotas: [("*".into(), 1)].into(),
                    ..Area::default()
                },
                users: [(
                    "ada".into(),
                    DiskUsage {
                        files: 1,
                        bytes: (dice.below(4) as u64) << 20,
                    },
                )]
                .into(),
                unreadable_folders: 0,
                stalled_folders: Vec::new(),
            },
            11 => {
                let notice = PurgeNotice {
                    unused_since: self.clock,
                    due_at: self.clock,
                    stale: DiskUsage::default(),
                };
                Command::SetPurgeNotice {
                    path: "/scratch".into(),
                    user: "ada".into(),
                    notice: dice.one_in(2).then_some(notice),
                }
            }
            12 | 13 => {
                let gpus = dice.one_in(2).then_some(dice.below(3) as u32);
                Command::SetTemporaryRule(TemporaryRule {
                    user: "ada".into(),
                    kind: if gpus.is_some() {
                        RuleKind::Limit
                    } else {
                        RuleKind::Boost
                    },
                    max: Quota {
                        gpus,
                        ..Quota::default()
                    },
                    until: self.clock.plus_seconds(300),
                    by: "admin".into(),
                })
            }
            14 => Command::EndTemporaryRule {
                user: "ada".into(),
                kind: [RuleKind::Boost, RuleKind::Limit][dice.below(2)],
            },
            _ => service_command(node, None, Service::Resume),
        };
        let removes_the_node = matches!(command, Command::RemoveNode(_));
        if self.send(fate, command).is_some() && removes_the_node {
            self.worker(node).disconnect();
        }
    }

    /// The worker says what it has, or that someone has begun or ceased to use its first GPU outside any job.
    fn observe(&mut self, node: &str, dice: &mut Dice, fate: Fate) {
        let outsiders = Vec::from_iter(dice.one_in(2).then(OutsideProcess::default));
        let gpus = vec![GpuReading {
            outsiders,
            ..GpuReading::default()
        }];
        let event = if dice.one_in(4) {
            NodeEvent::Inventory(self.workers[node].inventory.clone())
        } else {
            NodeEvent::Observation(Observation {
                gpus,
                ..Observation::default()
            })
        };
        self.hear(node, event, fate);
    }

    fn work_on_node(&mut self, node: &str, dice: &mut Dice) {
        let Some(id) = dice.pick(&Vec::from_iter(self.workers[node].live.keys().copied())) else {
            return;
        };
        let code = [0, 0, 1][dice.below(3)];
        self.forward(node, id, code);
        let worker = self.worker(node);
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
            self.hear(node, message, fate);
        }
    }
}

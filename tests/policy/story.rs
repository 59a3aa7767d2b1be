//! The lab that the scheduling rules are tried on, and a small language for tables of what happens there.
//!
//! | Step | Does, or checks |
//! |---|---|
//! | `a = ada --gpus 1` | ada submits a job, known from then on as `a` |
//! | `refused ada --gpus 9 => TEXT` | the submission is refused with that text |
//! | `pass 2h`, `end a b`, `restart` | time passes; a running task of each ends; the head restarts |
//! | `configure TOML` | the configuration is reloaded |
//! | `reserve NODE GPU USER FROM UNTIL` | with `-` for the whole node, or for maintenance |
//! | `idle a 1h`, `told a 2` | its node says that its cards have been idle so long; its owner has been told so often |
//! | `runs a b`, `runs a*3`, `waits a b` | so many tasks run; none does |
//! | `on a n1 n2`, `reason a CODE`, `state a CA` | where it runs; why it waits; its state |
//! | `why a => TEXT`, `starts a 2h` | the long answer has the text; the expected start is so far off |

use crate::sim::{Sim, machine};
use labq::{
    api::Why,
    cluster::{Command, NodeEvent},
    explain,
    head::Config,
    model::*,
};

/// n1 to n3 have 80 cores, n4 to n6 one A2000, n7 one A100 of 40 GB, and n8 three of 80 GB.
pub fn lab(config: &str) -> Sim {
    let with_cards = |cpus, kind, count, gib: u64| {
        let mut inventory = machine(cpus, kind, count);
        for gpu in inventory.gpus.iter_mut() {
            gpu.memory_mib = Some(gib * 1024);
        }
        inventory
    };
    let mut machines = [
        vec![machine(80, "", 0); 3],
        vec![with_cards(16, "a2000", 1, 12); 3],
    ]
    .concat();
    machines.extend([with_cards(32, "a100", 1, 40), with_cards(64, "a100", 3, 80)]);
    Sim::with_settings(settings(config), &machines)
}

fn settings(config: &str) -> Settings {
    Config::parse(config).unwrap().settings
}

fn seconds(text: &str) -> u64 {
    text.parse::<jiff::SignedDuration>().unwrap().as_secs() as u64
}

/// Each row is a rule, the configuration, and steps separated by semicolons.
pub fn tell(stories: &[(&str, &str, &str)]) {
    let faults = stories.iter().filter_map(|(rule, config, steps)| {
        let mut story = Story {
            sim: lab(config),
            ids: Default::default(),
        };
        let mut steps = steps.split(';').map(str::trim);
        steps.find_map(|step| {
            story
                .take(step)
                .err()
                .map(|seen| format!("{rule}: at `{step}`: {seen}"))
        })
    });
    let faults: Vec<String> = faults.collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

struct Story<'a> {
    sim: Sim,
    ids: std::collections::BTreeMap<&'a str, String>,
}

fn expect(holds: bool, seen: impl std::fmt::Debug) -> Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(format!("{seen:?}"))
    }
}

impl<'a> Story<'a> {
    fn running(&self, name: &str) -> Vec<Task> {
        self.sim
            .tasks(&self.ids[name])
            .into_iter()
            .filter(|task| task.state == State::Running)
            .collect()
    }

    fn why(&self, name: &str) -> Option<Why> {
        explain::why(
            &self.sim.cluster,
            self.sim.tasks(&self.ids[name])[0].job,
            None,
        )
    }

    fn take(&mut self, step: &'a str) -> Result<(), String> {
        let (step, text) = step.split_once(" => ").unwrap_or((step, ""));
        let now = self.sim.cluster.now();
        match &step.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "=", user, options @ ..] => {
                let id = self
                    .sim
                    .try_submit(user, &options.join(" "))
                    .map_err(|refusal| refusal.to_string())?;
                self.ids.insert(name, id);
            }
            ["refused", user, options @ ..] => {
                let result = self.sim.try_submit(user, &options.join(" "));
                expect(
                    result
                        .as_ref()
                        .is_err_and(|refusal| refusal.to_string().contains(text)),
                    result,
                )?;
            }
            ["pass", time] => self.sim.pass(seconds(time)),
            ["restart"] => self.sim.restart_head(),
            ["configure", toml @ ..] => {
                _ = self
                    .sim
                    .apply(Command::Reconfigure(settings(&toml.join(" ")).into()))
                    .unwrap()
            }
            ["end", names @ ..] => {
                for name in names {
                    let label = self
                        .running(name)
                        .first()
                        .ok_or(format!("{name} does not run"))?
                        .label();
                    self.sim.exit(&label.to_string(), 0);
                }
            }
            ["idle", name, time] => {
                let attempts: Vec<Attempt> = self
                    .running(name)
                    .into_iter()
                    .flat_map(|task| task.attempt.map(|attempt| *attempt))
                    .collect();
                let progress = |attempt: &Attempt| {
                    let card = |&index: &u32| GpuUse {
                        index,
                        idle_ms: seconds(time) * 1000,
                        ..GpuUse::default()
                    };
                    let usage = Usage {
                        gpus: attempt.allocation[0].gpus.iter().map(card).collect(),
                        ..Usage::default()
                    };
                    Progress {
                        attempt: attempt.id,
                        usage,
                        steps: Default::default(),
                        waits_for_profile: false,
                        series: None,
                    }
                };
                let observation = Observation {
                    jobs: attempts.iter().map(progress).collect(),
                    ..Observation::default()
                };
                self.sim.hear(
                    &attempts[0].allocation[0].node,
                    NodeEvent::Observation(observation),
                );
            }
            ["told", name, count] => {
                let events = self
                    .sim
                    .store
                    .events(self.ids[name].parse().unwrap(), None, 100)
                    .unwrap();
                expect(
                    events
                        .iter()
                        .filter(|event| event.kind.name().starts_with("idle_"))
                        .count()
                        .to_string()
                        == *count,
                    events,
                )?;
            }
            ["reserve", node, gpu, user, from, until] => {
                let reservation = Reservation {
                    name: format!("{node}-{from}"),
                    nodes: vec![node.to_string()],
                    gpus: gpu.parse().into_iter().collect(),
                    users: (*user != "-")
                        .then(|| user.to_string())
                        .into_iter()
                        .collect(),
                    from: now.plus_seconds(seconds(from)),
                    until: now.plus_seconds(seconds(until)),
                    by: "admin".to_string(),
                };
                self.sim
                    .apply(Command::Reserve(reservation))
                    .map_err(|refusal| refusal.to_string())?;
            }
            ["runs", names @ ..] => {
                for name in names {
                    let (name, count) = name.split_once('*').unwrap_or((name, "1"));
                    let running = self.running(name).len();
                    expect(
                        running.to_string() == count,
                        (name, running, self.why(name).map(|why| why.reason)),
                    )?;
                }
            }
            ["waits", names @ ..] => {
                for name in names {
                    let states: Vec<_> = self
                        .sim
                        .tasks(&self.ids[name])
                        .iter()
                        .map(|task| task.state)
                        .collect();
                    expect(
                        self.running(name).is_empty() && states.contains(&State::Pending),
                        (name, states),
                    )?;
                }
            }
            ["on", name, nodes @ ..] => {
                let shares = self
                    .running(name)
                    .into_iter()
                    .flat_map(|task| task.attempt.unwrap().allocation);
                let used: Vec<String> = shares.map(|share| share.node).collect();
                expect(used == *nodes, used)?;
            }
            ["state", name, state] => {
                let seen = self.sim.states(&self.ids[name]);
                expect(seen == *state, seen)?;
            }
            ["reason", name, code] => {
                let reason = self.why(name).and_then(|why| why.reason);
                expect(
                    reason.as_ref().is_some_and(|reason| reason.code == *code),
                    reason,
                )?;
            }
            ["why", name] => expect(
                format!("{:?}", self.why(name)).contains(text),
                self.why(name),
            )?,
            ["starts", name, time] => {
                let wait = self
                    .why(name)
                    .and_then(|why| why.expected_start)
                    .map(|start| start.seconds_since(now));
                expect(wait == (*time != "-").then(|| seconds(time)), wait)?;
            }
            _ => return Err("no such step".to_string()),
        }
        self.sim.settle();
        Ok(())
    }
}

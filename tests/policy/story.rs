//! The lab that the scheduling rules are tried on, and a small language for tables of what happens there.
//!
//! | Step | Does, or checks |
//! |---|---|
//! | `a = ada --gpus 1` | ada submits a job, known from then on as `a` |
//! | `refused ada --gpus 9 => TEXT` | the submission is refused with that text |
//! | `pass 2h`, `end a b`, `restart` | time passes; a running task of each ends; the head restarts |
//! | `configure TOML` | the configuration is reloaded |
//! | `reserve NODE GPU USER FROM UNTIL` | with `-` for the whole node, or for maintenance |
//! | `set-aside 2 USER FROM UNTIL` | a reservation of so many cards |
//! | `boost ada 2h`, `limit ada 2 2h` | for so long, ada goes first; may have two GPUs |
//! | `fail a`, `update a -t 60`, `update a -t 60 => TEXT` | a task exits with 1; its owner changes it; that is refused |
//! | `cards n8 free claimed` | the states of its cards, leaving out those that jobs hold |
//! | `idle a 1h`, `told a 2` | its node says that its cards have been idle so long; its owner has been told so often |
//! | `runs a b`, `runs a*3`, `waits a b` | so many tasks run; none does |
//! | `on a n1 n2`, `reason a CODE`, `state a CA` | where it runs; why it waits; its state |
//! | `why a => TEXT`, `starts a 2h`, `starts a 2h By` | the long answer has the text; the expected start is so far off, and so certain |

use crate::sim::{Sim, machine, update_command};
use labq::{
    api::Why,
    cluster::{Command, NodeEvent},
    explain,
    head::Config,
    model::*,
    scheduler::{Withheld, withheld_gpus},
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

    /// With a `refusal`, the command must be refused with that text.
    fn send(&mut self, command: Command, refusal: &str) -> Result<(), String> {
        let result = self
            .sim
            .apply(command)
            .map_err(|refusal| refusal.to_string());
        match &result {
            Ok(_) => expect(refusal.is_empty(), result),
            Err(text) => expect(!refusal.is_empty() && text.contains(refusal), result),
        }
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
            [how @ ("end" | "fail"), names @ ..] => {
                for name in names {
                    let label = self
                        .running(name)
                        .first()
                        .ok_or(format!("{name} does not run"))?
                        .label();
                    self.sim.exit(&label.to_string(), (*how == "fail").into());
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
                    gpu_count: None,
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
            ["set-aside", count, user, from, until] => {
                let reservation = Reservation {
                    name: format!("{user}-{from}"),
                    nodes: Vec::new(),
                    gpu_count: labq::options::parse_gpus(count).unwrap(),
                    gpus: Vec::new(),
                    users: vec![user.to_string()],
                    from: now.plus_seconds(seconds(from)),
                    until: now.plus_seconds(seconds(until)),
                    by: "admin".to_string(),
                };
                self.send(Command::Reserve(reservation), text)?;
            }
            [kind @ ("boost" | "limit"), user, gpus @ .., time] => {
                let rule = TemporaryRule {
                    user: user.to_string(),
                    kind: if *kind == "boost" {
                        RuleKind::Boost
                    } else {
                        RuleKind::Limit
                    },
                    max: Quota {
                        gpus: gpus.first().map(|count| count.parse().unwrap()),
                        ..Quota::default()
                    },
                    until: now.plus_seconds(seconds(time)),
                    by: "admin".to_string(),
                };
                self.send(Command::SetTemporaryRule(rule), text)?;
            }
            ["update", name, options @ ..] => {
                let id: Selector = self.ids[name].parse().unwrap();
                let owner = self.sim.cluster.job(id.id).unwrap().user.clone();
                self.send(update_command(&owner, id, &options.join(" "), now), text)?;
            }
            ["cards", node, states @ ..] => {
                let withheld = withheld_gpus(self.sim.cluster.view());
                let state = self.sim.cluster.node(node).unwrap();
                let indices = state.node.inventory.gpus.iter().map(|gpu| gpu.index);
                let idle = indices.filter(|index| {
                    state
                        .shares
                        .values()
                        .all(|share| !share.gpus.contains(index))
                });
                let seen =
                    Vec::from_iter(idle.map(
                        |index| match withheld.get(&(node.to_string(), index)) {
                            None => "free",
                            Some(Withheld::Reserved(_)) => "reserved",
                            Some(Withheld::Claimed(_)) => "claimed",
                            Some(_) => "stranded",
                        },
                    ));
                expect(seen == *states, seen)?;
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
            ["starts", name, time, certainty @ ..] => {
                let seen = self
                    .why(name)
                    .map(|why| format!("{:?}", why.start.certainty));
                expect(
                    certainty
                        .iter()
                        .all(|wanted| seen.as_deref() == Some(wanted)),
                    seen,
                )?;
                let wait = self
                    .why(name)
                    .and_then(|why| why.start.expected_start)
                    .map(|start| start.seconds_since(now));
                expect(wait == (*time != "-").then(|| seconds(time)), wait)?;
            }
            _ => return Err("no such step".to_string()),
        }
        self.sim.settle();
        Ok(())
    }
}

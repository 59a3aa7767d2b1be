//! A worker and its supervisors as the head relies on them to behave, and the worker's connection.

use labq::{cluster::NodeEvent, model::*};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// From the head.
#[derive(Clone)]
pub enum Down {
    Launch {
        share: NodeAllocation,
        has_script: bool,
        is_cancelled: bool,
        time_limit: Option<u64>,
    },
    Control(Control),
    Acknowledge,
}

#[derive(Default)]
pub struct Link {
    pub down: VecDeque<(AttemptId, Down)>,
    pub up: VecDeque<NodeEvent>,
}

/// An attempt that has a supervisor.
#[derive(Default)]
pub struct Run {
    pub share: NodeAllocation,
    pub has_script: bool,
    pub time_limit: Option<u64>,
    /// Set from when it begins to end until its last process has gone. The first cause wins.
    pub outcome: Option<Outcome>,
    pub signals: Vec<i32>,
    signals_delivered: u32,
    pub running_steps: BTreeSet<u32>,
    started_steps: BTreeSet<u32>,
    /// These three are for a forwarder.
    pub has_forwarded: bool,
    pub is_cancelled: bool,
    has_stop_cause: bool,
}

#[derive(Default)]
pub struct Worker {
    pub inventory: Inventory,
    pub link: Option<Link>,
    /// What was on its way when a connection broke. It may still arrive, at any time.
    pub stray: Vec<NodeEvent>,
    pub live: BTreeMap<AttemptId, Run>,
    /// The exit codes of the scripts that ended by themselves.
    pub exits: BTreeMap<AttemptId, i32>,
    ended: BTreeMap<AttemptId, Outcome>,
    ended_steps: BTreeMap<(AttemptId, u32), StepOutcome>,
    ever_started: BTreeSet<AttemptId>,
    boots: u32,
}

impl Run {
    fn obey(&mut self, id: AttemptId, control: Control) {
        match control {
            Control::StopCause(_) => self.has_stop_cause = true,
            Control::Stop if self.share.remote.is_some() && self.has_stop_cause => {
                self.is_cancelled = true;
            }
            Control::Stop => {
                _ = self.outcome.get_or_insert(Outcome {
                    exit: self.has_forwarded.then_some(Exit::Signal(15)),
                    ..Outcome::unmeasured(id, Ending::Stopped)
                })
            }
            Control::TimeLimit(limit) => self.time_limit = limit,
            Control::Signal { signal, .. } | Control::Step(_, StepOrder::Signal(signal)) => {
                self.deliver(signal, self.signals_delivered + 1)
            }
            Control::MissedSignal(missed) if missed.number > self.signals_delivered => {
                self.deliver(missed.signal, missed.number)
            }
            Control::StartStep(start)
                if self.outcome.is_none() && self.started_steps.insert(start.number) =>
            {
                self.running_steps.insert(start.number);
            }
            _ => {}
        }
    }

    /// Each command sends another signal.
    fn deliver(&mut self, signal: i32, number: u32) {
        self.signals_delivered = number;
        assert!(!self.signals.contains(&signal), "a signal arrives twice");
        self.signals.push(signal);
    }
}

impl Worker {
    pub fn with(inventory: Inventory) -> Worker {
        Worker {
            inventory,
            ..Worker::default()
        }
    }

    pub fn report(&self) -> (NodeReport, Vec<StepOutcome>) {
        let report = NodeReport {
            inventory: self.inventory.clone(),
            observation: Observation::default(),
            incarnation: self.boots.to_string(),
            live: self
                .live
                .iter()
                .map(|(id, run)| (*id, run.share.clone()))
                .collect(),
            ended: self.ended.values().cloned().collect(),
            capabilities: Capability::ALL.into(),
        };
        (report, self.ended_steps.values().cloned().collect())
    }

    pub fn disconnect(&mut self) {
        self.stray
            .extend(self.link.take().into_iter().flat_map(|link| link.up));
    }

    /// Outcomes that had not reached the disk are gone.
    pub fn reboot(&mut self, keeps_outcomes: bool) {
        self.disconnect();
        self.ended.retain(|_, _| keeps_outcomes);
        self.ended_steps.clear();
        self.live.clear();
        self.boots += 1;
    }

    /// Messages about different attempts overtake each other. Those about one keep their order, as on one connection.
    pub fn receive(&mut self, choice: usize, twice: bool) {
        let Some(down) = self
            .link
            .as_mut()
            .map(|link| &mut link.down)
            .filter(|down| !down.is_empty())
        else {
            return;
        };
        let id = down[choice % down.len()].0;
        let (_, message) = down
            .remove(down.iter().position(|(other, _)| *other == id).unwrap())
            .unwrap();
        // The head sends the first form of a signal only once.
        let is_signal = matches!(&message, Down::Control(control) if control.is_signal());
        if twice && !is_signal {
            self.obey(id, message.clone());
        }
        self.obey(id, message);
    }

    fn obey(&mut self, id: AttemptId, message: Down) {
        let is_known = self.live.contains_key(&id) || self.ended.contains_key(&id);
        match message {
            Down::Launch {
                share,
                has_script,
                is_cancelled,
                time_limit,
            } if !is_known => {
                assert!(self.ever_started.insert(id), "{id} starts twice");
                self.live.insert(
                    id,
                    Run {
                        share,
                        has_script,
                        is_cancelled,
                        time_limit,
                        ..Run::default()
                    },
                );
            }
            Down::Launch { .. } => {}
            Down::Control(Control::Stop) if !is_known => {
                self.end(Outcome::unmeasured(id, Ending::Stopped))
            }
            Down::Control(Control::Step(number, StepOrder::Acknowledge)) => {
                _ = self.ended_steps.remove(&(id, number))
            }
            Down::Control(control) => {
                if let Some(run) = self.live.get_mut(&id) {
                    run.obey(id, control);
                }
            }
            Down::Acknowledge => _ = self.ended.remove(&id),
        }
    }

    /// The script exits, unless it has been stopped. What it left behind is still there.
    pub fn exit_script(&mut self, id: AttemptId, code: i32) {
        let Some(run) = self
            .live
            .get_mut(&id)
            .filter(|run| run.has_script && run.outcome.is_none())
        else {
            return;
        };
        run.outcome = Some(Outcome {
            exit: Some(Exit::Code(code)),
            ..Outcome::unmeasured(id, Ending::Exited)
        });
        self.exits.insert(id, code);
    }

    /// As when the clean-up takes long.
    pub fn tell_of_ending(&mut self, id: AttemptId) {
        if let Some(outcome) = self.live[&id]
            .outcome
            .clone()
            .filter(|outcome| outcome.ending.is_jobs_own())
        {
            self.send(NodeEvent::Ending(outcome));
        }
    }

    pub fn fail_prolog(&mut self, id: AttemptId) {
        if let Some(run) = self.live.get_mut(&id) {
            let ending = match run.has_forwarded {
                true => Ending::Lost("its supervisor was killed".into()),
                false => Ending::BadNode("its prolog failed".into()),
            };
            run.outcome.get_or_insert(Outcome::unmeasured(id, ending));
        }
        self.clean_up(id);
    }

    /// The last process of an attempt that is ending goes.
    pub fn clean_up(&mut self, id: AttemptId) {
        if let Some(outcome) = self.live.get(&id).and_then(|run| run.outcome.clone()) {
            self.live.remove(&id);
            self.end(outcome);
        }
    }

    pub fn end_step(&mut self, attempt: AttemptId, code: i32) {
        let Some(number) = self
            .live
            .get_mut(&attempt)
            .and_then(|run| run.running_steps.pop_first())
        else {
            return;
        };
        let exit = Some(Exit::Code(code));
        let outcome = StepOutcome {
            attempt,
            number,
            ending: None,
            exit,
            elapsed_ms: None,
            usage: Usage::default(),
        };
        self.ended_steps.insert((attempt, number), outcome.clone());
        self.send(NodeEvent::StepEnded(outcome));
    }

    fn end(&mut self, outcome: Outcome) {
        self.ended.insert(outcome.attempt, outcome.clone());
        self.send(NodeEvent::Ended(outcome));
    }

    pub fn send(&mut self, message: NodeEvent) {
        if let Some(link) = &mut self.link {
            link.up.push_back(message);
        }
    }
}

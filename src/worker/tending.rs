//! Acting on what the box is seen to do, with or without a head: a job starts only on a card that was just seen to be
//! fit, and its end is told only with the state in which it left the card.

use super::{Worker, attempts::News, gpus, inventory, snapshots::Waiting};
use crate::{
    model::{AttemptId, Control, Ending, Exit, GpuReading, NodeAllocation, Observation, Outcome},
    wire::link::{Launch, ToHead},
};
use std::collections::BTreeMap;
use tokio::time::Instant;

/// How long a job may stay over its slice, after the warning.
const INTERVALS_OVERDRAWN: u32 = 10;
/// How often the head hears what running jobs have used, and how often it gets their series too.
const LOOKS_BETWEEN_FIGURES: u64 = 5;
const LOOKS_BETWEEN_SERIES: u64 = 30;

/// What waits for a look at the cards that begins after the given time.
#[derive(Default)]
pub struct Pending {
    launches: BTreeMap<AttemptId, (Instant, Launch, Vec<Control>)>,
    outcomes: Vec<(Instant, Outcome)>,
    overdrawn_since: BTreeMap<AttemptId, Instant>,
    inventory_is_news: bool,
    observation_is_news: bool,
    looks: u64,
    series_are_due_at: u64,
}

/// Without the figures that change all the time, and can wait for a heartbeat.
fn gist(observation: &Observation, scratch_mib: u64) -> impl PartialEq {
    let steady = |reading: &GpuReading| GpuReading {
        utilization: None,
        used_memory_mib: None,
        ..reading.clone()
    };
    let faults: Vec<_> = observation
        .mounts
        .iter()
        .map(|(path, mount)| (path, mount.fault()))
        .collect();
    let scratch_percent = observation.readings.scratch_room_mib * 100 / scratch_mib.max(1);
    (
        observation.readings.outside_memory_mib,
        observation.gpus.iter().map(steady).collect::<Vec<_>>(),
        faults,
        scratch_percent,
        observation
            .jobs
            .iter()
            .filter(|job| job.waits_for_profile)
            .map(|job| job.attempt)
            .collect::<Vec<_>>(),
    )
}

impl Worker {
    /// Returns when something has happened. It may be cancelled.
    pub(super) async fn tend(&mut self) {
        tokio::select! {
            began = self.cards.look() => self.act_on_a_look(began),
            Some(news) = self.attempts.next_news() => self.take_in(news),
            Some((waiting, fetched)) = self.snapshots.next_fetched() => self.resume(waiting, fetched),
            Some(answer) = self.pings.1.recv() => answer.send(()).unwrap_or_default(),
        }
    }

    fn take_in(&mut self, news: News) {
        match news {
            News::InSpool(id) => {
                self.attempts.collect_step_outcomes(id);
                self.attempts.collect_ending(id);
            }
            News::Ended(outcome)
                if self
                    .attempts
                    .share(outcome.attempt)
                    .is_some_and(|share| self.needs_a_look(share)) =>
            {
                self.pending.outcomes.push((Instant::now(), *outcome));
                self.cards.look_soon();
            }
            News::Ended(outcome) => self.attempts.settle(*outcome),
        }
    }

    /// In this order, so that the head never hands out a card by an older view than the outcome that frees it.
    pub(super) fn next_news(&mut self) -> Option<ToHead> {
        if std::mem::take(&mut self.pending.inventory_is_news) {
            Some(ToHead::Inventory(self.inventory.clone()))
        } else if std::mem::take(&mut self.pending.observation_is_news) {
            let mut observation = self.observation.clone();
            if self.pending.looks >= self.pending.series_are_due_at {
                self.pending.series_are_due_at = self.pending.looks + LOOKS_BETWEEN_SERIES;
                for job in observation.jobs.iter_mut() {
                    job.series = self.attempts.meters.series(job.attempt).cloned();
                }
            }
            Some(ToHead::Observation(observation))
        } else {
            let of_step = self.attempts.next_untold_step().map(ToHead::StepEnded);
            of_step
                .or_else(|| self.attempts.next_untold_ending().map(ToHead::Ending))
                .or_else(|| self.attempts.next_untold().map(ToHead::Ended))
        }
    }

    pub(super) fn hello(&mut self) -> ToHead {
        self.pending.inventory_is_news = false;
        self.pending.observation_is_news = false;
        let mut report = self
            .attempts
            .report(self.inventory.clone(), self.observation.clone());
        report.live.extend(
            self.pending
                .launches
                .iter()
                .map(|(id, (_, launch, _))| (*id, launch.share.clone())),
        );
        report.live.extend(
            self.snapshots
                .waiting
                .iter()
                .map(|(id, waiting)| (*id, waiting.launch.share.clone())),
        );
        ToHead::Hello(report.into(), self.attempts.report_steps())
    }

    fn needs_a_look(&self, share: &NodeAllocation) -> bool {
        self.cards.are_watched() && !share.gpus.is_empty()
    }

    pub(super) fn launch(&mut self, launch: Launch) {
        match launch
            .snapshot
            .clone()
            .filter(|_| !self.attempts.knows(launch.attempt))
        {
            Some(snapshot) => self.snapshots.fetch_for(launch, snapshot.id),
            None => self.launch_on_fit_cards(launch),
        }
    }

    fn resume(
        &mut self,
        Waiting {
            launch, controls, ..
        }: Waiting,
        fetched: Result<(), Ending>,
    ) {
        let id = launch.attempt;
        match fetched {
            Ok(()) => self.launch_on_fit_cards(launch),
            Err(ending) => self.attempts.settle(Outcome::unmeasured(id, ending)),
        }
        for control in controls {
            self.control(id, control);
        }
    }

    fn launch_on_fit_cards(&mut self, launch: Launch) {
        if self.needs_a_look(&launch.share) && !self.attempts.knows(launch.attempt) {
            self.pending.launches.entry(launch.attempt).or_insert((
                Instant::now(),
                launch,
                Vec::new(),
            ));
            self.cards.look_soon();
        } else {
            self.attempts.launch(launch, &self.cards);
        }
    }

    pub(super) fn control(&mut self, id: AttemptId, control: Control) {
        if control == Control::Stop {
            self.pending.launches.remove(&id);
            self.snapshots.give_up(id);
        }
        if let Some(waiting) = self.snapshots.waiting.get_mut(&id) {
            return waiting.controls.push(control);
        }
        match self.pending.launches.get_mut(&id) {
            Some((_, _, controls)) => controls.push(control),
            None => self.attempts.control(id, control),
        }
    }

    pub(super) fn observe(&mut self) {
        let gpus = self.cards.all();
        let problems = self.cards.problems();
        if self.inventory.gpus != gpus || self.inventory.gpu_problems != problems {
            self.inventory.gpus = gpus.to_vec();
            self.inventory.gpu_problems = problems;
            self.pending.inventory_is_news = true;
        }
        self.scratch.set_promises(
            self.attempts
                .shares()
                .map(|(id, share)| (id, share.tmp_mib)),
        );
        let offered = self.memory_is_measured.then_some(self.inventory.memory_mib);
        let observation = Observation {
            readings: inventory::readings(
                offered,
                || self.attempts.memory_in_use_mib(),
                self.scratch.room_mib(),
            ),
            mounts: self.areas.mounts(),
            gpus: self.cards.readings(|index| self.attempts.holders(index)),
            jobs: self.attempts.meters.progress(),
        };
        self.pending.observation_is_news |= gist(&observation, self.scratch.size_mib)
            != gist(&self.observation, self.scratch.size_mib);
        self.observation = observation;
    }

    fn act_on_a_look(&mut self, began: Instant) {
        let ended: Vec<_> = self
            .pending
            .outcomes
            .extract_if(.., |(since, _)| *since <= began)
            .collect();
        for (_, mut outcome) in ended {
            // A program usually dies of its card's failure before labq has heard of that.
            let failed = outcome.ending == Ending::Exited && outcome.exit != Some(Exit::Code(0));
            if let Some(cause) = self
                .attempts
                .share(outcome.attempt)
                .and_then(|share| self.card_failure(share))
                .filter(|_| failed)
            {
                outcome.ending = cause;
                self.attempts.amend(&outcome);
            }
            self.attempts.settle(outcome);
        }
        self.attempts.supervisors.dismiss_the_idle();
        self.attempts.measure(&self.cards);
        self.observe();
        self.pending.looks += 1;
        self.pending.observation_is_news |= !self.observation.jobs.is_empty()
            && self.pending.looks.is_multiple_of(LOOKS_BETWEEN_FIGURES);
        self.end_the_doomed();
        let due: Vec<_> = self
            .pending
            .launches
            .extract_if(.., |_, (since, ..)| *since <= began)
            .collect();
        for (id, (_, launch, controls)) in due {
            match launch
                .share
                .gpus
                .iter()
                .find_map(|&index| self.objection(index, &launch.share))
            {
                Some(why) => self
                    .attempts
                    .settle(Outcome::unmeasured(id, Ending::Declined(why))),
                None => self.attempts.launch(launch, &self.cards),
            }
            for control in controls {
                self.attempts.control(id, control);
            }
        }
    }

    fn card_failure(&self, share: &NodeAllocation) -> Option<Ending> {
        let failure = |&index: &u32| {
            Some(format!(
                "GPU {index} {}",
                self.cards.get(index)?.fatal_fault()?.text
            ))
        };
        share.gpus.iter().find_map(failure).map(Ending::GpuFailed)
    }

    /// Why a job cannot start on the card after all.
    fn objection(&self, index: u32, share: &NodeAllocation) -> Option<String> {
        let Some(gpu) = self.cards.get(index) else {
            return Some(format!("GPU {index} is gone"));
        };
        let outside_use = || {
            let reading = self.observation.gpu(index)?;
            let left = gpu
                .memory_mib
                .unwrap_or(0)
                .saturating_sub(reading.outside_memory_mib());
            let sliced: u64 = self
                .attempts
                .shares()
                .filter(|(_, other)| other.gpus == [index])
                .filter_map(|(_, other)| other.gpu_memory_mib)
                .sum();
            reading.outside_use().filter(|_| {
                share
                    .gpu_memory_mib
                    .is_none_or(|slice| sliced + slice > left)
            })
        };
        gpu.fault
            .as_ref()
            .map(|fault| fault.text.clone())
            .or_else(outside_use)
            .map(|why| format!("GPU {index} {why}"))
    }

    fn end_the_doomed(&mut self) {
        let mut doomed = self.scratch.overfull();
        let mut overdrawn_since = BTreeMap::new();
        for (id, share) in self.attempts.shares() {
            doomed.extend(self.card_failure(share).map(|ending| (id, ending)));
            let used = share
                .gpus
                .first()
                .and_then(|&index| self.observation.gpu(index)?.memory_of(id));
            let Some((used_mib, limit_mib)) = used
                .zip(share.gpu_memory_mib)
                .filter(|(used, limit)| used > limit)
            else {
                continue;
            };
            let since = self
                .pending
                .overdrawn_since
                .get(&id)
                .copied()
                .unwrap_or_else(Instant::now);
            overdrawn_since.insert(id, since);
            if since.elapsed() >= gpus::interval() * INTERVALS_OVERDRAWN {
                doomed.push((
                    id,
                    Ending::OutOfGpuMemory {
                        limit_mib,
                        used_mib,
                    },
                ));
            }
        }
        self.pending.overdrawn_since = overdrawn_since;
        for (id, ending) in doomed {
            self.attempts.control(id, Control::Abort(ending));
        }
    }
}

//! The owner of a worker's state. It takes the head's orders and the box's events one at a time, and says what the head
//! must be told. It works the same with or without a head.
//!
//! A launch waits first for its snapshot, if it has one, and then for a scan of its cards, if it has any. Orders that
//! come meanwhile wait with it.

use super::{
    areas::Areas,
    attempts::{AttemptEvent, Attempts, NodeSetup},
    gpu_checks::{self, GpuChecks},
    scratch::Scratch,
    snapshots::{Snapshots, Waiting},
    status::NodeStatus,
};
use crate::{
    gpu::{GpuMonitor, ScanTimes},
    model::{
        AttemptId, Capability, Control, Ending, Inventory, NodeAllocation, NodeReport, Outcome,
    },
    wire::link::{Launch, ToHead},
};
use tokio::sync::{mpsc, oneshot};

pub struct Node {
    attempts: Attempts,
    gpus: GpuMonitor,
    gpu_checks: GpuChecks,
    scratch: Scratch,
    snapshots: Snapshots,
    areas: Areas,
    status: NodeStatus,
    ping_sender: mpsc::Sender<oneshot::Sender<()>>,
    pings: mpsc::Receiver<oneshot::Sender<()>>,
}

/// Lets another task see that the worker's loop still runs.
pub struct Pulse(mpsc::Sender<oneshot::Sender<()>>);

impl Pulse {
    pub async fn wait_for_a_turn(&self) {
        let (answer, answered) = oneshot::channel();
        _ = self.0.send(answer).await;
        _ = answered.await;
    }
}

impl Node {
    pub fn new(
        attempts: Attempts,
        gpus: GpuMonitor,
        scratch: Scratch,
        snapshots: Snapshots,
        areas: Areas,
        status: NodeStatus,
    ) -> Node {
        let (ping_sender, pings) = mpsc::channel(1);
        let mut node = Node {
            attempts,
            gpus,
            gpu_checks: GpuChecks::default(),
            scratch,
            snapshots,
            areas,
            status,
            ping_sender,
            pings,
        };
        node.observe();
        node
    }

    pub fn inventory(&self) -> &Inventory {
        self.status.inventory()
    }

    pub fn setup(&self) -> &NodeSetup {
        self.attempts.setup()
    }

    pub fn pulse(&self) -> Pulse {
        Pulse(self.ping_sender.clone())
    }

    /// The first message of a connection, with everything that the head has not acknowledged.
    pub fn hello(&mut self) -> ToHead {
        self.status.mark_sent();
        let started = self
            .attempts
            .shares()
            .map(|(id, share)| (id, share.clone()));
        let waiting = self.gpu_checks.launches().chain(self.snapshots.launches());
        let waiting = waiting.map(|launch| (launch.attempt, launch.share.clone()));
        let live = started.chain(waiting).collect();
        let (ended, steps) = self.attempts.take_unacknowledged();
        let report = NodeReport {
            inventory: self.status.inventory().clone(),
            observation: self.status.observation().clone(),
            incarnation: self.setup().incarnation(),
            live,
            ended,
            capabilities: Capability::ALL.into(),
        };
        ToHead::Hello(report.into(), steps)
    }

    pub fn heartbeat(&self) -> ToHead {
        ToHead::Observation(self.status.observation().clone())
    }

    /// The status goes first, so that the head never hands out a card by an older view than the outcome that frees it.
    pub fn next_message(&mut self) -> Option<ToHead> {
        let status = self.status.next_message(&self.attempts);
        status.or_else(|| self.attempts.next_message())
    }

    pub fn launch(&mut self, launch: Launch) {
        if self.attempts.knows(launch.attempt) {
            return;
        }
        match launch.snapshot.clone() {
            Some(snapshot) => self.snapshots.fetch_for(launch, snapshot),
            None => self.launch_after_gpu_check(launch),
        }
    }

    fn launch_after_gpu_check(&mut self, launch: Launch) {
        if self.needs_gpu_check(&launch.share) && !self.attempts.knows(launch.attempt) {
            self.gpu_checks.hold_launch(launch);
            self.gpus.scan_soon();
        } else {
            self.attempts.launch(launch, &self.gpus);
        }
    }

    fn needs_gpu_check(&self, share: &NodeAllocation) -> bool {
        self.gpus.is_probing() && !share.gpus.is_empty()
    }

    pub fn control(&mut self, id: AttemptId, control: Control) {
        if control == Control::Stop {
            self.gpu_checks.cancel_launch(id);
            self.snapshots.cancel(id);
        }
        let held = self.snapshots.held_controls(id);
        match held.or(self.gpu_checks.held_controls(id)) {
            Some(controls) => controls.push(control),
            None => self.attempts.control(id, control),
        }
    }

    /// The head has committed the attempt's outcome.
    pub fn acknowledge(&mut self, id: AttemptId) {
        self.attempts.forget(id);
    }

    pub fn clear_gpu_fault(&mut self, index: u32) {
        self.gpus.clear_fault(index);
    }

    pub fn watch_areas(&mut self, paths: Vec<String>) {
        self.areas.watch_only(paths);
    }

    pub async fn handle_events_during<T>(&mut self, wait: impl Future<Output = T>) -> T {
        tokio::pin!(wait);
        loop {
            tokio::select! {
                result = &mut wait => return result,
                () = self.handle_next_event() => {}
            }
        }
    }

    /// Waits for something to happen on the box, and handles it. It is safe to cancel.
    pub async fn handle_next_event(&mut self) {
        tokio::select! {
            scan = self.gpus.next_scan() => self.on_scan(scan),
            Some(event) = self.attempts.next_event() => self.on_attempt_event(event),
            Some((waiting, fetched)) = self.snapshots.next_fetched() => self.on_fetched(waiting, fetched),
            Some(aborts) = self.scratch.next_jobs_to_stop() => self.attempts.abort(aborts),
            Some(answer) = self.pings.recv() => answer.send(()).unwrap_or_default(),
        }
    }

    fn on_attempt_event(&mut self, event: AttemptEvent) {
        match event {
            AttemptEvent::SpoolChanged(id) => self.attempts.read_spool(id),
            AttemptEvent::Ended(outcome) => {
                let share = self.attempts.share(outcome.attempt);
                if share.is_some_and(|share| self.needs_gpu_check(share)) {
                    let has_failed = gpu_checks::has_failed(&outcome);
                    self.gpu_checks.hold_outcome(*outcome);
                    if has_failed {
                        self.gpus.try_driver_soon();
                    } else {
                        self.gpus.scan_soon();
                    }
                } else {
                    self.attempts.finish(*outcome);
                }
            }
        }
    }

    fn on_fetched(&mut self, waiting: Waiting, fetched: Result<(), Ending>) {
        let id = waiting.launch.attempt;
        match fetched {
            Ok(()) => self.launch_after_gpu_check(waiting.launch),
            Err(ending) => self.attempts.finish_unstarted(id, ending),
        }
        for control in waiting.controls {
            self.control(id, control);
        }
    }

    fn on_scan(&mut self, scan: ScanTimes) {
        for outcome in self.gpu_checks.take_checked_outcomes(scan) {
            self.finish_with_cards(outcome);
        }
        self.attempts.release_unused();
        self.attempts.measure(&self.gpus);
        self.observe();
        self.status.count_scan();

        let observation = self.status.observation();
        let aborts = self
            .gpu_checks
            .jobs_to_abort(&self.attempts, &self.gpus, observation);
        self.attempts.abort(aborts);

        for held in self.gpu_checks.take_checked_launches(scan) {
            let id = held.launch.attempt;
            match gpu_checks::why_unusable(
                &held.launch.share,
                &self.attempts,
                &self.gpus,
                observation,
            ) {
                Some(why) => self.attempts.finish_unstarted(id, Ending::Declined(why)),
                None => self.attempts.launch(held.launch, &self.gpus),
            }
            for control in held.controls {
                self.attempts.control(id, control);
            }
        }
    }

    /// A program usually dies of its card's failure before labq has heard of that, and is then not to blame.
    fn finish_with_cards(&mut self, mut outcome: Outcome) {
        if gpu_checks::has_failed(&outcome)
            && let Some(share) = self.attempts.share(outcome.attempt)
            && let Some(cause) = gpu_checks::card_failure(share, &self.gpus)
        {
            outcome.ending = cause;
            _ = self.setup().claim(outcome.attempt).put_outcome(&outcome);
        }
        self.attempts.finish(outcome);
    }

    fn observe(&mut self) {
        self.attempts.prepare_for_launches();
        let booked = self
            .attempts
            .shares()
            .map(|(id, share)| (id, share.tmp_mib));
        self.scratch.set_bookings(booked);
        self.status.update(
            &self.attempts,
            &self.gpus,
            &self.scratch,
            self.areas.mounts(),
        );
    }
}

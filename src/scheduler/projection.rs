//! The nodes in service and the jobs on them, in a form that can be played forward: jobs can be taken off or added.
//!
//! Backfill, preemption and forecasts all ask it the same question, [`Projection::find`]: where would this task fit?

use super::{
    free::FreeResources,
    limits::over_quota,
    placement::{Placement, PlacementRequest},
    queue::Group,
    reserved,
    running::RunningTask,
    view::ClusterView,
};
use crate::model::{
    NodeAllocation, Partition, Policy, Reservation, ResourceRequest, Task, TaskId, Time,
};
use std::borrow::Cow;

/// Stands for an end that nothing predicts.
pub const UNKNOWN: Time = Time::MAX;
/// Among nodes whose jobs are about equally old, the tightest fit decides.
const AGE_STEP_SECONDS: u64 = 4 * 3600;

/// One job's share of one node.
#[derive(Clone)]
pub struct Booking<'a> {
    /// A position in [`Projection::nodes`].
    pub node: usize,
    pub share: Cow<'a, NodeAllocation>,
    /// What it really has of a shared GPU.
    pub slice_mib: Option<u64>,
    pub task: TaskId,
    pub since: Time,
    pub expected_end: Time,
    pub latest_end: Time,
    /// If `expected_end` is unknown, the task that has no limit: this one, or one that it waits for.
    pub without_limit: TaskId,
    pub preemptible: bool,
    pub stopping: bool,
}

/// A task that is looking for a place, and how many seconds it would run.
#[derive(Clone, Copy)]
pub struct PendingTask<'a> {
    pub task: &'a Task,
    pub group: &'a Group,
    pub limit: Option<u64>,
    pub predicted: Option<u64>,
}

#[derive(Clone)]
pub struct Projection<'a> {
    pub view: ClusterView<'a>,
    /// Each node in service, without its jobs, in order of name.
    pub nodes: Vec<FreeResources<'a>>,
    pub bookings: Vec<Booking<'a>>,
    /// Each names its cards, also those that were made for a number of them.
    pub reservations: Vec<Reservation>,
    /// Tasks that count as started here, and have not started yet.
    pub promised: Vec<RunningTask>,
}

impl<'a> PendingTask<'a> {
    pub fn of(view: ClusterView<'a>, task: TaskId, group: &'a Group) -> PendingTask<'a> {
        let task = &*view.tasks[&task];
        let partitions = group.placement_request().partitions(view.settings);
        let limits = partitions.map(|partition| {
            view.settings
                .time_limit(&task.request, &partition.name, view.now)
        });
        let limit = limits
            .max_by_key(|limit| limit.unwrap_or(u64::MAX))
            .flatten();
        PendingTask {
            task,
            group,
            limit,
            predicted: view.predict(task, limit),
        }
    }
}

impl<'a> Booking<'a> {
    fn new(
        view: ClusterView,
        node: usize,
        share: Cow<'a, NodeAllocation>,
        running: &RunningTask,
    ) -> Booking<'a> {
        let now = view.now;
        let latest_end = match running.limit {
            _ if running.stopping => Some(now),
            Some(limit) => Some(running.since.plus_seconds(limit).max(now)),
            None => None,
        };
        // Its owner may have had no history when it began.
        let predicted = running
            .predicted
            .or_else(|| view.predict(view.tasks.get(&running.task)?, None));
        let expected_end = match predicted.map(|seconds| running.since.plus_seconds(seconds)) {
            None => UNKNOWN,
            Some(end) if end > now => end,
            // A job that has outlived its prediction is expected at its limit, or else to run as long again.
            Some(_) => latest_end.unwrap_or(now.plus_millis(now.millis_since(running.since))),
        };
        let latest_end = latest_end.unwrap_or(UNKNOWN);
        Booking {
            node,
            slice_mib: share.gpu_memory_mib,
            share,
            task: running.task,
            since: running.since,
            expected_end: expected_end.min(latest_end),
            latest_end,
            without_limit: running.task,
            preemptible: running.preemptible,
            stopping: running.stopping,
        }
    }
}

impl<'a> Projection<'a> {
    pub fn of(view: ClusterView<'a>) -> Projection<'a> {
        let mut nodes = Vec::new();
        let mut bookings = Vec::new();
        for (position, state) in view.nodes_in_service().enumerate() {
            let mut gpu_job_seconds = 0;
            for (&attempt, share) in &state.shares {
                if let Some(running) = view.running.get(attempt.task) {
                    if !share.gpus.is_empty()
                        && !running.preemptible
                        && view.settings.policy == Policy::Default
                    {
                        gpu_job_seconds += view.now.seconds_since(running.since);
                    }
                    let booking = Booking::new(view, position, Cow::Borrowed(share), running);
                    bookings.push(Booking {
                        slice_mib: state.slice_in_use(attempt, share),
                        ..booking
                    });
                }
            }
            nodes.push(FreeResources {
                gpu_job_age: gpu_job_seconds / AGE_STEP_SECONDS,
                ..FreeResources::without_jobs(state)
            });
        }
        let holds = bookings.iter().map(|booking| reserved::Hold {
            node: booking.node,
            gpus: &booking.share.gpus,
            task: booking.task,
            until: booking.expected_end,
        });
        Projection {
            reservations: reserved::with_cards_chosen(view, &nodes, holds),
            view,
            nodes,
            bookings,
            promised: Vec::new(),
        }
    }

    /// Those that the task must keep out of if it starts at `start`.
    pub fn reservations_against(
        &self,
        pending: &PendingTask,
        start: Time,
    ) -> impl Iterator<Item = &Reservation> {
        // Keeping a job without a limit out of every future reservation would idle the hardware for weeks.
        let without_limit = pending
            .predicted
            .unwrap_or(0)
            .max(self.view.settings.long_wait);
        let end = start.plus_seconds(pending.limit.unwrap_or(without_limit));
        self.reservations.iter().filter(move |reservation| {
            reservation.shuts_out(&pending.group.user, start, end)
                && !(pending.group.preemptible && reservation.is_lent_to_preemptible_jobs())
        })
    }

    /// What each node has free if only these bookings are on it.
    pub fn free_with<'b>(
        &self,
        bookings: impl IntoIterator<Item = &'b Booking<'b>>,
    ) -> Vec<FreeResources<'a>> {
        let mut nodes = self.nodes.clone();
        for booking in bookings {
            nodes[booking.node].take(&booking.share, booking.slice_mib);
        }
        nodes
    }

    pub fn position_of(&self, node: &str) -> Option<usize> {
        self.nodes
            .binary_search_by(|free| free.node.name.as_str().cmp(node))
            .ok()
    }

    /// Counts the task as running there from `start`. Nothing may preempt it.
    pub fn promise(&mut self, task: &Task, placement: Placement, start: Time) {
        let running =
            self.view
                .as_running(task, &placement.partition, &placement.allocation, start);
        for share in placement.allocation {
            if let Some(node) = self.position_of(&share.node) {
                let booking = Booking::new(self.view, node, Cow::Owned(share), &running);
                self.bookings.push(Booking {
                    preemptible: false,
                    ..booking
                });
            }
        }
        self.promised.push(running);
    }

    /// Where in `free` the task fits at `start`, outside others' reservations and within its quotas.
    pub fn find(
        &self,
        pending: &PendingTask,
        mut free: Vec<FreeResources>,
        start: Time,
    ) -> Option<Placement> {
        if free.is_empty() {
            return None;
        }
        for reservation in self.reservations_against(pending, start) {
            for node in &mut free {
                node.take_reserved(reservation);
            }
        }
        if !FreeTotal::of(&free).could_hold(pending.group) {
            return None;
        }
        pending
            .group
            .placement_request()
            .partitions(self.view.settings)
            .find_map(|partition| {
                let allocation = self.find_in(partition, pending.group, &free)?;
                Some(Placement {
                    partition: partition.name.clone(),
                    allocation,
                })
            })
    }

    fn find_in(
        &self,
        partition: &Partition,
        group: &Group,
        free: &[FreeResources],
    ) -> Option<Vec<NodeAllocation>> {
        let view = self.view;
        let is_within_quota = |allocation: &Vec<NodeAllocation>| {
            over_quota(
                view,
                group,
                partition,
                Some(view.amount_of(allocation)),
                &self.promised,
            )
            .is_none()
        };
        let request = group.placement_request();
        let allocation = request.place_in(partition, view.settings, free)?;
        if is_within_quota(&allocation) {
            return Some(allocation);
        }
        // The CPUs that come with a GPU must not be what puts a job over its quota.
        let cpus_per_rank = group.resources.cpus_per_rank.or(Some(1));
        let resources = &ResourceRequest {
            cpus_per_rank,
            ..group.resources.clone()
        };
        PlacementRequest {
            resources,
            ..request
        }
        .place_in(partition, view.settings, free)
        .filter(is_within_quota)
    }
}

/// All that some nodes have free together.
#[derive(Clone, Copy)]
pub struct FreeTotal {
    cpus: u64,
    gpus: usize,
}

impl FreeTotal {
    pub fn of(nodes: &[FreeResources]) -> FreeTotal {
        FreeTotal {
            cpus: nodes.iter().map(|free| u64::from(free.cpus)).sum(),
            gpus: nodes.iter().map(|free| free.gpus.len()).sum(),
        }
    }

    /// A quick test that most waiting jobs fail.
    pub fn could_hold(self, group: &Group) -> bool {
        u64::from(group.least.cpus) <= self.cpus && group.least.gpus as usize <= self.gpus
    }
}

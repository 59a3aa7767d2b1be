//! Finds the one reason that listings show for a task. It is worked out on request, so it costs nothing until then.

use super::{
    feasibility::{check_feasible, is_in_partitions},
    forwarding::why_not_forwarded,
    free::{FreeResources, is_wanted},
    lacks::fewest_lacks,
    limits::limit_reached,
    needs::Portion,
    plan::Plan,
    projection::PendingTask,
    queue::{Group, QueueEntry},
    reason::{Obstacle, PendingReason, TaskReason, Trouble},
    view::ClusterView,
};
use crate::model::{
    Attempt, NodeState, Reservation, ResourceRequest, State, Task, TaskId, TermStatus,
};
use std::{cell::OnceCell, collections::HashMap};

/// Why groups wait, by their first tasks. It holds until the cluster next has a scheduling pass.
pub type ReasonCache = HashMap<TaskId, PendingReason>;

/// Plans at most once, however many tasks it is asked about.
pub struct ReasonFinder<'a> {
    view: ClusterView<'a>,
    cache: &'a mut ReasonCache,
    plan: OnceCell<Plan<'a>>,
}

impl<'a> ReasonFinder<'a> {
    pub fn new(view: ClusterView<'a>, cache: &'a mut ReasonCache) -> ReasonFinder<'a> {
        ReasonFinder {
            view,
            cache,
            plan: OnceCell::new(),
        }
    }

    /// `None` for a task that runs without trouble, or has ended.
    pub fn reason(&mut self, id: TaskId) -> Option<TaskReason> {
        let view = self.view;
        let task = view.tasks.get(&id)?;
        if let Some((attempt, remote)) = task.forwarded()
            && view.silent_node_among(&attempt.allocation).is_none()
        {
            return Some(TaskReason::Forwarded {
                remote: remote.clone().into(),
                node: attempt.first_node().to_string(),
                is_stopping: attempt.stop.is_some(),
            });
        }
        if task.state != State::Pending || task.attempt.is_some() {
            return find_trouble(view, task, task.attempt.as_ref()?).map(TaskReason::Running);
        }
        let label = task.label();
        let cluster = task
            .request
            .remote
            .as_ref()
            .map(|wish| wish.cluster.clone());
        let overflow = cluster.and_then(|cluster| Some((cluster, why_not_forwarded(view, id)?)));
        let Some(leader) = view.queue.leader_of(id) else {
            if let Some((cluster, why)) = overflow {
                return Some(TaskReason::NotForwarded(cluster, why));
            }
            let reason = why_not_in_queue(view, task)?;
            return Some(TaskReason::Pending {
                label,
                reason,
                behind: None,
                avoided: Vec::new(),
                streaks: Vec::new(),
                overflow: None,
            });
        };
        let (entry, group) = view.queue.find(leader)?;
        let reason = self.cache.entry(leader).or_insert_with(|| {
            let plan = self.plan.get_or_init(|| Plan::complete(view));
            why_not_placed(plan, entry, group)
        });
        let behind =
            (leader != id && reason.is_short_of_resources()).then(|| view.tasks[&leader].label());
        Some(TaskReason::Pending {
            label,
            reason: reason.clone(),
            behind,
            avoided: task.avoided_at(view.now).cloned().collect(),
            streaks: view.job_of(task).streaks_avoided_by(id).collect(),
            overflow,
        })
    }
}

fn find_trouble(view: ClusterView, task: &Task, attempt: &Attempt) -> Option<Trouble> {
    if let Some(node) = view.silent_node_among(&attempt.allocation) {
        return Some(Trouble::NodeUnreachable { node });
    }
    let shares = || {
        attempt
            .allocation
            .iter()
            .filter_map(|share| Some((share, view.nodes.get(&share.node)?)))
    };
    if let Some(overuse) = shares().find_map(|(_, state)| state.gpu_overuse(attempt.id)) {
        return Some(Trouble::OverGpuMemory(overuse));
    }
    for (share, state) in shares() {
        if state
            .progress(attempt.id)
            .is_some_and(|progress| progress.waits_for_profile)
        {
            return Some(Trouble::SlowLoginProfile {
                user: view.job_of(task).user.clone(),
                node: share.node.clone(),
            });
        }
    }
    for (share, state) in shares() {
        for &index in &share.gpus {
            if let Some(obstacle) = state.outside_use(index) {
                return Some(Trouble::OutsideUse {
                    node: share.node.clone(),
                    index,
                    obstacle,
                });
            }
        }
    }
    None
}

/// For a pending task that waits for a person, a time or another job.
pub fn why_not_in_queue(view: ClusterView, task: &Task) -> Option<PendingReason> {
    if let Some(hold) = &task.hold {
        return Some(PendingReason::Held(hold.clone()));
    }
    if let Some(time) = task.eligible_at() {
        return Some(match task.backoff {
            Some(backoff) if backoff.until == time && backoff.quick_requeues == 0 => {
                PendingReason::Retry {
                    number: task.reruns.after_failure,
                    most: task.request.retries,
                    until: time,
                }
            }
            Some(backoff) if backoff.until == time => PendingReason::BackingOff {
                quick_requeues: backoff.quick_requeues,
                until: time,
            },
            _ if task.request.begin == Some(time) => PendingReason::BeginTime(time),
            _ => PendingReason::DependencyDelay(time),
        });
    }
    let dependency = task.dependency.as_ref()?;
    if dependency.status() == TermStatus::Failed
        && let Some(term) = dependency
            .unmet()
            .find(|term| term.status == TermStatus::Failed)
    {
        return Some(PendingReason::DependencyFailed(term.clone()));
    }
    let namesake = if task.is_singleton() {
        view.namesake_in_the_way(view.job_of(task))
    } else {
        None
    };
    Some(PendingReason::Dependency {
        unmet: dependency.unmet().cloned().collect(),
        any: dependency.any,
        namesake,
    })
}

/// For the first task of a group. The causes that last longest are looked for first.
fn why_not_placed(plan: &Plan, entry: QueueEntry, group: &Group) -> PendingReason {
    let projection = &plan.projection;
    let view = projection.view;
    let task = &view.tasks[&entry.task];
    let request = group.placement_request();
    if request.partitions(view.settings).next().is_none() {
        return PendingReason::NoUsablePartition;
    }
    if let Err(infeasible) = check_feasible(view, request) {
        return PendingReason::Infeasible(infeasible);
    }
    if let Some(exceeded) = limit_reached(view, group, view.job_of(task), &[]) {
        return PendingReason::OverLimit(exceeded);
    }

    let suitable = suitable_nodes(view, group);
    if request.place(view.settings, &projection.nodes).is_none() {
        let obstacles: Vec<Obstacle> = suitable
            .iter()
            .flat_map(|state| obstacles(state, group))
            .collect();
        if obstacles.is_empty() {
            return PendingReason::NoNodeHasJoined {
                partitions: group.resources.partitions.clone(),
            };
        }
        let nodes_are_in_service = suitable.iter().all(|state| state.is_in_service());
        return PendingReason::Obstructed {
            obstacles,
            nodes_are_in_service,
        };
    }

    let pending = PendingTask::of(view, entry.task, group);
    let may_use =
        |free: &[FreeResources]| projection.find(&pending, free.to_vec(), view.now).is_some();
    let is_on_its_nodes = |one: &&Reservation| {
        suitable
            .iter()
            .any(|state| one.nodes.contains(&state.node.name))
    };
    let reservations: Vec<Reservation> = projection
        .reservations_against(&pending, view.now)
        .filter(is_on_its_nodes)
        .cloned()
        .collect();
    if !reservations.is_empty() {
        let only_reserved_is_free =
            request.place(view.settings, &plan.free).is_some() && !may_use(&plan.free);
        if only_reserved_is_free || !may_use(&projection.nodes) {
            return PendingReason::Reserved(reservations);
        }
    }
    if plan.has_promised(task.id) {
        return PendingReason::Preempting;
    }

    let mut claims = suitable
        .iter()
        .filter_map(|state| plan.claim_on(&state.node.name));
    let claim_of_another = claims.find(|claim| claim.task != task.id);
    let mut behind = None;
    if let Some(claim) = claim_of_another {
        if may_use(&plan.free) {
            return PendingReason::Claimed {
                by: view.name_of(claim.task),
                is_strict: claim.is_strict,
            };
        }
        if !plan.claims.has_one_of(task.id) {
            behind = Some(view.name_of(claim.task));
        }
    }
    let in_service = suitable.iter().filter(|state| state.is_in_service());
    let obstacles = in_service
        .flat_map(|state| obstacles(state, group))
        .collect();
    PendingReason::Resources {
        wanted: task.request.resources.clone(),
        lacks: fewest_lacks(
            plan,
            &pending,
            suitable
                .iter()
                .filter_map(|state| projection.position_of(&state.node.name)),
        ),
        behind,
        obstacles,
    }
}

/// The nodes that could run the group's tasks, or their part of one, if they were idle.
pub fn suitable_nodes<'a>(view: ClusterView<'a>, group: &Group) -> Vec<&'a NodeState> {
    let resources = &group.resources;
    let request = group.placement_request();
    let names_all_its_nodes = resources.nodelist.len() >= resources.max_nodes() as usize;
    let nodes = view.ideal_nodes(|node| {
        request.accepts(node)
            && (!names_all_its_nodes || resources.nodelist.contains(&node.name))
            && is_in_partitions(view.settings, request, node)
    });
    let portion = Portion::fullest(resources, resources.max_nodes());
    let is_large_enough = |free: &&FreeResources| {
        let need = portion.need(resources, free, view.settings);
        need.cpus <= free.cpus
            && need.memory_mib <= free.memory_mib
            && resources.tmp_mib <= free.tmp_mib
            && need.gpus as usize <= free.gpus_for(resources).count()
    };
    nodes
        .iter()
        .filter(is_large_enough)
        .map(|free| &*view.nodes[&free.node.name])
        .collect()
}

/// What keeps the group's tasks from the node, other than labq's own jobs.
pub fn obstacles(state: &NodeState, group: &Group) -> Vec<Obstacle> {
    let node = || state.node.name.clone();
    if let Some(obstacle) = state.obstacle() {
        return vec![Obstacle::Node {
            node: node(),
            obstacle,
        }];
    }
    if let Some(&lacks) = group.capabilities.difference(&state.capabilities).next() {
        return vec![Obstacle::OldWorker {
            node: node(),
            lacks,
        }];
    }
    let mut obstacles = gpu_obstacles(state, &group.resources);
    let readings = &state.observation.readings;
    if readings.outside_memory_mib > 0 {
        obstacles.push(Obstacle::OutsideMemory {
            node: node(),
            mib: readings.outside_memory_mib,
        });
    }
    if readings.scratch_room_mib < group.resources.tmp_mib {
        obstacles.push(Obstacle::Scratch {
            node: node(),
            free_mib: readings.scratch_room_mib,
        });
    }
    if !state.unbooked.is_empty() {
        obstacles.push(Obstacle::UnbookedJobs {
            node: node(),
            count: state.unbooked.len(),
        });
    }
    obstacles
}

fn gpu_obstacles(state: &NodeState, resources: &ResourceRequest) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    if resources.wants_gpus() {
        for gpu in state
            .node
            .inventory
            .supported_gpus()
            .filter(|gpu| is_wanted(gpu, resources))
        {
            if let Some(obstacle) = state.gpu_obstacle(gpu) {
                obstacles.push(Obstacle::Gpu {
                    node: state.node.name.clone(),
                    index: gpu.index,
                    obstacle,
                });
            }
        }
    }
    obstacles
}

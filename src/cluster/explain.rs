//! Why a task waits, in plain words. Worked out on request, so that it costs nothing while nobody asks.

use super::{
    Cluster, NodeState,
    needs::Portion,
    placement::{is_candidate, node_range},
    queue::Group,
    room::{Room, is_wanted},
    schedule::Plan,
    tasks::eligible_at,
};
use crate::model::{
    Condition, Dependency, Gpu, Job, NodeAllocation, Reason, ResourceRequest, State, Task, TaskId,
    Term, TermStatus, hostlist, units,
};
use std::{cell::OnceCell, collections::HashMap};

/// Why groups wait, by their first tasks. It holds until [`Cluster::schedule`] next has something to think about.
pub type KnownReasons = HashMap<TaskId, Option<Reason>>;

/// Plans at most once, however many tasks it is asked about.
pub struct Explainer<'a> {
    cluster: &'a Cluster,
    known: &'a mut KnownReasons,
    plan: OnceCell<Plan<'a>>,
}

impl Explainer<'_> {
    /// For a task that waits, or that runs and is in trouble.
    pub fn reason(&mut self, id: TaskId) -> Option<Reason> {
        let cluster = self.cluster;
        let task = self.cluster.tasks.get(&id)?;
        if task.state != State::Pending {
            return cluster
                .why_unreachable(task)
                .or_else(|| cluster.why_warned(task));
        }
        let Some(leader) = cluster.queue.leader_of(id) else {
            return cluster.why_not_eligible(task);
        };
        let work_out =
            || cluster.why_not_placed(leader, self.plan.get_or_init(|| cluster.plan(true)));
        let reason = self.known.entry(leader).or_insert_with(work_out).as_ref()?;
        let mut reason = match reason.code.as_str() {
            "Resources" if leader != id => {
                let ahead = cluster.tasks[&leader].label();
                Reason::new(
                    "Priority",
                    format!("behind job {ahead}, which is {}", reason.text),
                )
            }
            _ => reason.clone(),
        };
        let avoided = task.avoided_at(cluster.now);
        if !avoided.is_empty() {
            let nodes = hostlist::compress(&avoided);
            let job = task.job;
            reason.text += &format!(
                "; it keeps away from {nodes}, for a missing folder or a failed launch (see `labq show {job}`)"
            );
        }
        Some(reason)
    }
}

impl Cluster {
    pub fn explainer<'a>(&'a self, known: &'a mut KnownReasons) -> Explainer<'a> {
        Explainer {
            cluster: self,
            known,
            plan: OnceCell::new(),
        }
    }

    pub fn explain(&self, ids: &[TaskId]) -> Vec<Option<Reason>> {
        let mut known = KnownReasons::new();
        let mut explainer = self.explainer(&mut known);
        ids.iter().map(|&id| explainer.reason(id)).collect()
    }

    fn why_unreachable(&self, task: &Task) -> Option<Reason> {
        let node = self.silent_node_among(&task.attempt.as_ref()?.allocation)?;
        let text = format!(
            "{node} is unreachable; if it is gone for good, an admin runs `labq node down {node}`"
        );
        Some(Reason::new("NodeUnreachable", text))
    }

    fn why_warned(&self, task: &Task) -> Option<Reason> {
        let attempt = task.attempt.as_ref()?;
        let overdraft = attempt
            .allocation
            .iter()
            .find_map(|share| self.nodes.get(&share.node)?.overdraft(attempt.id));
        let company = |share: &NodeAllocation| {
            let observation = &self.nodes.get(&share.node)?.observation;
            let on = |&index: &u32| {
                Some(format!(
                    "its GPU {index} on {} {}",
                    share.node,
                    observation.gpu(index)?.outside_use()?
                ))
            };
            share.gpus.iter().find_map(on)
        };
        let shared = || {
            attempt
                .allocation
                .iter()
                .find_map(company)
                .map(|text| Reason::new("OutsideUse", text))
        };
        let profile = || {
            let waits = |share: &&NodeAllocation| {
                self.progress(&share.node, attempt.id)
                    .is_some_and(|one| one.waits_for_profile)
            };
            let node = &attempt.allocation.iter().find(waits)?.node;
            let user = &self.jobs[&task.job].user;
            let text = format!(
                "it waits for the login profile of {user} on {node}, and fails if that takes a minute; see what makes a login \
         there slow, or submit the job with an environment"
            );
            Some(Reason::new("LoginProfile", text))
        };
        overdraft
            .map(|text| Reason::new("OverGpuMemory", text))
            .or_else(profile)
            .or_else(shared)
    }

    pub(super) fn why_not_eligible(&self, task: &Task) -> Option<Reason> {
        let id = task.label();
        if let Some(hold) = &task.hold {
            let (code, who) = if hold.by_admin {
                ("JobHeldAdmin", "an admin's ")
            } else {
                ("JobHeldUser", "")
            };
            return Some(Reason::new(
                code,
                format!(
                    "held by {}; {who}`labq release {id}` lets it start",
                    hold.by
                ),
            ));
        }
        if let Some(time) = eligible_at(task) {
            let wait = units::duration(time.millis_since(self.now).div_ceil(1000));
            if let Some(backoff) = task.backoff.filter(|backoff| backoff.until == time) {
                let text = format!(
                    "it was requeued {} times in a row within seconds of starting, so it waits another {wait}; `labq release {id}` \
         ends that",
                    backoff.quick_requeues
                );
                return Some(Reason::new("BeginTime", text));
            }
            let code = if Some(time) == task.request.begin {
                "BeginTime"
            } else {
                "Dependency"
            };
            return Some(Reason::new(
                code,
                format!("it may not start for another {wait}"),
            ));
        }
        task.dependency
            .as_ref()
            .map(|dependency| self.why_dependent(&self.jobs[&task.job], task, dependency))
    }

    fn why_dependent(&self, job: &Job, task: &Task, dependency: &Dependency) -> Reason {
        if let Some(term) = dependency
            .unmet()
            .find(|term| term.status == TermStatus::Failed)
            && dependency.status() == TermStatus::Failed
        {
            let what = if term.condition == Condition::AfterNotOk {
                "succeeded"
            } else {
                "did not succeed"
            };
            let other = term.target();
            let id = task.label();
            let text = format!(
                "its dependency {term} can never be met: job {other} {what}. Requeue {other}, or cancel {id}"
            );
            return Reason::new("DependencyNeverSatisfied", text);
        }
        let describe = |term: &Term| match term.condition {
            Condition::After => format!("job {} to start", term.target()),
            Condition::AfterOk => format!("job {} to succeed", term.target()),
            Condition::AfterNotOk => format!("job {} to fail", term.target()),
            Condition::AfterAny => format!("job {} to end", term.target()),
            Condition::AfterCorr => format!("the same index of job {} to succeed", term.job),
            Condition::Singleton => {
                format!(
                    "job {} of the same name to end",
                    self.namesake_in_the_way(job).unwrap_or_default()
                )
            }
        };
        let mut parts: Vec<String> = dependency.unmet().take(3).map(describe).collect();
        parts.extend(
            dependency
                .unmet()
                .count()
                .checked_sub(4)
                .map(|more| format!("{} more", more + 1)),
        );
        Reason::new(
            "Dependency",
            format!(
                "waiting for {}",
                parts.join(if dependency.any { " or " } else { " and " })
            ),
        )
    }

    /// The nodes that could run the request, or its part of it, if they were idle.
    pub(super) fn suitable_rooms(&self, group: &Group) -> Vec<Room<'_>> {
        let resources = &group.resources;
        let user = &group.user;
        let portion = Portion::fullest(resources, node_range(resources).1);
        let is_named = |name: &String| {
            resources.nodelist.len() < node_range(resources).1 as usize
                || resources.nodelist.contains(name)
        };
        let mut rooms = self.ideal_rooms(|node| {
            is_candidate(node, resources, user)
                && !group.avoided.contains(&node.name)
                && is_named(&node.name)
                && self
                    .partitions_for(resources, user)
                    .any(|partition| partition.contains(&node.name))
        });
        rooms.retain(|room| {
            let need = portion.need(resources, room, &self.settings);
            need.cpus <= room.cpus
                && need.memory_mib <= room.memory_mib
                && resources.tmp_mib <= room.tmp_mib
                && need.gpus as usize <= room.cards_for(resources).count()
        });
        rooms
    }

    fn why_not_placed(&self, id: TaskId, plan: &Plan) -> Option<Reason> {
        let (place, group) = self.queue.find(id)?;
        let job = &self.jobs[&self.tasks[&id].job];
        let resources = &group.resources;
        if self.partitions_for(resources, &job.user).next().is_none() {
            let text = "its partition is gone, or no longer allows its owner or its time limit; update the job or cancel it";
            return Some(Reason::new("PartitionConfig", text));
        }
        if let Err(refusal) = self.check_feasible(resources, &job.user, &group.avoided) {
            return Some(Reason::new("BadConstraints", refusal.detail));
        }
        if let Some(reason) = self.bar(group, job, &[]) {
            return Some(reason);
        }
        let candidates = self.suitable_rooms(group);
        let seeker = self.seeker(&self.rank(place, group, 0.0));
        let states = || candidates.iter().map(|room| &self.nodes[&room.node.name]);
        if self
            .place(resources, &job.user, &group.avoided, &plan.outlook.usable)
            .is_none()
        {
            let obstacles: Vec<String> = states()
                .flat_map(|state| obstacles(state, resources))
                .collect();
            let all_in_service = !obstacles.is_empty() && states().all(NodeState::is_in_service);
            let text = if obstacles.is_empty() {
                format!(
                    "no node of the partition {} that could run it has joined yet",
                    resources.partitions.join(",")
                )
            } else {
                some_of(obstacles)
            };
            return Some(Reason::new(
                if all_in_service {
                    "Resources"
                } else {
                    "ReqNodeNotAvail"
                },
                text,
            ));
        }
        let fits = |rooms: &[Room]| {
            plan.outlook
                .find(&seeker, rooms.to_vec(), self.now)
                .is_some()
        };
        let is_suitable = |name: &String| states().any(|state| state.node.name == *name);
        let mut reserved = self
            .reservations_against(&seeker, self.now)
            .filter(|one| one.nodes.iter().any(is_suitable))
            .peekable();
        let fits_but_for_that = || {
            self.place(resources, &job.user, &group.avoided, &plan.free)
                .is_some()
                && !fits(&plan.free)
        };
        if reserved.peek().is_some() && (!fits(&plan.outlook.usable) || fits_but_for_that()) {
            return Some(Reason::new(
                "Reservation",
                some_of(reserved.map(|one| one.describe(self.now)).collect()),
            ));
        }
        if plan
            .outlook
            .promised
            .iter()
            .any(|promised| promised.task == id)
        {
            return Some(Reason::new(
                "Resources",
                "preemptible jobs are making room for it",
            ));
        }
        let has_a_claim = plan.claims.iter().any(|claim| claim.task == id);
        let ahead = states().find_map(|state| {
            plan.claim_on(&state.node.name)
                .filter(|claim| claim.task != id)
        });
        if let Some(claim) = ahead.filter(|_| fits(&plan.free)) {
            let long = if claim.is_strict {
                "; only a job whose --time ends before that one can start may pass"
            } else {
                ""
            };
            return Some(Reason::new(
                "Priority",
                format!("what is free is kept for {}{long}", self.whose(claim.task)),
            ));
        }
        let need = resources.least();
        let gpus = match (resources.gpu_slice(), resources.gpu_memory_mib) {
            (Some(slice), _) => format!("{} of a GPU", units::size(slice)),
            (None, Some(size)) => format!(
                "{} of {} or more",
                units::counted(need.gpus, "GPU"),
                units::size(size)
            ),
            (None, None) => units::counted(need.gpus, "GPU"),
        };
        let mut parts: Vec<String> = (need.gpus > 0).then_some(gpus).into_iter().collect();
        parts.push(units::counted(need.cpus, "CPU"));
        parts.extend(
            need.memory_mib
                .filter(|&mib| mib > 0)
                .map(|mib| format!("{} of memory", units::size(mib))),
        );
        parts.extend(
            (resources.tmp_mib > 0)
                .then(|| format!("{} of scratch", units::size(resources.tmp_mib))),
        );
        let what = match (resources.exclusive, need.nodes) {
            (true, nodes) => units::counted(nodes, "whole node"),
            (false, 1) => parts.join(", "),
            (false, nodes) => format!("{} on {nodes} nodes", parts.join(", ")),
        };
        let withheld = states()
            .filter(|state| state.is_in_service())
            .flat_map(|state| obstacles(state, resources));
        let behind = ahead
            .filter(|_| !has_a_claim)
            .map(|claim| format!(", behind {}", self.whose(claim.task)));
        let code = if behind.is_some() {
            "Priority"
        } else {
            "Resources"
        };
        let text = format!(
            "waiting for {what} to come free{}",
            behind.unwrap_or_default()
        );
        Some(Reason::new(
            code,
            some_of([text].into_iter().chain(withheld).collect()),
        ))
    }
}

/// What keeps the request from the node, other than labq's own jobs.
pub(super) fn obstacles(state: &NodeState, resources: &ResourceRequest) -> Vec<String> {
    let name = &state.node.name;
    if let Some(obstacle) = state.obstacle() {
        return vec![format!("{name} {obstacle}")];
    }
    let mut obstacles = card_obstacles(state, resources);
    obstacles.extend(
        state
            .outside_memory()
            .map(|text| format!("on {name}, {text}")),
    );
    let room =
        Some(state.observation.readings.scratch_room_mib).filter(|&room| room < resources.tmp_mib);
    obstacles.extend(room.map(|room| {
        format!(
            "the scratch disk of {name} has only {} free",
            units::size(room)
        )
    }));
    let unbooked = units::counted(state.unbooked.len() as u64, "job");
    obstacles.extend((!state.unbooked.is_empty()).then(|| {
        format!("{name} still runs {unbooked} that the head has given up or has no record of")
    }));
    obstacles
}

fn card_obstacles(state: &NodeState, resources: &ResourceRequest) -> Vec<String> {
    let wanted = state
        .node
        .inventory
        .supported_gpus()
        .filter(|gpu| resources.wants_gpus() && is_wanted(gpu, resources));
    let obstacle = |gpu: &Gpu| {
        Some(format!(
            "GPU {} on {} {}",
            gpu.index,
            state.node.name,
            state.gpu_obstacle(gpu)?
        ))
    };
    wanted.filter_map(obstacle).collect()
}

fn some_of(mut parts: Vec<String>) -> String {
    const MOST: usize = 4;
    if parts.len() > MOST {
        let more = format!("and {} more in `labq nodes`", parts.len() - MOST);
        parts.splice(MOST.., [more]);
    }
    parts.join("; ")
}

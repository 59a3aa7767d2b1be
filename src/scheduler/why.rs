//! The long answer to "why does my job wait?", as data. `explain/why.rs` words it.

use super::{
    alternatives::{Alternative, alternatives},
    forecast::{Turn, turns},
    lacks::{Lack, lacks},
    order::Candidate,
    plan::Plan,
    projection::{Booking, PendingTask, UNKNOWN},
    reason::Obstacle,
    reason_finder::{obstacles, suitable_nodes},
    view::ClusterView,
};
use crate::{
    api::ExpectedStart,
    model::{NodeAllocation, NodeState, Reservation, TaskId, TaskName, Tier, Time},
};

const MAX_NODES: usize = 12;
const MAX_TURNS_LOOKED_AT: usize = 1000;

pub struct WaitAnalysis {
    /// The first of the nodes that could run the task, and how many more there are.
    pub nodes: Vec<NodeFindings>,
    pub more_nodes: usize,
    /// One for each user whose tasks go first on those nodes.
    pub ahead: Vec<Ahead>,
    pub start: ExpectedStart,
    pub alternatives: Vec<Alternative>,
}

#[derive(Default)]
pub struct NodeFindings {
    pub node: String,
    /// If not, only `obstacles` is filled in.
    pub is_in_service: bool,
    pub lacks: Vec<Lack>,
    /// Those who have what is lacking. The first to end is first.
    pub holders: Vec<Holder>,
    pub obstacles: Vec<Obstacle>,
    pub reservations: Vec<Reservation>,
    pub claimed_for: Option<TaskName>,
}

pub struct Holder {
    pub task: TaskName,
    pub share: NodeAllocation,
    pub end: ExpectedEnd,
}

pub enum ExpectedEnd {
    Stopping,
    Unknown,
    Limit(Time),
    Predicted(Time),
}

/// One user's tasks that go first.
pub struct Ahead {
    pub first: TaskName,
    pub count: u64,
    pub because: Precedence,
}

pub enum Precedence {
    Boosted,
    WaitingSince(Time),
    NotPreemptible,
    PartitionPriority,
    LowerNice,
    CameFirst,
    /// Its user has used more so far, and less once the earlier jobs of `owner` have started.
    LaterTurn {
        owner: String,
    },
    /// Each user's recent use and weight.
    UsedLess {
        theirs: (f64, f64),
        own: (f64, f64),
    },
}

/// `None` unless the task waits only for its turn, and is not too far down the queue.
pub fn analyse_wait(view: ClusterView, id: TaskId) -> Option<WaitAnalysis> {
    let leader = view.queue.leader_of(id)?;
    let turns = turns(view);
    let position = turns
        .iter()
        .position(|turn| turn.candidate.entry.task == id)?;
    let own = &turns[position];
    let pending = PendingTask::of(view, own.candidate.entry.task, own.candidate.group);
    let mut plan = Plan::complete(view);
    plan.claims.keep_those_before(leader);
    let suitable = suitable_nodes(view, pending.group);
    Some(WaitAnalysis {
        nodes: suitable
            .iter()
            .take(MAX_NODES)
            .map(|state| examine_node(&plan, &pending, state))
            .collect(),
        more_nodes: suitable.len().saturating_sub(MAX_NODES),
        ahead: users_ahead(view, &own.candidate, &turns[..position], &suitable),
        start: own.start.clone(),
        alternatives: alternatives(&plan, &pending),
    })
}

fn examine_node(plan: &Plan, pending: &PendingTask, state: &NodeState) -> NodeFindings {
    let view = plan.projection.view;
    let node = state.node.name.clone();
    let obstacles = obstacles(state, pending.group);
    let Some(position) = plan.projection.position_of(&node) else {
        return NodeFindings {
            node,
            obstacles,
            ..NodeFindings::default()
        };
    };
    let lacks = lacks(plan, pending, position);
    let lacks_gpus = lacks
        .iter()
        .any(|lack| matches!(lack, Lack::Gpus { .. } | Lack::GpuSlice { .. }));
    let is_in_the_way = |booking: &&Booking| {
        booking.node == position
            && view.running.get(booking.task).is_some()
            && if lacks_gpus {
                !booking.share.gpus.is_empty()
            } else {
                !lacks.is_empty()
            }
    };
    let mut bookings: Vec<&Booking> = plan
        .projection
        .bookings
        .iter()
        .filter(is_in_the_way)
        .collect();
    bookings.sort_by_key(|booking| booking.expected_end);
    let reservations = plan
        .projection
        .reservations_against(pending, view.now)
        .filter(|one| one.nodes.contains(&node));
    NodeFindings {
        is_in_service: true,
        holders: bookings
            .into_iter()
            .map(|booking| holder(view, booking))
            .collect(),
        lacks,
        obstacles,
        reservations: reservations.cloned().collect(),
        claimed_for: plan.claim_on(&node).map(|claim| view.name_of(claim.task)),
        node,
    }
}

fn holder(view: ClusterView, booking: &Booking) -> Holder {
    let end = match booking.expected_end {
        _ if booking.stopping => ExpectedEnd::Stopping,
        UNKNOWN => ExpectedEnd::Unknown,
        end if end == booking.latest_end => ExpectedEnd::Limit(end),
        end => ExpectedEnd::Predicted(end),
    };
    Holder {
        task: view.name_of(booking.task),
        share: NodeAllocation::clone(&booking.share),
        end,
    }
}

fn users_ahead(
    view: ClusterView,
    own: &Candidate,
    earlier: &[Turn],
    own_nodes: &[&NodeState],
) -> Vec<Ahead> {
    let mut ahead: Vec<Ahead> = Vec::new();
    for Turn { candidate, .. } in earlier.iter().take(MAX_TURNS_LOOKED_AT) {
        let is_own =
            |state: &&NodeState| own_nodes.iter().any(|own| own.node.name == state.node.name);
        if !suitable_nodes(view, candidate.group).iter().any(is_own) {
            continue;
        }
        match ahead
            .iter_mut()
            .find(|known| known.first.user == candidate.group.user)
        {
            Some(known) => known.count += 1,
            None => ahead.push(Ahead {
                first: view.name_of(candidate.entry.task),
                count: 1,
                because: precedence(view, candidate, own),
            }),
        }
    }
    ahead
}

/// Why `first` goes before `own`.
fn precedence(view: ClusterView, first: &Candidate, own: &Candidate) -> Precedence {
    match first.tier {
        Tier::Boosted if own.tier != Tier::Boosted => Precedence::Boosted,
        Tier::Overdue => Precedence::WaitingSince(first.waiting_since),
        Tier::Ordinary if own.tier == Tier::Preemptible => Precedence::NotPreemptible,
        _ if first.partition_priority > own.partition_priority => Precedence::PartitionPriority,
        _ if first.group.nice < own.group.nice => Precedence::LowerNice,
        _ if first.group.user == own.group.user || first.score == own.score => {
            Precedence::CameFirst
        }
        _ => {
            let use_and_weight =
                |user: &str| (view.recent_use(user), view.settings.weight_of(user));
            let theirs = use_and_weight(&first.group.user);
            let owners = use_and_weight(&own.group.user);
            let has_used_more = theirs.0 / theirs.1 > owners.0 / owners.1;
            let score_today = |one: &Candidate, (recent_use, _)| {
                Candidate::new(view, one.entry, one.group, recent_use).score
            };
            if has_used_more && score_today(first, theirs) < score_today(own, owners) {
                Precedence::WaitingSince(first.waiting_since)
            } else if has_used_more {
                Precedence::LaterTurn {
                    owner: own.group.user.clone(),
                }
            } else {
                Precedence::UsedLess {
                    theirs,
                    own: owners,
                }
            }
        }
    }
}

//! The lab's cards and the demand for them at one moment, for reports.

use super::{free::FreeResources, queue::Group, view::ClusterView};
use crate::model::{Gpu, NodeState};

pub struct Demand {
    pub cards_in_service: u64,
    /// By the jobs that are free to start. Of an array, no more tasks count than its throttle lets start.
    pub cards_waited_for: u64,
    /// A job waits, and every card that fits it is taken.
    pub all_taken: bool,
}

pub fn demand(view: ClusterView) -> Demand {
    let mut demand = Demand {
        cards_in_service: view.nodes.values().map(|state| in_service(state)).sum(),
        cards_waited_for: 0,
        all_taken: false,
    };
    let mut free = None;
    for (first, group) in view
        .queue
        .firsts()
        .filter(|(_, group)| group.least.gpus > 0)
    {
        let job = view.job_of(&view.tasks[&first.task]);
        let tasks = match job.request.throttle {
            Some(most) => view
                .queue
                .count_of(group)
                .min(super::limits::free_slots(view, job, most)),
            None => view.queue.count_of(group),
        };
        demand.cards_waited_for += tasks * u64::from(group.least.gpus);
        if tasks > 0 && !demand.all_taken {
            demand.all_taken =
                has_no_free_card(view, group, free.get_or_insert_with(|| view.free_nodes()));
        }
    }
    demand
}

/// A card that a job holds counts even if it takes no new work.
fn in_service(state: &NodeState) -> u64 {
    let is_held = |gpu: &Gpu| {
        state
            .shares
            .values()
            .any(|share| share.gpus.contains(&gpu.index))
    };
    let takes_work = |gpu: &Gpu| {
        state.is_in_service()
            && gpu.fault.is_none()
            && !state.node.drained_gpus.contains_key(&gpu.index)
    };
    let cards = state.node.inventory.supported_gpus();
    cards.filter(|gpu| takes_work(gpu) || is_held(gpu)).count() as u64
}

fn has_no_free_card(view: ClusterView, group: &Group, nodes: &[FreeResources]) -> bool {
    let (request, resources) = (group.placement_request(), &group.resources);
    let fits = |gpu: &Gpu| {
        resources.gpu_kind().is_none_or(|kind| kind == gpu.kind)
            && resources.gpu_memory_mib <= gpu.memory_mib.or(Some(u64::MAX))
    };
    let usable = || {
        nodes.iter().filter(|free| {
            let mut partitions = request.partitions(view.settings);
            request.accepts(free.node) && partitions.any(|one| one.contains(&free.node.name))
        })
    };
    let mut free_cards = usable()
        .flat_map(|free| &free.gpus)
        .filter(|card| fits(card.gpu));
    usable().any(|free| free.node.inventory.supported_gpus().any(fits))
        && !free_cards.any(|card| {
            card.is_empty
                || resources
                    .gpu_slice()
                    .is_some_and(|mib| mib <= card.free_mib)
        })
}

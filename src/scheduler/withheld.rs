//! Which idle cards are not free for an ordinary job, and why.

use super::{free::FreeResources, needs::Portion, plan::Plan, view::ClusterView};
use crate::model::{Reservation, ResourceRequest, TaskName};
use std::collections::BTreeMap;

#[derive(Clone)]
pub enum Withheld {
    Reserved(Reservation),
    Claimed(TaskName),
    /// Its node has only so much free, which is less than a job gets with the card by default.
    LacksMemory {
        free_mib: u64,
    },
    LacksCpus {
        free: u32,
    },
}

/// By node and index.
pub fn withheld_gpus(view: ClusterView) -> BTreeMap<(String, u32), Withheld> {
    let plan = Plan::complete(view);
    let mut withheld = BTreeMap::new();
    for (position, free) in plan.free.iter().enumerate() {
        let name = &free.node.name;
        let claim = plan.claims.on(position);
        let mut open = 0;
        for card in free.gpus.iter().filter(|card| card.is_empty) {
            let index = card.gpu.index;
            let mut reservations = plan.projection.reservations.iter();
            let reservation =
                reservations.find(|one| one.from <= view.now && one.has_gpu(name, index));
            let is_spare = |spare: &FreeResources| {
                spare
                    .gpus
                    .iter()
                    .any(|card| card.gpu.index == index && card.is_empty)
            };
            let why = match (reservation, claim) {
                (Some(reservation), _) => Some(Withheld::Reserved(reservation.clone())),
                (_, Some(claim)) if !claim.spare_on(position).is_some_and(is_spare) => {
                    Some(Withheld::Claimed(view.name_of(claim.task)))
                }
                _ => {
                    open += 1;
                    shortage(view, free, open)
                }
            };
            withheld.extend(why.map(|why| ((name.clone(), index), why)));
        }
    }
    withheld
}

/// What keeps a job that asks only for so many GPUs from the node.
fn shortage(view: ClusterView, free: &FreeResources, gpus: u32) -> Option<Withheld> {
    let need = Portion { ranks: 1, gpus }.need(&ResourceRequest::default(), free, view.settings);
    if need.memory_mib > free.memory_mib {
        return Some(Withheld::LacksMemory {
            free_mib: free.memory_mib,
        });
    }
    (need.cpus > free.cpus).then_some(Withheld::LacksCpus { free: free.cpus })
}

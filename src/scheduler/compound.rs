//! Places any request. One that asks different things of different nodes is turned into plain ones for `placement.rs`:
//! a heterogeneous job, or a constraint with counts or with a choice.

use super::{
    free::FreeResources,
    placement::{Placement, PlacementRequest, size_test},
};
use crate::model::{Constraint, NodeAllocation, PartShare, Partition, ResourceRequest, Settings};
use std::cmp::Reverse;

impl PlacementRequest<'_> {
    /// In the first of its partitions where it fits.
    pub fn place(self, settings: &Settings, nodes: &[FreeResources]) -> Option<Placement> {
        self.partitions(settings).find_map(|partition| {
            let allocation = self.place_in(partition, settings, nodes)?;
            Some(Placement {
                partition: partition.name.clone(),
                allocation,
            })
        })
    }

    pub fn place_in(
        self,
        partition: &Partition,
        settings: &Settings,
        nodes: &[FreeResources],
    ) -> Option<Vec<NodeAllocation>> {
        let mut allocation = if !self.resources.parts.is_empty() {
            place_parts(self, partition, settings, nodes)
        } else if let Some(constraint) = &self.resources.constraint {
            place_by_features(self, constraint, partition, settings, nodes)
        } else {
            self.place_plainly(partition, settings, nodes)
        }?;
        if self.resources.exclusive_to_user {
            for share in &mut allocation {
                share.kept_for = Some(self.user.to_string());
            }
        }
        Some(allocation)
    }
}

/// Parts may share a node. The first share is on the first part's node, where the script runs.
fn place_parts(
    request: PlacementRequest,
    partition: &Partition,
    settings: &Settings,
    nodes: &[FreeResources],
) -> Option<Vec<NodeAllocation>> {
    let mut parts = Vec::from_iter(request.resources.parts.iter().enumerate());
    // A part that any node would do for must not take the room of one that is hard to place.
    parts.sort_by_key(|(_, part)| {
        let (resources, least) = (&part.resources, part.resources.least());
        let is_choosy = !resources.nodelist.is_empty() || resources.constraint.is_some();
        Reverse((
            resources.exclusive,
            is_choosy,
            least.gpus,
            least.cpus,
            least.memory_mib,
        ))
    });
    let mut left = nodes.to_vec();
    let mut placed = Vec::new();
    for (number, part) in parts {
        let own = PlacementRequest {
            resources: &part.resources,
            ..request
        };
        let shares = if part.resources.partitions == request.resources.partitions {
            own.place_in(partition, settings, &left)?
        } else {
            own.place(settings, &left)?.allocation
        };
        for share in shares {
            left.iter_mut()
                .find(|free| free.node.name == share.node)?
                .take(&share, None);
            placed.push((number, share));
        }
    }
    placed.sort_by_key(|(number, _)| *number);
    let mut allocation: Vec<NodeAllocation> = Vec::new();
    for (part, mut share) in placed {
        share.parts = vec![PartShare {
            part,
            ranks: share.ranks,
            cpus: share.cpus,
            memory_mib: share.memory_mib,
            gpus: share.gpus.clone(),
            gpu_type: share.gpu_type.clone(),
        }];
        match allocation
            .iter_mut()
            .find(|earlier| earlier.node == share.node)
        {
            Some(earlier) => earlier.absorb(share),
            None => allocation.push(share),
        }
    }
    Some(allocation)
}

fn place_by_features(
    request: PlacementRequest,
    constraint: &Constraint,
    partition: &Partition,
    settings: &Settings,
    nodes: &[FreeResources],
) -> Option<Vec<NodeAllocation>> {
    let (choices, counted) = (constraint.choices(), constraint.counted());
    if choices.is_empty() && counted.is_empty() {
        return request.place_plainly(partition, settings, nodes);
    }
    let mut resources = request.resources.clone();
    let fits = size_test(request.resources, settings);
    let mut usable = Vec::from_iter(
        nodes
            .iter()
            .filter(|free| request.is_candidate(partition, free) && fits(free)),
    );
    // A node that would do for several counts is left to the last.
    usable.sort_by_key(|free| {
        let serves = counted
            .iter()
            .filter(|(wanted, _)| wanted.is_met_by(&free.node.inventory.features));
        (
            !resources.nodelist.contains(&free.node.name),
            serves.count(),
        )
    });
    for (wanted, count) in &counted {
        for _ in 0..*count {
            let at = usable
                .iter()
                .position(|free| wanted.is_met_by(&free.node.inventory.features))?;
            let name = &usable.remove(at).node.name;
            if !resources.nodelist.contains(name) {
                resources.nodelist.push(name.clone());
            }
        }
    }
    if resources.nodelist.len() > request.resources.max_nodes() as usize {
        return None;
    }
    let choices = if choices.is_empty() {
        vec![constraint.clone()]
    } else {
        choices
    };
    choices.into_iter().find_map(|choice| {
        let resources = &ResourceRequest {
            constraint: Some(choice),
            ..resources.clone()
        };
        PlacementRequest {
            resources,
            ..request
        }
        .place_plainly(partition, settings, nodes)
    })
}

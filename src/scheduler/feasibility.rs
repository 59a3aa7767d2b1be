//! Whether the known nodes could ever run a request, and if not, the one cause to tell its submitter.

use super::{
    free::{FreeResources, is_wanted},
    needs::Portion,
    placement::PlacementRequest,
    view::ClusterView,
};
use crate::model::{
    Accounts, Constraint, MinimumResources, Node, ResourceRequest, Runtime, Settings,
};
use std::collections::BTreeSet;

/// `explain/infeasible.rs` words it.
#[derive(Clone, Debug)]
pub enum Infeasible {
    UnknownNode {
        name: String,
        known: Vec<String>,
    },
    UnknownFeatures {
        wanted: Constraint,
        known: BTreeSet<String>,
    },
    /// It would fit on `nodes` if they had one of these container runtimes.
    NoRuntime {
        wanted: Vec<Runtime>,
        nodes: Vec<String>,
    },
    NoNodeAdmits {
        user: String,
    },
    /// It would fit on `nodes` if they ran its user's jobs. `accounts` are those that the first of them does run.
    ClosedNodes {
        user: String,
        nodes: Vec<String>,
        accounts: Accounts,
    },
    /// A node that the request names.
    UnusableNode {
        name: String,
        why: UnusableNode,
    },
    TooFewNodes {
        asked: u32,
        usable: usize,
    },
    /// `known` are the types that its nodes do have.
    NoSuchGpu {
        kind: Option<String>,
        known: BTreeSet<String>,
    },
    /// `largest` is the size of the largest GPU of that type, and its node.
    GpusTooSmall {
        kind: Option<String>,
        asked_mib: u64,
        largest: Option<(u64, String)>,
    },
    /// Only MIG instances would suit it, and it asks for several GPUs on a node.
    SeveralInstances,
    Shortage(Shortage),
    /// There is enough of each resource, but not on the same nodes.
    NotTogether {
        asked: MinimumResources,
        nodes: Vec<String>,
    },
}

#[derive(Clone, Debug)]
pub enum UnusableNode {
    OutsidePartitions(Vec<String>),
    ClosedTo { user: String, accounts: Accounts },
    LacksFeatures(Constraint),
    Avoided,
    Excluded,
    NoCpus,
}

#[derive(Clone, Debug)]
pub enum Resource {
    Gpus {
        kind: Option<String>,
        min_size_mib: Option<u64>,
    },
    Cpus,
    Memory,
    Scratch,
}

/// Too few nodes have enough of one resource. Amounts are counts, or MiB.
#[derive(Clone, Debug)]
pub struct Shortage {
    pub resource: Resource,
    /// On one node, with the job spread over `spread_over`.
    pub asked: u64,
    pub spread_over: u32,
    pub nodes_needed: u32,
    pub nodes_with_enough: usize,
    /// The most that any node has, and that node.
    pub most: u64,
    pub largest_node: String,
    /// That node has more, which is kept for its idle GPUs.
    pub some_is_kept: bool,
    /// Nodes that lack the job's GPUs were not counted.
    pub among_gpu_nodes: bool,
}

/// Passes if the known nodes, all empty and in service, could run the request, or if none has joined yet.
pub fn check_feasible(view: ClusterView, request: PlacementRequest) -> Result<(), Infeasible> {
    let resources = request.resources;
    let fits = |nodes: &[FreeResources]| request.place(view.settings, nodes).is_some();
    // Most jobs fit on the first node, and a large cluster's others need no look.
    if resources.max_nodes() == 1
        && view
            .nodes
            .values()
            .any(|state| fits(&[FreeResources::ideal(&state.node)]))
    {
        return Ok(());
    }
    let nodes = view.ideal_nodes(|node| is_in_partitions(view.settings, request, node));
    if nodes.is_empty() {
        return Ok(());
    }
    if let Some(name) = resources
        .nodelist
        .iter()
        .chain(&resources.among)
        .find(|name| !view.nodes.contains_key(*name))
    {
        return Err(Infeasible::UnknownNode {
            name: name.clone(),
            known: view.nodes.keys().cloned().collect(),
        });
    }
    if fits(&nodes) {
        Ok(())
    } else {
        Err(find_cause(view, request, nodes))
    }
}

/// Whether the request could run if all of labq's jobs ended now.
pub fn fits_nodes_in_service(view: ClusterView, request: PlacementRequest) -> bool {
    let nodes: Vec<FreeResources> = view
        .nodes_in_service()
        .map(FreeResources::without_jobs)
        .collect();
    request.place(view.settings, &nodes).is_some()
}

pub fn is_in_partitions(settings: &Settings, request: PlacementRequest, node: &Node) -> bool {
    let parts = request.resources.parts.iter().map(|part| &part.resources);
    std::iter::once(request.resources)
        .chain(parts)
        .any(|resources| {
            let mut partitions = PlacementRequest::of(resources, request.user).partitions(settings);
            partitions.any(|partition| partition.contains(&node.name))
        })
}

/// `nodes` are those of the request's partitions.
fn find_cause(
    view: ClusterView,
    request: PlacementRequest,
    mut nodes: Vec<FreeResources>,
) -> Infeasible {
    let resources = request.resources;
    let inventories = || nodes.iter().map(|free| &free.node.inventory);
    let has_enough = |wanted: &Constraint, count: u32| {
        let having = inventories().filter(|inventory| wanted.is_met_by(&inventory.features));
        having.count() >= count as usize
    };
    if let Some(wanted) = &resources.constraint
        && !(has_enough(wanted, 1)
            && wanted
                .counted()
                .iter()
                .all(|(some, count)| has_enough(some, *count)))
    {
        let known = inventories()
            .flat_map(|inventory| inventory.features.clone())
            .collect();
        return Infeasible::UnknownFeatures {
            wanted: wanted.clone(),
            known,
        };
    }
    if !inventories().any(|inventory| inventory.accounts.admits(request.user)) {
        return Infeasible::NoNodeAdmits {
            user: request.user.to_string(),
        };
    }
    if let Some(closed) = closed_nodes(view, request, &nodes) {
        return closed;
    }
    if let Some(lacking) = nodes_without_runtime(view, request, &nodes) {
        return lacking;
    }

    nodes.retain(|free| request.accepts(free.node));
    if let Some(name) = resources
        .nodelist
        .iter()
        .find(|name| !nodes.iter().any(|free| free.node.name == **name))
    {
        let why = why_unusable(view.settings, request, &view.nodes[name].node);
        return Infeasible::UnusableNode {
            name: name.clone(),
            why,
        };
    }
    if resources.max_nodes() as usize == resources.nodelist.len() {
        nodes.retain(|free| resources.nodelist.contains(&free.node.name));
    }
    if nodes.len() < resources.min_nodes() as usize {
        return Infeasible::TooFewNodes {
            asked: resources.min_nodes(),
            usable: nodes.len(),
        };
    }
    if resources.wants_gpus()
        && nodes
            .iter()
            .all(|free| free.gpus_for(resources).next().is_none())
    {
        return missing_gpu(resources, &nodes);
    }

    let kind = resources.gpu_kind().map(String::from);
    let gpus = Resource::Gpus {
        kind,
        min_size_mib: resources.gpu_memory_mib,
    };
    for resource in [gpus, Resource::Cpus, Resource::Memory, Resource::Scratch] {
        if let Some(shortage) = shortage_of(resource, resources, &nodes, view.settings) {
            return Infeasible::Shortage(shortage);
        }
    }
    Infeasible::NotTogether {
        asked: resources.least(),
        nodes: nodes.iter().map(|free| free.node.name.clone()).collect(),
    }
}

/// If the job would fit were every node to admit its user, the nodes that it would take and that do not.
fn closed_nodes(
    view: ClusterView,
    request: PlacementRequest,
    nodes: &[FreeResources],
) -> Option<Infeasible> {
    let is_closed = |node: &Node| !node.inventory.accounts.admits(request.user);
    let mut opened: Vec<Node> = nodes
        .iter()
        .map(|free| free.node)
        .filter(|node| is_closed(node))
        .cloned()
        .collect();
    if opened.is_empty() {
        return None;
    }
    for node in &mut opened {
        node.inventory.accounts = Accounts::All;
    }
    let mut all_open: Vec<FreeResources> = nodes
        .iter()
        .filter(|free| !is_closed(free.node))
        .cloned()
        .collect();
    all_open.extend(opened.iter().map(FreeResources::ideal));
    let placement = request.place(view.settings, &all_open)?;
    let taken = placement
        .allocation
        .iter()
        .map(|share| &view.nodes[&share.node].node);
    let closed: Vec<&Node> = taken.filter(|node| is_closed(node)).collect();
    Some(Infeasible::ClosedNodes {
        user: request.user.to_string(),
        accounts: closed.first()?.inventory.accounts.clone(),
        nodes: closed.iter().map(|node| node.name.clone()).collect(),
    })
}

/// If the job would fit were it not for its container, the nodes that it would take and that cannot run that.
fn nodes_without_runtime(
    view: ClusterView,
    request: PlacementRequest,
    nodes: &[FreeResources],
) -> Option<Infeasible> {
    let mut resources = request.resources.clone();
    let wanted = std::mem::take(&mut resources.runtimes);
    if wanted.is_empty() {
        return None;
    }
    let without = PlacementRequest {
        resources: &resources,
        ..request
    };
    let Some(placement) = without.place(view.settings, nodes) else {
        return Some(find_cause(view, without, nodes.to_vec()));
    };
    let names = placement.allocation.into_iter().map(|share| share.node);
    let nodes = names
        .filter(|name| !view.nodes[name].node.inventory.has_runtime(&wanted))
        .collect();
    Some(Infeasible::NoRuntime { wanted, nodes })
}

fn why_unusable(settings: &Settings, request: PlacementRequest, node: &Node) -> UnusableNode {
    let resources = request.resources;
    if !is_in_partitions(settings, request, node) {
        UnusableNode::OutsidePartitions(resources.partitions.clone())
    } else if !node.inventory.accounts.admits(request.user) {
        UnusableNode::ClosedTo {
            user: request.user.to_string(),
            accounts: node.inventory.accounts.clone(),
        }
    } else if let Some(wanted) = &resources.constraint
        && !wanted.is_met_by(&node.inventory.features)
    {
        UnusableNode::LacksFeatures(wanted.clone())
    } else if request.avoids(&node.name) {
        UnusableNode::Avoided
    } else if resources.exclude.contains(&node.name) {
        UnusableNode::Excluded
    } else {
        UnusableNode::NoCpus
    }
}

/// For a request that none of the nodes' GPUs suits.
fn missing_gpu(resources: &ResourceRequest, nodes: &[FreeResources]) -> Infeasible {
    let gpus = || {
        nodes.iter().flat_map(|free| {
            free.gpus
                .iter()
                .map(move |card| (card.gpu, &free.node.name))
        })
    };
    if !resources.has_one_gpu_a_node()
        && gpus().any(|(gpu, _)| gpu.is_instance() && is_wanted(gpu, resources))
    {
        return Infeasible::SeveralInstances;
    }
    let kind = resources.gpu_kind().map(String::from);
    let of_kind = gpus().filter(|(gpu, _)| kind.as_ref().is_none_or(|kind| *kind == gpu.kind));
    if let Some(asked_mib) = resources.gpu_memory_mib
        && let Some((gpu, node)) = of_kind.max_by_key(|(gpu, _)| gpu.nominal_memory_mib())
    {
        let largest = gpu.nominal_memory_mib().map(|mib| (mib, node.clone()));
        return Infeasible::GpusTooSmall {
            kind,
            asked_mib,
            largest,
        };
    }
    Infeasible::NoSuchGpu {
        kind,
        known: gpus().map(|(gpu, _)| gpu.kind.clone()).collect(),
    }
}

fn shortage_of(
    resource: Resource,
    resources: &ResourceRequest,
    nodes: &[FreeResources],
    settings: &Settings,
) -> Option<Shortage> {
    let spread_over = resources.max_nodes().min(nodes.len() as u32);
    let need = |free: &FreeResources| {
        Portion::fullest(resources, spread_over).need(resources, free, settings)
    };
    let asked = |free: &FreeResources| match resource {
        Resource::Gpus { .. } => need(free).gpus.into(),
        Resource::Cpus => need(free).cpus.into(),
        Resource::Memory => need(free).memory_mib,
        Resource::Scratch => resources.tmp_mib,
    };
    let has = |free: &FreeResources| match resource {
        Resource::Gpus { .. } => free.gpus_for(resources).count() as u64,
        Resource::Cpus => free.open_to(resources, settings).0.into(),
        Resource::Memory => free.open_to(resources, settings).1,
        Resource::Scratch => free.tmp_mib,
    };
    let mut useful: Vec<&FreeResources> = nodes.iter().collect();
    if !matches!(resource, Resource::Gpus { .. }) {
        // A node's CPUs and memory are no use to the job without the GPUs.
        useful.retain(|free| free.gpus_for(resources).count() >= need(free).gpus as usize);
    }
    let nodes_with_enough = useful
        .iter()
        .filter(|free| has(free) >= asked(free))
        .count();
    if nodes_with_enough >= resources.min_nodes() as usize {
        return None;
    }
    let largest = useful.iter().rev().max_by_key(|free| has(free))?;
    let leaves_some = largest.open_to(resources, settings) != (largest.cpus, largest.memory_mib);
    Some(Shortage {
        asked: asked(largest),
        spread_over,
        nodes_needed: resources.min_nodes(),
        nodes_with_enough,
        most: has(largest),
        largest_node: largest.node.name.clone(),
        some_is_kept: leaves_some && !matches!(resource, Resource::Scratch),
        among_gpu_nodes: useful.len() < nodes.len(),
        resource,
    })
}

//! Why a job or a step could never run, with the numbers.

use crate::{
    model::{Accounts, Code, NodeAllocation, Refusal, Runtime, hostlist, node_list, units},
    scheduler::{Infeasible, Resource, Shortage, StepMisfit, UnusableNode},
};
use std::collections::BTreeSet;

const SHARES_NAMED: usize = 8;

pub fn infeasible(infeasible: &Infeasible) -> Refusal {
    let code = match infeasible {
        Infeasible::UnknownNode { .. } => Code::UnknownNode,
        Infeasible::UnknownFeatures { .. } => Code::UnknownFeature,
        _ => Code::Unsatisfiable,
    };
    code.because(match infeasible {
        Infeasible::UnknownNode { name, known } => {
            format!("there is no node {name:?}; the nodes are {}", hostlist::compress(known))
        }
        Infeasible::UnknownFeatures { wanted, known } => {
            format!("no node has the features {wanted}; those here are: {}", listed(known))
        }
        Infeasible::NoNodeAdmits { user } => format!(
            "no node runs jobs of {user}: a worker that is not root runs only its own user's jobs, and root's jobs \
             need a worker with --allow-root. Submit as another user, or restart a worker as root or with that flag"
        ),
        Infeasible::ClosedNodes { user, nodes, accounts } => {
            let first = nodes.first().map_or("", String::as_str);
            format!("the job would fit with {}, but {}", hostlist::compress(nodes), closed(first, accounts, user))
        }
        Infeasible::NoRuntime { wanted, nodes } => {
            format!("no node that suits the job can run its container: {}", no_runtime(wanted, &hostlist::compress(nodes)))
        }
        Infeasible::UnusableNode { name, why } => unusable(name, why),
        Infeasible::TooFewNodes { asked, usable } => {
            format!("the job asks for {}; it may use {usable}. Ask for fewer", units::counted(*asked, "node"))
        }
        Infeasible::NoSuchGpu { kind, known } => {
            let asked = format!("the job asks for {}s, and no node that it may use has any", gpu_noun(kind));
            if known.is_empty() {
                format!("{asked}. Ask for none, or see `labq nodes`")
            } else {
                format!("{asked}. Their types are: {}", listed(known))
            }
        }
        Infeasible::GpusTooSmall { kind, asked_mib, largest } => {
            let asked = format!("the job asks for {} on one {}", units::exact_size(*asked_mib), gpu_noun(kind));
            match largest {
                Some((mib, node)) => format!("{asked}; the most is {}, on {node}. Ask for less", units::exact_size(*mib)),
                None => format!("{asked}, and no card's size is known. Ask for --gpus without --gpu-mem"),
            }
        }
        Infeasible::SeveralInstances => "the job asks for several GPUs on a node, but only MIG instances match, and \
            a program can use one instance at most. Ask for one larger instance, or use an array with one instance for \
            each task".to_string(),
        Infeasible::Shortage(found) => shortage(found),
        Infeasible::NotTogether { asked, nodes } => {
            let cpus = units::counted(asked.cpus, "CPU");
            let memory = asked.memory_mib.map(|mib| format!(", {} of memory", units::exact_size(mib))).unwrap_or_default();
            let gpus = units::counted(asked.gpus, "GPU");
            let nodes = hostlist::compress(nodes);
            format!("the job asks for {cpus}{memory} and {gpus}, and {nodes} cannot give all of that together; see `labq nodes`")
        }
    })
}

pub fn no_runtime(wanted: &[Runtime], nodes: &str) -> String {
    let ways = wanted.iter().map(|runtime| match runtime {
        Runtime::Podman => "Podman (`apt install podman uidmap`)",
        _ => "Apptainer (https://apptainer.org/docs/admin/main/installation.html)",
    });
    let ways = Vec::from_iter(ways).join(" or ");
    format!(
        "there is no container runtime for this image on {nodes}; ask an admin to install {ways} there"
    )
}

fn listed(names: &BTreeSet<String>) -> String {
    if names.is_empty() {
        "none".to_string()
    } else {
        Vec::from_iter(names.iter().cloned()).join(", ")
    }
}

fn gpu_noun(kind: &Option<String>) -> String {
    kind.as_ref()
        .map_or("GPU".to_string(), |kind| format!("{kind} GPU"))
}

fn closed(node: &str, accounts: &Accounts, user: &str) -> String {
    let allowing_root = if user == "root" {
        " with --allow-root"
    } else {
        ""
    };
    let mend = match accounts {
        Accounts::Only(only) => {
            format!("its worker is not root. Submit as {only}, or run the worker as root{allowing_root}")
        }
        _ => "its worker lacks --allow-root. Submit as another user, or restart the worker with that flag"
            .to_string(),
    };
    format!("{node} does not run jobs of {user}: {mend}")
}

fn unusable(node: &str, why: &UnusableNode) -> String {
    let cause = match why {
        UnusableNode::ClosedTo { user, accounts } => return closed(node, accounts, user),
        UnusableNode::OutsidePartitions(partitions) => {
            format!("is outside the partition {}", partitions.join(","))
        }
        UnusableNode::LacksFeatures(wanted) => format!("lacks the features {wanted}"),
        UnusableNode::Avoided => "cannot launch the job".to_string(),
        UnusableNode::Excluded => "is also in --exclude".to_string(),
        UnusableNode::NoCpus => "offers no CPUs".to_string(),
    };
    format!("{node} {cause}; name another node")
}

fn shortage(shortage: &Shortage) -> String {
    let Shortage {
        spread_over,
        nodes_needed,
        nodes_with_enough,
        largest_node,
        ..
    } = shortage;
    let asked = match &shortage.resource {
        Resource::Gpus { kind, min_size_mib } => {
            let size = min_size_mib
                .map(|mib| format!(" of at least {}", units::exact_size(mib)))
                .unwrap_or_default();
            units::counted(shortage.asked, &gpu_noun(kind)) + &size
        }
        Resource::Cpus => units::counted(shortage.asked, "CPU"),
        Resource::Memory => format!("{} of memory", units::exact_size(shortage.asked)),
        Resource::Scratch => format!("{} of scratch", units::exact_size(shortage.asked)),
    };
    let among = if shortage.among_gpu_nodes {
        "of the nodes with its GPUs, "
    } else {
        ""
    };
    if *nodes_with_enough > 0 {
        return format!(
            "the job asks for {asked} on each of {nodes_needed} nodes; {among}only {nodes_with_enough} can give that. \
             Ask for less"
        );
    }
    let most = match shortage.resource {
        Resource::Gpus { .. } | Resource::Cpus => shortage.most.to_string(),
        Resource::Memory | Resource::Scratch => units::exact_size(shortage.most),
    };
    let kept = if shortage.some_is_kept {
        ", besides what is kept for its GPUs"
    } else {
        ""
    };
    let spread = if *spread_over > 1 {
        format!(", even when spread over {spread_over}")
    } else {
        String::new()
    };
    format!(
        "the job asks for {asked} on one node{spread}; {among}the most is {most}, on {largest_node}{kept}. Ask for less"
    )
}

pub fn step_misfit(misfit: &StepMisfit) -> Refusal {
    Code::Unsatisfiable.because(match misfit {
        StepMisfit::NotTheJobsNode { name, allocation } => {
            format!("{name} is not one of the job's nodes; name some of {}", node_list(allocation))
        }
        StepMisfit::NoSuchPart { asked, parts } => {
            format!("the job has {}, so there is no part {asked}; --het-group counts from 0", units::counted(*parts as u64, "part"))
        }
        StepMisfit::NoSuchGpu { node, gpus } => {
            let gpus = units::counted(*gpus as u64, "GPU");
            format!("the step has {gpus} on {node}, and with this --gpu-bind a task would see none; number the GPUs from 0")
        }
        StepMisfit::NoRuntime { wanted, node } => no_runtime(wanted, node),
        StepMisfit::NoNodeLeft { allocation } => {
            format!("--exclude, --relative or the GPU type leave none of the job's nodes, {}; change those options \
                so that a node is left", node_list(allocation))
        }
        StepMisfit::TooLarge { asked, usable } => {
            let mut parts = vec![
                units::counted(asked.nodes, "node"),
                units::counted(asked.ranks, "task"),
                units::counted(asked.cpus, "CPU"),
                units::counted(asked.gpus, "GPU"),
            ];
            parts.extend(asked.memory_mib.map(units::size));
            let has: Vec<String> = usable.iter().take(SHARES_NAMED).map(describe_share).collect();
            format!(
                "the step asks for more than its job has: at least {}, where the job has {}. Ask for less here, or for \
                 more in the job",
                parts.join(", "),
                has.join("; ")
            )
        }
    })
}

fn describe_share(share: &NodeAllocation) -> String {
    let cpus = units::counted(share.cpus, "CPU");
    let gpus = units::counted(share.gpus.len() as u64, "GPU");
    format!(
        "{cpus}, {gpus} and {} on {}",
        units::size(share.memory_mib),
        share.node
    )
}

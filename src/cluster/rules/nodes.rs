//! Nodes and GPUs going out of service and coming back. A silent node's jobs stay as they are until the node is declared
//! down: nothing is started a second time on a guess.

use super::{array_failures, outcomes};
use crate::{
    cluster::{command::Service, order::OrderKind, rejection::Rejection, state::Cluster},
    model::{
        Cause, Control, Gpu, Inventory, LaunchFailures, NodeState, Settings, Time, Withdrawal,
        WithdrawalReason,
    },
};

pub fn note_silence(cluster: &mut Cluster, name: &str) {
    let now = cluster.now();
    cluster
        .nodes
        .edit_live(name, |state| _ = state.silent_since.get_or_insert(now));
    cluster.passes.request();
}

/// A drain follows its GPU to a new index, and goes when the GPU does.
pub fn set_inventory(cluster: &mut Cluster, name: &str, inventory: Inventory) {
    cluster.nodes.edit_record(name, |node| {
        let old = std::mem::replace(&mut node.inventory, inventory);
        for (index, drain) in std::mem::take(&mut node.drained_gpus) {
            let Some(was) = old.gpus.iter().find(|gpu| gpu.index == index) else {
                continue;
            };
            let is_same =
                |gpu: &&Gpu| gpu.uuid == was.uuid && (was.uuid.is_some() || gpu.index == index);
            if let Some(same) = node.inventory.gpus.iter().find(is_same) {
                node.drained_gpus.insert(same.index, drain);
            }
        }
    });
    cluster.passes.request();
}

pub fn reconfigure(cluster: &mut Cluster, settings: Settings) {
    cluster.set_settings(settings);
    for name in names_where(cluster, NodeState::is_connected) {
        send_areas(cluster, &name);
    }
}

pub fn send_areas(cluster: &mut Cluster, name: &str) {
    let paths = cluster
        .settings()
        .areas_on(name)
        .map(|area| area.path.clone())
        .collect();
    cluster.order(name, OrderKind::WatchAreas(paths));
}

pub fn find_gpu<'a>(cluster: &'a Cluster, node: &str, index: u32) -> Result<&'a Gpu, Rejection> {
    cluster
        .node(node)?
        .gpu(index)
        .ok_or_else(|| Rejection::NoSuchGpu {
            node: node.to_string(),
            index,
        })
}

pub fn set_service(
    cluster: &mut Cluster,
    name: &str,
    gpu: Option<u32>,
    service: Service,
    by: String,
    reason: String,
) -> Result<(), Rejection> {
    let withdrawal = (service != Service::Resume).then(|| Withdrawal {
        down: service == Service::Down,
        reason: WithdrawalReason::Given(reason),
        by: Some(by),
        at: cluster.now(),
    });
    match gpu {
        Some(_) if service == Service::Down => return Err(Rejection::GpuCannotBeDown),
        Some(index) => set_gpu_drain(cluster, name, index, withdrawal)?,
        None => {
            cluster.node(name)?;
            set_withdrawal(cluster, name, withdrawal);
        }
    }
    if service == Service::Resume {
        array_failures::excuse_node(cluster, name);
    }
    Ok(())
}

fn set_gpu_drain(
    cluster: &mut Cluster,
    name: &str,
    index: u32,
    drain: Option<Withdrawal>,
) -> Result<(), Rejection> {
    let has_fatal_fault = find_gpu(cluster, name, index)?.fatal_fault().is_some();
    // The worker keeps the GPU's record of faults.
    if drain.is_none() && has_fatal_fault {
        if !cluster.node(name)?.is_connected() {
            return Err(Rejection::ClearNeedsWorker(name.to_string()));
        }
        cluster.order(name, OrderKind::ClearGpu(index));
    }
    cluster.nodes.edit_record(name, |node| match drain {
        Some(drain) => _ = node.drained_gpus.insert(index, drain),
        None => _ = node.drained_gpus.remove(&index),
    });
    cluster.passes.request();
    Ok(())
}

/// Takes a node out of service, or with `None` puts it back.
fn set_withdrawal(cluster: &mut Cluster, name: &str, withdrawal: Option<Withdrawal>) {
    cluster
        .nodes
        .edit_record(name, |node| node.withdrawal = withdrawal.clone());
    cluster.nodes.edit_live(name, |state| {
        state.launch_failures = LaunchFailures::default()
    });
    cluster.passes.request();
    let Some(Withdrawal {
        down: true, reason, ..
    }) = withdrawal
    else {
        return;
    };
    let booked = cluster
        .nodes
        .get(name)
        .map(|state| state.shares.clone())
        .unwrap_or_default();
    for (id, share) in booked {
        outcomes::give_up(
            cluster,
            name,
            id,
            Cause::NodeDown {
                node: name.to_string(),
                reason: reason.clone(),
            },
        );
        // The node may be alive after all, and the attempt keeps its resources there until it has stopped.
        cluster.tell_node(name, id, Control::Stop);
        cluster
            .nodes
            .edit_live(name, |state| _ = state.unbooked.insert(id, share));
    }
}

pub fn remove(cluster: &mut Cluster, name: &str) -> Result<(), Rejection> {
    let state = cluster.node(name)?;
    let unbooked = if state.is_connected() {
        state.unbooked.len()
    } else {
        0
    };
    let jobs = state.shares.len() + unbooked;
    if jobs > 0 {
        return Err(Rejection::NodeStillBusy {
            node: name.to_string(),
            jobs,
        });
    }
    cluster.nodes.remove(name);
    cluster.passes.request();
    Ok(())
}

fn names_where(cluster: &Cluster, is_wanted: impl Fn(&NodeState) -> bool) -> Vec<String> {
    cluster
        .nodes()
        .filter(|state| is_wanted(state))
        .map(|state| state.node.name.clone())
        .collect()
}

/// When a silent node is declared down, if the settings have a timeout.
fn give_up_at(state: &NodeState, settings: &Settings) -> Option<Time> {
    let time = state.silent_since?.plus_seconds(settings.node_timeout?);
    (!state.is_down()).then_some(time)
}

pub fn next_timer(cluster: &Cluster) -> Option<Time> {
    let timers_of = |state: &NodeState| {
        [
            give_up_at(state, cluster.settings()),
            state.launch_failures.paused_until,
        ]
    };
    cluster.nodes().flat_map(timers_of).flatten().min()
}

pub fn give_up_on_silent(cluster: &mut Cluster) {
    let Some(silent_seconds) = cluster.settings().node_timeout else {
        return;
    };
    let now = cluster.now();
    for name in names_where(cluster, |state| {
        give_up_at(state, cluster.settings()).is_some_and(|time| time <= now)
    }) {
        // A node that someone had drained must not come back into service by returning.
        let by = cluster
            .nodes
            .get(&name)
            .and_then(|state| state.node.withdrawal.as_ref()?.by.clone());
        let reason = WithdrawalReason::Silent { silent_seconds };
        set_withdrawal(
            cluster,
            &name,
            Some(Withdrawal {
                down: true,
                reason,
                by,
                at: now,
            }),
        );
    }
}

/// The next launch shows whether the node has recovered.
pub fn end_pauses(cluster: &mut Cluster) {
    let now = cluster.now();
    for name in names_where(cluster, |state| {
        state
            .launch_failures
            .paused_until
            .is_some_and(|until| until <= now)
    }) {
        cluster
            .nodes
            .edit_live(&name, |state| state.launch_failures.paused_until = None);
        cluster.passes.request();
    }
}

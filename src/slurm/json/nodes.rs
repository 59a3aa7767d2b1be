//! The JSON records of nodes, partitions and reservations.

use super::{epoch, limit, number, record, set, text};
use crate::{
    api::NodeView,
    model::{Partition, Reservation, hostlist},
    slurm::{
        format::{NULL, Units},
        node::{self, Base, Status},
        tres::Tres,
        version::SLURM_VERSION,
    },
};
use serde_json::{Value, json};

fn states(view: &NodeView) -> Vec<String> {
    let all = Status::of(view).complete().to_uppercase();
    all.split('+').map(String::from).collect()
}

/// In hundredths.
fn load(view: &NodeView) -> u64 {
    (view.readings.load.unwrap_or(0.0) * 100.0) as u64
}

pub fn node(view: &NodeView) -> Value {
    let inventory = &view.inventory;
    let away = node::unavailability(view);
    let booked = Tres {
        cpus: view.booked_cpus,
        memory_mib: view.booked_memory_mib,
        gpus: view.booked_gpus.len() as u32,
        nodes: 0,
    };
    record! {
        "name": view.name,
        "hostname": inventory.hostname,
        "address": inventory.address.as_ref().unwrap_or(&inventory.hostname),
        "architecture": inventory.architecture,
        "operating_system": "Linux",
        "version": SLURM_VERSION,
        "state": states(view),
        "reason": text(away.as_ref().map(|away| &away.reason)),
        "reason_set_by_user": text(away.as_ref().and_then(|away| away.by.as_ref())),
        "reason_changed_at": set(epoch(away.as_ref().map(|away| away.at))),
        "partitions": view.partitions,
        "features": inventory.features,
        "active_features": inventory.features,
        "cpus": inventory.cpus,
        "effective_cpus": inventory.cpus,
        "alloc_cpus": view.booked_cpus,
        "alloc_idle_cpus": inventory.cpus.saturating_sub(view.booked_cpus),
        "cpu_load": load(view),
        "boards": 1,
        "sockets": inventory.cpus,
        "cores": 1,
        "threads": 1,
        "real_memory": inventory.memory_mib,
        "alloc_memory": view.booked_memory_mib,
        "free_mem": number(view.readings.available_memory_mib),
        "temporary_disk": inventory.scratch_mib,
        "gres": node::gres(view).replace(NULL, ""),
        "gres_used": node::gres_used(view),
        "tres": node::capacity([view].into_iter()).format(&["cpu", "mem", "billing", "gres/gpu"], Units::default()),
        "tres_used": booked.format(&["cpu", "mem", "gres/gpu"], Units::default()),
        "weight": 1,
        "comment": "",
        "reservation": "",
    }
}

pub fn partition(partition: &Partition, nodes: &[NodeView]) -> Value {
    let members = nodes
        .iter()
        .filter(|view| view.partitions.contains(&partition.name));
    let capacity = node::capacity(members.clone());
    record! {
        "name": partition.name,
        "partition/state": ["UP"],
        "flags": Vec::from_iter(partition.default.then_some("DEFAULT")),
        "nodes/configured": hostlist::compress(members.map(|view| &view.name)),
        "nodes/total": capacity.nodes,
        "cpus/total": capacity.cpus,
        "tres/configured": capacity.in_controller_order(Units::default()),
        "defaults/time": number(partition.default_time.map(|seconds| seconds.div_ceil(60))),
        "maximums/time": limit(partition.max_time),
        "maximums/nodes": limit(None),
        "minimums/nodes": 0,
        "priority/tier": partition.priority,
        "accounts/allowed": "",
        "groups/allowed": "",
        "qos/allowed": "",
    }
}

/// As sinfo gives it. Slurm would put nodes that are alike into one record.
pub fn node_in_partition(view: &NodeView, within: &Partition, nodes: &[NodeView]) -> Value {
    let inventory = &view.inventory;
    let status = Status::of(view);
    let away = node::unavailability(view);
    let unbooked = inventory.cpus.saturating_sub(view.booked_cpus);
    let idle_cpus = if status.is_withdrawn() { 0 } else { unbooked };
    let is_idle = status.base == Base::Idle && !status.drain;
    let free_memory = number(view.readings.available_memory_mib);
    let both = |value: Value| json!({ "minimum": value, "maximum": value });
    record! {
        "partition": partition(within, nodes),
        "node/state": states(view),
        "nodes/nodes": [&view.name],
        "nodes/hostnames": [&inventory.hostname],
        "nodes/addresses": [inventory.address.as_ref().unwrap_or(&inventory.hostname)],
        "nodes/total": 1,
        "nodes/allocated": u8::from(status.is_busy()),
        "nodes/idle": u8::from(is_idle),
        "nodes/other": u8::from(!status.is_busy() && !is_idle),
        "cpus": both(inventory.cpus.into()),
        "cpus/total": inventory.cpus,
        "cpus/allocated": view.booked_cpus,
        "cpus/idle": idle_cpus,
        "cpus/other": unbooked - idle_cpus,
        "cpus/load": both(load(view).into()),
        "sockets": both(inventory.cpus.into()),
        "cores": both(1.into()),
        "threads": both(1.into()),
        "disk": both(inventory.scratch_mib.into()),
        "memory": both(inventory.memory_mib.into()),
        "memory/allocated": view.booked_memory_mib,
        "memory/free": both(free_memory),
        "features/total": inventory.features.join(","),
        "features/active": inventory.features.join(","),
        "gres/total": node::gres(view).replace(NULL, ""),
        "gres/used": node::gres_used(view),
        "reason/description": text(away.as_ref().map(|away| &away.reason)),
        "reason/time": epoch(away.as_ref().map(|away| away.at)),
        "reason/user": text(away.as_ref().and_then(|away| away.by.as_ref())),
    }
}

pub fn reservation(reservation: &Reservation) -> Value {
    record! {
        "name": reservation.name,
        "users": reservation.users.join(","),
        "node_list": hostlist::compress(&reservation.nodes),
        "node_count": reservation.nodes.len(),
        "start_time": set(reservation.from.epoch_seconds()),
        "end_time": set(reservation.until.epoch_seconds()),
    }
}

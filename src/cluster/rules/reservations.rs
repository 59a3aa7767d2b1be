//! Sets nodes and GPUs aside for some users, or for maintenance. No two reservations overlap or share a name.

use super::nodes;
use crate::{
    cluster::{rejection::Rejection, state::Cluster},
    model::{Refusal, Reservation, check_name},
};

pub fn reserve(cluster: &mut Cluster, new: Reservation) -> Result<(), Rejection> {
    check_name("reservation", &new.name).map_err(Refusal::invalid)?;
    for user in &new.users {
        check_name("user", user).map_err(Refusal::invalid)?;
    }
    if new.nodes.is_empty() && new.gpu_count.is_none() {
        return Err(Rejection::ReservationWithoutNodes);
    }
    if new
        .gpu_count
        .as_ref()
        .is_some_and(|gpus| gpus.count == 0 || !new.gpus.is_empty() || new.users.is_empty())
    {
        return Err(Rejection::ReservationOfCountIsMixed);
    }
    if new.until <= new.from.max(cluster.now()) {
        return Err(Rejection::ReservationEndsTooSoon);
    }
    for node in &new.nodes {
        cluster.node(node)?;
        for &index in &new.gpus {
            nodes::find_gpu(cluster, node, index)?;
        }
    }
    for other in cluster.reservations() {
        if other.name == new.name {
            return Err(Rejection::ReservationNameTaken(new.name));
        }
        if other.overlaps(&new) {
            return Err(Rejection::ReservationOverlaps(other.clone().into()));
        }
    }
    check_enough_gpus(cluster, &new)?;
    cluster.reservations.add(new);
    cluster.passes.request();
    Ok(())
}

/// Every number of cards that has been promised must still be there beside the new reservation. Maintenance goes first.
fn check_enough_gpus(cluster: &Cluster, new: &Reservation) -> Result<(), Rejection> {
    let for_users = || {
        cluster
            .reservations()
            .chain([new])
            .filter(|one| !one.users.is_empty())
    };
    for counted in for_users().filter(|one| one.overlaps_in_time(new) && !new.users.is_empty()) {
        let Some(wanted) = &counted.gpu_count else {
            continue;
        };
        let others = || {
            for_users()
                .filter(|other| other.name != counted.name && other.overlaps_in_time(counted))
        };
        let mut suitable = Vec::new();
        for state in cluster
            .nodes()
            .filter(|state| counted.may_be_on(&state.node.name))
        {
            let node = &state.node.name;
            suitable.extend(state.node.inventory.supported_gpus().filter_map(|gpu| {
                let is_taken = others()
                    .any(|other| other.gpu_count.is_none() && other.has_gpu(node, gpu.index));
                (wanted.allows(gpu) && !is_taken).then_some((node, gpu))
            }));
        }
        let taken_by = |other: &Reservation| {
            let theirs = other.gpu_count.as_ref()?;
            let shared = suitable
                .iter()
                .filter(|(node, gpu)| other.may_be_on(node) && theirs.allows(gpu));
            Some(shared.take(theirs.count as usize).count())
        };
        let left = suitable
            .len()
            .saturating_sub(others().filter_map(taken_by).sum());
        if left >= wanted.count as usize {
            continue;
        }
        return Err(if counted.name == new.name {
            Rejection::TooFewGpusToReserve { left }
        } else {
            Rejection::ReservationOverlaps(counted.clone().into())
        });
    }
    Ok(())
}

pub fn unreserve(cluster: &mut Cluster, name: &str) -> Result<Reservation, Rejection> {
    let removed = cluster
        .reservations
        .remove(name)
        .ok_or_else(|| Rejection::NoSuchReservation(name.to_string()))?;
    cluster.passes.request();
    Ok(removed)
}

pub fn end_expired(cluster: &mut Cluster) {
    let expired = cluster
        .reservations()
        .filter(|reservation| reservation.until <= cluster.now());
    for name in expired
        .map(|reservation| reservation.name.clone())
        .collect::<Vec<_>>()
    {
        cluster.reservations.remove(&name);
        cluster.passes.request();
    }
}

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
    if new.nodes.is_empty() {
        return Err(Rejection::ReservationWithoutNodes);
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
    cluster.reservations.add(new);
    cluster.passes.request();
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

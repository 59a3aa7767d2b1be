//! Formats reservations as `sinfo -T` and `scontrol show reservation` list them.

use super::format::{duration, or_null, timestamp};
use crate::model::{Reservation, Time, hostlist};

pub const NONE: &str = "No reservations in the system";

fn state(reservation: &Reservation, now: Time) -> &'static str {
    if reservation.from <= now {
        "ACTIVE"
    } else {
        "INACTIVE"
    }
}

fn times(reservation: &Reservation) -> [String; 3] {
    [
        timestamp(reservation.from),
        timestamp(reservation.until),
        duration(reservation.until.seconds_since(reservation.from)),
    ]
}

pub fn table(reservations: &[Reservation], now: Time) -> Vec<String> {
    if reservations.is_empty() {
        return vec![NONE.to_string()];
    }
    let width = reservations
        .iter()
        .map(|one| one.name.len())
        .fold("RESV_NAME".len(), usize::max);
    let line = |name: &str, state: &str, [from, until, length]: [String; 3], nodes: &str| {
        format!("{name:width$}  {state:>8}  {from:>19}  {until:>19}  {length:>11}  {nodes}")
    };
    let titles = line(
        "RESV_NAME",
        "STATE",
        ["START_TIME", "END_TIME", "DURATION"].map(String::from),
        "NODELIST",
    );
    let rows = reservations.iter().map(|one| {
        line(
            &one.name,
            state(one, now),
            times(one),
            &hostlist::compress(&one.nodes),
        )
    });
    [titles].into_iter().chain(rows).collect()
}

pub fn record(reservation: &Reservation, now: Time) -> Vec<String> {
    let Reservation {
        name, nodes, users, ..
    } = reservation;
    let [from, until, length] = times(reservation);
    let flags = if users.is_empty() {
        "MAINT,SPEC_NODES"
    } else {
        "SPEC_NODES,MAGNETIC"
    };
    let users = or_null(Some(users.join(",")));
    vec![
        format!("ReservationName={name} StartTime={from} EndTime={until} Duration={length}"),
        format!(
            "Nodes={} NodeCnt={} Features=(null) PartitionName=(null) Flags={flags}",
            hostlist::compress(nodes),
            nodes.len()
        ),
        format!(
            "Users={users} Groups=(null) Accounts=(null) Licenses=(null) State={}",
            state(reservation, now)
        ),
    ]
}

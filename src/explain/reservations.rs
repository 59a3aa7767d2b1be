//! What a reservation sets aside, for whom, and when.

use crate::model::{Reservation, Time, hostlist, units};

/// Such as `GPU 0,1 of n[1-2]`.
pub fn reserved_hardware(reservation: &Reservation) -> String {
    let nodes = hostlist::compress(&reservation.nodes);
    if reservation.gpus.is_empty() {
        return nodes;
    }
    let gpus: Vec<String> = reservation.gpus.iter().map(u32::to_string).collect();
    format!("GPU {} of {nodes}", gpus.join(","))
}

pub fn reserved_for(reservation: &Reservation) -> String {
    if reservation.users.is_empty() {
        "maintenance".to_string()
    } else {
        reservation.users.join(", ")
    }
}

pub fn describe(reservation: &Reservation, now: Time) -> String {
    let time_until = |time: Time| units::duration(time.seconds_since(now).next_multiple_of(60));
    let when = if reservation.from > now {
        format!(
            "in {}, and only jobs that end by then may start there",
            time_until(reservation.from)
        )
    } else {
        format!("for another {}", time_until(reservation.until))
    };
    format!(
        "{} is reserved for {} ({}) {when}",
        reserved_hardware(reservation),
        reserved_for(reservation),
        reservation.name
    )
}

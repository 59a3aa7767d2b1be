//! What a reservation sets aside, for whom and when, and why else an idle card is not free.

use crate::{
    model::{Reservation, Time, hostlist, units},
    scheduler::Withheld,
};

/// Such as `GPU 0,1 of n[1-2]`, or `4 GPUs`.
pub fn reserved_hardware(reservation: &Reservation) -> String {
    let nodes = hostlist::compress(&reservation.nodes);
    if reservation.gpus.is_empty() {
        let Some(gpus) = &reservation.gpu_count else {
            return nodes;
        };
        let kind = gpus
            .kind
            .as_ref()
            .map(|kind| format!("{kind} "))
            .unwrap_or_default();
        let cards = units::counted(gpus.count, &format!("{kind}GPU"));
        return if nodes.is_empty() {
            cards
        } else {
            format!("{cards} of {nodes}")
        };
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
    let lending = if reservation.is_lent_to_preemptible_jobs() {
        "; --preemptible jobs may use it"
    } else {
        ""
    };
    format!(
        "{} is reserved for {} ({}) {when}{lending}",
        reserved_hardware(reservation),
        reserved_for(reservation),
        reservation.name
    )
}

pub fn why_withheld(withheld: &Withheld, now: Time) -> String {
    match withheld {
        Withheld::Reserved(reservation) => describe(reservation, now),
        Withheld::Claimed(task) => format!(
            "it is kept for {task}, which waits; a job that ends before that can start may use it"
        ),
        Withheld::LacksMemory { free_mib } => format!(
            "its node has only {} of memory left; a job with a small enough --mem may use it",
            units::size(*free_mib)
        ),
        Withheld::LacksCpus { free } => {
            format!("its node has only {} left", units::counted(*free, "CPU"))
        }
    }
}

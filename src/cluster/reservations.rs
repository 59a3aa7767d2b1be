//! Nodes and cards that an admin has set aside for some users, or for maintenance.

use super::{Cluster, room::Room};
use crate::model::{Change, Code, Refusal, Reservation, Time, check_name, hostlist, units};

impl Reservation {
    /// Whether it keeps out a job of the user's that would run between these times.
    pub(super) fn shuts_out(&self, user: &str, from: Time, until: Time) -> bool {
        from < self.until && until > self.from && !self.users.iter().any(|allowed| allowed == user)
    }

    pub(super) fn fence(&self, room: &mut Room) {
        if !self.nodes.contains(&room.node.name) {
            return;
        }
        let all = &room.node.inventory;
        let before = room.cards.len();
        room.cards
            .retain(|card| !self.gpus.is_empty() && !self.gpus.contains(&card.gpu.index));
        // Cards that jobs hold have their cores already.
        let (part, of) = if self.gpus.is_empty() {
            (1, 1)
        } else {
            (before - room.cards.len(), all.gpus.len().max(1))
        };
        room.cpus = room
            .cpus
            .saturating_sub((all.cpus as usize * part / of) as u32);
        room.memory_mib = room
            .memory_mib
            .saturating_sub(all.memory_mib * part as u64 / of as u64);
        room.whole = false;
    }

    fn collides_with(&self, other: &Reservation) -> bool {
        let share_cards = self.gpus.is_empty()
            || other.gpus.is_empty()
            || self.gpus.iter().any(|gpu| other.gpus.contains(gpu));
        self.from < other.until
            && other.from < self.until
            && share_cards
            && self.nodes.iter().any(|node| other.nodes.contains(node))
    }

    pub fn hardware(&self) -> String {
        let cards: Vec<String> = self.gpus.iter().map(u32::to_string).collect();
        let cards = if cards.is_empty() {
            String::new()
        } else {
            format!("GPU {} of ", cards.join(","))
        };
        cards + &hostlist::compress(&self.nodes)
    }

    pub fn purpose(&self) -> String {
        if self.users.is_empty() {
            "maintenance".to_string()
        } else {
            self.users.join(", ")
        }
    }

    pub(super) fn describe(&self, now: Time) -> String {
        let within = |time: Time| units::duration(time.seconds_since(now).next_multiple_of(60));
        let when = match self.from > now {
            true => format!(
                "in {}, and only jobs that end by then may start there",
                within(self.from)
            ),
            false => format!("for another {}", within(self.until)),
        };
        format!(
            "{} is reserved for {} ({}) {when}",
            self.hardware(),
            self.purpose(),
            self.name
        )
    }
}

impl Cluster {
    pub fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.reservations.values()
    }

    pub fn reserve(&mut self, new: Reservation) -> Result<(), Refusal> {
        check_name("reservation", &new.name).map_err(Refusal::invalid)?;
        new.users
            .iter()
            .try_for_each(|user| check_name("user", user))
            .map_err(Refusal::invalid)?;
        if new.nodes.is_empty() {
            return Err(Refusal::invalid("nodes: name at least one"));
        }
        if new.until <= new.from.max(self.now) {
            return Err(Refusal::invalid(
                "until: the reservation must end after it begins, and in the future",
            ));
        }
        for node in &new.nodes {
            self.node(node)?;
            new.gpus
                .iter()
                .try_for_each(|&index| self.gpu(node, index).map(drop))?;
        }
        if let Some(other) = self
            .reservations()
            .find(|other| other.name == new.name || other.collides_with(&new))
        {
            let name = &other.name;
            let hardware = other.hardware();
            let clash = if *name == new.name {
                "that name".to_string()
            } else {
                format!("{hardware} in that time")
            };
            return Err(Code::Conflict.because(format!(
                "the reservation {name} has {clash}; `labq reservation remove {name}` frees it"
            )));
        }
        self.changes.push(Change::Reservation(new.clone()));
        self.reservations.insert(new.name.clone(), new);
        self.may_schedule = true;
        Ok(())
    }

    pub fn unreserve(&mut self, name: &str) -> Result<Reservation, Refusal> {
        let missing = || {
            Code::NotFound.because(format!(
                "there is no reservation {name:?}; `labq reservation list` shows them"
            ))
        };
        let removed = self.reservations.remove(name).ok_or_else(missing)?;
        self.changes
            .push(Change::ReservationRemoved(removed.name.clone()));
        self.may_schedule = true;
        Ok(removed)
    }

    pub(super) fn end_reservations(&mut self) {
        let over: Vec<String> = self
            .reservations()
            .filter(|one| one.until <= self.now)
            .map(|one| one.name.clone())
            .collect();
        for name in over.iter() {
            _ = self.unreserve(name);
        }
    }
}

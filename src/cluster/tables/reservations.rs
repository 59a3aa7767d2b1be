//! The reservations that have not ended. Every change is handed to the store by [`Reservations::take_changes`].

use crate::model::{Change, Reservation};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone)]
pub struct Reservations {
    by_name: Arc<BTreeMap<String, Reservation>>,
    changes: Vec<Change>,
}

impl Reservations {
    pub fn restore(stored: Vec<Reservation>) -> Reservations {
        let by_name = stored
            .into_iter()
            .map(|reservation| (reservation.name.clone(), reservation));
        Reservations {
            by_name: Arc::new(by_name.collect()),
            changes: Vec::new(),
        }
    }

    pub fn by_name(&self) -> &BTreeMap<String, Reservation> {
        &self.by_name
    }

    pub fn add(&mut self, reservation: Reservation) {
        self.changes.push(Change::Reservation(reservation.clone()));
        Arc::make_mut(&mut self.by_name).insert(reservation.name.clone(), reservation);
    }

    pub fn remove(&mut self, name: &str) -> Option<Reservation> {
        let removed = Arc::make_mut(&mut self.by_name).remove(name)?;
        self.changes
            .push(Change::ReservationRemoved(name.to_string()));
        Some(removed)
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }
}

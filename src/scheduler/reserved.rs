//! Chooses the cards that stand for a reservation of a number of cards.
//!
//! The choice is made anew for each plan: first the cards that its users have, then those that come free soonest. Nobody
//! else can take a chosen card, so the number that its users can have never falls.

use super::{free::FreeResources, view::ClusterView};
use crate::model::{Gpus, Reservation, TaskId, Time};
use std::{cmp::Reverse, collections::BTreeMap};

/// A task's cards on one node.
pub struct Hold<'a> {
    /// A position among the nodes.
    pub node: usize,
    pub gpus: &'a [u32],
    pub task: TaskId,
    pub until: Time,
}

/// All reservations. One of a number of cards becomes one for each node on which it has some. `nodes` are without their jobs.
pub fn with_cards_chosen<'a>(
    view: ClusterView,
    nodes: &[FreeResources],
    holds: impl Iterator<Item = Hold<'a>> + Clone,
) -> Vec<Reservation> {
    let fixed = view
        .reservations
        .values()
        .filter(|one| one.gpu_count.is_none());
    let mut all: Vec<Reservation> = fixed.cloned().collect();
    for reservation in view.reservations.values() {
        let Some(wanted) = &reservation.gpu_count else {
            continue;
        };
        let mut cards = cards_for(view, reservation, wanted, nodes, &all);
        for hold in holds.clone() {
            let Some(running) = view
                .running
                .get(hold.task)
                .filter(|running| !running.preemptible)
            else {
                continue;
            };
            for &index in hold.gpus {
                if let Some(card) = cards.get_mut(&(hold.node, index)) {
                    card.is_used_by_its_users |=
                        reservation.users.contains(&running.user) && hold.until >= reservation.from;
                    card.free_at = card.free_at.max(hold.until);
                }
            }
        }
        for (node, gpus) in best_by_node(&cards, wanted.count as usize) {
            all.push(Reservation {
                nodes: vec![nodes[node].node.name.clone()],
                gpus,
                ..reservation.clone()
            });
        }
    }
    all
}

struct Card {
    is_used_by_its_users: bool,
    /// Not before the reservation's start.
    free_at: Time,
}

/// By their node's position and their index.
type Cards = BTreeMap<(usize, u32), Card>;

/// Those that could serve the reservation, and that none of `others` has when it begins.
fn cards_for(
    view: ClusterView,
    reservation: &Reservation,
    wanted: &Gpus,
    nodes: &[FreeResources],
    others: &[Reservation],
) -> Cards {
    let start = reservation.from.max(view.now);
    let mut cards = Cards::new();
    for (position, free) in nodes.iter().enumerate() {
        let name = &free.node.name;
        for card in free
            .gpus
            .iter()
            .filter(|card| card.is_empty && wanted.allows(card.gpu))
        {
            let has_it = |other: &Reservation| {
                (other.from..other.until).contains(&start) && other.has_gpu(name, card.gpu.index)
            };
            if reservation.may_be_on(name) && !others.iter().any(has_it) {
                let card_state = Card {
                    is_used_by_its_users: false,
                    free_at: start,
                };
                cards.insert((position, card.gpu.index), card_state);
            }
        }
    }
    cards
}

/// Of equal cards it takes those on the node that has the most, so that one job can use them together.
fn best_by_node(cards: &Cards, count: usize) -> BTreeMap<usize, Vec<u32>> {
    let mut ranked = Vec::from_iter(cards);
    ranked.sort_by_cached_key(|&(&(node, index), card)| {
        let on_its_node = cards.range((node, 0)..=(node, u32::MAX));
        let as_soon = on_its_node
            .filter(|(_, other)| other.free_at <= card.free_at)
            .count();
        (
            !card.is_used_by_its_users,
            card.free_at,
            Reverse(as_soon),
            node,
            Reverse(index),
        )
    });
    let mut by_node: BTreeMap<usize, Vec<u32>> = BTreeMap::new();
    for (&(node, index), _) in ranked.into_iter().take(count) {
        by_node.entry(node).or_default().insert(0, index);
    }
    by_node
}

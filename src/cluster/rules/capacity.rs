//! Adds up the lab's capacity and the demand for it as time passes.

use crate::{
    cluster::state::Cluster,
    model::{CapacitySpell, Change, Time},
    scheduler,
};

/// A busy head has many turns in a second, and need not count in each.
const SHORTEST_STEP_MS: u64 = 1000;
const SPELL_SECONDS: u64 = 300;

/// Before the clock moves to `now`, while the state is still that of the time that has passed.
pub fn count_until(cluster: &mut Cluster, now: Time) {
    let millis = now.millis_since(cluster.capacity.until);
    if millis >= SHORTEST_STEP_MS {
        let demand = scheduler::demand(cluster.view());
        let spell = &mut cluster.capacity;
        spell.until = now;
        spell.cards_in_service += demand.cards_in_service * millis;
        spell.cards_waited_for = (demand.cards_waited_for.saturating_mul(millis))
            .saturating_add(spell.cards_waited_for)
            .min(i64::MAX.cast_unsigned());
        spell.all_taken += u64::from(demand.all_taken) * millis;
    }
    let spell = cluster.capacity;
    // The clock may have been set back.
    if spell.until.seconds_since(spell.since) >= SPELL_SECONDS || now < spell.until {
        cluster.record(Change::Capacity(spell));
        cluster.capacity = CapacitySpell::starting_at(now);
    }
}

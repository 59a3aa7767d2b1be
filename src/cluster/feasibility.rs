//! Why a request could never run, with the numbers.

use super::{
    Cluster,
    needs::{Need, Portion},
    placement::{is_candidate, node_range},
    room::Room,
};
use crate::model::{Code, Refusal, Shape, hostlist, units};
use std::collections::BTreeSet;

fn listed<'a>(items: impl Iterator<Item = &'a String>) -> String {
    let items: Vec<&str> = items.map(String::as_str).collect::<BTreeSet<_>>().into_iter().collect();
    if items.is_empty() { "none".to_string() } else { items.join(", ") }
}

fn unsatisfiable(detail: String) -> Refusal {
    Code::Unsatisfiable.because(detail)
}

impl Cluster {
    /// Passes if the known nodes, all empty and in service, could run the request, or if none has joined yet.
    pub(super) fn check_feasible(&self, shape: &Shape, user: &str, avoided: &[String]) -> Result<(), Refusal> {
        // Most jobs fit on the first node, and a large cluster's others need no look.
        let mut nodes = self.nodes.values().map(|state| [Room::ideal(&state.node)]);
        if node_range(shape).1 == 1 && nodes.any(|room| self.place(shape, user, avoided, &room).is_some()) {
            return Ok(());
        }
        let mut rooms = self.ideal_rooms(|node| self.partitions_for(shape, user).any(|p| p.contains(&node.name)));
        if rooms.is_empty() {
            return Ok(());
        }
        if let Some(name) = shape.nodelist.iter().find(|name| !self.nodes.contains_key(*name)) {
            let known = hostlist::compress(self.nodes.keys());
            return Err(Code::UnknownNode.because(format!("there is no node {name:?}; the nodes are {known}")));
        }
        if self.place(shape, user, avoided, &rooms).is_some() {
            return Ok(());
        }
        let features = listed(rooms.iter().flat_map(|room| &room.node.inventory.features));
        if let Some(constraint) = &shape.constraint
            && !rooms.iter().any(|room| constraint.is_met_by(&room.node.inventory.features))
        {
            let detail = format!("no node has the features {constraint}; those here are: {features}");
            return Err(Code::UnknownFeature.because(detail));
        }
        if !rooms.iter().any(|room| room.node.inventory.accounts.admits(user)) {
            return Err(unsatisfiable(format!(
                "no node runs jobs of {user}: a worker that is not root runs only its own user's, and root's need \
                 --allow-root. Submit as another user, or restart a worker accordingly"
            )));
        }
        rooms.retain(|room| is_candidate(room.node, shape, user) && !avoided.contains(&room.node.name));
        if let Some(name) = shape.nodelist.iter().find(|name| !rooms.iter().any(|room| room.node.name == **name)) {
            return Err(unsatisfiable(format!(
                "{name} is outside the job's partition, lacks its features, or does not run jobs of {user}; name another"
            )));
        }
        let (least, most) = node_range(shape);
        if most as usize == shape.nodelist.len() {
            rooms.retain(|room| shape.nodelist.contains(&room.node.name));
        }
        if rooms.len() < least as usize {
            let asked = units::counted(least, "node");
            return Err(unsatisfiable(format!("the job asks for {asked}; it may use {}. Ask for fewer", rooms.len())));
        }
        Err(unsatisfiable(self.shortage(shape, &rooms, least, most.min(rooms.len() as u32))))
    }

    fn shortage(&self, shape: &Shape, rooms: &[Room], least: u32, most: u32) -> String {
        if shape.wants_gpus() && !rooms.iter().any(|room| room.cards_for(shape).next().is_some()) {
            return no_such_card(shape, rooms);
        }
        let need = |room: &Room| Portion::fullest(shape, most).need(shape, room, &self.settings);
        let open = |room: &Room| room.open_to(shape, &self.settings);
        type Measure<'a> = (&'a dyn Fn(&Need) -> u64, &'a dyn Fn(&Room) -> u64, &'a dyn Fn(u64) -> String);
        let gpu_noun = shape.gpu_kind().map_or("GPU".to_string(), |kind| format!("{kind} GPU"));
        let size =
            shape.gpu_memory_mib.map(|mib| format!(" of at least {}", units::exact_size(mib))).unwrap_or_default();
        let measures: [Measure; 4] = [
            (&|need| need.gpus.into(), &|room| room.cards_for(shape).count() as u64, &|n| {
                units::counted(n, &gpu_noun) + &size
            }),
            (&|need| need.cpus.least.into(), &|room| open(room).0.into(), &|n| units::counted(n, "CPU")),
            (&|need| need.memory_mib.least, &|room| open(room).1, &|mib| {
                format!("{} of memory", units::exact_size(mib))
            }),
            (&|_| shape.tmp_mib, &|room| room.tmp_mib, &|mib| format!("{} of scratch", units::exact_size(mib))),
        ];
        for (at, (asked, has, words)) in measures.into_iter().enumerate() {
            let enough = rooms.iter().filter(|room| has(room) >= asked(&need(room))).count();
            let Some(largest) = rooms.iter().rev().max_by_key(|room| has(room)) else { continue };
            let (asked, name) = (words(asked(&need(largest))), &largest.node.name);
            let has = if at >= 2 { units::exact_size(has(largest)) } else { has(largest).to_string() };
            if enough == 0 {
                let kept = if at == 3 || open(largest) == (largest.cpus, largest.memory_mib) {
                    ""
                } else {
                    ", besides what is kept for its GPUs"
                };
                let spread = if most > 1 { format!(", even when spread over {most}") } else { String::new() };
                return format!(
                    "the job asks for {asked} on one node{spread}; the most is {has}, on {name}{kept}. Ask for less"
                );
            }
            if enough < least as usize {
                return format!(
                    "the job asks for {asked} on each of {least} nodes; only {enough} can give that. Ask for less"
                );
            }
        }
        let (need, nodes) = (shape.least(), hostlist::compress(rooms.iter().map(|room| &room.node.name)));
        let memory = need.memory_mib.map(|mib| format!(", {} of memory", units::exact_size(mib))).unwrap_or_default();
        let (cpus, gpus) = (units::counted(need.cpus, "CPU"), units::counted(need.gpus, "GPU"));
        format!(
            "the job asks for {cpus}{memory} and {gpus}, and {nodes} cannot give all of that together; see `labq nodes`"
        )
    }
}

fn no_such_card(shape: &Shape, rooms: &[Room]) -> String {
    let cards = || rooms.iter().flat_map(|room| room.cards.iter().map(move |card| (card.gpu, &room.node.name)));
    let kind = shape.gpu_kind().map(|kind| format!("{kind} ")).unwrap_or_default();
    let of_kind = cards().filter(|(gpu, _)| shape.gpu_kind().is_none_or(|kind| kind == gpu.kind));
    if let (Some(asked), Some((largest, node))) = (shape.gpu_memory_mib, of_kind.max_by_key(|(gpu, _)| gpu.memory_mib))
    {
        let asked = format!("the job asks for {} on one {kind}GPU", units::exact_size(asked));
        return match largest.memory_mib.map(units::exact_size) {
            Some(most) => format!("{asked}; the most is {most}, on {node}. Ask for less"),
            None => format!("{asked}, and no card's size is known. Ask for --gpus without --gpu-mem"),
        };
    }
    let mend = match cards().next() {
        Some(_) => format!("Their types are: {}", listed(cards().map(|(gpu, _)| &gpu.kind))),
        None => "Ask for none, or see `labq nodes`".to_string(),
    };
    format!("the job asks for {kind}GPUs, and no node that it may use has any. {mend}")
}

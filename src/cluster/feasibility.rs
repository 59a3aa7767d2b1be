//! Why a request could never run, with the numbers.

use super::{
    Cluster,
    needs::{Need, Portion},
    placement::{is_candidate, node_range},
    room::Room,
};
use crate::model::{Accounts, Code, Node, Refusal, ResourceRequest, hostlist, units};
use std::collections::BTreeSet;

fn listed<'a>(items: impl Iterator<Item = &'a String>) -> String {
    let items: Vec<&str> = items
        .map(String::as_str)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    if items.is_empty() {
        "none".to_string()
    } else {
        items.join(", ")
    }
}

fn unsatisfiable(detail: String) -> Refusal {
    Code::Unsatisfiable.because(detail)
}

impl Cluster {
    /// Passes if the known nodes, all empty and in service, could run the request, or if none has joined yet.
    pub(super) fn check_feasible(
        &self,
        resources: &ResourceRequest,
        user: &str,
        avoided: &[String],
    ) -> Result<(), Refusal> {
        // Most jobs fit on the first node, and a large cluster's others need no look.
        let mut nodes = self.nodes.values().map(|state| [Room::ideal(&state.node)]);
        if node_range(resources).1 == 1
            && nodes.any(|room| self.place(resources, user, avoided, &room).is_some())
        {
            return Ok(());
        }
        let mut rooms = self.ideal_rooms(|node| {
            self.partitions_for(resources, user)
                .any(|p| p.contains(&node.name))
        });
        if rooms.is_empty() {
            return Ok(());
        }
        if let Some(name) = resources
            .nodelist
            .iter()
            .find(|name| !self.nodes.contains_key(*name))
        {
            let known = hostlist::compress(self.nodes.keys());
            return Err(Code::UnknownNode
                .because(format!("there is no node {name:?}; the nodes are {known}")));
        }
        if self.place(resources, user, avoided, &rooms).is_some() {
            return Ok(());
        }
        let features = listed(rooms.iter().flat_map(|room| &room.node.inventory.features));
        if let Some(constraint) = &resources.constraint
            && !rooms
                .iter()
                .any(|room| constraint.is_met_by(&room.node.inventory.features))
        {
            let detail =
                format!("no node has the features {constraint}; those here are: {features}");
            return Err(Code::UnknownFeature.because(detail));
        }
        if !rooms
            .iter()
            .any(|room| room.node.inventory.accounts.admits(user))
        {
            return Err(unsatisfiable(format!(
                "no node runs jobs of {user}: a worker that is not root runs only its own user's, and root's need \
                 --allow-root. Submit as another user, or restart a worker accordingly"
            )));
        }
        if let Some(detail) = self.only_admission_lacks(resources, user, avoided, &rooms) {
            return Err(unsatisfiable(detail));
        }
        rooms.retain(|room| {
            is_candidate(room.node, resources, user) && !avoided.contains(&room.node.name)
        });
        if let Some(name) = resources
            .nodelist
            .iter()
            .find(|name| !rooms.iter().any(|room| room.node.name == **name))
        {
            return Err(unsatisfiable(self.why_unusable(
                &self.nodes[name].node,
                resources,
                user,
                avoided,
            )));
        }
        let (least, most) = node_range(resources);
        if most as usize == resources.nodelist.len() {
            rooms.retain(|room| resources.nodelist.contains(&room.node.name));
        }
        if rooms.len() < least as usize {
            let asked = units::counted(least, "node");
            return Err(unsatisfiable(format!(
                "the job asks for {asked}; it may use {}. Ask for fewer",
                rooms.len()
            )));
        }
        Err(unsatisfiable(self.shortage(
            resources,
            &rooms,
            least,
            most.min(rooms.len() as u32),
        )))
    }

    /// If the job would fit were every node to admit its user, the nodes that it would take and that do not.
    fn only_admission_lacks(
        &self,
        resources: &ResourceRequest,
        user: &str,
        avoided: &[String],
        rooms: &[Room],
    ) -> Option<String> {
        let is_closed = |node: &Node| !node.inventory.accounts.admits(user);
        let mut opened: Vec<Node> = rooms
            .iter()
            .map(|room| room.node)
            .filter(|node| is_closed(node))
            .cloned()
            .collect();
        if opened.is_empty() {
            return None;
        }
        for node in opened.iter_mut() {
            node.inventory.accounts = Accounts::All;
        }
        let open = rooms.iter().filter(|room| !is_closed(room.node)).cloned();
        let all_open: Vec<Room> = open.chain(opened.iter().map(Room::ideal)).collect();
        let (_, shares) = self.place(resources, user, avoided, &all_open)?;
        let closed: Vec<&Node> = shares
            .iter()
            .map(|share| &self.nodes[&share.node].node)
            .filter(|node| is_closed(node))
            .collect();
        let names = hostlist::compress(closed.iter().map(|node| &node.name));
        Some(format!(
            "the job would fit with {names}, but {}",
            why_closed(closed.first()?, user)
        ))
    }

    /// For a node that the job names.
    fn why_unusable(
        &self,
        node: &Node,
        resources: &ResourceRequest,
        user: &str,
        avoided: &[String],
    ) -> String {
        let cause = if !self
            .partitions_for(resources, user)
            .any(|partition| partition.contains(&node.name))
        {
            format!(
                "is outside the partition {}",
                resources.partitions.join(",")
            )
        } else if !node.inventory.accounts.admits(user) {
            return why_closed(node, user);
        } else if let Some(wanted) = resources
            .constraint
            .as_ref()
            .filter(|one| !one.is_met_by(&node.inventory.features))
        {
            format!("lacks the features {wanted}")
        } else if avoided.contains(&node.name) {
            "cannot launch the job".to_string()
        } else if resources.exclude.contains(&node.name) {
            "is also in --exclude".to_string()
        } else {
            "offers no CPUs".to_string()
        };
        format!("{} {cause}; name another node", node.name)
    }

    fn shortage(
        &self,
        resources: &ResourceRequest,
        rooms: &[Room],
        least: u32,
        most: u32,
    ) -> String {
        if resources.wants_gpus()
            && !rooms
                .iter()
                .any(|room| room.cards_for(resources).next().is_some())
        {
            return no_such_card(resources, rooms);
        }
        let need =
            |room: &Room| Portion::fullest(resources, most).need(resources, room, &self.settings);
        let open = |room: &Room| room.open_to(resources, &self.settings);
        type Measure<'a> = (
            &'a dyn Fn(&Need) -> u64,
            &'a dyn Fn(&Room) -> u64,
            &'a dyn Fn(u64) -> String,
        );
        let gpu_noun = resources
            .gpu_kind()
            .map_or("GPU".to_string(), |kind| format!("{kind} GPU"));
        let size = resources
            .gpu_memory_mib
            .map(|mib| format!(" of at least {}", units::exact_size(mib)))
            .unwrap_or_default();
        let measures: [Measure; 4] = [
            (
                &|need| need.gpus.into(),
                &|room| room.cards_for(resources).count() as u64,
                &|n| units::counted(n, &gpu_noun) + &size,
            ),
            (
                &|need| need.cpus.into(),
                &|room| open(room).0.into(),
                &|n| units::counted(n, "CPU"),
            ),
            (&|need| need.memory_mib, &|room| open(room).1, &|mib| {
                format!("{} of memory", units::exact_size(mib))
            }),
            (&|_| resources.tmp_mib, &|room| room.tmp_mib, &|mib| {
                format!("{} of scratch", units::exact_size(mib))
            }),
        ];
        let has_the_cards =
            |room: &&Room| room.cards_for(resources).count() >= need(room).gpus as usize;
        for (at, (asked, has, words)) in measures.into_iter().enumerate() {
            // A node's CPUs and memory are no use to the job without the cards.
            let useful = || rooms.iter().filter(|room| at == 0 || has_the_cards(room));
            let among = if useful().count() < rooms.len() {
                "of the nodes with its GPUs, "
            } else {
                ""
            };
            let enough = useful()
                .filter(|room| has(room) >= asked(&need(room)))
                .count();
            let Some(largest) = useful().rev().max_by_key(|room| has(room)) else {
                continue;
            };
            let asked = words(asked(&need(largest)));
            let name = &largest.node.name;
            let has = if at >= 2 {
                units::exact_size(has(largest))
            } else {
                has(largest).to_string()
            };
            if enough == 0 {
                let kept = if at == 3 || open(largest) == (largest.cpus, largest.memory_mib) {
                    ""
                } else {
                    ", besides what is kept for its GPUs"
                };
                let spread = if most > 1 {
                    format!(", even when spread over {most}")
                } else {
                    String::new()
                };
                return format!(
                    "the job asks for {asked} on one node{spread}; {among}the most is {has}, on {name}{kept}. \
                     Ask for less"
                );
            }
            if enough < least as usize {
                return format!(
                    "the job asks for {asked} on each of {least} nodes; {among}only {enough} can give that. \
                     Ask for less"
                );
            }
        }
        let need = resources.least();
        let nodes = hostlist::compress(rooms.iter().map(|room| &room.node.name));
        let memory = need
            .memory_mib
            .map(|mib| format!(", {} of memory", units::exact_size(mib)))
            .unwrap_or_default();
        let cpus = units::counted(need.cpus, "CPU");
        let gpus = units::counted(need.gpus, "GPU");
        format!(
            "the job asks for {cpus}{memory} and {gpus}, and {nodes} cannot give all of that together; see `labq nodes`"
        )
    }
}

fn why_closed(node: &Node, user: &str) -> String {
    let allowing_root = if user == "root" {
        " with --allow-root"
    } else {
        ""
    };
    let mend = match &node.inventory.accounts {
        Accounts::Only(only) => {
            format!("its worker is not root. Submit as {only}, or run that as root{allowing_root}")
        }
        _ => "its worker lacks --allow-root. Submit as another user, or restart it with that"
            .to_string(),
    };
    format!("{} does not run jobs of {user}: {mend}", node.name)
}

fn no_such_card(resources: &ResourceRequest, rooms: &[Room]) -> String {
    let cards = || {
        rooms.iter().flat_map(|room| {
            room.cards
                .iter()
                .map(move |card| (card.gpu, &room.node.name))
        })
    };
    let kind = resources
        .gpu_kind()
        .map(|kind| format!("{kind} "))
        .unwrap_or_default();
    let of_kind =
        cards().filter(|(gpu, _)| resources.gpu_kind().is_none_or(|kind| kind == gpu.kind));
    if let (Some(asked), Some((largest, node))) = (
        resources.gpu_memory_mib,
        of_kind.max_by_key(|(gpu, _)| gpu.memory_mib),
    ) {
        let asked = format!(
            "the job asks for {} on one {kind}GPU",
            units::exact_size(asked)
        );
        return match largest.memory_mib.map(units::exact_size) {
            Some(most) => format!("{asked}; the most is {most}, on {node}. Ask for less"),
            None => {
                format!("{asked}, and no card's size is known. Ask for --gpus without --gpu-mem")
            }
        };
    }
    let mend = match cards().next() {
        Some(_) => format!(
            "Their types are: {}",
            listed(cards().map(|(gpu, _)| &gpu.kind))
        ),
        None => "Ask for none, or see `labq nodes`".to_string(),
    };
    format!("the job asks for {kind}GPUs, and no node that it may use has any. {mend}")
}

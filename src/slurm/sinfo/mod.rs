//! `sinfo`: lists partitions and nodes. Nodes that look alike in the chosen fields share a line.

mod fields;

use super::json;
use super::{
    arguments::{self, Arguments, NOTHING_HIDDEN, ONE_CLUSTER, items},
    failure::{CommandResult, Failure},
    field,
    layout::Layout,
    node::{Base, Status},
    session::{self, Session},
};
use crate::{
    api::NodeView,
    model::hostlist,
    options::{
        OptionSpec,
        spec::{no_effect, plain},
    },
    terminal,
};
use fields::Group;

pub const USAGE: &str = "List labq's partitions and nodes\n\nUsage: sinfo [OPTIONS]";

pub static OPTIONS: &[OptionSpec] = &[
    plain("partition", "NAMES", "Only these partitions")
        .short('p')
        .alias(&["partitions"])
        .env(&["SINFO_PARTITION"]),
    plain("nodes", "NODES", "Only these nodes").short('n'),
    plain("states", "STATES", "Only nodes in these states").short('t'),
    plain("dead", "", "Only nodes that do not answer").short('d'),
    plain("responding", "", "Only nodes that answer").short('r'),
    plain("Node", "", "One line for each node and partition").short('N'),
    plain("summarize", "", "One line for each partition").short('s'),
    plain("list-reasons", "", "Why nodes are out of service").short('R'),
    plain("reservation", "", "List the reservations").short('T'),
    plain(
        "exact",
        "",
        "Do not put nodes of different sizes on one line",
    )
    .short('e'),
    plain("format", "FORMAT", "Fields by letter, such as '%N %G'")
        .short('o')
        .env(&["SINFO_FORMAT"]),
    plain(
        "Format",
        "FORMAT",
        "Fields by name, such as NodeList,GresUsed:30",
    )
    .short('O'),
    plain("long", "", "More columns").short('l'),
    plain("noheader", "", "No header").short('h'),
    plain("sort", "LETTERS", "The order, such as P,-t")
        .short('S')
        .env(&["SINFO_SORT"]),
    plain("iterate", "SECONDS", "Print again at this interval").short('i'),
    arguments::CLUSTERS,
    arguments::HELP,
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect("all", "", NOTHING_HIDDEN).short('a'),
    no_effect("hide", "", NOTHING_HIDDEN),
    no_effect("future", "", "labq knows only the nodes that have joined").short('F'),
    no_effect("noconvert", "", "sizes are always in MiB"),
    no_effect("federation", "", ONE_CLUSTER),
    no_effect("local", "", ONE_CLUSTER),
    arguments::JSON,
    arguments::YAML,
];

pub async fn run(arguments: &Arguments) -> CommandResult {
    arguments.refuse_operands()?;
    if arguments.has("reservation") {
        let session = Session::open(arguments).await?;
        let lines =
            super::reservation::table(&session.client.reservations().await?, session.cluster.now);
        for line in lines.iter() {
            terminal::println(line);
        }
        return Ok(0);
    }
    let list = async |session: &Session| {
        let nodes = session.nodes().await?;
        if arguments.has("json") {
            let groups = select(session, arguments, &nodes)?;
            let records = groups.iter().flat_map(|group| {
                let of_node = |node| json::node_in_partition(node, &group.partition, &nodes);
                group.nodes.iter().map(of_node)
            });
            return json::print(session, arguments, "sinfo", records);
        }
        let (implied, default_format) = formats(arguments, session, &nodes);
        let layout = Layout::choose(
            "sinfo",
            fields::ALL,
            arguments,
            implied.as_deref(),
            &default_format,
        )?;
        let mut groups = merge(select(session, arguments, &nodes)?, &layout, arguments);
        let order = match (arguments.has("Node"), arguments.has("list-reasons")) {
            (true, _) => "N",
            (false, true) => "E",
            (false, false) => "#P,-t",
        };
        // `#P` is the order of the configuration, which has a field of its own.
        field::sort(
            &mut groups,
            fields::ALL,
            &arguments.value("sort").unwrap_or(order).replace("#P", "#"),
        )?;
        layout.print(arguments, &groups);
        Ok(())
    };
    session::repeat(arguments, "slurm_load_partitions", list).await
}

/// The format that an option implies, if one does, and the usual one.
fn formats(
    arguments: &Arguments,
    session: &Session,
    nodes: &[NodeView],
) -> (Option<String>, String) {
    let names = session
        .settings
        .partitions
        .iter()
        .map(|p| p.name.len() + usize::from(p.default));
    let partition = names.fold(9, usize::max);
    let node = nodes.iter().map(|node| node.name.len()).fold(9, usize::max);
    let long = arguments.has("long");
    let implied = if arguments.has("summarize") {
        Some(format!("%{partition}P %.5a %.10l %.16F %N"))
    } else if arguments.has("Node") && long {
        Some(format!(
            "%{node}N %.6D %.{partition}P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"
        ))
    } else if arguments.has("Node") {
        Some(format!("%{node}N %.6D %.{partition}P %6t"))
    } else if arguments.has("list-reasons") && long {
        Some("%20E %12U %19H %6t %N".to_string())
    } else if arguments.has("list-reasons") {
        Some("%20E %9u %19H %N".to_string())
    } else if long {
        Some(format!(
            "%{partition}P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
        ))
    } else {
        None
    };
    (implied, format!("%{partition}P %.5a %.10l %.6D %.6t %N"))
}

/// States that a filter may name, and that no node of labq is ever in.
const SLURM_ONLY_STATES: &str = "cloud completing error fail failing future inval maint npc perfctrs planned power_down \
                              powered_down powering_down powering_up reboot reserved resv unknown";

fn is_in_state(status: Status, name: &str) -> Result<bool, String> {
    let lower = name.to_ascii_lowercase();
    let known = [
        ("all", true),
        ("idle", status.base == Base::Idle),
        ("allocated", status.is_busy()),
        ("mixed", status.base == Base::Mixed),
        ("down", status.base == Base::Down),
        ("drain", status.drain),
        ("drained", status.drain && !status.is_busy()),
        ("draining", status.drain && status.is_busy()),
        ("drng", status.drain && status.is_busy()),
        ("no_respond", status.silent),
    ];
    let mut all = known.into_iter().chain(
        SLURM_ONLY_STATES
            .split_whitespace()
            .map(|name| (name, false)),
    );
    all.find(|(name, _)| name.starts_with(&lower))
        .map(|(_, holds)| holds)
        .ok_or_else(|| {
            format!(
                "Bad state string: {name:?}; use one of {}",
                known.map(|(name, _)| name).join(", ")
            )
        })
}

/// A group for each node of each partition.
fn select(
    session: &Session,
    arguments: &Arguments,
    nodes: &[NodeView],
) -> Result<Vec<Group>, Failure> {
    let names = arguments.value("nodes").map(hostlist::expand).transpose()?;
    let mut chosen = Vec::new();
    for node in nodes.iter().filter(|node| {
        names
            .as_ref()
            .is_none_or(|names| names.contains(&node.name))
    }) {
        let status = Status::of(node);
        let in_state = match arguments.value("states") {
            Some(list) => {
                let each = list
                    .split('&')
                    .flat_map(items)
                    .map(|name| is_in_state(status, name));
                let each = each.collect::<Result<Vec<_>, _>>()?;
                if list.contains('&') {
                    !each.contains(&false)
                } else {
                    each.contains(&true)
                }
            }
            None => !arguments.has("list-reasons") || status.is_withdrawn() || status.silent,
        };
        let is_filtered_out = arguments.has(if status.silent { "responding" } else { "dead" });
        if in_state && !is_filtered_out {
            chosen.push(node);
        }
    }
    let wanted = arguments
        .value("partition")
        .map(|list| session.partitions(list));
    let mut groups = Vec::new();
    for (position, partition) in session.settings.partitions.iter().enumerate() {
        if wanted
            .as_ref()
            .is_some_and(|names| !names.contains(&partition.name))
        {
            continue;
        }
        let cluster = arguments
            .has("clusters")
            .then(|| session.settings.cluster_name.clone());
        let group = |nodes| Group {
            partition: partition.clone(),
            position,
            cluster: cluster.clone(),
            nodes,
        };
        let members = chosen
            .iter()
            .filter(|node| node.partitions.contains(&partition.name));
        let before = groups.len();
        groups.extend(members.map(|&node| group(vec![node.clone()])));
        if groups.len() == before && !arguments.has("Node") {
            groups.push(group(Vec::new()));
        }
    }
    Ok(groups)
}

fn merge(singles: Vec<Group>, layout: &Layout<Group>, arguments: &Arguments) -> Vec<Group> {
    if arguments.has("Node") {
        return singles;
    }
    let shows_partition = layout
        .fields()
        .any(|field| fields::OF_PARTITION.contains(field.letter));
    let is_summed = |letter| {
        fields::COUNTS.contains(letter) || fields::SIZES.contains(letter) && !arguments.has("exact")
    };
    let mut merged: Vec<(Vec<String>, Group)> = Vec::new();
    for single in singles
        .into_iter()
        .filter(|group| shows_partition || !group.nodes.is_empty())
    {
        let key = layout
            .fields()
            .filter(|field| !is_summed(field.letter))
            .map(|field| field.text(&single))
            .collect();
        match merged.iter_mut().find(|(known, _)| *known == key) {
            Some((_, group)) => group.nodes.extend(single.nodes),
            None => merged.push((key, single)),
        }
    }
    for (_, Group { nodes, .. }) in &mut merged {
        nodes.sort_by(|a, b| {
            hostlist::natural_order(&a.name).cmp(&hostlist::natural_order(&b.name))
        });
        nodes.dedup_by(|a, b| a.name == b.name);
    }
    merged.into_iter().map(|(_, group)| group).collect()
}
